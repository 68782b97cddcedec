/* Linked into a copy of the broker, this writes what real clients say, what they are told and what is stored
 * as seeds, into the folders of the targets below $REPRISE_SEEDS. */
#include "broker/send.h"
#include "dialect.h"
#include "protocol/driver.h"
#include "script.h"
#include "target.h"
#include "wire/wire.h"

#include <stdio.h>
#include <unistd.h>

#define SEED_BYTES_MAX (8 * KIB)

/* A conversation lasts while any of its peers is connected, or until it is too long for a newcomer. */
struct recording {
    struct buf script;
    struct connection *peers[PEER_COUNT];
    unsigned current;
    bool full;
};

static struct recording recordings[DIALECT_COUNT];
static struct buf told; /* the first native peer */
static struct buf journal;

static void save(const char *target, struct str seed)
{
    static unsigned count;
    char *path = xasprintf("%s/%s/%d-%u", getenv("REPRISE_SEEDS"), target, (int)getpid(), count++);
    FILE *file = fopen(path, "wbe");

    ASSERT(file != NULL && fwrite(seed.ptr, 1, seed.len, file) == seed.len && fclose(file) == 0);
    free(path);
}

static void finish(struct recording *recording)
{
    save(dialects[recording - recordings].name, buf_str(&recording->script));
    buf_free(&recording->script);
    *recording = (struct recording){0};
    if (recording == recordings)
        buf_free(&told);
}

/* Makes the connection the current peer of its recording, if it has one. */
static struct recording *find(const struct connection *connection)
{
    for (struct recording *each = recordings; each < recordings + DIALECT_COUNT; each++) {
        for (unsigned i = 0; i < PEER_COUNT; i++) {
            if (each->peers[i] != connection)
                continue;
            if (!each->full)
                script_put_step(&each->script, STEP_PEER + i);
            each->current = i;
            return each;
        }
    }
    return NULL;
}

WRAP(struct connection *, connection_open, struct driver *driver, const struct protocol *protocol,
     const struct client_info *info, int64_t login_due_ms, void *owner)
{
    struct connection *connection = REAL(connection_open)(driver, protocol, info, login_due_ms, owner);
    struct recording *recording = recordings;
    size_t place = 0;

    while (strcmp(dialects[recording - recordings].protocol, protocol->name) != 0)
        recording++;
    while (place < PEER_COUNT && recording->peers[place] != NULL)
        place++;
    if (place == PEER_COUNT || recording->script.len > SEED_BYTES_MAX / 2 || recording->full) {
        finish(recording);
        place = 0;
    }
    return recording->peers[place] = connection;
}

static void note_calls(struct str bytes)
{
    for (size_t size; bytes.len > 4 && told.len < SEED_BYTES_MAX; bytes = str_skip(bytes, size)) {
        size = dialect_frame_size(dialects, bytes);
        if (told.len > 1)
            script_put_step(&told, (uint8_t)bytes.ptr[4]);
    }
}

WRAP(void, connection_receive, struct connection *connection, struct str bytes)
{
    struct recording *recording = find(connection);

    if (recording != NULL && !(recording->full |= recording->script.len + bytes.len > SEED_BYTES_MAX))
        buf_put_str(&recording->script, bytes);
    if (connection == recordings[0].peers[0])
        note_calls(bytes);
    REAL(connection_receive)(connection, bytes);
}

WRAP(void, connection_sent, struct connection *connection, size_t count)
{
    if (connection == recordings[0].peers[0] && told.len + count < SEED_BYTES_MAX) {
        if (told.len == 0)
            buf_put_str(&told, STR("tcp://broker:1\n"));
        buf_put(&told, connection_sendable(connection).ptr, count);
    }
    REAL(connection_sent)(connection, count);
}

WRAP(void, connection_close, struct connection **connection)
{
    static struct connection *const nobody[PEER_COUNT];
    struct recording *recording = *connection != NULL ? find(*connection) : NULL;

    if (recording == recordings && recording->current == 0 && told.len > 0) {
        save("client", buf_str(&told));
        buf_free(&told);
    }
    if (recording != NULL) {
        script_put_step(&recording->script, STEP_DROP);
        recording->peers[recording->current] = NULL;
    }
    if (recording != NULL && memcmp(recording->peers, nobody, sizeof(nobody)) == 0)
        finish(recording);
    REAL(connection_close)(connection);
}

WRAP(enum send_result, session_send, struct session *session, const struct send *send, bool *wait_r,
     struct error *error)
{
    static unsigned count;
    struct buf seed = {0};

    if (send->encoded.len < SEED_BYTES_MAX && count++ < 300) {
        buf_put_u8(&seed, (uint8_t)send->format);
        buf_put_str(&seed, send->encoded);
        save("convert", buf_str(&seed));
        buf_free(&seed);
    }
    return REAL(session_send)(session, send, wait_r, error);
}

static void note_stored(enum journal_step step, const struct str *parts, size_t count)
{
    if (journal.len >= SEED_BYTES_MAX)
        return;
    script_put_step(&journal, step);
    for (size_t i = 0; i < count; i++)
        buf_put(&journal, parts[i].ptr, MIN(parts[i].len, KIB));
}

WRAP(void, store_log, struct store *store, struct str event)
{
    note_stored(JOURNAL_EVENT, &event, 1);
    REAL(store_log)(store, event);
}

WRAP(uint64_t, store_put, struct store *store, const struct str *parts, size_t count)
{
    note_stored(JOURNAL_BLOB, parts, count);
    return REAL(store_put)(store, parts, count);
}

WRAP(void, store_stop, struct store *store)
{
    if (journal.len > 0)
        save("journal", buf_str(&journal));
    buf_free(&journal);
    REAL(store_stop)(store);
}
