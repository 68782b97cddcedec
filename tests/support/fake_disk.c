#include "fake_disk.h"

#include "base/random.h"

#include <errno.h>
#include <stdio.h>

#define PAGE ((size_t)4096)
#define SECTOR ((size_t)512)
#define NAME_SIZE 64
#define HANDLES 64
#define FOLDER_HANDLE HANDLES
#define NEVER UINT64_MAX

/* NULL stands for zeros in `device`, and for "the same as the device" in `cache`. */
struct page {
    char *device;
    char *cache;
    bool dirty;
};

struct inode {
    struct page *pages;
    size_t page_count;
    size_t page_capacity;
    size_t first_dirty; /* no page outside this range is dirty */
    size_t dirty_end;
    uint64_t size;
    uint64_t synced_size;
    unsigned references; /* names, changes and handles */
};

struct name {
    char text[NAME_SIZE];
    struct inode *inode;
};

struct names {
    struct name *items;
    size_t count;
    size_t capacity;
};

/* A creation has no `from`, and a removal no `to`. */
struct change {
    char from[NAME_SIZE];
    char to[NAME_SIZE];
    struct inode *inode;
};

struct fake_disk {
    struct disk table;
    struct random random;
    struct names names;
    struct names synced_names;
    struct change *changes;
    size_t change_count;
    size_t change_capacity;
    struct inode *handles[HANDLES];
    size_t handle_limit;
    bool locked;
    bool halted;
    uint64_t capacity;
    uint64_t operations;
    uint64_t syncs;
    uint64_t reads;
    uint64_t fail_at;
    int fail_with;
    uint64_t halt_at;
    int64_t now_us;
};

static struct fake_disk *fake_of(struct disk *disk)
{
    return CONTAINER_OF(disk, struct fake_disk, table);
}

static uint64_t below(struct fake_disk *fake, uint64_t limit)
{
    return random_next(&fake->random) % limit;
}

static size_t pages_for(uint64_t size)
{
    return (size + PAGE - 1) / PAGE;
}

static void inode_resize(struct inode *inode, uint64_t size)
{
    size_t count = pages_for(size);

    for (size_t i = count; i < inode->page_count; i++) {
        free(inode->pages[i].device);
        free(inode->pages[i].cache);
    }
    inode->pages = array_grow(inode->pages, &inode->page_capacity, count + 1, sizeof(struct page));
    if (count > inode->page_count)
        memset(inode->pages + inode->page_count, 0, (count - inode->page_count) * sizeof(struct page));
    inode->page_count = count;
    inode->dirty_end = MIN(inode->dirty_end, count);
    inode->size = size;
}

static struct inode *inode_hold(struct inode *inode)
{
    inode->references++;
    return inode;
}

static void inode_drop(struct inode *inode)
{
    if (inode == NULL || --inode->references > 0)
        return;
    inode_resize(inode, 0);
    free(inode->pages);
    free(inode);
}

static void inode_write(struct inode *inode, struct str bytes, uint64_t offset)
{
    if (bytes.len == 0)
        return;
    if (offset + bytes.len > inode->size)
        inode_resize(inode, offset + bytes.len);
    inode->first_dirty = inode->dirty_end == 0 ? offset / PAGE : MIN(inode->first_dirty, offset / PAGE);
    inode->dirty_end = MAX(inode->dirty_end, pages_for(offset + bytes.len));
    while (bytes.len > 0) {
        struct page *page = &inode->pages[offset / PAGE];
        size_t count = MIN(bytes.len, PAGE - offset % PAGE);

        if (page->cache == NULL) {
            page->cache = count == PAGE ? xmalloc(PAGE) : xcalloc(1, PAGE);
            if (page->device != NULL && count < PAGE)
                memcpy(page->cache, page->device, PAGE);
        }
        memcpy(page->cache + offset % PAGE, bytes.ptr, count);
        page->dirty = true;
        bytes = str_skip(bytes, count);
        offset += count;
    }
}

