/* What the broker receives from a file. tests/integration/test_config.py covers what people are told. */
#include "config/config.h"
#include "config/properties.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include <cmocka.h>

#define assert_str(s, text) assert_true(str_is(s, text))

static const struct config_options *defining(const char *const *defines)
{
    static struct config_options options;

    options = (struct config_options){.defines = defines};
    while (defines[options.define_count] != NULL)
        options.define_count++;
    return &options;
}

static struct config *try_parse(const char *core, const char *beside, const struct config_options *options)
{
    char *xml = xasprintf("<configuration><core>%s</core>%s</configuration>", core, beside);
    struct config *config = config_parse(str_from(xml), "/no/instance/etc/broker.xml", options);

    free(xml);
    return config;
}

static struct config *parse(const char *core, const char *beside, const struct config_options *options)
{
    struct config *config = try_parse(core, beside, options);

    assert_non_null(config);
    return config;
}

static void test_an_empty_file_has_artemis_defaults(void **state)
{
    struct config *config = parse("", "", NULL);
    struct settings settings;

    (void)state;
    assert_true(config->security_enabled && config->persistence_enabled && config->journal_datasync);
    assert_string_equal(config->instance_directory, "/no/instance");
    assert_string_equal(config->journal_directory, "/no/instance/data/journal");
    assert_int_equal(config->max_disk_usage_percent, 90);
    assert_int_equal(config->wildcards.any_words, '#');
    assert_true(config->http.enabled && !config->http.stated && config->http.port == 8161);
    assert_string_equal(config->http.host, "localhost");
    config_resolve(config, STR("any"), &settings);
    assert_null(settings.dead_letter.address);
    assert_true(settings.retry.keep_group_order && !settings.retry.max_delay_stated);
    assert_int_equal(settings.retry.outage_grace_ms, 60000);
    assert_int_equal(settings.page_full_policy, FULL_PAGE);
    assert_int_equal(settings.default_address_routing, ROUTING_MULTICAST);
    config_unref(&config);
}

static void test_directories_follow_the_instance(void **state)
{
    const char *const defines[] = {"artemis.instance=/elsewhere", NULL};
    struct config *config = parse("<journal-directory>./j</journal-directory>", "", defining(defines));
    char *working = getcwd(NULL, 0);

    (void)state;
    assert_string_equal(config->journal_directory, "/elsewhere/j");
    config_unref(&config);
    config = config_parse(STR("<configuration><core/></configuration>"), "/no/conf/broker.xml", NULL);
    assert_string_equal(config->instance_directory, working);
    config_unref(&config);
    free(working);
}

static void test_settings_reach_their_fields(void **state)
{
    struct config *config = parse(
        "<id-cache-size>7</id-cache-size><address-settings>"
        "<address-setting match='#'><expiry-delay>5</expiry-delay><max-size-bytes>10 kb</max-size-bytes>"
        "<slow-consumer-threshold-measurement-unit>MESSAGES_PER_HOUR</"
        "slow-consumer-threshold-measurement-unit>"
        "<config-delete-queues>FORCE</config-delete-queues><last-value-queue>true</last-value-queue>"
        "</address-setting><address-setting match='a'><max-redelivery-delay>9</max-redelivery-delay>"
        "<address-full-policy>DROP</address-full-policy></address-setting></address-settings>",
        "<reprise><retry-setting "
        "match='#'><ack-timeout>30</ack-timeout><enforce>true</enforce></retry-setting>"
        "<retry-setting match='a'><ack-timeout>40</ack-timeout></retry-setting></reprise>",
        NULL);
    struct settings settings;

    (void)state;
    config_resolve(config, STR("a"), &settings);
    assert_int_equal(settings.id_cache_size, 7);
    assert_int_equal(settings.max_size_bytes, 10240);
    assert_int_equal(settings.slow_consumer_unit_s, 3600);
    assert_int_equal(settings.address_full_policy, FULL_DROP);
    assert_int_equal(settings.retry.ack_timeout_ms, 40);
    assert_true(settings.config_delete_queues && settings.default_last_value && settings.retry.enforce);
    assert_true(settings.retry.max_delay_stated && settings.expiry_delay_ms == 5);
    config_resolve_exact(config, STR("a"), &settings);
    assert_true(settings.expiry_delay_ms == -1 && settings.address_full_policy == FULL_DROP);
    config_unref(&config);
}

