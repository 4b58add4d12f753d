#include "collectives/exec/compiled_call.h"

#define LENDING_PAYS (4 * KIB)
#define LEAST_PIPELINED (32 * KIB)

static size_t longest_block(const struct plan *plan, const struct spacing *spacings)
{
    int64_t longest = 0;

    for (int rank = 0; rank < plan->key.layout->size; rank++)
        longest = MAX(longest, MAX(spacings[INPUT].counts[rank], spacings[OUTPUT].counts[rank]));
    return longest;
}

/* The most elements of each block that a message of any of the plan's forms has room for. */
static size_t longest_piece(const struct transport_shape *shape, const struct plan *plan,
                            const struct call *call)
{
    struct formats formats = formats_of_call(call);
    size_t room = shape->message_bytes / plan->width;

    return MAX(MIN(format_capacity(formats.of[plan->widest], room),
                   format_capacity(formats.of[FORM_RESULT], room)),
               1);
}

/* Slices are as long as a message may be, and even. A flow from or to a root is cut finer, so that
 * its receivers can start early. Uneven blocks are all cut alike, as ranks know only their own. */
struct slicing route_cut_slices(const struct transport_shape *shape, const struct plan *plan,
                                const struct call *call, const struct spacing *spacings)
{
    const struct collective_traits *traits = &collective_traits[call->collective];
    size_t element = type_size(call_output_type(call));
    size_t blocks = traits->block_per_rank ? 1 : plan->blocks;
    size_t block = traits->uneven ? longest_block(plan, spacings) : divide_up(call->count, blocks);
    ASSUME(element > 0 && element <= CACHE_LINE);
    size_t piece = longest_piece(shape, plan, call);
    struct slicing slicing;

    if (traits->rooted && !transport_uses_fabric(shape))
        piece = MIN(piece, MAX(block / 4, LEAST_PIPELINED / element));
    size_t unit = MIN(piece, block) * element >= 4 * CACHE_LINE ? CACHE_LINE / element : 1;
    ASSUME(unit > 0);
    slicing.piece = traits->uneven ? piece : piece / unit * unit;
    slicing.count = MAX(divide_up(block, slicing.piece), 1);
    if (!traits->uneven)
        slicing.piece = round_up(divide_up(block, slicing.count), unit);
    slicing.stride = slicing.piece * blocks;
    return slicing;
}

static bool is_brief(const struct route *route, const struct transport_shape *shape)
{
    const struct schedule *schedule = route->schedules;

    for (const struct action *action = schedule->actions; action < schedule->end; action++)
        if (action->stretch_count > 1 || action->wide_step)
            return false;
    return route->slicing.count == 1 && !route->large && !transport_uses_fabric(shape);
}

int route_work_out(struct route *route, const struct program *programs, int lanes,
                   const struct transport_shape *shape, const struct call *call,
                   const struct spacing *spacings)
{
    const struct plan *plan = &programs->plan;
    const struct layout *layout = plan->key.layout;
    int rank = layout->rank_at[plan->key.self];
    size_t wide = type_size(call_output_type(call));

    route->call = *call;
    route->signature = call_hash(call);
    route->slicing = route_cut_slices(shape, plan, call, spacings);
    route->formats = formats_of_call(call);
    route->lanes = (int)MIN(route->slicing.count, (size_t)lanes);
    route->input_bytes =
        call_reach(call, spacings, INPUT, rank, layout->size) * type_size(call->type);
    route->output_bytes = call_reach(call, spacings, OUTPUT, rank, layout->size) * wide;
    route->large = (collective_traits[call->collective].uneven
                        ? MAX(route->input_bytes, route->output_bytes)
                        : route->slicing.piece * plan->width * wide) >= LENDING_PAYS;
    route->dense = !spacings;
    route->gauge = (struct gauge){0};
    for (int lane = 0; lane < route->lanes; lane++)
        TRY(schedule_write(&route->schedules[lane], &programs[lane].plan, programs[lane].links,
                           call, spacings, &route->slicing));
    route->brief = is_brief(route, shape);
    return 0;
}

void route_free(struct route *route)
{
    for (int lane = 0; lane < MOST_LANES; lane++)
        schedule_free(&route->schedules[lane]);
}
