#include "../support/fake_runtime.h"
#include "base/log.h"
#include "security/accounts.h"
#include "security/security.h"
#include "security/throttle.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include <cmocka.h>

#define JAAS "org.apache.activemq.artemis.spi.core.security.jaas."
#define PROPERTIES(flag)                                                                                  \
    JAAS "PropertiesLoginModule " flag " reload=true org.apache.activemq.jaas.properties.user=\"users\" " \
         "org.apache.activemq.jaas.properties.role=\"${artemis.instance.etc}/roles\";\n"
#define CERTIFICATES(flag)                                                                                \
    JAAS "TextFileCertificateLoginModule " flag " org.apache.activemq.jaas.textfiledn.user=\"subjects\" " \
         "org.apache.activemq.jaas.textfiledn.role=\"roles\";\n"
#define GUEST(flag) JAAS "GuestLoginModule " flag ";\n"
#define ENTRY(modules) "/* licence */\nactivemq { // ours\n" modules "};\n"

/* Made by Artemis 2.40.0, for "secret" and for "p\u00e4ssword". */
#define ALICE_HASH                                                               \
    "ENC(1024:D100CA52F70F8366912B4D58F486D5E935E32A87499EF80E45124F37BC1E044F:" \
    "1AF62173E9493BF969153882DBBE0F4BF8EB880714B6336724BF2DF75AB63018"           \
    "FDA88B01E0D62A2FC06A1FE283FF4F571D1D7256921E11FC67E13AEADCB0A904)"
#define UMLAUT_HASH                                                              \
    "ENC(1024:758F303E39DDB620C61C5F128D06ADDD9B95F322B8788392E48B053327D64BD3:" \
    "49CE4C21EDD891AD74B1FBF5E4734D5B733E7FE4558E92BA170C7E5D3E634C22"           \
    "F379BF7D7C208E011337F380C877CB6B26D74552E1D15ADFA3704987CD9957F5)"

static const char *const file_names[] = {"login.config", "bootstrap.xml", "users", "roles", "subjects"};

struct rig {
    char directory[64];
    struct fake_runtime fake;
    struct config *config;
    struct security *security;
    struct error error;
};

struct attempt {
    struct rig *rig;
    struct login *login;
    struct identity *identity;
    struct error error;
    int64_t started_ms;
    int64_t took_ms;
};

/* NULL removes the file. */
static void put_file(struct rig *rig, const char *name, const char *text)
{
    char *path = xasprintf("%s/%s", rig->directory, name);

    unlink(path);
    if (text != NULL) {
        FILE *file = fopen(path, "w");

        assert_non_null(file);
        fputs(text, file);
        fclose(file);
    }
    free(path);
}

static int set_up(void **state)
{
    static const char xml[] =
        "<configuration xmlns='urn:activemq'><core xmlns='urn:activemq:core'>"
        "<acceptors><acceptor name='a'>tcp://127.0.0.1:61616</acceptor></acceptors>"
        "<security-settings><security-setting match='orders.#'>"
        "<permission type='send' roles='writers'/><permission type='consume' roles='readers'/>"
        "<permission type='browse' roles='guests'/>"
        "</security-setting></security-settings></core></configuration>";
    struct rig *rig = *state = xcalloc(1, sizeof(*rig));

    snprintf(rig->directory, sizeof(rig->directory), "/tmp/reprise-security-XXXXXX");
    assert_non_null(mkdtemp(rig->directory));
    char *path = xasprintf("%s/broker.xml", rig->directory);

    fake_runtime_init(&rig->fake, 1);
    rig->config = config_parse(str_from(xml), path, &(struct config_options){0});
    assert_non_null(rig->config);
    free(path);
    put_file(rig, "users", "alice = " ALICE_HASH "\r\nbob: plain\n");
    put_file(rig, "roles", "writers = alice, app\nreaders = bob,robot\n");
    put_file(rig, "subjects",
             "app = CN=app, O=\"Acme, Inc.\"\nrobot = /CN=robot-\\\\d+, OU=(?:a|b)\\\\.[\\\\w\\\\-]*?/\n");
    return 0;
}

