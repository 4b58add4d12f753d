#include "census.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The command waits for the longer silence, but takes the shorter one if its time runs out. */
enum { SURE_SILENCE_MILLISECONDS = 2000, MIN_SILENCE_MILLISECONDS = 1000 };

static void *or_exit(void *memory)
{
    if (memory)
        return memory;
    fputs("lccl-info: out of memory\n", stderr);
    exit(EXIT_FAILURE);
}

void *census_allocate(size_t count, size_t bytes)
{
    return or_exit(calloc(MAX(count, 1), bytes));
}

/* ---- Taking records ---- */

static int compare_tokens(const void *one, const void *other)
{
    return memcmp(one, other, sizeof(uint64_t));
}

struct family *census_family(struct census *census, uint64_t token, int size)
{
    struct family **found = tfind(&token, &census->by_token, compare_tokens);

    if (found)
        return (*found)->size == size ? *found : NULL;

    struct family *family = census_allocate(1, sizeof(*family) + size * sizeof(*family->ranks));
    *family = (struct family){token, size, census->families, family};
    or_exit(tsearch(family, &census->by_token, compare_tokens));
    return census->families = family;
}

static struct communicator *find_communicator(struct family *family, uint64_t token, int size)
{
    struct communicator **found = tfind(&token, &family->by_token, compare_tokens);

    if (found)
        return (*found)->size == size ? *found : NULL;

    struct communicator *added = census_allocate(1, sizeof(*added) + size * sizeof(*added->ranks));
    *added = (struct communicator){token, size, family, family->communicators};
    or_exit(tsearch(added, &family->by_token, compare_tokens));
    return family->communicators = added;
}

static void *replace(void *old, const struct record *record)
{
    return memcpy(or_exit(realloc(old, record->bytes)), record, record->bytes);
}

static void add_comm(struct family *family, const struct comm_record *record)
{
    struct communicator *communicator = find_communicator(family, record->token, record->size);

    if (communicator)
        communicator->ranks[record->rank].record =
            replace(communicator->ranks[record->rank].record, &record->head);
}

struct family *census_add(struct census *census, const struct record *record)
{
    struct family *family = census_family(census, record->mux, record->size);

    if (!family)
        return NULL;

    struct family_rank *rank = &family->ranks[record->rank];
    if (record->kind == RECORD_MEMBER) {
        rank->member = ((const struct member_record *)record)->member;
    } else if (record->kind == RECORD_COMM) {
        add_comm(family, (const struct comm_record *)record);
    } else if (record->kind == RECORD_RANK) {
        rank->answer = replace(rank->answer, record);
        rank->member = rank->answer->member;
    }
    rank->member.name[sizeof(rank->member.name) - 1] = '\0';
    return family;
}

void census_add_stopped(struct census *census, uint64_t token, int rank, int size, pid_t pid)
{
    struct family *family = census_family(census, token, size);

    if (!family)
        return;

    struct family_rank *stopped = &family->ranks[rank];
    stopped->is_stopped_here = true;
    stopped->local_pid = pid;
    if (!stopped->member.pid) {
        stopped->member.pid = pid;
        gethostname(stopped->member.name, sizeof(stopped->member.name) - 1);
    }
}

/* ---- Silent ranks ---- */

bool census_is_settled(const struct family *family)
{
    for (const struct family_rank *rank = family->ranks; rank < family->ranks + family->size;
         rank++) {
        if (rank->local_pid && !rank->answer && !rank->is_stopped_here)
            return false;
        for (int i = 0; rank->answer && i < record_asked_count(rank->answer); i++) {
            const struct asked_peer *asked = &rank->answer->asked[i];
            const struct family_rank *peer = &family->ranks[asked->rank];

            if (!peer->answer && !peer->is_stopped_here &&
                asked->silent_milliseconds < SURE_SILENCE_MILLISECONDS)
                return false;
        }
    }
    return true;
}

static bool has_on_same_machine(const struct family *family, const struct family_rank *rank,
                                enum standing standing)
{
    for (int other = 0; rank->member.machine && other < family->size; other++)
        if (family->ranks[other].standing == standing &&
            family->ranks[other].member.machine == rank->member.machine)
            return true;
    return false;
}

/* A stopped process's host still acknowledges what is sent to it. Of the two connections that a
 * pair of ranks may have, one may not have found out yet that it is cut off. */
static void judge_silence(struct family *family)
{
    struct family_rank *ranks = family->ranks;
    int silent_links[MAX_RANKS] = {0};
    int cut_links[MAX_RANKS] = {0};

    for (struct family_rank *rank = ranks; rank < ranks + family->size; rank++) {
        rank->standing = rank->answer ? ANSWERS : rank->is_stopped_here ? STOPPED : UNHEARD;
        for (int i = 0; rank->answer && i < record_asked_count(rank->answer); i++) {
            const struct asked_peer *asked = &rank->answer->asked[i];
            bool is_silent = asked->silent_milliseconds >= MIN_SILENCE_MILLISECONDS;

            silent_links[asked->rank] += is_silent;
            cut_links[asked->rank] += is_silent && asked->is_cut_off;
        }
    }
    for (int rank = 0; rank < family->size; rank++) {
        if (ranks[rank].standing != UNHEARD || !silent_links[rank])
            continue;
        bool is_cut_off = 3 * cut_links[rank] >= silent_links[rank] &&
                          !has_on_same_machine(family, &ranks[rank], ANSWERS);
        ranks[rank].standing = is_cut_off ? UNREACHABLE : STOPPED;
    }
    for (struct family_rank *rank = ranks; rank < ranks + family->size; rank++)
        if (rank->standing == UNHEARD && has_on_same_machine(family, rank, UNREACHABLE))
            rank->standing = UNREACHABLE;
}

