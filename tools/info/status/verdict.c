#include "verdict.h"

#include <inttypes.h>
#include <string.h>

#include "../output.h"
#include "../units.h"
#include "holdups.h"
#include "straggler.h"

enum { SENTENCE_BYTES = 4096, MAX_CLAUSES = 6, MAX_WAIT_SENTENCES = 8 };

static const char *const state_names[] = {"healthy", "waiting", "stopped", "unreachable", "failed"};

static const struct {
    const char *key;
    const char *of_one;
    const char *of_many;
} reasons[REASON_COUNT] = {
    [UNHEARD] = {"unknown", "could not be asked from this host",
                 "could not be asked from this host"},
    [STOPPED] = {"stopped", "is stopped", "are stopped"},
    [UNREACHABLE] = {"unreachable", "is unreachable", "are unreachable"},
    [HAS_LEFT] = {"left", "has left the communicator", "have left the communicator"},
    [IS_GONE] = {"gone", "has died or left", "have died or left"},
    [HAS_NOT_CALLED] = {"not_called", "is alive and has not made the call",
                        "are alive and have not made the call"},
    [HAS_QUEUED] = {"queued", "has queued the call behind other work on a stream",
                    "have queued the call behind other work on a stream"},
    [IN_EARLIER_CALL] = {"in_earlier_call", "is still in an earlier call",
                         "are still in an earlier call"},
    [WAITS_ELSEWHERE] = {"waits_elsewhere", "is itself waiting in", "are themselves waiting in"},
    [HAS_NOT_DONE_ITS_PART] = {"not_done", "is alive and has not done its part",
                               "are alive and have not done their part"},
};

struct verdict {
    const struct communicator *communicator;
    json_t *findings;
    json_t *waits;
    bool is_named[MAX_RANKS]; /* in a sentence already */
    int counts[STANDING_COUNT];
};

/* ---- Words ---- */

struct id {
    char text[9];
};

static struct id id_of(uint64_t token)
{
    struct id id;

    snprintf(id.text, sizeof(id.text), "%08" PRIx32, (uint32_t)(token >> 32));
    return id;
}

static json_t *printable_string(const char *text)
{
    char copy[SENTENCE_BYTES];

    snprintf(copy, sizeof(copy), "%s", text);
    return json_string(output_make_printable(copy));
}

static void add_finding(struct verdict *verdict, const char *sentence)
{
    json_array_append_new(verdict->findings, printable_string(sentence));
}

static json_t *list_ranks(const bool *chosen, int size)
{
    json_t *list = json_array();

    for (int rank = 0; rank < size; rank++)
        if (chosen[rank])
            json_array_append_new(list, json_integer(rank));
    return list;
}

static json_t *describe_rank(const struct communicator *communicator, int rank)
{
    const struct member *member = census_member(communicator, rank);

    return json_pack("{si so? so?}", "rank", rank, "host",
                     member ? printable_string(member->name) : NULL, "pid",
                     member ? json_integer(member->pid) : NULL);
}

/* Adds "rank 3 (host b, pid 812)" or "ranks 8-15 (host b)", and returns how many they are. */
static int add_names(struct text *text, const struct communicator *communicator, const bool *chosen)
{
    const struct member *first = NULL;
    bool share_host = true;
    int count = 0;

    for (int rank = 0; rank < communicator->size; rank++) {
        const struct member *member = census_member(communicator, rank);

        if (!chosen[rank])
            continue;
        first = count++ ? first : member;
        share_host &= first && member && strcmp(member->name, first->name) == 0;
    }
    text_add_ranks(text, chosen, communicator->size);
    if (first && share_host && count == 1)
        text_add(text, " (host %s, pid %d)", first->name, (int)first->pid);
    else if (first && share_host)
        text_add(text, " (host %s)", first->name);
    return count;
}

static const char *predicate(int reason, int count)
{
    return count == 1 ? reasons[reason].of_one : reasons[reason].of_many;
}

/* ---- Waits ---- */

static bool have_same_reason(const struct communicator *communicator, const struct holdup *holdup,
                             int rank, int other)
{
    if (holdup->reasons[rank] != WAITS_ELSEWHERE || holdup->reasons[other] != WAITS_ELSEWHERE)
        return holdup->reasons[rank] == holdup->reasons[other];

    const struct family_rank *one = holdups_waiting_rank(communicator, rank);
    const struct family_rank *another = holdups_waiting_rank(communicator, other);
    return one->waits_in == another->waits_in &&
           strcmp(one->wait->title, another->wait->title) == 0;
}

