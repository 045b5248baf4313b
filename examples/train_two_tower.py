"""Trains a two-tower retrieval model. Training ranks each user's item among those of the batch, and each epoch's
evaluation ranks the whole catalogue.

python examples/train_two_tower.py
torchrun --standalone --nproc-per-node 2 examples/train_two_tower.py
"""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor, nn

import recmeter

USERS, ITEMS, FEATURES, BATCH = 2048, 500, 16, 128
HELD_OUT = 301  # Users. The ranks need not have equal shares of them.


def generate() -> tuple[Tensor, Tensor]:
    """Returns the users' features, and each item's relevance to each user: 0, 1 or 2."""
    draw = torch.Generator().manual_seed(0)
    users = torch.randn(USERS + HELD_OUT, FEATURES, generator=draw)
    liking = users @ torch.randn(FEATURES, ITEMS, generator=draw) + torch.randn(len(users), ITEMS, generator=draw)
    return users, (liking > 9).long() + (liking > 12)


class TwoTowers(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.user_tower = nn.Sequential(nn.Linear(FEATURES, 64), nn.ReLU(), nn.Linear(64, 32))
        self.item_tower = nn.Embedding(ITEMS, 32)
        nn.init.normal_(self.item_tower.weight, std=0.1)

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        scores: Tensor = self.user_tower(users) @ self.item_tower(items).T
        return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="for each rank's last scores and their relevance")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    model: nn.Module = TwoTowers()
    rank, ranks = 0, 1
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
        rank, ranks = dist.get_rank(), dist.get_world_size()
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.03)
    users, relevance = generate()
    training = relevance[:USERS].any(1).nonzero()[:, 0]
    held_out = slice(USERS + rank, None, ranks)

    metrics = ["hit_rate@1", "hit_rate@10", "mrr", "map", "precision@10", "recall@10", "recall@50", "ndcg@10"]
    with recmeter.Run("two-tower", kind="retrieval", metrics=metrics, window=1000) as run:
        for epoch in range(arguments.epochs):
            for everyone in torch.split(training[torch.randperm(len(training))], BATCH * ranks)[:-1]:
                items = torch.multinomial(relevance[everyone].float(), 1)[rank::ranks, 0]
                batch = everyone[rank::ranks]
                scores = model(users[batch], items)
                loss = nn.functional.cross_entropy(scores, torch.arange(len(batch)))
                optimizer.zero_grad()
                loss.backward()  # type: ignore[no-untyped-call]
                optimizer.step()
                run.update(scores, relevance[batch][:, items])
            in_batch = run.compute().tasks["default"].window

            with run.evaluation("valid") as evaluation, torch.no_grad():
                scores = model(users[held_out], torch.arange(ITEMS))
                evaluation.update(scores, relevance[held_out])
            valid = evaluation.result.tasks["default"].window
            if rank == 0:
                shown = ", ".join(f"{name} {valid[name]:.3f}" for name in ("recall@10", "ndcg@10", "mrr"))
                print(f"epoch {epoch}: in-batch mrr {in_batch['mrr']:.3f}; whole catalogue {shown}")
    if arguments.save:
        torch.save((scores, relevance[held_out]), arguments.save / f"rank{rank}.pt")
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
