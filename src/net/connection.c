#include "net/connection.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/random.h"
#include "base/socket.h"

struct greeting {
    char magic[8];
    uint8_t nonce[NONCE_BYTES];
};

struct frame_header {
    uint32_t type;
    uint32_t bytes;
};

struct outgoing {
    struct outgoing *next;
    size_t bytes;
    size_t sent;
    char data[];
};

static const char magic[8] = "LCCL\r\n\0\1";

static bool is_exhaustion(int cause)
{
    return cause == ENOMEM || cause == EMFILE || cause == ENFILE || cause == ENOBUFS;
}

static void end(struct connection *connection, int cause)
{
    if (connection->state >= CONNECTION_ENDED)
        return;
    connection->cause = cause;
    if (connection->tls)
        memcpy(connection->tls_failure, connection->tls->reason, TLS_REASON_BYTES);
    connection->state = cause == ECONNREFUSED  ? CONNECTION_NOBODY_LISTENS
                        : cause == EACCES      ? CONNECTION_DENIED
                        : is_exhaustion(cause) ? CONNECTION_FAILED_HERE
                                               : CONNECTION_ENDED;
}

static void peek_for_notice(struct connection *connection)
{
    ssize_t got =
        recv(connection->socket, &connection->notice, sizeof(connection->notice), MSG_PEEK);

    connection->may_be_notice = got < 0 && errno == EAGAIN;
    if (got == sizeof(connection->notice) && connection->notice.mark == NOTICE_MARK)
        connection->state = CONNECTION_LEFT_NOTICE;
}

/* Gets past what may precede the greeting. True once the connection's own bytes may pass. */
static bool secure(struct connection *connection)
{
    if (connection->may_be_notice && connection->state == CONNECTION_NEW)
        peek_for_notice(connection);
    if (connection->may_be_notice || connection->state == CONNECTION_LEFT_NOTICE)
        return false;
    if (!connection->tls || connection->tls->handshake_done)
        return true;
    if (connection->state >= CONNECTION_ENDED)
        return false;
    int result = tls_handshake(connection->tls);
    if (result == 0 || (result < 0 && errno != EAGAIN))
        end(connection, result ? errno : 0);
    return result > 0;
}

bool connection_has_heard(const struct connection *connection)
{
    return connection->state != CONNECTION_NEW || (connection->tls && connection->tls->has_heard);
}

/* ---- The other host ---- */

/* TCP_USER_TIMEOUT would also end the connection to a stopped process whose buffer is full. Its
 * host still sends packets, since both ends probe. */
void connection_check_host(struct connection *connection, int64_t timeout)
{
    struct socket_traffic traffic = socket_traffic(connection->socket);
    int64_t now = clock_now();

    if (traffic.packets_in != connection->packets_in) {
        connection->packets_in = traffic.packets_in;
        connection->packets_at = now;
    } else if (traffic.unanswered && now - connection->packets_at >= timeout) {
        socket_reset_on_close(connection->socket);
        end(connection, ETIMEDOUT);
    }
}

bool connection_is_cut_off(const struct connection *connection)
{
    return !connection->local &&
           (connection->cause == ETIMEDOUT || connection->cause == EHOSTUNREACH ||
            connection->cause == ENETUNREACH || socket_traffic(connection->socket).unanswered);
}

/* ---- Writing ---- */

static void enqueue(struct connection *connection, struct outgoing **queue, const void *data,
                    size_t bytes)
{
    struct outgoing *outgoing = malloc(sizeof(*outgoing) + bytes);

    if (!outgoing) {
        end(connection, ENOMEM);
        return;
    }
    *outgoing = (struct outgoing){.bytes = bytes};
    memcpy(outgoing->data, data, bytes);
    while (*queue)
        queue = &(*queue)->next;
    *queue = outgoing;
}

static void drop_first(struct outgoing **queue)
{
    struct outgoing *first = *queue;

    *queue = first->next;
    free(first);
}

