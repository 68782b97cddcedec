/* A message of any protocol, with what the broker has added, becomes a content header and a body. */
#include "protocol/amqp091/wire.h"
#include "protocol/jms.h"

/* x-death and its six companions, the delivery count, the group, and one for each property. */
#define OWN_HEADERS_MAX (9 + AMQP091_PROPERTY_COUNT)
/* Kept free for the header that counts the omitted ones. */
#define OMITTED_BYTES 32
/* Enough for a dead letter's headers, and little enough for malloc's quick cache. */
#define TABLE_USUAL_BYTES 1000

struct draft {
    struct amqp091_header header;
    struct arena arena;
    struct property *added; /* they replace the sender's headers of the same names */
    size_t added_count;
    struct buf table;
    size_t room; /* for the table */
    int64_t omitted;
};

static void add(struct draft *draft, struct str name, struct value value)
{
    draft->added[draft->added_count++] = (struct property){name, value};
}

static struct str formatted(struct draft *draft, const struct value *value)
{
    if (value_is_text(value) || value->type == VALUE_BYTES)
        return value->bytes;
    draft->table.len = 0;
    value_format(&draft->table, value);
    return arena_str(&draft->arena, buf_str(&draft->table));
}

/* What is too long for a property arrives whole, as a header. */
static void set_text(struct draft *draft, enum amqp091_property property, struct str header, struct str text)
{
    if (text.len > AMQP091_SHORT_MAX)
        add(draft, header, value_string(text));
    else if (text.len > 0)
        draft->header.properties[property] = text;
}

static void set_number(struct draft *draft, enum amqp091_property property, uint64_t number, size_t width)
{
    number = htobe64(number);
    draft->header.properties[property] =
        arena_str(&draft->arena, str_skip(str_make(&number, sizeof(number)), sizeof(number) - width));
}

static struct str content_type_of(const struct content *content)
{
    if (content->content_type.len > 0 || content->body_kind <= BODY_BYTES)
        return content->content_type;
    if (content->body_kind == BODY_OBJECT)
        return STR(JMS_CONTENT_TYPE_OBJECT);
    return content->body_kind == BODY_TEXT ? STR("text/plain") : STR("application/json");
}

static void convert_properties(struct draft *draft, struct message *message, int64_t wall_ms)
{
    const struct content *content = message_content(message);
    const struct headers *headers = &message->headers;

    set_text(draft, AMQP091_CONTENT_TYPE, STR("x-content-type"), content_type_of(content));
    set_text(draft, AMQP091_CONTENT_ENCODING, STR("x-content-encoding"), content->content_encoding);
    set_text(draft, AMQP091_CORRELATION_ID, STR("x-correlation-id"),
             formatted(draft, &content->correlation_id));
    set_text(draft, AMQP091_MESSAGE_ID, STR("x-message-id"), formatted(draft, &content->message_id));
    set_text(draft, AMQP091_REPLY_TO, STR("x-reply-to"), content->reply_to);
    set_text(draft, AMQP091_TYPE, STR("x-type"), content->type);
    set_text(draft, AMQP091_APP_ID, STR("x-app-id"), content->app_id);
    set_number(draft, AMQP091_DELIVERY_MODE, headers->durable ? 2 : 1, 1);
    set_number(draft, AMQP091_PRIORITY, headers->priority, 1);
    if (content->timestamp_ms > 0)
        set_number(draft, AMQP091_TIMESTAMP, (uint64_t)content->timestamp_ms / 1000, 8);
    if (headers->expires_ms != 0) {
        struct value left = value_integer(VALUE_LONG, MAX(headers->expires_ms, wall_ms) - wall_ms);

        draft->header.properties[AMQP091_EXPIRATION] = formatted(draft, &left);
    }
    /* RabbitMQ's clients trust user_id, which other protocols let a sender choose freely. */
    if (content->user_id.len > 0)
        add(draft, STR("x-user-id"), value_string(content->user_id));
    if (headers->group.len > 0)
        add(draft, STR(AMQP091_GROUP_HEADER), value_string(headers->group));
}

static bool is_first_death(const struct value *death)
{
    return props_get(death->map, STR("first")) != NULL;
}

/* The first death takes the message's expiration over. */
static struct value shown_death(struct draft *draft, const struct value *death, struct str expiration)
{
    struct property *fields = arena_alloc(&draft->arena, death->map.count * sizeof(*fields));
    size_t count = 0;

    for (size_t i = 0; i < death->map.count; i++) {
        if (!str_eq(death->map.items[i].name, STR("first")))
            fields[count++] = death->map.items[i];
        else if (expiration.ptr != NULL)
            fields[count++] = (struct property){STR("original-expiration"), value_string(expiration)};
    }
    return (struct value){.type = VALUE_MAP, .map = {fields, count}};
}

static void add_death_summary(struct draft *draft, const struct value *death, bool first)
{
    static const struct str names[][3] = {
        {STR_INIT("exchange"), STR_INIT("x-first-death-exchange"), STR_INIT("x-last-death-exchange")},
        {STR_INIT("queue"), STR_INIT("x-first-death-queue"), STR_INIT("x-last-death-queue")},
        {STR_INIT("reason"), STR_INIT("x-first-death-reason"), STR_INIT("x-last-death-reason")},
    };

    for (size_t i = 0; i < COUNT_OF(names); i++)
        add(draft, names[i][first ? 1 : 2], value_string(props_text(death->map, names[i][0])));
}

