#include "admin/selection.h"

#include <ctype.h>

struct str selection_property(struct message *message, struct str name)
{
    const struct value *value = message_property(message, name);

    return value != NULL && value_is_text(value) ? value->bytes : STR("");
}

struct str selection_origin(struct message *message)
{
    struct str queue = selection_property(message, STR(PROPERTY_ORIG_QUEUE));

    return queue.len > 0 ? queue : selection_property(message, STR(PROPERTY_ORIG_ADDRESS));
}

static struct str lower_case(struct buf *scratch, struct str text)
{
    scratch->len = 0;
    char *lowered = buf_reserve(scratch, text.len);

    for (size_t i = 0; i < text.len; i++)
        lowered[i] = (char)tolower((unsigned char)text.ptr[i]);
    return str_make(lowered, text.len);
}

void selection_init(struct selection *selection, struct admin_call *call)
{
    const json_t *ids = json_object_get(call->arguments, "ids");

    *selection = (struct selection){
        .by_id = call_has(call, "ids") || call_has(call, "id"),
        .origin = call_text(call, "origin"),
        .cause = call_text(call, "cause"),
        .reason = call_text(call, "reason"),
    };
    for (size_t i = 0; i < json_array_size(ids); i++)
        idmap_put(&selection->ids, (uint64_t)json_integer_value(json_array_get(ids, i)), selection);
    if (call_has(call, "id"))
        idmap_put(&selection->ids, call_number(call, "id"), selection);
    if (call_text(call, "search").len > 0)
        selection->search =
            arena_str(&call->arena, lower_case(&selection->scratch, call_text(call, "search")));
}

void selection_free(struct selection *selection)
{
    idmap_free(&selection->ids);
    buf_free(&selection->scratch);
}

bool selection_given(const struct admin_call *call)
{
    return str_trim(call_text(call, "filter")).len > 0 || call_text(call, "search").len > 0 ||
           call_has(call, "ids") || call_has(call, "origin") || call_has(call, "cause") ||
           call_has(call, "reason");
}

bool selection_exhausted(const struct selection *selection)
{
    return selection->by_id && selection->ids.count == 0;
}

static bool text_has(struct selection *selection, struct str text)
{
    text = lower_case(&selection->scratch, str_shorten(text, SEARCHED_BYTES_MAX));
    return memmem(text.ptr, text.len, selection->search.ptr, selection->search.len) != NULL;
}

static bool value_has(struct selection *selection, const struct value *value)
{
    struct buf text = {0};

    if (value_is_text(value) || value->type == VALUE_BYTES)
        return text_has(selection, value->bytes);
    if (value->type == VALUE_NULL)
        return false;
    value_format(&text, value);
    bool found = text_has(selection, buf_str(&text));

    buf_free(&text);
    return found;
}

static bool props_have(struct selection *selection, struct props props)
{
    for (size_t i = 0; i < props.count; i++) {
        if (value_has(selection, &props.items[i].value))
            return true;
    }
    return false;
}

static bool message_has(struct selection *selection, struct message *message)
{
    const struct content *content = message_content(message);
    bool structured = content->body.type == VALUE_MAP || content->body.type == VALUE_LIST;

    return value_has(selection, &content->message_id) || value_has(selection, &content->correlation_id) ||
           props_have(selection, message->overlay.properties) || props_have(selection, content->properties) ||
           text_has(selection, message->overlay.history) ||
           ((!structured || message->encoded.len <= SEARCHED_BYTES_MAX) &&
            value_has(selection, &content->body));
}

static bool property_is(struct message *message, struct str name, struct str wanted)
{
    return wanted.ptr == NULL || str_eq(selection_property(message, name), wanted);
}

/* The reason as given, or as its group shows it. */
static bool reason_fits(struct selection *selection, struct message *message)
{
    if (selection->reason.ptr == NULL)
        return true;
    struct str reason = selection_property(message, STR(PROPERTY_REASON));

    selection->scratch.len = 0;
    return str_eq(reason, selection->reason) ||
           str_eq(tally_reason(reason, &selection->scratch), selection->reason);
}

bool selection_takes(struct selection *selection, struct message *message)
{
    return (!selection->by_id || idmap_remove(&selection->ids, message->id) != NULL) &&
           (selection->origin.ptr == NULL || str_eq(selection_origin(message), selection->origin)) &&
           property_is(message, STR(PROPERTY_CAUSE), selection->cause) && reason_fits(selection, message) &&
           (selection->search.ptr == NULL || message_has(selection, message));
}
