/* Every management operation and its arguments. */
#include "admin/operations.h"

static const struct admin_argument arg_after = {"after", ARGUMENT_NUMBER, false,
                                                "The `next` of the page before.", NULL};
static const struct admin_argument arg_page_limit = {"limit", ARGUMENT_NUMBER, false,
                                                     "How many items a page has; 500 at most.", NULL};
static const struct admin_argument arg_contains = {"contains", ARGUMENT_TEXT, false,
                                                   "Only those whose name contains this text.", NULL};
static const struct admin_argument arg_queue = {"queue", ARGUMENT_TEXT, true, "The queue's name.", NULL};
static const struct admin_argument arg_only_queue = {"queue", ARGUMENT_TEXT, false, "Only this queue.", NULL};
static const struct admin_argument arg_name = {"name", ARGUMENT_TEXT, true, "Its name.", NULL};
static const struct admin_argument arg_queue_address = {"address", ARGUMENT_TEXT, false,
                                                        "Its address; by default, the queue's name.", NULL};
static const struct admin_argument arg_queue_routing = {
    "routing", ARGUMENT_TEXT, false, "Its routing type; anycast by default.", "anycast|multicast"};
static const struct admin_argument arg_address_routing = {
    "routing", ARGUMENT_TEXT, false, "Its routing types; multicast by default.", "anycast|multicast|both"};
static const struct admin_argument arg_durable = {"durable", ARGUMENT_BOOL, false,
                                                  "Whether it survives a restart; true by default.", NULL};
static const struct admin_argument arg_queue_filter = {
    "filter", ARGUMENT_TEXT, false, "A selector for the messages that it takes; empty for all.", NULL};
static const struct admin_argument arg_attributes = {
    "attributes", ARGUMENT_OBJECT, false,
    "Artemis's queue attributes and RabbitMQ's x- arguments. A null removes one.", NULL};
static const struct admin_argument arg_force_queue = {"force", ARGUMENT_BOOL, false,
                                                      "Also if it has consumers.", NULL};
static const struct admin_argument arg_force_node = {
    "force", ARGUMENT_BOOL, false, "Also if it has queues or bindings. An address takes its queues along.",
    NULL};
static const struct admin_argument arg_exchange_type = {
    "type", ARGUMENT_TEXT, false, "How it routes; direct by default.", "direct|fanout|topic|headers"};
static const struct admin_argument arg_internal = {"internal", ARGUMENT_BOOL, false,
                                                   "It takes messages only from other exchanges.", NULL};
static const struct admin_argument arg_auto_delete = {"auto_delete", ARGUMENT_BOOL, false,
                                                      "It goes with its last binding.", NULL};
static const struct admin_argument arg_delayed = {"delayed", ARGUMENT_BOOL, false,
                                                  "It honours the x-delay header.", NULL};
static const struct admin_argument arg_exchange_arguments = {"arguments", ARGUMENT_OBJECT, false,
                                                             "Such as alternate-exchange.", NULL};
static const struct admin_argument arg_only_exchange = {"exchange", ARGUMENT_TEXT, false,
                                                        "Only the bindings of this exchange.", NULL};
static const struct admin_argument arg_only_address = {"address", ARGUMENT_TEXT, false,
                                                       "Only the queues of this address.", NULL};
static const struct admin_argument arg_source = {"exchange", ARGUMENT_TEXT, true,
                                                 "The exchange that messages come from.", NULL};
static const struct admin_argument arg_to_queue = {"to_queue", ARGUMENT_TEXT, false,
                                                   "The queue that they go to.", NULL};
static const struct admin_argument arg_to_exchange = {
    "to_exchange", ARGUMENT_TEXT, false, "The exchange that they go to, in place of a queue.", NULL};
static const struct admin_argument arg_key = {"key", ARGUMENT_TEXT, false, "The routing key or pattern.",
                                              NULL};
static const struct admin_argument arg_binding_arguments = {
    "arguments", ARGUMENT_OBJECT, false, "For a headers exchange: x-match and the headers.", NULL};
static const struct admin_argument arg_listed_id = {"id", ARGUMENT_NUMBER, true, "Its id, as listed.", NULL};
static const struct admin_argument arg_filter = {"filter", ARGUMENT_TEXT, false,
                                                 "Only messages that this selector matches.", NULL};
static const struct admin_argument arg_ids = {"ids", ARGUMENT_IDS, false, "Only messages with these ids.",
                                              NULL};
static const struct admin_argument arg_search = {
    "search", ARGUMENT_TEXT, false,
    "Only messages with this text in their body, ids or properties, in any case.", NULL};
