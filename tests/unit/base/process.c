/* Handles, sockets and threads, and what a fork does to them. */
#include <criterion/criterion.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/descriptor.h"
#include "base/handle.h"
#include "base/random.h"
#include "base/socket.h"
#include "base/thread.h"

TestSuite(process, .timeout = 60);

static int objects[2];

static void *handle_for(int *object)
{
    void *handle;

    cr_assert_eq(handle_open(HANDLE_STREAM, object, &handle), 0);
    return handle;
}

Test(process, a_closed_handle_stays_dead_when_its_entry_is_used_again)
{
    void *old = handle_for(&objects[0]);

    cr_expect_eq(handle_close(HANDLE_STREAM, old), &objects[0]);
    void *fresh = handle_for(&objects[1]);
    cr_expect_null(handle_find(HANDLE_STREAM, old));
    cr_expect_null(handle_close(HANDLE_STREAM, old));
    cr_expect_eq(handle_find(HANDLE_STREAM, fresh), &objects[1]);
}

Test(process, a_handle_that_is_made_up_or_of_another_kind_is_not_followed)
{
    cr_expect_null(handle_find(HANDLE_COMM, handle_for(objects)));
    cr_expect_null(handle_find(HANDLE_STREAM, NULL));
    cr_expect_null(handle_find(HANDLE_STREAM, objects));
}

Test(process, a_forked_child_loses_the_librarys_handles_and_descriptors_and_no_others)
{
    void *handle = handle_for(objects);
    int reused = descriptor_own(dup(STDERR_FILENO));
    int owned = descriptor_own(dup(STDERR_FILENO));
    int status;

    descriptor_close(&reused);
    int programs = dup(STDERR_FILENO);
    pid_t child = fork();
    if (child == 0)
        _exit(handle_find(HANDLE_STREAM, handle) || fcntl(owned, F_GETFD) >= 0 ||
              fcntl(programs, F_GETFD) < 0);
    cr_assert_eq(waitpid(child, &status, 0), child);
    cr_expect_eq(status, 0);
    cr_expect(handle_find(HANDLE_STREAM, handle) && fcntl(owned, F_GETFD) >= 0);
}

/* Gives the accepted end. */
static int connect_through(struct socket_address *address)
{
    int listener = socket_listen(address);
    char byte = 0;

    cr_assert_geq(listener, 0);
    cr_assert_eq(socket_accept(listener), -1, "accepting does not block");
    cr_assert_geq(socket_connect(address), 0);
    poll(&(struct pollfd){listener, POLLIN}, 1, -1);
    int accepted = socket_accept(listener);
    cr_assert_eq(fcntl(accepted, F_GETFD), FD_CLOEXEC);
    cr_assert_eq(read(accepted, &byte, 1), -1, "reading does not block");
    return accepted;
}

Test(process, a_unix_socket_knows_its_peers_user)
{
    uint64_t name;

    cr_assert_eq(random_fill(&name, sizeof(name)), 0);
    struct socket_address address = socket_local(name);
    cr_expect(socket_is_same_user(connect_through(&address)));
}

Test(process, listening_on_port_0_gives_the_real_port)
{
    struct sockaddr_in loopback = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct socket_address address = socket_tcp((struct sockaddr *)&loopback, 0);

    connect_through(&address);
    cr_expect_gt(socket_port(&address), 0);
}

Test(process, an_ipv6_address_is_described_in_brackets)
{
    struct sockaddr_in6 loopback = {AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    struct socket_address address = socket_tcp((struct sockaddr *)&loopback, 4711);
    char text[SOCKET_TEXT_BYTES];

    cr_expect_str_eq(socket_describe(&address, text), "[::1]:4711");
}

static void *read_mask_and_fail(void *mask)
{
    pthread_sigmask(SIG_BLOCK, NULL, mask);
    error_format("the thread's");
    return NULL;
}

Test(process, a_library_thread_takes_only_its_own_faults_and_has_its_own_last_error)
{
    pthread_t thread;
    sigset_t mask;

    error_format("the caller's");
    cr_assert_eq(thread_start(&thread, "test", read_mask_and_fail, &mask), 0);
    pthread_join(thread, NULL);
    cr_expect(sigismember(&mask, SIGINT) && sigismember(&mask, SIGUSR1));
    cr_expect_not(sigismember(&mask, SIGSEGV) || sigismember(&mask, SIGBUS));
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    cr_expect_not(sigismember(&mask, SIGUSR1));
    cr_expect_str_eq(error_text(), "the caller's");
}
