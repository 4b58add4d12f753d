#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { MAX_RANGES = 12 }; /* leaves room for the rest of a message */

struct text text_over(char *buffer, size_t capacity)
{
    buffer[0] = '\0';
    return (struct text){.start = buffer, .capacity = capacity};
}

void text_add(struct text *text, const char *format, ...)
{
    char *end = text->start + text->length;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(end, text->capacity - text->length, format, arguments);
    va_end(arguments);
    text->length += strlen(end);
}

void text_add_ranks(struct text *text, const bool *chosen, int size)
{
    int left = 0;
    int ranges = 0;

    for (int rank = 0; rank < size; rank++)
        left += chosen[rank];
    text_add(text, left == 1 ? "rank" : "ranks");
    for (int rank = 0; rank < size && ranges < MAX_RANGES; rank++) {
        int first = rank;

        if (!chosen[rank])
            continue;
        while (rank + 1 < size && chosen[rank + 1])
            rank++;
        text_add(text, "%s %d", ranges++ ? "," : "", first);
        if (rank > first)
            text_add(text, "-%d", rank);
        left -= rank - first + 1;
    }
    if (left)
        text_add(text, " and %d more", left);
}

void text_add_file_name(struct text *text, const char *pattern)
{
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, sizeof(host) - 1);
    for (const char *at = pattern; *at; at++) {
        if (at[0] != '%' || (at[1] != 'h' && at[1] != 'p'))
            text_add(text, "%c", *at);
        else if (*++at == 'h')
            text_add(text, "%s", host);
        else
            text_add(text, "%d", (int)getpid());
    }
}

char *text_trim(char *string)
{
    size_t length = strlen(string);

    while (length && isspace((unsigned char)string[length - 1]))
        string[--length] = '\0';
    while (isspace((unsigned char)*string))
        string++;
    return string;
}

bool text_to_integer(const char *string, long long least, long long most, long long *value)
{
    char *end;

    errno = 0;
    *value = strtoll(string, &end, 10);
    return end != string && !*end && !errno && *value >= least && *value <= most;
}

bool text_to_size(const char *string, uint64_t *bytes)
{
    static const char units[] = "KMG";
    size_t digits = strspn(string, "0123456789");
    const char *unit =
        string[digits] ? strchr(units, toupper((unsigned char)string[digits])) : NULL;
    const char *rest = string + digits + (unit != NULL);
    int shift = unit ? 10 * (int)(unit - units + 1) : 0;
    uint64_t number = strtoull(string, NULL, 10);

    *bytes = number << shift;
    return digits && (!*rest || strcasecmp(rest, unit ? "iB" : "B") == 0) &&
           number <= (uint64_t)INT64_MAX >> shift;
}

bool text_to_decimal(const char *string, double *value)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    char *end;

    *value = strtod_l(string, &end, plain);
    freelocale(plain);
    return end != string && !*end;
}
