#include "pattern.h"

#include <math.h>
#include <string.h>

/*
 * At each position only this many ranks give more than the operator's identity. Every partial
 * result is then exact in every type, for any number of ranks and any order of folding.
 */
enum { CONTRIBUTORS = 8 };

struct position {
    const struct type *type;
    HcclReduceOp op;
    int index;
    int ranks;
};

static uint64_t noise(int index, int rank, int draw)
{
    uint64_t bits = ((uint64_t)rank << 32 | (uint64_t)index << 8 | (uint64_t)draw) + 1;

    for (int round = 0; round < 3; round++) {
        bits *= 0x9e3779b97f4a7c15U;
        bits ^= bits >> 31;
    }
    return bits;
}

static bool contributes(const struct position *at, int rank)
{
    return ((int64_t)at->index * CONTRIBUTORS + rank) % at->ranks < CONTRIBUTORS;
}

/* The top bits of a word, extended to 64 as the type's sign asks. */
static uint64_t top_bits(const struct type *type, uint64_t word, size_t bits)
{
    return type->kind == TYPE_SIGNED ? (uint64_t)((int64_t)word >> (64 - bits))
                                     : word >> (64 - bits);
}

static uint64_t integer_input(const struct position *at, int rank)
{
    size_t bits = 8 * at->type->size;
    uint64_t word = noise(at->index, rank, 0);
    uint64_t other = noise(at->index, rank, 1);

    switch (at->op) {
    case HCCL_REDUCE_SUM: /* three spare bits hold the carries of eight terms */
        return contributes(at, rank) ? top_bits(at->type, word, bits - 3) : 0;
    case HCCL_REDUCE_PROD: /* odd factors never wrap to zero */
        return word | 1;
    case LCCL_REDUCE_BAND:
        return contributes(at, rank) ? word | other : UINT64_MAX;
    case LCCL_REDUCE_BOR:
        return contributes(at, rank) ? word & other : 0;
    default:
        return top_bits(at->type, word, bits);
    }
}

static uint64_t integer_combine(const struct position *at, uint64_t a, uint64_t b)
{
    bool less = at->type->kind == TYPE_SIGNED ? (int64_t)a < (int64_t)b : a < b;

    switch (at->op) {
    case HCCL_REDUCE_PROD:
        return a * b;
    case HCCL_REDUCE_MAX:
        return less ? b : a;
    case HCCL_REDUCE_MIN:
        return less ? a : b;
    case LCCL_REDUCE_BAND:
        return a & b;
    case LCCL_REDUCE_BOR:
        return a | b;
    case LCCL_REDUCE_BXOR:
        return a ^ b;
    default:
        return a + b;
    }
}

static uint64_t integer_mean(const struct position *at)
{
    __int128 sum = 0;

    for (int rank = 0; rank < at->ranks; rank++) {
        uint64_t input = integer_input(at, rank);

        sum += at->type->kind == TYPE_SIGNED ? (__int128)(int64_t)input : (__int128)input;
    }
    return (uint64_t)(sum / at->ranks);
}

static uint64_t integer_result(const struct position *at)
{
    uint64_t result = integer_input(at, 0);

    if (at->op == LCCL_REDUCE_AVG)
        return integer_mean(at);
    for (int rank = 1; rank < at->ranks; rank++)
        result = integer_combine(at, result, integer_input(at, rank));
    return result;
}

/* bfloat16 has the fewest digits: it holds the integers up to 256. */
static double float_input(const struct position *at, int rank)
{
    uint64_t word = noise(at->index, rank, 0);
    double sign = word >> 63 ? -1 : 1;

    switch (at->op) {
    case HCCL_REDUCE_SUM:
    case LCCL_REDUCE_AVG:
        return contributes(at, rank) ? sign * (double)(1 + word % 32) : 0;
    case HCCL_REDUCE_PROD: /* powers of two, and one factor with digits */
        if (rank == at->index % at->ranks)
            return sign * (double)(1 + word % 127);
        return contributes(at, rank) ? ldexp(sign, (int)(word % 3) - 1) : sign;
    default:
        return sign * (double)(1 + word % 256);
    }
}

static double float_result(const struct position *at)
{
    double result = float_input(at, 0);

    for (int rank = 1; rank < at->ranks; rank++) {
        double input = float_input(at, rank);

        if (at->op == HCCL_REDUCE_PROD)
            result *= input;
        else if (at->op == HCCL_REDUCE_MAX)
            result = fmax(result, input);
        else if (at->op == HCCL_REDUCE_MIN)
            result = fmin(result, input);
        else
            result += input;
    }
    /* A quotient rounded twice, first to over twice the digits, is the quotient rounded once. */
    return at->op == LCCL_REDUCE_AVG ? result / at->ranks : result;
}

/* Rounds to nearest even. The value is within the type's range. */
static uint64_t float_encode(const struct type *type, double value)
{
    int sign_bit = 8 * (int)type->size - 1;
    int min_exponent = 2 - (1 << (sign_bit - type->fraction_bits - 1));
    int exponent = value != 0 && ilogb(value) > min_exponent ? ilogb(value) : min_exponent;
    uint64_t digits = (uint64_t)rint(ldexp(fabs(value), type->fraction_bits - exponent));

    /* The leading digit of a normal number carries into the exponent's field. */
    return ((uint64_t)(value < 0) << sign_bit) +
           ((uint64_t)(exponent - min_exponent) << type->fraction_bits) + digits;
}

