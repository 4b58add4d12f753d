/* What each rank tells all the others in init, and what they make of it. */
#ifndef COMM_PEER_INFO_H
#define COMM_PEER_INFO_H

#include "comm/comm.h"
#include "topology/cores.h"

/* Plain data. */
struct card {
    struct introduction introduction;
    struct place place;
    struct cores cores;
    struct transport_card transport;
};

_Static_assert(MAX_RANKS / 2 * sizeof(struct card) <= MAX_FRAME_BYTES, "a parcel fits a frame");

/* Notes who a rank is, and where its control channel listens. */
void cards_introduce(struct comm *comm, int rank, const struct introduction *introduction);

/* Takes every rank's card: learns the addresses, lays the ranks out and fits the selector. */
int cards_read(struct comm *comm, const struct card *cards);

#endif
