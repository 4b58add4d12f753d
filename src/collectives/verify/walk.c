#include "collectives/verify/walk.h"

#include <stdlib.h>

#include "base/arithmetic.h"

/* The links from this many senders to one receiver lie together, so that a rank that sends to all
 * and one that receives from all both move through memory in short strides. */
enum { TILE = 16 };

/* This many ranks go on among themselves for as long as they can, while their state is in a cache.
 * Sweeping round a ring of thousands, a step at a time, is several times slower. */
enum { NEIGHBOURHOOD = 32 };

enum { NOBODY = -1 };

/* Messages so far. The counts wrap round. */
struct counts {
    uint8_t sent : 4;
    uint8_t taken : 4;
};

_Static_assert(16 % LINK_DEPTH == 0 && LINK_DEPTH < 16, "slots rotate evenly as the counts wrap");

/* One lane of one rank. */
struct walker {
    const struct plan *plan;
    const struct step *step;
    int lane;
    int slice;
    int arrived; /* of that step's operands */
    int awaited; /* the peer that it sleeps on, or NOBODY */
    bool attended;

    /* Its pool, as counts of blocks so far. They are freed in the order in which they came. */
    uint32_t staged;
    uint32_t freed;
    const struct step *oldest; /* the step whose message is freed next */
};

struct appointment {
    double time;
    struct walker *walker;
};

struct state {
    const struct walk *walk;
    int size;
    size_t lane_links;
    size_t links;
    struct counts *counts;  /* by link */
    char *slots;            /* by turn of the rotation, then link; only what is used costs memory */
    uint32_t *pool_starts;  /* beside the slots: the sender's `staged` before the message */
    struct walker *walkers; /* by lane, then virtual rank */
    int walker_count;
    struct walker **awake; /* a stack, of those attended to */
    int awake_count;
    struct appointment *agenda; /* a heap, from index 1 */
    int agenda_count;
    size_t unread;
    struct turn turn;
};

/* ---- Links ---- */

static size_t link_of(const struct state *state, int lane, unsigned sender, unsigned receiver)
{
    return lane * state->lane_links + (sender / TILE * state->size + receiver) * TILE +
           sender % TILE;
}

static int queued(struct counts counts)
{
    return (counts.sent - counts.taken) & 15;
}

static void *slot_of(const struct state *state, size_t link, unsigned number)
{
    return state->slots + (number % LINK_DEPTH * state->links + link) * state->walk->slot_bytes;
}

/* ---- Pools ---- */

static bool shares_pool(const struct state *state, const struct walker *walker, int peer)
{
    const struct plan_key *key = &walker->plan->key;
    const int *host_of = key->layout->levels[LEVEL_HOST].unit_of;

    return state->walk->has_pools && host_of[peer] == host_of[key->self];
}

static int blocks_staged(const struct state *state, const struct walker *walker,
                         const struct step *step)
{
    for (int i = 0; i < step->recipient_count; i++)
        if (shares_pool(state, walker, step_recipients(walker->plan, step)[i]))
            return step_width(walker->plan, step);
    return 0;
}

static uint32_t *pool_start_of(const struct state *state, size_t link, unsigned number)
{
    return &state->pool_starts[link * LINK_DEPTH + number % LINK_DEPTH];
}

/* Frees what must go for the walker's step to fit, or else finds the reader to sleep on. */
static bool make_room_in_pool(const struct state *state, struct walker *walker)
{
    const struct plan *plan = walker->plan;
    uint32_t end = walker->staged + blocks_staged(state, walker, walker->step);

    for (; end - walker->freed > (uint32_t)plan->staged; walker->oldest++) {
        if (walker->oldest == plan->steps + plan->step_count)
            walker->oldest = plan->steps;
        for (int i = 0; i < walker->oldest->recipient_count; i++) {
            int peer = step_recipients(plan, walker->oldest)[i];
            size_t link = link_of(state, walker->lane, plan->key.self, peer);

            if (shares_pool(state, walker, peer) && queued(state->counts[link]) &&
                *pool_start_of(state, link, state->counts[link].taken) == walker->freed) {
                walker->awaited = peer;
                return false;
            }
        }
        walker->freed += blocks_staged(state, walker, walker->oldest);
    }
    return true;
}

/* ---- Steps ---- */

/* Finds the step's slots, or else the peer to sleep on. As in the engine, a step needs room on all
 * its outgoing links before it frees an incoming one. */
