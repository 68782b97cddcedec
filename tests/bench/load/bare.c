/* The dialect of the relay. */
#include "load.h"
#include "relay.h"

#include <sys/socket.h>

static void open_link(struct link *link)
{
    struct relay_greeting greeting = {link->role == ROLE_PRODUCER, (uint64_t)link->plan->durable,
                                      (uint64_t)link->plan->size};

    buf_put(&link->out, &greeting, sizeof(greeting));
}

static void send_message(struct link *link, const struct outgoing *message)
{
    buf_put_str(&link->out, message->body);
}

static void close_link(struct link *link)
{
    link->out.len = link->written = 0;
    shutdown(link->channel.fd, SHUT_WR);
}

static size_t input(struct link *link, struct str bytes)
{
    bool is_message = link->ready && link->role == ROLE_CONSUMER;
    uint64_t count;
    size_t size = is_message ? (size_t)link->plan->size : sizeof(count);

    if (bytes.len < size)
        return 0;
    if (is_message) {
        link_delivered(link, str_make(bytes.ptr, size));
        buf_put_u8(&link->out, 0);
        return size;
    }
    memcpy(&count, bytes.ptr, size);
    if (count > 0)
        link_confirmed(link, 0, count - 1);
    link_ready(link);
    return size;
}

const struct dialect bare_dialect = {"bare", open_link, input, send_message, NULL, close_link};
