/* Every element and attribute of Artemis 2.57's schema but the address-setting's, and our own section. */
#include "config/rule.h"

#define CORE(member, text) FIELD(struct config, member, text)
#define DIVERT(member, text) FIELD(struct divert_config, member, text)
#define HTTP(member, text) FIELD(struct http_config, member, text)
#define JAVA_CLASS "Reprise cannot run Java classes"
#define NO_FAILOVER "this broker would run alone, with no backup, and never stand by for another"

static const struct rule filter[] = {APPLIED("@string", KIND_TEXT, .required = true), {0}};

const struct rule rules_queue[] = {
    APPLIED("@name", KIND_NAME, FIELD(struct queue_config, name, NULL), .required = true),
    APPLIED("address", KIND_NAME),
    APPLIED("durable", KIND_BOOL, FIELD(struct queue_config, durable, "true")),
    APPLIED("user", KIND_TEXT, FIELD(struct queue_config, user, NULL)),
    APPLIED("filter", GROUP(filter), .property = "filterString"),
    APPLIED("@max-consumers", KIND_INT, AT_LEAST(-1)),
    APPLIED("@purge-on-no-consumers", KIND_BOOL, .fallback = "false"),
    APPLIED("@exclusive", KIND_BOOL),
    APPLIED("@group-rebalance", KIND_BOOL),
    APPLIED("@group-rebalance-pause-dispatch", KIND_BOOL),
    APPLIED("@group-buckets", KIND_INT, AT_LEAST(-1)),
    APPLIED("@group-first-key", KIND_TEXT),
    APPLIED("@last-value", KIND_BOOL),
    APPLIED("@last-value-key", KIND_TEXT),
    APPLIED("@non-destructive", KIND_BOOL),
    APPLIED("@consumers-before-dispatch", KIND_INT),
    APPLIED("@delay-before-dispatch", KIND_LONG),
    APPLIED("@ring-size", KIND_LONG, .fallback = "-1"),
    APPLIED("@enabled", KIND_BOOL),
    {0},
};
static const struct rule queues[] = {APPLIED("queue", GROUP(rules_queue), .repeats = true), {0}};
static const struct rule address[] = {
    APPLIED("@name", KIND_NAME, .required = true),
    APPLIED("anycast", GROUP(queues)),
    APPLIED("multicast", GROUP(queues)),
    {0},
};
static const struct rule addresses[] = {APPLIED("address", GROUP(address), .repeats = true), {0}};

static const struct choice divert_routings[] = {{"STRIP", ROUTING_UNSET},
                                                {"PASS", ROUTING_UNSET},
                                                {"ANYCAST", ROUTING_ANYCAST},
                                                {"MULTICAST", ROUTING_MULTICAST},
                                                {0}};
const struct rule rules_divert[] = {
    APPLIED("@name", KIND_NAME, DIVERT(name, NULL), .required = true),
    APPLIED("address", KIND_NAME, DIVERT(address, NULL), .required = true),
    APPLIED("forwarding-address", KIND_NAMES, DIVERT(forwarding_addresses, NULL), .required = true),
    APPLIED("exclusive", KIND_BOOL, DIVERT(exclusive, "false")),
    APPLIED("routing-type", CHOICE(divert_routings), DIVERT(routing, "STRIP")),
    APPLIED("filter", GROUP(filter), .property = "filterString"),
    UNNEEDED("routing-name", KIND_TEXT),
    REFUSED("transformer", JAVA_CLASS ", so messages would pass unchanged",
            .property = "transformerConfiguration"),
    REFUSED("transformer-class-name", JAVA_CLASS ", so messages would pass unchanged", .inert = ""),
    {0},
};
static const struct rule diverts[] = {APPLIED("divert", GROUP(rules_divert), .repeats = true), {0}};

static const struct rule acceptor[] = {
    APPLIED("@name", KIND_TEXT),
    REFUSED("@lock-coordinator", "the acceptor would be open without holding the lock"),
    {0},
};
static const struct rule acceptors[] = {APPLIED("acceptor", KIND_TEXT, .children = acceptor, .repeats = true),
                                        {0}};

