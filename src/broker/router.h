/* The router: named nodes with bindings. Addresses and exchanges are nodes, in separate name spaces. Pointers
 * last as those to queues do. */
#ifndef BROKER_ROUTER_H
#define BROKER_ROUTER_H

#include "broker/queue.h"

struct node;

/* These numbers are stored. */
enum node_kind {
    NODE_ADDRESS,
    NODE_DIRECT,
    NODE_FANOUT,
    NODE_TOPIC,
    NODE_HEADERS,
};

struct node_spec {
    struct str name;
    enum node_kind kind;
    unsigned routing;  /* of an address: bits of enum routing */
    bool durable;      /* of an exchange; an address is stored unless it is temporary */
    bool temporary;    /* goes with its client, and takes its queues along */
    bool auto_created; /* an address under auto-delete-addresses; an exchange that goes with its last binding
                        */
    bool internal;     /* an exchange that takes messages only from others */
    bool delayed;      /* an exchange that honours x-delay */
    struct props arguments; /* kept as given; alternate-exchange is applied */
};

struct node *address_find(struct broker *broker, struct str name);
/* The amq.* exchanges always exist. The default exchange is no node. */
struct node *exchange_find(struct broker *broker, struct str name);
/* Addresses and exchanges, as queue_next. */
struct node *node_next(struct broker *broker, uint64_t after);
uint64_t node_id(const struct node *node);
const struct node_spec *node_spec(const struct node *node);
/* The settings of any address, whether it exists or not. Valid until the next broker call. */
const struct settings *address_settings(struct broker *broker, struct str name);

/* Fails with ERROR_EXISTS, except that an address gains routing types that it lacked. */
struct node *node_create(struct session *session, const struct node_spec *spec, struct error *error);
/* An address with queues, or an exchange with bindings, needs `force`: else ERROR_IN_USE. */
bool node_delete(struct session *session, struct node *node, bool force, struct error *error);
/* A queue for anycast and a topic otherwise, which goes with the session's client. */
bool temporary_create(struct session *session, struct str name, enum routing routing, struct error *error);
/* For a producer that names its destination ahead: checks the send permission, and auto-creates as a send
 * would. An unset `*routing` is replaced by the address's, if it has just one. */
bool address_prepare(struct session *session, struct str destination, enum routing *routing,
                     struct error *error);

/* A binding of an exchange, or a queue of an address. */
struct binding_spec {
    struct node *source;
    struct queue *queue; /* one of these two */
    struct node *exchange;
    struct str key;
    struct props arguments;
};

/* Both succeed if there is nothing to do. */
bool binding_add(struct session *session, const struct binding_spec *spec, struct error *error);
bool binding_remove(struct session *session, const struct binding_spec *spec, struct error *error);
/* The node's binding after `previous`, or its first for NULL. */
const struct binding_spec *binding_next(const struct node *node, const struct binding_spec *previous);

#endif
