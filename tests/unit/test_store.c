/* The store's interface, its upkeep and its use of space. */
#include "store_rig.h"

#include <stdio.h>
#include <unistd.h>

static struct rig *opened(size_t segment_bytes)
{
    struct rig *rig = rig_new(1, segment_bytes);

    assert_true(rig_open(rig));
    fake_runtime_settle(&rig->fake);
    return rig;
}

static void test_a_ticket_is_synced_on_demand_or_soon(void **state)
{
    (void)state;
    struct rig *rig = opened(0);

    assert_int_equal(store_ticket(rig->store), 0);
    rig_add(rig, 100);
    uint64_t ticket = store_ticket(rig->store);

    fake_runtime_settle(&rig->fake);
    assert_true(store_ticket_open(rig->store, ticket));
    assert_true(store_synced(rig->store) < ticket);
    rig_commit(rig);
    assert_false(store_ticket_open(rig->store, ticket));
    assert_int_equal(store_synced(rig->store), ticket);
    rig_add(rig, 100);
    assert_true(store_ticket(rig->store) > ticket);
    fake_runtime_advance(&rig->fake, 5);
    assert_int_equal(rig->confirmed, 2);
    rig_free(rig);
}

static void test_what_arrives_during_a_sync_shares_the_next(void **state)
{
    (void)state;
    struct rig *rig = opened(0);

    for (int i = 0; i < 100; i++) {
        rig_add(rig, 100);
        store_demand(rig->store, store_ticket(rig->store));
        store_flush(rig->store);
    }
    assert_int_equal(rig->confirmed, 0);
    fake_runtime_settle(&rig->fake);
    assert_int_equal(rig->confirmed, 100);
    assert_int_equal(rig_stats(rig).syncs, 2);
    rig_free(rig);
}

static void test_blobs_alone_ask_for_no_sync(void **state)
{
    (void)state;
    struct rig *rig = opened(0);
    struct str part = STR("spilled");
    uint64_t first = store_put(rig->store, &part, 1);

    assert_int_equal(store_put(rig->store, &part, 1), first + 1);
    fake_runtime_advance(&rig->fake, 1000);
    assert_true(rig_stats(rig).written_bytes > 0);
    assert_int_equal(rig_stats(rig).syncs, 0);
    rig_free(rig);
}

static void test_counts_go_beyond_a_byte(void **state)
{
    (void)state;
    struct rig *rig = opened(0);
    uint64_t blob = store_put(rig->store, NULL, 0);

    for (int i = 0; i < 1000; i++) {
        assert_true(store_retain(rig->store, blob));
        if (i == 500)
            fake_runtime_advance(&rig->fake, 200);
    }
    for (int i = 0; i < 1000; i++)
        assert_false(store_release(rig->store, blob));
    assert_true(store_referenced(rig->store, blob));
    assert_true(store_release(rig->store, blob));
    assert_false(store_referenced(rig->store, blob));
    assert_false(store_retain(rig->store, blob + 1));
    assert_false(store_retain(rig->store, 0));
    rig_free(rig);
}

static void test_blobs_are_readable_at_every_stage(void **state)
{
    (void)state;
    struct rig *rig = opened(64 * KIB);

    rig_add(rig, 0);
    rig_add(rig, 5 * MIB);
    rig_commit(rig);
    rig_add(rig, 20000);
    store_demand(rig->store, store_ticket(rig->store));
    store_flush(rig->store);
    rig_add(rig, 30);
    assert_true(rig_read_all(rig));
    rig_stop(rig);
    assert_true(rig_open(rig));
    assert_int_equal(rig->steps, 4);
    assert_true(rig_read_all(rig));
    rig_free(rig);
}

static void test_neighbours_are_read_together(void **state)
{
    (void)state;
    struct rig *rig = opened(0);

    for (int i = 0; i < 1000; i++) {
        rig_add(rig, 1000);
        if (i % 10 == 9)
            rig_commit(rig);
    }
    uint64_t before = fake_disk_reads(rig->disk);

    assert_true(rig_read_all(rig));
    assert_int_equal(fake_disk_reads(rig->disk) - before, 1);
    rig_free(rig);
}

static void test_a_slow_disk_makes_the_store_busy(void **state)
{
    (void)state;
    struct rig *rig = opened(0);

    while (!store_busy(rig->store)) {
        rig_add(rig, 10000);
        store_flush(rig->store);
    }
    assert_true(rig->steps * 10000 < 4 * MIB);
    rig->progress_calls = 0;
    fake_runtime_settle(&rig->fake);
    assert_false(store_busy(rig->store));
    assert_true(rig->progress_calls > 0);
    rig_free(rig);
}

