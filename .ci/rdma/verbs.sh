#!/bin/bash
# The checks that run in the guest, whose interfaces `init` lists.
set -euo pipefail

program=${1:?usage: $0 PROVIDER_CHECK FABRIC2_LIBRARIES}
fabric2=${2:?}
verbs='verbs;ofi_rxm'
failures=0

# rxm's usual queue is too long for soft-RoCE.
export FI_UNIVERSE_SIZE=16

# The user may read all files, since the build can be anywhere.
check() { # TITLE root|LOCKED_KIB ARGUMENT...
    local as=() began=$SECONDS
    [[ $2 == root ]] || as=(prlimit --memlock=$(($2 * 1024)) setpriv --reuid=65534 --regid=65534
        --clear-groups --inh-caps=+dac_read_search --ambient-caps=+dac_read_search)
    echo "libfabric $version: $1"
    if "${as[@]}" "$program" "${@:3:3}" LCCL_SOCKET_IFNAME= "${@:6}"; then
        echo "    passed in $((SECONDS - began)) s"
    else
        echo "    FAILED"
        failures=$((failures + 1))
    fi
}

check_both_versions() {
    check "verbs, as root" root full "$verbs" ''
    check "a user with 8 MiB of locked memory" 8192 full "$tcp" 'ulimit -l is 8192'
    check "a user with too little of it for the window" 300000 full "$verbs" '' \
        LCCL_SOCKET_IFNAME=10.88.0.0/24 LCCL_PORT_RANGE=20000-20017
    check "a provider that is listed, but does not open" root brief "$tcp" FI_UNIVERSE_SIZE \
        FI_UNIVERSE_SIZE=1024
    check "one rank is kept off the device" root brief "$tcp" 'LCCL_SOCKET_IFNAME=plain0' \
        1:LCCL_SOCKET_IFNAME=plain0
}

version=1 tcp=net
check_both_versions
version=2 tcp=tcp
LD_LIBRARY_PATH=$fabric2 check_both_versions

rdma link add rxe1 type rxe netdev roce1
version=1
check "two devices that cannot reach each other" root brief "$verbs" 'on one NIC'
check "the second device, by name" root brief "$verbs" '' LCCL_SOCKET_IFNAME=roce1
check "each rank is held to a device, and those are apart" root brief net 'did not answer at 10.88.' \
    LCCL_SOCKET_IFNAME=roce0 1:LCCL_SOCKET_IFNAME=roce1
((failures == 0))
