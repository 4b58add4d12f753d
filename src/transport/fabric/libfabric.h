/* This module loads libfabric, and leaves the process as it found it. Loading can take 0.3 s, so
 * only jobs that need the fabric pay for it. */
#ifndef TRANSPORT_FABRIC_LIBFABRIC_H
#define TRANSPORT_FABRIC_LIBFABRIC_H

#include <rdma/fabric.h>

/* libfabric's functions that are not inline. Filled in by libfabric_load. */
struct libfabric {
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_fabric) *fabric;
    __typeof__(fi_version) *version;
    const char *(*strerror)(int code);
};

extern struct libfabric libfabric;

int libfabric_load(void);

#endif