static void test_delays_grow_swing_and_stop_at_the_cap(void **state)
{
    struct retry_settings retry = {.delay_ms = 300, .multiplier = 3, .jitter = 0.5, .max_delay_ms = 3000};

    (void)state;
    assert_int_equal(retry_delay_ms(&retry, 1, 0), 300);
    assert_int_equal(retry_delay_ms(&retry, 3, 0), 2700);
    assert_int_equal(retry_delay_ms(&retry, 2, -1), 450);
    assert_int_equal(retry_delay_ms(&retry, 2, 1), 1350);
    assert_int_equal(retry_delay_ms(&retry, 3, 1), 3000);
    assert_int_equal(retry_delay_ms(&retry, UINT32_MAX, -1), 3000);
    retry.max_delay_ms = INT64_MAX;
    assert_true(retry_delay_ms(&retry, UINT32_MAX, 1) == INT64_MAX);
    retry.max_delay_ms = -1;
    assert_int_equal(retry_delay_ms(&retry, 1, 0), 0);
}

static void test_acceptor_urls(void **state)
{
    struct config *config = parse(
        "<acceptors><acceptor name='vm'>vm://0</acceptor>"
        "<acceptor name='mqtt'>tcp://localhost:1883?protocols=MQTT</acceptor>"
        "<acceptor name='a'>tcp://[::1]:0?protocols=AMQP,MQTT,\n STOMP;anycastPrefix=%2Fq%2F,jms.&amp;"
        "handshake-timeout=3;amqpCredits=5;amqpCredits=6</acceptor>"
        "<acceptor>tcp://localhost:0?sslEnabled=true;keyStorePath=k.p12;keyStorePassword=a+b</acceptor>"
        "</acceptors>",
        "<reprise><http port='0'><allowed-host>h</allowed-host></http>"
        "<allowed-origin>https://a</allowed-origin><allowed-origin>https://b</allowed-origin></reprise>",
        NULL);
    const struct acceptor_config *acceptor = config->acceptors;

    (void)state;
    assert_int_equal(config->acceptor_count, 2);
    assert_string_equal(acceptor->host, "::1");
    assert_int_equal(acceptor->port, 0);
    assert_int_equal(acceptor->protocols, PROTOCOL_AMQP | PROTOCOL_STOMP);
    assert_int_equal(acceptor->handshake_timeout_ms, 3000);
    assert_int_equal(acceptor->anycast_prefixes.count, 2);
    assert_str(acceptor->anycast_prefixes.items[0], "/q/");
    assert_str(props_text(acceptor->parameters, STR("amqpCredits")), "6");
    assert_string_equal(acceptor[1].tls.key_store_path, "/no/instance/etc/k.p12");
    assert_string_equal(acceptor[1].tls.key_store_password, "a b");
    assert_true(config->http.stated && config->http.port == 0 && config->http.allowed_hosts.count == 1);
    assert_str(config->allowed_origins.items[1], "https://b");
    config_unref(&config);
}

/* `plain` is NULL if the file must be refused. */
static void expect_password(const char *core, const char *written, const char *plain)
{
    char *xml = xasprintf("%s<acceptors><acceptor>tcp://localhost:0?sslEnabled=true;keyStorePath=k;"
                          "keyStorePassword=%s</acceptor></acceptors>",
                          core, written);
    struct config *config = try_parse(xml, "", NULL);

    assert_int_equal(config != NULL, plain != NULL);
    if (config != NULL)
        assert_string_equal(config->acceptors[0].tls.key_store_password, plain);
    config_unref(&config);
    free(xml);
}

/* Artemis 2.57 made these, among them a negative one and two that lack leading bytes. */
static void test_masked_passwords(void **state)
{
    (void)state;
    expect_password("", "ENC(-41e444c3ed07d6dd)", "secret");
    expect_password("", "ENC(14dd946cd17fd15122fa49a8d8fa115d)", "changeit");
    expect_password("", "ENC(11bca9e0ef0a80)", "p7");
    expect_password("", "ENC(-5545f9c548b089)", "p46");
    expect_password("<mask-password>true</mask-password>", "-41e444c3ed07d6dd", "secret");
    expect_password("<mask-password>false</mask-password>", "ENC(1)", "ENC(1)");
    expect_password(
        "<password-codec>org.apache.activemq.artemis.utils.DefaultSensitiveStringCodec;key=my own key"
        "</password-codec>",
        "ENC(3212ff1071712d90)", "secret");
    expect_password("", "ENC(3212ff1071712d90)", NULL);
    expect_password("", "ENC()", NULL);
    expect_password("<password-codec>org.example.Vault</password-codec>", "ENC(-41e444c3ed07d6dd)", NULL);
}

