/* What the files of the management port share. */
#ifndef SERVER_HTTP_INTERNAL_H
#define SERVER_HTTP_INTERNAL_H

#include "admin/admin.h"
#include "base/buf.h"
#include "net/socket.h"
#include "server/http/http.h"

#include <microhttpd.h>

#define MEDIA_JSON "application/json"
#define MEDIA_JSON_LINES "application/x-ndjson"
#define MEDIA_METRICS "text/plain; version=0.0.4; charset=utf-8"

/* PEM text, as libmicrohttpd takes it. All are NULL without TLS, and `trust` without client certificates. */
struct certificates {
    char *key;
    char *chain;
    char *trust;
};

/* One instance of libmicrohttpd. It has no listening socket: it is handed its connections. */
struct daemon {
    struct http *http;
    struct MHD_Daemon *mhd;
    struct certificates certificates;
    ev_io events;
    ev_timer timeout;
    bool closing;
    struct list requests;
    struct list strangers; /* connections that are not serving a logged-in user, oldest first */
    size_t visitor_count;
};

struct http {
    struct loop *loop;
    struct broker *broker;
    struct daemon *daemon;
    ev_io listener; /* its fd is -1 while the port is closed */
    char *host;     /* as configured, like `port` */
    int port;
    struct endpoint bound;
    struct timer resume_timer;
    struct list tokens; /* least recently used first */
    size_t token_count;

    struct {
        const struct http_config *config;
        struct daemon *daemon; /* NULL if the present one stays */
        int fd;                /* -1 if none is bound yet */
        struct endpoint bound;
    } prepared;
};

/* A connection. */
struct visitor {
    struct daemon *daemon;
    int fd;
    struct endpoint endpoint;
    struct list stranger_link;
    struct timer deadline;
};

struct request {
    struct http *http;
    struct visitor *visitor;
    struct MHD_Connection *connection;
    struct list link;
    bool suspended;
    struct timer hangup_timer;

    bool posted;
    struct buf body;
    bool body_too_large;
    bool started;
    const struct route *route;
    const struct admin_operation *operation;
    const struct asset *asset;

    struct client *client;
    struct session *session;
    struct admin_call *call;
    struct {
        size_t family;
        uint64_t after; /* the id of the last queue */
    } scrape;

    unsigned status; /* 0 until there is an answer */
    const char *media_type;
    const char *allow; /* with 405 */
    struct buf output;
    size_t output_sent;
    bool streaming; /* more output will follow */
    bool broken;    /* it will not after all, and the client must notice */
    /* Of a stream that is made on demand: appends a slice, which may be empty. */
    void (*fill)(struct request *request);
};

/* A file that is built into the binary. */
struct asset {
    const char *name;
    const unsigned char *bytes;
    size_t size;
};

/* embed.sh writes these. Each ends with {0}. */
extern const struct asset console_assets[];
extern const struct asset openapi_assets[];

static inline struct runtime *http_runtime(const struct http *http)
{
    return &http->loop->runtime;
}

/* daemon.c */

/* Takes over the certificates, also on failure. */
struct daemon *daemon_open(struct http *http, struct certificates *certificates, struct error *error);
void daemon_close(struct daemon **daemon);
/* Returns false, with the cause in errno, if no connection was accepted. */
bool daemon_accept(struct daemon *daemon, int listener);
/* Makes it run in the loop's next turn. */
void daemon_wake(struct daemon *daemon);
/* Gives the connection a limited time to bring a request with a valid login, and lets newcomers displace it.
 */
void visitor_set_stranger(struct visitor *visitor, bool stranger);

/* certificates.c */

bool certificates_load(struct certificates *certificates_r, const struct tls_config *tls,
                       struct error *error);
bool certificates_equal(const struct certificates *a, const struct certificates *b);
void certificates_free(struct certificates *certificates);
/* Appends the subject of the client's certificate. False unless it showed one that is trusted. */
bool certificates_client_subject(struct MHD_Connection *connection, struct buf *subject);

/* request.c */

enum MHD_Result request_on_data(void *context, struct MHD_Connection *connection, const char *path,
                                const char *method, const char *version, const char *data, size_t *size,
                                void **state);
void request_on_end(void *context, struct MHD_Connection *connection, void **state,
                    enum MHD_RequestTerminationCode code);
/* Empty, with a NULL `ptr`, if there is none. */
struct str request_header(const struct request *request, const char *name);
/* Sends what is in `output`. Call it again for each further part of a stream. */
void request_answer(struct request *request, unsigned status, const char *media_type);
/* Borrows the value. */
void request_answer_json(struct request *request, const json_t *value);
/* Ends the request with an error: as its answer, or as the last line of a stream of JSON. Returns false. */
bool request_fail(struct request *request, const struct error *error);
bool request_refuse(struct request *request, unsigned status, const char *code, const char *format, ...)
    PRINTF_LIKE(4, 5);
/* Stops what it is doing, and gives up its login. */
void request_abort(struct request *request, const char *reason);

/* routes.c */

/* Judges a request by its head. Returns false if it has been refused. */
bool route_find(struct request *request, struct str method, struct str path);
/* For a request that has arrived whole. */
void route_start(struct request *request);

/* guard.c: both return false if they have refused the request. */

bool guard_host(struct request *request);
bool guard_origin(struct request *request);

/* login.c */

/* Sets `session` and later calls route_start again, or refuses the request. */
void login_start(struct request *request);
/* The value of WWW-Authenticate. */
const char *login_challenge(const struct request *request);
void login_serve_token(struct request *request);
void login_serve_logout(struct request *request);
void login_forget_tokens(struct http *http);

void api_serve(struct request *request);
void metrics_serve(struct request *request);
void openapi_serve(struct request *request);

#endif
