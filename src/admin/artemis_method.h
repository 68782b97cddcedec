/* The methods of Artemis's management API, each as a row that names the operation behind it. */
#ifndef ADMIN_ARTEMIS_METHOD_H
#define ADMIN_ARTEMIS_METHOD_H

#include "admin/admin.h"
#include "admin/artemis.h"

#define ARTEMIS_STEPS_MAX 2
/* The most queues, addresses or consumers that a reply lists. */
#define ARTEMIS_ITEMS_MAX 100000

enum artemis_resource {
    ARTEMIS_BROKER,
    ARTEMIS_QUEUE,
    ARTEMIS_ADDRESS,
};

struct artemis_step {
    const char *operation;
    json_t *arguments;
    bool optional; /* its failure does not matter */
};

struct artemis_call {
    struct session *session;
    const struct artemis_method *method;
    json_t *name;      /* of the queue or the address that it is called on */
    json_t *arguments; /* of the method's own operation */
    json_t *extras;    /* parameters that are not among those */
    struct artemis_step steps[ARTEMIS_STEPS_MAX];
    size_t step_count;
    size_t step;
    struct admin_call *running;
    json_t *result; /* of the method's own operation; for a list, the items of all its pages */
    size_t items_max;
    struct error error;
    struct timer timer;
    artemis_done *done;
    void *context;
};

/* May change the arguments and the steps. */
typedef bool artemis_prepare(struct artemis_call *call);
/* The method's result, as a new reference; a JSON null for none; or NULL, with the error set. */
typedef json_t *artemis_shape(struct artemis_call *call);

struct artemis_method {
    enum artemis_resource resource;
    const char *name;
    /* A word for each of Java's parameters, which names the operation's argument. With @ it is a queue
     * attribute, and with + one of the extras. */
    const char *parameters;
    const char *operation;
    artemis_shape *shape; /* NULL for a method without a result */
    const char *field;    /* for the shape */
    artemis_prepare *prepare;
};

/* Overloads are told apart by the number and the types of their parameters. */
const struct artemis_method *artemis_method_find(enum artemis_resource resource, struct str name,
                                                 const json_t *parameters);
/* "ANYCAST,MULTICAST" as the operations spell it. A new reference. */
json_t *artemis_routing_argument(const json_t *routing);

static inline struct str artemis_text(const json_t *string)
{
    return str_make(json_string_value(string), json_string_length(string));
}

static inline struct str artemis_text_at(const json_t *object, const char *name)
{
    return artemis_text(json_object_get(object, name));
}

/* artemis_queue_page.c */
artemis_shape artemis_queue_page;

/* artemis_shapes.c */
/* Many results are JSON inside a string. Takes over `value`. */
json_t *artemis_as_text(json_t *value);
json_t *artemis_in_capitals(struct str word);
artemis_shape artemis_field, artemis_field_in_capitals, artemis_true, artemis_false, artemis_no_cluster,
    artemis_changed, artemis_changed_one, artemis_count, artemis_cause, artemis_target, artemis_broker_figure,
    artemis_names, artemis_joined_names, artemis_messages, artemis_messages_json, artemis_consumers_json,
    artemis_queue_text, artemis_queue_json, artemis_address_text, artemis_address_info, artemis_routing_types,
    artemis_queues_of_address, artemis_messages_of_address;

#endif
