/* What peers say on the control plane, and what the watchdog and the audit make of it. */
#include <stdlib.h>

#include "base/clock.h"
#include "bootstrap/allgather.h"
#include "control/contact.h"
#include "control/watchdog.h"
#include "script.h"

enum { RANKS = 4, TIMEOUT_IN_CHECKS = 8, TOKEN = sizeof(uint64_t) };

#define CHECK_INTERVAL (100 * MILLISECOND)

const uint16_t script_lengths[] = {
    TOKEN + sizeof(struct status),    TOKEN + sizeof(struct fault),     sizeof(struct hello), TOKEN,
    TOKEN + sizeof(struct departure), TOKEN + sizeof(struct rank_calls)};

/* The bootstrap server has a fuzzer of its own. Here it only ends an all-gather that the input does
 * not. */
int __wrap_bootstrap_wait_beside(struct bootstrap_client *client, struct event_loop *loop,
                                 int64_t until)
{
    (void)client, (void)until;
    return script_play(loop) ? 0 : LCAL_ERROR_TIMEOUT;
}

void script_finale(struct event_loop *loop)
{
    (void)loop;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    static const struct member members[RANKS];
    static struct flight_recorder flight_recorder;
    struct control_job job = {
        .size = RANKS, .members = members, .flight_recorder = &flight_recorder};
    struct control control = {0};
    struct watchdog watchdog = {0};
    struct watched watched = {.control = &control,
                              .transport = &(struct transport){.rank = 0},
                              .timeout = TIMEOUT_IN_CHECKS * CHECK_INTERVAL,
                              .peer = 1,
                              .title = "AllReduce #1",
                              .number = 1};

    script_begin(data, bytes);
    flight_recorder_begin(&flight_recorder, 1, &(struct call){.count = 1});
    if (control_open(&control, &job, &(struct secret){0}, NULL, &(struct listen_address){0}) != 0)
        abort();
    if (bytes % 2) /* else the input is all for the watchdog */
        bootstrap_allgather(&control, &(struct bootstrap_client){0}, &job.token, sizeof(job.token),
                            (uint64_t[RANKS]){0});
    while (script_play(&control.mux->loop)) {
        if (!control_failed(&control) && watchdog_is_due(&watchdog, watched.timeout))
            watchdog_check(&watchdog, &watched);
        control_mux_advance(control.mux);
        clock_sleep(CHECK_INTERVAL);
    }
    if (control_failed(&control) && control_fault(&control)->code >= 0)
        abort();
    control_close(&control);
    return 0;
}
