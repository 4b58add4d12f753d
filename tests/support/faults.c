#include "support/faults.h"

#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <sys/mman.h>

int faults_sum(LcalCommPtr comm, int64_t count)
{
    struct trial trial = {ALLREDUCE, count, HCCL_DATA_TYPE_INT32};

    return trial_attempt(trial, comm);
}

LcalCommPtr faults_join(const struct rank *self)
{
    LcalCommPtr comm = rank_join(self);

    CHECK_OK(faults_sum(comm, SMALL));
    CHECK_OK(faults_sum(comm, LARGE));
    rank_barrier(self);
    return comm;
}

bool faults_blames(const struct rank *self, int rank)
{
    const char *tag = strstr(LcalGetLastError(), ", tag "); /* a send's title names its peer */
    const char *first = strstr(tag ? tag : LcalGetLastError(), "rank ");
    char number[32];
    char process[32];

    snprintf(number, sizeof(number), "rank %d (host ", rank);
    snprintf(process, sizeof(process), ", pid %d)", (int)rank_pid(self, rank));
    return first && strstr(first, number) == first && strstr(first, process);
}

int faults_async_error(LcalCommPtr comm)
{
    int code;

    CHECK_OK(LcalCommGetAsyncError(comm, &code));
    return code;
}

/* How many of a process's threads have these words in their line of /proc/PID/task/TID/stat. */
static int count_threads(pid_t pid, const char *words)
{
    char text[256];
    glob_t found;
    int count = 0;

    snprintf(text, sizeof(text), "/proc/%d/task/*/stat", (int)pid);
    CHECK(glob(text, 0, NULL, &found) == 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        FILE *file = fopen(found.gl_pathv[i], "r");

        count += file && fgets(text, sizeof(text), file) && strstr(text, words);
        if (file)
            fclose(file);
    }
    globfree(&found);
    return count;
}

void faults_await_stop(const struct rank *self, int rank)
{
    AWAIT(count_threads(rank_pid(self, rank), ") T ") == count_threads(rank_pid(self, rank), ""));
}

static int real_stderr;

void faults_capture_log(void)
{
    int memory = memfd_create("log", 0);

    real_stderr = dup(STDERR_FILENO);
    CHECK(dup2(memory, STDERR_FILENO) >= 0);
    close(memory);
}

const char *faults_log(void)
{
    static char text[1 << 16];
    ssize_t length = pread(STDERR_FILENO, text, sizeof(text) - 1, 0);

    dup2(real_stderr, STDERR_FILENO);
    close(real_stderr);
    CHECK(length >= 0);
    text[length] = '\0';
    return text;
}

int faults_count_entries(const char *folder)
{
    DIR *listing = opendir(folder);
    int count = -2; /* . and .. */

    CHECK(listing);
    while (readdir(listing))
        count++;
    closedir(listing);
    return count;
}

struct holdings faults_holdings(void)
{
    AWAIT(count_threads(getpid(), "lccl-bootstrap") == 0);
    struct holdings holdings = {faults_count_entries("/proc/self/fd"),
                                faults_count_entries("/proc/self/task")};
    FILE *maps = fopen("/proc/self/maps", "r");

    CHECK(maps);
    for (int letter; (letter = getc(maps)) != EOF;)
        holdings.mappings += letter == '\n';
    fclose(maps);
    return holdings;
}
