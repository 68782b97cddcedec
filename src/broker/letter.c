/* What the broker writes on a message that it moves: its origin, and for a dead letter why it died. */
#include "broker/internal.h"

#define PROPERTIES_MAX 16
#define DEATHS_MAX 32
#define DEATH_FIELDS_MAX 7

/* The overlay's properties while they are put together. */
struct draft {
    struct property items[PROPERTIES_MAX];
    size_t count;
};

struct deaths {
    struct value items[DEATHS_MAX];
    struct property latest[DEATH_FIELDS_MAX];
    struct value routing_key;
};

const char *cause_name(enum cause cause)
{
    static const char *const names[CAUSE_COUNT] = {"attempts", "rejected", "expired", "overflow",
                                                   "unroutable"};

    return names[cause];
}

static bool is_origin(struct str name)
{
    return str_starts(name, STR("_AMQ_ORIG_"));
}

/* Starts from what an earlier move has not written. */
static void draft_init(struct draft *draft, struct props former, bool keep_origin)
{
    draft->count = 0;
    for (size_t i = 0; i < former.count && draft->count < PROPERTIES_MAX / 2; i++) {
        struct str name = former.items[i].name;

        if (is_origin(name) ? keep_origin
                            : !str_starts(name, STR("_RP_")) && !str_is(name, PROPERTY_ACTUAL_EXPIRY))
            draft->items[draft->count++] = former.items[i];
    }
}

static ALWAYS_INLINE void draft_add(struct draft *draft, const char *name, struct value value)
{
    if (draft->count == PROPERTIES_MAX)
        return;
    draft->items[draft->count].name = str_from(name);
    draft->items[draft->count++].value = value;
}

static void draft_add_origin(struct draft *draft, const struct message *message, struct str address,
                             struct str queue)
{
    draft_add(draft, PROPERTY_ORIG_ADDRESS, value_string(address));
    if (queue.len > 0)
        draft_add(draft, PROPERTY_ORIG_QUEUE, value_string(queue));
    draft_add(draft, PROPERTY_ORIG_MESSAGE_ID, value_integer(VALUE_LONG, (int64_t)message->id));
    /* Artemis's numbers: 0 is multicast and 1 anycast. */
    if (message->headers.routing != ROUTING_UNSET)
        draft_add(draft, PROPERTY_ORIG_ROUTING_TYPE,
                  value_integer(VALUE_BYTE, message->headers.routing == ROUTING_ANYCAST));
}

struct str origin_address(const struct queue *queue, const struct message *message)
{
    /* Through an exchange, the message's address is only a routing key. */
    bool own = queue == NULL || (message->headers.exchange.len == 0 && queue->address->wild);

    return own ? message->headers.address : queue->spec.address;
}

static ALWAYS_INLINE bool death_is(const struct value *death, const char *field, struct str text)
{
    return death->type == VALUE_MAP && str_eq(props_text(death->map, str_from(field)), text);
}

static struct props death_first_time(struct deaths *deaths, const struct message *message, struct str queue,
                                     struct str reason, int64_t wall_ms)
{
    struct property *fields = deaths->latest;

    deaths->routing_key = value_string(message->headers.address);
    fields[0] = (struct property){STR("count"), value_integer(VALUE_LONG, 1)};
    fields[1] = (struct property){STR("reason"), value_string(reason)};
    fields[2] = (struct property){STR("queue"), value_string(queue)};
    fields[3] = (struct property){STR("time"), value_integer(VALUE_TIMESTAMP, wall_ms)};
    fields[4] = (struct property){STR("exchange"), value_string(message->headers.exchange)};
    fields[5] =
        (struct property){STR("routing-keys"), {.type = VALUE_LIST, .list = {&deaths->routing_key, 1}}};
    fields[6] = (struct property){STR("first"), value_integer(VALUE_BOOL, 1)};
    return (struct props){fields, message->overlay.deaths.count == 0 ? 7 : 6};
}

/* A death in the same queue for the same reason only raises its count, and moves to the front. */
static struct values deaths_add(struct deaths *deaths, const struct message *message, struct str queue,
                                enum cause cause, int64_t wall_ms)
{
    static const char *const reasons[CAUSE_COUNT] = {"delivery_limit", "rejected", "expired", "maxlen",
                                                     "rejected"};
    struct str reason = str_from(reasons[cause]);
    struct values former = message->overlay.deaths;
    struct props latest = death_first_time(deaths, message, queue, reason, wall_ms);
    size_t count = 1;

    for (size_t i = 0; i < former.count; i++) {
        const struct value *death = &former.items[i];

        if (death_is(death, "queue", queue) && death_is(death, "reason", reason) &&
            death->map.count <= DEATH_FIELDS_MAX) {
            memcpy(deaths->latest, death->map.items, death->map.count * sizeof(struct property));
            deaths->latest[0].value.integer++;
            latest.count = death->map.count;
        } else if (count < DEATHS_MAX) {
            deaths->items[count++] = *death;
        }
    }
    deaths->items[0] = (struct value){.type = VALUE_MAP, .map = latest};
    return (struct values){deaths->items, count};
}

bool letter_died_in(const struct message *message, struct str queue, bool *unattended_r)
{
    struct values deaths = message->overlay.deaths;
    size_t found = 0;

    while (found < deaths.count && !death_is(&deaths.items[found], "queue", queue))
        found++;
    if (found == deaths.count)
        return false;
    *unattended_r = true;
    for (const struct value *death = deaths.items; death <= &deaths.items[found]; death++)
        *unattended_r &=
            !death_is(death, "reason", STR("rejected")) && !death_is(death, "reason", STR("delivery_limit"));
    return true;
}

