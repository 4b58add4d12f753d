/* This module runs mutual TLS 1.3 on a socket that never blocks. A peer belongs to the job if the
 * CA signed its certificate; names are not compared, as ranks use bare addresses. */
#ifndef NET_TLS_H
#define NET_TLS_H

#include <stdbool.h>
#include <sys/types.h>

enum { TLS_REASON_BYTES = 128 };

struct tls_files {
    const char *ca;
    const char *certificate;
    const char *key;
    int (*password)(char *password, int capacity, void *context); /* may be null */
    void *context;
};

/* A rank's credentials, counted by reference. Only tls_load reads the files and the password. */
struct tls;

int tls_load(const struct tls_files *files, struct tls **tls);
void tls_hold(struct tls *tls); /* these two also take null */
void tls_release(struct tls *tls);

struct tls_session {
    struct ssl_st *ssl;
    int socket;
    int cause;           /* errno of the socket's last call; 0 at the end of its input */
    bool wants_to_write; /* to go on with the handshake */
    bool has_heard;
    bool handshake_done;
    char reason[TLS_REASON_BYTES]; /* after EACCES */
};

/* The socket stays the caller's. Null if out of memory. */
struct tls_session *tls_session_open(struct tls *tls, int socket, bool is_initiator);
void tls_session_free(struct tls_session *session); /* also takes null */

/* These fail as send and recv do, with EACCES if TLS itself failed. tls_handshake advances the
 * handshake, which comes first, and is positive once that is done. */
int tls_handshake(struct tls_session *session);
ssize_t tls_send(struct tls_session *session, const void *data, size_t bytes);
ssize_t tls_receive(struct tls_session *session, void *buffer, size_t bytes);

#endif
