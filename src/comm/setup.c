/* Init. The ranks join and learn who the others are; open their sockets and share the addresses;
 * hand out the shared memory; connect; and agree that all of that worked. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/testing.h"
#include "comm/comm.h"
#include "comm/dfx.h"
#include "comm/rendezvous/rendezvous.h"
#include "topology/cores.h"

#define TIME_FOR_NEWS (300 * MILLISECOND)
#define CONNECT_INTERVAL (100 * MICROSECOND)

struct card {
    struct place place;
    struct cores cores;
    struct transport_card transport;
    struct control_card control;
};

_Static_assert(sizeof(struct card) <= MOST_SHARE_BYTES, "the meeting relays a card");

struct setup {
    struct comm *comm;
    const struct options *options;
    const struct venue *venue;
    struct application application;
    struct rendezvous rendezvous;
    struct topology *topology;
    struct card own;
    struct card *cards;
    bool shares_memory[MOST_RANKS];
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
                                              .member = setup->application.member,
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

static int most_on_one_host(const struct comm *comm)
{
    const struct member *members = comm->roster->members;
    int most = 0;

    for (int rank = 0; rank < comm->size && most < comm->size - rank; rank++) {
        int together = 0;

        for (int other = rank; other < comm->size; other++)
            together += members[other].host == members[rank].host;
        most = MAX(most, together);
    }
    return most;
}

static int check_hosts(const struct setup *setup, int most_together)
{
    const struct member *members = setup->comm->roster->members;
    char one[MEMBER_TEXT_BYTES];
    char other[MEMBER_TEXT_BYTES];

    if (most_together > MOST_LOCAL_RANKS)
        return error_set(LCAL_ERROR_NOT_SUPPORTED,
                         "%d ranks are on one host, over the limit of %d; spread them out",
                         most_together, MOST_LOCAL_RANKS);
    for (int rank = 1; setup->options->backend == BACKEND_WINDOW && rank < setup->comm->size;
         rank++)
        if (members[rank].host != members[0].host)
            return error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                             "LCCL_BACKEND is window, but %s cannot share memory with %s; use auto",
                             member_describe(&members[rank], rank, one),
                             member_describe(&members[0], 0, other));
    return 0;
}

static int find_place(struct setup *setup)
{
    struct comm *comm = setup->comm;
    const struct member *members = comm->roster->members;

    for (int rank = 0; rank < comm->size; rank++) {
        bool local = members[rank].host == members[comm->rank].host;

        comm->args.localRank += local && rank < comm->rank;
        comm->args.localRankSize += local;
        setup->shares_memory[rank] =
            setup->options->backend == BACKEND_FABRIC ? rank == comm->rank : local;
    }
    cores_read(&setup->own.cores);
    TRY(topology_locate(setup->topology, comm->args.localRank, comm->args.localRankSize,
                        &setup->own.place));
    setup->own.place.host = members[comm->rank].host;
    return 0;
}

/* A job that is all on this machine stays on loopback, whatever the setting. */
static int choose_interface(const struct setup *setup, struct interface *interface)
{
    const struct comm *comm = setup->comm;

    for (int rank = 0; rank < comm->size; rank++)
        if (comm->roster->members[rank].machine != setup->application.member.machine)
            return interface_choose(setup->options->interfaces, setup->topology, &setup->own.place,
                                    interface);
    return interface_choose("=lo", NULL, NULL, interface);
}

static int open_sockets(struct setup *setup)
{
    struct comm *comm = setup->comm;
    int most_together = most_on_one_host(comm);
    bool spans_hosts = most_together < comm->size;
    struct interface interface;
    struct transport_job links = {
        .shape = transport_shape(comm->size,
                                 setup->options->backend == BACKEND_FABRIC ? 1 : most_together),
        .token = comm->roster->token,
        .rank = comm->rank,
        .shares_memory = setup->shares_memory,
        .window_bytes = comm->settings.window_bytes,
        .site = {&interface, setup->topology, &setup->own.place},
    };
    struct control_job control = {comm->rank, comm->size, comm->roster->token,
                                  comm->roster->members, &comm->history};

    TRY(check_hosts(setup, most_together));
    TRY(find_place(setup));
    if (transport_uses_fabric(&links.shape))
        TRY(choose_interface(setup, &interface));
    if (spans_hosts)
        comm->address = interface.address;
    TRY(transport_open(&comm->transport, &links, &setup->own.transport));
    return control_open(&comm->control, &control, &setup->venue->secret,
                        spans_hosts ? &interface : NULL, &setup->own.control);
}

/* ---- Reading the cards ---- */

static bool answer_provider(const void *cards, int rank, uint64_t *key, struct text *words)
{
    const struct endpoint_card *card = &((const struct card *)cards)[rank].transport.endpoint;

    text_add(words, "libfabric provider %.*s", (int)sizeof(card->provider), card->provider);
    *key = hash_add_text(0, words->start);
    return true;
}

