"""Trains a small transformer under DDP five times, from the same seed: on Gloo, on Gloo with
PyTorch's bf16_compress_hook, and on LCCL with each compression. It learns the next character of the
Python manual's text that comes with the interpreter.

    bench/on_slow_links.sh 1 "1 1" python bench/compressed_training.py --plot compression.png
"""

import argparse
import statistics
import time
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import lccl
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import bf16_compress_hook
from torch.nn.parallel import DistributedDataParallel

WIDTH, LAYERS, CONTEXT = 256, 4, 32
HELD_OUT = 16384  # characters, on which the final loss is taken
HOOK = "Gloo, bf16 hook"
COLOURS = {
    "Gloo": "#777777",
    HOOK: "#d55e00",
    "LCCL none": "#9db7e0",
    "LCCL bf16": "#4f7fd0",
    "LCCL int8": "#0b3d91",
}


@dataclass
class Run:
    name: str
    seconds: list[float]  # of each step
    losses: list[float]  # likewise
    final_loss: float

    @property
    def step_ms(self) -> float:
        return 1e3 * statistics.median(self.seconds)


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


def wrap(name: str, model: nn.Module) -> DistributedDataParallel:
    library, _, setting = name.partition(" ")
    group = dist.new_group(backend="lccl" if library == "LCCL" else "gloo")
    wrapped = DistributedDataParallel(model, process_group=group, gradient_as_bucket_view=True)
    if name == HOOK:
        wrapped.register_comm_hook(group, bf16_compress_hook)
    elif setting:
        compression: Any = setting
        lccl.set_compression(compression, group)
    return wrapped


def train(name: str, text: Tensor, steps: int, batch: int) -> Run:
    windows = text[HELD_OUT:].unfold(0, CONTEXT + 1, 1)
    torch.manual_seed(0)
    model = Transformer()
    wrapped = wrap(name, model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-3, steps, pct_start=0.1)
    seconds, losses = [], []

    torch.manual_seed(1 + dist.get_rank())
    for _ in range(steps):
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = wrapped(windows[torch.randint(len(windows), (batch,))])
        loss.backward()
        optimizer.step()
        schedule.step()
        seconds.append(time.perf_counter() - start)
        losses.append(loss.item())
    with torch.no_grad():
        final_loss = model(text[:HELD_OUT].unfold(0, CONTEXT + 1, CONTEXT)).item()
    return Run(name, seconds, losses, final_loss)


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
    runs = [train(name, text, options.steps, options.batch) for name in COLOURS]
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
