/* Security-settings and resource limits. */
#include "config/loader.h"
#include "message/full_name.h"

struct role_list {
    struct str *items;
    size_t count;
    size_t capacity;
};

const char *permission_name(enum permission permission)
{
    return choices_permission[permission].name;
}

static void add_roles(struct role_list *list, struct names roles)
{
    list->items = array_grow(list->items, &list->capacity, list->count + roles.count + 1, sizeof(struct str));
    for (size_t i = 0; i < roles.count; i++)
        list->items[list->count++] = roles.items[i];
}

static void add_permission(struct loader *loader, const struct node *node, const struct map *mappings,
                           struct role_list lists[PERMISSION_COUNT])
{
    static const struct rule types = APPLIED("@type", CHOICE(choices_permission));
    struct node *type = node_child(node, "@type");
    struct names roles = names_split(node_text(node, "@roles"), loader->arena);
    struct error error;

    if (type == NULL)
        return;
    if (!rule_parse(&types, type, &error)) {
        loader_report(loader, FINDING_WARNING, type, "%s, so it grants nothing", error.text);
        return;
    }
    add_roles(&lists[type->integer], roles);
    for (size_t i = 0; i < roles.count; i++) {
        const struct node *mapping = map_get(mappings, roles.items[i]);

        if (mapping != NULL)
            add_roles(&lists[type->integer], names_split(mapping->text, loader->arena));
    }
}

static const struct security_setting *load_setting(struct loader *loader, const struct match *match,
                                                   const struct map *mappings)
{
    struct security_setting *setting = arena_alloc(loader->arena, sizeof(*setting));
    struct role_list lists[PERMISSION_COUNT] = {0};

    setting->match = match->written;
    node_each (node, match->node)
        add_permission(loader, node, mappings, lists);
    for (size_t i = 0; i < PERMISSION_COUNT; i++) {
        struct str *items = arena_alloc(loader->arena, lists[i].count * sizeof(*items));

        for (size_t j = 0; j < lists[i].count; j++)
            items[j] = lists[i].items[j];
        setting->roles[i] = (struct names){items, lists[i].count};
        free(lists[i].items);
    }
    return setting;
}

static void load_resource_limits(struct loader *loader)
{
    const struct node *parent = node_child(loader->core, "resource-limit-settings");
    struct resource_limit *limits = arena_alloc(loader->arena, node_count(parent) * sizeof(*limits));

    loader->config->resource_limits = limits;
    node_each (node, parent) {
        if (node->rule != NULL)
            rules_fill(rules_resource_limit, node, &limits[loader->config->resource_limit_count++],
                       loader->arena);
    }
}

void permissions_load(struct loader *loader)
{
    struct match_table *table = &loader->config->private->security_settings;
    const struct node *parent = node_child(loader->core, "security-settings");
    struct map mappings = {0}; /* from a role to the attribute that lists its further roles */

    node_each (node, parent) {
        struct node *to = node_child(node, "@to");

        if (to != NULL)
            map_put(&mappings, node_text(node, "@from"), to);
    }
    settings_load_matches(loader, parent, table);
    for (size_t i = 0; i < table->count; i++)
        table->matches[i].value = load_setting(loader, &table->matches[i], &mappings);
    map_free(&mappings);
    load_resource_limits(loader);
}

const struct security_setting *config_security(const struct config *config, struct str address,
                                               struct str queue)
{
    const struct match_table *table = &config->private->security_settings;
    const struct match *match = NULL;
    struct buf scratch = {0};

    address = full_name_cut(address).address;
    if (queue.len > 0 && map_count(&table->exact) > 0) {
        struct full_name parts = full_name_cut(queue);

        buf_put_str(&scratch, address);
        buf_put_str(&scratch, FULL_NAME_SEPARATOR);
        buf_put_str(&scratch, parts.qualified ? parts.queue : queue);
        match = map_get(&table->exact, buf_str(&scratch));
        scratch.len = 0;
    }
    if (match == NULL) {
        struct match_list fitting = match_table_find(table, settings_key(config, address, &scratch));

        match = fitting.count > 0 ? fitting.items[0] : NULL;
        free(fitting.items);
    }
    buf_free(&scratch);
    return match != NULL ? match->value : NULL;
}
