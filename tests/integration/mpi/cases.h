/* Each case is a part of an MPI program that knows nothing of LCCL, and checks its own results. */
#ifndef TESTS_INTEGRATION_MPI_CASES_H
#define TESTS_INTEGRATION_MPI_CASES_H

#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COUNT_OF(array) (int)(sizeof(array) / sizeof((array)[0]))
#define WORLD MPI_COMM_WORLD

extern int rank, size; /* in the world */
extern void *const in_place;

_Noreturn void fail(const char *file, int line, const char *condition);
#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))

/* Notes who should run a call. The program prints the totals, to be compared with the log. */
void expect_taken(bool is_taken);

/* An AllReduce of a real number, whose result is checked. */
void check_sum(MPI_Comm comm);

/* The legal ones. */
void case_moves(void);
void case_interleaved_buffers(void);
void case_large_counts(void);
void case_reductions(void);
void case_other_reductions(void);
void case_pending_transfers(void);
void case_passive_target(void);
void case_late_rank(void);
void case_threads(void);
void case_short_lived(void);
void case_copy_under_way(void);
void case_many_alive(void);
void case_busy_latecomer(void);
void case_intercommunicators(void);
void case_attributes(void);
void case_files(void);
void case_fork(void);
void case_rank_order(void);
void case_spawn(void);

/* Those with a mistake or a failure. */
void case_bad_arguments(void);
void case_handled_mismatch(void);
void case_other_count(void);
void case_other_call(void);
void case_two_roots(void);
void case_two_roots_on_copies(void);
void case_other_sizes(void);
void case_missing_call(void);
void case_abort(void);

#endif
