#include "transport/fabric/libfabric.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>

#include "base/error.h"

struct libfabric libfabric;
static char load_failure[ERROR_TEXT_BYTES / 2];

static void bind_functions(void *library)
{
    *(void **)&libfabric.getinfo = dlsym(library, "fi_getinfo");
    *(void **)&libfabric.dupinfo = dlsym(library, "fi_dupinfo");
    *(void **)&libfabric.freeinfo = dlsym(library, "fi_freeinfo");
    *(void **)&libfabric.fabric = dlsym(library, "fi_fabric");
    *(void **)&libfabric.version = dlsym(library, "fi_version");
    *(void **)&libfabric.strerror = dlsym(library, "fi_strerror");
}

/* The first call of any kind loads the providers that are plug-ins. */
static void start_providers(void *library)
{
    __typeof__(fi_getparams) *list_settings;
    __typeof__(fi_freeparams) *free_settings;
    struct fi_param *settings;
    int count;

    *(void **)&list_settings = dlsym(library, "fi_getparams");
    *(void **)&free_settings = dlsym(library, "fi_freeparams");
    if (list_settings(&settings, &count) == 0)
        free_settings(settings);
}

/* Whether the code belongs to `library`, or to an object that was loaded after it. */
static bool came_with(void *library, const void *code)
{
    struct link_map *first;
    struct link_map *object;
    Dl_info unused;

    if (dlinfo(library, RTLD_DI_LINKMAP, &first) != 0 ||
        !dladdr1(code, &unused, (void **)&object, RTLD_DL_LINKMAP))
        return false;
    while (object && object != first)
        object = object->l_prev;
    return object;
}

/* A handler that another of the program's threads has installed meanwhile stays. */
static void restore_handlers(void *library, const struct sigaction before[NSIG])
{
    for (int number = 1; number < NSIG; number++) {
        struct sigaction now;

        if (sigaction(number, NULL, &now) == 0 && now.sa_handler != before[number].sa_handler &&
            came_with(library, *(void **)&now.sa_handler))
            sigaction(number, &before[number], NULL);
    }
}

/* Some builds pull in libraries that install signal handlers, and none is safe to unload. Signals
 * for this thread wait until the program's handlers are back. */
static void load(void)
{
    struct sigaction handlers[NSIG] = {0};
    sigset_t all;
    sigset_t blocked;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &blocked);
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &handlers[number]);
    void *library = dlopen("libfabric.so.1", RTLD_NOW);
    if (library) {
        bind_functions(library);
        start_providers(library);
        restore_handlers(library, handlers);
    } else {
        strncpy(load_failure, dlerror(), sizeof(load_failure) - 1);
    }
    pthread_sigmask(SIG_SETMASK, &blocked, NULL);
}

int libfabric_load(void)
{
    static pthread_once_t loaded = PTHREAD_ONCE_INIT;

    pthread_once(&loaded, load);
    if (!libfabric.getinfo)
        return error_set(
            LCAL_ERROR_TRANSPORT,
            "ranks on different hosts need libfabric; install it, as the package libfabric1 on "
            "Debian and Ubuntu, or libfabric on RHEL and conda-forge (%s)",
            load_failure);
    return 0;
}
