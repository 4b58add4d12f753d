#!/bin/bash
# Runs a build of the README's program as the README does, and checks what it prints.
set -euo pipefail
export LCCL_SOCKET_IFNAME=lo LCCL_JOB_ID=readme-$$ LCCL_INIT_TIMEOUT=60 LCCL_TIMEOUT=60

run_both() {
    "$1" 0 2 &
    "$1" 1 2 && wait $!
}

output=$(run_both "$1" | sort)
diff <(printf 'rank %d has 2 and 30\n' 0 1) - <<<"$output"
