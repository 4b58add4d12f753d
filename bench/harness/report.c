#include "report.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "fail.h"
#include "lcal_ext.h"

static const char *const place_titles[] = {"out-of-place", "in-place"};
static const char *const place_keys[] = {"out_of_place", "in_place"};
static const char *const compression_names[] = {"none", "bf16", "int8"};

static const char *rival_name(const struct options *options)
{
    if (options->compare_type)
        return options->compare_type->name;
    return options->compare_mpi ? "MPI" : NULL;
}

static const char *shape_of(const struct job *job)
{
    const char *shape;

    fail_on_error(LcalCommGetShape(job->comm, &shape), "LcalCommGetShape");
    return shape;
}

static const char *library_version(void)
{
    static char text[32];
    int version;

    fail_on_error(LcalGetVersion(&version), "LcalGetVersion");
    snprintf(text, sizeof(text), "%d.%d.%d", version / 10000, version / 100 % 100, version % 100);
    return text;
}

static LcalChoice choice_at(const struct job *job, const struct point *point)
{
    bool direct = point->collective->point_to_point;
    LcalChoice choice;

    /* A ring of sends takes the links that a barrier does. */
    fail_on_error(LcalCommGetChoice(job->comm, direct ? "barrier" : point->collective->name,
                                    direct ? 0 : point->bytes, &choice),
                  "LcalCommGetChoice");
    if (direct)
        choice.algorithm = "none";
    return choice;
}

/* LcalCommGetChoice knows no type, and wider partial results can change what `auto` chooses. */
static void qualify_choice(struct report *report, const struct point *point)
{
    bool is_narrow_float = point->type->kind == TYPE_FLOAT && point->type->size < sizeof(float);

    if (report->choice_qualified || report->job->ranks <= 2 || !point->op ||
        !report->job->options->shows_choice ||
        !(is_narrow_float || point->op->code == LCCL_REDUCE_AVG))
        return;
    printf("# The algorithm shown is that of a float sum; lccl-info plan --type --op has the "
           "others\n");
    report->choice_qualified = true;
}

static void remark_on_compression(struct report *report, LcalCompression compression)
{
    if (compression != report->compression)
        printf(compression
                   ? "# From here on sums are compressed to %s, and checked against its bound\n"
                   : "# From here on results are exact\n",
               compression_names[compression]);
    report->compression = compression;
}

struct report report_open(const struct job *job)
{
    const struct options *options = job->options;
    struct report report = {.job = job};

    if (job->rank != 0)
        return report;
    /* Opened now, so that a bad path does not cost a whole run. */
    if (options->json_file && !(report.json_file = fopen(options->json_file, "we")))
        fail(EXIT_FAILURE, "cannot write %s: %s", options->json_file, strerror(errno));
    report.rows = json_array();
    printf("# LCCL %s, %d rank%s (%s), %s memory, %s stream, checking %s\n", library_version(),
           job->ranks, job->ranks == 1 ? "" : "s", job->launcher,
           options->device_memory ? "device" : "malloc", options->stream ? "created" : "null",
           options->checked_calls ? "on" : "off");
    printf("# Shape: %s\n", shape_of(job));
    fputs(options->remarks, stdout);
    if (options->compare_mpi)
        printf("# MPI: %s, on malloc memory\n", job_mpi_version(job));
    if (rival_name(options))
        printf("# A ratio is %s's time over ours; N/A where it has no such call\n",
               rival_name(options));
    return report;
}

void report_heading(const struct report *report, const struct collective *collective)
{
    const struct options *options = report->job->options;
    const char *rival = rival_name(options);
    int choice_width = options->shows_choice ? 21 : 0;

    if (report->job->rank != 0)
        return;
    printf("#\n# %s%s%s\n", collective->name,
           collective->rooted && options->root == ROOT_ROTATES ? "; the root rotates" : "",
           collective->one_buffer    ? "; it has one buffer, so both halves show the same calls"
           : collective->two_buffers ? "; it cannot be in place, so both halves show the same calls"
                                     : "");
    printf("#%71s%32s", place_titles[OUT_OF_PLACE], place_titles[IN_PLACE]);
    if (rival)
        printf("%*s%18s", 28 + choice_width, place_titles[OUT_OF_PLACE], place_titles[IN_PLACE]);
    printf("\n#%11s %11s %9s %6s %5s", "size", "count", "type", "redop", "root");
    for (int place = 0; place < PLACES; place++)
        printf(" %10s %7s %7s %6s", "time", "algbw", "busbw", "#wrong");
    if (options->shows_choice)
        printf(" %12s %7s", "algo", "backend");
    for (int place = 0; rival && place < PLACES; place++)
        printf(" %10s %6s", rival, "ratio");
    printf("\n#%11s %11s %22s", "(B)", "(elements)", "");
    for (int place = 0; place < PLACES; place++)
        printf(" %10s %7s %7s %6s", "(us)", "(GB/s)", "(GB/s)", "");
    if (rival)
        printf(" %*s %17s", 10 + choice_width, "(us)", "(us)");
    printf("\n");
}

