/* The preload defines MPI's names, and leads each call to the core or to the MPI (see core.h).
 *
 * It defines the PMPI_ names too. Fortran bindings call those, and a rank that makes a call from
 * Fortran must meet one that makes it from C. That also puts the adapter beneath any profiler.
 *
 * It knows no MPI's types. Every argument of these calls is an integer or a pointer, and travels in
 * a whole register or stack slot, so it is handed on as a word. */
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core.h"

/* Each call's name, number of parameters, and treatment. */
#define COUNTED_CALLS(X, suffix)                                                                   \
    X(Allgather##suffix, 7, OFFER)                                                                 \
    X(Allgatherv##suffix, 8, OFFER)                                                                \
    X(Allreduce##suffix, 6, OFFER)                                                                 \
    X(Alltoall##suffix, 7, OFFER)                                                                  \
    X(Alltoallv##suffix, 9, OFFER)                                                                 \
    X(Bcast##suffix, 5, OFFER)                                                                     \
    X(Gather##suffix, 8, OFFER)                                                                    \
    X(Reduce##suffix, 7, OFFER)                                                                    \
    X(Reduce_scatter##suffix, 6, OFFER)                                                            \
    X(Reduce_scatter_block##suffix, 6, OFFER)                                                      \
    X(Scatter##suffix, 8, OFFER)

#ifdef HAS_LARGE_COUNTS
#define LARGE_CALLS(X) COUNTED_CALLS(X, _c)
#else
#define LARGE_CALLS(X)
#endif

#define CALLS(X)                                                                                   \
    COUNTED_CALLS(X, )                                                                             \
    LARGE_CALLS(X)                                                                                 \
    X(Barrier, 1, OFFER)                                                                           \
    X(Comm_disconnect, 1, FREE)                                                                    \
    X(Comm_free, 1, FREE)                                                                          \
    X(Init, 2, INIT)                                                                               \
    X(Init_thread, 4, INIT)

#define INDEX(name, arity, treatment) CALL_##name,
#define NAME(name, arity, treatment) #name,

enum { CALLS(INDEX) CALL_COUNT };
static const char *const names[] = {CALLS(NAME)};

/* Where a call may go. All but the MPI's own may be null. */
static struct route {
    void *profiler;
    void *core;
    void *mpi;
} routes[CALL_COUNT];

static atomic_bool is_routed;
static __typeof__(core_start) *start;
static __typeof__(core_free) *free_through_core;

/* ---- Finding the MPI and the core ---- */

static __attribute__((format(printf, 1, 2))) void warn(const char *format, ...)
{
    char text[2 * PATH_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    fprintf(stderr, "LCCL WARN liblcal_mpi.so: %s\n", text);
}

static void *find(void *library, const char *prefix, const char *name)
{
    char symbol[64];

    snprintf(symbol, sizeof(symbol), "%s%s", prefix, name);
    return dlsym(library, symbol);
}

static const char *file_of(const void *symbol)
{
    Dl_info info;

    return dladdr(symbol, &info) ? info.dli_fname : "";
}

/* Python loads its MPI privately, where RTLD_NEXT does not look. */
static void *find_mpi(void)
{
    struct link_map *map = NULL;

    if (dlsym(RTLD_NEXT, "MPI_Init"))
        return RTLD_NEXT;
    for (dlinfo(dlopen(NULL, RTLD_LAZY), RTLD_DI_LINKMAP, &map); map; map = map->l_next) {
        void *library = dlopen(map->l_name, RTLD_LAZY | RTLD_NOLOAD);
        void *init = library ? dlsym(library, "MPI_Init") : NULL;

        if (init && strcmp(file_of(init), file_of(routes)) != 0)
            return library;
        if (library)
            dlclose(library);
    }
    warn("the program calls MPI, but has loaded none");
    abort();
}

/* A rank whose 64-bit calls went past the preload would not meet the others. */
static bool is_expected(void *mpi)
{
    void *expected = dlopen(MPI_SONAME, RTLD_LAZY | RTLD_NOLOAD);

#ifndef HAS_LARGE_COUNTS
    if (dlsym(mpi, "PMPI_Bcast_c"))
        return false;
#endif
    return expected && dlsym(expected, "PMPI_Init") == dlsym(mpi, "PMPI_Init");
}

static void *load_core(void *mpi)
{
    const char *own = file_of(routes);
    const char *slash = strrchr(own, '/');
    char path[PATH_MAX];

    if (!is_expected(mpi)) {
        warn("it was built for another MPI (%s) than %s, which keeps all calls; build it for this "
             "one",
             MPI_SONAME, file_of(routes[CALL_Init].mpi));
        return NULL;
    }
    snprintf(path, sizeof(path), "%.*sliblcal_mpi_core.so", slash ? (int)(slash + 1 - own) : 0,
             own);
    void *core = dlopen(path, RTLD_NOW);
    if (!core)
        warn("%s, so MPI keeps all calls", dlerror());
    return core;
}

static void find_routes(void)
{
    void *mpi = find_mpi();

    for (int call = 0; call < CALL_COUNT; call++) {
        void *next = find(mpi, "MPI_", names[call]);

        routes[call].mpi = find(mpi, "PMPI_", names[call]) ?: next;
        if (strcmp(file_of(next), file_of(routes[call].mpi)) != 0)
            routes[call].profiler = next;
    }

    void *core = load_core(mpi);
    if (core) {
        for (int call = 0; call < CALL_COUNT; call++)
            routes[call].core = find(core, "take_", names[call]);
        start = dlsym(core, "core_start");
        free_through_core = dlsym(core, "core_free");
    }
    dlerror(); /* the program is not to find ours */
    is_routed = true;
}

static inline const struct route *route_of(int call)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (__builtin_expect(!is_routed, false))
        pthread_once(&once, find_routes);
    return &routes[call];
}

/* ---- The entry points ---- */

typedef void *word;

#define WORDS_1(type) type a
#define WORDS_2(type) WORDS_1(type), type b
#define WORDS_4(type) WORDS_2(type), type c, type d
#define WORDS_5(type) WORDS_4(type), type e
#define WORDS_6(type) WORDS_5(type), type f
#define WORDS_7(type) WORDS_6(type), type g
#define WORDS_8(type) WORDS_7(type), type h
#define WORDS_9(type) WORDS_8(type), type i
#define FORWARD(function, arity) ((int (*)(WORDS_##arity(word)))(function))(WORDS_##arity())

#define OFFER(arity)                                                                               \
    int code = route->core ? FORWARD(route->core, arity) : PASS_ON;                                \
    return code == PASS_ON ? FORWARD(route->mpi, arity) : code

#define FREE(arity)                                                                                \
    return free_through_core ? free_through_core(a, route->mpi) : FORWARD(route->mpi, arity)

#define INIT(arity)                                                                                \
    int code = FORWARD(route->mpi, arity);                                                         \
    if (code == 0 && start)                                                                        \
        start(routes[CALL_Allreduce].mpi, routes[CALL_Bcast].mpi);                                 \
    return code

#define DEFINE(name, arity, treatment)                                                             \
    static inline int treat_##name(const struct route *route, WORDS_##arity(word))                 \
    {                                                                                              \
        treatment(arity);                                                                          \
    }                                                                                              \
    EXPORT int PMPI_##name(WORDS_##arity(word))                                                    \
    {                                                                                              \
        return treat_##name(route_of(CALL_##name), WORDS_##arity());                               \
    }                                                                                              \
    EXPORT int MPI_##name(WORDS_##arity(word))                                                     \
    {                                                                                              \
        const struct route *route = route_of(CALL_##name);                                         \
        return route->profiler ? FORWARD(route->profiler, arity)                                   \
                               : treat_##name(route, WORDS_##arity());                             \
    }

CALLS(DEFINE)
