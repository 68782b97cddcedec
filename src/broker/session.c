/* Logins, and the one permission check. */
#include "broker/internal.h"

#include <inttypes.h>

#define ALLOWED_KEPT_MAX 4096
#define ALLOWED_KEY_BYTES 256

static void account_forget_allowed(struct account *account)
{
    map_free(&account->allowed);
    arena_free(&account->allowed_keys);
}

static void account_unref(struct account **account_pointer)
{
    struct account *account = *account_pointer;

    *account_pointer = NULL;
    if (account == NULL || --account->refs > 0)
        return;
    account_forget_allowed(account);
    identity_unref(&account->identity);
    explicit_bzero((void *)account->password.ptr, account->password.len);
    str_free(&account->password);
    str_free(&account->user);
    free(account);
}

const struct resource_limit *resource_limit_of(const struct broker *broker, struct str user)
{
    for (size_t i = 0; i < broker->config->resource_limit_count; i++) {
        if (str_eq(broker->config->resource_limits[i].user, user))
            return &broker->config->resource_limits[i];
    }
    return NULL;
}

struct holdings holdings_of(const struct broker *broker, struct str user)
{
    const struct holdings *holdings = map_get(&broker->holdings, user);

    return holdings != NULL ? *holdings : (struct holdings){0};
}

void holdings_add(struct broker *broker, struct str user, int sessions, int queues)
{
    struct holdings *holdings = map_get(&broker->holdings, user);

    if (user.len == 0)
        return;
    if (holdings == NULL) {
        holdings = xmalloc(sizeof(*holdings));
        *holdings = (struct holdings){.user = str_dup(user)};
        map_put(&broker->holdings, holdings->user, holdings);
    }
    holdings->sessions += sessions;
    holdings->queues += queues;
    if (holdings->sessions > 0 || holdings->queues > 0)
        return;
    map_remove(&broker->holdings, user);
    str_free(&holdings->user);
    free(holdings);
}

static bool session_check(const struct client *client, struct error *error)
{
    const struct identity *identity = client->account->identity;
    const struct resource_limit *limit = resource_limit_of(client->broker, identity_name(identity));

    if (client->info.needs_verified_login && !identity_verified(identity))
        return error_set(error, ERROR_LOGIN,
                         "a page of another origin needs a login, or an allowed-origin entry");
    if (client->session_count >= CLIENT_SESSIONS_MAX)
        return error_set(error, ERROR_LIMIT, "a connection may have at most %d sessions",
                         CLIENT_SESSIONS_MAX);
    if (limit != NULL && limit->max_sessions >= 0 &&
        holdings_of(client->broker, limit->user).sessions >= limit->max_sessions)
        return error_set(error, ERROR_LIMIT, "user '%.*s' has reached max-sessions of %" PRId64,
                         STR_ARG(limit->user), limit->max_sessions);
    return true;
}

static void report_login(struct client *client, struct session *session, const struct error *error)
{
    session_opened *done = client->login_done;

    client->login_done = NULL;
    done(client->login_context, session, error);
}

void session_finish_login(struct client *client)
{
    struct error error;

    if (!session_check(client, &error)) {
        report_login(client, NULL, &error);
        return;
    }

    struct session *session = xmalloc(sizeof(*session));

    *session = (struct session){.client = client, .account = client->account};
    client->account->refs++;
    list_append(&client->sessions, &session->link);
    client->session_count++;
    holdings_add(client->broker, session_user(session), 1, 0);
    report_login(client, session, NULL);
}

static void login_checked(void *context, struct identity *identity, const struct error *error)
{
    struct client *client = context;

    client->login = NULL;
    client->account->identity = identity;
    if (identity != NULL) {
        session_finish_login(client);
        return;
    }
    account_unref(&client->account);
    report_login(client, NULL, error);
}

