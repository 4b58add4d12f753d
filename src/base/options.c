#include "base/options.h"

#include <stdatomic.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/descriptor.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"

enum { PREFIX_LENGTH = sizeof("LCCL_") - 1 };

static const char *const backends[] = {"auto", "window", "fabric", NULL};
static const char *const compressions[] = {"none", "bf16", "int8", NULL};

static bool parse_keyword(const char *value, const char *const *keywords, int *field)
{
    for (*field = 0; keywords[*field]; ++*field)
        if (strcasecmp(value, keywords[*field]) == 0)
            return true;
    return false;
}

static bool parse_backend(const char *value, void *field)
{
    return parse_keyword(value, backends, field);
}

static bool parse_compression(const char *value, void *field)
{
    return parse_keyword(value, compressions, field);
}

static bool parse_gbits(const char *value, void *field)
{
    double gbits = 0;

    if (*value && !(text_to_decimal(value, &gbits) && gbits >= 0.001 && gbits <= 10000))
        return false;
    *(int *)field = (int)(1000 * gbits);
    return true;
}

static bool parse_level(const char *value, void *field)
{
    return parse_keyword(value, (const char *[]){"none", "warn", "info", "trace", NULL}, field);
}

static bool parse_switch(const char *value, void *field)
{
    static const char *const words[] = {"0", "1", "false", "true", "off", "on", "no", "yes", NULL};
    bool known = parse_keyword(value, words, field);

    *(int *)field %= 2;
    return known;
}

static bool parse_devices(const char *value, void *field)
{
    long long devices;
    bool valid = text_to_integer(value, 1, OPTION_MAX_DEVICES, &devices);

    *(int *)field = (int)devices;
    return valid;
}

static bool parse_seconds(const char *value, void *field)
{
    double seconds;

    if (!text_to_decimal(value, &seconds) || !(seconds > 0 && seconds <= 1e9))
        return false;
    *(int64_t *)field = (int64_t)(seconds * SECOND);
    return true;
}

/* The kernel probes an idle connection once a second at most. */
static bool parse_host_timeout(const char *value, void *field)
{
    return parse_seconds(value, field) && *(int64_t *)field >= 2 * SECOND;
}

static bool parse_ports(const char *value, void *field)
{
    char low_text[OPTION_TEXT_BYTES];
    size_t length = strcspn(value, "-");
    long long low = 0;
    long long high = 0;

    snprintf(low_text, sizeof(low_text), "%.*s", (int)length, value);
    if (*value && !(value[length] && text_to_integer(low_text, 1, UINT16_MAX, &low) &&
                    text_to_integer(value + length + 1, low, UINT16_MAX, &high)))
        return false;
    *(struct port_range *)field = (struct port_range){(int)low, (int)high};
    return true;
}

static bool parse_text(const char *value, void *field)
{
    memcpy(field, value, strlen(value) + 1);
    return true;
}

#define FIELD(name) offsetof(struct options, name)

static const struct option_row table[] = {
    {"LCCL_BACKEND", parse_backend, FIELD(backend), "auto", "auto, window or fabric",
     "How ranks reach each other; auto uses shared memory in a host and the fabric between hosts"},
    {"LCCL_ALGO", parse_text, FIELD(algorithm), "auto",
     "auto, an algorithm, or a list like allreduce:ring;broadcast:tree", "Forces an algorithm"},
    {"LCCL_TOPO", parse_text, FIELD(topology), "hwloc",
     "hwloc, flat, xml:FILE, synthetic:DESCRIPTION or plugin:FILE",
     "Where the machine's topology comes from"},
    {"LCCL_HOSTID", parse_text, FIELD(host_id), "", "any text",
     "Ranks with different values count as different hosts"},
    {"LCCL_SOCKET_IFNAME", parse_text, FIELD(interfaces), "",
     "a list of prefixes, addresses or subnets; ^ excludes them, = makes names exact",
     "The network interfaces that may be used"},
    {"LCCL_PORT_RANGE", parse_ports, FIELD(ports), "", "LOW-HIGH, with ports from 1 to 65535",
     "The ports that LCCL and libfabric may listen on"},
    {"LCCL_INIT_TIMEOUT", parse_seconds, FIELD(init_timeout), "120",
     "seconds, above 0 and up to 1e9", "How long init waits for the other ranks"},
    {"LCCL_TIMEOUT", parse_seconds, FIELD(timeout), "1800", "seconds, above 0 and up to 1e9",
     "How long a call waits without progress"},
    {"LCCL_HOST_TIMEOUT", parse_host_timeout, FIELD(host_timeout), "30", "seconds, from 2 to 1e9",
     "How long a host may be out of reach before its ranks count as lost"},
    {"LCCL_DETERMINISTIC", parse_switch, FIELD(deterministic), "off",
     "1/0, true/false, on/off or yes/no", "Every reduction is the left fold in rank order"},
    {"LCCL_COMPRESS", parse_compression, FIELD(compression), "none", "none, bf16 or int8",
     "The lossy format in which large sums travel between hosts"},
    {"LCCL_LINK_SPEED", parse_gbits, FIELD(link_mbits), "", "Gbit/s, from 0.001 to 10000",
     "Tells the cost model the network's speed, in place of what the interfaces report"},
    {"LCCL_DEBUG", parse_level, FIELD(debug), "warn", "none, warn, info or trace",
     "What is logged"},
    {"LCCL_DEBUG_FILE", parse_text, FIELD(debug_file), "", "a path; %h is the host, %p the process",
     "Where the log goes, instead of standard error"},
    {"LCAL_COMM_ID", parse_text, FIELD(comm_id), "", "host:port",
     "Makes domains span hosts: rank 0 listens on port + domain"},
    {"LCCL_JOB_ID", parse_text, FIELD(job_id), "", "any text",
     "Keeps the domains of jobs apart, where no launcher does"},
    {"LCCL_SECRET", parse_text, FIELD(secret), "", "any text",
     "Admits ranks to a domain that spans hosts"},
    {"LCCL_DEVICES", parse_devices, FIELD(devices), "8", "a whole number from 1 to 4096",
     "How many devices are emulated"},
    {"LCCL_TRACE_FILE", parse_text, FIELD(trace_file), "", "a path; %h is the host, %p the process",
     "Where a timeline of calls and waits goes, in the Chrome trace format"},
    {"LCCL_TUNING_FILE", parse_text, FIELD(tuning_file), "", "a path",
     "Measured choices of algorithm, as written by a bench program's --write-tuning"},
    {"LCCL_REPLACE_GLOO", parse_switch, FIELD(replaces_gloo), "off",
     "1/0, true/false, on/off or yes/no", "PyTorch's requests for Gloo run on LCCL"},
};

