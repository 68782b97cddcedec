#include "wire/wire.h"

#include "base/utf.h"

#define LENGTH_BYTES sizeof(uint32_t)

enum kind {
    END,
    U8,
    FLAGS, /* a u8 with only the bits of `allowed` */
    ENUM,  /* a u8 of at most `allowed` */
    U16,
    U32,
    I32,
    U64, /* or i64 */
    TEXT,
    BYTES, /* also the broker's text, which may have come through another protocol */
    PROPS,
    REST,
};

/* Given a constant layout, the compiler then turns its table into straight code. The frames that go with each
 * message get that. */
#define UNROLLED ALWAYS_INLINE
#define FIELDS_MAX 16

struct field {
    const char *name;
    uint8_t kind;
    uint8_t offset;
    uint8_t allowed;
};

struct layout {
    const char *name;
    const struct field *fields;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): `member` is a designator. */
#define LIMITED(kind, member, allowed)                              \
    {                                                               \
#member, kind, offsetof(struct wire_frame, member), allowed \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
#define FIELD(kind, member) LIMITED(kind, member, 0)
#define ROUTING(member) LIMITED(ENUM, member, 2)
#define FIELDS(...) ((const struct field[]){__VA_ARGS__, {0}})

static const struct field id_only[] = {FIELD(U64, id), {0}};
static const struct field subscription_only[] = {FIELD(U64, subscription), {0}};
static const struct field credit_fields[] = {FIELD(U64, subscription), FIELD(U32, credit), {0}};
static const struct field result_fields[] = {FIELD(U64, id), FIELD(BYTES, answer.text), {0}};
static const struct field error_fields[] = {
    FIELD(U64, id), FIELD(U16, answer.code), FIELD(BYTES, answer.text), {0}};

static const struct field publish_fields[] = {
    FIELD(U64, id),
    LIMITED(FLAGS, flags, WIRE_DURABLE | WIRE_LARGE | WIRE_TRANSACTED | WIRE_MANDATORY | WIRE_ENDS_GROUP),
    ROUTING(publish.routing),
    LIMITED(ENUM, publish.priority, WIRE_PRIORITY_MAX),
    FIELD(U64, publish.expires_ms),
    FIELD(U64, publish.deliver_at_ms),
    FIELD(TEXT, publish.address),
    FIELD(TEXT, publish.group),
    FIELD(BYTES, publish.duplicate_id),
    FIELD(REST, rest),
    {0},
};

static const struct field deliver_fields[] = {
    FIELD(U64, subscription),
    FIELD(U64, deliver.tag),
    FIELD(U64, deliver.message_id),
    FIELD(U32, deliver.deliveries),
    FIELD(U8, flags),
    FIELD(U8, deliver.routing),
    FIELD(U8, deliver.priority),
    FIELD(U64, deliver.expires_ms),
    FIELD(U64, deliver.arrived_ms),
    FIELD(U64, deliver.large_size),
    FIELD(BYTES, deliver.address),
    FIELD(BYTES, deliver.group),
    FIELD(REST, rest),
    {0},
};

static const struct field settle_fields[] = {
    FIELD(U64, subscription),
    FIELD(U64, settle.first_tag),
    FIELD(U64, settle.last_tag),
    LIMITED(ENUM, settle.outcome, WIRE_OUTCOME_RELEASE),
    LIMITED(FLAGS, flags, WIRE_TRANSACTED),
    FIELD(U64, settle.delay_ms),
    FIELD(TEXT, settle.reason),
    {0},
};

static const struct layout client_layouts[] = {
    [WIRE_HELLO] = {"HELLO", FIELDS(FIELD(U32, hello.heartbeat_ms), FIELD(TEXT, hello.user),
                                    FIELD(TEXT, hello.password), FIELD(TEXT, hello.client_id))},
    [WIRE_PUBLISH] = {"PUBLISH", publish_fields},
    [WIRE_CHUNK] = {"CHUNK", FIELDS(LIMITED(ENUM, flags, WIRE_CHUNK_ABORT), FIELD(REST, rest))},
    [WIRE_SUBSCRIBE] = {"SUBSCRIBE", FIELDS(FIELD(U64, id), FIELD(U8, flags), ROUTING(subscribe.routing),
                                            FIELD(I32, subscribe.priority), FIELD(U32, subscribe.credit),
                                            FIELD(TEXT, subscribe.destination), FIELD(TEXT, subscribe.filter),
                                            FIELD(TEXT, subscribe.subscription_name),
                                            FIELD(TEXT, subscribe.consumer_name), FIELD(PROPS, rest))},
    [WIRE_CREDIT] = {"CREDIT", credit_fields},
    [WIRE_DRAIN] = {"DRAIN", subscription_only},
    [WIRE_SETTLE] = {"SETTLE", settle_fields},
    [WIRE_WORKING] = {"WORKING", subscription_only},
    [WIRE_UNSUBSCRIBE] = {"UNSUBSCRIBE", FIELDS(FIELD(U64, id), FIELD(U64, subscription))},
    [WIRE_COMMIT] = {"COMMIT", id_only},
    [WIRE_ROLLBACK] = {"ROLLBACK", id_only},
    [WIRE_DECLARE] = {"DECLARE",
                      FIELDS(FIELD(U64, id),
                             LIMITED(FLAGS, flags,
                                     WIRE_DECLARE_DURABLE | WIRE_DECLARE_TEMPORARY | WIRE_DECLARE_ADDRESS),
                             ROUTING(declare.routing), FIELD(TEXT, declare.name),
                             FIELD(TEXT, declare.address), FIELD(TEXT, declare.filter), FIELD(PROPS, rest))},
    [WIRE_DELETE] = {"DELETE", FIELDS(FIELD(U64, id), FIELD(TEXT, declare.name))},
    [WIRE_MANAGE] = {"MANAGE",
                     FIELDS(FIELD(U64, id), FIELD(TEXT, manage.operation), FIELD(TEXT, manage.arguments))},
    [WIRE_CANCEL] = {"CANCEL", id_only},
    [WIRE_SYNC] = {"SYNC", id_only},
    [WIRE_CLOSE] = {"CLOSE", id_only},
    [WIRE_HEARTBEAT] = {"HEARTBEAT", (const struct field[]){{0}}},
};

/* In the order of their types, from WIRE_WELCOME. */
static const struct layout broker_layouts[] = {
    {"WELCOME",
     FIELDS(FIELD(U32, welcome.heartbeat_ms), FIELD(U32, welcome.frame_max), FIELD(U32, welcome.window),
            FIELD(BYTES, welcome.product), FIELD(BYTES, welcome.client_name))},
    {"CONFIRM", id_only},
    {"REFUSED", error_fields},
    {"BLOCKED", FIELDS(FIELD(U8, flags))},
    {"DELIVER", deliver_fields},
    {"DRAINED", credit_fields},
    {"CANCELLED", error_fields},
    {"OK", result_fields},
    {"FAILED", error_fields},
    {"PROGRESS", result_fields},
    {"FAULT", error_fields},
};

static const struct layout *layout_of(unsigned type)
{
    if (type >= WIRE_HELLO && type < COUNT_OF(client_layouts))
        return &client_layouts[type];
    if (type >= WIRE_WELCOME && type - WIRE_WELCOME < COUNT_OF(broker_layouts))
        return &broker_layouts[type - WIRE_WELCOME];
    return NULL;
}

const char *wire_type_name(enum wire_type type)
{
    return layout_of(type)->name;
}

static UNROLLED void put_field(struct buf *buf, enum kind kind, const void *member)
{
    const uint64_t *number = member;
    const struct str *bytes = member;

    if (kind <= ENUM)
        buf_put_u8(buf, (uint8_t)*number);
    else if (kind == U16)
        buf_put_u16(buf, (uint16_t)*number);
    else if (kind <= I32)
        buf_put_u32(buf, (uint32_t)*number);
    else if (kind == U64)
        buf_put_u64(buf, *number);
    else if (kind <= BYTES)
        buf_put_counted(buf, *bytes);
    else
        buf_put_str(buf, *bytes);
}

static UNROLLED void put_fields(struct buf *buf, const struct field *fields, const struct wire_frame *frame)
{
#pragma GCC unroll 16
    for (size_t i = 0; i < FIELDS_MAX; i++) {
        if (fields[i].kind == END)
            break;
        put_field(buf, fields[i].kind, (const char *)frame + fields[i].offset);
    }
}

size_t wire_begin(struct buf *buf, const struct wire_frame *frame)
{
    size_t start = buf->len;

    buf_put_u32(buf, 0);
    buf_put_u8(buf, (uint8_t)frame->type);
    if (frame->type == WIRE_PUBLISH)
        put_fields(buf, publish_fields, frame);
    else if (frame->type == WIRE_DELIVER)
        put_fields(buf, deliver_fields, frame);
    else
        put_fields(buf, layout_of(frame->type)->fields, frame);
    return start;
}

void wire_end_before(struct buf *buf, size_t start, size_t following)
{
    buf_set_u32(buf, start, (uint32_t)(buf->len + following - start - LENGTH_BYTES));
}

void wire_end(struct buf *buf, size_t start)
{
    wire_end_before(buf, start, 0);
}

void wire_put(struct buf *buf, const struct wire_frame *frame)
{
    wire_end(buf, wire_begin(buf, frame));
}

static struct str read_props(struct reader *reader)
{
    struct reader start = *reader;

    props_check(reader);
    return read_bytes(&start, start.left - reader->left);
}

/* Returns NULL, or what is wrong with the field. */
static UNROLLED const char *read_field(struct reader *reader, const struct field *field, void *member)
{
    uint64_t *number = member;
    struct str *bytes = member;

    switch (field->kind) {
    case U8:
    case FLAGS:
    case ENUM:
        *number = read_u8(reader);
        if (field->kind == FLAGS ? (*number & ~(uint64_t)field->allowed) != 0
                                 : field->kind == ENUM && *number > field->allowed)
            return "has a value that is not defined";
        break;
    case U16:
        *number = read_u16(reader);
        break;
    case U32:
        *number = read_u32(reader);
        break;
    case I32:
        *number = (uint64_t)(int64_t)(int32_t)read_u32(reader);
        break;
    case U64:
        *number = read_u64(reader);
        break;
    case TEXT:
    case BYTES:
        *bytes = read_counted(reader);
        if (field->kind == TEXT && !utf8_valid(*bytes))
            return "is not UTF-8";
        break;
    case PROPS:
        *bytes = read_props(reader);
        return reader->failed ? "is not well-formed" : NULL;
    default:
        *bytes = read_rest(reader);
    }
    return reader->failed ? "is cut short" : NULL;
}

static bool refuse_field(const struct wire_frame *frame, const struct field *field, const char *problem,
                         struct error *error)
{
    const char *dot = strchr(field->name, '.');
    const char *name = field->kind == PROPS ? "attributes" : dot != NULL ? dot + 1 : field->name;

    return error_set(error, ERROR_INVALID, "malformed %s frame: the field '%s' %s",
                     wire_type_name(frame->type), name, problem);
}

static UNROLLED bool read_fields(struct reader reader, const struct field *fields, struct wire_frame *frame,
                                 struct error *error)
{
#pragma GCC unroll 16
    for (size_t i = 0; i < FIELDS_MAX; i++) {
        if (fields[i].kind == END)
            break;
        const char *problem = read_field(&reader, &fields[i], (char *)frame + fields[i].offset);

        if (problem != NULL)
            return refuse_field(frame, &fields[i], problem, error);
    }
    return reader.left == 0 ||
           error_set(error, ERROR_INVALID, "malformed %s frame: %zu bytes follow its last field",
                     wire_type_name(frame->type), reader.left);
}

static bool read_frame(struct str bytes, struct wire_frame *frame, struct error *error)
{
    if (frame->type == WIRE_PUBLISH)
        return read_fields(reader_make(bytes), publish_fields, frame, error);
    if (frame->type == WIRE_DELIVER)
        return read_fields(reader_make(bytes), deliver_fields, frame, error);
    if (frame->type == WIRE_SETTLE)
        return read_fields(reader_make(bytes), settle_fields, frame, error);
    if (frame->type == WIRE_CREDIT)
        return read_fields(reader_make(bytes), credit_fields, frame, error);
    return read_fields(reader_make(bytes), layout_of(frame->type)->fields, frame, error);
}

static bool check_header(size_t length, unsigned type, enum wire_sender sender, struct error *error)
{
    bool either = type == WIRE_CHUNK || type == WIRE_HEARTBEAT;
    size_t limit = type == WIRE_HELLO                           ? WIRE_HELLO_MAX
                   : type == WIRE_PUBLISH || type == WIRE_CHUNK ? WIRE_FRAME_MAX
                                                                : WIRE_CONTROL_MAX;

    if (length == 0)
        return error_set(error, ERROR_INVALID, "a frame of length 0 has no type");
    if (layout_of(type) == NULL || (!either && (type >= WIRE_WELCOME) != (sender == WIRE_FROM_BROKER)))
        return error_set(error, ERROR_INVALID, "0x%02x is not the type of a frame that a %s sends", type,
                         sender == WIRE_FROM_BROKER ? "broker" : "client");
    if (sender == WIRE_FROM_CLIENT && length > limit)
        return error_set(error, ERROR_LIMIT, "a %s frame of %zu bytes is over the limit of %zu",
                         wire_type_name(type), length, limit);
    return true;
}

enum wire_status wire_decode(struct str bytes, enum wire_sender sender, struct wire_frame *frame_r,
                             size_t *size_r, struct error *error)
{
    struct reader reader = reader_make(bytes);
    size_t length = read_u32(&reader);
    unsigned type = length > 0 ? read_u8(&reader) : 0;

    *frame_r = (struct wire_frame){.type = type};
    if (reader.failed)
        return WIRE_PARTIAL;
    if (!check_header(length, type, sender, error))
        return WIRE_BAD;
    if (reader.left < length - 1)
        return WIRE_PARTIAL;
    *size_r = LENGTH_BYTES + length;
    return read_frame(read_bytes(&reader, length - 1), frame_r, error) ? WIRE_WHOLE : WIRE_BAD;
}

bool wire_decode_start(struct str bytes, struct wire_frame *frame_r, size_t *size_r)
{
    struct reader reader = reader_make(bytes);
    struct error ignored;

    *size_r = LENGTH_BYTES + read_u32(&reader);
    *frame_r = (struct wire_frame){.type = read_u8(&reader)};
    return !reader.failed && read_frame(read_rest(&reader), frame_r, &ignored);
}
