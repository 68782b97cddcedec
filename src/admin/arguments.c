/* Reading a call's arguments, and writing its result. */
#include "admin/call.h"

#define IDS_MAX 100000
#define OBJECT_NAMES_MAX 1000

static bool is_count(const json_t *value)
{
    return json_is_integer(value) && json_integer_value(value) >= 0;
}

static struct str text_of(const json_t *value)
{
    return str_make(json_string_value(value), json_string_length(value));
}

static bool is_choice(struct str text, const char *choices)
{
    struct str choice;

    for (struct str rest = str_from(choices); rest.len > 0;) {
        str_cut(rest, STR("|"), &choice, &rest);
        if (str_eq(choice, text))
            return true;
    }
    return false;
}

static bool is_id_list(const json_t *value)
{
    for (size_t i = 0; i < json_array_size(value); i++) {
        if (i == IDS_MAX || !is_count(json_array_get(value, i)))
            return false;
    }
    return json_is_array(value);
}

static bool is_flat_object(json_t *object)
{
    const char *name;
    json_t *value;

    json_object_foreach (object, name, value) {
        if (json_is_array(value) || json_is_object(value))
            return false;
    }
    return json_is_object(object) && json_object_size(object) <= OBJECT_NAMES_MAX;
}

/* What the value should have been, or NULL if it is that. */
static const char *mismatch(const struct admin_argument *argument, json_t *value)
{
    switch (argument->type) {
    case ARGUMENT_TEXT:
        if (argument->choices != NULL && !is_choice(text_of(value), argument->choices))
            return argument->choices;
        return json_is_string(value) ? NULL : "text";
    case ARGUMENT_NUMBER:
        return is_count(value) ? NULL : "a whole number, 0 or more";
    case ARGUMENT_BOOL:
        return json_is_boolean(value) ? NULL : "true or false";
    case ARGUMENT_OBJECT:
        return is_flat_object(value) ? NULL : "an object of at most 1000 texts, numbers and booleans";
    default:
        return is_id_list(value) ? NULL : "an array of at most 100000 message ids";
    }
}

static const struct admin_argument *find_argument(const struct admin_operation *operation, const char *name)
{
    const struct admin_argument *const *argument = operation->arguments;

    while (*argument != NULL && strcmp((*argument)->name, name) != 0)
        argument++;
    return *argument;
}

bool arguments_check(const struct admin_operation *operation, json_t *arguments, struct error *error)
{
    const char *name;
    json_t *value;

    if (!json_is_object(arguments))
        return error_set(error, ERROR_INVALID, "the arguments of %s must be an object", operation->name);
    json_object_foreach (arguments, name, value) {
        const struct admin_argument *argument = find_argument(operation, name);

        if (argument == NULL)
            return error_set(error, ERROR_INVALID, "%s has no argument '%s'", operation->name, name);
        const char *wanted = json_is_null(value) ? NULL : mismatch(argument, value);

        if (wanted != NULL)
            return error_set(error, ERROR_INVALID, "'%s' of %s must be %s", name, operation->name, wanted);
    }
    for (const struct admin_argument *const *argument = operation->arguments; *argument != NULL; argument++) {
        value = json_object_get(arguments, (*argument)->name);
        if ((*argument)->required && (value == NULL || json_is_null(value)))
            return error_set(error, ERROR_INVALID, "%s needs '%s'", operation->name, (*argument)->name);
    }
    return true;
}

bool call_has(const struct admin_call *call, const char *name)
{
    const json_t *value = json_object_get(call->arguments, name);

    return value != NULL && !json_is_null(value);
}

struct str call_text(const struct admin_call *call, const char *name)
{
    return text_of(json_object_get(call->arguments, name));
}

uint64_t call_number(const struct admin_call *call, const char *name)
{
    return (uint64_t)json_integer_value(json_object_get(call->arguments, name));
}