static void add_deaths(struct draft *draft, struct values deaths, struct str expiration)
{
    struct value *shown = arena_alloc(&draft->arena, deaths.count * sizeof(*shown));
    const struct value *first = &deaths.items[deaths.count - 1];

    for (size_t i = 0; i < deaths.count; i++) {
        shown[i] = shown_death(draft, &deaths.items[i], expiration);
        if (is_first_death(&deaths.items[i]))
            first = &deaths.items[i];
    }
    add(draft, STR("x-death"), (struct value){.type = VALUE_LIST, .list = {shown, deaths.count}});
    add_death_summary(draft, first, true);
    add_death_summary(draft, &deaths.items[0], false);
}

static void add_broker_headers(struct draft *draft, const struct message *message, uint32_t count)
{
    struct str expiration = {0};

    if (count > 1)
        add(draft, STR("x-delivery-count"), value_integer(VALUE_LONG, count - 1));
    if (message->overlay.deaths.count > 0) {
        if (message->format == FORMAT_AMQP091) {
            expiration = draft->header.properties[AMQP091_EXPIRATION];
            draft->header.properties[AMQP091_EXPIRATION] = (struct str){0};
        }
        add_deaths(draft, message->overlay.deaths, expiration);
    }
    for (size_t i = 0; i < message->overlay.properties.count; i++)
        add(draft, message->overlay.properties.items[i].name, message->overlay.properties.items[i].value);
}

static bool is_replaced(const struct draft *draft, struct str name)
{
    return props_get((struct props){draft->added, draft->added_count}, name) != NULL;
}

/* A content header cannot be split, and a frame above its limit would end the client's connection. */
static void keep_if_it_fits(struct draft *draft, size_t start, struct str name)
{
    if (draft->table.len <= draft->room && name.len <= AMQP091_SHORT_MAX)
        return;
    draft->table.len = start;
    draft->omitted++;
}

static void put_property(struct draft *draft, const struct property *property)
{
    size_t start = draft->table.len;

    amqp091_put_entry(&draft->table, property->name, &property->value);
    keep_if_it_fits(draft, start, property->name);
}

static void put_senders_headers(struct draft *draft, struct message *message, struct str own_table)
{
    struct reader table = reader_make(own_table);
    struct props converted =
        message->format != FORMAT_AMQP091 ? message_content(message)->properties : (struct props){0};

    for (struct amqp091_entry entry; amqp091_table_next(&table, &entry);) {
        size_t start = draft->table.len;

        if (!is_replaced(draft, entry.name))
            buf_put_str(&draft->table, entry.encoded);
        keep_if_it_fits(draft, start, entry.name);
    }
    for (size_t i = 0; i < converted.count; i++) {
        if (!is_replaced(draft, converted.items[i].name))
            put_property(draft, &converted.items[i]);
    }
}

static void build_table(struct draft *draft, struct message *message, size_t limit)
{
    struct str *table = &draft->header.properties[AMQP091_HEADERS];
    struct str own_table = *table;

    *table = STR("");
    draft->room = limit - amqp091_header_size(&draft->header) - OMITTED_BYTES;
    draft->table.len = 0;
    buf_reserve(&draft->table, TABLE_USUAL_BYTES);
    put_senders_headers(draft, message, own_table);
    for (size_t i = 0; i < draft->added_count; i++)
        put_property(draft, &draft->added[i]);
    if (draft->omitted > 0)
        amqp091_put_entry(&draft->table, STR("x-omitted-headers"),
                          &(struct value){.type = VALUE_LONG, .integer = draft->omitted});
    *table = draft->table.len > 0 ? buf_str(&draft->table) : (struct str){0};
}

/* Nothing, unless the sender's own header can go out as it is. */
static struct str reusable_header(const struct message *message, uint32_t count, size_t limit)
{
    bool unchanged = message->format == FORMAT_AMQP091 && count == 1 &&
                     message->overlay.properties.count == 0 && message->overlay.deaths.count == 0;

    return str_make(message->encoded.ptr,
                    unchanged && message->framing_bytes <= limit ? message->framing_bytes : 0);
}

struct str amqp091_encode(struct buf *out, struct message *message, uint32_t count, size_t limit,
                          int64_t wall_ms, struct buf *scratch)
{
    struct str body = reusable_header(message, count, limit);

    if (body.len > 0) {
        buf_put_str(out, body);
        return str_skip(message->encoded, body.len);
    }

    struct draft draft = {0};
    struct reader own = reader_make(message->encoded);

    draft.added = arena_alloc(&draft.arena,
                              (OWN_HEADERS_MAX + message->overlay.properties.count) * sizeof(*draft.added));
    if (message->format == FORMAT_AMQP091) {
        amqp091_header_read(&own, &draft.header);
        body = read_rest(&own);
    } else {
        convert_properties(&draft, message, wall_ms);
        body = content_body_bytes(message_content(message), scratch);
    }
    draft.header.body_bytes = body.len + message->large_bytes;
    add_broker_headers(&draft, message, count);
    build_table(&draft, message, limit);
    amqp091_header_put(out, &draft.header);
    buf_free(&draft.table);
    arena_free(&draft.arena);
    return body;
}
