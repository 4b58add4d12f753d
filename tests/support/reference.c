#include "support/reference.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

static const struct format {
    int bits;
    int fraction_bits; /* 0 for integers */
    bool is_signed;
} formats[] = {
    [HCCL_DATA_TYPE_INT8] = {8, 0, true},    [HCCL_DATA_TYPE_UINT8] = {8, 0, false},
    [HCCL_DATA_TYPE_INT16] = {16, 0, true},  [HCCL_DATA_TYPE_UINT16] = {16, 0, false},
    [HCCL_DATA_TYPE_INT32] = {32, 0, true},  [HCCL_DATA_TYPE_UINT32] = {32, 0, false},
    [HCCL_DATA_TYPE_INT64] = {64, 0, true},  [HCCL_DATA_TYPE_UINT64] = {64, 0, false},
    [HCCL_DATA_TYPE_FP16] = {16, 10, true},  [HCCL_DATA_TYPE_BFP16] = {16, 7, true},
    [HCCL_DATA_TYPE_FP32] = {32, 23, true},  [HCCL_DATA_TYPE_FP64] = {64, 52, true},
    [HCCL_DATA_TYPE_FP8E4M3] = {8, 3, true}, [HCCL_DATA_TYPE_FP8E5M2] = {8, 2, true},
};

size_t reference_size(HcclDataType type)
{
    return formats[type].bits / 8;
}

static uint64_t ones(int count)
{
    return (unsigned)count < 64 ? (UINT64_C(1) << count) - 1 : UINT64_MAX;
}

static int exponent_bias(struct format format)
{
    return (int)ones(format.bits - format.fraction_bits - 2);
}

double reference_decode(HcclDataType type, uint64_t bits)
{
    struct format format = formats[type];
    int bias = exponent_bias(format);
    uint64_t magnitude = bits & ones(format.bits - 1);
    int exponent = (int)(magnitude >> format.fraction_bits);
    double fraction = ldexp((double)(bits & ones(format.fraction_bits)), -format.fraction_bits);
    double value = exponent ? ldexp(1 + fraction, exponent - bias) : ldexp(fraction, 1 - bias);

    if (type == HCCL_DATA_TYPE_FP8E4M3)
        value = magnitude == 0x7f ? NAN : value;
    else if (exponent == 2 * bias + 1)
        value = fraction > 0 ? NAN : INFINITY;
    return bits == magnitude ? value : -value;
}

uint64_t reference_encode(HcclDataType type, double value)
{
    struct format format = formats[type];
    if (!format.fraction_bits)
        return (uint64_t)(int64_t)value & ones(format.bits);
    if (isnan(value))
        return ones(format.bits);

    int bias = exponent_bias(format);
    uint64_t sign = (uint64_t)(signbit(value) != 0) << (format.bits - 1);
    int exponent = (int)fmin(fmax(logb(value), 1 - bias), bias + 1);
    if (exponent > bias)
        return sign | (uint64_t)(2 * bias + 1) << format.fraction_bits;
    /* The significand's leading bit, or a carry out of it, adds to the exponent field. */
    double significand = rint(ldexp(fabs(value), format.fraction_bits - exponent));
    return sign |
           (((uint64_t)(exponent + bias - 1) << format.fraction_bits) + (uint64_t)significand);
}

static uint64_t element(HcclDataType type, const char *source, size_t index)
{
    uint64_t bits = 0;
    memcpy(&bits, source + index * reference_size(type), reference_size(type));
    return bits;
}

static double combine_floats(HcclReduceOp op, double a, double b)
{
    if (op == HCCL_REDUCE_PROD)
        return a * b;
    if (op != HCCL_REDUCE_MAX && op != HCCL_REDUCE_MIN)
        return a + b;
    if (isnan(a) || isnan(b))
        return NAN;
    bool a_is_less = a < b || (a == b && signbit(a));
    return a_is_less == (op == HCCL_REDUCE_MIN) ? a : b;
}

/* Whether partial results never leave the range, however large or small they get. */
static bool keeps_range(struct operation operation)
{
    return reference_size(operation.from) < sizeof(float) || operation.op == LCCL_REDUCE_AVG;
}

