/* The effective address-settings and retry-settings of one address. */
#ifndef CONFIG_SETTINGS_H
#define CONFIG_SETTINGS_H

#include "message/message.h"

enum full_policy {
    FULL_PAGE,
    FULL_BLOCK,
    FULL_FAIL,
    FULL_DROP,
};

/* Where dead or expired messages go. */
struct target_settings {
    const char *address; /* NULL when unset, "" when explicitly empty */
    bool auto_create;
    const char *queue_prefix;
    const char *queue_suffix;
};

struct retry_settings {
    int64_t max_attempts; /* no limit at 0 or below */
    int64_t delay_ms;
    double multiplier;
    double jitter;
    int64_t max_delay_ms;
    bool max_delay_stated; /* by the file, rather than derived from the delay */

    int64_t ack_timeout_ms; /* off at 0 or below */
    bool keep_group_order;
    bool count_release;
    bool retry_rejected;
    bool enforce;
    bool outage_breaker;
    int64_t outage_grace_ms; /* how long an open breaker spends no attempts */
};

/* Text belongs to the config that it was resolved from. A limit of -1 is off. */
struct settings {
    struct retry_settings retry;
    struct target_settings dead_letter;
    struct target_settings expiry;
    bool send_to_dla_on_no_route;
    bool no_expiry;
    int64_t expiry_delay_ms;
    int64_t min_expiry_delay_ms;
    int64_t max_expiry_delay_ms;

    int64_t max_size_bytes;
    int64_t max_size_messages;
    int64_t reject_threshold_bytes;
    int64_t page_limit_bytes;
    int64_t page_limit_messages;
    enum full_policy address_full_policy;
    enum full_policy disk_full_policy;
    enum full_policy page_full_policy; /* FULL_PAGE when unset, which turns the page limits off */

    bool auto_create_queues;
    bool auto_create_addresses;
    bool auto_delete_queues;
    bool auto_delete_created_queues;
    bool auto_delete_queues_skip_usage_check;
    int64_t auto_delete_queues_delay_ms;
    int64_t auto_delete_queues_message_count;
    bool auto_delete_addresses;
    bool auto_delete_addresses_skip_usage_check;
    int64_t auto_delete_addresses_delay_ms;
    bool config_delete_queues;
    bool config_delete_addresses;
    bool config_delete_diverts;

    enum routing default_queue_routing;
    enum routing default_address_routing;
    bool default_last_value;
    const char *default_last_value_key;
    bool default_non_destructive;
    bool default_exclusive;
    bool default_purge_on_no_consumers;
    bool default_group_rebalance;
    bool default_group_rebalance_pause_dispatch;
    int64_t default_group_buckets;
    const char *default_group_first_key;
    int64_t default_max_consumers;
    int64_t default_consumers_before_dispatch;
    int64_t default_delay_before_dispatch_ms;
    int64_t default_ring_size;
    int64_t default_consumer_window_bytes;

    int64_t slow_consumer_threshold;
    int64_t slow_consumer_unit_s; /* the threshold is messages in this many seconds */
    int64_t slow_consumer_check_period_s;
    bool slow_consumer_kill;

    int64_t id_cache_size;
    int64_t management_browse_page_size;
    bool enable_metrics;
    bool enable_ingress_timestamp;
};

/* The wait after failure number `failures`, counted from 1. `swing` is from -1 to 1: how much of the jitter
 * to apply. */
int64_t retry_delay_ms(const struct retry_settings *retry, uint32_t failures, double swing);

#endif
