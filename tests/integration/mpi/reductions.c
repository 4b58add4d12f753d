/* The numbers are small and whole, so that every order of folding gives the same result. */
#include <complex.h>

#include "cases.h"

enum { MAX_RANKS = 16, MAX_SHARE = 300, MAX_COUNT = 2 * MAX_SHARE * MAX_RANKS };
enum kind { ALLREDUCE, REDUCE, SCATTER_BLOCK, SCATTER_UNEVEN, KINDS };

struct type {
    MPI_Datatype handle;
    int size;
    enum { SIGNED, UNSIGNED, REAL } kind;
};

static int64_t input_of(struct type type, int from, int index)
{
    return (index * 5 + from * 3) % 7 - (type.kind == UNSIGNED ? 0 : 3);
}

static int64_t fold(MPI_Op op, int64_t left, int64_t right)
{
    return op == MPI_SUM    ? left + right
           : op == MPI_PROD ? left * right
           : op == MPI_MAX  ? (left > right ? left : right)
           : op == MPI_MIN  ? (left < right ? left : right)
           : op == MPI_BAND ? left & right
           : op == MPI_BOR  ? left | right
                            : left ^ right;
}

/* The machine is little-endian. */
static void store(struct type type, char *buffer, int index, int64_t value)
{
    const void *bits = type.kind != REAL ? (void *)&value
                       : type.size == 4  ? (void *)&(float){(float)value}
                                         : &(double){(double)value};

    memcpy(buffer + index * type.size, bits, type.size);
}

/* A product of reals may be -0. */
static bool holds(struct type type, const char *buffer, int index, int64_t value)
{
    char wanted[8];

    store(type, wanted, 0, value);
    if (type.kind == REAL && value == 0)
        wanted[type.size - 1] = (char)(buffer[(index + 1) * type.size - 1] & 0x80);
    return memcmp(wanted, buffer + index * type.size, type.size) == 0;
}

static void try(enum kind kind, struct type type, MPI_Op op, int share, bool is_in_place, int skew)
{
    static int64_t memory[2][MAX_COUNT + 1];
    char *output = (char *)memory[0] + skew;
    int counts[MAX_RANKS], total = 0, first = 0, root = size - 1;

    for (int peer = 0; peer < size; peer++) {
        counts[peer] = kind == SCATTER_UNEVEN ? share * ((peer + 1) % 3) : share;
        total += counts[peer];
        first += kind >= SCATTER_BLOCK && peer < rank ? counts[peer] : 0;
    }
    int received = kind >= SCATTER_BLOCK            ? counts[rank]
                   : kind == REDUCE && rank != root ? 0
                                                    : total;
    is_in_place &= kind != REDUCE || rank == root;

    char *input = is_in_place ? output : (char *)memory[1] + skew;
    for (int i = 0; i < total; i++)
        store(type, input, i, input_of(type, rank, i));
    void *send = is_in_place ? in_place : total ? input : NULL;
    void *receive = received || is_in_place || !total ? output : NULL;
    if (kind == ALLREDUCE)
        MPI_Allreduce(send, receive, total, type.handle, op, WORLD);
    else if (kind == REDUCE)
        MPI_Reduce(send, receive, total, type.handle, op, root, WORLD);
    else if (kind == SCATTER_BLOCK)
        MPI_Reduce_scatter_block(send, receive, share, type.handle, op, WORLD);
    else
        MPI_Reduce_scatter(send, receive, counts, type.handle, op, WORLD);
    expect_taken(true);

    for (int i = 0; i < received; i++) {
        int64_t wanted = input_of(type, 0, first + i);

        for (int from = 1; from < size; from++)
            wanted = fold(op, wanted, input_of(type, from, first + i));
        CHECK(holds(type, output, i, wanted));
    }
}

