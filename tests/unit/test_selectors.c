/* Selectors over a backlog that lives on disk, against a plain model. */
#include "broker_rig.h"

#include <stdio.h>
#include <unistd.h>

#define MESSAGES_MAX 6000
#define WORKERS 6
#define VALUES 20

enum form {
    FORM_EQUAL,
    FORM_REAL_FIRST,
    FORM_TWO_KEYS,
    FORM_OTHER_KEY,
    FORM_RANGE,
    FORM_EITHER,
    FORM_UNSIEVED,
    FORM_COUNT,
};

struct modelled {
    int k;
    int j;
    uint8_t priority;
    bool durable;
    bool gone;
    bool held;
    bool seen;
};

struct selector {
    struct worker *worker;
    enum form form;
    int value;
};

struct model {
    struct rig *rig;
    struct random random;
    struct modelled messages[MESSAGES_MAX];
    int count;
    int workers;
    struct selector selectors[WORKERS];
};

static int draw(struct model *model, int limit)
{
    return (int)(random_next(&model->random) % (uint64_t)limit);
}

static bool is_for(const struct selector *selector, const struct modelled *message)
{
    if (selector->form == FORM_OTHER_KEY)
        return message->j == selector->value;
    if (selector->form == FORM_RANGE)
        return message->k > selector->value;
    if (selector->form == FORM_EITHER && message->k == 1)
        return true;
    return message->k == selector->value && (selector->form != FORM_TWO_KEYS || message->j == 1);
}

static void open_selector(struct model *model, struct selector *selector)
{
    static const char *const forms[FORM_COUNT][2] = {{"k = ", ""},    {"", ".0 = k"}, {"k = ", " AND j = 1"},
                                                     {"j = ", ""},    {"k > ", ""},   {"k = 1 OR k = ", ""},
                                                     {"k + 0 = ", ""}};
    char text[64];

    selector->form = (enum form)draw(model, FORM_COUNT);
    selector->value = draw(model, selector->form == FORM_OTHER_KEY ? 3 : VALUES);
    snprintf(text, sizeof(text), "%s%d%s", forms[selector->form][0], selector->value,
             forms[selector->form][1]);
    selector->worker = worker_open_with(model->rig, "q", 1 + (size_t)draw(model, 30),
                                        (struct consumer_options){.filter = str_from(text)});
}

static void send_one(struct model *model)
{
    struct modelled *message = &model->messages[model->count];
    struct send send = rig_message("q", model->count);
    struct buf encoded = {0};

    message->k = draw(model, VALUES);
    message->j = draw(model, 3);
    send.headers.priority = message->priority = (uint8_t)MIN(draw(model, 10), 2);
    send.headers.durable = message->durable = draw(model, 4) > 0;
    struct property properties[] = {
        {STR("n"), value_integer(VALUE_INT, model->count++)},
        {STR("k"), value_integer(draw(model, 2) ? VALUE_LONG : VALUE_BYTE, message->k)},
        {STR("j"), value_integer(VALUE_INT, message->j)},
    };

    content_encode(&encoded, &(struct content){.properties = {properties, COUNT_OF(properties)}});
    send.encoded = buf_str(&encoded);
    rig_send(model->rig, send);
    buf_free(&encoded);
}

static void answer_some(struct model *model, struct worker *worker)
{
    for (int left = draw(model, 30); left > 0 && worker_oldest(worker) != NULL; left--) {
        struct delivery *delivery = worker_oldest(worker);
        bool acknowledged = model->messages[delivery_number(delivery)].gone = draw(model, 5) > 0;

        worker_answer(worker, delivery,
                      (struct settlement){.outcome = acknowledged ? OUTCOME_ACK : OUTCOME_RELEASE,
                                          .accompanied = true});
    }
}

