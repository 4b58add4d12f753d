#include "trace/timeline.h"

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"

#define MIN_WAIT (5 * MICROSECOND)

enum { KEPT_EVENTS = 1 << 15, COLLECTIVE_TRACK = 0 };

struct timeline {
    char path[PATH_MAX];
    struct recording recordings[TRACE_TRACKS];
    pthread_mutex_t lock; /* guards the rest */
    uint64_t free_tracks; /* a bit for each */
    uint64_t count;
    struct trace_event events[KEPT_EVENTS]; /* a ring */
};

/* ---- Recording ---- */

static struct recording *begin(struct timeline *timeline, int track,
                               const struct trace_label *label)
{
    timeline->recordings[track] =
        (struct recording){timeline, {.began = clock_now(), .track = track, .label = *label}};
    return &timeline->recordings[track];
}

/* A call's own event is its last, and frees its track. */
static void keep(struct recording *recording, const struct trace_event *event)
{
    struct timeline *timeline = recording->timeline;

    pthread_mutex_lock(&timeline->lock);
    timeline->events[timeline->count++ % KEPT_EVENTS] = *event;
    if (event == &recording->call && event->track != COLLECTIVE_TRACK)
        timeline->free_tracks |= UINT64_C(1) << event->track;
    pthread_mutex_unlock(&timeline->lock);
}

struct recording *recording_begin(struct timeline *timeline, const struct trace_label *label)
{
    pthread_mutex_lock(&timeline->lock);
    uint64_t free_tracks = timeline->free_tracks;
    timeline->free_tracks &= free_tracks - 1;
    pthread_mutex_unlock(&timeline->lock);
    return free_tracks ? begin(timeline, __builtin_ctzll(free_tracks), label) : NULL;
}

static void end_wait(struct recording *recording)
{
    const char *title = recording->awaited == NO_PEER ? "wait for any rank" : "wait for";

    if (recording->stuck_until - recording->stuck_since >= MIN_WAIT)
        keep(recording,
             &(struct trace_event){recording->stuck_since, recording->stuck_until,
                                   recording->call.track, .label = {title, recording->awaited}});
    recording->stuck_since = 0;
}

void recording_note_turn(struct recording *recording, int status, int awaited)
{
    if (recording->stuck_since && (status != PROGRESS_STUCK || awaited != recording->awaited))
        end_wait(recording);
    if (status == PROGRESS_STUCK) {
        recording->stuck_until = clock_now();
        recording->stuck_since = recording->stuck_since ?: recording->stuck_until;
        recording->awaited = awaited;
    } else if (status <= PROGRESS_DONE) {
        recording->call.ended = clock_now();
        recording->call.failed = status < 0;
        keep(recording, &recording->call);
    }
}

void recording_mark(struct recording *recording, const struct trace_label *label)
{
    int64_t now = clock_now();

    keep(recording, &(struct trace_event){now, now, recording->call.track, .label = *label});
}

struct recording *timeline_begin_call(struct timeline *timeline, uint64_t number,
                                      const struct call *call, const char *name)
{
    struct trace_label label = {collective_traits[call->collective].title, NO_PEER,
                                .figures = {{"number", number}}, .has_call = true, .call = *call};

    if (name)
        snprintf(label.name, sizeof(label.name), "%s", name);
    return begin(timeline, COLLECTIVE_TRACK, &label);
}

/* ---- Life ---- */

int timeline_open(const char *name, struct timeline **result)
{
    struct timeline *timeline = *name ? calloc(1, sizeof(*timeline)) : NULL;
    struct trace_file file;

    *result = timeline;
    if (!timeline)
        return *name ? error_no_memory("the timeline") : 0;
    pthread_mutex_init(&timeline->lock, NULL);
    timeline->free_tracks = ~(UINT64_C(1) << COLLECTIVE_TRACK);

    struct text path = text_over(timeline->path, sizeof(timeline->path));
    text_add_file_name(&path, name);
    TRY(trace_file_open(&file, timeline->path));
    return trace_file_close(&file, timeline->path);
}

static int write_events(struct timeline *timeline, uint64_t token, int rank, int size)
{
    struct trace_file file;

    TRY(trace_file_open(&file, timeline->path));
    trace_file_introduce(&file, token, rank, size);
    pthread_mutex_lock(&timeline->lock); /* at exit, other threads may still be in calls */
    uint64_t count = timeline->count;
    for (uint64_t i = count > KEPT_EVENTS ? count - KEPT_EVENTS : 0; i < count; i++)
        trace_file_add(&file, &timeline->events[i % KEPT_EVENTS]);
    pthread_mutex_unlock(&timeline->lock);
    return trace_file_close(&file, timeline->path);
}

void timeline_write(struct timeline *timeline, uint64_t token, int rank, int size)
{
    if (write_events(timeline, token, rank, size) != 0)
        log_line(LOG_WARN, "%s", error_text());
}

void timeline_close(struct timeline *timeline)
{
    free(timeline);
}
