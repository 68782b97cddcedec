/* reprise data imp. The file is read twice: first to check all of it, and then to store it. The journal keeps
 * the number of messages done along with those messages, so a repeat goes on where the last run ended. */
#include "base/map.h"
#include "base/uuid.h"
#include "cli/data/data.h"
#include "cli/data/draft.h"
#include "cli/data/xml.h"
#include "message/filter.h"

#include <inttypes.h>
#include <sys/stat.h>

/* How much is taken in between two turns of the loop. */
#define TURN_BYTES (256 * KIB)

/* A queue that the file names. */
struct target {
    struct str name;
    struct queue *queue; /* in the second reading, once it exists */
    uint64_t messages;   /* as the first reading counted them */
    uint64_t last_message;
};

struct import {
    struct offline offline;
    const char *path;
    struct transfer *transfer; /* NULL in the first reading */
    struct import_progress progress;
    struct map targets;
    struct arena arena;

    const struct element *element; /* the one that is open, or NULL */
    uint64_t number;               /* of the current message, from 1 */
    struct draft draft;
    struct base64_decoder base64;
    struct buf bytes;
    bool has_body;
    struct queue **queues;
    size_t queue_count;
    size_t queue_capacity;
    size_t unflushed_bytes;
};

struct element {
    const char *name;
    const char *parent;
    bool (*open)(struct import *import, struct props attributes, struct error *error);
    bool (*close)(struct import *import, struct error *error);
};

static bool read_name(struct props attributes, const char *attribute, struct str *name_r, struct error *error)
{
    *name_r = props_text(attributes, str_from(attribute));
    if (name_r->len == 0)
        return error_set(error, ERROR_INVALID, "the attribute %s is missing or empty", attribute);
    return (name_r->len <= NAME_BYTES_MAX && memchr(name_r->ptr, '\0', name_r->len) == NULL) ||
           error_set(error, ERROR_LIMIT, "a name may have at most %d bytes, and no NUL", NAME_BYTES_MAX);
}

static bool read_number(struct props attributes, const char *attribute, int64_t *number_r,
                        struct error *error)
{
    const struct value *value = props_get(attributes, str_from(attribute));

    *number_r = 0;
    return value == NULL || str_to_int(value->bytes, number_r) ||
           error_set(error, ERROR_INVALID, "%s is '%.*s', which is no number", attribute,
                     STR_ARG(str_shorten(value->bytes, 100)));
}

static bool read_routing(struct str list, unsigned *routing_r, struct error *error)
{
    *routing_r = 0;
    for (struct str word; list.len > 0;) {
        str_cut(list, STR(","), &word, &list);
        if (str_is_nocase(str_trim(word), "ANYCAST"))
            *routing_r |= ROUTING_ANYCAST;
        else if (str_is_nocase(str_trim(word), "MULTICAST"))
            *routing_r |= ROUTING_MULTICAST;
        else
            return error_set(error, ERROR_INVALID, "there is no routing type '%.*s'",
                             STR_ARG(str_shorten(word, 100)));
    }
    return true;
}

static struct target *target_named(struct import *import, struct str name)
{
    struct target *target = map_get(&import->targets, name);

    if (target == NULL) {
        target = arena_alloc(&import->arena, sizeof(*target));
        target->name = arena_str(&import->arena, name);
        map_put(&import->targets, target->name, target);
    }
    return target;
}

static bool open_address(struct import *import, struct props attributes, struct error *error)
{
    struct str name;
    unsigned routing;

    if (!read_name(attributes, "name", &name, error) ||
        !read_routing(props_text(attributes, STR("routing-types")), &routing, error))
        return false;
    if (import->transfer != NULL && routing != 0)
        transfer_address(import->transfer, name, routing);
    return true;
}

static bool provide_queue(struct import *import, struct target *target, const struct queue_spec *spec,
                          struct error *error)
{
    if (target->queue == NULL) {
        transfer_address(import->transfer, spec->address, spec->routing);
        target->queue = transfer_queue(import->transfer, spec, error);
        return target->queue != NULL;
    }

    const struct queue_spec *present = queue_spec(target->queue);

    if (!str_eq(present->address, spec->address) || !str_eq(present->filter, spec->filter) ||
        present->routing != spec->routing)
        cli_print("Queue %.*s exists with another address, routing type or filter, and keeps them.",
                  STR_ARG(spec->name));
    return true;
}

