/* A poll list gathers descriptors for one wait, from one event loop or several. */
#ifndef NET_POLL_LIST_H
#define NET_POLL_LIST_H

#include <limits.h>
#include <poll.h>
#include <stdbool.h>
#include <stdlib.h>

#include "base/arithmetic.h"
#include "base/clock.h"

/* Starts zeroed. Free `at` in the end. */
struct poll_list {
    struct pollfd *at;
    int count;
    int capacity;
};

/* False if out of memory. */
static inline bool poll_list_add(struct poll_list *list, int descriptor, int events)
{
    if (list->count == list->capacity) {
        int capacity = 2 * list->capacity + 16;
        struct pollfd *grown = realloc(list->at, capacity * sizeof(*grown));

        if (!grown)
            return false;
        list->at = grown;
        list->capacity = capacity;
    }
    list->at[list->count++] = (struct pollfd){descriptor, (short)events};
    return true;
}

static inline void poll_list_wait(struct poll_list *list, int64_t deadline)
{
    int64_t left = deadline - clock_now();

    poll(list->at, list->count, left > 0 ? (int)MIN((left - 1) / MILLISECOND + 1, INT_MAX) : 0);
}

#endif
