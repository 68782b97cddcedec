/* What the fuzzer, the replay of its corpus and the property tests share. */
#ifndef FUZZ_TARGET_H
#define FUZZ_TARGET_H

#include "config/config.h"
#include "message/message.h"

/* Begins the definition of what stands in for a function, given the linker's --wrap. */
#define WRAP(type, name, ...)        \
    type __real_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__)
#define REAL(name) __real_##name

struct dialect;

struct target {
    const char *name;
    /* Aborts on a fault. NULL for a conversation. */
    void (*run)(struct str input);
    bool scripted;
    const struct dialect *dialect; /* of a script's bytes, if they are frames */
};

/* Call it before any target runs. */
void targets_init(void);
/* Lists the names and exits if there is no such target. */
const struct target *target_find(const char *name);
void target_run(const struct target *target, struct str input);

/* Takes the text up to the next `separator`, as a copy of exactly that size, so that a sanitizer sees a read
 * past its end. Release it with str_free. */
struct str take_part(struct str *input, char separator);
struct str exact_copy(struct str bytes);
/* Reads every byte, for the sanitizer's sake. */
void touch(struct str bytes);

struct offered_file {
    const char *path;
    struct str content;
};

/* Until the target ends, these files, which end with a zeroed one, are the only ones that can be read. */
void files_offer(const struct offered_file *files);

void fuzz_client(struct str input);
void fuzz_config(struct str input);
void fuzz_convert(struct str input);
void fuzz_filter(struct str input);
void fuzz_journal(struct str input);
void fuzz_login(struct str input);
void fuzz_websocket(struct str input);
void fuzz_wildcard(struct str input);

#endif