static bool open_binding(struct import *import, struct props attributes, struct error *error)
{
    struct queue_spec spec = {.filter = props_text(attributes, STR("filter-string")), .durable = true};
    unsigned routing;

    if (!read_name(attributes, "name", &spec.name, error) ||
        !read_name(attributes, "address", &spec.address, error) ||
        !read_routing(props_text(attributes, STR("routing-type")), &routing, error))
        return false;
    if (routing != ROUTING_ANYCAST && routing != ROUTING_MULTICAST)
        return error_set(error, ERROR_INVALID, "queue '%.*s' needs one routing-type", STR_ARG(spec.name));
    if (!filter_check(spec.filter, error))
        return error_wrap(error, "the filter of queue '%.*s'", STR_ARG(spec.name));
    spec.routing = routing;

    struct target *target = target_named(import, spec.name);

    return import->transfer == NULL || provide_queue(import, target, &spec, error);
}

static bool open_old_binding(struct import *import, struct props attributes, struct error *error)
{
    (void)import;
    (void)attributes;
    return error_set(error, ERROR_UNSUPPORTED,
                     "this is an export of Artemis 1.x; pass it through Artemis 2 first");
}

static bool open_message(struct import *import, struct props attributes, struct error *error)
{
    struct draft *draft = &import->draft;
    struct str type = props_text(attributes, STR("type"));
    struct str id = props_text(attributes, STR("user-id"));
    uint8_t *uuid = arena_alloc(&draft->arena, UUID_SIZE);
    int64_t priority;

    /* What an earlier run has stored is only checked. */
    if (++import->number > import->progress.done)
        draft->transfer = import->transfer;
    draft->broker = import->offline.broker;
    import->has_body = false;
    import->queue_count = 0;
    if (!read_number(attributes, "priority", &priority, error) ||
        !read_number(attributes, "expiration", &draft->head.expires_ms, error) ||
        !read_number(attributes, "timestamp", &draft->head.timestamp_ms, error))
        return false;
    if (!xml_parse_type(type, &draft->head.type))
        return error_set(error, ERROR_INVALID, "there is no message type '%.*s'",
                         STR_ARG(str_shorten(type, 100)));
    if (id.len > 0 && !uuid_parse(id, uuid))
        return error_set(error, ERROR_INVALID, "the user-id '%.*s' is no UUID",
                         STR_ARG(str_shorten(id, 100)));
    draft->head.uuid = str_make(uuid, id.len > 0 ? UUID_SIZE : 0);
    draft->head.priority = (uint8_t)MIN(MAX(priority, 0), PRIORITY_COUNT - 1);
    return true;
}

static bool open_property(struct import *import, struct props attributes, struct error *error)
{
    struct draft *draft = &import->draft;
    struct property property = {.name = arena_str(&draft->arena, props_text(attributes, STR("name")))};

    if (import->has_body)
        return error_set(error, ERROR_INVALID, "properties must come before the body");
    if (props_get(attributes, STR("name")) == NULL || props_get(attributes, STR("value")) == NULL)
        return error_set(error, ERROR_INVALID, "a property needs a name and a value");
    if (!xml_parse_value(props_text(attributes, STR("type")), props_text(attributes, STR("value")),
                         &draft->arena, &property.value, error))
        return error_wrap(error, "property '%.*s'", STR_ARG(str_shorten(property.name, 100)));
    return draft_add_property(draft, property, error);
}

static bool open_queue(struct import *import, struct props attributes, struct error *error)
{
    struct queue_spec spec = {.routing = ROUTING_ANYCAST, .durable = true};

    if (!read_name(attributes, "name", &spec.name, error))
        return false;

    struct target *target = target_named(import, spec.name);

    if (target->last_message == import->number)
        return true;
    target->last_message = import->number;
    target->messages += import->transfer == NULL;
    /* Artemis names a queue without a binding where its journal has lost that. */
    spec.address = spec.name;
    if (import->transfer != NULL && target->queue == NULL && !provide_queue(import, target, &spec, error))
        return false;
    import->queues =
        array_grow(import->queues, &import->queue_capacity, import->queue_count + 1, sizeof(struct queue *));
    import->queues[import->queue_count++] = target->queue;
    return true;
}

static bool open_body(struct import *import, struct props attributes, struct error *error)
{
    (void)attributes;
    if (import->has_body)
        return error_set(error, ERROR_INVALID, "the message has two bodies");
    import->has_body = true;
    draft_begin_body(&import->draft);
    return true;
}

