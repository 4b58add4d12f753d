#!/bin/bash
# Checks the Promela models with spin. Each must pass an exhaustive search, and each mutant must
# fail in the way that is expected of it.
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp "$(dirname "$0")"/*.pml "$work"
cd "$work"
failures=0

# Leaves the verifier's report in `log`. Optimising it would take longer than it saves.
search() { # MODEL FLAG...
    {
        timeout 120 spin "${@:2}" -a "$1.pml" &&
            timeout 120 gcc -w -O0 -DSAFETY -DMEMLIM=2000 pan.c -o pan &&
            timeout 120 ./pan -n -m10000 -w21
    } >log 2>&1
}

report() { # VERDICT MODEL FLAG...
    printf '%-9s %8s states %3s s  %s\n' "$1" \
        "$(awk '/states, stored/ { print $1 }' log)" "$SECONDS" "${*:2}"
    if [[ $1 == FAILED ]]; then
        cat log
        failures=$((failures + 1))
    fi
}

holds() { # MODEL FLAG...
    SECONDS=0
    if search "$@" && grep -q 'errors: 0$' log &&
        ! grep -Eqi 'too small|not completed|out of memory|MEMLIM' log; then
        report holds "$@"
    else
        report FAILED "$@"
    fi
}

breaks() { # ERROR MODEL FLAG...
    SECONDS=0
    if search "${@:2}" && grep -q "^pan:1: $1" log && ! grep -q 'too small' log; then
        report caught "${@:2}"
    else
        report FAILED "${@:2}"
    fi
}

deadlock='invalid end state'
overwrite='assertion violated.*unreleased'
misread='assertion violated.*got'

holds doorbell
holds doorbell -DMESSAGES=1 -DRELAXED_SWAP
breaks "$deadlock" doorbell -DNO_SHORT_SLEEP
breaks "$deadlock" doorbell -DANY_TIMEOUT_COUNTS
breaks "$deadlock" doorbell -DSIGNAL_COUNTS_AS_TIMEOUT
breaks "$deadlock" doorbell -DLOAD_BEFORE_STORE

# The short sleep hides a look that comes before listening, at the cost of a delay. A fenced ringer
# needs no short sleep, so there the order shows.
holds doorbell -DMESSAGES=1 -DLOOK_BEFORE_LISTENING
holds doorbell -DMESSAGES=1 -DFENCED -DNO_SHORT_SLEEP
breaks "$deadlock" doorbell -DMESSAGES=1 -DFENCED -DNO_SHORT_SLEEP -DLOOK_BEFORE_LISTENING

# With doorbells: two rounds of any kind, and a sender that fills the ring.
holds link -DROUNDS=2
holds link -DSTREAMED=3
breaks "$deadlock" link -DSTREAMED=3 -DRELEASE_WITHOUT_RING
breaks "$overwrite" link -DSTREAMED=3 -DCELL_UNCHECKED

slots=(link -DPOLL -DSLOTS)
holds "${slots[@]}"
breaks "$misread" "${slots[@]}" -DPUBLISH_WITHOUT_RELEASE
breaks "$misread" "${slots[@]}" -DLOOK_WITHOUT_ACQUIRE
breaks "$overwrite" "${slots[@]}" -DHEADER_OVERSTATES
breaks 'assertion violated.*held_count' "${slots[@]}" -DKEEP_ANSWERED_SLOT

homes=(link -DPOLL -DSLOTS -DCELLS=3 -DROUNDS=4 -DSTREAMED=1)
holds "${homes[@]}"
breaks "$overwrite" "${homes[@]}" -DREUSE_UNCHECKED

pool=(link -DPOLL -DPOOL -DCELLS=3 -DROUNDS=4 -DSTREAMED=3)
holds "${pool[@]}"
breaks "$overwrite" "${pool[@]}" -DREUSE_UNCHECKED

((failures == 0))
