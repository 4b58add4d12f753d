#include "transport/shm/pool.h"

/* After this much the sender changes halves if it can, so that it touches no more memory than its
 * readers' lag demands. Asking them costs a cache miss, which shorter messages share. */
#define CHANGE_HALVES_AFTER (8 * KIB)

/* Null once all have released the half. */
static const struct link *find_laggard(struct pool *pool, int half)
{
    for (struct pool_reader *reader; (reader = pool->readers[half]);) {
        if (!reader_has_released(reader, reader->reads_until[half]))
            return reader->link;
        reader->reads_until[half] = 0;
        pool->readers[half] = reader->next[half];
    }
    return NULL;
}

const struct link *pool_reserve(struct pool *pool, size_t bytes, uint64_t *offset)
{
    bool is_full = pool->used + bytes > pool->half_bytes;

    if (is_full || (pool->used >= CHANGE_HALVES_AFTER && !pool->is_reserved)) {
        const struct link *laggard = find_laggard(pool, !pool->half);

        if (laggard && is_full)
            return laggard;
        if (!laggard) {
            pool->half = !pool->half;
            pool->used = 0;
        }
    }
    pool->is_reserved = true;
    *offset = pool->half * pool->half_bytes + pool->used;
    return NULL;
}

void pool_post(struct pool *pool, uint64_t offset, size_t bytes, struct pool_reader *reader,
               uint64_t sequence)
{
    int half = pool->half;

    pool->is_reserved = false;
    pool->used = offset - half * pool->half_bytes + round_up(bytes, CACHE_LINE);
    if (!reader->reads_until[half]) {
        reader->next[half] = pool->readers[half];
        pool->readers[half] = reader;
    }
    reader->reads_until[half] = sequence;
}
