#include "load.h"

#include "base/clock.h"
#include "stamp.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S (1000 * NS_PER_MS)
#define PATIENCE_MS 20000
/* A producer writes after this much, so that the broker works while the rest is made. */
#define BURST_BYTES (256 * KIB)
#define READ_BYTES (256 * KIB)

struct load {
    const struct plan *plan;
    struct link *links; /* the producers come first */
    int64_t link_count;
    int64_t ready;
    int64_t closed;
    int poller;
    struct ssl_ctx_st *tls;
    struct str *queues;
    char *body;
    bool timed;
    bool closing;

    int64_t start_ns;
    int64_t now_ns;
    int64_t heard_ns;
    int64_t retries_ms; /* when the first is due */
    int64_t turn;
    int64_t sent;
    int64_t confirmed;
    int64_t aside;
    int64_t owed; /* deliveries, over the whole run */
    int64_t received;
    int64_t failed;
    struct buf receipts;
    struct buf failures;
    struct samples confirms;
    struct samples deliveries;
};

static int64_t clock_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

/* What dialects call */

struct str link_queue(const struct link *link, int64_t index)
{
    return link->load->queues[index];
}

void link_ready(struct link *link)
{
    link->load->ready += !link->ready;
    link->ready = true;
}

void link_closed(struct link *link)
{
    if (!link->load->closing)
        die("the broker has closed a connection");
    link->load->closed += !link->closed;
    link->closed = true;
}

void link_confirmed(struct link *link, uint64_t first, uint64_t last)
{
    struct load *load = link->load;
    uint64_t window = (uint64_t)load->plan->window;

    if (last >= link->sent)
        die("send %" PRIu64 " was confirmed, but never made", last);
    for (uint64_t number = MAX(first, link->oldest); number <= last; number++) {
        int64_t *sent_ns = &link->sent_ns[number % window];

        if (*sent_ns != 0 && load->timed)
            samples_add(&load->confirms, load->now_ns - *sent_ns);
        load->confirmed += *sent_ns != 0;
        *sent_ns = 0;
    }
    while (link->oldest < link->sent && link->sent_ns[link->oldest % window] == 0)
        link->oldest++;
}

static struct verdict judge_retry(struct load *load, uint64_t number)
{
    const struct plan *plan = load->plan;
    int64_t due_ms = load->retries_ms + (int64_t)number * 1000 / plan->retry_rate;
    unsigned before = tally_add(&load->failures, number);

    if (before > 1)
        die("message %" PRIu64 " was retried twice", number);
    if (before == 1) {
        samples_add(&load->deliveries, clock_ns(CLOCK_REALTIME) - due_ms * NS_PER_MS);
        load->received++;
        return (struct verdict){0};
    }
    if (clock_wall_ms() >= load->retries_ms)
        die("only %" PRId64 " messages had failed when the first was due", load->failed);
    if (++load->failed == plan->count)
        puts("waiting");
    return (struct verdict){.failed = true, .due_ms = due_ms};
}

static void check_receipt(struct link *link, uint64_t number)
{
    struct load *load = link->load;
    const struct plan *plan = load->plan;
    uint64_t queues = (uint64_t)plan->queues;

    if (tally_add(&load->receipts, plan->fan_out ? number * queues + (uint64_t)link->index : number) > 0)
        die("message %" PRIu64 " came twice", number);
    if (plan->attempts > 0 && tally_add(&load->failures, number) != plan->attempts)
        die("message %" PRIu64 " did not have %" PRId64 " attempts", number, plan->attempts);
    if (plan->filter != NULL && plan->keys > 0 && (int64_t)number % plan->keys != plan->key)
        die("message %" PRIu64 " does not match the filter", number);
    if (!plan->fan_out && plan->attempts == 0 && (int64_t)(number % queues) != link->index)
        die("message %" PRIu64 " came from the wrong queue", number);
}

struct verdict link_delivered(struct link *link, struct str body)
{
    struct load *load = link->load;
    const struct plan *plan = load->plan;
    struct stamp stamp;

    if (!body_verify(body, str_make(load->body, (size_t)plan->size), &stamp))
        die("a message of %zu bytes is damaged", body.len);
    /* Left by an earlier run, whose last acknowledgements the broker dropped with the connection. */
    if (stamp.run != (uint64_t)plan->run)
        return (struct verdict){0};
    if (plan->retry_rate > 0)
        return judge_retry(load, stamp.number);
    if (plan->attempts > 0 && link->index < plan->queues) {
        if (tally_add(&load->failures, stamp.number) >= plan->attempts)
            die("message %" PRIu64 " had too many attempts", stamp.number);
        load->failed++;
        return (struct verdict){.failed = true};
    }
    check_receipt(link, stamp.number);
    load->received++;
    if (load->timed)
        samples_add(&load->deliveries, load->now_ns - stamp.sent_ns);
    return (struct verdict){0};
}

/* Sockets */

static void watch(struct link *link, int operation)
{
    struct epoll_event event = {.events = EPOLLIN | (link->congested ? EPOLLOUT : 0), .data.ptr = link};

    if (epoll_ctl(link->load->poller, operation, link->channel.fd, &event) != 0)
        die("cannot watch a socket");
}

