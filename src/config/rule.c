/* Finding rules by name, and carrying values to their fields. */
#include "config/rule.h"

#include <ctype.h>

#define FOLDED_MAX 64

const char *fate_name(enum fate fate)
{
    static const char *const names[] = {"applied", "not needed", "unsupported (warns)",
                                        "unsupported (refuses)"};

    return names[fate];
}

const char *rule_bare_name(const char *name)
{
    return name[0] == '@' || name[0] == '?' ? name + 1 : name;
}

const struct rule *rule_find(const struct rule *rules, const char *name)
{
    for (; rules->name != NULL; rules++) {
        if (strcmp(rules->name, name) == 0)
            return rules;
    }
    return NULL;
}

/* Only the letters and digits, in lower case. */
static struct str fold(struct str name, char text_r[FOLDED_MAX])
{
    size_t count = 0;

    for (size_t i = 0; i < name.len && count < FOLDED_MAX; i++) {
        if (isalnum((unsigned char)name.ptr[i]))
            text_r[count++] = (char)tolower((unsigned char)name.ptr[i]);
    }
    return str_make(text_r, count);
}

const struct rule *rule_find_property(const struct rule *rules, struct str name)
{
    char wanted_text[FOLDED_MAX];
    char text[FOLDED_MAX];
    struct str wanted = fold(name, wanted_text);

    for (; rules->name != NULL; rules++) {
        if (str_eq(wanted, fold(str_from(rules->name), text)) ||
            (rules->property != NULL && str_eq(wanted, fold(str_from(rules->property), text))))
            return rules;
    }
    return NULL;
}

/* An edit distance in which leaving letters out is cheap: people drop whole words from these names. */
static size_t distance(struct str written, struct str right)
{
    enum {
        OMITTED = 1,
        WRONG = 3,
    };
    size_t row[FOLDED_MAX + 1];

    for (size_t j = 0; j <= right.len; j++)
        row[j] = j * OMITTED;
    for (size_t i = 0; i < written.len; i++) {
        size_t diagonal = row[0];

        row[0] += WRONG;
        for (size_t j = 0; j < right.len; j++) {
            size_t replaced = diagonal + (written.ptr[i] == right.ptr[j] ? 0 : WRONG);
            size_t shifted = MIN(row[j] + OMITTED, row[j + 1] + WRONG);

            diagonal = row[j + 1];
            row[j + 1] = MIN(replaced, shifted);
        }
    }
    return row[right.len];
}

const struct rule *rule_nearest(const struct rule *rules, const char *name)
{
    char written_text[FOLDED_MAX];
    char text[FOLDED_MAX];
    struct str written = fold(str_from(name), written_text);
    const struct rule *nearest = NULL;
    size_t least = written.len + 2;

    for (; rules->name != NULL; rules++) {
        size_t cost = distance(written, fold(str_from(rules->name), text));

        if (cost < least) {
            least = cost;
            nearest = rules;
        }
    }
    return nearest;
}

struct names names_split(struct str text, struct arena *arena)
{
    size_t most = 1;
    size_t count = 0;

    for (size_t i = 0; i < text.len; i++)
        most += text.ptr[i] == ',';
    struct str *items = arena_alloc(arena, most * sizeof(*items));

    while (text.len > 0) {
        struct str item;

        str_cut(text, STR(","), &item, &text);
        item = str_trim(item);
        if (item.len > 0)
            items[count++] = arena_str(arena, item);
    }
    return (struct names){items, count};
}

struct node rule_default(const struct rule *rule)
{
    struct node node = {.name = rule->name, .text = str_from(rule->fallback), .rule = rule};
    struct error error;

    if (rule->fallback != NULL)
        ASSERT(rule_parse(rule, &node, &error));
    return node;
}

static void store_integer(void *field, size_t size, int64_t value)
{
    uint8_t byte = (uint8_t)value;
    int32_t word = (int32_t)value;

    if (size == sizeof(byte))
        memcpy(field, &byte, size);
    else if (size == sizeof(word))
        memcpy(field, &word, size);
    else
        memcpy(field, &value, sizeof(value));
}

void rule_store(const struct rule *rule, const struct node *node, void *target, struct arena *arena)
{
    void *field = (char *)target + rule->offset;
    bool is_text = rule->kind == KIND_TEXT || rule->kind == KIND_NAME;

    if (rule->size == 0)
        return;
    if (is_text && rule->size == sizeof(struct str))
        *(struct str *)field = node->text;
    else if (is_text)
        *(const char **)field = node->text.ptr;
    else if (rule->kind == KIND_NAMES)
        *(struct names *)field = names_split(node->text, arena);
    else if (rule->kind == KIND_REAL)
        *(double *)field = node->real;
    else
        store_integer(field, rule->size, node->integer);
}

void rules_fill(const struct rule *rules, const struct node *parent, void *target, struct arena *arena)
{
    for (const struct rule *rule = rules; rule->name != NULL; rule++) {
        if (rule->fallback != NULL) {
            struct node fallback = rule_default(rule);

            rule_store(rule, &fallback, target, arena);
        }
    }
    node_each (child, parent) {
        if (child->rule != NULL)
            rule_store(child->rule, child, target, arena);
    }
}
