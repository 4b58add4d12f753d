/* Init turns a bootstrap address into a communicator. `form` has the steps:
 *
 *     bootstrap server            each rank                         other ranks
 *     checks agreement  <-JOIN->  learns who shares its host
 *                                 opens its sockets and transports
 *                  <-LISTENING->  learns its control peers
 *                                 all-gathers peer info  <-------->  log2 p control connections
 *                      <-AGAIN->  agrees on a provider   <-------->  greetings (agreement.h)
 *                                 starts the control thread
 *                                 connects transports    <-------->  shm descriptors
 *                  <-CONNECTED->  attaches transports
 *     ends          <-FINISHED->  has a communicator */
#include <errno.h>
#include <stdlib.h>

#include "base/descriptor.h"
#include "base/ports.h"
#include "comm/agreement.h"
#include "comm/comm.h"
#include "comm/dfx.h"
#include "control/nameplate.h"

struct setup {
    struct comm *comm;
    const struct options *options;
    const struct bootstrap_address *address;
    struct join_request request;
    struct bootstrap_client client;
    struct join_reply reply;
    struct topology *topology;
    struct locality locality;
    struct socket_address route;
    struct interface interface;
    struct provider_search search;
    struct transport_job links;
    struct peer_info own;
    struct peer_info *infos;
    bool shares_memory[MAX_RANKS];
};

/* ---- Joining ---- */

static void add_setting(struct shared_setting **setting, uint64_t key, const char *name,
                        const char *value)
{
    (*setting)->key = key;
    snprintf((*setting)->words, sizeof((*setting)->words), "%.20s=%.64s", name, value);
    ++*setting;
}

static void write_join_request(struct setup *setup)
{
    const struct comm *comm = setup->comm;
    const struct options *options = setup->options;
    uint64_t tuning = tuning_fingerprint(&comm->selector.tuning);
    size_t window = comm->settings.window_bytes;
    struct shared_setting *setting = setup->request.shared_settings;
    char value[OPTION_TEXT_BYTES + 32];

    setup->request = (struct join_request){.version = LCCL_VERSION,
                                           .rank = comm->rank,
                                           .size = comm->size,
                                           .needs_one_host = options->backend == BACKEND_WINDOW,
                                           .member = setup->own.address.member,
                                           .join_timeout = comm->settings.join_timeout,
                                           .timeout = options->init_timeout};
    add_setting(&setting, options->backend, "LCCL_BACKEND", options_backend_name(options->backend));
    add_setting(&setting, selector_fingerprint(&comm->selector), "LCCL_ALGO", options->algorithm);
    add_setting(&setting, options->deterministic, "LCCL_DETERMINISTIC",
                options->deterministic ? "1" : "0");
    add_setting(&setting, options->compression, "LCCL_COMPRESS",
                options_compression_name(options->compression));
    snprintf(value, sizeof(value), "%g", options->link_mbits / 1e3);
    add_setting(&setting, options->link_mbits, "LCCL_LINK_SPEED",
                options->link_mbits ? value : "(unset)");
    snprintf(value, sizeof(value), "%.40s (contents %08x)", options->tuning_file, (uint32_t)tuning);
    add_setting(&setting, tuning, "LCCL_TUNING_FILE", tuning ? value : "(unset)");
    snprintf(value, sizeof(value), window % MIB ? "%zu bytes" : "%zu MiB",
             window % MIB ? window : window / MIB);
    add_setting(&setting, window, "window size", value);
}

/* ---- Opening ---- */

static int find_place(struct setup *setup)
{
    struct comm *comm = setup->comm;
    const struct rank_set *on_this_host = &setup->reply.on_this_host;

    comm->args.localRank = rank_set_count_below(on_this_host, comm->rank);
    comm->args.localRankSize = rank_set_count_below(on_this_host, comm->size);
    for (int rank = 0; rank < comm->size; rank++)
        setup->shares_memory[rank] = setup->options->backend == BACKEND_FABRIC
                                         ? rank == comm->rank
                                         : rank_set_has(on_this_host, rank);
    cores_read(&setup->own.cores);
    TRY(topology_locate(setup->topology, comm->args.localRank, comm->args.localRankSize,
                        &setup->own.place));
    setup->own.place.host = setup->request.member.host;
    setup->locality = (struct locality){setup->topology, &setup->own.place, comm->args.localRank};
    comm->memory_node = topology_memory_node(setup->topology, &setup->own.place);
    return 0;
}

/* A job that is all on this machine stays on loopback, whatever the setting. */
static int choose_interface(struct setup *setup)
{
    if (!setup->reply.spans_machines)
        return interface_choose(LOOPBACK_FILTER, NULL, NULL, &setup->interface);
    setup->route = bootstrap_route(&setup->client, &setup->reply);
    return interface_choose(setup->options->interfaces, &setup->route, &setup->locality,
                            &setup->interface);
}

