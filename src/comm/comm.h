/* A communicator owns one of everything that a job's calls need. Only the files of its life (init,
 * split, shrink, comm.c) and the API see it whole; other modules are given the parts they use. */
#ifndef COMM_COMM_H
#define COMM_COMM_H

#include "bootstrap/address.h"
#include "comm/ops/prepared.h"
#include "comm/peer_info.h"
#include "comm/symmetric.h"
#include "comm_args.h"
#include "p2p/p2p.h"

enum { DEFAULT_WINDOW_MIB = 200 };

/* What this rank chooses for itself, though some of it must be the same on all. */
struct comm_settings {
    struct options options;
    size_t window_bytes;
    int64_t join_timeout;
    int default_device; /* whose default stream the null stream is; -1 for none */
    int fabric_choice;  /* the first worth trying (provider.h); a shrink keeps what init found */
};

struct comm {
    struct collective_queue collectives; /* first, so that a call finds it for free */
    int rank;
    int size;
    struct timeline *timeline; /* null unless LCCL_TRACE_FILE is set */
    struct op_driver driver;
    struct control control;
    struct p2p p2p;
    struct prepared_list prepared;

    char *window; /* this rank's, which is the symmetric heap */
    struct symmetric symmetric;

    char *context; /* what the program attached for its kernels */
    size_t context_bytes;

    struct comm_settings settings;
    struct member *members; /* by rank */
    struct place *places;   /* by rank */
    int memory_node;        /* for this rank's window, or -1 */
    struct peer_summary peers;
    struct layout layout;
    struct selector selector;
    struct transport transport;
    atomic_bool has_left;
    LcalCommArgs args;
};

/* Reads the environment. */
int comm_read_settings(struct comm_settings *settings);

int comm_create(const struct comm_settings *settings, const struct bootstrap_address *address,
                int rank, int size, struct comm **comm);

/* The steps that init and split share. The second needs the places, the peer summary, the selector
 * and an open transport; the third comes once all ranks have connected their transports. */
int comm_allocate(const struct comm_settings *settings, int rank, int size, struct comm **comm);
int comm_open_engines(struct comm *comm);
int comm_attach(struct comm *comm);

/* A negative colour gives null. */
int comm_split(struct comm *comm, int colour, int key, struct comm **part);

int comm_shrink(struct comm *comm, bool needs_quorum, struct comm **survivors);

/* Waits for the data that is under way, and says goodbye to the peers. It may be repeated. Returns
 * a failure that the program has not been told of, if it is a mismatch, or has cost queued work, or
 * may have cost data. */
int comm_leave(struct comm *comm);

/* At exit: fails it if any of its operations is still on a stream. */
void comm_fail_queued_work(struct comm *comm);

/* Waits for the operations in flight, and leaves. Others may abort meanwhile. */
int comm_finish(struct comm *comm);

/* Frees it after that, or once its streams have passed the operations that a failure left there. */
void comm_release(struct comm *comm);

/* Frees one whose init did not finish. */
void comm_free(struct comm *comm);

#endif
