/* Takes a large body in, and cuts it into chunks. */
#include "base/utf.h"
#include "broker/internal.h"
#include "message/full_name.h"

#define CLIENT_UPLOADS_MAX 256

struct upload {
    struct client *client;
    struct list link;
    bool text;
    bool stored;  /* it will be, so its chunks are written as they come */
    bool spilled; /* it is too much for memory */
    uint64_t bytes;
    uint64_t units;
    uint64_t pairs;
    struct chunks *chunks;
};

struct upload *upload_open(struct session *session, struct str address, bool text, struct error *error)
{
    struct client *client = session->client;
    struct full_name to = full_name_cut(address);

    if (to.address.len > 0 && !session_may(session, PERMISSION_SEND, to.address, to.queue, error))
        return NULL;
    if (client->upload_count >= CLIENT_UPLOADS_MAX) {
        error_set(error, ERROR_LIMIT, "a connection may send at most %d large messages at once",
                  CLIENT_UPLOADS_MAX);
        return NULL;
    }

    struct upload *upload = xmalloc(sizeof(*upload));

    /* Whether it is durable is not known yet; most clients keep to one kind. */
    *upload = (struct upload){.client = client,
                              .text = text,
                              .stored = client->uploads_durably,
                              .chunks = xcalloc(1, sizeof(struct chunks))};
    list_append(&client->uploads, &upload->link);
    client->upload_count++;
    return upload;
}

static void upload_begin_chunk(struct upload *upload)
{
    struct broker *broker = upload->client->broker;
    struct chunks *chunks = upload->chunks;

    upload->spilled |= upload->bytes >= LARGE_KEPT_BYTES || broker->memory > cache_large_allowance(broker);
    upload->stored |= upload->spilled;
    if (upload->stored && chunks->count > 0) {
        chunks_store(broker, chunks);
        broker->wrote = true;
    }
    if (upload->spilled)
        chunks_drop_stored(broker, chunks);
    chunks->items = array_grow(chunks->items, &chunks->capacity, chunks->count + 1, sizeof(*chunks->items));
    chunks->items[chunks->count++] = (struct chunk){.bytes = {xmalloc(CHUNK_BYTES), 0, CHUNK_BYTES}};
}

bool upload_write(struct upload *upload, struct str bytes, struct error *error)
{
    struct broker *broker = upload->client->broker;
    struct chunks *chunks = upload->chunks;

    if (bytes.len > MESSAGE_LARGE_MAX - upload->bytes)
        return error_set(error, ERROR_LIMIT, "the body is larger than the limit of %zu MiB",
                         MESSAGE_LARGE_MAX / MIB);
    if (!store_fits(broker->store, upload->bytes - chunks->stored * CHUNK_BYTES + bytes.len))
        return error_set(error, ERROR_FULL, "the disk is full");
    if (upload->text) {
        upload->units += utf8_count_units(bytes);
        upload->pairs += utf8_count_pairs(bytes);
    }
    while (bytes.len > 0) {
        size_t taken = MIN(bytes.len, CHUNK_BYTES - upload->bytes % CHUNK_BYTES);

        if (upload->bytes % CHUNK_BYTES == 0)
            upload_begin_chunk(upload);
        buf_put(&chunks->items[chunks->count - 1].bytes, bytes.ptr, taken);
        broker->memory += taken;
        upload->bytes += taken;
        bytes = str_skip(bytes, taken);
    }
    return true;
}

void upload_abort(struct upload **upload_pointer)
{
    struct upload *upload = *upload_pointer;

    if (upload == NULL)
        return;
    *upload_pointer = NULL;
    chunks_free(upload->client->broker, upload->chunks);
    upload->client->upload_count--;
    list_remove(&upload->link);
    free(upload);
}

void upload_finish(struct upload **upload_pointer, struct message *message)
{
    struct upload *upload = *upload_pointer;
    struct broker *broker = upload->client->broker;

    upload->client->uploads_durably = message->headers.durable;
    if (upload->bytes > 0) {
        message->large_bytes = upload->bytes;
        message->large_units = upload->units;
        message->large_pairs = upload->pairs;
        message_adopt(broker, message);
        message->chunks = upload->chunks;
        upload->chunks = NULL;
        /* Stored while the room that upload_write has seen for it is still there. */
        if (upload->stored || message->headers.durable || store_space(broker->store) != STORE_SPACE_OK)
            message_store(broker, message);
        if (upload->spilled)
            chunks_drop_stored(broker, message->chunks);
    }
    upload_abort(upload_pointer);
}

void uploads_abort_all(struct client *client)
{
    for (struct upload *upload; (upload = list_pop(&client->uploads, struct upload, link)) != NULL;)
        upload_abort(&upload);
}
