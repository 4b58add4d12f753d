/* Listeners and channels, served by one thread. Strangers cannot crowd out the job's own ranks:
 * only so many unproven connections are held, and the oldest makes way. A channel ends when its
 * host has been out of reach for LCCL_HOST_TIMEOUT. */
#ifndef NET_EVENT_LOOP_H
#define NET_EVENT_LOOP_H

#include <poll.h>
#include <pthread.h>

#include "base/socket.h"
#include "net/connection.h"

enum { LISTENER_LOCAL, LISTENER_TCP, LISTENER_COUNT };

struct switchboard_calls {
    void (*heard)(void *owner, struct channel *channel, const struct frame *frame);
    void (*ended)(void *owner, struct channel *channel); /* the channel is freed afterwards */
};

struct switchboard {
    const struct switchboard_calls *calls;
    void *owner;
    struct secret secret;
    int listeners[LISTENER_COUNT];
    int alarm;     /* an eventfd, or -1 */
    int bystander; /* a descriptor whose input also ends a wait, and is left unread; or -1 */
    int exhausted; /* errno, once a connection could not be accepted */
    int64_t deaf_until;
    int64_t host_timeout;
    int64_t next_host_check; /* NEVER while no channel leaves this host */
    int count;
    int capacity;
    struct channel **channels;
    struct pollfd *polls;
    int poll_capacity;
};

void switchboard_init(struct switchboard *board, const struct secret *secret,
                      const struct switchboard_calls *calls, void *owner);

/* Fills in a port of 0. On failure errno still says why. */
int switchboard_listen(struct switchboard *board, struct socket_address *address);
int switchboard_listen_on(struct switchboard *board, int bound); /* which stays the caller's */
void switchboard_stop_listening(struct switchboard *board);

/* Whether this process could take no further connection. If so, errno says why. */
bool switchboard_lacks_descriptors(void);

/* An error about `who` if this process may not have so many sockets to each of so many ranks. */
int switchboard_check_limit(const char *who, int ranks, int sockets_each);

/* A failure to connect comes later, as the channel's end. Null if out of memory. */
struct channel *switchboard_dial(struct switchboard *board, const struct socket_address *address);

/* Waits until something happens or the deadline, and deals with it. If other threads use the
 * switchboard, all hold `lock`, which this releases while it waits; they ring after each use. */
void switchboard_serve(struct switchboard *board, int64_t deadline, pthread_mutex_t *lock);
int switchboard_add_alarm(struct switchboard *board);
void switchboard_ring(struct switchboard *board);

/* Stops listening, and hangs up. The owner hears of nothing more. */
void switchboard_hang_up(struct switchboard *board);

/* Whether another host has yet to acknowledge something that was sent to it. */
bool switchboard_is_delivering(const struct switchboard *board);

/* Hangs up, gives what is queued until the deadline to leave, and frees everything. */
void switchboard_close(struct switchboard *board, int64_t deadline);

#endif