static size_t inode_read(const struct inode *inode, char *bytes_r, size_t size, uint64_t offset)
{
    size = offset < inode->size ? MIN(size, inode->size - offset) : 0;
    for (size_t done = 0, count; done < size; done += count, offset += count) {
        const struct page *page = &inode->pages[offset / PAGE];
        const char *source = page->cache != NULL ? page->cache : page->device;

        count = MIN(size - done, PAGE - offset % PAGE);
        if (source != NULL)
            memcpy(bytes_r + done, source + offset % PAGE, count);
        else
            memset(bytes_r + done, 0, count);
    }
    return size;
}

static void page_write_back(struct page *page)
{
    free(page->device);
    *page = (struct page){.device = page->cache};
}

static void inode_sync(struct inode *inode)
{
    for (size_t i = inode->first_dirty; i < inode->dirty_end; i++) {
        if (inode->pages[i].dirty)
            page_write_back(&inode->pages[i]);
    }
    inode->dirty_end = 0;
    inode->synced_size = inode->size;
}

static void page_tear(struct fake_disk *fake, struct page *page)
{
    if (page->device == NULL)
        page->device = xcalloc(1, PAGE);
    for (size_t at = 0; at < PAGE; at += SECTOR) {
        uint64_t fate = below(fake, 8);

        if (fate < 5)
            memcpy(page->device + at, page->cache + at, SECTOR);
        for (size_t i = 0; fate == 5 && i < SECTOR; i += sizeof(uint64_t)) {
            uint64_t noise = random_next(&fake->random);

            memcpy(page->device + at + i, &noise, sizeof(noise));
        }
    }
}

/* Gives each dirty page to the device whole, torn or not at all. The cache keeps its copy, now clean. */
static void inode_scatter(struct fake_disk *fake, struct inode *inode)
{
    static const unsigned whole_percent[] = {0, 50, 90, 100};
    unsigned whole = whole_percent[below(fake, COUNT_OF(whole_percent))];

    for (size_t i = inode->first_dirty; i < inode->dirty_end; i++) {
        struct page *page = &inode->pages[i];

        if (page->dirty && below(fake, 100) < whole)
            page_write_back(page);
        else if (page->dirty && below(fake, 2) == 0)
            page_tear(fake, page);
        page->dirty = false;
    }
    inode->dirty_end = 0;
}

static void inode_evict(struct inode *inode, size_t first, size_t end)
{
    for (size_t i = first; i < MIN(end, inode->page_count); i++) {
        if (!inode->pages[i].dirty) {
            free(inode->pages[i].cache);
            inode->pages[i].cache = NULL;
        }
    }
}

static struct name *names_find(const struct names *names, const char *text)
{
    for (size_t i = 0; i < names->count; i++) {
        if (strcmp(names->items[i].text, text) == 0)
            return &names->items[i];
    }
    return NULL;
}

static void names_remove(struct names *names, const char *text)
{
    struct name *name = names_find(names, text);

    if (name == NULL)
        return;
    inode_drop(name->inode);
    *name = names->items[--names->count];
}

static void names_set(struct names *names, const char *text, struct inode *inode)
{
    struct name name = {.inode = inode_hold(inode)};

    snprintf(name.text, sizeof(name.text), "%s", text);
    names_remove(names, name.text);
    names->items = array_grow(names->items, &names->capacity, names->count + 1, sizeof(name));
    names->items[names->count++] = name;
}

static void names_clear(struct names *names)
{
    while (names->count > 0)
        inode_drop(names->items[--names->count].inode);
}

static void names_apply(struct names *names, const struct change *change)
{
    const struct name *from = names_find(names, change->from);
    bool moves = from != NULL && from->inode == change->inode;

    if (change->to[0] != '\0')
        names_set(names, change->to, change->inode);
    if (moves)
        names_remove(names, change->from);
}

