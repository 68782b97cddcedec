/* Recovery: from any events and blobs under valid checksums, and then from damaged files. */
#include "target.h"

#include "store/check.h"
#include "store/format.h"
#include "world.h"

static bool on_replay(void *context, struct str event, struct error *error)
{
    (void)context, (void)event, (void)error;
    return true;
}

static void on_nothing(void *context)
{
    (void)context;
}

static void on_failure(void *context, const struct error *error)
{
    (void)context;
    ASSERT(error == NULL);
}

static void write_journal(struct world *world, struct str script)
{
    static const struct store_listener listener = {on_replay, on_nothing, on_nothing, on_failure};
    struct store_options options = world_store_options(world);
    struct error error;
    struct store *store = store_open(&world->fake.runtime, &options, &listener, NULL, &error);

    store_start(store);
    for (unsigned step; script_take_step(&script, &step);) {
        struct str bytes = script_take_bytes(&script);

        if (step % JOURNAL_STEP_COUNT == JOURNAL_EVENT && bytes.len > 0)
            store_log(store, bytes);
        else if (step % JOURNAL_STEP_COUNT == JOURNAL_BLOB)
            store_put(store, &bytes, 1);
    }
    store_demand(store, store_ticket(store));
    do {
        store_flush(store);
    } while (fake_runtime_step(&world->fake));
    store_close(&store);
    fake_disk_restart(world->disk);
}

/* Gives the frames of a checkpoint checksums that fit what they now hold. */
static void forge_frames(struct buf *file, struct str original)
{
    enum frame_kind kind;
    uint32_t size;

    for (size_t at = 0;
         at + FRAME_HEADER_BYTES <= original.len && frame_header_read(original.ptr + at, &kind, &size) &&
         at + FRAME_HEADER_BYTES + size <= file->len;
         at += FRAME_HEADER_BYTES + size)
        frame_end(&(struct buf){file->data, at + FRAME_HEADER_BYTES + size, file->capacity}, at, kind);
}

/* The same for the batches of a segment. */
static void forge_batches(struct buf *file, struct str original, const char *name)
{
    struct position at = {strtoull(name + strcspn(name, "0123456789"), NULL, 10), 0};
    struct batch_header header;

    for (; at.offset + BLOCK_BYTES <= file->len; at.offset += BLOCK_BYTES) {
        const char *former = original.ptr + at.offset;
        char *batch = file->data + at.offset;

        if (!batch_header_read(former, batch_header_salt(former), at, &header) ||
            at.offset + batch_size(&header) > file->len ||
            !batch_records_intact(&header, former + BATCH_HEADER_BYTES))
            continue;
        /* Sealing trusts the sizes of the records, so they must be those of an undamaged batch. */
        memcpy(batch, former, BATCH_HEADER_BYTES + header.record_bytes);
        batch_seal(&header, batch + BATCH_HEADER_BYTES);
        batch_header_write(&header, batch_header_salt(former), at, batch);
    }
}

/* A file's number, an offset, and the bytes to put there. With none, the file ends there, or at 0 is gone. */
static void damage(struct fake_disk *disk, struct str order, bool forge)
{
    struct reader reader = reader_make(order);
    char *name = xstrdup(fake_disk_file_name(disk, read_u8(&reader) % fake_disk_file_count(disk)));
    struct buf original = {0};
    struct buf file = {0};

    fake_disk_get_file(disk, name, &original);
    buf_put_str(&file, buf_str(&original));
    size_t offset = read_u16(&reader) % (file.len + 1);
    size_t count = MIN(reader.left, file.len - offset);

    if (count > 0)
        read_into(&reader, file.data + offset, count);
    else
        file.len = offset;
    if (forge) {
        forge_frames(&file, buf_str(&original));
        forge_batches(&file, buf_str(&original), name);
    }
    if (file.len > 0)
        fake_disk_put_file(disk, name, buf_str(&file));
    else
        fake_disk_remove_file(disk, name);
    buf_free(&file);
    buf_free(&original);
    free(name);
}

static bool damage_files(struct world *world, struct str script)
{
    size_t count = 0;

    for (unsigned step;
         count < 4 && fake_disk_file_count(world->disk) > 0 && script_take_step(&script, &step);) {
        struct str order = script_take_bytes(&script);

        if (step % JOURNAL_STEP_COUNT >= JOURNAL_DAMAGE) {
            damage(world->disk, order, step % JOURNAL_STEP_COUNT == JOURNAL_FORGERY);
            count++;
        }
    }
    return count > 0;
}

static void on_problem(void *context, const char *text)
{
    (void)context;
    touch(str_from(text));
}

/* As an operator would: a start, and if that is refused a repair. */
static bool recover(struct world *world)
{
    struct check_options options = {"data", fake_disk_table(world->disk), true, on_problem, NULL};
    struct check_summary summary;
    struct error error;

    return world_start(world, false) || (store_check(&options, &summary, &error) && world_start(world, true));
}

static void use(struct world *world)
{
    world_witness(world);
    world_pass_time(world, 400000);
    world_witness(world);
    world_stop(world);
}

/* A byte that says how the first broker ends, and a script. */
void fuzz_journal(struct str input)
{
    struct reader reader = reader_make(script_take_bytes(&input));
    unsigned ending = read_u8(&reader) % 3;
    struct world world;

    world_init(&world);
    write_journal(&world, input);
    bool started = recover(&world);

    if (started)
        (ending == 0 ? use : ending == 1 ? world_stop : world_cut_power)(&world);
    if ((damage_files(&world, input) || started) && recover(&world))
        use(&world);
    world_free(&world);
}
