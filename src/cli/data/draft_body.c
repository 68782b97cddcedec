/* A body stays in memory until it reaches MESSAGE_LARGE_MIN, and from there goes to an upload as neutral
 * bytes, if it is of a kind that has them. */
#include "broker/large.h"
#include "cli/data/draft.h"

void draft_begin_body(struct draft *draft)
{
    struct props properties = {draft->properties, draft->count};

    buf_put_u32(&draft->body, 0);
    draft->stays_whole = draft->head.type > CORE_TYPE_BYTES;
    value_to_bool(props_get(properties, core_key_name(CORE_KEY_COMPRESSED)), &draft->compressed);
    if (draft->compressed)
        ASSERT(inflateInit(&draft->zlib) == Z_OK);
}

static bool write_large(struct draft *draft, struct str bytes, struct error *error)
{
    struct buf text = {0};

    if (!core_unwrap(&draft->unwrapper, &bytes, &text, error))
        return false;
    draft->large_bytes += bytes.len;

    bool ok = draft->large_bytes <= MESSAGE_LARGE_MAX ||
              error_set(error, ERROR_LIMIT, "the body is larger than the limit of %zu MiB",
                        MESSAGE_LARGE_MAX / MIB);

    ok = ok && (draft->upload == NULL || upload_write(draft->upload, bytes, error));
    buf_free(&text);
    return ok;
}

/* Unless it is not laid out as its type says. */
static bool become_large(struct draft *draft, struct error *error)
{
    struct reader reader = reader_make(str_skip(buf_str(&draft->body), sizeof(uint32_t)));
    bool text = draft->head.type == CORE_TYPE_TEXT;

    draft->stays_whole = !core_unwrap_begin(&draft->unwrapper, draft->head.type, &reader);
    if (draft->stays_whole)
        return true;
    draft->large = true;
    draft->body.len = sizeof(uint32_t);
    if (draft->transfer != NULL && (draft->upload = transfer_upload(draft->transfer, text, error)) == NULL)
        return false;
    return write_large(draft, read_rest(&reader), error);
}

static bool write_plain(struct draft *draft, struct str bytes, struct error *error)
{
    if (draft->large)
        return write_large(draft, bytes, error);
    if (draft->body.len + bytes.len > MESSAGE_WHOLE_MAX)
        return error_set(error, ERROR_LIMIT,
                         "only a body of bytes, text or an object may be larger than %zu MiB",
                         MESSAGE_WHOLE_MAX / MIB);
    buf_put_str(&draft->body, bytes);
    return draft->stays_whole || draft->body.len < MESSAGE_LARGE_MIN || become_large(draft, error);
}

bool draft_write(struct draft *draft, struct str bytes, struct error *error)
{
    z_stream *zlib = &draft->zlib;

    if (!draft->compressed)
        return write_plain(draft, bytes, error);
    zlib->next_in = (const Bytef *)bytes.ptr;
    zlib->avail_in = (uInt)bytes.len;
    while (!draft->inflated) {
        uint8_t piece[16 * KIB];

        zlib->next_out = piece;
        zlib->avail_out = sizeof(piece);

        int status = inflate(zlib, Z_NO_FLUSH);

        if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
            return error_set(error, ERROR_INVALID, "the compressed body is damaged");
        draft->inflated = status == Z_STREAM_END;
        if (!write_plain(draft, str_make(piece, sizeof(piece) - zlib->avail_out), error))
            return false;
        if (zlib->avail_out > 0)
            break;
    }
    return true;
}

bool draft_end_body(struct draft *draft, struct error *error)
{
    if (draft->compressed && !draft->inflated)
        return error_set(error, ERROR_INVALID, "the compressed body is cut short");
    if (!core_unwrap_end(&draft->unwrapper, error))
        return false;
    buf_set_u32(&draft->body, 0, (uint32_t)(draft->body.len - sizeof(uint32_t) + CORE_BODY_BIAS));
    return true;
}
