/* Sends, receives and their groups. */
#include "api/p2p.h"

#include <stdlib.h>

#include "api/buffers.h"
#include "comm/ops/p2p_op.h"
#include "lcal_ext.h"

/* The calls that wait for LcclGroupEnd. A call outside a group is a group of one. */
struct group {
    int depth;
    int count;
    struct p2p_submission few[FEW_SUBMISSIONS];
    struct p2p_submission *many; /* takes over once `few` is full */
    struct fence *held_frees;
};

/* Out of line, or the compiler would ask the dynamic linker for the address at each use. */
OUTLINE struct group *this_threads_group(void)
{
    static _Thread_local struct group group;

    return &group;
}

static struct p2p_submission *entries_of(struct group *group)
{
    return group->many ? group->many : group->few;
}

struct fence **group_held_frees(void)
{
    struct group *group = this_threads_group();

    return group->count ? &group->held_frees : NULL;
}

bool group_uses(const void *start, size_t bytes)
{
    struct group *group = this_threads_group();

    for (int i = 0; i < group->count; i++)
        if ((uintptr_t)entries_of(group)[i].call.buffer - (uintptr_t)start < bytes)
            return true;
    return false;
}

OUTLINE int grow(struct group *group)
{
    struct p2p_submission *many = realloc(group->many, 2 * group->count * sizeof(*many));

    if (!many)
        return error_no_memory("a group");
    for (int i = 0; !group->many && i < FEW_SUBMISSIONS; i++)
        many[i] = group->few[i];
    group->many = many;
    return 0;
}

INLINE int find_handles(struct p2p_submission *entry, struct comm **comm)
{
    TRY(comm_find(entry->comm_handle, comm));
    entry->p2p = &(*comm)->p2p;
    entry->driver = &(*comm)->driver;
    return comm_find_stream(*comm, entry->stream_handle, &entry->stream);
}

INLINE int check(struct p2p_submission *entry)
{
    const struct p2p_call *call = &entry->call;
    struct comm *comm;
    int64_t bytes;

    TRY(find_handles(entry, &comm));
    TRY(check_count(call->count, call->type, 1, &bytes));
    if (call->peer < (call->sends ? 0 : LCCL_ANY_PEER) || call->peer >= comm->size)
        return REFUSE("peer is %d; use 0 to %d", call->peer, comm->size - 1);
    if (call->tag < 0)
        return REFUSE("tag is %d; it cannot be negative", call->tag);
    return check_buffer(call->buffer, call->sends ? "send" : "receive", bytes, call->type);
}

INLINE int submit(struct p2p_call call, LcalCommPtr comm, aclrtStream stream)
{
    struct group *group = this_threads_group();

    if (group->count >= FEW_SUBMISSIONS && !(group->count & (group->count - 1)))
        TRY(grow(group));
    struct p2p_submission *entry = &entries_of(group)[group->count];
    entry->call = call;
    entry->comm_handle = comm;
    entry->stream_handle = stream;
    if (check(entry) != 0)
        return REFUSE("%s: %s", call.sends ? "Send" : "Recv", error_text());
    if (!group->depth)
        return p2p_op_submit(entry, 1);
    group->count++;
    return 0;
}

int LcclSend(void *buf, int64_t count, HcclDataType dataType, int peer, int tag, LcalCommPtr comm,
             aclrtStream stream)
{
    return submit((struct p2p_call){true, dataType, peer, tag, count, buf}, comm, stream);
}

int LcclRecv(void *buf, int64_t count, HcclDataType dataType, int peer, int tag, LcalCommPtr comm,
             aclrtStream stream)
{
    return submit((struct p2p_call){false, dataType, peer, tag, count, buf}, comm, stream);
}

int LcclRecvFrom(void *buf, int64_t count, HcclDataType dataType, int peer, int tag, int *sender,
                 LcalCommPtr comm, aclrtStream stream)
{
    TRY(require(sender, "sender"));
    return submit((struct p2p_call){false, dataType, peer, tag, count, buf, sender}, comm, stream);
}

int LcclGroupStart(void)
{
    this_threads_group()->depth++;
    return 0;
}

int LcclGroupEnd(void)
{
    struct group *group = this_threads_group();
    struct p2p_submission *entries = entries_of(group);
    struct comm *comm;
    int code = 0;

    if (!group->depth)
        return REFUSE("LcclGroupEnd has no LcclGroupStart on this thread");
    if (--group->depth)
        return 0;
    for (int i = 0; i < group->count && !code; i++)
        code = find_handles(&entries[i], &comm); /* which may have been destroyed meanwhile */
    if (!code)
        code = p2p_op_submit(entries, group->count);
    if (group->held_frees)
        deferred_free_resume(&group->held_frees);
    free(group->many);
    group->many = NULL;
    group->count = 0;
    return code;
}
