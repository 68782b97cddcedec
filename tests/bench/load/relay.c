/* relay PORT FILE: the floor under a broker. It passes one producer's bytes to one consumer, and syncs them
 * before it confirms if they are durable. It parses nothing, keeps nothing, and could recover nothing. */
#include "relay.h"

#include "base/buf.h"
#include "net/socket.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define BLOCK (4 * KIB)
#define FILE_BYTES (64 * MIB)
#define READ_BYTES (256 * KIB)
#define BATCH_BYTES_MAX (2 * MIB)
/* Up to this size, handing a batch to another thread costs more than waiting for it. */
#define SMALL_BATCH_BYTES (32 * KIB)

struct relay {
    int file;
    size_t offset;
    int producer;
    int consumer;
    struct relay_greeting plan;
    uint64_t received; /* bytes, like the next two */
    uint64_t sealed;
    uint64_t confirmed;
    struct buf open;  /* read, and not yet on its way to the file */
    size_t forwarded; /* of `open` */
    struct buf batch;
    bool syncing;
    int orders[2]; /* to the thread that syncs, and back */
};

static void must(bool done, const char *what)
{
    if (!done)
        err(EXIT_FAILURE, "%s", what);
}

static void sync_batch(struct relay *relay)
{
    size_t size = (relay->batch.len + BLOCK - 1) / BLOCK * BLOCK;

    if (relay->offset + size > FILE_BYTES)
        relay->offset = 0;
    must(pwrite(relay->file, relay->batch.data, size, (off_t)relay->offset) == (ssize_t)size, "write");
    must(fdatasync(relay->file) == 0, "sync");
    relay->offset += size;
}

static void *sync_on_order(void *context)
{
    struct relay *relay = context;

    for (char order; read(relay->orders[1], &order, 1) == 1;) {
        sync_batch(relay);
        must(write(relay->orders[1], &order, 1) == 1, "answer");
    }
    return NULL;
}

static void send_count(int fd, uint64_t count)
{
    must(send(fd, &count, sizeof(count), MSG_NOSIGNAL) == sizeof(count), "confirm");
}

static void confirm(struct relay *relay)
{
    if (relay->sealed / relay->plan.size > relay->confirmed / relay->plan.size)
        send_count(relay->producer, relay->sealed / relay->plan.size);
    relay->confirmed = relay->sealed;
    relay->syncing = false;
}

static void seal(struct relay *relay)
{
    struct buf emptied = relay->batch;

    relay->sealed = relay->received;
    if (relay->plan.durable) {
        relay->batch = relay->open;
        relay->open = emptied;
        relay->syncing = relay->batch.len > SMALL_BATCH_BYTES;
    }
    relay->open.len = relay->forwarded = 0;
    if (relay->syncing) {
        must(write(relay->orders[0], "", 1) == 1, "order");
        return;
    }
    if (relay->plan.durable)
        sync_batch(relay);
    confirm(relay);
}

/* False once the producer has gone. */
static bool take(struct relay *relay)
{
    ssize_t count = recv(relay->producer, relay->open.data + relay->open.len, READ_BYTES, 0);

    relay->open.len += (size_t)MAX(count, 0);
    relay->received += (size_t)MAX(count, 0);
    return count > 0 || (count < 0 && errno == EAGAIN);
}

static void forward(struct relay *relay)
{
    struct str rest = str_skip(buf_str(&relay->open), relay->forwarded);
    ssize_t count = rest.len > 0 ? send(relay->consumer, rest.ptr, rest.len, MSG_NOSIGNAL) : 0;

    relay->forwarded += (size_t)MAX(count, 0);
}

/* False once a client has gone. */
static bool turn(struct relay *relay)
{
    bool blocked = relay->forwarded < relay->open.len;
    struct pollfd watched[] = {
        {.fd = relay->producer, .events = blocked || relay->open.len >= BATCH_BYTES_MAX ? 0 : POLLIN},
        {.fd = relay->consumer, .events = POLLIN | (blocked ? POLLOUT : 0)},
        {.fd = relay->orders[0], .events = POLLIN},
    };
    char scrap[BLOCK];

    poll(watched, COUNT_OF(watched), -1);
    if (watched[2].revents != 0 && read(relay->orders[0], scrap, 1) == 1)
        confirm(relay);
    if ((watched[1].revents & POLLIN) && recv(relay->consumer, scrap, sizeof(scrap), 0) <= 0)
        return false;
    if (watched[0].revents != 0 && !take(relay))
        return false;
    forward(relay);
    if (!relay->syncing && relay->open.len > 0 && relay->forwarded == relay->open.len)
        seal(relay);
    return true;
}

/* A connection that says nothing, such as a probe of the port, is passed over. */
static void admit(struct relay *relay, int listener)
{
    struct endpoint peer;
    int fd = socket_wait(listener, POLLIN, INT64_MAX) ? socket_accept(listener, &peer) : -1;

    if (fd < 0)
        return;
    socket_wait(fd, POLLIN, INT64_MAX);
    if (recv(fd, &relay->plan, sizeof(relay->plan), 0) != sizeof(relay->plan) || relay->plan.size == 0) {
        close(fd);
        return;
    }
    *(relay->plan.produces ? &relay->producer : &relay->consumer) = fd;
    send_count(fd, 0);
}

static void serve_run(struct relay *relay, int listener)
{
    relay->producer = relay->consumer = -1;
    relay->received = relay->sealed = relay->confirmed = relay->open.len = relay->forwarded = 0;
    while (relay->producer < 0 || relay->consumer < 0)
        admit(relay, listener);
    while (turn(relay))
        continue;
    close(relay->producer);
    close(relay->consumer);
}

/* Written before, so that a sync changes no metadata; in small writes, so that it writes back no large page.
 */
static int open_zeroed(const char *path)
{
    static const char zeros[BLOCK];
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    must(fd >= 0, path);
    for (size_t offset = 0; offset < FILE_BYTES; offset += BLOCK)
        must(write(fd, zeros, BLOCK) == BLOCK, "write");
    must(fsync(fd) == 0, "sync");
    return fd;
}

int main(int argc, char **argv)
{
    static struct relay relay;
    struct endpoint bound;
    struct error error;
    pthread_t thread;
    int64_t port;

    if (argc != 3 || !str_to_int(str_from(argv[1]), &port))
        errx(EXIT_FAILURE, "usage: relay PORT FILE");
    relay.file = open_zeroed(argv[2]);
    buf_reserve(&relay.open, BATCH_BYTES_MAX + READ_BYTES + BLOCK);
    buf_reserve(&relay.batch, relay.open.capacity);
    must(socketpair(AF_UNIX, SOCK_STREAM, 0, relay.orders) == 0, "socketpair");
    must(pthread_create(&thread, NULL, sync_on_order, &relay) == 0, "thread");
    int listener = socket_listen("127.0.0.1", (int)port, &bound, &error);

    if (listener < 0)
        errx(EXIT_FAILURE, "%s", error.text);
    for (;;)
        serve_run(&relay, listener);
}
