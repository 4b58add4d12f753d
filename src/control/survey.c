#include "control/survey.h"

#include <string.h>

#include "control/contact.h"

#define MIN_INTERVAL (100 * MILLISECOND) /* however many users ask */

enum { MAX_ASKED = 256, MAX_UNANSWERED = 16 };

union any_record {
    struct record head;
    struct rank_record rank;
    struct comm_record comm;
    char bytes[MAX_RECORD_BYTES];
};

_Static_assert(sizeof(struct comm_record) + MAX_STALLS * sizeof(struct recorded_wait) +
                       FLIGHT_RECORDER_DELAYS * sizeof(struct delay) + ERROR_TEXT_BYTES <=
                   MAX_RECORD_BYTES,
               "a record holds a rank's state");

static struct record make_head(const struct control_mux *mux, enum record_kind kind, int rank,
                               size_t bytes)
{
    return (struct record){mux->token, kind, round_up(bytes, RECORD_ALIGNMENT), rank, mux->size};
}

static bool is_usable(const struct connection *connection)
{
    return connection->peer >= 0 && connection->state == CONNECTION_AUTHENTICATED &&
           !connection->hanging_up;
}

/* ---- This rank's answer ---- */

static void describe_waits(const struct control *control, struct comm_record *record)
{
    for (const struct stall *stall = control->stalls; stall < control->stalls + MAX_STALLS;
         stall++) {
        if (!stall->since)
            continue;

        struct recorded_wait *wait = &record->waits[record->wait_count++];
        *wait = (struct recorded_wait){clock_now() - stall->since, stall->number, stall->peer};
        memcpy(wait->title, stall->title, sizeof(wait->title));
    }
}

static void describe_comm(const struct control *control, int max_delays, struct comm_record *record)
{
    const struct control_job *job = &control->job;
    const char *fault = control_failed(control) ? control->fault.text : "";

    *record = (struct comm_record){.token = job->token, .rank = job->rank, .size = job->size};
    record->finished = job->flight_recorder->finished;
    record->begun = job->flight_recorder->begun;
    record->submitted = control->submitted ? *control->submitted : record->begun;
    for (int i = 0; i < control_peer_count(job->size); i++) {
        const struct contact *peer = &control->contacts[control_peer_rank(job->rank, job->size, i)];

        record->peers[i] = (struct known_peer){peer->mux_rank, peer->presence};
    }
    describe_waits(control, record);
    record->delay_count = flight_recorder_copy_delays(job->flight_recorder, record_delays(record),
                                                      max_delays, &record->delays_from);

    size_t fault_bytes = round_up(strlen(fault) + 1, RECORD_ALIGNMENT);
    memset(record_fault(record), 0, fault_bytes);
    memcpy(record_fault(record), fault, strlen(fault) + 1);
    record->head = make_head(control->mux, RECORD_COMM, control->mux->rank,
                             record_fault(record) + fault_bytes - (char *)record);
}

/* From any communicator that has the rank; null if none has. */
static const struct member *find_member(const struct control_mux *mux, int rank)
{
    for (const struct control *control = mux->controls; control; control = control->next)
        if (control->rank_of[rank] >= 0)
            return &control->job.members[control->rank_of[rank]];
    return NULL;
}

static void describe_rank(const struct control_mux *mux, struct rank_record *record)
{
    int64_t now = clock_now();
    int count = 0;

    for (int i = 0; i < mux->loop.count && count < MAX_ASKED; i++) {
        const struct connection *connection = mux->loop.connections[i];
        int64_t asked_at = is_usable(connection) ? mux->peers[connection->peer].survey.asked_at : 0;

        if (asked_at)
            record->asked[count++] =
                (struct asked_peer){connection->peer, connection_is_cut_off(connection),
                                    MIN((now - asked_at) / MILLISECOND, UINT32_MAX)};
    }
    record->member = *find_member(mux, mux->rank);
    record->head =
        make_head(mux, RECORD_RANK, mux->rank, sizeof(*record) + count * sizeof(*record->asked));
}

/* With very many ranks and parts, fewer delays are sent, so that the asker has room for all. */
static void answer(struct control_mux *mux, int asker)
{
    int max_delays = (int)(MAX_QUEUED_BYTES / 8 / sizeof(struct delay)) / mux->size / mux->holders;
    union any_record record;

    for (const struct control *control = mux->controls; control; control = control->next) {
        describe_comm(control, max_delays, &record.comm);
        record_queue_add(&mux->surveys.answers, asker, &record.head);
    }
    describe_rank(mux, &record.rank);
    record_queue_add(&mux->surveys.answers, asker, &record.head);
}

/* ---- Questions ---- */

/* The question also goes back to where it came from, to show that this rank runs. Questions must
 * not pile up for a stopped peer, where they would leave no room for a goodbye. */
