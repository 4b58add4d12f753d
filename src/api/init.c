/* The ways to make a communicator. */
#include <stdlib.h>

#include "api/comm_handle.h"
#include "api/config.h"
#include "base/thread.h"
#include "bootstrap/server.h"
#include "lcal_api.h"

enum { MAX_DOMAINS = 65535 };

static int check_domain(int domain)
{
    if (domain < 0 || domain > MAX_DOMAINS)
        return REFUSE("commDomain is %d; use 0 to %d", domain, MAX_DOMAINS);
    return 0;
}

static int begin_init(int rank, int size, LcalCommPtr *handle, struct comm_settings *settings)
{
    TRY(require(handle, "the place for the communicator"));
    *handle = NULL;
    if (size < 1 || size > MAX_RANKS)
        return REFUSE("rankSize is %d; use 1 to %d", size, MAX_RANKS);
    if (rank < 0 || rank >= size)
        return REFUSE("rank is %d but rankSize is %d; use 0 to %d, and mind the order of the two",
                      rank, size, size - 1);
    return comm_read_settings(settings);
}

static int join(const struct comm_settings *settings, const struct bootstrap_address *given,
                int rank, int size, LcalCommPtr *handle)
{
    struct bootstrap_address server_address = *given;
    struct comm *comm;

    if (server_address.holder == HELD_BY_FIRST && size > MAX_LOCAL_RANKS)
        return REFUSE("rankSize is %d, over the limit of %d on one host; to span hosts, use a "
                      "unique id or LCAL_COMM_ID",
                      size, MAX_LOCAL_RANKS);
    TRY(bootstrap_address_reserve_for_launch(&server_address, &settings->options, rank, size));
    TRY(comm_create(settings, &server_address, rank, size, &comm));
    return comm_publish(comm, handle);
}

int LcalGetUniqueId(LcalUniqueId *uniqueId, int commDomain)
{
    struct options options;
    struct bootstrap_address server_address;

    TRY(require(uniqueId, "uniqueId"));
    *uniqueId = (LcalUniqueId){0};
    TRY(check_domain(commDomain));
    TRY(options_read(&options));
    TRY(bootstrap_address_make(&options, &server_address));
    TRY(bootstrap_server_start(&server_address));
    return bootstrap_address_to_id(&server_address, uniqueId);
}

int LcalCommInitRank(LcalUniqueId commId, int rankSize, int rank, LcalCommPtr *comm)
{
    struct comm_settings settings;
    struct bootstrap_address server_address;

    TRY(begin_init(rank, rankSize, comm, &settings));
    TRY(bootstrap_address_from_id(&commId, &server_address));
    return join(&settings, &server_address, rank, rankSize, comm);
}

int LcalCommInitRankConfig(int rankSize, int rank, const LcalCommConfig *config, LcalCommPtr *comm)
{
    struct comm_settings settings;
    struct bootstrap_address server_address;

    TRY(begin_init(rank, rankSize, comm, &settings));
    TRY(config_apply(config, rank, &settings, &server_address));
    int code = join(&settings, &server_address, rank, rankSize, comm);
    tls_release(server_address.secret.tls);
    return code;
}

/* The flag needs no code: a call's number is its place in the order of submission, which is also
 * the order of running. */
int LcalCommInitRankWithCustDomainSize(int commDomain, int bufferSize, int rankSize, int rank,
                                       LcalCommPtr *comm, bool isEnableAutoMagicNum)
{
    struct comm_settings settings;
    struct bootstrap_address server_address;

    (void)isEnableAutoMagicNum;
    TRY(begin_init(rank, rankSize, comm, &settings));
    TRY(check_domain(commDomain));
    if (bufferSize < 1 || bufferSize > MAX_WINDOW_MIB)
        return REFUSE("bufferSize is %d; use 1 to %d MiB", bufferSize, MAX_WINDOW_MIB);
    settings.window_bytes = bufferSize * MIB;
    TRY(bootstrap_address_of_domain(commDomain, &settings.options, &server_address));
    return join(&settings, &server_address, rank, rankSize, comm);
}

int LcalCommInitRankWithDomain(int commDomain, int rankSize, int rank, LcalCommPtr *comm)
{
    return LcalCommInitRankWithCustDomainSize(commDomain, USUAL_WINDOW_MIB, rankSize, rank, comm,
                                              false);
}

