#include "integration/chaos/run.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "integration/chaos/fault.h"
#include "support/internals.h"

/* Only a long stop has timeouts shorter than this, so any other wait for one counts as a hang. */
enum { DEADLINE_SECONDS = 30 };

/* Each rank is a process of its own. */
static struct process process;
static const struct program *program;
static struct outcome *outcome;

/* ---- Failures ---- */

/* A rank that learns of a failure leaves, or skips a call, which its peers may learn of first. */
static bool is_explained(int code, bool recovered)
{
    enum fault_kind fault = program->fault.kind;

    if (fault <= FAULT_SHORT_STOP || (recovered && fault != FAULT_LONG_STOP))
        return false;
    if (code == LCAL_ERROR_ABORTED)
        return program->aborts || fault == FAULT_ABORT || strstr(LcalGetLastError(), " skipped ");
    return code == ACL_ERROR_FAILURE || code == LCAL_ERROR_PEER_LOST ||
           (code == LCAL_ERROR_MISMATCH && fault == FAULT_MISMATCH) ||
           (code == LCAL_ERROR_TIMEOUT && fault == FAULT_LONG_STOP);
}

/* Whether the code is success. */
static bool judge(int code, bool recovered)
{
    if (!code)
        return true;
    if (!outcome->code) {
        outcome->code = code;
        outcome->failed_step = outcome->step;
        snprintf(outcome->message, sizeof(outcome->message), "%s", LcalGetLastError());
    }
    CHECK_THAT(is_explained(code, recovered) && *LcalGetLastError(),
               "the fault does not explain %d, '%s', from %s at step %d", code, LcalGetLastError(),
               outcome->activity, outcome->step);
    return false;
}

/* A mismatch must come to light with no further call. */
static bool await_mismatch(void)
{
    LcalCommPtr comm = process.comms[program->steps[program->fault.step].comm];
    int code = 0;

    outcome->activity = "waiting to hear of the mismatch";
    for (; comm && !code; usleep(POLL_MICROSECONDS))
        CHECK_OK(LcalCommGetAsyncError(comm, &code));
    return judge(code, false);
}

static void abort_comms(int spared)
{
    outcome->activity = "aborting";
    for (int comm = 0; comm < MAX_COMMS; comm++)
        if (process.comms[comm] && comm != spared)
            CHECK_OK(LcalCommAbort(process.comms[comm]));
}

static void destroy_comms(bool recovered)
{
    outcome->activity = "destroying";
    for (int comm = 0; comm < MAX_COMMS; comm++) {
        LcalCommPtr handle = process.comms[comm];
        int code = 0;

        if (!handle)
            continue;
        CHECK_OK(LcalCommGetAsyncError(handle, &code));
        judge(code, recovered);
        judge(LcclCommDestroy(handle), recovered);
        process.comms[comm] = NULL;
    }
}

/* A stream reports its failure once. */
static void drain_streams(bool recovered)
{
    outcome->activity = "synchronising";
    for (int stream = NULL_STREAM + 1; stream < STREAMS; stream++)
        if (!judge(aclrtSynchronizeStream(process.streams[stream]), recovered))
            CHECK_OK(aclrtSynchronizeStream(process.streams[stream]));
}

/* ---- The bystander: a part of the world that the fault does not concern ---- */

static LcalCommPtr bystander;

static void split_off_bystander(void)
{
    enum fault_kind fault = program->fault.kind;
    bool will_end =
        (fault == FAULT_KILL || fault == FAULT_EXIT) && process.rank == program->fault.victim;
    struct options *world = internals_options(process.comms[WORLD]);
    int64_t timeout = world->timeout;

    world->timeout = DEADLINE_SECONDS * SECOND; /* which the part inherits */
    CHECK_OK(LcalCommSplit(process.comms[WORLD], will_end ? NONE : 0, -process.rank, &bystander));
    world->timeout = timeout;
}

/* It shares threads, connections and an endpoint with those that failed, and must still work. */
static void use_bystander(void)
{
    static int32_t words[100000];
    LcalCommStatus status = LCAL_COMM_STATUS_INIT;

    outcome->activity = "using the bystander";
    if (!bystander)
        return;
    CHECK_OK(LcalCommGetStatus(bystander, &status));
    for (int i = 0; i < COUNT_OF(words); i++)
        words[i] = i + status.rank;
    CHECK_OK(LcclAllReduce(words, words, COUNT_OF(words), HCCL_DATA_TYPE_INT32, HCCL_REDUCE_SUM,
                           bystander, NULL));
    for (int i = 0; i < COUNT_OF(words); i++)
        CHECK(words[i] == i * status.rankSize + status.rankSize * (status.rankSize - 1) / 2);
    CHECK_OK(LcclCommDestroy(bystander));
}

/* ---- A rank's life ---- */

static void set_up(const struct rank *self)
{
    outcome->activity = "joining";
    for (int comm = 0; comm < program->root_comm_count; comm++) {
        setenv("LCCL_ALGO", program->algorithms[comm], true);
        process.comms[comm] = rank_join(self);
    }
    split_off_bystander();
    for (int stream = NULL_STREAM + 1; stream < STREAMS; stream++)
        CHECK_OK(aclrtCreateStream(&process.streams[stream]));
    for (int event = 0; event < EVENTS; event++)
        CHECK_OK(aclrtCreateEvent(&process.events[event]));
    rank_barrier(self);
}

