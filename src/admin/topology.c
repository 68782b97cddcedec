/* Operations on addresses, exchanges and bindings. */
#include "admin/operations.h"
#include "broker/router.h"

static const char *const kind_names[] = {
    [NODE_ADDRESS] = "address", [NODE_DIRECT] = "direct",   [NODE_FANOUT] = "fanout",
    [NODE_TOPIC] = "topic",     [NODE_HEADERS] = "headers",
};

static bool is_address(const struct node *node)
{
    return node_spec(node)->kind == NODE_ADDRESS;
}

static struct node *find_node(struct admin_call *call, const char *argument, bool address)
{
    struct str name = call_text(call, argument);
    struct node *node = address ? address_find(call->broker, name) : exchange_find(call->broker, name);

    if (node == NULL)
        error_set(&call->error, address ? ERROR_NO_ADDRESS : ERROR_NOT_FOUND, "there is no %s '%.*s'",
                  address ? "address" : "exchange", STR_ARG(name));
    return node;
}

static void describe_node(json_t *row, const struct node *node)
{
    const struct node_spec *spec = node_spec(node);
    uint64_t bindings = 0;

    for (const struct binding_spec *binding = NULL; (binding = binding_next(node, binding)) != NULL;)
        bindings++;
    row_text(row, "name", spec->name);
    row_count(row, "id", node_id(node));
    if (is_address(node)) {
        row_text(row, "routing", admin_routing_text(spec->routing));
        row_count(row, "queues", bindings);
        row_flag(row, "temporary", spec->temporary);
        row_flag(row, "auto_created", spec->auto_created);
        return;
    }
    row_text(row, "type", str_from(kind_names[spec->kind]));
    row_count(row, "bindings", bindings);
    row_flag(row, "durable", spec->durable);
    row_flag(row, "internal", spec->internal);
    row_flag(row, "auto_delete", spec->auto_created);
    row_flag(row, "delayed", spec->delayed);
    json_object_set_new(row, "arguments", props_to_json(spec->arguments));
}

static void list_nodes(struct admin_call *call, bool addresses)
{
    struct page page = page_begin(call);

    for (struct node *node = node_next(call->broker, page.after); node != NULL && !page.more;
         node = node_next(call->broker, node_id(node))) {
        if (is_address(node) == addresses && call_wants_name(call, node_spec(node)->name) &&
            page_takes(&page, node_id(node)))
            describe_node(row_add(page.items), node);
    }
    page_end(call, &page);
}

static void delete_node(struct admin_call *call, bool address)
{
    struct node *node = find_node(call, "name", address);

    call_end(call, node != NULL && node_delete(call->session, node, call_flag(call, "force"), &call->error));
}

void admin_address_list(struct admin_call *call)
{
    list_nodes(call, true);
}

void admin_address_create(struct admin_call *call)
{
    unsigned routing = admin_routing_bits(call_text(call, "routing"));
    const struct node_spec spec = {.name = call_text(call, "name"),
                                   .kind = NODE_ADDRESS,
                                   .routing = routing != 0 ? routing : ROUTING_MULTICAST};

    call_end(call, node_create(call->session, &spec, &call->error) != NULL);
}

void admin_address_delete(struct admin_call *call)
{
    delete_node(call, true);
}

void admin_exchange_list(struct admin_call *call)
{
    list_nodes(call, false);
}

void admin_exchange_create(struct admin_call *call)
{
    struct node_spec spec = {
        .name = call_text(call, "name"),
        .kind = NODE_DIRECT,
        .durable = !call_has(call, "durable") || call_flag(call, "durable"),
        .auto_created = call_flag(call, "auto_delete"),
        .internal = call_flag(call, "internal"),
        .delayed = call_flag(call, "delayed"),
        .arguments = call_props(call, json_object_get(call->arguments, "arguments"), (struct props){0}),
    };

    for (size_t kind = NODE_DIRECT; kind < COUNT_OF(kind_names); kind++) {
        if (str_is(call_text(call, "type"), kind_names[kind]))
            spec.kind = (enum node_kind)kind;
    }
    call_end(call, node_create(call->session, &spec, &call->error) != NULL);
}

void admin_exchange_delete(struct admin_call *call)
{
    delete_node(call, false);
}

static void list_bindings(struct page *page, const struct node *node, uint64_t *position)
{
    for (const struct binding_spec *binding = NULL;
         !page->more && (binding = binding_next(node, binding)) != NULL;) {
        if (!page_takes(page, ++*position))
            continue;
        json_t *row = row_add(page->items);

        row_text(row, is_address(node) ? "address" : "exchange", node_spec(node)->name);
        row_optional(row, "to_queue", binding->queue != NULL ? queue_spec(binding->queue)->name : STR(""));
        row_optional(row, "to_exchange",
                     binding->exchange != NULL ? node_spec(binding->exchange)->name : STR(""));
        row_text(row, "key", binding->key);
        json_object_set_new(row, "arguments", props_to_json(binding->arguments));
    }
}

void admin_binding_list(struct admin_call *call)
{
    bool address = call_has(call, "address");
    struct node *only = NULL;
    uint64_t position = 0;

    if ((address || call_has(call, "exchange")) &&
        (only = find_node(call, address ? "address" : "exchange", address)) == NULL) {
        call_fail(call);
        return;
    }
    struct page page = page_begin(call);

    if (only != NULL)
        list_bindings(&page, only, &position);
    for (struct node *node = node_next(call->broker, 0); only == NULL && node != NULL && !page.more;
         node = node_next(call->broker, node_id(node))) {
        if (!is_address(node))
            list_bindings(&page, node, &position);
    }
    page_end(call, &page);
}

static bool read_binding(struct admin_call *call, struct binding_spec *spec_r)
{
    *spec_r = (struct binding_spec){
        .source = find_node(call, "exchange", false),
        .key = call_text(call, "key"),
        .arguments = call_props(call, json_object_get(call->arguments, "arguments"), (struct props){0}),
    };
    if (spec_r->source == NULL)
        return false;
    if (call_has(call, "to_queue") == call_has(call, "to_exchange"))
        return error_set(&call->error, ERROR_INVALID, "a binding needs either 'to_queue' or 'to_exchange'");
    if (call_has(call, "to_queue"))
        spec_r->queue = call_queue(call, "to_queue");
    else
        spec_r->exchange = find_node(call, "to_exchange", false);
    return spec_r->queue != NULL || spec_r->exchange != NULL;
}

void admin_binding_create(struct admin_call *call)
{
    struct binding_spec spec;

    call_end(call, read_binding(call, &spec) && binding_add(call->session, &spec, &call->error));
}

/* An operator who mistypes a key should hear of it, though the router takes that as nothing to do. */
static bool check_bound(struct admin_call *call, const struct binding_spec *spec)
{
    for (const struct binding_spec *binding = NULL;
         (binding = binding_next(spec->source, binding)) != NULL;) {
        if (binding->queue == spec->queue && binding->exchange == spec->exchange &&
            str_eq(binding->key, spec->key) && props_equal(binding->arguments, spec->arguments))
            return true;
    }
    return error_set(&call->error, ERROR_NOT_FOUND,
                     "there is no binding with that target, key and arguments");
}

void admin_binding_delete(struct admin_call *call)
{
    struct binding_spec spec;

    call_end(call, read_binding(call, &spec) && check_bound(call, &spec) &&
                       binding_remove(call->session, &spec, &call->error));
}
