/* The watchdog finds out why a call does not move, and whose fault that is. It runs on the slow
 * path of the thread that drives the call, and never waits. */
#ifndef CONTROL_WATCHDOG_H
#define CONTROL_WATCHDOG_H

#include "control/control.h"

#define TIME_FOR_DEATH_NOTICE SECOND /* a peer's death explains a broken link better */

enum { WATCHDOG_ANY_PEER = -1 };

/* Zero it to begin. */
struct watchdog {
    int64_t stalled_since; /* 0 while the call moves */
    int64_t next_check;
    struct suspect suspect;
    int ticket;               /* under which the suspect is published; see control_set_stall */
    int departed;             /* how many checks in a row found the awaited peer gone */
    int peers_gone;           /* of the ranks after this one, in a wait for any peer */
    int64_t explain_until;    /* if not 0, the call has failed, and only the message is wanting */
    struct fault unexplained; /* what to say if nothing better is found by then */
};

/* What is being waited for. */
struct watched {
    struct control *control;
    struct transport *transport;
    int64_t timeout;
    int peer;          /* may be this rank, or WATCHDOG_ANY_PEER if any rank can end the wait */
    const char *title; /* such as "AllReduce #12" */
    uint64_t number;   /* of the collective call; 0 for any other wait */
};

/* Whether it is time for watchdog_check. */
bool watchdog_is_due(struct watchdog *watchdog, int64_t timeout);

/* Raises the communicator's fault once it knows of one. */
void watchdog_check(struct watchdog *watchdog, const struct watched *watched);

/* A link has failed with the thread's error. A mismatch or a peer's giving up has a better
 * explanation, which further checks will find; anything else is raised now. */
void watchdog_explain(struct watchdog *watchdog, const struct watched *watched, int code);

void watchdog_note_progress(struct watchdog *watchdog, struct control *control);

#endif