static void take_a_step(struct model *model)
{
    struct selector *selector = &model->selectors[draw(model, model->workers)];
    int choice = draw(model, 100);

    if (choice < 25) {
        for (int left = draw(model, choice < 6 ? 300 : 5); left > 0 && model->count < MESSAGES_MAX; left--)
            send_one(model);
    } else if (choice < 32) {
        rig_advance(model->rig, 1200);
    } else if (selector->worker == NULL) {
        open_selector(model, selector);
    } else if (choice < 52) {
        worker_close(selector->worker, OUTCOME_RELEASE);
        selector->worker = NULL;
    } else {
        answer_some(model, selector->worker);
    }
    rig_advance(model->rig, 5);
}

static void note_held(struct model *model, const struct selector *selector)
{
    for (struct delivery *each = worker_oldest(selector->worker); each != NULL; each = delivery_next(each)) {
        struct modelled *message = &model->messages[delivery_number(each)];

        assert_true(!message->gone && !message->held && is_for(selector, message));
        message->held = true;
    }
}

/* What is left for it needs a full prefetch, and was not overtaken by a first delivery of its own priority.
 */
static void assert_none_skipped(const struct model *model, const struct selector *selector)
{
    int latest[PRIORITY_COUNT] = {0};

    for (struct delivery *each = worker_oldest(selector->worker); each != NULL; each = delivery_next(each)) {
        const struct modelled *message = &model->messages[delivery_number(each)];

        if (!message->seen)
            latest[message->priority] = MAX(latest[message->priority], delivery_number(each));
    }
    for (int number = 0; number < model->count; number++) {
        const struct modelled *message = &model->messages[number];

        if (message->gone || message->held || !is_for(selector, message))
            continue;
        assert_int_equal(selector->worker->held, selector->worker->prefetch);
        assert_true(message->seen || number >= latest[message->priority]);
    }
}

static void compare(struct model *model)
{
    for (int number = 0; number < model->count; number++) {
        model->messages[number].seen |= model->messages[number].held;
        model->messages[number].held = false;
    }
    for (size_t i = 0; i < WORKERS; i++) {
        if (model->selectors[i].worker != NULL)
            note_held(model, &model->selectors[i]);
    }
    for (size_t i = 0; i < WORKERS; i++) {
        if (model->selectors[i].worker != NULL)
            assert_none_skipped(model, &model->selectors[i]);
    }
}

static void test_selectors_get_all_that_match_in_order_whatever_the_cache(void **state)
{
    static const size_t caches[] = {2, 4 * KIB, 16 * KIB, 256 * KIB};
    static struct model model;

    (void)state;
    for (uint64_t seed = 0; seed < 16; seed++) {
        model = (struct model){.rig = rig_open("", "", caches[seed % COUNT_OF(caches)]), .random = {seed}};
        /* One that is alone has its messages sifted. */
        model.workers = seed < 8 ? WORKERS : 1 + (seed >= 12);
        rig_declare(model.rig, "q", NULL, 0);
        for (int step = 0; step < 300; step++) {
            take_a_step(&model);
            compare(&model);
        }
        rig_close(model.rig);
    }
}

static void test_a_waiting_selector_leaves_others_their_reads_when_entries_are_many(void **state)
{
    struct rig *rig = rig_open("", "", 0);
    struct error error;
    bool wait;

    (void)state;
    for (int number = 0; number < 66000; number++) {
        struct send send = rig_message("other", number);

        send.deliver_at_ms = rig->fake.runtime.wall_ms + 3600000;
        assert_int_equal(session_send(rig->session, &send, &wait, &error), SEND_ROUTED);
        if (number % 500 == 0)
            rig_advance(rig, 5);
    }
    worker_open_with(rig, "q", 10, (struct consumer_options){.filter = STR("n = 1")});
    rig_send_range(rig, "q", 2, 300);
    rig_advance(rig, 2000);

    struct worker *plain = worker_open(rig, "q", 10);

    for (int number = 2; number <= 300; number++)
        worker_settle(plain, number, OUTCOME_ACK);
    rig_close(rig);
}

