/* Sending, and recognising what was sent. A body follows from its message's number. */
#include "sim.h"

#include "base/reader.h"
#include "broker/send.h"

static void put_body(struct buf *body, size_t number, size_t size)
{
    struct random random = {number};

    while (body->len < size)
        buf_put_u64(body, random_next(&random));
    body->len = size;
}

/* The encoded bytes start with the number. They are no valid content, which the broker must not mind. */
static void put_encoded(struct buf *encoded, size_t number, const struct sent *sent)
{
    buf_put_u64(encoded, number);
    if (!sent->large)
        put_body(encoded, number, sent->size + sizeof(uint64_t));
}

static struct upload *upload(struct sim *sim, struct str address, size_t number, size_t size)
{
    struct error error;
    struct buf body = {0};
    struct upload *upload = upload_open(sim->session, address, false, &error);

    put_body(&body, number, size);
    for (size_t at = 0, count; upload != NULL && at < size; at += count) {
        count = 1 + sim_below(sim, size - at);
        if (!upload_write(upload, str_make(body.data + at, count), &error))
            upload_abort(&upload);
    }
    buf_free(&body);
    return upload;
}

static struct str address_of(const struct sent *sent)
{
    return sent->queue_count > 1 ? STR("news") : str_from(queue_names[sent->first_queue]);
}

static enum send_result submit(struct sim *sim, struct send *send, size_t number, const struct sent *sent)
{
    struct buf encoded = {0};
    struct error error;
    bool wait = false;

    send->headers.address = address_of(sent);
    if (sent->large && (send->upload = upload(sim, send->headers.address, number, sent->size)) == NULL)
        return SEND_REFUSED;
    put_encoded(&encoded, number, sent);
    send->encoded = buf_str(&encoded);
    if (sent->has_duplicate_id)
        send->duplicate_id = str_make(encoded.data, sizeof(uint64_t));
    enum send_result result = session_send(sim->session, send, &wait, &error);

    buf_free(&encoded);
    if (result == SEND_REFUSED && error.code != ERROR_FULL)
        sim_fail(sim, "a send was refused: %s", error.text);
    return result;
}

static struct sent choose_message(struct sim *sim, bool transacted)
{
    struct sent sent = {.first_thing = sim->model.thing_count, .queue_count = 1};

    sent.first_queue = (int)sim_below(sim, QUEUE_EXTRA + 1);
    if (sent.first_queue == QUEUE_EXTRA &&
        (transacted || sim_thing(sim, sim->extra_queue)->now.place != PLACE_HOME))
        sent.first_queue = QUEUE_WORK;
    if (sent.first_queue == QUEUE_NEWS_A || sent.first_queue == QUEUE_NEWS_B) {
        sent.first_queue = QUEUE_NEWS_A;
        sent.queue_count = 2;
    }
    sent.large = sim_one_in(sim, 400);
    sent.size =
        sent.large ? 1 + sim_below(sim, 600 * KIB) : sim_below(sim, sim_one_in(sim, 40) ? 20000 : 600);
    return sent;
}

void produce(struct sim *sim, struct transaction *transaction, struct steps *steps)
{
    const struct runtime *runtime = &sim->fake.runtime;
    struct sent sent = choose_message(sim, transaction != NULL);
    size_t number = sim->sent_count + 1;
    int64_t ttl_ms =
        sent.first_queue != QUEUE_EXTRA && sim_one_in(sim, 8) ? 1 + (int64_t)sim_below(sim, 5000) : 0;
    int64_t wait_ms = sim_one_in(sim, 12) ? 1 + (int64_t)sim_below(sim, 3000) : 0;
    struct send send = {.transaction = transaction,
                        .deliver_at_ms = wait_ms > 0 ? runtime->wall_ms + wait_ms : 0};

    send.headers.durable = !sim_one_in(sim, 6);
    send.headers.priority = sim_one_in(sim, 4) ? (uint8_t)sim_below(sim, PRIORITY_COUNT) : PRIORITY_DEFAULT;
    send.headers.expires_ms = ttl_ms > 0 ? runtime->wall_ms + ttl_ms : 0;
    if (sim_one_in(sim, 10))
        send.headers.group = sim_one_in(sim, 2) ? STR("left") : STR("right");
    sent.has_duplicate_id =
        send.headers.durable && !sent.large && sent.first_queue != QUEUE_EXTRA && sim_one_in(sim, 10);
    if (session_room(sim->session, address_of(&sent)) != ROOM_FREE) {
        sim_count(sim, COUNT_BLOCKED_SENDS);
        return;
    }
    enum send_result result = submit(sim, &send, number, &sent);

    if (result == SEND_REFUSED)
        return;
    if (result != SEND_ROUTED)
        sim_fail(sim, "message %zu was not routed", number);
    sim->sent = array_grow(sim->sent, &sim->sent_capacity, number + 1, sizeof(sent));
    sim->sent[++sim->sent_count] = sent;
    sim_count(sim, COUNT_SENDS);
    sim->campaign->counts[COUNT_LARGE] += sent.large;
    /* A time of day was asked for, so a step of the wall clock may bring it nearer at once. */
    struct moment due = {.leaping_ms = wait_ms > 0 ? sim->model.now.leaping_ms + wait_ms : 0};

    for (int i = 0; i < sent.queue_count; i++) {
        size_t thing = model_add(
            &sim->model, (struct thing){.durable = send.headers.durable,
                                        .expires_ms = ttl_ms > 0 ? sim->model.now.leaping_ms + ttl_ms : 0,
                                        .message = number,
                                        .queue = sent.first_queue + i});

        sim_trace(sim, "send #%zu: message %zu to %s, durable %d, large %d, ttl %d, wait %d, transacted %d",
                  thing, number, queue_names[sent.first_queue + i], send.headers.durable, sent.large,
                  (int)ttl_ms, (int)wait_ms, transaction != NULL);
        if (transaction != NULL)
            steps_add(steps, (struct step){.thing = thing, .send = true, .due = due});
        else
            model_change(&sim->model, thing, (struct state){.place = PLACE_HOME, .due = due});
    }
    sim_claim(sim);
}

