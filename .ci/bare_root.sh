#!/bin/bash
# Trains with the installed wheel in a root that has only glibc and the conda prefix PREFIX: no
# compiler, no libfabric, and no hwloc but the wheel's. Its network is loopback alone.
set -euo pipefail

prefix=$(realpath "${1:?usage: $0 PREFIX}")
if [[ -z ${BARE_ROOT:-} ]]; then
    BARE_ROOT=$(mktemp -d)
    trap 'rmdir "$BARE_ROOT"' EXIT
    BARE_ROOT=$BARE_ROOT unshare --map-root-user --mount --net "$0" "$prefix"
    exit
fi

root=$BARE_ROOT
ip link set lo up
mount -t tmpfs none "$root"
mkdir -p "$root"/{tmp,etc}
echo "127.0.0.1 localhost $HOSTNAME" >"$root/etc/hosts"
for folder in /proc /sys /dev "$prefix"; do
    mkdir -p "$root$folder"
    mount --rbind "$folder" "$root$folder"
done
dpkg -L libc6 | grep -E '/(ld-[^/]*|lib[^/]*)\.so\.[0-9]+$' | xargs cp --parents -t "$root"
for library in "$root$prefix"/lib/lib{hwloc,fabric}.so*; do
    [[ -L $library || ! -e $library ]] || mount --bind /dev/null "$library"
done
cp "$(dirname "$0")/../examples/train.py" "$root"

in_root() {
    env -i HOME=/tmp USER=ci LCCL_REPLACE_GLOO=1 GLOO_SOCKET_IFNAME=lo OMP_NUM_THREADS=1 \
        "$(command -v chroot)" "$root" "$prefix/bin/python" "$@"
}

in_root -m torch.distributed.run --nproc-per-node=2 --master-addr=127.0.0.1 /train.py \
    --backend=lccl --width=128 --steps=20 | grep 'step   20'
in_root -c '
import lccl, os
os.environ["LCCL_BACKEND"] = "fabric"
from concurrent.futures import ThreadPoolExecutor
id = lccl.unique_id()
ranks = [ThreadPoolExecutor().submit(lccl.Communicator, rank, 2, id=id) for rank in range(2)]
print(ranks[0].exception())' | grep 'need libfabric; install it'
