/* The handshake and the framing. The first byte chooses the connection's side, its kind of proof,
 * and whether the other end proves itself before it sends the rest. */
#include "net/connection.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/arithmetic.h"

enum { DIALLED = 1, LOCAL = 2, INSIDER = 4, PIECE_SHIFT = 3 };

static void drain(struct connection *connection, bool insider)
{
    struct frame frame;

    while (connection_read(connection, &frame))
        if (frame.bytes > MAX_FRAME_BYTES || memchr(frame.data, 0, frame.bytes) == &frame)
            abort();
    if (!insider && (connection->was_authenticated || connection->body))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    static const struct secret secret = {6, "sesame"};
    int ends[2];

    if (!bytes || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0)
        return 0;
    bool insider = *data & INSIDER;
    size_t piece = 1 + (*data >> PIECE_SHIFT) * 7;
    struct connection *connection =
        connection_open(ends[0], *data & DIALLED, *data & LOCAL, &secret);
    struct connection *other =
        connection_open(ends[1], insider && !(*data & DIALLED), *data & LOCAL, &secret);

    while (insider && !(connection->was_authenticated && other->was_authenticated)) {
        drain(connection, true);
        drain(other, true);
    }
    for (size_t sent = 1; sent < bytes && connection->state < CONNECTION_ENDED; sent += piece) {
        send(ends[1], data + sent, MIN(piece, bytes - sent), MSG_NOSIGNAL);
        drain(connection, insider);
    }
    connection_free(other);
    drain(connection, insider);
    if (connection->state < CONNECTION_ENDED)
        abort();
    connection_free(connection);
    return 0;
}
