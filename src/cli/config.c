/* reprise config check, config explain and config elements */
#include "base/utf.h"
#include "cli/load.h"
#include "config/explain.h"
#include "message/full_name.h"
#include "security/security.h"
#include "server/acceptors.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define WAITS_LISTED_MAX 1000 /* of a limited schedule */
#define WAITS_OF_UNLIMITED 20

struct findings {
    enum finding_level least;
    size_t counts[FINDING_ERROR + 1];
};

static void print_finding(void *context, enum finding_level level, const char *text)
{
    static const char *const labels[] = {"note", "warning", "error"};
    struct findings *findings = context;
    struct buf line = {0};

    findings->counts[level]++;
    utf8_put_printable(&line, str_from(text));
    (void)fflush(stdout);
    if (level >= findings->least)
        (void)fprintf(level == FINDING_ERROR ? stderr : stdout, "%s: %.*s\n", labels[level],
                      STR_ARG(buf_str(&line)));
    buf_free(&line);
}

static struct config *load(const struct cli_args *args, struct findings *findings, bool allow_unsupported)
{
    struct config_options options = {
        .allow_unsupported = allow_unsupported, .report = print_finding, .context = findings};
    const char **defines = load_read_options(args, &options);
    struct config *config = config_load(cli_operand(args, 0), &options);

    free(defines);
    return config;
}

/* A file may be checked far from its instance, so a companion that is missing is only a warning. */
static void report_companion(struct findings *findings, const char *path, const struct error *error)
{
    bool missing = error->code == ERROR_NOT_FOUND;
    char *text =
        xasprintf("%s: %s%s", path, error->text, missing ? "; the broker needs that file to start" : "");

    print_finding(findings, missing ? FINDING_WARNING : FINDING_ERROR, text);
    free(text);
}

static bool store_exists(const char *path, struct error *error)
{
    return path == NULL || access(path, F_OK) == 0 ||
           error_set(error, ERROR_NOT_FOUND, "%s is missing", path);
}

static bool tls_works(const struct tls_config *tls, struct error *error)
{
    if (!tls->enabled)
        return true;
    if (!store_exists(tls->key_store_path, error) || !store_exists(tls->trust_store_path, error))
        return false;
    struct ssl_ctx_st *context = acceptors_open_tls(tls, error);

    if (context == NULL)
        return false;
    tls_context_free(&context);
    return true;
}

static void print_warning(void *findings, const char *text)
{
    print_finding(findings, FINDING_WARNING, text);
}

static void check_companions(const struct config *config, const char *path, struct findings *findings)
{
    struct error error;

    if (!security_check(config, print_warning, findings, &error)) {
        error_wrap(&error, "<security-enabled>");
        report_companion(findings, path, &error);
    }
    for (size_t i = 0; i < config->acceptor_count; i++) {
        if (!tls_works(&config->acceptors[i].tls, &error)) {
            error_wrap(&error, "<acceptor name=\"%s\">", config->acceptors[i].name);
            report_companion(findings, path, &error);
        }
    }
    if (config->http.enabled && !tls_works(&config->http.tls, &error)) {
        error_wrap(&error, "<http>");
        report_companion(findings, path, &error);
    }
}

static int run_check(const struct cli_args *args)
{
    const char *path = cli_operand(args, 0);
    struct findings findings = {0};
    struct config *config = load(args, &findings, cli_flag(args, "allow-unsupported"));

    if (config != NULL)
        check_companions(config, path, &findings);
    config_unref(&config);
    size_t errors = findings.counts[FINDING_ERROR];
    size_t warnings = findings.counts[FINDING_WARNING];

    if (errors > 0)
        return cli_fail("%s would not run: %zu error%s", path, errors, plural(errors));
    cli_print("%s is good: %zu warning%s", path, warnings, plural(warnings));
    return CLI_OK;
}

static void add_setting(void *settings, const struct explanation *explanation)
{
    const char *file = explanation->file;

    json_object_set_new(
        settings, explanation->rule->name,
        json_pack("{s:o, s:o?, s:o?, s:o?, s:b}", "value", value_to_json(&explanation->value), "match",
                  explanation->match != NULL ? str_to_json(str_from(explanation->match)) : NULL, "file",
                  file != NULL ? str_to_json(str_from(file)) : NULL, "line",
                  explanation->line > 0 ? json_integer(explanation->line) : NULL, "applied",
                  explanation->rule->fate == FATE_APPLIED));
}

