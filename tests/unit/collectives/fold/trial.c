#include "unit/collectives/fold/trial.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/arithmetic.h"

enum { FILLER = 0xa5, MAX_BUFFERS = 2 * 4096, MARGIN = 256 };

/* Pages with a guard page on each side, kept from trial to trial. */
static struct send_buffer {
    char *start;
    size_t bytes;
} rooms[MAX_BUFFERS];

static uint64_t random_bits(void)
{
    static unsigned short state[3] = {1, 2, 3};
    uint64_t high = (uint32_t)jrand48(state);
    return high << 32 | (uint32_t)jrand48(state);
}

unsigned trial_random(unsigned limit)
{
    return random_bits() % limit;
}

/* Random bits alone would seldom be special, equal, or near enough to each other to round. */
static uint64_t random_element(HcclDataType type)
{
    static const double specials[] = {0.0, -0.0, 1, -1, INFINITY, -INFINITY, NAN};
    bool is_float = reference_encode(type, 1) != 1;
    uint64_t sign = UINT64_C(1) << (8 * reference_size(type) - 1);
    switch (trial_random(8)) {
    case 0:
        return reference_encode(type, specials[trial_random(is_float ? COUNT_OF(specials) : 4)]);
    case 1:
        return sign + trial_random(5) - 2;
    case 2: /* for floats, among the largest finite ones */
        return is_float ? (reference_encode(type, INFINITY) - 1 - trial_random(3)) ^
                              trial_random(2) * sign
                        : random_bits();
    case 3:
        return random_bits();
    default:
        return is_float ? reference_encode(type, (trial_random(60000) - 30000.0) / 999)
                        : random_bits() | 1;
    }
}

static char *place(struct send_buffer *room, size_t bytes, size_t alignment,
                   enum placement placement)
{
    if (room->bytes < bytes + MARGIN) {
        size_t page = sysconf(_SC_PAGESIZE);
        if (room->start)
            munmap(room->start - page, room->bytes + 2 * page);
        room->bytes = round_up(bytes + MARGIN, page);
        char *mapping =
            mmap(NULL, room->bytes + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        cr_assert_neq(mapping, MAP_FAILED);
        room->start = mapping + page;
        cr_assert_eq(mprotect(room->start, room->bytes, PROT_READ | PROT_WRITE), 0);
    }
    memset(room->start, FILLER, room->bytes);
    if (placement != SCATTERED)
        return placement == AFTER_GUARD ? room->start : room->start + room->bytes - bytes;
    size_t step = trial_random(2) ? alignment : 16;
    return room->start + trial_random(MARGIN / step) * step;
}

static bool is_filler(const char *from, const char *to)
{
    return from == to || (*from == (char)FILLER && memcmp(from, from + 1, to - from - 1) == 0);
}

static void check_buffer(const struct trial *trial, int index, const char *buffer,
                         const char *expected, size_t bytes)
{
    const struct send_buffer *room = &rooms[index];
    if (memcmp(buffer, expected, bytes) == 0 && is_filler(room->start, buffer) &&
        is_filler(buffer + bytes, room->start + room->bytes))
        return;

    size_t right = 0;
    while (right < bytes && buffer[right] == expected[right])
        right++;
    cr_assert_fail(
        "%s: type %d into %d, op %d, %d sources, %d targets, divisor %d: buffer %d at %p "
        "is wrong from byte %zu of %zu, or around them",
        trial->set, trial->operation.from, trial->operation.to, trial->operation.op,
        trial->source_count, trial->target_count, trial->divisor, index, (const void *)buffer,
        right, bytes);
}

void trial_run(struct trial trial)
{
    static char *buffers[MAX_BUFFERS]; /* the sources, then the targets */
    size_t narrow = reference_size(trial.operation.from), wide = reference_size(trial.operation.to);
    size_t bytes = trial.count * narrow;
    char **targets = buffers + trial.source_count;
    char *result = malloc(trial.count * wide + trial.source_count * bytes + 1);
    char *originals = result + trial.count * wide;

    for (int s = 0; s < trial.source_count; s++) {
        buffers[s] = place(&rooms[s], bytes, narrow, trial.placement);
        for (size_t i = 0; i < trial.count; i++) {
            uint64_t bits = trial.every_value && s == 0 ? i : random_element(trial.operation.from);
            memcpy(buffers[s] + i * narrow, &bits, narrow);
        }
        memcpy(originals + s * bytes, buffers[s], bytes);
    }
    for (int t = 0; t < trial.target_count; t++)
        targets[t] =
            place(&rooms[trial.source_count + t], trial.count * wide, wide, trial.placement);
    int overwritten = trial.in_place ? (int)trial_random(trial.source_count) : -1;
    if (trial.in_place)
        targets[0] = buffers[overwritten];

    struct fold fold = {(const char *const *)buffers,
                        targets,
                        trial.source_count,
                        trial.target_count,
                        trial.streamed,
                        trial.divisor,
                        bytes,
                        trial.streams_half};
    for (size_t i = 0; i < trial.count; i++) {
        uint64_t bits = reference_fold(trial.operation, &fold, i);
        memcpy(result + i * wide, &bits, wide);
    }
    trial.kernel(&fold);

    for (int s = 0; s < trial.source_count; s++)
        check_buffer(&trial, s, buffers[s], s == overwritten ? result : originals + s * bytes,
                     bytes);
    for (int t = trial.in_place; t < trial.target_count; t++)
        check_buffer(&trial, trial.source_count + t, targets[t], result, trial.count * wide);
    free(result);
}
