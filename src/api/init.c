/* These are the entry points that make a communicator. They differ in the bootstrap address. */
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

static int join(const struct comm_settings *settings, struct bootstrap_address address, int rank,
                int size, LcalCommPtr *handle)
{
    struct comm *comm;

    if (address.starter == STARTED_BY_FIRST && size > MAX_LOCAL_RANKS)
        return REFUSE("rankSize is %d, over the limit of %d on one host; to span hosts, use a "
                      "unique id or LCAL_COMM_ID",
                      size, MAX_LOCAL_RANKS);
    TRY(bootstrap_address_reserve_for_launch(&address, &settings->options, rank, size));
    TRY(comm_create(settings, &address, rank, size, &comm));
    return comm_publish(comm, handle);
}

int LcalGetUniqueId(LcalUniqueId *uniqueId, int commDomain)
{
    struct options options;
    struct bootstrap_address address;

    TRY(require(uniqueId, "uniqueId"));
    *uniqueId = (LcalUniqueId){0};
    TRY(check_domain(commDomain));
    TRY(options_read(&options));
    TRY(bootstrap_address_make(&options, &address));
    TRY(bootstrap_server_start(&address));
    return bootstrap_address_to_id(&address, uniqueId);
}

int LcalCommInitRank(LcalUniqueId commId, int rankSize, int rank, LcalCommPtr *comm)
{
    struct comm_settings settings;
    struct bootstrap_address address;

    TRY(begin_init(rank, rankSize, comm, &settings));
    TRY(bootstrap_address_from_id(&commId, &address));
    return join(&settings, address, rank, rankSize, comm);
}

int LcalCommInitRankConfig(int rankSize, int rank, const LcalCommConfig *config, LcalCommPtr *comm)
{
    struct comm_settings settings;
    struct bootstrap_address address;

    TRY(begin_init(rank, rankSize, comm, &settings));
    TRY(config_apply(config, rank, &settings, &address));
    int code = join(&settings, address, rank, rankSize, comm);
    tls_release(address.secret.tls);
    return code;
}

/* The flag needs no code: a call's number is its place in the order of submission, which is also
 * the order of running. */
int LcalCommInitRankWithCustDomainSize(int commDomain, int bufferSize, int rankSize, int rank,
                                       LcalCommPtr *comm, bool isEnableAutoMagicNum)
{
    struct comm_settings settings;
    struct bootstrap_address address;

    (void)isEnableAutoMagicNum;
    TRY(begin_init(rank, rankSize, comm, &settings));
    TRY(check_domain(commDomain));
    if (bufferSize < 1 || bufferSize > MAX_WINDOW_MIB)
        return REFUSE("bufferSize is %d; use 1 to %d MiB", bufferSize, MAX_WINDOW_MIB);
    settings.window_bytes = bufferSize * MIB;
    TRY(bootstrap_address_of_domain(commDomain, &settings.options, &address));
    return join(&settings, address, rank, rankSize, comm);
}

int LcalCommInitRankWithDomain(int commDomain, int rankSize, int rank, LcalCommPtr *comm)
{
    return LcalCommInitRankWithCustDomainSize(commDomain, DEFAULT_WINDOW_MIB, rankSize, rank, comm,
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
    struct bootstrap_address address;

    TRY(begin_init(rank, rankSize, comm, &settings));
    TRY(require(uid, "uid"));
    TRY(bootstrap_address_of_threads(uid, &address));
    return join(&settings, address, rank, rankSize, comm);
}

/* ---- All handles from one call: a thread for each does the init. ---- */

struct worker {
    struct comm_settings settings;
    const struct bootstrap_address *address;
    int rank;
    int size;
    LcalCommPtr *handle;
    pthread_t thread;
    pthread_mutex_t *gate;
    const int *start_failure; /* under the gate */
    struct failure failure;
};

static void *init_rank(void *argument)
{
    struct worker *worker = argument;

    pthread_mutex_lock(worker->gate);
    bool all_started = !*worker->start_failure;
    pthread_mutex_unlock(worker->gate);
    if (all_started)
        worker->failure.code =
            join(&worker->settings, *worker->address, worker->rank, worker->size, worker->handle);
    snprintf(worker->failure.text, sizeof(worker->failure.text), "%s", error_text());
    return NULL;
}

static int run_workers(struct worker *workers, int size)
{
    pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
    int start_failure = 0;
    int started = 0;

    pthread_mutex_lock(&gate);
    while (started < size && !start_failure) {
        workers[started].gate = &gate;
        workers[started].start_failure = &start_failure;
        start_failure =
            thread_start(&workers[started].thread, "lccl-init", init_rank, &workers[started]);
        started += !start_failure;
    }
    pthread_mutex_unlock(&gate);
    for (int rank = 0; rank < started; rank++)
        pthread_join(workers[rank].thread, NULL);
    for (int rank = 0; rank < started; rank++)
        if (workers[rank].failure.code)
            return error_set(workers[rank].failure.code, "%s", workers[rank].failure.text);
    return start_failure;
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
    struct bootstrap_address address;
    int size = (int)ndev;

    TRY(require(comms, "comms"));
    if (ndev < 1 || ndev > MAX_LOCAL_RANKS)
        return REFUSE("ndev is %u; use 1 to %d", ndev, MAX_LOCAL_RANKS);
    for (int rank = 0; rank < size; rank++)
        comms[rank] = NULL;
    TRY(require(devices, "devices"));
    TRY(comm_read_settings(&settings));
    TRY(check_devices(devices, size, settings.options.devices));
    TRY(bootstrap_address_make(NULL, &address));
    address.starter = STARTED_BY_FIRST;

    struct worker *workers = calloc(size, sizeof(*workers));
    if (!workers)
        return error_no_memory("the communicators");
    for (int rank = 0; rank < size; rank++) {
        settings.default_device = devices[rank];
        workers[rank] = (struct worker){settings, &address, rank, size, &comms[rank]};
    }
    int code = run_workers(workers, size);
    free(workers);
    for (int rank = 0; code && rank < size; rank++) {
        if (comms[rank])
            LcclCommDestroy(comms[rank]);
        comms[rank] = NULL;
    }
    return code;
}
