/* This module reads the environment variables, all of which are in one table in options.c. */
#ifndef BASE_OPTIONS_H
#define BASE_OPTIONS_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum backend { BACKEND_AUTO, BACKEND_WINDOW, BACKEND_FABRIC };

enum { OPTION_TEXT_BYTES = 1024, OPTION_MAX_DEVICES = 4096 };

struct port_range {
    int low;
    int high; /* both 0 if the kernel chooses */
};

/* Texts are trimmed, and empty when unset. The layer that uses a text checks it. */
struct options {
    int backend; /* enum backend */
    int debug;   /* enum log_level */
    int deterministic;
    int compression; /* LcalCompression */
    int link_mbits;  /* 0 if unset */
    int replaces_gloo;
    int devices;
    int64_t init_timeout;
    _Atomic int64_t timeout; /* a communicator's may change */
    int64_t host_timeout;
    struct port_range ports;
    char algorithm[OPTION_TEXT_BYTES];
    char topology[OPTION_TEXT_BYTES];
    char host_id[OPTION_TEXT_BYTES];
    char interfaces[OPTION_TEXT_BYTES];
    char debug_file[OPTION_TEXT_BYTES];
    char comm_id[OPTION_TEXT_BYTES];
    char job_id[OPTION_TEXT_BYTES];
    char secret[OPTION_TEXT_BYTES];
    char tuning_file[OPTION_TEXT_BYTES];
    char trace_file[OPTION_TEXT_BYTES];
};

/* Reads them all, points the log where they say, and warns once of each unknown LCCL_ name,
 * and of each that has LCAL_ for LCCL_. */
int options_read(struct options *options);

/* LCCL_DEVICES alone, for the runtime, which works before any init. */
int options_read_devices(int *devices);

/* LCCL_HOST_TIMEOUT alone, for connections that belong to no communicator yet. A bad value, which
 * options_read refuses, gives NEVER. */
int64_t options_host_timeout(void);

/* LCCL_PORT_RANGE likewise. A bad value gives no range. */
struct port_range options_ports(void);

const char *options_backend_name(enum backend backend);

/* Null if there is no such LcalCompression. */
const char *options_compression_name(int compression);

/* One variable's row in the table. */
struct option_row {
    const char *name;
    bool (*parse)(const char *value, void *field);
    size_t field;         /* its offset in struct options */
    const char *fallback; /* empty if the default is to be unset */
    const char *choices;
    const char *help;
};

/* Null past the table's end. */
const struct option_row *options_row(int index);

#endif
