/* lccl-info, run as a user would. */
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "support/shell.h"

SHELL_SUITE(info);

#define TWO_PACKAGES "LCCL_TOPO='synthetic:pack:2 numa:1 l3:2 core:2 pu:1' "

static void expect_says(int status, const char *command, const char *words)
{
    const char *output = shell_run(status, "%s", command);

    assert_says(output, words);
}

static void expect_json(const char *command, const char *key, const char *wanted)
{
    json_t *report = json_loads(shell_run(0, "%s --json", command), 0, NULL);
    json_t *value = json_loads(wanted, JSON_DECODE_ANY, NULL);

    cr_expect(json_equal(json_object_get(report, key), value), "%s: %s is %s", command, key,
              json_dumps(json_object_get(report, key), JSON_ENCODE_ANY));
    json_decref(report);
    json_decref(value);
}

Test(info, the_summary_names_the_interface_and_backend)
{
    expect_json("lccl-info", "interface", "\"lo\"");
    expect_says(0, "lccl-info --ranks 4 --ranks-per-host 2", "4 ranks on 2 hosts, mixed backend");
    expect_says(0, "LCCL_BACKEND=fabric lccl-info", "1 host, fabric backend");
}

Test(info, the_summary_says_what_would_hurt)
{
    expect_says(1, "LCCL_TIMEOUT=soon lccl-info", "Error: LCCL_TIMEOUT is 'soon'");
    expect_says(1, "LCCL_ALGO=fast lccl-info", "Error: in LCCL_ALGO");
    expect_says(1, "LCCL_BACKEND=window lccl-info --ranks 4 --ranks-per-host 2", "several hosts");
    expect_says(0, "ulimit -n 100; lccl-info", "only 100 descriptors");
    expect_says(1, "ulimit -n 200; lccl-info --ranks 256", "descriptors for 256 ranks");
    expect_says(0, "lccl-info --ranks 4 --cores 2", "4 ranks would take turns on 2 CPUs");
}

Test(info, env_shows_values_even_bad_ones_but_not_the_secret)
{
    const char *output = shell_run(
        0, "export LCCL_TIMEOUT=soon LCCL_SECRET=sesame; lccl-info env; lccl-info env --json");

    assert_says(output, "LCCL_TIMEOUT=soon\n");
    assert_says(output, "\"value\": \"soon\"");
    cr_expect_null(strstr(output, "sesame"));
}

Test(info, bad_flags_are_refused_by_name)
{
    const char *cases[][2] = {
        {"dance", "'dance' is not a command"},
        {"topo --colour", "'--colour' is not a flag"},
        {"topo --ranks", "'--ranks' needs a value"},
        {"topo --ranks 4097", "from 1 to 4096"},
        {"topo --ranks 300", "give --ranks-per-host"},
        {"plan --svg x", "--svg does not apply to plan"},
        {"plan --type float", "--type: 'float' is not a type"},
        {"plan --op mean", "--op: 'mean' is not an operator"},
        {"plan --type fp16 --op band", "FP16 cannot be reduced with BAND"},
        {"plan --rank 8", "no rank 8 among 8"},
        {"plan --size 4KB", "--size: '4KB' is not a size"},
        {"plan --collective broadcast --algorithm doubling", "not an algorithm of broadcast"},
        {"simulate --latency 5", "--latency: '5' is not a time"},
        {"simulate --bandwidth 0GB", "is not a rate"},
        {"simulate --hosts 2 --ranks 16", "give --ranks-per-host instead"},
        {"simulate --hosts 1000", "over the limit of 4096"},
    };

    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *output = shell_run(2, "lccl-info %s", cases[i][0]);

        assert_says(output, cases[i][1]);
    }
}

Test(info, the_ring_keeps_ranks_that_share_a_cache_together)
{
    expect_json(TWO_PACKAGES "lccl-info topo --ranks 10", "ring", "[0,1,8,9,2,3,4,5,6,7]");
    expect_says(0, TWO_PACKAGES "lccl-info topo",
                "package 1: ranks 4-7\n    NUMA node 1: ranks 4-7\n      cache 2: ranks 4-5\n");
}

