"""Settings that must be in place before PyTorch or LCCL is imported."""

import os

import pytest

os.environ.update(
    LCCL_SOCKET_IFNAME="lo",
    GLOO_SOCKET_IFNAME="lo",
    LCCL_INIT_TIMEOUT="300",
    LCCL_TIMEOUT="300",
    OMP_NUM_THREADS="1",  # a pool of threads would not survive the forks
    MKL_NUM_THREADS="1",
)
pytest.register_assert_rewrite("ranks")
