#!/bin/bash
# Prints measured and simulated times side by side.
#
#     compare_simulator.sh BIN RANKS [DELAY_MS [FLAG]...]
#
# BIN holds lccl-info and the bench programs. Without a delay the ranks share this host. With one,
# each rank is a host in a network namespace, behind a wirefilter; that needs root, vde-switch and
# vde-wirefilter. The flags go to lccl-info simulate.
set -euo pipefail

bin=$(realpath "$1") ranks=$2 delay=${3:-}
sizes=${SIZES:-8,1K,64K,1M,16M}
work=$(mktemp -d)
prefix=lccl$$
flags=(--cores "$(nproc)" "${@:4}")

clean_up() {
    for space in $(ip netns list | grep -o "^$prefix-[a-z0-9]*"); do
        ip netns pids "$space" | xargs -r kill
        ip netns delete "$space"
    done
    rm -r "$work"
}
trap clean_up EXIT

in_switch() { ip netns exec "$prefix-switch" "$@"; }

# A packet passes its sender's filter and its receiver's, so the latency is twice the delay.
add_host() {
    ip netns add "$prefix-$1"
    in_switch ip -batch - <<END
link add veth$1 type veth peer name eth0 netns $prefix-$1
link add near$1 up type bridge
tuntap add a$1 mode tap
tuntap add b$1 mode tap
link set veth$1 master near$1 up
link set a$1 master near$1 up
link set b$1 master network up
END
    ip -n "$prefix-$1" -batch - <<END
address add 10.77.0.$(($1 + 1))/24 dev eth0
link set eth0 up
link set lo up
END
    in_switch vde_switch --daemon --hub --tap "a$1" --sock "$work/$1"
    in_switch setsid -f sh -c "sleep 600 | wirefilter -v $work/$1:tap://b$1 -d $delay"
}

# Runs a bench program on every rank, with a core each while there are enough.
measure() {
    local rank start pids=()

    for ((rank = 0; rank < ranks; rank++)); do
        start=(taskset -c $((rank % $(nproc))))
        [ -z "$delay" ] || start=(ip netns exec "$prefix-$rank")
        RANK=$rank WORLD_SIZE=$ranks timeout 60 "${start[@]}" "$bin/$1_perf" --sizes "$sizes" \
            --place out --rounds 3 -J "$work/measured.json" >/dev/null &
        pids+=($!)
    done
    for rank in "${pids[@]}"; do wait "$rank"; done
}

export LCCL_SOCKET_IFNAME=lo LCCL_JOB_ID=$prefix
if [ -n "$delay" ]; then
    ip netns add "$prefix-switch"
    in_switch ip link add network up type bridge
    for ((host = 0; host < ranks; host++)); do add_host $host </dev/null &>"$work/log"; done
    export LCCL_SOCKET_IFNAME=eth0 LCAL_COMM_ID=10.77.0.1:29500 LCCL_SECRET=$RANDOM$RANDOM$RANDOM$RANDOM
    flags+=(--ranks-per-host 1 --hosts "$ranks")
    ip netns exec "$prefix-0" ping -q -c 10 -i 0.05 10.77.0.2 | tail -1
fi

for program in ${PROGRAMS:-all_reduce all_gather reduce_scatter}; do
    measure "$program"
    "$bin/lccl-info" simulate --json --ranks "$ranks" --collective "${program/_/}" \
        --sizes "$sizes" "${flags[@]}" >"$work/simulated.json"
    jq -rs --arg name "$program" '[.[0].rows, .[1].results] | transpose[] |
        "\($name) \(.[1].bytes) B, \(.[1].algorithm): measured \(.[0].out_of_place.time_us * 100 | round / 100) us, " +
        "simulated \(.[1].simulated_seconds * 1e8 | round / 100) us"' \
        "$work/measured.json" "$work/simulated.json"
done
