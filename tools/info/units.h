/* This module prints and parses sizes, times and rates as people write them. */
#ifndef INFO_UNITS_H
#define INFO_UNITS_H

#include <stdint.h>

/* Returned by value, so that it can be an argument of printf. */
struct quantity {
    char text[32];
};

struct quantity units_size(uint64_t bytes);
struct quantity units_time(double seconds);

/* The unit is required, as a bare number could be meant in several. */
int units_read_time(const char *word, double *seconds);
int units_read_rate(const char *word, double *bytes_per_second);

#endif