void session_open(struct client *client, struct str user, struct str password, session_opened *done,
                  void *context)
{
    struct broker *broker = client->broker;
    const struct account *latest = client->account;
    const struct acceptor_config *acceptor = client->info.acceptor;
    struct credentials credentials = {user, password, client->info.certificate_subject,
                                      acceptor != NULL ? acceptor->security_domain : NULL,
                                      client->info.peer_host};

    ASSERT(client->login_done == NULL);
    client->login_done = done;
    client->login_context = context;
    sessions_refresh(broker);
    if (latest != NULL && latest->login_version == broker->security_version && str_eq(latest->user, user) &&
        str_eq(latest->password, password)) {
        client->due_session = true;
        client_notice(client);
        return;
    }
    account_unref(&client->account);
    client->account = xmalloc(sizeof(*client->account));
    *client->account = (struct account){.refs = 1,
                                        .user = str_dup(user),
                                        .password = str_dup(password),
                                        .login_version = broker->security_version};
    client->login = security_login(broker->security, &credentials, login_checked, client);
}

void session_close(struct session **session_pointer)
{
    struct session *session = *session_pointer;

    if (session == NULL)
        return;
    *session_pointer = NULL;
    list_remove(&session->link);
    session->client->session_count--;
    holdings_add(session->client->broker, session_user(session), -1, 0);
    account_unref(&session->account);
    free(session);
}

void sessions_close_all(struct client *client)
{
    login_cancel(&client->login);
    for (struct session *session; (session = list_pop(&client->sessions, struct session, link)) != NULL;)
        session_close(&session);
    account_unref(&client->account);
}

struct client *session_client(const struct session *session)
{
    return session->client;
}

struct broker *session_broker(const struct session *session)
{
    return session->client->broker;
}

struct str session_user(const struct session *session)
{
    return identity_name(session->account->identity);
}

/* Empty if the names are too long to be worth remembering. */
static struct str allowed_key(char bytes[ALLOWED_KEY_BYTES], enum permission permission, struct str address,
                              struct str queue)
{
    if (address.len == 0 || address.len + queue.len + 2 > ALLOWED_KEY_BYTES)
        return STR("");
    bytes[0] = (char)permission;
    bytes[1] = (char)address.len;
    memcpy(bytes + 2, address.ptr, address.len);
    if (queue.len > 0)
        memcpy(bytes + 2 + address.len, queue.ptr, queue.len);
    return str_make(bytes, address.len + queue.len + 2);
}

bool session_may(struct session *session, enum permission permission, struct str address, struct str queue,
                 struct error *error)
{
    const struct broker *broker = session->client->broker;
    struct account *account = session->account;
    char bytes[ALLOWED_KEY_BYTES];

    if (!broker->config->security_enabled)
        return true;
    if (account->allowed_version != broker->security_version ||
        map_count(&account->allowed) >= ALLOWED_KEPT_MAX) {
        account_forget_allowed(account);
        account->allowed_version = broker->security_version;
    }

    struct str key = allowed_key(bytes, permission, address, queue);

    if (map_get(&account->allowed, key) != NULL)
        return true;
    if (!security_allows(broker->security, account->identity, permission, address, queue))
        return error_set(error, ERROR_DENIED, "user '%.*s' lacks the permission %s on '%.*s'",
                         STR_ARG(session_user(session)), permission_name(permission), STR_ARG(address));
    if (key.len > 0)
        map_put(&account->allowed, arena_str(&account->allowed_keys, key), account);
    return true;
}

void sessions_recheck(struct broker *broker)
{
    struct error why;

    list_each (client, &broker->clients, struct client, link) {
        list_each (consumer, &client->consumers, struct consumer, client_link) {
            struct queue *queue = consumer_queue(consumer);

            if (queue != NULL &&
                !consumer_permitted(consumer->session, queue, consumer->options.browse, &why))
                consumer_revoke(consumer, &why);
            else if (queue != NULL && queue->screened)
                cursors_rewind(queue);
        }
    }
}

void sessions_refresh(struct broker *broker)
{
    if (!security_refresh(broker->security))
        return;
    broker->security_version++;
    sessions_recheck(broker);
}
