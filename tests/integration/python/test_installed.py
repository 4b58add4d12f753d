"""The installed package in fresh interpreters, with nothing in the environment to help it."""

import os
import re
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[3] / "examples"
ENVIRONMENT = {"LCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
DEADLINE = 600
TORCHRUN = (
    *("-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"),
    *("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"),
)


def start(*arguments: object, cwd: object = "/", **environment: str) -> "subprocess.Popen[str]":
    return subprocess.Popen(
        ["/usr/bin/timeout", str(DEADLINE), sys.executable, *map(str, arguments)],
        cwd=str(cwd),
        env=ENVIRONMENT | environment,
        stdout=subprocess.PIPE,
        text=True,
    )


def output_of(process: "subprocess.Popen[str]") -> str:
    output, _ = process.communicate()
    assert process.returncode == 0, output
    return output


def test_importing_torch_registers_the_backend_without_loading_the_library() -> None:
    program = """
import torch.distributed as dist
print(dist.is_backend_available("lccl"), "_native" in open("/proc/self/maps").read())
"""
    assert output_of(start("-c", program)) == "True False\n"


def test_loading_the_library_first_leaves_the_interpreter_its_own_openssl() -> None:
    program = """
import lccl, sys
lccl.Communicator(0, 1).barrier()
import hashlib, ssl
print(ssl.OPENSSL_VERSION, "torch" in sys.modules, "numpy" in sys.modules)
"""
    version = output_of(start("-c", "import ssl; print(ssl.OPENSSL_VERSION)")).strip()
    assert output_of(start("-c", program)) == f"{version} False False\n"


def test_a_program_may_exit_with_a_call_and_its_future_unfinished() -> None:
    program = """
import torch, torch.distributed as dist
dist.init_process_group("lccl", store=dist.HashStore(), rank=0, world_size=1)
dist.irecv(torch.empty(1 << 20)).get_future().then(lambda _: print("ended"))
"""
    assert output_of(start("-c", program)) == "ended\n"


def test_the_direct_example_takes_its_rank_from_the_launcher() -> None:
    job = {"WORLD_SIZE": "2", "LCCL_JOB_ID": str(os.getpid())}
    ranks = [start(EXAMPLES / "direct.py", RANK=rank, **job) for rank in "01"]
    assert [output_of(rank) for rank in ranks] == ["2 ranks agree with one\n", ""]


def test_the_training_example_learns_under_torchrun() -> None:
    example = EXAMPLES / "train.py", "--backend=lccl", "--width=128"
    output = output_of(start(*TORCHRUN, *example))
    losses = [float(loss) for loss in re.findall(r"loss (\S+) +[\d.]+ ms a step", output)]
    assert len(losses) == 10 and losses[-1] < losses[0] / 2
