/* What the load client knows of its messages: their bodies, which have come, and how long they took. */
#ifndef BENCH_STAMP_H
#define BENCH_STAMP_H

#include "base/buf.h"

/* Each body opens with this. The rest is the same filler every time. */
struct stamp {
    uint64_t run;
    uint64_t number;
    int64_t sent_ns;
    uint64_t check;
};

char *body_make(size_t size);
void body_stamp(char *body, size_t size, struct stamp stamp);
/* Compares every byte with `model`, a body of the right size. */
bool body_verify(struct str body, struct str model, struct stamp *stamp_r);

/* Counts one more for that number, and returns how many there were before. */
unsigned tally_add(struct buf *tally, uint64_t number);

struct samples {
    int64_t *ns;
    size_t count;
    size_t capacity;
};

void samples_add(struct samples *samples, int64_t duration_ns);
/* Prints a JSON object of percentiles in microseconds, or null. */
void samples_print(struct samples *samples);

#endif
