/* Puts and gets without RMA: on a shared endpoint, where a registered window could never be taken
 * back (mux.h), or to a window that could not be registered. The data travels in short messages,
 * and the target's CPU copies it. A link serves one access at a time. */
#include <string.h>

#include "transport/fabric/protocol.h"

enum { MAX_PIECES_UNDER_WAY = 32 };

static bool lies_within(uint64_t offset, uint64_t bytes, size_t start, size_t end)
{
    return start <= offset && offset <= end && bytes <= end - offset;
}

static void serve(struct fabric_link *link, const struct header *header)
{
    const struct fabric *fabric = link->fabric;
    uint64_t bytes = header->kind == KIND_PUT ? header->bytes : header->signature;

    if (bytes > fabric->short_payload ||
        !lies_within(header->remote_offset, bytes, 0, fabric->window_bytes))
        return;

    char *place = fabric->window + header->remote_offset;
    if (header->kind == KIND_PUT) {
        memcpy(place, header + 1, bytes);
        fabric_link_send_control(link, (struct header){.kind = KIND_PUT_DONE});
    } else {
        fabric_link_send_short(link,
                               (struct header){.kind = KIND_GOT,
                                               .remote_offset = header->remote_offset,
                                               .bytes = bytes},
                               place);
    }
}

static void take_answer(struct fabric_link *link, const struct header *header)
{
    const struct access *access = link->copying;

    if (!access || (header->kind == KIND_GOT) != access->reads)
        return;
    if (access->reads) {
        if (header->bytes > link->fabric->short_payload ||
            !lies_within(header->remote_offset, header->bytes, link->first_offset, access->offset))
            return;
        memcpy(access->local - (access->offset - header->remote_offset), header + 1, header->bytes);
    }
    link->pieces_under_way--;
}

void fabric_copy_on_header(struct fabric_link *link, const struct header *header)
{
    if (header->kind == KIND_PUT || header->kind == KIND_GET)
        serve(link, header);
    else if (header->kind == KIND_PUT_DONE || header->kind == KIND_GOT)
        take_answer(link, header);
}

static void send_piece(struct fabric_link *link, struct access *access)
{
    size_t bytes = MIN(access->bytes, link->fabric->short_payload);
    struct header header = {.kind = access->reads ? KIND_GET : KIND_PUT,
                            .signature = bytes,
                            .remote_offset = (int64_t)access->offset,
                            .bytes = access->reads ? 0 : bytes};

    fabric_link_send_short(link, header, access->local);
    access_pass(access, bytes);
    link->pieces_under_way++;
}

int fabric_copy(struct fabric_link *link, struct access *access)
{
    if (!link->copying) {
        link->copying = access;
        link->first_offset = access->offset;
        access->is_copying = true;
    }
    if (link->copying != access)
        return PROGRESS_STUCK;
    if (access->bytes && link->pieces_under_way < MAX_PIECES_UNDER_WAY) {
        send_piece(link, access);
        return PROGRESS_MOVED;
    }
    if (link->pieces_under_way)
        return PROGRESS_STUCK;
    link->copying = NULL;
    access->is_copying = false;
    fabric_link_announce(link); /* to an access that waits for its turn */
    return PROGRESS_DONE;
}
