"""Catches `update(labels, predictions)`, scikit-learn's order, whose AUC would be believable and wrong."""

from typing import Any

import numpy as np

from recmeter._inputs import Batch
from recmeter._schema import Schema

_LEAST_ROWS = 4
_MOST_ROWS = 1024


def refuse_swapped(batch: Batch, schema: Schema) -> None:
    """Judges by the first rows of the first task that has probabilities or logits. On a GPU it waits for them."""
    if schema.first_calibrated is None or batch.rows < _LEAST_ROWS:
        return
    first = batch.piece(0, _MOST_ROWS)
    predictions = _column(first, schema.first_calibrated)
    if not np.isin(predictions, (0, 1)).all():
        return
    labels = _column(first, len(schema.tasks) + schema.first_calibrated)
    fractions = labels[np.isfinite(labels) & (labels != np.round(labels))]
    if 2 * len(fractions) > len(labels) and len(set(fractions)) > 2:  # Smoothed labels have two values.
        raise ValueError(
            f"predictions are all 0 or 1, while labels are such as {fractions[0]:.3g}: they look swapped, and the "
            'order is update(predictions, labels). If they are right, use kind="score"'
        )


def _column(batch: Batch, column: int) -> Any:
    block = max((each for each in batch.blocks if each.column <= column), key=lambda each: each.column)
    index = column - block.column
    array = block.arrays[0][index] if block.row_axis and len(block.arrays) == 1 else block.arrays[index]
    return np.array(array.reshape(-1).tolist(), dtype=np.float64)
