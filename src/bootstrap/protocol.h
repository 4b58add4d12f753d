/* What the ranks and their bootstrap server say to each other.
 *
 *     rank                       bootstrap server
 *     JOIN  join request     ->
 *                           <-   WELCOME  the member that holds the bootstrap server
 *                           <-   ANSWER   the rank's join reply
 *     LISTENING  its listen address  ->
 *                           <-   ANSWER   introductions to its neighbours in the control plane
 *     CONNECTED             ->
 *                           <-   ANSWER   empty
 *     FINISHED              ->
 *                           <-   ANSWER   empty
 *
 * The bootstrap server answers once every rank has spoken. No answer lists all ranks, or the
 * bootstrap server would send p^2 entries: they learn of each other by bootstrap/allgather.h,
 * before they say CONNECTED. There they wait for one another, so if time runs out the bootstrap
 * server sends ROLL_CALL, and blames those that do not reply WAITING.
 *
 * Either may send FAILURE at any time, a rank also instead of JOIN. The bootstrap server passes the
 * first one on to all. A rank sends CANCEL in its place if all learn of the failure by other means,
 * so that the bootstrap server waits for nobody. To a JOIN from another launch the bootstrap server
 * replies OCCUPIED, and that rank tries again until its own rank 0 has the address. */
#ifndef BOOTSTRAP_PROTOCOL_H
#define BOOTSTRAP_PROTOCOL_H

#include "base/arithmetic.h"
#include "base/clock.h"
#include "bootstrap/launcher.h"
#include "control/member.h"
#include "net/listen_address.h"

enum {
    BOOTSTRAP_JOIN = 1,
    BOOTSTRAP_WELCOME,
    BOOTSTRAP_LISTENING,
    BOOTSTRAP_CONNECTED,
    BOOTSTRAP_FINISHED,
    BOOTSTRAP_FAILURE,
    BOOTSTRAP_REPLY,
    BOOTSTRAP_PING,
    BOOTSTRAP_PONG, /* carries the int32_t rank that it is trying to connect to, or -1 */
    BOOTSTRAP_OCCUPIED,
    BOOTSTRAP_CANCEL,
};

#define PING_TIMEOUT (500 * MILLISECOND)

enum { MAX_SHARED_SETTINGS = 8, MAX_NEIGHBOURS = 24 };

_Static_assert(MAX_RANKS <= 1 << MAX_NEIGHBOURS / 2, "two for each distance");

/* Something that all ranks must agree on. */
struct shared_setting {
    uint64_t key;
    char words[88]; /* such as "LCCL_BACKEND=auto" */
};

/* The first three fields stay as they are in every version. */
struct join_request {
    int32_t version;
    int32_t rank;
    int32_t size;
    int32_t needs_one_host;
    struct member member;
    int64_t join_timeout; /* how much longer it waits for the others to join */
    int64_t timeout;      /* and for the whole init */
    struct shared_setting shared_settings[MAX_SHARED_SETTINGS];
    struct launch launch;
};

struct welcome {
    int32_t rank; /* of the bootstrap server's process, or -1 if that has not joined */
    struct member member;
};

/* What a rank must know of the others to open its sockets. */
struct join_reply {
    uint64_t token;
    int32_t max_on_one_host;
    int32_t spans_machines;
    struct rank_set on_this_host;
};

struct peer_address {
    struct member member;
    struct listen_address listen_address;
};

static inline int neighbour_count(int size)
{
    return 2 * log2_up(size);
}

/* The ranks 1 on, 1 back, 2 on, 2 back, 4 on, and so forth. */
static inline int neighbour_rank(int rank, int size, int index)
{
    int distance = 1 << index / 2;

    return wrap(index % 2 ? rank - distance : rank + distance, size);
}

struct failure {
    int32_t code;
    char text[ERROR_TEXT_BYTES];
};

#endif
