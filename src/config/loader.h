/* What the steps of loading share. A step reports what is wrong and goes on, so that one run finds it all. */
#ifndef CONFIG_LOADER_H
#define CONFIG_LOADER_H

#include "config/match.h"
#include "config/rule.h"

#define CONFIG_TEXT_MAX (64 * MIB) /* of all files together, and of all that substitution yields */

/* Address-settings or retry-settings. An entry's value is its element. */
struct layer {
    const struct rule *rules;
    struct match_table matches;
    struct node *defaults; /* one for each rule */
};

struct config_private {
    unsigned references;
    struct arena arena;
    struct node *files; /* its children are named by the paths that were read, or looked for */
    uint64_t stamp;
    struct str uuid_namespace;
    struct layer address_settings;
    struct layer retry_settings;
    struct match_table security_settings;
};

struct loader {
    struct config *config;
    struct arena *arena;
    const struct config_options *options;
    const char *working_directory;
    struct node *root;
    struct node *core;
    size_t bytes_read;
    size_t bytes_substituted;
    bool failed;
};

/* loader.c */
void loader_report(struct loader *loader, enum finding_level level, const struct node *node,
                   const char *format, ...) PRINTF_LIKE(4, 5);
/* An error, or a warning where the options allow going without. */
void loader_refuse(struct loader *loader, const struct node *node, const char *lack);
const char *loader_format(struct loader *loader, const char *format, ...) PRINTF_LIKE(2, 3);
/* `path` if it is absolute, else its place under `directory`. */
const char *loader_path(struct loader *loader, const char *directory, const char *path);
/* Where a file that the configuration names lies: in `directory`, else in the instance directory, else in the
 * working directory. If it is in none of them, the first. */
const char *loader_locate(struct loader *loader, const char *directory, const char *path);
/* Makes config_changed notice when this path appears, changes or goes. */
void loader_watch(struct loader *loader, const char *path);
/* Watches the file too. */
bool loader_read(struct loader *loader, const char *path, struct buf *text, struct error *error);
uint64_t stamp_add(uint64_t stamp, const char *path);

/* substitute.c */
/* The value of -Dname, or NULL. */
const char *loader_define(const struct loader *loader, struct str name);
/* Sets the node's text to `text` with every ${name:default} replaced. */
void substitute(struct loader *loader, struct node *node, struct str text);

/* The steps, in order. Each has the file of its name. */
struct node *document_parse(struct loader *loader, struct str xml, const char *path);
void overrides_apply(struct loader *loader);
void judge(struct loader *loader, struct node *parent, const struct rule *rules);
void settings_load(struct loader *loader);
void permissions_load(struct loader *loader);
void acceptors_load(struct loader *loader);
void topology_load(struct loader *loader);
void advice_give(struct loader *loader);

/* settings.c */
/* The name under which the settings of an address are looked up. It may lie in `scratch`. */
struct str settings_key(const struct config *config, struct str name, struct buf *scratch);
/* For each rule of the layer, the element that decides it for this address, or its default. */
void settings_origins(const struct config *config, const struct layer *layer, struct str address,
                      bool with_wild, const struct node *origins_r[RULES_MAX]);
/* Fills the table from the elements among `parent`'s children that have a match. */
void settings_load_matches(struct loader *loader, const struct node *parent, struct match_table *table);

/* mask.c */
/* The plain text of the password that `node` holds. NULL for no node, and after an error. */
const char *mask_remove(struct loader *loader, const struct node *node);

#endif
