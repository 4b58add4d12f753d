/* Files that a setting names. They live in memory, and vanish with the rank. */
#ifndef TESTS_SUPPORT_FILES_H
#define TESTS_SUPPORT_FILES_H

#include "support/check.h"

/* Points the environment variable at a new file with this text, and gives its descriptor. */
int files_provide(const char *variable, const char *text);

/* What was written since the last read; valid until the next. */
const char *files_read(int file);

/* Evaluates its arguments twice. */
#define CHECK_SAYS(text, words) CHECK_THAT(strstr(text, words), "no '%s' in:\n%s", words, text)

#endif
