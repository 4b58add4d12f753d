#include "support/hooks.h"

#include <netdb.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "bootstrap/protocol.h"
#include "comm/ops/collective_op.h"
#include "net/connection.h"
#include "support/check.h"

struct hooks hooks;

static _Thread_local struct trap {
    int steps_left;
    int signal;
    bool welcomed;
} trap;

void hooks_signal_at(enum init_step step, int signal)
{
    trap = (struct trap){step, signal};
}

bool __real_connection_read(struct connection *connection, struct frame *frame);

bool __wrap_connection_read(struct connection *connection, struct frame *frame)
{
    if (!__real_connection_read(connection, frame))
        return false;
    if (!connection->is_initiator ||
        connection->peer >= 0) /* it is not a rank's connection to the bootstrap server */
        return true;
    bool first_welcome = frame->type == BOOTSTRAP_WELCOME && !trap.welcomed;
    trap.welcomed |= first_welcome;
    if (first_welcome && hooks.welcomes)
        ++*hooks.welcomes;
    if (trap.steps_left && (first_welcome || frame->type == BOOTSTRAP_REPLY) &&
        --trap.steps_left == 0) {
        if (hooks.signalled_at)
            *hooks.signalled_at = clock_now();
        kill(getpid(), trap.signal);
    }
    return true;
}

static _Thread_local struct trap split_trap;

void hooks_signal_in_split(int collectives, int signal)
{
    split_trap = (struct trap){collectives, signal};
}

__typeof__(collective_op_share) __real_collective_op_share, __wrap_collective_op_share;

int __wrap_collective_op_share(struct collective_queue *queue, void *all, size_t bytes,
                               struct stream *stream)
{
    int code = __real_collective_op_share(queue, all, bytes, stream);

    if (split_trap.steps_left && --split_trap.steps_left == 0)
        kill(getpid(), split_trap.signal);
    return code;
}

ssize_t __real_send(int socket, const void *data, size_t bytes, int flags);

ssize_t __wrap_send(int socket, const void *data, size_t bytes, int flags)
{
    hooks.sends++;
    CHECK(!hooks.forbidden || !memmem(data, bytes, hooks.forbidden, strlen(hooks.forbidden)));
    return __real_send(socket, data, bytes, flags);
}

int __real_getaddrinfo(const char *, const char *, const struct addrinfo *, struct addrinfo **);

int __wrap_getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
                       struct addrinfo **found)
{
    struct addrinfo numeric = *hints;

    hooks.lookups++;
    numeric.ai_flags |= AI_NUMERICHOST;
    return __real_getaddrinfo(hooks.address ? hooks.address : host, service, &numeric, found);
}
