#include "net/tls.h"

#include <errno.h>
#include <limits.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/arithmetic.h"
#include "base/error.h"

/* A struct tls is an SSL_CTX, which has the count of references. In place of a pointer, its
 * application data holds the time when it was loaded. */

/* Empties this thread's queue of errors, whose first is the cause. */
static const char *take_reason(void)
{
    unsigned long error = ERR_get_error();
    const char *reason = ERR_GET_LIB(error) == ERR_LIB_SYS ? strerror(ERR_GET_REASON(error))
                                                           : ERR_reason_error_string(error);

    ERR_clear_error();
    return reason ?: "OpenSSL gives no reason";
}

/* ---- The socket, as OpenSSL sees it. Its own kind would raise SIGPIPE. ---- */

static BIO_METHOD *socket_method;

static int write_socket(BIO *bio, const char *data, int bytes)
{
    struct tls_session *session = BIO_get_data(bio);
    ssize_t sent = send(session->socket, data, bytes, MSG_NOSIGNAL);

    BIO_clear_retry_flags(bio);
    /* Reading finds the end too, but only after the alert that may say why the peer left. */
    if (sent < 0 && (errno == EPIPE || errno == ECONNRESET))
        return bytes;
    session->cause = sent < 0 ? errno : 0;
    if (session->cause == EAGAIN)
        BIO_set_retry_write(bio);
    return (int)sent;
}

static int read_socket(BIO *bio, char *buffer, int bytes)
{
    struct tls_session *session = BIO_get_data(bio);
    ssize_t got = recv(session->socket, buffer, bytes, 0);

    BIO_clear_retry_flags(bio);
    session->has_heard |= got > 0;
    session->cause = got < 0 ? errno : 0;
    if (session->cause == EAGAIN)
        BIO_set_retry_read(bio);
    return (int)got;
}

static long control_socket(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

/* Our threads may use OpenSSL while the program exits, so it should not clean up then. */
static void start_openssl(void)
{
    if (!OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT | OPENSSL_INIT_LOAD_SSL_STRINGS, NULL))
        return;
    socket_method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "lccl");
    if (!socket_method)
        return;
    BIO_meth_set_write(socket_method, write_socket);
    BIO_meth_set_read(socket_method, read_socket);
    BIO_meth_set_ctrl(socket_method, control_socket);
}

/* ---- Credentials ---- */

struct password_request {
    const struct tls_files *files;
    bool was_made;
};

/* Without this, OpenSSL would prompt on the terminal. */
static int ask_password(char *password, int capacity, int writing, void *argument)
{
    struct password_request *request = argument;
    const struct tls_files *files = request->files;
    int length = files->password ? files->password(password, capacity, files->context) : -1;

    (void)writing;
    request->was_made = true;
    return length <= capacity ? length : -1;
}

static int refuse_file(const char *kind, const char *path, const char *reason)
{
    return error_set(LCAL_ERROR_PARA_CHECK_FAIL, "cannot use the TLS %s '%.250s': %s", kind, path,
                     reason);
}

static int read_files(SSL_CTX *context, const struct password_request *request)
{
    const struct tls_files *files = request->files;

    if (!SSL_CTX_load_verify_locations(context, files->ca, NULL))
        return refuse_file("CA file", files->ca, take_reason());
    if (!SSL_CTX_use_certificate_chain_file(context, files->certificate))
        return refuse_file("certificate", files->certificate, take_reason());
    if (SSL_CTX_use_PrivateKey_file(context, files->key, SSL_FILETYPE_PEM) &&
        SSL_CTX_check_private_key(context))
        return 0;
    const char *reason = take_reason();
    if (request->was_made)
        return error_set(
            LCAL_ERROR_PARA_CHECK_FAIL, "cannot use the encrypted TLS key '%.250s': %s; check %s",
            files->key, reason,
            files->password ? "the password, and the certificate" : "that tlsKeyPassword is set");
    return refuse_file("key", files->key, reason);
}

/* The peers would refuse it too, but this rank can name the file. */
static int check_own_certificate(SSL_CTX *context, const char *path, int purpose)
{
    X509_STORE_CTX *check = X509_STORE_CTX_new();
    STACK_OF(X509) *chain = NULL;
    int code = 0;

    SSL_CTX_get0_chain_certs(context, &chain);
    if (!check ||
        !X509_STORE_CTX_init(check, SSL_CTX_get_cert_store(context),
                             SSL_CTX_get0_certificate(context), chain) ||
        !X509_STORE_CTX_set_purpose(check, purpose))
        code = error_no_memory("TLS");
    else if (X509_verify_cert(check) <= 0)
        code = error_set(LCAL_ERROR_BOOTSTRAP,
                         "the TLS certificate '%.250s' is refused: %s; use a current one from the "
                         "job's CA, for both clients and servers",
                         path, X509_verify_cert_error_string(X509_STORE_CTX_get_error(check)));
    X509_STORE_CTX_free(check);
    return code;
}

/* Ranks connect to each other for as long as the job runs, so a certificate that was current at
 * init must stay good. */
