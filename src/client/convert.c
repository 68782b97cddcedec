#include "client/convert.h"

#include "base/error.h"
#include "base/uuid.h"

_Static_assert((int)RP_MAP == (int)VALUE_MAP, "the types of values are numbered alike");
_Static_assert((int)RP_DAMAGED == (int)ERROR_DAMAGED, "errors are numbered alike");
_Static_assert((int)RP_REPLY_TEMPORARY_TOPIC == (int)DESTINATION_TEMPORARY_TOPIC, "so are destinations");

struct rp_bytes rp_text(const char *text)
{
    return (struct rp_bytes){text, str_from(text).len};
}

struct rp_value rp_string(const char *text)
{
    return (struct rp_value){.type = RP_STRING, .bytes = rp_text(text)};
}

struct rp_value rp_long(int64_t integer)
{
    return (struct rp_value){.type = RP_LONG, .integer = integer};
}

const struct rp_value *rp_find(struct rp_map map, const char *name)
{
    for (size_t i = 0; i < map.count; i++) {
        if (str_is(str_from(map.items[i].name), name))
            return &map.items[i].value;
    }
    return NULL;
}

static bool value_in(const struct rp_value *value, unsigned depth, struct arena *arena,
                     struct value *value_r);

static bool map_in(struct rp_map map, unsigned depth, struct arena *arena, struct props *props_r)
{
    struct property *items = map.count > 0 ? arena_alloc(arena, map.count * sizeof(*items)) : NULL;

    *props_r = (struct props){items, map.count};
    for (size_t i = 0; i < map.count; i++) {
        items[i].name = str_from(map.items[i].name);
        if (!value_in(&map.items[i].value, depth, arena, &items[i].value))
            return false;
    }
    return true;
}

static bool list_in(struct rp_list list, unsigned depth, struct arena *arena, struct values *values_r)
{
    struct value *items = arena_alloc(arena, list.count * sizeof(*items));

    *values_r = (struct values){items, list.count};
    for (size_t i = 0; i < list.count; i++) {
        if (!value_in(&list.items[i], depth, arena, &items[i]))
            return false;
    }
    return true;
}

static bool value_in(const struct rp_value *value, unsigned depth, struct arena *arena, struct value *value_r)
{
    *value_r = (struct value){.type = (enum value_type)value->type};
    if (value->type == RP_MAP)
        return depth < VALUE_DEPTH_MAX && map_in(value->map, depth + 1, arena, &value_r->map);
    if (value->type == RP_LIST)
        return depth < VALUE_DEPTH_MAX && list_in(value->list, depth + 1, arena, &value_r->list);
    if (value->type >= RP_STRING)
        value_r->bytes = str_of_bytes(value->bytes);
    else if (value->type >= RP_FLOAT)
        value_r->real = value->real;
    else
        value_r->integer = value->integer;
    return value->type < RP_UUID || (value->type == RP_UUID && value->bytes.size == UUID_SIZE);
}

bool convert_value_in(const struct rp_value *value, struct arena *arena, struct value *value_r)
{
    return value_in(value, 0, arena, value_r);
}

bool convert_map_in(struct rp_map map, struct arena *arena, struct props *props_r)
{
    return map_in(map, 0, arena, props_r);
}

static bool body_in(const struct rp_message *message, struct arena *arena, struct content *content)
{
    static const enum body_kind kinds[] = {BODY_BYTES, BODY_TEXT, BODY_OBJECT, BODY_VALUE, BODY_NONE};

    if ((size_t)message->body_kind >= COUNT_OF(kinds))
        return false;
    content->body_kind = kinds[message->body_kind];
    content->body.bytes = str_of_bytes(message->body);
    if (message->body_kind != RP_BODY_VALUE)
        return true;
    if (message->value.type == RP_MAP || message->value.type == RP_LIST)
        content->body_kind = message->value.type == RP_MAP ? BODY_MAP : BODY_LIST;
    return convert_value_in(&message->value, arena, &content->body);
}

bool convert_content_in(const struct rp_message *message, struct arena *arena, struct content *content_r)
{
    *content_r = (struct content){
        .reply_to = str_from(message->reply_to),
        .reply_kind = (enum destination_kind)message->reply_kind,
        .type = str_from(message->type),
        .content_type = str_from(message->content_type),
        .content_encoding = str_from(message->content_encoding),
        .user_id = str_from(message->user_id),
        .app_id = str_from(message->app_id),
        .timestamp_ms = message->timestamp_ms,
        .group_sequence = message->group_sequence,
    };
    return convert_value_in(&message->message_id, arena, &content_r->message_id) &&
           convert_value_in(&message->correlation_id, arena, &content_r->correlation_id) &&
           convert_map_in(message->properties, arena, &content_r->properties) &&
           body_in(message, arena, content_r);
}

static void value_out(const struct value *value, struct arena *arena, struct rp_value *out);

static struct rp_map map_out(struct props props, struct arena *arena)
{
    struct rp_property *items = props.count > 0 ? arena_alloc(arena, props.count * sizeof(*items)) : NULL;

    for (size_t i = 0; i < props.count; i++) {
        items[i].name = arena_str(arena, props.items[i].name).ptr;
        value_out(&props.items[i].value, arena, &items[i].value);
    }
    return (struct rp_map){items, props.count};
}

static void value_out(const struct value *value, struct arena *arena, struct rp_value *out)
{
    *out = (struct rp_value){.type = (enum rp_type)value->type};
    if (value->type == VALUE_MAP) {
        out->map = map_out(value->map, arena);
    } else if (value->type == VALUE_LIST) {
        struct rp_value *items = arena_alloc(arena, value->list.count * sizeof(*items));

        for (size_t i = 0; i < value->list.count; i++)
            value_out(&value->list.items[i], arena, &items[i]);
        out->list = (struct rp_list){items, value->list.count};
    } else if (value->type >= VALUE_STRING) {
        out->bytes = (struct rp_bytes){arena_str(arena, value->bytes).ptr, value->bytes.len};
    } else if (value->type >= VALUE_FLOAT) {
        out->real = value->real;
    } else {
        out->integer = value->integer;
    }
}

const char *convert_text_out(struct str text, struct arena *arena)
{
    return text.len > 0 ? arena_str(arena, text).ptr : NULL;
}

void convert_content_out(const struct content *content, struct arena *arena, struct rp_message *message)
{
    static const enum rp_body_kind kinds[] = {RP_BODY_NONE,  RP_BODY_BYTES, RP_BODY_TEXT, RP_BODY_OBJECT,
                                              RP_BODY_VALUE, RP_BODY_VALUE, RP_BODY_VALUE};

    value_out(&content->message_id, arena, &message->message_id);
    value_out(&content->correlation_id, arena, &message->correlation_id);
    message->reply_to = convert_text_out(content->reply_to, arena);
    message->reply_kind = (enum rp_reply_kind)content->reply_kind;
    message->type = convert_text_out(content->type, arena);
    message->content_type = convert_text_out(content->content_type, arena);
    message->content_encoding = convert_text_out(content->content_encoding, arena);
    message->user_id = convert_text_out(content->user_id, arena);
    message->app_id = convert_text_out(content->app_id, arena);
    message->timestamp_ms = content->timestamp_ms;
    message->group_sequence = content->group_sequence;
    message->properties = map_out(content->properties, arena);
    message->body_kind = kinds[content->body_kind];
    message->body = rp_text("");
    if (body_is_plain(content->body_kind))
        message->body = (struct rp_bytes){content->body.bytes.ptr, content->body.bytes.len};
    else
        value_out(&content->body, arena, &message->value);
}
