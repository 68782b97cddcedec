#include "server/peer_private.h"

#include "server/protocols.h"

/* More than any protocol needs, even behind blank lines. */
#define DETECT_BYTES_MAX 1024

struct name_lookup {
    struct job job;
    struct peer *peer; /* NULL if it has gone meanwhile */
    struct endpoint endpoint;
    char name[HOST_NAME_SIZE];
    bool found;
};

static void lookup_work(struct job *job)
{
    struct name_lookup *lookup = CONTAINER_OF(job, struct name_lookup, job);

    lookup->found = host_lookup_name(lookup->endpoint.host, lookup->name);
}

static void lookup_done(struct job *job)
{
    struct name_lookup *lookup = CONTAINER_OF(job, struct name_lookup, job);
    struct peer *peer = lookup->peer;

    if (peer != NULL) {
        peer->lookup = NULL;
        if (lookup->found && channel_peer_is(&peer->channel, lookup->name))
            peer->phase = PHASE_DETECT;
        else
            peer_refuse(peer, "verifyHost is set, and its certificate is not for %s",
                        lookup->found ? lookup->name : peer->endpoint.host);
        peer_touch(peer);
    }
    free(lookup);
}

static void greeting_verify_host(struct peer *peer)
{
    struct runtime *runtime = &peer->peers->loop->runtime;
    struct buf subject = {0};
    bool has_certificate = channel_peer_subject(&peer->channel, &subject);

    buf_free(&subject);
    if (!has_certificate || channel_peer_is(&peer->channel, peer->endpoint.host))
        return;
    peer->phase = PHASE_LOOKUP;
    peer->lookup = xmalloc(sizeof(*peer->lookup));
    *peer->lookup = (struct name_lookup){
        .job = {.work = lookup_work, .done = lookup_done},
        .peer = peer,
        .endpoint = peer->endpoint,
    };
    runtime->submit(runtime, LANE_COMPUTE, &peer->lookup->job);
}

void greeting_shake_hands(struct peer *peer)
{
    enum channel_status status = channel_handshake(&peer->channel);

    peer->read_wants_write = status == CHANNEL_WANT_WRITE;
    if (status == CHANNEL_CLOSED) {
        peer->phase = PHASE_DEAD;
    } else if (status == CHANNEL_FAILED) {
        peer_refuse(peer, "the TLS handshake failed: %s", peer->channel.failure);
    } else if (status == CHANNEL_OK) {
        peer->phase = PHASE_DETECT;
        if (peer->group->config->tls.verify_host)
            greeting_verify_host(peer);
    }
}

void greeting_cancel(struct peer *peer)
{
    if (peer->lookup != NULL)
        peer->lookup->peer = NULL;
    peer->lookup = NULL;
    buf_free(&peer->first_bytes);
}

static void greeting_connect(struct peer *peer, const struct protocol *protocol)
{
    struct buf subject = {0};
    struct client_info info = {
        .protocol = protocol->name,
        .peer_host = peer->endpoint.host,
        .peer_port = peer->endpoint.port,
        .acceptor = peer->group->config,
        .needs_verified_login = peer->websocket != NULL && websocket_upgrade(peer->websocket)->foreign,
    };

    /* A browser shows its user's certificate on behalf of any page, so a foreign one must not borrow it. */
    if (!info.needs_verified_login && channel_peer_subject(&peer->channel, &subject))
        info.certificate_subject = buf_str(&subject);
    timer_stop(&peer->peers->loop->runtime, &peer->timer);
    peer->phase = PHASE_OPEN;
    peer->protocol = protocol;
    peer->connection = connection_open(peer->peers->driver, protocol, &info, peer->login_due_ms, peer);
    connection_receive(peer->connection, buf_str(&peer->first_bytes));
    buf_free(&peer->first_bytes);
    buf_free(&subject);
}

static void greeting_admit(struct peer *peer, const struct protocol *protocol)
{
    const struct protocol *named =
        peer->websocket != NULL ? websocket_upgrade(peer->websocket)->protocol : NULL;

    if ((protocol->allowed_by & peer->group->config->protocols) == 0)
        peer_refuse(peer, "%s is not among the protocols of acceptor %s", protocol->name,
                    peer->group->config->name);
    else if (peer->websocket != NULL && protocol->websocket_names == NULL)
        peer_refuse(peer, "%s is not served over WebSocket", protocol->name);
    else if (named != NULL && named != protocol)
        peer_refuse(peer, "it asked for a WebSocket with %s, but speaks %s", named->name, protocol->name);
    else
        greeting_connect(peer, protocol);
}

static const char *describe_unknown(struct str first_bytes)
{
    if (first_bytes.ptr[0] == 0x16)
        return "it seems to speak TLS, which is not expected here; see sslEnabled";
    if (first_bytes.ptr[0] == 0x10)
        return "it seems to speak MQTT, which is not supported";
    return "its first bytes belong to no known protocol";
}

bool greeting_receive(struct peer *peer, struct str bytes)
{
    const struct protocol *protocol = NULL;

    buf_put_str(&peer->first_bytes, bytes);
    struct str first = str_make(peer->first_bytes.data, MIN(peer->first_bytes.len, DETECT_BYTES_MAX));
    enum detection http = peer->websocket == NULL ? upgrade_detect(first) : DETECT_NO;
    enum detection verdict = http != DETECT_NO ? DETECT_MORE : protocols_detect(first, &protocol);

    if (verdict == DETECT_YES)
        greeting_admit(peer, protocol);
    else if (http != DETECT_YES && (verdict == DETECT_NO || first.len == DETECT_BYTES_MAX))
        peer_refuse(peer, "%s", describe_unknown(first));
    return http != DETECT_YES;
}
