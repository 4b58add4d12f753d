#include "comm/contact.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/clock.h"

#define LONGEST_GLANCE (100 * MILLISECOND)
#define LONGEST_IDLE (2 * SECOND)

void contact_dial(struct control *control, int rank)
{
    struct contact *contact = &control->contacts[rank];
    const struct member *members = control->job.members;
    struct hello hello = {control->job.token, control->job.rank, rank};

    if (contact->channel || clock_now() - contact->dialled_at < REDIAL_PAUSE)
        return;
    struct socket_address address = members[rank].host == members[control->job.rank].host
                                        ? socket_local(contact->doors.local_name)
                                        : doors_tcp(&contact->doors);
    contact->dialled_at = clock_now();
    contact->channel = switchboard_dial(&control->board, &address);
    contact->lacking = contact->channel ? 0 : ENOMEM;
    if (contact->channel) {
        contact->channel->peer = rank;
        channel_send(contact->channel, TELL_HELLO, &hello, sizeof(hello));
    }
}

void contact_ask(struct control *control, int rank)
{
    struct contact *contact = &control->contacts[rank];
    bool asked = contact->asked_at && contact->channel;
    int64_t now = clock_now();

    /* Silence counts only while we listen: a rank that was stopped must not blame the others. */
    contact->silent_for += contact->asked_at ? MIN(now - contact->asked_at, LONGEST_GLANCE) : 1;
    contact->asked_at = now;
    contact_dial(control, rank);
    if (contact->channel && !asked) {
        channel_send(contact->channel, TELL_QUESTION, NULL, 0);
        switchboard_ring(&control->board);
    }
}

static bool is_sound(const struct status *status, int size)
{
    for (int i = 0; i < HISTORY_CALLS; i++)
        if (!call_is_known(&status->calls.calls[i]))
            return false;
    return status->suspect.rank >= -1 && status->suspect.rank < size;
}

void contact_hear_status(struct control *control, int rank, const struct frame *frame)
{
    struct contact *contact = &control->contacts[rank];

    if (frame->bytes != sizeof(struct status) || !is_sound(frame->data, control->job.size))
        return;
    if (!contact->status && !(contact->status = malloc(sizeof(struct status))))
        return;
    memcpy(contact->status, frame->data, sizeof(struct status));
    contact->asked_at = contact->silent_for = 0;
    contact->answered_at = clock_now();
}

/* Both ends watch such a connection for the other's death, so it stays. */
static bool is_neighbour(const struct control *control, int rank)
{
    int distance = wrap(rank - control->job.rank, control->job.size);

    return (distance & (distance - 1)) == 0;
}

int64_t contact_hang_up_idle(struct control *control)
{
    int64_t now = clock_now();
    int64_t next = NEVER;

    for (int i = 0; i < control->board.count; i++) {
        struct channel *channel = control->board.channels[i];

        if (!channel->dialled || channel->peer < 0 || is_neighbour(control, channel->peer))
            continue;
        struct contact *contact = &control->contacts[channel->peer];
        if (contact->asked_at)
            continue;
        if (now < contact->answered_at + LONGEST_IDLE) {
            next = MIN(next, contact->answered_at + LONGEST_IDLE);
            continue;
        }
        channel_send(channel, TELL_THANKS, NULL, 0);
        channel_hang_up(channel);
        channel->peer = -1;
        contact->channel = NULL;
    }
    return next;
}
