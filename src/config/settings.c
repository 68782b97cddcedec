/* From the matches of the file to the settings of one address. */
#include "base/uuid.h"
#include "config/explain.h"
#include "config/loader.h"
#include "message/full_name.h"

#include <ctype.h>
#include <math.h>

int64_t retry_delay_ms(const struct retry_settings *retry, uint32_t failures, double swing)
{
    if (retry->delay_ms <= 0 || retry->max_delay_ms <= 0)
        return 0;
    double delay = trunc((double)retry->delay_ms * pow(retry->multiplier, failures > 0 ? failures - 1 : 0));

    delay = fmin(delay, 0x1p63);
    delay += delay * retry->jitter * swing;
    if (delay >= (double)retry->max_delay_ms)
        return retry->max_delay_ms;
    return delay > 0 ? (int64_t)delay : 0;
}

/* OpenWire's generated names end in "-port-time-a:b:c", all numbers. */
static bool is_openwire_id(struct str name)
{
    size_t at = name.len;

    for (const char *separator = "::---"; *separator != '\0'; separator++) {
        while (at > 0 && isdigit((unsigned char)name.ptr[at - 1]))
            at--;
        if (at == 0 || name.ptr[--at] != *separator)
            return false;
    }
    return true;
}

struct str settings_key(const struct config *config, struct str name, struct buf *scratch)
{
    struct str space = config->private->uuid_namespace;
    uint8_t bytes[UUID_SIZE];

    if (space.len == 0 || !(uuid_parse(name, bytes) || is_openwire_id(name)))
        return name;
    buf_printf(scratch, "%.*s%c%.*s", STR_ARG(space), config->wildcards.delimiter, STR_ARG(name));
    return buf_str(scratch);
}

static void prepare_match(struct loader *loader, struct match *match, bool for_security)
{
    const struct wildcards *wildcards = &loader->config->wildcards;
    struct str markers = node_text(loader->core, "literal-match-markers");
    struct str key = match->written;
    struct buf scratch = {0};
    struct error error;

    match->literal = !for_security && markers.len == 2 && key.len >= 2 && key.ptr[0] == markers.ptr[0] &&
                     key.ptr[key.len - 1] == markers.ptr[1];
    if (match->literal)
        key = str_make(key.ptr + 1, key.len - 2);
    if (!for_security && full_name_cut(key).qualified) {
        key = full_name_cut(key).address;
        loader_report(loader, FINDING_WARNING, match->node,
                      "settings belong to addresses, so this applies to every queue of \"%.*s\"",
                      STR_ARG(key));
    }
    match->key = key = arena_str(loader->arena, settings_key(loader->config, key, &scratch));
    buf_free(&scratch);
    const char *any_words = strchr(key.ptr, wildcards->any_words);

    if (any_words != NULL && any_words[1] != '\0') {
        loader_report(loader, FINDING_ERROR, match->node, "'%c' may only be the last character of a match",
                      wildcards->any_words);
        return;
    }
    match->wild = !match->literal && pattern_is_wild(key, wildcards);
    if (match->wild && full_name_cut(key).qualified) {
        match->wild = false;
        loader_report(
            loader, FINDING_WARNING, match->node,
            "wildcards do not work in address::queue, so this guards only a queue of that very name");
    }
    if (match->wild && !pattern_compile(&match->pattern, key, wildcards, &error))
        loader_report(loader, FINDING_ERROR, match->node, "%s", error.text);
}

static void report_duplicate(struct loader *loader, const struct node *loser, const struct node *winner)
{
    loader_report(loader, FINDING_WARNING, loser,
                  "duplicate match: all of this one is ignored in favour of the one at %s:%d", winner->file,
                  winner->line);
}

void settings_load_matches(struct loader *loader, const struct node *parent, struct match_table *table)
{
    bool for_security = table == &loader->config->private->security_settings;
    struct map written = {0};

    table->wildcards = loader->config->wildcards;
    table->matches = arena_alloc(loader->arena, node_count(parent) * sizeof(struct match));
    node_each (node, parent) {
        if (node->rule == NULL || node_child(node, "@match") == NULL)
            continue;
        struct match *match = map_get(&written, node_text(node, "@match"));

        /* Of two that are written alike, Artemis keeps the first address-setting but the last
         * security-setting. */
        if (match == NULL) {
            match = &table->matches[table->count++];
            *match = (struct match){.node = node, .written = node_text(node, "@match")};
            map_put(&written, match->written, match);
            prepare_match(loader, match, for_security);
        } else if (for_security) {
            report_duplicate(loader, match->node, node);
            match->node = node;
        } else {
            report_duplicate(loader, node, match->node);
        }
    }
    map_free(&written);
    match_table_index(table, loader->arena);
    for (size_t i = 0; i < table->count; i++) {
        if (table->matches[i].replaced_by != NULL)
            report_duplicate(loader, table->matches[i].node, table->matches[i].replaced_by->node);
    }
}

static void load_layer(struct loader *loader, struct layer *layer, const struct rule *rules,
                       const struct node *parent)
{
    size_t count = 0;

    while (rules[count].name != NULL)
        count++;
    layer->rules = rules;
    layer->defaults = arena_alloc(loader->arena, count * sizeof(struct node));
    for (size_t i = 0; i < count; i++)
        layer->defaults[i] = rule_default(&rules[i]);
    settings_load_matches(loader, parent, &layer->matches);
}

