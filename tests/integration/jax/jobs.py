"""Starts the functions of programs.py as the processes of a JAX job."""

import itertools
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

DEADLINE = 600  # seconds for a process
PROGRAMS = Path(__file__).with_name("programs.py")
ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "LCCL_SOCKET_IFNAME": "lo",
    "GLOO_SOCKET_IFNAME": "lo",
    "OMP_NUM_THREADS": "1",
}

_ports = itertools.count(20000)


def free_port():
    """Nothing else runs in this network."""
    return next(_ports)


def run(*command, **environment):
    return subprocess.run(
        [*map(str, command)],
        env=ENVIRONMENT | environment,
        capture_output=True,
        text=True,
        timeout=DEADLINE,
        check=False,
    )


def output_of(*command, **environment):
    result = run(*command, **environment)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@contextmanager
def started(size, *programs, wrapper=("lccl-run",), hosts=None, **environment):
    """Gives the processes, each with its `log`. Those that are left at the end are killed."""
    address = f"{'10.77.0.1' if hosts else '127.0.0.1'}:{free_port()}"
    settings = ENVIRONMENT | {"JAX_COORDINATOR_ADDRESS": address, "WORLD_SIZE": str(size)}
    if hosts:
        settings["LCCL_SOCKET_IFNAME"] = "wire"
    with ExitStack() as stack:
        processes = []
        for rank in range(size):
            enter = ("ip", "netns", "exec", hosts[rank]) if hosts else ()
            log = stack.enter_context(tempfile.NamedTemporaryFile())
            process = subprocess.Popen(
                [*enter, *wrapper, sys.executable, PROGRAMS, *programs],
                env=settings | environment | {"RANK": str(rank)},
                stdout=log,
                stderr=log,
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            process.log = Path(log.name).read_text
            processes.append(process)
        yield processes


def run_job(size, *programs, **options):
    """Fails unless every process succeeds. Gives their logs."""
    with started(size, *programs, **options) as processes:
        statuses = [process.wait(DEADLINE) for process in processes]
        logs = [process.log() for process in processes]
    assert statuses == [0] * size, "\n".join(logs)
    return logs


@contextmanager
def two_hosts():
    """Namespaces at the two ends of a cable."""
    hosts = "near", "far"
    with ExitStack() as stack:
        for host in hosts:
            output_of("ip", "netns", "add", host)
            stack.callback(output_of, "ip", "netns", "delete", host)
        output_of(*"ip -n near link add wire type veth peer wire netns far".split())  # noqa: SIM905
        for number, host in enumerate(hosts, 1):
            output_of("ip", "-n", host, "address", "add", f"10.77.0.{number}/24", "dev", "wire")
            for interface in "lo", "wire":
                output_of("ip", "-n", host, "link", "set", interface, "up")
        yield hosts
