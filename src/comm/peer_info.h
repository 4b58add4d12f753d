/* Peer info is what each rank tells all the others in init: who and where it is, and how to reach
 * it. Every rank draws the same conclusions from it here. */
#ifndef COMM_PEER_INFO_H
#define COMM_PEER_INFO_H

#include "bootstrap/protocol.h"
#include "control/control.h"
#include "topology/cores.h"
#include "topology/layout.h"

/* Why a rank does without RDMA hardware that it has. */
enum shortfall { SHORTFALL_NONE, SHORTFALL_OF_PEER, SHORTFALL_OWN };

/* Plain data. */
struct peer_info {
    struct peer_address address;
    struct place place;
    struct cores cores;
    struct transport_info transport;
    int16_t shortfall; /* enum shortfall */
    bool failed_trial; /* see agreement.h */
};

_Static_assert(MAX_RANKS / 2 * sizeof(struct peer_info) <= MAX_FRAME_BYTES, "a round fits a frame");

/* What follows from all the ranks' peer info. */
struct peer_summary {
    double crowding;     /* the most ranks for each core anywhere */
    double own_crowding; /* and where this rank runs */
    uint32_t link_mbits; /* the slowest of the links whose speed is known; or 0 */
    char provider[sizeof(((struct endpoint_info *)0)->provider)];
};

/* `infos` has every rank's. */
void peer_info_summarise(const struct control_job *job, const struct peer_info *infos,
                         struct peer_summary *summary);

#endif