int LcalCommInitRankLocal(int rankSize, int rank, LcalCommPtr *comm)
{
    return LcalCommInitRankWithDomain(0, rankSize, rank, comm);
}

int LcalCommInit(int rank, int rankSize, LcalCommPtr *comm)
{
    return LcalCommInitRankWithDomain(0, rankSize, rank, comm);
}

int LcalCommInitThread(int rank, int rankSize, const char *uid, LcalCommPtr *comm)
{
    struct comm_settings settings;
    struct bootstrap_address server_address;

    TRY(begin_init(rank, rankSize, comm, &settings));
    TRY(require(uid, "uid"));
    TRY(bootstrap_address_of_threads(uid, &server_address));
    return join(&settings, &server_address, rank, rankSize, comm);
}

/* ---- All handles from one call: a thread for each does the init. ---- */

struct helper {
    pthread_t thread;
    struct comm_settings settings;
    const struct bootstrap_address *server_address;
    pthread_mutex_t *gate;
    const int *launch_failure; /* under the gate */
    int rank;
    int size;
    LcalCommPtr *handle;
    struct failure failure;
};

static void *help(void *argument)
{
    struct helper *helper = argument;

    pthread_mutex_lock(helper->gate);
    bool all_launched = !*helper->launch_failure;
    pthread_mutex_unlock(helper->gate);
    if (all_launched)
        helper->failure.code = join(&helper->settings, helper->server_address, helper->rank,
                                    helper->size, helper->handle);
    snprintf(helper->failure.text, sizeof(helper->failure.text), "%s", error_text());
    return NULL;
}

static int run_helpers(struct helper *helpers, int size)
{
    pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
    int launch_failure = 0;
    int launched = 0;

    pthread_mutex_lock(&gate);
    while (launched < size && !launch_failure) {
        helpers[launched].gate = &gate;
        helpers[launched].launch_failure = &launch_failure;
        launch_failure =
            thread_start(&helpers[launched].thread, "lccl-init", help, &helpers[launched]);
        launched += !launch_failure;
    }
    pthread_mutex_unlock(&gate);
    for (int rank = 0; rank < launched; rank++)
        pthread_join(helpers[rank].thread, NULL);
    for (int rank = 0; rank < launched; rank++)
        if (helpers[rank].failure.code)
            return error_set(helpers[rank].failure.code, "%s", helpers[rank].failure.text);
    return launch_failure;
}

static int check_devices(const int32_t *devices, int size, int available)
{
    for (int rank = 0; rank < size; rank++) {
        if (devices[rank] < 0 || devices[rank] >= available)
            return REFUSE("devices[%d] is %d; use 0 to %d, or raise LCCL_DEVICES", rank,
                          devices[rank], available - 1);
        for (int other = 0; other < rank; other++)
            if (devices[other] == devices[rank])
                return REFUSE("device %d is listed twice; give each rank its own", devices[rank]);
    }
    return 0;
}

int LcalCommInitAll(uint32_t ndev, int32_t *devices, LcalCommPtr *comms)
{
    struct comm_settings settings;
    struct bootstrap_address server_address;
    int size = (int)ndev;

    TRY(require(comms, "comms"));
    if (ndev < 1 || ndev > MAX_LOCAL_RANKS)
        return REFUSE("ndev is %u; use 1 to %d", ndev, MAX_LOCAL_RANKS);
    for (int rank = 0; rank < size; rank++)
        comms[rank] = NULL;
    TRY(require(devices, "devices"));
    TRY(comm_read_settings(&settings));
    TRY(check_devices(devices, size, settings.options.devices));
    TRY(bootstrap_address_make(NULL, &server_address));
    server_address.holder = HELD_BY_FIRST;

    struct helper *helpers = calloc(size, sizeof(*helpers));
    if (!helpers)
        return error_no_memory("the communicators");
    for (int rank = 0; rank < size; rank++) {
        settings.default_device = devices[rank];
        helpers[rank] = (struct helper){.settings = settings,
                                        .server_address = &server_address,
                                        .rank = rank,
                                        .size = size,
                                        .handle = &comms[rank]};
    }
    int code = run_helpers(helpers, size);
    free(helpers);
    for (int rank = 0; code && rank < size; rank++) {
        if (comms[rank])
            LcclCommDestroy(comms[rank]);
        comms[rank] = NULL;
    }
    return code;
}
