#include "forks.h"

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fail.h"

static pthread_barrier_t *all_ranks;

static void require(bool succeeded, const char *what)
{
    if (!succeeded)
        fail(EXIT_FAILURE, "%s: %s", what, strerror(errno));
}

static void make_barrier(int ranks)
{
    pthread_barrierattr_t shared;

    all_ranks =
        mmap(NULL, sizeof(*all_ranks), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(all_ranks != MAP_FAILED, "mmap");
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(all_ranks, &shared, ranks);
}

int forks_run(int ranks, void (*body)(int rank, int ranks, void *argument), void *argument)
{
    char job[64];

    snprintf(job, sizeof(job), "%.32s %d", program_invocation_short_name, (int)getpid());
    setenv("LCCL_JOB_ID", job, 1);
    make_barrier(ranks);
    for (int rank = 0; rank < ranks; rank++) {
        pid_t child = fork();

        require(child >= 0, "fork");
        if (child == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL); /* or one's failure leaves the rest at the barrier */
            body(rank, ranks, argument);
            exit(EXIT_SUCCESS);
        }
    }
    for (int status; wait(&status) > 0;)
        if (status != 0)
            return EXIT_FAILURE;
    return EXIT_SUCCESS;
}

void forks_barrier(void)
{
    pthread_barrier_wait(all_ranks);
}

static int count_entries(const char *path)
{
    DIR *folder = opendir(path);
    int count = 0;

    require(folder, path);
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

int forks_descriptors(void)
{
    return count_entries("/proc/self/fd");
}

int forks_threads(void)
{
    return count_entries("/proc/self/task");
}

struct forks_memory forks_memory(void)
{
    FILE *file = fopen("/proc/self/smaps_rollup", "re");
    struct forks_memory memory = {0};
    char line[128];

    require(file, "/proc/self/smaps_rollup");
    while (fgets(line, sizeof(line), file)) {
        if (strncmp(line, "Rss:", 4) == 0)
            memory.rss = strtod(line + 4, NULL) / 1024;
        if (strncmp(line, "Pss:", 4) == 0)
            memory.pss = strtod(line + 4, NULL) / 1024;
    }
    fclose(file);
    return memory;
}