static bool has_queued(const struct connection *connection)
{
    return connection->state < CONNECTION_ENDED &&
           (connection->handshake ||
            (connection->frames && connection->state == CONNECTION_AUTHENTICATED));
}

bool connection_has_output(const struct connection *connection)
{
    if (connection->tls && !connection->tls->handshake_done)
        return connection->state < CONNECTION_ENDED && connection->tls->wants_to_write;
    return has_queued(connection);
}

void connection_write(struct connection *connection)
{
    while (secure(connection) && has_queued(connection)) {
        struct outgoing **queue =
            connection->handshake ? &connection->handshake : &connection->frames;
        struct outgoing *first = *queue;
        const char *rest = first->data + first->sent;
        size_t left = first->bytes - first->sent;
        ssize_t sent = connection->tls ? tls_send(connection->tls, rest, left)
                                       : send(connection->socket, rest, left,
                                              MSG_NOSIGNAL | (first->next ? MSG_MORE : 0));

        if (sent < 0 && errno == EAGAIN)
            return;
        /* Once greeted, a connection ends by reading, as its peer's last frames may be waiting. */
        if (sent < 0 && (connection->state == CONNECTION_NEW || is_exhaustion(errno)))
            end(connection, errno);
        if (sent < 0 || (size_t)sent == left)
            drop_first(queue);
        else
            first->sent += sent;
    }
    /* Closing a TCP socket may destroy what it has yet to deliver, so the peer closes first. */
    if (connection->hanging_up &&
        (connection->local || connection->state != CONNECTION_AUTHENTICATED))
        end(connection, 0);
    else if (connection->hanging_up)
        shutdown(connection->socket, SHUT_WR);
}

void connection_send(struct connection *connection, uint32_t type, const void *data, size_t bytes)
{
    struct frame_header header = {type, (uint32_t)bytes};

    if (connection->hanging_up)
        return;
    enqueue(connection, &connection->frames, &header, sizeof(header));
    if (bytes)
        enqueue(connection, &connection->frames, data, bytes);
    connection_write(connection);
}

void connection_hang_up(struct connection *connection)
{
    connection->hanging_up = true;
    connection_write(connection);
}

/* ---- The handshake ---- */

static void send_greeting(struct connection *connection)
{
    struct challenge *challenge = &connection->challenge;
    struct greeting greeting;

    memcpy(greeting.magic, magic, sizeof(magic));
    if (random_fill(greeting.nonce, NONCE_BYTES) != 0)
        end(connection, errno);
    memcpy(connection->is_initiator ? challenge->initiator_nonce : challenge->listener_nonce,
           greeting.nonce, NONCE_BYTES);
    enqueue(connection, &connection->handshake, &greeting, sizeof(greeting));
}

/* After a wrong MAC the listener sends zeros, which tells the initiator why it is refused. */
static void send_mac(struct connection *connection, bool is_verified)
{
    uint8_t mac[MAC_BYTES] = {0};

    connection->challenge.from_initiator = connection->is_initiator;
    if (is_verified &&
        !auth_sign(connection->secret, &connection->challenge, connection->local, mac))
        end(connection, ENOMEM);
    enqueue(connection, &connection->handshake, mac, sizeof(mac));
}

static void on_greeting(struct connection *connection)
{
    const struct greeting *greeting = (const struct greeting *)connection->fixed;
    struct challenge *challenge = &connection->challenge;

    if (memcmp(greeting->magic, magic, sizeof(magic)) != 0) {
        end(connection, EACCES);
        return;
    }
    memcpy(connection->is_initiator ? challenge->listener_nonce : challenge->initiator_nonce,
           greeting->nonce, NONCE_BYTES);
    connection->state = CONNECTION_GREETED;
    if (connection->is_initiator)
        send_mac(connection, true);
    else
        send_greeting(connection);
    connection_write(connection);
}

