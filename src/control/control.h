/* The control plane tells a rank what its data links cannot: that a peer has died, failed or left,
 * and what a peer is waiting for. Each communicator has one, and they share a thread and a few
 * sockets (mux.h).
 *
 * Each rank stays connected to its control peers: the ranks 1, 2, 4, ... before and after it. They
 * see its death (failure_detector.h), and flood the first failure to everyone. A rank also knows
 * where every other listens, so it can ask any of them for its status, even if the ranks between
 * them are gone. The watchdog (watchdog.h) and shrink do that. The control thread also compares the
 * ranks' calls (audit.h), and collects their state for `lccl-info status` (survey.h).
 *
 * All functions are thread-safe, and none but control_leave and control_connect_part waits for a
 * peer. */
#ifndef CONTROL_CONTROL_H
#define CONTROL_CONTROL_H

#include <pthread.h>

#include "control/audit.h"
#include "control/member.h"
#include "net/event_loop.h"
#include "net/listen_address.h"

/* A communicator's first failure. It sticks, and reaches every rank. Plain data. */
struct fault {
    int32_t code;
    int32_t names_call; /* the text starts with the call that it is about */
    char text[ERROR_TEXT_BYTES];
};

enum shrink_stage { SHRINK_NONE, SHRINK_READY, SHRINK_INVITING, SHRINK_DONE };

/* A rank's answer to a query. Plain data. */
struct status {
    struct recent_calls calls;
    struct suspect {
        int32_t rank; /* who holds this rank up, as far as it can tell; -1 if it is not stalled */
        int32_t reason;
        int32_t is_stalled; /* itself, so that it may be part of a cycle of waits */
        int32_t hops;       /* how many ranks have passed it on */
    } suspect;
    struct shrink_state {
        int32_t stage;
        struct listen_address server;
        struct rank_set survivors;
        int32_t has_quorum;
        struct rank_set last_quorum; /* the survivors of the last invitation that had one */
    } shrink_state;                  /* see comm/shrink.c */

    /* See quorum.c. */
    struct rank_set seen_to_end; /* they said goodbye, or their hosts closed their connections */
    int32_t lost_touch;          /* the network has kept this rank from some peer */
    int32_t is_out;              /* it has been told that others went on without it */
};

enum { MAX_STALLS = 16, STALL_TITLE_BYTES = 100 };

/* One of this rank's waits that does not move. */
struct stall {
    int64_t since;   /* 0 if there is none */
    uint64_t number; /* of the collective call; 0 for any other wait */
    int peer;        /* -1 if no one peer is awaited, and then there is no suspect either */
    struct suspect suspect;
    char title[STALL_TITLE_BYTES];
};

enum presence { PEER_PRESENT, PEER_LEFT, PEER_VANISHED };

/* What is known of a peer. */
struct report {
    enum presence presence;
    int64_t answered_at; /* 0 if `status` is unknown */
    int64_t silent_for;  /* since it was asked */
    bool cannot_ask;     /* this rank lacks the memory or descriptors */
    bool host_answers;   /* on the connection that the query is in */
    bool out_of_reach;   /* its host has been, for LCCL_HOST_TIMEOUT */
    struct status status;
};

struct control_job {
    int rank;
    int size;
    uint64_t token;
    const struct member *members;
    const struct flight_recorder *flight_recorder;
};

struct control {
    atomic_int fault_code;
    atomic_bool formed; /* a control peer has announced that init succeeded there */

    /* The rest is for the control plane's own files, but `job`, which never changes. */
    struct control_job job;
    struct control_mux *mux; /* whose lock guards all this */
    struct control *next;    /* of the mux */
    struct control **place;  /* the pointer to this one in that list */
    int16_t *rank_of;        /* by the mux's rank; -1 if it is not in this communicator */
    struct fault fault;
    struct doorbell *doorbells;        /* this rank's, by traffic; null in init */
    const _Atomic uint64_t *submitted; /* its count of collective calls; likewise */
    struct audit audit;
    struct status own; /* but for the calls and the suspect */
    struct stall stalls[MAX_STALLS];
    struct contact *contacts;
    bool has_left;
};

