#include "base/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <unistd.h>

#include "base/fork.h"

enum { WORDS = (1 << 20) / 64 }; /* Linux's default ceiling on descriptors */

static _Atomic uint64_t owned[WORDS];

static uint64_t bit_of(int descriptor)
{
    return UINT64_C(1) << (descriptor % 64);
}

static void close_all(void)
{
    for (int word = 0; word < WORDS; word++) {
        for (; owned[word]; owned[word] &= owned[word] - 1)
            close(word * 64 + __builtin_ctzll(owned[word]));
    }
}
RUN_IN_FORKED_CHILD(close_all)

void descriptor_reserve_standard(void)
{
    for (int standard = 0; standard <= STDERR_FILENO; standard++) {
        int placeholder = fcntl(standard, F_GETFD) < 0 ? open("/dev/null", O_PATH | O_CLOEXEC) : -1;

        if (placeholder > STDERR_FILENO) /* another thread came first */
            close(placeholder);
    }
}

int descriptor_close_on_fork(int descriptor)
{
    if (descriptor >= 0 && descriptor / 64 < WORDS)
        owned[descriptor / 64] |= bit_of(descriptor);
    return descriptor;
}

void descriptor_close(int *descriptor)
{
    int cause = errno;

    if (*descriptor < 0)
        return;
    if (*descriptor / 64 < WORDS)
        owned[*descriptor / 64] &= ~bit_of(*descriptor);
    close(*descriptor);
    *descriptor = -1;
    errno = cause;
}
