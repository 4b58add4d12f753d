/* What a rank waits for before it closes, and what it does not. */
#include "pair.h"

#define LONG (100 * KIB)

static void send_and_receive(int sender, size_t bytes)
{
    must_send(ends[sender], descriptor_of(1, bytes));
    must_receive(ends[!sender], 1, bytes);
}

TEST_EVERY_LINK(a_flush_does_not_wait_for_a_peer_that_only_sent)
{
    int peer;

    send_and_receive(1, 8);
    close_rank(1);
    cr_assert_eq(transport_flush(&ranks[0], &peer), PROGRESS_DONE);
}

TEST_EVERY_LINK(a_flush_does_not_wait_for_a_peer_that_has_answered)
{
    int peer;

    send_and_receive(0, LONG);
    send_and_receive(1, 8);
    close_rank(1);
    cr_assert_eq(transport_flush(&ranks[0], &peer), PROGRESS_DONE);
}

TEST_EVERY_LINK(a_rank_that_leaves_acks_what_it_has_received)
{
    send_and_receive(0, LONG);
    must_flush(1);
    transport_linger(&ranks[1]);
    close_rank(1);
    must_flush(0);
    assert_ok(ends[0]->calls->flush(ends[0]));
}

TEST_EVERY_LINK(two_ranks_may_flush_at_once)
{
    for (int rank = 0; rank < 2; rank++)
        must_send(ends[rank], descriptor_of(rank, transport_message_bytes(&ranks[0].shape)));
    for (int rank = 0; rank < 2; rank++)
        must_flush(rank);
    close_rank(0);
    must_receive(ends[1], 0, transport_message_bytes(&ranks[1].shape));
}

TEST_FABRICS(what_never_arrived_holds_up_a_flush_until_the_peer_is_forgotten)
{
    int peer = -1;

    send_and_receive(0, 8);
    must_flush(1); /* its goodbye does not cover what is sent later */
    transport_linger(&ranks[1]);
    close_rank(1);
    must_send(ends[0], descriptor_of(2, 8));
    for (int turn = 0; turn < 10000; turn++)
        cr_assert_neq(transport_flush(&ranks[0], &peer), PROGRESS_DONE);
    cr_assert_eq(peer, 1);
    transport_forget(&ranks[0], 1);
    cr_assert_eq(transport_flush(&ranks[0], &peer), PROGRESS_DONE);
}
