/* A shadow is what the adapter keeps for an MPI communicator: above all an LCCL communicator of the
 * same ranks, once it has one. MPI allows one collective at a time on a communicator, so a shadow
 * needs no lock. life.c makes and ends shadows, and shadow.c has what a call does with one. */
#ifndef ADAPTERS_MPI_SHADOW_H
#define ADAPTERS_MPI_SHADOW_H

#include <lcal_ext.h>
#include <mpi.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "core.h"
#include "handles.h"

enum { CALLS_A_PROGRESS = 64 };

struct shadow {
    LcalCommPtr lccl; /* null until it is connected */
    MPI_Comm comm;    /* once that is freed, the one that gets its errors, or MPI_COMM_NULL */
    int rank;
    int size;
    bool is_excluded; /* MPI keeps all its calls */
    bool has_voted;   /* on whether to connect */
    int64_t work;     /* that was passed on meanwhile; see connect.c */
    uint64_t taken;
    int error;           /* the MPI error code of its failure, or 0 */
    int64_t *layouts;    /* room for four arrays by rank, once it is connected */
    struct shadow *next; /* among the connected ones */
};

/* A shadow has the slot of its handle, unless another had it first. */
extern HIDDEN struct shadow_slot {
    _Atomic uintptr_t handle;
    struct shadow *_Atomic shadow;
} shadow_slots[HANDLE_SLOTS];

struct shadow *shadow_look_up(MPI_Comm comm);

/* Null if MPI keeps all of the communicator's calls. */
INLINE struct shadow *shadow_find(MPI_Comm comm)
{
    const struct shadow_slot *slot = &shadow_slots[handle_slot((uintptr_t)comm)];
    struct shadow *shadow = slot->handle == (uintptr_t)comm ? slot->shadow : shadow_look_up(comm);

    return shadow && !shadow->is_excluded ? shadow : NULL;
}

bool shadow_consider_connecting(struct shadow *shadow, int64_t bytes, bool rounds);

/* Collective, for a call that LCCL can run: whether it is to. All ranks give the same size, and say
 * alike whether the result depends on the order of rounding. */
INLINE bool shadow_takes(struct shadow *shadow, int64_t bytes, bool rounds)
{
    return shadow->lccl || shadow_consider_connecting(shadow, bytes, rounds);
}

/* Collective: leaves true only if all ranks give true. Returns LCCL's code. */
int shadow_vote(const struct shadow *shadow, bool *agrees);

/* Lets MPI move its own transfers. It has the form of LCCL's wait callback. */
void mpi_progress(void *unused);

/* Counts the call, and returns PASS_ON. */
int pass_on(void);
uint64_t calls_passed_on(void);

/* These fail the LCCL communicator on all ranks, call the error handler, and return an MPI code. */
int shadow_fail(struct shadow *shadow, const char *message);
int shadow_fail_with(struct shadow *shadow, int lccl_code);
int shadow_fail_on_sizes(struct shadow *shadow, int64_t sent, int64_t received);

/* Ends a call that was taken. `code` is LCCL's, or if positive one that MPI has raised. A rank that
 * never has to wait must still move the transfers that its peers are polling for. */
INLINE int shadow_conclude(struct shadow *shadow, int code)
{
    if (++shadow->taken % CALLS_A_PROGRESS == 0)
        mpi_progress(NULL);
    return code < 0 ? shadow_fail_with(shadow, code) : code;
}

/* Memory to stage a call in. If there is none, the shadow has failed with MPI_ERR_OTHER's class. */
char *shadow_allocate(struct shadow *shadow, int64_t bytes);

#endif