/* ---- Communicators ---- */

/* A rank that has not answered is known through its control peers. */
static void read_record(struct communicator *communicator, const struct comm_record *record)
{
    struct family_rank *own = &communicator->family->ranks[record->head.rank];

    communicator->ranks[record->rank].family_rank = record->head.rank;
    communicator->ranks[record->rank].standing = ANSWERS;
    for (int i = 0; i < control_peer_count(record->size); i++) {
        struct communicator_rank *peer =
            &communicator->ranks[control_peer_rank(record->rank, record->size, i)];

        if (peer->record)
            continue;
        peer->family_rank = record->peers[i].mux_rank;
        if (record->peers[i].presence != PEER_PRESENT && peer->standing != HAS_LEFT)
            peer->standing = record->peers[i].presence == PEER_LEFT ? HAS_LEFT : IS_GONE;
    }
    for (int i = 0; i < record->wait_count; i++) {
        if (!own->wait || record->waits[i].duration > own->wait->duration) {
            own->wait = &record->waits[i];
            own->waits_in = communicator;
        }
    }
}

static void judge_ranks(struct communicator *communicator)
{
    const struct family *family = communicator->family;
    struct communicator_rank *ranks = communicator->ranks;

    for (int rank = 0; rank < communicator->size; rank++)
        ranks[rank].family_rank = communicator->token == family->token ? rank : -1;
    for (int rank = 0; rank < communicator->size; rank++)
        if (ranks[rank].record)
            read_record(communicator, ranks[rank].record);
    for (struct communicator_rank *rank = ranks; rank < ranks + communicator->size; rank++) {
        if (rank->standing != UNHEARD || rank->family_rank < 0)
            continue;
        enum standing standing = family->ranks[rank->family_rank].standing;
        rank->standing = standing == ANSWERS ? HAS_LEFT : standing;
    }
}

const struct member *census_member(const struct communicator *communicator, int rank)
{
    int family_rank = communicator->ranks[rank].family_rank;
    const struct family_rank *ranks = communicator->family->ranks;

    return family_rank >= 0 && ranks[family_rank].member.pid ? &ranks[family_rank].member : NULL;
}

/* ---- Jobs ---- */

struct role {
    struct family *family;
    struct family_rank *rank;
};

static int compare_processes(const struct role *one, const struct role *other)
{
    const struct member *left = &one->rank->member;
    const struct member *right = &other->rank->member;

    return compare_tokens(&left->machine, &right->machine)
               ?: (left->pid > right->pid) - (left->pid < right->pid);
}

static int compare_roles(const void *one, const void *other)
{
    return compare_processes(one, other)
               ?: compare_tokens(((const struct role *)one)->family,
                                 ((const struct role *)other)->family);
}

static struct family *find_job(struct family *family)
{
    while (family->job != family)
        family = family->job = family->job->job;
    return family;
}

/* What a process waits for in one family explains its absence from another, unless its threads are
 * ranks of their own. */
static void join_process(const struct role *roles, int count)
{
    const struct family_rank *waiting = NULL;
    bool has_thread_ranks = false;

    for (int i = 0; i < count; i++) {
        find_job(roles[i].family)->job = find_job(roles->family);
        has_thread_ranks |= i && roles[i].family == roles[i - 1].family;
        waiting = roles[i].rank->wait ? roles[i].rank : waiting;
    }
    for (int i = 0; waiting && !has_thread_ranks && i < count; i++) {
        if (!roles[i].rank->wait) {
            roles[i].rank->wait = waiting->wait;
            roles[i].rank->waits_in = waiting->waits_in;
        }
    }
}

static void find_jobs(struct census *census)
{
    int count = 0;

    for (const struct family *family = census->families; family; family = family->next)
        count += family->size;

    struct role *roles = census_allocate(count, sizeof(*roles));
    count = 0;
    for (struct family *family = census->families; family; family = family->next)
        for (int rank = 0; rank < family->size; rank++)
            if (family->ranks[rank].member.pid)
                roles[count++] = (struct role){family, &family->ranks[rank]};
    qsort(roles, count, sizeof(*roles), compare_roles);
    for (int first = 0, end = 0; first < count; first = end) {
        while (end < count && compare_processes(&roles[first], &roles[end]) == 0)
            end++;
        join_process(roles + first, end - first);
    }
    for (struct family *family = census->families; family; family = family->next)
        family->job = find_job(family);
    free(roles);
}

void census_conclude(struct census *census)
{
    for (struct family *family = census->families; family; family = family->next) {
        bool has_stopped = false;

        judge_silence(family);
        for (int rank = 0; rank < family->size; rank++)
            has_stopped |= family->ranks[rank].is_stopped_here;
        if (has_stopped && !family->communicators)
            find_communicator(family, family->token, family->size);
        for (struct communicator *each = family->communicators; each; each = each->next)
            judge_ranks(each);
    }
    find_jobs(census);
}

/* ---- The end ---- */

static void free_communicator(void *node)
{
    struct communicator *communicator = node;

    for (int rank = 0; rank < communicator->size; rank++)
        free(communicator->ranks[rank].record);
    free(communicator);
}

static void free_family(void *node)
{
    struct family *family = node;

    for (int rank = 0; rank < family->size; rank++)
        free(family->ranks[rank].answer);
    tdestroy(family->by_token, free_communicator);
    free(family);
}

void census_free(struct census *census)
{
    tdestroy(census->by_token, free_family);
    free(census->joiners);
    free(census->mute_pids);
}
