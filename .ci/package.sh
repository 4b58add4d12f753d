#!/bin/bash
# Packs a finished build, and uses the results outside the checkout in each way that a user might.
set -euo pipefail
source=$(realpath "$(dirname "$0")/..")
build=$(realpath "$1")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export LCCL_SOCKET_IFNAME=lo CMAKE_BUILD_PARALLEL_LEVEL=2
unset CMAKE_GENERATOR

run_sum=$source/tests/programs/package/run_sum.sh
cp -r "$source/tests/programs/package/consumer" "$build/tests/programs/package/sum.c" .
cp sum.c consumer

build_consumer() { # FOLDER FLAG...
    cmake -S consumer -B "$@" >/dev/null
    cmake --build "$1" >/dev/null
    "$run_sum" "$1/sum"
    "$run_sum" "$1/sum_static"
}

use_library() { # PREFIX
    local lib flags
    lib=$(dirname "$(find "$1" -name liblcal.so)")
    "$source/tests/programs/package/exports.sh" "$lib"
    if readelf -d "$lib/liblcal.so" | grep -E 'NEEDED.*(mpi|fabric|jansson)'; then
        return 1
    fi

    read -ra flags < <(PKG_CONFIG_PATH=$lib/pkgconfig pkg-config --cflags --libs lcal)
    cc sum.c "${flags[@]}" -o sum
    LD_LIBRARY_PATH=$lib "$run_sum" ./sum
    read -ra flags < <(PKG_CONFIG_PATH=$lib/pkgconfig pkg-config --static --cflags --libs lcal)
    cc sum.c "${flags[@]/#-llcal/-l:liblcal.a}" -o sum
    "$run_sum" ./sum

    cc consumer/load.c -I"$1/include/lcal" -ldl -o load
    LD_LIBRARY_PATH=$lib ./load
    build_consumer "$(mktemp -dp .)" -DCMAKE_PREFIX_PATH="$1"
}

use_programs() { # PREFIX
    for program in "$1"/bin/*_perf; do
        ldd "$program" | grep -F "liblcal.so.0 => $1/" >/dev/null
        "$program" -t 2 --sizes 1K -n 2 --rounds 1 >/dev/null
    done
}

use_preload() { # PREFIX
    local preload
    preload=$(find "$1" -name liblcal_mpi.so)
    if readelf -d "$preload" | grep -E 'NEEDED.*(mpi|lcal)'; then
        return 1
    fi
    ldd "${preload%.so}_core.so" | grep -F "liblcal.so.0 => $1/" >/dev/null
    "$source/tests/integration/mpi/run.sh" mpirun "$preload" "$build/bin/mpi_cases" >/dev/null
}

echo "An install, moved afterwards"
cmake --install "$build" --prefix "$scratch/first" >/dev/null
mv first moved
use_library "$scratch/moved"
use_programs "$scratch/moved"
use_preload "$scratch/moved"

echo "Each header alone, as C11 and as C++11"
read -ra mpi < <(mpicc --showme:compile)
for header in $(cd moved/include/lcal && find . -name '*.h'); do
    for language in c:c11 c++:c++11; do
        echo "#include <$header>" | cc -x "${language%:*}" -std="${language#*:}" -fsyntax-only \
            -Wall -Wextra -Wpedantic -Werror -Imoved/include/lcal "${mpi[@]/#-I/-isystem}" -
    done
done

echo "The .deb"
cpack --config "$build/CPackConfig.cmake" -B packages >/dev/null
depends=$(dpkg-deb --field packages/*.deb Depends)
for package in libhwloc libssl libfabric1 libjansson libopenmpi; do
    [[ $depends == *$package* ]] || { echo "'$depends' lacks $package" && exit 1; }
done
apt-get install --simulate ./packages/*.deb >/dev/null
dpkg-deb --extract packages/*.deb root
use_library "$scratch/root/usr"
use_programs "$scratch/root/usr"
use_preload "$scratch/root/usr"

echo "The library alone, from the tarball, by clang, for a user who is not root"
cpack --config "$build/CPackSourceConfig.cmake" -B packages >/dev/null
mkdir user
tar -xf packages/*.tar.gz -C user --strip-components=1
[[ ! -e user/.git && ! -e user/build ]]
as_user=(env -C user)
if ((EUID == 0)); then
    chmod a+rx . && chown -R nobody user
    as_user+=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
fi
"${as_user[@]}" cmake -S . -B build -DCMAKE_C_COMPILER=clang -DLCCL_WERROR=ON \
    -DLCCL_PROGRAMS=OFF -DLCCL_TESTS=OFF -DLCCL_MPI=OFF >/dev/null
if grep -E '^(MPI|JANSSON|CRITERION)_' user/build/CMakeCache.txt; then
    exit 1
fi
"${as_user[@]}" cmake --build build >/dev/null
"${as_user[@]}" cmake --install build --prefix prefix >/dev/null
use_library "$scratch/user/prefix"
"${as_user[@]}" tests/programs/package/run_sum.sh ../sum

echo "FetchContent, from the last commit"
build_consumer fetched -DLCCL_URL="file://$source" -DLCCL_COMMIT="$(git -C "$source" rev-parse HEAD)"
