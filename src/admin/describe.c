#include "admin/describe.h"

#include "admin/selection.h"
#include "base/utf.h"

#define PREVIEW_BYTES 120
#define SUMMARY_TEXT_BYTES_MAX 512
/* Beyond this, a map or a list is not turned into JSON: that would hold up the broker. */
#define STRUCTURED_BYTES_MAX MIB

static const char *const body_kinds[] = {
    [BODY_NONE] = "none", [BODY_BYTES] = "bytes", [BODY_TEXT] = "text",   [BODY_OBJECT] = "object",
    [BODY_MAP] = "map",   [BODY_LIST] = "list",   [BODY_VALUE] = "value",
};

static bool body_in_reach(struct message *message)
{
    return message->large_bytes == 0 && (message_content(message)->body_kind <= BODY_OBJECT ||
                                         message->encoded.len <= STRUCTURED_BYTES_MAX);
}

static bool is_readable(struct str bytes)
{
    return bytes.len == 0 || (utf8_valid(bytes) && memchr(bytes.ptr, '\0', bytes.len) == NULL);
}

/* Why it last failed here or, if it has not, why it was dead-lettered. */
static struct str last_reason(const struct scanned *scanned)
{
    struct str history = scanned->message->overlay.history;
    const char *tab = history.len > 0 ? memrchr(history.ptr, '\t', history.len) : NULL;

    if (scanned->failures == 0 || tab == NULL)
        return selection_property(scanned->message, STR(PROPERTY_REASON));
    return str_trim(str_skip(history, (size_t)(tab - history.ptr)));
}

void describe_summary(json_t *row, const struct scanned *scanned)
{
    struct message *message = scanned->message;
    const struct content *content = message_content(message);
    struct buf scratch = {0};
    struct str preview = body_in_reach(message) ? content_body_bytes(content, &scratch) : STR("");
    int64_t failures = scanned->failures;

    /* A dead letter starts a new count, but what matters is how often it failed before. */
    if (failures == 0)
        value_to_int(message_property(message, STR(PROPERTY_FAILURES)), &failures);
    row_count(row, "id", message->id);
    row_text(row, "address", message->headers.address);
    row_number(row, "priority", message->headers.priority);
    row_flag(row, "durable", message->headers.durable);
    row_count(row, "size", message_size(message));
    row_time(row, "arrived_ms", message->headers.arrived_ms);
    row_time(row, "expires_ms", message->headers.expires_ms);
    row_time(row, "due_ms", scanned->due_ms);
    row_number(row, "deliveries", scanned->deliveries);
    row_number(row, "failures", failures);
    row_optional(row, "origin", str_shorten(selection_origin(message), NAME_BYTES_MAX));
    row_optional(row, "cause",
                 str_shorten(selection_property(message, STR(PROPERTY_CAUSE)), SUMMARY_TEXT_BYTES_MAX));
    row_optional(row, "reason", str_shorten(last_reason(scanned), SUMMARY_TEXT_BYTES_MAX));
    row_text(row, "body_kind", str_from(body_kinds[content->body_kind]));
    preview = str_shorten(preview, PREVIEW_BYTES);
    row_optional(row, "preview", is_readable(preview) ? preview : STR(""));
    buf_free(&scratch);
}

void describe_body(json_t *row, struct str start, uint64_t size, size_t limit)
{
    struct str text = str_shorten(start, limit);
    bool readable = is_readable(text);
    struct value shown = {.type = readable ? VALUE_STRING : VALUE_BYTES,
                          .bytes = readable ? text : str_make(start.ptr, MIN(start.len, limit))};

    json_object_set_new(row, "body", value_to_json(&shown));
    row_text(row, "body_encoding", readable ? STR("text") : STR("base64"));
    row_count(row, "body_size", size);
    row_flag(row, "body_truncated", shown.bytes.len < size);
}

static json_t *parse_history(struct str history)
{
    static const char *const fields[] = {"time", "outcome", "protocol", "consumer"};
    json_t *attempts = json_array();
    struct str line;
    struct str field;

    while (history.len > 0) {
        json_t *attempt = row_add(attempts);

        str_cut(history, STR("\n"), &line, &history);
        for (size_t i = 0; i < COUNT_OF(fields); i++) {
            str_cut(line, STR("\t"), &field, &line);
            row_optional(attempt, fields[i], field);
        }
        row_optional(attempt, "reason", line);
    }
    return attempts;
}

void describe_details(json_t *row, struct message *message, size_t body_limit)
{
    const struct content *content = message_content(message);
    struct arena arena = {0};
    struct buf scratch = {0};
    json_t *properties = props_to_json(message_properties(message, &arena));
    /* Only the broker's own account counts, not a property of that name from the sender. */
    struct str history = message->overlay.history.len > 0
                             ? message->overlay.history
                             : props_text(message->overlay.properties, STR(PROPERTY_HISTORY));

    json_object_set_new(row, "message_id", value_to_json(&content->message_id));
    json_object_set_new(row, "correlation_id", value_to_json(&content->correlation_id));
    row_time(row, "timestamp_ms", content->timestamp_ms);
    row_optional(row, "exchange", message->headers.exchange);
    row_optional(row, "group", message->headers.group);
    row_optional(row, "reply_to", content->reply_to);
    row_optional(row, "type", content->type);
    row_optional(row, "content_type", content->content_type);
    if (history.len > 0)
        json_object_del(properties, PROPERTY_HISTORY);
    json_object_set_new(row, "properties", properties);
    json_object_set_new(row, "history", parse_history(history));
    if (body_in_reach(message)) {
        struct str body = content_body_bytes(content, &scratch);

        describe_body(row, body, body.len, body_limit);
    } else {
        describe_body(row, STR(""), message->large_bytes > 0 ? message->large_bytes : message->encoded.len,
                      0);
    }
    buf_free(&scratch);
    arena_free(&arena);
}
