"""Trains a two-task recommender on generated data, reports to recmeter, and stops early once validation stalls.

python examples/train_recommender.py                    # starts a private recmeterd
torchrun --standalone --nproc-per-node 3 examples/train_recommender.py
python examples/train_recommender.py --device cuda --cuda-graph
RECMETER_SERVER=127.0.0.1:50551 python examples/train_recommender.py --checkpoint job.pt   # resumes if it exists
"""

import argparse
import json
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor, nn

import recmeter

TASKS = ("click", "like")
USERS, ITEMS = 200, 100
BATCH_ROWS = 512
VALIDATION_ROWS = 10_000


class Batch(NamedTuple):
    users: Tensor
    items: Tensor
    labels: Tensor  # [tasks, rows]


def generate(rows: int, seed: int, device: torch.device) -> Batch:
    """Draws impressions from one fixed world, in which each user and item has a hidden taste."""
    world, draw = torch.Generator().manual_seed(0), torch.Generator().manual_seed(seed)
    user_tastes, item_tastes = (torch.randn(count, 3, generator=world) for count in (USERS, ITEMS))
    users, items = (torch.randint(count, (rows,), generator=draw) for count in (USERS, ITEMS))
    affinity = (user_tastes[users] * item_tastes[items]).sum(dim=1)
    rates = torch.stack([affinity - 1, 0.7 * affinity + item_tastes[items, 0] - 2.5]).sigmoid()
    return Batch(users.to(device), items.to(device), torch.bernoulli(rates, generator=draw).to(device))


class Recommender(nn.Module):
    def __init__(self, width: int = 8) -> None:
        super().__init__()
        self.users = nn.Embedding(USERS, width)
        self.items = nn.Embedding(ITEMS, width)
        self.heads = nn.Linear(2 * width, len(TASKS))
        for table in (self.users, self.items):
            nn.init.normal_(table.weight, std=0.1)

    def forward(self, batch: Batch) -> Tensor:
        """Returns logits as [tasks, rows]."""
        items = self.items(batch.items)
        logits: Tensor = self.heads(torch.cat([self.users(batch.users) * items, items], dim=1))
        return logits.T


def make_step(model: Recommender, optimizer: torch.optim.Optimizer, world_size: int) -> Callable[[Batch], Tensor]:
    def step(batch: Batch) -> Tensor:
        optimizer.zero_grad()
        logits: Tensor = model(batch)
        torch.autograd.backward(nn.functional.binary_cross_entropy_with_logits(logits, batch.labels) / world_size)
        if world_size > 1:
            for parameter in model.parameters():
                dist.all_reduce(parameter.grad)
        optimizer.step()
        return logits.detach()

    return step


def capture(step: Callable[[Batch], Tensor], static: Batch) -> Callable[[Batch], Tensor]:
    """Turns a step into a CUDA graph. Every replay overwrites the same logits, which is safe with recmeter."""
    stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step(static)
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        logits = step(static)

    def replay(batch: Batch) -> Tensor:
        for target, source in zip(static, batch, strict=True):
            target.copy_(source)
        graph.replay()
        return logits

    return replay


class RowLog:
    """Keeps the rows given to recmeter, if asked to, so that another tool can check the values."""

    def __init__(self, folder: Path | None, rank: int) -> None:
        self._folder = folder
        self._rank = rank
        self._rows: dict[str, list[Tensor]] = {}

    def add(self, scope: str, logits: Tensor, batch: Batch) -> None:
        if self._folder:
            self._rows.setdefault(scope, []).append(torch.cat([logits, batch.labels, batch.users[None]]))

    def save(self, values: dict[str, float]) -> None:
        if self._folder:
            self._folder.mkdir(parents=True, exist_ok=True)
            rows = {scope: torch.cat(parts, dim=1).cpu() for scope, parts in self._rows.items()}
            torch.save(rows, self._folder / f"rows{self._rank}.pt")
            (self._folder / f"values{self._rank}.json").write_text(json.dumps(values))


def validate(run: recmeter.Run, model: Recommender, rows: Batch, log: RowLog, epoch: int) -> recmeter.Snapshot | None:
    with run.evaluation("valid") as evaluation, torch.no_grad():
        # The ranks' shares differ in size, and none is padded.
        for start in range(run.rank * BATCH_ROWS, VALIDATION_ROWS, run.world_size * BATCH_ROWS):
            batch = Batch(*(column[..., start : start + BATCH_ROWS] for column in rows))
            logits = model(batch)
            evaluation.update(logits, batch.labels, grouping_keys=batch.users)
            log.add(f"valid{epoch}", logits, batch)
    try:
        return evaluation.result
    except recmeter.RecmeterError as error:  # Training need not end because the daemon is away.
        print(f"rank {run.rank}: {error}")
        return None


