"""Shapes one update's tensors into a run's batch, without waiting for a GPU."""

import math
import operator
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from recmeter._config import Task
from recmeter._selections import inputs_of, needs_keys, segment_inputs
from recmeter.torchrec._config import RecMetricEnum
from recmeter.torchrec._plan import RunPlan

_GROUPING_KEYS = "grouping_keys"

_shape = operator.attrgetter("shape")


class Update(NamedTuple):
    """Tensors by task, and the named inputs."""

    predictions: Mapping[str, Tensor]
    labels: Mapping[str, Tensor]
    weights: Mapping[str, Tensor]
    inputs: Mapping[str, Tensor]


class _Column(NamedTuple):
    """A named input, the tasks that read it, and how."""

    name: str
    tasks: set[str]
    integer: bool
    only_compared: bool
    truncated: bool


class BatchShaper:
    """The tasks of a run share their rows. One that has fewer, or none, is filled up with rows that no metric sees."""

    def __init__(self, plan: RunPlan, segment_by: str | Sequence[str] | None, with_keys: bool) -> None:
        self._tasks = plan.tasks
        self._columns = []
        sliced = segment_inputs(segment_by)
        uses = [(output, use) for output in plan.outputs for use in inputs_of(output.value.selections)]
        for name, integer, _ in inputs_of((text for task in plan.tasks for text in task.metrics or ()), segment_by):
            own = [(output, use) for output, use in uses if use.name == name]
            tasks = {task.name for task in plan.tasks} if name in sliced else {output.task for output, _ in own}
            only_compared = name not in sliced and all(use.session for _, use in own)
            truncated = any(output.value.truncates_input for output, _ in own)
            self._columns.append(_Column(name, tasks, integer, only_compared, truncated))
        grouped = {output.task for output in plan.outputs if needs_keys(output.value.metric)}
        if with_keys:
            grouped = {task.name for task in plan.tasks}
        elif grouped:  # A run's keys also cluster the standard errors of its other tasks.
            grouped |= {output.task for output in plan.outputs if output.value.metric.endswith("_standard_error")}
        self._keys = _Column(_GROUPING_KEYS, grouped, True, True, False) if grouped else None
        self.has_keys = self._keys is not None
        self.input_names = [column.name for column in (*self._columns, self._keys) if column]
        self._names = {task.name for task in plan.tasks}
        self._is_plain = not self.input_names and all(task.kind != "multiclass" for task in plan.tasks)
        self.inputs_by_metric: dict[RecMetricEnum, set[str]] = defaultdict(set)
        for output, use in uses:
            self.inputs_by_metric[output.metric].add(use.name)
        for output in plan.outputs:
            if needs_keys(output.value.metric):
                self.inputs_by_metric[output.metric].add(_GROUPING_KEYS)

    def shape(self, update: Update) -> dict[str, Any]:
        """Returns the arguments of `Run.update`."""
        if self._is_ready(update):
            return {"predictions": update.predictions, "labels": update.labels, "weights": update.weights}
        present = {task.name: _flatten(task, update) for task in self._tasks if task.name in update.predictions}
        counts = {name: labels.shape[0] for name, (_, labels, _) in present.items()}
        rows = max(counts.values(), default=0)
        device = next((labels.device for _, labels, _ in present.values()), torch.device("cpu"))
        predictions, labels, weights = {}, {}, {}
        for task in self._tasks:
            prediction, label, weight = present.get(task.name) or _no_rows(task, device)
            predictions[task.name] = _fill_up(prediction, rows, math.nan)
            labels[task.name] = _fill_up(label, rows, math.nan)
            weights[task.name] = _fill_up(weight, rows, 0)

        def read(column: _Column) -> Tensor:
            return _fill_up(_read_input(column, update, counts, device), rows, 0 if column.integer else math.nan)

        return {
            "predictions": predictions,
            "labels": labels,
            "weights": weights,
            "grouping_keys": read(self._keys) if self._keys else None,
            "inputs": {column.name: read(column) for column in self._columns} or None,
        }

    def _is_ready(self, update: Update) -> bool:
        """Whether it has just this run's tasks, each with a value per row, as most do."""
        if not self._names == update.predictions.keys() == update.labels.keys() == update.weights.keys():
            return False
        shapes = set(map(_shape, (*update.predictions.values(), *update.labels.values(), *update.weights.values())))
        return len(shapes) == 1 and len(shapes.pop()) == 1 and self._is_plain


def sessions_from_lengths(lengths: Tensor, rows: int) -> tuple[Tensor, Tensor]:
    """Returns each row's session, and whether the lengths fail to add up to `rows`.

    `repeat_interleave` would answer such lengths with a failed assertion on the GPU, which ends the process.
    """
    ends = lengths.reshape(-1).cumsum(0, dtype=torch.int64)
    sessions = torch.searchsorted(ends, torch.arange(rows, device=ends.device), right=True)
    return sessions, (ends[-1:].sum() != rows) | (lengths < 0).any()


def _flatten(task: Task, update: Update) -> tuple[Tensor, Tensor, Tensor]:
    predictions, labels, weights = (
        update.predictions[task.name],
        update.labels[task.name],
        update.weights.get(task.name),
    )
    rows = labels.numel()
    if weights is None:
        weights = torch.ones(rows, device=labels.device)
    classes = task.classes if task.kind == "multiclass" else None
    if weights.numel() != rows or predictions.numel() != rows * (classes or 1):
        raise ValueError(
            f"task {task.name!r} has {rows} labels, {predictions.numel()} predictions and {weights.numel()} weights; "
            f"its metrics take a label, a weight and {f'{classes} scores' if classes else 'a prediction'} per row"
        )
    if classes and predictions.shape[-1] != classes:
        raise ValueError(
            f"task {task.name!r} has predictions of shape {list(predictions.shape)}, not [rows, {classes}]"
        )
    return predictions.reshape(rows, classes) if classes else _flat(predictions), _flat(labels), _flat(weights)


def _flat(tensor: Tensor) -> Tensor:
    return tensor if tensor.ndim == 1 else tensor.reshape(-1)


def _no_rows(task: Task, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    empty = torch.empty(0, device=device)
    return empty.reshape(0, task.classes or 1) if task.kind == "multiclass" else empty, empty, empty


def _fill_up(tensor: Tensor, rows: int, value: float) -> Tensor:
    if tensor.shape[0] == rows:
        return tensor
    tensor = tensor.detach().float() if math.isnan(value) else tensor.detach()
    return torch.cat([tensor, tensor.new_full((rows - tensor.shape[0], *tensor.shape[1:]), value)])


def _read_input(column: _Column, update: Update, counts: Mapping[str, int], device: torch.device) -> Tensor:
    wanted = {counts[task] for task in column.tasks if counts.get(task)}
    if not wanted:
        return torch.empty(0, dtype=torch.int64 if column.integer else torch.float32, device=device)
    if (values := update.inputs.get(column.name)) is None:
        raise ValueError(f"the input {column.name!r} is missing")
    values = _flat(values)
    if values.shape[0] == 1:
        values = values.expand(max(wanted))
    elif wanted != {values.shape[0]}:
        raise ValueError(
            f"the input {column.name!r} has {values.shape[0]} values, but its tasks have {sorted(wanted)} rows"
        )
    if not (column.integer and values.is_floating_point()):
        return values
    if column.only_compared:  # Equal floats have equal bits, once -0.0 has become 0.
        return (values.detach().double() + 0.0).view(torch.int64)
    if column.truncated:
        return values.long()
    raise ValueError(f"the input {column.name!r} has dtype {values.dtype}; give integers, or set cast_keys_to_int")
