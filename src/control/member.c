#include "control/member.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"

/* Gives the last answer if no descriptor is free, or 0 with errno set if there was none. A
 * bootstrap server in this process may hold the last one for a moment, and a rank that failed for
 * that would not yet know how to reach the server and say so. */
static uint64_t identify_kernel(void)
{
    static _Atomic uint64_t kernel;
    char boot_id[64];
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");

    if (file && fgets(boot_id, sizeof(boot_id), file))
        kernel = hash_add_text(0, boot_id);
    if (file)
        fclose(file);
    return kernel;
}

int member_identify(const char *host_id, struct member *member)
{
    char name[HOST_NAME_MAX + 1] = "";
    struct stat network;

    gethostname(name, sizeof(name) - 1);
    *member = (struct member){.pid = getpid()};
    snprintf(member->name, sizeof(member->name), "%.35s", *host_id ? host_id : name);

    uint64_t kernel = identify_kernel();
    if (!kernel || stat("/proc/thread-self/ns/net", &network) < 0)
        return error_system(LCAL_ERROR_BOOTSTRAP, "cannot tell the host from /proc");
    member->kernel = kernel;
    member->machine = hash_add(member->kernel, network.st_ino);
    member->host = hash_add_text(hash_add(member->machine, geteuid()), host_id);
    return 0;
}

struct rank_name member_name(const struct member *member, int rank)
{
    struct rank_name name;

    snprintf(name.text, sizeof(name.text), "rank %d (host %.35s, pid %d)", rank, member->name,
             (int)member->pid);
    return name;
}