static int read_option(const struct option_row *option, void *field)
{
    const char *set = getenv(option->name);
    char copy[OPTION_TEXT_BYTES];

    if (snprintf(copy, sizeof(copy), "%s", set ? set : "") >= (int)sizeof(copy))
        return error_set(LCAL_ERROR_PARA_CHECK_FAIL, "%s is longer than %d bytes; use %s",
                         option->name, OPTION_TEXT_BYTES - 1, option->choices);
    const char *value = text_trim(copy);
    if (!option->parse(*value ? value : option->fallback, field))
        return error_set(LCAL_ERROR_PARA_CHECK_FAIL, "%s is '%.100s'; use %s", option->name, value,
                         option->choices);
    return 0;
}

static const struct option_row *find_option(const char *name, size_t length)
{
    for (int i = 0; i < COUNT_OF(table); i++)
        if (strlen(table[i].name) == length && memcmp(table[i].name, name, length) == 0)
            return &table[i];
    return NULL;
}

static bool first_sight_of(const char *variable)
{
    static _Atomic uint64_t seen[64];
    uint64_t hash = hash_add_text(0, variable) | 1;

    for (int i = 0; i < COUNT_OF(seen); i++) {
        uint64_t found = 0;

        if (atomic_compare_exchange_strong(&seen[i], &found, hash))
            return true;
        if (found == hash)
            break;
    }
    return false;
}

static bool is_alike_but_for_underscores(const char *known, const char *name, const char *end)
{
    for (;; known++, name++) {
        known += strspn(known, "_");
        name += strspn(name, "_");
        if (!*known || name == end || *known != *name)
            return !*known && name == end;
    }
}

/* The setting that a name would be with the other of our two prefixes, or other underscores; or
 * null. */
static const struct option_row *find_near_miss(const char *name, size_t length)
{
    for (int i = 0; i < COUNT_OF(table); i++)
        if (is_alike_but_for_underscores(table[i].name + PREFIX_LENGTH, name + PREFIX_LENGTH,
                                         name + length))
            return &table[i];
    return NULL;
}

/* Other LCAL_ names are left alone, since Ascend's library has some. */
static void warn_if_unknown(const char *variable)
{
    size_t length = strcspn(variable, "=");
    bool is_lccl = strncmp(variable, "LCCL_", PREFIX_LENGTH) == 0;

    if ((!is_lccl && strncmp(variable, "LCAL_", PREFIX_LENGTH) != 0) ||
        find_option(variable, length))
        return;

    const struct option_row *meant = find_near_miss(variable, length);
    if ((is_lccl || meant) && first_sight_of(variable))
        log_line(LOG_WARN, "%.*s is not a setting of LCCL, and is ignored%s%s", (int)length,
                 variable, meant ? "; use " : "", meant ? meant->name : "");
}

/* Gloo's variable has exact names. */
static void follow_gloo_interfaces(struct options *options)
{
    const char *names = getenv("GLOO_SOCKET_IFNAME");

    if (options->replaces_gloo && !*options->interfaces && names && *names)
        snprintf(options->interfaces, sizeof(options->interfaces), "=%s", names);
}

int options_read(struct options *options)
{
    descriptor_reserve_standard();
    for (int i = 0; i < COUNT_OF(table); i++)
        TRY(read_option(&table[i], (char *)options + table[i].field));
    follow_gloo_interfaces(options);
    TRY(log_configure(options->debug, options->debug_file));
    for (char **variable = environ; variable && *variable; variable++)
        warn_if_unknown(*variable);
    return 0;
}

int options_read_devices(int *devices)
{
    static const char name[] = "LCCL_DEVICES";

    return read_option(find_option(name, strlen(name)), devices);
}

int64_t options_host_timeout(void)
{
    static const char name[] = "LCCL_HOST_TIMEOUT";
    int64_t timeout;

    return read_option(find_option(name, strlen(name)), &timeout) ? NEVER : timeout;
}

struct port_range options_ports(void)
{
    static const char name[] = "LCCL_PORT_RANGE";
    struct port_range ports = {0};

    read_option(find_option(name, strlen(name)), &ports);
    return ports;
}

const char *options_backend_name(enum backend backend)
{
    return backends[backend];
}

const char *options_compression_name(int compression)
{
    return (unsigned)compression < COUNT_OF(compressions) ? compressions[compression] : NULL;
}

const struct option_row *options_row(int index)
{
    return index < COUNT_OF(table) ? &table[index] : NULL;
}
