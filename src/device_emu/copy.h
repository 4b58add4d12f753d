/* This module runs memcpy and memset in a stream's order, or at once on the null stream. */
#ifndef DEVICE_EMU_COPY_H
#define DEVICE_EMU_COPY_H

#include "device_emu/stream.h"

/* The ranges may overlap. */
int copy_bytes(struct stream *stream, void *to, const void *from, size_t bytes);
int copy_fill(struct stream *stream, void *to, int value, size_t bytes);

#endif
