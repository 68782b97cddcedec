/* Finding the message that kills its consumer. Entries that were lost together are suspects, and each goes
 * alone to a consumer that holds nothing else, so that the next crash names the culprit. A consumer may be
 * waiting for more before it acknowledges, so patience is limited. */
#include "broker/internal.h"

#define PATIENCE_MS 250
#define PATIENCE_DOUBLINGS_MAX 24
#define BURST_MAX 65536

static void patience_ends(struct timer *timer)
{
    struct consumer *consumer = CONTAINER_OF(timer, struct consumer, patience_timer);

    consumer->patience_over = true;
    consumer_wake(consumer);
}

static void patience_start(struct consumer *consumer, unsigned losses)
{
    struct runtime *runtime = consumer->queue->broker->runtime;
    unsigned doublings = MIN(MAX(losses, 1) - 1, PATIENCE_DOUBLINGS_MAX);

    consumer->patience_over = false;
    timer_start(runtime, &consumer->patience_timer, runtime->now_ms + ((int64_t)PATIENCE_MS << doublings),
                patience_ends);
}

bool suspect_admits(struct consumer *consumer, const struct entry *entry)
{
    if (consumer->held.count == 0 || (entry->losses == 0 && consumer->suspects == 0))
        return true;
    /* A poll cannot wait, and would be told that the queue is empty, so only a second loss holds it back. */
    if (consumer->options.pull && entry->losses <= 1)
        return true;
    if (consumer->patience_over || (consumer->allowance > 0 && entry->losses <= 1))
        return true;
    if (!timer_running(&consumer->patience_timer))
        patience_start(consumer, entry->losses);
    return false;
}

void suspect_note_delivery(struct consumer *consumer, const struct entry *entry)
{
    if (entry->losses == 0 && consumer->suspects == 0) {
        if (consumer->burst > 0 || consumer->patience_over || timer_running(&consumer->patience_timer)) {
            timer_stop(consumer->queue->broker->runtime, &consumer->patience_timer);
            consumer->burst = consumer->allowance = 0;
            consumer->patience_over = false;
        }
        return;
    }
    if (consumer->held.count == 0 || consumer->patience_over) {
        bool alone = consumer->held.count == 0 || entry->losses > 1;

        /* After one loss the number doubles with each wait, so that an ordinary restart costs little. */
        consumer->burst = alone ? 1 : MIN(MAX(consumer->burst, 1) * 2, BURST_MAX);
        consumer->allowance = consumer->burst;
        patience_start(consumer, entry->losses);
    }
    consumer->allowance -= consumer->allowance > 0;
    consumer->suspects += entry->losses > 0;
}
