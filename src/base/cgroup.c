#include "base/cgroup.h"

#include <limits.h>
#include <stdio.h>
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
