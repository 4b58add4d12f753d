#include "trace/trace_file.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/descriptor.h"

/* Times count from an origin on the wall clock, which hosts have in common. Most JSON parsers read
 * them as doubles, which counted from 1970 would be rounded to a quarter of a microsecond. */
static const char opening[] = "{\"displayTimeUnit\":\"ns\",\"otherData\":{\"originUnixSeconds\":";
static const char after_origin[] = "},\"traceEvents\":[";

/* Each writer replaces this with its events and adds it again, so the file is always whole JSON. */
static const char ending[] = "\n]}\n";

enum { HOUR_SECONDS = 3600, DAY_SECONDS = 24 * HOUR_SECONDS, MAX_RECORD_BYTES = 1024 };
enum { LAST_CODE_POINT = 0x10ffff };

#define LOCK_PAUSE (10 * MILLISECOND)
#define MAX_STANDSTILL (10 * SECOND)

/* ---- Opening and closing ---- */

/* Where the next event goes, or -1. A writer that was killed has left part of a record, which is
 * cut off. */
static off_t find_end(int descriptor)
{
    char tail[MAX_RECORD_BYTES];
    off_t start = MAX(lseek(descriptor, 0, SEEK_END) - MAX_RECORD_BYTES, 0);
    ssize_t length = pread(descriptor, tail, sizeof(tail), start);
    ssize_t at = length - (ssize_t)strlen(ending);

    if (at >= 0 && memcmp(tail + at, ending, strlen(ending)) == 0)
        return start + at;
    for (at = length - 2; at >= 0; at--) {
        off_t end = start + at + (tail[at] == '[');

        if (tail[at + 1] == '\n' && (tail[at] == ',' || tail[at] == '['))
            return ftruncate(descriptor, end) == 0 ? end : -1;
    }
    return -1;
}

/* Leaves the stream where the next event goes. */
static bool read_opening(FILE *stream, int64_t *origin)
{
    char first[sizeof(opening) + 32] = "";

    if (fseek(stream, 0, SEEK_SET) != 0 || !fgets(first, sizeof(first), stream) ||
        strncmp(first, opening, strlen(opening)) != 0)
        return false;
    *origin = strtoll(first + strlen(opening), NULL, 10);
    return *origin >= 0 && *origin < NEVER / SECOND && fflush(stream) == 0 &&
           fseeko(stream, find_end(fileno(stream)), SEEK_SET) == 0;
}

/* The queue may be long, but its head may also be stopped, so this waits while the file grows. */
static bool lock(int descriptor)
{
    off_t known = -1;
    int64_t still_for = 0;

    while (flock(descriptor, LOCK_EX | LOCK_NB) != 0 && (errno == EWOULDBLOCK || errno == EINTR)) {
        int64_t began = clock_now();

        clock_sleep(LOCK_PAUSE);
        off_t bytes = lseek(descriptor, 0, SEEK_END);
        still_for = bytes == known ? still_for + MIN(clock_now() - began, LOCK_PAUSE) : 0;
        known = bytes;
        if (still_for > MAX_STANDSTILL)
            return false;
    }
    return true;
}

int trace_file_open(struct trace_file *file, const char *path)
{
    descriptor_reserve_standard();
    int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    struct timespec wall;
    int64_t origin;

    *file = (struct trace_file){descriptor < 0 ? NULL : fdopen(descriptor, "r+")};
    if (!file->stream) {
        int code =
            error_system(LCAL_ERROR_PARA_CHECK_FAIL, "cannot open LCCL_TRACE_FILE '%s'", path);
        if (descriptor >= 0)
            close(descriptor);
        return code;
    }
    if (!lock(descriptor)) {
        fclose(file->stream);
        return error_set(LCAL_ERROR_TIMEOUT,
                         "another process keeps LCCL_TRACE_FILE '%s' locked; see whether it is "
                         "stopped, or name another file",
                         path);
    }
    clock_gettime(CLOCK_REALTIME, &wall);
    file->shift = wall.tv_sec * SECOND + wall.tv_nsec - clock_now();
    if (lseek(descriptor, 0, SEEK_END) == 0) {
        /* A midnight, so that files made together mostly agree; an hour back, for hosts that lag.
         */
        origin = (wall.tv_sec - HOUR_SECONDS) / DAY_SECONDS * DAY_SECONDS;
        fprintf(file->stream, "%s%" PRId64 "%s", opening, origin, after_origin);
    } else if (!read_opening(file->stream, &origin)) {
        fclose(file->stream);
        return error_set(
            LCAL_ERROR_PARA_CHECK_FAIL,
            "LCCL_TRACE_FILE '%s' holds something other than a trace; name another file", path);
    }
    file->shift -= origin * SECOND;
    return 0;
}

