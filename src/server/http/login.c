/* Each request is a client of the broker with a login of its own, so that a changed password or role counts
 * at once. That is cheap: src/security hashes a right password only the first time.
 *
 * A token stands for a user name and password, so that the console need not keep those in the browser. */
#include "server/http/internal.h"

#include <openssl/crypto.h>
#include <sys/random.h>

#define TOKEN_BYTES 24
#define TOKENS_MAX 256
#define TOKEN_LIFE_MS (12 * 3600 * 1000)

struct token {
    struct http *http;
    struct list link;
    struct timer expiry;
    char text[2 * TOKEN_BYTES + 1];
    struct str user;
    struct str password;
};

static void password_free(struct str *password)
{
    explicit_bzero((void *)password->ptr, password->len);
    str_free(password);
}

static void token_free(struct token *token)
{
    timer_stop(http_runtime(token->http), &token->expiry);
    list_remove(&token->link);
    token->http->token_count--;
    str_free(&token->user);
    password_free(&token->password);
    free(token);
}

static void token_on_expiry(struct timer *timer)
{
    token_free(CONTAINER_OF(timer, struct token, expiry));
}

void login_forget_tokens(struct http *http)
{
    list_each_safe (token, &http->tokens, struct token, link)
        token_free(token);
}

/* What follows "Bearer", or a NULL `ptr`. */
static struct str bearer_text(const struct request *request)
{
    struct str scheme;
    struct str text;

    str_cut(request_header(request, "Authorization"), STR(" "), &scheme, &text);
    return str_is_nocase(scheme, "Bearer") ? str_skip(text, 0) : (struct str){0};
}

static struct token *token_find(const struct request *request)
{
    struct str text = bearer_text(request);

    list_each (token, &request->http->tokens, struct token, link) {
        if (text.len == sizeof(token->text) - 1 && CRYPTO_memcmp(text.ptr, token->text, text.len) == 0)
            return token;
    }
    return NULL;
}

/* Copies, which are empty for an anonymous request. */
static void basic_credentials(const struct request *request, struct str *user_r, struct str *password_r)
{
    char *password = NULL;
    char *user = MHD_basic_auth_get_username_password(request->connection, &password);

    *user_r = str_dup(str_from(user));
    *password_r = str_dup(str_from(password));
    if (password != NULL)
        explicit_bzero(password, strlen(password));
    MHD_free(user);
    MHD_free(password);
}

/* A Basic challenge would make the browser put its own dialog over the console's. */
const char *login_challenge(const struct request *request)
{
    return request_header(request, "X-Requested-With").ptr != NULL || bearer_text(request).ptr != NULL
               ? "Bearer realm=\"Reprise\""
               : "Basic realm=\"Reprise\", charset=\"UTF-8\"";
}

static void login_on_session(void *context, struct session *session, const struct error *error)
{
    struct request *request = context;

    if (session == NULL) {
        request_fail(request, error);
        return;
    }
    request->session = session;
    visitor_set_stranger(request->visitor, false);
    route_start(request);
}

/* It sends no messages, so it never waits for room. */
static void login_on_room(void *context)
{
    (void)context;
}

static void login_on_evict(void *context, const char *reason)
{
    request_abort(context, reason);
}

static void login_open_session(struct request *request, struct str user, struct str password)
{
    static const struct client_ops ops = {login_on_room, login_on_evict};
    const struct endpoint *peer = &request->visitor->endpoint;
    struct client_info info = {.protocol = "HTTP", .peer_host = peer->host, .peer_port = peer->port};
    struct buf subject = {0};

    if (certificates_client_subject(request->connection, &subject))
        info.certificate_subject = buf_str(&subject);
    request->client = client_open(request->http->broker, &info, &ops, request);
    session_open(request->client, user, password, login_on_session, request);
    buf_free(&subject);
}

void login_start(struct request *request)
{
    struct token *token = token_find(request);
    struct str user;
    struct str password;

    if (token != NULL) {
        list_remove(&token->link);
        list_append(&request->http->tokens, &token->link);
        login_open_session(request, token->user, token->password);
    } else if (bearer_text(request).ptr != NULL) {
        request_refuse(request, MHD_HTTP_UNAUTHORIZED, "login", "the token is unknown or has expired");
    } else {
        basic_credentials(request, &user, &password);
        login_open_session(request, user, password);
        str_free(&user);
        password_free(&password);
    }
}

static struct token *token_create(struct http *http)
{
    static const char digits[] = "0123456789abcdef";
    struct runtime *runtime = http_runtime(http);
    struct token *token = xcalloc(1, sizeof(*token));
    uint8_t bytes[TOKEN_BYTES];

    ASSERT(getrandom(bytes, sizeof(bytes), 0) == sizeof(bytes));
    for (size_t i = 0; i < sizeof(bytes); i++) {
        token->text[2 * i] = digits[bytes[i] >> 4];
        token->text[2 * i + 1] = digits[bytes[i] & 15];
    }
    if (http->token_count == TOKENS_MAX)
        token_free(list_first(&http->tokens, struct token, link));
    token->http = http;
    http->token_count++;
    list_append(&http->tokens, &token->link);
    timer_start(runtime, &token->expiry, runtime->now_ms + TOKEN_LIFE_MS, token_on_expiry);
    return token;
}

void login_serve_token(struct request *request)
{
    struct error error;

    if (bearer_text(request).ptr != NULL) {
        request_refuse(request, MHD_HTTP_UNAUTHORIZED, "login",
                       "a new token needs the user name and password");
        return;
    }
    /* Guests and applications must not be able to crowd out the operators' tokens. */
    if (!admin_may(request->session, admin_operation_find(STR("broker.info")), STR(""), &error)) {
        request_fail(request, &error);
        return;
    }
    struct token *token = token_create(request->http);
    json_t *answer = json_pack("{ss}", "token", token->text);

    basic_credentials(request, &token->user, &token->password);
    request_answer_json(request, answer);
    json_decref(answer);
}

void login_serve_logout(struct request *request)
{
    struct token *token = token_find(request);

    if (token != NULL)
        token_free(token);
    buf_put_str(&request->output, STR("{}\n"));
    request_answer(request, MHD_HTTP_OK, MEDIA_JSON);
}
