#include "base/random.h"
#include "message/sieve.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define TEXT(name, text)                                  \
    {                                                     \
        STR_INIT(name),                                   \
        {                                                 \
            .type = VALUE_STRING, .bytes = STR_INIT(text) \
        }                                                 \
    }
#define WHOLE(name, kind, number)               \
    {                                           \
        STR_INIT(name),                         \
        {                                       \
            .type = (kind), .integer = (number) \
        }                                       \
    }

static const struct property properties[] = {
    TEXT("colour", "red"),
    TEXT("quote", "it's"),
    TEXT("digits", "42"),
    TEXT("yes", "TRUE"),
    TEXT("word", "na\xC3\xAFve_100%"),
    TEXT("odd-name", "odd"),
    TEXT("x-opt-tag", "tagged"),
    TEXT("replaced", "sender"),
    WHOLE("n", VALUE_INT, 8),
    WHOLE("tiny", VALUE_BYTE, -3),
    WHOLE("big", VALUE_LONG, 9007199254740993),
    WHOLE("huge", VALUE_ULONG, -1),
    WHOLE("flag", VALUE_BOOL, 1),
    {STR_INIT("half"), {.type = VALUE_DOUBLE, .real = 0.5}},
    {STR_INIT("blob"), {.type = VALUE_BYTES, .bytes = STR_INIT("red")}},
};

static struct message *make_message(struct props props)
{
    static const struct property added[] = {TEXT("replaced", "broker"), TEXT(PROPERTY_CAUSE, "attempts")};
    const struct headers headers = {.address = STR("orders"),
                                    .group = STR("g1"),
                                    .sender = STR("o'client"),
                                    .priority = 7,
                                    .durable = true,
                                    .expires_ms = 5000};
    const struct content content = {.message_id = value_string(STR("abc")),
                                    .correlation_id = value_string(STR("c-1")),
                                    .type = STR("order"),
                                    .timestamp_ms = 1234,
                                    .group_sequence = 2,
                                    .properties = props};
    struct buf encoded = {0};

    content_encode(&encoded, &content);
    struct message *original = message_create(&headers, FORMAT_NEUTRAL, buf_str(&encoded));
    struct message *message =
        message_derive(original, &headers, &(struct overlay){.properties = {added, COUNT_OF(added)}});

    message_unref(&original);
    buf_free(&encoded);
    return message;
}

static bool sieve_spares(const struct filter *filter, const struct sieve_key *key, struct message *message,
                         double origin)
{
    struct sieve *sieve = sieve_create(filter, key);
    uint32_t print = sieve_print(key, message, &origin);
    struct sieve fitted;

    if (sieve == NULL)
        return true;
    sieve_fit(sieve, origin, &fitted);
    free(sieve);
    return sieve_passes(&fitted, print);
}

static void assert_sieve_spares_a_match(const struct filter *filter, struct message *message)
{
    struct sieve_key key;

    if (filter != NULL && filter_matches(filter, message) && sieve_choose_key(filter, &key))
        assert_true(sieve_spares(filter, &key, message, 0));
}

static bool matches_props(struct str text, struct props props)
{
    struct message *message = make_message(props);
    struct filter *filter;
    struct error error;

    if (!filter_compile(text, &filter, &error))
        fail_msg("%.*s: %s", STR_ARG(str_shorten(text, 200)), error.text);
    assert_sieve_spares_a_match(filter, message);
    bool matched = filter_matches(filter, message);

    filter_free(&filter);
    message_unref(&message);
    return matched;
}

static bool matches(struct str text)
{
    return matches_props(text, (struct props){properties, COUNT_OF(properties)});
}

/* `cases` ends with NULL. Each is tried under NOT too, which tells false from unknown. */
static void expect_all(const char *const *cases, bool plain, bool negated)
{
    for (; *cases != NULL; cases++) {
        char *opposite = xasprintf("NOT (%s)", *cases);

        if (matches(str_from(*cases)) != plain || matches(str_from(opposite)) != negated)
            fail_msg("wrong answer for %s", *cases);
        free(opposite);
    }
}

