/* The upgrade request and the frames after it. */
#include "target.h"

#include "server/protocols.h"
#include "server/websocket.h"

#define CLOSE_FRAME 0x88

struct transcript {
    struct buf payload;
    struct buf output;
    bool closed;
};

static void on_payload(void *context, struct str bytes)
{
    buf_put_str(context, bytes);
}

static struct transcript receive(struct str bytes, size_t piece_size)
{
    static const struct str origins[] = {STR_INIT("https://shop.example"), STR_INIT("http://[::2]:8")};
    struct transcript transcript = {0};
    struct websocket *websocket = websocket_open(on_payload, &transcript.payload);

    for (; bytes.len > 0 && !websocket_closed(websocket); bytes = str_skip(bytes, piece_size)) {
        struct str piece = exact_copy(str_make(bytes.ptr, MIN(piece_size, bytes.len)));

        websocket_receive(websocket, piece, PROTOCOL_AMQP | PROTOCOL_STOMP,
                          (struct names){origins, COUNT_OF(origins)});
        str_free(&piece);
    }
    transcript.closed = websocket_closed(websocket);
    if (transcript.payload.len > 0 && !transcript.closed) {
        websocket_send(websocket, protocols_find_websocket(STR("amqp")), buf_str(&transcript.payload));
        websocket_send_close(websocket);
    }
    buf_put_str(&transcript.output, buf_str(websocket_output(websocket)));
    websocket_free(&websocket);
    return transcript;
}

/* The size of the pieces, and what a browser sends. Where it is cut must not matter. */
void fuzz_websocket(struct str input)
{
    struct reader reader = reader_make(input);
    size_t piece_size = 1 + read_u8(&reader);
    struct str bytes = read_rest(&reader);

    if (bytes.len == 0 || upgrade_detect(bytes) != DETECT_YES)
        return;
    struct transcript whole = receive(bytes, bytes.len);
    struct transcript cut = receive(bytes, piece_size);

    /* How early wslay finds fault with an unfinished close frame depends on the cuts. */
    ASSERT(whole.closed == cut.closed || memchr(bytes.ptr, CLOSE_FRAME, bytes.len) != NULL);
    bool open = !whole.closed && !cut.closed;

    /* Of a text that turns bad, the pieces before the bad one have already passed. */
    ASSERT(str_starts(buf_str(&cut.payload), buf_str(&whole.payload)));
    ASSERT(!open || cut.payload.len == whole.payload.len);
    /* A ping needs no answer if the end has already arrived. */
    ASSERT(!open || str_eq(buf_str(&whole.output), buf_str(&cut.output)));
    buf_free(&whole.payload);
    buf_free(&whole.output);
    buf_free(&cut.payload);
    buf_free(&cut.output);
}
