"""The JAX plug-in. Every JAX program imports this module, so it loads nothing unless it is wanted."""

import os

LIBRARY = "liblccl_jax.so"  # lccl-run has jaxlib's MPItrampoline load it


def initialize() -> None:
    """The entry point, which JAX calls just before it makes its first client."""
    path = os.environ.get("MPITRAMPOLINE_LIB", "")
    if os.path.basename(path) == LIBRARY:
        from lccl._jax import client

        client.replace(path)