static int check_providers(const struct setup *setup)
{
    struct comm *comm = setup->comm;
    struct poll_of_ranks poll = {comm->size, comm->roster->members, setup->cards, "has",
                                 answer_provider};
    char buffer[ERROR_TEXT_BYTES];
    struct text text = text_over(buffer, sizeof(buffer));

    memcpy(comm->provider, setup->own.transport.endpoint.provider, sizeof(comm->provider));
    if (!member_describe_dissent(&poll, &text))
        return 0;
    return error_set(LCAL_ERROR_MISMATCH, "%s; set FI_PROVIDER alike on every rank", buffer);
}

/* Returns the most ranks for each core anywhere. */
static double weigh_crowding(const struct setup *setup)
{
    struct comm *comm = setup->comm;
    const struct member *members = comm->roster->members;
    bool counted[MOST_RANKS] = {false};
    double worst = 0;

    for (int rank = 0; rank < comm->size; rank++) {
        struct cores cores = {0};
        int ranks = 0;

        if (counted[rank])
            continue;
        for (int other = rank; other < comm->size; other++) {
            if (members[other].kernel != members[rank].kernel)
                continue;
            counted[other] = true;
            cores_merge(&cores, &setup->cards[other].cores);
            ranks++;
        }
        double crowding = (double)ranks / MAX(cores_count(&cores), 1);
        worst = MAX(worst, crowding);
        comm->crowded |= members[rank].kernel == members[comm->rank].kernel && crowding > 1;
    }
    wait_count_crowded(comm->crowded);
    return worst;
}

static int lay_out(const struct setup *setup)
{
    struct comm *comm = setup->comm;
    struct place *places = malloc(comm->size * sizeof(*places));

    if (!places)
        return error_no_memory("the layout");
    for (int rank = 0; rank < comm->size; rank++)
        places[rank] = setup->cards[rank].place;
    int code = layout_build(places, comm->size, &comm->layout);
    free(places);
    return code;
}

static int read_cards(const struct setup *setup)
{
    struct comm *comm = setup->comm;

    TRY(check_providers(setup));
    TRY(lay_out(setup));
    if (!selector_fit(&comm->selector, &comm->layout, &comm->transport.shape,
                      weigh_crowding(setup)))
        log_line(comm->rank == 0 ? LOG_WARN : LOG_INFO,
                 "LCCL_TUNING_FILE '%s' is for '%s', but this communicator is '%s', so it is not "
                 "used; run --write-tuning on a job of this shape",
                 setup->options->tuning_file, comm->selector.tuning.shape, comm->selector.shape);
    for (int rank = 0; rank < comm->size; rank++) {
        transport_learn(&comm->transport, rank, &setup->cards[rank].transport);
        control_learn(&comm->control, rank, &setup->cards[rank].control);
    }
    comm_open_engines(comm);
    return 0;
}

/* ---- Connecting ---- */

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

static int connect_control(struct setup *setup)
{
    int64_t deadline = setup->rendezvous.deadline - TIME_FOR_NEWS / 3;
    int status;

    while ((status = control_connecting(&setup->comm->control, deadline)) > 0) {
        clock_sleep(CONNECT_INTERVAL);
        TRY(rendezvous_listen(&setup->rendezvous, 0));
    }
    /* A peer that has gone may have given its reason to the meeting. */
    if (status == LCAL_ERROR_PEER_LOST)
        TRY(rendezvous_listen(&setup->rendezvous, TIME_FOR_NEWS));
    return status;
}

/* If the meeting dies as it lets the ranks go, some have a communicator already. Then the others
 * keep theirs too, so that all fail together at the first call, and can shrink. */
static int finish(struct setup *setup)
{
    struct control *control = &setup->comm->control;
    int code = rendezvous_finish(&setup->rendezvous);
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

    TRY(rendezvous_join(&setup->rendezvous, setup->venue, &setup->application, comm->roster));
    TRY(open_sockets(setup));
    TRY(rendezvous_share(&setup->rendezvous, &setup->own, sizeof(setup->own), setup->cards));
    TRY(read_cards(setup));
    TRY(control_start(&comm->control));
    int code = transport_connect(&comm->transport);
    if (code && code != LCAL_ERROR_OUT_OF_MEMORY) /* most likely a peer has gone */
        TRY(rendezvous_listen(&setup->rendezvous, TIME_FOR_NEWS));
    TRY(code);
    TRY(rendezvous_share(&setup->rendezvous, NULL, 0, NULL));
    TRY(transport_attach(&comm->transport));
    publish_windows(setup);
    TRY(connect_control(setup));
    return finish(setup);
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
    comm->roster = malloc(sizeof(struct roster) + comm->size * sizeof(struct member));
    setup->cards = malloc(comm->size * sizeof(struct card));
    if (!comm->roster || !setup->cards)
        return error_no_memory("a communicator");

    int code = form(setup);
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
    const struct member *self = &setup.application.member;
    char who[MEMBER_TEXT_BYTES];

    int code = member_identify(settings->options.host_id, &setup.application.member)
                   ?: create(&setup, settings, rank, size, result);
    /* A bad setting leaves the venue as it was, for another try. */
    if (code == LCAL_ERROR_OUT_OF_MEMORY && size > 1 && !setup.rendezvous.welcomed &&
        !setup.rendezvous.failure.code)
        rendezvous_excuse(venue, rank, code, member_describe(self, rank, who));
    if (!code)
        dfx_log_setup(*result, LOG_INFO);
    return code;
}
