#include "api/config.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "api/comm_handle.h"
#include "base/clock.h"
#include "control/leave.h"

enum { MAX_CONFIG_BYTES = 4096 };

/* A newer program's struct is longer. It asks for nothing new as long as the rest is zero. */
static int check_size(const LcalCommConfig *config)
{
    const uint8_t *bytes = (const uint8_t *)config;

    if (config->version < 1 || config->size < sizeof(*config) || config->size > MAX_CONFIG_BYTES)
        return REFUSE("config has size %u and version %u; start from LCAL_COMM_CONFIG_INIT",
                      config->size, config->version);
    for (size_t i = sizeof(*config); i < config->size; i++)
        if (bytes[i])
            return error_set(LCAL_ERROR_NOT_SUPPORTED,
                             "config, of version %u, sets a field at byte %zu that version %d "
                             "lacks; leave it at 0, or use a newer LCCL",
                             config->version, i, LCAL_COMM_CONFIG_VERSION);
    return 0;
}

static int read_seconds(double seconds, const char *name, int64_t *duration)
{
    if (!(seconds >= 0 && seconds <= 1e9))
        return REFUSE("config.%s is %g; use seconds up to 1e9, or 0 for the default", name,
                      seconds);
    if (seconds > 0)
        *duration = MAX((int64_t)(seconds * SECOND), 1);
    return 0;
}

static int read_settings(const LcalCommConfig *config, struct comm_settings *settings)
{
    if (config->windowBytes > MAX_WINDOW_MIB * MIB)
        return REFUSE("config.windowBytes is %" PRIu64 ", over the limit of %d MiB",
                      config->windowBytes, MAX_WINDOW_MIB);
    if (config->windowBytes)
        settings->window_bytes = config->windowBytes;
    TRY(read_seconds(config->initTimeout, "initTimeout", &settings->options.init_timeout));

    int64_t timeout = settings->options.timeout;
    TRY(read_seconds(config->timeout, "timeout", &timeout));
    settings->options.timeout = timeout;
    settings->join_timeout = settings->options.init_timeout;
    return 0;
}

static bool wants_tls(const LcalCommConfig *config)
{
    return config->tlsCaFile || config->tlsCertificateFile || config->tlsKeyFile ||
           config->tlsKeyPassword;
}

static int load_tls(const LcalCommConfig *config, struct tls **tls)
{
    static atomic_bool leaves_at_exit;
    struct tls_files files = {config->tlsCaFile, config->tlsCertificateFile, config->tlsKeyFile,
                              config->tlsKeyPassword, config->tlsContext};

    TRY(require(files.ca, "for TLS, config.tlsCaFile"));
    TRY(require(files.certificate, "for TLS, config.tlsCertificateFile"));
    TRY(require(files.key, "for TLS, config.tlsKeyFile"));
    TRY(tls_load(&files, tls));
    /* If OpenSSL was started before, it cleans up at exit, ahead of the library's destructors. A
     * handler that is registered later runs earlier, while the goodbyes can still be sent. */
    if (!atomic_exchange(&leaves_at_exit, true)) {
        atexit(comm_leave_all);
        on_exit(leave_note_exit, NULL);
    }
    return 0;
}

/* An id's bootstrap server is under way already, with a socket and a secret of its own. */
static int use_id(const LcalCommConfig *config, struct bootstrap_address *address)
{
    const char *misplaced = config->listenSocket >= 0 ? "config.listenSocket"
                            : config->instanceId      ? "config.instanceId"
                            : config->secret          ? "config.secret"
                            : wants_tls(config)       ? "TLS"
                                                      : NULL;

    if (misplaced)
        return REFUSE("%s goes with config.address, not with config.id", misplaced);
    return bootstrap_address_from_id(config->id, address);
}

static int check_listener(int listener, const struct bootstrap_address *address)
{
    struct socket_address bound = {.length = sizeof(bound.v6)};
    int protocol;
    socklen_t length = sizeof(protocol);

    if (getsockopt(listener, SOL_SOCKET, SO_PROTOCOL, &protocol, &length) < 0 ||
        protocol != IPPROTO_TCP || getsockname(listener, &bound.any, &bound.length) < 0)
        return REFUSE("config.listenSocket is %d, which is not a TCP socket; use -1 for none",
                      listener);
    if (socket_port(&bound) != socket_port(address->tcp))
        return REFUSE("config.listenSocket is bound to port %d, but config.address has port %d",
                      socket_port(&bound), socket_port(address->tcp));
    return 0;
}

static int use_address(const LcalCommConfig *config, int rank, struct options *options,
                       struct bootstrap_address *address)
{
    if (config->secret && strlen(config->secret) >= sizeof(options->secret))
        return REFUSE("config.secret is over the limit of %zu bytes", sizeof(options->secret) - 1);
    if (config->secret && *config->secret)
        snprintf(options->secret, sizeof(options->secret), "%s", config->secret);
    int code = bootstrap_address_from_text(config->address, config->instanceId, options, address);
    if (code)
        return error_set(code, "in config.address, %s", error_text());
    if (rank == 0 && config->listenSocket >= 0) {
        TRY(check_listener(config->listenSocket, address));
        address->listener = &config->listenSocket;
    }
    if (wants_tls(config))
        return load_tls(config, &address->secret.tls);
    if (!*options->secret)
        bootstrap_address_warn_no_secret(address);
    return 0;
}

int config_apply(const LcalCommConfig *config, int rank, struct comm_settings *settings,
                 struct bootstrap_address *address)
{
    TRY(require(config, "config"));
    TRY(check_size(config));
    TRY(read_settings(config, settings));
    if (!config->id == !config->address)
        return REFUSE("config has %s; set one of the two",
                      config->id ? "both an id and an address" : "neither an id nor an address");
    return config->id ? use_id(config, address)
                      : use_address(config, rank, &settings->options, address);
}
