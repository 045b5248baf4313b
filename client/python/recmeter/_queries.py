"""Turns the arguments of retrieval and rank tasks into rows, one for each query. The daemon has the metrics.

Of [queries, candidates] scores they need only where the relevant candidates stand. Those are found a few queries at a
time, where the scores are, by code that NumPy and PyTorch both run.
"""

import math
import operator
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from recmeter import _arrays
from recmeter._inputs import Arguments, Array, Columns
from recmeter._schema import Schema
from recmeter._swaps import refuse_misread_queries

_MOST_RELEVANT = 1 << 16  # Of one query, whose row has to fit in a message.
_IGNORE_INDEX = -100
_CHUNK_SCORES = 1 << 18
_GPU_CHUNK_SCORES = 1 << 24  # Each chunk waits for the GPU.
_EXACT_IN_FLOAT32 = 1 << 24


class Placed(NamedTuple):
    """Queries, each reduced to its relevant candidates."""

    items: Any
    """[relevant, 3], query after query: how many candidates score higher, how many the same, and the relevance."""
    counts: Any
    """How many of those each query has. An invalid one has a single one: NaNs, or its negative relevance."""
    weights: Any


def to_rows(schema: Schema, arguments: Arguments, is_first: bool) -> Arguments:
    """Leaves other tasks, and candidates that come as flat rows, as they are."""
    given = zip(("predictions", "labels", "weights"), arguments, strict=False)
    predictions, labels, weights = (_by_task(what, value, schema) for what, value in given)
    inputs = {} if arguments[4] is None else _arrays.split_frame(arguments[4], schema.input_columns)
    filled = {}
    for task, session in schema.query_sessions.items():
        if task not in predictions:
            continue  # `Batch` says so.
        what = f"[{task!r}]" if len(schema.tasks) > 1 else ""
        scores = predictions[task]
        shape = () if isinstance(scores, Placed) else _arrays.read(f"predictions{what}", scores).array.shape
        if is_first and session is not None and shape and labels.get(task) is not None:
            refuse_misread_queries(scores, labels[task], None if session in inputs else session)
        if session is None:
            labels.setdefault(task, np.ones(math.prod(shape), bool))
        elif session in inputs and shape[:-1] == (1,) and _count(f"inputs[{session!r}]", inputs[session]) > 1:
            predictions[task] = scores[0]  # Flat rows, as [tasks, rows].
        elif not (session in inputs and shape and shape[1:] in ((), (1,))):
            if not isinstance(scores, Placed):
                scores = place(scores, labels.get(task), weights.get(task), what, session)
            predictions[task], weights[task] = _to_table(scores), scores.weights
            labels[task] = np.ones(len(scores.counts), bool)
            if session not in schema.inputs_of_others:
                filled[session] = np.zeros(len(scores.counts), bool)
    return predictions, labels, weights or None, arguments[3], {**filled, **inputs}, arguments[5]


