"""Other frameworks, unmodified, under LCCL_REPLACE_GLOO."""

import importlib.util
import json
from pathlib import Path

import pytest
from ranks import needs_backends
from test_installed import EXAMPLES, TORCHRUN, output_of, start

accelerate = importlib.util.find_spec("accelerate")
pytestmark = pytest.mark.skipif(not accelerate, reason="needs Accelerate, Transformers, Lightning")
OFFLINE = {"HF_HUB_OFFLINE": "1", "ACCELERATE_USE_CPU": "1", "LCCL_SOCKET_IFNAME": ""}


def results_of(folder: Path, replaced: str) -> tuple[str, dict[str, list[float]]]:
    program = Path(__file__).with_name("frameworks.py")
    output = output_of(start(*TORCHRUN, program, folder, LCCL_REPLACE_GLOO=replaced, **OFFLINE))
    return json.loads(output.split("RESULTS")[1].splitlines()[0])


def test_trainers_and_generation_give_gloos_numbers(tmp_path: Path) -> None:
    theirs, expected = results_of(tmp_path / "gloo", "0")
    ours, found = results_of(tmp_path / "lccl", "1")
    assert "Gloo" in theirs and "LCCL" in ours
    for job, numbers in expected.items():
        assert len(numbers) >= 4 and found[job] == pytest.approx(numbers, rel=1e-5), job


@pytest.mark.parametrize("name", ["script", "ops", "sync"])
def test_accelerate_passes_its_own_test(name: str, tmp_path: Path) -> None:
    script = Path(accelerate.origin).parent / f"test_utils/scripts/test_{name}.py"
    log = {"LCCL_DEBUG": "info", "LCCL_DEBUG_FILE": str(tmp_path / "log")}
    output_of(start(*TORCHRUN, script, cwd=tmp_path, LCCL_REPLACE_GLOO="1", **OFFLINE, **log))
    assert "algorithm" in (tmp_path / "log").read_text()


@needs_backends
def test_the_elastic_example_trains_through_a_kill_and_a_rejoin() -> None:
    output = output_of(start(EXAMPLES / "elastic.py"))
    sizes = [line.split()[2] for line in output.splitlines() if line.startswith("step")]
    assert [size for size, after in zip(sizes, [*sizes[1:], ""]) if size != after] == list("323")
    assert "all ranks have the same weights" in output