static const struct admin_argument arg_origin = {"origin", ARGUMENT_TEXT, false,
                                                 "Only dead letters from this queue.", NULL};
static const struct admin_argument arg_cause = {"cause", ARGUMENT_TEXT, false,
                                                "Only dead letters with this cause.",
                                                "attempts|rejected|expired|overflow|unroutable"};
static const struct admin_argument arg_reason = {
    "reason", ARGUMENT_TEXT, false, "Only dead letters with this reason, as dlq.list gives it.", NULL};
static const struct admin_argument arg_full = {
    "full", ARGUMENT_BOOL, false, "With properties, history and body, as message.get gives them.", NULL};
static const struct admin_argument arg_body_limit = {
    "body_limit", ARGUMENT_NUMBER, false,
    "How many bytes of a body to give; 65536 by default, 1048576 at most.", NULL};
static const struct admin_argument arg_limit = {"limit", ARGUMENT_NUMBER, false,
                                                "Stop after this many messages.", NULL};
static const struct admin_argument arg_dry_run = {"dry_run", ARGUMENT_BOOL, false,
                                                  "Only count; change nothing.", NULL};
static const struct admin_argument arg_rate = {"rate", ARGUMENT_NUMBER, false,
                                               "At most this many messages a second; 0 for no limit.", NULL};
static const struct admin_argument arg_all = {"all", ARGUMENT_BOOL, false,
                                              "Needed if nothing else narrows the choice.", NULL};
static const struct admin_argument arg_target = {"to", ARGUMENT_TEXT, true, "The queue to move them to.",
                                                 NULL};
static const struct admin_argument arg_keep_going = {"keep_going", ARGUMENT_BOOL, false,
                                                     "Go on even if replayed messages die again.", NULL};
static const struct admin_argument arg_xid = {"xid", ARGUMENT_TEXT, true, "The branch, as xa.list gives it.",
                                              NULL};

#define PAGING &arg_after, &arg_page_limit
#define SELECTION &arg_filter, &arg_ids, &arg_search, &arg_origin, &arg_cause, &arg_reason
#define PACING &arg_limit, &arg_rate, &arg_dry_run

