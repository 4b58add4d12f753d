#include "units.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

struct unit {
    const char *name;
    double worth;
};

static const struct unit sizes[] = {{"B", 1},        {"KiB", 0x1p10}, {"MiB", 0x1p20},
                                    {"GiB", 0x1p30}, {"TiB", 0x1p40}, {0}};
static const struct unit times[] = {{"ns", 1e-9}, {"us", 1e-6}, {"ms", 1e-3}, {"s", 1}, {0}};
static const struct unit rates[] = {{"Mbit", 1e6 / 8}, {"Gbit", 1e9 / 8},   {"MB", 1e6},
                                    {"GB", 1e9},       {"Mbit/s", 1e6 / 8}, {"Gbit/s", 1e9 / 8},
                                    {"MB/s", 1e6},     {"GB/s", 1e9},       {0}};

static struct quantity write_in(const struct unit *unit, double value)
{
    struct quantity quantity;

    while (unit[1].name && value >= unit[1].worth)
        unit++;
    value /= unit->worth;
    snprintf(quantity.text, sizeof(quantity.text), value < 100 ? "%.*g %s" : "%.*f %s",
             value < 100 ? 3 : 0, value, unit->name);
    return quantity;
}

struct quantity units_size(uint64_t bytes)
{
    return write_in(sizes, (double)bytes);
}

struct quantity units_time(double seconds)
{
    return write_in(times, seconds);
}

/* Negative if the word is not a number and one of the units. */
static double read_in(const struct unit *unit, const char *word)
{
    char *end;
    double number = strtod(word, &end);
    const char *name = end + strspn(end, " ");

    while (unit->name && strcmp(name, unit->name) != 0)
        unit++;
    return unit->name && end != word ? number * unit->worth : -1;
}

int units_read_time(const char *word, double *seconds)
{
    *seconds = read_in(times, word);
    if (*seconds >= 0 && *seconds <= 100)
        return 0;
    return error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                     "'%.40s' is not a time in ns, us, ms or s, up to 100s", word);
}

int units_read_rate(const char *word, double *bytes_per_second)
{
    *bytes_per_second = read_in(rates, word);
    if (*bytes_per_second >= 1e3 && *bytes_per_second <= 1e15)
        return 0;
    return error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                     "'%.40s' is not a rate in Mbit, Gbit, MB or GB, from 0.001MB to 1e6GB", word);
}
