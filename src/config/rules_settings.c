/* The settings of an address: Artemis's address-setting and our retry-setting. */
#include "config/rule.h"

#define IN(member, text) FIELD(struct settings, member, text)

static const struct choice address_full[] = {
    {"PAGE", FULL_PAGE}, {"BLOCK", FULL_BLOCK}, {"FAIL", FULL_FAIL}, {"DROP", FULL_DROP}, {0}};
static const struct choice disk_full[] = {
    {"BLOCK", FULL_BLOCK}, {"FAIL", FULL_FAIL}, {"DROP", FULL_DROP}, {0}};
static const struct choice page_full[] = {{"FAIL", FULL_FAIL}, {"DROP", FULL_DROP}, {0}};
static const struct choice deletion[] = {{"OFF", false}, {"FORCE", true}, {0}};
static const struct choice routings[] = {{"ANYCAST", ROUTING_ANYCAST}, {"MULTICAST", ROUTING_MULTICAST}, {0}};
static const struct choice slow_policies[] = {{"NOTIFY", false}, {"KILL", true}, {0}};
static const struct choice slow_units[] = {{"MESSAGES_PER_SECOND", 1},
                                           {"MESSAGES_PER_MINUTE", 60},
                                           {"MESSAGES_PER_HOUR", 3600},
                                           {"MESSAGES_PER_DAY", 86400},
                                           {0}};

