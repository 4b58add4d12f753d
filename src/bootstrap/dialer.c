#include "bootstrap/dialer.h"

#include <string.h>

#include "base/arithmetic.h"
#include "base/clock.h"

/* The longer one is for an address whose host has answered: the server may only be busy. */
#define HEAD_START (250 * MILLISECOND)
#define ANSWERED_HEAD_START (2 * SECOND)

static bool has_winner(struct dialer *dialer)
{
    for (int i = 0; i < dialer->count; i++)
        if (dialer->dials[i].connection && dialer->dials[i].connection->was_authenticated)
            dialer->was_answered = true;
    return dialer->was_answered;
}

static int count_attempts(const struct dialer *dialer)
{
    int count = 0;

    for (int i = 0; i < dialer->count; i++)
        count += dialer->dials[i].connection != NULL;
    return count;
}

static void give_head_start(struct dialer *dialer, const struct dial *dial, int64_t deadline)
{
    while (dial->connection && !has_winner(dialer)) {
        bool is_answered = socket_traffic(dial->connection->socket).packets_in;
        int64_t until = MIN(deadline, dial->connection->opened_at +
                                          (is_answered ? ANSWERED_HEAD_START : HEAD_START));

        if (clock_now() >= until)
            return;
        event_loop_serve(dialer->loop, until);
    }
}

static struct connection *take_winner(struct dialer *dialer)
{
    struct connection *winner = NULL;

    for (struct dial *dial = dialer->dials; dial < dialer->dials + dialer->count; dial++) {
        if (!winner && dial->connection && dial->connection->was_authenticated) {
            winner = dial->connection;
            *dial = (struct dial){dial->address, .ending = CONNECTION_ENDED};
        } else if (dial->connection) {
            connection_hang_up(dial->connection);
            dial->connection = NULL;
        }
    }
    return winner;
}

int dialer_dial(struct dialer *dialer, int64_t deadline, struct connection **connection)
{
    *connection = NULL;
    dialer->was_answered = false;
    for (int i = 0; i < dialer->count && !has_winner(dialer); i++) {
        struct dial *dial = &dialer->dials[i];

        dial->connection = dial->connection ?: event_loop_connect(dialer->loop, &dial->address);
        if (!dial->connection)
            return error_no_memory("the bootstrap server");
        give_head_start(dialer, dial, deadline);
    }
    while (count_attempts(dialer) == dialer->count && !has_winner(dialer) && clock_now() < deadline)
        event_loop_serve(dialer->loop, deadline);
    if (has_winner(dialer))
        *connection = take_winner(dialer);
    return 0;
}

bool dialer_note_end(struct dialer *dialer, const struct connection *connection)
{
    for (struct dial *dial = dialer->dials; dial < dialer->dials + dialer->count; dial++) {
        if (dial->connection != connection)
            continue;
        *dial = (struct dial){dial->address, NULL, connection->state, connection->cause};
        dialer->was_answered |= connection->was_authenticated;
        return true;
    }
    return false;
}

const struct dial *dialer_find(const struct dialer *dialer, enum connection_state ending)
{
    for (int i = 0; i < dialer->count; i++)
        if (dialer->dials[i].ending == ending)
            return &dialer->dials[i];
    return NULL;
}

bool dialer_is_refused(const struct dialer *dialer)
{
    return !dialer_find(dialer, CONNECTION_NEW) && !dialer_find(dialer, CONNECTION_ENDED);
}

static const char *outcome_of(const struct dial *dial)
{
    if (dial->ending == CONNECTION_NEW)
        return "no answer";
    if (dial->ending == CONNECTION_DENIED)
        return "another job or user";
    return dial->cause ? strerror(dial->cause) : "hung up";
}

void dialer_describe(const struct dialer *dialer, struct text *text)
{
    char address[SOCKET_TEXT_BYTES];

    for (int i = 0; i < dialer->count; i++)
        text_add(text, "%s%s: %s", i ? "; " : "",
                 socket_describe(&dialer->dials[i].address, address),
                 outcome_of(&dialer->dials[i]));
}