static json_t *describe_security(const struct security_setting *setting)
{
    if (setting == NULL)
        return json_null();
    json_t *permissions = json_object();

    for (enum permission permission = 0; permission < PERMISSION_COUNT; permission++) {
        json_t *roles = json_array();

        for (size_t i = 0; i < setting->roles[permission].count; i++)
            json_array_append_new(roles, str_to_json(setting->roles[permission].items[i]));
        json_object_set_new(permissions, permission_name(permission), roles);
    }
    return json_pack("{s:o, s:o}", "match", str_to_json(setting->match), "permissions", permissions);
}

static uint32_t waits_listed(const struct retry_settings *retry)
{
    return retry->max_attempts <= 0 ? WAITS_OF_UNLIMITED
                                    : (uint32_t)MIN(retry->max_attempts - 1, WAITS_LISTED_MAX);
}

static const struct security_setting *security_of(const struct config *config, struct str name)
{
    struct full_name parts = full_name_cut(name);

    return config_security(config, parts.address, parts.queue);
}

static json_t *describe(const struct config *config, struct str address)
{
    json_t *values = json_object();
    json_t *schedule = json_array();
    struct settings settings;

    config_explain(config, address, add_setting, values);
    config_resolve(config, address, &settings);
    for (uint32_t failures = 1; failures <= waits_listed(&settings.retry); failures++)
        json_array_append_new(schedule, json_integer(retry_delay_ms(&settings.retry, failures, 0)));
    return json_pack("{s:o, s:o, s:o, s:b, s:o}", "address", str_to_json(address), "settings", values,
                     "schedule_ms", schedule, "unlimited", settings.retry.max_attempts <= 0, "security",
                     describe_security(security_of(config, address)));
}

struct listing {
    struct table *table;
    bool all;
};

static void list_setting(void *context, const struct explanation *explanation)
{
    const struct listing *listing = context;
    const struct rule *rule = explanation->rule;
    struct buf value = {0};
    bool about_retries = rule->size > 0 && rule->offset <= offsetof(struct settings, dead_letter.address);

    if (explanation->file == NULL && !about_retries && !listing->all)
        return;
    value_format(&value, &explanation->value);
    if (explanation->value.type == VALUE_NULL || value.len == 0) {
        value.len = 0;
        buf_put_str(&value, explanation->value.type == VALUE_NULL ? STR("(unset)") : STR("(empty)"));
    }
    if (strcmp(rule->name, "max-delivery-attempts") == 0 && explanation->value.integer <= 0)
        buf_put_str(&value, STR(" (unlimited)"));
    if (rule->fate != FATE_APPLIED)
        buf_put_str(&value, STR(" (not needed)"));
    table_text(listing->table, str_from(rule->name));
    table_text(listing->table, buf_str(&value));
    table_text(listing->table, str_from(explanation->match != NULL ? explanation->match : "-"));
    if (explanation->file != NULL)
        table_format(listing->table, explanation->line > 0 ? "%s:%d" : "%s", explanation->file,
                     explanation->line);
    else if (rule->base != NULL)
        table_format(listing->table, "default: %" PRId64 " x %s", rule->factor, rule->base);
    else
        table_text(listing->table, STR("default"));
    buf_free(&value);
}

static void list_wait(struct table *table, const struct retry_settings *retry, uint32_t failures)
{
    int64_t least = retry_delay_ms(retry, failures, -1);
    int64_t most = retry_delay_ms(retry, failures, 1);

    table_format(table, least == most ? "%.10g s" : "%.10g to %.10g s", (double)least / 1000,
                 (double)most / 1000);
}

static void print_schedule(const struct retry_settings *retry)
{
    struct table *table = table_open(">AFTER FAILURE\t>WAIT");
    uint32_t count = waits_listed(retry);
    bool goes_on = retry->max_attempts != count + 1;

    /* Equal waits share a row. */
    for (uint32_t first = 1, last = 1; first <= count; first = ++last) {
        while (last < count && retry_delay_ms(retry, last + 1, -1) == retry_delay_ms(retry, first, -1) &&
               retry_delay_ms(retry, last + 1, 1) == retry_delay_ms(retry, first, 1))
            last++;
        table_format(table, first == last ? "%" PRIu32 : "%" PRIu32 " to %" PRIu32, first, last);
        list_wait(table, retry, first);
    }
    if (goes_on) {
        table_text(table, STR("..."));
        table_text(table, STR("..."));
    }
    table_print(&table);
}

static void print_ending(const struct settings *settings)
{
    const char *target = settings->dead_letter.address;
    int64_t attempts = settings->retry.max_attempts;

    if (attempts <= 0)
        cli_print("Attempts are unlimited: a failing message is retried for ever.");
    else if (target == NULL)
        cli_print("After failure %" PRId64 " the message is parked in DLQ.<queue>.", attempts);
    else if (target[0] == '\0')
        cli_print("After failure %" PRId64 " the message is discarded.", attempts);
    else
        cli_print("After failure %" PRId64 " the message goes to %s.", attempts, target);
}

