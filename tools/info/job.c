#include "job.h"

#include "collectives/exec/compiled_call.h"
#include "output.h"
#include "topology/tree.h"

/* A backend that looks at this machine places the calling thread, so the thread goes to each core
 * in turn, where a launcher would have put the rank. */
static int locate_bound(struct job *job, hwloc_topology_t tree, hwloc_const_cpuset_t allowed)
{
    int depth = hwloc_get_type_or_below_depth(tree, HWLOC_OBJ_CORE);
    hwloc_obj_t core = NULL;

    for (int rank = 0; rank < job->flags->ranks_per_host; rank++) {
        core = hwloc_get_next_obj_covering_cpuset_by_depth(tree, allowed, depth, core)
                   ?: hwloc_get_next_obj_covering_cpuset_by_depth(tree, allowed, depth, NULL);
        if (core && !job->flags->unbound &&
            hwloc_set_cpubind(tree, core->cpuset, HWLOC_CPUBIND_THREAD) != 0)
            return error_system(LCAL_ERROR_NOT_SUPPORTED, "cannot bind to a core; try --unbound");
        TRY(topology_locate(job->topology, rank, job->flags->ranks_per_host, &job->places[rank]));
    }
    return 0;
}

static int locate_ranks(struct job *job)
{
    hwloc_topology_t tree;

    TRY(tree_of_this_machine(false, &tree));
    hwloc_cpuset_t allowed = hwloc_bitmap_alloc();
    if (!allowed)
        return error_no_memory("the thread's binding");
    hwloc_get_cpubind(tree, allowed, HWLOC_CPUBIND_THREAD);
    int code = locate_bound(job, tree, allowed);
    hwloc_set_cpubind(tree, allowed, HWLOC_CPUBIND_THREAD);
    hwloc_bitmap_free(allowed);
    return code;
}

int job_resize(struct job *job, int ranks)
{
    const struct flags *flags = job->flags;
    int together = MIN(ranks, flags->ranks_per_host);

    if (job->options.backend == BACKEND_WINDOW && together < ranks)
        return error_set(LCAL_ERROR_PARA_CHECK_FAIL,
                         "LCCL_BACKEND is window, but the job has several hosts; use auto");
    for (int rank = 0; rank < ranks; rank++) {
        job->places[rank] = job->places[rank % together];
        job->places[rank].host = rank / together;
    }
    layout_free(&job->layout);
    TRY(layout_build(job->places, ranks, &job->layout));
    job->shape = transport_shape(ranks, job->options.backend == BACKEND_FABRIC ? 1 : together);
    TRY(selector_configure(&job->selector, &job->options));
    job->tuning_fits = selector_fit(&job->selector, &job->layout, &job->shape,
                                    flags->cores ? (double)together / flags->cores : 1);
    return 0;
}

int job_open(struct job *job, const struct flags *flags)
{
    job->flags = flags;
    TRY(options_read(&job->options));
    TRY(topology_open(job->options.topology, &job->topology));
    TRY(locate_ranks(job));
    return job_resize(job, flags->ranks);
}

void job_close(struct job *job)
{
    layout_free(&job->layout);
    topology_close(job->topology);
}

struct job_title job_title(const struct job *job)
{
    const struct machine *machine = &job->selector.machine;
    struct job_title title;

    snprintf(title.text, sizeof(title.text), "%d rank%s on %d host%s, %s backend", machine->ranks,
             output_plural(machine->ranks), machine->hosts, output_plural(machine->hosts),
             transport_backend_name(&job->shape));
    return title;
}

void job_introduce(const struct job *job)
{
    const struct machine *machine = &job->selector.machine;

    output_text("Job: %s%s\n", job_title(job).text,
                job->tuning_fits ? "" : " (the tuning file is for another shape)");
    output_set("job", json_pack("{si si si ss}", "ranks", machine->ranks, "hosts", machine->hosts,
                                "ranks_per_host", machine->sharing, "backend",
                                transport_backend_name(&job->shape)));
}

static struct job_call complete_call(const struct job *job, struct call call, int64_t count,
                                     uint64_t bytes)
{
    struct formats formats = formats_of_call(&call);

    return (struct job_call){call,    count,
                             bytes,   selector_choose_for_call(&job->selector, &call),
                             formats, machine_for_formats(&job->selector.machine, &formats)};
}

struct job_call job_call(const struct job *job, enum collective collective, uint64_t size)
{
    const struct collective_traits *traits = &collective_traits[collective];
    size_t unit = type_size(job->flags->type) * (traits->block_per_rank ? job->layout.size : 1);
    int64_t count = collective == BARRIER ? 0 : (int64_t)divide_up(size, unit);
    struct call call = call_make(collective, traits->uneven ? 0 : count, job->flags->type,
                                 job->flags->op, traits->rooted ? MAX(job->flags->root, 0) : 0);

    call.compression = job->selector.compression;
    return complete_call(job, selector_apply_compression(&job->selector, call), count,
                         count * unit);
}

struct job_call job_exact_call(const struct job *job, const struct job_call *call)
{
    struct call exact = call->call;

    exact.compression = LCAL_COMPRESS_NONE;
    return complete_call(job, exact, call->count, call->bytes);
}

struct slicing job_slice(const struct job *job, const struct job_call *call,
                         const struct plan *plan)
{
    int64_t counts[MAX_RANKS];
    const struct block_layout block_layouts[] = {{.counts = counts}, {.counts = counts}};

    for (int rank = 0; rank < job->layout.size; rank++)
        counts[rank] = call->count;
    return slicing_for_call(&job->shape, plan, &call->call, block_layouts);
}
