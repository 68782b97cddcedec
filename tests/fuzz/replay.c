/* replay NAME FILE...: runs a target on its corpus, without libFuzzer. A conversation must also get the very
 * same answers wherever its bytes are cut. */
#include "security/accounts.h"
#include "target.h"
#include "world.h"

#include <ctype.h>
#include <stdio.h>

static void show(const char *label, struct str answers)
{
    fprintf(stderr, "%5s: ", label);
    for (size_t i = 0; i < MIN(answers.len, 200); i++)
        fprintf(stderr, isprint((uint8_t)answers.ptr[i]) ? "%c" : "\\x%02x", (uint8_t)answers.ptr[i]);
    fputs("\n", stderr);
}

static void expect_same_answers(const struct target *target, struct str script, enum pace pace)
{
    struct buf whole = {0};
    struct buf cut = {0};

    conversation_play(target->dialect, script, PACE_FRAMES, &whole);
    conversation_play(target->dialect, script, pace, &cut);
    if (!str_eq(buf_str(&whole), buf_str(&cut))) {
        size_t same = 0;

        while (same < MIN(whole.len, cut.len) && whole.data[same] == cut.data[same])
            same++;
        show("whole", str_skip(buf_str(&whole), same - MIN(same, 32)));
        show("cut", str_skip(buf_str(&cut), same - MIN(same, 32)));
        abort();
    }
    buf_free(&whole);
    buf_free(&cut);
}

int main(int argc, char **argv)
{
    const struct target *target = target_find(argc > 2 ? argv[1] : "");

    targets_init();
    for (int i = 2; i < argc; i++) {
        struct buf text = {0};
        struct error error;

        fprintf(stderr, "%s\n", argv[i]);
        ASSERT(security_read_file(argv[i], &text, &error));
        struct str input = exact_copy(buf_str(&text));

        if (target->run == NULL) {
            expect_same_answers(target, input, PACE_BYTES);
            expect_same_answers(target, input, PACE_STRADDLING);
        }
        target_run(target, input);
        str_free(&input);
        buf_free(&text);
    }
    return 0;
}