static void change_name(struct fake_disk *fake, const char *from, const char *to, struct inode *inode)
{
    struct change change = {.inode = inode_hold(inode)};

    snprintf(change.from, sizeof(change.from), "%s", from);
    snprintf(change.to, sizeof(change.to), "%s", to);
    names_apply(&fake->names, &change);
    fake->changes = array_grow(fake->changes, &fake->change_capacity, fake->change_count + 1, sizeof(change));
    fake->changes[fake->change_count++] = change;
}

static void settle_changes(struct fake_disk *fake, bool all)
{
    for (size_t i = 0; i < fake->change_count; i++) {
        if (all || below(fake, 2) == 0)
            names_apply(&fake->synced_names, &fake->changes[i]);
        inode_drop(fake->changes[i].inode);
    }
    fake->change_count = 0;
}

/* Counts an operation. Returns 0, or the negated errno that it is to fail with. */
static int begin_operation(struct fake_disk *fake)
{
    uint64_t number = fake->operations++;

    if (number == fake->halt_at)
        fake->halted = true;
    if (fake->halted)
        return -EIO;
    return number == fake->fail_at ? -fake->fail_with : 0;
}

static bool has_room(const struct fake_disk *fake, const struct inode *inode, uint64_t size)
{
    return pages_for(size) <= inode->page_count ||
           fake_disk_used_bytes(fake) + (pages_for(size) - inode->page_count) * PAGE <= fake->capacity;
}

static int fake_open_folder(struct disk *disk, const char *path)
{
    struct fake_disk *fake = fake_of(disk);

    (void)path;
    if (fake->locked)
        return -EWOULDBLOCK;
    fake->locked = true;
    return FOLDER_HANDLE;
}

static int fake_sync_folder(struct disk *disk, int folder)
{
    struct fake_disk *fake = fake_of(disk);
    int result = begin_operation(fake);

    ASSERT(folder == FOLDER_HANDLE);
    if (result == 0)
        settle_changes(fake, true);
    return result;
}

static int fake_list(struct disk *disk, int folder, disk_visitor *visit, void *context)
{
    const struct fake_disk *fake = fake_of(disk);

    ASSERT(folder == FOLDER_HANDLE);
    for (size_t i = 0; !fake->halted && i < fake->names.count; i++)
        visit(context, fake->names.items[i].text, fake->names.items[i].inode->size);
    return fake->halted ? -EIO : 0;
}

static int fake_space(struct disk *disk, int folder, struct disk_space *space_r)
{
    const struct fake_disk *fake = fake_of(disk);
    uint64_t used = fake_disk_used_bytes(fake);

    ASSERT(folder == FOLDER_HANDLE);
    *space_r = (struct disk_space){MAX(fake->capacity, used), fake->capacity - MIN(fake->capacity, used)};
    return 0;
}

static int fake_rename(struct disk *disk, int folder, const char *from, const char *to)
{
    struct fake_disk *fake = fake_of(disk);
    const struct name *name = names_find(&fake->names, from);

    ASSERT(folder == FOLDER_HANDLE);
    if (name == NULL)
        return -ENOENT;
    int result = begin_operation(fake);

    if (result == 0)
        change_name(fake, from, to, name->inode);
    return result;
}

static int fake_remove(struct disk *disk, int folder, const char *name)
{
    return fake_rename(disk, folder, name, "");
}

static int fake_open(struct disk *disk, int folder, const char *text, enum disk_mode mode)
{
    struct fake_disk *fake = fake_of(disk);
    size_t handle = 0;

    ASSERT(folder == FOLDER_HANDLE);
    while (handle < fake->handle_limit && fake->handles[handle] != NULL)
        handle++;
    if (handle == fake->handle_limit)
        return -EMFILE;
    if (mode == DISK_CREATE) {
        int result = begin_operation(fake);

        if (result < 0)
            return result;
        change_name(fake, "", text, xcalloc(1, sizeof(struct inode)));
    }
    const struct name *name = names_find(&fake->names, text);

    if (name == NULL)
        return -ENOENT;
    fake->handles[handle] = inode_hold(name->inode);
    return (int)handle;
}

