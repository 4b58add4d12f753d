#!/bin/bash
# A folder of src/ includes only headers, of its own or of the layers before it in
# src/CMakeLists.txt. The public headers include none of them, and the library none of
# collectives/verify, which is not linked into it.
set -euo pipefail
cd "$(dirname "$0")/.."

read -ra above < <(sed -n 's/^foreach(layer \(.*\))$/\1/p' src/CMakeLists.txt)
status=0

for folder in src/*/; do
    if [[ " ${above[*]} " != *" $(basename "$folder") "* ]]; then
        echo "$folder is not among the layers of src/CMakeLists.txt"
        status=1
    fi
done
for folder in include "${above[@]/#/src/}"; do
    forbidden=$(IFS='|' && echo "\\.\\.${above[*]:+|}${above[*]}")
    if grep -rnE "^ *# *include *\"(($forbidden)/|.*\.c\")" "$folder"; then
        echo "^ $folder may not include that"
        status=1
    fi
    above=("${above[@]:1}")
done
if grep -rnE --exclude-dir=verify '^ *# *include *"(collectives/)?verify/' src; then
    echo "^ the library may not include the checker or the simulator"
    status=1
fi
exit $status
