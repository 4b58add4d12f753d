/* A shadow is made at its communicator's first collective, and hangs on it as an attribute. */
#include <inttypes.h>
#include <stdlib.h>

#include "connect.h"
#include "datatypes.h"

struct shadow_slot shadow_slots[HANDLE_SLOTS];

static atomic_bool is_running;
static int key;
static struct shadow world;

/* The program's own attributes may make collectives on a communicator as it is being freed. By then
 * its shadow is on this list, and no longer to be found by the handle, which MPI may give to
 * another thread at any moment. */
static _Thread_local struct dying {
    struct shadow *shadow;
    struct dying *outer;
} * dying;

static struct shadow_slot *slot_of(const struct shadow *shadow)
{
    return &shadow_slots[handle_slot((uintptr_t)shadow->comm)];
}

static void take_slot(struct shadow *shadow)
{
    if (atomic_compare_exchange_strong(&slot_of(shadow)->shadow, &(struct shadow *){NULL}, shadow))
        slot_of(shadow)->handle = (uintptr_t)shadow->comm;
}

static void leave_slot(const struct shadow *shadow)
{
    if (slot_of(shadow)->shadow != shadow)
        return;
    slot_of(shadow)->handle = 0;
    slot_of(shadow)->shadow = NULL;
}

/* ---- Making shadows ---- */

static void describe(MPI_Comm comm, struct shadow *shadow)
{
    int is_inter = true;

    shadow->comm = comm;
    PMPI_Comm_test_inter(comm, &is_inter);
    PMPI_Comm_rank(comm, &shadow->rank);
    PMPI_Comm_size(comm, &shadow->size);
    shadow->is_excluded = is_inter || shadow->size == 1;
}

/* Without a shadow this rank could not follow the others' decisions. */
static struct shadow *make(MPI_Comm comm)
{
    struct shadow *shadow = calloc(1, sizeof(*shadow));

    if (!shadow || PMPI_Comm_set_attr(comm, key, shadow) != MPI_SUCCESS) {
        LcalLog(LCAL_LOG_WARN, "there is no memory for what is kept about an MPI communicator");
        PMPI_Abort(comm, EXIT_FAILURE);
        abort();
    }
    describe(comm, shadow);
    return shadow;
}

static struct shadow *find_dying(MPI_Comm comm)
{
    const struct dying *entry = dying;

    while (entry && entry->shadow->comm != comm)
        entry = entry->outer;
    return entry ? entry->shadow : NULL;
}

/* Null for a handle that is not valid. */
static struct shadow *find_or_make(MPI_Comm comm)
{
    struct shadow *shadow;
    int is_found;

    if (PMPI_Comm_get_attr(comm, key, &shadow, &is_found) != MPI_SUCCESS)
        return NULL;
    return is_found ? shadow : make(comm);
}

static bool is_made_by_program(MPI_Comm comm)
{
    return comm != MPI_COMM_WORLD && comm != MPI_COMM_SELF && comm != MPI_COMM_NULL;
}

struct shadow *shadow_look_up(MPI_Comm comm)
{
    if (!is_running || !is_made_by_program(comm))
        return is_running && comm == MPI_COMM_WORLD ? &world : NULL;

    struct shadow *shadow = find_dying(comm);
    if (!shadow && (shadow = find_or_make(comm)))
        take_slot(shadow);
    return shadow;
}

/* ---- Ending them ---- */

static void end(struct shadow *shadow)
{
    disconnect(shadow);
    free(shadow);
}

/* An MPI frees the communicators of its files without passing through the preload. */
static int on_delete(MPI_Comm comm, int keyval, void *shadow, void *unused)
{
    (void)keyval, (void)unused;
    leave_slot(shadow);
    if (find_dying(comm) != shadow)
        end(shadow);
    return MPI_SUCCESS;
}

/* A mismatch in the last calls may show only once the communicator is freed. It then ends the job
 * only if it would have before. */
static MPI_Comm heir_to_errors(MPI_Comm comm)
{
    MPI_Errhandler handler;

    PMPI_Comm_get_errhandler(comm, &handler);

    bool is_fatal = handler == MPI_ERRORS_ARE_FATAL;
    PMPI_Errhandler_free(&handler);
    return is_fatal ? MPI_COMM_WORLD : MPI_COMM_NULL;
}

int core_free(void *comm, int (*mpi_free)(void *comm))
{
    const MPI_Comm *handle = comm;
    struct dying entry = {.outer = dying};

    if (!is_running || !handle || !is_made_by_program(*handle) ||
        !(entry.shadow = find_or_make(*handle)))
        return mpi_free(comm);
    dying = &entry;
    PMPI_Comm_delete_attr(*handle, key);

    MPI_Comm heir = entry.shadow->lccl ? heir_to_errors(*handle) : MPI_COMM_NULL;
    int code = mpi_free(comm);
    dying = entry.outer;
    entry.shadow->comm = heir;
    end(entry.shadow);
    return code;
}

/* ---- The process ---- */

/* MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF, and this oldest one last. */
static int on_finalize(MPI_Comm comm, int keyval, void *value, void *unused)
{
    (void)comm, (void)keyval, (void)value, (void)unused;
    is_running = false;
    for (int slot = 0; slot < HANDLE_SLOTS; slot++)
        shadow_slots[slot] = (struct shadow_slot){0};

    uint64_t taken = disconnect_all();
    LcalLog(LCAL_LOG_INFO, "MPI rank %d: took %" PRIu64 " calls, and passed on %" PRIu64,
            world.rank, taken, calls_passed_on());
    return MPI_SUCCESS;
}

void core_start(void *mpi_allreduce, void *mpi_bcast)
{
    static bool has_started; /* one of an MPI's two inits may call the other */
    int finalize_key;

    if (has_started)
        return;
    has_started = true;
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, NULL);
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &finalize_key, NULL);
    PMPI_Comm_set_attr(MPI_COMM_SELF, finalize_key, NULL);
    PMPI_Comm_free_keyval(&finalize_key);
    datatypes_learn();
    describe(MPI_COMM_WORLD, &world);
    if (!connect_world(&world, (struct mpi_collectives){mpi_allreduce, mpi_bcast}))
        return;
    take_slot(&world);
    is_running = true;
}
