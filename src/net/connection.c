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

static void end(struct channel *channel, int cause)
{
    if (channel->state >= CHANNEL_ENDED)
        return;
    channel->cause = cause;
    if (channel->tls)
        memcpy(channel->tls_failure, tls_reason(channel->tls), TLS_REASON_BYTES);
    channel->state = cause == ECONNREFUSED  ? CHANNEL_NOBODY_LISTENS
                     : cause == EACCES      ? CHANNEL_DENIED
                     : is_exhaustion(cause) ? CHANNEL_FAILED_HERE
                                            : CHANNEL_ENDED;
}

static void peek_for_notice(struct channel *channel)
{
    ssize_t got = recv(channel->socket, &channel->notice, sizeof(channel->notice), MSG_PEEK);

    channel->may_be_notice = got < 0 && errno == EAGAIN;
    if (got == sizeof(channel->notice) && channel->notice.mark == NOTICE_MARK)
        channel->state = CHANNEL_LEFT_NOTICE;
}

/* Gets past what may precede the greeting. True once the channel's own bytes may pass. */
static bool secure(struct channel *channel)
{
    if (channel->may_be_notice && channel->state == CHANNEL_NEW)
        peek_for_notice(channel);
    if (channel->may_be_notice || channel->state == CHANNEL_LEFT_NOTICE)
        return false;
    if (!channel->tls || !tls_is_shaking(channel->tls))
        return true;
    if (channel->state >= CHANNEL_ENDED)
        return false;
    int result = tls_shake(channel->tls);
    if (result == 0 || (result < 0 && errno != EAGAIN))
        end(channel, result ? errno : 0);
    return result > 0;
}

bool channel_has_heard(const struct channel *channel)
{
    return channel->state != CHANNEL_NEW || (channel->tls && tls_has_heard(channel->tls));
}

/* ---- The other host ---- */

/* TCP_USER_TIMEOUT would also end the connection to a stopped process whose buffer is full. Its
 * host still sends packets, since both ends probe. */
void channel_check_host(struct channel *channel, int64_t timeout)
{
    struct socket_traffic traffic = socket_traffic(channel->socket);
    int64_t now = clock_now();

    if (traffic.packets_in != channel->packets_in) {
        channel->packets_in = traffic.packets_in;
        channel->packets_at = now;
    } else if (traffic.unanswered && now - channel->packets_at >= timeout) {
        socket_reset_on_close(channel->socket);
        end(channel, ETIMEDOUT);
    }
}

bool channel_is_cut_off(const struct channel *channel)
{
    return !channel->local &&
           (channel->cause == ETIMEDOUT || channel->cause == EHOSTUNREACH ||
            channel->cause == ENETUNREACH || socket_traffic(channel->socket).unanswered);
}

/* ---- Writing ---- */

