#include "model.h"

#include <string.h>

const char *place_name(enum place place)
{
    static const char *const names[] = {"unborn", "at home", "locked", "dead", "expired", "gone"};

    return names[place];
}

size_t model_add(struct model *model, struct thing thing)
{
    model->things = array_grow(model->things, &model->thing_capacity, model->thing_count + 1, sizeof(thing));
    model->things[model->thing_count] = thing;
    return model->thing_count++;
}

void model_change(struct model *model, size_t index, struct state state)
{
    struct thing *thing = &model->things[index];

    thing->exposed &= thing->now.place == state.place;
    thing->now = state;
    if (!thing->durable)
        return;
    model->changes =
        array_grow(model->changes, &model->change_capacity, model->change_count + 1, sizeof(struct change));
    model->changes[model->change_count++] = (struct change){.thing = index, .state = state};
}

bool model_end_action(struct model *model, uint64_t ticket)
{
    struct change *last = model->change_count > 0 ? &model->changes[model->change_count - 1] : NULL;

    if (last == NULL || last->ends_action)
        return true;
    last->ends_action = true;
    last->ticket = ticket;
    return ticket != 0;
}

static void confirm_first(struct model *model, size_t count)
{
    if (count == 0)
        return;
    for (size_t i = 0; i < count; i++)
        model->things[model->changes[i].thing].confirmed = model->changes[i].state;
    model->change_count -= count;
    memmove(model->changes, model->changes + count, model->change_count * sizeof(struct change));
}

void model_confirm(struct model *model, uint64_t synced)
{
    size_t count = model->change_count;

    while (count > 0 &&
           !(model->changes[count - 1].ends_action && model->changes[count - 1].ticket <= synced))
        count--;
    confirm_first(model, count);
}

void model_end_life(struct model *model)
{
    /* The next process gives the same tickets out again, and may have a message in its former place. */
    for (size_t i = 0; i < model->change_count; i++) {
        struct thing *thing = &model->things[model->changes[i].thing];

        model->changes[i].ticket = UINT64_MAX;
        thing->exposed &= model->changes[i].state.place == thing->confirmed.place;
    }
    for (size_t i = 0; i < model->thing_count; i++) {
        struct thing *thing = &model->things[i];

        thing->held = false;
        thing->enlisted_by = 0;
        if (!thing->durable)
            thing->now = thing->confirmed = (struct state){.place = PLACE_GONE};
    }
}

bool model_may_have_expired(const struct model *model, const struct thing *thing)
{
    return thing->expires_ms != 0 && thing->expires_ms <= model->now.leaping_ms;
}

static bool fits(const struct model *model, const struct thing *thing, const struct state *state)
{
    switch (state->place) {
    case PLACE_HOME:
        if (thing->seen_place == PLACE_EXPIRED)
            return model_may_have_expired(model, thing);
        return thing->seen_place == PLACE_HOME && thing->seen_failures == state->failures;
    case PLACE_DEAD:
    case PLACE_EXPIRED:
        return thing->seen_place == state->place;
    default:
        return thing->seen_place == PLACE_GONE;
    }
}

/* Finds the shortest prefix with the fewest misfits, and returns their number. Uses `now` as scratch. */
static size_t best_prefix(struct model *model, size_t *length_r)
{
    size_t misfits = 0;

    for (size_t i = 0; i < model->thing_count; i++) {
        model->things[i].now = model->things[i].confirmed;
        misfits += !fits(model, &model->things[i], &model->things[i].now);
    }
    size_t fewest = misfits;

    *length_r = 0;
    for (size_t i = 0; i < model->change_count; i++) {
        struct thing *thing = &model->things[model->changes[i].thing];

        misfits -= !fits(model, thing, &thing->now);
        thing->now = model->changes[i].state;
        misfits += !fits(model, thing, &thing->now);
        if (model->changes[i].ends_action && misfits < fewest) {
            fewest = misfits;
            *length_r = i + 1;
        }
    }
    return fewest;
}

bool model_reconcile(struct model *model, size_t *culprit_r)
{
    size_t length;
    size_t misfits = best_prefix(model, &length);

    confirm_first(model, length);
    /* A longer prefix may look the same, and differ only in a due time. */
    for (size_t i = 0; i < model->change_count; i++) {
        const struct change *change = &model->changes[i];
        struct thing *thing = &model->things[change->thing];

        if (fits(model, thing, &change->state) &&
            change->state.due.leaping_ms < thing->confirmed.due.leaping_ms)
            thing->confirmed.due = change->state.due;
    }
    model->change_count = 0;
    for (size_t i = 0; i < model->thing_count; i++) {
        model->things[i].now = model->things[i].confirmed;
        if (misfits > 0 && !fits(model, &model->things[i], &model->things[i].now))
            *culprit_r = i;
    }
    return misfits == 0;
}

void model_free(struct model *model)
{
    free(model->things);
    free(model->changes);
}

struct moment model_after(const struct model *model, int64_t delay_ms)
{
    return (struct moment){model->now.true_ms + delay_ms, model->now.leaping_ms + delay_ms, model->now.life};
}

int64_t model_early_ms(const struct model *model, struct moment due)
{
    return due.life == model->now.life ? due.true_ms - model->now.true_ms
                                       : due.leaping_ms - model->now.leaping_ms;
}
