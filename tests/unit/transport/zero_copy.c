/* Payloads that stay in the sender's memory, or land in the receiver's. */
#include <string.h>

#include "pair.h"

#define BYTES (96 * KIB) /* long enough for every link to avoid a copy */

static char ordinary[2 * BYTES];

static struct send_descriptor loan_of(uint64_t signature, char *memory)
{
    struct send_descriptor desc = descriptor_of(signature, BYTES);

    payload_write(memory, signature, BYTES);
    desc.zero_copy_source = memory;
    return desc;
}

static struct send_descriptor remote_offset_at(uint64_t signature, int64_t remote_offset)
{
    struct send_descriptor desc = descriptor_of(signature, BYTES);

    desc.remote_offset = remote_offset;
    desc.push = PUSH_OR_WAIT;
    return desc;
}

static char *expose_output(uint64_t signature)
{
    char *output = memset(device_memory(3 * BYTES), 0, 3 * BYTES);

    ends[1]->calls->expose(ends[1], signature, output, 2 * BYTES);
    return output;
}

static bool is_untouched(const char *start, size_t bytes)
{
    return !start[0] && memcmp(start, start + 1, bytes - 1) == 0;
}

TEST_EVERY_LINK(a_loan_of_device_memory_is_taken_and_settles)
{
    cr_assert_null(must_send(ends[0], loan_of(1, device_memory(BYTES))).space);
    must_receive(ends[1], 1, BYTES);
    assert_ok(EVENTUALLY(ends[0]->calls->flush(ends[0])));
    cr_assert_not(ends[0]->needs_flush);
}

TEST_EVERY_LINK(ordinary_memory_may_be_overwritten_once_the_link_has_settled)
{
    must_send(ends[0], loan_of(1, ordinary));
    assert_ok(EVENTUALLY(ends[0]->calls->flush(ends[0])));
    memset(ordinary, 0, BYTES);
    must_receive(ends[1], 1, BYTES);
}

TEST_EVERY_LINK(a_payload_lands_at_its_place_in_an_offered_output)
{
    char *output = expose_output(1);

    must_send(ends[0], remote_offset_at(1, BYTES));
    cr_assert_eq(must_receive(ends[1], 1, BYTES), output + BYTES);
    cr_assert(is_untouched(output, BYTES) && is_untouched(output + 2 * BYTES, BYTES));
}

TEST_EVERY_LINK(a_payload_that_would_overrun_the_output_does_not_land)
{
    char *output = expose_output(1);

    must_send(ends[0], remote_offset_at(1, BYTES + 1));
    must_receive(ends[1], 1, BYTES);
    cr_assert(is_untouched(output, 3 * BYTES));
}

TEST_EVERY_LINK(a_payload_of_another_call_does_not_land)
{
    char *output = expose_output(1);
    struct send_descriptor desc = remote_offset_at(2, 0);

    desc.push = PUSH_IF_EXPOSED;
    must_send(ends[1], descriptor_of(1, 8)); /* tells a window's sender that there is an offer */
    must_receive(ends[0], 1, 8);
    must_send(ends[0], desc);
    must_receive(ends[1], 2, BYTES);
    cr_assert(is_untouched(output, 3 * BYTES));
}

Test(window, a_loan_is_read_where_it_lies_and_is_unsettled_until_released)
{
    char *memory = device_memory(BYTES);

    must_send(ends[0], loan_of(1, memory));
    const char *payload = must_peek(ends[1], 1, BYTES);
    memory[5]++;
    cr_assert_eq(payload[5], memory[5]);
    cr_assert_eq(ends[0]->calls->flush(ends[0]), LINK_AGAIN);
    assert_ok(ends[1]->calls->release(ends[1]));
    assert_ok(ends[0]->calls->flush(ends[0]));
}

Test(window, a_sender_that_would_push_waits_to_hear_and_stages_if_the_output_is_ordinary_memory)
{
    struct send_buffer buffer;

    cr_assert_eq(try_send(ends[0], remote_offset_at(1, 0), &buffer), LINK_AGAIN);
    ends[1]->calls->expose(ends[1], 1, ordinary, sizeof(ordinary));
    assert_ok(try_send(ends[0], remote_offset_at(1, 0), &buffer));
    cr_assert_not(buffer.is_output);
    must_receive(ends[1], 1, BYTES);
    cr_assert(is_untouched(ordinary, sizeof(ordinary)));
}

Test(window, a_loan_whose_lender_gave_up_meanwhile_is_not_trusted)
{
    must_send(ends[0], loan_of(1, device_memory(BYTES)));
    must_peek(ends[1], 1, BYTES);
    transport_give_up(&ranks[0]);
    cr_assert_eq(ends[1]->calls->release(ends[1]), LCAL_ERROR_ABORTED);
    cr_assert_str_eq(error_text(), "rank 0 gave up the call");
}

Test(window, each_rank_sees_the_others_window)
{
    cr_assert(is_untouched(transport_window(&ranks[0], 1), MIB));
    payload_write(transport_window(&ranks[1], 1), 1, MIB);
    payload_check(transport_window(&ranks[0], 1), 1, MIB);
    cr_assert(is_untouched(transport_window(&ranks[0], 0), MIB));
}

Test(fabric, nothing_lands_in_the_output_of_a_rank_that_gave_up)
{
    must_send(ends[0], descriptor_of(1, 8));
    must_receive(ends[1], 1, 8);

    char *output = expose_output(2);
    transport_give_up(&ranks[1]);
    must_send(ends[0], remote_offset_at(2, 0));
    for (int turn = 0; turn < 10000; turn++) {
        transport_progress(&ranks[0]);
        transport_progress(&ranks[1]);
    }
    cr_assert(is_untouched(output, 3 * BYTES));
}
