/* The real engine on a fake clock and a fake disk, with consumers that a test drives by hand. */
#ifndef UNIT_BROKER_RIG_H
#define UNIT_BROKER_RIG_H

#include "../support/fake_disk.h"
#include "../support/fake_runtime.h"
#include "broker/router.h"
#include "broker/send.h"
#include "broker/transaction.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define SETTING(match, body) "<address-setting match='" match "'>" body "</address-setting>"
#define SETTINGS(all) "<address-settings>" all "</address-settings>"
#define RETRY(body) "<retry-setting match='#'>" body "</retry-setting>"
#define SET(name, value) "<" name ">" #value "</" name ">"
#define TO_DLQ SET("dead-letter-address", DLQ)

struct rig {
    struct fake_runtime fake;
    struct fake_disk *disk;
    struct config *config;
    size_t cache_bytes;
    struct broker *broker;
    struct client *client;
    struct session *session;
    bool evicted;
    struct list workers;
};

/* One consumer on a connection of its own. */
struct worker {
    struct rig *rig;
    struct list link;
    struct client *client;
    struct session *session;
    struct consumer *consumer;
    size_t prefetch;
    size_t held;
    size_t received;
    int64_t last_ms;
    bool cancelled;
    bool evicted;
};

/* `core` and `own` are the XML inside <core> and <reprise>. A `cache_bytes` of 0 is the default. */
struct rig *rig_open(const char *core, const char *own, size_t cache_bytes);
void rig_close(struct rig *rig);
void rig_reload(struct rig *rig, const char *core, const char *own);
/* Both free the workers. The first syncs what was written, and then cuts the power. */
void rig_crash(struct rig *rig, int64_t down_ms);
void rig_restart(struct rig *rig);
void rig_advance(struct rig *rig, int64_t ms);
int64_t rig_now(const struct rig *rig);

/* A durable anycast message whose text, and whose property `n`, are the number. */
struct send rig_message(const char *address, int number);
enum send_result rig_try_send(struct rig *rig, struct send send, bool *wait_r);
void rig_send(struct rig *rig, struct send send);
void rig_send_range(struct rig *rig, const char *address, int first, int last);
struct queue *rig_declare(struct rig *rig, const char *name, const struct property *attributes, size_t count);
struct queue_stats rig_stats(struct rig *rig, const char *queue);

struct worker *worker_open(struct rig *rig, const char *queue, size_t prefetch);
struct worker *worker_open_with(struct rig *rig, const char *queue, size_t prefetch,
                                struct consumer_options options);
/* An orderly close for OUTCOME_RELEASE, a crash for OUTCOME_LOST. */
void worker_close(struct worker *worker, enum outcome outcome);
struct delivery *worker_oldest(const struct worker *worker);
/* Lets the broker take no turn, as when several frames arrive together. */
void worker_answer(struct worker *worker, struct delivery *delivery, struct settlement settlement);
/* Settles its oldest, which must have that number, and lets the broker run. */
void worker_settle(struct worker *worker, int number, enum outcome outcome);

int delivery_number(const struct delivery *delivery);
void assert_property(const struct delivery *delivery, const char *name, const char *text);

#endif
