# shellcheck shell=bash
# Sourced by the scripts that need hosts: network namespaces on a bridge, which go away at exit.
# Host N, from 1, is the namespace $prefix-$network.N and has that address on its interface `wire`.
# The namespace $prefix has the bridge.

network=198.18.0
prefix=lccl-bench-$$
scratch=$(mktemp -d)
made=()

clean_up() {
    for name in "${made[@]}"; do ip netns delete "$name"; done
    rm -rf "$scratch"
}
trap clean_up EXIT

add_namespace() {
    ip netns add "$1"
    made+=("$1")
    ip -n "$1" link set lo up
}

make_hosts() { # COUNT MTU
    local host address
    add_namespace "$prefix"
    ip -n "$prefix" link add wire type bridge
    ip -n "$prefix" address add "$network.254/24" dev wire
    ip -n "$prefix" link set wire up
    for ((host = 1; host <= $1; host++)); do
        address=$network.$host
        add_namespace "$prefix-$address"
        ip -n "$prefix" link add "port$host" mtu "$2" type veth \
            peer wire mtu "$2" netns "$prefix-$address"
        ip -n "$prefix" link set "port$host" master wire up
        ip -n "$prefix-$address" address add "$address/24" dev wire
        ip -n "$prefix-$address" link set wire up
    done
}
