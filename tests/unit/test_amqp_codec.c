/* The AMQP 1.0 type system, and messages to and from the neutral form. */
#include "protocol/amqp/sections.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define assert_str(actual, literal) assert_true(str_eq(actual, STR(literal)))
#define NOW_MS 1000000

static struct arena arena;
static struct buf out;

static int reset(void **state)
{
    (void)state;
    arena_free(&arena);
    buf_free(&out);
    return 0;
}

static bool well_formed(struct str bytes, struct amqp_item *item_r, uint64_t *count_r)
{
    struct reader reader = reader_make(bytes);

    *count_r = 0;
    amqp_read(&reader, item_r);
    return !reader.failed && reader.left == 0 && amqp_check(item_r, count_r);
}

static struct value decoded(struct str bytes)
{
    struct amqp_item item;
    uint64_t count;

    assert_true(well_formed(bytes, &item, &count));
    return amqp_to_value(&item, &arena);
}

static void every_type_comes_back_and_no_prefix_passes(void **state)
{
    static const char long_text[300] = "long";
    const struct property entry = {STR("key"), value_integer(VALUE_BYTE, -128)};
    const struct value values[] = {
        {.type = VALUE_NULL},
        value_integer(VALUE_BOOL, 1),
        value_integer(VALUE_SHORT, -300),
        value_integer(VALUE_INT, INT32_MIN),
        value_integer(VALUE_LONG, INT64_MIN),
        value_integer(VALUE_UBYTE, 255),
        value_integer(VALUE_USHORT, 65535),
        value_integer(VALUE_UINT, 0),
        value_integer(VALUE_UINT, 256),
        value_integer(VALUE_ULONG, -1),
        value_integer(VALUE_CHAR, 0x1F600),
        value_integer(VALUE_TIMESTAMP, -5),
        {.type = VALUE_FLOAT, .real = 1.5},
        {.type = VALUE_DOUBLE, .real = -0.1},
        value_string(str_make(long_text, sizeof(long_text))),
        {.type = VALUE_SYMBOL, .bytes = STR("symbol")},
        {.type = VALUE_BYTES, .bytes = STR("\xff")},
        {.type = VALUE_UUID, .bytes = STR("0123456789abcdef")},
        {.type = VALUE_LIST, .list = {&entry.value, 1}},
        {.type = VALUE_MAP, .map = {&entry, 1}},
    };
    struct amqp_item item;
    uint64_t count;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        out.len = 0;
        amqp_put_value(&out, &values[i]);
        struct value back = decoded(buf_str(&out));

        assert_int_equal(back.type, values[i].type);
        assert_true(value_equal(&back, &values[i]));
        for (size_t length = 0; length < out.len; length++)
            assert_false(well_formed(str_make(out.data, length), &item, &count));
    }
}

static void encodings_that_we_never_write_are_read(void **state)
{
    (void)state;
    assert_int_equal(decoded(STR("\x54\xff")).integer, -1);
    assert_int_equal(decoded(STR("\x55\x80")).integer, -128);
    assert_int_equal(decoded(STR("\x56\x01")).integer, 1);
    assert_int_equal(decoded(STR("\x45")).list.count, 0);
    assert_int_equal(decoded(STR("\xe0\x06\x02\x60\x00\x01\x00\x02")).list.items[1].integer, 2);
    assert_int_equal(decoded(STR("\xe0\x06\x01\x00\x53\x09\x50\x07")).list.items[0].integer, 7);
    assert_int_equal(decoded(STR("\xe0\x02\x03\x41")).list.count, 3);
    assert_str(decoded(STR("\xc1\x04\x02\x52\x07\x40")).map.items[0].name, "7");
    assert_str(decoded(STR("\x00\xa3\x01x\x00\x53\x01\xa1\x01y")).bytes, "y");

    struct reader reader = reader_make(STR("\x00\xa3\x0e"
                                           "amqp:open:list"));

    assert_int_equal(amqp_read_descriptor(&reader), AMQP_OPEN);
}

