#!/bin/bash
# Runs programs under the preload, with Debian's Open MPI and with MPICH.
#
#   .ci/mpi.sh BUILD MPICH_PREFIX    # a finished build; conda's mpich, mpi4py and numpy
#
# It also needs Debian's hpcc, python3-mpi4py, python3-numpy, gfortran and iproute2.
# shellcheck disable=SC2016 # the ranks' shells expand what is in single quotes
set -euo pipefail

# Launchers listen on every interface, so they get a network that has only loopback.
if [[ ${1:?usage: $0 BUILD MPICH_PREFIX} != --inside ]]; then
    exec unshare --map-root-user --net --uts sh -ec \
        'PATH=$PATH:/usr/sbin; hostname localhost; ip link set lo up; exec "$@"' sh "$0" --inside "$@"
fi
source=$(realpath "$(dirname "$0")/..")
build=$(realpath "$2")
mpich=$(realpath "${3:?give the prefix of MPICH}")
tests=$source/tests/integration/mpi
mpirun=mpirun preload=$build/lib/liblcal_mpi.so
# shellcheck source=tests/integration/mpi/launch.sh
source "$tests/launch.sh"
cd "$scratch"

# For `sh -c`: runs the rest of the command, with a setting on rank 1 alone.
on_rank_1='[ "${OMPI_COMM_WORLD_RANK:-$PMI_RANK}" != 1 ] || export "$0"; exec "$@"'

compile_guests() { # FLAG...
    cc -shared -fPIC "$tests/guests/profiler.c" "$@" -o profiler.so
    cc -shared -fPIC "$tests/guests/timeouts.c" -I"$source/include" -o timeouts.so
    cc "$tests/guests/uses_lccl.c" -I"$source/include" "$@" -L"$build/lib" \
        -Wl,-rpath,"$build/lib" -llcal -o uses_lccl
}

check_legal_programs() { # RANKS
    is_as_expected "$1" "$cases" busy_latecomer fork
    uses_lccl "$1" "$cases" passive_target files short_lived many_alive
    is_as_expected 4 LCCL_DETERMINISTIC=1 sh -c "$on_rank_1" LCCL_HOSTID=other \
        "$cases" rank_order
    uses_lccl 2 ./uses_lccl
    uses_lccl 2 LD_PRELOAD="$preload $scratch/profiler.so" "$cases" fork
    says 'the profiler saw 1 sums'
    uses_lccl 2 LD_PRELOAD="$scratch/profiler.so $preload" "$cases" fork
    says 'the profiler saw 1 sums'
    uses_lccl 2 sh -c 'if [ "${OMPI_COMM_WORLD_RANK:-$PMI_RANK}" = 0 ]; then ./sums; else "$@"; fi' \
        sh "$python" "$tests/guests/sums.py"
    says 'MPI rank 0: took 3 calls'
    uses_lccl "$1" "$python" "$tests/guests/objects.py"
    uses_lccl 2 "$python" -m mpi4py.bench ringtest
}

check_a_long_wait() {
    local job seen=false
    is_as_expected 2 LD_PRELOAD="$preload $scratch/timeouts.so" "$cases" late_rank &
    job=$!
    for _ in {1..200}; do
        "$build/bin/lccl-info" status >status.txt 2>&1 || true
        grep -E 'AllReduce.*rank 0.* for rank 1 .*has not made the call' status.txt && seen=true && break
        sleep 0.2
    done
    touch go
    wait "$job"
    rm go
    $seen || give_up "lccl-info status does not name the late rank: $(cat status.txt)"
    says 'may wait for 31 years'
}

check_mistakes() {
    fails_saying 'count [12]00, but .* count [12]00' 2 "$cases" other_count
    fails_saying 'Barrier.*AllReduce|AllReduce.*Barrier' 2 "$cases" other_call
    succeeds 2 "$cases" two_roots
    says 'root [01], but .* root [01]'
    succeeds 2 "$cases" two_roots_on_copies
    says 'root [01], but .* root [01]'
    succeeds 2 "$cases" other_sizes
    says 'sends itself 4 bytes but receives 8'
    fails_saying 'rank 1 .* has not made the call' 2 LCCL_TIMEOUT=0.2 "$cases" late_rank
    launch 3 "$cases" abort
    ((status == 42)) || give_up "MPI_Abort's status became $status"
}

