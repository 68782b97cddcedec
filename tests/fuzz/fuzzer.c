/* libFuzzer's entry points: fuzzer --target=NAME [OPTIONS] CORPUS */
#include "base/random.h"
#include "dialect.h"
#include "script.h"
#include "target.h"

/* NOLINTBEGIN(readability-identifier-naming): the names are libFuzzer's. */
int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const char *data, size_t size);
size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t size_max, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const char *data, size_t size, const char *other, size_t other_size,
                                 char *out, size_t size_max, unsigned seed);
size_t LLVMFuzzerMutate(char *data, size_t size, size_t size_max);

static const struct target *target;

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    const char *option = *argc > 1 ? strchr((*argv)[1], '=') : NULL;

    targets_init();
    target = target_find(option != NULL ? option + 1 : "");
    return 0;
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    target_run(target, str_make(data, size));
    return 0;
}

/* A step or a frame, at random. Outside a script, any run of bytes. */
static struct str pick_unit(struct str input, struct random *random)
{
    struct str picked = str_make(input.ptr, 0);

    if (!target->scripted) {
        input = str_make(input.ptr, random_next(random) % (input.len + 1));
        size_t start = random_next(random) % (input.len + 1);

        return str_make(input.ptr + start, input.len - start);
    }
    for (uint64_t count = 1; input.len > 0;) {
        struct str bytes = script_take_bytes(&input);

        if (bytes.len == 0) {
            if (random_next(random) % (4 * count) == 0)
                picked = str_make(input.ptr, MIN(input.len, SCRIPT_STEP_BYTES));
            input = str_skip(input, SCRIPT_STEP_BYTES);
        }
        for (size_t size; bytes.len > 0; bytes = str_skip(bytes, size)) {
            size = target->dialect != NULL ? dialect_frame_size(target->dialect, bytes) : bytes.len;
            if (random_next(random) % count++ == 0)
                picked = str_make(bytes.ptr, size);
        }
    }
    return picked;
}

/* Writes `input` to `out`, which may be the same memory, with `unit` replaced. */
static size_t splice(char *out, size_t size_max, struct str input, struct str unit, struct str replacement)
{
    size_t start = (size_t)(unit.ptr - input.ptr);
    struct buf result = {0};

    buf_put(&result, input.ptr, start);
    buf_put_str(&result, replacement);
    buf_put_str(&result, str_skip(input, start + unit.len));
    size_t size = MIN(result.len, size_max);

    if (size > 0)
        memcpy(out, result.data, size);
    buf_free(&result);
    return size;
}

/* Most changes stay inside one frame and keep its length true, or hardly any would get past the framing. */
size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t size_max, unsigned seed)
{
    struct random random = {seed};
    unsigned choice = random_next(&random) % 16;

    if (!target->scripted || choice == 0)
        return LLVMFuzzerMutate(data, size, size_max);
    struct str input = str_make(data, size);
    struct str unit = pick_unit(input, &random);
    struct buf changed = {0};

    if (choice <= 2) {
        script_put_step(&changed, (unsigned)random_next(&random));
        buf_put_str(&changed, unit);
    } else if (choice == 3) {
        buf_put_str(&changed, pick_unit(input, &random));
        buf_put_str(&changed, unit);
    } else if (choice > 4 && unit.len > 0) {
        /* Lengths inside a frame stay true only if nothing is inserted. */
        size_t room = unit.len + (choice % 2 == 0 ? 0 : 64);

        memcpy(buf_reserve(&changed, room), unit.ptr, unit.len);
        changed.len = LLVMFuzzerMutate(changed.data, unit.len, room);
        if (target->dialect != NULL && !str_starts(unit, STR(SCRIPT_MARK)))
            dialect_mend(target->dialect, changed.data, changed.len);
    }
    size = splice(data, size_max, input, unit, buf_str(&changed));
    buf_free(&changed);
    return size;
}

size_t LLVMFuzzerCustomCrossOver(const char *data, size_t size, const char *other, size_t other_size,
                                 char *out, size_t size_max, unsigned seed)
{
    struct random random = {seed};
    struct str input = str_make(data, size);

    return splice(out, size_max, input, str_make(pick_unit(input, &random).ptr, 0),
                  pick_unit(str_make(other, other_size), &random));
}
/* NOLINTEND(readability-identifier-naming) */
