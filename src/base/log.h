/* This module writes the log, in whole lines, to standard error or LCCL_DEBUG_FILE. */
#ifndef BASE_LOG_H
#define BASE_LOG_H

#include <stdbool.h>

#include "base/error.h"

/* LOG_ALWAYS lines are those that the program asked for; they pass at every level. */
enum log_level { LOG_ALWAYS, LOG_WARN, LOG_INFO, LOG_TRACE };

/* `file` may hold %h and %p; empty means standard error. */
int log_configure(enum log_level level, const char *file);
bool log_enabled(enum log_level level);
void log_line(enum log_level level, const char *format, ...) PRINTF_LIKE(2, 3);

#endif
