#include "config/override.h"

#include <ctype.h>

#define WORDS_MAX 8
#define DEFAULT_URL "tcp://localhost:61616"

struct edit {
    struct loader *loader;
    struct map *index;
    const struct node *place;
    struct str words[WORDS_MAX];
    size_t count;
    const struct rule *nearest; /* to the word that was not understood */
};

/* Double quotes protect dots. */
static void split_key(struct edit *edit, struct str key)
{
    while (key.len > 0 && edit->count < WORDS_MAX) {
        struct str word;

        if (str_starts(key, STR("\""))) {
            str_cut(str_skip(key, 1), STR("\""), &word, &key);
            key = str_skip(key, str_starts(key, STR(".")));
        } else {
            str_cut(key, STR("."), &word, &key);
        }
        edit->words[edit->count++] = arena_str(edit->loader->arena, word);
    }
}

static struct node *add(struct edit *edit, struct node *parent, const char *name)
{
    struct node *node = node_add(edit->loader->arena, parent, name);

    node->file = edit->place->file;
    node->line = edit->place->line;
    return node;
}

static struct node *child(struct edit *edit, struct node *parent, const char *name)
{
    struct node *node = node_child(parent, name);

    return node != NULL ? node : add(edit, parent, name);
}

static struct str index_key(struct edit *edit, const struct node *parent, struct str name)
{
    return str_from(loader_format(edit->loader, "%p%.*s", (const void *)parent, STR_ARG(name)));
}

/* Queues lie two levels below their address, and everything else directly in its section. */
static void index_children(struct edit *edit, struct node *owner, struct node *parent, const char *key_name)
{
    node_each (node, parent) {
        struct str key = index_key(edit, owner, node_text(node, key_name));

        if (node_is(node, "anycast") || node_is(node, "multicast"))
            index_children(edit, owner, node, key_name);
        else if (node_child(node, key_name) != NULL &&
                 (map_get(edit->index, key) == NULL || node_is(node, "security-setting")))
            map_put(edit->index, key, node);
    }
}

static bool removes(const struct edit *edit, size_t at)
{
    return edit->count == at + 1 && str_is(edit->place->text, "-");
}

/* The entry that word `at` names, created if need be. If the key ends there, a value of "-" removes it. */
static struct node *entry(struct edit *edit, struct node *parent, const char *name, const char *key_name,
                          size_t at)
{
    struct str indexed = index_key(edit, parent, STR("\n"));
    struct str key = index_key(edit, parent, edit->words[at]);

    if (map_get(edit->index, indexed) == NULL) {
        index_children(edit, parent, parent, key_name);
        map_put(edit->index, indexed, parent);
    }
    struct node *node = map_get(edit->index, key);

    if (node == NULL) {
        node = add(edit, parent, name);
        add(edit, node, key_name)->text = edit->words[at];
        map_put(edit->index, key, node);
        if (node_is(node, "queue"))
            node->integer = ROUTING_MULTICAST;
    }
    if (removes(edit, at)) {
        list_remove(&node->link);
        map_remove(edit->index, key);
    }
    return node;
}

static const struct rule *find_rule(struct edit *edit, const struct rule *rules, struct str word)
{
    struct str variant;

    str_cut(word, STR("_"), &word, &variant); /* journalMaxIO_NIO and its like */
    const struct rule *rule = rule_find_property(rules, word);

    if (rule == NULL)
        edit->nearest = rule_nearest(rules, arena_str(edit->loader->arena, word).ptr);
    return rule;
}

/* Applies the words from `at` on to the children of `parent`. False if they name nothing. */
static bool set(struct edit *edit, struct node *parent, const struct rule *rules, size_t at)
{
    const struct rule *rule = at < edit->count ? find_rule(edit, rules, edit->words[at]) : NULL;

    if (rule == NULL)
        return false;
    bool is_last = at + 1 == edit->count;
    bool is_filter = strcmp(rule->name, "filter") == 0;

    if (rule->kind == KIND_GROUP && !is_filter)
        return set(edit, child(edit, parent, rule->name), rule->children, at + 1);
    if (!is_last && rule->kind != KIND_ANY)
        return false;
    struct node *node = child(edit, parent, rule->name);

    /* Placed last, so that it also outranks an element of its other name. */
    node_move(node, parent);
    if (is_filter)
        node = child(edit, node, "@string");
    node->file = edit->place->file;
    node->line = edit->place->line;
    node->text = is_last ? edit->place->text : edit->words[at + 1];
    return true;
}

