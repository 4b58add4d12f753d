#include "control/record.h"

static bool is_sound_rank(const struct rank_record *record)
{
    for (int i = 0; i < record_asked_count(record); i++)
        if (record->asked[i].rank >= record->head.size)
            return false;
    return true;
}

static bool is_sound_comm(const struct comm_record *record)
{
    size_t before_fault = sizeof(*record) + record->wait_count * sizeof(*record->waits) +
                          record->delay_count * sizeof(struct delay);

    if (before_fault >= record->head.bytes || ((const char *)record)[record->head.bytes - 1] ||
        record->rank >= record->size || record->size > record->head.size)
        return false;
    for (int i = 0; i < control_peer_count(record->size); i++)
        if (record->peers[i].mux_rank >= record->head.size)
            return false;
    for (int i = 0; i < record->wait_count; i++) {
        const struct recorded_wait *wait = &record->waits[i];

        if (wait->peer < -1 || wait->peer >= record->size || wait->title[STALL_TITLE_BYTES - 1])
            return false;
    }
    return true;
}

static bool is_sound(const struct record *record)
{
    switch (record->kind) {
    case RECORD_OFFER:
        return record->bytes == sizeof(struct offer_record);
    case RECORD_MEMBER:
        return record->bytes == sizeof(struct member_record);
    case RECORD_COMM:
        return record->bytes >= sizeof(struct comm_record) &&
               is_sound_comm((const struct comm_record *)record);
    case RECORD_RANK:
        return record->bytes >= sizeof(struct rank_record) &&
               is_sound_rank((const struct rank_record *)record);
    default:
        return false;
    }
}

const struct record *record_next(const void *batch, size_t bytes, size_t *offset)
{
    const struct record *record = (const struct record *)((const char *)batch + *offset);
    size_t left = bytes - *offset;

    if (left < sizeof(*record) || record->bytes > MIN(left, MAX_RECORD_BYTES) ||
        record->bytes % RECORD_ALIGNMENT || record->rank >= record->size ||
        record->size > MAX_RANKS || !is_sound(record))
        return NULL;
    *offset += record->bytes;
    return record;
}
