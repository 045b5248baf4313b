"""Between the package's own types and the protocol's messages, which come as proto/json/message_json.h says."""

import dataclasses
import functools
import math
from datetime import datetime, timedelta, timezone
from typing import Any, TypeVar

from recmeter._analysis import Comparison, CurveBucket, Curves, Difference, MetricInfo
from recmeter._config import RunConfig, Task
from recmeter._joins import ExampleIds, RunComparison, SliceComparison, TaskComparison
from recmeter._results import (
    Checkpoint,
    EvaluationId,
    EvaluationSummary,
    HistoryPoint,
    IntervalPart,
    NoValues,
    RankState,
    Rewind,
    RunInfo,
    Slice,
    Snapshot,
    Spike,
    TaskSnapshot,
)
from recmeter._selections import InputInfo
from recmeter._supervisor import Fields
from recmeter._tags import from_tags

Result = TypeVar("Result")

_EPOCH = datetime.fromtimestamp(0, timezone.utc)


def to_duration(seconds: float) -> str:
    return f"{seconds:.9f}s"


def to_bound(name: str, time: datetime) -> str:
    """An upper time takes in its whole microsecond, so that a snapshot's own `time` selects it from either side."""
    text = time.astimezone(timezone.utc).replace(tzinfo=None).isoformat(timespec="microseconds")
    return f"{text}{'999' if name == 'max_time' else ''}Z"


def to_config(config: RunConfig) -> Fields:
    tasks = [
        {
            "name": task.name,
            "kind": f"TASK_KIND_{task.kind}".upper(),
            "metrics": [{"name": name} for name in task.metrics or ()],
            "classes": task.classes,
            "positive_label": None if isinstance(task.positive_label, str) else task.positive_label,
        }
        for task in config.tasks
    ]
    return {
        "tasks": tasks,
        "window_rows": config.window,
        "grouping_keys": config.grouping_keys,
        "on_invalid": f"ON_INVALID_{config.on_invalid}".upper(),
        "segment_columns": config.segment_by,
    }


def from_snapshot(message: Fields) -> Snapshot:
    # Until its first batch a run does not know whether it has grouped metrics.
    mapping: type[dict[str, float]] = dict if message["rows"] else NoValues
    snapshot = _make(
        Snapshot,
        message,
        tasks={task["name"]: _task_snapshot(task, mapping) for task in message["tasks"]},
        time=_time(message["time"]),
        age=message["age"] or 0.0,
        ranks=tuple(map(_rank, message["ranks"])),
        missing_ranks=tuple(message["missing_ranks"]),
        error=message["outdated"] or None,
        evaluation=message["evaluation"] and EvaluationId(**message["evaluation"]),
        parts=(),
    )
    return _with_parts(snapshot, message["parts"]) if message["parts"] else snapshot


def _with_parts(whole: Snapshot, messages: list[Fields]) -> Snapshot:
    names, tasks, parts = list(whole.tasks), dict(whole.tasks), []
    for message in messages:
        own = [names[index] for index in message["tasks"]]
        part = (
            from_snapshot(message["snapshot"])
            if message["snapshot"]
            else Snapshot(run=whole.run, tasks={}, incomplete=True)
        )
        if not part.rows:
            for name in own:
                task = tasks[name]
                tasks[name] = dataclasses.replace(task, window=NoValues(task.window), lifetime=NoValues(task.lifetime))
        parts.append(
            dataclasses.replace(part, tasks={name: tasks[name] for name in own}, error=message["fault"] or part.error)
        )
    return dataclasses.replace(whole, tasks=tasks, parts=tuple(parts))


def from_history_point(message: Fields) -> HistoryPoint:
    return _make(HistoryPoint, message, snapshot=from_snapshot(message["snapshot"]))


def from_spikes(message: Fields) -> list[Spike]:
    return [_make(Spike, spike, task=task["name"]) for task in message["tasks"] for spike in task["spikes"]]


def from_rewind(message: Fields, step: int) -> Rewind:
    return _make(Rewind, message, step=step, short_ranks=tuple(message["short_ranks"]))


def from_run_info(message: Fields) -> RunInfo:
    config = message["config"] or {"tasks": (), "window_rows": 0, "grouping_keys": None, "on_invalid": "unspecified"}
    return _make(
        RunInfo,
        message | config,
        tasks=tuple(map(_task, config["tasks"])),
        window=config["window_rows"],
        create_time=_time(message["create_time"]),
        ranks=tuple(map(_rank, message["ranks"])),
        evaluations=tuple(EvaluationId(**one) for one in message["evaluations"]),
        checkpoints=tuple(Checkpoint(**one) for one in message["checkpoints"]),
        older_checkpoints=tuple(Checkpoint(**one) for one in message["older_checkpoints"]),
        damage=message["damage"] or None,
        servers=tuple(part["server"] for part in message["parts"] if part["run"]),
        missing=tuple(part["fault"] for part in message["parts"] if not part["run"]),
        segment_by=config.get("segment_by") or tuple(config.get("segment_columns", ())) or None,
        inputs=tuple(InputInfo(one["name"], one["integer"], one["session"]) for one in message["inputs"]),
        max_batch_rows=message["max_batch_rows"] or None,
        tags=from_tags(config.get("tags", ())),
        latest_evaluations={
            one["name"]: _make(EvaluationSummary, one, values=from_tags(one["values"]))
            for one in message["latest_evaluations"]
        },
        values=from_tags(one["value"] for one in message["values"]),
        incomplete=any(one["incomplete"] for one in message["values"]),
    )


