/* A loopback address for a job to meet at. */
#ifndef TESTS_INTEGRATION_COMMUNICATORS_FIXTURES_H
#define TESTS_INTEGRATION_COMMUNICATORS_FIXTURES_H

#include "support/job.h"

/* No interface has this loopback address, so ranks reach it by TCP, as if from another host. */
#define FAR_HOST "127.0.0.2"

struct site {
    int socket; /* bound, which keeps the port ours, but not listening; -1 if that failed */
    char address[64];
};

/* Unless it is exclusive, the library can bind the port too. */
struct site site_reserve(const char *host, bool exclusive);

/* For the site that is the job's argument. */
LcalCommConfig site_config(const struct rank *self);

/* Joins, and checks a sum. */
LcalCommPtr site_join(const LcalCommConfig *config, int size, int rank);
void site_check_sum(LcalCommPtr comm);

#endif