static void fake_close(struct disk *disk, int handle)
{
    struct fake_disk *fake = fake_of(disk);

    if (handle == FOLDER_HANDLE) {
        fake->locked = false;
        return;
    }
    inode_drop(fake->handles[handle]);
    fake->handles[handle] = NULL;
}

static int64_t fake_read(struct disk *disk, int file, void *bytes_r, size_t size, uint64_t offset)
{
    struct fake_disk *fake = fake_of(disk);

    fake->reads++;
    return fake->halted ? -EIO : (int64_t)inode_read(fake->handles[file], bytes_r, size, offset);
}

static int fake_write(struct disk *disk, int file, struct str bytes, uint64_t offset)
{
    struct fake_disk *fake = fake_of(disk);

    if (fake->halted)
        return -EIO;
    int result = begin_operation(fake);

    if (result < 0)
        bytes.len = below(fake, bytes.len + 1);
    if (!has_room(fake, fake->handles[file], offset + bytes.len))
        return result < 0 ? result : -ENOSPC;
    inode_write(fake->handles[file], bytes, offset);
    return result;
}

static int fake_allocate(struct disk *disk, int file, uint64_t size)
{
    struct fake_disk *fake = fake_of(disk);
    struct inode *inode = fake->handles[file];
    int result = begin_operation(fake);

    if (result < 0 || size <= inode->size)
        return result;
    if (!has_room(fake, inode, size))
        return -ENOSPC;
    inode_resize(inode, size);
    return 0;
}

static int fake_sync(struct disk *disk, int file)
{
    struct fake_disk *fake = fake_of(disk);
    int result = begin_operation(fake);

    fake->syncs++;
    fake->now_us += 100;
    if (result == 0)
        inode_sync(fake->handles[file]);
    else if (!fake->halted)
        inode_scatter(fake, fake->handles[file]);
    return result;
}

/* A power cut already keeps any part of what was not synced. */
static void fake_begin_sync(struct disk *disk, int file, uint64_t offset, uint64_t size)
{
    (void)disk, (void)file, (void)offset, (void)size;
}

static int fake_evict(struct disk *disk, int file, uint64_t offset, uint64_t size)
{
    inode_evict(fake_of(disk)->handles[file], offset / PAGE, pages_for(offset + size));
    return 0;
}

static int64_t fake_now_us(struct disk *disk)
{
    return fake_of(disk)->now_us;
}

struct fake_disk *fake_disk_new(uint64_t seed)
{
    struct fake_disk *fake = xcalloc(1, sizeof(*fake));

    fake->table = (struct disk){
        .open_folder = fake_open_folder,
        .sync_folder = fake_sync_folder,
        .list = fake_list,
        .space = fake_space,
        .rename = fake_rename,
        .remove = fake_remove,
        .open = fake_open,
        .close = fake_close,
        .read = fake_read,
        .write = fake_write,
        .allocate = fake_allocate,
        .sync = fake_sync,
        .begin_sync = fake_begin_sync,
        .evict = fake_evict,
        .now_us = fake_now_us,
    };
    fake->random.state = seed;
    fake->capacity = (uint64_t)1 << 40;
    fake->handle_limit = HANDLES;
    fake->fail_at = fake->halt_at = NEVER;
    return fake;
}

void fake_disk_free(struct fake_disk **fake_p)
{
    struct fake_disk *fake = *fake_p;

    if (fake == NULL)
        return;
    fake_disk_restart(fake);
    settle_changes(fake, true);
    names_clear(&fake->names);
    names_clear(&fake->synced_names);
    free(fake->names.items);
    free(fake->synced_names.items);
    free(fake->changes);
    free(fake);
    *fake_p = NULL;
}

