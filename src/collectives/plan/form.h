/* A reduction's data passes through several forms on its way from the inputs to the result. A plan
 * says in which form each message travels, and the call's type and operator give each form its wire
 * format. So one plan serves every type. */
#ifndef COLLECTIVES_PLAN_FORM_H
#define COLLECTIVES_PLAN_FORM_H

#include "collectives/fold/format.h"
#include "lcal_types.h"

/* The first three are in order of size. */
enum form {
    FORM_INPUT,      /* one rank's contribution, as it was given */
    FORM_HOST_SUM,   /* a fold of one host's inputs: it keeps its range, but may be rounded */
    FORM_PARTIAL,    /* any unfinished fold: it keeps its range and precision */
    FORM_RESULT,     /* finished, and rounded to the output's type */
    FORM_COMPRESSED, /* any sum on its way between hosts, in a call that gives up precision there */
    FORM_COUNT
};

struct formats {
    struct wire_format of[FORM_COUNT];
};

struct call;

struct formats formats_of_call(const struct call *call);

/* Whether the call's type and operator have a format for its compression. */
bool formats_can_compress(const struct call *call);

/* Whether a host's sum is smaller than other partial results, which plans can exploit. */
static inline bool formats_round_host_sums(const struct formats *formats)
{
    return !format_equals(formats->of[FORM_HOST_SUM], formats->of[FORM_PARTIAL]);
}

/* Such as "FP32" or "BFP16 with a range bit". */
enum { FORMAT_TEXT_BYTES = 32 };
const char *format_describe(struct wire_format format, char text[FORMAT_TEXT_BYTES]);

#endif
