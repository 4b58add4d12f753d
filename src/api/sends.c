/* Sends, receives and their groups. */
#include <stdlib.h>

#include "api/buffers.h"
#include "comm/batch.h"
#include "lcal_ext.h"

/* A call that waits for LcclGroupEnd. Its handles are looked up again then. */
struct grouped {
    LcalCommPtr comm;
    aclrtStream stream;
    struct batch_entry entry;
};

enum { FEW = 8 };

static _Thread_local struct group {
    int depth;
    int count;
    struct grouped few[FEW];
    struct grouped *many; /* takes over once `few` is full */
} group;

static int find_handles(struct grouped *call)
{
    TRY(comm_find(call->comm, &call->entry.comm));
    return comm_find_stream(call->entry.comm, call->stream, &call->entry.stream);
}

static int check(struct grouped *call)
{
    const struct errand *errand = &call->entry.errand;
    int64_t bytes;

    TRY(find_handles(call));
    TRY(check_count(errand->count, errand->type, 1, &bytes));
    if (errand->peer < (errand->sends ? 0 : LCCL_ANY_PEER) ||
        errand->peer >= call->entry.comm->size)
        return REFUSE("peer is %d; use 0 to %d", errand->peer, call->entry.comm->size - 1);
    if (errand->tag < 0)
        return REFUSE("tag is %d; it cannot be negative", errand->tag);
    return check_buffer(errand->buffer, errand->sends ? "send" : "receive", bytes, errand->type);
}

static int add_to_group(struct group *open, const struct grouped *call)
{
    bool full = open->count >= FEW && !(open->count & (open->count - 1));

    if (full) {
        struct grouped *many = realloc(open->many, 2 * open->count * sizeof(*many));

        if (!many)
            return error_no_memory("a group");
        for (int i = 0; !open->many && i < FEW; i++)
            many[i] = open->few[i];
        open->many = many;
    }
    (open->many ? open->many : open->few)[open->count++] = *call;
    return 0;
}

static int submit(struct errand errand, LcalCommPtr comm, aclrtStream stream)
{
    struct grouped call = {comm, stream, {.errand = errand}};

    if (check(&call) != 0)
        return REFUSE("%s: %s", errand.sends ? "Send" : "Recv", error_text());
    return group.depth ? add_to_group(&group, &call) : batch_submit(&call.entry, 1);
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
    group.depth++;
    return 0;
}

int LcclGroupEnd(void)
{
    struct group *open = &group;
    struct batch_entry few[FEW];

    if (!open->depth)
        return REFUSE("LcclGroupEnd has no LcclGroupStart on this thread");
    if (--open->depth)
        return 0;

    struct grouped *calls = open->many ? open->many : open->few;
    int count = open->count;
    struct batch_entry *entries = count > FEW ? malloc(count * sizeof(*entries)) : few;
    int code = entries ? 0 : error_no_memory("a group");
    for (int i = 0; i < count && !code; i++) {
        code = find_handles(&calls[i]);
        entries[i] = calls[i].entry;
    }
    free(open->many);
    open->many = NULL;
    open->count = 0;
    if (!code)
        code = batch_submit(entries, count);
    if (entries != few)
        free(entries);
    return code;
}