static void test_addresses_queues_and_diverts(void **state)
{
    struct config *config =
        parse("<addresses><address name='a'><anycast><queue name='q' max-consumers='2' exclusive='1'>"
              "<filter string='x = 1'/><durable>false</durable></queue></anycast></address></addresses>"
              "<queues><queue name='old'><address>a</address></queue></queues>"
              "<diverts><divert name='d'><address>a</address><forwarding-address>b, c</forwarding-address>"
              "<routing-type>PASS</routing-type></divert></diverts>",
              "<jms><topic name='t'/></jms>", NULL);
    const struct queue_config *queue = config->addresses[0].queues;

    (void)state;
    assert_int_equal(config->address_count, 2);
    assert_int_equal(config->addresses[0].routing, ROUTING_ANYCAST | ROUTING_MULTICAST);
    assert_true(queue[0].routing == ROUTING_ANYCAST && !queue[0].durable);
    assert_true(queue[1].routing == ROUTING_MULTICAST && queue[1].durable);
    assert_str(queue->filter, "x = 1");
    assert_str(props_text(queue->attributes, STR("max-consumers")), "2");
    assert_str(props_text(queue->attributes, STR("exclusive")), "false");
    assert_str(props_text(queue->attributes, STR("ring-size")), "-1");
    assert_true(config->diverts[0].pass_routing && !config->diverts[0].exclusive);
    assert_str(config->diverts[0].forwarding_addresses.items[1], "c");
    config_unref(&config);
}

static void test_a_queue_may_have_its_own_permissions(void **state)
{
    struct config *config = parse(
        "<security-settings><role-mapping from='ops' to='root, audit'/>"
        "<security-setting match='a.#'><permission type='createTempQueue' roles='ops'/></security-setting>"
        "<security-setting match='a.b::mine'/></security-settings><resource-limit-settings>"
        "<resource-limit-setting match='u'><max-connections>3</max-connections></resource-limit-setting>"
        "</resource-limit-settings>",
        "", NULL);
    struct names roles =
        config_security(config, STR("a.b"), STR("other"))->roles[PERMISSION_CREATE_NON_DURABLE_QUEUE];

    (void)state;
    assert_int_equal(roles.count, 3);
    assert_str(roles.items[2], "audit");
    assert_str(config_security(config, STR("a.b"), STR("mine"))->match, "a.b::mine");
    assert_str(config_security(config, STR("a.b"), STR(""))->match, "a.#");
    assert_null(config_security(config, STR("b"), STR("")));
    assert_true(config->resource_limits[0].max_sessions == 3 && config->resource_limits[0].max_queues == -1);
    config_unref(&config);
}

static void test_properties_edit_and_add(void **state)
{
    const char *const defines[] = {
        "brokerconfig.globalMaxSize=2G",
        "brokerconfig.journalMaxIO_NIO=1",
        "brokerconfig.wildcardConfiguration.delimiter=/",
        "brokerconfig.acceptorConfigurations.a.params.port=7",
        "brokerconfig.acceptorConfigurations.a.extraParams.anycastPrefix=x;y",
        "brokerconfig.acceptorConfigurations.gone=-",
        "brokerconfig.addressConfigurations.\"n.1\".queueConfigs.q.ringSize=4",
        "brokerconfig.addressConfigurations.\"n.1\".queueConfigs.q.routingType=ANYCAST",
        "brokerconfig.addressConfigurations.\"n.1\".queueConfigs.q.filterString=x = 1",
        "brokerconfig.divertConfigurations.d.address=n.1",
        "brokerconfig.divertConfigurations.d.forwardingAddress=z",
        "brokerconfig.retrySettings.#.ackTimeout=12",
        NULL};
    struct config *config = parse("<global-max-size>1</global-max-size><acceptors>"
                                  "<acceptor name='a'>tcp://localhost:1</acceptor>"
                                  "<acceptor name='gone'>tcp://localhost:2</acceptor></acceptors>",
                                  "", defining(defines));
    struct settings settings;

    (void)state;
    assert_int_equal(config->global_max_size_bytes, 2048 * MIB);
    assert_int_equal(config->wildcards.delimiter, '/');
    assert_true(config->acceptor_count == 1 && config->acceptors[0].port == 7);
    assert_str(config->acceptors[0].anycast_prefixes.items[0], "x;y");
    assert_int_equal(config->addresses[0].routing, ROUTING_ANYCAST);
    assert_str(config->addresses[0].queues[0].filter, "x = 1");
    assert_str(props_text(config->addresses[0].queues[0].attributes, STR("ring-size")), "4");
    assert_str(config->diverts[0].address, "n.1");
    config_resolve(config, STR("any"), &settings);
    assert_int_equal(settings.retry.ack_timeout_ms, 12);
    config_unref(&config);
}

