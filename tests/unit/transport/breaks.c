/* Connections that end in the middle of a message, as on an abort or a peer's death. */
#include <rdma/fi_tagged.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "pair.h"
#include "transport/fabric/endpoint_state.h"
#include "transport/fabric/protocol.h"

enum { LANES = 2 + EXTRA_LANES, TURNS = 200, BURST = 36 };

/* Sends more than the sockets hold, while rank 1 reads nothing. */
static void flood(size_t bytes)
{
    pthread_mutex_lock(ranks[1].fabric->lock);
    for (int lane = 0; lane < LANES; lane++) {
        struct link *link;

        assert_ok(transport_link(&ranks[0], 1, lane, &link));
        for (int number = 0; try_send(link, descriptor_of(number, bytes), NULL) == 0; number++)
            transport_progress(&ranks[0]);
    }
    pthread_mutex_unlock(ranks[1].fabric->lock);
}

static void check_what_came(size_t bytes)
{
    for (int lane = 0; lane < LANES; lane++) {
        const char *payload;
        struct link *link;

        assert_ok(transport_link(&ranks[1], 0, lane, &link));
        for (int number = 0; link->calls->peek(link, number, bytes, &payload) == 0; number++) {
            payload_check(payload, number, bytes);
            assert_ok(link->calls->release(link));
        }
    }
}

/* The lengths lie in each range that some provider treats differently. */
static void close_in_a_flood(int leaver)
{
    static const size_t lengths[] = {20 * KIB, 63 * KIB, 128 * KIB, 200 * KIB};

    for (int index = 0; index < COUNT_OF(lengths); index++) {
        if (index)
            pair_reopen_fabric();
        must_send(ends[1], descriptor_of(0, 8));
        must_receive(ends[0], 0, 8);
        flood(lengths[index]);
        if (index % 2 || leaver == 1)
            transport_progress(&ranks[1]);
        close_rank(leaver);
        for (int turn = 0; turn < TURNS; turn++)
            transport_progress(&ranks[!leaver]);
        if (leaver == 0)
            check_what_came(lengths[index]);
    }
}

TEST_FABRICS(a_sender_that_closes_amid_a_message_causes_no_crash_and_no_partial_message)
{
    close_in_a_flood(0);
}

TEST_FABRICS(a_receiver_that_closes_amid_a_message_causes_no_crash)
{
    close_in_a_flood(1);
}

static void shrink_send_buffers(void)
{
    for (int descriptor = 0; descriptor < FD_SETSIZE; descriptor++)
        setsockopt(descriptor, SOL_SOCKET, SO_SNDBUF, &(int){4 * KIB}, sizeof(int));
}

/* The burst uses up the posted receives, so that the last message has none when it is cut off. */
static void cut_off_behind_a_burst(int turns)
{
    const char *payload;
    struct link *others[2];

    must_send(ends[1], descriptor_of(0, 8));
    must_receive(ends[0], 0, 8);
    shrink_send_buffers();
    for (int lane = 1; lane < 3; lane++)
        assert_ok(transport_link(&ranks[0], 1, lane, &others[lane - 1]));
    pthread_mutex_lock(ranks[1].fabric->lock);
    for (int number = 0; number < BURST; number++)
        try_send(others[number % 2], descriptor_of(number, 8), NULL);
    try_send(ends[0], descriptor_of(1, MIB), NULL);
    close_rank(0);
    pthread_mutex_unlock(ranks[1].fabric->lock);
    for (int turn = 0; turn < turns; turn++)
        transport_progress(&ranks[1]);
    if (ends[1]->calls->peek(ends[1], 1, MIB, &payload) == 0)
        payload_check(payload, 1, MIB);
}

/* libfabric 2's tcp frees such a message twice if it had saved it. That seldom crashes at once, but
 * it does log the loss. */
Test(fabric_log, a_message_that_is_cut_off_behind_a_burst_was_not_saved_by_the_provider,
     .timeout = 60)
{
    static char log[64 * KIB];
    int file = memfd_create("log", 0);

    setenv("FI_LOG_LEVEL", "warn", true);
    cr_assert(dup2(file, STDERR_FILENO) >= 0);
    for (int turns = 2; turns <= 8; turns += 2) {
        pair_reopen_fabric();
        cut_off_behind_a_burst(turns);
        close_rank(1);
    }
    cr_assert(pread(file, log, sizeof(log) - 1, 0) >= 0);
    cr_assert_null(strstr(log, "saved transfer failed"), "%s", log);
}

static struct fi_ops_tagged refusing_calls;

static ssize_t refuse_send(struct fid_ep *ep, const void *data, size_t bytes, void *descriptor,
                           fi_addr_t peer, uint64_t tag, void *context)
{
    (void)ep, (void)data, (void)bytes, (void)descriptor, (void)peer, (void)tag, (void)context;
    return -FI_EHOSTUNREACH;
}

TEST_FABRICS(a_failed_transfer_is_reported_with_the_peers_address_and_libfabrics_reason)
{
    struct fid_ep *ep = ranks[0].fabric->endpoint->ep;

    refusing_calls = *ep->tagged;
    refusing_calls.send = refuse_send;
    ep->tagged = &refusing_calls;
    must_send(ends[0], descriptor_of(1, 96 * KIB));
    for (int turn = 0; !transport_failure(&ranks[0]); turn++)
        transport_progress(&ranks[turn % 2]);
    cr_expect(strstr(error_text(), "rank 1 broke (127.0.0.1:"), "%s", error_text());
    cr_expect(strstr(error_text(), "provider says: No route to host"), "%s", error_text());
}