Test(info, every_pair_of_ranks_is_counted_under_one_kind_of_link)
{
    expect_json("LCCL_TOPO=flat lccl-info topo --ranks 7 --ranks-per-host 4", "links",
                "[{\"transport\":\"window\",\"within\":\"host\",\"pairs\":9,\"ring_hops\":5},"
                "{\"transport\":\"fabric\",\"within\":\"job\",\"pairs\":12,\"ring_hops\":2}]");
}

Test(info, the_picture_has_every_rank_once)
{
    expect_says(0,
                TWO_PACKAGES
                "lccl-info topo --ranks 192 --ranks-per-host 8 --svg a.svg >/dev/null && "
                "grep -o '>[0-9][0-9]*</text>' a.svg | sort | uniq -u | wc -l",
                "192\n");
    expect_says(1, "lccl-info topo --svg missing/a.svg", "cannot create 'missing/a.svg'");
}

Test(info, a_files_name_stays_text_in_the_picture_and_in_json)
{
    shell_run(0, "cp " MACHINE " '<b>&\xff\033é'");
    expect_says(0, "LCCL_TOPO='xml:<b>&\xff\033é' lccl-info topo --svg a.svg && cat a.svg",
                ">Topology: xml:&#60;b&#62;&#38;??é</text>");
    expect_json("LCCL_TOPO='xml:<b>&\xff\033é' lccl-info topo", "topology", "\"xml:<b>&??é\"");
}

Test(info, plan_names_the_algorithm_and_slices_that_a_real_job_logs)
{
    const char *sizes[] = {"8", "4K", "3M"};
    /* Unlike nproc, this heeds a container's CPU quota, as a job does. */
    long cores = strtol(shell_run(0, "lccl-info | sed -n 's/^CPUs: //p'"), NULL, 10);

    for (int i = 0; i < COUNT_OF(sizes); i++) {
        const char *output = shell_run(
            0, "LCCL_TOPO=flat lccl-info plan --ranks 3 --cores %ld --size %s", cores, sizes[i]);
        char name[32];
        char slices[16];
        char wanted[96];

        cr_assert_eq(sscanf(strstr(output, "With "), "With %31[a-z]: %15s", name, slices), 2);
        snprintf(wanted, sizeof(wanted), "FP32, SUM: algorithm %s, %s slices", name, slices);
        output = shell_run(
            0, "LCCL_TOPO=flat LCCL_DEBUG=info all_reduce_perf -t 3 --sizes %s" BRIEFLY, sizes[i]);
        assert_says(output, wanted);
    }
}

Test(info, plan_simulate_and_verify_know_of_compression)
{
#define COMPRESSED "LCCL_COMPRESS=int8 LCCL_LINK_SPEED=1 lccl-info "
    expect_says(0, COMPRESSED "plan --ranks 2 --ranks-per-host 1 --size 16M",
                "Compressed to int8 at 1 Gbit/s: 3.7");
    expect_says(0, COMPRESSED "plan --ranks 2 --ranks-per-host 1",
                "send to rank 1 as INT8 with a scale");
    expect_says(0, COMPRESSED "plan --ranks 2 --ranks-per-host 1 --size 65532",
                "stays exact: it is under 64 KiB");
    expect_says(0, COMPRESSED "simulate --hosts 2 --ranks-per-host 1 --sizes 16M",
                " ms  chosen, compressed to int8");
    expect_says(0, COMPRESSED "verify --ranks 7 --ranks-per-host 3", " 0 flawed");
}

Test(info, plan_shows_the_format_of_each_delivery)
{
    expect_says(0, "lccl-info plan --ranks 4 --type fp16 --algorithm ring",
                "fold rank 3 as FP32, own; send to rank 1 as FP32");
    expect_says(
        0, "LCCL_TOPO=flat lccl-info plan --ranks 4 --ranks-per-host 2 --type bfp16 --size 64M",
        "send to rank 2 as BFP16 with a range bit");
    expect_says(0, "lccl-info plan --type int64 --op avg", "INT128, 16 bytes");
}

