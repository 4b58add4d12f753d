#!/bin/bash
# Usage: run.sh BUILD_FOLDER SECONDS
# Runs all the fuzzers side by side, and prints how many inputs each tried. Logs, corpora and any
# failing input go to BUILD_FOLDER/fuzz. To build them:
#   CC=clang cmake -B BUILD_FOLDER -DLCCL_SANITIZE=address,undefined,fuzzer-no-link
#   cmake --build BUILD_FOLDER --target fuzzers
set -euo pipefail
build=${1:?usage: run.sh BUILD_FOLDER SECONDS}
seconds=${2:?usage: run.sh BUILD_FOLDER SECONDS}

declare -A pids
for program in "$build"/bin/fuzz_*; do
    name=${program##*/fuzz_}
    seeds=$(dirname "$0")/corpus/$name
    mkdir -p "$build/fuzz/$name"
    [[ ! -d $seeds ]] || cp "$seeds"/* "$build/fuzz/$name"
    "$program" -max_total_time="$seconds" -max_len=4096 -timeout=120 -print_final_stats=1 \
        -dict="$(dirname "$0")/words.dict" -artifact_prefix="$build/fuzz/$name-" \
        "$build/fuzz/$name" >"$build/fuzz/$name.log" 2>&1 &
    pids[$name]=$!
done

failed=0
for name in "${!pids[@]}"; do
    if wait "${pids[$name]}"; then
        echo "$name: $(awk '/number_of_executed_units/ { print $2 }' "$build/fuzz/$name.log") inputs"
    else
        tail -n 60 "$build/fuzz/$name.log"
        failed=$((failed + 1))
    fi
done
echo "fuzz: $((${#pids[@]} - failed)) passed, $failed failed"
((failed == 0))
