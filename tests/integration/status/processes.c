/* Which processes the command finds, whom they answer, and what that costs them. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "api/comm_handle.h"
#include "control/mux.h"
#include "control/status_socket.h"
#include "integration/status/ask.h"
#include "support/certificates.h"
#include "support/faults.h"
#include "support/internals.h"

TestSuite(processes, .timeout = TEST_SECONDS);

enum { OTHER_USER = 4242 };

static int count_in(struct answer answer, const char *words)
{
    int count = 0;

    for (const char *at = answer.text; (at = strstr(at, words)); at++)
        count++;
    return count;
}

static void check_counts(int jobs, int healthy)
{
    struct answer answer = ask("");

    CHECK_THAT(answer.exit_status == 0 && count_in(answer, "Job ") == jobs &&
                   count_in(answer, "Communicator ") == healthy &&
                   count_in(answer, ": healthy\n") == healthy && !says(answer, "could not"),
               "not %d jobs with %d healthy communicators:\n%.3000s", jobs, healthy, answer.text);
}

STATUS_TEST(processes, a_single_rank_shows_from_init_to_destroy, 1, ON_A_HOST_OF_ITS_OWN)
{
    ask_until("You have no LCCL job on this host");

    LcalCommPtr comm = rank_join(self);
    CHECK_OK(LcclBarrier(comm, NULL));

    struct answer answer = ask("");
    CHECK_SAYS(answer, "as pid %d\n  Communicator *, 1 rank, 1 collective call: healthy\n",
               getpid());
    CHECK_OK(LcclCommDestroy(comm));
    check_counts(0, 0);
}

STATUS_TEST(processes, ranks_as_threads_and_a_second_copy_of_the_library_are_one_job, 1,
            ON_A_HOST_OF_ITS_OWN)
{
    void *library = dlopen(SHARED_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    __typeof__(LcalCommInitRankLocal) *init;
    __typeof__(LcclCommDestroy) *destroy;
    LcalCommPtr comms[3];
    LcalCommPtr foreign;

    (void)self;
    CHECK_THAT(library, "%s", dlerror());
    *(void **)&init = dlsym(library, "LcalCommInitRankLocal");
    *(void **)&destroy = dlsym(library, "LcclCommDestroy");
    CHECK(init != LcalCommInitRankLocal && init(1, 0, &foreign) == 0);
    CHECK_OK(LcalCommInitAll(3, (int32_t[]){0, 1, 2}, comms));
    check_counts(1, 2);
    ask_until("3 ranks, 0 collective calls: healthy\n  Communicator *, 1 rank,");
    CHECK(destroy(foreign) == 0);
    for (int rank = 0; rank < 3; rank++)
        CHECK_OK(LcclCommDestroy(comms[rank]));
}

STATUS_TEST(processes, a_forked_child_is_no_rank, 1, ON_A_HOST_OF_ITS_OWN)
{
    LcalCommPtr comm = rank_join(self);
    pid_t child = fork();

    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        raise(SIGSTOP);
        _exit(EXIT_SUCCESS);
    }
    CHECK(waitpid(child, NULL, WUNTRACED) == child);
    check_counts(1, 1);
    CHECK_OK(LcclCommDestroy(comm));
    check_counts(0, 0);
    kill(child, SIGKILL);
}

/* Under the usual limit on descriptors. */
STATUS_TEST(processes, hundreds_of_communicators_are_all_listed, 2, ON_A_HOST_OF_ITS_OWN)
{
    enum { INITS = 140, PARTS = 160 };
    LcalCommPtr comms[INITS + PARTS];

    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024}) == 0);
    for (int i = 0; i < INITS; i++)
        CHECK_OK(LcalCommInitRankWithDomain(i, self->size, self->rank, &comms[i]));
    for (int i = INITS; i < INITS + PARTS; i++)
        CHECK_OK(LcalCommSplit(comms[0], 0, 0, &comms[i]));
    rank_barrier(self);
    if (self->rank == 0)
        check_counts(1, INITS + PARTS);
    rank_barrier(self);
    for (int i = 0; i < INITS + PARTS; i++)
        CHECK_OK(LcclCommDestroy(comms[i]));
}

