#include "net/channel.h"

#include "base/clock.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

static enum channel_status socket_status(struct channel *channel, enum channel_status if_blocked)
{
    if (errno == EAGAIN || errno == EINTR)
        return if_blocked;
    channel->failure = strerrordesc_np(errno);
    return CHANNEL_FAILED;
}

/* OpenSSL's socket BIO calls write(2), which raises SIGPIPE, and a library must leave signals alone. */
static int bio_send(BIO *bio, const char *bytes, int size)
{
    ssize_t count = send((int)BIO_get_fd(bio, NULL), bytes, (size_t)size, MSG_NOSIGNAL);

    BIO_clear_retry_flags(bio);
    if (count < 0 && BIO_sock_should_retry(-1))
        BIO_set_retry_write(bio);
    return (int)count;
}

static BIO_METHOD *quiet_socket_method;

static void quiet_socket_method_create(void)
{
    const BIO_METHOD *plain = BIO_s_socket();

    quiet_socket_method = BIO_meth_new(BIO_TYPE_SOCKET, "socket without SIGPIPE");
    ASSERT(quiet_socket_method != NULL);
    BIO_meth_set_create(quiet_socket_method, BIO_meth_get_create(plain));
    BIO_meth_set_destroy(quiet_socket_method, BIO_meth_get_destroy(plain));
    BIO_meth_set_ctrl(quiet_socket_method, BIO_meth_get_ctrl(plain));
    BIO_meth_set_read(quiet_socket_method, BIO_meth_get_read(plain));
    BIO_meth_set_write(quiet_socket_method, bio_send);
}

static void channel_init(struct channel *channel, int fd, SSL_CTX *context)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    *channel = (struct channel){.fd = fd};
    if (context == NULL)
        return;
    pthread_once(&once, quiet_socket_method_create);
    BIO *bio = BIO_new(quiet_socket_method);

    channel->tls = SSL_new(context);
    ASSERT(bio != NULL && channel->tls != NULL);
    BIO_set_fd(bio, fd, BIO_NOCLOSE);
    SSL_set_bio(channel->tls, bio, bio);
}

static const char *tls_failure(const SSL *tls)
{
    long verdict = SSL_get_verify_result(tls);
    const char *reason = ERR_reason_error_string(ERR_peek_error());

    if (verdict != X509_V_OK)
        return X509_verify_cert_error_string(verdict);
    return reason != NULL ? reason : "TLS protocol error";
}

static enum channel_status tls_status(struct channel *channel, int result)
{
    int cause = errno;

    switch (SSL_get_error(channel->tls, result)) {
    case SSL_ERROR_NONE:
        return CHANNEL_OK;
    case SSL_ERROR_WANT_READ:
        return CHANNEL_WANT_READ;
    case SSL_ERROR_WANT_WRITE:
        return CHANNEL_WANT_WRITE;
    case SSL_ERROR_ZERO_RETURN:
        return CHANNEL_CLOSED;
    case SSL_ERROR_SYSCALL:
        if (channel->failure == NULL)
            channel->failure = strerrordesc_np(cause != 0 ? cause : ECONNRESET);
        break;
    default:
        if (channel->failure == NULL)
            channel->failure = tls_failure(channel->tls);
    }
    ERR_clear_error();
    return CHANNEL_FAILED;
}

enum channel_status channel_handshake(struct channel *channel)
{
    if (channel->tls == NULL)
        return CHANNEL_OK;
    ERR_clear_error();
    enum channel_status status = tls_status(channel, SSL_do_handshake(channel->tls));

    channel->pending = status == CHANNEL_OK && SSL_has_pending(channel->tls);
    return status;
}

void channel_accept(struct channel *channel, int fd, SSL_CTX *context)
{
    channel_init(channel, fd, context);
    if (channel->tls != NULL)
        SSL_set_accept_state(channel->tls);
}

static bool tls_expect_host(SSL *tls, const char *host)
{
    size_t brackets = host[0] == '[' && strlen(host) >= 2;
    struct str bare = str_dup(str_make(host + brackets, strlen(host) - 2 * brackets));
    bool ok = X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), bare.ptr) ||
              (bare.len > 0 && SSL_set1_host(tls, bare.ptr) && SSL_set_tlsext_host_name(tls, bare.ptr));

    str_free(&bare);
    return ok;
}

/* Returns NULL, or why it failed. */
static const char *tls_connect(struct channel *channel, const char *host, int64_t deadline_ns)
{
    SSL_set_connect_state(channel->tls);
    if (!tls_expect_host(channel->tls, host))
        return "not a valid host name";
    for (;;) {
        enum channel_status status = channel_handshake(channel);

        if (status == CHANNEL_OK)
            return NULL;
        if (status == CHANNEL_FAILED)
            return channel->failure;
        if (status == CHANNEL_CLOSED)
            return "the server closed the connection; is TLS enabled on that port?";
        if (!socket_wait(channel->fd, status == CHANNEL_WANT_READ ? POLLIN : POLLOUT, deadline_ns))
            return "no answer in time";
    }
}

