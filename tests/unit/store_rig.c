#include "store_rig.h"

#include "base/log.h"
#include "base/reader.h"

enum {
    EVENT_ADD,
    EVENT_REMOVE,
    EVENT_STEPS,
};

static void emit(struct rig *rig, void (*sink)(struct store *, struct str), int kind, size_t step,
                 size_t item)
{
    struct buf event = {0};

    buf_put_u8(&event, (uint8_t)kind);
    buf_put_varint(&event, step);
    buf_put_varint(&event, item);
    buf_put_varint(&event, rig->items[item].blob);
    sink(rig->store, buf_str(&event));
    buf_free(&event);
}

static bool on_replay(void *context, struct str event, struct error *error)
{
    struct rig *rig = context;
    struct reader reader = reader_make(event);
    int kind = read_u8(&reader);
    size_t step = read_varint(&reader);
    size_t item = read_varint(&reader);

    (void)error;
    assert_in_range(step, rig->replayed, rig->steps);
    assert_int_equal(read_varint(&reader), rig->items[item].blob);
    assert_false(reader.failed);
    rig->replayed = step;
    if (kind != EVENT_STEPS)
        rig->items[item].replayed = kind == EVENT_ADD;
    return true;
}

static void on_checkpoint(void *context)
{
    struct rig *rig = context;

    for (size_t item = 1; item <= rig->steps; item++) {
        if (rig_holds(rig, item))
            emit(rig, store_checkpoint_add, EVENT_ADD, item, item);
    }
    emit(rig, store_checkpoint_add, EVENT_STEPS, rig->steps, 0);
}

static void on_progress(void *context)
{
    struct rig *rig = context;

    rig->progress_calls++;
    while (rig->confirmed < rig->steps && rig->items[rig->confirmed + 1].ticket <= store_synced(rig->store))
        rig->confirmed++;
}

static void on_failed(void *context, const struct error *error)
{
    struct rig *rig = context;

    rig->failed = true;
    rig->error = *error;
}

static void turn(void *context)
{
    store_flush(((struct rig *)context)->store);
}

static size_t next_step(struct rig *rig)
{
    rig->items = array_grow(rig->items, &rig->item_capacity, rig->steps + 2, sizeof(*rig->items));
    return ++rig->steps;
}

struct rig *rig_new(uint64_t seed, size_t segment_bytes)
{
    struct rig *rig = xcalloc(1, sizeof(*rig));

    log_set_level(LOG_LEVEL_OFF);
    fake_runtime_init(&rig->fake, seed);
    rig->fake.turn = turn;
    rig->fake.context = rig;
    rig->disk = fake_disk_new(seed);
    rig->random.state = seed;
    rig->items = xcalloc(1, sizeof(*rig->items));
    rig->item_capacity = 1;
    rig->options = (struct store_options){
        .directory = "data", .disk = fake_disk_table(rig->disk), .segment_bytes = segment_bytes};
    return rig;
}

struct rig *rig_clone(const struct rig *rig)
{
    struct rig *clone = rig_new(rig->random.state, rig->options.segment_bytes);

    fake_disk_free(&clone->disk);
    clone->disk = fake_disk_clone(rig->disk, rig->random.state);
    clone->options.disk = fake_disk_table(clone->disk);
    clone->items = array_grow(clone->items, &clone->item_capacity, rig->steps + 1, sizeof(*rig->items));
    memcpy(clone->items, rig->items, (rig->steps + 1) * sizeof(*rig->items));
    clone->steps = rig->steps;
    clone->confirmed = rig->confirmed;
    return clone;
}

void rig_free(struct rig *rig)
{
    rig_kill(rig);
    fake_runtime_free(&rig->fake);
    fake_disk_free(&rig->disk);
    free(rig->items);
    free(rig);
}

bool rig_holds(const struct rig *rig, size_t item)
{
    return item <= rig->steps && rig->items[item].added && rig->items[item].removed_at == 0;
}

bool rig_open(struct rig *rig)
{
    static const struct store_listener listener = {on_replay, on_checkpoint, on_progress, on_failed};

    rig->failed = false;
    rig->replayed = 0;
    for (size_t item = 1; item <= rig->steps; item++)
        rig->items[item].replayed = false;
    rig->store = store_open(&rig->fake.runtime, &rig->options, &listener, rig, &rig->error);
    if (rig->store == NULL)
        return false;
    assert_in_range(rig->replayed, rig->confirmed, rig->steps);
    /* What was replayed may be delivered, so from now on it counts as confirmed. */
    rig->confirmed = rig->steps = rig->replayed;
    for (size_t item = 1; item <= rig->steps; item++) {
        if (rig->items[item].removed_at > rig->steps)
            rig->items[item].removed_at = 0;
        assert_int_equal(rig->items[item].replayed, rig_holds(rig, item));
        if (rig_holds(rig, item))
            assert_true(store_retain(rig->store, rig->items[item].blob));
    }
    store_start(rig->store);
    return true;
}

void rig_kill(struct rig *rig)
{
    fake_runtime_drop_jobs(&rig->fake);
    store_close(&rig->store);
    fake_disk_restart(rig->disk);
}

void rig_stop(struct rig *rig)
{
    store_stop(rig->store);
    fake_runtime_settle(&rig->fake);
    assert_true(store_stopped(rig->store));
    assert_false(fake_runtime_has_jobs(&rig->fake));
    store_close(&rig->store);
}

