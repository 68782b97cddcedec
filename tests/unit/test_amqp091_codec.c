/* Field tables and content headers of AMQP 0-9-1. */
#include "protocol/amqp091/wire.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static const struct value numbers[] = {{.type = VALUE_BYTE, .integer = -1},
                                       {.type = VALUE_UINT, .integer = 4000000000}};
static const struct property inner[] = {{STR_INIT("list"), {.type = VALUE_LIST, .list = {numbers, 2}}}};
static const struct property every_type[] = {
    {STR_INIT("null"), {.type = VALUE_NULL}},
    {STR_INIT("bool"), {.type = VALUE_BOOL, .integer = 1}},
    {STR_INIT("ubyte"), {.type = VALUE_UBYTE, .integer = 200}},
    {STR_INIT("short"), {.type = VALUE_SHORT, .integer = -300}},
    {STR_INIT("ushort"), {.type = VALUE_USHORT, .integer = 60000}},
    {STR_INIT("int"), {.type = VALUE_INT, .integer = -70000}},
    {STR_INIT("long"), {.type = VALUE_LONG, .integer = INT64_MIN}},
    {STR_INIT("time"), {.type = VALUE_TIMESTAMP, .integer = 5000}},
    {STR_INIT("float"), {.type = VALUE_FLOAT, .real = 1.5}},
    {STR_INIT("double"), {.type = VALUE_DOUBLE, .real = -2.25}},
    {STR_INIT("text"), {.type = VALUE_STRING, .bytes = STR_INIT("é")}},
    {STR_INIT("bytes"), {.type = VALUE_BYTES, .bytes = STR_INIT("a")}},
    {STR_INIT("map"), {.type = VALUE_MAP, .map = {inner, 1}}},
};

static struct message *neutral_message(void)
{
    struct content content = {.type = STR("order"),
                              .properties = {every_type, COUNT_OF(every_type)},
                              .body_kind = BODY_TEXT,
                              .body = value_string(STR("body"))};
    struct buf encoded = {0};

    content_encode(&encoded, &content);

    struct message *message = message_create(&(struct headers){0}, FORMAT_NEUTRAL, buf_str(&encoded));

    buf_free(&encoded);
    return message;
}

/* Returns the length of the content header. */
static size_t put_stored(struct buf *out, size_t limit)
{
    struct message *message = neutral_message();
    struct buf scratch = {0};
    struct str body = amqp091_encode(out, message, 1, limit, 0, &scratch);
    size_t header_length = out->len;

    buf_put_str(out, body);
    buf_free(&scratch);
    message_unref(&message);
    return header_length;
}

static void every_type_comes_back_as_it_went(void **state)
{
    struct arena arena = {0};
    struct buf stored = {0};
    struct content content;

    (void)state;
    put_stored(&stored, 4096);
    assert_true(amqp091_decode(buf_str(&stored), &arena, &content));
    assert_true(content.body_kind == BODY_TEXT && str_is(content.body.bytes, "body") &&
                str_is(content.type, "order"));
    assert_int_equal(content.properties.count, COUNT_OF(every_type));
    for (size_t i = 0; i < COUNT_OF(every_type); i++) {
        assert_int_equal(content.properties.items[i].value.type, every_type[i].value.type);
        assert_true(value_equal(&content.properties.items[i].value, &every_type[i].value));
    }
    arena_free(&arena);
    buf_free(&stored);
}

static void a_header_keeps_to_its_limit_and_counts_what_it_omits(void **state)
{
    (void)state;
    for (size_t limit = 80; limit < 300; limit++) {
        struct arena arena = {0};
        struct buf stored = {0};
        struct content content;
        int64_t omitted = 0;

        assert_in_range(put_stored(&stored, limit), 0, limit);
        assert_true(amqp091_decode(buf_str(&stored), &arena, &content));

        bool counted = value_to_int(props_get(content.properties, STR("x-omitted-headers")), &omitted);

        assert_int_equal(content.properties.count - counted + (size_t)omitted, COUNT_OF(every_type));
        arena_free(&arena);
        buf_free(&stored);
    }
}

static void a_header_that_is_cut_short_is_refused(void **state)
{
    struct arena arena = {0};
    struct buf stored = {0};
    struct content content;

    (void)state;
    for (size_t length = put_stored(&stored, 4096); length-- > 0;)
        assert_false(amqp091_decode(str_make(stored.data, length), &arena, &content));
    arena_free(&arena);
    buf_free(&stored);
}

static void the_deepest_table_fits_the_neutral_form(void **state)
{
    struct property levels[AMQP091_DEPTH_MAX + 2] = {{STR("leaf"), {.type = VALUE_NULL}}};
    struct arena arena = {0};

    (void)state;
    for (size_t depth = 1; depth < COUNT_OF(levels); depth++) {
        struct content content = {0};
        struct buf table = {0};
        struct buf neutral = {0};

        levels[depth] = (struct property){STR("k"), {.type = VALUE_MAP, .map = {&levels[depth - 1], 1}}};
        amqp091_put_entry(&table, levels[depth].name, &levels[depth].value);
        assert_int_equal(amqp091_table_decode(buf_str(&table), &arena, &content.properties),
                         depth <= AMQP091_DEPTH_MAX);
        content_encode(&neutral, &content);
        assert_true(content_decode(buf_str(&neutral), &arena, &content));
        buf_free(&table);
        buf_free(&neutral);
    }
    arena_free(&arena);
}

static void the_long_of_py_amqp_is_respelled(void **state)
{
    char table[] = "\1LA\0\0\0\11LLLLLLLLL";

    (void)state;
    assert_true(amqp091_table_normalise(table, sizeof(table) - 1));
    assert_memory_equal(table, "\1LA\0\0\0\11lLLLLLLLL", sizeof(table));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_type_comes_back_as_it_went),
        cmocka_unit_test(a_header_keeps_to_its_limit_and_counts_what_it_omits),
        cmocka_unit_test(a_header_that_is_cut_short_is_refused),
        cmocka_unit_test(the_deepest_table_fits_the_neutral_form),
        cmocka_unit_test(the_long_of_py_amqp_is_respelled),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
