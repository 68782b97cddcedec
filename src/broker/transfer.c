#include "broker/internal.h"

struct transfer {
    struct broker *broker;
    struct session session; /* without a login. Its client owns the uploads, and holds up the stop */
};

struct transfer *transfer_open(struct broker *broker)
{
    static const struct client_ops no_callbacks = {0};
    struct client_info info = {.protocol = "transfer", .peer_host = ""};
    struct transfer *transfer = xmalloc(sizeof(*transfer));

    *transfer = (struct transfer){broker, {.client = client_open(broker, &info, &no_callbacks, NULL)}};
    broker_stop(broker);
    return transfer;
}

void transfer_close(struct transfer **transfer)
{
    client_close(&(*transfer)->session.client);
    free(*transfer);
    *transfer = NULL;
}

void transfer_address(struct transfer *transfer, struct str name, unsigned routing)
{
    if (address_find(transfer->broker, name) == NULL)
        node_insert(transfer->broker, &(struct node_spec){.name = name, .routing = routing}, 0);
    node_store(address_ensure(transfer->broker, name, routing));
}

struct queue *transfer_queue(struct transfer *transfer, const struct queue_spec *spec, struct error *error)
{
    return queue_establish(transfer->broker, spec, &(struct queue_origin){0}, error);
}

struct upload *transfer_upload(struct transfer *transfer, bool text, struct error *error)
{
    return upload_open(&transfer->session, STR(""), text, error);
}

static void remember_duplicate_id(struct node *address, struct str text)
{
    struct duplicate_id id = duplicate_id_of(text, address->broker->config->persist_id_cache);

    if (address->settings.id_cache_size > 0 && !duplicate_seen(address, id))
        duplicate_remember(address, id);
}

void transfer_add(struct transfer *transfer, const struct send *send, struct props added,
                  struct queue *const *queues, size_t count)
{
    struct headers headers = send->headers;
    struct upload *upload = send->upload;

    headers.arrived_ms = transfer->broker->runtime->wall_ms;

    struct message *original = message_create(&headers, send->format, send->encoded);

    original->id = broker_next_message_id(transfer->broker);
    if (upload != NULL)
        upload_finish(&upload, original);

    struct message *message = added.count > 0
                                  ? message_derive(original, &headers, &(struct overlay){.properties = added})
                                  : message_ref(original);

    for (size_t i = 0; i < count; i++) {
        struct arrival arrival = arrival_make(queues[i], message, send->deliver_at_ms);

        queue_admit(queues[i], &arrival);
    }
    if (send->duplicate_id.len > 0)
        remember_duplicate_id(queues[0]->address, send->duplicate_id);
    message_unref(&message);
    message_unref(&original);
}

struct import_progress transfer_progress(const struct transfer *transfer)
{
    return transfer->broker->import;
}

void transfer_set_progress(struct transfer *transfer, struct import_progress progress)
{
    transfer->broker->import = progress;
    journal_import(transfer->broker);
}

size_t transfer_prepared_branches(const struct transfer *transfer)
{
    return map_count(&transfer->broker->branches);
}
