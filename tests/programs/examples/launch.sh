#!/bin/bash
# launch.sh LAUNCHER PROGRAM [MPIRUN]: starts an example as four ranks, and checks that they formed
# one job and found nothing wrong. For srun and torchrun it sets their variables by itself.
set -euo pipefail
export LCCL_SOCKET_IFNAME=lo LCCL_INIT_TIMEOUT=100 LCCL_TIMEOUT=100
launcher=$1 program=$2 mpirun=${3-}

start() {
    if [[ $launcher == mpirun ]]; then
        "$mpirun" -np 4 --allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo "$program"
        return
    fi
    local ranks=() status=0
    for rank in 0 1 2 3; do
        if [[ $launcher == srun ]]; then
            SLURM_JOB_ID=$$ SLURM_STEP_ID=0 SLURM_PROCID=$rank SLURM_NTASKS=4 "$program" &
        else # as inside a Slurm job of one task
            SLURM_PROCID=0 SLURM_NTASKS=1 TORCHELASTIC_RUN_ID=$$ RANK=$rank WORLD_SIZE=4 "$program" &
        fi
        ranks+=($!)
    done
    for process in "${ranks[@]}"; do
        wait "$process" || status=$?
    done
    return "$status"
}

output=$(start)
echo "$output"
diff <(printf 'rank %d of 4: 0\n' 0 1 2 3) <(grep -o '^rank .*: [0-9]*' <<<"$output" | sort)
