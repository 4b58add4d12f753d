/* The calls of an open group are in no stream yet, so whatever frees memory asks about them here.
 */
#ifndef API_P2P_H
#define API_P2P_H

#include <stdbool.h>

#include "device_emu/deferred_free.h"

/* The list in which this thread's frees wait for LcclGroupEnd; null if no call does. */
struct fence **group_held_frees(void);

/* Whether one of this thread's calls that wait for LcclGroupEnd has its buffer in the range. */
bool group_uses(const void *start, size_t bytes);

#endif
