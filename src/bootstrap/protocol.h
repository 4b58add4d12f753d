/* These are the frames that the ranks and their bootstrap server exchange. comm/init.c shows what
 * a rank does between the rounds.
 *
 *     rank                           server
 *     JOIN       join request   ->
 *                               <-   WELCOME  the process that runs the server
 *                               <-   REPLY    join reply
 *     LISTENING  listen address ->
 *                               <-   REPLY    the addresses of the rank's control peers
 *     AGAIN                     ->            any number of times, between two all-gathers
 *                               <-   REPLY    empty
 *     CONNECTED                 ->
 *                               <-   REPLY    empty
 *     FINISHED                  ->
 *                               <-   REPLY    empty
 *
 * The server replies once every rank has arrived. No reply lists all ranks, or the server would
 * send p^2 entries: they learn of each other by allgather.h, before CONNECTED. There they wait for
 * one another, so if time runs out the server sends PING, and blames those that send no PONG.
 *
 * Either may send FAILURE at any time, a rank also instead of JOIN. The server passes the first one
 * on to all. To a JOIN from another launch the server replies OCCUPIED, and that
 * rank tries again until its own rank 0 has the address. */
#ifndef BOOTSTRAP_PROTOCOL_H
#define BOOTSTRAP_PROTOCOL_H

#include "base/arithmetic.h"
#include "base/clock.h"
#include "bootstrap/launcher.h"
#include "control/control.h"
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
    BOOTSTRAP_PONG,
    BOOTSTRAP_OCCUPIED,
    BOOTSTRAP_AGAIN,
};

#define PING_TIMEOUT (500 * MILLISECOND)

enum { MAX_SHARED_SETTINGS = 8, MAX_CONTROL_PEERS = 24 };

_Static_assert(MAX_RANKS <= 1 << MAX_CONTROL_PEERS / 2, "two for each distance");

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
    int32_t rank; /* of the server's process, or -1 if that has not joined */
    struct member member;
};

/* What a rank must know of the others to open its sockets. */
struct join_reply {
    uint64_t token;
    int32_t max_on_one_host;
    int32_t spans_machines;
    union address server; /* one that ranks on other machines have reached, or AF_UNSPEC */
    struct rank_set on_this_host;
};

struct pong {
    int32_t connecting_to; /* the rank that this one is trying to reach, or -1 */
    int32_t cause;         /* errno, if an attempt has failed */
};

struct peer_address {
    struct member member;
    struct listen_address listen_address;
};

struct failure {
    int32_t code;
    char text[ERROR_TEXT_BYTES];
};

#endif
