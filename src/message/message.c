#include "message/message.h"

#include "base/pool.h"

enum {
    FLAG_DURABLE = 1,
    FLAG_ENDS_GROUP = 2,
    FLAG_PRIORITY_UNSTATED = 4,
};

static message_decoder *decoders[FORMAT_COUNT] = {[FORMAT_NEUTRAL] = content_decode};

void message_register_format(enum format format, message_decoder *decode)
{
    decoders[format] = decode;
}

/* One allocation holds the message, its headers' text, and `extra` bytes at `*room_r`. */
static struct message *allocate(const struct headers *headers, size_t extra, char **room_r)
{
    size_t memory = sizeof(struct message) + headers->address.len + headers->exchange.len +
                    headers->group.len + headers->sender.len + extra;
    struct message *message = pool_alloc(memory);
    char *room = (char *)(message + 1);

    memset(message, 0, sizeof(*message));
    message->refs = 1;
    message->memory = memory;
    message->headers = *headers;
    message->headers.priority = MIN(headers->priority, PRIORITY_COUNT - 1);
    message->headers.address = str_copy_to(&room, headers->address);
    message->headers.exchange = str_copy_to(&room, headers->exchange);
    message->headers.group = str_copy_to(&room, headers->group);
    message->headers.sender = str_copy_to(&room, headers->sender);
    *room_r = room;
    return message;
}

struct message *message_create(const struct headers *headers, enum format format, struct str encoded)
{
    char *room;
    struct message *message = allocate(headers, encoded.len, &room);

    message->format = format;
    message->encoded = str_copy_to(&room, encoded);
    return message;
}

static void take_measures(struct message *message, const struct message *from)
{
    message->id = from->id;
    message->framing_bytes = from->framing_bytes;
    message->large_bytes = from->large_bytes;
    message->large_units = from->large_units;
    message->large_pairs = from->large_pairs;
}

/* Leaves the overlay empty. */
static struct message *derive(struct message *from, const struct headers *headers, size_t extra,
                              char **room_r)
{
    struct message *original = from->original != NULL ? from->original : from;
    struct message *message = allocate(headers, extra, room_r);

    message->original = message_ref(original);
    message->format = original->format;
    message->encoded = original->encoded;
    take_measures(message, original);
    message->readdressed = !str_eq(headers->address, original->headers.address);
    return message;
}

struct message *message_derive(struct message *message, const struct headers *headers,
                               const struct overlay *overlay)
{
    size_t bytes =
        overlay->history.len + props_copy_bytes(overlay->properties) + values_copy_bytes(overlay->deaths);
    char *room;
    struct message *derived = derive(message, headers, bytes, &room);

    derived->overlay.properties = props_copy_to(&room, overlay->properties);
    derived->overlay.deaths = values_copy_to(&room, overlay->deaths);
    derived->overlay.history = str_copy_to(&room, overlay->history);
    return derived;
}

void message_unref(struct message **message)
{
    struct message *next = *message;

    *message = NULL;
    while (next != NULL && --next->refs == 0) {
        struct message *last = next;

        next = last->original;
        if (last->owner != NULL)
            last->owner->release(last->owner, last);
        arena_free(&last->arena);
        pool_free(last, last->memory);
    }
}

const struct content *message_content(struct message *message)
{
    if (message->original != NULL)
        message = message->original;
    if (message->content != NULL)
        return message->content;

    message_decoder *decode = decoders[message->format];

    message->content = arena_alloc(&message->arena, sizeof(*message->content));
    if (decode == NULL || !decode(message->encoded, &message->arena, message->content))
        *message->content = (struct content){.body_kind = BODY_BYTES,
                                             .body = {.type = VALUE_BYTES, .bytes = message->encoded}};
    return message->content;
}

const struct value *message_property(struct message *message, struct str name)
{
    const struct value *value = props_get(message->overlay.properties, name);

    return value != NULL ? value : props_get(message_content(message)->properties, name);
}

struct props message_properties(struct message *message, struct arena *arena)
{
    struct props own = message_content(message)->properties;
    struct props added = message->overlay.properties;

    if (added.count == 0)
        return own;

    struct property *items = arena_alloc(arena, (own.count + added.count) * sizeof(*items));
    size_t count = 0;

