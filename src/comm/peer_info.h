/* What each rank tells all the others in init, and what they make of it. */
#ifndef COMM_PEER_INFO_H
#define COMM_PEER_INFO_H

#include "comm/comm.h"
#include "topology/cores.h"

/* Plain data. */
struct peer_info {
    struct introduction introduction;
    struct place place;
    struct cores cores;
    struct transport_info transport;
};

_Static_assert(MAX_RANKS / 2 * sizeof(struct peer_info) <= MAX_FRAME_BYTES,
               "a parcel fits a frame");

/* Notes who a rank is, and where its control plane listens. */
void peer_info_introduce(struct comm *comm, int rank, const struct introduction *introduction);

/* Takes every rank's peer info: learns the addresses, lays the ranks out and fits the selector. */
int peer_info_read(struct comm *comm, const struct peer_info *infos);

#endif
