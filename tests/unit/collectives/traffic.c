/* The bytes that the chosen plans send between hosts. */
#include "collectives/select/selector.h"
#include "collectives/verify/walk.h"
#include "fixtures.h"

TestSuite(traffic, .timeout = 120);

static double blocks_sent_abroad(const struct plan *plan, const struct machine *machine)
{
    const int *host_of = plan->key.layout->levels[LEVEL_HOST].unit_of;
    double blocks = 0;

    for (const struct step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        for (int i = 0; i < step->recipient_count; i++)
            if (host_of[step_recipients(plan, step)[i]] != host_of[plan->key.self])
                blocks += step_width(plan, step) * machine->growth[step_result_form(step)];
    return blocks;
}

/* What the busiest host sends, over the least that it could. */
static double excess_of(enum collective collective, uint64_t bytes, int hosts, int local,
                        double crowding)
{
    int size = hosts * local;
    struct job job = job_even(size, hosts);
    struct transport_shape shape = transport_shape(size, local);
    struct selector selector = {0};
    int64_t count = (int64_t)bytes / 2 / (collective == ALLREDUCE ? 1 : size);
    struct call call = call_make(collective, count, HCCL_DATA_TYPE_BFP16, HCCL_REDUCE_SUM, 0);
    struct formats formats = formats_of_call(&call);
    double sent[LARGEST_JOB] = {0}, most = 0;

    selector_fit(&selector, &job.layout, &shape, crowding);
    struct machine machine = machine_for_formats(&selector.machine, &formats);
    struct plan *plans =
        plans_of(selector_choose_for_call(&selector, &call)->name,
                 (struct plan_key){collective, &job.layout, .narrow_host_sums = true});
    for (int vrank = 0; vrank < size; vrank++) {
        sent[vrank / local] += blocks_sent_abroad(&plans[vrank], &machine) / plans->blocks;
        most = MAX(most, sent[vrank / local]);
    }
    walk_free_plans(plans, size);
    layout_free(&job.layout);
    return most / ((collective == ALLREDUCE ? 2.0 : 1.0) * (hosts - 1) / hosts);
}

Test(traffic, a_large_bfp16_allreduce_sends_about_the_least_out_of_up_to_16_hosts)
{
    for (int hosts = 2; hosts <= 16; hosts++)
        for (int local = 1; local <= 16 && hosts * local <= LARGEST_JOB; local++)
            for (uint64_t bytes = MIB; bytes <= 1024 * MIB; bytes *= 4)
                cr_expect_leq(excess_of(ALLREDUCE, bytes, hosts, local, 1), 1.04,
                              "%zu bytes on %d hosts of %d ranks: %g", (size_t)bytes, hosts, local,
                              excess_of(ALLREDUCE, bytes, hosts, local, 1));
}

Test(traffic, so_it_does_where_ranks_share_cores)
{
    for (int hosts = 2; hosts <= 4; hosts++)
        for (int local = 4; local <= 16; local += 4)
            cr_expect_leq(excess_of(ALLREDUCE, MIB, hosts, local, hosts * local / 2.0), 1.04,
                          "%d hosts of %d ranks", hosts, local);
}

Test(traffic, a_large_bfp16_reducescatter_sends_about_the_least_out_of_up_to_16_hosts)
{
    for (int hosts = 2; hosts <= 16; hosts++)
        for (int local = 1; local <= 4; local++)
            cr_expect_leq(excess_of(REDUCESCATTER, 64 * MIB, hosts, local, 1), 1.07,
                          "%d hosts of %d ranks", hosts, local);
}