/* Returns how often the disk was read for the one message that it takes. */
static uint64_t take_selected(struct rig *rig, const char *filter, int number)
{
    uint64_t before = fake_disk_reads(rig->disk);
    struct worker *worker =
        worker_open_with(rig, "q", 10, (struct consumer_options){.filter = str_from(filter)});

    rig_advance(rig, 5);
    worker_settle(worker, number, OUTCOME_ACK);
    worker_close(worker, OUTCOME_RELEASE);
    return fake_disk_reads(rig->disk) - before;
}

static void test_earlier_selectors_do_not_keep_a_later_one_from_skipping(void **state)
{
    struct rig *rig = rig_open("", "", 4 * KIB);

    (void)state;
    for (int number = 0; number < 5000; number++) {
        struct property properties[] = {{STR("n"), value_integer(VALUE_INT, number)},
                                        {STR("id"), value_integer(VALUE_LONG, 1700000000000 + number)},
                                        {STR("region"), value_string(STR("eu"))}};
        struct send send = rig_message("q", number);
        struct buf encoded = {0};

        content_encode(&encoded, &(struct content){.properties = {properties, COUNT_OF(properties)}});
        send.encoded = buf_str(&encoded);
        rig_send(rig, send);
        buf_free(&encoded);
    }
    rig_advance(rig, 2000);
    take_selected(rig, "region = 'eu' AND n = 1", 1);
    uint64_t all = take_selected(rig, "id > 0 AND region = 'eu' AND n = 2", 2);

    assert_true(all > 100);
    assert_true(take_selected(rig, "id = 1700000004000 AND region = 'eu'", 4000) < 5);
    rig_close(rig);
}

static void test_what_one_selector_has_refused_is_there_for_the_next(void **state)
{
    struct rig *rig = rig_open("", "", 64 * KIB);

    (void)state;
    rig_send_range(rig, "q", 0, 999);
    rig_restart(rig);
    /* Without more credit, it leaves judged entries ahead of its cursor. */
    struct worker *picky =
        worker_open_with(rig, "q", 1, (struct consumer_options){.filter = STR("n + 0 = 5")});

    rig_advance(rig, 5);
    assert_int_equal(delivery_number(worker_oldest(picky)), 5);
    struct worker *plain = worker_open(rig, "q", 10);

    rig_advance(rig, 5);
    for (int number = 0; number <= 999; number += number == 4 ? 2 : 1)
        worker_settle(plain, number, OUTCOME_ACK);
    rig_close(rig);
}

static void test_a_selector_removes_the_expired_messages_that_it_passes(void **state)
{
    struct rig *rig = rig_open(SET("message-expiry-scan-period", -1), "", 64 * KIB);

    (void)state;
    for (int number = 0; number < 300; number++) {
        struct send send = rig_message("q", number);

        send.headers.expires_ms = number % 2 == 0 ? rig->fake.runtime.wall_ms + 1000 : 0;
        rig_send(rig, send);
    }
    rig_restart(rig);
    rig_advance(rig, 2000);
    assert_int_equal(rig_stats(rig, "q").messages, 300);
    worker_open_with(rig, "q", 1, (struct consumer_options){.filter = STR("n + 0 < 0")});
    rig_advance(rig, 5);
    assert_int_equal(rig_stats(rig, "q").messages, 150);
    rig_close(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_selectors_get_all_that_match_in_order_whatever_the_cache),
        cmocka_unit_test(test_a_waiting_selector_leaves_others_their_reads_when_entries_are_many),
        cmocka_unit_test(test_what_one_selector_has_refused_is_there_for_the_next),
        cmocka_unit_test(test_a_selector_removes_the_expired_messages_that_it_passes),
        cmocka_unit_test(test_earlier_selectors_do_not_keep_a_later_one_from_skipping),
    };

    /* Readers that undo each other's work would turn the engine for ever. */
    alarm(300);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
