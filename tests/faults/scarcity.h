/* Fails one of the library's requests for memory, a mapping or a thread. */
#ifndef TESTS_FAULTS_SCARCITY_H
#define TESTS_FAULTS_SCARCITY_H

#include <stdbool.h>

/* Counted from 1, from now, over all threads. */
void scarcity_begin(int request);

/* True if that request came. */
bool scarcity_end(void);

#endif
