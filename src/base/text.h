/* This module builds messages in fixed buffers, and parses the numbers that users type. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* Always terminated; what does not fit is cut off. */
struct text {
    char *start;
    size_t capacity;
    size_t length;
};

struct text text_over(char *buffer, size_t capacity);
void text_add(struct text *text, const char *format, ...) PRINTF_LIKE(2, 3);

/* Adds "rank 3" or "ranks 0-2, 5" for the chosen ones of `size` ranks. */
void text_add_ranks(struct text *text, const bool *chosen, int size);

/* Adds a file name, with %h replaced by the host's name and %p by the process id. */
void text_add_file_name(struct text *text, const char *pattern);

/* Drops outer white space, in place. */
char *text_trim(char *string);

/* Reads a whole decimal number in a range. */
bool text_to_integer(const char *string, long long least, long long most, long long *value);

/* Reads whole bytes, such as 8, 8B, 4K or 4KiB. 4KB is refused, as it could mean 4000. */
bool text_to_size(const char *string, uint64_t *bytes);

/* Reads a number with a decimal point, whatever the program's locale. */
bool text_to_decimal(const char *string, double *value);

#endif
