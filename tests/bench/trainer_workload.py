"""The training step that trainer.py times, and the values that its rows must give."""

import math

import numpy as np
import torch
from sklearn.metrics import log_loss, roc_auc_score
from torch import Tensor, nn

TASKS = [f"task{index}" for index in range(8)]
BATCHES = 8


class Workload:
    """A residual network. On a GPU, a deep and narrow one takes longer to launch than to run, and a wide one does not.

    Its learning rate is 0. The optimizer does all its work, but a batch always gets the same predictions, so the right
    values follow from the number of steps and the timed loop need keep nothing.
    """

    def __init__(self, device: torch.device, rows: int, layers: int, width: int) -> None:
        torch.manual_seed(0)
        self.device = device
        self.rows = rows
        blocks = [nn.Sequential(nn.Linear(width, width), nn.ReLU()) for _ in range(layers)]
        self._blocks = nn.ModuleList(blocks).to(device)
        self._head = nn.Linear(width, len(TASKS)).to(device)
        self._optimizer = torch.optim.Adam([*self._blocks.parameters(), *self._head.parameters()], lr=0.0)
        self._features = [torch.randn(rows, width, device=device) for _ in range(BATCHES)]
        self.weights = [torch.rand(len(TASKS), rows, device=device) + 0.5 for _ in range(BATCHES)]
        with torch.no_grad():
            self.labels = [torch.bernoulli(self._logits(batch).sigmoid()).contiguous() for batch in range(BATCHES)]
        self.predictions = [self.step(batch) for batch in range(BATCHES)]

    def step(self, batch: int) -> Tensor:
        """Trains on a batch and returns its predictions: [tasks, rows], transposed as a model's head leaves them."""
        self._optimizer.zero_grad()
        logits = self._logits(batch)
        loss = nn.functional.binary_cross_entropy_with_logits(logits, self.labels[batch], self.weights[batch])
        torch.autograd.backward(loss)
        self._optimizer.step()
        return logits.detach().sigmoid()

    def expected(self, task: int, steps: int, last_rows: int) -> dict[str, float]:
        """Returns scikit-learn's values for the last rows of `steps` steps that cycled through the batches."""
        p, y, w = (
            torch.cat([batch[task] for batch in column]).double().cpu().numpy()
            for column in (self.predictions, self.labels, self.weights)
        )
        end = steps * self.rows
        w = w * np.bincount(np.arange(max(end - last_rows, 0), end) % len(w), minlength=len(w))
        ctr = float(w @ y / w.sum())
        entropy = -ctr * math.log(ctr) - (1 - ctr) * math.log(1 - ctr)
        return {
            "auc": roc_auc_score(y, p, sample_weight=w),
            "ne": log_loss(y, p, sample_weight=w) / entropy,
            "calibration": float(w @ p / (w @ y)),
            "ctr": ctr,
        }

    def _logits(self, batch: int) -> Tensor:
        hidden = self._features[batch]
        for block in self._blocks:
            hidden = hidden + block(hidden) / len(self._blocks)
        logits: Tensor = self._head(hidden)
        return logits.T
