"""Trains a small transformer under DDP five times, from the same seed: on Gloo, on Gloo with
PyTorch's bf16_compress_hook, and on LCCL with each compression. It learns the next character of the
Python manual's text that comes with the interpreter.

    bench/on_slow_links.sh 1 "1 1" python bench/compressed_training.py --plot compression.png
"""

import argparse
import statistics
import time
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import lccl
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch._C._distributed_c10d import GradBucket
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import bf16_compress_hook
from torch.nn.parallel import DistributedDataParallel
from torch.optim.lr_scheduler import OneCycleLR

WIDTH, LAYERS, CONTEXT = 256, 4, 32
HELD_OUT = 16384  # characters, on which the final loss is taken
STEPS_A_TURN = 5  # the runs take turns, since a machine's speed drifts
HOOK = "Gloo, bf16 hook"
COLOURS = {
    "Gloo": "#777777",
    HOOK: "#d55e00",
    "LCCL none": "#9db7e0",
    "LCCL bf16": "#4f7fd0",
    "LCCL int8": "#0b3d91",
}


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.characters = nn.Embedding(256, WIDTH)
        self.places = nn.Parameter(torch.randn(CONTEXT, WIDTH))
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, 0, batch_first=True, norm_first=True)
            for _ in range(LAYERS)
        )
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 256))
        self.mask = nn.Transformer.generate_square_subsequent_mask(CONTEXT)

    def forward(self, windows: Tensor) -> Tensor:
        """The loss on windows of CONTEXT + 1 characters."""
        state = self.characters(windows[:, :-1]) + self.places
        for layer in self.layers:
            state = layer(state, self.mask, is_causal=True)
        return nn.functional.cross_entropy(self.head(state).flatten(0, 1), windows[:, 1:].flatten())


def bf16_hook(group: Any, bucket: GradBucket) -> torch.futures.Future[Tensor]:
    """DDP refuses the hook by its name where there is no GPU, but it works."""
    return bf16_compress_hook(group, bucket)


def wrap(name: str, model: nn.Module) -> DistributedDataParallel:
    library, _, setting = name.partition(" ")
    group = dist.new_group(backend="lccl" if library == "LCCL" else "gloo")
    wrapped = DistributedDataParallel(model, process_group=group, gradient_as_bucket_view=True)
    if name == HOOK:
        wrapped.register_comm_hook(group, bf16_hook)
    elif setting:
        compression: Any = setting
        lccl.set_compression(compression, group)
    return wrapped


class Run:
    def __init__(self, name: str, text: Tensor, steps: int, batch: int) -> None:
        torch.manual_seed(0)
        self.name = name
        self.seconds: list[float] = []  # of each step
        self.losses: list[float] = []
        self._text, self._batch = text, batch
        self._model = wrap(name, Transformer())
        self._optimizer = torch.optim.AdamW(self._model.parameters(), fused=True)
        self._schedule = OneCycleLR(self._optimizer, 1e-3, steps, pct_start=0.1)
        self._chance = torch.Generator().manual_seed(dist.get_rank())

    def step(self) -> None:
        windows = self._text[HELD_OUT:].unfold(0, CONTEXT + 1, 1)
        batch = windows[torch.randint(len(windows), (self._batch,), generator=self._chance)]
        start = time.perf_counter()
        self._optimizer.zero_grad()
        loss = self._model(batch)
        loss.backward()
        self._optimizer.step()
        self._schedule.step()
        self.seconds.append(time.perf_counter() - start)
        self.losses.append(loss.item())

    @property
    def step_ms(self) -> float:
        return 1e3 * statistics.median(self.seconds)

    @cached_property
    def final_loss(self) -> float:
        with torch.no_grad():
            return float(self._model.module(self._text[:HELD_OUT].unfold(0, CONTEXT + 1, CONTEXT)))


def draw(runs: list[Run], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.4))
    axis = figure.subplots()
    for run in runs:
        recent = [run.losses[max(0, end - 20) : end + 1] for end in range(len(run.losses))]
        label = f"{run.name}: {run.step_ms:.0f} ms a step, final loss {run.final_loss:.3f}"
        times, means = list(accumulate(run.seconds)), list(map(statistics.fmean, recent))
        axis.plot(times, means, color=COLOURS[run.name], linewidth=2, label=label)
    axis.set_xlabel("seconds of training")
    axis.set_ylabel("training loss, mean of the latest 20 steps")
    axis.set_title(f"The same {len(runs[0].losses)} steps of a small transformer under DDP")
    axis.grid(axis="y", color="0.92")
    axis.spines[["top", "right"]].set_visible(False)
    axis.legend(frameon=False)
    figure.tight_layout()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a transformer with each compression.")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--batch", type=int, default=2, help="windows of text for each rank")
    parser.add_argument("--plot", type=Path, help="a picture of loss against time")
    options = parser.parse_args()

    dist.init_process_group("gloo")
    text = torch.tensor(list("".join(topics.values()).encode()))
    runs = [Run(name, text, options.steps, options.batch) for name in COLOURS]
    for done in range(0, options.steps, STEPS_A_TURN):
        for run in runs:
            for _ in range(min(STEPS_A_TURN, options.steps - done)):
                run.step()
    if dist.get_rank() == 0:
        hook = next(run for run in runs if run.name == HOOK)
        print(f"{'':16}{'step (ms)':>10}{'steps over the hook':>21}{'final loss':>12}")
        for run in runs:
            gain = hook.step_ms / run.step_ms
            print(f"{run.name:16}{run.step_ms:10.1f}{gain:21.2f}{run.final_loss:12.4f}")
        if options.plot:
            draw(runs, options.plot)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
