#!/bin/bash
# Times AllReduce beside Open MPI 4 on hosts that are network namespaces on a bridge. Both libraries use
# shared memory within a host and TCP between hosts. Needs root.
#
#   bench/across_namespaces.sh BUILD "3 2 2" [BENCH_FLAG...]    # the ranks on each host
#
# One bench program may stand in BUILD's place. MPIRUN names another Open MPI 4's launcher.
set -euo pipefail

program=$(realpath "${1:?usage: $0 BUILD RANKS_BY_HOST [BENCH_FLAG...]}")
if [[ -d $program ]]; then program+=/bin/all_reduce_perf; fi
read -ra ranks_by_host <<<"${2:?give the ranks on each host, such as \"3 2 2\"}"
shift 2

# shellcheck source=bench/namespaces.sh
source "$(dirname "$0")/namespaces.sh"
make_hosts "${#ranks_by_host[@]}" 1500
hosts=
for index in "${!ranks_by_host[@]}"; do
    hosts+=${hosts:+,}$network.$((index + 1)):${ranks_by_host[index]}
done

# Stands in for ssh. Open MPI tells hosts apart by their names.
cat >"$scratch/enter" <<END
#!/bin/sh
host=\$1 && shift
exec ip netns exec "$prefix-\$host" unshare --uts sh -c "hostname host\${host##*.} && \$*"
END
chmod +x "$scratch/enter"

ip netns exec "$prefix" timeout --foreground 600 "${MPIRUN:-mpirun}" \
    --allow-run-as-root --host "$hosts" --bind-to none \
    --mca plm_rsh_agent "$scratch/enter" --mca plm_rsh_no_tree_spawn 1 --mca mpi_yield_when_idle 1 \
    --mca oob_tcp_if_include wire --mca btl_tcp_if_include wire --mca pml ob1 \
    --mca btl self,vader,tcp -x LCCL_SOCKET_IFNAME==wire "$program" --compare-mpi "$@"