struct disk *fake_disk_table(struct fake_disk *fake)
{
    return &fake->table;
}

void fake_disk_set_capacity(struct fake_disk *fake, uint64_t bytes)
{
    fake->capacity = bytes;
}

uint64_t fake_disk_used_bytes(const struct fake_disk *fake)
{
    uint64_t bytes = 0;

    for (size_t i = 0; i < fake->names.count; i++)
        bytes += fake->names.items[i].inode->page_count * PAGE;
    return bytes;
}

void fake_disk_set_handle_limit(struct fake_disk *fake, size_t count)
{
    fake->handle_limit = MIN(count, HANDLES);
}

uint64_t fake_disk_operations(const struct fake_disk *fake)
{
    return fake->operations;
}

uint64_t fake_disk_syncs(const struct fake_disk *fake)
{
    return fake->syncs;
}

uint64_t fake_disk_reads(const struct fake_disk *fake)
{
    return fake->reads;
}

void fake_disk_fail_after(struct fake_disk *fake, uint64_t count, int error_number)
{
    fake->fail_at = fake->operations + count;
    fake->fail_with = error_number;
}

void fake_disk_halt_after(struct fake_disk *fake, uint64_t count)
{
    fake->halt_at = fake->operations + count;
}

bool fake_disk_halted(const struct fake_disk *fake)
{
    return fake->halted;
}

void fake_disk_restart(struct fake_disk *fake)
{
    for (int handle = 0; handle <= FOLDER_HANDLE; handle++)
        fake_close(&fake->table, handle);
    fake->halted = false;
    fake->fail_at = fake->halt_at = NEVER;
}

void fake_disk_power_cut(struct fake_disk *fake)
{
    fake_disk_restart(fake);
    settle_changes(fake, false);
    names_clear(&fake->names);
    for (size_t i = 0; i < fake->synced_names.count; i++) {
        const struct name *name = &fake->synced_names.items[i];
        struct inode *inode = name->inode;

        inode_scatter(fake, inode);
        inode_evict(inode, 0, inode->page_count);
        if (inode->size > inode->synced_size && below(fake, 2) == 0)
            inode_resize(inode, inode->synced_size + below(fake, inode->size - inode->synced_size));
        inode->synced_size = inode->size;
        names_set(&fake->names, name->text, inode);
    }
}

size_t fake_disk_file_count(const struct fake_disk *fake)
{
    return fake->names.count;
}

const char *fake_disk_file_name(const struct fake_disk *fake, size_t index)
{
    return fake->names.items[index].text;
}

bool fake_disk_get_file(const struct fake_disk *fake, const char *text, struct buf *content_r)
{
    const struct name *name = names_find(&fake->names, text);

    if (name == NULL)
        return false;
    char *room = buf_reserve(content_r, name->inode->size);

    content_r->len += inode_read(name->inode, room, name->inode->size, 0);
    return true;
}

void fake_disk_put_file(struct fake_disk *fake, const char *name, struct str content)
{
    struct inode *inode = xcalloc(1, sizeof(*inode));

    inode_write(inode, content, 0);
    inode_sync(inode);
    change_name(fake, "", name, inode);
    settle_changes(fake, true);
}

void fake_disk_remove_file(struct fake_disk *fake, const char *text)
{
    const struct name *name = names_find(&fake->names, text);

    ASSERT(name != NULL);
    change_name(fake, text, "", name->inode);
    settle_changes(fake, true);
}

struct fake_disk *fake_disk_clone(const struct fake_disk *fake, uint64_t seed)
{
    struct fake_disk *clone = fake_disk_new(seed);
    struct buf content = {0};

    for (size_t i = 0; i < fake->names.count; i++) {
        content.len = 0;
        fake_disk_get_file(fake, fake->names.items[i].text, &content);
        fake_disk_put_file(clone, fake->names.items[i].text, buf_str(&content));
    }
    buf_free(&content);
    clone->capacity = fake->capacity;
    return clone;
}
