#include "comm/agreement.h"

#include <string.h>

#include "base/hash.h"
#include "base/log.h"
#include "bootstrap/allgather.h"
#include "control/mismatch.h"
#include "control/mux.h"
#include "transport/fabric/locked_memory.h"

#define TIME_FOR_TRIAL (10 * SECOND)

/* No more of one turn counts, since the peer may be as slow to pin its buffers, or as crowded. */
#define MAX_TURN (50 * MILLISECOND)

enum { TRIAL_PEERS = 2 };

static int gather(const struct agreement *self)
{
    if (*self->job->search->passed_over && !self->own->shortfall)
        self->own->shortfall = SHORTFALL_OWN;
    return bootstrap_allgather(&self->comm->control, self->client, self->own, sizeof(*self->own),
                               self->infos);
}

/* The barrier keeps the messages of two all-gathers apart. */
static int gather_again(const struct agreement *self)
{
    TRY(bootstrap_barrier(self->client, BOOTSTRAP_AGAIN));
    return gather(self);
}

static struct rank_name name_of(const struct agreement *self, int rank)
{
    return member_name(&self->infos[rank].address.member, rank);
}

/* Takes the error's message. The first reason counts. */
static void note_shortfall(const struct agreement *self, enum shortfall shortfall)
{
    struct provider_search *search = self->job->search;

    if (!search->choice.is_native || *search->passed_over)
        return;
    snprintf(search->passed_over, sizeof(search->passed_over), "%s", error_text());
    self->own->shortfall = (int16_t)shortfall;
}

/* Goes down to that choice or further. If none is left, the error has this code, and the message
 * that it has now. */
static int go_down(const struct agreement *self, int number, int code)
{
    char reason[ERROR_TEXT_BYTES];

    snprintf(reason, sizeof(reason), "%s", error_text());
    self->job->search->choice.number = number;
    self->own->failed_trial = false;

    int failure = transport_reopen_fabric(&self->comm->transport, self->job, &self->own->transport);
    return failure ? error_set(code, "%s", reason) : 0;
}

/* ---- Ranks that differ ---- */

static bool answer_provider(const void *infos, int rank, uint64_t *key, struct text *words)
{
    const struct transport_info *info = &((const struct peer_info *)infos)[rank].transport;

    text_add(words, "libfabric provider %.*s", (int)sizeof(info->endpoint.provider),
             info->endpoint.provider);
    *key = hash_add_text(info->choice.number, words->start);
    if (provider_choice_shares_nic(info->choice.number))
        text_add(words, " on one NIC");
    return true;
}

/* If so, the error's message says how. */
static bool ranks_differ(const struct agreement *self)
{
    struct comm *comm = self->comm;
    struct mismatch_query query = {comm->size, comm->members, self->infos, "has", answer_provider};

    for (int rank = 0; rank < comm->size; rank++)
        comm->members[rank] = self->infos[rank].address.member;
    return mismatch_describe(&query);
}

static int meet_the_worst(const struct agreement *self)
{
    int own = self->job->search->choice.number;
    int best = own;
    int worst = own;

    for (int rank = 0; rank < self->comm->size; rank++) {
        best = MIN(best, self->infos[rank].transport.choice.number);
        worst = MAX(worst, self->infos[rank].transport.choice.number);
    }
    if (best == worst) /* the one choice that stands for many providers */
        worst = provider_next_choice(worst, false);
    if (own == worst)
        return 0;
    note_shortfall(self, SHORTFALL_OF_PEER);
    error_format("%s; set FI_PROVIDER alike on every rank", error_text());
    return go_down(self, worst, LCAL_ERROR_MISMATCH);
}

/* ---- The trial ---- */

/* As a rule these are the rank in the same place on the next host, and the one after it, which may
 * be on another NIC. */
static int trial_peer(const struct transport *transport, int index)
{
    int peer = transport->rank + transport->local_size + index;

    while (transport->local_rank_of[peer % transport->shape.size] >= 0)
        peer++;
    return peer % transport->shape.size;
}

