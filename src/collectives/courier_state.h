/* What the courier's parts share: courier.c, which takes errands through their stages, and inbox.c,
 * which matches what arrives. All of it is guarded by the courier's lock. */
#ifndef COLLECTIVES_COURIER_STATE_H
#define COLLECTIVES_COURIER_STATE_H

#include "collectives/courier.h"

enum kind { LETTER, ANNOUNCEMENT, GO_AHEAD };

/* It travels as a message's signature. An announcement carries the count, a go-ahead the number. */
union envelope {
    struct {
        uint64_t tag : 32;
        uint64_t bytes : 20;
        uint64_t type : 8;
        uint64_t kind : 4;
    };
    uint64_t signature;
};

/* A letter or an announcement. */
struct heading {
    int peer;
    union envelope envelope;
    int64_t count;
    uint64_t number;
};

struct correspondent {
    struct link *envelopes;
    uint64_t announced; /* counts of long sends: to it, */
    uint64_t heard;     /* and from it */
    bool busy[2];       /* by whether this rank sends */
    struct flow flows[2];
};

static inline size_t bytes_of(const struct errand *errand)
{
    return errand->count * type_size(errand->type);
}

static inline void reach(struct courier *courier, struct errand *errand, enum errand_stage stage)
{
    errand->stage = stage;
    errand->moves++;
    courier->moves++;
}

/* Opens a peer's envelopes on behalf of an errand, and no more of them than it needs: what follows
 * may find its receive ready later, and so save a copy. */
int inbox_read(struct courier *courier, const struct errand *errand, int peer);

/* Gives a message to the first receive that it suits, or else puts it aside. */
int inbox_deliver(struct courier *courier, const struct heading *heading, const char *payload);

/* Offers what was put aside to the receives that are ready now. */
int inbox_claim(struct courier *courier);

void inbox_close(struct courier *courier);

#endif
