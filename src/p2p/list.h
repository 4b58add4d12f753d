/* These are the lists that requests and messages wait in: circular, and linked through their items,
 * so that adding and removing one neither allocates nor searches. */
#ifndef P2P_LIST_H
#define P2P_LIST_H

#include <stdbool.h>
#include <stddef.h>

/* A list's head, or an item's place in one. */
struct list {
    struct list *next;
    struct list *previous;
};

#define ITEM_OF(place, type, field) ((type *)((char *)(place)-offsetof(type, field)))

static inline void list_init(struct list *head)
{
    head->next = head->previous = head;
}

static inline bool list_is_empty(const struct list *head)
{
    return head->next == head;
}

static inline void list_append(struct list *head, struct list *place)
{
    *place = (struct list){head, head->previous};
    head->previous->next = place;
    head->previous = place;
}

static inline void list_remove(const struct list *place)
{
    place->previous->next = place->next;
    place->next->previous = place->previous;
}

#endif
