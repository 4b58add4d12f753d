#include "processes.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "base/thread.h"
#include "control/nameplate.h"
#include "control/status_socket.h"

#define TIME_TO_LIST (500 * MILLISECOND)

enum { PATH_BYTES = 64, LINE_BYTES = 512 };

static FILE *open_file_of(pid_t pid, const char *name)
{
    char path[PATH_BYTES];

    snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
    return fopen(path, "re");
}

static char *read_line_of(pid_t pid, const char *name, char *line, int bytes)
{
    FILE *file = open_file_of(pid, name);

    if (!file || !fgets(line, bytes, file))
        *line = '\0';
    if (file)
        fclose(file);
    return line;
}

/* ---- Status sockets ---- */

/* Anyone can give a socket any name, and a container has pids of its own. */
static bool holds_socket(pid_t pid, int descriptor, const char *inode)
{
    char path[PATH_BYTES];
    char expected[PATH_BYTES];
    char target[PATH_BYTES] = "";

    snprintf(path, sizeof(path), "/proc/%d/fd/%d", pid, descriptor);
    snprintf(expected, sizeof(expected), "socket:[%s]", inode);
    return readlink(path, target, sizeof(target) - 1) > 0 && strcmp(target, expected) == 0;
}

static bool read_socket(const char *line, struct process *process)
{
    char inode[24];
    char name[sizeof(process->address.local.sun_path)];
    unsigned user;
    int descriptor;
    unsigned long long random;

    /* NOLINTBEGIN(cert-err34-c): a number that is out of range matches nothing */
    if (sscanf(line, "%*s %*s %*s %*s %*s %*s %23s @%106s", inode, name) != 2 ||
        sscanf(name, STATUS_SOCKET_NAME, &user, &process->pid, &descriptor, &random) != 4 ||
        user != geteuid())
        return false;
    /* NOLINTEND(cert-err34-c) */
    process->address = (struct socket_address){.local.sun_family = AF_UNIX,
                                               .length = offsetof(struct sockaddr_un, sun_path) +
                                                         1 + strlen(name)};
    memcpy(process->address.local.sun_path + 1, name, strlen(name));
    process->is_visible = holds_socket(process->pid, descriptor, inode);
    return true;
}

int processes_find(struct process **processes, int *count)
{
    FILE *sockets = fopen("/proc/net/unix", "re");
    size_t bytes = 0;
    FILE *list = sockets ? open_memstream((char **)processes, &bytes) : NULL;
    char line[LINE_BYTES];
    struct process process;

    while (list && fgets(line, sizeof(line), sockets))
        if (read_socket(line, &process))
            fwrite(&process, sizeof(process), 1, list);

    int code = list && fclose(list) == 0
                   ? 0
                   : error_system(LCAL_ERROR_INTERNAL, "cannot list the sockets in /proc/net/unix");
    if (sockets)
        fclose(sockets);
    *count = (int)(bytes / sizeof(process));
    return code;
}

/* A debugger may hold one thread and let the others run, so this alone proves no silence. */
bool process_is_stopped(const struct process *process)
{
    char line[LINE_BYTES];
    const char *name_end = strrchr(read_line_of(process->pid, "stat", line, sizeof(line)), ')');

    return process->is_visible && name_end && strncasecmp(name_end, ") T", 3) == 0;
}

/* ---- Nameplates ---- */

struct nameplate {
    char kind;
    unsigned long long value;
    int rank;
    int size;
    pid_t pid;
};

/* The process's next one of that kind. Closes `maps` after the last; that may also be null. */
static bool read_nameplate(FILE *maps, pid_t pid, enum nameplate_kind kind, struct nameplate *plate)
{
    char line[LINE_BYTES];

    while (maps && fgets(line, sizeof(line), maps)) {
        /* NOLINTNEXTLINE(cert-err34-c): the numbers are checked */
        if (sscanf(line, "%*[^/]/memfd:" NAMEPLATE, &plate->kind, &plate->value, &plate->rank,
                   &plate->size, &plate->pid) == 5 &&
            plate->kind == (char)kind && plate->pid == pid && plate->rank >= 0 &&
            plate->rank < plate->size && plate->size <= MAX_RANKS)
            return true;
    }
    if (maps)
        fclose(maps);
    return false;
}

bool process_add_stopped_ranks(const struct process *process, struct census *census)
{
    FILE *maps = process->is_visible ? open_file_of(process->pid, "maps") : NULL;
    bool has_any = false;

    for (struct nameplate plate; read_nameplate(maps, process->pid, NAMEPLATE_MEMBER, &plate);) {
        census_add_stopped(census, plate.value, plate.rank, plate.size, plate.pid);
        has_any = true;
    }
    return has_any;
}

static bool is_ours(pid_t pid)
{
    char path[PATH_BYTES];
    struct stat own, theirs, owner;

    snprintf(path, sizeof(path), "/proc/%d/ns/net", pid);
    return lstat(path, &owner) == 0 && owner.st_uid == geteuid() && stat(path, &theirs) == 0 &&
           stat("/proc/self/ns/net", &own) == 0 && theirs.st_ino == own.st_ino;
}

static void *list_joiners(void *list)
{
    DIR *folder = opendir("/proc");
    struct nameplate plate;
    long long pid;

    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        if (!text_to_integer(entry->d_name, 1, INT_MAX, &pid) || !is_ours((pid_t)pid))
            continue;

        FILE *maps = open_file_of((pid_t)pid, "maps");
        while (read_nameplate(maps, (pid_t)pid, NAMEPLATE_JOINING, &plate)) {
            struct joiner joiner = {plate.size, plate.rank, plate.pid,
                                    (int64_t)(clock_now() - plate.value)};

            fwrite(&joiner, sizeof(joiner), 1, list);
        }
    }
    if (folder)
        closedir(folder);
    return NULL;
}

/* In a thread, since reading the maps of any process that hangs on a file system would hang too. */
void processes_add_joiners(struct census *census)
{
    static FILE *list; /* which the thread may go on using */
    static char *joiners;
    static size_t bytes;
    struct timespec deadline = clock_timespec(clock_now() + TIME_TO_LIST);
    pthread_t thread;

    list = open_memstream(&joiners, &bytes);
    if (!list || thread_start(&thread, "lccl-list", list_joiners, list) != 0)
        return;

    bool has_ended = pthread_clockjoin_np(thread, NULL, CLOCK_MONOTONIC, &deadline) == 0;
    census->may_lack_joiners = !has_ended;
    flockfile(list);
    fflush(list);
    census->joiners = memcpy(census_allocate(bytes, 1), joiners, bytes);
    census->joiner_count = (int)(bytes / sizeof(*census->joiners));
    funlockfile(list);
    if (has_ended) {
        fclose(list);
        free(joiners);
    }
}

struct program_name process_program(pid_t pid)
{
    struct program_name name;

    text_trim(read_line_of(pid, "comm", name.text, sizeof(name.text)));
    return name;
}