static void hang_up(struct link *link)
{
    link_closed(link);
    channel_close(&link->channel);
}

static void flush(struct link *link)
{
    size_t count = 0;

    if (link->out.len == 0 || link->channel.fd < 0)
        return;
    if (channel_write(&link->channel, str_skip(buf_str(&link->out), link->written), &count) >=
        CHANNEL_CLOSED) {
        hang_up(link);
        return;
    }
    link->written += count;
    if (link->written == link->out.len)
        link->written = link->out.len = 0;
    if (link->congested != (link->out.len > 0)) {
        link->congested = !link->congested;
        watch(link, EPOLL_CTL_MOD);
    }
}

static void receive(struct link *link)
{
    size_t count = 0;
    size_t used = 0;
    enum channel_status status =
        channel_read(&link->channel, buf_reserve(&link->in, READ_BYTES), READ_BYTES, &count);

    if (status >= CHANNEL_CLOSED)
        hang_up(link);
    if (status != CHANNEL_OK)
        return;
    link->in.len += count;
    link->load->heard_ns = link->load->now_ns = clock_monotonic_ns();
    while (used < link->in.len &&
           (count = link->dialect->input(link, str_skip(buf_str(&link->in), used))) > 0)
        used += count;
    if (used > 0)
        buf_consume(&link->in, used);
}

static void wait_and_receive(struct load *load, int64_t wait_ns)
{
    struct epoll_event events[64];
    int count = epoll_pwait2(load->poller, events, COUNT_OF(events), &(struct timespec){0, wait_ns}, NULL);

    for (int i = 0; i < count; i++) {
        struct link *link = events[i].data.ptr;

        do {
            receive(link);
        } while (link->channel.fd >= 0 && link->channel.pending);
        flush(link);
    }
    load->now_ns = clock_monotonic_ns();
    if ((load->now_ns - load->heard_ns) / NS_PER_MS > PATIENCE_MS + load->plan->retry_ms)
        die("the broker is silent: %" PRId64 " connections ready, %" PRId64 " sent, %" PRId64
            " confirmed, %" PRId64 " of %" PRId64 " received",
            load->ready, load->sent, load->confirmed, load->received, load->owed);
}

static void add_link(struct load *load, const struct dialect *dialect, enum role role, int64_t index)
{
    struct link *link = &load->links[load->link_count++];
    struct error error;

    *link = (struct link){.load = load, .plan = load->plan, .dialect = dialect, .role = role, .index = index};
    link->allowed = UINT64_MAX;
    if (role == ROLE_PRODUCER)
        link->sent_ns = xcalloc((size_t)load->plan->window, sizeof(*link->sent_ns));
    if (!channel_connect(&link->channel, "127.0.0.1", (int)load->plan->port, load->tls, PATIENCE_MS, &error))
        die("%s", error.text);
    watch(link, EPOLL_CTL_ADD);
    dialect->open(link);
    flush(link);
    load->heard_ns = clock_monotonic_ns();
    wait_and_receive(load, 0);
}

/* Producing */

static int64_t next_due_ns(const struct load *load)
{
    return load->plan->rate > 0 ? load->start_ns + load->sent * NS_PER_S / load->plan->rate : 0;
}

static bool sending(const struct load *load)
{
    const struct plan *plan = load->plan;

    if (plan->producers == 0)
        return false;
    if (plan->transacted && load->sent % plan->window != 0)
        return true;
    if (plan->count > 0)
        return load->sent < plan->count;
    return load->now_ns - load->start_ns < plan->duration_ms * NS_PER_MS;
}

static bool has_room(const struct link *link)
{
    const struct load *load = link->load;

    return sending(load) && !link->congested && link->sent < link->allowed &&
           link->sent - link->oldest < (uint64_t)load->plan->window &&
           load->owed - load->received < load->plan->backlog;
}

static void send_one(struct link *link)
{
    struct load *load = link->load;
    const struct plan *plan = load->plan;
    bool aside = plan->aside_every > 0 && load->sent % plan->aside_every == 0;
    /* On a schedule, latency counts from when the message was due, so that a stall shows in full. */
    int64_t sent_ns = plan->rate > 0 ? next_due_ns(load) : load->now_ns;
    struct outgoing message = {
        .address = plan->fan_out ? str_from(plan->name)
                                 : load->queues[aside ? plan->queues : load->sent % plan->queues],
        .body = str_make(load->body, (size_t)plan->size),
        .key = plan->keys > 0 ? load->sent % plan->keys : -1,
    };

    body_stamp(
        load->body, message.body.len,
        (struct stamp){.run = (uint64_t)plan->run, .number = (uint64_t)load->sent, .sent_ns = sent_ns});
    link->dialect->send(link, &message);
    link->sent_ns[link->sent++ % (uint64_t)plan->window] = sent_ns;
    load->sent++;
    load->aside += aside;
    if (plan->consumers > 0 && !aside)
        load->owed += plan->fan_out ? plan->queues : 1;
    if (plan->transacted && load->sent % plan->window == 0)
        link->dialect->commit(link);
}

