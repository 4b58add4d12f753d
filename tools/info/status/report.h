/* The report lists the census by job and communicator. */
#ifndef INFO_STATUS_REPORT_H
#define INFO_STATUS_REPORT_H

#include "census.h"

/* For a concluded census. True if some communicator is worse than waiting, or a process is mute. */
bool report_write(const struct census *census);

#endif
