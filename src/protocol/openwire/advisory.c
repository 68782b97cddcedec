/* The advisories of temporary destinations. A client refuses to send to one that it has not heard of. */
#include "protocol/openwire/consumer.h"

#define ADVISORY_PREFIX "ActiveMQ.Advisory."
#define QUEUE_ADVISORY ADVISORY_PREFIX "TempQueue"
#define TOPIC_ADVISORY ADVISORY_PREFIX "TempTopic"
/* Advisories wait in no queue, so a client that reads none of them has to go. */
#define UNREAD_BYTES_MAX (64 * MIB)

bool ow_advisory_note(struct ow_consumer *consumer, struct ow_destination member)
{
    if (member.kind != DESTINATION_TOPIC || !str_starts(member.name, STR(ADVISORY_PREFIX)))
        return false;
    if (str_is(member.name, QUEUE_ADVISORY))
        consumer->advisories |= ROUTING_ANYCAST;
    if (str_is(member.name, TOPIC_ADVISORY))
        consumer->advisories |= ROUTING_MULTICAST;
    return true;
}

static void changed(struct temporary_watch *watch, struct str name, enum routing routing, bool exists)
{
    struct ow_consumer *consumer = CONTAINER_OF(watch, struct ow_consumer, watch);
    struct ow_link *link = consumer->link;
    bool queue = routing == ROUTING_ANYCAST;
    struct ow_destination topic = {DESTINATION_TOPIC, queue ? STR(QUEUE_ADVISORY) : STR(TOPIC_ADVISORY)};
    struct ow_destination subject = {queue ? DESTINATION_TEMPORARY_QUEUE : DESTINATION_TEMPORARY_TOPIC, name};

    if ((consumer->advisories & routing) == 0 || !ow_name_is_readable(name))
        return;
    if (link->unread_advisory_bytes > UNREAD_BYTES_MAX) {
        connection_end(link->connection, "it leaves its advisories unread");
        return;
    }

    struct ow_dispatch dispatch = ow_next_dispatch(consumer, topic);
    struct buf *out = connection_output(link->connection);
    size_t start = out->len;

    ow_put_advisory(out, &dispatch, subject, exists);
    if (connection_congested(link->connection))
        link->unread_advisory_bytes += out->len - start;
}

void ow_advisories_start(struct ow_consumer *consumer)
{
    consumer->watch.changed = changed;
    if (consumer->advisories != 0)
        temporary_watch_start(connection_broker(consumer->link->connection), &consumer->watch);
}
