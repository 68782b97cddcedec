/* Sends three orders and works them off. One succeeds, one needs a second attempt, and one is hopeless.
 *
 *     cc worker.c $(pkg-config --cflags --libs reprise) -o worker
 *     ./worker tcp://localhost:61616
 */
#include <reprise/reprise.h>

#include <stdio.h>
#include <string.h>

#define QUEUE "example.orders"

static enum rp_code send_order(struct rp_connection *connection, const char *item, int64_t quantity)
{
    struct rp_property properties[] = {{"quantity", rp_long(quantity)}};
    struct rp_message order = {
        .address = QUEUE,
        .routing = RP_ANYCAST,
        .body_kind = RP_BODY_TEXT,
        .body = rp_text(item),
        .properties = {properties, 1},
    };

    /* Returns once the order is on the broker's disk. */
    return rp_publish(connection, &order, 0, NULL);
}

/* The worker only says what happened. Counting, waiting and dead-lettering are the broker's. */
static struct rp_settlement work_on(const struct rp_delivery *delivery)
{
    const struct rp_value *quantity = rp_find(delivery->message.properties, "quantity");

    if (quantity == NULL || quantity->type != RP_LONG || quantity->integer <= 0)
        return (struct rp_settlement){.outcome = RP_REJECT, .reason = "no quantity"};
    if (strcmp(delivery->message.body.data, "tea") == 0 && delivery->deliveries == 1)
        return (struct rp_settlement){
            .outcome = RP_FAIL, .reason = "out of stock", .has_delay = true, .delay_ms = 100};
    return (struct rp_settlement){.outcome = RP_ACK, .reason = "shipped"};
}

static enum rp_code work(struct rp_connection *connection)
{
    struct rp_source source = {.destination = QUEUE, .routing = RP_ANYCAST, .limit = 4};
    struct rp_subscription *subscription;
    struct rp_delivery *delivery;
    enum rp_code code = rp_subscribe(connection, &source, NULL, &subscription);

    while (code == RP_OK && (code = rp_receive(subscription, -1, &delivery)) == RP_OK) {
        struct rp_settlement settlement = work_on(delivery);

        printf("%s, delivery %u: %s\n", delivery->message.body.data, (unsigned)delivery->deliveries,
               settlement.reason);
        code = rp_settle(delivery, &settlement);
    }
    return code == RP_END ? RP_OK : code;
}

int main(int argc, char **argv)
{
    struct rp_options options = {.url = argc > 1 ? argv[1] : NULL};
    struct rp_error error;
    struct rp_connection *connection = rp_connect(&options, &error);

    if (connection == NULL) {
        fprintf(stderr, "%s\n", error.text);
        return 1;
    }
    bool done = send_order(connection, "coffee", 2) == RP_OK && send_order(connection, "tea", 1) == RP_OK &&
                send_order(connection, "cake", 0) == RP_OK && work(connection) == RP_OK;

    if (!done)
        fprintf(stderr, "%s\n", rp_last_error(connection)->text);
    return rp_close(connection, NULL) == RP_OK && done ? 0 : 1;
}
