#include "integration/chaos/fault.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* In the job's scratch memory. */
static struct {
    atomic_bool struck;
    atomic_int ranks_at_rest;
    atomic_bool victim_finished;
} * shared;

static const struct rank *self;
static const struct process *process;
static const struct fault *fault;

static pthread_t timer_thread;
static bool has_timer_thread;
static LcalCommPtr comm_to_abort;
static uint8_t *_Atomic tripwire;
static size_t page_bytes;

void fault_set_up(const struct rank *rank, const struct process *own)
{
    self = rank;
    process = own;
    fault = &own->run->program->fault;
    shared = rank->scratch;
    page_bytes = sysconf(_SC_PAGESIZE);
}

/* The timer repeats, in case it first fires before the stop. */
static void stop_for(int microseconds)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    struct timespec period = {.tv_nsec = microseconds * 1000L};
    timer_t timer;

    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    CHECK(timer_settime(timer, 0, &(struct itimerspec){period, period}, NULL) == 0);
    raise(SIGSTOP);
    timer_delete(timer);
}

static void strike(void)
{
    if (atomic_exchange(&shared->struck, true))
        return;
    if (fault->kind == FAULT_SHORT_STOP)
        stop_for(fault->duration);
    else if (fault->kind == FAULT_LONG_STOP)
        raise(SIGSTOP);
    else if (fault->kind == FAULT_KILL)
        raise(SIGKILL);
    else if (fault->kind == FAULT_ABORT)
        LcalCommAbort(comm_to_abort); /* refused if the program has destroyed it meanwhile */
    else if (fault->kind == FAULT_EXIT)
        exit(EXIT_SUCCESS);
}

static void *strike_after_delay(void *unused)
{
    usleep(fault->delay);
    strike();
    return unused;
}

static void spring_tripwire(void)
{
    mprotect(tripwire, page_bytes, PROT_READ | PROT_WRITE);
    strike();
}

static void on_segv(int number, siginfo_t *info, void *context)
{
    (void)context;
    if ((uintptr_t)info->si_addr - (uintptr_t)tripwire < page_bytes)
        spring_tripwire();
    else
        signal(number, SIG_DFL);
}

/* A timer seldom hits the middle of a copy or a fold. A protected page always does. */
static bool lay_tripwire(const struct part *part)
{
    int buffer = fault->trigger == TRIGGER_SOURCE ? part->source : part->target;
    uint8_t *byte = process->buffers[buffer] + fault->byte;
    struct sigaction action = {.sa_sigaction = on_segv, .sa_flags = SA_SIGINFO};

    if (fault->trigger == TRIGGER_TIMER || process->memory[buffer] != MEMORY_DEVICE)
        return false;
    tripwire = byte - (uintptr_t)byte % page_bytes;
    CHECK(sigaction(SIGSEGV, &action, NULL) == 0);
    CHECK(mprotect(tripwire, page_bytes, PROT_NONE) == 0);
    return true;
}

void fault_begin(void)
{
    const struct step *step = &process->run->program->steps[fault->step];

    comm_to_abort = process->comms[step->comm];
    if (fault->kind >= FAULT_EXIT) {
        strike();
    } else if (!lay_tripwire(&step->parts[self->rank])) {
        CHECK(pthread_create(&timer_thread, NULL, strike_after_delay, NULL) == 0);
        has_timer_thread = true;
    }
}

void fault_finish(void)
{
    if (self->rank != fault->victim)
        return;
    if (has_timer_thread)
        pthread_join(timer_thread, NULL);
    if (tripwire && !shared->struck)
        spring_tripwire();
    shared->struck = true; /* on a busy machine, a timeout can forestall a long stop */
    shared->victim_finished = true;
}

void fault_await(void)
{
    while (!shared->struck)
        usleep(POLL_MICROSECONDS);
}

/* The victim may be yet to stop. */
void fault_wake_victim(void)
{
    if (fault->kind != FAULT_LONG_STOP || self->rank == fault->victim ||
        ++shared->ranks_at_rest < self->size - 1)
        return;
    for (; !shared->victim_finished; usleep(POLL_MICROSECONDS))
        kill(rank_pid(self, fault->victim), SIGCONT);
}
