/* One connection under TLS, with both ends in this thread. */
#include <criterion/criterion.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "net/connection.h"
#include "support/certificates.h"

static bool memory_is_short;
static struct secret secret;
static struct connection *dialler, *listener;

/* Takes the place of OpenSSL's own. */
__attribute__((visibility("default"))) void *CRYPTO_malloc(size_t bytes, const char *file, int line)
{
    (void)file, (void)line;
    if (!memory_is_short)
        return malloc(bytes);
    errno = ENOMEM;
    return NULL;
}

static void connect_ends(void)
{
    static struct identity ca, member;
    struct frame frame;
    int ends[2];

    ca = identity_make("job", NULL, 1, NULL);
    member = identity_make("member", &ca, 1, NULL);
    struct tls_files files = {ca.certificate_file, member.certificate_file, member.key_file};
    cr_assert_eq(tls_load(&files, &secret.tls), 0);
    cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    dialler = connection_open(ends[0], true, false, &secret);
    listener = connection_open(ends[1], false, false, &secret);
    while (!dialler->was_authenticated) {
        cr_assert(!connection_read(listener, &frame) && !connection_read(dialler, &frame));
        cr_assert(dialler->state < CONNECTION_ENDED && listener->state < CONNECTION_ENDED);
        connection_write(dialler);
    }
}

static void free_ends(void)
{
    connection_free(dialler);
    if (listener)
        connection_free(listener);
    tls_release(secret.tls);
}

TestSuite(tls_connection, .timeout = 120, .init = connect_ends, .fini = free_ends);

Test(tls_connection, the_largest_frame_passes_a_full_socket)
{
    static char data[MAX_FRAME_BYTES];
    struct frame frame;

    for (size_t i = 0; i < sizeof(data); i++)
        data[i] = (char)(i % 251);
    connection_send(dialler, 7, data, sizeof(data));
    while (!connection_read(listener, &frame)) {
        cr_assert(listener->state < CONNECTION_ENDED);
        connection_write(dialler);
    }
    cr_assert(frame.type == 7 && frame.bytes == sizeof(data));
    cr_assert_eq(memcmp(frame.data, data, sizeof(data)), 0);
}

Test(tls_connection, a_closed_socket_raises_no_signal)
{
    struct frame frame;

    signal(SIGPIPE, SIG_DFL);
    connection_free(listener);
    listener = NULL;
    connection_send(dialler, 7, NULL, 0);
    cr_assert(!connection_read(dialler, &frame) && dialler->state == CONNECTION_ENDED);
}

Test(tls_connection, want_of_memory_in_openssl_is_not_blamed_on_the_peer)
{
    struct frame frame;

    memory_is_short = true;
    connection_send(dialler, 7, NULL, 0);
    bool has_read = connection_read(listener, &frame);
    memory_is_short = false;
    cr_assert(!has_read);
    cr_expect_eq(dialler->state, CONNECTION_FAILED_HERE);
    cr_expect_eq(listener->state, CONNECTION_FAILED_HERE);
}
