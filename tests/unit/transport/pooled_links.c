/* Rank 0's links to two local peers, which stage in one pool. */
#include "pair.h"
#include "transport/shm/segment.h"

enum { RANKS = 3 };

static struct transport trio[RANKS];
static struct link *to[RANKS], *from_sender[RANKS]; /* by peer */
static size_t longest;

static void open_trio(void)
{
    open_transports(trio, RANKS, true);
    for (int peer = 1; peer < RANKS; peer++) {
        assert_ok(transport_link(&trio[0], peer, 0, &to[peer]));
        assert_ok(transport_link(&trio[peer], 0, 0, &from_sender[peer]));
    }
    longest = trio->shape.shm_bytes;
}

static void close_trio(void)
{
    for (int rank = 0; rank < RANKS; rank++)
        transport_close(&trio[rank]);
}

TestSuite(pooled_links, .init = open_trio, .fini = close_trio, .timeout = 60);

Test(pooled_links, a_message_for_two_peers_is_written_once_and_space_is_used_again)
{
    const char *start = segment_pool(trio->segment, 0, 0);

    for (uint64_t signature = 1; signature * longest < 4 * trio->shape.pool_bytes; signature++) {
        struct send_descriptor desc = descriptor_of(signature, longest - signature);
        struct send_buffer buffers[RANKS];

        for (int peer = 1; peer < RANKS; peer++)
            assert_ok(to[peer]->calls->reserve(to[peer], &desc, &buffers[peer]));
        cr_assert_eq(buffers[1].space, buffers[2].space);
        cr_assert(buffers[1].space == start || buffers[1].space == start + trio->pools->half_bytes);
        payload_write(buffers[1].space, signature, desc.bytes);
        for (int peer = 1; peer < RANKS; peer++) {
            to[peer]->calls->post(to[peer], &desc);
            must_receive(from_sender[peer], signature, desc.bytes);
        }
    }
}

/* Leaves a message unread by rank 2, and sends to rank 1 until there is no room. */
static size_t bytes_sent_past_a_laggard(struct send_buffer *buffer)
{
    size_t bytes = 0;

    must_send(to[2], descriptor_of(1, longest));
    for (; try_send(to[1], descriptor_of(2 + bytes, longest), buffer) == 0; bytes += longest) {
        must_receive(from_sender[1], 2 + bytes, longest);
        cr_assert_leq(bytes, 2 * trio->shape.pool_bytes);
    }
    return bytes;
}

Test(pooled_links, a_laggard_blocks_another_peers_link_only_after_a_pools_worth_and_is_named)
{
    struct send_buffer buffer;

    cr_expect_geq(bytes_sent_past_a_laggard(&buffer), trio->shape.pool_bytes);
    cr_expect_eq(buffer.blocker, to[2]);
    must_receive(from_sender[2], 1, longest);
    assert_ok(try_send(to[1], descriptor_of(3, longest), NULL));
    must_receive(from_sender[1], 3, longest);
}

Test(pooled_links, a_full_pool_holds_up_neither_tiny_messages_nor_other_lanes)
{
    struct send_buffer buffer;

    bytes_sent_past_a_laggard(&buffer);
    assert_ok(try_send(to[1], descriptor_of(3, 8), NULL));
    must_receive(from_sender[1], 3, 8);
    for (int lane = 1; lane < trio->shape.lanes + EXTRA_LANES; lane++) {
        struct link *out, *in;

        assert_ok(transport_link(&trio[0], 1, lane, &out));
        assert_ok(transport_link(&trio[1], 0, lane, &in));
        assert_ok(try_send(out, descriptor_of(4 + lane, out->max_bytes), NULL));
        must_receive(in, 4 + lane, out->max_bytes);
    }
    must_receive(from_sender[2], 1, longest);
}
