#include "collectives/collective.h"

#include <strings.h>

#include "base/text.h"

int collective_parse(const char *name, enum collective *collective)
{
    char buffer[192];
    struct text choices = text_over(buffer, sizeof(buffer));

    for (*collective = 0; *collective < COLLECTIVE_COUNT; ++*collective) {
        if (strcasecmp(name, collective_traits[*collective].name) == 0)
            return 0;
        text_add(&choices, "%s%s", *collective ? ", " : "", collective_traits[*collective].name);
    }
    return error_set(LCAL_ERROR_PARA_CHECK_FAIL, "'%.40s' is not a collective; use %s", name,
                     buffer);
}
