#include "report.h"

#include <stdlib.h>
#include <string.h>

#include "../output.h"
#include "processes.h"
#include "verdict.h"

enum { MAX_PIDS_SHOWN = 4 };

/* ---- Communicators ---- */

static void print_origin(const struct communicator *communicator, const json_t *origin)
{
    bool chosen[MAX_RANKS] = {false};
    char buffer[ERROR_TEXT_BYTES];
    struct text ranks = text_over(buffer, sizeof(buffer));

    for (int rank = 0; rank < communicator->size; rank++)
        if (communicator->ranks[rank].family_rank >= 0)
            chosen[communicator->ranks[rank].family_rank] = true;
    text_add_ranks(&ranks, chosen, communicator->family->size);
    output_text(" (%s of %s)", buffer, json_string_value(json_object_get(origin, "id")));
}

/* The clauses of a long sentence get a line each. */
static void print_finding(const char *sentence)
{
    static const char joint[] = "; and for ";

    output_text("    ");
    for (const char *end; (end = strstr(sentence, joint)); sentence = end + strlen("; "))
        output_text("%.*s;\n      ", (int)(end - sentence), sentence);
    output_text("%s\n", sentence);
}

static void print_verdict(const struct communicator *communicator, const json_t *verdict)
{
    const json_t *origin = json_object_get(verdict, "part_of");
    const json_t *calls = json_object_get(verdict, "calls");
    const json_t *findings = json_object_get(verdict, "findings");

    output_text("  Communicator %s, %d rank%s", json_string_value(json_object_get(verdict, "id")),
                communicator->size, output_plural(communicator->size));
    if (!json_is_null(origin))
        print_origin(communicator, origin);
    if (!json_is_null(calls))
        output_text(", %lld collective call%s", json_integer_value(calls),
                    output_plural(json_integer_value(calls)));
    output_text(": %s\n", json_string_value(json_object_get(verdict, "state")));
    for (size_t i = 0; i < json_array_size(findings); i++)
        print_finding(json_string_value(json_array_get(findings, i)));
}

/* ---- Jobs ---- */

struct entry {
    const struct communicator *communicator;
    json_t *verdict;
    enum state state;
};

/* The worst first, and then the same order in every run: by family, size and first rank. */
static int compare_entries(const void *one, const void *other)
{
    const struct entry *entries[] = {one, other};
    const struct communicator *left = entries[0]->communicator;
    const struct communicator *right = entries[1]->communicator;

    return (int)entries[1]->state - (int)entries[0]->state ?: right->family->size - left->family->size
               ?: memcmp(&left->family->token, &right->family->token, sizeof(uint64_t))
               ?: (right->token == right->family->token) - (left->token == left->family->token)
               ?: right->size - left->size
               ?: left->ranks->family_rank - right->ranks->family_rank
               ?: memcmp(&left->token, &right->token, sizeof(uint64_t));
}

static struct entry *list_entries(const struct census *census, const struct family *job, int *count)
{
    size_t room = 0;

    for (const struct family *family = census->families; family; family = family->next)
        for (const struct communicator *each = family->communicators; family->job == job && each;
             each = each->next)
            room++;

    struct entry *entries = census_allocate(room, sizeof(*entries));
    for (const struct family *family = census->families; family; family = family->next) {
        for (const struct communicator *each = family->communicators; family->job == job && each;
             each = each->next) {
            struct entry *entry = &entries[(*count)++];

            entry->communicator = each;
            entry->verdict = verdict_make(each, &entry->state);
        }
    }
    qsort(entries, *count, sizeof(*entries), compare_entries);
    return entries;
}

/* In ascending order, and each once. */
static void insert_in_order(json_t *list, int number)
{
    size_t place = json_array_size(list);

    while (place && json_integer_value(json_array_get(list, place - 1)) > number)
        place--;
    if (!place || json_integer_value(json_array_get(list, place - 1)) != number)
        json_array_insert_new(list, place, json_integer(number));
}

static json_t *list_local_pids(const struct census *census, const struct family *job)
{
    json_t *pids = json_array();

    for (const struct family *family = census->families; family; family = family->next)
        for (int rank = 0; family->job == job && rank < family->size; rank++)
            if (family->ranks[rank].local_pid)
                insert_in_order(pids, family->ranks[rank].local_pid);
    return pids;
}

static void print_pids(const json_t *pids)
{
    size_t count = json_array_size(pids);

    output_text("pid%s", output_plural((long long)count));
    for (size_t i = 0; i < MIN(count, MAX_PIDS_SHOWN); i++)
        output_text("%s %lld", i ? "," : "", json_integer_value(json_array_get(pids, i)));
    if (count > MAX_PIDS_SHOWN)
        output_text(" and %zu more", count - MAX_PIDS_SHOWN);
}

