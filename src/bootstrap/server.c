#include "bootstrap/server.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/log.h"
#include "base/ports.h"
#include "base/thread.h"
#include "bootstrap/joined_ranks.h"
#include "net/event_loop.h"

/* After trouble the server waits a little for ranks still on their way, to tell them too. */
#define GRACE_AFTER_MISMATCH (2 * SECOND)
#define GRACE_AFTER_FAILURE (400 * MILLISECOND)
#define TIME_TO_DELIVER (2 * SECOND)

struct bootstrap_server {
    struct event_loop loop;
    int spare_descriptor; /* closed once there is no other, to tell the ranks that */
    struct welcome welcome;
    struct bootstrap_address address;
    uint32_t awaited; /* what every rank is to send next; 0 once they have finished */
    int arrivals;     /* how many have sent it */
    int64_t deadline; /* for that */
    int64_t init_deadline;
    struct failure failure;
    bool has_pinged;
    bool has_warned;
    struct joined_ranks ranks;
};

static bool is_joining(const struct bootstrap_server *server)
{
    return server->awaited == BOOTSTRAP_JOIN;
}

/* Takes the error's message. The first failure counts. */
static void fail(struct bootstrap_server *server, int code, int64_t grace)
{
    if (!server->failure.code) {
        server->failure.code = code;
        snprintf(server->failure.text, sizeof(server->failure.text), "%s", error_text());
    }
    server->deadline = MIN(server->deadline, clock_now() + (is_joining(server) ? grace : 0));
}

static bool is_this_process(const struct bootstrap_server *server, const struct member *member)
{
    return member->pid == server->welcome.member.pid &&
           member->machine == server->welcome.member.machine;
}

/* ---- Joining ---- */

int bootstrap_server_check_descriptors(int size)
{
    return event_loop_check_limit("the process that runs the bootstrap server", size, 1);
}

static int admit(struct bootstrap_server *server, struct connection *connection,
                 const struct join_request *request)
{
    TRY(joined_ranks_add(&server->ranks, request, connection));
    if (event_loop_lacks_descriptors()) /* a rank of this process could not even say so */
        server->loop.exhausted = errno;
    return bootstrap_server_check_descriptors(request->size);
}

/* The ranks must be able to name this process if it dies, so all hear when it joins. */
static void send_welcome(struct bootstrap_server *server, struct connection *connection)
{
    struct welcome *welcome = &server->welcome;
    const struct member *member =
        connection->peer < 0 ? NULL : &server->ranks.by_rank[connection->peer]->request.member;
    bool is_server_rank = member && welcome->rank < 0 && is_this_process(server, member);

    if (is_server_rank)
        *welcome = (struct welcome){connection->peer, *member};
    for (int i = 0; i < server->loop.count; i++) {
        struct connection *other = server->loop.connections[i];

        if (other == connection || (is_server_rank && other->peer >= 0))
            connection_send(other, BOOTSTRAP_WELCOME, welcome, sizeof(*welcome));
    }
}

static void on_join_request(struct bootstrap_server *server, struct connection *connection,
                            const struct frame *frame)
{
    struct join_request request = {0};
    int64_t now = clock_now();

    memcpy(&request, frame->data, MIN(frame->bytes, sizeof(request)));
    if (!is_joining(server) || request.size > MAX_RANKS || request.rank < 0 ||
        request.rank >= request.size) {
        connection_hang_up(connection);
        return;
    }
    if (launcher_tells_apart(&server->address.launch, &request.launch)) {
        connection_send(connection, BOOTSTRAP_OCCUPIED, NULL, 0);
        connection_hang_up(connection);
        return;
    }
    if (joined_ranks_disagree_with(&server->ranks, &request))
        server->deadline = MIN(server->deadline, now + GRACE_AFTER_MISMATCH);
    server->arrivals++;
    server->deadline = MIN(server->deadline, now + CLAMP(request.join_timeout, 0, NEVER / 2));
    server->init_deadline = MIN(server->init_deadline, now + CLAMP(request.timeout, 0, NEVER / 2));

    int code = admit(server, connection, &request);
    if (code)
        fail(server, code,
             code == LCAL_ERROR_MISMATCH ? GRACE_AFTER_MISMATCH : GRACE_AFTER_FAILURE);
    send_welcome(server, connection);
}

/* Ranks try the addresses in order, so the latest that any of them came to is the first that all
 * may be able to reach. */
static union address common_address(const struct bootstrap_server *server)
{
    const struct bootstrap_address *offered = &server->address;
    union address common = {0};
    int latest = -1;

    for (int rank = 0; rank < server->ranks.size; rank++) {
        const struct joined_rank *joined = server->ranks.by_rank[rank];
        int index = 0;

        if (!joined->connection || joined->request.member.machine == server->welcome.member.machine)
            continue;

        struct socket_address reached = socket_own_address(joined->connection->socket);
        while (index < offered->tcp_count &&
               !socket_is_same_host(&offered->tcp[index].any, &reached.any))
            index++;
        if (index > latest) {
            latest = index;
            common.v6 = reached.v6;
        }
    }
    return common;
}

