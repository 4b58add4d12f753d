#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "base/descriptor.h"
#include "base/thread.h"
#include "transport/fabric/protocol.h"

/* The thread's pauses. */
#define BUSY_PAUSE (100 * MICROSECOND)
#define WATCHFUL_PAUSE (4 * MILLISECOND) /* while the program polls */
#define BLIND_PAUSE MILLISECOND          /* for a sleeper, if the endpoint is not being watched */
#define IDLE_PAUSE (250 * MILLISECOND)

#define ACK_DELAY (30 * MILLISECOND)
#define SLEEPER_MEMORY (100 * MILLISECOND) /* a sleeper polls more often than this */

enum { POSTED_RECEIVES = 4, BURST = 64, MAX_FALSE_ALARMS = 1024 };

/* ---- Arrivals ---- */

static void header_received(struct transfer *transfer);

static void post_receive(struct fabric_mux *mux)
{
    struct transfer *transfer = endpoint_take(mux->endpoint, mux, PAYLOAD_OFFSET + SHORT_PAYLOAD);

    if (!transfer)
        return;
    transfer->done = header_received;
    transfer->owner = mux;
    transfer->data = (char *)header_of(transfer);
    transfer->bytes = sizeof(struct header) + mux->short_payload;
    transfer->tag = UNTAGGED;
    endpoint_receive(mux->endpoint, transfer);
}

/* It goes to the front, since the next header is likely to be for it too. */
static struct fabric *find_fabric(struct fabric_mux *mux, uint64_t token)
{
    struct fabric **place = &mux->fabrics;

    while (*place && (*place)->job.token != token)
        place = &(*place)->next;

    struct fabric *fabric = *place;
    if (fabric) {
        *place = fabric->next;
        fabric->next = mux->fabrics;
        mux->fabrics = fabric;
    }
    return fabric;
}

/* A payload that comes unasked would block the connection for the other communicators. */
static void discard_payload(struct fabric_mux *mux, const struct header *header)
{
    if (header->kind != KIND_DATA || header->bytes <= mux->short_payload ||
        header->bytes > endpoint_limits(mux->endpoint)->unexpected_bytes)
        return;

    struct transfer *transfer = endpoint_take(mux->endpoint, NULL, header->bytes);
    if (!transfer)
        return;
    transfer->data = transfer->storage;
    transfer->bytes = header->bytes;
    transfer->tag = header->tag;
    endpoint_receive(mux->endpoint, transfer);
}

static bool is_whole(const struct fabric_mux *mux, const struct header *header, size_t bytes)
{
    return bytes >= sizeof(*header) && header->bytes <= mux->capacity &&
           bytes == sizeof(*header) + (header->bytes <= mux->short_payload ? header->bytes : 0);
}

static void header_received(struct transfer *transfer)
{
    struct fabric_mux *mux = transfer->owner;
    const struct header *header = header_of(transfer);

    post_receive(mux);
    if (!transfer->failed && is_whole(mux, header, transfer->moved)) {
        struct fabric *fabric = find_fabric(mux, header->token);

        if (fabric && fabric_on_header(fabric, transfer))
            return;
        discard_payload(mux, header);
        if (header->kind == KIND_CTS && mux->is_shared)
            endpoint_send_empty(mux->endpoint, (int)header->signature, header->tag);
    }
    endpoint_recycle(mux->endpoint, transfer);
}

/* A thread that is about to sleep leaves the endpoint to ours, which rings it. */
bool fabric_mux_progress(struct fabric_mux *mux)
{
    bool moved = endpoint_progress(mux->endpoint);

    mux->polled = !waiter_is_listening();
    if (mux->polled)
        return moved;
    mux->listened_at = clock_now();
    if (moved || endpoint_has_backlog(mux->endpoint))
        waiter_look_within(moved ? 0 : BLIND_PAUSE);
    if (!mux->is_watching && mux->has_thread)
        eventfd_write(mux->wakeup, 1);
    mux->is_watching = true;
    return moved;
}

/* ---- The thread ---- */

/* True if the endpoint's descriptor, which may be -1, ended the pause. */
static bool pause_on(struct fabric_mux *mux, int descriptor, int64_t duration)
{
    struct pollfd polls[] = {{descriptor, POLLIN}, {mux->wakeup, POLLIN}};
    struct timespec span = clock_timespec(duration);

    pthread_mutex_unlock(&mux->lock);
    ppoll(polls, COUNT_OF(polls), &span, NULL);
    if (polls[1].revents)
        eventfd_read(mux->wakeup, &(eventfd_t){0});
    pthread_mutex_lock(&mux->lock);
    return polls[0].revents;
}

struct watch {
    int64_t pause;    /* while the descriptor is not enough */
    int false_alarms; /* in a row; past the limit, the descriptor is taken to be of no use */
};

