#include "base/log.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"

static _Atomic enum log_level threshold = LOG_WARN;
static atomic_int destination = STDERR_FILENO;

/* Once open, the file's descriptor is only ever redirected, so that writers need no lock. */
static atomic_int log_file = -1;

static int open_file(const char *pattern)
{
    char path[PATH_MAX];
    struct text text = text_over(path, sizeof(path));
    int unopened = -1;

    text_add_file_name(&text, pattern);
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (file < 0)
        return error_system(LCAL_ERROR_PARA_CHECK_FAIL, "cannot open LCCL_DEBUG_FILE '%s'", path);
    if (!atomic_compare_exchange_strong(&log_file, &unopened, file)) {
        dup3(file, log_file, O_CLOEXEC);
        close(file);
    }
    return 0;
}

int log_configure(enum log_level level, const char *file)
{
    if (*file)
        TRY(open_file(file));
    destination = *file ? log_file : STDERR_FILENO;
    threshold = level;
    return 0;
}

bool log_enabled(enum log_level level)
{
    return level <= atomic_load_explicit(&threshold, memory_order_relaxed);
}

void log_line(enum log_level level, const char *format, ...)
{
    static const char *const labels[] = {"DFX", "WARN", "INFO", "TRACE"};
    char message[2 * ERROR_TEXT_BYTES];
    va_list arguments;

    if (!log_enabled(level))
        return;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    dprintf(destination, "LCCL %s [%d] %s\n", labels[level], (int)getpid(), message);
}
