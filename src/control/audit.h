/* The audit finds two mistakes that a call's own messages may not show: ranks that make different
 * collective calls, and a rank that makes a call after a peer has left without making it.
 *
 * The calls pay nothing for this. The control thread reads the flight recorder at intervals, and
 * sends any new calls to the control peers, which compare them with their own. A peer that has not
 * got that far passes them on. So two ranks that are ahead are compared even if all the ranks
 * between them are behind.
 *
 * Only the control plane's own files use this header. They hold its lock for every function but
 * audit_blame_departure. */
#ifndef CONTROL_AUDIT_H
#define CONTROL_AUDIT_H

#include "trace/flight_recorder.h"

struct control;

/* Plain data, like the next. */
struct rank_calls {
    int64_t rank;
    struct recent_calls calls;
};

struct departure {
    int64_t rank; /* -1 if none has left */
    uint64_t finished;
};

struct audit {
    int64_t due; /* when the control thread next advances it */
    int64_t next_publish;
    uint64_t published;         /* the last own call that the control peers have been told of */
    struct rank_calls furthest; /* of the peer that is known to have made the most */
    struct departure earliest;  /* the peer that is known to have left after the fewest */
    struct mismatch {
        uint64_t number; /* of the first call on which ranks are known to differ, or 0 */
        int64_t deadline;
        int ranks[2];
        struct call calls[2];
    } mismatch;
};

void audit_open(struct audit *audit, const struct flight_recorder *flight_recorder);

/* Raises the communicator's fault once it knows of one. Returns when to call again. */
int64_t audit_advance(struct control *control);
int64_t audit_advance_if_due(struct control *control, int64_t now);

void audit_on_calls(struct control *control, const struct rank_calls *theirs);
void audit_on_departure(struct control *control, const struct departure *departure);

/* Whether this rank has begun a call that a departed one did not finish. */
bool audit_has_outrun_departure(const struct control *control);

/* Sets the message, and returns its error code. */
int audit_blame_departure(const struct control *control, const struct departure *departure);

#endif
