/* Sends, receives and their groups. */
#include <stdlib.h>

#include "api/buffers.h"
#include "comm/batch.h"
#include "lcal_ext.h"

/* The calls that wait for LcclGroupEnd. A call outside a group is a group of one. */
struct group {
    int depth;
    int count;
    struct batch_entry few[FEW_ENTRIES];
    struct batch_entry *many; /* takes over once `few` is full */
};

/* Out of line, or the compiler would ask the dynamic linker for the address at each use. */
OUTLINE struct group *this_threads_group(void)
{
    static _Thread_local struct group group;

    return &group;
}

static struct batch_entry *entries_of(struct group *group)
{
    return group->many ? group->many : group->few;
}

OUTLINE int double_room(struct group *group)
{
    struct batch_entry *many = realloc(group->many, 2 * group->count * sizeof(*many));

    if (!many)
        return error_no_memory("a group");
    for (int i = 0; !group->many && i < FEW_ENTRIES; i++)
        many[i] = group->few[i];
    group->many = many;
    return 0;
}

INLINE int find_handles(struct batch_entry *entry)
{
    TRY(comm_find(entry->comm_handle, &entry->comm));
    return comm_find_stream(entry->comm, entry->stream_handle, &entry->stream);
}

INLINE int check(struct batch_entry *entry)
{
    const struct errand *errand = &entry->errand;
    int64_t bytes;

    TRY(find_handles(entry));
    TRY(check_count(errand->count, errand->type, 1, &bytes));
    if (errand->peer < (errand->sends ? 0 : LCCL_ANY_PEER) || errand->peer >= entry->comm->size)
        return REFUSE("peer is %d; use 0 to %d", errand->peer, entry->comm->size - 1);
    if (errand->tag < 0)
        return REFUSE("tag is %d; it cannot be negative", errand->tag);
    return check_buffer(errand->buffer, errand->sends ? "send" : "receive", bytes, errand->type);
}

INLINE int submit(struct errand errand, LcalCommPtr comm, aclrtStream stream)
{
    struct group *group = this_threads_group();

    if (group->count >= FEW_ENTRIES && !(group->count & (group->count - 1)))
        TRY(double_room(group));
    struct batch_entry *entry = &entries_of(group)[group->count];
    entry->errand = errand;
    entry->comm_handle = comm;
    entry->stream_handle = stream;
    if (check(entry) != 0)
        return REFUSE("%s: %s", errand.sends ? "Send" : "Recv", error_text());
    if (!group->depth)
        return batch_submit(entry, 1);
    group->count++;
    return 0;
}

int LcclSend(void *buf, int64_t count, HcclDataType dataType, int peer, int tag, LcalCommPtr comm,
             aclrtStream stream)
{
    return submit((struct errand){true, dataType, peer, tag, count, buf}, comm, stream);
}

int LcclRecv(void *buf, int64_t count, HcclDataType dataType, int peer, int tag, LcalCommPtr comm,
             aclrtStream stream)
{
    return submit((struct errand){false, dataType, peer, tag, count, buf}, comm, stream);
}

int LcclRecvFrom(void *buf, int64_t count, HcclDataType dataType, int peer, int tag, int *sender,
                 LcalCommPtr comm, aclrtStream stream)
{
    TRY(require(sender, "sender"));
    return submit((struct errand){false, dataType, peer, tag, count, buf, sender}, comm, stream);
}

int LcclGroupStart(void)
{
    this_threads_group()->depth++;
    return 0;
}

int LcclGroupEnd(void)
{
    struct group *group = this_threads_group();
    struct batch_entry *entries = entries_of(group);
    int code = 0;

    if (!group->depth)
        return REFUSE("LcclGroupEnd has no LcclGroupStart on this thread");
    if (--group->depth)
        return 0;
    for (int i = 0; i < group->count && !code; i++)
        code = find_handles(&entries[i]); /* which may have been destroyed meanwhile */
    if (!code)
        code = batch_submit(entries, group->count);
    free(group->many);
    group->many = NULL;
    group->count = 0;
    return code;
}