static void fill(struct buf *bytes, size_t item, size_t size)
{
    struct random random = {item};

    for (bytes->len = 0; bytes->len < size;)
        buf_put_u64(bytes, random_next(&random));
    bytes->len = size;
}

size_t rig_add(struct rig *rig, size_t size)
{
    size_t step = next_step(rig);
    struct buf bytes = {0};

    fill(&bytes, step, size);
    struct str parts[] = {str_make(bytes.data, size / 3), str_skip(buf_str(&bytes), size / 3)};

    rig->items[step] =
        (struct rig_item){.blob = store_put(rig->store, parts, 2), .size = size, .added = true};
    emit(rig, store_log, EVENT_ADD, step, step);
    rig->items[step].ticket = store_ticket(rig->store);
    buf_free(&bytes);
    return step;
}

void rig_remove(struct rig *rig, size_t item)
{
    size_t step = next_step(rig);

    rig->items[item].removed_at = step;
    emit(rig, store_log, EVENT_REMOVE, step, item);
    assert_true(store_release(rig->store, rig->items[item].blob));
    rig->items[step] = (struct rig_item){.ticket = store_ticket(rig->store)};
}

void rig_commit(struct rig *rig)
{
    store_demand(rig->store, store_ticket(rig->store));
    fake_runtime_settle(&rig->fake);
}

struct reading {
    struct rig *rig;
    size_t *items;
    size_t count;
    bool done;
    bool ok;
};

static void on_read(void *context, const struct str *blobs, const struct error *error)
{
    struct reading *reading = context;
    struct buf expected = {0};

    reading->done = true;
    reading->ok = blobs != NULL;
    if (blobs == NULL)
        reading->rig->error = *error;
    for (size_t i = 0; blobs != NULL && i < reading->count; i++) {
        fill(&expected, reading->items[i], reading->rig->items[reading->items[i]].size);
        assert_true(str_eq(blobs[i], buf_str(&expected)));
    }
    buf_free(&expected);
}

bool rig_read_all(struct rig *rig)
{
    struct reading reading = {.rig = rig, .items = xcalloc(rig->steps + 1, sizeof(size_t))};
    uint64_t *blobs = xcalloc(rig->steps + 1, sizeof(*blobs));

    for (size_t item = 1; item <= rig->steps; item++) {
        if (rig_holds(rig, item))
            reading.items[reading.count++] = item;
    }
    /* Out of order, as a queue's bodies and notes are. */
    for (size_t i = 0; i < reading.count / 2; i += 2) {
        size_t other = reading.count - 1 - i;
        size_t item = reading.items[i];

        reading.items[i] = reading.items[other];
        reading.items[other] = item;
    }
    for (size_t i = 0; i < reading.count; i++)
        blobs[i] = rig->items[reading.items[i]].blob;
    store_read(rig->store, blobs, reading.count, on_read, &reading);
    free(blobs);
    fake_runtime_settle(&rig->fake);
    assert_true(reading.done);
    free(reading.items);
    return reading.ok;
}

static size_t below(struct rig *rig, size_t limit)
{
    return random_next(&rig->random) % limit;
}

static void churn_once(struct rig *rig)
{
    size_t choice = below(rig, 20);

    if (choice == 0) {
        struct str spilled = STR("a blob that no event names");

        store_release(rig->store, store_put(rig->store, &spilled, 1));
    } else if (choice < 9 && store_space(rig->store) == STORE_SPACE_OK && !store_busy(rig->store)) {
        rig_add(rig, below(rig, 30) == 0 ? below(rig, 40000) : below(rig, 1500));
    } else {
        /* Mostly recent items go, so that a few old ones are left all over the journal. */
        size_t item = rig->steps - below(rig, MIN(rig->steps, 6) + 1);

        for (size_t tries = 0; item > 0 && tries < 12; item--, tries++) {
            if (rig_holds(rig, item) && (item % 7 != 0 || below(rig, 20) == 0)) {
                rig_remove(rig, item);
                break;
            }
        }
    }
}

void rig_churn(struct rig *rig, unsigned turns)
{
    for (unsigned i = 0; i < turns && !rig->failed; i++) {
        for (size_t count = below(rig, 5); count > 0; count--)
            churn_once(rig);
        if (below(rig, 2) == 0)
            store_demand(rig->store, store_ticket(rig->store));
        store_flush(rig->store);
        for (size_t count = below(rig, 5); count > 0; count--)
            fake_runtime_step(&rig->fake);
        fake_runtime_skip(&rig->fake, (int64_t)(below(rig, 15) == 0 ? below(rig, 3000) : below(rig, 5)));
        runtime_fire_timers(&rig->fake.runtime);
    }
}

struct store_stats rig_stats(const struct rig *rig)
{
    struct store_stats stats;

    store_stats(rig->store, &stats);
    return stats;
}

struct rig *rig_small_journal(void)
{
    struct rig *rig = rig_new(1, 16 * KIB);

    assert_true(rig_open(rig));
    for (int i = 0; i < 4; i++) {
        rig_add(rig, 40);
        rig_commit(rig);
    }
    fake_runtime_advance(&rig->fake, 10000);
    assert_true(rig_stats(rig).compacted_bytes > 0);
    for (int i = 0; i < 2; i++) {
        rig_add(rig, 40);
        rig_remove(rig, (size_t)i + 1);
        rig_commit(rig);
    }
    fake_runtime_advance(&rig->fake, 210);
    rig_kill(rig);
    fake_disk_remove_file(rig->disk, "reserve");
    return rig;
}
