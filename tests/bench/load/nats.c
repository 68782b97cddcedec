/* NATS JetStream. The queues are push consumers of one stream, which is in files for durable messages and
 * otherwise in memory. A producer's answers come to confirm.INDEX.NUMBER, and deliveries to to.QUEUE. */
#include "load.h"

#include <inttypes.h>

#define WORDS_MAX 6
#define LINE_END STR("\r\n")

/* The server speaks first. */
static void open_link(struct link *link)
{
    (void)link;
}

static void put_payload(struct buf *out, struct str payload)
{
    buf_put_u8(out, ' ');
    buf_put_decimal(out, (int64_t)payload.len);
    buf_put_str(out, LINE_END);
    buf_put_str(out, payload);
    buf_put_str(out, LINE_END);
}

static void send_message(struct link *link, const struct outgoing *message)
{
    struct buf *out = &link->out;

    buf_put_str(out, STR("PUB "));
    buf_put_str(out, message->address);
    buf_put_str(out, STR(" confirm."));
    buf_put_decimal(out, link->index);
    buf_put_u8(out, '.');
    buf_put_decimal(out, (int64_t)link->sent);
    put_payload(out, message->body);
}

static void close_link(struct link *link)
{
    buf_put_str(&link->out, STR("PING\r\n"));
}

/* Takes over `subject` and `json`. */
static void request(struct link *link, char *subject, char *json)
{
    buf_printf(&link->out, "PUB $JS.API.%s answer", subject);
    put_payload(&link->out, str_from(json));
    free(subject);
    free(json);
}

/* One request after another, since the server runs them side by side. */
static void declare_next(struct link *link)
{
    const struct plan *plan = link->plan;
    const char *name = plan->name;
    int64_t index = (int64_t)link->used++ - 1;

    if (index == (link->role == ROLE_REMOVER ? 0 : plan->queues + plan_has_side(plan))) {
        link_ready(link);
    } else if (link->role == ROLE_REMOVER) {
        request(link, xasprintf("STREAM.DELETE.%s", name), NULL);
    } else if (index < 0) {
        request(link, xasprintf("STREAM.CREATE.%s", name),
                xasprintf("{\"name\": \"%s\", \"subjects\": [\"%s\", \"%s.*\", \"%s-side.*\"], "
                          "\"max_consumers\": 10000, \"retention\": \"%s\", \"storage\": \"%s\"}",
                          name, name, name, name, plan->fan_out ? "interest" : "workqueue",
                          plan->durable ? "file" : "memory"));
    } else {
        const char *queue = link_queue(link, index).ptr;

        request(link, xasprintf("CONSUMER.DURABLE.CREATE.%s.c%" PRId64, name, index),
                xasprintf("{\"stream_name\": \"%s\", \"config\": {\"durable_name\": \"c%" PRId64 "\", "
                          "\"deliver_subject\": \"to.%s\", \"filter_subject\": \"%s\", "
                          "\"ack_policy\": \"explicit\", \"max_ack_pending\": %" PRId64 "}}",
                          name, index, queue, plan->fan_out ? "" : queue, plan->prefetch));
    }
}

static void on_info(struct link *link)
{
    struct buf *out = &link->out;

    buf_put_str(out, STR("CONNECT {\"verbose\": false}\r\n"));
    if (link->role == ROLE_PRODUCER) {
        buf_printf(out, "SUB confirm.%" PRId64 ".* 1\r\nPING\r\n", link->index);
    } else if (link->role == ROLE_CONSUMER) {
        buf_printf(out, "SUB to.%.*s 1\r\nPING\r\n", STR_ARG(link_queue(link, link->index)));
    } else {
        buf_put_str(out, STR("SUB answer 1\r\n"));
        declare_next(link);
    }
}

static void on_answer(struct link *link, struct str subject, struct str json)
{
    const char *dot = memrchr(subject.ptr, '.', subject.len);
    int64_t number;

    if (memmem(json.ptr, json.len, "\"error\"", sizeof("\"error\"") - 1) != NULL)
        die("NATS: %.*s", STR_ARG(json));
    if (dot != NULL && str_to_int(str_skip(subject, (size_t)(dot + 1 - subject.ptr)), &number))
        link_confirmed(link, (uint64_t)number, (uint64_t)number);
    else
        declare_next(link);
}

/* MSG SUBJECT SUBSCRIPTION [REPLY] SIZE. Returns what the payload takes, or 0 if it is incomplete. */
static size_t on_message(struct link *link, struct str line, struct str rest)
{
    struct str words[WORDS_MAX];
    size_t count = 0;
    int64_t size;

    while (count < WORDS_MAX - 1 && str_cut(line, STR(" "), &words[count], &line))
        count++;
    if (count < 3 || !str_to_int(words[count], &size))
        die("NATS: a message is malformed");
    if (rest.len < (size_t)size + LINE_END.len)
        return 0;
    struct str payload = str_make(rest.ptr, (size_t)size);

    if (link->role == ROLE_CONSUMER) {
        bool failed = link_delivered(link, payload).failed;

        buf_put_str(&link->out, STR("PUB "));
        buf_put_str(&link->out, words[3]);
        put_payload(&link->out, failed ? STR("-NAK") : STR(""));
    } else {
        on_answer(link, words[1], payload);
    }
    return payload.len + LINE_END.len;
}

static size_t input(struct link *link, struct str bytes)
{
    struct str line;
    struct str rest;
    size_t payload = 0;

    if (!str_cut(bytes, LINE_END, &line, &rest))
        return 0;
    if (str_starts(line, STR("MSG "))) {
        if ((payload = on_message(link, line, rest)) == 0)
            return 0;
    } else if (str_starts(line, STR("INFO "))) {
        if (link->frames_in++ == 0)
            on_info(link);
    } else if (str_is(line, "PING")) {
        buf_put_str(&link->out, STR("PONG\r\n"));
    } else if (str_is(line, "PONG")) {
        (link->ready ? link_closed : link_ready)(link);
    } else {
        die("NATS: %.*s", STR_ARG(line));
    }
    return line.len + LINE_END.len + payload;
}

const struct dialect nats_dialect = {"nats", open_link, input, send_message, NULL, close_link};
