/* Init. The ranks join; open their sockets; exchange their cards; hand out the shared memory; and
 * agree that all of that worked. */
#include <stdlib.h>

#include "base/descriptor.h"
#include "base/testing.h"
#include "bootstrap/exchange.h"
#include "comm/child_bootstrap.h"
#include "comm/dfx.h"
#include "comm/peer_info.h"

struct setup {
    struct comm *comm;
    const struct options *options;
    const struct venue *venue;
    struct application application;
    struct rendezvous rendezvous;
    struct seating seating;
    struct topology *topology;
    struct card own;
    struct card *cards;
    bool shares_memory[MAX_RANKS];
};

/* ---- Joining ---- */

static void add_term(struct term **term, uint64_t key, const char *name, const char *value)
{
    (*term)->key = key;
    snprintf((*term)->words, sizeof((*term)->words), "%.20s=%.64s", name, value);
    ++*term;
}

static void write_application(struct setup *setup)
{
    const struct comm *comm = setup->comm;
    const struct options *options = setup->options;
    uint64_t tuning = tuning_fingerprint(&comm->selector.tuning);
    size_t window = comm->settings.window_bytes;
    struct term *term = setup->application.terms;
    char value[OPTION_TEXT_BYTES + 32];

    setup->application = (struct application){.version = LCCL_VERSION + testing.version_skew,
                                              .rank = comm->rank,
                                              .size = comm->size,
                                              .needs_one_host = options->backend == BACKEND_WINDOW,
                                              .member = setup->own.introduction.member,
                                              .patience = comm->settings.join_timeout,
                                              .timeout = options->init_timeout};
    add_term(&term, options->backend, "LCCL_BACKEND", options_backend_name(options->backend));
    add_term(&term, selector_fingerprint(&comm->selector), "LCCL_ALGO", options->algorithm);
    add_term(&term, options->deterministic, "LCCL_DETERMINISTIC",
             options->deterministic ? "1" : "0");
    snprintf(value, sizeof(value), "%.40s (contents %08x)", options->tuning_file, (uint32_t)tuning);
    add_term(&term, tuning, "LCCL_TUNING_FILE", tuning ? value : "(unset)");
    snprintf(value, sizeof(value), window % MIB ? "%zu bytes" : "%zu MiB",
             window % MIB ? window : window / MIB);
    add_term(&term, window, "window size", value);
}

/* ---- Opening ---- */

static int find_place(struct setup *setup)
{
    struct comm *comm = setup->comm;
    const struct rank_set *on_this_host = &setup->seating.on_this_host;

    comm->args.localRank = rank_set_count_below(on_this_host, comm->rank);
    comm->args.localRankSize = rank_set_count_below(on_this_host, comm->size);
    for (int rank = 0; rank < comm->size; rank++)
        setup->shares_memory[rank] = setup->options->backend == BACKEND_FABRIC
                                         ? rank == comm->rank
                                         : rank_set_has(on_this_host, rank);
    cores_read(&setup->own.cores);
    TRY(topology_locate(setup->topology, comm->args.localRank, comm->args.localRankSize,
                        &setup->own.place));
    setup->own.place.host = setup->application.member.host;
    return 0;
}

/* A job that is all on this machine stays on loopback, whatever the setting. */
static int choose_interface(const struct setup *setup, struct interface *interface)
{
    if (!setup->seating.spans_machines)
        return interface_choose("=lo", NULL, NULL, interface);
    return interface_choose(setup->options->interfaces, setup->topology, &setup->own.place,
                            interface);
}

static int open_sockets(struct setup *setup)
{
    struct comm *comm = setup->comm;
    int max_together = setup->seating.max_on_one_host;
    bool spans_hosts = max_together < comm->size;
    struct interface interface;
    struct transport_job links = {
        .shape = transport_shape(comm->size,
                                 setup->options->backend == BACKEND_FABRIC ? 1 : max_together),
        .token = comm->roster->token,
        .rank = comm->rank,
        .shares_memory = setup->shares_memory,
        .window_bytes = comm->settings.window_bytes,
        .site = {&interface, setup->topology, &setup->own.place},
    };
    struct control_job control = {comm->rank, comm->size, comm->roster->token,
                                  comm->roster->members, &comm->history};

    TRY(find_place(setup));
    if (transport_uses_fabric(&links.shape))
        TRY(choose_interface(setup, &interface));
    if (spans_hosts)
        comm->address = interface.address;
    TRY(transport_open(&comm->transport, &links, &setup->own.transport));
    return control_open(&comm->control, &control, &setup->venue->secret,
                        spans_hosts ? &interface : NULL, &setup->own.introduction.doors);
}

/* ---- Connecting ---- */

static int exchange_cards(struct setup *setup)
{
    struct comm *comm = setup->comm;
    struct introduction neighbours[MAX_INTRODUCTIONS];

    TRY(rendezvous_say_listening(&setup->rendezvous, &setup->own.introduction.doors, neighbours));
    cards_introduce(comm, comm->rank, &setup->own.introduction);
    for (int i = 0; i < introduction_count(comm->size); i++)
        cards_introduce(comm, introduced_rank(comm->rank, comm->size, i), &neighbours[i]);
    TRY(exchange_all(&comm->control, &setup->rendezvous, &setup->own, sizeof(setup->own),
                     setup->cards));
    return cards_read(comm, setup->cards);
}

