#include "protocol/amqp/assembly.h"

#include "protocol/amqp/sections.h"

/* Enough for the start of any section, even with its descriptor spelled out. */
#define SECTION_START_MAX 64

struct body_start {
    enum amqp_descriptor descriptor;
    bool is_string;
    uint32_t size;
};

/* Reads up to the first byte of a binary or string body. False for anything else, or for too few bytes. */
static bool read_body_start(struct reader *reader, struct body_start *start_r)
{
    start_r->descriptor = amqp_read_descriptor(reader);
    uint8_t code = read_u8(reader);

    start_r->is_string = code == CODE_STRING8 || code == CODE_STRING32;
    start_r->size = code >= CODE_BINARY32 ? read_u32(reader) : read_u8(reader);
    if (reader->failed || (start_r->descriptor != AMQP_DATA && start_r->descriptor != AMQP_VALUE))
        return false;
    return start_r->is_string ? start_r->descriptor == AMQP_VALUE
                              : code == CODE_BINARY8 || code == CODE_BINARY32;
}

static void recount(struct amqp_assembly *assembly)
{
    *assembly->unfinished = *assembly->unfinished - assembly->counted + assembly->bytes.len;
    assembly->counted = assembly->bytes.len;
}

static void drop_content(struct amqp_assembly *assembly)
{
    upload_abort(&assembly->upload);
    buf_free(&assembly->bytes);
    recount(assembly);
}

static void lose_text(struct amqp_assembly *assembly)
{
    assembly->is_text = false;
    assembly->lost_text = true;
}

static bool stream_body(struct amqp_assembly *assembly, struct reader *input, struct error *error)
{
    struct str piece = read_bytes(input, MIN(input->left, assembly->body_left));

    assembly->body_left -= (uint32_t)piece.len;
    if (assembly->is_text && !text_check_add(&assembly->text, piece))
        lose_text(assembly);
    return upload_write(assembly->upload, piece, error);
}

/* Between the sections of a streamed body: another data section goes on with it, and the rest is kept. */
static void read_after_body(struct amqp_assembly *assembly, struct reader *input)
{
    struct buf *bytes = &assembly->bytes;

    while (assembly->is_data && input->left > 0 && bytes->len - assembly->body_end < SECTION_START_MAX) {
        buf_put_u8(bytes, read_u8(input));
        struct reader reader = reader_make(str_skip(buf_str(bytes), assembly->body_end));
        struct body_start start;

        if (read_body_start(&reader, &start) && start.descriptor == AMQP_DATA) {
            bytes->len = assembly->body_end;
            assembly->body_left = start.size;
            return;
        }
    }
    buf_put_str(bytes, read_rest(input));
}

static bool stream(struct amqp_assembly *assembly, struct str bytes, struct error *error)
{
    struct reader input = reader_make(bytes);

    while (input.left > 0) {
        if (assembly->body_left == 0)
            read_after_body(assembly, &input);
        else if (!stream_body(assembly, &input, error))
            return false;
    }
    return true;
}

/* Leaves the reader at the body, or failed if that has not begun yet. Returns the content type. */
static struct str skip_to_body(struct reader *reader)
{
    struct str content_type = STR("");

    for (enum amqp_descriptor previous = AMQP_UNDESCRIBED;;) {
        struct reader ahead = *reader;
        enum amqp_descriptor next = amqp_read_descriptor(&ahead);
        struct amqp_item section;
        struct amqp_fields fields;

        if (next <= previous || next >= AMQP_DATA)
            return content_type;
        amqp_read(reader, &section);
        if (next == AMQP_PROPERTIES) {
            amqp_fields(&section, &fields);
            content_type = field_bytes(&fields, PROPERTIES_CONTENT_TYPE);
        }
        previous = next;
    }
}

static void put_empty_body(struct buf *buf, enum amqp_descriptor descriptor, bool is_string)
{
    amqp_put_descriptor(buf, descriptor);
    amqp_put_size(buf, is_string ? CODE_STRING8 : CODE_BINARY8, 0);
}