static json_t *describe_point(const struct point *point, LcalChoice choice)
{
    return json_pack("{ss sI sI sI ss ss si ss ss}", "collective", point->collective->name,
                     "requested_size", (json_int_t)point->requested, "size",
                     (json_int_t)point->bytes, "count", (json_int_t)point->count, "type",
                     point->type->name, "redop", point->op ? point->op->name : "none", "root",
                     point->root, "algorithm", choice.algorithm, "backend", choice.backend);
}

static json_t *describe_wrong(const struct report *report, int64_t wrong)
{
    return report->job->options->checked_calls ? json_integer(wrong) : json_null();
}

/* Prints a place's four columns, and gives them as JSON; null if it was not measured. */
static json_t *add_ours(struct report *report, const struct point *point, struct result ours)
{
    double algbw;
    double busbw;

    if (ours.seconds == 0) {
        printf(" %10s %7s %7s %6s", "N/A", "N/A", "N/A", "N/A");
        return NULL;
    }
    algbw = (double)point->bytes / ours.seconds * 1e-9;
    busbw = algbw * collective_bus_factor(point->collective, report->job->ranks);
    report->bus_bandwidth_sum += busbw;
    report->measured++;
    printf(" %10.3f %7.2f %7.2f", ours.seconds * 1e6, algbw, busbw);
    if (report->job->options->checked_calls)
        printf(" %6" PRId64, ours.wrong);
    else
        printf(" %6s", "N/A");
    return json_pack("{sf sf sf so}", "time_us", ours.seconds * 1e6, "algbw", algbw, "busbw", busbw,
                     "wrong", describe_wrong(report, ours.wrong));
}

static void add_rival(struct report *report, const struct row *row, enum place place, json_t *into)
{
    struct result rival = row->rival[place];
    double ratio;

    if (rival.seconds == 0) {
        printf(" %10s %6s", "N/A", "N/A");
        return;
    }
    ratio = rival.seconds / row->ours[place].seconds;
    report->log_ratio_sum[place] += log(ratio);
    report->compared[place]++;
    printf(" %10.3f %6.2f", rival.seconds * 1e6, ratio);
    json_object_set_new(into, "rival",
                        json_pack("{sf sf so}", "time_us", rival.seconds * 1e6, "ratio", ratio,
                                  "wrong", describe_wrong(report, rival.wrong)));
}

void report_row(struct report *report, const struct row *row)
{
    const struct point *point = &row->point;
    bool same_calls =
        collective_has_one_place(point->collective) && row->ours[OUT_OF_PLACE].seconds > 0;
    int64_t rival_wrong = 0;
    LcalChoice choice;
    json_t *object;

    for (int place = 0; place < (same_calls ? 1 : PLACES); place++) {
        report->wrong += row->ours[place].wrong;
        rival_wrong += row->rival[place].wrong;
    }
    report->rival_wrong += rival_wrong;
    if (report->job->rank != 0)
        return;
    choice = choice_at(report->job, point);
    qualify_choice(report, point);
    remark_on_compression(report, row->compression);
    object = describe_point(point, choice);
    json_object_set_new(object, "compression", json_string(compression_names[row->compression]));
    printf("%12" PRId64 " %11" PRId64 " %9s %6s %5d", point->bytes, point->count, point->type->name,
           point->op ? point->op->name : "none", point->root);
    for (int place = 0; place < PLACES; place++) {
        json_t *ours = add_ours(report, point, row->ours[place]);

        json_object_set_new(object, place_keys[place], ours ? ours : json_null());
    }
    if (report->job->options->shows_choice)
        printf(" %12s %7s", choice.algorithm, choice.backend);
    for (int place = 0; rival_name(report->job->options) && place < PLACES; place++)
        add_rival(report, row, place, json_object_get(object, place_keys[place]));
    printf("\n");
    if (rival_wrong)
        printf("# %s gave %" PRId64 " wrong values in the row above\n",
               rival_name(report->job->options), rival_wrong);
    fflush(stdout);
    json_array_append_new(report->rows, object);
}