    for (size_t i = 0; i < own.count; i++) {
        if (props_get(added, own.items[i].name) == NULL)
            items[count++] = own.items[i];
    }
    memcpy(items + count, added.items, added.count * sizeof(*items));
    return (struct props){items, count + added.count};
}

static void headers_encode(struct buf *buf, const struct headers *headers)
{
    buf_put_u8(buf, (headers->durable ? FLAG_DURABLE : 0) | (headers->ends_group ? FLAG_ENDS_GROUP : 0) |
                        (headers->priority_unstated ? FLAG_PRIORITY_UNSTATED : 0));
    buf_put_u8(buf, headers->priority);
    buf_put_u8(buf, (uint8_t)headers->routing);
    buf_put_signed(buf, headers->expires_ms);
    buf_put_signed(buf, headers->arrived_ms);
    buf_put_sized(buf, headers->address);
    buf_put_sized(buf, headers->exchange);
    buf_put_sized(buf, headers->group);
    buf_put_sized(buf, headers->sender);
}

static ALWAYS_INLINE void headers_decode(struct reader *reader, struct headers *headers_r)
{
    uint8_t flags = read_u8(reader);
    uint8_t priority = read_u8(reader);

    headers_r->durable = flags & FLAG_DURABLE;
    headers_r->ends_group = flags & FLAG_ENDS_GROUP;
    headers_r->priority_unstated = flags & FLAG_PRIORITY_UNSTATED;
    headers_r->priority = MIN(priority, PRIORITY_COUNT - 1);
    headers_r->routing = read_u8(reader);
    headers_r->expires_ms = read_signed(reader);
    headers_r->arrived_ms = read_signed(reader);
    headers_r->address = read_sized(reader);
    headers_r->exchange = read_sized(reader);
    headers_r->group = read_sized(reader);
    headers_r->sender = read_sized(reader);
    if (headers_r->routing > ROUTING_MULTICAST)
        reader_fail(reader);
}

void message_encode_head(struct buf *buf, const struct message *message)
{
    buf_put_u8(buf, (uint8_t)message->format);
    buf_put_varint(buf, message->id);
    buf_put_varint(buf, message->framing_bytes);
    buf_put_varint(buf, message->large_bytes);
    buf_put_varint(buf, message->large_units);
    if (message->large_units > 0)
        buf_put_varint(buf, message->large_pairs);
    headers_encode(buf, &message->headers);
}

bool message_view(struct str stored, struct message *view_r)
{
    struct reader reader = reader_make(stored);

    memset(view_r, 0, sizeof(*view_r));
    view_r->format = read_u8(&reader);
    view_r->id = read_varint(&reader);

    uint64_t framing_bytes = read_varint(&reader);

    view_r->framing_bytes = (uint32_t)framing_bytes;
    view_r->large_bytes = read_varint(&reader);
    view_r->large_units = read_varint(&reader);
    view_r->large_pairs = view_r->large_units > 0 ? read_varint(&reader) : 0;
    headers_decode(&reader, &view_r->headers);
    view_r->encoded = read_rest(&reader);
    return !reader.failed && view_r->format < FORMAT_COUNT && framing_bytes <= view_r->encoded.len;
}

struct message *message_decode(struct str stored)
{
    struct message view;

    if (!message_view(stored, &view))
        return NULL;
    struct message *message = message_create(&view.headers, view.format, view.encoded);

    take_measures(message, &view);
    return message;
}

void message_encode_note(struct buf *buf, const struct message *message)
{
    headers_encode(buf, &message->headers);
    buf_put_sized(buf, message->overlay.history);
    props_encode(buf, message->overlay.properties);
    value_encode(buf, &(struct value){.type = VALUE_LIST, .list = message->overlay.deaths});
}

struct message *message_decode_note(struct message *original, struct str note)
{
    struct reader reader = reader_make(note);
    struct headers headers;
    char *room;

    headers_decode(&reader, &headers);
    if (reader.failed)
        return NULL;
    struct message *message = derive(original, &headers, reader.left, &room);

    reader = reader_make(str_copy_to(&room, read_rest(&reader)));
    message->overlay.history = read_sized(&reader);
    message->overlay.properties = props_decode(&reader, &message->arena);

    struct value deaths = value_decode(&reader, &message->arena);

    if (reader.failed || deaths.type != VALUE_LIST)
        message_unref(&message);
    else
        message->overlay.deaths = deaths.list;
    return message;
}
