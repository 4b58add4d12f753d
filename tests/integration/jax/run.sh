#!/bin/bash
# Installs a wheel into a conda prefix, and runs the JAX tests in network namespaces of their own.
# Further arguments go to pytest. It needs `ip`, Open MPI's `mpirun`, and the right to make namespaces.
#
#   micromamba create -p PREFIX -c conda-forge jax pytorch-cpu numpy pip pytest
#   tests/integration/jax/run.sh PREFIX dist/lccl-*.whl
set -euo pipefail

prefix=$(realpath "${1:?usage: $0 PREFIX WHEEL [PYTEST_ARGUMENT...]}")
wheel=$(realpath "${2:?usage: $0 PREFIX WHEEL [PYTEST_ARGUMENT...]}")
if [[ -z ${IN_PRIVATE_NETWORK:-} ]]; then
    IN_PRIVATE_NETWORK=1 exec unshare --map-root-user --mount --net --uts "$0" "$@"
fi
tests=$(realpath "$(dirname "$0")")
shift 2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

hostname localhost # Gloo uses the address of the host's name
ip link set lo up
mount -t tmpfs none /run # where `ip` keeps the names of namespaces
export PATH=$prefix/bin:$PATH
PIP_ROOT_USER_ACTION=ignore python -m pip install --quiet --no-index --force-reinstall "$wheel"
python -m pytest --quiet -p no:cacheprovider --basetemp="$scratch/tests" "$tests" "$@"
