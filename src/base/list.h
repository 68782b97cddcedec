/* A circular, intrusive, doubly linked list. Heads need list_init; a zeroed link is in no list. */
#ifndef BASE_LIST_H
#define BASE_LIST_H

#include "base/util.h"

struct list {
    struct list *next;
    struct list *prev;
};

static inline void list_init(struct list *head)
{
    head->next = head->prev = head;
}

static inline bool list_empty(const struct list *head)
{
    return head->next == head;
}

static inline bool list_linked(const struct list *link)
{
    return link->next != NULL;
}

/* Puts `link` before `next`. Before the head is the end of the list. */
static inline void list_append(struct list *next, struct list *link)
{
    link->next = next;
    link->prev = next->prev;
    next->prev->next = link;
    next->prev = link;
}

/* Does nothing to a link that is in no list. */
static inline void list_remove(struct list *link)
{
    if (link->next == NULL)
        return;
    link->prev->next = link->next;
    link->next->prev = link->prev;
    link->next = link->prev = NULL;
}

/* Moves every link of `from` to the end of `to`. */
static inline void list_splice(struct list *to, struct list *from)
{
    if (list_empty(from))
        return;
    from->next->prev = to->prev;
    from->prev->next = to;
    to->prev->next = from->next;
    to->prev = from->prev;
    list_init(from);
}

static inline void *list_item_at(const struct list *head, const struct list *link, size_t offset)
{
    return link == head ? NULL : (char *)link - offset;
}

static inline void *list_pop_at(struct list *head, size_t offset)
{
    struct list *link = head->next;

    if (link == head)
        return NULL;
    head->next = link->next;
    link->next->prev = head;
    link->next = link->prev = NULL;
    return (char *)link - offset;
}

/* Each of these gives NULL at the end of the list. */
#define list_first(head, type, member) ((type *)list_item_at(head, (head)->next, offsetof(type, member)))
#define list_last(head, type, member) ((type *)list_item_at(head, (head)->prev, offsetof(type, member)))
#define list_next(head, item, type, member) \
    ((type *)list_item_at(head, (item)->member.next, offsetof(type, member)))
#define list_pop(head, type, member) ((type *)list_pop_at(head, offsetof(type, member)))

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` and `item` form a declaration. */
#define list_each(item, head, type, member)                         \
    for (type *item = list_first(head, type, member); item != NULL; \
         item = list_next(head, item, type, member))

/* The body may remove `item`, but no other. */
#define list_each_safe(item, head, type, member)                           \
    for (type *item = list_first(head, type, member), *item##_next = NULL; \
         item != NULL && (item##_next = list_next(head, item, type, member), true); item = item##_next)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
