/* Where broker properties come from: files, folders of files, and -Dbrokerconfig.KEY=VALUE. */
#include "config/override.h"
#include "config/properties.h"

#include <dirent.h>
#include <errno.h>
#include <jansson.h>
#include <unistd.h>

struct source {
    struct loader *loader;
    struct map index;
    const char *file;
};

static void on_property(void *context, struct str key, struct str value, int line)
{
    struct source *source = context;
    struct node place = {.file = source->file, .line = line};
    struct node name = place;

    substitute(source->loader, &name, key);
    substitute(source->loader, &place, value);
    override_apply(source->loader, &source->index, name.text, &place);
}

/* Nested objects spell out the words of a key. */
static void apply_json(struct source *source, json_t *json, struct buf *key)
{
    size_t length = key->len;
    const char *name;
    json_t *member;

    if (!json_is_object(json)) {
        char *text =
            json_is_string(json) ? xstrdup(json_string_value(json)) : json_dumps(json, JSON_ENCODE_ANY);

        on_property(source, buf_str(key), str_from(text), 0);
        free(text);
    }
    json_object_foreach (json, name, member) {
        buf_printf(key, strchr(name, '.') != NULL && name[0] != '"' ? "%s\"%s\"" : "%s%s",
                   length > 0 ? "." : "", name);
        apply_json(source, member, key);
        key->len = length;
    }
}

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

static bool is_yaml(const char *path)
{
    return ends_with(path, ".yaml") || ends_with(path, ".yml");
}

static void apply_text(struct source *source, struct str text)
{
    struct node place = {.file = source->file};
    struct buf key = {0};
    json_error_t error;

    if (is_yaml(source->file)) {
        loader_refuse(source->loader, &place, "YAML is not read, only .properties and .json");
    } else if (ends_with(source->file, ".json")) {
        json_t *json = json_loadb(text.ptr, text.len, 0, &error);

        place.line = error.line;
        if (json != NULL)
            apply_json(source, json, &key);
        else
            loader_report(source->loader, FINDING_ERROR, &place, "not well-formed JSON");
        json_decref(json);
        buf_free(&key);
    } else if (memchr(text.ptr, '\0', text.len) != NULL) {
        loader_report(source->loader, FINDING_ERROR, &place, "properties must be saved as UTF-8, not UTF-16");
    } else {
        properties_parse(text, on_property, source);
    }
}

static void apply_file(struct source *source, const char *path)
{
    struct buf text = {0};
    struct error error;

    source->file = path;
    if (loader_read(source->loader, path, &text, &error))
        apply_text(source, buf_str(&text));
    else
        loader_report(source->loader, FINDING_ERROR, &(struct node){.file = path}, "cannot be read: %s",
                      error.text);
    buf_free(&text);
}

static void apply_folder(struct source *source, const char *path)
{
    struct dirent **entries = NULL;

    loader_watch(source->loader, path);
    int count = scandir(path, &entries, NULL, alphasort);

    if (count < 0)
        loader_report(source->loader, FINDING_ERROR, &(struct node){.file = path}, "cannot be read: %s",
                      strerror(errno));
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;

        if (ends_with(name, ".properties") || ends_with(name, ".json") || is_yaml(name))
            apply_file(source, loader_format(source->loader, "%s%s", path, name));
        free(entries[i]);
    }
    free(entries);
}

static void apply_files(struct source *source)
{
    struct loader *loader = source->loader;
    const char *listed = loader_define(loader, STR("broker.properties"));
    const char *usual = loader_path(loader, loader->config->etc_directory, "broker.properties");
    struct names paths =
        names_split(str_from(listed != NULL ? listed : loader->options->properties), loader->arena);

    for (size_t i = 0; i < paths.count; i++) {
        if (ends_with(paths.items[i].ptr, "/"))
            apply_folder(source, paths.items[i].ptr);
        else
            apply_file(source, paths.items[i].ptr);
    }
    if (paths.count == 0 && access(usual, F_OK) == 0)
        apply_file(source, usual);
    else if (paths.count == 0)
        loader_watch(loader, usual);
}

void overrides_apply(struct loader *loader)
{
    struct source source = {.loader = loader};
    struct str prefix = node_text(loader->core, "system-property-prefix");

    if (prefix.len == 0)
        prefix = STR("brokerconfig.");
    apply_files(&source);
    for (size_t i = 0; i < loader->options->define_count; i++) {
        struct str key;
        struct str value;

        str_cut(str_from(loader->options->defines[i]), STR("="), &key, &value);
        if (!str_starts(key, prefix))
            continue;
        source.file = loader_format(loader, "-D%.*s", STR_ARG(key));
        on_property(&source, str_skip(key, prefix.len), value, 0);
    }
    override_finish(loader);
    map_free(&source.index);
}
