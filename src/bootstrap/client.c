#include "bootstrap/client.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "bootstrap/server.h"

/* The server keeps the deadline, since it knows who is missing. A rank waits this much longer. */
#define SERVER_LEEWAY SECOND
#define MAX_RETRY_PAUSE (100 * MILLISECOND)
#define TIME_BEFORE_ADVICE (3 * SECOND)

/* Once one address of a running server has refused, the others get this much longer. */
#define TIME_AFTER_REFUSAL (10 * SECOND)

static void on_frame(void *owner, struct connection *connection, const struct frame *frame)
{
    struct bootstrap_client *self = owner;

    if (frame->type == BOOTSTRAP_WELCOME && frame->bytes == sizeof(self->welcome)) {
        memcpy(&self->welcome, frame->data, frame->bytes);
        self->welcomed = true;
    } else if (frame->type == BOOTSTRAP_FAILURE && frame->bytes == sizeof(self->failure) &&
               ((const struct failure *)frame->data)->code < 0) {
        memcpy(&self->failure, frame->data, frame->bytes);
    } else if (frame->type == BOOTSTRAP_REPLY && self->awaited &&
               frame->bytes == self->awaited_bytes) {
        memcpy(self->awaited, frame->data, frame->bytes);
        self->awaited = NULL;
    } else if (frame->type == BOOTSTRAP_PING) {
        connection_send(connection, BOOTSTRAP_PONG, &self->pong, sizeof(self->pong));
    } else {
        self->found_occupied |= frame->type == BOOTSTRAP_OCCUPIED;
        connection_hang_up(connection);
    }
}

static void on_close(void *owner, struct connection *connection)
{
    struct bootstrap_client *self = owner;

    if (!dialer_note_end(&self->dialer, connection) && connection != self->connection)
        return;
    /* Of several attempts, one that was denied or failed here says the most. */
    if (connection->was_authenticated || connection->state >= self->ending.state ||
        !dialer_find(&self->dialer, self->ending.state))
        self->ending = *connection;
    self->was_hung_up_on |= connection->state == CONNECTION_ENDED &&
                            (!connection->cause || connection->cause == ECONNRESET);
    self->connection = NULL;
}

static const struct event_loop_calls calls = {on_frame, on_close};

static struct rank_name server_name(const struct bootstrap_client *self)
{
    const struct member *member = &self->welcome.member;
    struct rank_name name = member_name(member, self->welcome.rank);

    if (self->welcome.rank < 0)
        snprintf(name.text, sizeof(name.text), "pid %d on %.35s", (int)member->pid, member->name);
    return name;
}

/* The server's failure or loss, if any. */
static int check(const struct bootstrap_client *self)
{
    if (self->failure.code)
        return error_set(self->failure.code, "%.*s", ERROR_TEXT_BYTES - 1, self->failure.text);
    if (self->connection)
        return 0;
    errno = self->ending.cause;
    if (self->ending.state == CONNECTION_FAILED_HERE)
        return error_system(LCAL_ERROR_BOOTSTRAP, "cannot talk to the bootstrap server");
    return error_set(LCAL_ERROR_PEER_LOST,
                     "%s, which ran the bootstrap server, died or failed during init",
                     server_name(self).text);
}

static int check_in_time(const struct bootstrap_client *self)
{
    TRY(check(self));
    if (clock_now() < self->deadline)
        return 0;
    return error_set(
        LCAL_ERROR_TIMEOUT,
        "%s, which runs the bootstrap server, stopped answering; check it and the network, "
        "or on overloaded hosts raise LCCL_INIT_TIMEOUT",
        server_name(self).text);
}

/* Returns 0 without the reply if `until` comes first. */
static int await_reply(struct bootstrap_client *self, int64_t until)
{
    while (self->awaited && clock_now() < until) {
        TRY(check_in_time(self));
        event_loop_serve(&self->loop, MIN(until, self->deadline));
    }
    return 0;
}

/* ---- Joining ---- */

