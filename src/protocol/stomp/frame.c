#include "protocol/stomp/frame.h"

#include "base/map.h"
#include "base/utf.h"

/* Up to this many headers, repeats are found faster without a table. */
#define FEW_HEADERS 24

static bool ends_blank_line(struct str bytes, size_t newline)
{
    size_t start = newline > 0 && bytes.ptr[newline - 1] == '\r' ? newline - 1 : newline;

    return start > 0 && bytes.ptr[start - 1] == '\n';
}

bool stomp_head_find(struct str bytes, size_t *scanned, size_t *length_r, struct error *error)
{
    size_t limit = MIN(bytes.len, STOMP_HEAD_MAX);
    size_t at = *scanned;

    *length_r = 0;
    while (at < limit && *length_r == 0) {
        const char *newline = memchr(bytes.ptr + at, '\n', limit - at);

        at = newline != NULL ? (size_t)(newline - bytes.ptr) + 1 : limit;
        if (newline != NULL && ends_blank_line(bytes, at - 1))
            *length_r = at;
    }
    if (memchr(bytes.ptr + *scanned, '\0', at - *scanned) != NULL)
        return error_set(error, ERROR_INVALID,
                         "the frame ends before the blank line that follows its headers");
    if (*length_r == 0 && at == STOMP_HEAD_MAX)
        return error_set(error, ERROR_LIMIT, "a frame's headers may take at most %zu bytes", STOMP_HEAD_MAX);
    *scanned = *length_r > 0 ? 0 : at;
    return true;
}

static struct str take_line(struct str *text)
{
    const char *newline = memchr(text->ptr, '\n', text->len);
    struct str line = str_make(text->ptr, newline != NULL ? (size_t)(newline - text->ptr) : text->len);

    *text = str_skip(*text, line.len + 1);
    if (line.len > 0 && line.ptr[line.len - 1] == '\r')
        line.len--;
    return line;
}

/* The character that `code` stands for after a backslash, or NUL. */
static char escaped_character(char code)
{
    switch (code) {
    case 'n':
        return '\n';
    case 'r':
        return '\r';
    case 'c':
        return ':';
    case '\\':
        return '\\';
    default:
        return '\0';
    }
}

static bool unescape(struct str *text, struct arena *arena)
{
    if (memchr(text->ptr, '\\', text->len) == NULL)
        return true;

    char *plain = arena_alloc(arena, text->len);
    size_t length = 0;

    for (size_t i = 0; i < text->len; i++) {
        char c = text->ptr[i];

        if (c == '\\' && (++i == text->len || (c = escaped_character(text->ptr[i])) == '\0'))
            return false;
        plain[length++] = c;
    }
    *text = str_make(plain, length);
    return true;
}

/* `seen` holds the names beyond the first few. */
static void add_header(struct stomp_frame *frame, struct map *seen, struct str name, struct str value)
{
    for (size_t i = 0; i < MIN(frame->count, FEW_HEADERS); i++) {
        if (str_eq(frame->headers[i].name, name))
            return;
    }
    if (frame->count >= FEW_HEADERS) {
        if (map_get(seen, name) != NULL)
            return;
        map_put(seen, name, frame);
    }
    frame->headers = array_grow(frame->headers, &frame->capacity, frame->count + 1, sizeof(*frame->headers));
    frame->headers[frame->count++] = (struct property){name, value_string(value)};
}

static bool parse_header(struct stomp_frame *frame, struct map *seen, struct str line,
                         enum stomp_version version, struct error *error)
{
    const char *colon = memchr(line.ptr, ':', line.len);

    if (colon == NULL || colon == line.ptr)
        return error_set(error, ERROR_INVALID, "the header line \"%.*s\" is not name:value",
                         STR_ARG(str_shorten(line, 100)));
    if (frame->count == STOMP_HEADERS_MAX)
        return error_set(error, ERROR_LIMIT, "a frame may have at most %d headers", STOMP_HEADERS_MAX);

    struct str name = str_make(line.ptr, (size_t)(colon - line.ptr));
    struct str value = str_make(colon + 1, line.len - name.len - 1);

