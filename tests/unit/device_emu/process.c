/* The runtime as a guest in a process: its settings, forks, signals and resources. */
#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/clock.h"
#include "device_emu/heap.h"
#include "device_emu/mapping.h"
#include "unit/device_emu/fixtures.h"

TestSuite(process, .timeout = 60);

Test(process, the_environment_sets_the_number_of_devices)
{
    uint32_t count;
    int32_t device;

    setenv("LCCL_DEVICES", "3", 1);
    OK(aclInit(NULL));
    OK(aclrtGetDeviceCount(&count));
    cr_assert_eq(count, 3);
    OK(aclrtSetDevice(2));
    FAILS(aclrtSetDevice(3), ACL_ERROR_INVALID_DEVICE, "from 0 to 2");
    FAILS(aclrtResetDevice(-1), ACL_ERROR_INVALID_DEVICE, "no device -1");
    OK(aclrtGetDevice(&device));
    cr_assert_eq(device, 2);
    OK(aclFinalize());
    OK(aclrtGetDevice(&device));
    cr_assert_eq(device, 0);
    setenv("LCCL_DEVICES", "many", 1);
    REFUSED(aclInit(NULL), "LCCL_DEVICES");
}

struct inheritance {
    aclrtStream stream;
    aclrtEvent event;
    char *device;
    char *window;
};

/* The kernel says EFAULT where the program itself would get a signal. */
static bool faults(const char *address)
{
    int ends[2];

    return pipe(ends) == 0 && write(ends[1], address, 1) < 0 && errno == EFAULT;
}

static bool is_taken(char *address)
{
    char *page = address - (uintptr_t)address % getpagesize();

    return mmap(page, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != page;
}

static bool is_cut_off(void *argument)
{
    struct inheritance *old = argument;
    uint64_t offset;
    void *own;

    return aclrtMalloc(&own, MIB, 0) == ACL_SUCCESS && faults(old->device) && faults(old->window) &&
           is_taken(old->device) && is_taken(old->window) &&
           !heap_locate(old->device, 1, &offset) &&
           aclrtMemset(old->device, 1, 2, 1) == ACL_ERROR_INVALID_PARAM &&
           strstr(error_text(), "fork") && aclrtFree(old->device) == ACL_ERROR_INVALID_PARAM &&
           aclrtSynchronizeStream(old->stream) == ACL_ERROR_INVALID_PARAM &&
           aclrtSynchronizeEvent(old->event) == ACL_ERROR_INVALID_PARAM;
}

static bool starts_afresh(void *unused)
{
    aclrtStream stream;
    void *memory;

    (void)unused;
    if (aclrtCreateStream(&stream) || aclrtMalloc(&memory, MIB, 0) ||
        aclrtMemsetAsync(memory, MIB, 3, MIB, stream))
        return false;
    while (((volatile char *)memory)[MIB - 1] != 3)
        clock_sleep(MILLISECOND);
    return aclrtSynchronizeDevice() == 0 && aclrtDestroyStream(stream) == 0;
}

Test(process, a_forked_child_is_cut_off_from_its_parent_and_can_start_afresh)
{
    struct inheritance old = {new_stream(), new_event(), new_device_memory(MIB), NULL};
    struct gate gate = {0};
    int file;

    OK(mapping_create_file("window", MIB, &file));
    OK(mapping_open(file, MIB, &old.window));
    old.device[0] = old.window[0] = 1;
    gate_submit(inside(old.stream), &gate);
    /* A thread that is still starting may hold a sanitizer's lock, which the child would inherit.
     */
    while (gate.polls < 2)
        clock_sleep(MILLISECOND);
    cr_assert(holds_in_child(is_cut_off, &old));
    cr_assert(holds_in_child(starts_afresh, NULL));
    cr_assert(old.device[0] == 1 && old.window[0] == 1);
    gate.open = true;
    OK(aclrtDestroyStream(old.stream));
}

static void read_mask(void *mask)
{
    pthread_sigmask(SIG_SETMASK, NULL, mask);
}

static void ignore(int number)
{
    (void)number;
}

Test(process, signals_neither_reach_host_functions_nor_upset_deadlines)
{
    aclrtStream stream = new_stream();
    struct gate gate = {0};
    sigset_t mask;

    OK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL));
    OK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL));
    OK(aclrtLaunchHostFunc(stream, read_mask, &mask));
    gate_submit(inside(stream), &gate);

    int64_t start = clock_now();
    aclError code = aclrtSynchronizeStreamWithTimeout(stream, 100);
    OK(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL));
    cr_assert_eq(code, ACL_ERROR_RT_STREAM_SYNC_TIMEOUT);
    cr_assert_geq(clock_now() - start, 100 * MILLISECOND);
    gate.open = true;
    OK(aclrtDestroyStream(stream));
    cr_assert(sigismember(&mask, SIGALRM) && sigismember(&mask, SIGINT));
}

static int count_entries(const char *path)
{
    DIR *folder = opendir(path);
    int count = 0;

    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static void use_everything_once(void)
{
    aclrtStream stream = new_stream();
    aclrtEvent event = new_event();
    void *memory = new_device_memory(MIB);
    struct heap_view *view;
    sigset_t mask;

    OK(heap_view_open(heap_file(), &view));
    OK(aclrtLaunchHostFunc(stream, read_mask, &mask));
    OK(aclrtRecordEvent(event, stream));
    OK(aclrtDestroyEvent(event));
    OK(aclrtDestroyStream(stream));
    heap_view_close(view);
    OK(aclrtFree(memory));
}

Test(process, threads_descriptors_and_mappings_stay_flat)
{
    int threads = count_entries("/proc/self/task");

    use_everything_once();

    int descriptors = count_entries("/proc/self/fd");
    int mappings = count_entries("/proc/self/map_files");
    for (int round = 0; round < 500; round++)
        use_everything_once();
    cr_assert_eq(count_entries("/proc/self/fd"), descriptors);
    cr_assert_eq(count_entries("/proc/self/map_files"), mappings);
    /* A thread stays listed for a moment after it has been joined. */
    while (count_entries("/proc/self/task") > threads)
        clock_sleep(MILLISECOND);
}