STATUS_TEST(processes, parts_that_outlive_their_parent_are_found, 6, ON_A_HOST_OF_ITS_OWN)
{
    LcalCommPtr comm = rank_join(self);
    LcalCommPtr part;

    CHECK_OK(LcalCommSplit(comm, self->rank % 3, 0, &part));
    CHECK_OK(LcclCommDestroy(comm));
    AWAIT(internals_control_connections(part) == 2);
    rank_barrier(self);
    if (self->rank == 0)
        check_counts(1, 3);
    rank_barrier(self);
    CHECK_OK(LcclCommDestroy(part));
}

static struct identity ca, member;

static void ask_under_tls(const struct rank *self)
{
    LcalCommConfig config = LCAL_COMM_CONFIG_INIT;
    LcalCommPtr comm;

    config.address = "10.77.0.1:29500";
    config.tlsCaFile = ca.certificate_file;
    config.tlsCertificateFile = member.certificate_file;
    config.tlsKeyFile = member.key_file;
    CHECK_OK(LcalCommInitRankConfig(self->size, self->rank, &config, &comm));
    if (self->rank == 1)
        ask_until("Barrier #1: rank 0 has waited * for rank 1 (host 1, *), which is alive");
    CHECK_OK(LcclBarrier(comm, NULL));
    CHECK_OK(LcclCommDestroy(comm));
}

Test(processes, a_job_with_tls_answers_without_a_certificate)
{
    SKIP_WITHOUT_NAMESPACES();
    ca = identity_make("job", NULL, 1, NULL);
    member = identity_make("member", &ca, 1, NULL);
    cr_assert(job_run(ask_under_tls, (struct job){2, JOB_FABRIC, .namespaces = true}));
}

/* The last two ranks are in no communicator, and ask at the same time. */
STATUS_TEST(processes, busy_ranks_with_no_free_descriptor_answer_and_go_on, 5, ON_A_HOST_OF_ITS_OWN)
{
    enum { RANKS = 3, ASKS = 10 };
    LcalUniqueId id = rank_share_id(self, 0);
    atomic_int *askers_done = self->scratch;
    LcalCommPtr comm;
    struct rlimit limit;

    if (self->rank >= RANKS) {
        rank_barrier(self);
        for (int i = 0; i < ASKS; i++) {
            struct answer answer = ask("");

            CHECK_SAYS(answer, "3 ranks, * collective call");
            CHECK_THAT(answer.exit_status == 0 && !says(answer, "could not"), "%s", answer.text);
        }
        ++*askers_done;
        return;
    }
    CHECK_OK(LcalCommInitRank(id, RANKS, self->rank, &comm));
    CHECK_OK(faults_sum(comm, SMALL));
    faults_holdings(); /* which waits for the bootstrap server to give back its descriptors */
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, limit.rlim_max}) == 0);
    while (open("/dev/null", O_RDONLY) >= 0)
        continue;
    rank_barrier(self);
    for (int32_t done = 0; done < 2; usleep(1000)) {
        done = *askers_done;
        CHECK_OK(faults_sum(comm, SMALL));
        CHECK_OK(LcclAllReduce(&done, &done, 1, HCCL_DATA_TYPE_INT32, HCCL_REDUCE_MIN, comm, NULL));
    }
    CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    CHECK_OK(LcclCommDestroy(comm));
}

/* Minutes of `watch`, without the pauses. */
static void survey_often(LcalCommPtr handle)
{
    struct comm *comm;

    CHECK_OK(comm_find(handle, &comm));

    struct control_mux *mux = comm->control.mux;
    pthread_mutex_lock(&mux->lock);
    while (mux->peers[mux->rank].survey.number < 1000) {
        mux->surveys.is_wanted = true;
        mux->surveys.not_before = 0;
        control_mux_await(mux, clock_now() + 200 * MICROSECOND);
    }
    pthread_mutex_unlock(&mux->lock);
}