/* clang-format off */
static const struct admin_operation operations[] = {
    {"broker.info", "The broker, its acceptors and its totals.",
     false, "getStatus", {NULL}, admin_broker_info},
    {"queue.list", "Queues with their counts, in the order of creation.",
     false, "listQueues", {&arg_contains, PAGING}, admin_queue_list},
    {"queue.get", "One queue, with its effective policy, the source of each setting, and its retry schedule.",
     false, "getStatus", {&arg_queue}, admin_queue_get},
    {"queue.create", "Creates a queue, and its address if need be.",
     true, "createQueue", {&arg_name, &arg_queue_address, &arg_queue_routing, &arg_durable, &arg_queue_filter,
     &arg_attributes}, admin_queue_create},
    {"queue.update", "Changes a queue's filter and attributes. What is left out stays.",
     true, "updateQueue", {&arg_name, &arg_queue_filter, &arg_attributes}, admin_queue_update},
    {"queue.delete", "Deletes a queue with its messages.",
     true, "destroyQueue", {&arg_name, &arg_force_queue}, admin_queue_delete},
    {"queue.purge", "Removes every message that no consumer holds. Gives `removed`.",
     true, "removeAllMessages", {&arg_queue}, admin_queue_purge},
    {"queue.pause", "Stops deliveries, also over a restart. The queue still takes messages.",
     true, "pause", {&arg_queue}, admin_queue_pause},
    {"queue.resume", "Starts deliveries again.",
     true, "resume", {&arg_queue}, admin_queue_resume},
    {"address.list", "Addresses.",
     false, "listAddresses", {&arg_contains, PAGING}, admin_address_list},
    {"address.create", "Creates an address, or adds a routing type to one.",
     true, "createAddress", {&arg_name, &arg_address_routing}, admin_address_create},
    {"address.delete", "Deletes an address.",
     true, "deleteAddress", {&arg_name, &arg_force_node}, admin_address_delete},
    {"exchange.list", "Exchanges.",
     false, "listExchanges", {&arg_contains, PAGING}, admin_exchange_list},
    {"exchange.create", "Creates an exchange.",
     true, "createExchange", {&arg_name, &arg_exchange_type, &arg_durable, &arg_internal, &arg_auto_delete,
     &arg_delayed, &arg_exchange_arguments}, admin_exchange_create},
    {"exchange.delete", "Deletes an exchange.",
     true, "deleteExchange", {&arg_name, &arg_force_node}, admin_exchange_delete},
    {"binding.list", "The bindings of exchanges, or the queues of one address.",
     false, "listBindings", {&arg_only_exchange, &arg_only_address, PAGING}, admin_binding_list},
    {"binding.create", "Binds a queue or an exchange to an exchange.",
     true, "createBinding", {&arg_source, &arg_to_queue, &arg_to_exchange, &arg_key, &arg_binding_arguments},
     admin_binding_create},
    {"binding.delete", "Removes a binding.",
     true, "deleteBinding", {&arg_source, &arg_to_queue, &arg_to_exchange, &arg_key, &arg_binding_arguments},
     admin_binding_delete},
    {"connection.list", "Connections.",
     false, "listConnections", {PAGING}, admin_connection_list},
    {"connection.close", "Ends a connection. What its consumers hold returns.",
     true, "closeConnectionWithID", {&arg_listed_id}, admin_connection_close},
    {"consumer.list", "Consumers.",
     false, "listConsumers", {&arg_only_queue, PAGING}, admin_consumer_list},
    {"consumer.close", "Cancels a consumer, and tells its client so.",
     true, "closeConsumerWithID", {&arg_listed_id}, admin_consumer_close},
    {"message.count", "Counts the messages that no consumer holds. Gives `matched`.",
     false, "countMessages", {&arg_queue, SELECTION}, admin_message_count},
    {"message.list", "The messages that no consumer holds, in order.",
     false, "listMessages", {&arg_queue, SELECTION, &arg_full, &arg_body_limit, PAGING}, admin_message_list},
    {"message.get", "One message, with its properties, history and body.",
     false, "browse", {&arg_queue, &arg_listed_id, &arg_body_limit}, admin_message_get},
    {"message.move", "Moves messages to another queue, with a fresh count of attempts.",
     true, "moveMessages", {&arg_queue, &arg_target, SELECTION, PACING}, admin_message_move},
    {"message.remove", "Removes messages for good.",
     true, "removeMessages", {&arg_queue, &arg_all, SELECTION, PACING}, admin_message_remove},
    {"message.expire", "Treats messages as expired.",
     true, "expireMessages", {&arg_queue, &arg_all, SELECTION, PACING}, admin_message_expire},
    {"message.dead_letter", "Treats messages as rejected.",
     true, "sendMessagesToDeadLetterAddress", {&arg_queue, &arg_all, SELECTION, PACING},
     admin_message_dead_letter},
    {"waiting.list", "Messages that wait for a retry or for their scheduled time.",
     false, "listScheduledMessages", {&arg_queue, SELECTION, &arg_full, &arg_body_limit, PAGING},
     admin_waiting_list},
    {"waiting.release", "Ends the wait of such messages now.",
     true, "deliverScheduledMessages", {&arg_queue, SELECTION, PACING}, admin_waiting_release},
    {"dlq.list", "Dead letters by queue, origin, cause and reason. It reads no message.",
     false, "countMessages", {&arg_only_queue, PAGING}, admin_dlq_list},
    {"dlq.retry",
     "Sends dead letters back, each to the queue that it failed on. Stops, with `stopped` saying why, if "
     "they die again.",
     true, "retryMessages", {&arg_queue, &arg_keep_going, SELECTION, PACING}, admin_dlq_retry},
    {"dlq.move", "The same as message.move.",
     true, "moveMessages", {&arg_queue, &arg_target, SELECTION, PACING}, admin_message_move},
    {"dlq.drop", "The same as message.remove.",
     true, "removeMessages", {&arg_queue, &arg_all, SELECTION, PACING}, admin_message_remove},
    {"xa.list", "Prepared XA branches.",
     false, "listPreparedTransactions", {PAGING}, admin_xa_list},
    {"xa.commit", "Commits a prepared XA branch.",
     true, "commitPreparedTransaction", {&arg_xid}, admin_xa_commit},
    {"xa.rollback", "Rolls a prepared XA branch back.",
     true, "rollbackPreparedTransaction", {&arg_xid}, admin_xa_rollback},
};
/* clang-format on */

const struct admin_operation *admin_operation_at(size_t index)
{
    return index < COUNT_OF(operations) ? &operations[index] : NULL;
}

const struct admin_operation *admin_operation_find(struct str name)
{
    for (size_t i = 0; i < COUNT_OF(operations); i++) {
        if (str_is(name, operations[i].name))
            return &operations[i];
    }
    return NULL;
}