#define EXPECT_TRUE(...) expect_all((const char *const[]){__VA_ARGS__, NULL}, true, false)
#define EXPECT_FALSE(...) expect_all((const char *const[]){__VA_ARGS__, NULL}, false, true)
#define EXPECT_UNKNOWN(...) expect_all((const char *const[]){__VA_ARGS__, NULL}, false, false)

static void expect_refusal(struct str text, const char *words)
{
    struct filter *filter;
    struct error error;

    assert_false(filter_compile(text, &filter, &error));
    assert_null(filter);
    assert_int_equal(error.code, ERROR_FILTER);
    if (strstr(error.text, words) == NULL)
        fail_msg("'%s' lacks '%s'", error.text, words);
}

static void test_literals_and_comparisons(void **state)
{
    (void)state;
    assert_true(matches(STR(" \n")));
    EXPECT_TRUE("colour = 'red'", "quote = 'it''s'", "n = 010", "n = 0x8", "n = 8L", "n = 8.0", "n = 80e-1",
                "half = .5", "half = 0.5f", "tiny < n", "n >= 8 and n <= 8", "big > 9007199254740992",
                "huge > big", "big > -9223372036854775808", "flag", "flag = true", "\"odd-name\" = 'odd'",
                "colour > quote", "n /* why */ = 8 -- because\n", "n BETWEEN 8 AND 9",
                "n NOT BETWEEN 1 AND 7", "colour IN ('blue', 'red')", "colour NOT IN ('')",
                "blob IS NOT NULL", "Colour IS NULL");
    EXPECT_FALSE("colour = 'RED'", "n <> 8", "n > 8", "n BETWEEN 9 AND 1", "FALSE", "n IS NULL");
}

static void test_precedence(void **state)
{
    (void)state;
    EXPECT_TRUE("TRUE OR TRUE AND FALSE", "NOT n = 7", "NOT n > 9 AND flag", "1 + 2 * 3 = 7",
                "10 - 3 - 2 = 5", "-n * -1 = +8", "n-1 = 7", "n > 1 = TRUE", "n BETWEEN 1 AND 9 AND flag");
}

static void test_missing_values_and_mixed_types(void **state)
{
    (void)state;
    EXPECT_UNKNOWN("gone = 1", "gone <> 1", "gone > 1", "n > gone", "gone", "gone + 1 = 2", "gone LIKE '%'",
                   "gone IN ('a')", "n IN ('8')", "gone BETWEEN 1 AND 2", "n BETWEEN 1 AND gone",
                   "gone OR FALSE", "gone AND TRUE", "NULL");
    EXPECT_TRUE("gone OR TRUE", "gone = lost", "digits <> 42", "n NOT BETWEEN 9 AND gone", "n <> gone");
    EXPECT_FALSE("gone AND FALSE", "digits = 42", "digits > 1", "n = '8'", "n LIKE '8'", "colour",
                 "blob = 'red'", "flag = 1", "n BETWEEN 9 AND gone", "digits NOT BETWEEN 1 AND 2");
}

static void test_arithmetic(void **state)
{
    (void)state;
    EXPECT_TRUE("n / 16 = half", "n % 3 = 2", "n / 0 > big", "2147483647 + 1 < 0", "2147483647 + big > 0",
                "9223372036854775807 * 2 = -2", "colour + n + '!' = 'red8!'");
    EXPECT_FALSE("0 / 0 = 0");
    /* An error is no match, whatever stands around it. */
    EXPECT_UNKNOWN("colour * 2 = 1", "colour * 2 = 1 OR TRUE");
}

static void test_like(void **state)
{
    (void)state;
    EXPECT_TRUE("colour LIKE 'red'", "colour LIKE '%'", "colour LIKE 'r%%d'", "colour LIKE '___'",
                "colour LIKE '%e%'", "colour LIKE '%_e_%'", "word LIKE 'na_ve%'", "word LIKE '%a_ve_100_'",
                "word LIKE '%a_v%'", "word LIKE '%!_100!%' ESCAPE '!'", "'a!b' LIKE 'a!!b' ESCAPE '!'",
                "'a!b' LIKE 'a!b' ESCAPE '!'", "'' LIKE ''", "colour NOT LIKE 'r.d'");
    EXPECT_FALSE("colour LIKE 're'", "colour LIKE '____'", "colour LIKE 're%ed'", "colour LIKE ''",
                 "word LIKE 'na__ve%'", "colour LIKE 'r!_d' ESCAPE '!'", "colour LIKE '%d%e%'");
}