/* The first rows are in the order of enum permission. */
const struct choice choices_permission[] = {
    {"send", PERMISSION_SEND},
    {"consume", PERMISSION_CONSUME},
    {"browse", PERMISSION_BROWSE},
    {"manage", PERMISSION_MANAGE},
    {"createAddress", PERMISSION_CREATE_ADDRESS},
    {"deleteAddress", PERMISSION_DELETE_ADDRESS},
    {"createDurableQueue", PERMISSION_CREATE_DURABLE_QUEUE},
    {"deleteDurableQueue", PERMISSION_DELETE_DURABLE_QUEUE},
    {"createNonDurableQueue", PERMISSION_CREATE_NON_DURABLE_QUEUE},
    {"deleteNonDurableQueue", PERMISSION_DELETE_NON_DURABLE_QUEUE},
    {"view", PERMISSION_VIEW},
    {"edit", PERMISSION_EDIT},
    {"createTempQueue", PERMISSION_CREATE_NON_DURABLE_QUEUE},
    {"deleteTempQueue", PERMISSION_DELETE_NON_DURABLE_QUEUE},
    {0},
};
static const struct rule permission[] = {
    APPLIED("@type", KIND_TEXT, .required = true),
    APPLIED("@roles", KIND_TEXT, .required = true),
    {0},
};
static const struct rule security_setting[] = {
    APPLIED("@match", KIND_TEXT, .required = true),
    APPLIED("permission", GROUP(permission), .repeats = true),
    {0},
};
static const struct rule role_mapping[] = {
    APPLIED("@from", KIND_NAME, .required = true),
    APPLIED("@to", KIND_TEXT, .required = true),
    {0},
};
static const struct rule security_settings[] = {
    APPLIED("security-setting", GROUP(security_setting), .repeats = true),
    APPLIED("role-mapping", GROUP(role_mapping), .repeats = true),
    REFUSED("security-setting-plugin", "permissions from LDAP or another plug-in would not apply",
            .repeats = true),
    {0},
};

const struct rule rules_resource_limit[] = {
    APPLIED("@match", KIND_NAME, FIELD(struct resource_limit, user, NULL), .required = true),
    APPLIED("max-sessions", KIND_INT, FIELD(struct resource_limit, max_sessions, "-1")),
    APPLIED("max-connections", KIND_INT, FIELD(struct resource_limit, max_sessions, NULL)),
    APPLIED("max-queues", KIND_INT, FIELD(struct resource_limit, max_queues, "-1")),
    {0},
};
static const struct rule resource_limits[] = {
    APPLIED("resource-limit-setting", GROUP(rules_resource_limit), .repeats = true), {0}};
static const struct rule address_settings[] = {
    APPLIED("address-setting", GROUP(rules_address_setting), .repeats = true), {0}};

const struct rule rules_wildcards[] = {
    APPLIED("delimiter", KIND_CHARACTER, FIELD(struct wildcards, delimiter, ".")),
    APPLIED("any-words", KIND_CHARACTER, FIELD(struct wildcards, any_words, "#")),
    APPLIED("single-word", KIND_CHARACTER, FIELD(struct wildcards, single_word, "*")),
    APPLIED("routing-enabled", KIND_BOOL, FIELD(struct wildcards, routing_enabled, "true")),
    APPLIED("enabled", KIND_BOOL, FIELD(struct wildcards, routing_enabled, NULL)),
    {0},
};

static const struct rule primary_only[] = {
    REFUSED("scale-down", "messages would not move to another broker at shutdown"), {0}};
static const struct rule ha_policy[] = {
    UNNEEDED("primary-only", GROUP(primary_only)),
    UNNEEDED("live-only", GROUP(primary_only)),
    REFUSED("replication", NO_FAILOVER),
    REFUSED("shared-store", NO_FAILOVER),
    {0},
};
static const struct rule store[] = {
    UNNEEDED("file-store", KIND_ANY),
    REFUSED("database-store",
            "messages in the database would not be seen, and new ones would go to local files"),
    {0},
};
static const struct rule broker_plugins[] = {
    REFUSED("broker-plugin", JAVA_CLASS ", so whatever the plug-in checks or changes would be skipped",
            .repeats = true),
    {0}};