static void test_old_blobs_pin_no_segments(void **state)
{
    (void)state;
    struct rig *rig = opened(64 * KIB);
    uint64_t most = 0;

    for (int i = 0; i < 8000; i++) {
        size_t item = rig_add(rig, 1000);

        if (i % 200 != 0)
            rig_remove(rig, item);
        fake_runtime_advance(&rig->fake, 1);
        most = MAX(most, fake_disk_used_bytes(rig->disk));
    }
    assert_in_range(most, 0, 1536 * KIB);
    fake_runtime_advance(&rig->fake, 10000);
    assert_in_range(fake_disk_used_bytes(rig->disk), 0, 256 * KIB);
    assert_in_range(fake_disk_file_count(rig->disk), 0, 10);
    assert_in_range(rig_stats(rig).compacted_bytes, 1, 10 * 40 * 1000);
    assert_in_range(rig_stats(rig).live_bytes, 39000, 45000);
    assert_true(rig_read_all(rig));
    rig_kill(rig);
    fake_disk_power_cut(rig->disk);
    assert_true(rig_open(rig));
    assert_true(rig_read_all(rig));
    rig_free(rig);
}

static void note_read(void *context, const struct str *blobs, const struct error *error)
{
    assert_null(error);
    *(size_t *)context = blobs[0].len;
}

static void test_a_read_keeps_its_file(void **state)
{
    (void)state;
    struct rig *rig = opened(16 * KIB);
    size_t item = rig_add(rig, 9000);
    size_t size = 0;

    rig_commit(rig);
    store_read(rig->store, &rig->items[item].blob, 1, note_read, &size);
    struct job *read = list_pop(&rig->fake.queued[LANE_DISK], struct job, link);

    rig_remove(rig, item);
    rig_churn(rig, 200);
    fake_runtime_advance(&rig->fake, 10000);
    read->work(read);
    read->done(read);
    assert_int_equal(size, 9000);
    rig_free(rig);
}

static void fill_until_low(struct rig *rig)
{
    while (store_space(rig->store) == STORE_SPACE_OK) {
        rig_add(rig, 8000);
        if (rig->steps % 4 == 0)
            rig_commit(rig);
        fake_runtime_advance(&rig->fake, 1);
    }
    rig_commit(rig);
}

/* Each acknowledgement in a batch of its own, which is the most that they can cost. */
static void drain(struct rig *rig, size_t spare_every)
{
    for (size_t item = 1, end = rig->steps; item <= end; item++) {
        if (!rig_holds(rig, item) || item % spare_every == 0)
            continue;
        rig_remove(rig, item);
        rig_commit(rig);
        fake_runtime_advance(&rig->fake, 2);
    }
    fake_runtime_advance(&rig->fake, 10000);
    assert_false(rig->failed);
    assert_int_equal(rig->confirmed, rig->steps);
    assert_int_equal(store_space(rig->store), STORE_SPACE_OK);
    assert_true(rig_read_all(rig));
}

static void test_a_small_disk_fills_and_resumes(void **state)
{
    (void)state;
    struct rig *rig = rig_new(1, 0);

    fake_disk_set_capacity(rig->disk, 32 * MIB);
    assert_true(rig_open(rig));
    for (int round = 0; round < 2; round++) {
        fill_until_low(rig);
        assert_in_range(rig_stats(rig).live_bytes, 20 * MIB, 32 * MIB);
        assert_false(store_fits(rig->store, 8 * MIB));
        drain(rig, 10);
    }
    rig_free(rig);
}

static void test_the_reserve_outlasts_a_disk_that_others_fill(void **state)
{
    (void)state;
    for (int restart = 0; restart < 2; restart++) {
        struct rig *rig = rig_new(1, 0);

        fake_disk_set_capacity(rig->disk, 32 * MIB);
        assert_true(rig_open(rig));
        fill_until_low(rig);
        fake_disk_set_capacity(rig->disk, fake_disk_used_bytes(rig->disk));
        fake_runtime_advance(&rig->fake, 2000);
        assert_int_equal(store_space(rig->store), STORE_SPACE_RESERVE);
        if (restart) {
            rig_kill(rig);
            assert_true(rig_open(rig));
        }
        drain(rig, 10);
        rig_free(rig);
    }
}

