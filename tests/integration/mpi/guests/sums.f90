! It makes the calls of sums.py, so that the ranks of one job may run either.
program sums
  implicit none
  include 'mpif.h'
  integer :: rank, ranks, word, error
  double precision :: total

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  total = rank + 1
  word = rank + 7
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
  call MPI_Bcast(word, 1, MPI_INTEGER, 0, MPI_COMM_WORLD, error)
  call MPI_Barrier(MPI_COMM_WORLD, error)
  call MPI_Finalize(error)
  if (nint(total) /= ranks * (ranks + 1) / 2 .or. word /= 7) error stop 'wrong results'
end program