/* Everyone has come, or the time is up. */
static int stop_listening(struct bootstrap_server *server)
{
    event_loop_stop_listening(&server->loop); /* frees the address for another communicator */
    if (!server->ranks.size)
        return error_set(LCAL_ERROR_TIMEOUT, "no rank joined in time");
    TRY(joined_ranks_check(&server->ranks));
    server->awaited = BOOTSTRAP_LISTENING;
    server->arrivals = 0;
    server->deadline = server->init_deadline;
    return joined_ranks_send_join_reply(&server->ranks, common_address(server));
}

/* ---- The later rounds ---- */

static int on_round_frame(struct bootstrap_server *server, int rank, const struct frame *frame)
{
    struct joined_rank *joined = server->ranks.by_rank[rank];
    bool repeats = frame->type == BOOTSTRAP_AGAIN && server->awaited == BOOTSTRAP_CONNECTED;

    if (frame->type == BOOTSTRAP_PONG && frame->bytes == sizeof(joined->pong)) {
        memcpy(&joined->pong, frame->data, frame->bytes);
        joined->is_waiting = true;
        return 0;
    }
    if (is_joining(server) || !server->awaited || (frame->type != server->awaited && !repeats) ||
        joined->has_arrived ||
        frame->bytes != (frame->type == BOOTSTRAP_LISTENING ? sizeof(joined->listen_address) : 0))
        return error_set(LCAL_ERROR_BOOTSTRAP, "rank %d sent an unexpected message during init",
                         rank);
    memcpy(&joined->listen_address, frame->data, frame->bytes);
    joined->has_arrived = true;
    if (++server->arrivals < server->ranks.size)
        return 0;
    joined_ranks_end_round(&server->ranks, server->awaited == BOOTSTRAP_LISTENING);
    if (!repeats)
        server->awaited = server->awaited == BOOTSTRAP_FINISHED ? 0 : server->awaited + 1;
    server->arrivals = 0;
    return 0;
}

static int run_out_of_time(struct bootstrap_server *server)
{
    if (server->awaited != BOOTSTRAP_CONNECTED || server->has_pinged)
        return joined_ranks_blame_late(&server->ranks);
    joined_ranks_ping_late(&server->ranks);
    server->has_pinged = true;
    server->deadline = clock_now() + PING_TIMEOUT;
    return 0;
}

static void on_frame(void *owner, struct connection *connection, const struct frame *frame)
{
    struct bootstrap_server *server = owner;
    const struct failure *failure = frame->data;
    bool has_joined = connection->peer >= 0;
    int code = 0;

    if (frame->type == BOOTSTRAP_FAILURE && frame->bytes == sizeof(*failure) && failure->code < 0 &&
        (has_joined || is_joining(server))) {
        server->arrivals += !has_joined;
        code = error_set(failure->code, "%.*s", ERROR_TEXT_BYTES - 1, failure->text);
    } else if (has_joined) {
        code = on_round_frame(server, connection->peer, frame);
    } else if (frame->type == BOOTSTRAP_JOIN) {
        on_join_request(server, connection, frame);
    } else {
        connection_hang_up(connection);
    }
    if (code)
        fail(server, code, GRACE_AFTER_FAILURE);
}

static void on_close(void *owner, struct connection *connection)
{
    struct bootstrap_server *server = owner;

    if (connection->state == CONNECTION_FAILED_HERE)
        server->loop.exhausted = connection->cause;
    if (*connection->tls_failure && !server->has_warned) {
        server->has_warned = true;
        log_line(LOG_WARN, "TLS with a client of the bootstrap server failed: %s",
                 connection->tls_failure);
    }
    if (connection->peer < 0)
        return;
    struct joined_rank *joined = server->ranks.by_rank[connection->peer];
    joined->connection = NULL;
    if (connection->state != CONNECTION_FAILED_HERE)
        fail(server,
             error_set(LCAL_ERROR_PEER_LOST, "%s died or left during init; see its output",
                       member_name(&joined->request.member, connection->peer).text),
             GRACE_AFTER_FAILURE);
}

/* ---- The thread ---- */

/* Their descriptors may be needed to tell the next. A rank of this process is kept to the end, or
 * its program might exit first. */
static void dismiss_joined_ranks(struct bootstrap_server *server)
{
    for (int rank = 0; rank < server->ranks.size; rank++) {
        struct joined_rank *joined = server->ranks.by_rank[rank];

        if (!joined || !joined->connection || is_this_process(server, &joined->request.member))
            continue;
        connection_send(joined->connection, BOOTSTRAP_FAILURE, &server->failure,
                        sizeof(server->failure));
        connection_hang_up(joined->connection);
    }
}

