#!/bin/bash
# Installs what is missing, builds, and times AllReduce beside MPI on this machine.
# Arguments go to all_reduce_perf; RANKS sets the number of ranks.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install-packages.sh
cmake -S . -B build
cmake --build build --parallel "$(nproc)" --target all_reduce_perf

# One rank for each core, from 2 to 8.
cores=$(lscpu --parse=socket,core | grep -v '^#' | sort -u | wc -l)
cores=$((cores < $(nproc) ? cores : $(nproc)))
ranks=${RANKS:-$((cores < 2 ? 2 : cores > 8 ? 8 : cores))}

# Both libraries use shared memory, and loopback to start. PRTE is Open MPI 5's launcher.
export LCCL_SOCKET_IFNAME=lo OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader
export OMPI_MCA_oob_tcp_if_include=lo PRTE_MCA_oob_tcp_if_include=lo PRTE_MCA_prte_if_include=lo
(($#)) || set -- -b 8 -e 64M -f 2
exec mpirun --allow-run-as-root --oversubscribe -np "$ranks" \
    build/bin/all_reduce_perf --compare-mpi "$@"
