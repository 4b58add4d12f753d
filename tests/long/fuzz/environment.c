/* The environment: the input's lines are the values of the variables below. Those that name files
 * are left out, and no host's name is looked up. */
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "bootstrap/address.h"
#include "collectives/select/selector.h"
#include "topology/interface.h"

static const char *const names[] = {
    "LCCL_ALGO",         "LCAL_COMM_ID",       "LCCL_SOCKET_IFNAME", "LCCL_TIMEOUT",
    "LCCL_INIT_TIMEOUT", "LCCL_DETERMINISTIC", "LCCL_BACKEND",       "LCCL_DEVICES",
    "LCCL_SECRET",       "LCCL_JOB_ID",        "LCCL_HOSTID",        "LCCL_PORT_RANGE",
};

int __real_getaddrinfo(const char *, const char *, const struct addrinfo *, struct addrinfo **);

int __wrap_getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
                       struct addrinfo **found)
{
    struct addrinfo numeric = *hints;

    numeric.ai_flags |= AI_NUMERICHOST;
    return __real_getaddrinfo(host, service, &numeric, found);
}

static void check(int code)
{
    if (code > 0 || (code && !strstr(error_text(), "LCCL_") && !strstr(error_text(), "LCAL_")))
        abort();
}

static void read_environment(int domain)
{
    static struct options options;
    static struct selector selector;
    struct interface interface;
    struct bootstrap_address server_address;
    int code = options_read(&options);

    check(code);
    if (code)
        return;
    selector = (struct selector){0};
    check(selector_configure(&selector, &options));
    check(bootstrap_address_of_domain(domain, &options, &server_address));
    if (*options.interfaces)
        check(interface_choose(options.interfaces, NULL, NULL, &interface));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    char *variables[COUNT_OF(names) + 2] = {"LCCL_DEBUG=none"};
    char *text = strndup((const char *)data, bytes);
    char *rest = text;
    char **original = environ;

    for (int i = 0; i < COUNT_OF(names) && rest; i++)
        if (asprintf(&variables[i + 1], "%s=%s", names[i], strsep(&rest, "\n")) < 0)
            abort();
    environ = variables;
    read_environment((int)bytes);
    environ = original;
    for (int i = 0; i < COUNT_OF(names); i++)
        free(variables[i + 1]);
    free(text);
    return 0;
}
