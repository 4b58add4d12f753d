/* Tasks whose course a test controls, and shorthand for the runtime's calls. */
#ifndef TESTS_UNIT_DEVICE_EMU_FIXTURES_H
#define TESTS_UNIT_DEVICE_EMU_FIXTURES_H

#include <criterion/criterion.h>
#include <stdatomic.h>
#include <string.h>

#include "acl/acl.h"
#include "base/error.h"
#include "device_emu/stream.h"

#define OK(call) cr_assert_eq(call, 0, "%s failed: %s", #call, error_text())

#define FAILS(call, code, words)                                                                   \
    do {                                                                                           \
        error_format("no message");                                                                \
        cr_assert_eq(call, code, "%s did not give %s", #call, #code);                              \
        cr_assert(strstr(error_text(), words), "%s said: %s", #call, error_text());                \
    } while (0)

#define REFUSED(call, words) FAILS(call, ACL_ERROR_INVALID_PARAM, words)

/* A task that is stuck until it is opened, and then fails with the message if there is one. */
struct gate {
    atomic_bool open;
    const char *failure;
    size_t work_bytes;
    atomic_int polls;
    atomic_bool passed;
};

void gate_submit(struct stream *stream, struct gate *gate);

aclrtStream new_stream(void);
aclrtEvent new_event(void);
void *new_device_memory(size_t bytes);
struct stream *inside(aclrtStream handle);

/* Makes no call to the library. The test's timeout is its deadline. */
void sleep_until(atomic_bool *flag);

/* Whether a check holds in a forked child, where Criterion's assertions would be lost. */
bool holds_in_child(bool (*check)(void *), void *argument);

#endif
