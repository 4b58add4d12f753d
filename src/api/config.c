#include "api/config.h"

#include "api/comm_handle.h"
#include "base/clock.h"

static int read_seconds(double seconds, const char *name, int64_t *duration)
{
    if (!(seconds >= 0 && seconds <= 1e9))
        return REFUSE("config.%s is %g; use seconds up to 1e9, or 0 for the default", name,
                      seconds);
    if (seconds > 0)
        *duration = (int64_t)(seconds * SECOND);
    return 0;
}

int config_apply(const LcalCommConfig *config, struct comm_settings *settings, struct venue *venue)
{
    TRY(require(config, "config"));
    if (config->version < 1 || config->size < sizeof(*config))
        return REFUSE("config has no size and version; start from LCAL_COMM_CONFIG_INIT");
    if (config->windowBytes > MOST_WINDOW_MIB * MIB)
        return REFUSE("config.windowBytes is over the limit of %d MiB", MOST_WINDOW_MIB);
    if (config->windowBytes)
        settings->window_bytes = config->windowBytes;
    TRY(read_seconds(config->initTimeout, "initTimeout", &settings->options.init_timeout));
    TRY(read_seconds(config->timeout, "timeout", &settings->options.timeout));
    settings->join_timeout = settings->options.init_timeout;
    if (!config->id || config->address || config->tlsCaFile || config->tlsCertificateFile ||
        config->tlsKeyFile)
        return error_set(LCAL_ERROR_NOT_SUPPORTED, "config needs an id, and no address or TLS");
    return venue_from_id(config->id, venue);
}
