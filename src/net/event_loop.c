#include "net/event_loop.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/descriptor.h"
#include "base/error.h"

enum { MAX_UNPROVEN = 128, FRAMES_A_TURN = 16, SPARE_DESCRIPTORS = 64, CHECKS_A_TIMEOUT = 10 };

/* The listeners come before these, and the channels after. */
enum { POLL_ALARM = LISTENER_COUNT, POLL_BYSTANDER, FIXED_POLLS };

/* When places are short. A rank greets as it connects, but may be slow to answer on a busy host. */
#define SILENT_GRACE (100 * MILLISECOND)
#define GREETED_GRACE (2 * SECOND)
#define DEAF_SPELL (20 * MILLISECOND)

void switchboard_init(struct switchboard *board, const struct secret *secret,
                      const struct switchboard_calls *calls, void *owner)
{
    *board = (struct switchboard){.calls = calls,
                                  .owner = owner,
                                  .secret = *secret,
                                  .listeners = {-1, -1},
                                  .alarm = -1,
                                  .bystander = -1,
                                  .host_timeout = options_host_timeout(),
                                  .next_host_check = NEVER};
    tls_hold(secret->tls);
}

int switchboard_listen(struct switchboard *board, struct socket_address *address)
{
    int *listener =
        &board->listeners[address->any.sa_family == AF_UNIX ? LISTENER_LOCAL : LISTENER_TCP];
    char text[SOCKET_TEXT_BYTES];

    *listener = socket_listen(address);
    if (*listener >= 0)
        return 0;
    int cause = errno;
    int code =
        error_system(LCAL_ERROR_BOOTSTRAP, "cannot listen on %s", socket_describe(address, text));
    errno = cause;
    return code;
}

int switchboard_listen_on(struct switchboard *board, int bound)
{
    board->listeners[LISTENER_TCP] = socket_borrow_listener(bound);
    if (board->listeners[LISTENER_TCP] < 0)
        return error_system(LCAL_ERROR_BOOTSTRAP, "cannot listen on socket %d", bound);
    return 0;
}

void switchboard_stop_listening(struct switchboard *board)
{
    for (int i = 0; i < LISTENER_COUNT; i++)
        descriptor_close(&board->listeners[i]);
}

