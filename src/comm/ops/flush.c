#include "comm/ops/flush.h"

#include "base/clock.h"
#include "base/log.h"

/* A peer's goodbye may overtake its last ack, which travels by another connection. */
enum { CHECKS_FOR_LAST_ACK = 3 };

struct flush_op {
    struct op op;
    int peer; /* that has yet to confirm */
};

/* A peer that is gone wants nothing more. Only its control peers can tell whether it left in
 * good order, and they raise the fault if it did not. */
static int advance(struct op *op)
{
    struct flush_op *self = (struct flush_op *)op;
    struct op_driver *driver = op->driver;
    struct report peer;

    waiter_listen(&driver->transport->doorbells[TRAFFIC_P2P]); /* acks come on any lane */
    int status = transport_flush(driver->transport, &self->peer);
    if (status != PROGRESS_STUCK || !op->is_watched ||
        op->entry->watchdog->departed < CHECKS_FOR_LAST_ACK)
        return status;
    control_inquire(driver->control, self->peer, NEVER, &peer);
    if (peer.presence == PEER_PRESENT)
        return status;
    log_line(LOG_WARN, "rank %d left before it confirmed all that rank %d sent it", self->peer,
             driver->transport->rank);
    transport_forget(driver->transport, self->peer);
    return PROGRESS_MOVED;
}

static int awaited(const struct op *op)
{
    return ((const struct flush_op *)op)->peer;
}

static void describe(const struct op *op, struct text *title)
{
    text_add(title, "Destroy, with data under way to rank %d", awaited(op));
}

int flush_run(struct op_driver *driver)
{
    static const struct op_type type = {
        .advance = advance, .awaited = awaited, .describe = describe};
    struct flush_op self = {0};

    /* With nothing under way, a failure elsewhere costs no data. */
    if (transport_flush(driver->transport, &self.peer) != PROGRESS_DONE) {
        int code = op_open(&self.op, &type, driver, NULL);

        if (code)
            op_driver_raise(driver, code);
        TRY(code ?: stream_run_here(op_poll, &self));
    }
    if (!control_failed(driver->control))
        transport_linger(driver->transport);
    return 0;
}
