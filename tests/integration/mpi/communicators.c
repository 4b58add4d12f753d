#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "cases.h"

enum { THREADS = 3, SHORT_LIVES = 1000, ALIVE = 300 };

/* Each thread has numbers of its own, so a call that met another thread's would show. */
static void *work(void *argument)
{
    MPI_Comm comm = *(MPI_Comm *)argument;
    int own = MPI_Comm_c2f(comm);

    MPI_Bcast(&own, 1, MPI_INT, 0, comm);
    for (int round = 0; round < 5; round++) {
        MPI_Comm brief;

        MPI_Comm_dup(comm, &brief);
        for (int i = 0; i < 10; i++) {
            int sum = own + i;

            MPI_Allreduce(in_place, &sum, 1, MPI_INT, MPI_SUM, i % 4 ? comm : brief);
            CHECK(sum == size * (own + i));
        }
        MPI_Comm_free(&brief);
    }
    return NULL;
}

void case_threads(void)
{
    pthread_t threads[THREADS];
    MPI_Comm comms[THREADS] = {WORLD};

    for (int i = 1; i < THREADS; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, work, &comms[i]) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static int lowest_free_descriptor(void)
{
    int descriptor = dup(STDERR_FILENO);

    close(descriptor);
    return descriptor;
}

/* MPI hands out the same handle again, for other ranks in another order. */
void case_short_lived(void)
{
    int descriptor = lowest_free_descriptor();

    for (int round = 0; round < SHORT_LIVES; round++) {
        int first = rank;
        MPI_Request request;
        MPI_Comm comm;

        if (round % 4 == 0) {
            MPI_Comm_idup(WORLD, &comm, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE); // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
        } else {
            MPI_Comm_split(WORLD, round % 4 == 2 && rank == 0, -rank, &comm);
        }
        check_sum(comm);
        MPI_Bcast(&first, 1, MPI_INT, 0, comm);
        CHECK(first == (round % 4 == 0 || (round % 4 == 2 && rank == 0) ? 0 : size - 1));
        (round % 3 ? MPI_Comm_free : MPI_Comm_disconnect)(&comm);
    }
    CHECK(lowest_free_descriptor() < descriptor + 16);
}

/* Open MPI makes nonblocking collectives of its own for the copy, whenever each rank gets to them.
 */
void case_copy_under_way(void)
{
    for (int late = 0; late < size; late++) {
        MPI_Comm comm, copy;
        MPI_Request request;

        MPI_Comm_dup(WORLD, &comm);
        MPI_Comm_idup(comm, &copy, &request);
        if (rank == late)
            MPI_Wait(&request, MPI_STATUS_IGNORE); // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
        check_sum(comm);
        MPI_Wait(&request, MPI_STATUS_IGNORE); // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
        check_sum(copy);
        MPI_Comm_free(&copy);
        MPI_Comm_free(&comm);
    }
}

/* The program still gets its descriptors, and leaves half of the communicators to MPI_Finalize. */
void case_many_alive(void)
{
    static MPI_Comm comms[ALIVE];
    int files[40];

    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){rank ? 200 : 160, 200}) == 0);
    for (int i = 0; i < ALIVE; i++) {
        MPI_Comm_dup(WORLD, &comms[i]);
        check_sum(comms[i]);
    }
    for (int i = 0; i < COUNT_OF(files); i++)
        CHECK((files[i] = open("/dev/null", O_RDONLY)) >= 0);
    for (int i = 0; i < COUNT_OF(files); i++)
        close(files[i]);
    for (int i = 0; i < ALIVE; i++) {
        check_sum(comms[i]);
        if (i % 2)
            MPI_Comm_free(&comms[i]);
    }
}

/* After 8 communicators, one gets LCCL with the call that brings it to 64 MiB. */
void case_busy_latecomer(void)
{
    static char data[1 << 20];

    for (int made = 0; made <= 8; made++) {
        MPI_Comm comm;

        MPI_Comm_dup(WORLD, &comm);
        MPI_Barrier(comm);
        expect_taken(made < 8);
        for (int call = 1; made == 8 && call < 70; call++) {
            data[sizeof(data) - 1] = (char)(call + rank);
            MPI_Bcast(data, sizeof(data), MPI_CHAR, 0, comm);
            expect_taken(call >= 64);
            CHECK(data[sizeof(data) - 1] == call);
        }
        MPI_Comm_free(&comm);
    }
}

