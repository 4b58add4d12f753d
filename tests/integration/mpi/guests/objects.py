"""mpi4py's collectives of Python objects and of NumPy arrays."""

import importlib

import numpy as np
from mpi4py import MPI

importlib.import_module("ssl")  # after LCCL has loaded an OpenSSL

for comm in MPI.COMM_WORLD, MPI.COMM_WORLD.Split(0, -MPI.COMM_WORLD.rank):
    rank, ranks = comm.rank, range(comm.size)
    assert comm.bcast({"from": rank}, root=1) == {"from": 1}
    assert comm.allgather("x" * rank) == ["x" * peer for peer in ranks]
    assert comm.gather(rank) == (None if rank else list(ranks))
    assert comm.scatter([[peer] * peer for peer in ranks]) == [rank] * rank
    assert comm.alltoall([(rank, peer) for peer in ranks]) == [(peer, rank) for peer in ranks]
    assert comm.allreduce([rank]) == list(ranks)

    for code in "bhilBHILfdgFDG":
        inputs = (np.arange(comm.size * 3000).reshape(comm.size, -1) % 7).astype(code)
        result = np.empty_like(inputs[0])
        comm.Allreduce(inputs[rank], result)
        assert np.array_equal(result, inputs.sum(axis=0))
        everything = np.empty_like(inputs)
        comm.Allgather(inputs[rank], everything)
        assert np.array_equal(everything, inputs)
