/* What check.c and check_tail.c share. */
#ifndef STORE_CHECK_INTERNAL_H
#define STORE_CHECK_INTERNAL_H

#include "store/check.h"
#include "store/checkpoint.h"
#include "store/inventory.h"

struct check {
    const struct check_options *options;
    struct check_summary summary;
    struct folder folder;
    struct inventory inventory;
    struct checkpoint intact; /* its head follows the journal */
    struct shelves shelves;
    bool has_head;
    bool frames_lost;
};

void check_problem(struct check *check, const char *name, uint64_t offset, const char *format, ...)
    PRINTF_LIKE(4, 5);
void check_keep_events(struct check *check, struct str events);

/* Takes the salt from any segment's first header. False if none has one. */
bool check_find_salt(struct check *check);
/* Lists the intact records of a segment's batches below `end`, without the checkpoint's help. */
struct shelf *check_rebuild_segment(struct check *check, const struct inventory_item *item, uint64_t end);
/* Follows the journal from the head, past any damage, keeping the events and the records that are intact. */
void check_tail(struct check *check);

#endif
