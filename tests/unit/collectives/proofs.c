#include "collectives/algorithms/phases.h"
#include "collectives/verify/checker.h"
#include "fixtures.h"

TestSuite(proofs, .timeout = 600);

static void prove_collective(const struct algorithm *algorithm, struct plan_key key, int first_root,
                             int roots)
{
    bool rooted = collective_traits[key.collective].rooted;

    for (int turn = 0; turn < (rooted ? 2 * roots : 2); turn++) {
        key.root = rooted ? first_root + turn / 2 : 0;
        key.variant = turn % 2;
        if (checker_prove(algorithm, &key) != 0)
            cr_assert_fail("%s %s, %d ranks on %d hosts, root %d, variant %d: %s", algorithm->name,
                           collective_traits[key.collective].name, key.layout->size,
                           key.layout->levels[LEVEL_HOST].units, key.root, key.variant,
                           error_text());
    }
}

static void prove_all(struct job job, int first_root, int roots)
{
    for (int i = 0; i < ALGORITHM_COUNT; i++)
        for (enum collective collective = 0; collective < COLLECTIVE_COUNT; collective++)
            if (algorithms[i]->write[collective])
                prove_collective(algorithms[i], (struct plan_key){collective, &job.layout},
                                 first_root, roots);
    for (enum collective collective = 0; collective < COLLECTIVE_COUNT; collective++) {
        if (!hierarchical_algorithm.write[collective] || !collective_traits[collective].reduces)
            continue;
        prove_collective(&hierarchical_algorithm,
                         (struct plan_key){collective, &job.layout, .narrow_host_sums = true}, 0,
                         1);
        if (job.layout.levels[LEVEL_HOST].units > 1)
            prove_collective(&hierarchical_algorithm,
                             (struct plan_key){collective, &job.layout, .compresses = true},
                             first_root, roots);
    }
    layout_free(&job.layout);
}

Test(proofs, every_algorithm_is_right_for_1_to_64_ranks_and_every_root)
{
    for (int size = 1; size <= LARGEST_JOB; size++)
        prove_all(job_even(size, 1), 0, size);
}

Test(proofs, every_algorithm_is_right_on_uneven_shuffled_machines)
{
    for (int size = 1; size <= LARGEST_JOB; size++) {
        int roots = size <= 24 ? size : 2; /* the cost grows with the cube of the size */

        prove_all(job_uneven(size, 0), (size - roots) / 2, roots);
    }
}

/* Lone ranks and teams of one, the hard cases for tiers, are commonest in small jobs. */
Test(proofs, every_algorithm_is_right_on_many_small_uneven_machines)
{
    for (unsigned seed = 1; seed <= 20; seed++)
        for (int size = 2; size <= 16; size++)
            prove_all(job_uneven(size, seed), (int)seed % size, 1);
}

Test(proofs, every_algorithm_is_right_with_one_rank_on_each_host)
{
    for (int size = 2; size <= 16; size++)
        prove_all(job_even(size, size), 0, size);
}

Test(proofs, every_algorithm_is_right_with_two_ranks_on_each_host)
{
    for (int hosts = 2; hosts <= 20; hosts++)
        prove_all(job_even(2 * hosts, hosts), hosts, 1);
}

/* These are the algorithms that large hosts rely on. */
static void prove_for_many_ranks(struct job job)
{
    const struct algorithm *const scalable[] = {&hierarchical_algorithm, &leaders_algorithm,
                                                &pairwise_algorithm};

    for (int i = 0; i < COUNT_OF(scalable); i++)
        for (enum collective collective = 0; collective < COLLECTIVE_COUNT; collective++)
            if (scalable[i]->write[collective])
                prove_collective(scalable[i], (struct plan_key){collective, &job.layout},
                                 job.layout.size * 5 / 7, 1);
    layout_free(&job.layout);
}

Test(proofs, the_algorithms_for_many_ranks_are_right_with_65_to_256_on_a_host)
{
    const int sizes[] = {65, 71, 72, 73, 100, 127, 128, 129, 192, 255, 256};

    for (int i = 0; i < COUNT_OF(sizes); i++)
        prove_for_many_ranks(job_even(sizes[i], 1));
    prove_for_many_ranks(job_even(129, 2));
    prove_for_many_ranks(job_even(200, 3));
}

static void prove_on_machine(const char *setting, int cores)
{
    prove_for_many_ranks(job_on_machine(setting, cores));
    prove_for_many_ranks(job_on_machine(setting, cores / 2 + 1));
}

Test(proofs, the_algorithms_for_many_ranks_are_right_on_full_and_partly_filled_machines)
{
    for_each_machine(prove_on_machine);
}

Test(proofs, ring_mesh_and_tree_each_have_the_four_main_collectives)
{
    const char *names[] = {"ring", "mesh", "tree"};
    const enum collective four[] = {ALLREDUCE, ALLGATHER, REDUCESCATTER, BROADCAST};

    for (int i = 0; i < COUNT_OF(names); i++)
        for (int j = 0; j < COUNT_OF(four); j++)
            cr_expect(algorithm_named(names[i])->write[four[j]], "%s lacks %s", names[i],
                      collective_traits[four[j]].name);
}