static int tear_down(void **state)
{
    struct rig *rig = *state;

    security_close(&rig->security);
    config_unref(&rig->config);
    fake_runtime_free(&rig->fake);
    for (size_t i = 0; i < COUNT_OF(file_names); i++)
        put_file(rig, file_names[i], NULL);
    rmdir(rig->directory);
    free(rig);
    return 0;
}

static void open_with(struct rig *rig, const char *login_config)
{
    security_close(&rig->security);
    put_file(rig, "login.config", login_config);
    rig->security = security_open(&rig->fake.runtime, rig->config, &rig->error);
    if (rig->security == NULL)
        fail_msg("%s", rig->error.text);
}

static void answered(void *context, struct identity *identity, const struct error *error)
{
    struct attempt *attempt = context;

    attempt->login = NULL;
    attempt->identity = identity;
    attempt->took_ms = attempt->rig->fake.runtime.now_ms - attempt->started_ms;
    if (identity == NULL)
        attempt->error = *error;
}

static void begin(struct rig *rig, struct attempt *attempt, const char *user, const char *password,
                  const char *subject)
{
    const struct credentials credentials = {str_from(user), str_from(password), str_from(subject), NULL,
                                            "127.0.0.1"};

    *attempt = (struct attempt){.rig = rig, .started_ms = rig->fake.runtime.now_ms};
    attempt->login = security_login(rig->security, &credentials, answered, attempt);
    assert_non_null(attempt->login);
}

static struct attempt log_in(struct rig *rig, const char *user, const char *password, const char *subject)
{
    struct attempt attempt;

    begin(rig, &attempt, user, password, subject);
    fake_runtime_advance(&rig->fake, 2 * THROTTLE_DELAY_MAX_MS);
    assert_null(attempt.login);
    return attempt;
}

static bool may(struct rig *rig, const struct identity *identity, enum permission permission)
{
    return security_allows(rig->security, identity, permission, STR("orders.eu"), STR(""));
}

/* `expected` is the name, "?" if it is unverified, and the letters of send, consume and browse; or "refused".
 */
static void expect(struct rig *rig, const char *user, const char *password, const char *subject,
                   const char *expected)
{
    struct identity *identity = log_in(rig, user, password, subject).identity;
    char seen[100] = "refused";

    if (identity != NULL)
        snprintf(seen, sizeof(seen), "%.*s%s %s%s%s", STR_ARG(identity_name(identity)),
                 identity_verified(identity) ? "" : "?", may(rig, identity, PERMISSION_SEND) ? "s" : "",
                 may(rig, identity, PERMISSION_CONSUME) ? "c" : "",
                 may(rig, identity, PERMISSION_BROWSE) ? "b" : "");
    identity_unref(&identity);
    assert_string_equal(seen, expected);
}

static void test_hashes(void **state)
{
    struct buf hash = {0};

    (void)state;
    assert_true(password_matches(STR(UMLAUT_HASH), STR("p\xC3\xA4ssword")));
    assert_false(password_matches(STR(UMLAUT_HASH), STR(UMLAUT_HASH)));
    password_put_hash(&hash, STR("new"));
    assert_true(password_matches(buf_str(&hash), STR("new")));
    assert_false(password_matches(buf_str(&hash), STR("")));
    assert_false(password_hash_valid(STR("ENC(1024:AB:)")));
    assert_false(password_hash_valid(STR("ENC(0:AB:CD)")));
    assert_false(password_hash_valid(STR("ENC()")));
    buf_free(&hash);
}