static void tear_down(void)
{
    outcome->activity = "freeing";
    for (int buffer = 0; buffer < BUFFERS; buffer++)
        perform_free(&process, buffer);
    for (int event = 0; event < EVENTS; event++)
        CHECK_OK(aclrtDestroyEvent(process.events[event]));
    for (int stream = NULL_STREAM + 1; stream < STREAMS; stream++)
        CHECK_OK(aclrtDestroyStream(process.streams[stream]));
    outcome->activity = "done";
}

/* Whether all succeeded. */
static bool take_steps(int first, int end)
{
    for (int index = first; index < end; index++) {
        const struct step *step = &program->steps[index];

        if (!step_includes(step, process.rank))
            continue;
        outcome->step = index;
        outcome->activity = step_names[step->operation.kind];
        if (index == program->fault.step && process.rank == program->fault.victim) {
            fault_begin();
            if (program->fault.kind == FAULT_DESTROY)
                return false;
        }
        outcome->steps_taken[step->operation.kind]++;
        if (!judge(perform_step(&process, index), index >= program->recovery))
            return false;
    }
    return true;
}

static bool shrink_and_go_on(void)
{
    const struct group *survivors = &program->groups[program->shrunk_comm];
    LcalCommStatus status = LCAL_COMM_STATUS_INIT;
    LcalCommPtr comm;

    abort_comms(WORLD);
    outcome->activity = "shrinking";
    if (!judge(LcalCommShrink(process.comms[WORLD], &comm), true))
        return false;
    CHECK_OK(LcalCommGetStatus(comm, &status));
    CHECK_THAT(status.rankSize == survivors->size &&
                   status.rank == group_find(survivors, process.rank),
               "the shrink made this rank %d of %d", status.rank, status.rankSize);
    outcome->shrank = true;
    drain_streams(false);
    destroy_comms(false);
    process.comms[program->shrunk_comm] = comm;
    return take_steps(program->recovery, program->step_count);
}

/* Once its calls have failed, a program may put its buffers to another use. */
static void give_up(void)
{
    if (program->fault.kind == FAULT_DESTROY && process.rank == program->fault.victim)
        destroy_comms(false);
    else if (program->aborts)
        abort_comms(NONE);
    drain_streams(outcome->shrank);
    for (int buffer = 0; buffer < BUFFERS; buffer++)
        memset(process.buffers[buffer], 0xee, program->buffer_bytes);
}

/* Nothing changes the buffers while this rank and all others end, a stopped one included. */
static void end_with_buffers_at_rest(const struct rank *self)
{
    size_t bytes = program->buffer_bytes;
    uint8_t *copies = malloc(BUFFERS * bytes);

    CHECK(copies);
    for (int buffer = 0; buffer < BUFFERS; buffer++)
        memcpy(copies + buffer * bytes, process.buffers[buffer], bytes);
    destroy_comms(outcome->shrank);
    drain_streams(outcome->shrank); /* a call whose buffers were freed may have failed unseen */
    outcome->activity = "waiting for the others to end";
    fault_wake_victim();
    rank_barrier(self);
    use_bystander();
    for (int buffer = 0; buffer < BUFFERS; buffer++)
        perform_compare(process.buffers[buffer], copies + buffer * bytes, bytes,
                        "a buffer changed after its calls had ended");
    free(copies);
}

static void run_rank(const struct rank *self)
{
    process.run = self->argument;
    process.rank = self->rank;
    program = process.run->program;
    outcome = &process.run->outcomes[self->rank];
    fault_set_up(self, &process);
    set_up(self);

    bool succeeded = take_steps(0, program->recovery);
    fault_finish();
    if (succeeded && program->shrunk_comm != NONE)
        fault_await(); /* which the shrink would forestall */
    if (succeeded && program->fault.kind == FAULT_MISMATCH)
        succeeded = await_mismatch();
    if (program->shrunk_comm != NONE &&
        group_find(&program->groups[program->shrunk_comm], self->rank) != NONE)
        succeeded = shrink_and_go_on();
    if (!succeeded)
        give_up();
    end_with_buffers_at_rest(self);
    tear_down();
}

bool run_program(const struct run *run)
{
    const struct fault *fault = &run->program->fault;
    struct job job = {.size = run->program->size,
                      .backend = run->program->backend,
                      .hosts = run->program->hosts,
                      .environment = fault->kind == FAULT_LONG_STOP
                                         ? ENVIRONMENT("LCCL_TIMEOUT=0.2", "LCCL_INIT_TIMEOUT=5")
                                         : NULL,
                      .victims = fault->kind == FAULT_KILL ? UINT64_C(1) << fault->victim : 0,
                      .seconds = DEADLINE_SECONDS,
                      .argument = run};

    for (int rank = 0; rank < job.size; rank++)
        run->outcomes[rank] = (struct outcome){.activity = "starting"};
    return job_run(run_rank, job);
}
