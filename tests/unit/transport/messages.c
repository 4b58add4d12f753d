/* Order, depth and signatures: what every link promises. */
#include <stdlib.h>
#include <string.h>

#include "pair.h"

/* On both sides of each length at which some link changes its way. */
static size_t length_of(uint64_t choice)
{
    size_t capacity = transport_message_bytes(&ranks[0].shape);
    const size_t lengths[] = {0,
                              1,
                              8,
                              40,
                              41,
                              1000,
                              2 * KIB,
                              64 * KIB,
                              64 * KIB + 1,
                              capacity,
                              16 * KIB - 56,
                              16 * KIB - 55,
                              16 * KIB + 1,
                              128 * KIB,
                              128 * KIB + 1};

    return MIN(lengths[choice % COUNT_OF(lengths)], capacity);
}

TEST_EVERY_LINK(messages_of_every_length_arrive_whole_and_are_counted)
{
    const char *payload;
    size_t total = 0;

    cr_assert_eq(ends[1]->calls->peek(ends[1], 0, 0, &payload), LINK_AGAIN);
    for (int number = 0; number < 20; number++) {
        must_send(ends[0], descriptor_of(number, length_of(number)));
        must_receive(ends[1], number, length_of(number));
        total += length_of(number);
    }
    cr_assert_eq(transport_bytes_sent(&ranks[0], 1), total);
    cr_assert_eq(transport_bytes_sent(&ranks[1], 0), 0);
}

TEST_EVERY_LINK(a_link_always_has_room_for_its_depth_without_any_reply)
{
    size_t bytes = transport_message_bytes(&ranks[0].shape);

    for (int number = 0; number < 20; number++) {
        must_send(ends[0], descriptor_of(number, bytes));
        if (number >= LINK_DEPTH - 1)
            must_receive(ends[1], number - (LINK_DEPTH - 1), bytes);
    }
}

TEST_EVERY_LINK(a_sender_that_runs_ahead_is_held_back_and_loses_nothing)
{
    for (int choice = 0; choice < 10; choice++) {
        size_t bytes = length_of(choice);
        int sent = 0;

        for (; sent < LINK_DEPTH; sent++)
            must_send(ends[0], descriptor_of(sent, bytes));
        for (; try_send(ends[0], descriptor_of(sent, bytes), NULL) == 0; sent++)
            cr_assert(sent < 256 && sent * bytes < 8 * transport_message_bytes(&ranks[0].shape));
        for (int number = 0; number < sent; number++)
            must_receive(ends[1], number, bytes);
    }
}

TEST_EVERY_LINK(random_traffic_both_ways_keeps_its_order)
{
    uint64_t sent[2] = {0, 1000003};
    uint64_t received[2] = {0, 1000003}; /* by sender */
    unsigned seed = 1;

    for (int turn = 0; turn < 1500; turn++) {
        int rank = rand_r(&seed) % 2;

        if (rand_r(&seed) % 2) {
            sent[rank] +=
                !try_send(ends[rank], descriptor_of(sent[rank], length_of(sent[rank])), NULL);
        } else if (received[rank] < sent[rank]) {
            must_receive(ends[!rank], received[rank], length_of(received[rank]));
            received[rank]++;
        }
    }
    cr_assert(received[0] > 50 && received[1] > 1000003 + 50);
}

TEST_EVERY_LINK(an_answer_may_be_written_before_its_question_is_released)
{
    must_send(ends[0], descriptor_of(0, 1000));
    for (int number = 1; number < 40; number++) {
        struct link *link = ends[number % 2];
        struct send_descriptor answer = descriptor_of(number, 1000);
        const char *question = must_peek(link, number - 1, 1000);
        struct send_buffer buffer;

        answer.answer = true;
        assert_ok(EVENTUALLY(link->calls->reserve(link, &answer, &buffer)));
        cr_assert(buffer.space == question || ranks[0].fabric, "a window answers in the same slot");
        payload_write(buffer.space, number, 1000);
        assert_ok(link->calls->release(link));
        link->calls->post(link, &answer);
    }
    must_receive(ends[0], 39, 1000);
}

TEST_EVERY_LINK(a_full_lane_does_not_hold_up_another)
{
    struct link *others[2];

    while (try_send(ends[0], descriptor_of(1, transport_message_bytes(&ranks[0].shape)), NULL) == 0)
        continue;
    assert_ok(transport_link(&ranks[0], 1, 1, &others[0]));
    assert_ok(transport_link(&ranks[1], 0, 1, &others[1]));
    must_send(others[0], descriptor_of(2, 100 * KIB));
    must_receive(others[1], 2, 100 * KIB);
}

TEST_EVERY_LINK(a_message_of_another_call_or_length_is_a_mismatch_that_names_its_sender)
{
    const char *payload;

    must_send(ends[1], descriptor_of(5, 100));
    cr_assert_eq(EVENTUALLY(ends[0]->calls->peek(ends[0], 6, 100, &payload)), LCAL_ERROR_MISMATCH);
    cr_assert(strstr(error_text(), "rank 1 sent a message of another call"), "%s", error_text());
    cr_assert_eq(ends[0]->stray_signature, 5);
    cr_assert_eq(ends[0]->calls->peek(ends[0], 5, 101, &payload), LCAL_ERROR_MISMATCH);
    must_receive(ends[0], 5, 100);
}

TEST_EVERY_LINK(what_was_sent_before_parting_can_be_read_after_the_sender_has_gone)
{
    must_send(ends[0], descriptor_of(1, 8));
    must_send(ends[0], descriptor_of(2, 100 * KIB));
    assert_ok(EVENTUALLY(ends[0]->calls->flush(ends[0])));
    must_flush(0);
    close_rank(0);
    must_receive(ends[1], 1, 8);
    must_receive(ends[1], 2, 100 * KIB);
}

/* As after an abort. Under rxm this length would travel in segments. */
TEST_EVERY_LINK(a_rank_may_close_while_messages_are_arriving)
{
    const size_t bytes = 60 * KIB;
    int sent = 0;

    must_send(ends[0], descriptor_of(0, bytes));
    must_receive(ends[1], 0, bytes);
    while (try_send(ends[0], descriptor_of(sent, bytes), NULL) == 0)
        sent++;
    cr_assert(sent >= LINK_DEPTH);
    transport_progress(&ranks[1]);
    close_rank(1);
    for (int turn = 0; turn < 100; turn++)
        transport_progress(&ranks[0]);
}