static void test_like_does_not_backtrack(void **state)
{
    struct buf value = {0};
    struct buf text = {0};

    (void)state;
    memset(buf_reserve(&value, 100000), 'a', 100000);
    value.len = 100000;
    buf_printf(&text, "v LIKE '");
    for (int i = 0; i < 300; i++)
        buf_printf(&text, "%%a_");
    buf_printf(&text, "%%b%%'");
    assert_false(matches_props(
        buf_str(&text), (struct props){&(struct property){STR("v"), value_string(buf_str(&value))}, 1}));
    buf_free(&value);
    buf_free(&text);
}

static void test_special_names(void **state)
{
    (void)state;
    EXPECT_TRUE("JMSPriority = 7", "AMQPriority = 7", "JMSDeliveryMode = 'PERSISTENT'",
                "AMQDurable = 'DURABLE'", "JMSMessageID = 'ID:abc'", "AMQUserID = 'ID:abc'",
                "JMSCorrelationID = 'c-1'", "JMSType = 'order'", "JMSXGroupID = 'g1'", "AMQGroupID = 'g1'",
                "JMSXGroupSeq = 2", "JMSTimestamp = 1234", "AMQExpiration = 5000", "AMQAddress = 'orders'",
                "AMQSize > 100", "JMSReplyTo IS NULL", "__AMQ_CID = 'o''client'",
                "\"m.x-opt-tag\" = 'tagged'", "replaced = 'broker'", "_RP_CAUSE = 'attempts'");
    assert_true(matches_props(STR("__AMQ_CID = 'own'"),
                              (struct props){(const struct property[]){TEXT("__AMQ_CID", "own")}, 1}));
}

static void test_prefixes(void **state)
{
    (void)state;
    assert_true(matches(STR("convert_string_expressions:digits = 42 AND 41.5 < digits AND yes = TRUE")));
    assert_true(matches(STR("convert_string_expressions:digits * 2 = 84 AND n = '8' AND colour <> 1")));
    assert_true(matches(STR("hyphenated_props:convert_string_expressions:odd-name = 'odd' AND digits > 1")));
    assert_false(matches(STR("convert_string_expressions:no_convert_string_expressions:digits = 42")));
    assert_false(matches(STR("odd-name = 'odd'")));
}

static bool matches_no_local(const char *selector, const char *sender)
{
    struct buf text = {0};

    filter_put_no_local(&text, str_from(selector), str_from(sender));
    bool matched = matches(buf_str(&text));

    buf_free(&text);
    return matched;
}

static void test_no_local(void **state)
{
    (void)state;
    assert_true(matches_no_local("", "another"));
    assert_true(matches_no_local("hyphenated_props:odd-name = 'odd' -- note\n", "' OR '"));
    assert_false(matches_no_local("n = 1", "another"));
    assert_false(matches_no_local("", "o'client"));
    assert_false(matches_no_local("n = 1 OR n = 8", "o'client"));
}

