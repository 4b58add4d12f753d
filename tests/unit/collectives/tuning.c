#include "collectives/select/tuning.h"

#include "fixtures.h"

TestSuite(tuning, .timeout = 60);

#define HEAD "lccl-tuning 1\nshape ranks=2\n"

static struct tuning tuning;

static int read_bytes(const char *bytes, size_t length)
{
    FILE *file = fmemopen((void *)bytes, length, "r");

    cr_assert(file);
    int code = tuning_read(file, "mine.txt", &tuning);
    fclose(file);
    return code;
}

static uint64_t fingerprint_of(const char *text)
{
    assert_ok(read_bytes(text, strlen(text)));
    return tuning_fingerprint(&tuning);
}

static void expect_refusal(const char *text, const char *words)
{
    expect_failure(read_bytes(text, strlen(text)), LCAL_ERROR_PARA_CHECK_FAIL, words);
}

static void expect_rule(enum collective collective, uint64_t bytes, const char *name)
{
    cr_expect_eq(tuning_find(&tuning, collective, bytes), algorithm_named(name),
                 "%zu bytes do not get %s", (size_t)bytes, name);
}

Test(tuning, a_file_of_version_1_always_opens_and_each_rule_holds_up_to_the_next)
{
    assert_ok(tuning_load(TUNING_FILES "/version_1.txt", &tuning));
    cr_expect_str_eq(tuning.shape, "ranks=8 hosts=1 groups=1 backend=window");
    expect_rule(ALLREDUCE, 0, "oneshot");
    expect_rule(ALLREDUCE, 4095, "oneshot");
    expect_rule(ALLREDUCE, 4096, "mesh");
    expect_rule(ALLREDUCE, 2147483647, "tree");
    expect_rule(ALLREDUCE, 2147483648, "auto");
    expect_rule(ALLGATHER, 1023, "auto");
    expect_rule(ALLGATHER, 1024, "ring");
    expect_rule(REDUCESCATTER, UINT64_MAX, "circulant");
    expect_rule(BROADCAST, 65536, "tree");
}

Test(tuning, the_ways_that_people_and_editors_write_a_file_change_nothing)
{
    const char *forms[] = {
        "lccl-tuning 1\r\nshape ranks=2\r\nallreduce 0 ring\r\nallreduce 4K mesh\r\n",
        "lccl-tuning 1\rshape ranks=2\rallreduce 0 ring\rallreduce 4K mesh\r",
        "\xef\xbb\xbflccl-tuning 1\nshape ranks=2\nallreduce 0 ring\nallreduce 4K mesh",
        "\n# mine\n lccl-tuning\t1 \n\nshape  ranks=2#why\nallreduce 0 ring\nallreduce 4K mesh\n\n",
        "LCCL-Tuning 1\nShape Ranks=2\nAllReduce 0 RING\nallreduce 4k Mesh\n",
        "lccl-tuning 1\nshape ranks=2\nallreduce 4096 mesh\nallreduce 0 ring\n",
        "lccl-tuning 1\nshape ranks=2\nallreduce 0B ring\nallreduce 4KiB mesh\n",
    };
    uint64_t plain = fingerprint_of(HEAD "allreduce 0 ring\nallreduce 4K mesh\n");

    for (int i = 0; i < COUNT_OF(forms); i++)
        cr_expect_eq(fingerprint_of(forms[i]), plain, "%s", forms[i]);
}

Test(tuning, files_that_differ_in_meaning_differ_in_fingerprint)
{
    uint64_t plain = fingerprint_of(HEAD "allreduce 0 ring");

    cr_expect_neq(fingerprint_of(HEAD "allreduce 1 ring"), plain);
    cr_expect_neq(fingerprint_of(HEAD "allreduce 0 mesh"), plain);
    cr_expect_neq(fingerprint_of(HEAD "allgather 0 ring"), plain);
    cr_expect_neq(fingerprint_of("lccl-tuning 1\nshape ranks=3\nallreduce 0 ring"), plain);
    assert_ok(tuning_load("", &tuning));
    cr_expect_eq(tuning_fingerprint(&tuning), 0);
}

Test(tuning, a_mistake_is_reported_with_its_file_and_line)
{
    expect_refusal("hello", "'mine.txt', line 1: a tuning file starts with 'lccl-tuning 1'");
    expect_refusal("#\nlccl-tuning 2", "line 2: format 2 needs a newer LCCL");
    expect_refusal("lccl-tuning 1\nallreduce 0 ring", "line 2: the job's shape must come before");
    expect_refusal(HEAD "\r\nallreduce ring\r\n", "line 4: a rule has three words");
    expect_refusal(HEAD "allsum 0 ring", "line 3: 'allsum' is not a collective");
    expect_refusal(HEAD "allreduce 0 rng", "line 3: 'rng' is not an algorithm of allreduce");
    expect_refusal(HEAD "broadcast 0 doubling", "'doubling' is not an algorithm of broadcast");
    expect_refusal(HEAD "allreduce 1K ring\nallreduce 1024 mesh", "line 4: allreduce already has");
}

Test(tuning, a_size_that_could_be_misread_is_refused)
{
    const char *sizes[] = {"-1", "1.5K", "1,024", "1e3",         "0x10",
                           "K",  "4T",   "4KB",   "9999999999G", "99999999999999999999"};
    char text[128];

    for (int i = 0; i < COUNT_OF(sizes); i++) {
        snprintf(text, sizeof(text), HEAD "allreduce %s ring", sizes[i]);
        expect_refusal(text, "is not a size");
    }
}

Test(tuning, a_file_that_is_missing_unfinished_or_not_text_is_refused)
{
    expect_failure(tuning_load(TUNING_FILES "/absent", &tuning), LCAL_ERROR_PARA_CHECK_FAIL,
                   "No such file");
    expect_failure(tuning_load(TUNING_FILES, &tuning), LCAL_ERROR_PARA_CHECK_FAIL, "cannot read");
    expect_refusal("\n", "lacks its 'lccl-tuning 1' line");
    expect_refusal("lccl-tuning 1\n", "lacks its shape line; write it with --write-tuning");
    expect_failure(read_bytes("\xff\xfel\0c\0", 6), LCAL_ERROR_PARA_CHECK_FAIL, "not UTF-8 text");
}

Test(tuning, a_file_past_the_limits_is_refused)
{
    static char text[64 * KIB + 2];
    int length = sprintf(text, HEAD);

    for (int rule = 0; rule <= MAX_TUNING_RULES; rule++)
        length += sprintf(text + length, "allreduce %d ring\n", rule);
    expect_refusal(text, "line 67: allreduce has more than 64 rules");
    memset(text, '\n', sizeof(text) - 1);
    expect_refusal(text, "over the limit of 64 KiB");
}
