/* The verdict is what the command says about one communicator, in words and in JSON. */
#ifndef INFO_STATUS_VERDICT_H
#define INFO_STATUS_VERDICT_H

#include <jansson.h>

#include "census.h"

/* From best to worst. */
enum state { STATE_HEALTHY, STATE_WAITING, STATE_STOPPED, STATE_UNREACHABLE, STATE_FAILED };

/* The object that docs/lccl-info.md describes. Its "findings" are the sentences. */
json_t *verdict_make(const struct communicator *communicator, enum state *state);

#endif
