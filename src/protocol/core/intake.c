/* Puts together a message that arrives in chunks or compressed. A body stays in memory until it reaches
 * MESSAGE_LARGE_MIN, and from there goes to an upload as neutral bytes, if it is of a kind that has them. */
#include "broker/large.h"
#include "protocol/core/channel.h"
#include "protocol/inflater.h"

#define PIECE_SIZE (64 * KIB)
#define LINK_ASSEMBLY_MAX (4 * MESSAGE_WHOLE_MAX)

struct core_intake {
    struct core_channel *channel;
    struct str head;    /* as sent */
    struct str address; /* without its prefix */
    uint8_t type;
    struct error failure; /* kept for the last chunk, which is the one that the client listens to */

    struct buf body; /* in memory, behind the place for its length */
    bool stays_whole;
    size_t accounted_bytes;

    struct upload *upload;
    struct core_unwrapper unwrapper;

    struct inflater *inflater; /* if it is compressed */
    bool last;
};

static void account(struct core_intake *intake)
{
    size_t bytes = intake->head.len + intake->body.len;

    intake->channel->link->assembling_bytes += bytes - intake->accounted_bytes;
    intake->accounted_bytes = bytes;
}

static void drop_body(struct core_intake *intake)
{
    upload_abort(&intake->upload);
    buf_free(&intake->body);
    account(intake);
}

void core_intake_free(struct core_channel *channel)
{
    struct core_intake *intake = channel->intake;

    if (intake == NULL)
        return;
    inflater_close(&intake->inflater);
    str_free(&intake->head);
    str_free(&intake->address);
    drop_body(intake);
    free(intake);
    channel->intake = NULL;
}

static bool check_memory(struct core_intake *intake, size_t more)
{
    return intake->channel->link->assembling_bytes + more <= LINK_ASSEMBLY_MAX ||
           error_set(&intake->failure, ERROR_LIMIT,
                     "the unfinished messages of this connection take more than %zu MiB of memory",
                     LINK_ASSEMBLY_MAX / MIB);
}

static const struct inflater_ops inflater_ops;

void core_intake_begin(struct core_channel *channel, struct str head_bytes)
{
    struct core_intake *intake = xcalloc(1, sizeof(*intake));
    struct reader reader = reader_make(head_bytes);
    struct core_head head;
    struct value values[CORE_KEY_COUNT];

    core_read_head(&reader, &head);
    const struct value *compressed = &values[CORE_KEY_COMPRESSED];

    core_intake_free(channel);
    channel->intake = intake;
    intake->channel = channel;
    if (!check_memory(intake, head_bytes.len))
        return;
    core_read_keys(&reader, head.property_count, values);
    intake->head = str_dup(head_bytes);
    intake->address = str_dup(core_send_address(channel, &head));
    intake->type = head.type;
    intake->stays_whole =
        head.type > CORE_TYPE_BYTES || management_is_address(channel->session, intake->address);
    buf_put_u32(&intake->body, 0);
    account(intake);
    if (compressed->type == VALUE_BOOL && compressed->integer != 0)
        intake->inflater = inflater_open(channel->session, &inflater_ops, intake, &intake->failure);
}

static bool upload_bytes(struct core_intake *intake, struct str bytes)
{
    struct buf scratch = {0};
    bool written = true;

    for (; written && bytes.len > 0; bytes = str_skip(bytes, PIECE_SIZE)) {
        struct str piece = str_make(bytes.ptr, MIN(bytes.len, PIECE_SIZE));

        written = core_unwrap(&intake->unwrapper, &piece, &scratch, &intake->failure) &&
                  upload_write(intake->upload, piece, &intake->failure);
    }
    buf_free(&scratch);
    return written;
}

/* Moves the body to an upload, unless it is not laid out as its type says. */
static bool start_upload(struct core_intake *intake)
{
    struct reader reader = reader_make(str_skip(buf_str(&intake->body), sizeof(uint32_t)));
    bool text = intake->type == CORE_TYPE_TEXT;

    intake->stays_whole = !core_unwrap_begin(&intake->unwrapper, intake->type, &reader);
    if (intake->stays_whole)
        return true;
    intake->upload = upload_open(intake->channel->session, intake->address, text, &intake->failure);

    bool written = intake->upload != NULL && upload_bytes(intake, read_rest(&reader));

    buf_free(&intake->body);
    buf_put_u32(&intake->body, 0);
    account(intake);
    return written;
}