void settings_load(struct loader *loader)
{
    struct config_private *private = loader->config->private;
    const struct node *markers = node_child(loader->core, "literal-match-markers");
    const struct node *id_cache = node_child(loader->core, "id-cache-size");

    if (markers != NULL && markers->text.len != 2 && markers->text.len != 0)
        loader_report(loader, FINDING_ERROR, markers, "must be two ASCII characters, such as ()");
    private->uuid_namespace = node_text(loader->core, "uuid-namespace");
    if (private->uuid_namespace.len == 0)
    private->uuid_namespace = node_text(loader->core, "temporary-queue-namespace");
    load_layer(loader, &private->address_settings, rules_address_setting,
               node_child(loader->core, "address-settings"));
    load_layer(loader, &private->retry_settings, rules_retry_setting, node_child(loader->root, "reprise"));
    if (id_cache != NULL)
    private->address_settings
        .defaults[rule_find(rules_address_setting, id_cache->name) - rules_address_setting] = *id_cache;
}

void settings_origins(const struct config *config, const struct layer *layer, struct str address,
                      bool with_wild, const struct node *origins_r[RULES_MAX])
{
    struct buf scratch = {0};
    struct str key = settings_key(config, full_name_cut(address).address, &scratch);
    struct match_list fitting = match_table_find(&layer->matches, key);

    for (size_t i = 0; layer->rules[i].name != NULL; i++)
        origins_r[i] = &layer->defaults[i];
    for (size_t i = fitting.count; i-- > 0;) {
        if (fitting.items[i]->wild && !with_wild)
            continue;
        node_each (node, fitting.items[i]->node) {
            const struct rule *rule = node->rule;

            if (rule != NULL && rule->same_as != NULL)
                rule = rule_find(layer->rules, rule->same_as);
            if (rule != NULL)
                origins_r[rule - layer->rules] = node;
        }
    }
    free(fitting.items);
    buf_free(&scratch);
}

/* The origin's value, or for a derived default what follows from the merged settings. */
static struct node effective(const struct rule *rules, const struct rule *rule, const struct node **origins)
{
    struct node value = *origins[rule - rules];

    if (rule->base != NULL && value.file == NULL) {
        int64_t base = effective(rules, rule_find(rules, rule->base), origins).integer;

        if (__builtin_mul_overflow(base, rule->factor, &value.integer))
            value.integer = base > 0 ? INT64_MAX : INT64_MIN;
        value.text = STR("");
    }
    return value;
}

static void resolve_layer(const struct config *config, const struct layer *layer, struct str address,
                          bool with_wild, struct settings *settings)
{
    const struct node *origins[RULES_MAX];

    settings_origins(config, layer, address, with_wild, origins);
    for (const struct rule *rule = layer->rules; rule->name != NULL; rule++) {
        if (rule->size == 0)
            continue;
        struct node value = effective(layer->rules, rule, origins);

        rule_store(rule, &value, settings, NULL);
        if (rule->offset == offsetof(struct settings, retry.max_delay_ms))
            settings->retry.max_delay_stated = value.file != NULL;
    }
}

static void resolve(const struct config *config, struct str address, bool with_wild,
                    struct settings *settings_r)
{
    memset(settings_r, 0, sizeof(*settings_r));
    resolve_layer(config, &config->private->address_settings, address, with_wild, settings_r);
    resolve_layer(config, &config->private->retry_settings, address, with_wild, settings_r);
}

void config_resolve(const struct config *config, struct str address, struct settings *settings_r)
{
    resolve(config, address, true, settings_r);
}

void config_resolve_exact(const struct config *config, struct str address, struct settings *settings_r)
{
    resolve(config, address, false, settings_r);
}

static struct value typed_value(const struct rule *rule, const struct node *node)
{
    if (node->text.ptr == NULL)
        return (struct value){.type = VALUE_NULL};
    switch (rule->kind) {
    case KIND_BOOL:
        return value_integer(VALUE_BOOL, node->integer);
    case KIND_INT:
    case KIND_LONG:
    case KIND_BYTES:
        return value_integer(VALUE_LONG, node->integer);
    case KIND_REAL:
        return (struct value){.type = VALUE_DOUBLE, .real = node->real};
    default:
        return value_string(node->text);
    }
}

void config_explain(const struct config *config, struct str address, explanation_handler *handle,
                    void *context)
{
    const struct layer *layers[] = {&config->private->address_settings, &config->private->retry_settings};
    const struct node *origins[RULES_MAX];

    for (size_t i = 0; i < COUNT_OF(layers); i++) {
        settings_origins(config, layers[i], address, true, origins);
        for (const struct rule *rule = layers[i]->rules; rule->name != NULL; rule++) {
            struct node value = effective(layers[i]->rules, rule, origins);
            const struct node *match = node_child(value.parent, "@match");
            struct explanation explanation = {rule, typed_value(rule, &value),
                                              match != NULL ? match->text.ptr : NULL, value.file, value.line};

            if (rule->name[0] != '@' && (rule->size > 0 || value.text.ptr != NULL))
                handle(context, &explanation);
        }
    }
}
