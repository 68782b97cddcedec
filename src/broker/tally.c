/* Counts of a queue's dead letters by origin, cause and reason, so that the grouped view reads no message. */
#include "broker/internal.h"

#include <ctype.h>

#define TALLIES_MAX 1000
#define REASON_BYTES 80

/* Ids and counters make every reason unique, so a word of four or more with a digit in it becomes '#'. Short
 * numbers, such as HTTP statuses, stay. */
struct str tally_reason(struct str reason, struct buf *scratch)
{
    scratch->len = 0;
    for (size_t at = 0; at < reason.len && scratch->len <= REASON_BYTES;) {
        size_t end = at;
        bool has_digit = false;

        for (; end < reason.len && (isalnum((unsigned char)reason.ptr[end]) || reason.ptr[end] == '-'); end++)
            has_digit |= isdigit((unsigned char)reason.ptr[end]) != 0;
        end = MAX(end, at + 1);
        buf_put_str(scratch, has_digit && end - at >= 4 ? STR("#") : str_make(reason.ptr + at, end - at));
        at = end;
    }
    return str_shorten(buf_str(scratch), REASON_BYTES);
}

/* It lasts until the next call. */
static struct str key_of(struct broker *broker, const struct tally *tally)
{
    struct buf *buf = &broker->tally_key;

    buf->len = 0;
    buf_put_u8(buf, (uint8_t)tally->cause);
    buf_put_u32(buf, (uint32_t)tally->origin.len);
    buf_put_str(buf, tally->origin);
    buf_put_str(buf, tally->reason);
    return buf_str(buf);
}

void tally_define(struct queue *queue, size_t index, const struct tally *tally)
{
    struct tallies *tallies = &queue->tallies;

    if (index == tallies->count) {
        size_t capacity = tallies->capacity;

        tallies->items = array_grow(tallies->items, &capacity, index + 1, sizeof(*tallies->items));
        tallies->keys = array_grow(tallies->keys, &tallies->capacity, index + 1, sizeof(*tallies->keys));
        tallies->count++;
    } else {
        map_remove(&tallies->by_key, tallies->keys[index]);
        str_free(&tallies->keys[index]);
    }

    struct str owned = tallies->keys[index] = str_dup(key_of(queue->broker, tally));
    struct tally *item = &tallies->items[index];

    *item = *tally;
    item->reason = str_skip(owned, owned.len - tally->reason.len);
    item->origin = str_make(owned.ptr + owned.len - tally->reason.len - tally->origin.len, tally->origin.len);
    map_put(&tallies->by_key, owned, (void *)(uintptr_t)(index + 1)); /* NOLINT(performance-no-int-to-ptr) */
}

/* A place for a new group: an emptied one, a new one, or last of all the one for "other". */
static size_t free_index(const struct tallies *tallies)
{
    size_t limit = MIN(tallies->count, TALLIES_MAX);

    for (size_t i = 0; tallies->in_use < tallies->count && i < limit; i++) {
        if (tallies->items[i].count == 0)
            return i;
    }
    return limit;
}

static size_t index_for(struct queue *queue, struct tally *tally)
{
    struct tallies *tallies = &queue->tallies;
    size_t index = (uintptr_t)map_get(&tallies->by_key, key_of(queue->broker, tally));

    index = index > 0 ? index - 1 : free_index(tallies);
    if (index < tallies->count && tallies->items[index].count > 0)
        return index;
    if (index == TALLIES_MAX) {
        tally->origin = STR("");
        tally->reason = STR("other");
    }
    tally_define(queue, index, tally);
    journal_tally(queue, index);
    return index;
}

uint16_t tally_for(struct queue *queue, struct message *message)
{
    struct props added = message->overlay.properties;
    struct str cause = props_text(added, STR(PROPERTY_CAUSE));
    struct tally tally = {.first_ms = queue->broker->runtime->wall_ms,
                          .last_ms = queue->broker->runtime->wall_ms};
    bool unattended;

    while (tally.cause < CAUSE_COUNT && !str_is(cause, cause_name(tally.cause)))
        tally.cause++;
    /* One that is back in a queue it died in has gone round a retry loop of the application's own. */
    if (tally.cause == CAUSE_COUNT || letter_died_in(message, queue->spec.name, &unattended))
        return 0;
    tally.origin = props_text(added, STR(PROPERTY_ORIG_QUEUE));
    if (tally.origin.len == 0)
        tally.origin = props_text(added, STR(PROPERTY_ORIG_ADDRESS));
    tally.reason = tally_reason(props_text(added, STR(PROPERTY_REASON)), &queue->broker->tally_reason);

    size_t index = index_for(queue, &tally);

    queue->tallies.items[index].last_ms = tally.last_ms;
    return (uint16_t)(index + 1);
}

void tally_count(struct queue *queue, uint16_t tally, int sign)
{
    if (tally == 0 || tally > queue->tallies.count)
        return;

    uint64_t *count = &queue->tallies.items[tally - 1].count;

    queue->tallies.in_use -= *count > 0;
    *count += (uint64_t)sign;
    queue->tallies.in_use += *count > 0;
}

const struct tally *queue_tallies(const struct queue *queue, size_t *count_r)
{
    *count_r = queue->tallies.count;
    return queue->tallies.items;
}

void tallies_free(struct tallies *tallies)
{
    for (size_t i = 0; i < tallies->count; i++)
        str_free(&tallies->keys[i]);
    free(tallies->keys);
    free(tallies->items);
    map_free(&tallies->by_key);
}
