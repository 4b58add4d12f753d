/* An event loop serves listening sockets and connections, for one thread at a time. Strangers
 * cannot crowd out the job's own ranks: only so many unauthenticated connections are kept, and the
 * oldest makes way. A connection ends when its host has been out of reach for LCCL_HOST_TIMEOUT. */
#ifndef NET_EVENT_LOOP_H
#define NET_EVENT_LOOP_H

#include "base/socket.h"
#include "net/connection.h"
#include "net/poll_list.h"

/* A loop may listen on several TCP addresses. The first has LISTENER_TCP. */
enum { MAX_TCP_LISTENERS = 8 };
enum { LISTENER_LOCAL, LISTENER_TCP, LISTENER_COUNT = LISTENER_TCP + MAX_TCP_LISTENERS };

struct event_loop_calls {
    void (*on_frame)(void *owner, struct connection *connection, const struct frame *frame);
    void (*on_close)(void *owner, struct connection *connection); /* which is then freed */
};

struct event_loop {
    const struct event_loop_calls *calls;
    void *owner;
    struct secret secret;
    int listeners[LISTENER_COUNT];
    int extra_input; /* a descriptor whose input also ends a wait, and is left unread; or -1 */
    int exhausted;   /* errno, once a connection could not be accepted */
    int64_t accept_paused_until;
    int64_t host_timeout;
    int64_t next_host_check; /* NEVER while no connection leaves this host */
    int count;
    int capacity;
    struct connection **connections;
    int first_poll; /* its place in the list that it was prepared for, */
    int polled;     /* and its connections there; -1 if it is in no list */
    int polled_listeners;
    struct poll_list own_polls;
};

void event_loop_init(struct event_loop *loop, const struct secret *secret,
                     const struct event_loop_calls *calls, void *owner);

/* Fills in a port of 0. On failure errno still says why. */
int event_loop_listen(struct event_loop *loop, struct socket_address *address);
int event_loop_listen_on(struct event_loop *loop, int bound); /* which stays the caller's */
void event_loop_stop_listening(struct event_loop *loop);

/* Whether this process could take no further connection. If so, errno says why. */
bool event_loop_lacks_descriptors(void);

/* An error about `who` if this process may not have so many sockets to each of so many ranks. */
int event_loop_check_limit(const char *who, int ranks, int sockets_each);

/* A failure to connect comes later, as the connection's end. Null if out of memory. */
struct connection *event_loop_connect(struct event_loop *loop,
                                      const struct socket_address *address);

/* Waits until something happens or the deadline, and deals with it. */
void event_loop_serve(struct event_loop *loop, int64_t deadline);

/* The same in steps, to serve several loops with one wait. Preparing returns the loop's deadline.
 * Between the two, others may connect, send and hang up. Dispatch says if anything happened. */
int64_t event_loop_prepare(struct event_loop *loop, struct poll_list *polls);
bool event_loop_dispatch(struct event_loop *loop, const struct poll_list *polls);

/* Stops listening, and hangs up. The owner hears of nothing more. */
void event_loop_hang_up(struct event_loop *loop);

/* Whether another host has yet to acknowledge something that was sent to it. */
bool event_loop_is_delivering(const struct event_loop *loop);

/* Hangs up, gives what is queued until the deadline to leave, and frees everything. */
void event_loop_close(struct event_loop *loop, int64_t deadline);

#endif
