/* What may stand where in the file, what it holds, and what becomes of it. These tables drive judging,
 * defaults, merging, property overrides, `config explain` and `config elements`. */
#ifndef CONFIG_RULE_H
#define CONFIG_RULE_H

#include "base/error.h"
#include "config/config.h"
#include "config/node.h"

#define RULES_MAX 160 /* in one table */

enum fate {
    FATE_APPLIED,
    FATE_UNNEEDED,
    FATE_WARNED,  /* unsupported, but going without only leaves a door shut */
    FATE_REFUSED, /* unsupported, and going without could lose, misroute or expose messages */
};

enum kind {
    KIND_GROUP,
    KIND_ANY, /* its contents share its fate, and are not looked at */
    KIND_TEXT,
    KIND_NAME,  /* text that is not empty */
    KIND_NAMES, /* separated by commas */
    KIND_CHARACTER,
    KIND_BOOL,
    KIND_INT,
    KIND_LONG,
    KIND_BYTES,
    KIND_REAL,
    KIND_CHOICE,
};

struct choice {
    const char *name;
    int64_t value;
};

/* Tables of rules and of choices end with a row that has no name. */
struct rule {
    const char *name;
    enum fate fate;
    enum kind kind;
    bool repeats;
    bool required;
    bool strict;  /* a boolean that guards something: only true and false will do */
    bool bounded; /* by `least` and `most` */
    int64_t least;
    int64_t most;
    const struct choice *choices;
    const struct rule *children;

    size_t offset; /* of the field that carries it */
    size_t size;   /* of that field, or 0 without one */
    const char *fallback;
    const char *base; /* the default is `factor` times this earlier setting */
    int64_t factor;
    const char *same_as;  /* it is an old name of that setting */
    const char *property; /* its name in broker.properties, unless that is just camel case */

    const char *lack;  /* what going without it means */
    const char *inert; /* the text with which it asks for nothing, and so passes quietly */
};

#define APPLIED(title, ...)                                        \
    {                                                              \
        .name = (title), .fate = FATE_APPLIED, .kind = __VA_ARGS__ \
    }
#define UNNEEDED(title, ...)                                        \
    {                                                               \
        .name = (title), .fate = FATE_UNNEEDED, .kind = __VA_ARGS__ \
    }
#define WARNED(title, ...)                                                          \
    {                                                                               \
        .name = (title), .fate = FATE_WARNED, .kind = KIND_ANY, .lack = __VA_ARGS__ \
    }
#define REFUSED(title, ...)                                                          \
    {                                                                                \
        .name = (title), .fate = FATE_REFUSED, .kind = KIND_ANY, .lack = __VA_ARGS__ \
    }
#define GROUP(rules) KIND_GROUP, .children = (rules)
#define CHOICE(names) KIND_CHOICE, .choices = (names)
#define BETWEEN(low, high) .bounded = true, .least = (low), .most = (high)
#define AT_LEAST(low) BETWEEN(low, INT64_MAX)
#define FIELD(type, member, text) \
    .offset = offsetof(type, member), .size = sizeof(__typeof__(((type *)0)->member)), .fallback = (text)

extern const struct rule rules_configuration[]; /* the root's children */
extern const struct rule rules_core[];
extern const struct rule rules_wildcards[];
extern const struct rule rules_queue[];
extern const struct rule rules_divert[];
extern const struct rule rules_resource_limit[];
extern const struct rule rules_reprise[];
extern const struct rule rules_http[];
extern const struct rule rules_address_setting[];
extern const struct rule rules_retry_setting[];
extern const struct rule rules_acceptor_url[];
extern const struct choice choices_permission[];

const struct rule *rule_find(const struct rule *rules, const char *name);
/* By the name that broker.properties gives it. */
const struct rule *rule_find_property(const struct rule *rules, struct str name);
/* The rule that a misspelt name most likely means, or NULL. */
const struct rule *rule_nearest(const struct rule *rules, const char *name);
/* Without its '@' or '?'. */
const char *rule_bare_name(const char *name);
const char *fate_name(enum fate fate);

/* Fills in the node's number from its text. */
bool rule_parse(const struct rule *rule, struct node *node, struct error *error);
/* A node that holds the rule's default. Its text is NULL if there is none. */
struct node rule_default(const struct rule *rule);
/* Writes a parsed value to the rule's field of `target`. Only KIND_NAMES needs the arena. */
void rule_store(const struct rule *rule, const struct node *node, void *target, struct arena *arena);
/* Sets every field that the rules name: to the value of that child of `parent`, else to its default. */
void rules_fill(const struct rule *rules, const struct node *parent, void *target, struct arena *arena);
/* Trimmed, and without the empty ones. */
struct names names_split(struct str text, struct arena *arena);

#endif
