#!/bin/bash
# Both libraries in a folder define exactly the global names of exports.txt, and the shared one
# gives each its version. Add a line there for a new public function; never remove one.
set -euo pipefail
list=$(dirname "$0")/exports.txt

defined() {
    nm --defined-only --extern-only "$@" | awk 'NF == 3 && $2 != "A" { print $3 }' | sort
}

diff -U0 --label "$list" --label liblcal.so \
    <(sed 's/$/@@LCAL_0/' "$list" | sort) <(defined --dynamic --with-symbol-versions "$1/liblcal.so")
# AddressSanitizer adds names of its own.
diff -U0 --label "$list" --label liblcal.a \
    <(sort "$list") <(defined "$1/liblcal.a" | grep -v '^_.*asan')
