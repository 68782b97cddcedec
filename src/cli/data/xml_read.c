/* libxml2's push parser, behind a filter that mends two things on the way in. Artemis writes line ends and
 * control characters into attributes as they are, which XML would turn into spaces or forbids. And libxml2
 * holds a CDATA section whole, while it streams plain text, so the filter drops the marks around Base64. */
#include "base/utf.h"
#include "cli/data/xml.h"

#include <errno.h>
#include <libxml/parser.h>
#include <stdio.h>
#include <xxhash.h>

#define CHUNK_BYTES (64 * KIB)
#define ATTRIBUTES_MAX 64

enum place {
    IN_TEXT,
    IN_OPENING, /* of what may be a CDATA section */
    IN_TAG,
    IN_VALUE,
    IN_CDATA,
};

struct mender {
    enum place place;
    size_t matched; /* bytes of a CDATA mark that are held back */
    char quote;
    size_t line_ends; /* of the current value, put after it so that lines keep their numbers */
};

struct reading {
    const char *path;
    xmlParserCtxt *parser;
    const struct xml_ops *ops;
    void *context;
    struct error *error;
    bool failed;
    bool at_end;
    size_t depth;
};

static void mend_opening(struct mender *mender, struct buf *out, char c)
{
    static const char mark[] = "<![CDATA[";

    if (c != mark[mender->matched]) {
        buf_put(out, mark, mender->matched);
        buf_put_u8(out, (uint8_t)c);
        mender->place = mender->matched == 1 && c != '?' ? IN_TAG : IN_TEXT;
    } else if (++mender->matched == strlen(mark)) {
        mender->place = IN_CDATA;
        mender->matched = 0;
    }
}

static void mend_cdata(struct mender *mender, struct buf *out, char c)
{
    static const char mark[] = "]]>";

    if (c != mark[mender->matched]) {
        buf_put(out, mark, mender->matched);
        buf_put_u8(out, c == '<' || c == '&' ? '?' : (uint8_t)c);
        mender->matched = 0;
    } else if (++mender->matched == strlen(mark)) {
        mender->place = IN_TEXT;
    }
}

static void mend_value(struct mender *mender, struct buf *out, char c)
{
    if ((uint8_t)c < ' ') {
        buf_printf(out, "&#%d;", XML_CONTROLS + c);
        mender->line_ends += c == '\n';
        return;
    }
    buf_put_u8(out, (uint8_t)c);
    if (c != mender->quote)
        return;
    for (; mender->line_ends > 0; mender->line_ends--)
        buf_put_u8(out, '\n');
    mender->place = IN_TAG;
}

static void mend(struct mender *mender, struct buf *out, char c)
{
    if (mender->place == IN_CDATA) {
        mend_cdata(mender, out, c);
    } else if (mender->place == IN_VALUE) {
        mend_value(mender, out, c);
    } else if (mender->place == IN_OPENING) {
        mend_opening(mender, out, c);
    } else if (mender->place == IN_TEXT && c == '<') {
        *mender = (struct mender){.place = IN_OPENING, .matched = 1};
    } else {
        buf_put_u8(out, (uint8_t)c);
        if (mender->place == IN_TAG && (c == '"' || c == '\''))
            *mender = (struct mender){.place = IN_VALUE, .quote = c};
        else if (c == '>')
            mender->place = IN_TEXT;
    }
}

static void check(struct reading *reading, bool ok)
{
    if (ok)
        return;
    reading->failed = true;
    error_wrap(reading->error, "%s:%d", reading->path, xmlSAX2GetLineNumber(reading->parser));
    xmlStopParser(reading->parser);
}

/* With entities left alone, libxml2 hands over an ampersand as a reference. */
static struct str restore(struct arena *arena, struct str text)
{
    char *copy = arena_alloc(arena, text.len + 1);
    size_t length = 0;

    while (text.len > 0) {
        struct str before = text;
        uint32_t code_point = utf8_take(&text);

        if (code_point >= XML_CONTROLS && code_point < XML_CONTROLS + ' ') {
            copy[length++] = (char)(code_point - XML_CONTROLS);
            continue;
        }
        memcpy(copy + length, before.ptr, before.len - text.len);
        length += before.len - text.len;
        if (code_point == '&' && str_starts(text, STR("#38;")))
            text = str_skip(text, strlen("#38;"));
    }
    return str_make(copy, length);
}