void case_intercommunicators(void)
{
    MPI_Comm side, inter, merged;
    int theirs, word = rank;

    MPI_Comm_split(WORLD, rank == 0, 0, &side);
    MPI_Intercomm_create(side, 0, WORLD, rank == 0, 0, &inter);
    MPI_Allreduce(&(int){1}, &theirs, 1, MPI_INT, MPI_SUM, inter);
    MPI_Bcast(&word, 1, MPI_INT, rank == 0 ? MPI_ROOT : 0, inter);
    CHECK(theirs == (rank == 0 ? size - 1 : 1) && word == 0);
    check_sum(MPI_COMM_SELF);
    for (int i = 0; i < 3; i++)
        expect_taken(false);

    MPI_Intercomm_merge(inter, rank == 0, &merged);
    check_sum(merged);
    expect_taken(true);
    MPI_Comm_free(&merged);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&side);
}

/* The child runs this case too, without the preload. */
void case_spawn(void)
{
    char program[4096] = "";
    char *arguments[] = {"-u", "LD_PRELOAD", program, "spawn", NULL};
    MPI_Comm inter, merged;

    CHECK(readlink("/proc/self/exe", program, sizeof(program) - 1) > 0);
    MPI_Comm_get_parent(&inter);
    if (inter == MPI_COMM_NULL)
        MPI_Comm_spawn("env", arguments, 1, MPI_INFO_NULL, 0, WORLD, &inter, MPI_ERRCODES_IGNORE);
    MPI_Intercomm_merge(inter, false, &merged);
    check_sum(merged);
    MPI_Comm_free(&merged);
    MPI_Comm_disconnect(&inter);
}

static int sum_on_delete(MPI_Comm comm, int key, void *value, void *unused)
{
    (void)key, (void)value, (void)unused;
    check_sum(comm == MPI_COMM_SELF ? WORLD : comm);
    expect_taken(true);
    return MPI_SUCCESS;
}

/* Ranks set the attribute before or after a first call, or make none before they free. */
void case_attributes(void)
{
    int key;

    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, sum_on_delete, &key, NULL);
    for (int round = 0; round < 2; round++) {
        MPI_Comm comm;

        MPI_Comm_dup(WORLD, &comm);
        if (rank == 0)
            MPI_Comm_set_attr(comm, key, NULL);
        if (round)
            sum_on_delete(comm, key, NULL, NULL);
        if (rank != 0)
            MPI_Comm_set_attr(comm, key, NULL);
        MPI_Comm_free(&comm);
    }
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
}

/* An MPI makes collectives of its own for files. */
void case_files(void)
{
    char path[] = "/tmp/lccl-mpi-XXXXXX";

    if (rank == 0)
        close(mkstemp(path));
    MPI_Bcast(path, sizeof(path), MPI_CHAR, 0, WORLD);
    for (int round = 0; round < 3; round++) {
        int next = (rank + 1) % size, word = rank + round;
        MPI_File file;

        CHECK(MPI_File_open(WORLD, path, MPI_MODE_RDWR, MPI_INFO_NULL, &file) == MPI_SUCCESS);
        MPI_File_write_at_all(file, rank * sizeof(int), &word, 1, MPI_INT, MPI_STATUS_IGNORE);
        MPI_File_sync(file);
        MPI_Barrier(WORLD);
        MPI_File_sync(file);
        MPI_File_read_at_all(file, next * sizeof(int), &word, 1, MPI_INT, MPI_STATUS_IGNORE);
        MPI_File_close(&file);
        CHECK(word == next + round);
        MPI_Barrier(WORLD);
    }
    CHECK(rank || unlink(path) == 0);
}

void case_fork(void)
{
    int status;
    pid_t child = fork();

    if (child == 0)
        exit(3);
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 3);
    CHECK(system("true") == 0);
    check_sum(WORLD);
    expect_taken(true);
}