static inline int control_peer_count(int size)
{
    return 2 * log2_up(size);
}

/* The control peers: the ranks 1 on, 1 back, 2 on, 2 back, 4 on, and so forth. */
static inline int control_peer_rank(int rank, int size, int index)
{
    int distance = 1 << index / 2;

    return wrap(index % 2 ? rank - distance : rank + distance, size);
}

/* Setting up: open; learn the control peers' addresses; connect, by bootstrap_allgather; learn all
 * the others'; start. `interface` is null if all ranks are on this host. `control` starts zeroed
 * and can be closed at any point. */
int control_open(struct control *control, const struct control_job *job,
                 const struct secret *secret, const struct interface *interface,
                 struct listen_address *listen_address);
void control_learn(struct control *control, int rank, const struct listen_address *listen_address);
int control_start(struct control *control);

/* The same for a part of a split, on its parent's connections. `parent_ranks` has each rank's
 * number there. Connecting waits for those that are new, unless the parent fails. */
int control_open_part(struct control *control, const struct control_job *job,
                      const struct control *parent, const int *parent_ranks);
int control_connect_part(struct control *control, const struct control *parent, int64_t deadline);

/* From here on a fault wakes this rank's sleepers, and a survey tells of its queued calls. */
void control_attach(struct control *control, struct doorbell *doorbells,
                    const _Atomic uint64_t *submitted);

/* Tells the control peers that init has succeeded here, which proves that every rank was ready. */
void control_announce_formed(struct control *control);

/* Says goodbye, which tells a clean exit from a crash, and stops. First it compares calls with the
 * control peers, and gives late ones a moment. Returns the fault, with its message set, if the
 * ranks have made different calls or this one has outrun a peer that left. May be repeated. */
int control_leave(struct control *control);
void control_close(struct control *control);

static inline struct rank_name control_name(const struct control *control, int rank)
{
    return member_name(&control->job.members[rank], rank);
}

static inline struct rank_name control_own_name(const struct control *control)
{
    return control_name(control, control->job.rank);
}

static inline bool control_failed(const struct control *control)
{
    return atomic_load(&control->fault_code) != 0;
}

/* Makes the thread's error the communicator's fault, unless it has one. */
void control_raise(struct control *control, int code, bool names_call);

/* The fault, once control_failed says that there is one. It never changes. */
static inline const struct fault *control_fault(const struct control *control)
{
    return &control->fault;
}

/* The fault's code with its message set, or 0. */
static inline int control_failure(const struct control *control)
{
    return control_failed(control)
               ? error_set(control_fault(control)->code, "%s", control->fault.text)
               : 0;
}

/* Reports what is known, and asks the peer again if its answer is older than `max_age`. */
void control_inquire(struct control *control, int rank, int64_t max_age, struct report *report);

/* If the rank could not be connected to, adds to the thread's error which address was tried and
 * what came of it. Returns `code`. */
int control_explain_attempt(struct control *control, int rank, int code);

/* Sends the open query again on a new connection. After an outage, TCP may take many seconds to
 * send again on the old one. */
void control_query_anew(struct control *control, int rank);

/* Brings the audit up to date. True while it is finding out how ranks differ, after which it raises
 * a better fault than a wait could. */
bool control_is_explaining_mismatch(struct control *control);

/* Change what this rank answers. Its suspect is that of the stalled collective, or else of the
 * oldest stall. A ticket starts as 0, and stays so while there is no room for another stall. */
void control_set_stall(struct control *control, int *ticket, struct stall stall);
void control_clear_stall(struct control *control, int ticket);
void control_set_shrink_state(struct control *control, const struct shrink_state *shrink_state);

#endif