/* `outcome` is the trial's own, with its message set. The result is that of init. */
static int greet(const struct agreement *self, int peer, int64_t patience, int *outcome)
{
    struct comm *comm = self->comm;
    int64_t waited = 0;
    int64_t before = clock_now();

    while ((*outcome = fabric_greet(comm->transport.fabric, peer)) == LINK_AGAIN &&
           waited < patience) {
        int64_t now = clock_now();

        waited += MIN(now - before, MAX_TURN);
        before = now;
        TRY(bootstrap_wait_beside(self->client, &comm->control.mux->loop, now + MILLISECOND));
    }
    if (*outcome == LINK_AGAIN)
        *outcome = error_set(LCAL_ERROR_TRANSPORT,
                             "%s did not answer at %s within %g s, over libfabric's %s provider",
                             name_of(self, peer).text, error_text(), clock_seconds(patience),
                             self->own->transport.endpoint.provider);
    return 0;
}

static int run_trial(const struct agreement *self, bool *passed)
{
    struct comm *comm = self->comm;
    int64_t patience = MIN(TIME_FOR_TRIAL, comm->settings.options.init_timeout / 4);
    char reason[ERROR_TEXT_BYTES] = "";
    bool is_spread = false;
    int failed = -1;

    for (int rank = 0; rank < comm->size; rank++)
        transport_learn(&comm->transport, rank, &self->infos[rank].transport);

    int outcome = fabric_start(comm->transport.fabric);
    for (int index = 0; index < TRIAL_PEERS && !outcome; index++)
        TRY(greet(self, trial_peer(&comm->transport, index), patience, &outcome));
    self->own->failed_trial = outcome;
    if (outcome) {
        struct text text = text_over(reason, sizeof(reason));

        /* A provider that cannot pin its buffers may just stay silent. */
        text_add(&text, "%s", error_text());
        if (self->job->search->choice.is_native &&
            locked_memory_check(locked_memory_needed(comm->size) / 2))
            text_add(&text, " (%s)", error_text());
        error_format("%s", reason);
        note_shortfall(self, SHORTFALL_OWN);
    }
    TRY(gather_again(self));
    for (int rank = comm->size - 1; rank >= 0; rank--) {
        failed = self->infos[rank].failed_trial ? rank : failed;
        is_spread |= self->infos[rank].transport.choice.is_spread;
    }
    *passed = failed < 0;
    if (*passed)
        return 0;
    if (outcome)
        error_format("%s", reason);
    else
        error_format("%s cannot reach its peers over libfabric's %s provider",
                     name_of(self, failed).text, self->own->transport.endpoint.provider);
    return go_down(self, provider_next_choice(self->job->search->choice.number, is_spread),
                   LCAL_ERROR_TRANSPORT);
}

/* ---- The outcome ---- */

/* One rank speaks for the job: the lowest of those that know the most. */
static void warn_of_shortfall(const struct agreement *self)
{
    static atomic_bool has_warned;
    const struct provider_search *search = self->job->search;
    int speaker = 0;

    for (int rank = 1; rank < self->comm->size; rank++)
        if (self->infos[rank].shortfall > self->infos[speaker].shortfall)
            speaker = rank;
    if (speaker == self->comm->rank && self->own->shortfall && !atomic_exchange(&has_warned, true))
        log_line(LOG_WARN, "the job uses libfabric's %s provider%s, because on %s, %s",
                 self->own->transport.endpoint.provider,
                 !search->choice.is_native                           ? " instead of RDMA"
                 : provider_choice_shares_nic(search->choice.number) ? " on one NIC of each host"
                                                                     : "",
                 name_of(self, speaker).text, search->passed_over);
}

int agreement_reach(const struct agreement *self)
{
    const struct provider_choice *choice = &self->job->search->choice;
    int *proven = &self->comm->settings.fabric_choice;

    TRY(gather(self));
    if (!self->comm->transport.fabric)
        return 0;
    /* Ranks that have differed may have different versions of libfabric, so they have a trial too.
     */
    for (bool is_doubtful = choice->is_native && choice->number != *proven;; is_doubtful = true) {
        bool passed = !is_doubtful;

        if (ranks_differ(self)) {
            TRY(meet_the_worst(self));
        } else {
            TRY(is_doubtful ? run_trial(self, &passed) : 0);
            if (passed)
                break;
        }
        TRY(gather_again(self));
    }
    if (choice->number != *proven)
        warn_of_shortfall(self);
    *proven = choice->number;
    return 0;
}
