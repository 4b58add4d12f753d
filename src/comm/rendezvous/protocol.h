/* What the ranks and their meeting say to each other.
 *
 *     rank                    meeting
 *     JOIN  application  ->
 *                        <-   WELCOME  the member that holds the meeting
 *                        <-   ROSTER   a token and every member, once all have joined
 *     SHARE bytes        ->
 *                        <-   ROSTER   every rank's bytes; and so on, any number of times
 *     FINISH             ->
 *                        <-   ROSTER   empty
 *
 * Either may send FAILURE at any time, a rank also instead of JOIN. The meeting passes the first
 * one on to all. */
#ifndef COMM_RENDEZVOUS_PROTOCOL_H
#define COMM_RENDEZVOUS_PROTOCOL_H

#include "comm/member.h"

enum { SAY_JOIN = 1, SAY_WELCOME, SAY_SHARE, SAY_FINISH, SAY_ROSTER, SAY_FAILURE };

enum { MOST_SHARE_BYTES = 512, MOST_TERMS = 8 };

/* Something that all ranks must agree on. */
struct term {
    uint64_t key;
    char words[88]; /* such as "LCCL_BACKEND=auto" */
};

/* The first three fields stay as they are in every version. */
struct application {
    int32_t version;
    int32_t rank;
    int32_t size;
    struct member member;
    int64_t patience; /* how much longer it waits for the others to join */
    int64_t timeout;  /* and for the whole init */
    struct term terms[MOST_TERMS];
};

struct welcome {
    int32_t rank; /* of the meeting's process, or -1 if that has not joined */
    struct member member;
};

struct roster {
    uint64_t token; /* random, and known only to this communicator */
    struct member members[];
};

struct failure {
    int32_t code;
    char text[ERROR_TEXT_BYTES];
};

#endif
