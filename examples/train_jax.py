"""Trains a small network with its batch sharded over the processes. It is plain JAX: lccl-run is
what puts it on LCCL.

    mpirun -np 2 lccl-run python examples/train_jax.py    # or srun
"""

import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

WIDTH = 256
ROWS = 32  # of the batch, for each device
STEPS = 500


def loss_of(weights: list[Any], inputs: Any, targets: Any) -> Any:
    return ((jnp.tanh(inputs @ weights[0]) @ weights[1] - targets) ** 2).mean()


def step(weights: list[Any], inputs: Any, targets: Any) -> tuple[list[Any], Any]:
    """XLA sees that the batch is sharded, and sums the gradients over the processes."""
    loss, gradients = jax.value_and_grad(loss_of)(weights, inputs, targets)
    return [weight - 0.05 * gradient for weight, gradient in zip(weights, gradients)], loss


def main() -> None:
    jax.distributed.initialize()  # it takes its settings from the launcher
    mesh = Mesh(jax.devices(), ("batch",))

    def put(array: Any, *axes: str) -> Any:
        sharding = NamedSharding(mesh, PartitionSpec(*axes))
        return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)

    random = np.random.default_rng(0)  # the same in every process
    weights = [put(random.normal(0, WIDTH**-0.5, (WIDTH, WIDTH))) for _ in range(2)]
    inputs = random.normal(size=(ROWS * mesh.size, WIDTH))
    batch = put(inputs, "batch"), put(np.sin(inputs), "batch")

    compiled_step = jax.jit(step)
    since = time.perf_counter()
    for number in range(1, STEPS + 1):
        weights, loss = compiled_step(weights, *batch)
        if number % 100 == 0 and jax.process_index() == 0:
            value, now = float(loss), time.perf_counter()
            print(f"step {number}  loss {value:.4f}  {(now - since) * 10:.2f} ms a step")
            since = now


if __name__ == "__main__":
    main()
