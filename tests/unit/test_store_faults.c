/* The store under crashes, failed operations and damaged files. The rig checks every recovery. */
#include "store_rig.h"

#include <errno.h>
#include <stdio.h>

#define SEGMENT (16 * KIB)
#define TURNS 150

/* A life with several segments, recycling, compaction, checkpoints and a clean stop. */
static void live(struct rig *rig)
{
    if (!rig_open(rig))
        return;
    rig_churn(rig, TURNS);
    store_stop(rig->store);
    fake_runtime_settle(&rig->fake);
    assert_true(store_stopped(rig->store));
}

static uint64_t operations_of_a_life(uint64_t seed)
{
    struct rig *rig = rig_new(seed, SEGMENT);

    live(rig);
    assert_false(rig->failed);
    assert_true(rig_stats(rig).checkpoints > 2);
    assert_true(rig_stats(rig).compacted_bytes > 0);
    uint64_t count = fake_disk_operations(rig->disk);

    rig_free(rig);
    return count;
}

static void recover_and_go_on(struct rig *rig)
{
    for (int i = 0; i < 2; i++) {
        if (!rig_open(rig))
            fail_msg("%s", rig->error.text);
        if (i == 0)
            rig_churn(rig, (unsigned)(random_next(&rig->random) % 12));
        else
            assert_true(rig_read_all(rig));
        assert_false(rig->failed);
        rig_kill(rig);
        fake_disk_power_cut(rig->disk);
    }
    rig_free(rig);
}

static void test_a_crash_at_every_operation(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 4; seed++) {
        for (uint64_t at = 0, end = operations_of_a_life(seed); at < end; at++) {
            struct rig *rig = rig_new(seed, SEGMENT);

            fake_disk_halt_after(rig->disk, at);
            live(rig);
            assert_true(fake_disk_halted(rig->disk));
            rig_kill(rig);
            /* Otherwise only the process died, and recovery reads what is not durable. */
            if (seed % 2 == 0)
                fake_disk_power_cut(rig->disk);
            recover_and_go_on(rig);
        }
    }
}

static void test_a_failure_of_every_operation(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 4; seed++) {
        int number = seed % 2 == 0 ? EIO : ENOSPC;

        for (uint64_t at = 0, end = operations_of_a_life(seed); at < end; at++) {
            struct rig *rig = rig_new(seed, SEGMENT);

            fake_disk_fail_after(rig->disk, at, number);
            live(rig);
            if (number == EIO)
                assert_true(rig->failed || rig->store == NULL);
            rig_kill(rig);
            recover_and_go_on(rig);
        }
    }
}

static void test_crashes_during_recovery(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 20; seed++) {
        struct rig *rig = rig_new(seed, SEGMENT);

        for (uint64_t round = 0; round < 60; round++) {
            fake_disk_halt_after(rig->disk, round % 4 == 0 ? 60 + seed : (round + seed) % 20);
            if (rig_open(rig))
                rig_churn(rig, 40);
            else
                assert_true(fake_disk_halted(rig->disk));
            rig_kill(rig);
            if (random_next(&rig->random) % 3 != 0)
                fake_disk_power_cut(rig->disk);
        }
        recover_and_go_on(rig);
    }
}

static void test_nothing_is_confirmed_after_a_failed_sync(void **state)
{
    (void)state;
    struct rig *rig = rig_new(1, 0);

    assert_true(rig_open(rig));
    rig_add(rig, 100);
    rig_commit(rig);
    rig_add(rig, 100);
    fake_disk_fail_after(rig->disk, 1, ENOSPC);
    rig_commit(rig);
    assert_true(rig->failed);
    assert_non_null(strstr(rig->error.text, "cannot sync data/"));
    rig_add(rig, 100);
    rig_commit(rig);
    fake_runtime_advance(&rig->fake, 5000);
    assert_int_equal(rig->confirmed, 1);
    rig_free(rig);
}

static void test_without_syncs_a_power_cut_loses_only_the_end(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 100; seed++) {
        struct rig *rig = rig_new(seed, SEGMENT);

        rig->options.no_sync = true;
        assert_true(rig_open(rig));
        rig_churn(rig, (unsigned)seed);
        rig_kill(rig);
        if (seed % 2 == 0) {
            fake_disk_power_cut(rig->disk);
            rig->confirmed = 0;
        }
        rig->options.no_sync = false;
        recover_and_go_on(rig);
    }
}

/* Either everything confirmed comes back, or the damage is reported with its file and offset. */
static bool survives(const struct rig *original, const char *name, const struct str *content)
{
    struct rig *rig = rig_clone(original);

    if (content != NULL)
        fake_disk_put_file(rig->disk, name, *content);
    else
        fake_disk_remove_file(rig->disk, name);
    bool whole = rig_open(rig) && rig_read_all(rig);

    if (!whole) {
        assert_int_equal(rig->error.code, ERROR_DAMAGED);
        assert_non_null(strstr(rig->error.text, name));
        assert_non_null(strstr(rig->error.text, "at offset"));
    }
    rig_free(rig);
    return whole;
}

static void test_a_flip_or_a_cut_at_every_byte(void **state)
{
    (void)state;
    struct rig *rig = rig_small_journal();
    struct buf content = {0};

    assert_int_equal(fake_disk_file_count(rig->disk), 4);
    for (size_t i = 0; i < fake_disk_file_count(rig->disk); i++) {
        const char *name = fake_disk_file_name(rig->disk, i);
        size_t noticed = 0;

        content.len = 0;
        fake_disk_get_file(rig->disk, name, &content);
        for (size_t at = 0; at < content.len; at++) {
            struct str whole = buf_str(&content);
            struct str cut = str_make(content.data, at);

            content.data[at] ^= (char)(1 << at % 8);
            noticed += !survives(rig, name, &whole);
            content.data[at] ^= (char)(1 << at % 8);
            assert_false(survives(rig, name, &cut));
        }
        assert_true(noticed >= 40);
        assert_false(survives(rig, name, NULL));
    }
    buf_free(&content);
    rig_free(rig);
}

static void test_a_newer_format_is_refused(void **state)
{
    (void)state;
    struct rig *rig = rig_new(1, 0);

    fake_disk_put_file(rig->disk, "checkpoint", STR("REPRISE\n\0\0\0\2\xff\xff\xff\xfd and who knows what"));
    fake_disk_put_file(rig->disk, "checkpoint.new", STR("not ours to judge"));
    assert_false(rig_open(rig));
    assert_int_equal(rig->error.code, ERROR_UNSUPPORTED);
    assert_non_null(strstr(rig->error.text, "has format 2"));
    assert_int_equal(fake_disk_file_count(rig->disk), 2);
    rig_free(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_crash_at_every_operation),
        cmocka_unit_test(test_a_failure_of_every_operation),
        cmocka_unit_test(test_crashes_during_recovery),
        cmocka_unit_test(test_nothing_is_confirmed_after_a_failed_sync),
        cmocka_unit_test(test_without_syncs_a_power_cut_loses_only_the_end),
        cmocka_unit_test(test_a_flip_or_a_cut_at_every_byte),
        cmocka_unit_test(test_a_newer_format_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
