"""Unedited JAX programs under lccl-run, against NumPy and Gloo."""

import json
import re
import sys
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from jobs import DEADLINE, PROGRAMS, free_port, output_of, run_job, started, two_hosts

ROOT = Path(__file__).parents[3]
JAX = tuple(map(int, version("jax").split(".")[:3]))


def calls_in(timeline):
    return {event["name"] for event in json.loads(timeline.read_text())["traceEvents"]}


def wait_for_error(process):
    """After a death, JAX holds the survivors' exits back until its own heartbeat has failed."""
    deadline = time.monotonic() + DEADLINE
    while process.poll() is None and time.monotonic() < deadline:
        if re.search(r"^\S*Error: .*\n", process.log(), re.MULTILINE):
            break
        time.sleep(0.05)
    return process.log()


@pytest.mark.parametrize("size", [2, 3, 4])
def test_collectives_and_training_match_numpy_and_gloo(size, tmp_path):
    def results(wrapper, **environment):
        programs = "collectives", "training", "loaded"
        logs = run_job(size, *programs, wrapper=[wrapper], RESULTS=str(tmp_path), **environment)
        return logs[0], [np.load(tmp_path / f"{rank}.npy") for rank in range(size)]

    _, ours = results("lccl-run", LCCL_TRACE_FILE=str(timeline := tmp_path / "timeline.json"))
    assert calls_in(timeline) >= {"AllReduce", "AllGather", "ReduceScatter"}
    log, gloos = results("env")
    assert "libraries: False\nmodules: ['lccl', 'lccl._jax']" in log
    np.testing.assert_allclose(np.concatenate(ours), np.concatenate(gloos), 0, 1e-5)


def test_a_job_may_span_hosts_and_use_groups_that_only_some_processes_know():
    with two_hosts() as (near, far):
        programs = "irregular_groups", "collectives", "training"
        logs = run_job(4, *programs, hosts=[near, far, near, far], LCCL_DEBUG="info")
    assert "fabric" in logs[0]


def test_every_type_works_as_do_programs_side_by_side_and_a_second_start():
    asks_for_gloo = {"JAX_CPU_COLLECTIVES_IMPLEMENTATION": "gloo"}
    logs = run_job(2, "types", "many_at_once", "start_again", "one_sum", "loaded", **asks_for_gloo)
    assert "lccl._jax.groups" in logs[0] and "WITHOUT LCCL" not in logs[0]


@pytest.mark.skipif(JAX < (0, 10, 2), reason="needs JAX's compiler passes")
def test_float16_and_float8_work_too():
    run_job(2, "small_floats")


@pytest.mark.skipif(JAX < (0, 10, 2), reason="needs JAX's compiler passes")
def test_gloo_and_lccl_can_share_a_compilation_cache(tmp_path):
    cache = {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    for wrapper in "lccl-run", "env":
        run_job(2, "cached_float16_sum", wrapper=[wrapper], **cache)


def test_processes_may_come_to_their_groups_in_different_orders():
    run_job(2, "groups_in_any_order", JAX_NUM_CPU_DEVICES="2", LCCL_TIMEOUT="60")


def test_saved_programs_pmap_and_jaxs_own_helpers_work():
    run_job(2, "other_ways_in")


def test_a_process_may_have_several_devices():
    run_job(2, "resharding", "collectives", "many_at_once", JAX_NUM_CPU_DEVICES="4")


@pytest.mark.parametrize("before", [["one_sum"], []], ids=["in a collective", "before the first"])
def test_a_dead_process_is_named(before):
    with started(2, *before, "last_dies", "one_sum") as (survivor, dead):
        assert re.search(rf"Error: .*rank 1 \(.*{dead.pid}", wait_for_error(survivor))


def test_an_exception_in_one_process_ends_the_job():
    with started(2, "one_sum", "last_raises", "one_sum") as processes:
        assert [process.wait(DEADLINE) for process in processes] == [1, 1]
        assert re.search(r"LCCL: .*rank 1 .*aborted", processes[0].log())


def test_different_calls_are_named():
    with started(2, "last_differs") as processes:
        assert re.search(r"LCCL: (?=.*sum)(?=.*max)", wait_for_error(processes[0]), re.IGNORECASE)


def test_a_process_that_lccl_run_did_not_start_is_missed():
    wrapper = "sh", "-c", '[ "$RANK" = 1 ] || set lccl-run "$@"; exec "$@"', "sh"
    with started(2, "one_sum", wrapper=wrapper, LCCL_INIT_TIMEOUT="0.5") as processes:
        assert "Did lccl-run start every process?" in wait_for_error(processes[0])


def test_a_job_that_must_stay_on_gloo_says_so():
    logs = run_job(2, "too_late_for_the_library", "one_sum", wrapper=["env"])
    assert "JAX RUNS WITHOUT LCCL: jaxlib did not load" in logs[0]


def test_a_process_may_use_pytorch_too_under_torchrun():
    pytest.importorskip("torch")
    torchrun = "torchrun", "--nproc-per-node=2", f"--master-port={free_port()}"
    address = {"JAX_COORDINATOR_ADDRESS": f"127.0.0.1:{free_port()}"}
    output = output_of("lccl-run", *torchrun, PROGRAMS, "with_torch", "loaded", **address)
    assert output.count("lccl._torch.work\n") == 2 and output.count("lccl._jax.groups") == 2


def test_the_example_learns_under_mpirun():
    mpirun = "mpirun", "--allow-run-as-root", "--oversubscribe", "-np", 2
    output = output_of("lccl-run", *mpirun, sys.executable, ROOT / "examples/train_jax.py")
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", output)]
    assert len(losses) == 5 and losses[-1] < losses[0] / 2
