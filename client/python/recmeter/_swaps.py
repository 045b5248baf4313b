"""Catches arguments whose values would be believable and wrong, above all scikit-learn's order, with labels first."""

import math
from typing import Any

import numpy as np

from recmeter import _arrays
from recmeter._core import library
from recmeter._inputs import Array, Batch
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
    if fraction := _score_among(labels):
        raise ValueError(
            f"predictions are all 0 or 1, while labels are such as {fraction:.3g}: they look swapped, and the "
            'order is update(predictions, labels). If they are right, use kind="score"'
        )


def refuse_misread_queries(scores: Array, relevance: Array, session: str | None) -> None:
    """For a retrieval task's first batch. `session` is the input that flat rows would have, or None if they have it."""
    scores, relevance = _arrays.read("predictions", scores).array, _arrays.read("labels", relevance).array
    if session is not None and scores.shape[1:] == (1,) and len(scores) >= _LEAST_ROWS:
        raise ValueError(
            f"predictions has shape {list(scores.shape)}, so each query would have one candidate; give [queries, "
            f"candidates], or each row's query in inputs={{{session!r}: ...}}"
        )
    grades = _first_numbers(scores)
    is_graded = library().look_like_grades(grades.ctypes.data, len(grades))
    if is_graded and (fraction := _score_among(_first_numbers(relevance))):
        raise ValueError(
            f"predictions are a few whole numbers, while labels are such as {fraction:.3g}: they look swapped, and the "
            "order is scores, then relevance. If they are right, add 0.5 to the scores, which changes no value"
        )


def _first_numbers(array: Any) -> Any:
    """Those of whole queries, as flat float64. What is not an array of numbers is left for others to refuse."""
    if not array.ndim or (isinstance(array, np.ndarray) and array.dtype.kind not in "biuf"):
        return np.empty(0)
    first = array[: 1 + _MOST_ROWS // max(math.prod(array.shape[1:]), 1)]
    numbers = first.astype(np.float64) if isinstance(first, np.ndarray) else first.detach().cpu().double().numpy()
    return numbers.ravel()


def _score_among(labels: Any) -> float:
    return float(library().score_among(labels.ctypes.data, len(labels)))


def _column(batch: Batch, column: int) -> Any:
    block = max((each for each in batch.blocks if each.column <= column), key=lambda each: each.column)
    index = column - block.column
    array = block.arrays[0][index] if block.row_axis and len(block.arrays) == 1 else block.arrays[index]
    return array.reshape(-1)
