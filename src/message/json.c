/* Values as text and as JSON. This is apart from value.c so that the client library does without Jansson. */
#include "message/json.h"

#include "base/utf.h"
#include "base/uuid.h"
#include "message/content.h"

#include <inttypes.h>
#include <math.h>
#include <openssl/evp.h>
#include <stdio.h>

json_t *str_to_json(struct str text)
{
    if (utf8_valid(text))
        return json_stringn_nocheck(text.len > 0 ? text.ptr : "", text.len);
    struct buf clean = {0};

    while (text.len > 0) {
        uint32_t code_point = utf8_take(&text);

        utf8_put(&clean, code_point >= 0xD800 && code_point <= 0xDFFF ? UTF_REPLACEMENT : code_point);
    }
    json_t *json = json_stringn_nocheck(clean.data, clean.len);

    buf_free(&clean);
    return json;
}

json_t *props_to_json(struct props props)
{
    json_t *object = json_object();

    for (size_t i = 0; i < props.count; i++) {
        json_t *name = str_to_json(props.items[i].name);

        if (json_object_getn(object, json_string_value(name), json_string_length(name)) == NULL)
            json_object_setn_new_nocheck(object, json_string_value(name), json_string_length(name),
                                         value_to_json(&props.items[i].value));
        json_decref(name);
    }
    return object;
}

static json_t *values_to_json(struct values values)
{
    json_t *array = json_array();

    for (size_t i = 0; i < values.count; i++)
        json_array_append_new(array, value_to_json(&values.items[i]));
    return array;
}

static json_t *formatted_to_json(const struct value *value)
{
    struct buf text = {0};

    value_format(&text, value);
    json_t *json = str_to_json(buf_str(&text));

    buf_free(&text);
    return json;
}

json_t *value_to_json(const struct value *value)
{
    switch (value->type) {
    case VALUE_NULL:
        return json_null();
    case VALUE_BOOL:
        return json_boolean(value->integer);
    case VALUE_ULONG:
        return value->integer >= 0 ? json_integer(value->integer) : formatted_to_json(value);
    case VALUE_FLOAT:
    case VALUE_DOUBLE:
        return isfinite(value->real) ? json_real(value->real) : formatted_to_json(value);
    case VALUE_STRING:
    case VALUE_SYMBOL:
        return str_to_json(value->bytes);
    case VALUE_CHAR:
    case VALUE_BYTES:
    case VALUE_UUID:
        return formatted_to_json(value);
    case VALUE_LIST:
        return values_to_json(value->list);
    case VALUE_MAP:
        return props_to_json(value->map);
    default:
        return json_integer(value->integer);
    }
}

static int append_json(const char *text, size_t length, void *buf)
{
    buf_put(buf, text, length);
    return 0;
}

void buf_put_json(struct buf *buf, const json_t *json)
{
    json_dump_callback(json, append_json, buf, JSON_COMPACT | JSON_ENCODE_ANY);
}

static void put_value_json(struct buf *buf, const struct value *value)
{
    json_t *json = value_to_json(value);

    buf_put_json(buf, json);
    json_decref(json);
}

/* The shortest digits that read back as the same number, with Java's ".0", "NaN" and "Infinity". */
static void put_real(struct buf *buf, double real, bool single)
{
    char text[64];

    if (!isfinite(real)) {
        buf_put_str(buf, isnan(real) ? STR("NaN") : real < 0 ? STR("-Infinity") : STR("Infinity"));
        return;
    }
    for (int digits = single ? 6 : 15; digits <= 17; digits++) {
        snprintf(text, sizeof(text), "%.*g", digits, real);
        if (single ? strtof(text, NULL) == (float)real : strtod(text, NULL) == real)
            break;
    }
    buf_printf(buf, "%s%s", text, strpbrk(text, ".e") == NULL ? ".0" : "");
}

static void put_base64(struct buf *buf, struct str bytes)
{
    unsigned char *room = (unsigned char *)buf_reserve(buf, bytes.len / 3 * 4 + 5);

    buf->len += (size_t)EVP_EncodeBlock(room, (const unsigned char *)bytes.ptr, (int)bytes.len);
}

void value_format(struct buf *buf, const struct value *value)
{
    char uuid[UUID_TEXT_SIZE];

    switch (value->type) {
    case VALUE_NULL:
        break;
    case VALUE_BOOL:
        buf_put_str(buf, value->integer != 0 ? STR("true") : STR("false"));
        break;
    case VALUE_ULONG:
        buf_printf(buf, "%" PRIu64, (uint64_t)value->integer);
        break;
    case VALUE_CHAR:
        utf8_put(buf, (uint64_t)value->integer <= 0x10FFFF ? (uint32_t)value->integer : UTF_REPLACEMENT);
        break;
    case VALUE_FLOAT:
    case VALUE_DOUBLE:
        put_real(buf, value->real, value->type == VALUE_FLOAT);
        break;
    case VALUE_STRING:
    case VALUE_SYMBOL:
        buf_put_str(buf, value->bytes);
        break;
    case VALUE_BYTES:
        put_base64(buf, value->bytes);
        break;
    case VALUE_UUID:
        buf_put_str(buf, uuid_format(value->bytes.ptr, uuid));
        break;
    case VALUE_LIST:
    case VALUE_MAP:
        put_value_json(buf, value);
        break;
    default:
        buf_put_decimal(buf, value->integer);
    }
}

struct str content_body_bytes(const struct content *content, struct buf *scratch)
{
    if (content->body_kind == BODY_NONE)
        return STR("");
    if (body_is_plain(content->body_kind))
        return content->body.bytes;
    size_t start = scratch->len;

    put_value_json(scratch, &content->body);
    return str_skip(buf_str(scratch), start);
}
