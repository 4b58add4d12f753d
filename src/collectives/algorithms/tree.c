/* Two complementary binary trees; slices alternate between them. AllReduce: about 2 log2 p steps
 * and 2n bytes a rank; Broadcast and Reduce: half of both. AllGather and ReduceScatter also go up
 * and down.
 *
 *     variant 0:      4            variant 1:      3
 *                   /   \                        /   \
 *                  2     6                      1     5
 *                 / \   / \                    / \   / \
 *                0   3 5   7                  0   2 4   7
 *                 \                                    /
 *                  1                                  6
 *
 * One has only even inner nodes and the other only odd ones, so no rank forwards in both. Each
 * level of the layout has such a tree over the leaders of its units; a unit is therefore entered by
 * one edge, and a subtree is one range of virtual ranks. */
#include "collectives/algorithms/phases.h"

enum { NONE = -2, MAX_CHILDREN = 2 * LEVEL_COUNT };

_Static_assert(1 + MAX_CHILDREN <= MAX_MARKED_INPUTS, "any child can be marked as a leaf");

struct node {
    int parent; /* NONE at the top */
    struct block_range subtree;
    int child_count;
    int family[1 + MAX_CHILDREN]; /* SELF, then the children, nearest first */
    struct block_range subtrees[1 + MAX_CHILDREN];
};

/* The units that make up one unit of the next level. The root's unit, if among them, is the head:
 * it is numbered 0 and sits above the tree of the others, so the root sends each slice once. */
struct siblings {
    const struct level *level;
    int first;
    int count;
    int head; /* counted from `first`; or NONE */
};

static struct siblings siblings_around(const struct plan_key *key, int level, int vrank)
{
    const struct level *inner = &key->layout->levels[level];
    const struct level *outer = inner + 1;
    int unit = outer->unit_of[vrank];
    int first = inner->unit_of[outer->first[unit]];
    bool headed = collective_traits[key->collective].rooted && outer->unit_of[key->root] == unit;

    return (struct siblings){inner, first, inner->unit_of[outer->first[unit + 1] - 1] + 1 - first,
                             headed ? inner->unit_of[key->root] - first : NONE};
}

static int siblings_start(const struct siblings *siblings, int index)
{
    return siblings->level
        ->first[siblings->first + (index + MAX(siblings->head, 0)) % siblings->count];
}

/* Meaningful only among siblings without a head. */
static struct block_range siblings_range(const struct siblings *siblings, int low, int high)
{
    const int *first = siblings->level->first + siblings->first;

    return RANGE(first[low], first[high] - first[low]);
}

static int top_of(int low, int high, int variant)
{
    int middle = (low + high) / 2;

    return middle % 2 == variant || high - low == 1 ? middle : middle - 1;
}

static int leader_of(const struct plan_key *key, int level, int vrank)
{
    while (level-- > LEVEL_RANK) {
        struct siblings siblings = siblings_around(key, level, vrank);

        vrank = siblings_start(&siblings,
                               siblings.head != NONE ? 0 : top_of(0, siblings.count, key->variant));
    }
    return vrank;
}

static void adopt(const struct plan_key *key, int level, const struct siblings *siblings, int low,
                  int high, struct node *node)
{
    if (low == high)
        return;
    int child = ++node->child_count;
    node->family[child] =
        leader_of(key, level, siblings_start(siblings, top_of(low, high, key->variant)));
    node->subtrees[child] = siblings_range(siblings, low, high);
}

static struct node find_node(const struct plan_key *key)
{
    struct node node = {.parent = NONE, .family = {SELF}};

    for (int level = LEVEL_RANK; level < LEVEL_JOB && node.parent == NONE; level++) {
        struct siblings siblings = siblings_around(key, level, key->self);
        int self = wrap(siblings.level->unit_of[key->self] - siblings.first - MAX(siblings.head, 0),
                        siblings.count);
        int low = 0;
        int high = siblings.count;
        int top = siblings.head != NONE ? 0 : top_of(low, high, key->variant);

        for (; top != self; top = top_of(low, high, key->variant)) {
            node.parent = leader_of(key, level, siblings_start(&siblings, top));
            low = self > top ? top + 1 : low;
            high = self < top ? top : high;
        }
        adopt(key, level, &siblings, low, self, &node);
        adopt(key, level, &siblings, self + 1, high, &node);
        node.subtree = siblings_range(&siblings, low, high);
    }
    return node;
}

