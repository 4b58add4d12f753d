/* In init the ranks agree on the best libfabric provider that works for all of them.
 *
 * Each has opened the best that it can, and the peer info shows which. While they differ, those
 * ahead go down to the worst, and all gather again. A device that opens may still reach nobody, so
 * an RDMA provider then has a trial, in which each rank greets two peers. If that fails anywhere,
 * all go on to the next choice (provider.h). Ranks that all start on one TCP provider, whose
 * addresses the control plane has just used, exchange nothing further. */
#ifndef COMM_AGREEMENT_H
#define COMM_AGREEMENT_H

#include "bootstrap/client.h"
#include "comm/comm.h"

struct agreement {
    struct comm *comm;
    struct bootstrap_client *client;
    const struct transport_job *job;
    struct peer_info *own;
    struct peer_info *infos; /* by rank */
};

/* All-gathers the peer info, as often as it takes. */
int agreement_reach(const struct agreement *agreement);

#endif