static bool keep_bytes(struct core_intake *intake, struct str bytes)
{
    if (intake->head.len + intake->body.len + bytes.len > MESSAGE_WHOLE_MAX) {
        return error_set(&intake->failure, ERROR_LIMIT,
                         "only a body of bytes, text or an object may be larger than %zu MiB",
                         MESSAGE_WHOLE_MAX / MIB);
    }
    if (!check_memory(intake, bytes.len))
        return false;
    buf_put_str(&intake->body, bytes);
    account(intake);
    return true;
}

static bool take_bytes(void *context, struct str bytes)
{
    struct core_intake *intake = context;

    if (intake->upload == NULL && !intake->stays_whole) {
        size_t short_by = sizeof(uint32_t) + MESSAGE_LARGE_MIN - intake->body.len;

        if (bytes.len >= short_by) {
            if (!keep_bytes(intake, str_make(bytes.ptr, short_by)) || !start_upload(intake))
                return false;
            bytes = str_skip(bytes, short_by);
        }
    }
    return intake->upload != NULL ? upload_bytes(intake, bytes) : keep_bytes(intake, bytes);
}

/* Appends the head without the properties that told how it travelled. */
static void put_stored_head(struct buf *out, struct str head_bytes, bool large)
{
    struct reader reader = reader_make(head_bytes);
    struct core_head head;

    core_read_head(&reader, &head);
    buf_put_str(out, head.fields);

    struct core_property_list list = core_list_begin(out);

    for (uint32_t i = 0; i < head.property_count; i++) {
        struct core_property property;

        core_read_property(&reader, &property);
        if ((CORE_KEY_BIT(core_key_find_wide(property.name)) & CORE_KEYS_OF_TRANSPORT) == 0)
            core_list_copy(&list, &property);
    }
    if (large)
        core_list_add(&list, core_key_name(CORE_KEY_LARGE_SIZE), (struct value){.type = VALUE_NULL});
    core_list_end(&list);
}

static enum core_result complete(struct core_intake *intake)
{
    struct core_channel *channel = intake->channel;
    enum core_result result = CORE_FAILED;

    if (intake->inflater != NULL)
        inflater_expect_end(intake->inflater);
    if (intake->failure.code == ERROR_NONE && core_unwrap_end(&intake->unwrapper, &intake->failure)) {
        struct upload *upload = intake->upload;

        intake->upload = NULL;
        buf_set_u32(&intake->body, 0, (uint32_t)(intake->body.len - sizeof(uint32_t) + CORE_BODY_BIAS));
        put_stored_head(&intake->body, intake->head, upload != NULL);
        result = core_send_assembled(channel, buf_str(&intake->body), upload);
    } else {
        channel->link->error = intake->failure;
    }
    core_intake_free(channel);
    return result;
}

static enum core_result end_chunk(struct core_intake *intake)
{
    if (intake->failure.code != ERROR_NONE)
        drop_body(intake);
    return intake->last ? complete(intake) : CORE_DONE;
}

static void chunk_inflated(void *context)
{
    struct core_intake *intake = context;
    struct core_link *link = intake->channel->link;

    core_request_resume(link, end_chunk(intake));
}

static const struct inflater_ops inflater_ops = {take_bytes, chunk_inflated};

void core_intake_room(struct core_channel *channel)
{
    if (channel->intake != NULL && channel->intake->inflater != NULL)
        inflater_room(channel->intake->inflater);
}

enum core_result core_intake_add(struct core_channel *channel, struct str bytes, bool last)
{
    struct core_intake *intake = channel->intake;

    /* So it goes on when the client has reconnected in the middle of a message. */
    if (intake == NULL) {
        error_set(&channel->link->error, ERROR_STATE, "a chunk came without the start of its message");
        return CORE_FAILED;
    }
    intake->last = last;
    if (intake->inflater != NULL)
        return inflater_add(intake->inflater, bytes) ? end_chunk(intake) : CORE_PENDING;
    if (intake->failure.code == ERROR_NONE)
        take_bytes(intake, bytes);
    return end_chunk(intake);
}
