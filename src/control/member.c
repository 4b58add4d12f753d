#include "control/member.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"

int member_identify(const char *host_id, struct member *member)
{
    char boot_id[64];
    char name[HOST_NAME_MAX + 1] = "";
    struct stat network;

    gethostname(name, sizeof(name) - 1);
    *member = (struct member){.pid = getpid()};
    snprintf(member->name, sizeof(member->name), "%.35s", *host_id ? host_id : name);

    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    bool known = file && fgets(boot_id, sizeof(boot_id), file) &&
                 stat("/proc/thread-self/ns/net", &network) == 0;
    int code = known ? 0 : error_system(LCAL_ERROR_BOOTSTRAP, "cannot tell the host from /proc");

    if (file)
        fclose(file);
    if (!known)
        return code;
    member->kernel = hash_add_text(0, boot_id);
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
