#!/bin/bash
# The quick tests of the preload: run.sh MPIRUN PRELOAD MPI_CASES
set -euo pipefail
mpirun=$1 preload=$2 cases=$3
# shellcheck source=tests/integration/mpi/launch.sh
source "$(dirname "$0")/launch.sh"

is_as_expected 3 "$cases" moves interleaved_buffers large_counts reductions other_reductions \
    pending_transfers intercommunicators attributes bad_arguments handled_mismatch
uses_lccl 2 "$cases" copy_under_way threads
