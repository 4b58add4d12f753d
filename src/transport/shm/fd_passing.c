#include "transport/shm/fd_passing.h"

#include <errno.h>
#include <string.h>

#include "base/descriptor.h"
#include "base/random.h"
#include "base/socket.h"

struct packet {
    uint64_t label;
    struct iovec text;
    struct msghdr message;
    _Alignas(struct cmsghdr) char rights[CMSG_SPACE(sizeof(int))];
};

static void packet_prepare(struct packet *packet)
{
    *packet = (struct packet){
        .text = {&packet->label, sizeof(packet->label)},
        .message = {.msg_iov = &packet->text,
                    .msg_iovlen = 1,
                    .msg_control = packet->rights,
                    .msg_controllen = sizeof(packet->rights)},
    };
}

int fd_passing_open(uint64_t *name, int *listener)
{
    TRY(random_fill(name, sizeof(*name)));
    struct socket_address address = socket_local(*name);
    *listener = socket_listen(&address);
    if (*listener < 0)
        return error_system(LCAL_ERROR_TRANSPORT, "cannot open a socket for sharing memory");
    return 0;
}

int fd_passing_send(uint64_t name, uint64_t label, int file)
{
    struct socket_address address = socket_local(name);
    int connection = socket_connect(&address);
    struct packet packet;
    int code = 0;

    packet_prepare(&packet);
    packet.label = label;
    struct cmsghdr *header = CMSG_FIRSTHDR(&packet.message);
    header->cmsg_len = CMSG_LEN(sizeof(file));
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(header), &file, sizeof(file));

    if (connection >= 0 && !socket_is_same_user(connection))
        code = error_set(LCAL_ERROR_TRANSPORT, "another user holds a peer's socket");
    else if (connection < 0 || sendmsg(connection, &packet.message, MSG_NOSIGNAL) < 0)
        code = error_system(LCAL_ERROR_TRANSPORT, "cannot share memory with a peer");
    descriptor_close(&connection);
    return code;
}

/* Leaves *file alone if the connection holds no packet of ours. */
static int read_packet(int connection, uint64_t *label, int *file)
{
    struct packet packet;

    /* From here on a slow sender fails, rather than believe that its file has arrived. */
    shutdown(connection, SHUT_RD);
    packet_prepare(&packet);
    if (!socket_is_same_user(connection) ||
        recvmsg(connection, &packet.message, MSG_CMSG_CLOEXEC) != sizeof(packet.label))
        return 0;
    if (packet.message.msg_flags & MSG_CTRUNC) {
        errno = EMFILE;
        return error_system(LCAL_ERROR_TRANSPORT, "cannot receive a peer's memory");
    }
    struct cmsghdr *header = CMSG_FIRSTHDR(&packet.message);
    if (header && header->cmsg_type == SCM_RIGHTS) {
        memcpy(file, CMSG_DATA(header), sizeof(*file));
        descriptor_own(*file);
        *label = packet.label;
    }
    return 0;
}

int fd_passing_take(int listener, uint64_t *label, int *file)
{
    int code = 0;

    for (*file = -1; *file < 0 && !code;) {
        int connection = socket_accept(listener);

        if (connection < 0 && errno == EAGAIN)
            break;
        if (connection < 0)
            return error_system(LCAL_ERROR_TRANSPORT, "cannot receive a peer's memory");
        code = read_packet(connection, label, file);
        descriptor_close(&connection);
    }
    return code;
}
