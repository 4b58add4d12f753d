/* Four processes fit a line to data by gradient descent. Rank 0 is killed early on; the others
 * shrink the communicator, share out its data, and finish. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launch.h"

enum { RANKS = 4, SAMPLES = 120, STEPS = 400, FATAL_STEP = 20 };

struct model {
    double slope;
    double offset;
    int64_t step;
};

static const LcalCommArgs *place_in(LcalCommPtr comm)
{
    LcalCommArgs *args;

    check(LcalGetCommArgsHost(comm, &args));
    return args;
}

/* A failed call leaves its output undefined, so the model changes only afterwards. */
static int take_step(LcalCommPtr comm, struct model *model)
{
    const LcalCommArgs *place = place_in(comm);
    double gradient[2] = {0};

    for (int sample = place->rank; sample < SAMPLES; sample += place->rankSize) {
        double x = 2.0 * sample / SAMPLES - 1;
        double error = model->slope * x + model->offset - (3 * x + 2);

        gradient[0] += error * x / SAMPLES;
        gradient[1] += error / SAMPLES;
    }
    int code =
        LcclAllReduce(gradient, gradient, 2, HCCL_DATA_TYPE_FP64, HCCL_REDUCE_SUM, comm, NULL);
    if (code == LCAL_SUCCESS)
        *model = (struct model){model->slope - 0.1 * gradient[0], model->offset - 0.1 * gradient[1],
                                model->step + 1};
    return code;
}

/* The call that failed may have succeeded on some ranks. All take the most advanced model. */
static int catch_up(LcalCommPtr comm, struct model *model)
{
    struct model all[RANKS];
    int code = LcclAllGather(model, all, sizeof(*model), HCCL_DATA_TYPE_UINT8, comm, NULL);

    for (int rank = 0; code == LCAL_SUCCESS && rank < place_in(comm)->rankSize; rank++)
        if (all[rank].step > model->step)
            *model = all[rank];
    return code;
}

static void train(int rank)
{
    struct model model = {0};
    LcalCommPtr comm;

    check(LcalCommInitRankLocal(RANKS, rank, &comm));
    while (model.step < STEPS) {
        if (rank == 0 && model.step == FATAL_STEP)
            raise(SIGKILL);
        int code = take_step(comm, &model);

        while (code == LCAL_ERROR_PEER_LOST) {
            LcalCommPtr survivors;

            printf("%s\n", LcalGetLastError());
            check(LcalCommShrink(comm, &survivors));
            check(LcclCommDestroy(comm));
            comm = survivors;
            code = catch_up(comm, &model);
        }
        check(code);
    }
    printf("old rank %d is rank %d of %d: y = %.3f x + %.3f after %d steps\n", rank,
           place_in(comm)->rank, place_in(comm)->rankSize, model.slope, model.offset, STEPS);
    check(LcclCommDestroy(comm));
}

int main(void)
{
    char job[32];
    int finished = 0;
    int status;

    snprintf(job, sizeof(job), "line fit %d", (int)getpid());
    setenv("LCCL_JOB_ID", job, 1);
    for (int rank = 0; rank < RANKS; rank++) {
        if (fork() == 0) {
            train(rank);
            return EXIT_SUCCESS;
        }
    }
    while (wait(&status) > 0)
        finished += status == 0;
    return finished == RANKS - 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}
