"""JAX's coordinator and its Gloo listen on every interface, so these tests need run.sh's network."""

import os

import pytest

pytest.register_assert_rewrite("jobs")


@pytest.fixture(autouse=True)
def private_network():
    if not os.environ.get("IN_PRIVATE_NETWORK"):
        pytest.exit("start these tests with tests/integration/jax/run.sh", returncode=2)
