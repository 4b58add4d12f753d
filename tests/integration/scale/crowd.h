/* More processes than a job of the harness can have, and what each of them sends. */
#ifndef TESTS_INTEGRATION_SCALE_CROWD_H
#define TESTS_INTEGRATION_SCALE_CROWD_H

#include <stdint.h>

enum { JOB_SECONDS = 400, TEST_SECONDS = JOB_SECONDS + 60, USUAL_DESCRIPTORS = 1024 };

/* Runs `body` in so many forked processes, and fails the caller unless all of them return. */
void crowd_run(int count, void (*body)(int index, const void *argument), const void *argument);

/* As far as the hard limit allows. */
void crowd_limit_descriptors(int count);

/* Fails unless the library has sent at most 512 p log2 p bytes from this process. With peer infos
 * sent from one process to all ranks, it would be 7 times that at 64 ranks. */
int64_t crowd_check_bytes_sent(int size);

#endif