static void on_open(void *context, const xmlChar *name, const xmlChar *prefix, const xmlChar *uri,
                    int namespace_count, const xmlChar **namespaces, int count, int defaulted,
                    const xmlChar **attributes)
{
    struct reading *reading = context;
    struct property items[ATTRIBUTES_MAX];
    struct props given = {items, (size_t)MIN(count, ATTRIBUTES_MAX)};
    struct arena arena = {0};

    (void)prefix, (void)uri, (void)namespace_count, (void)namespaces, (void)defaulted;
    for (size_t i = 0; i < given.count; i++, attributes += 5) {
        struct str text = str_make(attributes[3], (size_t)(attributes[4] - attributes[3]));

        items[i] =
            (struct property){str_from((const char *)attributes[0]), value_string(restore(&arena, text))};
    }
    reading->depth++;
    if (!reading->failed)
        check(reading,
              reading->ops->open(reading->context, str_from((const char *)name), given, reading->error));
    arena_free(&arena);
}

static void on_close(void *context, const xmlChar *name, const xmlChar *prefix, const xmlChar *uri)
{
    struct reading *reading = context;

    (void)name, (void)prefix, (void)uri;
    reading->depth--;
    if (!reading->failed)
        check(reading, reading->ops->close(reading->context, reading->error));
}

static void on_text(void *context, const xmlChar *text, int length)
{
    struct reading *reading = context;

    if (!reading->failed)
        check(reading, reading->ops->text(reading->context, str_make(text, (size_t)length), reading->error));
}

static void on_doctype(void *context, const xmlChar *name, const xmlChar *public_id, const xmlChar *system_id)
{
    struct reading *reading = context;

    (void)name, (void)public_id, (void)system_id;
    check(reading, error_set(reading->error, ERROR_UNSUPPORTED, "an export has no DOCTYPE"));
}

/* The argument is const in newer versions of libxml2, hence the cast where it is installed. */
static void on_error(void *context, const xmlError *problem)
{
    struct reading *reading = context;

    if (reading->failed || problem->level < XML_ERR_ERROR)
        return;
    reading->failed = true;
    if (reading->at_end && reading->depth > 0)
        error_set(reading->error, ERROR_INVALID, "the file is cut short");
    else if (problem->code == XML_ERR_DOCUMENT_EMPTY ||
             (reading->at_end && problem->code == XML_ERR_DOCUMENT_END))
        error_set(reading->error, ERROR_INVALID, "the file does not start with XML; write it with --output");
    else
        error_set(reading->error, ERROR_INVALID, "%.*s", STR_ARG(str_trim(str_from(problem->message))));
    error_wrap(reading->error, "%s:%d", reading->path, problem->line);
}

static void feed(struct reading *reading, FILE *file, XXH3_state_t *hash)
{
    struct mender mender = {0};
    struct buf mended = {0};
    char *chunk = xmalloc(CHUNK_BYTES);

    for (size_t count; !reading->failed && (count = fread(chunk, 1, CHUNK_BYTES, file)) > 0;) {
        xmlCharEncoding encoding = xmlDetectCharEncoding((const unsigned char *)chunk, (int)count);

        if (mended.data == NULL &&
            (encoding == XML_CHAR_ENCODING_UTF16LE || encoding == XML_CHAR_ENCODING_UTF16BE)) {
            check(reading,
                  error_set(reading->error, ERROR_UNSUPPORTED,
                            "the file is UTF-16, as PowerShell's > makes it; write it with --output"));
            break;
        }
        XXH3_64bits_update(hash, chunk, count);
        mended.len = 0;
        for (size_t i = 0; i < count; i++)
            mend(&mender, &mended, chunk[i]);
        xmlParseChunk(reading->parser, mended.data, (int)mended.len, 0);
    }
    if (!reading->failed && ferror(file))
        check(reading, error_set(reading->error, ERROR_IO, "%s", strerror(errno)));
    reading->at_end = true;
    if (!reading->failed)
        xmlParseChunk(reading->parser, NULL, 0, 1);
    buf_free(&mended);
    free(chunk);
}

bool xml_read(const char *path, const struct xml_ops *ops, void *context, uint64_t *digest_r,
              struct error *error)
{
    xmlSAXHandler handler = {.initialized = XML_SAX2_MAGIC,
                             .startElementNs = on_open,
                             .endElementNs = on_close,
                             .characters = on_text,
                             .internalSubset = on_doctype,
                             .serror = (xmlStructuredErrorFunc)on_error};
    struct reading reading = {.path = path, .ops = ops, .context = context, .error = error};
    FILE *file = fopen(path, "rbe");

    if (file == NULL)
        return error_set(error, ERROR_IO, "cannot open %s: %s", path, strerror(errno));

    XXH3_state_t *hash = XXH3_createState();

    reading.parser = xmlCreatePushParserCtxt(&handler, &reading, NULL, 0, path);
    ASSERT(hash != NULL && reading.parser != NULL);
    xmlCtxtUseOptions(reading.parser, XML_PARSE_NONET);
    XXH3_64bits_reset(hash);
    feed(&reading, file, hash);
    *digest_r = XXH3_64bits_digest(hash);
    XXH3_freeState(hash);
    xmlFreeParserCtxt(reading.parser);
    (void)fclose(file);
    return !reading.failed;
}
