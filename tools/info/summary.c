/* What this machine offers the job, and what would hurt it. */
#include <math.h>
#include <stdarg.h>
#include <string.h>
#include <sys/resource.h>

#include "base/socket.h"
#include "bootstrap/server.h"
#include "commands.h"
#include "output.h"
#include "topology/cores.h"
#include "transport/fabric/endpoint.h"

struct findings {
    json_t *errors; /* init would fail */
    json_t *warnings;
};

static PRINTF_LIKE(2, 3) void note(json_t *list, const char *format, ...)
{
    char text[OPTION_TEXT_BYTES];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    json_array_append_new(list, json_string(output_printable(text).text));
}

static void show(const char *key, const char *label, const char *value)
{
    struct printable shown = output_printable(value);

    output_text("%s: %s\n", label, shown.text);
    output_set(key, json_string(shown.text));
}

/* An RDMA provider is opened as in init, since only that shows whether it works. */
static int find_provider(const struct job *job, const struct fabric_site *site,
                         struct provider_search *search, struct endpoint_info *found)
{
    struct endpoint *endpoint;
    struct fi_info *info;

    TRY(provider_find(search, site, job->layout.size, &info));
    snprintf(found->provider, sizeof(found->provider), "%s", info->fabric_attr->prov_name);
    libfabric.freeinfo(info);
    if (!search->choice.is_native)
        return 0;
    TRY(endpoint_open(search, site, &(struct endpoint_job){.ranks = job->layout.size}, &endpoint));
    *found = *endpoint_own_address(endpoint);
    endpoint_close(endpoint);
    return 0;
}

static void show_provider(const struct job *job, const struct interface *interface,
                          const struct findings *findings)
{
    struct locality locality = {job->topology, job->places};
    struct fabric_site site = {interface, job->options.interfaces, NULL, &locality};
    struct provider_search search = {0};
    struct endpoint_info found;

    if (find_provider(job, &site, &search, &found) != 0) {
        if (transport_uses_fabric(&job->shape))
            note(findings->errors, "%s", error_text());
        else
            note(findings->warnings, "between hosts, %s", error_text());
        return;
    }
    show("provider", "Provider between hosts", found.provider);
    if (*search.passed_over)
        note(findings->warnings, "RDMA hardware is passed over: %s", search.passed_over);
}

static void show_network(const struct job *job, const struct findings *findings)
{
    struct interface interface;
    char host[SOCKET_TEXT_BYTES];

    if (interface_choose(job->options.interfaces, NULL,
                         &(struct locality){job->topology, job->places}, &interface) != 0) {
        note(findings->errors, "%s", error_text());
        return;
    }
    struct socket_address address = socket_tcp(&interface.address.any, 0);
    show("interface", "Interface between hosts", interface.name);
    show("address", "Address", socket_host(&address, host));
    if (job->selector.machine.hosts > 1 && socket_is_loopback(&address.any))
        note(findings->warnings, "other machines cannot reach lo; see LCCL_SOCKET_IFNAME");
    show_provider(job, &interface, findings);
}

static void show_limits(const struct job *job, const struct findings *findings)
{
    int sharing = job->selector.machine.sharing;
    struct rlimit limit = {0};
    struct cores cores;
    double crowding;

    cores_read(&cores);
    getrlimit(RLIMIT_NOFILE, &limit);
    cores_measure_crowding((const struct cores *[]){&cores}, 1, &crowding);
    int count = job->flags->cores ?: (int)lround(1 / crowding);
    output_text("CPUs: %d\nDescriptor limit: %lld\n", count, (long long)limit.rlim_cur);
    output_set("cpus", json_integer(count));
    output_set("descriptor_limit", json_integer((json_int_t)limit.rlim_cur));
    if (bootstrap_server_check_descriptors(job->layout.size) != 0)
        note(findings->errors, "%s", error_text());
    else if (limit.rlim_cur < 1024)
        note(findings->warnings,
             "only %d descriptors are allowed, fewer than the usual 1024; raise the limit with "
             "ulimit -n",
             (int)limit.rlim_cur);
    if (job->flags->describes_job && sharing > count)
        note(findings->warnings, "%d ranks would take turns on %d CPU%s, which slows every call",
             sharing, count, output_plural(count));
}

static void show_job(const struct job *job, const struct findings *findings)
{
    job_introduce(job);
    show("topology", "Topology", job->options.topology);
    show_network(job, findings);
    show_limits(job, findings);
    if (!job->tuning_fits)
        note(findings->warnings,
             "LCCL_TUNING_FILE is for '%s', but the job is '%s', so it is not used",
             job->selector.tuning.shape, job->selector.shape);
    if (job->options.backend == BACKEND_FABRIC && job->selector.machine.sharing > 1)
        note(findings->warnings, "LCCL_BACKEND=fabric keeps a host's ranks from sharing memory");
}

static void print_findings(const char *label, const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        output_text("%s: %s\n", label, json_string_value(json_array_get(list, i)));
}

int summary_run(struct job *job, const struct flags *flags)
{
    struct findings findings = {output_list("errors"), output_list("warnings")};

    show("version", "LCCL version", VERSION_TEXT);
    show("kernels", "Vector kernels", fold_instruction_set());
    if (job_open(job, flags) == 0)
        show_job(job, &findings);
    else
        note(findings.errors, "%s", error_text());
    print_findings("Warning", findings.warnings);
    print_findings("Error", findings.errors);
    return json_array_size(findings.errors) ? FOUND_FAULT : 0;
}