static void publish_windows(const struct setup *setup)
{
    struct comm *comm = setup->comm;

    comm->window = transport_window(&comm->transport, comm->rank);
    comm->args.rank = comm->rank;
    comm->args.rankSize = comm->size;
    comm->args.extraFlag = (comm->transport.fabric ? LCAL_FLAG_FABRIC : 0) |
                           (setup->options->deterministic ? LCAL_FLAG_DETERMINISTIC : 0);
    for (int rank = 0; rank < MIN(comm->size, LCAL_MAX_RANK_SIZE); rank++)
        comm->args.peerMems[rank] = (GM_ADDR)transport_window(&comm->transport, rank);
    topology_bind_memory(setup->topology, &setup->own.place, comm->window,
                         comm->settings.window_bytes);
}

/* If the meeting dies as it lets the ranks go, some have a communicator already. Then the others
 * keep theirs too, so that all fail together at the first call, and can shrink. */
static int finish(struct setup *setup)
{
    struct control *control = &setup->comm->control;
    int code = rendezvous_say_finished(&setup->rendezvous);
    int64_t deadline = clock_now() + TIME_FOR_NEWS;

    while (code && !setup->rendezvous.failure.code && clock_now() < deadline) {
        if (control_heard_formed(control))
            code = 0;
        else
            clock_sleep(MILLISECOND);
    }
    if (!code)
        control_announce_formed(control);
    return code;
}

static int form(struct setup *setup)
{
    struct comm *comm = setup->comm;

    TRY(rendezvous_join(&setup->rendezvous, setup->venue, &setup->application, &setup->seating));
    comm->roster->token = setup->seating.token;
    TRY(open_sockets(setup));
    TRY(exchange_cards(setup));
    comm_open_engines(comm);
    TRY(control_start(&comm->control));
    TRY(rendezvous_explain(&setup->rendezvous, transport_connect(&comm->transport)));
    TRY(rendezvous_say_connected(&setup->rendezvous));
    TRY(transport_attach(&comm->transport));
    publish_windows(setup);
    return finish(setup);
}

/* In a split this comes before the meeting is told, so that all ranks report the same cause. */
static void tell_parent(const struct setup *setup, int code)
{
    bool may_be_echo = setup->rendezvous.failure.code || code == LCAL_ERROR_PEER_LOST ||
                       code == LCAL_ERROR_BOOTSTRAP;

    if (code && setup->venue->parent)
        offspring_fail_parent(setup->venue->parent, code, may_be_echo);
}

static int set_up(struct setup *setup)
{
    struct comm *comm = setup->comm;
    struct interface unused;
    char who[MEMBER_TEXT_BYTES];

    TRY(selector_configure(&comm->selector, setup->options));
    TRY(timeline_open(setup->options->trace_file, &comm->timeline));
    if (*setup->options->interfaces)
        TRY(interface_choose(setup->options->interfaces, NULL, NULL, &unused));
    TRY(topology_open(setup->options->topology, &setup->topology));
    write_application(setup);
    comm->roster = calloc(1, sizeof(struct roster) + comm->size * sizeof(struct member));
    setup->cards = malloc(comm->size * sizeof(struct card));
    if (!comm->roster || !setup->cards)
        return error_no_memory("a communicator");

    int code = form(setup);
    tell_parent(setup, code);
    rendezvous_leave(&setup->rendezvous, code,
                     member_describe(&setup->application.member, comm->rank, who));
    return code;
}

static int create(struct setup *setup, const struct comm_settings *settings, int rank, int size,
                  struct comm **result)
{
    struct comm *comm = calloc(1, sizeof(*comm));

    if (!comm)
        return error_no_memory("a communicator");
    comm->rank = rank;
    comm->size = size;
    comm->settings = *settings;
    comm->submitted = comm->ended = testing.first_sequence;
    comm->history.begun = comm->history.finished = testing.first_sequence;
    setup->comm = comm;
    setup->options = &comm->settings.options;

    int code = set_up(setup);
    if (setup->topology)
        topology_close(setup->topology);
    free(setup->cards);
    if (code)
        comm_free(comm);
    else
        *result = comm;
    return code;
}

int comm_create(const struct comm_settings *settings, const struct venue *venue, int rank, int size,
                struct comm **result)
{
    struct setup setup = {.venue = venue};
    struct member *self = &setup.own.introduction.member;
    char who[MEMBER_TEXT_BYTES];

    descriptor_reserve_standard();
    int code = member_identify(settings->options.host_id, self)
                   ?: create(&setup, settings, rank, size, result);
    tell_parent(&setup, code);
    /* A bad setting leaves most venues as they were, for another try. */
    bool spoils_venue =
        (code && venue->is_held_for_one_try) || (code == LCAL_ERROR_OUT_OF_MEMORY && size > 1);
    if (spoils_venue && !setup.rendezvous.welcomed && !setup.rendezvous.failure.code)
        rendezvous_excuse(venue, rank, code, member_describe(self, rank, who));
    if (!code)
        dfx_log_setup(*result, LOG_INFO);
    return code;
}
