/* STOMP 1.2, with Artemis's headers. */
#include "load.h"
#include "protocol/stomp/frame.h"

static void put_number(struct buf *out, struct str name, int64_t value)
{
    buf_put_str(out, name);
    buf_put_decimal(out, value);
    buf_put_u8(out, '\n');
}

static void open_link(struct link *link)
{
    buf_put_str(&link->out, STR("CONNECT\naccept-version:1.2\nhost:localhost\n\n\0"));
}

static void send_message(struct link *link, const struct outgoing *message)
{
    struct buf *out = &link->out;

    buf_put_str(out, STR("SEND\ndestination-type:ANYCAST\ndestination:"));
    buf_put_str(out, message->address);
    buf_put_str(out, link->plan->durable ? STR("\npersistent:true\n") : STR("\n"));
    put_number(out, STR("receipt:"), (int64_t)link->sent);
    put_number(out, STR("content-length:"), (int64_t)message->body.len);
    buf_put_u8(out, '\n');
    buf_put_str(out, message->body);
    buf_put_u8(out, 0);
}

static void close_link(struct link *link)
{
    buf_put_str(&link->out, STR("DISCONNECT\nreceipt:closed\n\n\0"));
}

static void on_connected(struct link *link)
{
    struct buf *out = &link->out;

    if (link->role != ROLE_CONSUMER) {
        link_ready(link);
        return;
    }
    buf_printf(out, "SUBSCRIBE\nid:0\ndestination:%.*s\n", STR_ARG(link_queue(link, link->index)));
    put_number(out, STR("consumer-window-size:"), link->plan->prefetch * link->plan->size);
    buf_put_str(out, STR("subscription-type:ANYCAST\nack:client-individual\nreceipt:ready\n\n\0"));
}

static void on_receipt(struct link *link, struct str id)
{
    int64_t number;

    if (str_to_int(id, &number))
        link_confirmed(link, (uint64_t)number, (uint64_t)number);
    else if (str_is(id, "ready"))
        link_ready(link);
    else
        link_closed(link);
}

static void on_message(struct link *link, struct str id, struct str body)
{
    buf_put_str(&link->out, link_delivered(link, body).failed ? STR("NACK\nid:") : STR("ACK\nid:"));
    buf_put_str(&link->out, id);
    buf_put_str(&link->out, STR("\n\n\0"));
}

static size_t input(struct link *link, struct str bytes)
{
    static struct stomp_frame frame;
    struct error error;
    size_t scanned = 0;
    size_t head = 0;
    int64_t length = 0;

    if (bytes.ptr[0] == '\n')
        return 1;
    if (!stomp_head_find(bytes, &scanned, &head, &error) ||
        (head > 0 && (!stomp_head_parse(&frame, str_make(bytes.ptr, head), STOMP_1_0, &error) ||
                      !stomp_header_int(&frame, STR("content-length"), 0, &length, &error))))
        die("%s", error.text);
    if (head == 0 || bytes.len <= head + (size_t)length)
        return 0;
    if (str_is(frame.command, "MESSAGE"))
        on_message(link, stomp_header(&frame, STR("ack")), str_make(bytes.ptr + head, (size_t)length));
    else if (str_is(frame.command, "RECEIPT"))
        on_receipt(link, stomp_header(&frame, STR("receipt-id")));
    else if (str_is(frame.command, "CONNECTED"))
        on_connected(link);
    else
        die("STOMP: %.*s", STR_ARG(stomp_header(&frame, STR("message"))));
    return head + (size_t)length + 1;
}

const struct dialect stomp_dialect = {"stomp", open_link, input, send_message, NULL, close_link};
