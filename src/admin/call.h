/* What operations are written with. Each one ends its call exactly once, at once or later, with call_succeed
 * or call_fail. */
#ifndef ADMIN_CALL_H
#define ADMIN_CALL_H

#include "admin/admin.h"
#include "broker/queue.h"
#include "message/json.h"

#define PAGE_ITEMS_MAX 500

struct admin_call {
    struct session *session;
    struct broker *broker;
    const struct admin_operation *operation;
    json_t *arguments;
    struct arena arena;
    struct error error;
    struct timer timer;
    uint64_t ticket;
    json_t *result;
    bool ended;
    struct admin_reply reply;
    void *context;

    /* Of an operation that goes on after `run`: releases it, when the call ends or is cancelled. */
    void (*stop)(struct admin_call *call);
    void *state;
};

/* Takes over `result`. */
void call_succeed(struct admin_call *call, json_t *result);
/* With call->error. */
void call_fail(struct admin_call *call);
/* Succeeds with an empty object, or fails. */
void call_end(struct admin_call *call, bool succeeded);
/* Makes the reply wait until what the broker has just written is durable. */
void call_claim(struct admin_call *call);
/* Logs who asked for what, followed by `outcome` and `detail`, which may be NULL. Only changes are logged. */
void call_log(const struct admin_call *call, const char *outcome, const json_t *detail);
/* Checks the operation's own permission, as at the start. */
bool call_permitted(struct admin_call *call);

/* The arguments have been checked against the table. One that is absent is empty, 0 or false. */
bool call_has(const struct admin_call *call, const char *name);
struct str call_text(const struct admin_call *call, const char *name);
uint64_t call_number(const struct admin_call *call, const char *name);
bool call_flag(const struct admin_call *call, const char *name);
/* Whether the name passes the argument `contains`. */
bool call_wants_name(const struct admin_call *call, struct str name);
/* The queue that an argument names, or NULL with call->error set. */
struct queue *call_queue(struct admin_call *call, const char *name);
/* A JSON object, which may be NULL, over `base`; a null removes a name. Points into both. */
struct props call_props(struct admin_call *call, json_t *object, struct props base);

bool arguments_check(const struct admin_operation *operation, json_t *arguments, struct error *error);

/* One page of a list whose items have rising keys. */
struct page {
    json_t *items;
    uint64_t after;
    uint64_t last;
    size_t limit;
    bool more;
};

struct page page_begin(const struct admin_call *call);
/* Whether the item with this key belongs on the page; if so, append it. Stop once `more` is set. */
bool page_takes(struct page *page, uint64_t key);
void page_end(struct admin_call *call, struct page *page);

void row_text(json_t *object, const char *name, struct str text);
/* Null if the text is empty. */
void row_optional(json_t *object, const char *name, struct str text);
void row_number(json_t *object, const char *name, int64_t number);
void row_count(json_t *object, const char *name, uint64_t count);
/* Null for 0. */
void row_time(json_t *object, const char *name, int64_t wall_ms);
void row_flag(json_t *object, const char *name, bool flag);
/* Appends an empty object to the array, and lends it. */
json_t *row_add(json_t *array);

/* Bits of enum routing, to and from "anycast", "multicast" and "both". */
struct str admin_routing_text(unsigned routing);
unsigned admin_routing_bits(struct str text);

#endif
