/* This module checks an LcalCommConfig, and turns it into settings and a bootstrap address. */
#ifndef API_CONFIG_H
#define API_CONFIG_H

#include "comm/comm.h"
#include "lcal_ext.h"

enum { MAX_WINDOW_MIB = 1 << 18 };

/* `settings` holds the environment's, which the configuration overrides. On success the caller
 * releases the bootstrap address's TLS credentials. */
int config_apply(const LcalCommConfig *config, int rank, struct comm_settings *settings,
                 struct bootstrap_address *address);

#endif
