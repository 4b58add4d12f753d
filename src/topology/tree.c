#include "topology/tree.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/fork.h"

/* x86 moves the calling thread from core to core, and gl connects to X displays. The others start
 * GPU drivers or read vendor lists, and add nothing that is used here. */
static const char *const unwanted_components[] = {"x86",  "gl",   "opencl",    "cuda",
                                                  "nvml", "rsmi", "levelzero", "pci"};

/* Guards the kept trees. It also covers every call that takes hwloc's own global lock, and is held
 * across fork, so that a child inherits neither of them locked. */
FORK_SAFE_MUTEX(mutex)

typedef int loader(hwloc_topology_t tree, const char *source);

static int load_this_machine(hwloc_topology_t tree, const char *source)
{
    (void)source;
    /* Fails only for a component that is not installed. */
    for (int index = 0; index < COUNT_OF(unwanted_components); index++)
        hwloc_topology_set_components(tree, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
                                      unwanted_components[index]);
    /* Ranks in different control groups must see the same machine. */
    hwloc_topology_set_flags(tree, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
    if (hwloc_topology_load(tree) != 0)
        return error_system(LCAL_ERROR_INTERNAL, "hwloc cannot read this machine");
    return LCAL_SUCCESS;
}

static int load_this_machine_with_devices(hwloc_topology_t tree, const char *source)
{
    hwloc_topology_set_io_types_filter(tree, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    return load_this_machine(tree, source);
}

static int load_xml(hwloc_topology_t tree, const char *file)
{
    struct stat status;

    /* hwloc does not say why it failed, and would wait for ever on a pipe. */
    if (stat(file, &status) != 0 || access(file, R_OK) != 0)
        return error_system(LCAL_ERROR_PARA_CHECK_FAIL, "cannot read the file");
    if (!S_ISREG(status.st_mode))
        return error_set(LCAL_ERROR_PARA_CHECK_FAIL, "not a regular file");
    hwloc_topology_set_io_types_filter(tree, HWLOC_TYPE_FILTER_KEEP_ALL);
    if (hwloc_topology_set_xml(tree, file) != 0 || hwloc_topology_load(tree) != 0)
        return error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                         "not a topology that hwloc can read; `lstopo FILE.xml` writes one");
    return LCAL_SUCCESS;
}

static int load_synthetic(hwloc_topology_t tree, const char *description)
{
    if (hwloc_topology_set_synthetic(tree, description) != 0 || hwloc_topology_load(tree) != 0)
        return error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                         "not a synthetic description, such as \"package:2 l3:2 core:4 pu:1\"");
    return LCAL_SUCCESS;
}

static int create(loader *load, const char *source, hwloc_topology_t *tree)
{
    hwloc_topology_t created;

    if (hwloc_topology_init(&created) != 0)
        return error_no_memory("hwloc");
    int code = load(created, source);
    if (code)
        hwloc_topology_destroy(created);
    else
        *tree = created;
    return code;
}

/* Creates a tree unless `kept` has one already. */
static int obtain(loader *load, const char *source, hwloc_topology_t *kept, hwloc_topology_t *tree)
{
    pthread_mutex_lock(&mutex);
    int code = *kept ? LCAL_SUCCESS : create(load, source, kept);
    *tree = *kept;
    pthread_mutex_unlock(&mutex);
    return code;
}

int tree_of_this_machine(bool with_devices, hwloc_topology_t *tree)
{
    static hwloc_topology_t kept[2];

    return obtain(with_devices ? load_this_machine_with_devices : load_this_machine, NULL,
                  &kept[with_devices], tree);
}

int tree_from_xml(const char *file, hwloc_topology_t *tree)
{
    return obtain(load_xml, file, &(hwloc_topology_t){NULL}, tree);
}

int tree_from_synthetic(const char *description, hwloc_topology_t *tree)
{
    return obtain(load_synthetic, description, &(hwloc_topology_t){NULL}, tree);
}

void tree_free(void *tree)
{
    pthread_mutex_lock(&mutex);
    hwloc_topology_destroy(tree);
    pthread_mutex_unlock(&mutex);
}
