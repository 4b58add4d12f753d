/* A survey collects the state of every rank of a mux at one of them, the asker, on behalf of
 * `lccl-info status`.
 *
 * Each rank passes the question on to all the ranks that it is connected to, and sends its answer,
 * and those that it is handed, to the one that it heard the question from first. So the answers
 * take a tree that goes round whatever is stopped or cut off, and no rank waits for another.
 *
 *     asker --> 1 --> 3        the question
 *       |       ^     |
 *       v       '-----'        3's answer, which 1 hands to the asker
 *       2 (stopped)
 *
 * A survey opens no connection and touches nothing that the failure detector, the watchdog or the
 * audit reads. This is for the control plane's own files. Every call needs the mux's lock. */
#ifndef CONTROL_SURVEY_H
#define CONTROL_SURVEY_H

#include "control/record_queue.h"

/* A MUX_QUESTION. A MUX_ANSWERS is the end of a struct batch. */
struct question {
    int32_t asker;
    uint32_t number; /* of its surveys, from 1 */
};

/* What a mux keeps for each rank. */
struct survey_peer {
    uint32_t number;  /* of that rank's latest survey, */
    int32_t next_hop; /* and where the answers to it go */
    int64_t asked_at; /* the first question since its last frame of any kind; or 0 */
    int unanswered;   /* how many have been sent since then */
};

struct surveys {
    bool is_wanted; /* set this to have one begin at this rank */
    int64_t not_before;
    struct record_queue answers;
};

/* After any frame from the peer, and at the end of a connection to it. */
static inline void survey_forget_silence(struct survey_peer *peer)
{
    peer->asked_at = peer->unanswered = 0;
}

void survey_on_question(struct control_mux *mux, int from, const struct frame *frame);
void survey_on_answers(struct control_mux *mux, const struct frame *frame);

/* Adds the records that say from where to survey. */
void survey_offer(const struct control_mux *mux, struct record_queue *results);

/* Passes answers on; those for this rank go to `results`. Returns when to call again. */
int64_t survey_advance(struct control_mux *mux, struct record_queue *results);

#endif
