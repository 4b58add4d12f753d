"""A matrix-vector product whose columns are shared among the ranks, with NumPy and no PyTorch.

mpirun -np 2 python examples/direct.py
"""

import lccl
import numpy as np

with lccl.Communicator() as comm:
    generator = np.random.default_rng(0)
    matrix, vector = generator.random((4096, 256)), generator.random(256)
    mine = slice(comm.rank, None, comm.size)

    product = lccl.empty(4096, np.float64)  # peers read and write it where it lies
    np.matmul(matrix[:, mine], vector[mine], out=product)
    comm.all_reduce(product)

    np.testing.assert_allclose(product, matrix @ vector)
    if comm.rank == 0:
        print(f"{comm.size} ranks agree with one")
