/* The option table, with what the environment sets. */
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "output.h"

int env_run(void)
{
    json_t *variables = output_list("variables");
    const struct option_row *option;

    for (int index = 0; (option = options_row(index)); index++) {
        struct printable copy = output_printable(getenv(option->name) ?: "");
        const char *value = text_trim(copy.text);

        /* This output gets pasted into bug reports. */
        if (*value && strcmp(option->name, "LCCL_SECRET") == 0)
            value = "(hidden)";
        output_text("%s%s%s\n    %s.\n    Values: %s. Default: %s.\n", option->name,
                    *value ? "=" : "", value, option->help, option->choices,
                    *option->fallback ? option->fallback : "unset");
        json_array_append_new(variables,
                              json_pack("{ss ss? ss? ss ss}", "name", option->name, "value",
                                        *value ? value : NULL, "default",
                                        *option->fallback ? option->fallback : NULL, "choices",
                                        option->choices, "help", option->help));
    }
    return 0;
}
