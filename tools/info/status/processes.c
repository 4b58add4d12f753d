#include "processes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "control/nameplate.h"
#include "control/status_socket.h"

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

bool process_add_stopped_ranks(const struct process *process, struct census *census)
{
    FILE *maps = process->is_visible ? open_file_of(process->pid, "maps") : NULL;
    char line[LINE_BYTES];
    bool has_any = false;

    while (maps && fgets(line, sizeof(line), maps)) {
        unsigned long long token;
        int rank, size, pid;

        /* NOLINTNEXTLINE(cert-err34-c): the census checks the numbers */
        if (sscanf(line, "%*[^/]/memfd:" NAMEPLATE, &token, &rank, &size, &pid) == 4 &&
            pid == process->pid) {
            census_add_stopped(census, token, rank, size, pid);
            has_any = true;
        }
    }
    if (maps)
        fclose(maps);
    return has_any;
}

struct program_name process_program(pid_t pid)
{
    struct program_name name;

    text_trim(read_line_of(pid, "comm", name.text, sizeof(name.text)));
    return name;
}
