/* Checking and repairing a damaged folder. */
#include "store_rig.h"

#include "base/reader.h"
#include "store/check.h"

static void collect(void *context, const char *text)
{
    buf_printf(context, "%s\n", text);
}

static bool run_check(struct rig *rig, bool repair, struct check_summary *summary_r, struct buf *report_r)
{
    struct check_options options = {"data", fake_disk_table(rig->disk), repair, collect, report_r};

    report_r->len = 0;
    bool ok = store_check(&options, summary_r, &rig->error);

    buf_put_u8(report_r, 0);
    return ok;
}

/* After a repair the events are no prefix of the rig's steps, so this user takes them as they come. */
static bool lenient_replay(void *context, struct str event, struct error *error)
{
    struct rig *rig = context;
    struct reader reader = reader_make(event);
    uint8_t kind = read_u8(&reader);

    (void)error;
    read_varint(&reader);
    size_t item = read_varint(&reader);

    /* An unconfirmed step may have been taken again since, with another blob. */
    if (read_varint(&reader) == rig->items[item].blob)
        rig->items[item].replayed = kind == 0;
    return true;
}

static void ignore(void *context)
{
    (void)context;
}

/* Opens the repaired folder, reads what is left, and returns how many confirmed items are not among it. */
static size_t count_lost(struct rig *rig)
{
    static const struct store_listener listener = {lenient_replay, ignore, ignore, NULL};
    size_t lost = 0;

    for (size_t item = 1; item <= rig->steps; item++)
        rig->items[item].replayed = false;
    rig->store = store_open(&rig->fake.runtime, &rig->options, &listener, rig, &rig->error);
    if (rig->store == NULL)
        fail_msg("%s", rig->error.text);
    for (size_t item = 1; item <= rig->steps; item++) {
        if (rig_holds(rig, item) &&
            !(rig->items[item].replayed && store_retain(rig->store, rig->items[item].blob))) {
            rig->items[item].added = false;
            lost++;
        }
    }
    assert_true(rig_read_all(rig));
    return lost;
}

static struct rig *damaged_copy(const struct rig *original, const char *name, const struct str *content)
{
    struct rig *rig = rig_clone(original);

    if (content != NULL)
        fake_disk_put_file(rig->disk, name, *content);
    else
        fake_disk_remove_file(rig->disk, name);
    return rig;
}

/* Returns how many items the damage cost. */
static size_t salvage(const struct rig *original, const char *name, const struct str *content)
{
    struct rig *rig = damaged_copy(original, name, content);
    struct check_summary summary;
    struct buf report = {0};

    assert_true(run_check(rig, true, &summary, &report));
    uint64_t problems = summary.problems;

    if (problems > 0) {
        assert_non_null(strstr(report.data, "is damaged at offset"));
        if (content != NULL) {
            char *copy = xasprintf("kept a copy as data/%s.damaged-", name);

            assert_non_null(strstr(report.data, copy));
            free(copy);
        }
        fake_disk_power_cut(rig->disk);
        assert_true(run_check(rig, false, &summary, &report));
        assert_int_equal(summary.problems, 0);
    }
    size_t lost = count_lost(rig);

    assert_true(problems > 0 || lost == 0);
    buf_free(&report);
    rig_free(rig);
    return lost;
}

static void test_a_flip_costs_at_most_its_own_record_batch_or_frame(void **state)
{
    (void)state;
    struct rig *rig = rig_small_journal();
    struct buf content = {0};

    for (size_t i = 0; i < fake_disk_file_count(rig->disk); i++) {
        const char *name = fake_disk_file_name(rig->disk, i);
        size_t harmful = 0;

        content.len = 0;
        fake_disk_get_file(rig->disk, name, &content);
        /* The rest of each block is padding. */
        for (size_t at = 0; at < content.len; at += at % 4096 < 400 ? 1 : 4096 - 400) {
            struct str whole = buf_str(&content);
            struct str cut = str_make(content.data, at);

            content.data[at] ^= (char)(1 << at % 8);
            size_t lost = salvage(rig, name, &whole);

            content.data[at] ^= (char)(1 << at % 8);
            assert_in_range(lost, 0, strcmp(name, "checkpoint") == 0 ? 2 : 1);
            harmful += lost > 0;
            salvage(rig, name, &cut);
        }
        assert_in_range(harmful, 0, strcmp(name, "checkpoint") == 0 ? content.len / 3 : content.len);
        salvage(rig, name, NULL);
    }
    buf_free(&content);
    rig_free(rig);
}

