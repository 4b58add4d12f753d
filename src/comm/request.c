#include "comm/request.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "comm/dfx.h"

_Static_assert(sizeof(struct request) <= TASK_STATE_BYTES, "a stream can hold a request");

enum { TITLE_BYTES = 48 };

static const char *title_of(const struct request *request, char title[TITLE_BYTES])
{
    snprintf(title, TITLE_BYTES, "%s #%" PRIu64, collective_traits[request->call.collective].title,
             request->number);
    return title;
}

static int awaited_rank(const struct comm *comm)
{
    return comm->engine.awaited ? comm->engine.awaited->peer : comm->rank;
}

/* ---- Failing ---- */

/* The last store lets the communicator be destroyed, so nothing may touch it afterwards. */
static __attribute__((cold)) int fail(struct request *request)
{
    struct comm *comm = request->comm;
    char title[TITLE_BYTES];
    int code = comm_failure_of(comm, title_of(request, title));

    if (request->begun && comm->history.finished + 1 == request->number) {
        engine_give_up(&comm->engine);
        if (code == LCAL_ERROR_TIMEOUT)
            dfx_log_calls(comm, LOG_WARN);
    }
    if (request->begun && comm->timeline)
        timeline_note_turn(comm->timeline, code, NO_PEER);
    if (request->begun)
        comm->ended = request->number;
    else
        comm->dropped++;
    return code;
}

/* `code` is the engine's error, or 0 if the call is merely stuck. */
static __attribute__((cold)) int investigate(struct request *request, int code)
{
    struct comm *comm = request->comm;
    char title[TITLE_BYTES];
    struct watched watched = {.control = &comm->control,
                              .transport = &comm->transport,
                              .timeout = comm->settings.options.timeout,
                              .peer = awaited_rank(comm),
                              .title = title_of(request, title),
                              .number = request->number};

    if (code)
        watch_explain(&comm->watch, &watched, code);
    else
        watch_look(&comm->watch, &watched);
    return control_failed(&comm->control) ? fail(request) : PROGRESS_STUCK;
}

/* The calls ahead have deadlines once they run, but one may be queued where it never will. */
static __attribute__((cold)) int await_turn(struct request *request, bool review)
{
    struct comm *comm = request->comm;
    uint64_t ended = comm->ended;
    char title[TITLE_BYTES];

    if (control_failed(&comm->control))
        return fail(request);
    if (!review)
        return PROGRESS_STUCK;
    if (!request->waiting_since || ended != request->ended_ahead || comm->history.begun > ended) {
        request->waiting_since = clock_now();
        request->ended_ahead = ended;
    }
    if (clock_now() - request->waiting_since < comm->settings.options.timeout)
        return PROGRESS_STUCK;
    error_format("%s: on rank %d the earlier call #%" PRIu64 " is stuck in its stream; see what is "
                 "queued before it",
                 title_of(request, title), comm->rank, ended + 1);
    control_raise(&comm->control, LCAL_ERROR_TIMEOUT, true);
    return fail(request);
}

/* ---- Running ---- */

void request_take_number(void *state)
{
    struct request *request = state;

    request->number = ++request->comm->submitted;
}

static inline int begin(const struct request *request)
{
    struct comm *comm = request->comm;
    struct route *route = request->route;

    if (!route)
        TRY(router_find(&comm->router, &request->call, request->spacings, &route));
    else if (!router_knows(&comm->router, route))
        TRY(router_work_out(&comm->router, &request->call, request->spacings, route));
    return engine_begin(&comm->engine, route, request->number, request->input, request->output);
}

int request_take_turn(void *state, bool review)
{
    struct request *request = state;
    struct comm *comm = request->comm;
    int status = 0;

    if (!request->begun) {
        /* Acquires the release below, and with it the engine. */
        if (atomic_load_explicit(&comm->ended, memory_order_acquire) + 1 != request->number)
            return await_turn(request, review);
        request->begun = true;
        history_begin(&comm->history, request->number, &request->call);
        if (comm->timeline)
            timeline_begin_call(comm->timeline, request->number, &request->call, request->name);
        if (!control_failed(&comm->control))
            status = begin(request);
    }
    if (control_failed(&comm->control))
        return fail(request);
    if (!status)
        status = comm->watch.explain_until ? PROGRESS_STUCK : engine_advance(&comm->engine);
    if (status < 0)
        return investigate(request, status);
    if (comm->timeline)
        timeline_note_turn(comm->timeline, status, awaited_rank(comm));
    if (status == PROGRESS_STUCK) {
        bool look = review && watch_is_due(&comm->watch, comm->settings.options.timeout);

        return look ? investigate(request, 0) : status;
    }
    watch_note_progress(&comm->watch, &comm->control);
    if (status == PROGRESS_DONE) {
        atomic_store_explicit(&comm->history.finished, request->number, memory_order_relaxed);
        /* Released to the next call's acquire above. */
        atomic_store_explicit(&comm->ended, request->number, memory_order_release);
    }
    return status;
}

/* ---- On a stream ---- */

/* The program may change its arrays once the call has returned. */
static int copy_spacings(struct request *request)
{
    int size = request->comm->size;
    struct spacing *copies = malloc(2 * sizeof(*copies) + SPACING_ARRAYS * sizeof(int64_t) * size);

    if (!copies)
        return error_no_memory("a call's counts");
    copies[INPUT] = request->spacings[INPUT];
    copies[OUTPUT] = request->spacings[OUTPUT];
    spacings_copy_arrays(copies, size, (int64_t *)(copies + 2));
    request->spacings = request->copies = copies;
    return 0;
}

static int take_turn_with_copies(void *state, bool review)
{
    int status = request_take_turn(state, review);

    if (status <= PROGRESS_DONE)
        free(((struct request *)state)->copies);
    return status;
}

static int queue(struct request *request, struct stream *stream)
{
    if (request->spacings)
        TRY(copy_spacings(request));
    int code = stream_submit(
        stream, &(struct task){.poll = request->copies ? take_turn_with_copies : request_take_turn,
                               .admit = request_take_number,
                               .state = request,
                               .state_bytes = sizeof(*request),
                               .work_bytes = call_bytes(&request->call, request->comm->size)});
    if (code)
        free(request->copies);
    return code;
}

int request_submit(struct request *request, struct stream *stream)
{
    char text[CALL_TEXT_BYTES];

    if (request->comm->settings.options.debug == LOG_TRACE)
        log_line(LOG_TRACE, "rank %d: %s", request->comm->rank,
                 call_describe(&request->call, text));
    if (stream)
        return queue(request, stream);
    request_take_number(request);
    return stream_run_here(request_take_turn, request);
}