def agree(stop: bool, world_size: int) -> bool:
    """Takes rank 0's decision. A rank whose wait failed has no result, and must not go its own way."""
    decision = torch.tensor([int(stop)])
    if world_size > 1:
        dist.broadcast(decision, src=0)
    return bool(decision)


def describe(snapshot: recmeter.Snapshot) -> str:
    tasks = snapshot.tasks.items()
    return "  ".join(f"{name} AUC {task.window['auc']:.4f} NE {task.window['ne']:.4f}" for name, task in tasks)


def save(path: Path, parts: dict[str, Any], next_epoch: int, best_ne: float) -> None:
    """The run is saved like the model. Its token from one rank is enough for all."""
    state = {name: part.state_dict() for name, part in parts.items()}
    partial = path.with_name(path.name + ".partial")
    torch.save(state | {"next_epoch": next_epoch, "best_ne": best_ne}, partial)
    partial.replace(path)


def resume(path: Path | None, parts: dict[str, Any]) -> tuple[int, float]:
    """Returns the epoch to begin with and the best NE so far."""
    if path is None or not path.exists():
        return 0, math.inf
    state = torch.load(path, map_location="cpu", weights_only=True)
    for name, part in parts.items():
        try:
            part.load_state_dict(state[name])
        except recmeter.RecmeterError as error:  # The model is worth resuming even without its metrics.
            print(error)
    return state["next_epoch"], state["best_ne"]


def train(run: recmeter.Run, device: torch.device, arguments: argparse.Namespace) -> None:
    torch.manual_seed(0)  # Every rank starts from the same weights.
    model = Recommender().to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02, capturable=arguments.cuda_graph)
    parts = {"model": model, "optimizer": optimizer, "metrics": run}
    first_epoch, best_ne = resume(arguments.checkpoint, parts)
    step = make_step(model, optimizer, run.world_size)
    if arguments.cuda_graph:
        step = capture(step, generate(BATCH_ROWS, seed=1, device=device))
    validation_rows = generate(VALIDATION_ROWS, seed=2, device=device)
    log = RowLog(arguments.save_rows, run.rank)
    values: dict[str, float] = {}

    for epoch in range(first_epoch, arguments.epochs):
        for index in range(epoch * arguments.steps, (epoch + 1) * arguments.steps):
            batch = generate(BATCH_ROWS, seed=3 + index * run.world_size + run.rank, device=device)
            logits = step(batch)
            run.update(logits, batch.labels, grouping_keys=batch.users, step=index)
            log.add("train", logits, batch)

        stop = False
        result = validate(run, model, validation_rows, log, epoch)
        if result is not None and not result.incomplete:
            values |= result.flat(f"valid{epoch}/")
            ne = sum(task.window["ne"] for task in result.tasks.values()) / len(TASKS)
            stop, best_ne = ne > best_ne - 0.005, min(ne, best_ne)
            if run.rank == 0:
                print(f"epoch {epoch}  valid  {describe(result)}")
        if agree(stop, run.world_size):
            if run.rank == 0:
                print(f"stopping early after epoch {epoch}")
            break
        if arguments.checkpoint and run.rank == 0:
            save(arguments.checkpoint, parts, epoch + 1, best_ne)

    training = run.compute()
    if run.rank == 0:
        print(f"{training.rows} rows  train  {describe(training)}")
    log.save(values | training.flat("train/"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--name", default="recommender", help="the run's name; an earlier run of it becomes NAME@1")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--cuda-graph", action="store_true", help="capture the training step in a CUDA graph")
    parser.add_argument("--epochs", type=int, default=20, help="the most epochs")
    parser.add_argument("--steps", type=int, default=50, help="steps per epoch")
    parser.add_argument("--checkpoint", type=Path, metavar="FILE", help="save there each epoch, and resume from it")
    parser.add_argument("--save-rows", type=Path, metavar="FOLDER", help="save each rank's rows and values there")
    arguments = parser.parse_args()
    if arguments.cuda_graph and arguments.device != "cuda":
        parser.error("--cuda-graph needs --device cuda")

    device = torch.device(arguments.device)
    if device.type == "cuda":
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    with recmeter.Run(arguments.name, TASKS, kind="logit", window=1_000_000) as run:
        if run.world_size > 1:
            dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
        train(run, device, arguments)
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