bool channel_connect(struct channel *channel, const char *host, int port, SSL_CTX *context, int timeout_ms,
                     struct error *error)
{
    int64_t deadline_ns = clock_monotonic_ns() + (int64_t)timeout_ms * 1000000;
    int fd = socket_connect(host, port, timeout_ms, error);

    channel_init(channel, fd, fd >= 0 ? context : NULL);
    if (channel->tls == NULL)
        return fd >= 0;
    const char *failure = tls_connect(channel, host, deadline_ns);

    if (failure == NULL)
        return true;
    channel_close(channel);
    return error_set(error, ERROR_IO, "TLS handshake with %s:%d failed: %s", host, port, failure);
}

static enum channel_status tls_read(struct channel *channel, char *buffer, size_t size, size_t *count_r)
{
    enum channel_status status = CHANNEL_OK;

    ERR_clear_error();
    while (status == CHANNEL_OK && *count_r < size) {
        size_t count = 0;

        status = tls_status(channel, SSL_read_ex(channel->tls, buffer + *count_r, size - *count_r, &count));
        *count_r += count;
    }
    /* An end or a failure that follows data is reported by the next call. */
    channel->pending = *count_r > 0 && status != CHANNEL_WANT_READ;
    return *count_r > 0 ? CHANNEL_OK : status;
}

enum channel_status channel_read(struct channel *channel, void *buffer, size_t size, size_t *count_r)
{
    *count_r = 0;
    if (channel->tls != NULL)
        return tls_read(channel, buffer, size, count_r);
    ssize_t count = recv(channel->fd, buffer, size, 0);

    if (count < 0)
        return socket_status(channel, CHANNEL_WANT_READ);
    *count_r = (size_t)count;
    return count > 0 ? CHANNEL_OK : CHANNEL_CLOSED;
}

static enum channel_status tls_write(struct channel *channel, struct str bytes, size_t *count_r)
{
    enum channel_status status = CHANNEL_OK;

    ERR_clear_error();
    while (status == CHANNEL_OK && bytes.len > 0) {
        size_t count = 0;

        status = tls_status(channel, SSL_write_ex(channel->tls, bytes.ptr, bytes.len, &count));
        bytes = str_skip(bytes, count);
        *count_r += count;
    }
    return status;
}

enum channel_status channel_write(struct channel *channel, struct str bytes, size_t *count_r)
{
    *count_r = 0;
    if (bytes.len == 0)
        return CHANNEL_OK;
    if (channel->tls != NULL)
        return tls_write(channel, bytes, count_r);
    ssize_t count = send(channel->fd, bytes.ptr, bytes.len, MSG_NOSIGNAL);

    if (count < 0)
        return socket_status(channel, CHANNEL_WANT_WRITE);
    *count_r = (size_t)count;
    return *count_r == bytes.len ? CHANNEL_OK : CHANNEL_WANT_WRITE;
}

size_t channel_write_ahead(struct channel *channel, struct str unsent, struct str body)
{
    if (channel->tls != NULL || body.len == 0)
        return 0;
    struct iovec parts[] = {{(void *)unsent.ptr, unsent.len}, {(void *)body.ptr, body.len - 1}};
    ssize_t count = sendmsg(channel->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)},
                            MSG_NOSIGNAL | MSG_MORE);

    return (size_t)MAX(count, 0);
}

static void tls_say_goodbye(struct channel *channel)
{
    SSL *tls = channel->tls;

    if (tls == NULL || channel->failure != NULL || !SSL_is_init_finished(tls) ||
        (SSL_get_shutdown(tls) & SSL_SENT_SHUTDOWN) != 0)
        return;
    SSL_shutdown(tls);
    ERR_clear_error();
}

void channel_shutdown(struct channel *channel)
{
    tls_say_goodbye(channel);
    shutdown(channel->fd, SHUT_WR);
}

void channel_close(struct channel *channel)
{
    if (channel->fd < 0)
        return;
    tls_say_goodbye(channel);
    SSL_free(channel->tls);
    close(channel->fd);
    *channel = (struct channel){.fd = -1};
}

static X509 *peer_certificate(const struct channel *channel)
{
    if (channel->tls == NULL || SSL_get_verify_result(channel->tls) != X509_V_OK)
        return NULL;
    return SSL_get0_peer_certificate(channel->tls);
}

bool channel_peer_subject(const struct channel *channel, struct buf *subject)
{
    X509 *certificate = peer_certificate(channel);
    char *text = NULL;

    if (certificate == NULL)
        return false;
    BIO *out = BIO_new(BIO_s_mem());

    /* Java leaves UTF-8 unescaped, and users files hold subjects as Java prints them. */
    X509_NAME_print_ex(out, X509_get_subject_name(certificate), 0, XN_FLAG_RFC2253 & ~ASN1_STRFLGS_ESC_MSB);
    long length = BIO_get_mem_data(out, &text);

    buf_put(subject, text, (size_t)length);
    BIO_free(out);
    return true;
}

bool channel_peer_is(const struct channel *channel, const char *host)
{
    X509 *certificate = peer_certificate(channel);

    return certificate != NULL && (X509_check_ip_asc(certificate, host, 0) == 1 ||
                                   X509_check_host(certificate, host, 0, 0, NULL) == 1);
}
