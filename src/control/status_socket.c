#include "control/status_socket.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "base/log.h"
#include "base/random.h"
#include "control/mux.h"

#define PAUSE_AFTER_STRANGER (20 * MILLISECOND) /* so that none can keep the thread busy */

enum { MAX_REQUESTS_AT_ONCE = 16 };

/* ---- Datagrams ---- */

/* It has no room for descriptors, so the kernel drops any that are sent. */
union credentials {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(struct ucred))];
};

int status_datagram_socket(void)
{
    int result = descriptor_own(socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));

    if (result >= 0 && setsockopt(result, SOL_SOCKET, SO_PASSCRED, &(int){true}, sizeof(int)) < 0)
        descriptor_close(&result);
    return result;
}

/* Left to itself, the kernel would give the real user, and not the effective one. */
ssize_t status_datagram_send(int socket, const struct socket_address *to,
                             const struct status_header *header, const void *body, size_t bytes)
{
    struct iovec pieces[] = {{(void *)header, sizeof(*header)}, {(void *)body, bytes}};
    struct ucred own = {getpid(), geteuid(), getegid()};
    union credentials credentials = {.room = {0}};
    struct msghdr message = {.msg_name = to ? (void *)&to->any : NULL,
                             .msg_namelen = to ? to->length : 0,
                             .msg_iov = pieces,
                             .msg_iovlen = COUNT_OF(pieces),
                             .msg_control = &credentials,
                             .msg_controllen = sizeof(credentials)};

    credentials.header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof(own)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_CREDENTIALS};
    memcpy(CMSG_DATA(&credentials.header), &own, sizeof(own));
    return sendmsg(socket, &message, MSG_NOSIGNAL);
}

ssize_t status_datagram_receive(int socket, void *data, size_t bytes, struct socket_address *from,
                                pid_t *sender)
{
    union credentials credentials = {.room = {0}};
    struct ucred theirs;
    struct msghdr message = {.msg_name = &from->local,
                             .msg_namelen = sizeof(from->local),
                             .msg_iov = &(struct iovec){data, bytes},
                             .msg_iovlen = 1,
                             .msg_control = &credentials,
                             .msg_controllen = sizeof(credentials)};
    ssize_t got = recvmsg(socket, &message, 0);

    if (got < 0)
        return got;
    memcpy(&theirs, CMSG_DATA(&credentials.header), sizeof(theirs));
    if (credentials.header.cmsg_type != SCM_CREDENTIALS || theirs.uid != geteuid()) {
        errno = EACCES;
        return -1;
    }
    from->length = message.msg_namelen;
    *sender = theirs.pid;
    return got;
}

/* ---- Requests ---- */

static void obey(struct status_socket *self, struct control_mux *muxes,
                 struct status_request *request, size_t survey_count)
{
    bool wants_offers = !request->header.cursor;

    if (wants_offers) {
        self->results.open = NULL;
        request->header.cursor = self->results.batches_made + 1;
    }
    for (struct control_mux *mux = muxes; mux && (wants_offers || survey_count); mux = mux->next) {
        pthread_mutex_lock(&mux->lock);
        if (wants_offers)
            survey_offer(mux, &self->results);
        for (size_t i = 0; i < survey_count; i++)
            mux->surveys.is_wanted |=
                request->surveys[i].mux == mux->token && request->surveys[i].rank == mux->rank;
        pthread_mutex_unlock(&mux->lock);
    }
}

/* One that cannot be sent is asked for again. */
static void reply(struct status_socket *self, const struct socket_address *to, uint64_t cursor)
{
    const struct batch *batch = self->results.first;

    while (batch && batch->number < cursor)
        batch = batch->next;
    if (batch == self->results.open)
        self->results.open = NULL;
    status_datagram_send(
        self->descriptor, to,
        &(struct status_header){STATUS_PROTOCOL, batch ? batch->number + 1 : cursor},
        batch ? batch->records : NULL, batch ? batch->bytes : 0);
}

void status_socket_serve(struct status_socket *self, struct control_mux *muxes)
{
    for (int i = 0; i < MAX_REQUESTS_AT_ONCE; i++) {
        struct status_request request;
        struct socket_address from;
        ssize_t got = status_datagram_receive(self->descriptor, &request, sizeof(request), &from,
                                              &(pid_t){0});

        if (got < 0 && errno == EAGAIN)
            return;
        if (got < (ssize_t)sizeof(request.header)) {
            self->paused_until = clock_now() + PAUSE_AFTER_STRANGER;
        } else if (request.header.protocol != STATUS_PROTOCOL) {
            reply(self, &from, UINT64_MAX);
        } else {
            obey(self, muxes, &request, (got - sizeof(request.header)) / sizeof(*request.surveys));
            reply(self, &from, request.header.cursor);
        }
    }
}

int64_t status_socket_prepare(struct status_socket *self, struct poll_list *polls)
{
    int64_t now = clock_now();
    int64_t expiry = record_queue_expire(&self->results, now);
    bool listens = now >= self->paused_until;
    bool fits = poll_list_add(polls, listens ? self->descriptor : -1, POLLIN);

    return listens && fits ? expiry : now + PAUSE_AFTER_STRANGER;
}

/* ---- Life ---- */

static int bind_name(int descriptor)
{
    struct sockaddr_un address = {AF_UNIX};
    unsigned long long random;

    if (descriptor >= 0 && random_fill(&random, sizeof(random)) == 0) {
        int length = snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1,
                              STATUS_SOCKET_NAME, geteuid(), getpid(), descriptor, random);

        return bind(descriptor, (struct sockaddr *)&address,
                    offsetof(struct sockaddr_un, sun_path) + 1 + length);
    }
    return -1;
}

void status_socket_open(struct status_socket *self)
{
    *self = (struct status_socket){status_datagram_socket()};
    if (bind_name(self->descriptor) == 0)
        return;
    log_line(LOG_INFO, "lccl-info status will not see pid %d: %m", getpid());
    descriptor_close(&self->descriptor);
}

void status_socket_close(struct status_socket *self)
{
    descriptor_close(&self->descriptor);
    record_queue_expire(&self->results, NEVER);
}
