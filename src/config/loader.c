/* Findings and files, for every step of loading. */
#include "config/loader.h"

#include "base/random.h"
#include "base/utf.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_STEP (16 * KIB)

/* "<queue name="a">": the names that tell one element from its siblings are shown with it. */
static void put_element(struct buf *buf, const struct node *node)
{
    const struct node *key = node_child(node, "@match");

    if (key == NULL)
        key = node_child(node, "@name");
    if (key == NULL)
        key = node_child(node, "@class-name");
    buf_printf(buf, "<%s", node->name);
    if (key != NULL)
        buf_printf(buf, " %s=\"%.*s\"", key->name + 1, STR_ARG(str_shorten(key->text, 200)));
    buf_put_u8(buf, '>');
}

static void put_place(struct buf *buf, const struct node *node)
{
    buf_printf(buf, node->line > 0 ? "%s:%d: " : "%s: ", node->file, node->line);
    if (node->name == NULL)
        return;
    if (node->name[0] == '@' || node->name[0] == '?') {
        put_element(buf, node->name[0] == '@' ? node->parent : node->parent->parent);
        buf_printf(buf, " %s %s", node->name[0] == '@' ? "attribute" : "parameter", node->name + 1);
    } else {
        put_element(buf, node);
    }
    buf_put_str(buf, STR(": "));
}

void loader_report(struct loader *loader, enum finding_level level, const struct node *node,
                   const char *format, ...)
{
    struct buf raw = {0};
    struct buf line = {0};
    char cause[2048];
    va_list arguments;

    loader->failed |= level == FINDING_ERROR;
    if (loader->options->report == NULL)
        return;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof(cause), format, arguments);
    va_end(arguments);
    put_place(&raw, node);
    buf_put_str(&raw, str_trim(str_from(cause)));
    utf8_put_printable(&line, buf_str(&raw));
    buf_put_u8(&line, '\0');
    loader->options->report(loader->options->context, level, line.data);
    buf_free(&raw);
    buf_free(&line);
}

void loader_refuse(struct loader *loader, const struct node *node, const char *lack)
{
    if (loader->options->allow_unsupported)
        loader_report(loader, FINDING_WARNING, node, "unsupported and left out: %s", lack);
    else
        loader_report(loader, FINDING_ERROR, node,
                      "unsupported: %s. Remove it, or pass --allow-unsupported to go on without it", lack);
}

const char *loader_format(struct loader *loader, const char *format, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    ASSERT(length >= 0);
    struct str copy = arena_str(loader->arena, str_make(text, (size_t)length));

    free(text);
    return copy.ptr;
}

const char *loader_path(struct loader *loader, const char *directory, const char *path)
{
    while (strncmp(path, "./", 2) == 0)
        path += 1 + strspn(path + 1, "/");
    if (path[0] == '\0' || strcmp(path, ".") == 0)
        path = directory;
    if (path[0] == '/')
        return loader_format(loader, "%s", path);
    return loader_format(loader, "%s/%s", strcmp(directory, "/") == 0 ? "" : directory, path);
}

const char *loader_locate(struct loader *loader, const char *directory, const char *path)
{
    const char *places[] = {directory, loader->config->instance_directory, loader->working_directory};

    if (strncmp(path, "file:", 5) == 0)
        path += strncmp(path, "file:///", 8) == 0 ? 7 : 5;
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        const char *candidate = loader_path(loader, places[i], path);

        if (access(candidate, F_OK) == 0)
            return candidate;
    }
    return loader_path(loader, directory, path);
}

uint64_t stamp_add(uint64_t stamp, const char *path)
{
    struct stat status;

    if (stat(path, &status) != 0)
        return random_mix(stamp + 1);
    const uint64_t facts[] = {status.st_ino, (uint64_t)status.st_size, (uint64_t)status.st_mtim.tv_sec,
                              (uint64_t)status.st_mtim.tv_nsec};

    for (size_t i = 0; i < COUNT_OF(facts); i++)
        stamp = random_mix(stamp + facts[i]);
    return stamp;
}

void loader_watch(struct loader *loader, const char *path)
{
    struct config_private *private = loader->config->private;

    node_add(loader->arena, private->files, loader_format(loader, "%s", path));
    private->stamp = stamp_add(private->stamp, path);
}

bool loader_read(struct loader *loader, const char *path, struct buf *text, struct error *error)
{
    /* Stamped first, so that a write during the reading counts as a change. */
    loader_watch(loader, path);
    FILE *file = fopen(path, "rbe");
    size_t count = READ_STEP;

    if (file == NULL)
        return error_set(error, errno == ENOENT ? ERROR_NOT_FOUND : ERROR_IO, "%s", strerror(errno));
    while (count == READ_STEP && loader->bytes_read <= CONFIG_TEXT_MAX) {
        count = fread(buf_reserve(text, READ_STEP), 1, READ_STEP, file);
        text->len += count;
        loader->bytes_read += count;
    }
    int failure = ferror(file) ? errno : 0;

    (void)fclose(file);
    if (failure != 0)
        return error_set(error, ERROR_IO, "%s", strerror(failure));
    return loader->bytes_read <= CONFIG_TEXT_MAX ||
           error_set(error, ERROR_LIMIT, "the configuration is larger than %zu MiB", CONFIG_TEXT_MAX / MIB);
}
