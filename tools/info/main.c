/* lccl-info: shows what the library would decide for a job, using the library's own code,
 * and how running jobs stand. */
#include <stdlib.h>

#include "commands.h"
#include "output.h"

enum { EXIT_USAGE = 2 };

static int run(struct job *job, const struct flags *flags)
{
    if (flags->command == SUMMARY)
        return summary_run(job, flags);
    if (flags->command == ENV)
        return env_run();
    if (flags->command == STATUS)
        return status_run();
    TRY(job_open(job, flags));
    switch (flags->command) {
    case TOPO:
        return topo_run(job);
    case PLAN:
        return plan_run(job);
    case VERIFY:
        return verify_run(job);
    default:
        return simulate_run(job);
    }
}

int main(int count, char **words)
{
    static struct job job;
    static struct flags flags;
    int code = flags_read(count, words, &flags);

    output_open(flags.json);
    if (code) {
        fprintf(stderr, "lccl-info: %s\nTry lccl-info --help.\n",
                output_printable(error_text()).text);
        return EXIT_USAGE;
    }
    if (flags.help)
        flags_print_help();
    else
        code = run(&job, &flags);
    job_close(&job);
    code = output_close(code >= 0 && !flags.help) ?: code;
    if (code < 0)
        fprintf(stderr, "lccl-info: %s\n", output_printable(error_text()).text);
    return code ? EXIT_FAILURE : EXIT_SUCCESS;
}
