/* What `lccl-info status` adds: questions and answers from peers, requests on the status socket,
 * and what the command makes of the replies. The socket's own events are played between the peers'.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "control/contact.h"
#include "control/status_socket.h"
#include "info/output.h"
#include "info/status/report.h"
#include "script.h"

enum { RANKS = 4, ASKER = sizeof(int64_t) };

const uint16_t script_lengths[] = {sizeof(struct hello),
                                   sizeof(struct question),
                                   ASKER + sizeof(struct rank_record),
                                   ASKER + sizeof(struct rank_record) + sizeof(struct asked_peer),
                                   ASKER + sizeof(struct comm_record) + RECORD_ALIGNMENT,
                                   ASKER + sizeof(struct comm_record) +
                                       sizeof(struct recorded_wait) + RECORD_ALIGNMENT,
                                   sizeof(uint64_t) + sizeof(struct status),
                                   2048};

static struct census census;
static uint64_t cursor;
static const void *request;
static size_t request_bytes;

void script_finale(struct event_loop *loop)
{
    (void)loop;
}

/* Returns how many bytes were sound. */
static size_t read_records(const void *records, size_t bytes)
{
    size_t offset = 0;

    for (const struct record *record; (record = record_next(records, bytes, &offset));)
        census_add(&census, record);
    return offset;
}

ssize_t __wrap_recvmsg(int socket, struct msghdr *message, int flags)
{
    struct cmsghdr *credentials = CMSG_FIRSTHDR(message);
    size_t bytes = MIN(request_bytes, message->msg_iov->iov_len);

    (void)socket, (void)flags;
    errno = EAGAIN;
    if (!request)
        return -1;
    credentials->cmsg_type = SCM_CREDENTIALS;
    memcpy(CMSG_DATA(credentials), &(struct ucred){.uid = geteuid()}, sizeof(struct ucred));
    memcpy(message->msg_iov->iov_base, request, bytes);
    request = NULL;
    return (ssize_t)bytes;
}

/* Whatever it has been told, a rank replies only with sound records. */
ssize_t __wrap_sendmsg(int socket, const struct msghdr *message, int flags)
{
    const struct status_header *header = message->msg_iov[0].iov_base;
    const struct iovec *body = &message->msg_iov[1];

    (void)socket, (void)flags;
    if (body->iov_len > BATCH_BYTES ||
        (body->iov_len && read_records(body->iov_base, body->iov_len) != body->iov_len))
        abort();
    cursor = body->iov_len ? header->cursor : cursor;
    return 0;
}

static void ask(struct status_socket *socket, struct control_mux *mux, const void *data,
                size_t bytes)
{
    request = data;
    request_bytes = bytes;
    status_socket_serve(socket, mux);
}

static void play_to_a_rank(const uint8_t *data, size_t bytes)
{
    static const struct member members[RANKS] = {{.pid = 1}, {.pid = 2}, {.pid = 3}, {.pid = 4}};
    static struct flight_recorder flight_recorder;
    struct control_job job = {
        .size = RANKS, .members = members, .flight_recorder = &flight_recorder};
    struct control control = {0};
    struct status_socket socket = {-1};

    if (control_open(&control, &job, &(struct secret){0}, NULL, &(struct listen_address){0}) != 0)
        abort();

    struct control_mux *mux = control.mux;
    for (int rank = 1; rank < RANKS; rank++)
        script_accept(&mux->loop)->peer = rank;
    mux->is_served = true;
    cursor = 0;
    ask(&socket, mux, data, bytes);
    for (int turn = 0; !turn || script_play(&mux->loop); turn++) {
        struct status_request usual = {{STATUS_PROTOCOL, cursor}};

        ask(&socket, mux, &usual, sizeof(usual.header) + (turn % 4 ? 0 : sizeof(*usual.surveys)));
        survey_advance(mux, &socket.results);
        ask(&socket, mux, &(struct status_header){STATUS_PROTOCOL, cursor}, sizeof(usual.header));
        record_queue_expire(&socket.results, clock_now());
        clock_sleep(300 * MILLISECOND);
    }
    mux->is_served = false;
    control_close(&control);
    status_socket_close(&socket);
}

/* The input is also taken as a batch of records, which reaches the command's code sooner. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    census = (struct census){0};
    script_begin(data, bytes);
    play_to_a_rank(data, bytes);
    read_records(data, bytes);
    for (const struct family *family = census.families; family; family = family->next)
        census_is_settled(family);
    census_conclude(&census);
    output_open(true);
    report_write(&census);
    output_close(false);
    census_free(&census);
    return 0;
}
