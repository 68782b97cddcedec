/* Takes in a message that is large or compressed. Its body stays in memory until it reaches
 * MESSAGE_LARGE_MIN, and from there goes to an upload as neutral bytes, if it is of a kind that has them.
 *
 * Only the tail says whether a body is compressed. One that starts as a zlib stream does therefore waits in
 * memory for it, and any other passes as it arrives. */
#include "broker/large.h"
#include "protocol/inflater.h"
#include "protocol/openwire/link.h"

/* A head is a dozen strings of at most 64 KiB. */
#define HEAD_SIZE_MAX MIB
#define LENGTH_SIZE sizeof(uint32_t)
#define ZLIB_HEADER_SIZE 2

struct ow_intake {
    struct ow_link *link;
    struct str head;
    struct ow_message message; /* points into the head, and later the tail */
    struct str address;        /* empty if the body has to stay whole */
    struct error failure;      /* kept until the end of the frame */

    size_t body_size; /* as sent */
    size_t body_left;
    size_t tail_size;
    struct buf tail;
    bool undecided; /* the body waits in `deflated` */
    struct buf deflated;
    struct inflater *inflater;

    struct buf body;
    struct upload *upload;
    uint64_t text_left; /* of the length that a large text has declared */
    struct buf narrowed;
};

void ow_intake_free(struct ow_link *link)
{
    struct ow_intake *intake = link->intake;

    if (intake == NULL)
        return;
    inflater_close(&intake->inflater);
    upload_abort(&intake->upload);
    str_free(&intake->head);
    str_free(&intake->address);
    buf_free(&intake->tail);
    buf_free(&intake->deflated);
    buf_free(&intake->body);
    buf_free(&intake->narrowed);
    free(intake);
    link->intake = NULL;
}

static bool has_failed(const struct ow_intake *intake)
{
    return intake->failure.code != ERROR_NONE;
}

/* The start of a character that the next piece completes stays in `body`. */
static bool upload_text(struct ow_intake *intake, struct str bytes)
{
    if (bytes.len > intake->text_left)
        return error_set(&intake->failure, ERROR_INVALID, "the text is longer than it says");
    intake->text_left -= bytes.len;
    buf_put_str(&intake->body, bytes);
    intake->narrowed.len = 0;

    struct str rest = ow_narrow(&intake->narrowed, buf_str(&intake->body), intake->text_left == 0);

    buf_consume(&intake->body, intake->body.len - rest.len);
    return upload_write(intake->upload, buf_str(&intake->narrowed), &intake->failure);
}

static bool upload_bytes(struct ow_intake *intake, struct str bytes)
{
    if (intake->message.type == OW_TEXT_MESSAGE)
        return upload_text(intake, bytes);
    return upload_write(intake->upload, bytes, &intake->failure);
}

static bool start_upload(struct ow_intake *intake)
{
    bool text = intake->message.type == OW_TEXT_MESSAGE;
    struct buf kept = intake->body;
    struct reader reader = reader_make(buf_str(&kept));

    intake->body = (struct buf){0};
    intake->text_left = text ? read_u32(&reader) : 0;
    intake->upload = upload_open(intake->link->session, intake->address, text, &intake->failure);

    bool written = intake->upload != NULL && upload_bytes(intake, read_rest(&reader));

    buf_free(&kept);
    return written;
}

/* Takes a piece of the body as it is without compression. */
static bool take_bytes(void *context, struct str bytes)
{
    struct ow_intake *intake = context;

    if (has_failed(intake) || bytes.len == 0)
        return !has_failed(intake);
    if (intake->upload != NULL)
        return upload_bytes(intake, bytes);
    if (intake->address.len == 0 && intake->body.len + bytes.len > MESSAGE_WHOLE_MAX) {
        return error_set(
            &intake->failure, ERROR_LIMIT,
            "only a body of bytes, text or an object, for one destination, may be larger than %zu MiB",
            MESSAGE_WHOLE_MAX / MIB);
    }
    buf_put_str(&intake->body, bytes);
    return intake->address.len == 0 || intake->body.len < MESSAGE_LARGE_MIN || start_upload(intake);
}

static void complete(struct ow_intake *intake)
{
    struct ow_link *link = intake->link;
    size_t size = intake->body_size + intake->message.properties.len;
    struct upload *upload = intake->upload;
    struct buf encoded = {0};

    if (intake->inflater != NULL)
        inflater_expect_end(intake->inflater);
    if (!has_failed(intake) && intake->text_left > 0)
        error_set(&intake->failure, ERROR_INVALID, "the text is shorter than it says");
    if (has_failed(intake)) {
        link->error = intake->failure;
        ow_request_end(link, ow_refuse(link, &intake->message, size));
    } else {
        intake->upload = NULL;
        buf_put_str(&encoded, intake->head);
        ow_put_bytes(&encoded, upload == NULL ? buf_str(&intake->body) : (struct str){0});
        buf_free(&intake->body);
        buf_put_str(&encoded, buf_str(&intake->tail));
        ow_request_end(link, ow_route(link, &intake->message, buf_str(&encoded), upload, size));
    }
    buf_free(&encoded);
    ow_intake_free(link);
}