const struct rule rules_core[] = {
    APPLIED("name", KIND_TEXT, CORE(name, "localhost")),
    APPLIED("acceptors", GROUP(acceptors), .property = "acceptorConfigurations"),
    APPLIED("addresses", GROUP(addresses), .property = "addressConfigurations"),
    APPLIED("queues", GROUP(queues)),
    APPLIED("diverts", GROUP(diverts), .property = "divertConfigurations"),
    APPLIED("address-settings", GROUP(address_settings)),
    APPLIED("wildcard-addresses", GROUP(rules_wildcards), .property = "wildcardConfiguration"),
    APPLIED("literal-match-markers", KIND_TEXT),
    APPLIED("uuid-namespace", KIND_TEXT),
    APPLIED("temporary-queue-namespace", KIND_TEXT),
    APPLIED("amqp-use-core-subscription-naming", KIND_BOOL, CORE(amqp_core_subscription_naming, "false")),
    APPLIED("management-address", KIND_NAME, CORE(management_address, "activemq.management")),

    APPLIED("journal-directory", KIND_NAME, CORE(journal_directory, "data/journal")),
    APPLIED("persistence-enabled", KIND_BOOL, CORE(persistence_enabled, "true"), .strict = true),
    APPLIED("journal-datasync", KIND_BOOL, CORE(journal_datasync, "true"), .strict = true),
    APPLIED("max-disk-usage", KIND_INT, CORE(max_disk_usage_percent, "90"), BETWEEN(-1, 100)),
    APPLIED("min-disk-free", KIND_BYTES, CORE(min_disk_free_bytes, "-1"), AT_LEAST(-1)),
    APPLIED("global-max-size", KIND_BYTES, CORE(global_max_size_bytes, "-1"), AT_LEAST(-1)),
    APPLIED("global-max-messages", KIND_LONG, CORE(global_max_messages, "-1"), AT_LEAST(-1)),
    APPLIED("id-cache-size", KIND_INT, AT_LEAST(0)),
    APPLIED("persist-id-cache", KIND_BOOL, CORE(persist_id_cache, "true")),
    APPLIED("message-expiry-scan-period", KIND_LONG, CORE(message_expiry_scan_period_ms, "30000"),
            AT_LEAST(-1)),
    APPLIED("address-queue-scan-period", KIND_LONG, CORE(address_queue_scan_period_ms, "30000"),
            AT_LEAST(-1)),
    APPLIED("configuration-file-refresh-period", KIND_LONG, CORE(refresh_period_ms, "5000"), AT_LEAST(-1)),
    APPLIED("connection-ttl-override", KIND_LONG, CORE(connection_ttl_override_ms, "-1"), AT_LEAST(-1)),
    APPLIED("transaction-timeout", KIND_LONG, CORE(transaction_timeout_ms, "300000"), AT_LEAST(1)),

    APPLIED("security-enabled", KIND_BOOL, CORE(security_enabled, "true"), .strict = true),
    APPLIED("security-settings", GROUP(security_settings), .property = "securityRoles"),
    APPLIED("resource-limit-settings", GROUP(resource_limits)),
    APPLIED("populate-validated-user", KIND_BOOL, CORE(populate_validated_user, "false")),
    APPLIED("reject-empty-validated-user", KIND_BOOL, CORE(reject_empty_validated_user, "false")),
    APPLIED("management-message-rbac", KIND_BOOL, CORE(management_message_rbac, "false"), .strict = true),
    APPLIED("management-rbac-prefix", KIND_NAME, CORE(management_rbac_prefix, "mops")),
    APPLIED("mask-password", KIND_BOOL),
    APPLIED("password-codec", KIND_TEXT),
    APPLIED("system-property-prefix", KIND_NAME),

    /* The JVM and its threads. */
    UNNEEDED("thread-pool-max-size", KIND_INT),
    UNNEEDED("scheduled-thread-pool-max-size", KIND_INT),
    UNNEEDED("message-expiry-thread-priority", KIND_INT),
    UNNEEDED("async-connection-execution-enabled", KIND_BOOL),
    UNNEEDED("global-max-size-percent-of-jvm-max-memory", KIND_TEXT),
    UNNEEDED("memory-warning-threshold", KIND_INT),
    UNNEEDED("memory-measure-interval", KIND_LONG),
    UNNEEDED("server-dump-interval", KIND_LONG),
    UNNEEDED("critical-analyzer", KIND_BOOL),
    UNNEEDED("critical-analyzer-timeout", KIND_LONG),
    UNNEEDED("critical-analyzer-check-period", KIND_LONG),
    UNNEEDED("critical-analyzer-policy", KIND_TEXT),
    UNNEEDED("connection-ttl-check-interval", KIND_LONG),
    UNNEEDED("transaction-timeout-scan-period", KIND_LONG),
    UNNEEDED("disk-scan-period", KIND_LONG),
    UNNEEDED("security-invalidation-interval", KIND_LONG),
    UNNEEDED("authentication-cache-size", KIND_LONG),
    UNNEEDED("authorization-cache-size", KIND_LONG),

    /* JMX, counters and logging. */
    UNNEEDED("jmx-management-enabled", KIND_BOOL),
    UNNEEDED("jmx-notification-enabled", KIND_BOOL),
    UNNEEDED("jmx-domain", KIND_TEXT),
    UNNEEDED("jmx-use-broker-name", KIND_BOOL),
    UNNEEDED("view-permission-method-match-pattern", KIND_TEXT),
    UNNEEDED("message-counter-enabled", KIND_BOOL),
    UNNEEDED("message-counter-sample-period", KIND_LONG),
    UNNEEDED("message-counter-max-day-history", KIND_INT),
    UNNEEDED("metrics", KIND_ANY, .property = "metricsConfiguration"),
    UNNEEDED("metrics-plugin", KIND_ANY),
    UNNEEDED("log-delegate-factory-class-name", KIND_TEXT),
    UNNEEDED("log-journal-write-rate", KIND_BOOL),
    UNNEEDED("suppress-session-notifications", KIND_BOOL),

    /* Artemis's own storage. Our one journal always syncs, and always keeps delivery counts. */
    UNNEEDED("store", GROUP(store), .property = "storeConfiguration"),
    UNNEEDED("bindings-directory", KIND_TEXT),
    UNNEEDED("paging-directory", KIND_TEXT),
    UNNEEDED("large-messages-directory", KIND_TEXT),
    UNNEEDED("node-manager-lock-directory", KIND_TEXT),
    UNNEEDED("create-bindings-dir", KIND_BOOL),
    UNNEEDED("create-journal-dir", KIND_BOOL),
    UNNEEDED("journal-type", KIND_TEXT),
    UNNEEDED("journal-buffer-timeout", KIND_LONG),
    UNNEEDED("journal-buffer-size", KIND_BYTES),
    UNNEEDED("journal-device-block-size", KIND_LONG),
    UNNEEDED("journal-file-size", KIND_BYTES),
    UNNEEDED("journal-file-open-timeout", KIND_INT),
    UNNEEDED("journal-min-files", KIND_INT),
    UNNEEDED("journal-pool-files", KIND_INT),
    UNNEEDED("journal-max-io", KIND_INT),
    UNNEEDED("journal-compact-percentage", KIND_INT),
    UNNEEDED("journal-compact-min-files", KIND_INT),
    UNNEEDED("journal-sync-transactional", KIND_BOOL),
    UNNEEDED("journal-sync-non-transactional", KIND_BOOL),
    UNNEEDED("journal-lock-acquisition-timeout", KIND_LONG),
    UNNEEDED("journal-lock-monitor-timeout", KIND_LONG),
    UNNEEDED("journal-lock-monitor-max-retries", KIND_INT),
    UNNEEDED("large-message-sync", KIND_BOOL),
    UNNEEDED("page-max-concurrent-io", KIND_INT),
    UNNEEDED("page-sync-timeout", KIND_INT),
    UNNEEDED("purge-page-folders", KIND_BOOL),
    UNNEEDED("read-whole-page", KIND_BOOL),
    UNNEEDED("persist-delivery-count-before-delivery", KIND_BOOL),
    UNNEEDED("max-redelivery-records", KIND_LONG),

    /* These only serve something that is judged where it is turned on. */
    UNNEEDED("ha-policy", GROUP(ha_policy), .property = "HAPolicyConfiguration"),
    UNNEEDED("broker-plugins", GROUP(broker_plugins)),
    UNNEEDED("connectors", KIND_ANY, .property = "connectorConfigurations"),
    UNNEEDED("discovery-groups", KIND_ANY, .property = "discoveryGroupConfigurations"),
    UNNEEDED("cluster-user", KIND_TEXT),
    UNNEEDED("cluster-password", KIND_TEXT),
    UNNEEDED("internal-naming-prefix", KIND_TEXT),
    UNNEEDED("graceful-shutdown-timeout", KIND_LONG),
    UNNEEDED("mirror-ack-manager-queue-attempts", KIND_INT),
    UNNEEDED("mirror-ack-manager-page-attempts", KIND_INT),
    UNNEEDED("mirror-ack-manager-retry-delay", KIND_INT),
    UNNEEDED("mirror-ack-manager-warn-unacked", KIND_BOOL),
    UNNEEDED("mirror-page-transaction", KIND_BOOL),
    UNNEEDED("mqtt-session-scan-interval", KIND_LONG),
    UNNEEDED("mqtt-session-state-persistence-timeout", KIND_LONG),
    UNNEEDED("mqtt-subscription-persistence-enabled", KIND_BOOL),
    UNNEEDED("network-check-period", KIND_LONG),
    UNNEEDED("network-check-timeout", KIND_LONG),
    UNNEEDED("network-check-NIC", KIND_TEXT),
    UNNEEDED("network-check-ping-command", KIND_TEXT),
    UNNEEDED("network-check-ping6-command", KIND_TEXT),

    WARNED("wild-card-routing-enabled", "write <routing-enabled> in <wildcard-addresses> instead",
           .inert = "true"),
    WARNED("management-notification-address", "no management notifications are sent", .inert = ""),
    WARNED("broadcast-groups", "clients cannot find this broker by discovery", .inert = "",
           .property = "broadcastGroupConfigurations"),
    WARNED("graceful-shutdown-enabled", "the broker stops without waiting for its clients to leave",
           .inert = "false"),
    WARNED("journal-retention-directory", "acknowledged messages are not kept for replay"),
    WARNED("network-check-list", "the broker stays up when it is cut off from the network", .inert = ""),
    WARNED("network-check-URL-list", "the broker stays up when it is cut off from the network", .inert = ""),
    WARNED("resolve-protocols", "each acceptor serves what its protocols parameter allows", .inert = "true"),

    REFUSED("cluster-connections", "messages would not reach consumers on the other brokers", .inert = "",
            .property = "clusterConfigurations"),
    REFUSED("grouping-handler", "message groups would not be kept together across brokers",
            .property = "groupingHandlerConfiguration"),
    REFUSED("bridges", "messages would not be forwarded", .inert = "", .property = "bridgeConfigurations"),
    REFUSED("federations", "messages would not pass to or from the other brokers", .inert = "",
            .property = "federationConfigurations"),
    REFUSED("broker-connections", "messages would not be mirrored or forwarded", .inert = "",
            .property = "AMQPConnections"),
    REFUSED("connection-routers", "clients would not be sent on to the right broker", .inert = ""),
    REFUSED("lock-coordinators", "this broker would be active without holding the lock", .inert = ""),
    REFUSED("connector-services", JAVA_CLASS ", so the service would not move its messages", .inert = "",
            .property = "connectorServiceConfigurations"),
    REFUSED("remoting-incoming-interceptors", JAVA_CLASS ", so packets would pass unchecked", .inert = "",
            .property = "incomingInterceptorClassNames"),
    REFUSED("remoting-outgoing-interceptors", JAVA_CLASS ", so packets would pass unchecked", .inert = "",
            .property = "outgoingInterceptorClassNames"),
    {0},
};

