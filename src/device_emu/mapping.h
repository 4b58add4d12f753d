/* This module makes and maps shared memory: an anonymous file (memfd) that the ranks of a host
 * share. It has no name in any file system, is zeroed, and costs memory only where touched. */
#ifndef DEVICE_EMU_MAPPING_H
#define DEVICE_EMU_MAPPING_H

#include <stddef.h>

/* Close the file with descriptor_close. */
int mapping_create_file(const char *name, size_t bytes, int *file);

/* Unlike ftruncate, raises no signal at the limit on file sizes. */
int mapping_resize_file(int file, size_t bytes);

/* Maps a file's first bytes; the file may then be closed. A forked child faults if it touches
 * the range. */
int mapping_open(int file, size_t bytes, char **start);
void mapping_close(char *start); /* also takes null */

/* Maps the file behind an open mapping once more, at another address and with another length. */
int mapping_reopen(char *open, size_t bytes, char **start);

/* Makes a range fault, and lets go of its file. The addresses stay taken, so that no later mapping
 * appears there. */
void mapping_forbid(char *start, size_t bytes);

#endif
