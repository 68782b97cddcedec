/* A large body between Core's layout and the neutral bytes that the broker keeps in chunks. */
#include "protocol/core/codec.h"

/* Before a large text's units go a presence byte and their byte count; before an object, its length. */
#define TEXT_PREFIX_SIZE 5
#define OBJECT_PREFIX_SIZE 4

static bool has_length(const struct core_unwrapper *unwrapper)
{
    return unwrapper->type == CORE_TYPE_TEXT || unwrapper->type == CORE_TYPE_OBJECT;
}

bool core_unwrap_begin(struct core_unwrapper *unwrapper, uint8_t type, struct reader *body)
{
    bool text = type == CORE_TYPE_TEXT;
    bool present = !text || core_read_bool(body);

    *unwrapper = (struct core_unwrapper){.type = type};
    if (!has_length(unwrapper))
        return true;

    uint32_t length = read_u32(body);

    if (!present || length < body->left || (text && length % 2 != 0))
        return false;
    unwrapper->missing_bytes = length;
    return true;
}

bool core_unwrap(struct core_unwrapper *unwrapper, struct str *piece, struct buf *scratch,
                 struct error *error)
{
    if (!has_length(unwrapper))
        return true;
    if (piece->len > unwrapper->missing_bytes)
        return error_set(error, ERROR_INVALID, "the body is longer than it says");
    unwrapper->missing_bytes -= piece->len;
    if (unwrapper->type == CORE_TYPE_TEXT && piece->len > 0) {
        scratch->len = 0;
        core_narrow_piece(&unwrapper->narrower, scratch, *piece, unwrapper->missing_bytes == 0);
        *piece = buf_str(scratch);
    }
    return true;
}

bool core_unwrap_end(const struct core_unwrapper *unwrapper, struct error *error)
{
    return unwrapper->missing_bytes == 0 ||
           error_set(error, ERROR_INVALID, "the body is shorter than it says");
}

enum core_type core_large_type(struct message *message)
{
    enum body_kind kind = message_content(message)->body_kind;

    /* What is too long for a Java array arrives as bytes, which can be streamed. */
    if (kind == BODY_TEXT && message->large_units < INT32_MAX / 2)
        return CORE_TYPE_TEXT;
    return kind == BODY_OBJECT && message->large_bytes < INT32_MAX ? CORE_TYPE_OBJECT : CORE_TYPE_BYTES;
}

uint64_t core_large_size(struct message *message)
{
    enum core_type type = core_large_type(message);

    if (type == CORE_TYPE_TEXT)
        return TEXT_PREFIX_SIZE + 2 * message->large_units;
    return message->large_bytes + (type == CORE_TYPE_OBJECT ? OBJECT_PREFIX_SIZE : 0);
}

void core_put_large_prefix(struct buf *out, struct message *message)
{
    enum core_type type = core_large_type(message);

    if (type == CORE_TYPE_TEXT) {
        buf_put_u8(out, 1);
        buf_put_u32(out, (uint32_t)(2 * message->large_units));
    } else if (type == CORE_TYPE_OBJECT) {
        buf_put_u32(out, (uint32_t)message->large_bytes);
    }
}