static bool stream_if_large(struct amqp_assembly *assembly, struct error *error)
{
    struct buf gathered = assembly->bytes;
    struct reader reader = reader_make(buf_str(&gathered));
    struct str content_type = skip_to_body(&reader);
    size_t body_at = gathered.len - reader.left;
    struct body_start start;

    if (!read_body_start(&reader, &start))
        return true;
    /* A sender that streams writes many small data sections. */
    bool many_sections = start.descriptor == AMQP_DATA && start.size > 0 && reader.left >= MESSAGE_LARGE_MIN;

    if (start.size < MESSAGE_LARGE_MIN && !many_sections)
        return true;
    assembly->is_data = start.descriptor == AMQP_DATA;
    assembly->is_text = start.is_string || (assembly->is_data && amqp_type_is_text(content_type));
    assembly->upload = upload_open(assembly->session, assembly->address, assembly->is_text, error);
    if (assembly->upload == NULL)
        return false;
    assembly->bytes = (struct buf){0};
    buf_put(&assembly->bytes, gathered.data, body_at);
    put_empty_body(&assembly->bytes, start.descriptor, start.is_string);
    assembly->body_end = assembly->bytes.len;
    assembly->body_left = start.size;
    bool streamed = stream(assembly, read_rest(&reader), error);

    buf_free(&gathered);
    return streamed;
}

static bool add(struct amqp_assembly *assembly, struct str bytes, struct error *error)
{
    if (assembly->upload != NULL)
        return stream(assembly, bytes, error);
    buf_put_str(&assembly->bytes, bytes);
    if (assembly->session == NULL || assembly->bytes.len < assembly->next_look)
        return true;
    assembly->next_look = 2 * assembly->bytes.len;
    return stream_if_large(assembly, error);
}

static bool within_limits(struct amqp_assembly *assembly, struct error *error)
{
    recount(assembly);
    if (assembly->bytes.len > MESSAGE_WHOLE_MAX)
        return error_set(error, ERROR_LIMIT, "only a body of bytes or text may take a message past %zu MiB",
                         MESSAGE_WHOLE_MAX / MIB);
    if (*assembly->unfinished > AMQP_UNFINISHED_MAX)
        return error_set(error, ERROR_LIMIT,
                         "the unfinished messages of a connection may take %zu MiB in all",
                         AMQP_UNFINISHED_MAX / MIB);
    return true;
}

void amqp_assembly_add(struct amqp_assembly *assembly, struct str bytes)
{
    struct error error;

    if (assembly->failure != NULL || (add(assembly, bytes, &error) && within_limits(assembly, &error)))
        return;
    assembly->failure = xmalloc(sizeof(error));
    *assembly->failure = error;
    drop_content(assembly);
}

/* The decoder takes a body of several data sections for bytes, whatever its content type. */
static void mark_as_bytes(struct amqp_assembly *assembly)
{
    struct buf marked = {0};

    buf_put(&marked, assembly->bytes.data, assembly->body_end);
    put_empty_body(&marked, AMQP_DATA, false);
    buf_put_str(&marked, str_skip(buf_str(&assembly->bytes), assembly->body_end));
    buf_free(&assembly->bytes);
    assembly->bytes = marked;
}

bool amqp_assembly_finish(struct amqp_assembly *assembly, struct error *error)
{
    if (assembly->failure != NULL) {
        *error = *assembly->failure;
        return false;
    }
    if (assembly->body_left > 0)
        return error_set(error, ERROR_INVALID, "the message ends inside its body");
    if (!text_check_whole(&assembly->text))
        lose_text(assembly);
    if (assembly->lost_text && !assembly->is_data)
        return error_set(error, ERROR_INVALID, "the body is a string that is not UTF-8");
    if (assembly->lost_text)
        mark_as_bytes(assembly);
    return true;
}

void amqp_assembly_free(struct amqp_assembly *assembly)
{
    drop_content(assembly);
    free(assembly->failure);
    assembly->failure = NULL;
}