def place(scores: Array, relevance: Array, weights: Array | None, task: str = "", session: str = "") -> Placed:
    """`task` and `session` are for messages. On a GPU it waits for the scores."""
    if relevance is None:
        raise TypeError(f"labels{task} is missing; a retrieval task needs each candidate's relevance")
    given = {"predictions": scores, "labels": relevance} | ({} if weights is None else {"weights": weights})
    values = {what: _arrays.read(what + task, value) for what, value in given.items()}
    shape = tuple(values["predictions"].array.shape)
    if len(shape) != 2:
        raise ValueError(
            f"predictions{task} has shape {list(shape)}, but it must be [queries, candidates], or [rows] with each "
            f"row's query in inputs={{{session!r}: ...}}"
        )
    queries, candidates = shape
    for what, (array, present) in values.items():
        if isinstance(array, np.ndarray) and array.dtype.kind not in "biuf":
            raise TypeError(f"{what}{task} has dtype {array.dtype}; it must hold real numbers or booleans")
        if what == "weights" and tuple(array.shape) in ((queries,), (queries, 1)):
            values[what] = _arrays.Values(*(each if each is None else each.reshape(-1, 1) for each in (array, present)))
        elif tuple(array.shape) != shape:
            raise ValueError(f"{what}{task} has shape {list(array.shape)}, but predictions has {list(shape)}")
    tensors = [array for array, _ in values.values() if not isinstance(array, np.ndarray)]
    device = max(tensors, key=lambda tensor: tensor.is_cuda).device if tensors else None
    rows = max((_GPU_CHUNK_SCORES if device and device.type == "cuda" else _CHUNK_SCORES) // max(candidates, 1), 1)
    parts = [Placed(np.empty((0, 3)), *np.zeros((2, 0 if candidates else queries), np.int64))]
    for first in range(0, queries if candidates else 0, rows):
        arrays = [_move(array[first : first + rows], device) for array, _ in values.values()]
        masks = [_move(mask[first : first + rows], device) for _, mask in values.values() if mask is not None]
        parts.append(_place_chunk(sys.modules["torch"] if tensors else np, masks, *arrays))
    return Placed(*map(np.concatenate, zip(*parts, strict=True)))


def _by_task(what: str, value: Columns | None, schema: Schema) -> dict[str, Array]:
    if value is None or isinstance(value, Mapping):
        return dict(value or {})
    if len(schema.tasks) == 1:
        return {schema.tasks[0]: value}
    if isinstance(named := _arrays.split_frame(value, schema.tasks), dict):
        return named
    if len(value) != len(schema.tasks):
        raise ValueError(f"{what} has {len(value)} entries for {len(schema.tasks)} tasks; give a dict by task")
    return {task: value[index] for index, task in enumerate(schema.tasks)}


def _count(what: str, value: Array) -> int:
    return int(math.prod(_arrays.read(what, value).array.shape))


def _move(array: Any, device: Any) -> Any:
    if device is None:
        return array
    return (sys.modules["torch"].tensor(array.copy()) if isinstance(array, np.ndarray) else array.detach()).to(device)


def _to_floats(xp: Any, array: Any) -> Any:
    """Keeps its order."""
    dtype = xp.float32 if array.itemsize < 4 or array.dtype == xp.float32 else xp.float64
    return np.asarray(array, dtype) if xp is np else array.to(dtype)  # torch.asarray moves it to the default device.


def _to_host(array: Any) -> Any:
    return array if isinstance(array, np.ndarray) else array.cpu().numpy()


def _place_chunk(xp: Any, masks: list[Any], scores: Any, relevance: Any, weights: Any = None) -> Placed:
    scores, present = _to_floats(xp, scores), xp.ones_like(relevance, dtype=bool)
    if is_graded := relevance.dtype != present.dtype:
        relevance = _to_floats(xp, relevance)
        masks += [relevance == relevance, relevance != _IGNORE_INDEX]
    for mask in masks if weights is None else (*masks, weights != 0):
        present &= mask
    if weights is None:
        weights = present.any(1)
    else:  # A query has its largest weight, unless one is invalid.
        weights = xp.where(present, _to_floats(xp, weights), 0)
        weights = xp.where((weights < 0).any(1), -1, xp.amax(weights, 1))
    if not present.all():
        scores = xp.where(present, scores, -math.inf)
    relevant = present & (relevance > 0 if is_graded else relevance)
    has_nan = xp.isnan(xp.amax(scores, 1))
    has_negative = (present & (relevance < 0)).any(1) if is_graded else xp.zeros_like(has_nan)
    is_invalid = has_nan | has_negative
    relevant[is_invalid] = False
    relevant[is_invalid, 0] = True
    (found,) = xp.where(relevant.reshape(-1))
    query, column = found // scores.shape[1], found % scores.shape[1]
    counts = np.bincount(_to_host(query), minlength=len(scores))
    if counts.max() > _MOST_RELEVANT:
        raise ValueError(f"a query has {counts.max()} relevant candidates, and may have {_MOST_RELEVANT}")
    own = scores[query, column]
    higher, lower = _count_around(xp, scores, query, own)
    at_least = scores.shape[1] - lower
    if (own == -math.inf).any():  # The padding does not tie with it.
        at_least = xp.minimum(at_least, present.sum(1)[query])
    items = np.stack([*map(_to_host, (higher, at_least - higher, relevance[query, column]))], 1).astype(np.float64)
    items[_to_host(has_nan[query])] = math.nan
    if has_negative.any():
        lowest = xp.amin(xp.where(present, relevance, 0)[has_negative], 1)
        items[_to_host(has_negative[query])] = [(0, 1, each) for each in lowest.tolist()]
    return Placed(items, counts, _to_host(weights))


def _count_around(xp: Any, scores: Any, query: Any, own: Any) -> tuple[Any, Any]:
    """Returns how many scores of its query are above each `own`, and how many below."""
    queries, candidates = scores.shape
    if len(query) > queries * (4 if xp is np else 32):  # Sorting costs about as much as comparing with that many.
        ordered = np.sort(scores) if xp is np else scores.sort().values
        lower, at_most = (_count_leading(xp, ordered, query, holds, own) for holds in (operator.lt, operator.le))
        return candidates - at_most, lower
    higher, lower = xp.zeros_like(query), xp.zeros_like(query)
    narrowest = xp.int32 if candidates < 1 << 31 else xp.int64
    for first in range(0, len(query), queries):
        part = slice(first, first + queries)
        others = scores if queries == 1 else scores[query[part]]
        higher[part] = (others > own[part, None]).sum(1, dtype=narrowest)
        lower[part] = (others < own[part, None]).sum(1, dtype=narrowest)
    return higher, lower


def _count_leading(xp: Any, ordered: Any, query: Any, holds: Any, own: Any) -> Any:
    """A binary search for each `own`, in the row of its query."""
    length = ordered.shape[1]
    count = xp.zeros_like(query)
    for bit in reversed(range(length.bit_length())):
        more = (count + (1 << bit)).clip(max=length)
        count = xp.where(holds(ordered[query, more - 1], own), more, count)
    return count


def _to_table(placed: Placed) -> Any:
    """The predictions of TASK_KIND_RETRIEVAL in run.proto, in a width that a ring's record can have."""
    items, counts, _ = placed
    slots = 1 << (int(counts.max(initial=1)) - 1).bit_length()
    table = np.zeros((len(counts), slots, 3), np.float64 if (items[:, :2] > _EXACT_IN_FLOAT32).any() else np.float32)
    query = np.repeat(np.arange(len(counts)), counts)
    with np.errstate(over="ignore"):
        table[query, np.arange(len(query)) - (counts.cumsum() - counts)[query]] = items
    return table.reshape(len(counts), 3 * slots)
