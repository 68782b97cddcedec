#include "config/properties.h"

#include "base/utf.h"

#include <ctype.h>

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\f';
}

static struct str skip_blanks(struct str text)
{
    while (text.len > 0 && is_blank(text.ptr[0]))
        text = str_skip(text, 1);
    return text;
}

static struct str take_line(struct str *text, int *number)
{
    struct str line = str_make(text->ptr, 0);

    while (line.len < text->len && line.ptr[line.len] != '\n' && line.ptr[line.len] != '\r')
        line.len++;
    *text = str_skip(*text, line.len);
    *text = str_skip(*text, str_starts(*text, STR("\r\n")) ? 2 : 1);
    ++*number;
    return skip_blanks(line);
}

static bool is_continued(struct str line)
{
    size_t backslashes = 0;

    while (backslashes < line.len && line.ptr[line.len - 1 - backslashes] == '\\')
        backslashes++;
    return backslashes % 2 == 1;
}

/* Takes a \uXXXX. */
static bool take_unit(struct str *text, uint32_t *unit_r)
{
    char digits[5] = {0};

    if (text->len < 6 || !str_starts(*text, STR("\\u")))
        return false;
    for (size_t i = 0; i < 4; i++) {
        digits[i] = text->ptr[2 + i];
        if (!isxdigit((unsigned char)digits[i]))
            return false;
    }
    *unit_r = (uint32_t)strtoul(digits, NULL, 16);
    *text = str_skip(*text, 6);
    return true;
}

static void take_character(struct str *text, struct buf *out)
{
    static const char letters[] = "tnrf";
    uint32_t unit;

    if (take_unit(text, &unit)) {
        struct str rest = *text;
        uint32_t low;

        if (utf16_is_high(unit) && take_unit(&rest, &low) && utf16_is_low(low)) {
            unit = utf16_join(unit, low);
            *text = rest;
        }
        utf8_put(out, unit);
    } else if (text->ptr[0] == '\\' && text->len > 1) {
        const char *letter = memchr(letters, text->ptr[1], sizeof(letters) - 1);

        buf_put(out, letter != NULL ? &"\t\n\r\f"[letter - letters] : text->ptr + 1, 1);
        *text = str_skip(*text, 2);
    } else {
        buf_put(out, text->ptr, 1);
        *text = str_skip(*text, 1);
    }
}

static void parse_entry(struct str entry, int line, property_handler *handle, void *context)
{
    struct buf out = {0};

    buf_reserve(&out, entry.len + 1);
    while (entry.len > 0 && !is_blank(entry.ptr[0]) && entry.ptr[0] != '=' && entry.ptr[0] != ':')
        take_character(&entry, &out);
    size_t key_length = out.len;

    entry = skip_blanks(entry);
    if (str_starts(entry, STR("=")) || str_starts(entry, STR(":")))
        entry = skip_blanks(str_skip(entry, 1));
    while (entry.len > 0)
        take_character(&entry, &out);
    handle(context, str_make(out.data, key_length), str_skip(buf_str(&out), key_length), line);
    buf_free(&out);
}

void properties_parse(struct str text, property_handler *handle, void *context)
{
    struct buf entry = {0};
    int number = 0;

    if (str_starts(text, STR("\xEF\xBB\xBF")))
        text = str_skip(text, 3);
    while (text.len > 0) {
        struct str line = take_line(&text, &number);
        int first = number;

        if (line.len == 0 || line.ptr[0] == '#' || line.ptr[0] == '!')
            continue;
        entry.len = 0;
        for (; is_continued(line); line = take_line(&text, &number))
            buf_put(&entry, line.ptr, line.len - 1);
        buf_put_str(&entry, line);
        parse_entry(buf_str(&entry), first, handle, context);
    }
    buf_free(&entry);
}
