/* broker.xml as an immutable, counted value. */
#ifndef CONFIG_CONFIG_H
#define CONFIG_CONFIG_H

#include "base/error.h"
#include "config/settings.h"

struct wildcards {
    char delimiter;
    char any_words;
    char single_word;
    bool routing_enabled;
};

enum protocol_bit {
    PROTOCOL_CORE = 1, /* and the native protocol */
    PROTOCOL_AMQP = 2, /* 1.0 and 0-9-1 */
    PROTOCOL_STOMP = 4,
    PROTOCOL_OPENWIRE = 8,
};

/* Paths are absolute, passwords are unmasked, and NULL means unset. */
struct tls_config {
    bool enabled;
    const char *key_store_path;
    const char *key_store_password;
    const char *key_store_alias;
    const char *trust_store_path;
    const char *trust_store_password;
    const char *protocols;     /* Java's names, by commas */
    const char *cipher_suites; /* likewise */
    bool need_client_auth;
    bool want_client_auth;
    bool verify_host;
    bool auto_reload;
};

struct names {
    const struct str *items;
    size_t count;
};

struct acceptor_config {
    const char *name;
    const char *url; /* as written, to tell on reload whether it has changed; may hold passwords */
    const char *host;
    int port;
    unsigned protocols;
    struct names anycast_prefixes;
    struct names multicast_prefixes;
    struct tls_config tls;
    const char *security_domain;
    int64_t connections_allowed; /* -1 for any number */
    int64_t handshake_timeout_ms;
    struct props parameters; /* every parameter of the URL, as text, for those that one protocol reads */
};

struct queue_config {
    struct str name;
    enum routing routing;
    bool durable;
    struct str filter;
    struct str user;
    /* As text, by their XML names: broker/queue.h. As in Artemis, a declared queue never inherits ring-size
     * or purge-on-no-consumers, so those two are always there. */
    struct props attributes;
};

struct address_config {
    struct str name;
    unsigned routing; /* bits of enum routing */
    const struct queue_config *queues;
    size_t queue_count;
};

struct divert_config {
    struct str name;
    struct str address;
    struct names forwarding_addresses;
    struct str filter;
    bool exclusive;
    bool pass_routing;    /* PASS */
    enum routing routing; /* otherwise; ROUTING_UNSET is STRIP */
};

struct resource_limit {
    struct str user;
    int64_t max_sessions; /* -1 for any number */
    int64_t max_queues;
};

/* The management port: <http> in our own section. */
struct http_config {
    bool enabled;
    bool stated; /* false for the default port, which may be taken without that stopping the start */
    const char *host;
    int port;
    struct tls_config tls;
    struct names allowed_hosts;
};

enum permission {
    PERMISSION_SEND,
    PERMISSION_CONSUME,
    PERMISSION_BROWSE,
    PERMISSION_MANAGE,
    PERMISSION_CREATE_ADDRESS,
    PERMISSION_DELETE_ADDRESS,
    PERMISSION_CREATE_DURABLE_QUEUE,
    PERMISSION_DELETE_DURABLE_QUEUE,
    PERMISSION_CREATE_NON_DURABLE_QUEUE,
    PERMISSION_DELETE_NON_DURABLE_QUEUE,
    PERMISSION_VIEW,
    PERMISSION_EDIT,
    PERMISSION_COUNT,
};

struct security_setting {
    struct str match;
    struct names roles[PERMISSION_COUNT]; /* with role-mapping applied */
};

struct config {
    const char *path;
    const char *etc_directory; /* holds the file, and so login.config and bootstrap.xml */
    const char *instance_directory;
    const char *name;

    const char *journal_directory; /* our data is in its folder "reprise" */
    bool persistence_enabled;
    bool journal_datasync;
    int64_t max_disk_usage_percent; /* -1 is off, here and below */
    int64_t min_disk_free_bytes;
    int64_t global_max_size_bytes;
    int64_t global_max_messages;
    int64_t message_expiry_scan_period_ms;
    int64_t address_queue_scan_period_ms;
    int64_t refresh_period_ms;
    int64_t connection_ttl_override_ms;
    int64_t transaction_timeout_ms;
    bool persist_id_cache;
    struct wildcards wildcards;
    struct str management_address;
    bool amqp_core_subscription_naming;

    bool security_enabled;
    bool populate_validated_user;
    bool reject_empty_validated_user;
    bool management_message_rbac;
    struct str management_rbac_prefix;
    const struct resource_limit *resource_limits;
    size_t resource_limit_count;

    const struct acceptor_config *acceptors;
    size_t acceptor_count;
    const struct address_config *addresses;
    size_t address_count;
    const struct divert_config *diverts;
    size_t divert_count;

    struct http_config http;
    struct names allowed_origins; /* pages that may open a WebSocket without a login */
    bool rabbitmq_destinations;   /* STOMP's /queue/, /topic/, /exchange/ and /amq/queue/ */

    struct config_private *private;
};

enum finding_level {
    FINDING_NOTE,
    FINDING_WARNING,
    FINDING_ERROR,
};

/* `text` is one line that starts with the file, the line and the element. */
typedef void finding_handler(void *context, enum finding_level level, const char *text);

struct config_options {
    const char *const *defines; /* "name=value", from -D */
    size_t define_count;
    const char *properties; /* --properties, or NULL */
    bool allow_unsupported;
    finding_handler *report; /* may be NULL */
    void *context;
};

/* NULL if an error was reported. */
struct config *config_load(const char *path, const struct config_options *options);
/* The same for text in memory, as if it lay at `path`. */
struct config *config_parse(struct str xml, const char *path, const struct config_options *options);
/* Whether any file that it was read from has changed since. */
bool config_changed(const struct config *config);
/* Changes whenever one of those files does, so that a bad edit need be reported only once. */
uint64_t config_stamp(const struct config *config);
struct config *config_ref(struct config *config);
void config_unref(struct config **config);

void config_resolve(const struct config *config, struct str address, struct settings *settings_r);
/* The same from the matches that name this very address, as if there were no wildcard ones. */
void config_resolve_exact(const struct config *config, struct str address, struct settings *settings_r);
/* The one security-setting that governs the address, or the queue on it if that is not empty. May be NULL. */
const struct security_setting *config_security(const struct config *config, struct str address,
                                               struct str queue);
/* As security-settings spell it. */
const char *permission_name(enum permission permission);

#endif
