/* Two ranks' transports in one thread, which nothing in a link may block. */
#ifndef TESTS_UNIT_TRANSPORT_PAIR_H
#define TESTS_UNIT_TRANSPORT_PAIR_H

#include <criterion/criterion.h>

#include "transport/transport.h"

extern struct transport ranks[2];
extern struct link *ends[2]; /* by rank, on lane 0 */

/* Defines a test for each kind of fabric link. */
#define TEST_FABRICS(name)                                                                         \
    static void name(void);                                                                        \
    Test(fabric, name)                                                                             \
    {                                                                                              \
        name();                                                                                    \
    }                                                                                              \
    Test(strict_fabric, name)                                                                      \
    {                                                                                              \
        name();                                                                                    \
    }                                                                                              \
    static void name(void)

/* Defines a test for each kind of link. */
#define TEST_EVERY_LINK(name)                                                                      \
    static void name(void);                                                                        \
    Test(window, name)                                                                             \
    {                                                                                              \
        name();                                                                                    \
    }                                                                                              \
    TEST_FABRICS(name)

#define assert_ok(call) cr_assert_eq(call, 0, "%s", error_text())

/* Repeats a link call, with both ranks making progress, until it no longer says to try again. */
#define EVENTUALLY(call)                                                                           \
    ({                                                                                             \
        int status;                                                                                \
        while ((status = (call)) == LINK_AGAIN)                                                    \
            pair_progress();                                                                       \
        status;                                                                                    \
    })

/* For tests that need more ranks than the pair. */
enum { MAX_TRANSPORTS = 3 };
void open_transports(struct transport *transports, int size, bool shares_memory);

void close_rank(int rank);
void pair_reopen_fabric(void);
void pair_progress(void);
void must_flush(int rank);

/* A payload depends on its signature, so that no message passes for another. */
void payload_write(char *payload, uint64_t signature, size_t bytes);
void payload_check(const char *payload, uint64_t signature, size_t bytes);

char *device_memory(size_t bytes);

struct send_descriptor descriptor_of(uint64_t signature, size_t bytes);

/* Reserves, writes the payload where told to, and posts; or gives LINK_AGAIN. `buffer` may be null.
 */
int try_send(struct link *link, struct send_descriptor desc, struct send_buffer *buffer);
struct send_buffer must_send(struct link *link, struct send_descriptor desc);

/* These check the payload, and give where it lay. */
const char *must_peek(struct link *link, uint64_t signature, size_t bytes);
const char *must_receive(struct link *link, uint64_t signature, size_t bytes);

#endif