static void test_passwords_and_roles(void **state)
{
    struct rig *rig = *state;

    open_with(rig, ENTRY(PROPERTIES("required")));
    expect(rig, "alice", "secret", NULL, "alice s");
    expect(rig, "alice", "secret", NULL, "alice s");
    expect(rig, "bob", "plain", NULL, "bob c");
    expect(rig, "alice", "plain", NULL, "refused");
    expect(rig, "alice", "", NULL, "refused");
    expect(rig, "", "", NULL, "refused");
    /* The decoy hash is alice's. */
    expect(rig, "bob", "secret", NULL, "refused");
    expect(rig, "nobody", "secret", NULL, "refused");

    struct identity *alice = log_in(rig, "alice", "secret", NULL).identity;

    assert_false(security_allows(rig->security, alice, PERMISSION_SEND, STR("elsewhere"), STR("")));
    identity_unref(&alice);
}

static void test_an_unknown_user_looks_like_a_wrong_password(void **state)
{
    struct rig *rig = *state;
    struct attempt attempts[2];

    open_with(rig, ENTRY(PROPERTIES("required")));
    for (size_t i = 0; i < COUNT_OF(attempts); i++) {
        begin(rig, &attempts[i], i == 0 ? "alice" : "nobody", "wrong", NULL);
        runtime_fire_timers(&rig->fake.runtime);
        assert_true(fake_runtime_run_lane(&rig->fake, LANE_COMPUTE));
        fake_runtime_settle(&rig->fake);
        assert_int_equal(attempts[i].error.code, ERROR_LOGIN);
    }
    assert_string_equal(attempts[0].error.text, attempts[1].error.text);
}

static void test_flags(void **state)
{
    struct rig *rig = *state;

    open_with(rig, ENTRY(PROPERTIES("sufficient") GUEST("sufficient")));
    expect(rig, "alice", "secret", NULL, "alice s");
    expect(rig, "alice", "wrong", NULL, "guest? b");
    open_with(rig, ENTRY(GUEST("sufficient credentialsInvalidate=true") PROPERTIES("sufficient")));
    expect(rig, "", "", NULL, "guest? b");
    expect(rig, "alice", "wrong", NULL, "refused");
    open_with(rig, ENTRY(PROPERTIES("required") GUEST("sufficient")));
    expect(rig, "alice", "wrong", NULL, "refused");
    expect(rig, "alice", "secret", NULL, "alice sb");
    open_with(rig, ENTRY(CERTIFICATES("requisite") PROPERTIES("optional")));
    expect(rig, "bob", "plain", NULL, "refused");
    expect(rig, "bob", "wrong", "CN=app,O=Acme\\, Inc.", "app s");
    expect(rig, "bob", "plain", "CN=app,O=Acme\\, Inc.", "app sc");
    open_with(rig, ENTRY(PROPERTIES("optional")));
    expect(rig, "bob", "wrong", NULL, "refused");
}

static void test_certificates(void **state)
{
    struct rig *rig = *state;

    put_file(rig, "bootstrap.xml",
             "<broker xmlns='http://activemq.apache.org/schema'>"
             "<jaas-security domain='people' certificate-domain='machines'/></broker>");
    open_with(rig, "people {" PROPERTIES("required") "}; machines {" CERTIFICATES(
                       "required") "};"
                                   "unused { " JAAS "LDAPLoginModule required a=\"${b}\"; };");
    expect(rig, "bob", "plain", NULL, "bob c");
    expect(rig, "", "", "CN=app,O=Acme\\2C Inc.", "app s");
    expect(rig, "", "", "CN=robot-12,OU=a.x-y", "robot c");
    expect(rig, "", "", "CN=robot-12,OU=a.x,O=more", "refused");
    expect(rig, "", "", "CN=robot-12\\, OU=a.x", "refused");
    expect(rig, "", "", "CN=robot-12,OU=a.x\\00", "refused");
    expect(rig, "bob", "plain", "CN=stranger", "refused");
}