static inline bool prepare_turn(struct state *state, struct walker *walker)
{
    const struct step *step = walker->step;
    const int16_t *operands = step_operands(walker->plan, step);
    const int16_t *recipients = step_recipients(walker->plan, step);
    int self = walker->plan->key.self;
    struct turn *turn = &state->turn;

    for (; walker->arrived < step->operand_count; walker->arrived++) {
        int peer = operands[walker->arrived];

        if (peer != SELF && !queued(state->counts[link_of(state, walker->lane, peer, self)])) {
            walker->awaited = peer;
            return false;
        }
    }
    for (int i = 0; i < step->recipient_count; i++) {
        size_t link = link_of(state, walker->lane, self, recipients[i]);

        if (queued(state->counts[link]) == LINK_DEPTH) {
            walker->awaited = recipients[i];
            return false;
        }
        turn->sent[i] = slot_of(state, link, state->counts[link].sent);
    }
    if (!make_room_in_pool(state, walker))
        return false;
    for (int i = 0; i < step->operand_count; i++) {
        size_t link = link_of(state, walker->lane, operands[i], self);

        turn->received[i] =
            operands[i] == SELF ? NULL : slot_of(state, link, state->counts[link].taken);
    }
    *turn =
        (struct turn){walker->plan, step, walker->lane, walker->slice, turn->received, turn->sent};
    return true;
}

static void wake(struct state *state, const struct walker *waker, int peer)
{
    struct walker *walker = &state->walkers[waker->lane * state->size + peer];

    if (walker->awaited != waker->plan->key.self)
        return;
    walker->awaited = NOBODY;
    if (walker->attended)
        state->awake[state->awake_count++] = walker;
}

static inline int progress_once(struct state *state, struct walker *walker)
{
    const struct plan *plan = walker->plan;
    const struct step *step = walker->step;

    /* Ranks take short turns, so the processor cannot tell that each plan is read in order. */
    __builtin_prefetch((const char *)step + 2 * CACHE_LINE);
    __builtin_prefetch((const char *)(plan->peers + step->peers) + CACHE_LINE);
    __builtin_prefetch((const char *)(plan->runs + step->runs) + CACHE_LINE);
    TRY(state->walk->run_step(state->walk->context, &state->turn));
    for (int i = 0; i < step->operand_count; i++) {
        int peer = step_operands(plan, step)[i];

        if (peer == SELF)
            continue;
        struct counts *counts = &state->counts[link_of(state, walker->lane, peer, plan->key.self)];
        if (!queued(*counts))
            return error_set(LCAL_ERROR_INTERNAL, "position %d reads from %d twice in one step",
                             plan->key.self, peer);
        if (queued(*counts) == LINK_DEPTH || shares_pool(state, walker, peer))
            wake(state, walker, peer);
        counts->taken++;
        state->unread--;
    }
    for (int i = 0; i < step->recipient_count; i++) {
        int peer = step_recipients(plan, step)[i];
        size_t link = link_of(state, walker->lane, plan->key.self, peer);

        if (shares_pool(state, walker, peer))
            *pool_start_of(state, link, state->counts[link].sent) = walker->staged;
        state->counts[link].sent++;
        state->unread++;
        wake(state, walker, peer);
    }
    walker->staged += blocks_staged(state, walker, step);
    walker->arrived = 0;
    if (++walker->step == plan->steps + plan->step_count) {
        walker->step = plan->steps;
        walker->slice += state->walk->lanes;
    }
    return 0;
}

/* ---- The order of steps ---- */

static void agenda_add(struct state *state, struct appointment added)
{
    int index = ++state->agenda_count;

    for (; index > 1 && added.time < state->agenda[index / 2].time; index /= 2)
        state->agenda[index] = state->agenda[index / 2];
    state->agenda[index] = added;
}

static struct walker *agenda_take(struct state *state)
{
    struct appointment *agenda = state->agenda;
    struct walker *first = agenda[1].walker;
    struct appointment last = agenda[state->agenda_count--];
    int index = 1;

    for (int child = 2; child <= state->agenda_count; index = child, child *= 2) {
        child += child < state->agenda_count && agenda[child + 1].time < agenda[child].time;
        if (last.time <= agenda[child].time)
            break;
        agenda[index] = agenda[child];
    }
    agenda[index] = last;
    return first;
}

static bool has_finished(const struct state *state, const struct walker *walker)
{
    return walker->slice >= state->walk->slices || !walker->plan->step_count;
}