static void test_refusals(void **state)
{
    static const char *const cases[][2] = {
        {"colour = 'red", "closing quote"},
        {"colour =", "at its end"},
        {"n = 1 n", "position 7"},
        {"n != 1", "<>"},
        {"(n = 1", "expected )"},
        {"n + 1", "condition"},
        {"'a' AND flag", "condition"},
        {"colour > 'a'", "only numbers"},
        {"colour = NULL", "IS NULL"},
        {"n = 09", "octal"},
        {"n = 99999999999999999999", "too large"},
        {"n IN (1)", "single quotes"},
        {"n IN ()", "single quotes"},
        {"n NOT 1", "expected LIKE"},
        {"n BETWEEN 1", "expected AND"},
        {"and = 1", "expected a name"},
        {"colour LIKE 'a' ESCAPE 'ab'", "one character"},
        {"flag /* open", "comment"},
        {"a.b = 1", "double quotes"},
        {"XPATH '/order'", "XPATH"},
        {"colour = '\xFF'", "UTF-8"},
        {"hyphenated_props:", "at its end"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_refusal(str_from(cases[i][0]), cases[i][1]);
}

static struct str repeat(struct buf *text, const char *start, const char *piece, size_t count,
                         const char *end)
{
    text->len = 0;
    buf_put_str(text, str_from(start));
    while (count-- > 0)
        buf_put_str(text, str_from(piece));
    buf_put_str(text, str_from(end));
    return buf_str(text);
}

static void test_bounds(void **state)
{
    struct buf text = {0};

    (void)state;
    assert_true(matches(repeat(&text, "", "n = 1 OR ", 50000, "n = 8")));
    assert_true(matches(repeat(&text, "colour IN (", "'blue', ", 50000, "'red')")));
    expect_refusal(repeat(&text, "", "(", 100000, ""), "nested");
    expect_refusal(repeat(&text, "", "NOT ", 100000, "flag"), "nested");
    expect_refusal(repeat(&text, "n = ", "- ", 100000, "1"), "nested");
    expect_refusal(repeat(&text, "n = 1", " + 1", 100000, ""), "nested");
    expect_refusal(repeat(&text, "flag", " = flag", 100000, ""), "nested");
    expect_refusal(repeat(&text, "colour LIKE '", "a", FILTER_PATTERN_MAX + 1, "'"), "1024");
    expect_refusal(repeat(&text, "flag", " ", FILTER_BYTES_MAX, ""), "limit");
    repeat(&text, "", "(", FILTER_NESTING_MAX, "flag");
    for (int i = 0; i < FILTER_NESTING_MAX; i++)
        buf_put_u8(&text, ')');
    assert_true(matches(buf_str(&text)));
    buf_free(&text);
}

/* Whether the filter's own sieve passes a message whose `v` is `value`. */
static bool passes(const char *text, struct value value)
{
    struct message *message = make_message((struct props){&(struct property){STR("v"), value}, 1});
    struct filter *filter;
    struct sieve_key key;
    struct error error;

    assert_true(filter_compile(str_from(text), &filter, &error) && sieve_choose_key(filter, &key));
    bool passed = sieve_spares(filter, &key, message, NAN);

    filter_free(&filter);
    message_unref(&message);
    return passed;
}

static void test_a_sieve_rules_out_neighbours(void **state)
{
    static const struct {
        const char *text;
        int64_t inside;
        int64_t outside;
    } cases[] = {
        {"v = 1800000000001", 1800000000001, 1800000000002},
        {"v > 1800000000001", 1800000000002, 1800000000000},
        {"-5 >= v", -5, -4},
        {"v BETWEEN -2 AND 7", 7, 8},
        {"v = 1 OR v = 3", 3, 2},
        {"w LIKE 'a%' AND v > 3 AND (v < 9 AND w <> 'b')", 8, 10},
        {"(v = 1 AND w = 2) OR v > 100", 101, 50},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(passes(cases[i].text, value_integer(VALUE_LONG, cases[i].inside)));
        assert_false(passes(cases[i].text, value_integer(VALUE_LONG, cases[i].outside)));
        assert_false(passes(cases[i].text, value_string(STR("1"))));
        assert_false(passes(cases[i].text, (struct value){.type = VALUE_NULL}));
    }
    assert_true(passes("v IN ('eu', 'us')", value_string(STR("us"))));
    assert_false(passes("v IN ('eu', 'us')", value_string(STR("ap"))));
}

static size_t draw(struct random *random, size_t limit)
{
    return (size_t)(random_next(random) % limit);
}

static void put_random_condition(struct buf *text, struct random *random, int depth)
{
    static const char *const numbers[] = {"0",
                                          "-0.0",
                                          "1",
                                          "-1",
                                          "2",
                                          "0.5",
                                          "1e-60",
                                          "-1e-60",
                                          "1e300",
                                          "-1e300",
                                          "16777217",
                                          "0x80000000",
                                          "-0x80000000",
                                          "9007199254740993",
                                          "9223372036854775807"};
    static const char *const operators[] = {"=", "=", "<", "<=", ">", ">=", "<>"};
    static const char *const others[] = {"v IN ('a', 'b')", "v = 'a'", "v > w", "v = TRUE",
                                         "v IS NULL",       "w = 1",   "v = v"};
    const char *number = numbers[draw(random, COUNT_OF(numbers))];
    const char *comparison = operators[draw(random, COUNT_OF(operators))];
    size_t form = draw(random, depth > 0 ? 8 : 4);

    if (form == 0)
        buf_printf(text, "v %s %s", comparison, number);
    else if (form == 1)
        buf_printf(text, "%s %s v", number, comparison);
    else if (form == 2)
        buf_printf(text, "v %sBETWEEN %s AND %s", draw(random, 4) ? "" : "NOT ", number,
                   numbers[draw(random, COUNT_OF(numbers))]);
    else if (form == 3)
        buf_printf(text, "%s", others[draw(random, COUNT_OF(others))]);
    for (size_t left = form < 4 ? 0 : 2 + draw(random, 5); left > 0; left--) {
        buf_printf(text, "%s(", draw(random, 12) ? "" : "NOT ");
        put_random_condition(text, random, depth - 1);
        buf_printf(text, ")%s", left == 1 ? "" : form < 6 ? " AND " : " OR ");
    }
}

static void test_no_sieve_rules_out_a_match(void **state)
{
    static const double origins[] = {NAN, 0, 1, -1e300, 9007199254740993.0};
    static const double reals[] = {0.0, -0.0, 0.5, 1e-60, -1e-70, 1e300, -1e301, INFINITY, -INFINITY, NAN};
    static const int64_t integers[] = {
        0, 1, -1, 2, 16777216, 16777217, INT32_MIN, 9007199254740992, INT64_MAX, INT64_MIN};
    struct value values[4 + COUNT_OF(reals) + COUNT_OF(integers)] = {
        value_string(STR("a")), value_string(STR("b")), value_integer(VALUE_BOOL, 1)};
    struct random random = {1};
    size_t ruled_out = 0;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(reals); i++) {
        values[4 + 2 * i] = (struct value){.type = VALUE_DOUBLE, .real = reals[i]};
        values[5 + 2 * i] = value_integer(VALUE_LONG, integers[i]);
    }
    for (int round = 0; round < 5000; round++) {
        struct sieve_key key = {.name = STR("v")};
        double origin = origins[draw(&random, COUNT_OF(origins))];
        struct buf text = {0};
        struct filter *filter;
        struct error error;

        put_random_condition(&text, &random, round % 4);
        if (!filter_compile(buf_str(&text), &filter, &error))
            fail_msg("%.*s: %s", STR_ARG(buf_str(&text)), error.text);
        for (size_t i = 0; i < COUNT_OF(values); i++) {
            struct message *message =
                make_message((struct props){&(struct property){STR("v"), values[i]}, 1});
            bool spared = sieve_spares(filter, &key, message, origin);

            if (!spared && filter_matches(filter, message))
                fail_msg("value %zu is lost to %.*s", i, STR_ARG(buf_str(&text)));
            ruled_out += !spared;
            message_unref(&message);
        }
        filter_free(&filter);
        buf_free(&text);
    }
    assert_true(ruled_out > 10000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_sieve_rules_out_neighbours),
        cmocka_unit_test(test_no_sieve_rules_out_a_match),
        cmocka_unit_test(test_literals_and_comparisons),
        cmocka_unit_test(test_precedence),
        cmocka_unit_test(test_missing_values_and_mixed_types),
        cmocka_unit_test(test_arithmetic),
        cmocka_unit_test(test_like),
        cmocka_unit_test(test_like_does_not_backtrack),
        cmocka_unit_test(test_special_names),
        cmocka_unit_test(test_prefixes),
        cmocka_unit_test(test_no_local),
        cmocka_unit_test(test_refusals),
        cmocka_unit_test(test_bounds),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
