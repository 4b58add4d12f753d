#include "collectives/exec/compiled_call.h"

#include "collectives/exec/brief.h"

#define LENDING_PAYS (4 * KIB)
#define MIN_PIPELINED (32 * KIB)

enum { COMPRESSED_SLICES = 32 };

static size_t longest_block(const struct plan *plan, const struct block_layout *block_layouts)
{
    int64_t longest = 0;

    for (int rank = 0; rank < plan->key.layout->size; rank++)
        longest = MAX(longest,
                      MAX(block_layouts[INPUT].counts[rank], block_layouts[OUTPUT].counts[rank]));
    return longest;
}

static size_t capacity_in_lines(struct wire_format format, size_t room)
{
    return format_capacity(format, room >= CACHE_LINE ? room - room % CACHE_LINE : room);
}

/* The most elements of each block that a message of any of the plan's forms has room for. Where
 * each host has one rank, a plan that compresses sends nothing else. */
static size_t longest_piece(const struct transport_shape *shape, const struct plan *plan,
                            const struct call *call)
{
    const struct layout *layout = plan->key.layout;
    struct formats formats = formats_of_call(call);
    size_t remote_room = shape->fabric_bytes / plan->remote_width;
    size_t room = shape->shm_bytes / plan->width;
    size_t piece = SIZE_MAX;

    if (shape->pool_bytes)
        room = MIN(room, shape->pool_bytes / plan->staged);
    if (plan->key.compresses)
        piece = capacity_in_lines(formats.of[FORM_COMPRESSED], remote_room);
    else
        room = MIN(room, remote_room);
    if (!plan->key.compresses || layout->levels[LEVEL_HOST].units < layout->size)
        piece = MIN(piece, MIN(capacity_in_lines(formats.of[plan->widest], room),
                               capacity_in_lines(formats.of[FORM_RESULT], room)));
    return MAX(piece, 1);
}

static size_t least_compressed_piece(const struct plan *plan, const struct call *call)
{
    return format_capacity(formats_of_call(call).of[FORM_COMPRESSED],
                           MIN_PIPELINED / plan->remote_width);
}

/* Slices are as long as a message may be, and even. A flow from or to a root is cut finer, so that
 * its receivers can start early; and so is a compressed call, so that the link is kept busy
 * meanwhile. Uneven blocks are all cut alike, as ranks know only their own. */
struct slicing slicing_for_call(const struct transport_shape *shape, const struct plan *plan,
                                const struct call *call, const struct block_layout *block_layouts)
{
    const struct collective_traits *traits = &collective_traits[call->collective];
    size_t element = type_size(call_output_type(call));
    size_t blocks = traits->block_per_rank ? 1 : plan->blocks;
    size_t block =
        traits->uneven ? longest_block(plan, block_layouts) : divide_up(call->count, blocks);
    ASSUME(element > 0 && element <= CACHE_LINE);
    size_t piece = longest_piece(shape, plan, call);
    struct slicing slicing;

    if (traits->rooted && !transport_uses_fabric(shape))
        piece = MIN(piece, MAX(block / 4, MIN_PIPELINED / element));
    if (plan->key.compresses)
        piece = MIN(piece, MAX(block / COMPRESSED_SLICES, least_compressed_piece(plan, call)));
    size_t unit = MIN(piece, block) * element >= 4 * CACHE_LINE ? CACHE_LINE / element : 1;
    if (plan->key.compresses && piece >= FORMAT_TILE)
        unit = FORMAT_TILE;
    ASSUME(unit > 0);
    slicing.piece = traits->uneven ? piece : piece / unit * unit;
    slicing.count = MAX(divide_up(block, slicing.piece), 1);
    if (!traits->uneven)
        slicing.piece = round_up(divide_up(block, slicing.count), unit);
    slicing.stride = slicing.piece * blocks;
    return slicing;
}

int compiled_call_build(struct compiled_call *compiled, const struct linked_plan *linked_plans,
                        int lanes, const struct transport_shape *shape, const struct call *call,
                        const struct block_layout *block_layouts)
{
    const struct plan *plan = &linked_plans->plan;
    const struct layout *layout = plan->key.layout;
    int rank = layout->rank_at[plan->key.self];
    size_t wide = type_size(call_output_type(call));

    compiled->call = *call;
    compiled->signature = call_hash(call);
    compiled->slicing = slicing_for_call(shape, plan, call, block_layouts);
    compiled->formats = formats_of_call(call);
    compiled->lanes = (int)MIN(compiled->slicing.count, (size_t)lanes);
    compiled->input_bytes =
        call_reach(call, block_layouts, INPUT, rank, layout->size) * type_size(call->type);
    compiled->output_bytes = call_reach(call, block_layouts, OUTPUT, rank, layout->size) * wide;
    compiled->large = (collective_traits[call->collective].uneven
                           ? MAX(compiled->input_bytes, compiled->output_bytes)
                           : compiled->slicing.piece * plan->width * wide) >= LENDING_PAYS;
    compiled->dense = !block_layouts;
    compiled->store_policy = (struct store_policy){0};
    for (int lane = 0; lane < compiled->lanes; lane++)
        TRY(schedule_write(&compiled->schedules[lane], &linked_plans[lane].plan,
                           linked_plans[lane].links, call, block_layouts, &compiled->slicing));
    compiled->uses_fabric = false;
    for (int lane = 0; lane < compiled->lanes; lane++)
        compiled->uses_fabric |= linked_plans[lane].uses_fabric;
    compiled->brief = brief_compile(compiled);
    return 0;
}

void compiled_call_free(struct compiled_call *compiled)
{
    for (int lane = 0; lane < MAX_LANES; lane++)
        schedule_free(&compiled->schedules[lane]);
}
