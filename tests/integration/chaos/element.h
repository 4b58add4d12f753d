/* This module makes, reads and writes the elements of a program's buffers. Each is a whole number,
 * in the floating-point types too, so that a reduction is exact in any order. */
#ifndef TESTS_INTEGRATION_CHAOS_ELEMENT_H
#define TESTS_INTEGRATION_CHAOS_ELEMENT_H

#include "integration/chaos/program.h"

/* A fill in floating point gives at most this many units, either side of 0. */
enum { MAX_UNITS = 4 };

__extension__ typedef __int128 whole;

uint64_t random_next(uint64_t *state);

const char *element_name(HcclDataType type);
size_t element_size(HcclDataType type);
bool element_is_float(HcclDataType type);

whole element_load(HcclDataType type, const uint8_t *element);

/* An integer wraps. A floating-point type must hold the value exactly. */
void element_store(HcclDataType type, uint8_t *element, whole value);

/* Does a STEP_FILL. */
void element_fill(const struct step *step, uint8_t *buffer);

#endif
