/* Copying and filling memory, in a stream's order. On the null stream it is done on return. */
#ifndef DEVICE_EMU_TRANSFER_H
#define DEVICE_EMU_TRANSFER_H

#include "device_emu/stream.h"

/* The ranges may overlap. */
int transfer_copy(struct stream *stream, void *to, const void *from, size_t bytes);
int transfer_fill(struct stream *stream, void *to, int value, size_t bytes);

#endif
