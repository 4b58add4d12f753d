/* Reduce, Gather, Scatter, AlltoAll and the V calls. To the reference they are all one thing: each
 * rank has a block for each rank, perhaps empty, and blocks that land in one place are summed. */
#include <criterion/criterion.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/buffer.h"
#include "support/job.h"

TestSuite(rooted_and_uneven, .timeout = 120);

#define TYPE HCCL_DATA_TYPE_UINT32

enum { MAX_RANKS = 8, GAP = 3, JUNK = 0x5a };

enum kind { REDUCE, GATHER, SCATTER, ALLTOALL, ALLTOALLV, ALLGATHERV, REDUCESCATTERV, KINDS };

static const struct {
    const char *name;
    bool sends_many, receives_many; /* the buffer has a block for each rank */
} kinds[] = {
    {"reduce", false, false},        {"gather", false, true},   {"scatter", true, false},
    {"alltoall", true, true},        {"alltoallv", true, true}, {"allgatherv", false, true},
    {"reducescatterv", true, false},
};

struct exchange {
    enum kind kind;
    int64_t count;
    int root;
    bool in_place;
    int turn; /* varies the values, the lengths and the memory */
    int rank, size;
};

struct side {
    int64_t counts[MAX_RANKS], starts[MAX_RANKS];
    int64_t total;
    struct checked_buffer buffer;
    uint32_t *data;
};

static int64_t length(const struct exchange *exchange, int from, int to)
{
    int64_t count = exchange->count;
    int64_t uneven[] = {count, 0, count / 3, count + 5, count > 0};

    if (exchange->kind >= ALLTOALLV)
        return uneven[(exchange->turn + (exchange->kind == REDUCESCATTERV ? 0 : 2 * from) +
                       (exchange->kind == ALLGATHERV ? 0 : to)) %
                      5];
    if (exchange->kind == ALLTOALL)
        return count;
    return (exchange->kind == SCATTER ? from : to) == exchange->root ? count : 0;
}

static uint32_t value(const struct exchange *exchange, int from, int to, int64_t index)
{
    uint32_t block = (exchange->turn * MAX_RANKS + from) * MAX_RANKS +
                     (kinds[exchange->kind].sends_many ? to : 0);

    return (block * 2654435761U) ^ ((uint32_t)index * 40503U);
}

/* On odd turns the blocks of a V call are in reverse order, with gaps. */
static struct side lay_out(const struct exchange *exchange, bool sends)
{
    bool many = sends ? kinds[exchange->kind].sends_many : kinds[exchange->kind].receives_many;
    bool scattered = exchange->kind >= ALLTOALLV && exchange->turn % 2;
    struct side side = {0};

    for (int i = 0; i < exchange->size; i++) {
        int peer = scattered ? exchange->size - 1 - i : i;
        int64_t count =
            sends ? length(exchange, exchange->rank, peer) : length(exchange, peer, exchange->rank);

        side.counts[peer] = count;
        side.starts[peer] = many ? side.total + (scattered ? GAP : 0) : 0;
        if (side.starts[peer] + count > side.total)
            side.total = side.starts[peer] + count;
    }
    return side;
}

static void allocate(struct side *side, bool device)
{
    side->buffer = buffer_make(device ? MEMORY_DEVICE : MEMORY_MALLOC, side->total * 4, 0);
    side->data = side->total ? (uint32_t *)side->buffer.data : NULL;
}

static int call(const struct exchange *x, const struct side *in, const struct side *out,
                LcalCommPtr comm, aclrtStream stream)
{
    switch (x->kind) {
    case REDUCE:
        return LcclReduce(in->data, out->data, x->count, TYPE, HCCL_REDUCE_SUM, x->root, comm,
                          stream);
    case GATHER:
        return LcclGather(in->data, out->data, x->count, TYPE, x->root, comm, stream);
    case SCATTER:
        return LcclScatter(in->data, out->data, x->count, TYPE, x->root, comm, stream);
    case ALLTOALL:
        return LcclAlltoAll(in->data, out->data, x->count, TYPE, comm, stream);
    case ALLTOALLV:
        return LcclAlltoAllV(in->data, in->counts, in->starts, out->data, out->counts, out->starts,
                             TYPE, comm, stream);
    case ALLGATHERV:
        return LcclAllGatherV(in->data, in->total, out->data, out->counts, out->starts, TYPE, comm,
                              stream);
    default:
        return LcclReduceScatterV(in->data, in->counts, in->starts, out->data, out->total, TYPE,
                                  HCCL_REDUCE_SUM, comm, stream);
    }
}

static void write_input(const struct exchange *exchange, const struct side *in, uint32_t *data)
{
    for (int to = 0; data && to < exchange->size; to++)
        for (int64_t i = 0; i < in->counts[to]; i++)
            data[in->starts[to] + i] = value(exchange, exchange->rank, to, i);
}

static void write_output(const struct exchange *exchange, const struct side *out, uint32_t *data)
{
    for (int from = 0; from < exchange->size; from++)
        memset(data + out->starts[from], 0, out->counts[from] * 4);
    for (int from = 0; from < exchange->size; from++)
        for (int64_t i = 0; i < out->counts[from]; i++)
            data[out->starts[from] + i] += value(exchange, from, exchange->rank, i);
}

