/* Each test proves a set of plans, damages it in one way, and expects the checker to say how. */
#include <stdlib.h>

#include "collectives/verify/checker.h"
#include "collectives/verify/walk.h"
#include "fixtures.h"

enum { RANKS = 4 };

static struct job job;
static struct plan *plans;

static void clean_up(void)
{
    walk_free_plans(plans, RANKS);
    layout_free(&job.layout);
}

TestSuite(damage, .fini = clean_up, .timeout = 60);

static void start_on_hosts(const char *algorithm, enum collective collective, int hosts)
{
    job = job_even(RANKS, hosts);
    plans = plans_of(algorithm, (struct plan_key){collective, &job.layout});
    assert_ok(checker_check(plans, false));
}

static void start_with(const char *algorithm, enum collective collective)
{
    start_on_hosts(algorithm, collective, 1);
}

static void expect_flaw(const char *words)
{
    expect_failure(checker_check(plans, false), LCAL_ERROR_INTERNAL, words);
}

static struct step *first_fold(int vrank)
{
    struct step *step = plans[vrank].steps;

    while (step->operand_count < 2)
        step++;
    return step;
}

static int16_t *operands_of(int vrank, const struct step *step)
{
    return plans[vrank].peers + step->peers;
}

static void swap_first_and_last_operands(int vrank)
{
    int16_t *operands = operands_of(vrank, first_fold(vrank));
    int16_t first = operands[0];

    operands[0] = operands[RANKS - 1];
    operands[RANKS - 1] = first;
}

Test(damage, a_dropped_contribution_is_found)
{
    start_with("oneshot", ALLREDUCE);
    struct step *step = first_fold(0);

    cr_assert_eq(operands_of(0, step)[0], SELF);
    step->peers++;
    step->operand_count--;
    expect_flaw("position 0 ends with a wrong block");
}

Test(damage, a_contribution_counted_twice_is_found)
{
    start_with("ring", REDUCESCATTER);
    struct plan *plan = &plans[2];
    struct step *last = &plan->steps[plan->step_count - 1];

    plan->peers = reallocarray(plan->peers, last->peers + 3, sizeof(*plan->peers));
    cr_assert(plan->peers && last->operand_count == 2 && !last->recipient_count);
    operands_of(2, last)[last->operand_count++] = SELF;
    expect_flaw("position 2 ends with a wrong block 2");
}

Test(damage, one_rank_folding_in_another_order_is_found)
{
    start_with("oneshot", ALLREDUCE);
    swap_first_and_last_operands(2);
    expect_flaw("position 2 has block 0 folded in another order");
}

Test(damage, all_ranks_leaving_rank_order_together_is_a_flaw_only_where_it_is_promised)
{
    start_with("oneshot", ALLREDUCE);
    assert_ok(checker_check(plans, true));
    for (int vrank = 0; vrank < RANKS; vrank++)
        swap_first_and_last_operands(vrank);
    assert_ok(checker_check(plans, false));
    expect_failure(checker_check(plans, true), LCAL_ERROR_INTERNAL, "folded in another order");
}

Test(damage, a_ring_in_which_everyone_first_receives_is_a_deadlock)
{
    start_with("ring", ALLREDUCE);
    for (struct plan *plan = plans; plan < plans + RANKS; plan++) {
        struct step first = plan->steps[0];

        plan->steps[0] = plan->steps[1];
        plan->steps[1] = first;
    }
    expect_flaw("deadlock: position 0 is stuck at step 0");
}

Test(damage, a_message_that_nobody_reads_is_found)
{
    start_with("ring", BROADCAST);
    plans[RANKS - 1].step_count = 0;
    expect_flaw("position 3 leaves a message from 2 unread");
}

Test(damage, lending_an_input_that_is_overwritten_in_place_is_found)
{
    start_with("oneshot", ALLREDUCE);
    for (struct plan *plan = plans; plan < plans + RANKS; plan++) {
        cr_assert_eq(plan->steps[0].lending, LEND_OUT_OF_PLACE);
        plan->steps[0].lending = LEND_ALWAYS;
    }
    expect_flaw("ends with a wrong block");
}

Test(damage, landing_a_partial_result_in_a_peers_output_is_found)
{
    start_with("oneshot", ALLREDUCE);
    for (struct plan *plan = plans; plan < plans + RANKS; plan++)
        plan->steps[0].may_push = true;
    expect_flaw("ends with a wrong block");
}

Test(damage, a_result_finished_too_early_is_found)
{
    start_with("ring", ALLREDUCE);
    cr_assert_not(first_fold(1)->final);
    first_fold(1)->final = true;
    expect_flaw("ends with a wrong block");
}

Test(damage, a_result_never_finished_is_found)
{
    start_with("mesh", REDUCESCATTER);
    cr_assert(first_fold(1)->final);
    first_fold(1)->final = false;
    expect_flaw("position 1 ends with a wrong block 1");
}

