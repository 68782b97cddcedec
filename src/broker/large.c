/* Each chunk of a large body is a blob. The chunks stay for as long as their message's own blob does. */
#include "base/utf.h"
#include "broker/internal.h"

#define CHUNK_BYTES (256 * KIB)
#define CLIENT_UPLOADS_MAX 256

struct upload {
    struct client *client;
    struct list link;
    bool text;
    uint64_t bytes;
    uint64_t units;
    uint64_t pairs;
    struct buf partial;
    uint64_t *chunks;
    size_t count;
    size_t capacity;
};

struct download {
    struct broker *broker;
    struct list link;
    struct message *message; /* NULL once it is closed */
    const struct large_body *body;
    size_t next;
    bool reading;
    download_chunk *deliver;
    void *context;
};

struct large_body *large_insert(struct broker *broker, uint64_t blob, size_t count)
{
    struct large_body *body = xmalloc(sizeof(*body) + count * sizeof(body->chunks[0]));

    body->blob = blob;
    body->count = count;
    free(idmap_remove(&broker->large_bodies, blob));
    idmap_put(&broker->large_bodies, blob, body);
    return body;
}

void large_forget(struct broker *broker, uint64_t blob)
{
    struct large_body *body = idmap_remove(&broker->large_bodies, blob);

    if (body == NULL)
        return;
    for (size_t i = 0; i < body->count; i++) {
        if (body->chunks[i] != 0)
            store_release(broker->store, body->chunks[i]);
    }
    free(body);
}

struct upload *upload_open(struct session *session, struct str address, bool text, struct error *error)
{
    struct client *client = session->client;
    struct str queue;

    str_cut(address, STR("::"), &address, &queue);
    if (address.len > 0 && !session_may(session, PERMISSION_SEND, address, queue, error))
        return NULL;
    if (client->upload_count >= CLIENT_UPLOADS_MAX) {
        error_set(error, ERROR_LIMIT, "a connection may send at most %d large messages at once",
                  CLIENT_UPLOADS_MAX);
        return NULL;
    }

    struct upload *upload = xmalloc(sizeof(*upload));

    *upload = (struct upload){.client = client, .text = text};
    list_append(&client->uploads, &upload->link);
    client->upload_count++;
    return upload;
}

static void upload_store(struct upload *upload, struct str rest)
{
    struct broker *broker = upload->client->broker;

    upload->chunks =
        array_grow(upload->chunks, &upload->capacity, upload->count + 1, sizeof(*upload->chunks));
    upload->chunks[upload->count++] =
        store_put(broker->store, (struct str[]){buf_str(&upload->partial), rest}, 2);
    upload->partial.len = 0;
    broker->wrote = true;
}

bool upload_write(struct upload *upload, struct str bytes, struct error *error)
{
    if (bytes.len > MESSAGE_LARGE_MAX - upload->bytes)
        return error_set(error, ERROR_LIMIT, "the body is larger than the limit of %zu MiB",
                         MESSAGE_LARGE_MAX / MIB);
    if (!store_fits(upload->client->broker->store, upload->partial.len + bytes.len))
        return error_set(error, ERROR_FULL, "the disk is full");
    upload->bytes += bytes.len;
    if (upload->text) {
        upload->units += utf8_count_units(bytes);
        upload->pairs += utf8_count_pairs(bytes);
    }
    while (upload->partial.len + bytes.len >= CHUNK_BYTES) {
        size_t taken = CHUNK_BYTES - upload->partial.len;

        upload_store(upload, str_make(bytes.ptr, taken));
        bytes = str_skip(bytes, taken);
    }
    buf_put_str(&upload->partial, bytes);
    return true;
}

void upload_abort(struct upload **upload_pointer)
{
    struct upload *upload = *upload_pointer;

    if (upload == NULL)
        return;
    *upload_pointer = NULL;
    for (size_t i = 0; i < upload->count; i++)
        store_release(upload->client->broker->store, upload->chunks[i]);
    upload->client->upload_count--;
    list_remove(&upload->link);
    buf_free(&upload->partial);
    free(upload->chunks);
    free(upload);
}

void upload_finish(struct upload **upload_pointer, struct message *message)
{
    struct upload *upload = *upload_pointer;
    struct broker *broker = upload->client->broker;

    if (upload->partial.len > 0)
        upload_store(upload, STR(""));
    if (upload->count > 0) {
        message->large_bytes = upload->bytes;
        message->large_units = upload->units;
        message->large_pairs = upload->pairs;

        struct large_body *body = large_insert(broker, message_store(broker, message), upload->count);

        memcpy(body->chunks, upload->chunks, upload->count * sizeof(*upload->chunks));
        upload->count = 0;
        if (message->headers.durable)
            journal_large(broker, body);
    }
    upload_abort(upload_pointer);
}

void uploads_abort_all(struct client *client)
{
    for (struct upload *upload; (upload = list_pop(&client->uploads, struct upload, link)) != NULL;)
        upload_abort(&upload);
}

struct download *download_open(struct broker *broker, struct message *message, download_chunk *deliver,
                               void *context)
{
    struct download *download = xmalloc(sizeof(*download));
    const struct message *original = message->original != NULL ? message->original : message;

    *download = (struct download){.broker = broker,
                                  .message = message_ref(message),
                                  .body = idmap_get(&broker->large_bodies, original->blob),
                                  .deliver = deliver,
                                  .context = context};
    ASSERT(download->body != NULL);
    list_append(&broker->downloads, &download->link);
    return download;
}

static void download_free(struct download *download)
{
    message_unref(&download->message);
    list_remove(&download->link);
    free(download);
}

/* Pauses the queues that are delivering the body, as any other damage does. */
static void report_damage(struct broker *broker, uint64_t blob, const struct error *error)
{
    struct queue *queue;

    log_error("a large message cannot be read: %s", error->text);
    map_each (queue, &broker->queues) {
        list_each (entry, &queue->held, struct entry, held_link) {
            if (entry->blob == blob)
                queue_report_damage(queue, error->text);
        }
    }
}

static void chunk_read(void *context, const struct str *blobs, const struct error *error)
{
    struct download *download = context;

    download->reading = false;
    if (download->message == NULL) {
        download_free(download);
    } else if (blobs == NULL) {
        report_damage(download->broker, download->body->blob, error);
        download->deliver(download->context, STR(""), true, error);
    } else {
        download->deliver(download->context, blobs[0], ++download->next == download->body->count, NULL);
    }
}

void download_next(struct download *download)
{
    if (download->reading || download->next == download->body->count)
        return;
    download->reading = true;
    store_read(download->broker->store, &download->body->chunks[download->next], 1, chunk_read, download);
}

void download_close(struct download **download)
{
    if (*download != NULL && (*download)->reading)
        message_unref(&(*download)->message);
    else if (*download != NULL)
        download_free(*download);
    *download = NULL;
}

void downloads_free_all(struct broker *broker)
{
    for (struct download *download; (download = list_pop(&broker->downloads, struct download, link)) != NULL;)
        download_free(download);
}