static void watch_endpoint(struct fabric_mux *mux, struct watch *watch, bool has_sleeper)
{
    int moved = 0;

    while (moved < BURST && endpoint_progress(mux->endpoint))
        moved++;
    watch->false_alarms = moved ? 0 : watch->false_alarms;

    bool trusts = watch->false_alarms < MAX_FALSE_ALARMS;
    int descriptor = trusts ? endpoint_prepare_to_sleep(mux->endpoint) : -1;
    bool is_blind = descriptor < 0 || endpoint_has_backlog(mux->endpoint);

    int64_t longest = has_sleeper ? BLIND_PAUSE : ACK_DELAY;
    watch->pause = moved || !is_blind ? BUSY_PAUSE : MIN(2 * watch->pause, longest);

    int64_t duration = is_blind ? watch->pause : mux->ack_rounds ? ACK_DELAY : IDLE_PAUSE;
    if (pause_on(mux, descriptor, moved == BURST ? 0 : duration))
        watch->false_alarms++;
    else if (trusts)
        watch->false_alarms = 0;
}

/* A provider moves data only when polled, and a peer needs that to connect, to finish a send and to
 * say goodbye. While the program polls, the thread keeps off the endpoint's descriptor, or every
 * message would wake it. */
static void *run(void *argument)
{
    struct fabric_mux *mux = argument;
    struct watch watch = {BUSY_PAUSE};
    int64_t next_acks = 0;

    pthread_mutex_lock(&mux->lock);
    while (mux->users) {
        int64_t now = clock_now();
        bool has_sleeper = now - mux->listened_at < SLEEPER_MEMORY;

        if (mux->ack_rounds && now >= next_acks) {
            mux->ack_rounds--;
            for (struct fabric *fabric = mux->fabrics; fabric; fabric = fabric->next)
                fabric_ack_overdue(fabric);
            next_acks = now + ACK_DELAY;
        }
        mux->is_watching = !mux->polled;
        mux->polled = false;
        if (mux->is_watching)
            watch_endpoint(mux, &watch, has_sleeper);
        else
            pause_on(mux, -1, has_sleeper ? BLIND_PAUSE : WATCHFUL_PAUSE);
    }
    pthread_mutex_unlock(&mux->lock);
    return NULL;
}

/* ---- Life ---- */

static int make_mux(size_t capacity, size_t sizes[TRANSFER_SIZES], struct fabric_mux **result)
{
    struct fabric_mux *mux = malloc(sizeof(*mux));

    sizes[0] = 2 * KIB;
    sizes[1] = PAYLOAD_OFFSET + SHORT_PAYLOAD;
    sizes[2] = PAYLOAD_OFFSET + MAX(capacity, SHORT_PAYLOAD);
    *result = mux;
    if (!mux)
        return error_no_memory("the fabric");
    *mux = (struct fabric_mux){PTHREAD_MUTEX_INITIALIZER, .capacity = capacity, .users = 1,
                               .holders = 1};
    mux->wakeup = descriptor_own(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    return mux->wakeup < 0 ? error_system(LCAL_ERROR_TRANSPORT, "cannot make an eventfd") : 0;
}

int fabric_mux_open(struct provider_search *search, const struct fabric_site *site,
                    const struct fabric_job *job, struct fabric_mux **result)
{
    struct endpoint_job endpoint_job = {job->rank, job->size, job->token};

    TRY(make_mux(job->capacity, endpoint_job.sizes, result));

    struct fabric_mux *mux = *result;
    TRY(endpoint_open(search, site, &endpoint_job, &mux->endpoint));
    mux->short_payload =
        MIN(SHORT_PAYLOAD, endpoint_limits(mux->endpoint)->eager_bytes - sizeof(struct header));
    return 0;
}

int fabric_mux_open_shared(const struct fabric_mux *model, struct fabric_mux **result)
{
    size_t sizes[TRANSFER_SIZES];

    TRY(make_mux(MAX_FABRIC_MESSAGE, sizes, result));

    struct fabric_mux *mux = *result;
    mux->is_shared = true;
    mux->short_payload = model->short_payload;
    return endpoint_open_shared(model->endpoint, sizes, &mux->endpoint);
}

int fabric_mux_start(struct fabric_mux *mux)
{
    if (mux->has_thread)
        return 0;
    for (int i = 0; i < POSTED_RECEIVES; i++)
        post_receive(mux);
    TRY(endpoint_failure(mux->endpoint));
    TRY(thread_start(&mux->thread, "lccl-fabric", run, mux));
    mux->has_thread = true;
    return 0;
}

void fabric_mux_end_use(struct fabric_mux *mux)
{
    if (--mux->users)
        return;
    if (mux->endpoint)
        endpoint_shut(mux->endpoint);
    if (mux->has_thread)
        eventfd_write(mux->wakeup, 1);
}

void fabric_mux_release(struct fabric_mux *mux)
{
    if (!mux)
        return;
    pthread_mutex_lock(&mux->lock);
    bool is_last = --mux->holders == 0;
    pthread_mutex_unlock(&mux->lock);
    if (!is_last)
        return;
    if (mux->has_thread)
        pthread_join(mux->thread, NULL);
    endpoint_close(mux->endpoint);
    descriptor_close(&mux->wakeup);
    pthread_mutex_destroy(&mux->lock);
    free(mux);
}
