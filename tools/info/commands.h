/* These are lccl-info's commands, each in a file of its own. They return 0, an error code with
 * its message set, or FOUND_FAULT. */
#ifndef INFO_COMMANDS_H
#define INFO_COMMANDS_H

#include "job.h"

/* The output is complete, and says what is wrong. */
enum { FOUND_FAULT = 1 };

/* These three must work however bad the settings are, so they are given no open job. */
int summary_run(struct job *job, const struct flags *flags);
int env_run(void);
int status_run(void);

int topo_run(const struct job *job);
int plan_run(const struct job *job);
int verify_run(const struct job *job);
int simulate_run(struct job *job);

#endif
