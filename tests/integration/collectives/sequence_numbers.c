/* Counts of calls and of messages that a job would take years to reach. The linker's --wrap sets
 * each count as its communicator or link is made. */
#include <criterion/criterion.h>

#include "api/comm_handle.h"
#include "support/job.h"
#include "support/trial.h"
#include "transport/fabric/protocol.h"
#include "transport/shm/shm_link.h"

TestSuite(sequence_numbers, .timeout = 600);

static uint64_t first_sequence;
static atomic_int links_advanced;

__typeof__(control_start) __real_control_start, __wrap_control_start;
__typeof__(fabric_link_find) __real_fabric_link_find, __wrap_fabric_link_find;
__typeof__(shm_link_open) __real_shm_link_open, __wrap_shm_link_open;

int __wrap_control_start(struct control *control)
{
    struct comm *comm = (struct comm *)((char *)control - offsetof(struct comm, control));

    comm->collectives.submitted = comm->collectives.ended = first_sequence;
    comm->collectives.flight_recorder.begun = comm->collectives.flight_recorder.finished =
        first_sequence;
    return __real_control_start(control);
}

struct fabric_link *__wrap_fabric_link_find(struct fabric *fabric, int peer, int lane)
{
    struct fabric_link *link = __real_fabric_link_find(fabric, peer, lane);

    if (link && link->posted < first_sequence) {
        link->posted = link->released = first_sequence;
        links_advanced++;
    }
    return link;
}

struct link *__wrap_shm_link_open(struct segment *segment, int peer, int lane, size_t slot_bytes,
                                  struct pool *pool)
{
    struct shm_link *link =
        (struct shm_link *)__real_shm_link_open(segment, peer, lane, slot_bytes, pool);

    CHECK(link);
    link->posted = link->peer.known_released = link->released = first_sequence;
    links_advanced++;
    return &link->link;
}

static uint64_t calls_submitted(LcalCommPtr handle)
{
    struct comm *comm;

    CHECK_OK(comm_find(handle, &comm));
    return comm->collectives.submitted;
}

/* A fabric tag holds only a few bits of the number, so it wraps in each of these too. */
static void calls_stay_exact_across_powers_of_two(const struct rank *self)
{
    const int bits[] = {16, 31, 32, 48, 63};

    for (int i = 0; i < COUNT_OF(bits); i++) {
        first_sequence = (UINT64_C(1) << bits[i]) - 20;
        links_advanced = 0;
        LcalCommPtr comm = rank_join(self);

        for (int call = 0; call < 40; call++)
            trial_run_each((struct trial){.count = call % 4 ? call : 20000,
                                          .type = HCCL_DATA_TYPE_UINT64,
                                          .root = call % self->size,
                                          .payload = PAYLOAD_FLAGS,
                                          .seed = first_sequence + 4 * call,
                                          .receive_memory = call / 4 % 2},
                           comm);
        CHECK(links_advanced > 0 && calls_submitted(comm) > UINT64_C(1) << bits[i]);
        CHECK_OK(LcclCommDestroy(comm));
    }
}

TEST_ON_EACH_BACKEND(sequence_numbers, calls_stay_exact_across_powers_of_two, .size = 3)