check_that_mpi_takes_over() {
    succeeds 3 sh -c "$on_rank_1" LCCL_BACKEND=pigeon "$cases" other_reductions fork
    says "cannot start on rank 1: LCCL_BACKEND is 'pigeon'"
    succeeds 3 sh -c "$on_rank_1" LCCL_DETERMINISTIC=1 "$cases" other_reductions fork
    says 'cannot start on rank 0: .*LCCL_DETERMINISTIC'
    says 'MPI rank 2: took 0 calls, and passed on 7'
    succeeds 1 "$cases" fork
    says 'MPI rank 0: took 0 calls, and passed on 1'
    succeeds 2 LD_PRELOAD="$foreign_preload" "$cases" interleaved_buffers reductions other_reductions
    says 'built for another MPI'
}

echo "The preload for MPICH, against an installed LCCL"
for folder in . adapters/mpi; do
    cmake -DCMAKE_INSTALL_PREFIX="$scratch/lccl" -DCMAKE_INSTALL_LOCAL_ONLY=ON \
        -P "$build/$folder/cmake_install.cmake" >/dev/null
done
cmake -S "$source/adapters/mpi" -B adapter -DCMAKE_PREFIX_PATH="$scratch/lccl" \
    -DMPI_C_COMPILER="$mpich/bin/mpicc" -DCMAKE_C_FLAGS='-Wall -Wextra -Wno-missing-field-initializers -Werror' \
    -DCMAKE_INSTALL_LIBDIR=lib >/dev/null
cmake --build adapter --parallel 2 >/dev/null
cmake --install adapter --prefix for_mpich >/dev/null

echo "Open MPI"
preload=$(find "$scratch/lccl" -name liblcal_mpi.so) foreign_preload=$scratch/for_mpich/lib/liblcal_mpi.so
cases=$build/bin/mpi_cases python=/usr/bin/python3
read -ra flags < <(mpicc --showme:compile | tr '\n' ' ' && mpicc --showme:link)
compile_guests "${flags[@]}"
mpifort "$tests/guests/sums.f90" -o sums
check_legal_programs 3
check_a_long_wait
check_mistakes
check_that_mpi_takes_over
succeeds 2 "$cases" missing_call
says 'rank 1 .*(exited|destroyed)'
btl=self,tcp uses_lccl 2 "$cases" fork spawn
btl=self,tcp is_as_expected 3 OMPI_MCA_osc=pt2pt sh -c "$on_rank_1" LCCL_HOSTID=other "$cases" \
    moves reductions pending_transfers passive_target
uses_lccl 2 LCCL_DETERMINISTIC=1 "$cases" many_alive
succeeds 3 prlimit --nofile=24 "$cases" other_reductions
says 'cannot start on rank .*ulimit -n'

sed -E 's/^[0-9]+( +Ns)$/300\1/' /usr/share/doc/hpcc/examples/_hpccinf.txt >hpccinf.txt
uses_lccl 4 hpcc
grep -qx Success=1 hpccoutf.txt || give_up "hpcc does not report success"
! grep -E 'FAILED|_Errors=[^0]|[1-9][0-9]* tests completed and failed' hpccoutf.txt ||
    give_up "hpcc found wrong results"
grep -F 'MPI rank 0:' log

# MPICH never yields its core, so its longer jobs have a core for each rank.
echo "MPICH"
mpirun=$mpich/bin/mpiexec.hydra foreign_preload=$preload preload=$scratch/for_mpich/lib/liblcal_mpi.so
cases=$scratch/mpi_cases python=$mpich/bin/python
flags=(-I"$mpich/include" -L"$mpich/lib" "-Wl,-rpath,$mpich/lib" -lmpi)
cc -O1 -D_GNU_SOURCE -pthread "$tests"/*.c "${flags[@]}" -lm -o "$cases"
compile_guests "${flags[@]}"
gfortran "$tests/guests/sums.f90" -lmpifort "${flags[@]}" -o sums
"$tests/run.sh" "$mpirun" "$preload" "$cases"
check_legal_programs 2
check_a_long_wait
check_mistakes
check_that_mpi_takes_over
