#include "collectives/algorithms/algorithm.h"

#include <strings.h>

#include "base/text.h"

#define LIST_ALGORITHM(name) &name##_algorithm,
const struct algorithm *const algorithms[] = {ALGORITHMS(LIST_ALGORITHM)};

int algorithm_parse(const char *name, enum collective collective,
                    const struct algorithm **algorithm)
{
    bool any = collective == COLLECTIVE_COUNT;
    char buffer[128];
    struct text choices = text_over(buffer, sizeof(buffer));

    *algorithm = NULL;
    for (int i = 0; i < ALGORITHM_COUNT; i++) {
        if (!any && !algorithms[i]->write[collective])
            continue;
        if (strcasecmp(name, algorithms[i]->name) == 0)
            *algorithm = algorithms[i];
        text_add(&choices, ", %s", algorithms[i]->name);
    }
    if (*algorithm || strcasecmp(name, "auto") == 0)
        return 0;
    return error_set(LCAL_ERROR_PARA_CHECK_FAIL, "'%.40s' is not an algorithm%s%s; use auto%s",
                     name, any ? "" : " of ", any ? "" : collective_traits[collective].name,
                     buffer);
}