static void test_a_write_waits_for_room(void **state)
{
    (void)state;
    struct rig *rig = opened(64 * KIB);

    fake_disk_set_capacity(rig->disk, 0);
    rig_add(rig, 100000);
    fake_runtime_advance(&rig->fake, 5000);
    assert_false(rig->failed);
    assert_int_equal(rig->confirmed, 0);
    assert_int_equal(store_space(rig->store), STORE_SPACE_RESERVE);
    assert_true(rig_read_all(rig));
    fake_disk_set_capacity(rig->disk, 8 * MIB);
    fake_runtime_advance(&rig->fake, 5000);
    assert_int_equal(rig->confirmed, 1);
    assert_int_equal(store_space(rig->store), STORE_SPACE_OK);

    fake_disk_set_capacity(rig->disk, 0);
    rig_add(rig, 100000);
    rig_stop(rig);
    assert_true(rig->failed);
    assert_int_equal(rig->error.code, ERROR_FULL);
    rig_free(rig);
}

static void test_limits_on_disk_use(void **state)
{
    (void)state;
    struct rig *rig = rig_new(1, 64 * KIB);

    fake_disk_set_capacity(rig->disk, 8 * MIB);
    rig->options.max_disk_percent = 50;
    assert_true(rig_open(rig));
    while (store_space(rig->store) == STORE_SPACE_OK)
        fill_until_low(rig);
    assert_int_equal(store_space(rig->store), STORE_SPACE_LOW);
    assert_in_range(fake_disk_used_bytes(rig->disk), 3900 * KIB, 4300 * KIB);
    store_set_disk_limits(rig->store, 0, 0);
    assert_int_equal(store_space(rig->store), STORE_SPACE_OK);
    store_set_disk_limits(rig->store, 0, 5 * MIB);
    assert_int_equal(store_space(rig->store), STORE_SPACE_LOW);
    rig_free(rig);
}

static void test_a_lack_of_descriptors_passes(void **state)
{
    (void)state;
    struct rig *rig = opened(16 * KIB);
    size_t item = rig_add(rig, 9000);
    size_t size = 0;

    rig_commit(rig);
    fake_disk_set_handle_limit(rig->disk, 0);
    store_read(rig->store, &rig->items[item].blob, 1, note_read, &size);
    rig_churn(rig, 50);
    assert_int_equal(size, 0);
    fake_disk_set_handle_limit(rig->disk, 16);
    fake_runtime_advance(&rig->fake, 1000);
    assert_false(rig->failed);
    assert_int_equal(size, 9000);
    assert_int_equal(rig->confirmed, rig->steps);
    rig_free(rig);
}

static void remove_file(void *context, const char *name, uint64_t size)
{
    (void)size;
    assert_int_equal(disk_system()->remove(disk_system(), *(int *)context, name), 0);
}

static void test_real_files_and_their_lock(void **state)
{
    (void)state;
    char parent[] = "store-test-XXXXXX";
    struct rig *rig = rig_new(1, 64 * KIB);
    struct rig *second = rig_new(2, 64 * KIB);
    struct disk *disk = disk_system();

    assert_non_null(mkdtemp(parent));
    char *path = xasprintf("%s/data", parent);

    rig->options.directory = second->options.directory = path;
    rig->options.disk = second->options.disk = disk;
    for (int i = 0; i < 2; i++) {
        assert_true(rig_open(rig));
        rig_churn(rig, 100);
        assert_true(rig_read_all(rig));
        assert_false(rig_open(second));
        assert_int_equal(second->error.code, ERROR_LOCKED);
        assert_false(rig->failed);
        rig_kill(rig);
    }
    int folder = disk->open_folder(disk, path);

    assert_int_equal(disk->list(disk, folder, remove_file, &folder), 0);
    disk->close(disk, folder);
    assert_int_equal(rmdir(path), 0);
    assert_int_equal(rmdir(parent), 0);
    free(path);
    rig_free(rig);
    rig_free(second);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_ticket_is_synced_on_demand_or_soon),
        cmocka_unit_test(test_what_arrives_during_a_sync_shares_the_next),
        cmocka_unit_test(test_blobs_alone_ask_for_no_sync),
        cmocka_unit_test(test_counts_go_beyond_a_byte),
        cmocka_unit_test(test_blobs_are_readable_at_every_stage),
        cmocka_unit_test(test_neighbours_are_read_together),
        cmocka_unit_test(test_a_slow_disk_makes_the_store_busy),
        cmocka_unit_test(test_old_blobs_pin_no_segments),
        cmocka_unit_test(test_a_read_keeps_its_file),
        cmocka_unit_test(test_a_small_disk_fills_and_resumes),
        cmocka_unit_test(test_the_reserve_outlasts_a_disk_that_others_fill),
        cmocka_unit_test(test_a_write_waits_for_room),
        cmocka_unit_test(test_limits_on_disk_use),
        cmocka_unit_test(test_a_lack_of_descriptors_passes),
        cmocka_unit_test(test_real_files_and_their_lock),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