/* Prints the heading, and returns the list for the job's communicators. */
static json_t *begin_job(const struct census *census, const struct family *job, json_t *jobs)
{
    json_t *pids = list_local_pids(census, job);
    json_t *communicators = json_array();
    struct program_name program =
        process_program((pid_t)json_integer_value(json_array_get(pids, 0)));

    output_make_printable(program.text);
    output_text("%sJob %s", json_array_size(jobs) ? "\n" : "", program.text);
    if (json_array_size(pids)) {
        output_text(", on this host as ");
        print_pids(pids);
    }
    output_text("\n");
    json_array_append_new(jobs, json_pack("{ss so so}", "program", program.text, "pids", pids,
                                          "communicators", communicators));
    return communicators;
}

static bool report_job(const struct census *census, const struct family *job, json_t *jobs)
{
    int count = 0;
    struct entry *entries = list_entries(census, job, &count);
    json_t *communicators = count ? begin_job(census, job, jobs) : NULL;
    bool has_fault = count && entries->state > STATE_WAITING;

    for (int i = 0; i < count; i++) {
        print_verdict(entries[i].communicator, entries[i].verdict);
        json_array_append_new(communicators, entries[i].verdict);
    }
    free(entries);
    return has_fault;
}

/* ---- Ranks in init ---- */

static int compare_sizes(const void *one, const void *other)
{
    return ((const struct joiner *)one)->size - ((const struct joiner *)other)->size;
}

/* They have no token yet, so those with the same size are taken for one job. */
static json_t *report_init(const struct joiner *joiners, int count)
{
    struct program_name program = process_program(joiners->pid);
    json_t *pids = json_array();
    json_t *ranks = json_array();
    bool chosen[MAX_RANKS] = {false};
    char buffer[ERROR_TEXT_BYTES];
    struct text names = text_over(buffer, sizeof(buffer));
    int64_t longest = 0;

    for (const struct joiner *joiner = joiners; joiner < joiners + count; joiner++) {
        insert_in_order(pids, joiner->pid);
        insert_in_order(ranks, joiner->rank);
        chosen[joiner->rank] = true;
        longest = MAX(longest, joiner->waited);
    }
    text_add_ranks(&names, chosen, joiners->size);
    output_text("Job %s, on this host as ", output_make_printable(program.text));
    print_pids(pids);
    output_text("\n  In init for %d s: %s of %d. Ranks on other hosts cannot be asked yet.\n",
                (int)(longest / SECOND), buffer, joiners->size);
    return json_pack("{ss so si so sf}", "program", program.text, "pids", pids, "size",
                     joiners->size, "ranks", ranks, "seconds", clock_seconds(longest));
}

static void report_inits(const struct census *census, bool follows_jobs)
{
    json_t *inits = output_list("inits");
    struct joiner *joiners = census->joiners;

    if (joiners)
        qsort(joiners, census->joiner_count, sizeof(*joiners), compare_sizes);
    for (int first = 0, end = 0; joiners && first < census->joiner_count; first = end) {
        while (end < census->joiner_count && joiners[end].size == joiners[first].size)
            end++;
        output_text("%s", first || follows_jobs ? "\n" : "");
        json_array_append_new(inits, report_init(joiners + first, end - first));
    }
}

bool report_write(const struct census *census)
{
    json_t *jobs = output_list("jobs");
    json_t *mute = output_list("silent_pids");
    bool has_fault = census->mute_count;

    for (const struct family *family = census->families; family; family = family->next)
        if (family->job == family)
            has_fault |= report_job(census, family, jobs);
    report_inits(census, json_array_size(jobs));

    bool has_listed = json_array_size(jobs) || census->joiner_count;
    for (int i = 0; i < census->mute_count; i++)
        insert_in_order(mute, census->mute_pids[i]);
    if (census->mute_count) {
        output_text("%sNo answer from ", has_listed ? "\n" : "");
        print_pids(mute);
        output_text(": stopped, and in a container or otherwise hidden.\n");
    } else if (!has_listed && !census->may_lack_joiners) {
        output_text("You have no LCCL job on this host. Other users' jobs, and those in "
                    "containers, are not shown.\n");
    }
    output_set("complete", json_boolean(census->is_complete && !census->may_lack_joiners));
    if (census->may_lack_joiners)
        output_text(
            "The host is overloaded, so ranks that are in init may be missing. Ask again.\n");
    if (!census->is_complete)
        output_text("\nTime ran out before every rank was heard, so a silent one may only be "
                    "overloaded. Ask again.\n");
    return has_fault;
}