static bool close_body(struct import *import, struct error *error)
{
    return import->base64.count == 0 || error_set(error, ERROR_INVALID, "the body's Base64 is cut short");
}

static bool journal_keeps_up(void *context)
{
    return !store_busy(broker_store(context));
}

static bool pace(struct import *import, size_t bytes, struct error *error)
{
    import->unflushed_bytes += bytes;
    if (import->unflushed_bytes < TURN_BYTES)
        return true;
    import->unflushed_bytes = 0;
    if (import->transfer == NULL) {
        cli_progress("Checked %" PRIu64 " message%s", import->number, plural(import->number));
        return true;
    }
    cli_progress("Imported %" PRIu64 " of %" PRIu64 " message%s", import->progress.done,
                 import->progress.total, plural(import->progress.total));
    transfer_set_progress(import->transfer, import->progress);
    loop_poll(&import->offline.loop, false);
    return data_wait(&import->offline, journal_keeps_up, import->offline.broker, error);
}

static bool close_message(struct import *import, struct error *error)
{
    if (import->queue_count == 0 || !import->has_body)
        return error_set(error, ERROR_INVALID, "the message has no %s", import->has_body ? "queue" : "body");
    if (!draft_finish(&import->draft, import->queues, import->queue_count, error))
        return false;

    size_t bytes = import->draft.body.len;

    import->progress.done += import->draft.transfer != NULL;
    draft_clear(&import->draft);
    return pace(import, bytes, error);
}

static const struct element elements[] = {
    {"property", "properties", open_property, NULL},
    {"properties", "message", NULL, NULL},
    {"queue", "queues", open_queue, NULL},
    {"queues", "message", NULL, NULL},
    {"body", "message", open_body, close_body},
    {"message", "messages", open_message, close_message},
    {"messages", "activemq-journal", NULL, NULL},
    {"address-binding", "bindings", open_address, NULL},
    {"queue-binding", "bindings", open_binding, NULL},
    {"binding", "bindings", open_old_binding, NULL},
    {"bindings", "activemq-journal", NULL, NULL},
    {"activemq-journal", "", NULL, NULL},
};

static const struct element *element_named(struct str name)
{
    for (size_t i = 0; i < COUNT_OF(elements); i++) {
        if (str_is(name, elements[i].name))
            return &elements[i];
    }
    return NULL;
}

static bool on_open(void *context, struct str name, struct props attributes, struct error *error)
{
    struct import *import = context;
    const struct element *element = element_named(name);
    const char *parent = import->element != NULL ? import->element->name : "";

    if (element == NULL || strcmp(element->parent, parent) != 0) {
        if (import->element == NULL)
            return error_set(error, ERROR_INVALID, "an export starts with <activemq-journal>, not <%.*s>",
                             STR_ARG(name));
        return error_set(error, ERROR_INVALID, "<%.*s> does not belong in <%s>", STR_ARG(name), parent);
    }
    import->element = element;
    return element->open == NULL || element->open(import, attributes, error);
}

static bool on_close(void *context, struct error *error)
{
    struct import *import = context;
    const struct element *element = import->element;

    import->element = element_named(str_from(element->parent));
    return element->close == NULL || element->close(import, error);
}

static bool on_text(void *context, struct str text, struct error *error)
{
    struct import *import = context;
    uint64_t before = import->draft.large_bytes;

    if (import->element->open != open_body)
        return str_trim(text).len == 0 ||
               error_set(error, ERROR_INVALID, "text does not belong in <%s>", import->element->name);
    import->bytes.len = 0;
    if (!base64_decode(&import->base64, &import->bytes, text))
        return error_set(error, ERROR_INVALID, "the body is not Base64");
    return draft_write(&import->draft, buf_str(&import->bytes), error) &&
           pace(import, import->draft.large_bytes - before, error);
}

static bool read_file(struct import *import, uint64_t *digest_r, struct error *error)
{
    static const struct xml_ops ops = {on_open, on_close, on_text};

    import->number = 0;

    bool ok = xml_read(import->path, &ops, import, digest_r, error);

    draft_clear(&import->draft);
    return ok;
}

