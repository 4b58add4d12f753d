#include "control/contact.h"

#include <errno.h>
#include <stdlib.h>

#include "base/arithmetic.h"
#include "base/clock.h"

#define LONGEST_GLANCE (100 * MILLISECOND)
#define LONGEST_IDLE (2 * SECOND)

void contact_tell_all(struct control *control, uint32_t type, const void *data, size_t bytes)
{
    for (int i = 0; i < control->board.count; i++)
        if (control->board.channels[i]->peer >= 0 || control->board.channels[i]->was_proven)
            channel_send(control->board.channels[i], type, data, bytes);
}

void contact_tell_listeners(struct control *control, uint32_t type, const void *data, size_t bytes)
{
    for (int i = 0; i < control->board.count; i++) {
        struct channel *channel = control->board.channels[i];

        if (channel->peer >= 0 && channel->was_proven && !channel_has_output(channel))
            channel_send(channel, type, data, bytes);
    }
}

struct socket_address contact_address(const struct control *control, int rank)
{
    const struct member *members = control->job.members;
    const struct doors *doors = &control->contacts[rank].doors;

    return members[rank].host == members[control->job.rank].host ? socket_local(doors->local_name)
                                                                 : doors_tcp(doors);
}

void contact_dial(struct control *control, int rank)
{
    struct contact *contact = &control->contacts[rank];
    struct hello hello = {control->job.token, control->job.rank, rank};

    if (contact->channel || clock_now() - contact->dialled_at < REDIAL_PAUSE)
        return;
    struct socket_address address = contact_address(control, rank);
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
    return recent_is_sound(&status->calls) && status->suspect.rank >= -1 &&
           status->suspect.rank < size && status->suspect.hops >= 0 && status->suspect.hops < size;
}

static void see_end(struct control *control, int rank, enum presence presence)
{
    control->contacts[rank].presence = presence;
    rank_set_add(&control->own.seen_to_end, rank);
}

void contact_hear_status(struct control *control, int rank, const struct frame *frame)
{
    struct contact *contact = &control->contacts[rank];
    const struct status *status = frame->data;

    if (frame->type == TELL_GOODBYE)
        see_end(control, rank, PEER_LEFT);
    if (frame->bytes != sizeof(*status) || !is_sound(status, control->job.size))
        return;
    audit_hear_calls(control, &(struct rank_calls){rank, status->calls});
    if (frame->type == TELL_GOODBYE)
        audit_hear_departure(control, &(struct departure){rank, status->calls.finished});
    control->own.is_out |= status->regrouping.stage == STAGE_DONE &&
                           !rank_set_has(&status->regrouping.survivors, control->job.rank);
    if (!contact->status && !(contact->status = malloc(sizeof(struct status))))
        return;
    *contact->status = *status;
    contact->asked_at = contact->silent_for = 0;
    contact->unreachable_from = contact->unreachable_until = 0;
    contact->answered_at = clock_now();
}

/* ---- Channels that end ---- */

static const char *who_is(const struct control *control, int rank, char text[MEMBER_TEXT_BYTES])
{
    return member_describe(&control->job.members[rank], rank, text);
}

int control_blame_host(const struct control *control, int rank)
{
    char who[MEMBER_TEXT_BYTES];

    return error_set(LCAL_ERROR_PEER_LOST,
                     "%s is cut off: its host has not answered rank %d for %g s; check the host "
                     "and the network, or raise LCCL_HOST_TIMEOUT",
                     who_is(control, rank, who), control->job.rank,
                     clock_seconds(control->board.host_timeout));
}

/* Only an orderly close proves a death. A live peer that has given up on this host resets. */
static void lose_proven(struct control *control, const struct channel *channel)
{
    char who[MEMBER_TEXT_BYTES];

    if (channel->local || socket_traffic(channel->socket).closed_by_peer)
        see_end(control, channel->peer, PEER_VANISHED);
    else
        control->own.lost_touch |= channel_is_cut_off(channel);
    if (channel->cause == ETIMEDOUT)
        control_blame_host(control, channel->peer);
    else
        error_format("%s died or was cut off; see its output, then shrink or restart the job",
                     who_is(control, channel->peer, who));
    control_raise_locked(control, LCAL_ERROR_PEER_LOST, false);
}

static void note_unreachable(struct control *control, const struct channel *channel)
{
    struct contact *contact = &control->contacts[channel->peer];

    if (channel->opened_at - contact->unreachable_until > LONGEST_GLANCE)
        contact->unreachable_from = channel->opened_at;
    contact->unreachable_until = clock_now();
    control->own.lost_touch |= control_failed(control);
}

static void raise_refusal(struct control *control, const struct channel *channel)
{
    char who[MEMBER_TEXT_BYTES];

    error_format("TLS from rank %d to %s failed: %s; give every rank a current certificate from "
                 "the same CA",
                 control->job.rank, who_is(control, channel->peer, who), channel->tls_failure);
    control_raise_locked(control, LCAL_ERROR_BOOTSTRAP, false);
}

void contact_lose_channel(struct control *control, const struct channel *channel)
{
    struct contact *contact = &control->contacts[channel->peer];

    if (contact->channel == channel)
        contact->channel = NULL;
    if (channel->state == CHANNEL_FAILED_HERE) {
        contact->lacking = channel->cause;
    } else if (contact->presence != PEER_PRESENT) {
        return;
    } else if (channel->was_proven) {
        lose_proven(control, channel);
    } else if (control->running && channel_is_cut_off(channel)) {
        note_unreachable(control, channel);
    } else if (channel->state != CHANNEL_ENDED) {
        /* It may have left cleanly, which is no fault unless somebody waits for it. */
        contact->presence = PEER_VANISHED;
        if (*channel->tls_failure)
            raise_refusal(control, channel);
    }
}

/* ---- Idle channels ---- */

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
