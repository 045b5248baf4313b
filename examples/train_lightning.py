"""Trains a click model with Lightning. A callback streams it to recmeter, and a `Metric` object scores each epoch.

python examples/train_lightning.py
python examples/train_lightning.py --ranks 2
"""

import argparse
from pathlib import Path

import pytorch_lightning as pl
import torch
from lightning_fabric.plugins.environments.lightning import LightningEnvironment
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from recmeter.lightning import RecmeterCallback
from recmeter.torchmetrics import AUROC

FEATURES = 8


def generate(rows: int, seed: int) -> TensorDataset:
    draw = torch.Generator().manual_seed(seed)
    features = torch.randn(rows, FEATURES, generator=draw)
    labels = torch.bernoulli((features @ torch.linspace(-1, 1, FEATURES) - 1).sigmoid(), generator=draw)
    return TensorDataset(features, labels, torch.arange(rows))


class ClickModel(pl.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = nn.Linear(FEATURES, 1)
        self.auc = AUROC()

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.layer(features).squeeze(1)
        return logits

    def training_step(self, batch: list[Tensor]) -> dict[str, Tensor]:
        features, labels, _ = batch
        logits = self(features)
        loss = nn.functional.binary_cross_entropy_with_logits(logits, labels)
        return {"loss": loss, "predictions": logits, "labels": labels}

    def validation_step(self, batch: list[Tensor]) -> dict[str, Tensor]:
        features, labels, ids = batch
        logits = self(features)
        self.auc.update(logits, labels)
        self.log("epoch_auc", self.auc)
        # With ids, the rows that a distributed sampler repeats count once.
        return {"predictions": logits, "labels": labels, "example_ids": ids}

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=0.05)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ranks", type=int, default=1)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--folder", type=Path, default=Path("."), help="for the logs and checkpoints")
    parser.add_argument("--resume", type=Path, metavar="CHECKPOINT")
    arguments = parser.parse_args()
    pl.seed_everything(0)
    trainer = pl.Trainer(
        accelerator="cpu",
        devices=arguments.ranks,
        plugins=[LightningEnvironment()],  # It starts the ranks itself, and looks for no cluster.
        max_epochs=arguments.epochs,
        logger=pl.loggers.CSVLogger(arguments.folder),
        log_every_n_steps=5,
        enable_progress_bar=False,
        callbacks=[
            RecmeterCallback("lightning", ["click"], kind="logit"),
            pl.callbacks.ModelCheckpoint(monitor="valid/click/ne", save_last=True),
        ],
    )
    training, validation = (DataLoader(generate(*each), batch_size=100) for each in ((4000, 1), (1000, 2)))
    trainer.fit(ClickModel(), training, validation, ckpt_path=arguments.resume)
    if trainer.is_global_zero:
        print({name: round(float(value), 4) for name, value in trainer.callback_metrics.items()})


if __name__ == "__main__":
    main()
