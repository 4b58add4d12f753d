#include "topology/cores.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/text.h"

static int tighter(int quota, int other)
{
    return quota && other ? MIN(quota, other) : MAX(quota, other);
}

/* A positive number from a file of words, or else 0: "max" and -1 both mean no limit. */
static long long read_number(const char *folder, const char *name, int word_index)
{
    char path[PATH_MAX];
    struct text text = text_over(path, sizeof(path));
    char words[2][32] = {"", ""};
    long long number;
    FILE *file;
    int count;

    text_add(&text, "%s/%s", folder, name);
    file = fopen(path, "re");
    if (!file)
        return 0;
    count = fscanf(file, "%31s %31s", words[0], words[1]);
    fclose(file);
    return count > word_index && text_to_integer(words[word_index], 1, LLONG_MAX, &number) ? number
                                                                                           : 0;
}

static int quota_of_group(const char *folder, bool version_2)
{
    long long time = read_number(folder, version_2 ? "cpu.max" : "cpu.cfs_quota_us", 0);
    long long period =
        version_2 ? read_number(folder, "cpu.max", 1) : read_number(folder, "cpu.cfs_period_us", 0);

    return time && period ? (int)CLAMP(time / period, 1, INT_MAX) : 0;
}

/* A container may see its own group at the root and none of the path to it, so missing folders do
 * not stop the climb. */
static int quota_up_from(const char *mount, const char *group, bool version_2)
{
    char folder[PATH_MAX];
    struct text text = text_over(folder, sizeof(folder));
    char *below_root;
    int quota = 0;

    text_add(&text, "%s%s", mount, version_2 ? "" : "/cpu");
    below_root = folder + text.length;
    text_add(&text, "%s/", strcmp(group, "/") == 0 ? "" : group);
    for (char *slash; (slash = strrchr(below_root, '/'));) {
        *slash = '\0';
        quota = tighter(quota, quota_of_group(folder, version_2));
    }
    return quota;
}

static bool lists_cpu(char *controllers)
{
    while (controllers)
        if (strcmp(strsep(&controllers, ","), "cpu") == 0)
            return true;
    return false;
}

int cores_read_quota(const char *membership, const char *mount)
{
    FILE *file = fopen(membership, "re");
    char line[PATH_MAX];
    int quota = 0;

    if (!file)
        return 0;
    /* Lines are NUMBER:CONTROLLERS:GROUP, and version 2 names no controllers. */
    while (fgets(line, sizeof(line), file)) {
        char *rest = text_trim(line);
        char *controllers;

        strsep(&rest, ":");
        controllers = strsep(&rest, ":");
        if (rest && (!*controllers || lists_cpu(controllers)))
            quota = tighter(quota, quota_up_from(mount, rest, !*controllers));
    }
    fclose(file);
    return quota;
}

void cores_read(struct cores *cores)
{
    memset(cores, 0, sizeof(*cores));
    /* Fails on a machine with more CPUs than the set holds, which has cores to spare. */
    if (sched_getaffinity(0, sizeof(cores->allowed), &cores->allowed) != 0)
        memset(&cores->allowed, 0xff, sizeof(cores->allowed));
    cores->quota = cores_read_quota("/proc/self/cgroup", "/sys/fs/cgroup");
}

void cores_merge(struct cores *all, const struct cores *one)
{
    CPU_OR(&all->allowed, &all->allowed, &one->allowed);
    all->quota = tighter(all->quota, one->quota);
}

int cores_count(const struct cores *cores)
{
    int allowed = CPU_COUNT(&cores->allowed);

    return cores->quota ? MIN(allowed, cores->quota) : allowed;
}
