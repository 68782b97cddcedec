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
static void put_bounded(struct buf *buf, struct str history, size_t lines_max)
{
    size_t lines = count_lines(history);
    struct str line;

    if (lines > lines_max) {
        str_cut(history, STR("\n"), &line, &history);
        buf_put(buf, line.ptr, line.len + 1);
        for (; lines > lines_max; lines--)
            str_cut(history, STR("\n"), &line, &history);
    }
    buf_put_str(buf, history);
}

void history_put(struct buf *buf, struct str history, const struct attempt *attempt, int64_t wall_ms)
{
    char time[TIME_TEXT_SIZE];

    put_bounded(buf, history, HISTORY_LINES_MAX - (attempt != NULL));
    if (attempt == NULL)
        return;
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

void entry_add_history(struct broker *broker, struct entry *entry, const struct attempt *attempt)
{
    struct overlay overlay = entry->message->overlay;
    struct buf history = {0};

    buf_reserve(&history, overlay.history.len + 256);
    history_put(&history, overlay.history, attempt, broker->runtime->wall_ms);
    overlay.history = buf_str(&history);
    entry_set_message(broker, entry, message_derive(entry->message, &entry->message->headers, &overlay));
    buf_free(&history);
}

struct str history_last_reason(struct str history)
{
    struct str reason = STR("");

    for (struct str line; history.len > 0;) {
        struct str fields[4];

        str_cut(history, STR("\n"), &line, &history);
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            str_cut(line, STR("\t"), &fields[i], &line);
        /* What came before a replay was the reason for an earlier death. */
        if (str_is(fields[1], "replay"))
            reason = STR("");
        else if (line.len > 0 && !str_is(fields[1], "divert"))
            reason = line;
    }
    return reason;
}
