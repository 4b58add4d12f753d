#!/bin/bash
# Runs a command as the ranks of hosts whose links carry GBITS Gbit/s each way. The hosts are network
# namespaces, and the ranks get torchrun's variables. Needs root.
#
#   bench/on_slow_links.sh GBITS "2 2" COMMAND...    # the ranks on each host
set -euo pipefail

gbits=${1:?usage: $0 GBITS RANKS_BY_HOST COMMAND...}
read -ra ranks_by_host <<<"${2:?give the ranks on each host, such as \"2 2\"}"
shift 2

# shellcheck source=bench/namespaces.sh
source "$(dirname "$0")/namespaces.sh"
make_hosts "${#ranks_by_host[@]}" 9000

# A burst is a millisecond's worth, since the kernel's timer can be that late.
limit=(root tbf rate "${gbits}gbit" burst "$(awk -v g="$gbits" 'BEGIN {print int(128 * g + 64)}')k"
    latency 50ms)
namespaces=()
for index in "${!ranks_by_host[@]}"; do
    namespace=$prefix-$network.$((index + 1))
    tc -n "$namespace" qdisc add dev wire "${limit[@]}"
    tc -n "$prefix" qdisc add dev "port$((index + 1))" "${limit[@]}"
    for ((count = 0; count < ranks_by_host[index]; count++)); do namespaces+=("$namespace"); done
done

export WORLD_SIZE=${#namespaces[@]} MASTER_ADDR=$network.1 MASTER_PORT=29500 OMP_NUM_THREADS=1
export LCAL_COMM_ID=$network.1:29600 LCCL_SECRET=$prefix LCCL_LINK_SPEED=$gbits
export LCCL_SOCKET_IFNAME='=wire' GLOO_SOCKET_IFNAME=wire
ranks=()
for rank in "${!namespaces[@]}"; do
    RANK=$rank ip netns exec "${namespaces[rank]}" timeout --foreground 1800 "$@" &
    ranks+=($!)
done
status=0
for process in "${ranks[@]}"; do wait "$process" || status=$?; done
exit "$status"
