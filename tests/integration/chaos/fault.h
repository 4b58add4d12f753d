/* This module injects a program's fault into the rank that runs it. */
#ifndef TESTS_INTEGRATION_CHAOS_FAULT_H
#define TESTS_INTEGRATION_CHAOS_FAULT_H

#include "integration/chaos/perform.h"

void fault_set_up(const struct rank *self, const struct process *process);

/* The victim calls this before the fault's step. A signal or an abort then comes by itself, and an
 * exit at once; a mismatch or an early destroy is the caller's to make. */
void fault_begin(void);

/* Each rank calls this when it has left the program. The victim has then had its fault. */
void fault_finish(void);

/* Waits until the fault has struck. */
void fault_await(void);

/* The last rank to call this wakes the victim of a long stop. */
void fault_wake_victim(void);

#endif