int trace_file_close(struct trace_file *file, const char *path)
{
    fputs(ending, file->stream);
    bool written = fflush(file->stream) == 0 && !ferror(file->stream);

    /* A child that was forked meanwhile would keep the lock through a mere close. */
    flock(fileno(file->stream), LOCK_UN);
    if (fclose(file->stream) != 0 || !written)
        return error_system(LCAL_ERROR_PARA_CHECK_FAIL, "cannot write LCCL_TRACE_FILE '%s'", path);
    return 0;
}

/* ---- Values. No locale changes them. ---- */

/* Each byte that is not part of a well-formed UTF-8 character becomes U+FFFD. */
static void write_escaped(FILE *stream, const char *text)
{
    iconv_t decoder = iconv_open("WCHAR_T", "UTF-8");

    for (char *next = (char *)text; *text; text = next) {
        wchar_t point = 0;

        iconv(decoder, &next, &(size_t){strlen(text)}, &(char *){(char *)&point},
              &(size_t){sizeof(point)});
        if (!point || point > LAST_CODE_POINT) {
            fputs("\\ufffd", stream);
            next = (char *)text + 1;
        } else if (point < ' ' || point == '"' || point == '\\') {
            fprintf(stream, "\\u%04x", (unsigned)point);
        } else {
            fwrite(text, next - text, 1, stream);
        }
    }
    iconv_close(decoder);
}

static void write_microseconds(FILE *stream, const char *key, int64_t time)
{
    fprintf(stream, ",\"%s\":%" PRId64 ".%03d", key, time / MICROSECOND, (int)(time % MICROSECOND));
}

/* ---- Events ---- */

/* Viewers take a thread's id to be unique among all processes. */
static void begin_record(const struct trace_file *file, char phase, int track, const char *name)
{
    fprintf(file->stream, ",\n{\"ph\":\"%c\",\"pid\":%d,\"tid\":%d,\"name\":\"%s", phase,
            file->process, file->process + 1 + file->rank * TRACE_TRACKS + track, name);
}

static void name_track(struct trace_file *file, int track)
{
    file->named_tracks |= UINT64_C(1) << track;
    begin_record(file, 'M', track, "thread_name");
    fprintf(file->stream, "\",\"args\":{\"name\":\"rank %d", file->rank);
    if (track)
        fprintf(file->stream, ", side %d", track);
    fputs("\"}}", file->stream);
    begin_record(file, 'M', track, "thread_sort_index");
    fprintf(file->stream, "\",\"args\":{\"sort_index\":%d}}", file->rank * TRACE_TRACKS + track);
}

void trace_file_introduce(struct trace_file *file, uint64_t token, int rank, int size)
{
    bool has_events = fseek(file->stream, -1, SEEK_CUR) == 0 && fgetc(file->stream) != '[';

    fseek(file->stream, 0, SEEK_CUR); /* C asks for this between reading and writing */
    file->process = 1 + (int)(token % (1 << 30));
    file->rank = rank;
    fprintf(file->stream,
            "%s\n{\"ph\":\"M\",\"pid\":%d,\"name\":\"process_name\","
            "\"args\":{\"name\":\"LCCL, %d ranks\"}}",
            has_events ? "," : "", file->process, size);
    name_track(file, 0);
}

void trace_file_add(struct trace_file *file, const struct trace_event *event)
{
    const struct trace_label *label = &event->label;
    FILE *stream = file->stream;
    char text[CALL_TEXT_BYTES];

    if (!(file->named_tracks >> event->track & 1))
        name_track(file, event->track);
    begin_record(file, 'X', event->track, label->title);
    if (label->peer != NO_PEER)
        fprintf(stream, " rank %d", label->peer);
    if (*label->name) {
        fputs(": ", stream);
        write_escaped(stream, label->name);
    }
    fputc('"', stream);
    write_microseconds(stream, "ts", MAX(event->began + file->shift, 0));
    write_microseconds(stream, "dur", event->ended - event->began);
    fputs(",\"args\":{", stream);
    for (int i = 0; i < COUNT_OF(label->figures) && label->figures[i].key; i++)
        fprintf(stream, "%s\"%s\":%" PRIu64, i ? "," : "", label->figures[i].key,
                label->figures[i].value);
    if (label->has_call)
        fprintf(stream, ",\"call\":\"%s\"", call_describe(&label->call, text));
    if (event->failed)
        fputs(",\"failed\":true", stream);
    fputs("}}", stream);
}
