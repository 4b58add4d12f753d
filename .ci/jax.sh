#!/bin/bash
# Checks a wheel's JAX adapter and lccl-run. The conda prefix has jax, pytorch-cpu, pip and pytest.
set -euo pipefail

"$(dirname "$0")/../tests/integration/jax/run.sh" "${1:?usage: $0 PREFIX WHEEL}" \
    "${2:?usage: $0 PREFIX WHEEL}"