/* The gaps between blocks count too. */
static void verify(const struct exchange *exchange, const struct side *side, bool sends)
{
    uint32_t *expected = malloc(side->total * 4 + 1);

    CHECK(expected);
    memset(expected, JUNK, side->total * 4);
    (sends ? write_input : write_output)(exchange, side, expected);
    CHECK_THAT(!side->data || memcmp(expected, side->data, side->total * 4) == 0,
               "wrong %s with %s: count %" PRId64 ", root %d, in place %d, turn %d",
               sends ? "input" : "output", getenv("LCCL_ALGO"), exchange->count, exchange->root,
               exchange->in_place, exchange->turn);
    free(expected);
}

static void run(const struct exchange *exchange, LcalCommPtr comm, aclrtStream stream)
{
    struct side in = lay_out(exchange, true);
    struct side out = lay_out(exchange, false);
    bool in_place = exchange->in_place && in.total && out.total;

    allocate(&in, (exchange->turn / 2 + exchange->turn / 8 * exchange->rank) % 2);
    allocate(&out, (exchange->turn / 2 + exchange->turn / 16) % 2);
    if (in_place && !kinds[exchange->kind].sends_many)
        in.data = out.data + out.starts[exchange->rank];
    else if (in_place)
        out.data = in.data + (exchange->kind == ALLTOALL ? 0 : in.starts[exchange->rank]);
    write_input(exchange, &in, in.data);

    struct side lent[] = {in, out};
    CHECK_OK(call(exchange, &lent[0], &lent[1], comm, stream));
    explicit_bzero(lent, sizeof(lent));
    if (stream)
        CHECK_OK(aclrtSynchronizeStream(stream));
    verify(exchange, &out, false);
    if (!in_place)
        verify(exchange, &in, true);
    CHECK(buffer_free(&in.buffer) && buffer_free(&out.buffer));
}

static void sweep(struct exchange *exchange, LcalCommPtr comm, aclrtStream stream)
{
    static const int64_t counts[] = {0, 1, 13, 1031, 20011, 300007};

    for (int i = 0; i < (exchange->size > 3 ? 4 : 6); i++) {
        bool every_root = i < 4;

        exchange->count = counts[i];
        for (int round = 0; round < (every_root ? 2 * exchange->size : 2); round++) {
            exchange->turn++;
            exchange->root = (every_root ? round : exchange->turn) % exchange->size;
            exchange->in_place =
                exchange->kind != ALLTOALLV && round >= (every_root ? exchange->size : 1);
            run(exchange, comm, exchange->turn % 3 ? NULL : stream);
        }
    }
}

/* Forces each collective's algorithm of this index. False if none has so many. */
static bool force_algorithms(int index)
{
    char setting[512] = "";
    int used = 0;

    for (enum kind kind = 0; kind < KINDS; kind++) {
        const char *name = LcalGetAlgorithmName(kinds[kind].name, index);

        if (name)
            used += snprintf(setting + used, sizeof(setting) - used, "%s%s:%s", used ? ";" : "",
                             kinds[kind].name, name);
    }
    setenv("LCCL_ALGO", setting, true);
    return used;
}

static void every_algorithm_agrees_with_the_reference(const struct rank *self)
{
    struct exchange exchange = {.rank = self->rank, .size = self->size};
    aclrtStream stream;

    CHECK_OK(aclrtSetDevice(0));
    CHECK_OK(aclrtCreateStream(&stream));
    for (int index = 0; force_algorithms(index); index++) {
        LcalCommPtr comm = rank_join(self);

        for (exchange.kind = 0; exchange.kind < KINDS; exchange.kind++)
            if (LcalGetAlgorithmName(kinds[exchange.kind].name, index))
                sweep(&exchange, comm, stream);
        CHECK_OK(LcclCommDestroy(comm));
    }
    CHECK(exchange.turn > KINDS);
    CHECK_OK(aclrtDestroyStream(stream));
}
TEST_ON_EACH_BACKEND(rooted_and_uneven, every_algorithm_agrees_with_the_reference, .size = 3)

Test(rooted_and_uneven, every_algorithm_agrees_with_the_reference_on_one_rank)
{
    cr_assert(job_run(every_algorithm_agrees_with_the_reference, (struct job){1, JOB_WINDOW}));
}

Test(rooted_and_uneven, every_algorithm_agrees_with_the_reference_on_two_ranks)
{
    cr_assert(job_run(every_algorithm_agrees_with_the_reference, (struct job){2, JOB_WINDOW}));
}

Test(rooted_and_uneven, every_algorithm_agrees_with_the_reference_on_five_mixed)
{
    cr_assert(job_run(every_algorithm_agrees_with_the_reference, (struct job){5, JOB_MIXED}));
}

JOB_TEST(rooted_and_uneven, a_repeated_call_heeds_arrays_that_changed_in_place, 2)
{
    int64_t counts[] = {1, 1}, starts[] = {0, 1};
    int32_t mine[] = {self->rank + 1, self->rank + 1}, all[3] = {0};
    static const int32_t wanted[][3] = {{1, 2, 0}, {1, 2, 0}, {1, 0, 2}, {1, 1, 2}};
    LcalCommPtr comm = rank_join(self);

    for (int round = 0; round < 4; round++) {
        starts[1] = round < 2 ? 1 : 2;
        counts[0] = round < 3 ? 1 : 2;
        memset(all, 0, sizeof(all));
        CHECK_OK(LcclAllGatherV(mine, counts[self->rank], all, counts, starts, HCCL_DATA_TYPE_INT32,
                                comm, NULL));
        CHECK(memcmp(all, wanted[round], sizeof(all)) == 0);
    }
    CHECK_OK(LcclCommDestroy(comm));
}
