/* The bootstrap server and the exchange of peer infos, for more ranks than a small machine has the
 * memory to link. Ranks are threads that claim to be on several hosts, and open no transport.
 * LCCL_TEST_RANKS sets their number. Where the job can have a network namespace of its own,
 * `lccl-info status` surveys it too. */
#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>

#include "bootstrap/allgather.h"
#include "bootstrap/server.h"
#include "comm/peer_info.h"
#include "integration/scale/crowd.h"
#include "integration/status/ask.h"

TestSuite(bootstrap, .timeout = TEST_SECONDS);

enum { IN_A_PROCESS = 16 };

struct plot {
    int size;
    int on_a_host;
    bool is_surveyed;
    struct bootstrap_address server_address;
};

struct actor {
    const struct plot *plot;
    int rank;
    pthread_t thread;
};

/* The job is healthy only if every rank has answered. */
static void survey(int size)
{
    int64_t began = clock_now();
    struct answer answer = ask("");

    dprintf(STDOUT_FILENO, "lccl-info status took %.2f s for %d ranks\n",
            clock_seconds(clock_now() - began), size);
    CHECK_SAYS(answer, ", %d ranks, 0 collective calls: healthy\n", size);
}

static void exchange_peer_info(const struct plot *plot, const struct join_request *own,
                               struct bootstrap_client *client, struct control *control,
                               uint64_t token)
{
    const struct secret *secret = &plot->server_address.secret;
    struct member *members = calloc(own->size, sizeof(*members));
    struct peer_info *infos = calloc(own->size, sizeof(*infos));
    struct control_job job = {own->rank, own->size, token, members, &(struct flight_recorder){0}};
    struct peer_info info = {.address.member = own->member};
    struct peer_address peers[MAX_CONTROL_PEERS];
    struct interface loopback;

    CHECK(members && infos);
    members[own->rank] = own->member;
    CHECK_OK(interface_choose("=lo", NULL, NULL, &loopback));
    CHECK_OK(control_open(control, &job, secret, &loopback, &info.address.listen_address));
    CHECK_OK(bootstrap_learn_peers(client, &info.address.listen_address, peers));
    for (int i = 0; i < control_peer_count(own->size); i++) {
        int rank = control_peer_rank(own->rank, own->size, i);

        members[rank] = peers[i].member;
        control_learn(control, rank, &peers[i].listen_address);
    }
    CHECK_OK(bootstrap_allgather(control, client, &info, sizeof(info), infos));
    for (int rank = 0; rank < own->size; rank++)
        CHECK(infos[rank].address.member.pid == rank);
    free(infos);
    CHECK_OK(control_start(control));
    CHECK_OK(bootstrap_barrier(client, BOOTSTRAP_CONNECTED));
    if (plot->is_surveyed && own->rank == 0)
        survey(own->size);
    CHECK_OK(bootstrap_barrier(client, BOOTSTRAP_FINISHED));
    control_close(control);
    free(members);
}

static void *act(void *argument)
{
    const struct actor *actor = argument;
    const struct plot *plot = actor->plot;
    int host = actor->rank / plot->on_a_host;
    struct join_request own = {.rank = actor->rank,
                               .size = plot->size,
                               .member = {.host = host, .pid = actor->rank},
                               .join_timeout = JOB_SECONDS * SECOND,
                               .timeout = JOB_SECONDS * SECOND};
    struct bootstrap_client client;
    struct join_reply reply;

    int code = bootstrap_join(&client, &plot->server_address, &own, &reply);
    if (plot->on_a_host > MAX_LOCAL_RANKS) {
        CHECK_ERROR(code, LCAL_ERROR_NOT_SUPPORTED, "257 ranks are on one host");
    } else {
        CHECK_OK(code);
        CHECK(reply.max_on_one_host == plot->on_a_host);
        for (int rank = 0; rank < plot->size; rank++)
            CHECK(rank_set_has(&reply.on_this_host, rank) == (rank / plot->on_a_host == host));
        exchange_peer_info(plot, &own, &client, &(struct control){0}, reply.token);
    }
    bootstrap_leave(&client, 0);
    return NULL;
}

static void run_threads(int process, const void *argument)
{
    const struct plot *plot = argument;
    int count = MIN(IN_A_PROCESS, plot->size - process * IN_A_PROCESS);
    struct actor actors[IN_A_PROCESS];

    for (int i = 0; i < count; i++) {
        actors[i] = (struct actor){plot, process * IN_A_PROCESS + i};
        CHECK(pthread_create(&actors[i].thread, NULL, act, &actors[i]) == 0);
    }
    for (int i = 0; i < count; i++)
        pthread_join(actors[i].thread, NULL);
}

/* Rank 0 of the harness holds the bootstrap server, and rank 1 forks the actors. */
static void stage(const struct rank *self)
{
    struct plot *plot = self->scratch;

    if (self->rank == 0) {
        *plot = *(const struct plot *)self->argument;
        crowd_limit_descriptors(MAX(USUAL_DESCRIPTORS, plot->size + 64));
        CHECK_OK(bootstrap_address_make(NULL, &plot->server_address));
        CHECK_OK(bootstrap_server_start(&plot->server_address));
    }
    rank_barrier(self);
    if (self->rank == 1) {
        crowd_limit_descriptors(USUAL_DESCRIPTORS);
        crowd_run((int)divide_up(plot->size, IN_A_PROCESS), run_threads, plot);
    }
    rank_barrier(self);
    if (self->rank == 0)
        dprintf(STDOUT_FILENO, "the bootstrap server of %d ranks sent %lld KiB\n", plot->size,
                (long long)crowd_check_bytes_sent(plot->size) / 1024);
}

Test(bootstrap, hundreds_of_ranks_on_uneven_hosts_get_every_info)
{
    struct plot plot = {atoi(getenv("LCCL_TEST_RANKS") ?: "300"), 64,
                        network_allowed() && access(PROGRAMS "/lccl-info", X_OK) == 0};

    cr_assert(plot.size >= plot.on_a_host && plot.size <= MAX_RANKS);
    cr_assert(job_run(stage, (struct job){2, JOB_MIXED, .namespaces = plot.is_surveyed,
                                          .cold_fabric = true, .seconds = JOB_SECONDS,
                                          .argument = &plot}));
}

Test(bootstrap, a_host_with_257_ranks_is_refused_on_every_rank)
{
    cr_assert(job_run(
        stage, (struct job){2, .seconds = JOB_SECONDS, .argument = &(struct plot){258, 257}}));
}