Test(damage, sending_the_wrong_block_is_found)
{
    start_with("ring", REDUCESCATTER);
    plans[1].runs[0].block++;
    expect_flaw("position 0 ends with a wrong block 0");
}

Test(damage, reading_a_block_before_it_is_written_is_found)
{
    start_with("ring", ALLREDUCE);
    plans[1].runs[0].source = OUTPUT;
    expect_flaw("step 0 of position 1 reads block 0 before it is written");
}

/* Both ends agree, so only the precision suffers. */
static void send_partial_results_as(enum form form)
{
    for (struct plan *plan = plans; plan < plans + RANKS; plan++) {
        for (struct step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
            step->takes = step->takes == FORM_PARTIAL ? form : step->takes;
            step->gives = step->gives == FORM_PARTIAL ? form : step->gives;
        }
    }
}

Test(damage, rounding_at_every_hop_is_found)
{
    start_on_hosts("ring", ALLREDUCE, 2);
    send_partial_results_as(FORM_HOST_SUM);
    expect_flaw("an input rounded 3 times, over the limit of 2");
}

Test(damage, rounding_twice_within_one_host_is_found)
{
    start_with("ring", REDUCESCATTER);
    plans[0].steps[1].gives = FORM_HOST_SUM;
    plans[1].steps[2].takes = FORM_HOST_SUM;
    expect_flaw("an input rounded 2 times, over the limit of 1");
}

Test(damage, rounding_the_sum_of_several_hosts_before_the_end_is_found)
{
    start_on_hosts("ring", REDUCESCATTER, RANKS);
    plans[0].steps[1].gives = FORM_HOST_SUM;
    plans[1].steps[2].takes = FORM_HOST_SUM;
    expect_flaw("came from several hosts");
}

Test(damage, a_partial_result_without_room_for_its_range_is_found)
{
    start_on_hosts("ring", REDUCESCATTER, 2);
    plans[1].steps[1].gives = FORM_INPUT;
    plans[2].steps[2].takes = FORM_INPUT;
    expect_flaw("was folded and then sent as an input");
}

Test(damage, ends_that_disagree_on_a_form_are_found)
{
    start_with("ring", ALLREDUCE);
    first_fold(1)->takes = FORM_PARTIAL;
    expect_flaw("was read in another form than it was written");
}

Test(damage, a_form_too_wide_for_the_slices_is_found)
{
    start_with("ring", ALLREDUCE);
    for (struct plan *plan = plans; plan < plans + RANKS; plan++)
        plan->widest = FORM_INPUT;
    expect_flaw("sends a wider form than its slices allow for");
}

Test(damage, ranks_that_would_slice_differently_are_found)
{
    start_with("ring", ALLREDUCE);
    plans[3].width++;
    expect_flaw("position 3 would cut other slices");
}

/* Every rank sends all its blocks before it reads any. */
Test(damage, a_pool_too_small_for_what_is_sent_before_anything_is_read_is_a_deadlock)
{
    start_with("pairwise", ALLTOALL);
    for (struct plan *plan = plans; plan < plans + RANKS; plan++)
        plan->staged = RANKS - 1;
    assert_ok(checker_check(plans, false));
    for (struct plan *plan = plans; plan < plans + RANKS; plan++)
        plan->staged = 1;
    expect_flaw("deadlock: position 0 is stuck at step 1");
}

Test(damage, messages_between_hosts_take_no_room_in_a_pool)
{
    start_on_hosts("pairwise", ALLTOALL, RANKS);
    for (struct plan *plan = plans; plan < plans + RANKS; plan++)
        plan->staged = 1;
    assert_ok(checker_check(plans, false));
}

Test(damage, ranks_that_count_on_different_room_in_their_pools_are_found)
{
    start_with("pairwise", ALLTOALL);
    plans[2].staged++;
    expect_flaw("position 2 would cut other slices");
}

Test(damage, an_exact_message_between_hosts_is_found_in_a_plan_that_compresses)
{
    job = job_even(RANKS, RANKS);
    plans = plans_of("hierarchical", (struct plan_key){ALLREDUCE, &job.layout, .compresses = true});
    assert_ok(checker_check(plans, false));
    plans[0].steps[0].gives = FORM_INPUT;
    expect_flaw("compresses other messages than those that it should");
}

Test(damage, a_sum_that_is_compressed_at_every_hop_is_found)
{
    start_on_hosts("ring", REDUCE, RANKS);
    for (struct plan *plan = plans; plan < plans + RANKS; plan++) {
        plan->key.compresses = true;
        plan->steps->takes = plan->steps->gives = FORM_COMPRESSED;
    }
    expect_flaw("compressed more than twice");
}
