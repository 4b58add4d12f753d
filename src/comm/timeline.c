#include "comm/timeline.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"

#define SHORTEST_WAIT (5 * MICROSECOND)

enum { KEPT_EVENTS = 1 << 15, IS_CALL = -1 };

/* Each writer replaces this with its events and adds it again, so the file is always whole JSON. */
static const char ending[] = "\n]\n";

struct event {
    int64_t began;
    int64_t ended;
    uint64_t number;
    struct call call;
    int awaited; /* a rank, or IS_CALL */
};

struct timeline {
    char path[PATH_MAX];
    struct event call;
    struct event wait; /* under way if it has begun */
    uint64_t count;
    struct event events[KEPT_EVENTS]; /* a ring */
};

/* ---- Recording ---- */

void timeline_begin_call(struct timeline *timeline, uint64_t number, const struct call *call)
{
    timeline->call = (struct event){clock_now(), 0, number, *call, IS_CALL};
}

void timeline_note_turn(struct timeline *timeline, enum progress progress, int awaited)
{
    struct event *wait = &timeline->wait;
    int64_t now = clock_now();

    if (wait->began && (progress != PROGRESS_STUCK || awaited != wait->awaited)) {
        if (wait->ended - wait->began >= SHORTEST_WAIT)
            timeline->events[timeline->count++ % KEPT_EVENTS] = *wait;
        wait->began = 0;
    }
    if (progress == PROGRESS_STUCK && !wait->began)
        *wait = (struct event){.began = now, .awaited = awaited};
    wait->ended = timeline->call.ended = now;
    if (progress == PROGRESS_DONE)
        timeline->events[timeline->count++ % KEPT_EVENTS] = timeline->call;
}

/* ---- The file ---- */

/* Gives the file locked, and positioned where the next event goes. */
static int open_file(const char *path, FILE **file)
{
    char last[sizeof(ending)] = "";
    long length = (long)strlen(ending);
    int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);

    *file = descriptor < 0 ? NULL : fdopen(descriptor, "r+");
    if (!*file) {
        int code =
            error_system(LCAL_ERROR_PARA_CHECK_FAIL, "cannot open LCCL_TRACE_FILE '%s'", path);
        if (descriptor >= 0)
            close(descriptor);
        return code;
    }
    flock(descriptor, LOCK_EX);
    if (fseek(*file, 0, SEEK_END) == 0 &&
        (ftell(*file) == 0 ||
         (fseek(*file, -length, SEEK_END) == 0 && fread(last, length, 1, *file) &&
          strcmp(last, ending) == 0 && fseek(*file, -length, SEEK_END) == 0)))
        return 0;
    fclose(*file);
    return error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                     "LCCL_TRACE_FILE '%s' holds something other than a trace; name another file",
                     path);
}

/* Times are microseconds of the wall clock, which hosts have in common. No locale changes them. */
static void write_event(FILE *file, const struct event *event, int64_t to_wall_clock,
                        const char *track)
{
    int64_t start = event->began + to_wall_clock;
    int64_t duration = event->ended - event->began;
    char text[CALL_TEXT_BYTES];

    fprintf(file, ",\n{\"ph\":\"X\",%s,\"ts\":%" PRId64 ".%03d,\"dur\":%" PRId64 ".%03d,", track,
            start / MICROSECOND, (int)(start % MICROSECOND), duration / MICROSECOND,
            (int)(duration % MICROSECOND));
    if (event->awaited == IS_CALL)
        fprintf(file, "\"name\":\"%s\",\"args\":{\"number\":%" PRIu64 ",\"call\":\"%s\"}}",
                collective_traits[event->call.collective].title, event->number,
                call_describe(&event->call, text));
    else
        fprintf(file, "\"name\":\"wait for rank %d\"}", event->awaited);
}

void timeline_write(const struct timeline *timeline, uint64_t token, int rank, int size)
{
    uint64_t count = timeline->count;
    struct timespec wall;
    char track[48];
    FILE *file;

    if (open_file(timeline->path, &file) != 0) {
        log_line(LOG_WARN, "%s", error_text());
        return;
    }
    clock_gettime(CLOCK_REALTIME, &wall);
    int64_t to_wall_clock = wall.tv_sec * SECOND + wall.tv_nsec - clock_now();
    /* A communicator shows as a process, and its ranks as threads. */
    int process = (int)(token % (1 << 17) + 1) << 13;
    snprintf(track, sizeof(track), "\"pid\":%d,\"tid\":%d", process, process + 1 + rank);
    fputs(ftell(file) ? ",\n" : "[\n", file);
    fprintf(file,
            "{\"ph\":\"M\",%s,\"name\":\"process_name\",\"args\":{\"name\":\"LCCL, %d ranks\"}},\n",
            track, size);
    fprintf(file, "{\"ph\":\"M\",%s,\"name\":\"thread_name\",\"args\":{\"name\":\"rank %d\"}}",
            track, rank);
    for (uint64_t i = count > KEPT_EVENTS ? count - KEPT_EVENTS : 0; i < count; i++)
        write_event(file, &timeline->events[i % KEPT_EVENTS], to_wall_clock, track);
    fputs(ending, file);
    if (fclose(file) != 0)
        log_line(LOG_WARN, "cannot write LCCL_TRACE_FILE '%s'", timeline->path);
}

/* ---- Life ---- */

int timeline_open(const char *name, struct timeline **result)
{
    FILE *file;

    *result = *name ? calloc(1, sizeof(struct timeline)) : NULL;
    if (!*result)
        return *name ? error_no_memory("the timeline") : 0;
    struct text path = text_over((*result)->path, PATH_MAX);
    text_add_file_name(&path, name);
    TRY(open_file(path.start, &file));
    fclose(file);
    return 0;
}

void timeline_close(struct timeline *timeline)
{
    free(timeline);
}