/* The range may wrap round, as a ring does. */
static void attend_to(struct state *state, int first, int count, bool attended)
{
    for (int i = 0; i < count; i++) {
        int index = first + (state->walk->backward ? i : count - 1 - i);
        struct walker *walker = &state->walkers[index % state->walker_count];

        walker->attended = attended;
        if (attended && walker->awaited == NOBODY && !has_finished(state, walker))
            state->awake[state->awake_count++] = walker;
    }
}

static __attribute__((flatten)) int run_awake(struct state *state)
{
    while (state->awake_count) {
        struct walker *walker = state->awake[--state->awake_count];

        while (!has_finished(state, walker) && prepare_turn(state, walker))
            TRY(progress_once(state, walker));
    }
    return 0;
}

/* The neighbourhoods shift by half at each pass, so that what has piled up at a border gets over.
 */
static int run_ahead(struct state *state)
{
    int width = MIN(NEIGHBOURHOOD, state->walker_count);
    int last = (state->walker_count - 1) / width;

    for (int moved = true, shift = 0; moved; shift = width / 2 - shift) {
        moved = false;
        for (int index = 0; index <= last; index++) {
            int first = (state->walk->backward ? last - index : index) * width + shift;

            attend_to(state, first, width, true);
            moved |= state->awake_count > 0;
            TRY(run_awake(state));
            attend_to(state, first, width, false);
        }
    }
    return 0;
}

static int run_by_the_clock(struct state *state)
{
    const struct walk *walk = state->walk;

    attend_to(state, 0, state->walker_count, true);
    for (;;) {
        while (state->awake_count) {
            struct walker *walker = state->awake[--state->awake_count];

            if (!has_finished(state, walker) && prepare_turn(state, walker))
                agenda_add(state, (struct appointment){
                                      walk->ready_time(walk->context, &state->turn), walker});
        }
        if (!state->agenda_count)
            return 0;
        struct walker *first = agenda_take(state);
        prepare_turn(state, first);
        TRY(progress_once(state, first));
        state->awake[state->awake_count++] = first;
    }
}

static int check_ending(const struct state *state)
{
    const struct walker *end = state->walkers + state->walker_count;

    for (const struct walker *walker = state->walkers; walker < end; walker++)
        if (!has_finished(state, walker))
            return error_set(LCAL_ERROR_INTERNAL, "deadlock: position %d is stuck at step %d",
                             walker->plan->key.self, (int)(walker->step - walker->plan->steps));
    for (const struct walker *walker = state->walkers; state->unread && walker < end; walker++)
        for (int peer = 0; peer < state->size; peer++)
            if (queued(state->counts[link_of(state, walker->lane, peer, walker->plan->key.self)]))
                return error_set(LCAL_ERROR_INTERNAL, "position %d leaves a message from %d unread",
                                 walker->plan->key.self, peer);
    return 0;
}

static int run_all(struct state *state)
{
    const struct walk *walk = state->walk;

    for (int index = 0; index < state->walker_count; index++) {
        int lane = index / state->size;
        const struct plan *plan = &walk->plans[lane][index % state->size];

        state->walkers[index] = (struct walker){plan, plan->steps,       lane,
                                                lane, .awaited = NOBODY, .oldest = plan->steps};
    }
    TRY(walk->ready_time ? run_by_the_clock(state) : run_ahead(state));
    return check_ending(state);
}

int walk_run(const struct walk *walk)
{
    size_t size = walk->plans[0]->key.layout->size;
    size_t walkers = walk->lanes * size;
    size_t links = walkers * round_up(size, TILE);
    struct state state = {.walk = walk,
                          .size = (int)size,
                          .lane_links = links / walk->lanes,
                          .links = links,
                          .counts = calloc(links, sizeof(struct counts)),
                          .slots = calloc(links * LINK_DEPTH, walk->slot_bytes),
                          .pool_starts = calloc(links * LINK_DEPTH, sizeof(uint32_t)),
                          .walkers = calloc(walkers, sizeof(struct walker)),
                          .walker_count = (int)walkers,
                          .awake = calloc(walkers, sizeof(struct walker *)),
                          .agenda = calloc(walkers + 1, sizeof(struct appointment)),
                          .turn.received = calloc(size, sizeof(void *)),
                          .turn.sent = calloc(size, sizeof(void *))};
    int code = state.counts && state.slots && state.pool_starts && state.walkers && state.awake &&
                       state.agenda && state.turn.received && state.turn.sent
                   ? run_all(&state)
                   : error_no_memory("a walk of the plans");

    free(state.counts);
    free(state.slots);
    free(state.pool_starts);
    free(state.walkers);
    free(state.awake);
    free(state.agenda);
    free(state.turn.received);
    free(state.turn.sent);
    return code;
}