static int run_rounds(struct bootstrap_server *server)
{
    while (server->awaited) {
        bool late = clock_now() >= server->deadline;
        bool all_here = server->ranks.size && server->arrivals >= server->ranks.size;

        if (server->failure.code && (late || all_here))
            return server->failure.code;
        if (server->failure.code)
            dismiss_joined_ranks(server);
        else if (is_joining(server) && (late || all_here))
            TRY(stop_listening(server));
        else if (late)
            TRY(run_out_of_time(server));
        event_loop_serve(&server->loop, server->deadline);
        if (server->loop.exhausted) {
            errno = server->loop.exhausted;
            fail(server,
                 error_system(LCAL_ERROR_BOOTSTRAP,
                              "the bootstrap server (pid %d) cannot serve a rank", (int)getpid()),
                 GRACE_AFTER_FAILURE);
            descriptor_close(&server->spare_descriptor);
        }
    }
    return 0;
}

static void free_server(struct bootstrap_server *server)
{
    event_loop_close(&server->loop, clock_now() + TIME_TO_DELIVER);
    descriptor_close(&server->spare_descriptor);
    joined_ranks_free(&server->ranks);
    free(server);
}

static void *run(void *argument)
{
    struct bootstrap_server *server = argument;
    int code = run_rounds(server);

    event_loop_stop_listening(&server->loop);
    if (code)
        fail(server, code, 0);
    for (int i = 0; code && i < server->loop.count; i++)
        connection_send(server->loop.connections[i], BOOTSTRAP_FAILURE, &server->failure,
                        sizeof(server->failure));
    free_server(server);
    return NULL;
}

static int listen_at(struct bootstrap_server *server, struct socket_address *address)
{
    int code = event_loop_listen(&server->loop, address);

    return code && errno == EADDRINUSE ? SERVER_ADDRESS_IN_USE : code;
}

/* Drops the addresses that this host lacks, or cannot use yet, unless that leaves none. */
static int listen_on_port(struct bootstrap_server *server, struct bootstrap_address *address,
                          int port)
{
    struct socket_address bound[MAX_TCP_LISTENERS];
    int count = 0;
    int code = 0;

    for (int i = 0; i < address->tcp_count; i++) {
        bound[count] = socket_tcp(&address->tcp[i].any, port);
        code = listen_at(server, &bound[count]);
        if (code == SERVER_ADDRESS_IN_USE || code == LCAL_ERROR_OUT_OF_MEMORY)
            return code;
        if (!code)
            port = socket_port(&bound[count++]);
    }
    if (!count)
        return code;
    memcpy(address->tcp, bound, count * sizeof(*bound));
    address->tcp_count = count;
    return 0;
}

static int start_listening(struct bootstrap_server *server, struct bootstrap_address *address)
{
    struct socket_address local = socket_local(address->local_name);

    server->spare_descriptor = descriptor_own(eventfd(0, EFD_CLOEXEC));
    if (server->spare_descriptor < 0)
        return error_system(LCAL_ERROR_INTERNAL, "cannot make an eventfd");
    if (address->listener)
        return listen_at(server, &local) ?: event_loop_listen_on(&server->loop, *address->listener);
    if (socket_port(address->tcp) || !address->tcp_count)
        return listen_at(server, &local)
                   ?: listen_on_port(server, address, socket_port(address->tcp));
    for (struct port_search search = ports_search(); ports_next(&search);) {
        int code = listen_on_port(server, address, search.port);

        if (code != SERVER_ADDRESS_IN_USE)
            return code ?: listen_at(server, &local);
        event_loop_stop_listening(&server->loop);
    }
    ports_explain();
    return LCAL_ERROR_BOOTSTRAP;
}

int bootstrap_server_try_start(struct bootstrap_address *address)
{
    static const struct event_loop_calls calls = {on_frame, on_close};
    struct bootstrap_server *server = calloc(1, sizeof(*server));
    pthread_t thread;

    if (!server)
        return error_no_memory("the bootstrap server");
    event_loop_init(&server->loop, &address->secret, &calls, server);
    server->spare_descriptor = -1;
    server->awaited = BOOTSTRAP_JOIN;
    server->deadline = address->lifetime ? clock_now() + address->lifetime : NEVER;
    server->init_deadline = NEVER;
    server->welcome.rank = -1;
    int code = member_identify("", &server->welcome.member) ?: start_listening(server, address);
    server->address = *address;
    if (!code)
        code = thread_start(&thread, "lccl-bootstrap", run, server);
    if (code)
        free_server(server);
    else
        pthread_detach(thread);
    return code;
}

int bootstrap_server_start(struct bootstrap_address *address)
{
    int code = bootstrap_server_try_start(address);

    return code == SERVER_ADDRESS_IN_USE ? LCAL_ERROR_BOOTSTRAP : code;
}
