/* A message's attempts as text: a line each, with time, outcome, protocol, consumer and reason between tabs.
 */
#include "base/clock.h"
#include "base/utf.h"
#include "broker/internal.h"

#define HISTORY_LINES_MAX 16
#define REASON_BYTES_MAX 512

static size_t count_lines(struct str history)
{
    size_t count = 0;

    for (const char *end; history.len > 0 && (end = memchr(history.ptr, '\n', history.len)) != NULL; count++)
        history = str_skip(history, (size_t)(end - history.ptr) + 1);
    return count;
}

/* The first line stays, since the first failure often tells the most. */
static void trim(struct buf *history, size_t lines_max)
{
    size_t lines = count_lines(buf_str(history));
    struct str first, line, rest;

    if (lines <= lines_max)
        return;
    str_cut(buf_str(history), STR("\n"), &first, &rest);
    for (; lines > lines_max; lines--)
        str_cut(rest, STR("\n"), &line, &rest);
    memmove(history->data + first.len + 1, rest.ptr, rest.len);
    history->len = first.len + 1 + rest.len;
}

static void put_attempt(struct buf *buf, const struct attempt *attempt, int64_t wall_ms)
{
    char time[TIME_TEXT_SIZE];

    buf_put_str(buf, time_format(wall_ms, time));
    buf_put_u8(buf, '\t');
    buf_put_str(buf, str_from(attempt->outcome));
    buf_put_u8(buf, '\t');
    buf_put_str(buf, str_from(attempt->protocol));
    buf_put_u8(buf, '\t');
    utf8_put_printable(buf, attempt->consumer);
    buf_put_u8(buf, '\t');
    utf8_put_printable(buf, str_shorten(attempt->reason, REASON_BYTES_MAX));
    buf_put_u8(buf, '\n');
}

struct str history_join(struct broker *broker, struct str earlier, struct str later,
                        const struct attempt *attempt)
{
    struct buf *history = &broker->history;

    history->len = 0;
    buf_put_str(history, earlier);
    buf_put_str(history, later);
    trim(history, HISTORY_LINES_MAX - (attempt != NULL));
    if (attempt != NULL)
        put_attempt(history, attempt, broker->runtime->wall_ms);
    return buf_str(history);
}

void entry_add_history(struct broker *broker, struct entry *entry, const struct attempt *attempt)
{
    struct overlay overlay = entry->message->overlay;

    overlay.history = history_join(broker, STR(""), overlay.history, attempt);
    entry_set_message(broker, entry, message_derive(entry->message, &entry->message->headers, &overlay));
}

/* What follows the last separator, or all of it. */
static struct str after_last(struct str text, char separator)
{
    const char *at = text.len > 0 ? memrchr(text.ptr, separator, text.len) : NULL;

    return at != NULL ? str_skip(text, (size_t)(at - text.ptr) + 1) : text;
}

struct str history_last_reason(struct str history)
{
    while (history.len > 0) {
        history.len -= history.ptr[history.len - 1] == '\n';
        struct str line = after_last(history, '\n');
        const char *tab = memchr(line.ptr, '\t', line.len);

        history.len -= line.len;
        if (tab == NULL)
            continue;
        line = str_make(tab, line.len - (size_t)(tab - line.ptr));
        /* What came before a replay was the reason for an earlier death. */
        if (str_starts(line, STR("\treplay\t")))
            break;
        if (line.ptr[line.len - 1] != '\t' && !str_starts(line, STR("\tdivert\t")))
            return after_last(line, '\t');
    }
    return STR("");
}