static int forgive_later_expiry(int is_valid, X509_STORE_CTX *check)
{
    if (is_valid || X509_STORE_CTX_get_error(check) != X509_V_ERR_CERT_HAS_EXPIRED)
        return is_valid;
    const SSL *ssl = X509_STORE_CTX_get_ex_data(check, SSL_get_ex_data_X509_STORE_CTX_idx());
    time_t loaded_at = (time_t)(intptr_t)SSL_CTX_get_app_data(SSL_get_SSL_CTX(ssl));

    if (X509_cmp_time(X509_get0_notAfter(X509_STORE_CTX_get_current_cert(check)), &loaded_at) <= 0)
        return false;
    X509_STORE_CTX_set_error(check, X509_V_OK);
    return true;
}

static int configure(SSL_CTX *context, const struct tls_files *files)
{
    struct password_request request = {files};

    /* NOLINTNEXTLINE(performance-no-int-to-ptr): it is never followed */
    if (!SSL_CTX_set_app_data(context, (void *)(intptr_t)time(NULL)))
        return error_no_memory("TLS");
    /* Or a job's own CA would do only with its root beside it, which admits far more. */
    X509_STORE_set_flags(SSL_CTX_get_cert_store(context), X509_V_FLAG_PARTIAL_CHAIN);
    SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT,
                       forgive_later_expiry);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_default_passwd_cb(context, ask_password);
    SSL_CTX_set_default_passwd_cb_userdata(context, &request);
    int code = read_files(context, &request);
    SSL_CTX_set_default_passwd_cb_userdata(context, NULL);
    TRY(code);
    TRY(check_own_certificate(context, files->certificate, X509_PURPOSE_SSL_CLIENT));
    return check_own_certificate(context, files->certificate, X509_PURPOSE_SSL_SERVER);
}

int tls_load(const struct tls_files *files, struct tls **tls)
{
    static pthread_once_t started = PTHREAD_ONCE_INIT;

    pthread_once(&started, start_openssl);
    ERR_clear_error();
    SSL_CTX *context = socket_method ? SSL_CTX_new(TLS_method()) : NULL;
    if (!context)
        return error_set(LCAL_ERROR_INTERNAL, "cannot start OpenSSL: %s", take_reason());
    int code = configure(context, files);
    if (code)
        SSL_CTX_free(context);
    else
        *tls = (struct tls *)context;
    return code;
}

void tls_hold(struct tls *tls)
{
    if (tls)
        SSL_CTX_up_ref((SSL_CTX *)tls);
}

void tls_release(struct tls *tls)
{
    SSL_CTX_free((SSL_CTX *)tls);
}

/* ---- Sessions ---- */

struct tls_session *tls_session_open(struct tls *tls, int socket, bool is_initiator)
{
    struct tls_session *session = malloc(sizeof(*session));
    SSL *ssl = SSL_new((SSL_CTX *)tls);
    BIO *bio = BIO_new(socket_method);

    if (!session || !ssl || !bio) {
        BIO_free(bio);
        SSL_free(ssl);
        free(session);
        return NULL;
    }
    *session = (struct tls_session){.ssl = ssl, .socket = socket, .wants_to_write = is_initiator};
    BIO_set_data(bio, session);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl, bio, bio);
    if (is_initiator)
        SSL_set_connect_state(ssl);
    else
        SSL_set_accept_state(ssl);
    return session;
}

void tls_session_free(struct tls_session *session)
{
    if (session)
        SSL_free(session->ssl);
    free(session);
}

static void note_reason(struct tls_session *session)
{
    long verdict = SSL_get_verify_result(session->ssl);
    bool by_peer = SSL_get_shutdown(session->ssl) & SSL_RECEIVED_SHUTDOWN;
    const char *reason = take_reason();

    if (verdict != X509_V_OK)
        snprintf(session->reason, sizeof(session->reason), "its certificate is refused: %s",
                 X509_verify_cert_error_string(verdict));
    else
        snprintf(session->reason, sizeof(session->reason), "%s%s",
                 by_peer ? "it refused this end: " : "", reason);
}

static void forget_errors(void)
{
    ERR_clear_error();
    errno = 0;
}

/* Turns OpenSSL's result into a system call's. Its versions report a failed allocation in
 * different ways, but all leave malloc's errno. */
static int translate(struct tls_session *session, int result)
{
    bool lacks_memory = errno == ENOMEM;
    int error = SSL_get_error(session->ssl, result);

    session->wants_to_write = error == SSL_ERROR_WANT_WRITE;
    if (result > 0)
        return result;
    if (error == SSL_ERROR_SSL && !lacks_memory)
        note_reason(session);
    ERR_clear_error(); /* this may be the program's thread */
    errno = lacks_memory ? ENOMEM : error == SSL_ERROR_SSL ? EACCES : session->cause;
    return errno ? -1 : 0;
}

int tls_handshake(struct tls_session *session)
{
    forget_errors();
    int result = translate(session, SSL_do_handshake(session->ssl));
    session->handshake_done = result > 0;
    return result;
}

ssize_t tls_send(struct tls_session *session, const void *data, size_t bytes)
{
    forget_errors();
    int sent = translate(session, SSL_write(session->ssl, data, (int)MIN(bytes, INT_MAX)));
    if (!sent)
        errno = EPIPE;
    return sent ?: -1;
}

/* OpenSSL reads one record at a time, and no record spans two sends. So between messages it holds
 * nothing back that poll would miss. */
ssize_t tls_receive(struct tls_session *session, void *buffer, size_t bytes)
{
    forget_errors();
    return translate(session, SSL_read(session->ssl, buffer, (int)MIN(bytes, INT_MAX)));
}
