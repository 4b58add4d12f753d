/* A command adds to one JSON object and prints text as it goes; --json decides which is shown. */
#ifndef INFO_OUTPUT_H
#define INFO_OUTPUT_H

#include <jansson.h>
#include <stdbool.h>

#include "base/options.h"
#include "base/text.h"

void output_open(bool json);
int output_close(bool complete); /* an incomplete object is not shown */

void output_text(const char *format, ...) PRINTF_LIKE(1, 2);

/* These take the value over. The list stays the object's. */
void output_set(const char *key, json_t *value);
json_t *output_list(const char *key);

/* Users' text, with '?' for each byte that is not part of a printable UTF-8 character. */
struct printable {
    char text[OPTION_TEXT_BYTES];
};

struct printable output_printable(const char *text);
char *output_make_printable(char *text); /* in place */

static inline const char *output_plural(long long count)
{
    return count == 1 ? "" : "s";
}

#endif
