#include "base/pool.h"
#include "broker/internal.h"

_Static_assert(sizeof(struct entry) <= 88, "an entry must fit a 96-byte allocation");

static void blob_retain(struct broker *broker, uint64_t blob)
{
    bool known = blob == 0 || store_retain(broker->store, blob);

    ASSERT(known);
}

static void blob_release(struct broker *broker, uint64_t blob)
{
    if (blob != 0 && store_release(broker->store, blob) && broker->large_bodies.count > 0)
        large_forget(broker, blob);
}

void message_owner_release(struct message_owner *owner, struct message *message)
{
    struct broker *broker = CONTAINER_OF(owner, struct broker, message_owner);

    broker->memory -= message->memory;
    chunks_free(broker, message->chunks);
    blob_release(broker, message->blob);
    blob_release(broker, message->note);
}

void message_adopt(struct broker *broker, struct message *message)
{
    for (; message != NULL && message->owner == NULL; message = message->original) {
        message->owner = &broker->message_owner;
        broker->memory += message->memory;
    }
}

uint64_t message_store(struct broker *broker, struct message *message)
{
    struct message *original = message->original != NULL ? message->original : message;
    struct buf *head = &broker->blob_head;

    message_adopt(broker, message);
    if (original->blob == 0) {
        head->len = 0;
        message_encode_head(head, original);
        original->blob = store_put(broker->store, (struct str[]){buf_str(head), original->encoded}, 2);
        if (original->large_bytes > 0)
            large_store(broker, original);
    }
    if (message != original && message->note == 0) {
        head->len = 0;
        message_encode_note(head, message);
        message->note = store_put(broker->store, (struct str[]){buf_str(head)}, 1);
    }
    return original->blob;
}

struct entry *entry_create(struct broker *broker)
{
    struct entry *entry = pool_alloc(sizeof(*entry));

    *entry = (struct entry){.place = PLACE_PENDING};
    broker->entries++;
    return entry;
}

void entry_forget(struct broker *broker, struct entry *entry)
{
    message_unref(&entry->message);
    broker->entries--;
    pool_free(entry, sizeof(*entry));
}

void entry_release_blobs(struct broker *broker, const struct entry *entry)
{
    /* Replay takes no references until it has ended. */
    if (broker->offline)
        return;
    blob_release(broker, entry->blob);
    blob_release(broker, entry->note);
}

void entry_free(struct broker *broker, struct entry *entry)
{
    entry_release_blobs(broker, entry);
    entry_forget(broker, entry);
}

void entry_store(struct broker *broker, struct entry *entry)
{
    if (entry->blob != 0)
        return;
    entry->blob = message_store(broker, entry->message);
    entry->note = entry->message->note;
    blob_retain(broker, entry->blob);
    blob_retain(broker, entry->note);
}

void entry_set_message(struct broker *broker, struct entry *entry, struct message *message)
{
    message_adopt(broker, message);
    message_unref(&entry->message);
    entry->message = message;
    if (entry->blob == 0)
        return;
    message_store(broker, message);
    blob_retain(broker, message->note);
    blob_release(broker, entry->note);
    entry->note = message->note;
}

void entry_evict(struct broker *broker, struct entry *entry)
{
    if (entry->on_probation)
        return;
    entry_store(broker, entry);
    message_unref(&entry->message);
}

bool entry_load(struct broker *broker, struct entry *entry, struct str blob, struct str note)
{
    struct message *original = message_decode(blob);

    /* A repair may have dropped the record that lists a large body's chunks. */
    if (original != NULL && original->large_bytes > 0 &&
        idmap_get(&broker->large_bodies, entry->blob) == NULL)
        message_unref(&original);

    struct message *message = original;

    if (original != NULL && entry->note != 0) {
        message = message_decode_note(original, note);
        message_unref(&original);
    }
    if (message == NULL)
        return false;
    message_adopt(broker, message);
    (message->original != NULL ? message->original : message)->blob = entry->blob;
    message->note = entry->note;
    blob_retain(broker, entry->blob);
    blob_retain(broker, entry->note);
    entry->message = message;
    return true;
}