void case_reductions(void)
{
    const struct type types[] = {{MPI_SIGNED_CHAR, 1},
                                 {MPI_SHORT, 2},
                                 {MPI_INT, 4},
                                 {MPI_LONG, 8},
                                 {MPI_LONG_LONG, 8},
                                 {MPI_INT8_T, 1},
                                 {MPI_INT16_T, 2},
                                 {MPI_INT32_T, 4},
                                 {MPI_INT64_T, 8},
                                 {MPI_INTEGER, 4},
                                 {MPI_AINT, 8},
                                 {MPI_UNSIGNED_CHAR, 1, UNSIGNED},
                                 {MPI_UNSIGNED_SHORT, 2, UNSIGNED},
                                 {MPI_UNSIGNED, 4, UNSIGNED},
                                 {MPI_UNSIGNED_LONG, 8, UNSIGNED},
                                 {MPI_UINT64_T, 8, UNSIGNED},
                                 {MPI_FLOAT, 4, REAL},
                                 {MPI_DOUBLE, 8, REAL},
                                 {MPI_REAL, 4, REAL},
                                 {MPI_DOUBLE_PRECISION, 8, REAL}};
    const MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MAX, MPI_MIN, MPI_BAND, MPI_BOR, MPI_BXOR};
    static const int shares[] = {0, 1, MAX_SHARE};
    const struct type real = {MPI_DOUBLE, 8, REAL};

    for (int type = 0; type < COUNT_OF(types); type++)
        for (int op = 0; op < (types[type].kind == REAL ? 4 : COUNT_OF(ops)); op++)
            try((type + op) % KINDS, types[type], ops[op], 7, false, 0);
    try(ALLREDUCE, (struct type){MPI_BYTE, 1, UNSIGNED}, MPI_BXOR, 7, false, 0);
    for (enum kind kind = 0; kind < KINDS; kind++)
        for (int i = 0; i < COUNT_OF(shares); i++)
            for (int round = 0; round < 4; round++)
                try(kind, real, MPI_SUM, shares[i], round % 2, round / 2 * (rank == 1) * 4);

    double complex sum = 1 + rank * I;
    MPI_Allreduce(in_place, &sum, 1, MPI_C_DOUBLE_COMPLEX, MPI_SUM, WORLD);
    CHECK(sum == size + size * (size - 1) / 2.0 * I);
    unsigned most = rank == 0 ? UINT32_MAX : 1;
    MPI_Allreduce(in_place, &most, 1, MPI_UNSIGNED, MPI_MAX, WORLD);
    CHECK(most == UINT32_MAX);
    expect_taken(true);
    expect_taken(true);
}

static void keep_left(void *left, void *right, int *count, MPI_Datatype *type)
{
    (void)type;
    memcpy(right, left, *count * sizeof(int));
}

/* LCCL has none of these, and they alternate with calls that it takes. */
void case_other_reductions(void)
{
    struct {
        double value;
        int rank;
    } best = {rank == 1, rank};
    long double sum = 1;
    double complex product = rank < 2 ? I : 1;
    int first = rank + 5, all = 2 << rank, prefix = 1;
    int gathered[MAX_RANKS], ones[MAX_RANKS], starts[MAX_RANKS];
    MPI_Op op;

    MPI_Op_create(keep_left, false, &op);
    MPI_Allreduce(in_place, &first, 1, MPI_INT, op, WORLD);
    MPI_Op_free(&op);
    MPI_Allreduce(in_place, &best, 1, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD);
    MPI_Allreduce(in_place, &sum, 1, MPI_LONG_DOUBLE, MPI_SUM, WORLD);
    MPI_Allreduce(in_place, &product, 1, MPI_C_DOUBLE_COMPLEX, MPI_PROD, WORLD);
    MPI_Allreduce(in_place, &all, 1, MPI_INT, MPI_LAND, WORLD);
    CHECK(first == 5 && best.rank == 1 && sum == size && product == -1 && all == 1);
    for (int i = 0; i < 5; i++)
        expect_taken(false);

    best.rank = rank; /* the type has padding */
    MPI_Bcast(&best, 1, MPI_DOUBLE_INT, 0, WORLD);
    expect_taken(true);
    MPI_Scan(in_place, &prefix, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK(best.rank == 0 && prefix == rank + 1);

    for (int peer = 0; peer < size; peer++) {
        ones[peer] = 1;
        starts[peer] = peer;
    }
    MPI_Gatherv(&rank, 1, MPI_INT, gathered, rank ? NULL : ones, rank ? NULL : starts, MPI_INT, 0,
                WORLD);
    CHECK(rank || memcmp(gathered, starts, size * sizeof(int)) == 0);
}

static float uneven_real(int from, int index)
{
    return (float)(1 << (from * 7 + index) % 23) / (float)(3 + from + index % 11);
}

/* Under LCCL_DETERMINISTIC, on any number of communicators. */
void case_rank_order(void)
{
    static float sums[20000];

    for (int round = 0; round < 24; round++) {
        MPI_Comm comm;
        int own, members;

        MPI_Comm_split(WORLD, round % 2 && rank == 0, round % 4 < 2 ? rank : -rank, &comm);
        MPI_Comm_rank(comm, &own);
        MPI_Comm_size(comm, &members);
        for (int i = 0; i < COUNT_OF(sums); i++)
            sums[i] = uneven_real(own, i);
        MPI_Allreduce(in_place, sums, COUNT_OF(sums), MPI_FLOAT, MPI_SUM, comm);
        expect_taken(members > 1);
        for (int i = 0; i < COUNT_OF(sums); i++) {
            float wanted = 0;

            for (int from = 0; from < members; from++)
                wanted += uneven_real(from, i);
            CHECK(sums[i] == wanted);
        }
        MPI_Comm_free(&comm);
    }
}