static int try_to_start_server(struct bootstrap_client *self)
{
    bool may_start = self->address.starter == STARTED_BY_FIRST ||
                     (self->address.starter == STARTED_BY_RANK_0 && self->request.rank == 0);
    int status = may_start ? bootstrap_server_try_start(&self->address) : SERVER_ADDRESS_IN_USE;

    self->runs_server |= status == 0;
    self->address.is_local |= self->runs_server;
    return MIN(status, 0);
}

/* Leaves `connection` null if the server was not reached. */
static int connect_to_server(struct bootstrap_client *self, int64_t deadline)
{
    const struct bootstrap_address *address = &self->address;
    struct dialer *dialer = &self->dialer;

    dialer->loop = &self->loop;
    dialer->count = address->is_local ? 1 : address->tcp_count;
    for (int i = 0; i < dialer->count; i++)
        dialer->dials[i].address =
            address->is_local ? socket_local(address->local_name) : address->tcp[i];
    if (!dialer->count)
        return error_set(LCAL_ERROR_BOOTSTRAP, "the id is for another machine");
    return dialer_dial(dialer, deadline, &self->connection);
}

/* Sets the message to the addresses that were tried, and what came of each. */
static const char *attempts(const struct bootstrap_client *self)
{
    char buffer[ERROR_TEXT_BYTES * 5 / 8];
    struct text text = text_over(buffer, sizeof(buffer));

    dialer_describe(&self->dialer, &text);
    error_format("%s", buffer);
    return error_text();
}

static int explain_denial(const struct bootstrap_client *self)
{
    const struct dial *denied = dialer_find(&self->dialer, CONNECTION_DENIED);
    char text[SOCKET_TEXT_BYTES];
    const char *where =
        denied && !self->address.is_local ? socket_describe(&denied->address, text) : self->where;

    if (*self->ending.tls_failure)
        return error_set(LCAL_ERROR_BOOTSTRAP,
                         "TLS with what listens on %s failed: %s; give every rank a current "
                         "certificate from the same CA",
                         where, self->ending.tls_failure);
    return error_set(LCAL_ERROR_BOOTSTRAP,
                     "what listens on %s is another job or user; give every rank the same id, "
                     "or the same LCCL_SECRET, LCCL_JOB_ID and instance id",
                     where);
}

static int explain_refusal(const struct bootstrap_client *self)
{
    if (self->address.is_local)
        return error_set(LCAL_ERROR_BOOTSTRAP,
                         "nobody answers for the unique id on a Unix socket: it has been used, or "
                         "the process that made it has ended; make a new one");
    return error_set(LCAL_ERROR_BOOTSTRAP,
                     "nobody answers for the unique id (%s); check that no firewall is in the way, "
                     "that the id is new, and that the process that made it still runs",
                     attempts(self));
}

/* A stranger is final, and so is a refusal if the server should be running. But other addresses
 * have their say first. Returns 0 if there is a point in trying again. */
static int judge_refusals(struct bootstrap_client *self, int64_t give_up)
{
    bool is_running = self->address.starter == STARTED_ALREADY;
    bool is_absent = dialer_find(&self->dialer, CONNECTION_NOBODY_LISTENS);
    bool is_denied = self->ending.state == CONNECTION_DENIED && !self->address.is_shared;

    if (is_running ? !is_absent && !is_denied : !is_denied || is_absent)
        return 0;
    self->refused_at = self->refused_at ?: clock_now();
    if (!dialer_is_refused(&self->dialer) &&
        clock_now() < MIN(self->refused_at + TIME_AFTER_REFUSAL, give_up))
        return 0;
    return is_denied && (self->dialer.count == 1 || !is_running) ? explain_denial(self)
                                                                 : explain_refusal(self);
}