Test(info, plan_counts_the_work_and_the_bytes_between_numa_nodes)
{
    const char *ring = TWO_PACKAGES "lccl-info plan --ranks 8 --size 8K --algorithm ring";

    expect_json(ring, "counts",
                "{\"messages\":{\"most\":28.0,\"mean\":28.0},"
                "\"copies_per_byte\":{\"most\":2.75,\"mean\":2.75},"
                "\"cache_lines\":{\"most\":252.0,\"mean\":252.0}}");
    expect_json(ring, "numa", "{\"nodes\":2,\"bytes\":28672.0,\"least_bytes\":16384.0}");
    expect_says(0, ring, "Between 2 NUMA nodes: 28 KiB; the least possible is 16 KiB");
    expect_says(0, TWO_PACKAGES "lccl-info plan --ranks 5 --size 5K --collective gather --root 4",
                "the least possible is 4 KiB");
}

Test(info, plan_obeys_the_settings_and_says_which_one_chose)
{
    expect_says(0, "LCCL_ALGO=ring lccl-info plan --ranks 4 --rank 2",
                "1  fold rank 1, own; send to rank 3 (block 0 from input)");
    expect_json("LCCL_ALGO=tree lccl-info plan", "chosen_by", "\"LCCL_ALGO\"");
    expect_says(0, "LCCL_DETERMINISTIC=1 lccl-info plan | grep ^ring", "ruled out");
}

Test(info, verify_proves_what_could_be_chosen_even_at_one_size_alone)
{
    shell_run(0, "printf 'lccl-tuning 1\\nshape ranks=8 hosts=1 groups=1 backend=window\\n"
                 "allreduce 0 mesh\\nallreduce 100000 tree\\nallreduce 100004 mesh\\n' >tuning");
    expect_json("LCCL_TOPO=flat LCCL_TUNING_FILE=tuning lccl-info verify --collective allreduce",
                "proofs",
                "[{\"collective\":\"allreduce\",\"algorithm\":\"mesh\",\"chosen_bytes\":[0,"
                "1099511627776],\"flaw\":null},"
                "{\"collective\":\"allreduce\",\"algorithm\":\"tree\",\"chosen_bytes\":[100000,"
                "100000],\"flaw\":null}]");
    expect_says(
        0, "LCCL_ALGO=ring lccl-info verify --collective allreduce --algorithm tree | grep tree",
        "never");
}

Test(info, every_algorithm_is_proved_on_a_job_of_200_ranks)
{
    expect_says(0, TWO_PACKAGES "lccl-info verify --ranks 200 --ranks-per-host 24 --algorithm all",
                " proved, 0 flawed");
}

Test(info, simulate_labels_its_figures_and_takes_the_given_network)
{
    expect_says(0,
                "lccl-info simulate --ranks-per-host 1 --hosts 8 --sizes 8 --algorithm doubling "
                "--latency 2s",
                " 6 s");
    expect_says(0,
                "lccl-info simulate --ranks-per-host 1 --hosts 2 --sizes 1M --collective broadcast "
                "--bandwidth 8Mbit",
                " 1.05 s");
    expect_says(0, "lccl-info simulate --latency '7 us' --bandwidth '25 Gbit/s'",
                "latency 7 us, overhead 3 us, bandwidth 25 Gbit/s");
    expect_says(0, "lccl-info simulate", "Simulated time");
    expect_says(0, "lccl-info simulate --json", "\"simulated_seconds\"");
}

Test(info, every_collective_can_be_planned_and_simulated_from_one_rank_up)
{
    expect_says(0,
                "for c in $(lccl-info --help | sed -n '/^Collectives/,/^Algorithms/s/^  //p'); do "
                "for n in 1 5; do "
                "lccl-info plan --collective $c --ranks $n --size 0 >/dev/null && "
                "lccl-info simulate --collective $c --ranks $n --ranks-per-host 2 --algorithm all "
                "--sizes 0,1M >/dev/null || exit; done; echo $c; done",
                "alltoallv");
}
