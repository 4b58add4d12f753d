/* A communicator, and its life from init to destroy. */
#ifndef COMM_COMM_H
#define COMM_COMM_H

#include "bootstrap/address.h"
#include "bootstrap/protocol.h"
#include "collectives/exec/call_cache.h"
#include "comm/ops/op.h"
#include "comm/symmetric.h"
#include "comm_args.h"
#include "p2p/p2p.h"

enum { USUAL_WINDOW_MIB = 200 };

/* What this rank chooses for itself, though some of it must be the same on all. */
struct comm_settings {
    struct options options;
    size_t window_bytes;
    int64_t join_timeout;
    int default_device; /* whose default stream the null stream is; -1 for none */
};

struct comm {
    /* Collectives run one at a time, in the order of their numbers. */
    _Atomic uint64_t submitted;
    _Atomic uint64_t ended; /* the number of the last that has run, well or not */
    int rank;
    int size;
    struct timeline *timeline; /* null unless LCCL_TRACE_FILE is set */
    struct op_driver driver;
    struct engine engine;
    struct flight_recorder flight_recorder;
    struct control control;
    struct call_cache call_cache;

    /* Beside them run sends and receives, one-sided calls, the heap's votes and prepared waits. */
    struct p2p p2p;

    char *window; /* this rank's, which is the symmetric heap */
    struct symmetric symmetric;

    char *context; /* what the program attached for its kernels */
    size_t context_bytes;

    pthread_mutex_t prepared_lock; /* guards the next two */
    struct prepared *prepared;
    void *prepared_stream;

    struct comm_settings settings;
    struct roster *roster;
    struct layout layout;
    struct selector selector;
    struct transport transport;
    bool crowded;
    atomic_bool has_left;
    char provider[sizeof(((struct endpoint_info *)0)->provider)];
    union address address; /* where other machines reach this rank, if there are any */
    LcalCommArgs args;
};

/* Reads the environment. */
int comm_read_settings(struct comm_settings *settings);

int comm_create(const struct comm_settings *settings,
                const struct bootstrap_address *server_address, int rank, int size,
                struct comm **comm);

/* For comm_create, once the links can be made. */
void comm_open_engines(struct comm *comm);

/* Fails the communicator on every rank, and returns once no call uses the program's buffers. */
void comm_abort(struct comm *comm, const char *deed);

/* A negative colour gives null. */
int comm_split(struct comm *comm, int colour, int key, struct comm **part);

/* Waits for the data that is under way, and says goodbye to the peers. It may be repeated. Returns
 * a failure that the program has not been told of, if that may have cost data or is a mismatch. */
int comm_leave(struct comm *comm);

/* Waits for the operations in flight, and leaves. Others may abort meanwhile. */
int comm_finish(struct comm *comm);

/* Frees it after that, or once its streams have passed the operations that a failure left there. */
void comm_release(struct comm *comm);

/* Frees one whose init did not finish. */
void comm_free(struct comm *comm);

#endif
