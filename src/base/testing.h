/* Switches by which tests reach states that a real run seldom does. They are not exported, so only
 * a program linked with the library's objects can set them. */
#ifndef BASE_TESTING_H
#define BASE_TESTING_H

#include <stdbool.h>
#include <stdint.h>

struct testing {
    uint64_t first_sequence; /* where the counts of calls and of messages start */
    bool register_memory;    /* act as if the fabric provider demanded local registration */
    int version_skew;        /* added to the version that this process claims */
};

extern struct testing testing;

#endif
