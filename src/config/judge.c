/* Holds the tree against the rules: names, repeats, values and fates. */
#include "config/loader.h"

#define ARTEMIS_PLUGINS "org.apache.activemq.artemis.core.server.plugin.impl."
#define PLACES_DEPTH_MAX 3

/* The element in which `name` belongs, or NULL. */
static const char *right_place(const struct rule *rules, const char *name, int depth)
{
    for (; rules->name != NULL && depth <= PLACES_DEPTH_MAX; rules++) {
        if (rules->children == NULL)
            continue;
        const char *place = rule_find(rules->children, name) != NULL
                                ? rules->name
                                : right_place(rules->children, name, depth + 1);

        if (place != NULL)
            return place;
    }
    return NULL;
}

static void report_unknown(struct loader *loader, const struct node *node, const struct rule *rules)
{
    const struct rule *nearest = rule_nearest(rules, node->name);
    const char *place = node->name[0] != '@' ? right_place(rules_configuration, node->name, 0) : NULL;
    bool is_parameter = node->name[0] == '?';
    /* Artemis passes over parameters and whole sections that it does not know, and validates only <core>. */
    bool tolerated = is_parameter || node_is(node->parent, "jms") ||
                     (rules == rules_configuration && nearest == NULL && place == NULL);
    const char *hint = "";

    if (place != NULL)
        hint = loader_format(loader, "; it belongs in <%s>", place);
    else if (nearest != NULL && nearest->name[0] == '@')
        hint = loader_format(loader, "; did you mean the attribute %s?", nearest->name + 1);
    else if (nearest != NULL)
        hint = loader_format(loader, is_parameter ? "; did you mean %s?" : "; did you mean <%s>?",
                             rule_bare_name(nearest->name));
    if (tolerated)
        loader_report(loader, FINDING_WARNING, node, "unknown, and ignored%s", hint);
    else
        loader_report(loader, FINDING_ERROR, node, "unknown in <%s>%s", node->parent->name, hint);
}

static void judge_unsupported(struct loader *loader, const struct node *node, const struct rule *rule)
{
    struct str class_name = node_text(node, "@class-name");

    if (rule->inert != NULL && node_first(node) == NULL && str_is_nocase(node->text, rule->inert))
        return;
    if (str_is(class_name, ARTEMIS_PLUGINS "LoggingActiveMQServerPlugin"))
        return;
    if (str_is(class_name, ARTEMIS_PLUGINS "NotificationActiveMQServerPlugin"))
        loader_report(loader, FINDING_WARNING, node, "unsupported: no management notifications are sent");
    else if (rule->fate == FATE_WARNED)
        loader_report(loader, FINDING_WARNING, node, "unsupported: %s", rule->lack);
    else
        loader_refuse(loader, node, rule->lack);
}

static void judge_node(struct loader *loader, struct node *node, const struct rule *rule)
{
    static const struct rule no_children[] = {{0}};
    struct error error;

    if (rule->fate == FATE_WARNED || rule->fate == FATE_REFUSED)
        judge_unsupported(loader, node, rule);
    if (rule->kind == KIND_ANY)
        return;
    if (rule_parse(rule, node, &error))
        node->rule = rule;
    else
        loader_report(loader, FINDING_ERROR, node, "%s", error.text);
    if (rule->kind == KIND_BOOL && node->rule != NULL && (node->text.len == 0 || str_is(node->text, "1")))
        loader_report(loader, FINDING_WARNING, node, "\"%s\" is read as false, as Artemis reads it",
                      node->text.ptr);
    if (rule->kind == KIND_GROUP && node->text.len > 0)
        loader_report(loader, FINDING_ERROR, node, "stray text \"%.*s\"",
                      STR_ARG(str_shorten(node->text, 40)));
    judge(loader, node, rule->children != NULL ? rule->children : no_children);
}

void judge(struct loader *loader, struct node *parent, const struct rule *rules)
{
    const struct node *seen[RULES_MAX] = {0};

    node_each (node, parent) {
        const struct rule *rule = rule_find(rules, node->name);

        if (rule == NULL) {
            report_unknown(loader, node, rules);
            continue;
        }
        const struct node *earlier = seen[rule - rules];

        if (earlier != NULL && !rule->repeats && node->name[0] != '?')
            loader_report(loader, FINDING_ERROR, node,
                          "may appear only once in <%s>, and is already at %s:%d", parent->name,
                          earlier->file, earlier->line);
        seen[rule - rules] = node;
        judge_node(loader, node, rule);
    }
    for (const struct rule *rule = rules; rule->name != NULL; rule++) {
        if (rule->required && seen[rule - rules] == NULL)
            loader_report(loader, FINDING_ERROR, parent,
                          rule->name[0] == '@' ? "the attribute %s is missing" : "<%s> is missing",
                          rule_bare_name(rule->name));
    }
}
