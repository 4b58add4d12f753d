#include "tune.h"

#include <stdlib.h>

#include "fail.h"
#include "lcal_ext.h"
#include "tuning_file.h"

enum { MAX_ALGORITHMS = 32 };

/* A new rule must gain this much, or noise would write one for every size. */
static const double worthwhile_gain = 1.03;

struct race {
    int count;
    const char *names[MAX_ALGORITHMS];
    struct side sides[1 + MAX_ALGORITHMS]; /* auto, then each name */
};

static void enter_algorithms(const struct job *job, const char *collective, struct race *race)
{
    const char *name;

    for (int i = 0; i < MAX_ALGORITHMS && (name = LcalGetAlgorithmName(collective, i)); i++) {
        struct side *side = &race->sides[1 + race->count];
        char setting[128];
        int code;

        *side = race->sides[0];
        snprintf(setting, sizeof(setting), "%s:%s", collective, name);
        code = job_connect_forced(job, setting, &side->comm);
        /* Other settings, such as LCCL_DETERMINISTIC, may rule an algorithm out. */
        if (code == LCAL_ERROR_PARA_CHECK_FAIL || code == LCAL_ERROR_NOT_SUPPORTED) {
            if (job->rank == 0)
                printf("# %s is left out: %s\n", name, LcalGetLastError());
            continue;
        }
        fail_on_error(code, "init");
        race->names[race->count++] = name;
    }
    if (!race->count)
        fail(EXIT_FAILURE, "no algorithm of %s can be forced here", collective);
}

static int fastest(const struct result *results, int count)
{
    int best = 0;

    for (int i = 1; i < count; i++)
        if (results[i].seconds < results[best].seconds)
            best = i;
    return best;
}

/* Gives the number of rules, at most one for each point. */
static int run_race(struct report *report, const struct race *race, const struct point *points,
                    int point_count, struct tuning_rule *rules)
{
    const struct job *job = report->job;
    enum place place = options_has(job->options->places, IN_PLACE) ? IN_PLACE : OUT_OF_PLACE;
    struct result results[1 + MAX_ALGORITHMS];
    const struct result *forced = results + 1;
    int rule_count = 0;
    int ruling = 0;

    for (const struct point *point = points; point < points + point_count; point++) {
        int best;

        if (point > points && point->bytes == point[-1].bytes)
            continue;
        measure_point(job, point, place, race->sides, 1 + race->count, results);
        best = fastest(forced, race->count);
        report_tuning_row(report, point, race->names, race->count, results, best);
        if (rule_count && forced[ruling].seconds <= worthwhile_gain * forced[best].seconds)
            continue;
        ruling = best;
        rules[rule_count] = (struct tuning_rule){rule_count ? point->bytes : 0, race->names[best]};
        rule_count++;
    }
    return rule_count;
}

void tune_collective(struct report *report, const struct buffers *buffers,
                     const struct point *points, int point_count)
{
    const struct job *job = report->job;
    const char *path = job->options->tuning_file;
    const char *collective = points->collective->name;
    struct race race = {.sides = {{job->comm, buffers, points->type}}};
    struct tuning_rule *rules =
        fail_on_null(calloc(point_count, sizeof(*rules)), point_count * sizeof(*rules));
    const char *shape;
    int rule_count;

    fail_on_error(LcalCommGetShape(job->comm, &shape), "LcalCommGetShape");
    if (job->rank == 0)
        tuning_file_check(path, shape);
    enter_algorithms(job, collective, &race);
    report_tuning_heading(report, points->collective, race.names, race.count);
    rule_count = run_race(report, &race, points, point_count, rules);
    if (job->rank == 0 && report->wrong) {
        printf("# Values were wrong, so no rule is written\n");
    } else if (job->rank == 0) {
        tuning_file_update(path, shape, collective, rules, rule_count);
        printf("# Wrote %d rule%s to %s\n", rule_count, rule_count == 1 ? "" : "s", path);
    }
    for (int i = 1; i <= race.count; i++)
        fail_on_error(LcclCommDestroy(race.sides[i].comm), "LcclCommDestroy");
    free(rules);
}