void report_tuning_heading(const struct report *report, const struct collective *collective,
                           const char *const *names, int count)
{
    if (report->job->rank != 0)
        return;
    printf("#\n# %s: microseconds a call, and how much longer auto takes than the best\n#%11s %12s",
           collective->name, "size", "auto");
    for (int i = 0; i < count; i++)
        printf(" %12s", names[i]);
    printf(" %12s %12s %8s\n", "chosen", "best", "gap");
}

void report_tuning_row(struct report *report, const struct point *point, const char *const *names,
                       int count, const struct result *results, int best)
{
    double gap = results[0].seconds / results[1 + best].seconds - 1;
    LcalChoice choice;
    json_t *object;
    json_t *times;

    for (int i = 0; i <= count; i++)
        report->wrong += results[i].wrong;
    if (report->job->rank != 0)
        return;
    choice = choice_at(report->job, point);
    times = json_object();
    printf("%12" PRId64, point->bytes);
    for (int i = 0; i <= count; i++) {
        printf(" %12.3f", results[i].seconds * 1e6);
        json_object_set_new(times, i ? names[i - 1] : "auto", json_real(results[i].seconds * 1e6));
    }
    printf(" %12s %12s %+7.1f%%\n", choice.algorithm, names[best], 100 * gap);
    for (int i = 0; i <= count; i++)
        if (results[i].wrong)
            printf("# %s gave %" PRId64 " wrong values in the row above\n",
                   i ? names[i - 1] : "auto", results[i].wrong);
    fflush(stdout);
    object = describe_point(point, choice);
    json_object_update_new(
        object, json_pack("{so ss sf}", "times_us", times, "best", names[best], "gap", gap));
    json_array_append_new(report->rows, object);
}

static void write_json(const struct report *report, json_t *mean_ratios)
{
    const struct job *job = report->job;
    const struct options *options = job->options;
    json_t *document =
        json_pack("{ss si ss ss ss sb ss? ss? sO so so* sO}", "lccl", library_version(), "ranks",
                  job->ranks, "launcher", job->launcher, "shape", shape_of(job), "memory",
                  options->device_memory ? "device" : "malloc", "stream", options->stream, "mpi",
                  job_mpi_version(job), "rival", rival_name(options), "rows", report->rows, "wrong",
                  describe_wrong(report, report->wrong + report->rival_wrong), "average_busbw",
                  report->measured ? json_real(report->bus_bandwidth_sum / report->measured) : NULL,
                  "mean_ratio", mean_ratios);

    if (json_dumpf(document, report->json_file, JSON_INDENT(2) | JSON_REAL_PRECISION(6)) != 0 ||
        fputc('\n', report->json_file) == EOF || fclose(report->json_file) != 0)
        fail(EXIT_FAILURE, "cannot write %s: %s", options->json_file, strerror(errno));
    json_decref(document);
}

bool report_close(struct report *report)
{
    int64_t wrong = report->wrong + report->rival_wrong;
    json_t *mean_ratios;

    if (report->job->rank != 0)
        return wrong == 0;
    mean_ratios = json_object();
    printf("#\n");
    for (int place = 0; place < PLACES; place++) {
        double mean;

        if (!report->compared[place])
            continue;
        mean = exp(report->log_ratio_sum[place] / report->compared[place]);
        printf("# Geometric mean ratio : %.2f %s\n", mean, place_titles[place]);
        json_object_set_new(mean_ratios, place_keys[place], json_real(mean));
    }
    if (report->job->options->checked_calls)
        printf("# Out of bounds values : %" PRId64 " %s\n", wrong, wrong ? "FAILED" : "OK");
    else
        printf("# Out of bounds values : N/A\n");
    if (report->measured)
        printf("# Avg bus bandwidth    : %.4f\n", report->bus_bandwidth_sum / report->measured);
    fflush(stdout);
    if (report->json_file)
        write_json(report, mean_ratios);
    json_decref(mean_ratios);
    json_decref(report->rows);
    return wrong == 0;
}
