"""`evaluate`: one evaluation, on a private daemon that is kept for the next call."""

import dataclasses
import os
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from recmeter._arrays import frame_columns
from recmeter._config import PRIVATE, Kind, Label, Task, resolve_tasks
from recmeter._errors import RecmeterError, raise_refused_options, warn
from recmeter._evaluation import Evaluation
from recmeter._inputs import Array, Columns
from recmeter._results import Snapshot
from recmeter._run import RUN_OPTIONS, Run
from recmeter._selections import needs_keys, with_global_sessions
from recmeter._values import Values

_MOST_IDLE_RUNS = 16  # Each Metric object of a collection has options of its own.
_OWN_OPTIONS = {"server": PRIVATE, "window": 1, "rank": 0, "world_size": 1}
_RING_BYTES = 32 << 20  # Its pieces are still in the cache when the daemon reads them.

_lock = threading.Lock()
_idle: list[tuple[str, Run]] = []  # With their options, the least recently used first.


class _QuietRun(Run):
    _holds_warnings = True  # An exception tells the trouble by itself.


def evaluate(
    predictions: Columns,
    labels: Columns | None = None,
    weights: Columns | None = None,
    *,
    grouping_keys: Array | None = None,
    inputs: Mapping[str, Array] | None = None,
    tasks: Sequence[str | Task] | None = None,
    kind: Kind = "probability",
    metrics: Sequence[str] | None = None,
    classes: int | None = None,
    positive_label: Label | None = None,
    **options: Any,
) -> Values:
    """Returns exact values over all the rows, such as `result["auc"]`, or `result["click/auc"]` with several tasks.

    The arrays are given as to `Run.update`, in any size. `tasks` defaults to the keys of a dict of predictions, or to
    the columns of a frame whose labels have them too. The other keywords are as for `Run`, and so are the options
    `segment_by`, `segment_names`, `on_invalid` and `device`. The rows of a session may be anywhere in the arrays.
    """
    if own := sorted(options.keys() & _OWN_OPTIONS.keys()):
        raise TypeError(f"evaluate takes no {own[0]}: it covers all the rows that it is given, in this process alone")
    if unknown := sorted(options.keys() - RUN_OPTIONS):
        raise TypeError(
            f"evaluate takes no {unknown[0]}: it takes predictions, labels, weights, grouping_keys, inputs, tasks, "
            "and options of Run such as kind and metrics"
        )
    if tasks is None:
        tasks = _tasks_of(predictions, labels, kind)
    if getattr(weights, "shape", None) == (0,):  # As XGBoost gives for a data set without weights.
        weights = None
    resolved = [
        dataclasses.replace(task, metrics=list(map(with_global_sessions, task.metrics or ())))
        for task in resolve_tasks(tasks, kind, metrics, classes, positive_label)
    ]
    grouped = [selection for task in resolved for selection in task.metrics or () if needs_keys(selection)]
    if grouped and grouping_keys is None:
        raise ValueError(f"{grouped[0]} needs grouping_keys")
    key = repr((resolved, sorted(options.items())))
    run = _take(key) or _QuietRun("evaluate", resolved, **{"buffer_bytes": _RING_BYTES, **options, **_OWN_OPTIONS})
    try:
        with run.evaluation("evaluate") as evaluation:
            evaluation.update(predictions, labels, weights, grouping_keys=grouping_keys, inputs=inputs)
        result = _whole_result(run, evaluation)
    except BaseException:
        run.close(0)  # Its daemon may hold some of the rows.
        raise
    run._reporter.release()
    if omitted := max(task.omitted_slices for task in result.tasks.values()):
        warn(f"evaluate leaves out {omitted} further slices; evaluate their rows in a call of their own")
    if any(part.name for task in result.tasks.values() for part in task.slices):
        run.close()  # A run keeps only so many names, and the next call may bring others.
    else:
        _keep(key, run)
    return Values(result)


def _tasks_of(predictions: Columns, labels: Columns | None, kind: Kind) -> list[str]:
    if isinstance(predictions, Mapping):
        return list(predictions)
    columns = frame_columns(predictions)
    are_tasks = kind not in ("multiclass", "multilabel", "retrieval") and all(isinstance(one, str) for one in columns)
    return columns if are_tasks and len(columns) > 1 and set(columns) <= set(frame_columns(labels)) else ["default"]


def _whole_result(run: Run, evaluation: Evaluation) -> Snapshot:
    try:
        result = evaluation.result
    except RecmeterError as error:
        raise_refused_options(error)
        raise
    if result.incomplete:
        raise RecmeterError(f"not all the rows could be evaluated: {run._reporter.latest}")
    return result


def _take(key: str) -> Run | None:
    with _lock:
        place = next((place for place, (other, _) in enumerate(_idle) if other == key), None)
        run = None if place is None else _idle.pop(place)[1]
    if run and run._start.has_lost_private_daemon:
        run.close(0)
        return None
    return run


def _keep(key: str, run: Run) -> None:
    with _lock:
        _idle.append((key, run))
        surplus = _idle.pop(0) if len(_idle) > _MOST_IDLE_RUNS else None
    if surplus:
        surplus[1].close()


def _forget_in_child() -> None:
    global _lock
    _lock = threading.Lock()
    _idle.clear()


os.register_at_fork(after_in_child=_forget_in_child)
