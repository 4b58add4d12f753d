/* This module allocates a rank's input and output, large enough for the whole sweep. */
#ifndef BENCH_BUFFERS_H
#define BENCH_BUFFERS_H

#include <stdbool.h>
#include <stddef.h>

struct buffers {
    char *send;
    char *recv;
    bool device;
};

struct buffers buffers_allocate(size_t bytes, bool device);
void buffers_free(const struct buffers *buffers);

#endif
