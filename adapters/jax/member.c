/* Python's threads settle the members, and XLA's wait for them. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "adapter.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t settled = PTHREAD_COND_INITIALIZER;

struct member *member_make(int rank, int size)
{
    struct member *member = malloc(sizeof(*member));

    if (member)
        *member = (struct member){rank, size};
    return member;
}

void member_settle(struct member *member, LcalCommPtr comm, const char *failure)
{
    member->comm = comm;
    snprintf(member->failure, sizeof(member->failure), "%s", failure);
    pthread_mutex_lock(&lock);
    member->is_settled = true;
    pthread_cond_broadcast(&settled);
    pthread_mutex_unlock(&lock);
}

LcalCommPtr member_await(struct member *member)
{
    if (!member->is_settled) {
        pthread_mutex_lock(&lock);
        while (!member->is_settled)
            pthread_cond_wait(&settled, &lock);
        pthread_mutex_unlock(&lock);
    }
    return member->comm;
}