static void expect_refusal(struct rig *rig, const char *name, const char *text, enum error_code code,
                           const char *words)
{
    put_file(rig, name, text);
    assert_false(security_check(rig->config, NULL, NULL, &rig->error));
    assert_null(security_open(&rig->fake.runtime, rig->config, &rig->error));
    assert_int_equal(rig->error.code, code);
    if (strstr(rig->error.text, words) == NULL)
        fail_msg("'%s' lacks '%s'", rig->error.text, words);
}

static void test_bad_files(void **state)
{
    struct rig *rig = *state;

    expect_refusal(rig, "login.config", NULL, ERROR_NOT_FOUND, "reprise create");
    expect_refusal(rig, "login.config", ENTRY(JAAS "LDAPLoginModule required;"), ERROR_UNSUPPORTED,
                   "line 3: the login module " JAAS "LDAPLoginModule");
    expect_refusal(rig, "login.config", ENTRY(GUEST("maybe")), ERROR_INVALID, "requisite");
    expect_refusal(rig, "login.config", ENTRY(GUEST("required a=\"b")), ERROR_INVALID, "closing quote");
    expect_refusal(rig, "login.config", "other {" GUEST("required") "};", ERROR_INVALID,
                   "no entry named activemq");
    expect_refusal(rig, "login.config", "activemq {" GUEST("required"), ERROR_INVALID, "expected");
    put_file(rig, "login.config", ENTRY(CERTIFICATES("optional") PROPERTIES("required")));
    expect_refusal(rig, "users", "\nalice = ENC(zz)", ERROR_INVALID, "users: line 2: user alice");
    expect_refusal(rig, "subjects", "a = /(?i)cn=a/", ERROR_UNSUPPORTED, "pattern");
    expect_refusal(rig, "subjects", NULL, ERROR_NOT_FOUND, "subjects");
    expect_refusal(rig, "bootstrap.xml", "<broker><security-manager class-name='a.B'/></broker>",
                   ERROR_UNSUPPORTED, "a.B");
}

static void test_changes_reach_those_who_are_logged_in(void **state)
{
    struct rig *rig = *state;

    open_with(rig, ENTRY(PROPERTIES("required")));
    struct identity *bob = log_in(rig, "bob", "plain", NULL).identity;

    assert_false(security_refresh(rig->security));
    put_file(rig, "roles", "writers = bob,carol");
    assert_true(security_refresh(rig->security));
    assert_true(may(rig, bob, PERMISSION_SEND));
    assert_false(may(rig, bob, PERMISSION_CONSUME));

    put_file(rig, "users", "bob = ENC(broken)");
    assert_false(security_refresh(rig->security));
    assert_false(security_reload(rig->security, rig->config, &rig->error));
    assert_true(may(rig, bob, PERMISSION_SEND));

    put_file(rig, "users", "bob = changed\ncarol = new");
    expect(rig, "carol", "new", NULL, "carol s");
    assert_true(security_refresh(rig->security));
    assert_false(may(rig, bob, PERMISSION_SEND));
    expect(rig, "bob", "plain", NULL, "refused");
    identity_unref(&bob);
}

static void test_failures_are_slowed(void **state)
{
    static const int64_t delays_ms[] = {0, 0, 0, 100, 200, 400, 800, 1600, 2000, 2000};
    struct rig *rig = *state;

    open_with(rig, ENTRY(PROPERTIES("required")));
    for (size_t i = 0; i < COUNT_OF(delays_ms); i++)
        assert_int_equal(log_in(rig, "bob", "wrong", NULL).took_ms, delays_ms[i]);
    struct attempt good = log_in(rig, "bob", "plain", NULL);

    assert_non_null(good.identity);
    assert_int_equal(good.took_ms, 0);
    identity_unref(&good.identity);
    fake_runtime_advance(&rig->fake, THROTTLE_FORGET_MS);
    assert_int_equal(log_in(rig, "bob", "wrong", NULL).took_ms, 0);
}

