#!/bin/bash
# Builds a wheel of this checkout, installs it into a conda prefix, and runs the Python tests from
# outside the checkout. Further arguments go to pytest.
#
#   micromamba create -p PREFIX -c conda-forge pytorch-cpu=2.13 numpy pip scikit-build-core pytest
#   tests/integration/python/run.sh PREFIX
set -euo pipefail

python=$(realpath "${1:?usage: $0 PREFIX [PYTEST_ARGUMENT...]}")/bin/python
shift
root=$(realpath "$(dirname "$0")/../../..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

export PIP_ROOT_USER_ACTION=ignore
"$python" -m pip wheel --quiet --no-index --no-build-isolation "$root"
"$python" -m pip install --quiet --no-index --force-reinstall ./lccl-*.whl
"$python" -m pytest --quiet -p no:cacheprovider --basetemp="$scratch/tests" "$root/tests/integration/python" "$@"