/* Returns how long the loop may sleep. */
static int64_t produce(struct load *load)
{
    int64_t wait_ns = 10 * NS_PER_MS;

    for (int64_t i = 0; i < load->plan->producers; i++) {
        struct link *link = &load->links[(load->turn + i) % load->plan->producers];

        while (link->out.len < BURST_BYTES && has_room(link) && load->now_ns >= next_due_ns(load))
            send_one(link);
        if (!link->congested)
            flush(link);
        if (has_room(link))
            wait_ns = MIN(wait_ns, MAX(next_due_ns(load) - clock_monotonic_ns(), 0));
    }
    load->turn++;
    return wait_ns;
}

/* A run */

static void await_ready(struct load *load)
{
    while (load->ready < load->link_count)
        wait_and_receive(load, 10 * NS_PER_MS);
}

static void add_consumers(struct load *load, const struct dialect *receiver)
{
    const struct plan *plan = load->plan;

    for (int64_t i = 0; plan->consumers > 0 && i < plan->queues + (plan->attempts > 0); i++)
        add_link(load, receiver, ROLE_CONSUMER, i);
    await_ready(load);
}

static void measure(struct load *load, const struct dialect *sender, const struct dialect *receiver)
{
    const struct plan *plan = load->plan;

    for (int64_t i = 0; i < plan->producers; i++)
        add_link(load, sender, ROLE_PRODUCER, i);
    /* A drain is under way as soon as it subscribes, whereas producers wait for their consumers. */
    if (plan->producers > 0)
        add_consumers(load, receiver);
    puts("started");
    int64_t cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);

    load->start_ns = load->now_ns = clock_monotonic_ns();
    load->retries_ms = clock_wall_ms() + plan->retry_ms;
    if (plan->producers == 0) {
        load->owed = plan->retry_rate > 0 ? plan->retry_count : plan->count;
        add_consumers(load, receiver);
    }
    while (sending(load) || load->confirmed < load->sent || load->received < load->owed)
        wait_and_receive(load, produce(load));

    cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_ns;
    printf("{\"sent\": %" PRId64 ", \"acknowledged\": %" PRId64 ", \"aside\": %" PRId64
           ", \"seconds\": %.6f, \"client_cpu_seconds\": %.6f, \"confirm_us\": ",
           load->sent, load->received, load->aside, (double)(load->now_ns - load->start_ns) / 1e9,
           (double)cpu_ns / 1e9);
    samples_print(&load->confirms);
    printf(", \"delivery_us\": ");
    samples_print(&load->deliveries);
    puts("}");
}

static void close_links(struct load *load)
{
    load->closing = true;
    load->heard_ns = clock_monotonic_ns();
    for (int64_t i = 0; i < load->link_count; i++) {
        load->links[i].dialect->close(&load->links[i]);
        flush(&load->links[i]);
    }
    while (load->closed < load->link_count)
        wait_and_receive(load, 10 * NS_PER_MS);
    for (struct link *link = load->links; link < load->links + load->link_count; link++) {
        channel_close(&link->channel);
        buf_free(&link->in);
        buf_free(&link->out);
        buf_free(&link->parts);
        free(link->sent_ns);
    }
}

static void load_init(struct load *load)
{
    const struct plan *plan = load->plan;
    struct tls_options options = {.trust_store_path = plan->authority};
    struct error error;

    if (plan->authority != NULL && (load->tls = tls_context_for_client(&options, &error)) == NULL)
        die("%s", error.text);
    load->poller = epoll_create1(EPOLL_CLOEXEC);
    load->links = xcalloc((size_t)(plan->producers + plan->queues + 1), sizeof(*load->links));
    load->queues = xcalloc((size_t)plan->queues + 1, sizeof(*load->queues));
    for (int64_t i = 0; i < plan->queues; i++)
        load->queues[i] = str_from(xasprintf("%s.%" PRId64, plan->name, i));
    load->queues[plan->queues] = str_from(xasprintf("%s-side.0", plan->name));
    load->body = body_make((size_t)plan->size);
    load->timed = plan->window == 1 || plan->rate > 0;
    /* Linux would otherwise add 50 microseconds to each wait for the next send. */
    prctl(PR_SET_TIMERSLACK, 1);
}

static void load_free(struct load *load)
{
    for (int64_t i = 0; i <= load->plan->queues; i++)
        str_free(&load->queues[i]);
    free(load->queues);
    free(load->links);
    free(load->body);
    free(load->confirms.ns);
    free(load->deliveries.ns);
    buf_free(&load->receipts);
    buf_free(&load->failures);
    tls_context_free(&load->tls);
    close(load->poller);
}

void load_run(const struct plan *plan, const struct dialect *sender, const struct dialect *receiver)
{
    struct load load = {.plan = plan};

    load_init(&load);
    if (plan->task != NULL) {
        add_link(&load, sender, strcmp(plan->task, "remove") == 0 ? ROLE_REMOVER : ROLE_DECLARER, 0);
        await_ready(&load);
    } else {
        measure(&load, sender, receiver);
    }
    close_links(&load);
    load_free(&load);
}