static bool find_queues(struct import *import, struct error *error)
{
    struct target *target;

    map_each (target, &import->targets) {
        target->last_message = 0;
        target->queue = queue_find(import->offline.broker, target->name);
        if (target->queue != NULL && target->messages > 0 && !queue_spec(target->queue)->durable)
            return error_set(error, ERROR_MISMATCH,
                             "queue '%.*s' is not durable in %s, and would lose its messages",
                             STR_ARG(target->name), import->offline.config->path);
    }
    return true;
}

static bool find_start(struct import *import, bool again, struct error *error)
{
    struct import_progress last = transfer_progress(import->transfer);

    if (!again && last.digest == import->progress.digest)
        import->progress.done = last.done;
    else if (!again && last.done > 0 && last.done < last.total)
        return error_set(error, ERROR_STATE,
                         "the import of another file stopped after %" PRIu64 " of %" PRIu64
                         " messages. Repeat it with that file, or give --again to import all of this one too",
                         last.done, last.total);
    return true;
}

static void print_result(const struct import *import, uint64_t earlier)
{
    uint64_t total = import->progress.total;
    const struct target *target;
    size_t queues = 0;

    map_each (target, &import->targets)
        queues += target->messages > 0;
    if (earlier == 0)
        cli_print("Imported %" PRIu64 " message%s into %zu queue%s.", total, plural(total), queues,
                  plural(queues));
    else if (earlier < total)
        cli_print("Imported the last %" PRIu64 " of %" PRIu64 " messages; an earlier run did the other%s.",
                  total - earlier, total, plural(earlier));
    else if (total == 1)
        cli_print("The message of this file was imported before; --again would add it once more.");
    else
        cli_print("All %" PRIu64
                  " messages of this file were imported before; --again would add them once more.",
                  total);
}

static bool store_file(struct import *import, uint64_t *earlier_r, struct error *error)
{
    uint64_t digest;

    *earlier_r = import->progress.done;

    bool ok = read_file(import, &digest, error);

    transfer_set_progress(import->transfer, import->progress);
    if (ok && digest != import->progress.digest)
        return error_set(error, ERROR_STATE, "%s has changed during the import", import->path);
    return ok;
}

static int import_file(struct import *import, bool again)
{
    struct error error;
    struct error unsaved;
    struct stat status;
    uint64_t earlier = 0;

    if (stat(import->path, &status) == 0 && !S_ISREG(status.st_mode))
        return cli_fail("%s is not a regular file; an import reads its input twice", import->path);
    if (!read_file(import, &import->progress.digest, &error) ||
        !offline_open_intact(&import->offline, &error))
        return cli_fail("%s. Nothing was imported", error.text);
    import->progress.total = import->number;
    import->transfer = transfer_open(import->offline.broker);

    bool began = find_queues(import, &error) && find_start(import, again, &error);
    bool ok = began && store_file(import, &earlier, &error);

    transfer_close(&import->transfer);
    if (!began)
        return cli_fail("%s. Nothing was imported", error.text);
    if (!offline_save(&import->offline, &unsaved) || !ok)
        return cli_fail("%s. The same command goes on where this one stopped",
                        ok ? unsaved.text : error.text);
    print_result(import, earlier);
    return CLI_OK;
}

static int run_import(const struct cli_args *args)
{
    struct import import = {.path = cli_text(args, "input", NULL)};

    if (import.path == NULL)
        return cli_usage(args, "--input must name the file that `artemis data exp --output FILE` wrote");
    if (!data_load(&import.offline, args))
        return CLI_FAILED;

    int status = import_file(&import, cli_flag(args, "again"));

    offline_close(&import.offline);
    map_free(&import.targets);
    arena_free(&import.arena);
    buf_free(&import.bytes);
    free(import.queues);
    return status;
}

static const struct cli_option import_options[] = {
    {"input", OPTION_FILE, "EXPORT", "what `artemis data exp` or `reprise data exp` wrote"},
    {"again", OPTION_FLAG, NULL, "import every message, whatever an earlier run did"},
    {"broker", OPTION_FILE, "FILE", "the same as the operand"},
    {0},
};

const struct command command_data_imp = {
    .name = "data imp",
    .operands = "[FILE]",
    .summary = "Import an export of Artemis or Reprise into a stopped broker",
    .details =
        "FILE is the broker's broker.xml, by default etc/broker.xml. The whole export is checked before\n"
        "anything is stored. An import that was interrupted can be repeated, and doubles nothing.",
    .options = import_options,
    .more_options = load_options,
    .run = run_import,
};
