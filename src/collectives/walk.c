#include "collectives/walk.h"

#include <stdlib.h>

#include "transport/link.h"

struct queue {
    int sender;
    int count;
    void *messages[LINK_DEPTH];
    struct queue *next; /* to the same receiver */
};

struct walker {
    int next_step;
    int arrived; /* of that step's operands */
    bool awake;
    struct queue *incoming;
};

struct state {
    int size;
    struct walker *walkers;
    struct queue **queues; /* by sender, then receiver; made on first use */
    int *awake;
    int awake_count;
    void **received;
    void **sent;
};

static struct queue **queue_of(const struct state *state, int sender, int receiver)
{
    return &state->queues[(size_t)sender * state->size + receiver];
}

static int queued(const struct state *state, int sender, int receiver)
{
    const struct queue *queue = *queue_of(state, sender, receiver);

    return queue ? queue->count : 0;
}

static void wake(struct state *state, int position)
{
    if (!state->walkers[position].awake)
        state->awake[state->awake_count++] = position;
    state->walkers[position].awake = true;
}

/* As in the engine, a step needs room on all its outgoing links before it frees an incoming one. */
static bool can_run(struct state *state, const struct plan *plan, const struct step *step)
{
    int self = plan->key.self;
    int *arrived = &state->walkers[self].arrived;

    for (; *arrived < step->operand_count; ++*arrived) {
        int peer = step_operands(plan, step)[*arrived];

        if (peer != SELF && !queued(state, peer, self))
            return false;
    }
    for (int i = 0; i < step->recipient_count; i++)
        if (queued(state, self, step_recipients(plan, step)[i]) == LINK_DEPTH)
            return false;
    *arrived = 0;
    return true;
}

static void *take(struct state *state, int sender, int receiver)
{
    struct queue *queue = *queue_of(state, sender, receiver);
    void *message = queue->messages[0];

    for (int i = 1; i < LINK_DEPTH; i++)
        queue->messages[i - 1] = queue->messages[i];
    if (queue->count-- == LINK_DEPTH)
        wake(state, sender);
    return message;
}

static int give(struct state *state, int sender, int receiver, void *message)
{
    struct queue **queue = queue_of(state, sender, receiver);

    if (!*queue && (*queue = malloc(sizeof(**queue)))) {
        **queue = (struct queue){.sender = sender, .next = state->walkers[receiver].incoming};
        state->walkers[receiver].incoming = *queue;
    }
    if (!*queue) {
        free(message);
        return error_no_memory("a walk of the plans");
    }
    (*queue)->messages[(*queue)->count++] = message;
    wake(state, receiver);
    return 0;
}

static int run_step(const struct walk *walk, struct state *state, const struct plan *plan,
                    const struct step *step)
{
    int self = plan->key.self;

    for (int i = 0; i < step->operand_count; i++) {
        int peer = step_operands(plan, step)[i];

        state->received[i] = peer == SELF ? NULL : take(state, peer, self);
    }
    for (int i = 0; i < step->recipient_count; i++)
        state->sent[i] = NULL;
    int code = walk->run_step(walk->context, plan, step, state->received, state->sent);
    for (int i = 0; i < step->operand_count; i++)
        free(state->received[i]);
    for (int i = 0; i < step->recipient_count; i++) {
        int given = give(state, self, step_recipients(plan, step)[i], state->sent[i]);

        code = code ? code : given;
    }
    return code;
}

static int run_all(const struct walk *walk, struct state *state)
{
    for (int i = 0; i < state->size; i++)
        wake(state, walk->backward ? i : state->size - 1 - i);
    while (state->awake_count) {
        const struct plan *plan = &walk->plans[state->awake[--state->awake_count]];
        struct walker *walker = &state->walkers[plan->key.self];

        walker->awake = false;
        while (walker->next_step < plan->step_count &&
               can_run(state, plan, &plan->steps[walker->next_step]))
            TRY(run_step(walk, state, plan, &plan->steps[walker->next_step++]));
    }
    for (int self = 0; self < state->size; self++)
        if (state->walkers[self].next_step < walk->plans[self].step_count)
            return error_set(LCAL_ERROR_INTERNAL, "deadlock: position %d is stuck at step %d", self,
                             state->walkers[self].next_step);
    for (int self = 0; self < state->size; self++)
        for (const struct queue *queue = state->walkers[self].incoming; queue; queue = queue->next)
            if (queue->count)
                return error_set(LCAL_ERROR_INTERNAL, "position %d leaves a message from %d unread",
                                 self, queue->sender);
    return 0;
}

static void free_queues(struct queue *queue)
{
    for (struct queue *next; queue; queue = next) {
        next = queue->next;
        while (queue->count)
            free(queue->messages[--queue->count]);
        free(queue);
    }
}

int walk_run(const struct walk *walk)
{
    size_t size = walk->plans->key.layout->size;
    struct state state = {.size = (int)size,
                          .walkers = calloc(size, sizeof(struct walker)),
                          .queues = calloc(size * size, sizeof(struct queue *)),
                          .awake = calloc(size, sizeof(int)),
                          .received = calloc(size, sizeof(void *)),
                          .sent = calloc(size, sizeof(void *))};
    int code = state.walkers && state.queues && state.awake && state.received && state.sent
                   ? run_all(walk, &state)
                   : error_no_memory("a walk of the plans");

    for (size_t self = 0; state.walkers && self < size; self++)
        free_queues(state.walkers[self].incoming);
    free(state.walkers);
    free(state.queues);
    free(state.awake);
    free(state.received);
    free(state.sent);
    return code;
}

int walk_build_plans(const struct algorithm *algorithm, const struct plan_key *key,
                     struct plan **plans)
{
    struct plan_key own = *key;
    int code = 0;

    *plans = calloc(key->layout->size, sizeof(struct plan));
    if (!*plans)
        return error_no_memory("the plans");
    for (own.self = 0; own.self < key->layout->size && !code; own.self++)
        code = plan_build(algorithm, &own, &(*plans)[own.self]);
    if (code)
        walk_free_plans(*plans, key->layout->size);
    return code;
}

void walk_free_plans(struct plan *plans, int size)
{
    for (int position = 0; position < size; position++)
        plan_free(&plans[position]);
    free(plans);
}
