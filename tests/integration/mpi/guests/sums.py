"""Makes the calls of sums.f90."""

from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
total = array("d", [world.rank + 1])
word = array("i", [world.rank + 7])
world.Allreduce(MPI.IN_PLACE, [total, MPI.DOUBLE_PRECISION])
world.Bcast([word, MPI.INTEGER])
world.Barrier()
assert (total[0], word[0]) == (sum(range(world.size + 1)), 7)
