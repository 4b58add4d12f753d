#include "base/cgroup.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static bool lists(char *controllers, const char *controller)
{
    while (controllers)
        if (strcmp(strsep(&controllers, ","), controller) == 0)
            return true;
    return false;
}

/* `controller` is null for version 2, which has one tree for all of them. */
static void climb(const char *mount, const char *controller, const char *group,
                  cgroup_visitor *visit, void *context)
{
    char folder[PATH_MAX];
    struct text text = text_over(folder, sizeof(folder));

    text_add(&text, "%s", mount);
    if (controller)
        text_add(&text, "/%s", controller);

    char *below_root = folder + text.length;
    text_add(&text, "%s/", strcmp(group, "/") == 0 ? "" : group);
    for (char *slash; (slash = strrchr(below_root, '/'));) {
        *slash = '\0';
        visit(folder, !controller, context);
    }
}

void cgroup_visit(const char *membership, const char *mount, const char *controller,
                  cgroup_visitor *visit, void *context)
{
    FILE *file = fopen(membership, "re");
    char line[PATH_MAX];

    if (!file)
        return;
    /* Lines are NUMBER:CONTROLLERS:GROUP, and version 2 names no controllers. */
    while (fgets(line, sizeof(line), file)) {
        char *group = text_trim(line);

        strsep(&group, ":");
        char *controllers = strsep(&group, ":");
        if (group && !*controllers)
            climb(mount, NULL, group, visit, context);
        else if (group && lists(controllers, controller))
            climb(mount, controller, group, visit, context);
    }
    fclose(file);
}

size_t cgroup_number(const char *folder, const char *name, const char *key)
{
    char line[PATH_MAX];
    struct text path = text_over(line, sizeof(line));
    long long number = 0;

    text_add(&path, "%s/%s", folder, name);
    FILE *file = fopen(line, "re");
    if (!file)
        return 0;
    while (!number && fgets(line, sizeof(line), file))
        if (strncmp(line, key, strlen(key)) == 0)
            number = strtoll(line + strlen(key), NULL, 10);
    fclose(file);
    return number > 0 ? number : 0;
}
