/* ${name} and ${name:default}. Values go into the parsed text, so they can never be taken for markup. */
#include "config/loader.h"

#define SUBSTITUTE_DEPTH_MAX 16
#define SUBSTITUTE_COST 64 /* charged for each expression, so that empty values cannot multiply for ever */

const char *loader_define(const struct loader *loader, struct str name)
{
    for (size_t i = loader->options->define_count; i-- > 0;) {
        struct str key;
        struct str value;

        str_cut(str_from(loader->options->defines[i]), STR("="), &key, &value);
        if (str_eq(key, name))
            return value.ptr;
    }
    return NULL;
}

/* What Artemis's start script and the JVM would have defined. */
static const char *built_in(struct loader *loader, struct str name)
{
    const struct config *config = loader->config;

    if (str_is(name, "artemis.instance"))
        return config->instance_directory;
    if (str_is(name, "artemis.instance.etc"))
        return config->etc_directory;
    if (str_is(name, "artemis.instance.uri"))
        return loader_format(loader, "file:%s/", config->instance_directory);
    if (str_is(name, "artemis.instance.etc.uri"))
        return loader_format(loader, "file:%s/", config->etc_directory);
    if (str_is(name, "data.dir"))
        return loader_path(loader, config->instance_directory, "data");
    return str_is(name, "user.home") ? getenv("HOME") : NULL;
}

static struct str look_up(struct loader *loader, const struct node *node, struct str expression)
{
    struct str name;
    struct str fallback;
    bool has_fallback = str_cut(expression, STR(":"), &name, &fallback);

    name = arena_str(loader->arena, str_trim(name));
    const char *value = loader_define(loader, name);

    if (value == NULL)
        value = built_in(loader, name);
    if (value == NULL)
        value = getenv(name.ptr);
    if (value == NULL && !has_fallback)
        loader_report(loader, FINDING_WARNING, node,
                      "${%s} is set neither by -D nor in the environment, so it is empty", name.ptr);
    return value != NULL ? str_from(value) : str_trim(fallback);
}

static bool expand(struct loader *loader, const struct node *node, struct str text, struct buf *out,
                   int depth)
{
    struct str before;
    struct str rest;
    struct str expression;

    while (str_cut(text, STR("${"), &before, &rest) && str_cut(rest, STR("}"), &expression, &rest)) {
        struct str value = look_up(loader, node, expression);

        buf_put_str(out, before);
        loader->bytes_substituted += value.len + SUBSTITUTE_COST;
        if (depth == SUBSTITUTE_DEPTH_MAX || loader->bytes_substituted > CONFIG_TEXT_MAX) {
            loader_report(loader, FINDING_ERROR, node, "${%.*s} refers to itself, or grows beyond %zu MiB",
                          STR_ARG(expression), CONFIG_TEXT_MAX / MIB);
            return false;
        }
        if (!expand(loader, node, value, out, depth + 1))
            return false;
        text = rest;
    }
    buf_put_str(out, text);
    return true;
}

void substitute(struct loader *loader, struct node *node, struct str text)
{
    struct buf out = {0};

    expand(loader, node, text, &out, 0);
    node->text = arena_str(loader->arena, str_trim(buf_str(&out)));
    buf_free(&out);
}
