/* The ranks describe the same integers by different datatypes. Inputs are read-only, what lies
 * between an output's elements must stay, and arguments that MPI ignores are nonsense. */
#include <sys/mman.h>

#include "cases.h"

enum shape { PLAIN, PAIRS, STRIDED, SWAPPED, ABSOLUTE, SHAPES };
enum kind { BCAST, ALLGATHER, GATHER, SCATTER, ALLTOALL, ALLGATHERV, ALLTOALLV, KINDS };
enum { MAX_RANKS = 16, LARGE = 600000, UNTOUCHED = -1 };

struct trial {
    enum kind kind;
    int count; /* of integers in a block; it is even */
    int root;
    bool is_in_place;
};

/* It has room for a block for each rank. Uneven blocks lie in reverse, and around `buffer`. */
struct view {
    enum shape shape;
    int *memory;
    size_t bytes;
    int starts[MAX_RANKS]; /* in integers */
    void *buffer;
    MPI_Datatype type;
    int count;
    int counts[MAX_RANKS];
    int displacements[MAX_RANKS];
};

static bool is_personal(enum kind kind)
{
    return kind == SCATTER || kind == ALLTOALL || kind == ALLTOALLV;
}

static int length(struct trial trial, int from, int to)
{
    return trial.count * (trial.kind < ALLGATHERV ? 1 : (from + is_personal(trial.kind) * to) % 3);
}

static MPI_Datatype make_type(enum shape shape, const int *origin)
{
    MPI_Datatype type = MPI_INT;
    MPI_Aint address;

    MPI_Get_address(origin, &address);
    if (shape == PAIRS)
        MPI_Type_contiguous(2, MPI_INT, &type);
    if (shape == STRIDED)
        MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &type);
    if (shape == SWAPPED)
        MPI_Type_create_indexed_block(2, 1, (int[]){1, 0}, MPI_INT, &type);
    if (shape == ABSOLUTE)
        MPI_Type_create_hindexed_block(1, 1, &address, MPI_INT, &type);
    if (shape != PLAIN)
        MPI_Type_commit(&type);
    return type;
}

static int *place(const struct view *view, int index)
{
    return &view->memory[view->shape == STRIDED ? 2 * index : index ^ (view->shape == SWAPPED)];
}

static struct view make_view(struct trial trial, enum shape shape, bool has_one_block)
{
    bool is_uneven = trial.kind >= ALLGATHERV && !has_one_block;
    int stride = trial.kind >= ALLGATHERV ? 2 * trial.count + 2 : trial.count;
    int origin = is_uneven ? stride : 0;
    int ints = shape == PAIRS || shape == SWAPPED ? 2 : 1;
    struct view view = {shape, .count = length(trial, rank, rank) / ints};

