#include "base/utf.h"
#include "cli/data/xml.h"
#include "protocol/core/codec.h"

#include <math.h>
#include <openssl/evp.h>

static const char *const message_types[] = {
    [CORE_TYPE_PLAIN] = "default", [CORE_TYPE_OBJECT] = "object", [CORE_TYPE_TEXT] = "text",
    [CORE_TYPE_BYTES] = "bytes",   [CORE_TYPE_MAP] = "map",       [CORE_TYPE_STREAM] = "stream",
};

/* The first row of a type gives the name that is written. */
static const struct {
    const char *name;
    enum value_type type;
    int64_t most;
} value_types[] = {
    {"simple-string", VALUE_STRING, 0},
    {"string", VALUE_STRING, 0},
    {"bytes", VALUE_BYTES, 0},
    {"boolean", VALUE_BOOL, 0},
    {"byte", VALUE_BYTE, INT8_MAX},
    {"short", VALUE_SHORT, INT16_MAX},
    {"integer", VALUE_INT, INT32_MAX},
    {"long", VALUE_LONG, INT64_MAX},
    {"float", VALUE_FLOAT, 0},
    {"double", VALUE_DOUBLE, 0},
    {"", VALUE_CHAR, 0},
};

const char *xml_type_name(uint8_t type)
{
    return type < COUNT_OF(message_types) && message_types[type] != NULL ? message_types[type] : "default";
}

bool xml_parse_type(struct str name, uint8_t *type_r)
{
    for (*type_r = 0; *type_r < COUNT_OF(message_types); (*type_r)++) {
        if (name.len == 0 || str_is_nocase(name, xml_type_name(*type_r)))
            return true;
    }
    return false;
}

bool xml_put_attribute(struct buf *out, const char *name, struct str text)
{
    bool exact = utf8_valid(text);

    buf_put_u8(out, ' ');
    buf_put_str(out, str_from(name));
    buf_put_str(out, STR("=\""));
    while (text.len > 0) {
        uint32_t c = utf8_take(&text);

        if (c == '\t' || c == '\n' || c == '\r' || c == '"' || c == '&' || c == '<' || c == '>') {
            buf_printf(out, "&#%u;", c);
        } else if (c < ' ' || (c >= 0xD800 && c <= 0xDFFF) || c == 0xFFFE || c == 0xFFFF) {
            utf8_put(out, c < ' ' ? XML_CONTROLS + c : UTF_REPLACEMENT);
            exact = false;
        } else {
            utf8_put(out, c);
        }
    }
    buf_put_u8(out, '"');
    return exact;
}

static int base64_digit(char c)
{
    if (c >= 'A' && c <= 'Z')
        return c - 'A';
    if (c >= 'a' && c <= 'z')
        return c - 'a' + 26;
    if (c >= '0' && c <= '9')
        return c - '0' + 52;
    if (c == '-' || c == '+')
        return 62;
    return c == '_' || c == '/' ? 63 : -1;
}

bool base64_decode(struct base64_decoder *decoder, struct buf *out, struct str text)
{
    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i];
        int digit = base64_digit(c);

        if (c == ' ' || c == '\n' || c == '\r' || c == '\t')
            continue;
        if (c == '=' ? decoder->count < 2 : digit < 0 || decoder->padding > 0)
            return false;
        decoder->padding += c == '=';
        decoder->bits = decoder->bits << 6 | (uint32_t)MAX(digit, 0);
        if (++decoder->count == 4) {
            buf_put_u32(out, decoder->bits << 8);
            out->len -= 1 + decoder->padding;
            *decoder = (struct base64_decoder){0};
        }
    }
    return true;
}

void base64_encode(struct buf *out, struct str bytes)
{
    char *text = buf_reserve(out, (bytes.len + 2) / 3 * 4 + 1);
    size_t length = (size_t)EVP_EncodeBlock((uint8_t *)text, (const uint8_t *)bytes.ptr, (int)bytes.len);

    for (size_t i = 0; i < length; i++) {
        if (text[i] == '+' || text[i] == '/')
            text[i] = text[i] == '+' ? '-' : '_';
    }
    out->len += length;
}

static bool parse_bytes(struct str text, struct arena *arena, struct str *bytes_r)
{
    struct base64_decoder decoder = {0};
    struct buf bytes = {0};
    bool ok = base64_decode(&decoder, &bytes, text) && decoder.count == 0;

    *bytes_r = arena_str(arena, buf_str(&bytes));
    buf_free(&bytes);
    return ok;
}

static bool parse_real(struct str text, struct arena *arena, struct value *value)
{
    const char *start = arena_str(arena, text).ptr;
    char *end;

    value->real = value->type == VALUE_FLOAT ? strtof(start, &end) : strtod(start, &end);
    return text.len > 0 && end == start + text.len;
}

static bool parse_value(struct str text, int64_t most, struct arena *arena, struct value *value)
{
    switch (value->type) {
    case VALUE_STRING:
        value->bytes = arena_str(arena, text);
        return true;
    case VALUE_BYTES:
        return parse_bytes(text, arena, &value->bytes);
    case VALUE_BOOL:
        value->integer = str_is_nocase(text, "true");
        return value->integer != 0 || str_is_nocase(text, "false");
    case VALUE_FLOAT:
    case VALUE_DOUBLE:
        return parse_real(text, arena, value);
    case VALUE_CHAR:
        if (text.len == 0)
            return false;
        value->integer = utf8_take(&text);
        return text.len == 0;
    default:
        return str_to_int(text, &value->integer) && value->integer <= most && value->integer >= -most - 1;
    }
}

bool xml_parse_value(struct str type, struct str text, struct arena *arena, struct value *value_r,
                     struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(value_types); i++) {
        if (!str_is(type, value_types[i].name))
            continue;
        *value_r = (struct value){.type = str_is(text, XML_NULL) ? VALUE_NULL : value_types[i].type};
        return value_r->type == VALUE_NULL || parse_value(text, value_types[i].most, arena, value_r) ||
               error_set(error, ERROR_INVALID, "'%.*s' is no %s", STR_ARG(str_shorten(text, 100)),
                         type.len > 0 ? value_types[i].name : "single character, and has no type");
    }
    return error_set(error, ERROR_INVALID, "there is no type '%.*s'", STR_ARG(str_shorten(type, 100)));
}

/* As Java reads them. */
static void put_real(struct buf *out, const struct value *value)
{
    if (isnan(value->real))
        buf_put_str(out, STR("NaN"));
    else if (isinf(value->real))
        buf_put_str(out, value->real < 0 ? STR("-Infinity") : STR("Infinity"));
    else
        buf_printf(out, "%.*g", value->type == VALUE_FLOAT ? 9 : 17, value->real);
}

const char *xml_format_value(struct buf *out, const struct value *value)
{
    /* Artemis drops a property that has no type, so a character goes as text. */
    enum value_type type = value->type == VALUE_CHAR ? VALUE_STRING : value->type;
    size_t row = 0;

    if (type == VALUE_NULL) {
        buf_put_str(out, STR(XML_NULL));
        type = VALUE_BYTES;
    } else if (type == VALUE_BYTES) {
        base64_encode(out, value->bytes);
    } else if (type == VALUE_FLOAT || type == VALUE_DOUBLE) {
        put_real(out, value);
    } else {
        value_format(out, value);
    }
    while (value_types[row].type != type)
        row++;
    return value_types[row].name;
}