static void malformed_values_are_refused(void **state)
{
    static const struct str cases[] = {
        STR_INIT("\x01"),
        STR_INIT("\xa1\x01\xff"),
        STR_INIT("\xc0\x00"),
        STR_INIT("\xc0\x02\x02\x40"),
        STR_INIT("\xc0\x03\x01\x40\x40"),
        STR_INIT("\xc1\x02\x01\x40"),
        STR_INIT("\xe0\x01\x05"),
        STR_INIT("\xe0\x03\x02\x50\x01"),
        STR_INIT("\xd0\x00\x00\x00\x04\xff\xff\xff\xff"),
        STR_INIT("\x00\x00\x53\x01\x40\x40"),
    };
    struct amqp_item item;
    uint64_t count;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_false(well_formed(cases[i], &item, &count));
}

static void nesting_is_bounded(void **state)
{
    struct amqp_item item;
    uint64_t count;

    (void)state;
    for (size_t depth = VALUE_DEPTH_MAX; depth <= VALUE_DEPTH_MAX + 1; depth++) {
        size_t places[VALUE_DEPTH_MAX + 1];

        out.len = 0;
        for (size_t i = 0; i < depth; i++)
            places[i] = amqp_begin_list(&out, AMQP_UNDESCRIBED);
        amqp_put_null(&out);
        for (size_t i = 0; i < depth; i++)
            amqp_end_compound(&out, places[i], 1);
        assert_int_equal(well_formed(buf_str(&out), &item, &count), depth == VALUE_DEPTH_MAX);
    }
}

static void billions_of_nulls_in_ten_bytes_are_not_expanded(void **state)
{
#define HOLLOW "\xf0\x00\x00\x00\x05\xff\xff\xff\xff\x40"
    struct content content;

    (void)state;
    assert_true(amqp_decode(STR("\x00\x53\x77" HOLLOW), &arena, &content));
    assert_int_equal(content.body_kind, BODY_BYTES);
    assert_false(amqp_decode(STR("\x00\x53\x74\xc1\x0e\x02\xa1\x01k" HOLLOW), &arena, &content));
}

static void bodies_map_as_in_jms(void **state)
{
#define TYPED(type) "\x00\x53\x73\xc0\x13\x07\x40\x40\x40\x40\x40\x40\xa3\x0a" type
#define JMS(type) "\x00\x53\x72\xc1\x17\x02\xa3\x12" ANNOTATION_JMS_TYPE "\x51" type
    static const struct {
        struct str encoded;
        enum body_kind kind;
    } cases[] = {
        {STR_INIT(""), BODY_NONE},
        {STR_INIT("\x00\x53\x77\x40"), BODY_NONE},
        {STR_INIT(JMS("\x05") "\x00\x53\x77\x40"), BODY_TEXT},
        {STR_INIT(JMS("\x03")), BODY_BYTES},
        {STR_INIT("\x00\x53\x77\xa1\x01x"), BODY_TEXT},
        {STR_INIT("\x00\x53\x77\xa0\x01x"), BODY_BYTES},
        {STR_INIT("\x00\x53\x75\xa0\x01x"), BODY_BYTES},
        {STR_INIT(TYPED("text/plain") "\x00\x53\x75\xa0\x01x"), BODY_TEXT},
        {STR_INIT(TYPED("text/plain") "\x00\x53\x75\xa0\x01\xff"), BODY_BYTES},
        {STR_INIT(TYPED("image/jpeg") "\x00\x53\x75\xa0\x01x"), BODY_BYTES},
        {STR_INIT("\x00\x53\x77\xc1\x01\x00"), BODY_MAP},
        {STR_INIT("\x00\x53\x76\x45"), BODY_LIST},
        {STR_INIT("\x00\x53\x77\x41"), BODY_VALUE},
    };
    struct content content;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(amqp_decode(cases[i].encoded, &arena, &content));
        assert_int_equal(content.body_kind, cases[i].kind);
    }
    assert_true(amqp_decode(STR("\x00\x53\x75\xa0\x01x\x00\x53\x75\xa0\x01y"), &arena, &content));
    assert_str(content.body.bytes, "xy");
    assert_true(
        amqp_decode(STR("\x00\x53\x76\xc0\x02\x01\x41\x00\x53\x76\xc0\x02\x01\x42"), &arena, &content));
    assert_int_equal(content.body.list.count, 2);
    assert_true(amqp_type_is_text(STR("application/vnd.api+json; charset=UTF-8")));
    assert_false(amqp_type_is_text(STR("text/plain;charset=latin1")));
}

/* Encodes the message, which it releases, and reads the result. */
static struct content as_delivered(struct message *message, struct amqp_envelope *envelope_r)
{
    struct amqp_sections sections;
    struct content content;
    struct error error;

