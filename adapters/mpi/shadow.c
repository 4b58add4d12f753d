#include "shadow.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { SECONDS_FOR_LAUNCHER = 3, MESSAGE_BYTES = 1024 };

static _Atomic uint64_t passed_on;

int pass_on(void)
{
    atomic_fetch_add_explicit(&passed_on, 1, memory_order_relaxed);
    return PASS_ON;
}

uint64_t calls_passed_on(void)
{
    return passed_on;
}

int shadow_vote(const struct shadow *shadow, bool *agrees)
{
    return LcclAllReduce(agrees, agrees, 1, HCCL_DATA_TYPE_UINT8, HCCL_REDUCE_MIN, shadow->lccl,
                         NULL);
}

/* ---- Failures ---- */

static int make_error_code(const char *message)
{
    char text[MPI_MAX_ERROR_STRING];
    int code;

    snprintf(text, sizeof(text), "LCCL: %.*s", (int)(sizeof(text) - sizeof("LCCL: ")), message);
    if (PMPI_Add_error_code(MPI_ERR_OTHER, &code) != MPI_SUCCESS)
        return MPI_ERR_OTHER;
    PMPI_Add_error_string(code, text);
    return code;
}

int shadow_fail(struct shadow *shadow, const char *message)
{
    if (!shadow->error) {
        LcalLog(LCAL_LOG_WARN, "%s", message);
        shadow->error = make_error_code(message);
        if (shadow->lccl)
            LcalCommAbort(shadow->lccl);
    }

    int error = shadow->error; /* the handler may free the communicator */
    if (shadow->comm != MPI_COMM_NULL)
        PMPI_Comm_call_errhandler(shadow->comm, error);
    return error;
}

/* We learn of a crash or an MPI_Abort sooner than the launcher does. It is given time to end the
 * job, so that it reports the first cause and its exit status, and not our echo. */
int shadow_fail_with(struct shadow *shadow, int lccl_code)
{
    char message[MESSAGE_BYTES];

    snprintf(message, sizeof(message), "%s", LcalGetLastError());
    if (lccl_code == LCAL_ERROR_PEER_LOST && !shadow->error)
        sleep(SECONDS_FOR_LAUNCHER);
    return shadow_fail(shadow, message);
}

int shadow_fail_on_sizes(struct shadow *shadow, int64_t sent, int64_t received)
{
    char message[MESSAGE_BYTES];

    snprintf(message, sizeof(message),
             "rank %d sends itself %" PRId64 " bytes but receives %" PRId64
             "; check the counts and datatypes",
             shadow->rank, sent, received);
    return shadow_fail(shadow, message);
}

char *shadow_allocate(struct shadow *shadow, int64_t bytes)
{
    char *memory = malloc(bytes + 1);

    if (!memory)
        shadow_fail(shadow, "there is no memory for a copy of a collective's data");
    return memory;
}
