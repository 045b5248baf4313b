"""Catches `update(labels, predictions)`, scikit-learn's order, whose AUC would be believable and wrong."""

from typing import Any

import numpy as np

from recmeter._inputs import Batch
from recmeter._schema import Schema

_LEAST_ROWS = 4
_MOST_ROWS = 1024


def refuse_swapped(batch: Batch, schema: Schema) -> None:
    """Judges by the first rows of the first task that has probabilities or logits. On a GPU it waits for them."""
    if schema.first_calibrated is None:
        return
    first = batch.piece(0, _MOST_ROWS)
    refuse_swapped_values(*(_column(first, start + schema.first_calibrated) for start in (0, len(schema.tasks))))


def refuse_swapped_values(predictions: Any, labels: Any) -> None:
    """Takes flat arrays or tensors."""
    predictions, labels = (np.array(each[:_MOST_ROWS].tolist(), dtype=np.float64) for each in (predictions, labels))
    if len(labels) < _LEAST_ROWS or not np.isin(predictions, (0, 1)).all():
        return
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
    return array.reshape(-1)
