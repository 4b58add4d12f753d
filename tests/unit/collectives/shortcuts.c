/* The shortcuts that make large proofs quick must hide nothing. */
#include "collectives/verify/checker.h"
#include "collectives/verify/walk.h"
#include "unit/collectives/fixtures.h"

TestSuite(shortcuts, .timeout = 120);

Test(shortcuts, flaws_are_found_in_a_job_that_is_walked_in_parts_and_on_two_threads)
{
    enum { RANKS = 200 };
    struct place places[RANKS] = {0};
    struct layout layout;

    assert_ok(layout_build(places, RANKS, &layout));
    struct plan *plans = plans_of("ring", (struct plan_key){ALLREDUCE, &layout});
    assert_ok(checker_check(plans, false));
    plans[150].step_count -= 4;
    expect_failure(checker_check(plans, false), LCAL_ERROR_INTERNAL, "deadlock");
    walk_free_plans(plans, RANKS);

    plans = plans_of("oneshot", (struct plan_key){ALLREDUCE, &layout});
    for (int vrank = 0; vrank < RANKS; vrank++)
        plans[vrank].steps[0].lending = LEND_ALWAYS; /* a flaw only in place */
    expect_failure(checker_check(plans, false), LCAL_ERROR_INTERNAL, "wrong block");
    walk_free_plans(plans, RANKS);
    layout_free(&layout);
}

Test(shortcuts, only_the_trees_variants_are_told_apart)
{
    struct job job = job_even(8, 2);

    for (int tree = 0; tree < 2; tree++) {
        const char *name = tree ? "tree" : "ring";
        struct plan *plans = plans_of(name, (struct plan_key){ALLREDUCE, &job.layout});
        bool same;

        assert_ok(walk_compare_plans(algorithm_named(name),
                                     &(struct plan_key){ALLREDUCE, &job.layout, .variant = 1},
                                     plans, &same));
        cr_expect_eq(same, !tree);
        walk_free_plans(plans, 8);
    }
    layout_free(&job.layout);
}

/* lccl-info verify relies on this. */
Test(shortcuts, alltoallv_has_the_plans_of_alltoall)
{
    struct job job = job_uneven(LARGEST_JOB, 1);
    struct plan *plans = plans_of("mesh", (struct plan_key){ALLTOALL, &job.layout});
    bool same;

    assert_ok(walk_compare_plans(algorithm_named("mesh"),
                                 &(struct plan_key){ALLTOALLV, &job.layout}, plans, &same));
    cr_expect(same);
    walk_free_plans(plans, LARGEST_JOB);
    layout_free(&job.layout);
}
