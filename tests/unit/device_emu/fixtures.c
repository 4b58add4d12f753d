#include "unit/device_emu/fixtures.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/wait.h"

static int poll_gate(void *state, bool check_deadline)
{
    struct gate *gate = *(struct gate **)state;

    (void)check_deadline;
    gate->polls++;
    if (!gate->open)
        return PROGRESS_STUCK;

    int code = gate->failure ? error_set(LCAL_ERROR_TIMEOUT, "%s", gate->failure) : PROGRESS_DONE;
    gate->passed = true;
    return code;
}

void gate_submit(struct stream *stream, struct gate *gate)
{
    struct task task = {.poll = poll_gate,
                        .state = &gate,
                        .state_bytes = sizeof(struct gate *),
                        .work_bytes = gate->work_bytes};

    OK(stream_submit(stream, &task));
}

aclrtStream new_stream(void)
{
    aclrtStream stream;

    OK(aclrtCreateStream(&stream));
    return stream;
}

aclrtEvent new_event(void)
{
    aclrtEvent event;

    OK(aclrtCreateEvent(&event));
    return event;
}

void *new_device_memory(size_t bytes)
{
    void *memory;

    OK(aclrtMalloc(&memory, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
    return memory;
}

struct stream *inside(aclrtStream handle)
{
    struct stream *stream;

    OK(stream_find(handle, &stream));
    return stream;
}

void sleep_until(atomic_bool *flag)
{
    while (!*flag)
        clock_sleep(100 * MICROSECOND);
}

bool holds_in_child(bool (*check)(void *), void *argument)
{
    int status;
    pid_t child = fork();

    if (!child) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        _exit(!check(argument));
    }
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}
