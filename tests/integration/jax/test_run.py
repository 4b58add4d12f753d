"""lccl-run, around programs that are not distributed JAX jobs."""

import signal
import subprocess
import sys

import pytest
from jobs import ENVIRONMENT, output_of, run


def test_arguments_and_the_exit_status_pass_through():
    result = run("lccl-run", "--", "sh", "-c", 'printf "%s|" "$@"; exit 7', "sh", "a b", "", "-h")
    assert (result.stdout, result.returncode) == ("a b||-h|", 7)


def test_a_signal_reaches_the_command():
    command = "lccl-run", "sh", "-c", "echo $$; exec sleep 600"
    with subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.PIPE) as process:
        assert int(process.stdout.readline()) == process.pid
        process.terminate()
    assert process.returncode == -signal.SIGTERM


def test_the_command_ignores_no_more_signals_than_it_would_alone():
    command = "grep", "SigIgn", "/proc/self/status"
    assert output_of("lccl-run", *command) == output_of(*command)


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ([], 2, "usage: lccl-run COMMAND"),
        (["-np", "2"], 2, "usage: lccl-run COMMAND"),
        (["absent"], 127, "cannot run absent: No such file"),
        ([sys.prefix], 126, "Permission denied"),
    ],
)
def test_a_bad_command_is_explained(command, status, message):
    result = run("lccl-run", *command)
    assert result.returncode == status and message in result.stderr


def test_a_jax_program_of_one_process_runs_as_ever():
    program = """
import jax, numpy
print(jax.pmap(lambda x: jax.lax.psum(x, "x"), "x")(numpy.arange(3)))
"""
    assert output_of("lccl-run", sys.executable, "-c", program, JAX_NUM_CPU_DEVICES="3") == (
        "[3 3 3]\n"
    )


@pytest.mark.parametrize("call", ["Bcast", "Init_thread"])
def test_another_user_of_mpitrampoline_is_told_that_it_is_not_supported(call):
    program = f"import ctypes, os; ctypes.CDLL(os.environ['MPITRAMPOLINE_LIB']).MPIABI_{call}()"
    result = run("lccl-run", sys.executable, "-c", program)
    assert result.returncode == 1 and f"LCCL: MPI_{call} is not supported" in result.stderr
