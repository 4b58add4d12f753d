#!/bin/bash
# Usage: run.sh BUILD_FOLDER RUN...
# where RUN... is one of: kills SEED COUNT | mismatches SEED COUNT | cut | loss | soak SECONDS
# Runs it with a network and a /dev/shm of its own, checks that it left nothing there, and sums up.
# The figures are also added to BUILD_FOLDER/endurance.log; with no RUN, that file is summed up.
set -euo pipefail
build=$(realpath "${1:?usage: run.sh BUILD_FOLDER RUN...}")
shift

sum_up() {
    sort -k1,1 -k2,2g | awk '
        function show() { printf "%s: median %s, worst %s, of %d\n", label, all[int((n + 1) / 2)], all[n], n }
        $1 != label { if (n) show(); label = $1; n = 0 }
        { all[++n] = $2 }
        END { if (n) show() }'
}

in_isolation() {
    ip link set lo up
    mount -t tmpfs tmpfs /dev/shm
    cd /dev/shm
    TMPDIR=/dev/shm "$@"
    local left
    left=$(ls -A && ss -Hax && ss -Hlt)
    [[ -z $left ]] || { echo "left behind: $left" >&2 && return 1; }
}

if (($#)); then
    export -f in_isolation
    unshare --map-root-user --mount --net bash -ec 'in_isolation "$@"' - "$build/bin/endurance" "$@" |
        tee -a "$build/endurance.log" | sum_up
else
    sum_up <"$build/endurance.log"
fi
