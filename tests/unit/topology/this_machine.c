#include <linux/mempolicy.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fixture.h"
#include "topology/tree.h"

TestSuite(this_machine, .timeout = 120);

enum { THREADS = 4, FORKS = 20, CHILD_SECONDS = 30, NODE_BITS = 1024 };

static void bind_to(int cpu)
{
    cpu_set_t one;

    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    cr_assert_eq(sched_setaffinity(0, sizeof(one), &one), 0);
}

Test(this_machine, a_bound_rank_is_on_the_node_that_the_kernel_reports)
{
    struct topology *topology = must_open("");
    cpu_set_t allowed;
    unsigned node;

    cr_assert_eq(sched_getaffinity(0, sizeof(allowed), &allowed), 0);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed))
            continue;
        bind_to(cpu);
        cr_assert_eq(syscall(SYS_getcpu, NULL, &node, NULL), 0);
        cr_expect_eq(must_locate(topology, 0, 1).numa_node, (int)node);
    }
    topology_close(topology);
}

Test(this_machine, a_rank_is_in_a_domain_only_while_bound_to_it)
{
    struct topology *topology;
    cpu_set_t allowed;

    cr_assert_eq(sched_getaffinity(0, sizeof(allowed), &allowed), 0);
    if (!CPU_ISSET(0, &allowed) || !CPU_ISSET(1, &allowed))
        cr_skip_test("needs CPUs 0 and 1");
    setenv("HWLOC_THISSYSTEM", "1", 1); /* so that each of the two is a NUMA node */
    topology = must_open("xml:" MACHINES "/split_packages.xml");
    cr_expect_eq(must_locate(topology, 0, 1).numa_node, -1);
    cr_expect_eq(must_locate(topology, 0, 1).domains[1], -1);
    bind_to(1);
    cr_expect_eq(must_locate(topology, 0, 1).numa_node, 1);
    topology_close(topology);
}

Test(this_machine, loading_leaves_the_binding_and_signal_handlers_alone)
{
    struct sigaction before[NSIG] = {0};
    struct topology *topology;
    struct place place;
    cpu_set_t bound;
    int cpu = sched_getcpu();

    bind_to(cpu);
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &before[number]);
    topology = must_open("hwloc");
    place = must_locate(topology, 0, 1);
    cr_expect_eq(topology_nic_distance(topology, &place, "absent"), NIC_DISTANCE_UNKNOWN);
    topology_close(topology);

    cr_assert_eq(sched_getaffinity(0, sizeof(bound), &bound), 0);
    cr_expect(CPU_COUNT(&bound) == 1 && CPU_ISSET(cpu, &bound));
    for (int number = 1; number < NSIG; number++) {
        struct sigaction after = {0};

        sigaction(number, NULL, &after);
        cr_expect(after.sa_handler == before[number].sa_handler, "signal %d", number);
    }
}

static void *load_tree(void *tree)
{
    tree_of_this_machine(false, tree);
    return NULL;
}

Test(this_machine, threads_share_one_tree_without_devices)
{
    pthread_t threads[THREADS];
    hwloc_topology_t trees[THREADS];

    for (int index = 0; index < THREADS; index++)
        cr_assert_eq(pthread_create(&threads[index], NULL, load_tree, &trees[index]), 0);
    for (int index = 0; index < THREADS; index++) {
        pthread_join(threads[index], NULL);
        cr_expect(trees[index] && trees[index] == trees[0]);
    }
    cr_expect_null(hwloc_get_next_osdev(trees[0], NULL));
}

static void *keep_loading(void *stop)
{
    struct topology *topology;

    while (!atomic_load((atomic_bool *)stop)) {
        if (topology_open("synthetic:package:4 core:16 pu:2", &topology) == LCAL_SUCCESS)
            topology_close(topology);
        usleep(100); /* or the forking thread might never get the lock */
    }
    return NULL;
}

Test(this_machine, a_child_forked_during_a_load_can_load)
{
    atomic_bool stop = false;
    pthread_t thread;
    int status = 0;

#ifdef __SANITIZE_ADDRESS__
    cr_skip_test("AddressSanitizer's allocator can stay locked in a child");
#endif
    cr_assert_eq(pthread_create(&thread, NULL, keep_loading, &stop), 0);
    for (int round = 0; round < FORKS && status == 0; round++) {
        struct topology *topology;
        pid_t child = fork();

        if (child == 0) {
            alarm(CHILD_SECONDS);
            _exit(topology_open("hwloc", &topology) != LCAL_SUCCESS);
        }
        cr_assert_gt(child, 0);
        cr_assert_eq(waitpid(child, &status, 0), child);
    }
    atomic_store(&stop, true);
    pthread_join(thread, NULL);
    cr_expect_eq(status, 0);
}

/* The node that the kernel prefers for fresh memory after binding it; -1 if none. */
static int node_after_binding(const char *setting, int node)
{
    struct topology *topology = must_open(setting);
    size_t page = (size_t)getpagesize();
    char *memory = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    unsigned long nodes[NODE_BITS / LONG_BIT] = {0};
    int policy;

    cr_assert_neq(memory, MAP_FAILED);
    topology_bind_memory(topology_memory_node(topology, &(struct place){.numa_node = node}),
                         memory + 8, page);
    topology_close(topology);
    if (syscall(SYS_get_mempolicy, &policy, nodes, NODE_BITS + 1UL, memory + page,
                (unsigned long)MPOL_F_ADDR) != 0)
        cr_skip_test("this system does not allow memory policies");
    munmap(memory, 2 * page);
    for (int bit = 0; bit < NODE_BITS && policy == MPOL_PREFERRED; bit++)
        if (nodes[bit / LONG_BIT] >> (bit % LONG_BIT) & 1)
            return bit;
    cr_expect_eq(policy, MPOL_DEFAULT);
    return -1;
}

Test(this_machine, memory_is_bound_only_to_a_real_node)
{
    unsigned long allowed[NODE_BITS / LONG_BIT] = {0};
    int node;

    if (syscall(SYS_get_mempolicy, NULL, allowed, NODE_BITS + 1UL, NULL,
                (unsigned long)MPOL_F_MEMS_ALLOWED) != 0 ||
        !allowed[0])
        cr_skip_test("this system does not allow memory policies");
    node = __builtin_ctzl(allowed[0]);
    cr_expect_eq(node_after_binding("hwloc", node), node);
    cr_expect_eq(node_after_binding("plugin:" PLUGINS "/minimal.so", node), node);
    cr_expect_eq(node_after_binding("hwloc", -1), -1);
    cr_expect_eq(node_after_binding("hwloc", INT_MAX), -1);
    cr_expect_eq(node_after_binding("synthetic:numa:2 pu:2", node), -1);
    cr_expect_eq(node_after_binding("xml:" MACHINES "/four_nodes.xml", node), -1);
    cr_expect_eq(node_after_binding("plugin:" PLUGINS "/example.so", node), -1);
}
