"""Times tensor-parallel generation with a small Llama of random weights. It needs Transformers.

    torchrun --nproc-per-node 2 examples/generate.py

Transformers asks for Gloo, so run it with and without LCCL_REPLACE_GLOO=1.
"""

import importlib
import os
import statistics
import tempfile
import time
from typing import Any

import torch
import torch.distributed as dist

TOKENS, ROUNDS = 64, 5
transformers: Any = importlib.import_module("transformers")


def main() -> None:
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=2048,
        hidden_size=512,
        intermediate_size=1408,
        num_hidden_layers=8,
        num_attention_heads=8,
    )
    with tempfile.TemporaryDirectory() as folder:
        transformers.LlamaForCausalLM(config).save_pretrained(folder)
        model = transformers.AutoModelForCausalLM.from_pretrained(folder, tp_plan="auto")

    prompt, rates = torch.arange(3, 19)[None], []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        text = model.generate(prompt, min_new_tokens=TOKENS, max_new_tokens=TOKENS, do_sample=False)
        rates.append(TOKENS / (time.perf_counter() - start))
    if os.environ["RANK"] == "0":
        print(f"{statistics.median(rates):.1f} tokens a second; ends in {text[0, -4:].tolist()}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