void produce_duplicate(struct sim *sim)
{
    for (size_t number = sim->sent_count > 0 ? 1 + sim_below(sim, sim->sent_count) : 0; number > 0;
         number--) {
        const struct sent *sent = &sim->sent[number];
        struct send send = {.headers.durable = true};

        if (!sent->has_duplicate_id || sim_thing(sim, sent->first_thing)->now.place == PLACE_UNBORN)
            continue;
        sim_trace(sim, "send message %zu again", number);
        enum send_result result = submit(sim, &send, number, sent);

        if (result != SEND_DUPLICATE && result != SEND_REFUSED)
            sim_fail(sim, "message %zu was taken a second time", number);
        sim->campaign->counts[COUNT_DUPLICATES] += result == SEND_DUPLICATE;
        sim_claim(sim);
        return;
    }
}

static int origin_of(struct sim *sim, struct message *message, size_t number)
{
    const struct value *origin = message_property(message, STR(PROPERTY_ORIG_QUEUE));

    for (int queue = 0; origin != NULL && queue < QUEUE_DEAD; queue++) {
        if (str_is(origin->bytes, queue_names[queue]))
            return queue;
    }
    sim_fail(sim, "message %zu has lost its origin", number);
}

size_t identify(struct sim *sim, struct message *message, int queue)
{
    struct reader reader = reader_make(message->encoded);
    size_t number = read_u64(&reader);
    struct buf expected = {0};

    if (number == 0 || number > sim->sent_count)
        sim_fail(sim, "%s holds a message that was never sent", queue_names[queue]);
    const struct sent *sent = &sim->sent[number];
    int home = queue < QUEUE_DEAD ? queue : origin_of(sim, message, number);

    put_encoded(&expected, number, sent);
    if (!str_eq(message->encoded, buf_str(&expected)) ||
        message->large_bytes != (sent->large ? sent->size : 0))
        sim_fail(sim, "message %zu has changed", number);
    if (home < sent->first_queue || home >= sent->first_queue + sent->queue_count)
        sim_fail(sim, "message %zu was never sent to %s", number, queue_names[home]);
    buf_free(&expected);
    return sent->first_thing + (size_t)(home - sent->first_queue);
}

static void end_reading(struct reader_of_large *reader)
{
    if (reader->download != NULL)
        download_close(&reader->download);
    buf_free(&reader->bytes);
}

static void on_chunk(void *context, struct str chunk, bool last, const struct error *error)
{
    struct reader_of_large *reader = context;
    struct sim *sim = reader->sim;
    struct buf expected = {0};

    if (error != NULL) {
        if (!sim_doomed(sim))
            sim_fail(sim, "large message %zu cannot be read: %s", reader->message, error->text);
        return;
    }
    buf_put_str(&reader->bytes, chunk);
    if (!last) {
        download_next(reader->download);
        return;
    }
    put_body(&expected, reader->message, sim->sent[reader->message].size);
    if (!str_eq(buf_str(&reader->bytes), buf_str(&expected)))
        sim_fail(sim, "large message %zu has changed", reader->message);
    buf_free(&expected);
    end_reading(reader);
}

void read_large(struct sim *sim, struct message *message, size_t number)
{
    struct reader_of_large *reader = &sim->readers[sim_below(sim, DOWNLOADS)];

    if (reader->download != NULL)
        return;
    reader->sim = sim;
    reader->message = number;
    reader->download = download_open(sim->broker, message, on_chunk, reader);
    download_next(reader->download);
}

void stop_reading_large(struct sim *sim)
{
    for (size_t i = 0; i < DOWNLOADS; i++)
        end_reading(&sim->readers[i]);
}