static void list_property(void *listing, struct str key, struct str value, int line)
{
    buf_printf(listing, "%d[%.*s][%.*s]", line, STR_ARG(key), STR_ARG(value));
}

static void test_the_properties_format(void **state)
{
    struct buf listing = {0};

    (void)state;
    properties_parse(
        STR("\xEF\xBB\xBF# no\\\r\n a = b \r\nc\\:d:e,\\\n   f\n\ng\th\\t\\u00e9\\ud83d\\ude00\ni\\"),
        list_property, &listing);
    assert_str(buf_str(&listing), "2[a][b ]3[c:d][e,f]6[g][h\té\xF0\x9F\x98\x80]7[i][]");
    buf_free(&listing);
}

static bool fits(const char *match, struct str name)
{
    char *xml = xasprintf("<security-settings><security-setting match='%s'/></security-settings>", match);
    struct config *config = parse(xml, "", NULL);
    bool found = config_security(config, name, STR("")) != NULL;

    config_unref(&config);
    free(xml);
    return found;
}

/* A backtracking matcher would never finish these. */
static void test_names_cannot_make_matching_explode(void **state)
{
    char name[4096];

    (void)state;
    memset(name, 'a', sizeof(name));
    assert_false(fits("*a*a*a*a*a*a*a*a*a*b", str_make(name, sizeof(name))));
    assert_false(fits("((a|aa)+)+b.#", str_make(name, sizeof(name))));
    assert_true(fits("((a|aa)+)+.#", str_make(name, sizeof(name))));
}

static void test_expressions_see_whole_characters(void **state)
{
    (void)state;
    assert_true(fits("[^x]é?.#", STR("üé.a")));
    assert_false(fits("[^x]{2}.#", STR("ü")));
    assert_false(fits("(é|a).#", STR("ü")));
    assert_false(fits("(a|b).#", STR("a\0b")));
    assert_true(fits("long|x.*", STR("x.y")));
    assert_true(fits("orders?.*", STR("order.y")));
    assert_true(fits("(?i)ab\\d.*", STR("AB1.x")));
}

static void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");

    assert_non_null(file);
    assert_true(fputs(text, file) >= 0);
    assert_int_equal(fclose(file), 0);
}

static void test_a_change_to_any_file_is_noticed(void **state)
{
    static const char *const names[] = {"broker.xml", "name.xml", "broker.properties"};
    static const char *const texts[] = {
        "<configuration><core><include xmlns='http://www.w3.org/2001/XInclude' href='name.xml'/></core>"
        "</configuration>\n",
        "<name>included</name>\n", "name=overridden\n"};
    char folder[] = "/tmp/reprise-config-XXXXXX";
    char *paths[COUNT_OF(names)];

    (void)state;
    assert_non_null(mkdtemp(folder));
    for (size_t i = 0; i < COUNT_OF(names); i++)
        paths[i] = xasprintf("%s/%s", folder, names[i]);
    write_file(paths[0], texts[0]);
    write_file(paths[1], texts[1]);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct config *config = config_load(paths[0], NULL);
        char *longer = xasprintf("%s\n", texts[i]);

        assert_string_equal(config->name, "included");
        assert_false(config_changed(config));
        write_file(paths[i], longer);
        assert_true(config_changed(config));
        config_unref(&config);
        free(longer);
    }
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_int_equal(unlink(paths[i]), 0);
        free(paths[i]);
    }
    assert_int_equal(rmdir(folder), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_empty_file_has_artemis_defaults),
        cmocka_unit_test(test_directories_follow_the_instance),
        cmocka_unit_test(test_settings_reach_their_fields),
        cmocka_unit_test(test_delays_grow_swing_and_stop_at_the_cap),
        cmocka_unit_test(test_acceptor_urls),
        cmocka_unit_test(test_masked_passwords),
        cmocka_unit_test(test_addresses_queues_and_diverts),
        cmocka_unit_test(test_a_queue_may_have_its_own_permissions),
        cmocka_unit_test(test_properties_edit_and_add),
        cmocka_unit_test(test_the_properties_format),
        cmocka_unit_test(test_names_cannot_make_matching_explode),
        cmocka_unit_test(test_expressions_see_whole_characters),
        cmocka_unit_test(test_a_change_to_any_file_is_noticed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