static bool edit_entry(struct edit *edit, struct node *section, const struct rule *rule)
{
    struct node *node = entry(edit, section, rule->name, rule->children[0].name, 1);

    return removes(edit, 1) || set(edit, node, rule->children, 2);
}

/* A parameter is added to the URL, where the last of a name wins. */
static bool edit_acceptor(struct edit *edit, struct node *section)
{
    struct node *node = entry(edit, section, "acceptor", "@name", 1);
    struct str value = edit->place->text;
    struct str name = edit->words[3];
    struct buf url = {0};

    if (node->text.len == 0)
        node->text = STR(DEFAULT_URL);
    if (edit->count == 3 && str_is(edit->words[2], "factoryClassName")) {
        if (strstr(value.ptr, "InVM") != NULL)
            node->text = STR("vm://0");
        return true;
    }
    if (edit->count != 4 || !(str_is(edit->words[2], "params") || str_is(edit->words[2], "extraParams")))
        return removes(edit, 1);
    name = str_is(name, "HOST") ? STR("host") : str_is(name, "PORT") ? STR("port") : name;
    buf_printf(&url, "%s%c%s=", node->text.ptr, strchr(node->text.ptr, '?') != NULL ? ';' : '?', name.ptr);
    for (size_t i = 0; i < value.len; i++)
        buf_printf(&url, isalnum((unsigned char)value.ptr[i]) ? "%c" : "%%%02X", (unsigned char)value.ptr[i]);
    node->text = arena_str(edit->loader->arena, buf_str(&url));
    buf_free(&url);
    return true;
}

static enum routing parse_routing(struct str text)
{
    if (str_is_nocase(text, "ANYCAST"))
        return ROUTING_ANYCAST;
    return str_is_nocase(text, "MULTICAST") ? ROUTING_MULTICAST : ROUTING_UNSET;
}

static const char *routing_element(int64_t routing)
{
    return routing == ROUTING_ANYCAST ? "anycast" : "multicast";
}

/* Until override_finish, a queue whose routing type may yet change lies directly in its address, and holds
 * that type as its number. */
static bool edit_queue(struct edit *edit, struct node *address)
{
    struct node *queue = entry(edit, address, "queue", "@name", 3);

    if (edit->count != 5 || !str_is(edit->words[4], "routingType"))
        return removes(edit, 3) || set(edit, queue, rules_queue, 4);
    if (parse_routing(edit->place->text) == ROUTING_UNSET)
        return false;
    queue->integer = parse_routing(edit->place->text);
    node_move(queue, address);
    return true;
}

static bool edit_address(struct edit *edit, struct node *section)
{
    struct node *address = entry(edit, section, "address", "@name", 1);
    struct str word = edit->words[2];

    if (edit->count > 3 && (str_is(word, "queueConfigs") || str_is(word, "queueConfigurations")))
        return edit_queue(edit, address);
    if (edit->count != 3 || !str_is(word, "routingTypes"))
        return removes(edit, 1) || (edit->count == 3 && str_is(word, "name"));
    struct names types = names_split(edit->place->text, edit->loader->arena);

    for (size_t i = 0; i < types.count; i++) {
        if (parse_routing(types.items[i]) == ROUTING_UNSET)
            return false;
        child(edit, address, routing_element(parse_routing(types.items[i])));
    }
    return true;
}

static void revoke_role(struct edit *edit, struct node *roles, struct str role)
{
    struct names names = names_split(roles->text, edit->loader->arena);
    struct buf kept = {0};

    for (size_t i = 0; i < names.count; i++) {
        if (!str_eq(names.items[i], role))
            buf_printf(&kept, "%s,", names.items[i].ptr);
    }
    roles->text = arena_str(edit->loader->arena, buf_str(&kept));
    buf_free(&kept);
}

/* The permission, or -1. */
static int64_t parse_permission(struct str text)
{
    for (const struct choice *choice = choices_permission; choice->name != NULL; choice++) {
        if (str_is_nocase(text, choice->name))
            return choice->value;
    }
    return -1;
}

