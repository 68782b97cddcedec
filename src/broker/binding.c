/* The bindings of exchanges. */
#include "broker/internal.h"

#define KEY_BYTES_MAX 1024
#define ARGUMENTS_MAX 256

static struct list *inbound_of(const struct binding_spec *spec)
{
    return spec->queue != NULL ? &spec->queue->inbound : &spec->exchange->inbound;
}

bool binding_durable(const struct binding_spec *spec)
{
    return spec->source->stored && (spec->queue != NULL ? spec->queue->spec.durable : spec->exchange->stored);
}

static bool binding_is(const struct binding *binding, const struct binding_spec *spec)
{
    const struct binding_spec *own = &binding->spec;

    return own->source == spec->source && own->queue == spec->queue && own->exchange == spec->exchange &&
           str_eq(own->key, spec->key) && props_equal(own->arguments, spec->arguments);
}

/* It would be in both lists, so the shorter one ends the search. */
struct binding *binding_find(const struct binding_spec *spec)
{
    const struct list *same_key = trie_find(&spec->source->keys, spec->key);
    const struct list *same_target = inbound_of(spec);
    struct binding *by_key = same_key != NULL ? list_first(same_key, struct binding, key_item.link) : NULL;
    struct binding *by_target = list_first(same_target, struct binding, target_link);

    while (by_key != NULL && by_target != NULL) {
        if (binding_is(by_key, spec))
            return by_key;
        if (binding_is(by_target, spec))
            return by_target;
        by_key = list_next(same_key, by_key, struct binding, key_item.link);
        by_target = list_next(same_target, by_target, struct binding, target_link);
    }
    return NULL;
}

void binding_insert(const struct binding_spec *spec)
{
    struct binding *binding = xcalloc(1, sizeof(*binding));

    binding->spec = *spec;
    binding->spec.key = str_dup(spec->key);
    if (spec->arguments.count > 0)
        binding->spec.arguments = props_copy(spec->arguments, &binding->arena);
    list_append(&spec->source->bindings, &binding->source_link);
    list_append(inbound_of(spec), &binding->target_link);
    trie_add(&spec->source->keys, binding->spec.key, &binding->key_item);
}

void binding_erase(struct binding *binding)
{
    trie_remove(&binding->spec.source->keys, &binding->key_item);
    list_remove(&binding->source_link);
    list_remove(&binding->target_link);
    str_free(&binding->spec.key);
    arena_free(&binding->arena);
    free(binding);
}

static bool is_left_behind(const struct node *exchange)
{
    return exchange->spec.auto_created && list_empty(&exchange->bindings) && !exchange->broker->offline &&
           !exchange->going;
}

/* A chain of auto-delete exchanges may be as long as a client likes, so it is followed without recursion. */
static void erase_all(struct list *doomed)
{
    for (struct binding *binding; (binding = list_pop(doomed, struct binding, target_link)) != NULL;) {
        struct node *source = binding->spec.source;

        binding_erase(binding);
        if (is_left_behind(source)) {
            list_splice(doomed, &source->inbound);
            node_remove(source);
        }
    }
}

void bindings_erase_inbound(struct list *inbound)
{
    struct list doomed;

    list_init(&doomed);
    list_splice(&doomed, inbound);
    erase_all(&doomed);
}

/* A binding reads from its source and writes to its target, whoever publishes later. */
static bool binding_check(struct session *session, const struct binding_spec *spec, struct error *error)
{
    if (spec->source->spec.kind == NODE_ADDRESS)
        return error_set(error, ERROR_INVALID, "'%.*s' is an address, and only exchanges take bindings",
                         STR_ARG(spec->source->spec.name));
    if (spec->key.len > KEY_BYTES_MAX)
        return error_set(error, ERROR_LIMIT, "a binding's key may have at most %d bytes", KEY_BYTES_MAX);
    if (spec->arguments.count > ARGUMENTS_MAX)
        return error_set(error, ERROR_LIMIT, "a binding may have at most %d arguments", ARGUMENTS_MAX);
    if (!session_may(session, PERMISSION_CONSUME, spec->source->spec.name, STR(""), error))
        return false;
    if (spec->queue == NULL)
        return session_may(session, PERMISSION_SEND, spec->exchange->spec.name, STR(""), error);
    return queue_check_owner(session, spec->queue, error) &&
           (spec->queue->owner != NULL || queue_may(session, PERMISSION_SEND, spec->queue, error));
}

bool binding_add(struct session *session, const struct binding_spec *spec, struct error *error)
{
    if (!binding_check(session, spec, error))
        return false;
    if (binding_find(spec) == NULL) {
        binding_insert(spec);
        journal_binding(spec, true);
    }
    spec->source->broker->wrote |= binding_durable(spec);
    return true;
}

bool binding_remove(struct session *session, const struct binding_spec *spec, struct error *error)
{
    if (!binding_check(session, spec, error))
        return false;

    struct binding *binding = binding_find(spec);
    struct list doomed;

    spec->source->broker->wrote |= binding_durable(spec);
    if (binding == NULL)
        return true;
    journal_binding(spec, false);
    list_init(&doomed);
    list_remove(&binding->target_link);
    list_append(&doomed, &binding->target_link);
    erase_all(&doomed);
    return true;
}

const struct binding_spec *binding_next(const struct node *node, const struct binding_spec *previous)
{
    const struct list *link = previous != NULL
                                  ? CONTAINER_OF(previous, struct binding, spec)->source_link.next
                                  : node->bindings.next;

    return link != &node->bindings ? &CONTAINER_OF(link, struct binding, source_link)->spec : NULL;
}
