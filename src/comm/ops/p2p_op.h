/* This module makes operations of sends and receives: of a p2p group, or of a single call. */
#ifndef COMM_OPS_P2P_OP_H
#define COMM_OPS_P2P_OP_H

#include "comm/ops/op.h"
#include "p2p/p2p.h"

/* A send or a receive, with where it is to run. */
struct p2p_submission {
    struct p2p_call call;
    struct p2p *p2p;
    struct op_driver *driver;
    struct stream *stream; /* null to run on this thread */
    void *comm_handle;     /* the program's names for the communicator and the stream */
    void *stream_handle;
    struct p2p_request *request; /* p2p_op_submit's own */
};

enum { FEW_SUBMISSIONS = 8 };

/* Takes checked arguments. What is on the null stream has finished when this returns. */
int p2p_op_submit(struct p2p_submission *submissions, int count);

#endif