static void on_mac(struct connection *connection)
{
    connection->challenge.from_initiator = !connection->is_initiator;
    connection->was_authenticated = auth_verify(connection->secret, &connection->challenge,
                                                connection->local, connection->fixed);
    if (connection->was_authenticated)
        connection->state = CONNECTION_AUTHENTICATED;
    if (!connection->is_initiator)
        send_mac(connection, connection->was_authenticated);
    connection_write(connection);
    if (!connection->was_authenticated)
        end(connection, EACCES);
}

/* ---- Reading ---- */

/* Fills bytes `from` to `to` of the message being read. True once they are all there. */
static bool receive(struct connection *connection, void *buffer, size_t from, size_t to)
{
    while (connection->received < to) {
        char *rest = (char *)buffer + (connection->received - from);
        ssize_t got = connection->tls
                          ? tls_receive(connection->tls, rest, to - connection->received)
                          : recv(connection->socket, rest, to - connection->received, 0);

        if (got == 0 || (got < 0 && errno != EAGAIN))
            end(connection, got ? errno : 0);
        if (got <= 0)
            return false;
        connection->received += got;
    }
    return true;
}

static bool read_frame(struct connection *connection, struct frame *frame)
{
    struct frame_header header;

    if (!connection->received) {
        free(connection->body);
        connection->body = NULL;
    }
    if (!receive(connection, connection->fixed, 0, sizeof(header)))
        return false;
    memcpy(&header, connection->fixed, sizeof(header));
    if (header.bytes <= MAX_FRAME_BYTES && !connection->body)
        connection->body = malloc(header.bytes + 1);
    if (!connection->body) {
        end(connection, header.bytes > MAX_FRAME_BYTES ? EPROTO : ENOMEM);
        return false;
    }
    if (!receive(connection, connection->body, sizeof(header), sizeof(header) + header.bytes))
        return false;
    connection->received = 0;
    *frame = (struct frame){header.type, header.bytes, connection->body};
    return true;
}

bool connection_read(struct connection *connection, struct frame *frame)
{
    while (connection->state < CONNECTION_AUTHENTICATED && secure(connection)) {
        bool greeted = connection->state == CONNECTION_GREETED;

        if (!receive(connection, connection->fixed, 0,
                     greeted ? MAC_BYTES : sizeof(struct greeting)))
            return false;
        connection->received = 0;
        if (greeted)
            on_mac(connection);
        else
            on_greeting(connection);
    }
    return connection->state == CONNECTION_AUTHENTICATED && read_frame(connection, frame);
}

/* ---- Life ---- */

struct connection *connection_open(int socket, bool is_initiator, bool local,
                                   const struct secret *secret)
{
    int cause = errno;
    struct connection *connection = malloc(sizeof(*connection));

    if (!connection) {
        descriptor_close(&socket);
        return NULL;
    }
    *connection = (struct connection){.socket = socket,
                                      .peer = -1,
                                      .opened_at = clock_now(),
                                      .is_initiator = is_initiator,
                                      .local = local,
                                      .may_be_notice = !is_initiator,
                                      .packets_at = clock_now(),
                                      .secret = secret};
    if (secret->tls)
        connection->tls = tls_session_open(secret->tls, socket, is_initiator);
    if (socket < 0)
        end(connection, cause);
    else if (secret->tls && !connection->tls)
        end(connection, ENOMEM);
    else if (local && !socket_is_same_user(socket))
        end(connection, EACCES);
    else if (is_initiator)
        send_greeting(connection);
    connection_write(connection);
    return connection;
}

void connection_free(struct connection *connection)
{
    while (connection->handshake)
        drop_first(&connection->handshake);
    while (connection->frames)
        drop_first(&connection->frames);
    tls_session_free(connection->tls);
    descriptor_close(&connection->socket);
    free(connection->body);
    free(connection);
}
