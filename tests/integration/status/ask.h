/* Running `lccl-info status` from a rank. Every job here has network namespaces of its own, so the
 * command sees no other. */
#ifndef TESTS_INTEGRATION_STATUS_ASK_H
#define TESTS_INTEGRATION_STATUS_ASK_H

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "support/job.h"
#include "support/network.h"

/* The fields of a job on one host. */
#define ON_A_HOST_OF_ITS_OWN                                                                       \
    .backend = JOB_MIXED, .hosts = (const int[JOB_MAX_RANKS]){0}, .namespaces = true,              \
    .cold_fabric = true

/* A Criterion test whose body follows, and runs as the ranks of a job with these fields. */
#define STATUS_TEST(suite, name, ...)                                                              \
    static void suite##_##name(const struct rank *self);                                           \
    Test(suite, name)                                                                              \
    {                                                                                              \
        SKIP_WITHOUT_NAMESPACES();                                                                 \
        cr_assert(job_run(suite##_##name, (struct job){__VA_ARGS__}));                             \
    }                                                                                              \
    static void suite##_##name(const struct rank *self)

/* A build without the programs has none. */
#define SKIP_WITHOUT_COMMAND()                                                                     \
    do {                                                                                           \
        if (access(PROGRAMS "/lccl-info", X_OK) != 0)                                              \
            cr_skip_test("this needs lccl-info");                                                  \
    } while (0)

struct answer {
    int exit_status;
    char *text; /* valid until the next */
};

static inline struct answer ask(const char *flags)
{
    static char *text;
    static size_t room;
    char command[512];

    snprintf(command, sizeof(command), "'%s/lccl-info' status %s", PROGRAMS, flags);
    FILE *output = popen(command, "r");
    CHECK(output && getdelim(&text, &room, '\0', output) > 0);

    int status = pclose(output);
    CHECK_THAT(WIFEXITED(status), "the command ended with status %#x", status);
    return (struct answer){WEXITSTATUS(status), text};
}

/* Whether the text contains the pattern, in which * stands for anything. */
static inline bool says(struct answer answer, const char *pattern)
{
    char whole[1024];

    snprintf(whole, sizeof(whole), "*%s*", pattern);
    return fnmatch(whole, answer.text, 0) == 0;
}

/* The further arguments are a format and its values. */
#define CHECK_SAYS(answer, ...)                                                                    \
    do {                                                                                           \
        char pattern_[512];                                                                        \
        snprintf(pattern_, sizeof(pattern_), __VA_ARGS__);                                         \
        CHECK_THAT(says(answer, pattern_), "no '%s' in:\n%s", pattern_, (answer).text);            \
    } while (0)

/* For a state that the ranks are on their way to. */
static inline struct answer ask_until(const char *pattern)
{
    time_t deadline = time(NULL) + 30;
    struct answer answer;

    while (!says(answer = ask(""), pattern) && time(NULL) < deadline)
        usleep(300000);
    CHECK_SAYS(answer, "%s", pattern);
    return answer;
}

#endif