static void enqueue(struct channel *channel, struct outgoing **queue, const void *data,
                    size_t bytes)
{
    struct outgoing *outgoing = malloc(sizeof(*outgoing) + bytes);

    if (!outgoing) {
        end(channel, ENOMEM);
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

static bool has_queued(const struct channel *channel)
{
    return channel->state < CHANNEL_ENDED &&
           (channel->handshake || (channel->frames && channel->state == CHANNEL_PROVEN));
}

bool channel_has_output(const struct channel *channel)
{
    if (channel->tls && tls_is_shaking(channel->tls))
        return channel->state < CHANNEL_ENDED && tls_wants_to_write(channel->tls);
    return has_queued(channel);
}

void channel_write(struct channel *channel)
{
    while (secure(channel) && has_queued(channel)) {
        struct outgoing **queue = channel->handshake ? &channel->handshake : &channel->frames;
        struct outgoing *first = *queue;
        const char *rest = first->data + first->sent;
        size_t left = first->bytes - first->sent;
        ssize_t sent = channel->tls ? tls_send(channel->tls, rest, left)
                                    : send(channel->socket, rest, left,
                                           MSG_NOSIGNAL | (first->next ? MSG_MORE : 0));

        if (sent < 0 && errno == EAGAIN)
            return;
        /* A proven channel ends by reading, as its peer's last words may still be waiting. */
        if (sent < 0 && (channel->state == CHANNEL_NEW || is_exhaustion(errno)))
            end(channel, errno);
        if (sent < 0 || (size_t)sent == left)
            drop_first(queue);
        else
            first->sent += sent;
    }
    /* Closing a TCP socket may destroy what it has yet to deliver, so the peer closes first. */
    if (channel->hanging_up && (channel->local || channel->state != CHANNEL_PROVEN))
        end(channel, 0);
    else if (channel->hanging_up)
        shutdown(channel->socket, SHUT_WR);
}

void channel_send(struct channel *channel, uint32_t type, const void *data, size_t bytes)
{
    struct frame_header header = {type, (uint32_t)bytes};

    if (channel->hanging_up)
        return;
    enqueue(channel, &channel->frames, &header, sizeof(header));
    if (bytes)
        enqueue(channel, &channel->frames, data, bytes);
    channel_write(channel);
}

void channel_hang_up(struct channel *channel)
{
    channel->hanging_up = true;
    channel_write(channel);
}

/* ---- The handshake ---- */

static void send_greeting(struct channel *channel)
{
    struct challenge *challenge = &channel->challenge;
    struct greeting greeting;

    memcpy(greeting.magic, magic, sizeof(magic));
    if (random_fill(greeting.nonce, NONCE_BYTES) != 0)
        end(channel, errno);
    memcpy(channel->dialled ? challenge->dialler_nonce : challenge->listener_nonce, greeting.nonce,
           NONCE_BYTES);
    enqueue(channel, &channel->handshake, &greeting, sizeof(greeting));
}

/* A listener that is not convinced sends zeros, which tells the dialler why it is turned away. */
static void send_proof(struct channel *channel, bool convinced)
{
    uint8_t proof[PROOF_BYTES] = {0};

    channel->challenge.from_dialler = channel->dialled;
    if (convinced && !proof_make(channel->secret, &channel->challenge, channel->local, proof))
        end(channel, ENOMEM);
    enqueue(channel, &channel->handshake, proof, sizeof(proof));
}

static void hear_greeting(struct channel *channel)
{
    const struct greeting *greeting = (const struct greeting *)channel->fixed;
    struct challenge *challenge = &channel->challenge;

    if (memcmp(greeting->magic, magic, sizeof(magic)) != 0) {
        end(channel, EACCES);
        return;
    }
    memcpy(channel->dialled ? challenge->listener_nonce : challenge->dialler_nonce, greeting->nonce,
           NONCE_BYTES);
    channel->state = CHANNEL_GREETED;
    if (channel->dialled)
        send_proof(channel, true);
    else
        send_greeting(channel);
    channel_write(channel);
}

static void hear_proof(struct channel *channel)
{
    channel->challenge.from_dialler = !channel->dialled;
    channel->was_proven =
        proof_holds(channel->secret, &channel->challenge, channel->local, channel->fixed);
    if (channel->was_proven)
        channel->state = CHANNEL_PROVEN;
    if (!channel->dialled)
        send_proof(channel, channel->was_proven);
    channel_write(channel);
    if (!channel->was_proven)
        end(channel, EACCES);
}

/* ---- Reading ---- */

/* Fills bytes `from` to `to` of the message being read. True once they are all there. */
static bool receive(struct channel *channel, void *buffer, size_t from, size_t to)
{
    while (channel->received < to) {
        char *rest = (char *)buffer + (channel->received - from);
        ssize_t got = channel->tls ? tls_receive(channel->tls, rest, to - channel->received)
                                   : recv(channel->socket, rest, to - channel->received, 0);

        if (got == 0 || (got < 0 && errno != EAGAIN))
            end(channel, got ? errno : 0);
        if (got <= 0)
            return false;
        channel->received += got;
    }
    return true;
}

static bool read_frame(struct channel *channel, struct frame *frame)
{
    struct frame_header header;

    if (!channel->received) {
        free(channel->body);
        channel->body = NULL;
    }
    if (!receive(channel, channel->fixed, 0, sizeof(header)))
        return false;
    memcpy(&header, channel->fixed, sizeof(header));
    if (header.bytes <= MAX_FRAME_BYTES && !channel->body)
        channel->body = malloc(header.bytes + 1);
    if (!channel->body) {
        end(channel, header.bytes > MAX_FRAME_BYTES ? EPROTO : ENOMEM);
        return false;
    }
    if (!receive(channel, channel->body, sizeof(header), sizeof(header) + header.bytes))
        return false;
    channel->received = 0;
    *frame = (struct frame){header.type, header.bytes, channel->body};
    return true;
}

bool channel_read(struct channel *channel, struct frame *frame)
{
    while (channel->state < CHANNEL_PROVEN && secure(channel)) {
        bool greeted = channel->state == CHANNEL_GREETED;

        if (!receive(channel, channel->fixed, 0, greeted ? PROOF_BYTES : sizeof(struct greeting)))
            return false;
        channel->received = 0;
        if (greeted)
            hear_proof(channel);
        else
            hear_greeting(channel);
    }
    return channel->state == CHANNEL_PROVEN && read_frame(channel, frame);
}

/* ---- Life ---- */

struct channel *channel_open(int socket, bool dialled, bool local, const struct secret *secret)
{
    int cause = errno;
    struct channel *channel = malloc(sizeof(*channel));

    if (!channel) {
        descriptor_close(&socket);
        return NULL;
    }
    *channel = (struct channel){.socket = socket,
                                .peer = -1,
                                .opened_at = clock_now(),
                                .dialled = dialled,
                                .local = local,
                                .may_be_notice = !dialled,
                                .packets_at = clock_now(),
                                .secret = secret};
    if (secret->tls)
        channel->tls = tls_session_open(secret->tls, socket, dialled);
    if (socket < 0)
        end(channel, cause);
    else if (secret->tls && !channel->tls)
        end(channel, ENOMEM);
    else if (local && !socket_is_same_user(socket))
        end(channel, EACCES);
    else if (dialled)
        send_greeting(channel);
    channel_write(channel);
    return channel;
}

void channel_free(struct channel *channel)
{
    while (channel->handshake)
        drop_first(&channel->handshake);
    while (channel->frames)
        drop_first(&channel->frames);
    tls_session_free(channel->tls);
    descriptor_close(&channel->socket);
    free(channel->body);
    free(channel);
}
