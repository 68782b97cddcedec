#include "cli/show.h"

#include "base/clock.h"
#include "base/utf.h"
#include "cli/cli.h"
#include "client/convert.h"
#include "message/json.h"

#include <inttypes.h>

static json_t *json_of_value(const struct rp_value *given)
{
    struct arena arena = {0};
    struct value value;
    json_t *json = convert_value_in(given, &arena, &value) ? value_to_json(&value) : json_null();

    arena_free(&arena);
    return json;
}

static json_t *json_of_map(struct rp_map map)
{
    struct arena arena = {0};
    struct props props;
    json_t *json = convert_map_in(map, &arena, &props) ? props_to_json(props) : json_object();

    arena_free(&arena);
    return json;
}

struct str show_body_bytes(const struct rp_message *message, struct buf *scratch)
{
    if (message->body_kind != RP_BODY_VALUE)
        return str_of_bytes(message->body);
    json_t *json = json_of_value(&message->value);

    buf_put_json(scratch, json);
    json_decref(json);
    return buf_str(scratch);
}

static void set_text(json_t *object, const char *name, const char *text)
{
    if (text != NULL)
        json_object_set_new(object, name, str_to_json(str_from(text)));
}

static void set_body(json_t *object, const struct shown *shown)
{
    const struct rp_message *message = &shown->delivery->message;
    bool as_text = message->body_kind == RP_BODY_TEXT || utf8_valid(shown->body);

    if (shown->in_file || message->body_kind == RP_BODY_NONE) {
        json_object_set_new(object, "body", json_null());
    } else if (message->body_kind == RP_BODY_VALUE) {
        json_object_set_new(object, "body", json_of_value(&message->value));
    } else {
        json_object_set_new(object, "body",
                            value_to_json(&(struct value){.type = as_text ? VALUE_STRING : VALUE_BYTES,
                                                          .bytes = shown->body}));
        set_text(object, "body_encoding", as_text ? NULL : "base64");
    }
}

static void set_headers(json_t *object, const struct rp_message *message)
{
    set_text(object, "address", message->address);
    json_object_set_new(object, "durable", json_boolean(!message->non_durable));
    json_object_set_new(object, "priority", json_integer(message->priority));
    if (message->timestamp_ms != 0)
        json_object_set_new(object, "timestamp_ms", json_integer(message->timestamp_ms));
    if (message->expires_ms != 0)
        json_object_set_new(object, "expires_ms", json_integer(message->expires_ms));
    if (message->message_id.type != RP_NULL)
        json_object_set_new(object, "message_id", json_of_value(&message->message_id));
    if (message->correlation_id.type != RP_NULL)
        json_object_set_new(object, "correlation_id", json_of_value(&message->correlation_id));
    set_text(object, "group", message->group);
    set_text(object, "reply_to", message->reply_to);
    set_text(object, "type", message->type);
    set_text(object, "content_type", message->content_type);
}

static int append(const char *text, size_t length, void *line)
{
    buf_put(line, text, length);
    return 0;
}

void show_json(struct buf *line, const struct shown *shown)
{
    const struct rp_delivery *delivery = shown->delivery;
    json_t *object = json_object();

    set_body(object, shown);
    json_object_set_new(object, "deliveries", json_integer(delivery->deliveries));
    json_object_set_new(object, "received_ms", json_integer(shown->received_ms));
    json_object_set_new(object, "properties", json_of_map(delivery->message.properties));
    json_object_set_new(object, "id", json_integer((json_int_t)delivery->id));
    json_object_set_new(object, "size", json_integer((json_int_t)shown->size));
    set_headers(object, &delivery->message);
    json_dump_callback(object, append, line, JSON_COMPACT | JSON_ENSURE_ASCII);
    buf_put_u8(line, '\n');
    json_decref(object);
}

void show_text(struct buf *line, const struct shown *shown)
{
    const struct rp_delivery *delivery = shown->delivery;
    struct str body = str_shorten(shown->body, SHOW_BODY_BYTES);
    char time[TIME_TEXT_SIZE];

    buf_put_str(line, time_format(shown->received_ms, time));
    buf_printf(line, "  #%" PRIu64 "  delivery %" PRIu32 "  ", delivery->id, delivery->deliveries);
    if (shown->in_file || (delivery->message.body_kind != RP_BODY_TEXT && !utf8_valid(body)))
        body.len = 0;
    utf8_put_printable(line, body);
    if (body.len < shown->size)
        buf_printf(line, "%s(%" PRIu64 " byte%s)", body.len > 0 ? "... " : "", shown->size,
                   plural(shown->size));
    if (delivery->message.properties.count > 0) {
        json_t *properties = json_of_map(delivery->message.properties);
        struct buf text = {0};

        buf_put_json(&text, properties);
        buf_put_str(line, STR("  "));
        utf8_put_printable(line, buf_str(&text));
        buf_free(&text);
        json_decref(properties);
    }
    buf_put_u8(line, '\n');
}
