/* What is valid but probably not what its author meant. */
#include "config/loader.h"

#include <inttypes.h>

#define PARKING_SHOWN_MAX 5
#define SAMPLE_WORD "~" /* stands for a word that no other match names */

struct advice {
    struct loader *loader;
    const struct layer *layer;
    const struct node *origins[RULES_MAX]; /* for the address last resolved */
    struct idmap noted;                    /* elements that the present check is done with */
};

static void resolve(struct advice *advice, struct str address)
{
    settings_origins(advice->loader->config, advice->layer, address, true, advice->origins);
}

static const struct node *origin(const struct advice *advice, const char *name)
{
    return advice->origins[rule_find(advice->layer->rules, name) - advice->layer->rules];
}

/* True the first time. */
static bool note(struct advice *advice, const struct node *node)
{
    bool first = idmap_get(&advice->noted, (uintptr_t)node) == NULL;

    idmap_put(&advice->noted, (uintptr_t)node, advice);
    return first;
}

/* Resolves an address that is typical of the match. False if none can be made up. */
static bool resolve_sample(struct advice *advice, const struct match *match)
{
    const struct wildcards *wildcards = &advice->loader->config->wildcards;
    struct str body = match->wild ? match->pattern.body : match->key;
    struct buf sample = {0};

    if (match->pattern.regex != NULL || match->replaced_by != NULL)
        return false;
    for (size_t i = 0; i < body.len; i++)
        buf_put(&sample, match->wild && body.ptr[i] == wildcards->single_word ? SAMPLE_WORD : &body.ptr[i],
                1);
    if (match->pattern.any_words)
        buf_printf(&sample, "%.*s" SAMPLE_WORD, match->pattern.everything ? 0 : 1, &wildcards->delimiter);
    resolve(advice, buf_str(&sample));
    buf_free(&sample);
    return true;
}

/* A multiplier on a broad match is of use as soon as one narrower match adds a delay. */
static void check_multipliers(struct advice *advice)
{
    const struct match_table *table = &advice->layer->matches;

    for (size_t i = 0; i < table->count; i++) {
        if (resolve_sample(advice, &table->matches[i]) && origin(advice, "redelivery-delay")->integer > 0)
            note(advice, origin(advice, "redelivery-delay-multiplier"));
    }
    for (size_t i = 0; i < table->count; i++) {
        const struct node *node = node_child(table->matches[i].node, "redelivery-delay-multiplier");

        if (node != NULL && node->real != 1 && resolve_sample(advice, &table->matches[i]) &&
            origin(advice, "redelivery-delay")->integer <= 0 && note(advice, node))
            loader_report(advice->loader, FINDING_WARNING, node,
                          "a multiplier does nothing without a <redelivery-delay>, and \"%s\" has none",
                          table->matches[i].written.ptr);
    }
}

static void check_retries(struct advice *advice, const struct match *match)
{
    const struct node *attempts = node_child(match->node, "max-delivery-attempts");
    const struct node *delay = origin(advice, "redelivery-delay");
    const struct node *cap = origin(advice, "max-redelivery-delay");

    if (attempts != NULL && attempts->integer == 0)
        loader_report(advice->loader, FINDING_WARNING, attempts,
                      "0 means unlimited attempts, like -1; for no retry at all, write 1");
    if (cap->file != NULL && delay->integer > 0 && cap->integer < delay->integer && note(advice, cap))
        loader_report(advice->loader, FINDING_WARNING, cap,
                      "below the <redelivery-delay> of \"%s\", so its retries wait %" PRId64
                      " ms, not %" PRId64,
                      match->written.ptr, MAX(cap->integer, 0), delay->integer);
}

