/* Finds out why a call does not move, and whose fault that is. It runs on the slow path of the
 * thread that drives the call, and never waits. */
#ifndef CONTROL_WATCHDOG_H
#define CONTROL_WATCHDOG_H

#include "control/control.h"

#define TIME_FOR_DEATH_NOTICE SECOND /* a peer's death explains a broken link better */

enum { WATCH_ANY_PEER = -1 };

/* Zero it to begin. */
struct watch {
    int64_t stalled_since; /* 0 while the call moves */
    int64_t next_look;
    struct suspect suspect;
    int ticket;               /* under which the suspect is published; see control_set_stall */
    int departed;             /* how many looks in a row found the awaited peer gone */
    int peers_gone;           /* of the ranks after this one, in a wait for any peer */
    int64_t explain_until;    /* if not 0, the call has failed, and only the message is wanting */
    struct fault unexplained; /* what to say if nothing better is found by then */
};

/* What is being waited for. */
struct watched {
    struct control *control;
    struct transport *transport;
    int64_t timeout;
    int peer;          /* may be this rank, or WATCH_ANY_PEER if any rank can end the wait */
    const char *title; /* such as "AllReduce #12" */
    uint64_t number;   /* of the collective call; 0 for any other wait */
};

/* Whether it is time for watch_look. */
bool watch_is_due(struct watch *watch, int64_t timeout);

/* Raises the communicator's fault once it knows of one. */
void watch_look(struct watch *watch, const struct watched *watched);

/* A link has failed with the thread's error. A mismatch or a peer's giving up has a better
 * explanation, which further looks will find; anything else is raised now. */
void watch_explain(struct watch *watch, const struct watched *watched, int code);

void watch_reset(struct watch *watch, struct control *control);

static inline void watch_note_progress(struct watch *watch, struct control *control)
{
    if (watch->stalled_since)
        watch_reset(watch, control);
}

#endif
