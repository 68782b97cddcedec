#include "security/throttle.h"

/* The latest few; the oldest gives way. */
struct recent {
    uint32_t names[THROTTLE_NAMES_MAX];
    size_t count;
};

struct host {
    struct throttle *throttle;
    struct str name;
    struct list idle_link;
    struct timer timer;

    struct turn *checking;
    struct list fresh;
    struct list paced;
    size_t paced_count;
    int64_t next_paced_ms;

    struct recent good;
    struct recent failed;
    uint32_t failures;
    int64_t failed_ms;
};

void throttle_init(struct throttle *throttle, struct runtime *runtime, void (*call)(struct turn *, bool))
{
    *throttle = (struct throttle){.runtime = runtime, .call = call};
    list_init(&throttle->idle);
}

static void host_free(struct host *host)
{
    timer_stop(host->throttle->runtime, &host->timer);
    str_free(&host->name);
    free(host);
}

void throttle_free(struct throttle *throttle)
{
    struct host *host;

    map_each (host, &throttle->hosts)
        host_free(host);
    map_free(&throttle->hosts);
}

static void host_rest(struct host *host)
{
    struct throttle *throttle = host->throttle;

    list_append(&throttle->idle, &host->idle_link);
    if (++throttle->idle_count <= THROTTLE_HOSTS_MAX)
        return;
    struct host *oldest = list_pop(&throttle->idle, struct host, idle_link);

    throttle->idle_count--;
    map_remove(&throttle->hosts, oldest->name);
    host_free(oldest);
}

static void host_serve(struct timer *timer);

static void host_plan(struct host *host)
{
    struct runtime *runtime = host->throttle->runtime;

    timer_stop(runtime, &host->timer);
    if (host->checking != NULL)
        return;
    if (!list_empty(&host->fresh))
        timer_start(runtime, &host->timer, runtime->now_ms, host_serve);
    else if (!list_empty(&host->paced))
        timer_start(runtime, &host->timer, MAX(runtime->now_ms, host->next_paced_ms), host_serve);
    else
        host_rest(host);
}

/* Its place, or `count`. */
static size_t recent_find(const struct recent *recent, uint32_t name)
{
    size_t at = 0;

    while (at < recent->count && recent->names[at] != name)
        at++;
    return at;
}

static void recent_remove(struct recent *recent, uint32_t name)
{
    size_t at = recent_find(recent, name);

    if (at < recent->count)
        memmove(&recent->names[at], &recent->names[at + 1], (--recent->count - at) * sizeof(name));
}

static void recent_add(struct recent *recent, uint32_t name)
{
    recent_remove(recent, name);
    if (recent->count == THROTTLE_NAMES_MAX)
        recent_remove(recent, recent->names[0]);
    recent->names[recent->count++] = name;
}

static bool is_suspect(const struct host *host, const struct turn *turn)
{
    if (host->failures < THROTTLE_FREE_FAILURES)
        return false;
    if (recent_find(&host->failed, turn->name) < host->failed.count)
        return true;
    return host->failed.count == THROTTLE_NAMES_MAX &&
           recent_find(&host->good, turn->name) == host->good.count;
}

static void grant(struct host *host, struct turn *turn)
{
    list_remove(&turn->link);
    host->checking = turn;
    host->throttle->call(turn, true);
}

static void host_serve(struct timer *timer)
{
    struct host *host = CONTAINER_OF(timer, struct host, timer);
    struct throttle *throttle = host->throttle;
    int64_t now_ms = throttle->runtime->now_ms;
    struct turn *turn = list_first(&host->paced, struct turn, link);

    if (now_ms - host->failed_ms > THROTTLE_FORGET_MS) {
        host->failures = 0;
        host->failed.count = 0;
    }
    if (turn != NULL && now_ms >= host->next_paced_ms) {
        host->paced_count--;
        host->next_paced_ms = now_ms + THROTTLE_PACE_MS;
        grant(host, turn);
        return;
    }
    while ((turn = list_first(&host->fresh, struct turn, link)) != NULL) {
        if (!is_suspect(host, turn)) {
            grant(host, turn);
            return;
        }
        if (host->paced_count == THROTTLE_PACED_MAX) {
            throttle_leave(turn);
            throttle->call(turn, false);
            return;
        }
        list_remove(&turn->link);
        list_append(&host->paced, &turn->link);
        turn->paced = true;
        host->paced_count++;
    }
    host_plan(host);
}

void throttle_join(struct throttle *throttle, struct turn *turn, const char *host_name)
{
    struct host *host = map_get(&throttle->hosts, str_from(host_name));

    if (host == NULL) {
        host = xcalloc(1, sizeof(*host));
        host->throttle = throttle;
        host->name = str_dup(str_from(host_name));
        list_init(&host->fresh);
        list_init(&host->paced);
        map_put(&throttle->hosts, host->name, host);
    }
    throttle->idle_count -= list_linked(&host->idle_link);
    list_remove(&host->idle_link);
    turn->host = host;
    list_append(&host->fresh, &turn->link);
    host_plan(host);
}

int64_t throttle_count_failure(struct turn *turn)
{
    struct host *host = turn->host;

    recent_add(&host->failed, turn->name);
    recent_remove(&host->good, turn->name);
    host->failed_ms = host->throttle->runtime->now_ms;
    host->failures = MIN(host->failures + 1, THROTTLE_FREE_FAILURES + 16);
    if (host->failures <= THROTTLE_FREE_FAILURES)
        return 0;
    return MIN((int64_t)THROTTLE_DELAY_MIN_MS << (host->failures - THROTTLE_FREE_FAILURES - 1),
               THROTTLE_DELAY_MAX_MS);
}

void throttle_count_success(struct turn *turn)
{
    recent_add(&turn->host->good, turn->name);
}

void throttle_leave(struct turn *turn)
{
    struct host *host = turn->host;

    if (host == NULL)
        return;
    if (host->checking == turn)
        host->checking = NULL;
    else
        host->paced_count -= turn->paced;
    list_remove(&turn->link);
    turn->host = NULL;
    host_plan(host);
}
