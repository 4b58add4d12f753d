/* The inquiry fills the census. It asks every process on this host which jobs it is in, and has one
 * rank of each job survey the rest, again and again while some are silent. */
#ifndef INFO_STATUS_INQUIRY_H
#define INFO_STATUS_INQUIRY_H

#include "census.h"

/* Returns within 4.3 s. */
int inquiry_run(struct census *census);

#endif