/* Returns 0 whether or not this rank was let in, unless there is no point in trying again. */
static int try_to_join(struct bootstrap_client *self)
{
    struct join_request request = self->request;
    int64_t give_up = self->began + request.join_timeout + (self->runs_server ? SERVER_LEEWAY : 0);

    TRY(connect_to_server(self, give_up));
    request.join_timeout -= clock_now() - self->began;
    request.timeout -= clock_now() - self->began;
    request.launch = self->address.launch;
    if (self->connection)
        connection_send(self->connection, BOOTSTRAP_JOIN, &request, sizeof(request));
    while (self->connection && !self->welcomed && !self->failure.code && clock_now() < give_up)
        event_loop_serve(&self->loop, give_up);

    if (!self->failure.code && (self->welcomed || self->connection))
        return 0;
    if (self->failure.code || self->ending.state == CONNECTION_FAILED_HERE)
        return check(self);
    return judge_refusals(self, give_up);
}

static int give_up_joining(const struct bootstrap_client *self)
{
    if (self->ending.state == CONNECTION_DENIED)
        return explain_denial(self);
    if (self->found_occupied)
        return error_set(LCAL_ERROR_TIMEOUT,
                         "another launch kept %s for too long; give each job its own port",
                         self->where);
    if (self->was_hung_up_on && self->address.starter == STARTED_BY_RANK_0)
        return error_set(LCAL_ERROR_TIMEOUT,
                         "what listens on %s hung up, and rank 0 did not answer there in time; "
                         "check the address, and that all ranks or none use TLS",
                         self->where);
    return error_set(LCAL_ERROR_TIMEOUT,
                     "%s did not answer on %s in time (%s); check it, the network, any firewall "
                     "and LCCL_SOCKET_IFNAME, or raise LCCL_INIT_TIMEOUT",
                     self->address.starter == STARTED_BY_RANK_0 ? "rank 0" : "the bootstrap server",
                     self->where, self->connection ? "connected, but silent" : attempts(self));
}

/* Soon enough for somebody who watches the log, and before the deadline. */
static int64_t time_to_advise(const struct bootstrap_client *self)
{
    return self->began + MIN(TIME_BEFORE_ADVICE, self->request.join_timeout / 2);
}

static int join_with_retries(struct bootstrap_client *self)
{
    int64_t advise_at = time_to_advise(self);

    for (int64_t pause = MILLISECOND;; pause = MIN(2 * pause, MAX_RETRY_PAUSE)) {
        TRY(try_to_start_server(self));
        TRY(try_to_join(self));
        if (self->welcomed)
            return 0;
        if (self->connection || clock_now() >= self->began + self->request.join_timeout)
            return give_up_joining(self);
        if (self->found_occupied && clock_now() >= advise_at) {
            log_line(LOG_WARN,
                     "rank %d waits for another launch to leave %s; if the two are one job, give "
                     "every rank the same LCCL_JOB_ID",
                     self->request.rank, self->where);
            advise_at = NEVER;
        }
        clock_sleep(pause);
    }
}

static int await_join_reply(struct bootstrap_client *self)
{
    int code = await_reply(self, time_to_advise(self));

    if (!code && self->awaited && self->runs_server && self->address.advises_early)
        log_line(LOG_WARN, "rank %d of %d is waiting for other ranks; %s", self->request.rank,
                 self->request.size, self->address.advice);
    return code ?: await_reply(self, NEVER);
}

int bootstrap_join(struct bootstrap_client *self, const struct bootstrap_address *address,
                   const struct join_request *request, struct join_reply *reply)
{
    *self = (struct bootstrap_client){*address,
                                      "this host",
                                      *request,
                                      clock_now(),
                                      .deadline = clock_now() + request->timeout + PING_TIMEOUT +
                                                  SERVER_LEEWAY,
                                      .pong.connecting_to = -1,
                                      .awaited = reply,
                                      .awaited_bytes = sizeof(*reply)};
    if (address->tcp_count)
        socket_describe(address->tcp, self->where);
    event_loop_init(&self->loop, &address->secret, &calls, self);
    int code = join_with_retries(self) ?: await_join_reply(self);
    if (code == LCAL_ERROR_TIMEOUT && address->advice)
        error_format("%s; %s", error_text(), address->advice);
    self->awaited = NULL; /* the place is the caller's, so a late reply must not go there */
    return code;
}