_Static_assert(COUNT_OF(rules_core) <= RULES_MAX, "too many elements");

/* Artemis still turns the <jms> section of its 1.x releases into addresses and queues. */
static const struct rule jms_queue[] = {
    APPLIED("@name", KIND_NAME, FIELD(struct queue_config, name, NULL), .required = true),
    APPLIED("durable", KIND_BOOL, FIELD(struct queue_config, durable, NULL)),
    APPLIED("selector", GROUP(filter)),
    {0},
};
static const struct rule jms_topic[] = {APPLIED("@name", KIND_NAME, .required = true), {0}};
static const struct rule jms[] = {
    APPLIED("queue", GROUP(jms_queue), .repeats = true),
    APPLIED("topic", GROUP(jms_topic), .repeats = true),
    UNNEEDED("jmx-domain", KIND_TEXT),
    {0},
};

const struct rule rules_http[] = {
    APPLIED("@enabled", KIND_BOOL, HTTP(enabled, "true"), .strict = true),
    APPLIED("@host", KIND_NAME, HTTP(host, "localhost")),
    APPLIED("@port", KIND_INT, HTTP(port, "8161"), BETWEEN(0, 65535)),
    APPLIED("allowed-host", KIND_NAME, .repeats = true),
    APPLIED("key-store-path", KIND_NAME, HTTP(tls.key_store_path, NULL)),
    APPLIED("key-store-password", KIND_TEXT, HTTP(tls.key_store_password, NULL)),
    APPLIED("key-store-alias", KIND_NAME, HTTP(tls.key_store_alias, NULL)),
    APPLIED("trust-store-path", KIND_NAME, HTTP(tls.trust_store_path, NULL)),
    APPLIED("trust-store-password", KIND_TEXT, HTTP(tls.trust_store_password, NULL)),
    APPLIED("need-client-auth", KIND_BOOL, HTTP(tls.need_client_auth, "false"), .strict = true),
    {0},
};

const struct rule rules_reprise[] = {
    APPLIED("retry-setting", GROUP(rules_retry_setting), .repeats = true),
    APPLIED("http", GROUP(rules_http)),
    APPLIED("allowed-origin", KIND_NAME, .repeats = true),
    APPLIED("rabbitmq-destinations", KIND_BOOL, CORE(rabbitmq_destinations, "false"), .strict = true),
    {0},
};

const struct rule rules_configuration[] = {
    APPLIED("core", GROUP(rules_core), .required = true),
    APPLIED("reprise", GROUP(rules_reprise)),
    APPLIED("jms", GROUP(jms)),
    {0},
};
