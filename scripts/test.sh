#!/bin/bash
# Installs what is missing, builds, and runs the tests. Arguments go to CMake.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install-packages.sh libcriterion-dev iproute2 nftables
cmake -S . -B build -DLCCL_TESTS=ON "$@"
cmake --build build --parallel "$(nproc)"
cd build
# The suites sleep for about half of their time, so two share each core.
exec ctest --parallel $((2 * $(nproc))) --output-on-failure --no-tests=error