struct socket_address bootstrap_route(const struct bootstrap_client *self,
                                      const struct join_reply *reply)
{
    struct socket_address server = socket_tcp(&reply->server.any, 0);
    struct socket_address route = {0};

    /* Loopback there means that a tunnel or a proxy brought the ranks. */
    if (server.any.sa_family != AF_UNSPEC && !socket_is_loopback(&server.any))
        route = socket_route_source(&server);
    return route.length || !self->connection ? route : socket_own_address(self->connection->socket);
}

/* ---- The later rounds ---- */

static int request_and_wait(struct bootstrap_client *self, struct frame request, void *awaited,
                            size_t awaited_bytes)
{
    TRY(check(self));
    self->awaited = awaited ?: self; /* an empty one is awaited too */
    self->awaited_bytes = awaited_bytes;
    connection_send(self->connection, request.type, request.data, request.bytes);
    int code = await_reply(self, NEVER);
    self->awaited = NULL;
    return code;
}

int bootstrap_learn_peers(struct bootstrap_client *self,
                          const struct listen_address *listen_address,
                          struct peer_address peers[MAX_CONTROL_PEERS])
{
    return request_and_wait(
        self, (struct frame){BOOTSTRAP_LISTENING, sizeof(*listen_address), listen_address}, peers,
        control_peer_count(self->request.size) * sizeof(*peers));
}

int bootstrap_barrier(struct bootstrap_client *self, uint32_t round)
{
    return request_and_wait(self, (struct frame){round}, NULL, 0);
}

int bootstrap_wait_beside(struct bootstrap_client *self, struct event_loop *other, int64_t until)
{
    TRY(check(self));
    other->extra_input = self->connection->socket;
    event_loop_serve(other, MIN(until, self->deadline));
    other->extra_input = -1;
    event_loop_serve(&self->loop, 0);
    return check_in_time(self);
}

int bootstrap_explain(struct bootstrap_client *self, int code)
{
    int64_t until = clock_now() + TIME_FOR_NEWS;

    if (!code || code == LCAL_ERROR_OUT_OF_MEMORY)
        return code;
    while (self->connection && !self->failure.code && clock_now() < until)
        event_loop_serve(&self->loop, until);
    return check(self) ?: code;
}

/* ---- Leaving ---- */

static void send_failure(struct bootstrap_client *self, int code, const char *message)
{
    struct failure failure = {.code = code};

    snprintf(failure.text, sizeof(failure.text), "%s failed in init: %.400s",
             member_name(&self->request.member, self->request.rank).text, message);
    connection_send(self->connection, BOOTSTRAP_FAILURE, &failure, sizeof(failure));
}

/* The server hangs up when it has told everyone. If it is in this process, the program
 * must not get the chance to exit before that. */
static void await_hang_up(struct bootstrap_client *self, int64_t until)
{
    while (self->connection && clock_now() < until)
        event_loop_serve(&self->loop, until);
}

void bootstrap_leave(struct bootstrap_client *self, int code)
{
    int64_t until = clock_now() + SERVER_LEEWAY;

    if (code && self->connection && self->welcomed && !self->failure.code)
        send_failure(self, code, error_text());
    if (self->welcomed && self->welcome.member.pid == getpid())
        await_hang_up(self, until);
    event_loop_close(&self->loop, code ? until : 0);
}

void bootstrap_report_failure(const struct bootstrap_address *address, const struct member *member,
                              int rank, int code)
{
    struct bootstrap_client self = {*address, .request = {.rank = rank, .member = *member}};
    int64_t until = clock_now() + SERVER_LEEWAY;
    char message[ERROR_TEXT_BYTES];

    snprintf(message, sizeof(message), "%s", error_text());
    event_loop_init(&self.loop, &address->secret, &calls, &self);
    try_to_start_server(&self); /* if that fails, another rank may be running it */
    while (clock_now() < until && connect_to_server(&self, until) == 0) {
        if (self.connection)
            send_failure(&self, code, message);
        await_hang_up(&self, until);
        if (self.ending.state != CONNECTION_FAILED_HERE)
            break;
        clock_sleep(MAX_RETRY_PAUSE);
    }
    event_loop_close(&self.loop, 0);
    error_format("%s", message);
}
