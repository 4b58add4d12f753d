#include "support/network.h"

#include <fcntl.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/job.h"

static int namespaces[JOB_MAX_RANKS];
static bool made;

bool network_command(const char *format, ...)
{
    char command[512] = "PATH=$PATH:/usr/sbin:/sbin; ";
    size_t used = strlen(command);
    va_list arguments;

    CHECK_THAT(made, "this would change the machine's own network");
    va_start(arguments, format);
    vsnprintf(command + used, sizeof(command) - used, format, arguments);
    va_end(arguments);
    return system(command) == 0;
}

static bool write_map(const char *path, const char *format, unsigned id)
{
    int file = open(path, O_WRONLY);

    return file >= 0 && dprintf(file, format, id) > 0 && close(file) == 0;
}

/* A user namespace gives an ordinary user the right to make the others. */
static bool become_root(void)
{
    uid_t user = geteuid();
    gid_t group = getegid();

    return unshare(CLONE_NEWUSER) == 0 && write_map("/proc/self/setgroups", "deny", 0) &&
           write_map("/proc/self/uid_map", "0 %u 1", user) &&
           write_map("/proc/self/gid_map", "0 %u 1", group);
}

static int enter_new_namespace(void)
{
    return unshare(CLONE_NEWNET) == 0 ? open("/proc/self/ns/net", O_RDONLY) : -1;
}

static bool add_host(int host, int hub)
{
    namespaces[host] = enter_new_namespace();
    return namespaces[host] >= 0 &&
           network_command("w=" NETWORK_INTERFACE "; ip link set lo up && "
                           "ip link add $w type veth peer name port%d netns /proc/self/fd/%d && "
                           "ip address add 10.77.0.%d/24 dev $w && ip link set $w up",
                           host, hub, host + 1) &&
           setns(hub, CLONE_NEWNET) == 0 &&
           network_command("ip link set port%d master hub up", host);
}

/* The kernel may take a second to report a carrier, and until then the bridge forwards nothing. */
static bool await_carrier(int host, int hub)
{
    network_enter(host);
    return network_command("for try in $(seq 500); do ip link show " NETWORK_INTERFACE
                           " | grep -q 'state UP' && exit; sleep 0.01; done; false") &&
           setns(hub, CLONE_NEWNET) == 0;
}

bool network_make(int hosts)
{
    int hub = enter_new_namespace();

    if (hub < 0 && become_root())
        hub = enter_new_namespace();
    made = hub >= 0;
    bool working = made && network_command("ip link add hub up type bridge");
    for (int host = 0; working && host < hosts; host++)
        working = add_host(host, hub);
    for (int host = 0; working && host < hosts; host++)
        working = await_carrier(host, hub);
    return working;
}

void network_enter(int host)
{
    CHECK(setns(namespaces[host], CLONE_NEWNET) == 0);
}

bool network_allowed(void)
{
    int status;
    pid_t child = fork();

    if (child == 0)
        _exit(network_make(1) ? EXIT_SUCCESS : EXIT_FAILURE);
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}
