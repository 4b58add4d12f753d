/* A prepared operation is a collective that is checked and compiled once, and then run repeat by
 * repeat, like a persistent request in MPI. Repeats go to a stream of the communicator's own. */
#ifndef COMM_OPS_PREPARED_H
#define COMM_OPS_PREPARED_H

#include "base/log.h"
#include "comm/ops/collective_op.h"
#include "transport/access.h"

enum { PREPARED_NAME_BYTES = 64 };

/* A communicator's prepared operations. */
struct prepared_list {
    struct collective_queue *queue;
    char *window;         /* this rank's */
    pthread_mutex_t lock; /* guards the next two */
    struct prepared *first;
    void *stream;
};

struct prepared {
    /* Filled in by the caller. */
    struct prepared_list *list;
    struct collective_queue *queue; /* the list's */
    char name[PREPARED_NAME_BYTES];
    struct call call; /* of one repeat */
    char *buffers[OUTPUT + 1];
    struct block_layout block_layouts[OUTPUT + 1];
    bool is_spaced;
    size_t repeat_bytes[OUTPUT + 1];
    int repeats;
    bool puts_first; /* the one-sided kind: the call is only the barrier after a repeat's puts */
    size_t element;  /* of those puts, in bytes */

    void *handle;
    struct stream *stream;
    struct compiled_call compiled;
    _Atomic uint64_t committed; /* these count through all runs */
    _Atomic uint64_t waited;
    _Atomic uint64_t finished;
    _Atomic uint64_t seen_finished; /* by a query, which can stand in for the waits of a run */
    atomic_int failure_code;
    char failure[ERROR_TEXT_BYTES];
    struct prepared *next;
    uint64_t *tickets; /* the stream's, by repeat */
    int64_t *arrays;   /* what the block layouts point to */
};

/* Copies the caller's part of `pattern`, and gives it a handle. */
int prepared_create(const struct prepared *pattern, void **handle);

/* What the one-sided kind writes to a peer in a repeat. */
struct access prepared_put(const struct prepared *prepared, int peer, int repeat);

int prepared_commit(struct prepared *prepared);
int prepared_wait(struct prepared *prepared);
int prepared_query(struct prepared *prepared, int *finished);

/* Waits for what is committed; only a host function can be refused. Release comes after it. */
int prepared_finish(struct prepared *prepared);
void prepared_release(struct prepared *prepared);

/* For a communicator whose work has ended. */
void prepared_release_all(struct prepared_list *list);

void prepared_log_all(struct prepared_list *list, enum log_level level);

#endif