    out.len = 0;
    buf_put_str(&out, amqp_encode(&out, message, &(struct amqp_occasion){1, NOW_MS, {0}}));
    message_unref(&message);
    assert_true(amqp_split(buf_str(&out), true, &sections, &error));
    assert_true(amqp_read_envelope(&sections, NOW_MS, envelope_r, &error));
    assert_true(amqp_decode(buf_str(&out), &arena, &content));
    return content;
}

static const struct property own[] = {{STR_INIT("n"), {.type = VALUE_SHORT, .integer = 3}},
                                      {STR_INIT(PROPERTY_ORIG_QUEUE), {.type = VALUE_NULL}}};

static struct message *neutral_message(void)
{
    struct headers headers = {.address = STR("work"),
                              .group = STR("g"),
                              .expires_ms = NOW_MS + 5,
                              .routing = ROUTING_MULTICAST,
                              .priority = 7,
                              .durable = true,
                              .ends_group = true};
    struct content content = {
        .message_id = value_string(STR("ID:1")),
        .correlation_id = value_integer(VALUE_ULONG, 2),
        .reply_to = STR("replies"),
        .reply_kind = DESTINATION_TEMPORARY_TOPIC,
        .type = STR("order"),
        .timestamp_ms = 99,
        .properties = {own, COUNT_OF(own)},
        .body_kind = BODY_OBJECT,
        .body = {.type = VALUE_BYTES, .bytes = STR("\xac\xed")},
    };

    content_encode(&out, &content);
    return message_create(&headers, FORMAT_NEUTRAL, buf_str(&out));
}

static void the_neutral_form_survives_amqp(void **state)
{
    struct amqp_envelope envelope;
    struct content content = as_delivered(neutral_message(), &envelope);

    (void)state;
    assert_str(envelope.headers.address, "work");
    assert_str(envelope.headers.group, "g");
    assert_int_equal(envelope.headers.expires_ms, NOW_MS + 5);
    assert_int_equal(envelope.headers.priority, 7);
    assert_true(envelope.headers.durable && envelope.headers.ends_group);
    assert_int_equal(envelope.destination, DESTINATION_TOPIC);
    assert_str(content.message_id.bytes, "ID:1");
    assert_int_equal(content.correlation_id.integer, 2);
    assert_str(content.reply_to, "replies");
    assert_int_equal(content.reply_kind, DESTINATION_TEMPORARY_TOPIC);
    assert_str(content.type, "order");
    assert_int_equal(content.timestamp_ms, 99);
    assert_true(props_equal(content.properties, (struct props){own, COUNT_OF(own)}));
    assert_int_equal(content.body_kind, BODY_OBJECT);
    assert_str(content.body.bytes, "\xac\xed");
}

static void what_the_broker_changed_replaces_the_senders(void **state)
{
    struct property origin = {STR(PROPERTY_ORIG_QUEUE), value_string(STR("work"))};
    struct amqp_envelope envelope;

    (void)state;
    as_delivered(neutral_message(), &envelope);
    struct message *original = message_create(&envelope.headers, FORMAT_AMQP, buf_str(&out));
    struct message *dead = message_derive(original, &(struct headers){.address = STR("DLQ")},
                                          &(struct overlay){.properties = {&origin, 1}});

    message_unref(&original);
    dead->readdressed = true;
    struct content content = as_delivered(dead, &envelope);

    assert_str(envelope.headers.address, "DLQ");
    assert_int_equal(envelope.headers.expires_ms, 0);
    assert_int_equal(content.properties.count, 2);
    assert_str(props_text(content.properties, origin.name), "work");
    assert_int_equal(content.reply_kind, DESTINATION_TEMPORARY_TOPIC);
    assert_str(content.body.bytes, "\xac\xed");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(every_type_comes_back_and_no_prefix_passes, reset),
        cmocka_unit_test_teardown(encodings_that_we_never_write_are_read, reset),
        cmocka_unit_test_teardown(malformed_values_are_refused, reset),
        cmocka_unit_test_teardown(nesting_is_bounded, reset),
        cmocka_unit_test_teardown(billions_of_nulls_in_ten_bytes_are_not_expanded, reset),
        cmocka_unit_test_teardown(bodies_map_as_in_jms, reset),
        cmocka_unit_test_teardown(the_neutral_form_survives_amqp, reset),
        cmocka_unit_test_teardown(what_the_broker_changed_replaces_the_senders, reset),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