    if (version == STOMP_1_0) {
        /* The examples of 1.0 put a space after the colon, and its clients followed them. */
        while (value.len > 0 && value.ptr[0] == ' ')
            value = str_make(value.ptr + 1, value.len - 1);
    } else if (!unescape(&name, &frame->unescaped) || !unescape(&value, &frame->unescaped)) {
        return error_set(error, ERROR_INVALID,
                         "the header %.*s has a backslash without n, r, c or \\ after it",
                         STR_ARG(str_shorten(name, 100)));
    }
    add_header(frame, seen, name, value);
    return true;
}

bool stomp_head_parse(struct stomp_frame *frame, struct str head, enum stomp_version version,
                      struct error *error)
{
    struct map seen = {0};
    bool ok = true;

    stomp_frame_clear(frame);
    if (!utf8_valid(head))
        return error_set(error, ERROR_INVALID, "the frame's headers are not UTF-8");
    frame->command = take_line(&head);
    for (struct str line = take_line(&head); ok && line.len > 0; line = take_line(&head))
        ok = parse_header(frame, &seen, line, version, error);
    map_free(&seen);
    return ok;
}

void stomp_frame_clear(struct stomp_frame *frame)
{
    arena_free(&frame->unescaped);
    frame->command = STR("");
    frame->count = 0;
}

void stomp_frame_free(struct stomp_frame *frame)
{
    arena_free(&frame->unescaped);
    free(frame->headers);
    *frame = (struct stomp_frame){0};
}

bool stomp_header_required(const struct stomp_frame *frame, struct str name, struct str *value_r,
                           struct error *error)
{
    *value_r = stomp_header(frame, name);
    return value_r->len > 0 || error_set(error, ERROR_INVALID, "%.*s needs the header %.*s",
                                         STR_ARG(frame->command), STR_ARG(name));
}

bool stomp_header_int(const struct stomp_frame *frame, struct str name, int64_t least, int64_t *value,
                      struct error *error)
{
    struct str text = stomp_header(frame, name);

    if (text.ptr == NULL || (str_to_int(str_trim(text), value) && *value >= least))
        return true;
    return error_set(error, ERROR_INVALID,
                     "the header %.*s must be a whole number from %lld up, not \"%.*s\"", STR_ARG(name),
                     (long long)least, STR_ARG(str_shorten(text, 100)));
}

bool stomp_header_bool(const struct stomp_frame *frame, struct str name, bool fallback)
{
    struct str text = stomp_header(frame, name);

    return text.ptr != NULL ? str_is_nocase(text, "true") : fallback;
}

/* What to write in place of `c`, or NULL. 1.0 has no escapes, but a break must not start a new header. */
static const char *replacement(char c, enum stomp_version version, bool is_name)
{
    switch (c) {
    case '\0':
        return "\xEF\xBF\xBD";
    case '\n':
        return "\\n";
    case '\r':
        return version == STOMP_1_2 ? "\\r" : " ";
    case ':':
        return version > STOMP_1_0 || is_name ? "\\c" : NULL;
    case '\\':
        return version > STOMP_1_0 ? "\\\\" : NULL;
    default:
        return NULL;
    }
}

void stomp_put_text(struct buf *out, enum stomp_version version, struct str text, bool is_name)
{
    while (text.len > 0) {
        const char *instead = NULL;
        size_t plain = 0;

        while (plain < text.len && (unsigned char)text.ptr[plain] < 0x80 &&
               (instead = replacement(text.ptr[plain], version, is_name)) == NULL)
            plain++;
        buf_put(out, text.ptr, plain);
        text = str_skip(text, instead != NULL ? plain + 1 : plain);
        if (instead != NULL) {
            buf_put_str(out, str_from(instead));
        } else if (text.len > 0) {
            /* Clients give up on a frame whose headers are not UTF-8. */
            uint32_t code_point = utf8_take(&text);

            utf8_put(out, code_point >= 0xD800 && code_point <= 0xDFFF ? UTF_REPLACEMENT : code_point);
        }
    }
}

void stomp_put_header(struct buf *out, enum stomp_version version, struct str name, struct str value)
{
    stomp_put_text(out, version, name, true);
    buf_put_u8(out, ':');
    stomp_put_text(out, version, value, false);
    buf_put_u8(out, '\n');
}