/* A number whose exponent has no limit. */
struct unbounded {
    double fraction;
    int exponent;
};

static struct unbounded make_unbounded(double value, int exponent, bool is_single)
{
    int more = 0;
    double fraction = isfinite(value) ? frexp(value, &more) : value;
    return (struct unbounded){is_single ? (float)fraction : fraction,
                              value != 0 ? exponent + more : 0};
}

static struct unbounded combine_unbounded(HcclReduceOp op, struct unbounded a, struct unbounded b,
                                          bool is_single)
{
    if (op == HCCL_REDUCE_PROD)
        return make_unbounded(a.fraction * b.fraction, a.exponent + b.exponent, is_single);
    int common = a.exponent > b.exponent ? a.exponent : b.exponent;
    return make_unbounded(combine_floats(op, ldexp(a.fraction, a.exponent - common),
                                         ldexp(b.fraction, b.exponent - common)),
                          common, is_single);
}

static double fold_unbounded(struct operation operation, const struct fold *fold, size_t index,
                             int divisor)
{
    bool is_single = operation.to != HCCL_DATA_TYPE_FP64;
    struct unbounded result = {0};
    for (int s = 0; s < fold->source_count; s++) {
        struct unbounded next = make_unbounded(
            reference_decode(operation.from, element(operation.from, fold->sources[s], index)), 0,
            is_single);
        result = s ? combine_unbounded(operation.op, result, next, is_single) : next;
    }
    return result.exponent > 0 ? ldexp(result.fraction / divisor, result.exponent)
                               : ldexp(result.fraction, result.exponent) / divisor;
}

/* One operation on FP32 values, done in FP64 and rounded, equals that operation in FP32. */
static uint64_t fold_floats(struct operation operation, const struct fold *fold, size_t index)
{
    bool is_single = operation.to != HCCL_DATA_TYPE_FP64;
    int divisor = operation.op == LCCL_REDUCE_AVG ? fold->divisor : 1;
    double result = 0;
    for (int s = 0; s < fold->source_count; s++) {
        double next =
            reference_decode(operation.from, element(operation.from, fold->sources[s], index));
        result = s ? combine_floats(operation.op, result, next) : next;
        result = is_single ? (float)result : result;
    }
    result /= divisor;
    if (keeps_range(operation) && (operation.op == HCCL_REDUCE_PROD || !isfinite(result)))
        result = fold_unbounded(operation, fold, index, divisor);
    return reference_encode(operation.to, is_single ? (float)result : result);
}

static __int128 decode_integer(HcclDataType type, uint64_t bits)
{
    struct format format = formats[type];
    __int128 value = bits & ones(format.bits);
    bool negative = format.is_signed && value > ones(format.bits - 1);
    return negative ? value - ones(format.bits) - 1 : value;
}

static uint64_t combine_integers(HcclReduceOp op, __int128 a, __int128 b)
{
    switch (op) {
    case HCCL_REDUCE_PROD:
        return (uint64_t)a * (uint64_t)b;
    case HCCL_REDUCE_MAX:
        return a > b ? a : b;
    case HCCL_REDUCE_MIN:
        return a < b ? a : b;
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

static uint64_t fold_integers(struct operation operation, const struct fold *fold, size_t index)
{
    __int128 result = 0;
    for (int s = 0; s < fold->source_count; s++) {
        __int128 next =
            decode_integer(operation.from, element(operation.from, fold->sources[s], index));
        if (operation.op == LCCL_REDUCE_AVG || s == 0)
            result += next;
        else
            result = decode_integer(operation.to, combine_integers(operation.op, result, next));
    }
    if (operation.op == LCCL_REDUCE_AVG)
        result /= fold->divisor;
    return (uint64_t)result & ones(formats[operation.to].bits);
}

uint64_t reference_fold(struct operation operation, const struct fold *fold, size_t index)
{
    return formats[operation.to].fraction_bits ? fold_floats(operation, fold, index)
                                               : fold_integers(operation, fold, index);
}
