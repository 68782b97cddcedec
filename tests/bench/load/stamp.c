#include "stamp.h"

#include "base/random.h"

#include <stdio.h>

static uint64_t check_word(const struct stamp *stamp)
{
    return random_mix(stamp->run ^ random_mix(stamp->number ^ random_mix((uint64_t)stamp->sent_ns + 1)));
}

char *body_make(size_t size)
{
    char *body = xmalloc(size);

    for (size_t i = 0; i < size; i++)
        body[i] = (char)random_mix(i);
    return body;
}

void body_stamp(char *body, size_t size, struct stamp stamp)
{
    ASSERT(size >= sizeof(stamp));
    stamp.check = check_word(&stamp);
    memcpy(body, &stamp, sizeof(stamp));
}

bool body_verify(struct str body, struct str model, struct stamp *stamp_r)
{
    if (body.len != model.len)
        return false;
    memcpy(stamp_r, body.ptr, sizeof(*stamp_r));
    return stamp_r->check == check_word(stamp_r) &&
           str_eq(str_skip(body, sizeof(*stamp_r)), str_skip(model, sizeof(*stamp_r)));
}

unsigned tally_add(struct buf *tally, uint64_t number)
{
    if (number >= tally->len) {
        size_t more = number - tally->len + 64 * KIB;

        memset(buf_reserve(tally, more), 0, more);
        tally->len += more;
    }
    return ((uint8_t *)tally->data)[number]++;
}

void samples_add(struct samples *samples, int64_t duration_ns)
{
    samples->ns = array_grow(samples->ns, &samples->capacity, samples->count + 1, sizeof(*samples->ns));
    samples->ns[samples->count++] = duration_ns;
}

static int compare(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left;
    int64_t b = *(const int64_t *)right;

    return (a > b) - (a < b);
}

static double microseconds_at(const struct samples *samples, size_t percent)
{
    size_t index = (samples->count - 1) * percent / 100;

    return (double)samples->ns[index] / 1e3;
}

void samples_print(struct samples *samples)
{
    if (samples->count == 0) {
        printf("null");
        return;
    }
    qsort(samples->ns, samples->count, sizeof(*samples->ns), compare);
    printf("{\"min\": %.1f, \"p50\": %.1f, \"p99\": %.1f, \"max\": %.1f}", microseconds_at(samples, 0),
           microseconds_at(samples, 50), microseconds_at(samples, 99), microseconds_at(samples, 100));
}
