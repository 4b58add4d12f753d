/* The status socket is where `lccl-info status` asks a process about its jobs. The control thread
 * has one, in the abstract namespace, where the command finds it by its name.
 *
 * It takes datagrams, so asking costs the process no descriptor, and each carries the sender's user
 * as the kernel knows it. The results of surveys (survey.h) are kept for a while in numbered
 * batches. A request gets one batch, so any number of commands can read them, each at its own pace.
 *
 *     lccl-info                                   control thread
 *     request: cursor 0                    -->
 *                                          <--    reply: the next cursor; offers
 *     request: cursor; the offers it takes -->    begins those surveys
 *                                          <--    reply: the next cursor; answers, if any have come
 */
#ifndef CONTROL_STATUS_SOCKET_H
#define CONTROL_STATUS_SOCKET_H

#include <sys/types.h>

#include "control/record_queue.h"

/* The user, the process, the descriptor, and a random number. */
#define STATUS_SOCKET_NAME "lccl-status-%u-%d-%d-%llx"

enum { STATUS_PROTOCOL = 1, MAX_REQUESTED_SURVEYS = 128 };

/* Starts a request and a reply. Any version replies to any other, if only with this. */
struct status_header {
    uint64_t protocol;
    uint64_t cursor; /* the number of the batch to read next */
};

/* Only as many surveys are sent as there are. */
struct status_request {
    struct status_header header;
    struct requested_survey {
        uint64_t mux;
        int64_t rank;
    } surveys[MAX_REQUESTED_SURVEYS];
};

struct status_socket {
    int descriptor; /* -1 if there is none */
    int64_t paused_until;
    struct record_queue results;
};

/* A job can do without, so a failure is only logged. */
void status_socket_open(struct status_socket *self);
void status_socket_close(struct status_socket *self);

/* As an event loop's. Preparing adds one descriptor, and returns the deadline. Serving is for when
 * that has input; it takes the locks of the muxes in the list. */
int64_t status_socket_prepare(struct status_socket *self, struct poll_list *polls);
void status_socket_serve(struct status_socket *self, struct control_mux *muxes);

/* The rest is for both ends. Each returns what its system call does, and none blocks. */
int status_datagram_socket(void);

/* `to` is null on a connected socket. */
ssize_t status_datagram_send(int socket, const struct socket_address *to,
                             const struct status_header *header, const void *body, size_t bytes);

/* Fails with EACCES for a datagram of another user's, which is dropped. */
ssize_t status_datagram_receive(int socket, void *data, size_t bytes, struct socket_address *from,
                                pid_t *sender);

#endif
