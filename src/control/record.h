/* Records are what a survey (survey.h) collects from the ranks, and what `lccl-info status` reads.
 * They are plain data and stand alone, so they can be passed on in batches of any make-up. */
#ifndef CONTROL_RECORD_H
#define CONTROL_RECORD_H

#include "control/control.h"

enum record_kind { RECORD_OFFER, RECORD_MEMBER, RECORD_COMM, RECORD_RANK };

enum { RECORD_ALIGNMENT = 8, MAX_RECORD_BYTES = 8 << 10, MAX_RECORD_PEERS = 24 };

/* Heads each of them, and says which rank of which mux it is about. */
struct record {
    uint64_t mux;
    uint16_t kind;
    uint16_t bytes;
    uint16_t rank;
    uint16_t size;
};

/* A survey from this rank would reach the members of the communicator. */
struct offer_record {
    struct record head;
    uint64_t token;
};

/* Who a rank is, from another rank, in case it cannot say so itself. */
struct member_record {
    struct record head;
    struct member member;
};

/* The last record of a rank's answer. It lists the connected peers that have been asked in turn. */
struct rank_record {
    struct record head;
    struct member member;
    struct asked_peer {
        uint16_t rank;
        uint16_t is_cut_off;
        uint32_t silent_milliseconds;
    } asked[];
};

/* One rank's state in one communicator. */
struct comm_record {
    struct record head;
    uint64_t token;
    uint64_t submitted;
    uint64_t begun;
    uint64_t finished;
    uint64_t delays_from; /* the first call that the delays cover */
    uint16_t rank;
    uint16_t size;
    uint16_t wait_count;
    uint16_t delay_count;
    struct known_peer {
        uint16_t mux_rank : 14;
        uint16_t presence : 2;
    } peers[MAX_RECORD_PEERS]; /* its control peers */
    struct recorded_wait {
        int64_t duration;
        uint64_t number; /* of a collective call that has begun; 0 for any other wait */
        int32_t peer;    /* -1 if no one peer is awaited */
        char title[STALL_TITLE_BYTES];
    } waits[]; /* then the delays, the latest first; then the fault's text, which may be empty */
};

_Static_assert(MAX_RANKS <= 1 << MAX_RECORD_PEERS / 2, "a record holds every control peer");

static inline int record_asked_count(const struct rank_record *record)
{
    return (int)((record->head.bytes - sizeof(*record)) / sizeof(*record->asked));
}

static inline struct delay *record_delays(const struct comm_record *record)
{
    return (struct delay *)(record->waits + record->wait_count);
}

static inline char *record_fault(const struct comm_record *record)
{
    return (char *)(record_delays(record) + record->delay_count);
}

/* The record at `*offset` of an aligned batch, which moves past it. Null at the end, and at one
 * that is unsound: in any other, every rank is in range and every text is terminated. */
const struct record *record_next(const void *batch, size_t bytes, size_t *offset);

#endif
