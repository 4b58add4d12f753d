#!/bin/bash
# Installs a wheel into a conda prefix, and runs the Python tests from outside the checkout. Further
# arguments go to pytest. Tests that need PyTorch 2.14 or other frameworks are skipped without them.
#
#   micromamba create -p PREFIX -c conda-forge pytorch-cpu numpy pip pytest
#   tests/integration/python/run.sh PREFIX dist/lccl-*.whl
set -euo pipefail

python=$(realpath "${1:?usage: $0 PREFIX WHEEL [PYTEST_ARGUMENT...]}")/bin/python
wheel=$(realpath "${2:?usage: $0 PREFIX WHEEL [PYTEST_ARGUMENT...]}")
tests=$(realpath "$(dirname "$0")")
shift 2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

PIP_ROOT_USER_ACTION=ignore "$python" -m pip install --quiet --no-index --force-reinstall "$wheel"
"$python" -m pytest --quiet -p no:cacheprovider --basetemp="$scratch/tests" "$tests" "$@"