static void take_part(struct control_mux *mux, const struct question *question, int from)
{
    mux->peers[question->asker].survey.number = question->number;
    mux->peers[question->asker].survey.next_hop = from;
    for (int i = 0; i < mux->loop.count; i++) {
        struct connection *connection = mux->loop.connections[i];

        if (!is_usable(connection))
            continue;

        struct survey_peer *peer = &mux->peers[connection->peer].survey;
        if (!connection_has_output(connection) && peer->unanswered < MAX_UNANSWERED) {
            connection_send(connection, MUX_QUESTION, question, sizeof(*question));
            peer->unanswered++;
        }
        if (connection->peer != from && !peer->asked_at)
            peer->asked_at = clock_now();
    }
    answer(mux, question->asker);
}

/* A rank that is still in init has no thread to pass answers on. */
void survey_on_question(struct control_mux *mux, int from, const struct frame *frame)
{
    const struct question *question = frame->data;

    if (mux->is_served && mux->controls && frame->bytes == sizeof(*question) &&
        question->asker >= 0 && question->asker < mux->size &&
        question->number > mux->peers[question->asker].survey.number)
        take_part(mux, question, from);
}

static void begin(struct control_mux *mux, struct record_queue *results)
{
    mux->surveys.is_wanted = false;
    mux->surveys.not_before = clock_now() + MIN_INTERVAL;
    for (int rank = 0; rank < mux->size; rank++) {
        const struct member *member = find_member(mux, rank);

        if (member) {
            struct member_record record = {make_head(mux, RECORD_MEMBER, rank, sizeof(record)),
                                           *member};

            record_queue_add(results, 0, &record.head);
        }
    }
    take_part(mux, &(struct question){mux->rank, mux->peers[mux->rank].survey.number + 1},
              mux->rank);
}

/* Once the communicator from init is destroyed, only the members of a part stay connected. */
void survey_offer(const struct control_mux *mux, struct record_queue *results)
{
    bool has_whole = false;

    for (const struct control *control = mux->controls; control; control = control->next)
        has_whole |= control->job.token == mux->token;
    for (const struct control *control = mux->controls; control; control = control->next) {
        struct offer_record record = {make_head(mux, RECORD_OFFER, mux->rank, sizeof(record)),
                                      control->job.token};

        if (!has_whole || record.token == mux->token)
            record_queue_add(results, 0, &record.head);
    }
}

/* ---- Answers ---- */

static void add_answers(struct record_queue *queue, int asker, const void *records, size_t bytes)
{
    size_t offset = 0;

    for (const struct record *record; (record = record_next(records, bytes, &offset));)
        if (record->kind == RECORD_COMM || record->kind == RECORD_RANK)
            record_queue_add(queue, asker, record);
}

void survey_on_answers(struct control_mux *mux, const struct frame *frame)
{
    const int64_t *asker = frame->data;

    if (frame->bytes >= sizeof(*asker) && *asker >= 0 && *asker < mux->size &&
        mux->peers[*asker].survey.number)
        add_answers(&mux->surveys.answers, (int)*asker, asker + 1, frame->bytes - sizeof(*asker));
}

/* Always the same one of a peer's connections, so that answers keep their order. */
static struct connection *find_connection(const struct control_mux *mux, int rank)
{
    struct connection *oldest = NULL;

    for (int i = 0; i < mux->loop.count; i++) {
        struct connection *connection = mux->loop.connections[i];

        if (connection->peer == rank && is_usable(connection) &&
            (!oldest || connection->opened_at < oldest->opened_at))
            oldest = connection;
    }
    return oldest;
}

/* False if the batch must wait. News of a fault is thus never queued behind more than one. */
static bool pass_on(struct control_mux *mux, const struct batch *batch,
                    struct record_queue *results)
{
    if (batch->asker == mux->rank) {
        add_answers(results, 0, batch->records, batch->bytes);
        return true;
    }

    struct connection *connection = find_connection(mux, mux->peers[batch->asker].survey.next_hop);
    if (!connection || connection_has_output(connection))
        return !connection;
    connection_send(connection, MUX_ANSWERS, &batch->asker, sizeof(batch->asker) + batch->bytes);
    return true;
}

int64_t survey_advance(struct control_mux *mux, struct record_queue *results)
{
    struct surveys *surveys = &mux->surveys;

    if (!surveys->is_wanted && !surveys->answers.first)
        return NEVER;

    int64_t now = clock_now();
    if (surveys->is_wanted && now >= surveys->not_before && mux->controls)
        begin(mux, results);
    for (struct batch **place = &surveys->answers.first; *place;) {
        if (pass_on(mux, *place, results))
            record_queue_drop(&surveys->answers, place);
        else
            place = &(*place)->next;
    }

    int64_t expiry = record_queue_expire(&surveys->answers, now);
    return surveys->is_wanted && mux->controls ? MIN(expiry, surveys->not_before) : expiry;
}
