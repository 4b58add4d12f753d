#include "device_emu/heap_pages.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/fork.h"
#include "device_emu/headroom.h"

enum {
    STEP_BYTES = 4 * MIB, /* between two readings of the limits, which other processes share */
    /* For the step itself, those that others take meanwhile, and page tables. */
    MARGIN_BYTES = 4 * STEP_BYTES,
};

#define UNLIMITED_TIME (100 * MILLISECOND) /* before a process with no limit reads them again */

static size_t step_left;
static int64_t unlimited_until;

/* A child is often moved to a cgroup of its own. */
static void restart_in_child(void)
{
    step_left = 0;
    unlimited_until = 0;
}
RUN_IN_FORKED_CHILD(restart_in_child)

size_t heap_pages_machine_bytes(void)
{
    static size_t bytes;
    struct sysinfo machine;

    if (!bytes && sysinfo(&machine) == 0)
        bytes = (machine.totalram + machine.totalswap) * machine.mem_unit;
    return bytes;
}

static int begin_step(size_t wanted_bytes)
{
    struct headroom headroom = headroom_read(heap_pages_machine_bytes());
    size_t room = headroom.bytes - MIN(headroom.bytes, MARGIN_BYTES);

    if (wanted_bytes > room)
        return error_set(LCAL_ERROR_OUT_OF_MEMORY, "%s leaves room for %zu bytes", headroom.limit,
                         room);
    step_left = headroom.limit ? STEP_BYTES : 0;
    unlimited_until = headroom.limit ? 0 : clock_now() + UNLIMITED_TIME;
    return 0;
}

/* Any signal makes the kernel undo the whole call, so a fast timer could starve it. */
static int allocate_range(int file, uint64_t offset, size_t bytes)
{
    sigset_t all;
    sigset_t before;
    int failed;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    do
        failed = fallocate(file, FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)bytes);
    while (failed && errno == EINTR);

    int code = failed ? error_system(LCAL_ERROR_OUT_OF_MEMORY, "the system refuses the pages") : 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return code;
}

int heap_pages_commit(int file, uint64_t offset, size_t bytes)
{
    if (clock_now() < unlimited_until)
        return 0;
    while (bytes) {
        if (bytes > step_left)
            TRY(begin_step(bytes));
        if (unlimited_until)
            break;

        size_t part = MIN(bytes, step_left);
        step_left -= part;
        TRY(allocate_range(file, offset, part));
        offset += part;
        bytes -= part;
    }
    return 0;
}

/* libfabric drops its cached RDMA registrations on madvise, but would not see a hole punched in the
 * file, and would go on using the old pages. */
void heap_pages_return(struct page_range pages)
{
    if (pages.start < pages.end)
        madvise(pages.start, pages.end - pages.start, MADV_REMOVE);
}