/* About the rank and those after it that have the same reason, which it marks as told. */
static void add_clause(struct text *text, const struct communicator *communicator,
                       const struct holdup *holdup, int first, bool *is_told)
{
    bool chosen[MAX_RANKS] = {false};

    for (int rank = first; rank < communicator->size; rank++) {
        chosen[rank] = have_same_reason(communicator, holdup, first, rank);
        is_told[rank] |= chosen[rank];
    }

    int count = add_names(text, communicator, chosen);
    text_add(text, ", which %s", predicate(holdup->reasons[first], count));
    if (holdup->reasons[first] != WAITS_ELSEWHERE)
        return;

    const struct family_rank *waiting = holdups_waiting_rank(communicator, first);
    text_add(text, " %s", waiting->wait->title);
    if (waiting->waits_in != communicator)
        text_add(text, " of communicator %s", id_of(waiting->waits_in->token).text);
}

static void word_holdup(struct verdict *verdict, const struct holdup *holdup, int waiting)
{
    const struct communicator *communicator = verdict->communicator;
    int64_t longest = holdup->wait->duration;
    bool is_told[MAX_RANKS] = {false};
    char sentence[SENTENCE_BYTES];
    struct text text = text_over(sentence, sizeof(sentence));
    int clauses = 0;
    int others = 0;

    text_add(&text, "%s: ", holdup->wait->title);
    text_add_ranks(&text, holdup->is_waiting, communicator->size);
    text_add(&text, " %s waited %s%" PRId64 " s", waiting == 1 ? "has" : "have",
             holdup->shortest < longest - MAX(longest / 10, SECOND) ? "up to " : "",
             longest / SECOND);
    for (int rank = 0; rank < communicator->size; rank++) {
        if (holdup->reasons[rank] == ANSWERS)
            continue;
        if (!is_told[rank] && clauses < MAX_CLAUSES) {
            text_add(&text, clauses++ ? "; and for " : " for ");
            add_clause(&text, communicator, holdup, rank, is_told);
        }
        others += !is_told[rank];
        verdict->is_named[rank] |= is_told[rank];
    }
    if (others)
        text_add(&text, "; and for %d more", others);
    if (!clauses && holdup->wait->number)
        text_add(&text, " for each other; check the network between them");
    add_finding(verdict, sentence);
}

static void take_holdup(void *context, const struct holdup *holdup)
{
    struct verdict *verdict = context;
    const struct communicator *communicator = verdict->communicator;
    json_t *ranks = list_ranks(holdup->is_waiting, communicator->size);
    json_t *culprits = json_array();

    for (int rank = 0; rank < communicator->size; rank++) {
        if (holdup->reasons[rank] == ANSWERS)
            continue;

        json_t *culprit = describe_rank(communicator, rank);
        json_object_set_new(culprit, "reason", json_string(reasons[holdup->reasons[rank]].key));
        json_array_append_new(culprits, culprit);
    }
    if (json_array_size(verdict->waits) < MAX_WAIT_SENTENCES)
        word_holdup(verdict, holdup, (int)json_array_size(ranks));
    json_array_append_new(verdict->waits,
                          json_pack("{so so sf so}", "call", printable_string(holdup->wait->title),
                                    "ranks", ranks, "seconds",
                                    clock_seconds(holdup->wait->duration), "for", culprits));
}

static void find_waits(struct verdict *verdict)
{
    char sentence[64];

    holdups_visit(verdict->communicator, take_holdup, verdict);
    if (json_array_size(verdict->waits) <= MAX_WAIT_SENTENCES)
        return;
    snprintf(sentence, sizeof(sentence), "and %zu more, which --json lists",
             json_array_size(verdict->waits) - MAX_WAIT_SENTENCES);
    add_finding(verdict, sentence);
}

/* ---- The other findings ---- */

static json_t *find_failure(struct verdict *verdict)
{
    for (int rank = 0; rank < verdict->communicator->size; rank++) {
        const struct comm_record *record = verdict->communicator->ranks[rank].record;

        if (record && *record_fault(record)) {
            add_finding(verdict, record_fault(record));
            return printable_string(record_fault(record));
        }
    }
    return NULL;
}

