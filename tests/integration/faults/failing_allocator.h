/* Fails one of the library's requests for memory, a mapping or a thread. */
#ifndef TESTS_INTEGRATION_FAULTS_FAILING_ALLOCATOR_H
#define TESTS_INTEGRATION_FAULTS_FAILING_ALLOCATOR_H

#include <stdbool.h>

/* Counted from 1, from now, over all threads. */
void scarcity_begin(int request);

/* True if that request came. */
bool scarcity_end(void);

#endif
