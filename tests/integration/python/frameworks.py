"""Ordinary programs of other frameworks, which know nothing of LCCL. Rank 0 prints their results.

torchrun --nproc-per-node 2 frameworks.py FOLDER
"""

import json
import sys

import lightning
import torch
import torch.distributed as dist
import transformers
from accelerate import Accelerator
from lightning.fabric.utilities.distributed import _InfiniteBarrier

CONFIG = transformers.LlamaConfig(
    vocab_size=64,
    hidden_size=32,
    intermediate_size=64,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=2,
)
TOKENS = torch.randint(64, (32, 12), generator=torch.Generator().manual_seed(0))
SAMPLES = [{"input_ids": row, "labels": row} for row in TOKENS]


def llama():
    torch.manual_seed(0)
    return transformers.LlamaForCausalLM(CONFIG)


def with_trainer(folder):
    settings = transformers.TrainingArguments(
        folder, use_cpu=True, max_steps=4, logging_steps=1, per_device_train_batch_size=4
    )
    trainer = transformers.Trainer(llama(), settings, train_dataset=SAMPLES)
    trainer.train()
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


def with_accelerate(_folder):
    accelerator, model, losses = Accelerator(cpu=True), llama(), []
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    loader = torch.utils.data.DataLoader(SAMPLES, batch_size=4)
    model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
    for batch in loader:
        optimizer.zero_grad()
        accelerator.backward(loss := model(**batch).loss)
        optimizer.step()
        losses += accelerator.gather(loss.detach()[None]).tolist()
    return losses


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model, self.losses = llama(), []

    def training_step(self, batch):
        loss = self.model(**batch).loss
        self.losses.append(
            self.trainer.strategy.reduce(loss.detach().clone(), reduce_op="avg").item()
        )
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.5)


def with_lightning(folder):
    trainer = lightning.Trainer(
        accelerator="cpu", devices=2, strategy="ddp", max_epochs=1, default_root_dir=folder
    )
    with _InfiniteBarrier():  # as around prepare_data
        trainer.fit(module := Module(), torch.utils.data.DataLoader(SAMPLES, batch_size=4))
    return module.losses


def with_tensor_parallel(folder):
    llama().save_pretrained(f"{folder}/llama")
    dist.barrier()
    model = transformers.AutoModelForCausalLM.from_pretrained(f"{folder}/llama", tp_plan="auto")
    return model.generate(TOKENS[:1], max_new_tokens=8, do_sample=False)[0].tolist()


if __name__ == "__main__":
    jobs = with_trainer, with_accelerate, with_lightning, with_tensor_parallel
    results = {job.__name__: job(sys.argv[1]) for job in jobs}
    backend = dist.group.WORLD._get_backend(torch.device("cpu"))
    if dist.get_rank() == 0:
        print("\nRESULTS", json.dumps([type(backend).__name__, results]))
    dist.barrier()
