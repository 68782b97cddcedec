/* load NAME=VALUE... The names are the fields of struct plan. */
#include "load.h"
#include "stamp.h"

#include <stdarg.h>
#include <stdio.h>

#define FIELD(name) #name, offsetof(struct plan, name)

static const struct {
    const char *name;
    size_t offset;
    bool is_text;
} fields[] = {
    {FIELD(name), true},         {FIELD(sender), true},       {FIELD(receiver), true},
    {FIELD(authority), true},    {FIELD(filter), true},       {FIELD(task), true},
    {FIELD(port), false},        {FIELD(run), false},         {FIELD(size), false},
    {FIELD(count), false},       {FIELD(duration_ms), false}, {FIELD(durable), false},
    {FIELD(queues), false},      {FIELD(producers), false},   {FIELD(consumers), false},
    {FIELD(window), false},      {FIELD(prefetch), false},    {FIELD(backlog), false},
    {FIELD(rate), false},        {FIELD(transacted), false},  {FIELD(fan_out), false},
    {FIELD(keys), false},        {FIELD(key), false},         {FIELD(aside_every), false},
    {FIELD(attempts), false},    {FIELD(retry_rate), false},  {FIELD(retry_ms), false},
    {FIELD(retry_count), false},
};

void die(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    exit(EXIT_FAILURE);
}

static void set_field(struct plan *plan, const char *argument)
{
    struct str name;
    struct str value;
    bool has_value = str_cut(str_from(argument), STR("="), &name, &value);

    for (size_t i = 0; has_value && i < COUNT_OF(fields); i++) {
        void *field = (char *)plan + fields[i].offset;

        if (!str_is(name, fields[i].name))
            continue;
        if (fields[i].is_text)
            *(const char **)field = value.ptr;
        else if (!str_to_int(value, field) || *(int64_t *)field < 0)
            break;
        return;
    }
    die("cannot understand %s", argument);
}

static const struct dialect *dialect_named(const char *name)
{
    const struct dialect *all[] = {&amqp_dialect, &amqp091_dialect, &bare_dialect,
                                   &core_dialect, &nats_dialect,    &stomp_dialect};

    for (size_t i = 0; i < COUNT_OF(all); i++) {
        if (strcmp(all[i]->name, name) == 0)
            return all[i];
    }
    die("there is no dialect %s", name);
}

int main(int argc, char **argv)
{
    struct plan plan = {
        .name = "load",
        .sender = "core",
        .receiver = "core",
        .size = KIB,
        .queues = 1,
        .producers = 1,
        .consumers = 1,
        .window = 256,
        .prefetch = 1000,
        .backlog = 10000,
    };

    for (int i = 1; i < argc; i++)
        set_field(&plan, argv[i]);
    const struct dialect *sender = dialect_named(plan.sender);

    if (plan.port == 0 || plan.queues == 0 || plan.window == 0 || plan.size < (int64_t)sizeof(struct stamp))
        die("a port, a queue, a window and a size of at least %zu are needed", sizeof(struct stamp));
    if (plan.task == NULL && plan.count == 0 && (plan.duration_ms == 0 || plan.producers == 0))
        die("a run needs a count, or producers and a duration");
    if (plan.transacted && sender->commit == NULL)
        die("the dialect %s has no transactions", sender->name);
    setvbuf(stdout, NULL, _IOLBF, 0);
    load_run(&plan, sender, dialect_named(plan.receiver));
    return EXIT_SUCCESS;
}