static void test_a_flood_is_paced_and_bounded_but_locks_nobody_out(void **state)
{
    const size_t flood = THROTTLE_PACED_MAX + 100;
    struct attempt *attempts = xcalloc(flood, sizeof(*attempts));
    struct rig *rig = *state;
    struct attempt good[8];
    size_t turned_away = 0;
    size_t prompt = 0;

    put_file(rig, "users", "bob=p\n0=p\n1=p\n2=p\n3=p\n4=p\n5=p\n6=p\n7=p\n");
    open_with(rig, ENTRY(PROPERTIES("required")));
    for (size_t i = 0; i < flood; i++)
        begin(rig, &attempts[i], "bob", "wrong", NULL);
    for (size_t i = 0; i < COUNT_OF(good); i++)
        begin(rig, &good[i], (const char[]){(char)('0' + i), '\0'}, "p", NULL);
    fake_runtime_advance(&rig->fake, 20000);
    for (size_t i = 0; i < flood; i++)
        turned_away += strstr(attempts[i].error.text, "too many") != NULL;
    assert_in_range(turned_away, 90, 100);
    assert_true(attempts[THROTTLE_PACED_MAX].took_ms >=
                (int64_t)(THROTTLE_PACED_MAX - 10) * THROTTLE_PACE_MS);
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        prompt += good[i].identity != NULL && good[i].took_ms == 0;
        identity_unref(&good[i].identity);
    }
    assert_int_equal(prompt, COUNT_OF(good));
    free(attempts);
}

static void test_a_known_user_goes_ahead_of_guesses_at_many_names(void **state)
{
    struct rig *rig = *state;
    struct attempt attempts[200];
    char name[20];

    open_with(rig, ENTRY(PROPERTIES("required")));
    expect(rig, "bob", "plain", NULL, "bob c");
    for (size_t i = 0; i < COUNT_OF(attempts); i++) {
        snprintf(name, sizeof(name), "guess-%zu", i);
        begin(rig, &attempts[i], name, "wrong", NULL);
    }
    struct attempt good = log_in(rig, "bob", "plain", NULL);

    assert_non_null(good.identity);
    assert_int_equal(good.took_ms, 0);
    assert_true(attempts[199].took_ms >= THROTTLE_DELAY_MAX_MS + 150 * THROTTLE_PACE_MS);
    identity_unref(&good.identity);
}

static void test_cancelling_at_every_stage(void **state)
{
    struct rig *rig = *state;
    struct attempt attempt;

    open_with(rig, ENTRY(PROPERTIES("required")));
    for (int stage = 0; stage < 3; stage++) {
        begin(rig, &attempt, "alice", "wrong", NULL);
        if (stage > 0)
            runtime_fire_timers(&rig->fake.runtime);
        if (stage > 1)
            assert_true(fake_runtime_run_lane(&rig->fake, LANE_COMPUTE));
        login_cancel(&attempt.login);
        fake_runtime_advance(&rig->fake, 10000);
        assert_int_equal(attempt.error.code, ERROR_NONE);
    }
    expect(rig, "alice", "secret", NULL, "alice s");
}

#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_hashes),
        RIG_TEST(test_passwords_and_roles),
        RIG_TEST(test_an_unknown_user_looks_like_a_wrong_password),
        RIG_TEST(test_flags),
        RIG_TEST(test_certificates),
        RIG_TEST(test_bad_files),
        RIG_TEST(test_changes_reach_those_who_are_logged_in),
        RIG_TEST(test_failures_are_slowed),
        RIG_TEST(test_a_flood_is_paced_and_bounded_but_locks_nobody_out),
        RIG_TEST(test_a_known_user_goes_ahead_of_guesses_at_many_names),
        RIG_TEST(test_cancelling_at_every_stage),
    };

    log_set_level(LOG_LEVEL_OFF);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