static uint64_t element_bits(const struct position *at, int rank)
{
    if (at->type->kind != TYPE_FLOAT)
        return rank == PATTERN_REDUCED ? integer_result(at) : integer_input(at, rank);
    return float_encode(at->type,
                        rank == PATTERN_REDUCED ? float_result(at) : float_input(at, rank));
}

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "an element is a word's first bytes");

void pattern_make(struct pattern *pattern, const struct type *type, const struct op *op, int rank,
                  int ranks)
{
    pattern->element_size = type->size;
    for (int index = 0; index < PATTERN_PERIOD; index++) {
        uint64_t words[] = {noise(index, rank, 0), noise(index, rank, 1)};

        if (op)
            words[0] = element_bits(&(struct position){type, op->code, index, ranks}, rank);
        memcpy(pattern->bytes + index * type->size, words, type->size);
    }
    memcpy(pattern->bytes + PATTERN_PERIOD * type->size, pattern->bytes, PATTERN_CHUNK);
}

static size_t next_chunk(const struct pattern *pattern, size_t phase)
{
    size_t period = PATTERN_PERIOD * pattern->element_size;

    return phase + PATTERN_CHUNK < period ? phase + PATTERN_CHUNK : phase + PATTERN_CHUNK - period;
}

void pattern_write(const struct pattern *pattern, int64_t first, int64_t count, void *buffer)
{
    /* libc copies a chunk with vector stores, which leave the cache as a compute kernel would.
     * The compiler would inline a string instruction, which does not. */
    static void *(*const volatile copy)(void *, const void *, size_t) = memcpy;
    size_t bytes = count * pattern->element_size;
    size_t phase = first % PATTERN_PERIOD * pattern->element_size;

    for (size_t done = 0; done < bytes; done += PATTERN_CHUNK) {
        copy((char *)buffer + done, pattern->bytes + phase,
             bytes - done < PATTERN_CHUNK ? bytes - done : PATTERN_CHUNK);
        phase = next_chunk(pattern, phase);
    }
}

int64_t pattern_count_wrong(const struct pattern *pattern, int64_t first, int64_t count,
                            const void *buffer)
{
    size_t size = pattern->element_size;
    size_t bytes = count * size;
    size_t phase = first % PATTERN_PERIOD * size;
    int64_t wrong = 0;

    for (size_t done = 0; done < bytes; done += PATTERN_CHUNK) {
        size_t length = bytes - done < PATTERN_CHUNK ? bytes - done : PATTERN_CHUNK;
        const unsigned char *found = (const unsigned char *)buffer + done;
        const unsigned char *expected = pattern->bytes + phase;

        if (memcmp(found, expected, length) != 0)
            for (size_t at = 0; at < length; at += size)
                wrong += memcmp(found + at, expected + at, size) != 0;
        phase = next_chunk(pattern, phase);
    }
    return wrong;
}

/* ---- Compressed results, whose bound is in docs/compression.md ---- */

enum { BOUND_DIVISOR = 120, INT8_NEIGHBOURS = 63 };

/* An infinity or a NaN comes out as a number too large to pass. */
static double float_decode(const struct type *type, uint64_t bits)
{
    int sign_bit = 8 * (int)type->size - 1;
    int min_exponent = 2 - (1 << (sign_bit - type->fraction_bits - 1));
    uint64_t magnitude = bits & ~(UINT64_C(1) << sign_bit);
    int above_least = (int)fmax((double)(magnitude >> type->fraction_bits) - 1, 0);
    double digits = (double)(magnitude - ((uint64_t)above_least << type->fraction_bits));

    return ldexp(bits == magnitude ? digits : -digits,
                 min_exponent + above_least - type->fraction_bits);
}

/* Adds a rank's largest input within `reach` elements of each position. */
static void add_sizes(struct position at, int rank, int reach, double *sums)
{
    double sizes[PATTERN_PERIOD];

    for (at.index = 0; at.index < PATTERN_PERIOD; at.index++)
        sizes[at.index] = fabs(float_input(&at, rank));
    for (int index = 0; index < PATTERN_PERIOD; index++) {
        double largest = 0;

        for (int near = index - reach; near <= index + reach; near++)
            largest = fmax(largest, sizes[(near + PATTERN_PERIOD) % PATTERN_PERIOD]);
        sums[index] += largest;
    }
}

int64_t pattern_count_beyond_bound(const struct type *type, const struct op *op, int ranks,
                                   LcalCompression compression, int64_t first, int64_t count,
                                   const void *buffer)
{
    struct position at = {type, op->code, 0, ranks};
    double expected[PATTERN_PERIOD], bounds[PATTERN_PERIOD] = {0};
    int64_t wrong = 0;

    for (int rank = 0; rank < ranks; rank++)
        add_sizes(at, rank, compression == LCAL_COMPRESS_INT8 ? INT8_NEIGHBOURS : 0, bounds);
    for (; at.index < PATTERN_PERIOD; at.index++) {
        double *bound = &bounds[at.index];

        expected[at.index] = float_result(&at);
        *bound /= BOUND_DIVISOR * (op->code == LCCL_REDUCE_AVG ? ranks : 1);
        *bound += ldexp(fabs(expected[at.index]) + *bound, -type->fraction_bits - 1);
    }
    for (int64_t i = 0; i < count; i++) {
        int64_t index = (first + i) % PATTERN_PERIOD;
        uint64_t bits = 0;

        memcpy(&bits, (const char *)buffer + i * type->size, type->size);
        wrong += fabs(float_decode(type, bits) - expected[index]) > bounds[index];
    }
    return wrong;
}