static void print_address(const struct config *config, struct str address, bool all)
{
    const struct security_setting *security = security_of(config, address);
    struct listing listing = {table_open("SETTING\tVALUE\tMATCH\tFROM"), all};
    struct settings settings;

    config_resolve(config, address, &settings);
    config_explain(config, address, list_setting, &listing);
    table_print(&listing.table);
    putchar('\n');
    if (waits_listed(&settings.retry) > 0)
        print_schedule(&settings.retry);
    print_ending(&settings);
    if (config->security_enabled && security == NULL)
        cli_print("No security-setting fits, so nobody may use this address.");
    else if (config->security_enabled)
        cli_print("Permissions come from the security-setting \"%.*s\".", STR_ARG(security->match));
}

static int run_explain(const struct cli_args *args)
{
    struct findings findings = {.least = FINDING_ERROR};
    struct config *config = load(args, &findings, true);
    size_t count = cli_operand_count(args) - 1;

    if (config == NULL)
        return CLI_FAILED;
    json_t *answers = json_array();

    for (size_t i = 0; i < count; i++) {
        const char *address = cli_operand(args, i + 1);

        if (cli_flag(args, "json")) {
            json_array_append_new(answers, describe(config, str_from(address)));
            continue;
        }
        if (i > 0)
            putchar('\n');
        cli_print("Address %s", address);
        print_address(config, str_from(address), cli_flag(args, "all"));
    }
    if (cli_flag(args, "json"))
        cli_print_json(count == 1 ? json_array_get(answers, 0) : answers);
    json_decref(answers);
    config_unref(&config);
    return CLI_OK;
}

static void collect_elements(json_t *rows, const struct rule *rule, const char *parent)
{
    for (; rule->name != NULL; rule++) {
        char *path =
            xasprintf("%s%s%s", parent, parent[0] != '\0' && rule->name[0] != '?' ? "/" : "", rule->name);

        json_array_append_new(rows, json_pack("{s:s, s:s, s:s?, s:s?, s:b}", "path", path, "fate",
                                              fate_name(rule->fate), "default", rule->fallback, "without_it",
                                              rule->lack, "covers_contents", rule->kind == KIND_ANY));
        if (rule->children != NULL)
            collect_elements(rows, rule->children, path);
        if (strcmp(rule->name, "acceptor") == 0)
            collect_elements(rows, rules_acceptor_url, path);
        free(path);
    }
}

static int run_elements(const struct cli_args *args)
{
    json_t *rows = json_array();

    collect_elements(rows, rules_configuration, "");
    if (cli_flag(args, "json")) {
        cli_print_json(rows);
    } else {
        struct table *table = table_open("ELEMENT\tFATE\tDEFAULT");

        for (size_t i = 0; i < json_array_size(rows); i++) {
            table_json(table, json_object_get(json_array_get(rows, i), "path"));
            table_json(table, json_object_get(json_array_get(rows, i), "fate"));
            table_json(table, json_object_get(json_array_get(rows, i), "default"));
        }
        table_print(&table);
    }
    json_decref(rows);
    return CLI_OK;
}

const struct command command_config_check = {
    .name = "config check",
    .operands = "FILE",
    .summary = "Tell whether a broker.xml would run, and point out likely mistakes",
    .details = "The exit status is 0 if it would run, with or without warnings, and otherwise 1.",
    .options = (const struct cli_option[]){{"allow-unsupported", OPTION_FLAG, NULL,
                                            "judge it as `reprise run --allow-unsupported` would"},
                                           {0}},
    .more_options = load_options,
    .run = run_check,
};

const struct command command_config_explain = {
    .name = "config explain",
    .operands = "FILE ADDRESS...",
    .summary = "Show an address's settings, where each comes from, and its retry schedule",
    .details = "Example: reprise config explain etc/broker.xml orders.queue",
    .options =
        (const struct cli_option[]){
            {"all", OPTION_FLAG, NULL, "also list the settings that are at their defaults"},
            {"json", OPTION_FLAG, NULL,
             "print every setting in an object; for several addresses, an array of them"},
            {0}},
    .more_options = load_options,
    .run = run_explain,
};

const struct command command_config_elements = {
    .name = "config elements",
    .summary = "List what a broker.xml may hold, and what Reprise does with each element",
    .options = (const struct cli_option[]){{"json", OPTION_FLAG, NULL, "print an array of objects"}, {0}},
    .run = run_elements,
};