/* A leaf has nothing to fold, so it sends its input. */
static unsigned leaves_among(const struct plan_key *key, const struct node *node)
{
    struct plan_key child_key = *key;
    unsigned leaves = 0;

    for (int child = 1; child <= node->child_count; child++) {
        child_key.self = node->family[child];
        leaves |= (find_node(&child_key).child_count == 0) << child;
    }
    return leaves;
}

static void reduce_up(struct plan_builder *builder, const struct node *node)
{
    bool top = node->parent == NONE;

    MOVE(builder, builder_whole(builder), {1 + node->child_count, node->family},
         PEERS(top ? SELF : node->parent), .final = top, .takes = FORM_PARTIAL,
         .inputs = leaves_among(&builder->key, node));
}

static void broadcast_down(struct plan_builder *builder, const struct node *node)
{
    if (node->parent != NONE)
        MOVE(builder, builder_whole(builder), PEERS(node->parent), PEERS(SELF), .final = true);
    MOVE(builder, builder_whole(builder), PEERS(SELF), {node->child_count, node->family + 1},
         .final = true);
}

static void all_reduce(struct plan_builder *builder)
{
    struct node node = find_node(&builder->key);

    builder->blocks = 1;
    reduce_up(builder, &node);
    broadcast_down(builder, &node);
}

static void broadcast(struct plan_builder *builder)
{
    struct node node = find_node(&builder->key);

    builder->blocks = 1;
    broadcast_down(builder, &node);
}

static void reduce(struct plan_builder *builder)
{
    struct node node = find_node(&builder->key);

    builder->blocks = 1;
    reduce_up(builder, &node);
}

static void all_gather(struct plan_builder *builder)
{
    struct node node = find_node(&builder->key);

    builder->width = builder->blocks;
    for (int child = 1; child <= node.child_count; child++)
        MOVE(builder, node.subtrees[child], PEERS(node.family[child]), PEERS(SELF));
    if (node.parent != NONE)
        MOVE(builder, node.subtree, PEERS(SELF), PEERS(node.parent));
    broadcast_down(builder, &node);
}

static void reduce_scatter(struct plan_builder *builder)
{
    struct node node = find_node(&builder->key);

    builder->width = builder->blocks;
    reduce_up(builder, &node);
    if (node.parent != NONE)
        MOVE(builder, node.subtree, PEERS(node.parent), PEERS(SELF), .final = true);
    for (int child = node.child_count; child >= 1; child--)
        MOVE(builder, node.subtrees[child], PEERS(SELF), PEERS(node.family[child]), .final = true);
}

/* Half of the ranks are leaves, but a host with several ranks never is. */
static double growth_upward(const struct machine *machine)
{
    double partial = machine->growth[machine->ranks > 2 ? FORM_PARTIAL : FORM_INPUT];

    return machine->hosts > 1 && machine->sharing > 1 ? partial : (1 + partial) / 2;
}

static double cost(const struct machine *machine, enum collective collective, double n)
{
    struct machine loaded =
        cost_with_growth(machine, collective, FORM_PARTIAL, growth_upward(machine));
    double one_way = cost_of_flow(&loaded, 2, n);

    if (collective_traits[collective].rooted)
        return one_way + cost_of_leading(&loaded, n);
    /* One of the two ways carries only subtrees, which have about half of the blocks at most. */
    if (collective_traits[collective].block_per_rank && machine->hosts > 1)
        return one_way + cost_of_flow(machine, 2, n / 2);
    return 2 * one_way;
}

const struct algorithm tree_algorithm = {
    .name = "tree",
    .write = {[ALLREDUCE] = all_reduce,
              [ALLGATHER] = all_gather,
              [REDUCESCATTER] = reduce_scatter,
              [BROADCAST] = broadcast,
              [BARRIER] = all_reduce,
              [REDUCE] = reduce},
    .cost = cost,
};