static int open_sockets(struct setup *setup)
{
    struct comm *comm = setup->comm;
    int max_together = setup->reply.max_on_one_host;
    bool spans_hosts = max_together < comm->size;
    struct control_job control = {comm->rank, comm->size, setup->reply.token, comm->members,
                                  &comm->collectives.flight_recorder};

    setup->search.choice.number = comm->settings.fabric_choice;
    setup->links = (struct transport_job){
        .shape = transport_shape(comm->size,
                                 setup->options->backend == BACKEND_FABRIC ? 1 : max_together),
        .token = setup->reply.token,
        .rank = comm->rank,
        .shares_memory = setup->shares_memory,
        .window_bytes = comm->settings.window_bytes,
        .site = {&setup->interface, setup->options->interfaces, &setup->route, &setup->locality},
        .search = &setup->search,
    };
    TRY(find_place(setup));
    if (transport_uses_fabric(&setup->links.shape))
        TRY(choose_interface(setup));
    TRY(transport_open(&comm->transport, &setup->links, &setup->own.transport));

    int code =
        control_open(&comm->control, &control, &setup->address->secret,
                     spans_hosts ? &setup->interface : NULL, &setup->own.address.listen_address);
    if (code == LCAL_ERROR_BOOTSTRAP && errno == EADDRINUSE)
        ports_explain();
    return code;
}

/* ---- Connecting ---- */

static void learn_rank(struct comm *comm, int rank, const struct peer_address *peer)
{
    comm->members[rank] = peer->member;
    control_learn(&comm->control, rank, &peer->listen_address);
}

static int read_peer_info(struct comm *comm, const struct peer_info *infos)
{
    for (int rank = 0; rank < comm->size; rank++) {
        learn_rank(comm, rank, &infos[rank].address);
        comm->places[rank] = infos[rank].place;
    }
    peer_info_summarise(&comm->control.job, infos, &comm->peers);
    TRY(comm_open_engines(comm));
    for (int rank = 0; rank < comm->size; rank++)
        transport_learn(&comm->transport, rank, &infos[rank].transport);
    return 0;
}

static int exchange_peer_info(struct setup *setup)
{
    struct comm *comm = setup->comm;
    struct peer_address peers[MAX_CONTROL_PEERS];

    TRY(bootstrap_learn_peers(&setup->client, &setup->own.address.listen_address, peers));
    learn_rank(comm, comm->rank, &setup->own.address);
    for (int i = 0; i < control_peer_count(comm->size); i++)
        learn_rank(comm, control_peer_rank(comm->rank, comm->size, i), &peers[i]);
    TRY(agreement_reach(
        &(struct agreement){comm, &setup->client, &setup->links, &setup->own, setup->infos}));
    return read_peer_info(comm, setup->infos);
}

/* If the server dies as it lets the ranks go, some have a communicator already. Then the
 * others keep theirs too, so that all fail together at the first call, and can shrink. */
static int finish(struct setup *setup)
{
    struct control *control = &setup->comm->control;
    int code = bootstrap_barrier(&setup->client, BOOTSTRAP_FINISHED);
    int64_t deadline = clock_now() + TIME_FOR_NEWS;

    if (code && setup->client.failure.code)
        return code;
    while (code && !control->formed) {
        if (clock_now() >= deadline)
            return code;
        clock_sleep(MILLISECOND);
    }
    control_announce_formed(control);
    return 0;
}

static int form(struct setup *setup)
{
    struct comm *comm = setup->comm;

    TRY(bootstrap_join(&setup->client, setup->address, &setup->request, &setup->reply));
    TRY(open_sockets(setup));
    TRY(exchange_peer_info(setup));
    TRY(control_start(&comm->control));
    TRY(bootstrap_explain(&setup->client, transport_connect(&comm->transport)));
    TRY(bootstrap_barrier(&setup->client, BOOTSTRAP_CONNECTED));
    TRY(comm_attach(comm));
    return finish(setup);
}

static int set_up(struct setup *setup)
{
    struct comm *comm = setup->comm;
    struct interface unused;

    TRY(selector_configure(&comm->selector, setup->options));
    if (*setup->options->interfaces)
        TRY(interface_choose(setup->options->interfaces, NULL, NULL, &unused));
    TRY(topology_open(setup->options->topology, &setup->topology));
    write_join_request(setup);
    setup->infos = malloc(comm->size * sizeof(struct peer_info));
    if (!setup->infos)
        return error_no_memory("a communicator");

    int code = form(setup);
    bootstrap_leave(&setup->client, code);
    return code;
}

static int create(struct setup *setup, const struct comm_settings *settings, int rank, int size,
                  struct comm **result)
{
    struct comm *comm;

    TRY(comm_allocate(settings, rank, size, &comm));
    setup->comm = comm;
    setup->options = &comm->settings.options;

    void *nameplate = nameplate_make(NAMEPLATE_JOINING, clock_now(), rank, size);
    int code = set_up(setup);
    nameplate_remove(nameplate);
    if (setup->topology)
        topology_close(setup->topology);
    free(setup->infos);
    if (code)
        comm_free(comm);
    else
        *result = comm;
    return code;
}

int comm_create(const struct comm_settings *settings, const struct bootstrap_address *address,
                int rank, int size, struct comm **result)
{
    struct setup setup = {.address = address};
    struct member *self = &setup.own.address.member;

    descriptor_reserve_standard();
    int code = member_identify(settings->options.host_id, self)
                   ?: create(&setup, settings, rank, size, result);
    /* A bad setting leaves most servers running, for another try. */
    bool stops_server =
        (code && address->is_single_use) || (code == LCAL_ERROR_OUT_OF_MEMORY && size > 1);
    if (stops_server && !setup.client.welcomed && !setup.client.failure.code)
        bootstrap_report_failure(address, self, rank, code);
    if (!code)
        dfx_log_setup(&(*result)->driver, &(*result)->selector, &(*result)->layout,
                      &(*result)->peers, LOG_INFO);
    return code;
}