static json_t *find_standing(struct verdict *verdict, enum standing standing)
{
    const struct communicator *communicator = verdict->communicator;
    json_t *list = json_array();
    bool is_news[MAX_RANKS];
    char sentence[SENTENCE_BYTES];
    struct text text = text_over(sentence, sizeof(sentence));

    for (int rank = 0; rank < communicator->size; rank++) {
        bool has_it = communicator->ranks[rank].standing == standing;

        is_news[rank] = has_it && !verdict->is_named[rank];
        verdict->counts[standing] += has_it;
        if (has_it)
            json_array_append_new(list, describe_rank(communicator, rank));
    }

    int count = json_array_size(list) ? add_names(&text, communicator, is_news) : 0;
    text_add(&text, " %s", predicate(standing, count));
    if (count)
        add_finding(verdict, sentence);
    return list;
}

static json_t *find_straggler(struct verdict *verdict)
{
    struct straggler straggler;
    bool chosen[MAX_RANKS] = {false};
    char sentence[SENTENCE_BYTES];
    struct text text = text_over(sentence, sizeof(sentence));

    if (!straggler_find(verdict->communicator, &straggler))
        return NULL;
    chosen[straggler.rank] = true;
    add_names(&text, verdict->communicator, chosen);
    text_add(&text, " is most often last: in %d of the latest %" PRIu64 " calls, by %s on average",
             straggler.times_last, straggler.calls, units_time(straggler.seconds).text);
    add_finding(verdict, sentence);

    json_t *object = describe_rank(verdict->communicator, straggler.rank);
    json_object_set_new(object, "times_last", json_integer(straggler.times_last));
    json_object_set_new(object, "calls", json_integer((json_int_t)straggler.calls));
    json_object_set_new(object, "seconds", json_real(straggler.seconds));
    return object;
}

/* ---- The whole ---- */

/* Ranks that have left break the paths to others, which is no sign of trouble. */
static enum state choose_state(const struct verdict *verdict, bool has_failed)
{
    const int *counts = verdict->counts;

    if (has_failed)
        return STATE_FAILED;
    if (counts[UNREACHABLE] || counts[STOPPED])
        return counts[UNREACHABLE] ? STATE_UNREACHABLE : STATE_STOPPED;
    if (json_array_size(verdict->waits))
        return STATE_WAITING;
    return counts[UNHEARD] && !counts[HAS_LEFT] && !counts[IS_GONE] ? STATE_UNREACHABLE
                                                                    : STATE_HEALTHY;
}

static json_t *count_calls(const struct communicator *communicator)
{
    const struct comm_record *slowest = NULL;

    for (int rank = 0; rank < communicator->size; rank++) {
        const struct comm_record *record = communicator->ranks[rank].record;

        if (record && (!slowest || record->finished < slowest->finished))
            slowest = record;
    }
    return slowest ? json_integer((json_int_t)slowest->finished) : NULL;
}

static json_t *describe_origin(const struct communicator *communicator)
{
    if (communicator->token == communicator->family->token)
        return NULL;

    json_t *ranks = json_array();
    for (int rank = 0; rank < communicator->size; rank++) {
        int family_rank = communicator->ranks[rank].family_rank;

        json_array_append_new(ranks, family_rank < 0 ? json_null() : json_integer(family_rank));
    }
    return json_pack("{ss so}", "id", id_of(communicator->family->token).text, "ranks", ranks);
}

json_t *verdict_make(const struct communicator *communicator, enum state *state)
{
    static const enum standing absences[] = {UNREACHABLE, STOPPED, IS_GONE, HAS_LEFT, UNHEARD};
    struct verdict verdict = {communicator, json_array(), json_array()};
    json_t *error = find_failure(&verdict);
    json_t *object =
        json_pack("{ss si so? sn so? so? so so}", "id", id_of(communicator->token).text, "size",
                  communicator->size, "part_of", describe_origin(communicator), "state", "calls",
                  count_calls(communicator), "error", error, "findings", verdict.findings, "waits",
                  verdict.waits);

    find_waits(&verdict);
    for (int i = 0; i < COUNT_OF(absences); i++)
        json_object_set_new(object, reasons[absences[i]].key, find_standing(&verdict, absences[i]));
    json_object_set_new(object, "straggler", find_straggler(&verdict) ?: json_null());
    *state = choose_state(&verdict, error);
    json_object_set_new(object, "state", json_string(state_names[*state]));
    return object;
}
