/* The steps of loading, in order, and the life of the result. */
#include "config/loader.h"

#include <libgen.h>
#include <unistd.h>

static const char *parent_of(struct loader *loader, const char *path)
{
    char *copy = xstrdup(path);
    const char *parent = loader_format(loader, "%s", dirname(copy));

    free(copy);
    return parent;
}

static void find_directories(struct loader *loader, const char *path)
{
    struct config *config = loader->config;
    char *current = getcwd(NULL, 0);
    const char *working = loader_format(loader, "%s", current != NULL ? current : "/");
    const char *instance = loader_define(loader, STR("artemis.instance"));

    free(current);
    loader->working_directory = working;
    config->path = loader_path(loader, working, path);
    config->etc_directory = parent_of(loader, config->path);
    if (instance != NULL)
        config->instance_directory = loader_path(loader, working, instance);
    else if (strcmp(strrchr(config->etc_directory, '/'), "/etc") == 0)
        config->instance_directory = parent_of(loader, config->etc_directory);
    else
        config->instance_directory = working;
}

static struct loader loader_start(const char *path, const struct config_options *options)
{
    static const struct config_options no_options = {0};
    struct config *config = xcalloc(1, sizeof(*config));
    struct config_private *private = xcalloc(1, sizeof(*private));
    struct loader loader = {config, &private->arena, .options = options != NULL ? options : &no_options};

    config->private = private;
    private->references = 1;
    private->files = node_add(loader.arena, NULL, "");
    find_directories(&loader, path);
    return loader;
}

static void load_scalars(struct loader *loader)
{
    struct config *config = loader->config;
    const struct node *syntax = node_child(loader->core, "wildcard-addresses");
    struct wildcards *wildcards = &config->wildcards;

    rules_fill(rules_core, loader->core, config, loader->arena);
    rules_fill(rules_reprise, node_child(loader->root, "reprise"), config, loader->arena);
    rules_fill(rules_wildcards, syntax, wildcards, loader->arena);
    config->journal_directory = loader_path(loader, config->instance_directory, config->journal_directory);
    if (wildcards->delimiter == wildcards->any_words || wildcards->delimiter == wildcards->single_word ||
        wildcards->any_words == wildcards->single_word)
        loader_report(loader, FINDING_ERROR, syntax, "delimiter, any-words and single-word must all differ");
}

static void load(struct loader *loader, struct str xml, const char *path)
{
    loader->root = document_parse(loader, xml, path);
    if (loader->root == NULL)
        return;
    if (!node_is(loader->root, "configuration")) {
        loader_report(loader, FINDING_ERROR, loader->root, "a broker.xml starts with <configuration>");
        return;
    }
    loader->core = node_child(loader->root, "core");
    if (loader->core != NULL)
        overrides_apply(loader);
    judge(loader, loader->root, rules_configuration);
    if (loader->core == NULL)
        return;
    load_scalars(loader);
    acceptors_load(loader);
    topology_load(loader);
    settings_load(loader);
    permissions_load(loader);
    if (!loader->failed && loader->options->report != NULL)
        advice_give(loader);
}

static struct config *loader_finish(struct loader *loader)
{
    if (loader->failed)
        config_unref(&loader->config);
    return loader->config;
}

struct config *config_parse(struct str xml, const char *path, const struct config_options *options)
{
    struct loader loader = loader_start(path, options);

    loader.bytes_read = xml.len;
    if (xml.len > CONFIG_TEXT_MAX)
        loader_report(&loader, FINDING_ERROR, &(struct node){.file = path}, "larger than %zu MiB",
                      CONFIG_TEXT_MAX / MIB);
    else
        load(&loader, xml, path);
    return loader_finish(&loader);
}

struct config *config_load(const char *path, const struct config_options *options)
{
    struct loader loader = loader_start(path, options);
    struct buf xml = {0};
    struct error error;

    if (loader_read(&loader, loader.config->path, &xml, &error))
        load(&loader, buf_str(&xml), path);
    else
        loader_report(&loader, FINDING_ERROR, &(struct node){.file = path}, "cannot be read: %s", error.text);
    buf_free(&xml);
    return loader_finish(&loader);
}

uint64_t config_stamp(const struct config *config)
{
    uint64_t stamp = 0;

    node_each (file, config->private->files)
        stamp = stamp_add(stamp, file->name);
    return stamp;
}

bool config_changed(const struct config *config)
{
    return config_stamp(config) != config->private->stamp;
}

struct config *config_ref(struct config *config)
{
    config->private->references++;
    return config;
}

void config_unref(struct config **config)
{
    struct config_private *private = *config != NULL ? (*config)->private : NULL;

    if (private != NULL && --private->references == 0) {
        match_table_free(&private->address_settings.matches);
        match_table_free(&private->retry_settings.matches);
        match_table_free(&private->security_settings);
        arena_free(&private->arena);
        free(private);
        free(*config);
    }
    *config = NULL;
}
