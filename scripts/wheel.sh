#!/bin/bash
# Makes a manylinux wheel, with hwloc and OpenSSL inside it, in FOLDER (default dist). It runs where
# glibc is no older than here. Besides what the C build needs, this needs a Python from 3.11 with
# pip, scikit-build-core, auditwheel and patchelf.
set -euo pipefail

folder=${1:-dist}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

python3 -m pip wheel --quiet --no-index --no-build-isolation --wheel-dir "$scratch" \
    "$(dirname "$0")/.."
python3 -m auditwheel repair --strip --wheel-dir "$folder" "$scratch"/lccl-*.whl