bool call_flag(const struct admin_call *call, const char *name)
{
    const json_t *value = json_object_get(call->arguments, name);

    return json_is_true(value);
}

bool call_wants_name(const struct admin_call *call, struct str name)
{
    struct str part = call_text(call, "contains");

    return part.len == 0 || (name.len > 0 && memmem(name.ptr, name.len, part.ptr, part.len) != NULL);
}

struct queue *call_queue(struct admin_call *call, const char *name)
{
    struct queue *queue = queue_find(call->broker, call_text(call, name));

    if (queue == NULL)
        error_set(&call->error, ERROR_NO_QUEUE, "there is no queue '%.*s'", STR_ARG(call_text(call, name)));
    return queue;
}

static struct value value_of(const json_t *json)
{
    if (json_is_boolean(json))
        return value_integer(VALUE_BOOL, json_is_true(json));
    if (json_is_integer(json))
        return value_integer(VALUE_LONG, json_integer_value(json));
    if (json_is_real(json))
        return (struct value){.type = VALUE_DOUBLE, .real = json_real_value(json)};
    return value_string(text_of(json));
}

struct props call_props(struct admin_call *call, json_t *object, struct props base)
{
    struct property *items =
        arena_alloc(&call->arena, (base.count + json_object_size(object) + 1) * sizeof(*items));
    size_t count = 0;
    const char *name;
    json_t *value;

    for (size_t i = 0; i < base.count; i++) {
        if (json_object_get(object, arena_str(&call->arena, base.items[i].name).ptr) == NULL)
            items[count++] = base.items[i];
    }
    json_object_foreach (object, name, value) {
        if (!json_is_null(value))
            items[count++] = (struct property){str_from(name), value_of(value)};
    }
    return (struct props){items, count};
}

struct page page_begin(const struct admin_call *call)
{
    uint64_t limit = call_number(call, "limit");

    return (struct page){.items = json_array(),
                         .after = call_number(call, "after"),
                         .limit = limit > 0 && limit < PAGE_ITEMS_MAX ? limit : PAGE_ITEMS_MAX};
}

bool page_takes(struct page *page, uint64_t key)
{
    if (key <= page->after)
        return false;
    page->more = json_array_size(page->items) >= page->limit;
    if (!page->more)
        page->last = key;
    return !page->more;
}

void page_end(struct admin_call *call, struct page *page)
{
    json_t *next = page->more ? json_integer((json_int_t)page->last) : json_null();
    json_t *items = page->items;

    page->items = NULL;
    call_succeed(call, json_pack("{so so}", "items", items, "next", next));
}

static void put(json_t *object, const char *name, json_t *value)
{
    json_object_set_new_nocheck(object, name, value);
}

void row_text(json_t *object, const char *name, struct str text)
{
    put(object, name, str_to_json(text));
}

void row_optional(json_t *object, const char *name, struct str text)
{
    put(object, name, text.len > 0 ? str_to_json(text) : json_null());
}

void row_number(json_t *object, const char *name, int64_t number)
{
    put(object, name, json_integer(number));
}

void row_count(json_t *object, const char *name, uint64_t count)
{
    row_number(object, name, (int64_t)count);
}

void row_time(json_t *object, const char *name, int64_t wall_ms)
{
    put(object, name, wall_ms != 0 ? json_integer(wall_ms) : json_null());
}

void row_flag(json_t *object, const char *name, bool flag)
{
    put(object, name, json_boolean(flag));
}

json_t *row_add(json_t *array)
{
    json_t *row = json_object();

    json_array_append_new(array, row);
    return row;
}

static const char *const routing_names[] = {"", "anycast", "multicast", "both"};

struct str admin_routing_text(unsigned routing)
{
    return str_from(routing_names[routing % COUNT_OF(routing_names)]);
}

unsigned admin_routing_bits(struct str text)
{
    unsigned routing = COUNT_OF(routing_names) - 1;

    while (routing > 0 && !str_is(text, routing_names[routing]))
        routing--;
    return routing;
}
