/* Artemis's listQueues, which filters and pages a table of text. */
#include "admin/artemis_method.h"

/* The command line spells the same fields in capitals. */
static const struct {
    const char *column;
    const char *capitals;
    const char *field;
} queue_columns[] = {
    {"id", "ID", "id"},
    {"name", "NAME", "name"},
    {"address", "ADDRESS", "address"},
    {"routingType", "ROUTING_TYPE", "routing"},
    {"durable", "DURABLE", "durable"},
    {"temporary", "TEMPORARY", "temporary"},
    {"paused", "PAUSED", "paused"},
    {"consumerCount", "CONSUMER_COUNT", "consumers"},
    {"messageCount", "MESSAGE_COUNT", "messages"},
    {"messagesAdded", "MESSAGES_ADDED", "added"},
    {"messagesAcked", "MESSAGES_ACKED", "acknowledged"},
    {"messagesKilled", "MESSAGES_KILLED", "dead_lettered"},
    {"deliveringCount", "DELIVERING_COUNT", "delivering"},
    {"scheduledCount", "SCHEDULED_COUNT", "scheduled"},
    {"internalQueue", "INTERNAL", "internal"},
};

/* Every value is text. No queue is internal. */
static json_t *queue_row(const json_t *queue)
{
    json_t *row = json_object();

    for (size_t i = 0; i < COUNT_OF(queue_columns); i++) {
        json_t *value = json_object_get(queue, queue_columns[i].field);

        if (str_is(str_from(queue_columns[i].field), "routing"))
            value = artemis_in_capitals(artemis_text(value));
        else if (json_is_integer(value))
            value = json_sprintf("%lld", json_integer_value(value));
        else
            value = json_is_string(value) ? json_incref(value)
                                          : json_string(json_is_true(value) ? "true" : "false");
        json_object_set_new(row, queue_columns[i].column, value);
    }
    return row;
}

static const char *find_column(struct str name)
{
    for (size_t i = 0; i < COUNT_OF(queue_columns); i++) {
        if (str_is_nocase(name, queue_columns[i].column) || str_is(name, queue_columns[i].capitals))
            return queue_columns[i].column;
    }
    return NULL;
}

static bool compare(struct str operation, struct str have, struct str want)
{
    int64_t left, right;
    bool numbers = str_to_int(have, &left) && str_to_int(want, &right);
    bool contains = want.len == 0 || memmem(have.ptr, have.len, want.ptr, want.len) != NULL;

    return (str_is(operation, "EQUALS") && str_eq(have, want)) ||
           (str_is(operation, "NOT_EQUALS") && !str_eq(have, want)) ||
           (str_is(operation, "CONTAINS") && contains) || (str_is(operation, "NOT_CONTAINS") && !contains) ||
           (str_is(operation, "GREATER_THAN") && numbers && left > right) ||
           (str_is(operation, "LESS_THAN") && numbers && left < right);
}

static json_t *select_queues(struct artemis_call *call, const json_t *options, const char *column)
{
    json_int_t page = json_integer_value(json_object_get(call->extras, "page"));
    json_int_t size = json_integer_value(json_object_get(call->extras, "size"));
    json_t *data = json_array();
    json_int_t count = 0;

    for (size_t i = 0; i < json_array_size(call->result); i++) {
        json_t *row = queue_row(json_array_get(call->result, i));

        if (column == NULL || compare(artemis_text_at(options, "operation"), artemis_text_at(row, column),
                                      artemis_text_at(options, "value"))) {
            if (page < 1 || size < 1 || count / size == page - 1)
                json_array_append(data, row);
            count++;
        }
        json_decref(row);
    }
    return artemis_as_text(json_pack("{so sI}", "data", data, "count", count));
}

json_t *artemis_queue_page(struct artemis_call *call)
{
    struct str text = str_trim(artemis_text_at(call->extras, "options"));
    json_t *options = text.len > 0 ? json_loadb(text.ptr, text.len, 0, NULL) : json_object();
    struct str field = artemis_text_at(options, "field");
    json_t *result = NULL;

    if (!json_is_object(options))
        error_set(&call->error, ERROR_INVALID, "the options must be a JSON object, as text");
    else if (field.len > 0 && find_column(field) == NULL)
        error_set(&call->error, ERROR_INVALID, "queues have no field '%.*s'",
                  STR_ARG(str_shorten(field, 200)));
    else
        result = select_queues(call, options, find_column(field));
    json_decref(options);
    return result;
}
