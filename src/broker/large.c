/* A large body is a row of chunks. A moderate one stays in memory for as long as its message does. In the
 * store each chunk is a blob, and stays for as long as the message's own blob. */
#include "broker/internal.h"

struct download {
    struct broker *broker;
    struct list link;
    struct list due_link;    /* its next chunk is in memory */
    struct message *message; /* the original; NULL once it is closed */
    size_t next;
    bool moved; /* since the last downloads_drop_idle */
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

void chunks_store(struct broker *broker, struct chunks *chunks)
{
    for (; chunks->stored < chunks->count; chunks->stored++) {
        struct chunk *chunk = &chunks->items[chunks->stored];

        chunk->blob = store_put(broker->store, (struct str[]){buf_str(&chunk->bytes)}, 1);
    }
}

void chunks_drop_stored(struct broker *broker, struct chunks *chunks)
{
    for (; chunks->dropped < chunks->stored; chunks->dropped++) {
        broker->memory -= chunks->items[chunks->dropped].bytes.len;
        buf_free(&chunks->items[chunks->dropped].bytes);
    }
}

void chunks_free(struct broker *broker, struct chunks *chunks)
{
    if (chunks == NULL)
        return;
    for (size_t i = 0; i < chunks->count; i++) {
        if (chunks->items[i].blob != 0)
            store_release(broker->store, chunks->items[i].blob);
        broker->memory -= chunks->items[i].bytes.len;
        buf_free(&chunks->items[i].bytes);
    }
    free(chunks->items);
    free(chunks);
}

void large_store(struct broker *broker, const struct message *message)
{
    struct chunks *chunks = message->chunks;
    struct large_body *body = large_insert(broker, message->blob, chunks->count);

    chunks_store(broker, chunks);
    for (size_t i = 0; i < chunks->count; i++) {
        body->chunks[i] = chunks->items[i].blob;
        chunks->items[i].blob = 0;
    }
    if (message->headers.durable)
        journal_large(broker, body);
}

struct download *download_open(struct broker *broker, struct message *message, download_chunk *deliver,
                               void *context)
{
    struct download *download = xmalloc(sizeof(*download));

    *download =
        (struct download){.broker = broker,
                          .message = message_ref(message->original != NULL ? message->original : message),
                          .moved = true,
                          .deliver = deliver,
                          .context = context};
    list_append(&broker->downloads, &download->link);
    upkeep_watch_blocks(broker);
    return download;
}

static void download_free(struct download *download)
{
    message_unref(&download->message);
    list_remove(&download->link);
    list_remove(&download->due_link);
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

static bool download_ended(const struct download *download)
{
    return download->next * CHUNK_BYTES >= download->message->large_bytes;
}

static void hand_chunk(struct download *download, struct str chunk)
{
    download->next++;
    download->moved = true;
    download->deliver(download->context, chunk, download_ended(download), NULL);
}

static void chunk_read(void *context, const struct str *blobs, const struct error *error)
{
    struct download *download = context;

    download->reading = false;
    if (download->message == NULL) {
        download_free(download);
    } else if (blobs == NULL) {
        report_damage(download->broker, download->message->blob, error);
        download->deliver(download->context, STR(""), true, error);
    } else {
        hand_chunk(download, blobs[0]);
    }
}

void download_next(struct download *download)
{
    struct broker *broker = download->broker;

    if (download->reading || list_linked(&download->due_link) || download_ended(download))
        return;
    if (download->message->chunks != NULL && download->next >= download->message->chunks->dropped) {
        list_append(&broker->due_downloads, &download->due_link);
        return;
    }

    const struct large_body *body = idmap_get(&broker->large_bodies, download->message->blob);

    ASSERT(body != NULL && download->next < body->count);
    download->reading = true;
    store_read(broker->store, &body->chunks[download->next], 1, chunk_read, download);
}

void downloads_run(struct broker *broker)
{
    struct list due;

    list_init(&due);
    list_splice(&due, &broker->due_downloads);
    for (struct download *download; (download = list_pop(&due, struct download, due_link)) != NULL;) {
        /* The callback may end the last other reference while it still uses the chunk. */
        struct message *message = message_ref(download->message);
        size_t next = download->next;

        if (next >= message->chunks->dropped)
            hand_chunk(download, buf_str(&message->chunks->items[next].bytes));
        else
            download_next(download);
        /* It may wait long for its outcome now. */
        if (next + 1 == message->chunks->count)
            chunks_drop_stored(broker, message->chunks);
        message_unref(&message);
    }
}

void downloads_drop_idle(struct broker *broker)
{
    list_each (download, &broker->downloads, struct download, link) {
        if (!download->moved && download->message != NULL && download->message->chunks != NULL)
            chunks_drop_stored(broker, download->message->chunks);
        download->moved = false;
    }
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
