/* The tuning file. Each rule that is accepted must be the one found at its size. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "collectives/select/tuning.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    static struct tuning tuning;
    FILE *file = fmemopen((void *)data, bytes, "r");
    int code = tuning_read(file, "input", &tuning);

    fclose(file);
    if (code && !strstr(error_text(), "LCCL_TUNING_FILE"))
        abort();
    for (int collective = 0; !code && collective < COLLECTIVE_COUNT; collective++) {
        const struct tuning_rules *rules = &tuning.rules[collective];

        for (const struct tuning_rule *rule = rules->at; rule < rules->at + rules->count; rule++)
            if (tuning_find(&tuning, collective, rule->from_bytes) != rule->algorithm)
                abort();
    }
    tuning_fingerprint(&tuning);
    return 0;
}