def from_metric_info(message: Fields) -> MetricInfo:
    arguments = {argument["name"]: argument["default_value"] for argument in message["arguments"]}
    lists = {name: tuple(message[name]) for name in ("kinds", "default_kinds", "selected_by")}
    return _make(MetricInfo, message, arguments=arguments, **lists)


def from_curves(message: Fields) -> Curves:
    return _make(Curves, message, buckets=tuple(CurveBucket(**_numbers(bucket)) for bucket in message["buckets"]))


def from_comparison(message: Fields) -> Comparison:
    return _make(Comparison, message, differences=_differences(message))


def from_join(message: Fields) -> RunComparison:
    sides = {side: from_snapshot(message[side]) for side in ("a", "b")}
    unmatched = {name: _ids(message[name]) for name in ("only_a", "only_b")}
    tasks = {task["name"]: _task_comparison(task) for task in message["tasks"]}
    unmatched_tasks = {name: tuple(message[name]) for name in ("tasks_only_a", "tasks_only_b")}
    return _make(RunComparison, message, tasks=tasks, **sides, **unmatched, **unmatched_tasks)


def _task_comparison(message: Fields) -> TaskComparison:
    slices = tuple(
        _make(SliceComparison, one, name=one["name"] or None, differences=_differences(one))
        for one in message["slices"]
    )
    differing = _ids(message["differing"])
    return _make(TaskComparison, message, differences=_differences(message), differing=differing, slices=slices)


def _differences(message: Fields) -> dict[str, Difference]:
    by_name = {one.pop("name"): one for one in message["differences"]}
    return {name: Difference(**_numbers(one), undefined=_reasons(one)) for name, one in by_name.items()}


def _ids(message: Fields) -> ExampleIds:
    return ExampleIds(count=message["count"], examples=tuple(message["examples"]))


def _make(kind: type[Result], message: Fields, **others: Any) -> Result:
    """Takes from the message the fields that it has under the same names."""
    return kind(**{name: message[name] for name in _field_names(kind) if name in message} | others)  # type: ignore[arg-type]


@functools.cache
def _field_names(kind: Any) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(kind))


def _task(message: Fields) -> Task:
    metrics = tuple(metric["name"] for metric in message["metrics"])
    return _make(Task, message, metrics=metrics or None, classes=message["classes"] or None)


def _task_snapshot(message: Fields, mapping: type[dict[str, float]]) -> TaskSnapshot:
    window, lifetime = message["window"], message["lifetime"]
    undefined = _reasons(window, "window.") | _reasons(lifetime, "lifetime.")
    if undefined:
        window, lifetime = _numbers(window), _numbers(lifetime)
    return TaskSnapshot(
        window=mapping(window),
        lifetime=mapping(lifetime),
        undefined=undefined | _reasons(message["interval"], "interval."),
        invalid_rows=message["invalid_rows"] or dict.fromkeys(("weight", "prediction", "label"), 0),
        slices=tuple(map(_slice, message["slices"])),
        omitted_slices=message["omitted_slices"],
        interval=_numbers(message["interval"]),
        interval_parts=tuple(map(_interval_part, message["interval_parts"])),
    )


def _interval_part(message: Fields) -> IntervalPart:
    values, reasons = _numbers(message["interval"]), _reasons(message["interval"], "interval.")
    return _make(IntervalPart, message, column=message["column"] or None, interval=values, undefined=reasons)


def _slice(message: Fields) -> Slice:
    window = message["window"]
    return _make(
        Slice, message, name=message["name"] or None, window=_numbers(window), undefined=_reasons(window, "window.")
    )


def _rank(message: Fields) -> RankState:
    return _make(RankState, message, idle=message["idle"] or 0.0)


def _numbers(values: Fields) -> dict[str, float]:
    return {name: math.nan if value is None or type(value) is str else value for name, value in values.items()}


def _reasons(values: Fields, prefix: str = "") -> dict[str, str]:
    return {prefix + name: value for name, value in values.items() if type(value) is str}


def _time(time: Fields | None) -> datetime | None:
    return None if time is None else _EPOCH + timedelta(seconds=time["seconds"], microseconds=time["nanos"] // 1000)