STATUS_TEST(processes, questions_leave_a_stopped_rank_room_for_a_goodbye, 2, ON_A_HOST_OF_ITS_OWN)
{
    LcalCommPtr comm = rank_join(self);

    if (self->rank == 1) {
        raise(SIGSTOP);
        AWAIT(internals_control_connections(comm) == 0);
        CHECK_OK(faults_async_error(comm));
        CHECK_OK(LcclCommDestroy(comm));
        return;
    }
    faults_await_stop(self, 1);
    survey_often(comm);
    CHECK_OK(LcclCommDestroy(comm));
    kill(rank_pid(self, 1), SIGCONT);
}

/* ---- The socket itself ---- */

static int connect_to_own_status_socket(void)
{
    for (int descriptor = 0;; descriptor++) {
        struct socket_address address = {.length = sizeof(address.local)};

        CHECK(descriptor < 1024);
        if (getsockname(descriptor, &address.any, &address.length) < 0 ||
            address.any.sa_family != AF_UNIX || !strstr(address.local.sun_path + 1, "lccl-status"))
            continue;

        int result = status_datagram_socket();
        CHECK(connect(result, &address.any, address.length) == 0);
        return result;
    }
}

static ssize_t await_reply(int socket, struct status_header *reply)
{
    CHECK(poll(&(struct pollfd){socket, POLLIN}, 1, 30000) == 1);
    return recv(socket, reply, sizeof(*reply), MSG_TRUNC);
}

/* Requests are served in order, so the reply to the last shows that the others have been seen. */
static void ask_as_two_users(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);
    int stranger = connect_to_own_status_socket();
    int owner = connect_to_own_status_socket();
    struct status_header header = {STATUS_PROTOCOL};
    int status;

    int inherited = dup(stranger);
    pid_t child = fork();
    if (child == 0)
        _exit(setuid(OTHER_USER) || status_datagram_send(inherited, NULL, &header, NULL, 0) < 0);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    CHECK(send(stranger, "?", 1, 0) == 1);
    CHECK(status_datagram_send(owner, NULL, &header, NULL, 0) > 0);
    CHECK(await_reply(owner, &header) == sizeof(header) + sizeof(struct offer_record));
    CHECK(recv(stranger, &header, sizeof(header), 0) < 0 && errno == EAGAIN);
    CHECK_OK(LcclCommDestroy(comm));
}

Test(processes, another_user_gets_no_reply)
{
    SKIP_WITHOUT_NAMESPACES();
    if (geteuid() != 0)
        cr_skip_test("only root can be two users");
    cr_assert(job_run(ask_as_two_users, (struct job){1, ON_A_HOST_OF_ITS_OWN}));
}

STATUS_TEST(processes, another_version_is_told_only_the_protocol, 1, ON_A_HOST_OF_ITS_OWN)
{
    LcalCommPtr comm = rank_join(self);
    int socket = connect_to_own_status_socket();
    struct status_header header = {STATUS_PROTOCOL + 1};

    CHECK(status_datagram_send(socket, NULL, &header, NULL, 0) > 0);
    CHECK(await_reply(socket, &header) == sizeof(header) && header.protocol == STATUS_PROTOCOL);
    CHECK_OK(LcclCommDestroy(comm));
}

STATUS_TEST(processes, a_host_name_stays_text, 2, ON_A_HOST_OF_ITS_OWN,
            .environment = ENVIRONMENT("LCCL_HOSTID=a\"\033\377%s"))
{
    LcalCommPtr comm = rank_join(self);

    if (self->rank == 0) {
        CHECK(strstr(ask_until("for rank 0 (host a").text, "(host a\"??%s, pid"));
        CHECK(strstr(ask("--json").text, "\"host\": \"a\\\"??%s\""));
    }
    CHECK_OK(LcclBarrier(comm, NULL));
    CHECK_OK(LcclCommDestroy(comm));
}
