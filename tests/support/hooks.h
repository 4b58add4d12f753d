/* Ways into the library's doings, by the linker's --wrap. Each is off while it is 0. */
#ifndef TESTS_SUPPORT_HOOKS_H
#define TESTS_SUPPORT_HOOKS_H

#include <stdatomic.h>
#include <stdint.h>

/* The steps of init at which a rank hears from the bootstrap server. */
enum init_step { STEP_WELCOME = 1, STEP_JOINED, STEP_INTRODUCED, STEP_CONNECTED, STEP_FINISHED };

/* When this thread's init reaches the step, the process sends itself the signal. */
void hooks_signal_at(enum init_step step, int signal);

/* The same once this thread's split has finished so many of its collectives. */
enum { SPLIT_COLLECTIVES = 3 };
void hooks_signal_in_split(int collectives, int signal);

struct hooks {
    atomic_int *welcomes; /* counts this process's first welcome, in shared memory */
    _Atomic int64_t *signalled_at;
    const char *forbidden; /* fails the rank if the library sends these words on a socket */
    const char *address;   /* what every name resolves to; none is ever looked up */
    atomic_int lookups;
    atomic_int sends;
};

extern struct hooks hooks;

#endif