static void inflated(void *context)
{
    struct ow_intake *intake = context;

    connection_resume(intake->link->connection);
    complete(intake);
}

/* A BytesMessage has its inflated size before the stream. */
static size_t zlib_offset(const struct ow_intake *intake)
{
    return intake->message.type == OW_BYTES_MESSAGE ? LENGTH_SIZE : 0;
}

/* Returns false if it goes on later. */
static bool decide(struct ow_intake *intake, bool compressed)
{
    static const struct inflater_ops ops = {take_bytes, inflated};
    struct str sent = buf_str(&intake->deflated);
    bool done = true;

    if (!compressed || intake->body_size == 0) {
        take_bytes(intake, sent);
    } else if (intake->undecided) {
        intake->inflater = inflater_open(intake->link->session, &ops, intake, &intake->failure);
        done = inflater_add(intake->inflater, str_skip(sent, zlib_offset(intake)));
    } else if (intake->body_size > MESSAGE_WHOLE_MAX) {
        error_set(&intake->failure, ERROR_LIMIT,
                  "a compressed body may take at most %zu MiB before inflation", MESSAGE_WHOLE_MAX / MIB);
    } else {
        error_set(&intake->failure, ERROR_INVALID, "the compressed body is damaged");
    }
    buf_free(&intake->deflated);
    return done;
}

static void take_tail(struct ow_intake *intake, struct str bytes)
{
    struct ow_link *link = intake->link;

    buf_put_str(&intake->tail, bytes);

    struct reader reader = reader_make(buf_str(&intake->tail));

    ow_read_tail(&reader, &intake->message);
    if (reader.failed) {
        ow_intake_free(link);
        ow_request_end(link, OW_MALFORMED);
        return;
    }

    char *flag = intake->tail.data + (intake->message.compressed - intake->tail.data);
    bool compressed = *flag != 0;

    *flag = 0;
    if (decide(intake, compressed))
        complete(intake);
    else
        connection_pause(link->connection);
}

size_t ow_intake_input(struct ow_link *link, struct str bytes)
{
    struct ow_intake *intake = link->intake;
    struct str piece = str_make(bytes.ptr, MIN(bytes.len, intake->body_left));
    size_t tail_size = intake->tail_size;

    intake->body_left -= piece.len;
    if (intake->undecided)
        buf_put_str(&intake->deflated, piece);
    else if (!take_bytes(intake, piece))
        upload_abort(&intake->upload);
    if (intake->body_left > 0 || bytes.len - piece.len < tail_size)
        return piece.len;
    take_tail(intake, str_make(bytes.ptr + piece.len, tail_size));
    return piece.len + tail_size;
}

static bool starts_as_zlib(struct str bytes)
{
    struct reader reader = reader_make(bytes);
    unsigned header = read_u16(&reader);

    return (header & 0x8F00) == 0x0800 && header % 31 == 0;
}

static struct str upload_address(struct ow_link *link, const struct ow_message *message)
{
    struct ow_members members;
    bool plain = message->type == OW_BYTES_MESSAGE || message->type == OW_TEXT_MESSAGE ||
                 message->type == OW_OBJECT_MESSAGE;

    if (!plain || !ow_split(link, message->destination, &members) || members.count > 1)
        return (struct str){0};
    return str_dup(members.items[0].name);
}

size_t ow_intake_begin(struct ow_link *link, struct str bytes, size_t size)
{
    struct reader reader = reader_make(bytes);
    struct reader command = reader;
    struct ow_message message;

    ow_request_begin(link, &command);
    ow_read_head(&reader, &message);

    struct str head = str_make(bytes.ptr, bytes.len - reader.left);
    size_t body_size = ow_read_bool(&reader) ? read_u32(&reader) : 0;
    size_t used = bytes.len - reader.left;
    struct str first_bytes = read_bytes(&reader, MIN(body_size, LENGTH_SIZE + ZLIB_HEADER_SIZE));

    if (reader.failed && bytes.len < MIN(size, HEAD_SIZE_MAX))
        return 0;
    if (reader.failed || body_size >= size - used || size - used - body_size > MESSAGE_WHOLE_MAX) {
        ow_request_end(link, OW_MALFORMED);
        return 0;
    }

    struct ow_intake *intake = link->intake = xmalloc(sizeof(*intake));

    *intake = (struct ow_intake){.link = link,
                                 .head = str_dup(head),
                                 .address = upload_address(link, &message),
                                 .body_size = body_size,
                                 .body_left = body_size,
                                 .tail_size = size - used - body_size};
    reader = reader_make(intake->head);
    ow_read_head(&reader, &intake->message);
    intake->undecided =
        body_size <= MESSAGE_WHOLE_MAX && starts_as_zlib(str_skip(first_bytes, zlib_offset(intake)));
    return used;
}

void ow_intake_room(struct ow_link *link)
{
    if (link->intake != NULL && link->intake->inflater != NULL)
        inflater_room(link->intake->inflater);
}