static void check_matches(struct advice *advice)
{
    const struct match_table *table = &advice->layer->matches;
    size_t parking = 0;

    for (size_t i = 0; i < table->count; i++) {
        const struct match *match = &table->matches[i];
        const struct node *target = node_child(match->node, "dead-letter-address");

        if (target != NULL && target->text.len == 0)
            loader_report(advice->loader, FINDING_WARNING, target,
                          "it is empty, so the dead letters of \"%s\" are discarded", match->written.ptr);
        if (!resolve_sample(advice, match))
            continue;
        check_retries(advice, match);
        if (origin(advice, "dead-letter-address")->file == NULL &&
            !str_starts(match->key, advice->loader->config->management_address) &&
            ++parking <= PARKING_SHOWN_MAX)
            loader_report(advice->loader, FINDING_WARNING, match->node,
                          "no <dead-letter-address> applies, so its dead letters are parked in DLQ.<queue>; "
                          "Artemis would discard them");
    }
    if (parking > PARKING_SHOWN_MAX)
        loader_report(advice->loader, FINDING_WARNING, table->matches[0].node->parent,
                      "the dead letters of %zu more match%s are parked too", parking - PARKING_SHOWN_MAX,
                      parking - PARKING_SHOWN_MAX == 1 ? "" : "es");
}

/* An expiry that names the dead-letter address itself is meant. */
static void check_dead_letter_expiry(struct advice *advice, struct str address)
{
    static const char *const names[] = {"expiry-delay", "min-expiry-delay", "max-expiry-delay"};

    resolve(advice, address);
    for (size_t i = 0; i < COUNT_OF(names) && !origin(advice, "no-expiry")->integer; i++) {
        const struct node *node = origin(advice, names[i]);

        if (node->integer >= 0 && !str_eq(node_text(node->parent, "@match"), address) && note(advice, node))
            loader_report(
                advice->loader, FINDING_WARNING, node,
                "this expiry also reaches the dead-letter address \"%s\", so dead letters expire in any "
                "queue that you declare there; give that address <no-expiry>true</no-expiry>",
                address.ptr);
    }
}

/* Notes every match that fits `name`. With a `queue_of`, warns of those that nothing has fitted before. */
static void note_fitting(struct advice *advice, const struct match_table *table, struct str name,
                         const struct address_config *queue_of)
{
    struct match_list fitting = match_table_find(table, name);

    for (size_t i = 0; i < fitting.count; i++) {
        if (note(advice, fitting.items[i]->node) && queue_of != NULL)
            loader_report(
                advice->loader, FINDING_WARNING, fitting.items[i]->node,
                "fits the name of the queue \"%s\" but no declared address; settings match addresses, "
                "and that queue's address is \"%s\"",
                name.ptr, queue_of->name.ptr);
    }
    free(fitting.items);
}

static void check_queue_names(struct advice *advice, const struct match_table *table)
{
    const struct config *config = advice->loader->config;

    for (size_t i = 0; i < config->address_count; i++)
        note_fitting(advice, table, config->addresses[i].name, NULL);
    for (size_t i = 0; i < config->address_count; i++) {
        const struct address_config *address = &config->addresses[i];

        for (size_t j = 0; j < address->queue_count; j++) {
            if (!str_eq(address->queues[j].name, address->name))
                note_fitting(advice, table, address->queues[j].name, address);
        }
    }
}

void advice_give(struct loader *loader)
{
    const struct config_private *private = loader->config->private;
    struct advice advice = {loader, .layer = &private->address_settings};
    const struct match_table *table = &advice.layer->matches;

    check_multipliers(&advice);
    check_matches(&advice);
    for (size_t i = 0; i < table->count; i++) {
        struct str target = node_text(table->matches[i].node, "dead-letter-address");

        if (target.len > 0)
            check_dead_letter_expiry(&advice, target);
    }
    check_queue_names(&advice, table);
    check_queue_names(&advice, &private->retry_settings.matches);
    check_queue_names(&advice, &private->security_settings);
    if (loader->config->security_enabled && private->security_settings.count == 0)
        loader_report(loader, FINDING_WARNING, loader->core,
                      "security is on, but no <security-setting> lets anyone send or consume");
    idmap_free(&advice.noted);
}