const struct rule rules_address_setting[] = {
    APPLIED("@match", KIND_TEXT, .required = true),

    APPLIED("max-delivery-attempts", KIND_INT, IN(retry.max_attempts, "10")),
    APPLIED("redelivery-delay", KIND_LONG, IN(retry.delay_ms, "0")),
    APPLIED("redelivery-delay-multiplier", KIND_REAL, IN(retry.multiplier, "1.0"), AT_LEAST(0),
            .property = "redeliveryMultiplier"),
    APPLIED("redelivery-collision-avoidance-factor", KIND_REAL, IN(retry.jitter, "0.0"), BETWEEN(0, 1)),
    APPLIED("max-redelivery-delay", KIND_LONG, IN(retry.max_delay_ms, NULL), .base = "redelivery-delay",
            .factor = 10),
    APPLIED("dead-letter-address", KIND_TEXT, IN(dead_letter.address, NULL)),
    APPLIED("auto-create-dead-letter-resources", KIND_BOOL, IN(dead_letter.auto_create, "false")),
    APPLIED("dead-letter-queue-prefix", KIND_TEXT, IN(dead_letter.queue_prefix, "DLQ.")),
    APPLIED("dead-letter-queue-suffix", KIND_TEXT, IN(dead_letter.queue_suffix, "")),
    APPLIED("send-to-dla-on-no-route", KIND_BOOL, IN(send_to_dla_on_no_route, "false")),

    APPLIED("expiry-address", KIND_TEXT, IN(expiry.address, NULL)),
    APPLIED("auto-create-expiry-resources", KIND_BOOL, IN(expiry.auto_create, "false")),
    APPLIED("expiry-queue-prefix", KIND_TEXT, IN(expiry.queue_prefix, "EXP.")),
    APPLIED("expiry-queue-suffix", KIND_TEXT, IN(expiry.queue_suffix, "")),
    APPLIED("no-expiry", KIND_BOOL, IN(no_expiry, "false")),
    APPLIED("expiry-delay", KIND_LONG, IN(expiry_delay_ms, "-1")),
    APPLIED("min-expiry-delay", KIND_LONG, IN(min_expiry_delay_ms, "-1")),
    APPLIED("max-expiry-delay", KIND_LONG, IN(max_expiry_delay_ms, "-1")),

    APPLIED("max-size-bytes", KIND_BYTES, IN(max_size_bytes, "-1")),
    APPLIED("max-size-messages", KIND_LONG, IN(max_size_messages, "-1")),
    APPLIED("max-size-bytes-reject-threshold", KIND_BYTES, IN(reject_threshold_bytes, "-1")),
    APPLIED("page-limit-bytes", KIND_BYTES, IN(page_limit_bytes, "-1"), AT_LEAST(-1)),
    APPLIED("page-limit-messages", KIND_LONG, IN(page_limit_messages, "-1"), AT_LEAST(-1)),
    APPLIED("address-full-policy", CHOICE(address_full), IN(address_full_policy, "PAGE"),
            .property = "addressFullMessagePolicy"),
    APPLIED("disk-full-policy", CHOICE(disk_full), IN(disk_full_policy, "BLOCK"),
            .property = "diskFullMessagePolicy"),
    APPLIED("page-full-policy", CHOICE(page_full), IN(page_full_policy, NULL),
            .property = "pageFullMessagePolicy"),

    APPLIED("auto-create-queues", KIND_BOOL, IN(auto_create_queues, "true")),
    APPLIED("auto-create-addresses", KIND_BOOL, IN(auto_create_addresses, "true")),
    APPLIED("auto-delete-queues", KIND_BOOL, IN(auto_delete_queues, "true")),
    APPLIED("auto-delete-created-queues", KIND_BOOL, IN(auto_delete_created_queues, "false")),
    APPLIED("auto-delete-queues-skip-usage-check", KIND_BOOL,
            IN(auto_delete_queues_skip_usage_check, "false")),
    APPLIED("auto-delete-queues-delay", KIND_LONG, IN(auto_delete_queues_delay_ms, "0")),
    APPLIED("auto-delete-queues-message-count", KIND_LONG, IN(auto_delete_queues_message_count, "0")),
    APPLIED("auto-delete-addresses", KIND_BOOL, IN(auto_delete_addresses, "true")),
    APPLIED("auto-delete-addresses-skip-usage-check", KIND_BOOL,
            IN(auto_delete_addresses_skip_usage_check, "false")),
    APPLIED("auto-delete-addresses-delay", KIND_LONG, IN(auto_delete_addresses_delay_ms, "0")),
    APPLIED("config-delete-queues", CHOICE(deletion), IN(config_delete_queues, "OFF")),
    APPLIED("config-delete-addresses", CHOICE(deletion), IN(config_delete_addresses, "OFF")),
    APPLIED("config-delete-diverts", CHOICE(deletion), IN(config_delete_diverts, "OFF")),

    APPLIED("default-queue-routing-type", CHOICE(routings), IN(default_queue_routing, "MULTICAST")),
    APPLIED("default-address-routing-type", CHOICE(routings), IN(default_address_routing, "MULTICAST")),
    APPLIED("default-last-value-queue", KIND_BOOL, IN(default_last_value, "false")),
    APPLIED("last-value-queue", KIND_BOOL, .same_as = "default-last-value-queue"),
    APPLIED("default-last-value-key", KIND_TEXT, IN(default_last_value_key, NULL)),
    APPLIED("default-non-destructive", KIND_BOOL, IN(default_non_destructive, "false")),
    APPLIED("default-exclusive-queue", KIND_BOOL, IN(default_exclusive, "false")),
    APPLIED("default-purge-on-no-consumers", KIND_BOOL, IN(default_purge_on_no_consumers, "false")),
    APPLIED("default-group-rebalance", KIND_BOOL, IN(default_group_rebalance, "false")),
    APPLIED("default-group-rebalance-pause-dispatch", KIND_BOOL,
            IN(default_group_rebalance_pause_dispatch, "false")),
    APPLIED("default-group-buckets", KIND_INT, IN(default_group_buckets, "-1")),
    APPLIED("default-group-first-key", KIND_TEXT, IN(default_group_first_key, NULL)),
    APPLIED("default-max-consumers", KIND_INT, IN(default_max_consumers, "-1")),
    APPLIED("default-consumers-before-dispatch", KIND_INT, IN(default_consumers_before_dispatch, "0")),
    APPLIED("default-delay-before-dispatch", KIND_LONG, IN(default_delay_before_dispatch_ms, "-1")),
    APPLIED("default-ring-size", KIND_LONG, IN(default_ring_size, "-1")),
    APPLIED("default-consumer-window-size", KIND_INT, IN(default_consumer_window_bytes, "1048576")),

    APPLIED("slow-consumer-threshold", KIND_LONG, IN(slow_consumer_threshold, "-1"), AT_LEAST(-1)),
    APPLIED("slow-consumer-threshold-measurement-unit", CHOICE(slow_units),
            IN(slow_consumer_unit_s, "MESSAGES_PER_SECOND")),
    APPLIED("slow-consumer-check-period", KIND_INT, IN(slow_consumer_check_period_s, "5"), AT_LEAST(1)),
    APPLIED("slow-consumer-policy", CHOICE(slow_policies), IN(slow_consumer_kill, "NOTIFY")),

    APPLIED("id-cache-size", KIND_INT, IN(id_cache_size, "20000"), AT_LEAST(0)),
    APPLIED("management-browse-page-size", KIND_INT, IN(management_browse_page_size, "200")),
    APPLIED("enable-metrics", KIND_BOOL, IN(enable_metrics, "true")),
    APPLIED("enable-ingress-timestamp", KIND_BOOL, IN(enable_ingress_timestamp, "false")),

    UNNEEDED("page-size-bytes", KIND_BYTES, .fallback = "10485760", BETWEEN(1, INT32_MAX)),
    UNNEEDED("max-read-page-bytes", KIND_BYTES, .base = "page-size-bytes", .factor = 2),
    UNNEEDED("max-read-page-messages", KIND_INT, .fallback = "-1"),
    UNNEEDED("prefetch-page-bytes", KIND_BYTES, .base = "max-read-page-bytes", .factor = 1),
    UNNEEDED("prefetch-page-messages", KIND_INT, .base = "max-read-page-messages", .factor = 1),
    UNNEEDED("page-max-cache-size", KIND_INT, .property = "pageCacheMaxSize"),
    UNNEEDED("initial-queue-buffer-size", KIND_INT),
    UNNEEDED("redistribution-delay", KIND_LONG),
    UNNEEDED("message-counter-history-day-limit", KIND_INT),
    UNNEEDED("management-message-attribute-size-limit", KIND_INT),
    UNNEEDED("auto-create-jms-queues", KIND_BOOL),
    UNNEEDED("auto-delete-jms-queues", KIND_BOOL),
    UNNEEDED("auto-create-jms-topics", KIND_BOOL),
    UNNEEDED("auto-delete-jms-topics", KIND_BOOL),
    REFUSED("retroactive-message-count", "new subscribers would miss earlier messages", .inert = "0"),
    {0},
};

const struct rule rules_retry_setting[] = {
    APPLIED("@match", KIND_TEXT, .required = true),
    APPLIED("ack-timeout", KIND_LONG, IN(retry.ack_timeout_ms, "-1"), AT_LEAST(-1)),
    APPLIED("keep-group-order", KIND_BOOL, IN(retry.keep_group_order, "true"), .strict = true),
    APPLIED("count-release", KIND_BOOL, IN(retry.count_release, "false"), .strict = true),
    APPLIED("retry-rejected", KIND_BOOL, IN(retry.retry_rejected, "false"), .strict = true),
    APPLIED("enforce", KIND_BOOL, IN(retry.enforce, "false"), .strict = true),
    APPLIED("outage-breaker", KIND_BOOL, IN(retry.outage_breaker, "false"), .strict = true),
    APPLIED("outage-breaker-grace", KIND_LONG, IN(retry.outage_grace_ms, "60000"), AT_LEAST(0)),
    {0},
};

_Static_assert(COUNT_OF(rules_address_setting) <= RULES_MAX, "too many settings");
