"""Between the protocol's messages and the package's own types."""

from datetime import datetime, timedelta, timezone

from recmeter._config import RunConfig, Task
from recmeter._results import (
    Checkpoint,
    EvaluationId,
    HistoryPoint,
    NoValues,
    RankState,
    RunInfo,
    Slice,
    Snapshot,
    TaskSnapshot,
)
from recmeter._selections import InputInfo
from recmeter._wire import fields
from recmeter._wire.schema import Message, pb

_EPOCH = datetime.fromtimestamp(0, timezone.utc)


def to_duration(seconds: float) -> dict[str, int]:
    whole, nanos = divmod(int(max(seconds, 0) * 1e9), 10**9)
    return {"seconds": whole, "nanos": nanos}


def to_bound(name: str, bound: int | datetime) -> int | dict[str, int]:
    """An upper time takes in its whole microsecond, so that a snapshot's own `time` selects it from either side."""
    if isinstance(bound, int):
        return bound
    seconds, rest = divmod(bound.astimezone(timezone.utc) - _EPOCH, timedelta(seconds=1))
    return {"seconds": seconds, "nanos": rest.microseconds * 1000 + (999 if name == "max_time" else 0)}


def to_config(config: RunConfig) -> Message:
    tasks = [
        pb.TaskConfig(
            name=task.name,
            kind=f"TASK_KIND_{task.kind}".upper(),
            metrics=[pb.MetricConfig(name=name) for name in task.metrics or ()],
            classes=task.classes,
            positive_label=None if isinstance(task.positive_label, str) else task.positive_label,
        )
        for task in config.tasks
    ]
    return pb.RunConfig(
        tasks=tasks,
        window_rows=config.window,
        grouping_keys=config.grouping_keys,
        on_invalid=f"ON_INVALID_{config.on_invalid}".upper(),
        segment_by=config.segment_by,
    )


def from_snapshot(message: Message) -> Snapshot:
    return Snapshot(
        **fields.named(message, "run run_id sequence rows window_rows backend attempt world_size incomplete"),
        **fields.named(message, "dropped_rows dropped_batches refused_rows refused_batches"),
        tasks={task.name: _task_snapshot(task, message.rows) for task in message.tasks},
        time=_time(message, "time"),
        age=_seconds(message.age),
        step=fields.optional(message, "step"),
        ranks=tuple(map(_rank, message.ranks)),
        missing_ranks=tuple(message.missing_ranks),
        error=message.outdated or None,
        evaluation=_evaluation_id(message.evaluation) if message.HasField("evaluation") else None,
    )


def from_history_point(message: Message) -> HistoryPoint:
    return HistoryPoint(step=fields.optional(message, "step"), snapshot=from_snapshot(message.snapshot))


def from_run_info(message: Message) -> RunInfo:
    config = message.config
    return RunInfo(
        **fields.named(message, "name run_id backend rows attempt world_size"),
        tasks=tuple(map(_task, config.tasks)),
        window=config.window_rows,
        grouping_keys=fields.optional(config, "grouping_keys"),
        on_invalid=fields.choice(config, "on_invalid", "ON_INVALID_"),
        device=fields.optional(message, "device"),
        create_time=_time(message, "create_time"),
        idle=_seconds(message.idle) if message.HasField("idle") else None,
        ranks=tuple(map(_rank, message.ranks)),
        evaluations=tuple(map(_evaluation_id, message.evaluations)),
        checkpoints=tuple(map(_checkpoint, message.checkpoints)),
        older_checkpoints=tuple(map(_checkpoint, message.older_checkpoints)),
        damage=message.damage or None,
        segment_by=config.segment_by or None,
        inputs=tuple(InputInfo(**fields.named(info, "name integer session")) for info in message.inputs),
        max_batch_rows=message.max_batch_rows or None,
    )


def _task(message: Message) -> Task:
    metrics = tuple(metric.name for metric in message.metrics)
    kind = fields.choice(message, "kind", "TASK_KIND_")
    return Task(
        message.name, kind, metrics or None, message.classes or None, fields.optional(message, "positive_label")
    )


def _task_snapshot(message: Message, rows: int) -> TaskSnapshot:
    # Until its first batch a run does not know whether it has grouped metrics.
    mapping = dict if rows else NoValues
    return TaskSnapshot(
        window=mapping(fields.numbers(message.window)),
        lifetime=mapping(fields.numbers(message.lifetime)),
        undefined=fields.reasons(message.window, "window") | fields.reasons(message.lifetime, "lifetime"),
        invalid_rows=fields.named(message.invalid_rows, "weight prediction label"),
        slices=tuple(map(_slice, message.slices)),
        omitted_slices=message.omitted_slices,
    )


def _slice(message: Message) -> Slice:
    return Slice(
        **fields.named(message, "value rows"),
        name=message.name or None,
        window=fields.numbers(message.window),
        undefined=fields.reasons(message.window, "window"),
    )


def _rank(message: Message) -> RankState:
    return RankState(
        **fields.named(message, "rank rows dropped_rows connected closed reported_dropped_rows"),
        step=fields.optional(message, "step"),
        idle=_seconds(message.idle),
    )


def _checkpoint(message: Message) -> Checkpoint:
    return Checkpoint(**fields.named(message, "attempt step"))


def _evaluation_id(message: Message) -> EvaluationId:
    return EvaluationId(**fields.named(message, "attempt name ordinal"))


def _seconds(message: Message) -> float:
    return float(message.seconds + message.nanos / 1e9)


def _time(message: Message, name: str) -> datetime | None:
    time = fields.optional(message, name)
    return None if time is None else _EPOCH + timedelta(seconds=time.seconds, microseconds=time.nanos // 1000)
