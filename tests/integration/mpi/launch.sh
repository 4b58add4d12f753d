# shellcheck shell=bash
# Starts programs under the preload, on loopback, and checks what they say. Set `mpirun` to Open MPI
# 4's or MPICH's launcher and `preload` to the library. A program's first words may be NAME=VALUE.
: "${mpirun:?}" "${preload:?}"
export LCCL_SOCKET_IFNAME=lo UCX_TLS=sm,self
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

give_up() { # REASON
    grep -vE ': algorithm |ring order| groups=' "$scratch/output" | tail -n 60
    echo "FAILED: $1"
    exit 1
}

# Leaves the exit status in `status`. The log has a file, since launchers mix up long outputs.
launch() { # RANKS PROGRAM...
    local flags=(-launcher fork -iface lo)
    if [[ $("$mpirun" --version) != HYDRA* ]]; then
        # Open MPI 4.1.4's launcher may crash on the report of a fatal error, hence the quiet.
        flags=(--allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo --mca pml ob1
            --mca btl "${btl:-self,vader}" --mca btl_tcp_if_include lo
            --mca odls_base_sigkill_timeout 0 --mca orte_execute_quiet 1)
    fi
    echo "[$SECONDS s] -n ${*//$scratch\//}"
    status=0
    : >"$scratch/log"
    timeout 240 "$mpirun" "${flags[@]}" -n "$1" env LD_PRELOAD="$preload" LCCL_DEBUG=info \
        LCCL_DEBUG_FILE="$scratch/log" "${@:2}" </dev/null >"$scratch/output" 2>&1 || status=$?
    cat "$scratch/log" >>"$scratch/output"
}

says() { # PATTERN
    grep -qE "$1" "$scratch/output" || give_up "nothing matches '$1'"
}

succeeds() { # RANKS PROGRAM...
    launch "$@"
    ((status == 0)) || give_up "the exit status is $status"
}

fails_saying() { # PATTERN RANKS PROGRAM...
    launch "${@:2}"
    ((status != 0 && status != 124)) || give_up "the exit status is $status"
    says "$1"
}

uses_lccl() { # RANKS PROGRAM...
    succeeds "$@"
    says 'MPI rank 0: took [1-9]'
    ! grep -qE 'LCCL WARN.*MPI' "$scratch/output" || give_up "LCCL has left calls to MPI"
}

# Each rank took and passed on just the calls that the cases expect.
is_as_expected() { # RANKS PROGRAM...
    uses_lccl "$@"
    diff <(grep -oP 'expected of \Krank \d+: [a-z ,0-9]*\d' "$scratch/output" | sort) \
        <(grep -oP 'MPI \Krank \d+: took.*' "$scratch/log" | sort) || give_up "the counts differ"
}