/* securityRoles.MATCH.ROLE.PERMISSION=true */
static bool edit_security(struct edit *edit, struct node *section)
{
    struct node *setting = entry(edit, section, "security-setting", "@match", 1);
    int64_t permission = parse_permission(edit->words[3]);

    if (edit->count == 4 && permission >= 0 && str_is_nocase(edit->place->text, "true")) {
        struct node *node = add(edit, setting, "permission");

        add(edit, node, "@type")->text = edit->words[3];
        add(edit, node, "@roles")->text = edit->words[2];
        return true;
    }
    if (!removes(edit, 2) &&
        !(edit->count == 4 && permission >= 0 && str_is_nocase(edit->place->text, "false")))
        return removes(edit, 1);
    node_each (node, setting) {
        struct node *roles = node_child(node, "@roles");

        if (roles != NULL && (edit->count == 3 || parse_permission(node_text(node, "@type")) == permission))
            revoke_role(edit, roles, edit->words[2]);
    }
    return true;
}

/* HAPolicyConfiguration=PRIMARY_ONLY or storeConfiguration=DATABASE choose; the longer keys give details. */
static bool edit_choice(struct edit *edit, struct node *section, const char *supported, const char *other)
{
    if (edit->count == 1 && strcasestr(edit->place->text.ptr, supported) == NULL)
        child(edit, section, other);
    return true;
}

static bool edit_section(struct edit *edit, const struct rule *rule)
{
    struct node *section = child(edit, edit->loader->core, rule->name);

    if (node_is(section, "ha-policy"))
        return edit_choice(edit, section, "_ONLY",
                           strcasestr(edit->place->text.ptr, "SHARED") != NULL ? "shared-store"
                                                                               : "replication");
    if (node_is(section, "store"))
        return edit_choice(edit, section, "FILE", "database-store");
    if (edit->count < 2 || node_is(section, "queues"))
        return false;
    if (node_is(section, "wildcard-addresses"))
        return set(edit, section, rule->children, 1);
    if (node_is(section, "acceptors"))
        return edit_acceptor(edit, section);
    if (node_is(section, "addresses"))
        return edit_address(edit, section);
    if (node_is(section, "security-settings"))
        return edit_security(edit, section);
    if (!node_is(section, "broker-plugins"))
        return edit_entry(edit, section, &rule->children[0]);
    struct str rest;

    str_cut(edit->words[1], STR(".class"), &edit->words[1], &rest);
    edit->words[1] = arena_str(edit->loader->arena, edit->words[1]);
    entry(edit, section, "broker-plugin", "@class-name", 1);
    return true;
}

static bool edit_tree(struct edit *edit)
{
    if (str_is(edit->words[0], "retrySettings") && edit->count > 1)
        return edit_entry(edit, child(edit, edit->loader->root, "reprise"), &rules_reprise[0]);
    const struct rule *rule = find_rule(edit, rules_core, edit->words[0]);

    if (rule == NULL)
        return false;
    return rule->kind == KIND_GROUP ? edit_section(edit, rule) : set(edit, edit->loader->core, rules_core, 0);
}

static const char *property_name(struct loader *loader, const struct rule *rule)
{
    const char *name = rule_bare_name(rule->name);
    char *camel = arena_alloc(loader->arena, strlen(name) + 1);

    for (size_t i = 0, count = 0; name[i] != '\0'; i++) {
        if (name[i] != '-')
            camel[count++] = (char)(i > 0 && name[i - 1] == '-' ? toupper((unsigned char)name[i]) : name[i]);
    }
    return rule->property != NULL ? rule->property : camel;
}

void override_apply(struct loader *loader, struct map *index, struct str key, const struct node *place)
{
    struct edit edit = {loader, index, .place = place};
    const char *hint = "";

    split_key(&edit, key);
    if (edit_tree(&edit))
        return;
    if (edit.nearest != NULL)
        hint = loader_format(loader, " (did you mean %s?)", property_name(loader, edit.nearest));
    /* What it was meant to do is not known, so going without it may be as bad as anything. */
    loader_refuse(
        loader, place,
        loader_format(loader, "the property %.*s is unknown or has a wrong value%s", STR_ARG(key), hint));
}

void override_finish(struct loader *loader)
{
    node_each (address, node_child(loader->core, "addresses")) {
        struct node *groups[] = {NULL, node_child(address, "anycast"), node_child(address, "multicast")};

        list_each_safe (queue, &address->children, struct node, link) {
            if (queue->integer == 0)
                continue;
            if (groups[queue->integer] == NULL)
                groups[queue->integer] = node_add(loader->arena, address, routing_element(queue->integer));
            node_move(queue, groups[queue->integer]);
        }
    }
}