/* The attempts before an earlier death, those since, and one more. */
static struct str whole_history(struct broker *broker, const struct message *message,
                                const struct attempt *attempt)
{
    return history_join(broker, props_text(message->overlay.properties, STR(PROPERTY_HISTORY)),
                        message->overlay.history, attempt);
}

/* A message that consumers gave up on keeps that origin while it moves between dead-letter queues. */
static bool keeps_origin(const struct message *message, const struct entry *entry,
                         const struct letter *letter)
{
    struct str cause = props_text(message->overlay.properties, STR(PROPERTY_CAUSE));

    return entry != NULL && entry->tally != 0 && !letter->by_exchange &&
           (str_is(cause, cause_name(CAUSE_ATTEMPTS)) || str_is(cause, cause_name(CAUSE_REJECTED)));
}

struct message *letter_make(struct broker *broker, struct message *message, const struct queue *queue,
                            const struct entry *entry, const struct letter *letter)
{
    int64_t wall_ms = broker->runtime->wall_ms;
    bool keep_origin = keeps_origin(message, entry, letter);
    struct headers headers = message->headers;
    struct overlay overlay = {.deaths = message->overlay.deaths};
    struct str history = whole_history(broker, message, letter->attempt);
    struct draft draft;
    struct deaths deaths;

    draft_init(&draft, message->overlay.properties, keep_origin);
    if (!keep_origin)
        draft_add_origin(&draft, message, origin_address(queue, message),
                         queue != NULL ? queue->spec.name : STR(""));
    if (letter->cause == CAUSE_EXPIRED)
        draft_add(&draft, PROPERTY_ACTUAL_EXPIRY, value_integer(VALUE_LONG, wall_ms));
    draft_add(&draft, PROPERTY_CAUSE, value_string(str_from(cause_name(letter->cause))));
    draft_add(&draft, PROPERTY_FAILURES,
              value_integer(VALUE_INT, entry != NULL ? MIN(entry->failures, INT32_MAX) : 0));

    struct str reason = history_last_reason(history);

    if (reason.len > 0)
        draft_add(&draft, PROPERTY_REASON, value_string(reason));
    if (history.len > 0)
        draft_add(&draft, PROPERTY_HISTORY, value_string(history));
    overlay.properties = (struct props){draft.items, draft.count};
    if (queue != NULL)
        overlay.deaths = deaths_add(&deaths, message, queue->spec.name, letter->cause, wall_ms);
    headers.address = letter->address;
    headers.exchange = letter->exchange;
    headers.routing = ROUTING_UNSET;
    headers.expires_ms = letter->expires_ms;
    headers.arrived_ms = wall_ms;
    return message_derive(message, &headers, &overlay);
}

static struct message *derive_with_attempt(struct broker *broker, struct message *message,
                                           const struct headers *headers, const struct draft *draft,
                                           const struct attempt *attempt)
{
    struct overlay overlay = {
        {draft->items, draft->count}, whole_history(broker, message, attempt), message->overlay.deaths};

    return message_derive(message, headers, &overlay);
}

struct message *letter_for_divert(struct broker *broker, struct message *message, const struct divert *divert,
                                  struct str address)
{
    struct attempt attempt = {"divert", "", divert->config.name, message->headers.address};
    struct headers headers = message->headers;
    struct draft draft;

    headers.address = address;
    if (!divert->config.pass_routing)
        headers.routing = divert->config.routing;
    /* A dead letter that is diverted on its way stays what it is. */
    if (props_get(message->overlay.properties, STR(PROPERTY_CAUSE)) != NULL)
        return message_derive(message, &headers, &message->overlay);
    draft_init(&draft, message->overlay.properties, false);
    draft_add_origin(&draft, message, message->headers.address, divert->config.name);
    return derive_with_attempt(broker, message, &headers, &draft, &attempt);
}

/* RabbitMQ's consumers may go by the exchange and the key, so a replay has the ones that the message came
 * with. */
static void restore_exchange(struct headers *headers, const struct message *message, struct str queue)
{
    for (size_t i = 0; i < message->overlay.deaths.count; i++) {
        const struct value *death = &message->overlay.deaths.items[i];

        if (!death_is(death, "queue", queue))
            continue;

        const struct value *keys = props_get(death->map, STR("routing-keys"));

        headers->exchange = props_text(death->map, STR("exchange"));
        if (keys != NULL && keys->type == VALUE_LIST && keys->list.count > 0 &&
            value_is_text(keys->list.items))
            headers->address = keys->list.items[0].bytes;
        return;
    }
}

struct message *letter_for_replay(struct broker *broker, struct message *message, const struct queue *target,
                                  struct str user)
{
    struct attempt attempt = {"replay", "", user, STR("")};
    struct headers headers = message->headers;
    struct draft draft;

    headers.address = target->spec.address;
    headers.exchange = STR("");
    headers.routing = target->spec.routing;
    headers.expires_ms = 0;
    headers.arrived_ms = broker->runtime->wall_ms;
    restore_exchange(&headers, message, target->spec.name);
    draft_init(&draft, message->overlay.properties, false);
    return derive_with_attempt(broker, message, &headers, &draft, &attempt);
}

struct message *message_with_property(struct message *message, struct str name, struct value value)
{
    struct overlay overlay = message->overlay;
    struct property *items = xcalloc(overlay.properties.count + 1, sizeof(*items));

    for (size_t i = 0; i < overlay.properties.count; i++)
        items[i] = overlay.properties.items[i];
    items[overlay.properties.count] = (struct property){name, value};
    overlay.properties = (struct props){items, overlay.properties.count + 1};
    message = message_derive(message, &message->headers, &overlay);
    free(items);
    return message;
}
