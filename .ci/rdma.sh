#!/bin/bash
# Runs jobs on the libfabric providers that the other tests do not use, with the system's libfabric
# and with that in the conda prefix FABRIC2: sockets and udp;ofi_rxd on loopback, and verbs over
# soft-RoCE in an emulated machine. Needs Debian's qemu-system-x86, busybox-static, iproute2 and
# ibverbs-providers.
set -euo pipefail

usage="usage: $0 BUILD FABRIC2"
build=$(realpath "${1:?$usage}")
fabric2=$(realpath "${2:?$usage}")
here=$(dirname "$(realpath "$0")")

on_loopback() {
    unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' - "$@"
}

cmake --build "$build" --target provider_check
for libraries in "" "$fabric2/lib"; do
    for provider in sockets 'udp;ofi_rxd'; do
        echo "$provider, with libfabric from ${libraries:-the system}"
        for _ in 1 2 3; do # their flaws depend on timing
            LD_LIBRARY_PATH=$libraries on_loopback "$build/bin/provider_check" full "$provider" '' \
                "FI_PROVIDER=$provider"
        done
    done
done
GUEST_SECONDS=900 "$here/rdma/guest.sh" "$build/guest" "$here/rdma/verbs.sh" \
    "$build/bin/provider_check" "$fabric2/lib"
