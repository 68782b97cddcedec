#include "store/inventory.h"

static void note_file(void *context, const char *name, uint64_t size)
{
    struct inventory *inventory = context;
    struct inventory_item item = {.bytes = size};

    if (strcmp(name, NAME_CHECKPOINT) == 0) {
        inventory->has_checkpoint = true;
        inventory->checkpoint_bytes = size;
    } else if (strcmp(name, NAME_RESERVE) == 0) {
        inventory->reserve_bytes = size;
    } else if (file_name_parse(name, &item.number, &item.packed)) {
        inventory->items =
            array_grow(inventory->items, &inventory->capacity, inventory->count + 1, sizeof(item));
        inventory->items[inventory->count++] = item;
    }
}

static int compare_items(const void *left, const void *right)
{
    const struct inventory_item *a = left;
    const struct inventory_item *b = right;

    if (a->packed != b->packed)
        return a->packed ? 1 : -1;
    return (a->number > b->number) - (a->number < b->number);
}

bool inventory_take(struct inventory *inventory_r, const struct folder *folder, struct error *error)
{
    *inventory_r = (struct inventory){0};
    if (!folder_list(folder, note_file, inventory_r, error))
        return false;
    if (inventory_r->count > 0)
        qsort(inventory_r->items, inventory_r->count, sizeof(*inventory_r->items), compare_items);
    return true;
}

struct inventory_item *inventory_find(const struct inventory *inventory, uint64_t number, bool packed)
{
    struct inventory_item key = {.number = number, .packed = packed};

    if (inventory->count == 0)
        return NULL;
    return bsearch(&key, inventory->items, inventory->count, sizeof(key), compare_items);
}

void inventory_free(struct inventory *inventory)
{
    free(inventory->items);
    *inventory = (struct inventory){0};
}