int switchboard_add_alarm(struct switchboard *board)
{
    board->alarm = descriptor_own(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    return board->alarm < 0 ? error_system(LCAL_ERROR_INTERNAL, "cannot make an eventfd") : 0;
}

void switchboard_ring(struct switchboard *board)
{
    eventfd_write(board->alarm, 1);
}

bool switchboard_lacks_descriptors(void)
{
    int probe = eventfd(0, EFD_CLOEXEC);
    bool lacking = probe < 0;

    descriptor_close(&probe);
    return lacking;
}

int switchboard_check_limit(const char *who, int ranks, int sockets_each)
{
    int needed = ranks * sockets_each + SPARE_DESCRIPTORS;
    struct rlimit limit;

    /* For a small job the spare ones would be most of the guess. It may as well try. */
    if (ranks < SPARE_DESCRIPTORS || getrlimit(RLIMIT_NOFILE, &limit) < 0 ||
        (rlim_t)needed <= limit.rlim_cur)
        return 0;
    return error_set(LCAL_ERROR_OUT_OF_MEMORY,
                     "%s (pid %d) needs %d descriptors for %d ranks but may have %d; raise the "
                     "limit with ulimit -n",
                     who, (int)getpid(), needed, ranks, (int)limit.rlim_cur);
}

static int64_t host_check_interval(const struct switchboard *board)
{
    return board->host_timeout / CHECKS_A_TIMEOUT;
}

static void check_hosts(struct switchboard *board, int64_t now)
{
    board->next_host_check = NEVER;
    for (int i = 0; i < board->count; i++) {
        if (board->channels[i]->local)
            continue;
        channel_check_host(board->channels[i], board->host_timeout);
        board->next_host_check = now + host_check_interval(board);
    }
}

static struct channel *add_channel(struct switchboard *board, int socket, bool dialled, bool local)
{
    struct channel *channel = channel_open(socket, dialled, local, &board->secret);

    if (channel && board->count == board->capacity) {
        int capacity = 2 * board->capacity + 8;
        struct channel **channels = realloc(board->channels, capacity * sizeof(struct channel *));

        if (!channels) {
            channel_free(channel);
            return NULL;
        }
        board->channels = channels;
        board->capacity = capacity;
    }
    if (channel)
        board->channels[board->count++] = channel;
    if (channel && !local) {
        socket_keep_alive(channel->socket, host_check_interval(board));
        board->next_host_check =
            MIN(board->next_host_check, channel->opened_at + host_check_interval(board));
    }
    return channel;
}

struct channel *switchboard_dial(struct switchboard *board, const struct socket_address *address)
{
    return add_channel(board, socket_connect(address), true, address->any.sa_family == AF_UNIX);
}

/* Ends the unproven connections that have had their chance; returns how many there were in all. */
static int count_unproven(struct switchboard *board, bool evict)
{
    int64_t now = clock_now();
    int unproven = 0;

    for (int i = 0; i < board->count; i++) {
        struct channel *channel = board->channels[i];

        if (channel->dialled || channel->state >= CHANNEL_PROVEN)
            continue;
        unproven++;
        if (evict &&
            now - channel->opened_at > (channel_has_heard(channel) ? GREETED_GRACE : SILENT_GRACE))
            channel_hang_up(channel);
    }
    return unproven;
}

static void accept_callers(struct switchboard *board, int which)
{
    int unproven = count_unproven(board, false);

    for (; unproven < MAX_UNPROVEN; unproven++) {
        int socket = socket_accept(board->listeners[which]);

        if (socket < 0 && (errno == EAGAIN || errno == ECONNABORTED))
            return;
        if (socket < 0 || !add_channel(board, socket, false, which == LISTENER_LOCAL)) {
            board->exhausted = unproven ? board->exhausted : errno;
            break;
        }
    }
    count_unproven(board, true);
    board->deaf_until = clock_now() + DEAF_SPELL;
}

static void read_frames(struct switchboard *board, struct channel *channel)
{
    struct frame frame;

    for (int i = 0; i < FRAMES_A_TURN && channel_read(channel, &frame); i++)
        if (board->calls && !channel->hanging_up)
            board->calls->heard(board->owner, channel, &frame);
}

/* True if there was any. */
static bool remove_ended(struct switchboard *board)
{
    bool removed = false;

    for (int i = board->count - 1; i >= 0; i--) {
        struct channel *channel = board->channels[i];

        if (channel->state < CHANNEL_ENDED)
            continue;
        board->channels[i] = board->channels[--board->count];
        if (board->calls)
            board->calls->ended(board->owner, channel);
        channel_free(channel);
        removed = true;
    }
    return removed;
}

static bool fill_polls(struct switchboard *board, bool deaf)
{
    if (board->poll_capacity < FIXED_POLLS + board->count) {
        free(board->polls);
        board->polls = malloc((FIXED_POLLS + board->capacity) * sizeof(struct pollfd));
        board->poll_capacity = board->polls ? FIXED_POLLS + board->capacity : 0;
    }
    if (!board->polls)
        return false;
    for (int i = 0; i < LISTENER_COUNT; i++)
        board->polls[i] = (struct pollfd){deaf ? -1 : board->listeners[i], POLLIN};
    board->polls[POLL_ALARM] = (struct pollfd){board->alarm, POLLIN};
    board->polls[POLL_BYSTANDER] = (struct pollfd){board->bystander, POLLIN};
    for (int i = 0; i < board->count; i++)
        board->polls[FIXED_POLLS + i] = (struct pollfd){
            board->channels[i]->socket,
            (short)(POLLIN | (channel_has_output(board->channels[i]) ? POLLOUT : 0))};
    return true;
}

void switchboard_serve(struct switchboard *board, int64_t deadline, pthread_mutex_t *lock)
{
    int64_t now = clock_now();
    bool deaf = now < board->deaf_until;
    eventfd_t rings;

    if (now >= board->next_host_check)
        check_hosts(board, now);
    if (remove_ended(board))
        return;
    deadline = MIN(deadline, board->next_host_check);
    bool filled = fill_polls(board, deaf);
    int count = board->count;
    if (deaf || !filled)
        deadline = MIN(deadline, now + DEAF_SPELL);

    if (lock)
        pthread_mutex_unlock(lock);
    int ready = poll(board->polls, filled ? FIXED_POLLS + count : 0,
                     (int)CLAMP((deadline - now - 1) / MILLISECOND + (deadline > now), 0, INT_MAX));
    if (lock)
        pthread_mutex_lock(lock);
    if (ready <= 0)
        return;

    for (int i = 0; i < count; i++) {
        if (!board->polls[FIXED_POLLS + i].revents)
            continue;
        channel_write(board->channels[i]);
        read_frames(board, board->channels[i]);
    }
    for (int i = 0; i < LISTENER_COUNT; i++)
        if (board->polls[i].revents && board->listeners[i] >= 0)
            accept_callers(board, i);
    if (board->polls[POLL_ALARM].revents)
        eventfd_read(board->alarm, &rings);
    remove_ended(board);
}

void switchboard_hang_up(struct switchboard *board)
{
    board->calls = NULL;
    switchboard_stop_listening(board);
    for (int i = 0; i < board->count; i++)
        channel_hang_up(board->channels[i]);
}

bool switchboard_is_delivering(const struct switchboard *board)
{
    for (int i = 0; i < board->count; i++)
        if (board->channels[i]->was_proven && socket_traffic(board->channels[i]->socket).in_flight)
            return true;
    return false;
}

void switchboard_close(struct switchboard *board, int64_t deadline)
{
    switchboard_hang_up(board);
    while (board->count && clock_now() < deadline)
        switchboard_serve(board, deadline, NULL);
    while (board->count)
        channel_free(board->channels[--board->count]);
    descriptor_close(&board->alarm);
    tls_release(board->secret.tls);
    board->secret.tls = NULL;
    free(board->channels);
    free(board->polls);
    board->channels = NULL;
    board->polls = NULL;
    board->capacity = board->poll_capacity = 0;
}