static void test_a_crash_is_no_damage_and_a_check_changes_nothing(void **state)
{
    (void)state;
    struct check_summary summary;
    struct buf report = {0};

    for (unsigned seed = 1; seed <= 60; seed++) {
        struct rig *rig = rig_new(seed, 16 * KIB);

        for (unsigned round = 0; round < 8; round++) {
            assert_true(rig_open(rig));
            fake_disk_halt_after(rig->disk, seed + round * 7);
            rig_churn(rig, 100);
            rig_kill(rig);
            fake_disk_power_cut(rig->disk);
            uint64_t operations = fake_disk_operations(rig->disk);

            assert_true(run_check(rig, true, &summary, &report));
            assert_string_equal(report.data, "");
            assert_int_equal(fake_disk_operations(rig->disk), operations);
        }
        rig_free(rig);
    }
    buf_free(&report);
}

static void spoil_something(struct rig *rig)
{
    uint64_t choice = random_next(&rig->random);
    char *name =
        xstrdup(fake_disk_file_name(rig->disk, random_next(&rig->random) % fake_disk_file_count(rig->disk)));
    struct buf content = {0};

    fake_disk_get_file(rig->disk, name, &content);
    size_t at = random_next(&rig->random) % (content.len + 1);

    if (choice % 8 == 0) {
        fake_disk_remove_file(rig->disk, name);
    } else {
        if (choice % 8 == 1)
            content.len = at;
        else if (choice % 8 < 5)
            at -= at % 4096;
        if (at < content.len)
            memset(content.data + at, choice & 8 ? 0xFF : 0, MIN(content.len - at, 1 + choice / 16 % 600));
        fake_disk_put_file(rig->disk, name, buf_str(&content));
    }
    buf_free(&content);
    free(name);
}

static void test_a_salvage_leaves_a_sound_folder_whatever_the_damage(void **state)
{
    (void)state;
    struct check_summary summary;
    struct buf report = {0};

    for (unsigned seed = 1; seed <= 1000; seed++) {
        struct rig *rig = rig_new(seed, 16 * KIB);

        for (unsigned round = 0; round < 4; round++) {
            assert_true(rig_open(rig));
            rig_churn(rig, (seed * 7 + round * 13) % 40);
            rig_kill(rig);
            fake_disk_power_cut(rig->disk);
        }
        for (unsigned count = 1 + seed % 5; count > 0 && fake_disk_file_count(rig->disk) > 1; count--)
            spoil_something(rig);
        if (run_check(rig, true, &summary, &report)) {
            assert_true(run_check(rig, false, &summary, &report));
            assert_string_equal(report.data, "");
            count_lost(rig);
        } else {
            assert_non_null(strstr(rig->error.text, "can be salvaged"));
        }
        rig_free(rig);
    }
    buf_free(&report);
}

static void test_a_lost_checkpoint_is_made_again_from_a_whole_journal(void **state)
{
    (void)state;
    struct rig *rig = rig_new(1, 64 * KIB);

    assert_true(rig_open(rig));
    for (int i = 0; i < 20; i++) {
        rig_add(rig, 3000);
        rig_commit(rig);
    }
    rig_stop(rig);
    assert_int_equal(salvage(rig, "checkpoint", NULL), 0);
    rig_free(rig);
}

static void test_an_open_or_empty_folder_is_refused(void **state)
{
    (void)state;
    struct rig *rig = rig_new(1, 0);
    struct check_summary summary;
    struct buf report = {0};

    assert_false(run_check(rig, true, &summary, &report));
    assert_int_equal(rig->error.code, ERROR_NOT_FOUND);
    assert_true(rig_open(rig));
    assert_false(run_check(rig, true, &summary, &report));
    assert_int_equal(rig->error.code, ERROR_LOCKED);
    buf_free(&report);
    rig_free(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_flip_costs_at_most_its_own_record_batch_or_frame),
        cmocka_unit_test(test_a_crash_is_no_damage_and_a_check_changes_nothing),
        cmocka_unit_test(test_a_salvage_leaves_a_sound_folder_whatever_the_damage),
        cmocka_unit_test(test_a_lost_checkpoint_is_made_again_from_a_whole_journal),
        cmocka_unit_test(test_an_open_or_empty_folder_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
