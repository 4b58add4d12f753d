#include "integration/chaos/element.h"

enum encoding { SIGNED, UNSIGNED, FLOATING };

static const struct {
    const char *name;
    int size;
    enum encoding encoding;
    int fraction_bits;
} types[] = {
    [HCCL_DATA_TYPE_INT8] = {"int8", 1, SIGNED, 0},
    [HCCL_DATA_TYPE_INT16] = {"int16", 2, SIGNED, 0},
    [HCCL_DATA_TYPE_INT32] = {"int32", 4, SIGNED, 0},
    [HCCL_DATA_TYPE_INT64] = {"int64", 8, SIGNED, 0},
    [HCCL_DATA_TYPE_UINT8] = {"uint8", 1, UNSIGNED, 0},
    [HCCL_DATA_TYPE_UINT16] = {"uint16", 2, UNSIGNED, 0},
    [HCCL_DATA_TYPE_UINT32] = {"uint32", 4, UNSIGNED, 0},
    [HCCL_DATA_TYPE_UINT64] = {"uint64", 8, UNSIGNED, 0},
    [HCCL_DATA_TYPE_FP16] = {"fp16", 2, FLOATING, 10},
    [HCCL_DATA_TYPE_BFP16] = {"bfp16", 2, FLOATING, 7},
    [HCCL_DATA_TYPE_FP32] = {"fp32", 4, FLOATING, 23},
    [HCCL_DATA_TYPE_FP64] = {"fp64", 8, FLOATING, 52},
};

/* SplitMix64. */
uint64_t random_next(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15;

    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

const char *element_name(HcclDataType type)
{
    return types[type].name;
}

size_t element_size(HcclDataType type)
{
    return types[type].size;
}

bool element_is_float(HcclDataType type)
{
    return types[type].encoding == FLOATING;
}

static uint64_t sign_bit(HcclDataType type)
{
    return UINT64_C(1) << (8 * types[type].size - 1);
}

static int exponent_bias(HcclDataType type)
{
    return (int)(sign_bit(type) >> types[type].fraction_bits) / 2 - 1;
}

static whole decode_float(HcclDataType type, uint64_t bits)
{
    int point = types[type].fraction_bits;
    uint64_t one = UINT64_C(1) << point;
    int exponent = (int)((bits & ~sign_bit(type)) >> point) - exponent_bias(type);
    whole magnitude = exponent < 0 ? 0 : (whole)(one + bits % one) << exponent >> point;

    return bits & sign_bit(type) ? -magnitude : magnitude;
}

static uint64_t encode_float(HcclDataType type, whole value)
{
    if (value == 0)
        return 0;

    int point = types[type].fraction_bits;
    whole magnitude = value < 0 ? -value : value;
    int exponent = 63 - __builtin_clzll((uint64_t)magnitude);
    uint64_t fraction = (uint64_t)(magnitude << point >> exponent) - (UINT64_C(1) << point);
    return (value < 0 ? sign_bit(type) : 0) | (uint64_t)(exponent + exponent_bias(type)) << point |
           fraction;
}

whole element_load(HcclDataType type, const uint8_t *element)
{
    uint64_t bits = 0;

    for (int i = 0; i < types[type].size; i++)
        bits |= (uint64_t)element[i] << 8 * i;
    if (element_is_float(type))
        return decode_float(type, bits);
    return types[type].encoding == SIGNED ? (whole)(bits ^ sign_bit(type)) - sign_bit(type) : bits;
}

void element_store(HcclDataType type, uint8_t *element, whole value)
{
    uint64_t bits = element_is_float(type) ? encode_float(type, value) : (uint64_t)value;

    for (int i = 0; i < types[type].size; i++)
        element[i] = (uint8_t)(bits >> 8 * i);
}

void element_fill(const struct step *step, uint8_t *buffer)
{
    enum { PERIOD = 1021 }; /* elements; a prime, so that no misplaced block looks right */
    const struct operation *fill = &step->operation;
    size_t size = element_size(fill->type);
    size_t bytes = fill->count * size;
    uint8_t *start = buffer + fill->offset;
    uint64_t state = fill->seed;
    size_t done = 0;

    for (; done < bytes && done < PERIOD * size; done += size) {
        whole value = random_next(&state);

        if (element_is_float(fill->type))
            value = (value % (2 * MAX_UNITS + 1) - MAX_UNITS) * step->unit;
        element_store(fill->type, start + done, value);
    }
    for (; done < bytes; done *= 2)
        memcpy(start + done, start, done < bytes - done ? done : bytes - done);
}