    view.bytes =
        sizeof(int) * (shape == STRIDED ? 2 : 1) * (stride * (has_one_block ? 1 : size) + 2);
    view.memory =
        mmap(NULL, view.bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(view.memory, UNTOUCHED, view.bytes);
    int *start = view.memory + origin * (shape == STRIDED ? 2 : 1);
    view.type = make_type(shape, start);
    view.buffer = shape == ABSOLUTE ? MPI_BOTTOM : trial.count ? start : NULL;
    for (int peer = 0; peer < size && !has_one_block; peer++) {
        view.starts[peer] = stride * (is_uneven ? size - 1 - peer : peer);
        view.counts[peer] = length(trial, peer, rank) / ints;
        view.displacements[peer] = (view.starts[peer] - origin) / ints;
    }
    return view;
}

static void free_view(struct view *view)
{
    if (view->shape != PLAIN)
        MPI_Type_free(&view->type);
    munmap(view->memory, view->bytes);
}

static void write_block(struct trial trial, const struct view *view, int block, int from, int to)
{
    int first = (from * MAX_RANKS + is_personal(trial.kind) * to) * 7919;

    for (int i = 0, count = length(trial, from, to); i < count; i++)
        *place(view, view->starts[block] + i) = first + i;
}

static void call(struct trial trial, struct view in, struct view out)
{
    const struct view nonsense = {.type = MPI_DATATYPE_NULL, .count = -1};
    const struct view placed = {.buffer = in_place, .type = MPI_DATATYPE_NULL, .count = -1};
    bool is_root = rank == trial.root;

    if (trial.is_in_place)
        *(trial.kind == SCATTER ? &out : &in) = placed;
    if (!is_root && (trial.kind == GATHER || trial.kind == SCATTER))
        *(trial.kind == SCATTER ? &in : &out) = nonsense;
    if (trial.kind == BCAST && is_root)
        out = in;
    switch (trial.kind) {
    case BCAST:
        MPI_Bcast(out.buffer, out.count, out.type, trial.root, WORLD);
        break;
    case ALLGATHER:
        MPI_Allgather(in.buffer, in.count, in.type, out.buffer, out.count, out.type, WORLD);
        break;
    case GATHER:
        MPI_Gather(in.buffer, in.count, in.type, out.buffer, out.count, out.type, trial.root,
                   WORLD);
        break;
    case SCATTER:
        MPI_Scatter(in.buffer, in.count, in.type, out.buffer, out.count, out.type, trial.root,
                    WORLD);
        break;
    case ALLTOALL:
        MPI_Alltoall(in.buffer, in.count, in.type, out.buffer, out.count, out.type, WORLD);
        break;
    case ALLGATHERV:
        MPI_Allgatherv(in.buffer, in.count, in.type, out.buffer, out.counts, out.displacements,
                       out.type, WORLD);
        break;
    default:
        MPI_Alltoallv(in.buffer, in.counts, in.displacements, in.type, out.buffer, out.counts,
                      out.displacements, out.type, WORLD);
    }
}

static void try(struct trial trial, enum shape input_shape, enum shape output_shape)
{
    bool is_root = rank == trial.root;
    bool has_one_source = trial.kind == BCAST || trial.kind == SCATTER;
    struct view in = make_view(trial, input_shape, !is_personal(trial.kind));
    struct view out = make_view(trial, output_shape, has_one_source);
    struct view wanted = make_view(trial, output_shape, has_one_source);

    trial.is_in_place &=
        trial.kind != BCAST && (is_root || (trial.kind != GATHER && trial.kind != SCATTER));
    for (int peer = 0; peer < size; peer++) {
        write_block(trial, &in, peer, rank, peer);
        if (trial.is_in_place && !has_one_source && (peer == rank || is_personal(trial.kind)))
            write_block(trial, &out, peer, rank, peer);
        if (!has_one_source && (trial.kind != GATHER || is_root))
            write_block(trial, &wanted, peer, peer, rank);
    }
    if (has_one_source && !(is_root && (trial.kind == BCAST || trial.is_in_place)))
        write_block(trial, &wanted, 0, trial.root, rank);
    if (trial.count < LARGE || input_shape != SWAPPED) /* MPICH's own Bcast writes on the root */
        mprotect(in.memory, in.bytes, PROT_READ);
    call(trial, in, out);
    CHECK(memcmp(out.memory, wanted.memory, out.bytes) == 0);
    free_view(&in);
    free_view(&out);
    free_view(&wanted);
}

/* All ranks but one have dense data. MPICH's own long Allgatherv needs types of one extent. */
static void try_each_kind(int count, enum shape odd_shape, int round)
{
    bool is_odd = rank == 1;

    for (enum kind kind = 0; kind < KINDS; kind++) {
        struct trial trial = {kind, count, round / 2 % size, round % 2};
        bool needs_mpi = odd_shape > PAIRS && (count == LARGE || (count && kind == ALLTOALLV));

        try(trial, is_odd ? odd_shape : PLAIN, is_odd ? odd_shape : PAIRS);
        expect_taken(!needs_mpi && !(kind == ALLTOALLV && trial.is_in_place));
    }
}

void case_moves(void)
{
    static const int counts[] = {0, 2, 5000};

    CHECK(size <= MAX_RANKS);
    for (int i = 0; i < COUNT_OF(counts); i++)
        for (enum shape shape = 0; shape < SHAPES; shape++)
            for (int round = 0; round < 4; round++)
                try_each_kind(counts[i], shape, round);
    try_each_kind(LARGE, PAIRS, 0);
    try_each_kind(LARGE, PLAIN, 1);
    try_each_kind(LARGE, SWAPPED, 2);
    for (enum kind kind = 0; kind < ALLTOALLV; kind++) {
        try((struct trial){kind, 6}, (rank + 2) % SHAPES, rank % SHAPES);
        expect_taken(true);
    }
}

/* The blocks that are sent lie between those that are received. */
void case_interleaved_buffers(void)
{
    int memory[2 * MAX_RANKS], ones[MAX_RANKS], evens[MAX_RANKS];

    for (int peer = 0; peer < size; peer++) {
        ones[peer] = 1;
        evens[peer] = 2 * peer;
        memory[2 * peer + 1] = 100 * rank + peer;
    }
    MPI_Alltoallv(memory + 1, ones, evens, MPI_INT, memory, ones, evens, MPI_INT, WORLD);
    expect_taken(false);
    for (int peer = 0; peer < size; peer++)
        CHECK(memory[2 * peer] == 100 * peer + rank);

    MPI_Allgatherv(memory + 1, 1, MPI_INT, memory, ones, evens, MPI_INT, WORLD);
    expect_taken(true);
    for (int peer = 0; peer < size; peer++)
        CHECK(memory[2 * peer] == 100 * peer && memory[2 * peer + 1] == 100 * rank + peer);
}

/* A call with 64-bit counts meets the same call without. */
void case_large_counts(void)
{
#if MPI_VERSION >= 4
    int values[MAX_RANKS], ones[MAX_RANKS], starts[MAX_RANKS];
    MPI_Count large_ones[MAX_RANKS];
    MPI_Aint large_starts[MAX_RANKS];
    MPI_Datatype one;

    for (int peer = 0; peer < size; peer++) {
        large_ones[peer] = ones[peer] = 1;
        large_starts[peer] = starts[peer] = peer;
    }
    MPI_Type_contiguous_c(1, MPI_INT, &one);
    MPI_Type_commit(&one);
    if (rank == 0) {
        MPI_Allgatherv_c(&rank, 1, one, values, large_ones, large_starts, one, WORLD);
        MPI_Allreduce_c(in_place, values, size, MPI_INT, MPI_SUM, WORLD);
    } else {
        MPI_Allgatherv(&rank, 1, MPI_INT, values, ones, starts, MPI_INT, WORLD);
        MPI_Allreduce(in_place, values, size, MPI_INT, MPI_SUM, WORLD);
    }
    expect_taken(true);
    expect_taken(true);
    for (int peer = 0; peer < size; peer++)
        CHECK(values[peer] == peer * size);
    MPI_Type_free(&one);
#endif
}
