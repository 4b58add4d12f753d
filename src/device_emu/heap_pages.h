/* This module takes the pages behind device memory from the system, and returns them. The heap's
 * lock guards all of it. */
#ifndef DEVICE_EMU_HEAP_PAGES_H
#define DEVICE_EMU_HEAP_PAGES_H

#include <stddef.h>
#include <stdint.h>

#include "device_emu/page_range.h"

/* Memory and swap. */
size_t heap_pages_machine_bytes(void);

/* Under a limit on memory, allocates a range of the file at once, so that passing the limit is an
 * error here and not a signal later, whichever process of a container passes it. With no limit, a
 * page costs nothing until it is touched. A failure may leave part of the range allocated. */
int heap_pages_commit(int file, uint64_t offset, size_t bytes);

void heap_pages_return(struct page_range pages);

#endif
