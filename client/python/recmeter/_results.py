"""The values that reads return."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from recmeter._config import Task
from recmeter._selections import InputInfo
from recmeter._tags import TagValue


class NoValues(dict[str, float]):
    """The values of no rows. Any metric reads as NaN, so that logging one cannot end the job."""

    def __missing__(self, metric: str) -> float:
        return math.nan


@dataclass(frozen=True, kw_only=True)
class Slice:
    """The window's rows that have one value of an input or a cross in the run's `segment_by`."""

    value: int
    name: str | None
    """Like "country=DE". In a run with one column it is "DE", or None for a value without a name."""
    column: str = ""
    rows: int
    """Those that count for this task."""
    window: Mapping[str, float]
    undefined: Mapping[str, str]


def slice_prefix(part: Slice) -> str:
    """What comes before a metric in the key of one of its values."""
    return f"slices/{part.name or part.value}/"


@dataclass(frozen=True, kw_only=True)
class IntervalPart:
    """The rows of a history point's interval that came from one rank, or that are in one slice."""

    name: str
    """Such as "rank=3" or "country=DE"."""
    rank: int | None
    column: str | None
    interval: Mapping[str, float]
    undefined: Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class TaskSnapshot:
    """One task's values by metric name. An undefined value is NaN."""

    window: Mapping[str, float]
    lifetime: Mapping[str, float]
    undefined: Mapping[str, str]
    """The reason for each NaN, such as {"window.auc": "one class"}."""
    invalid_rows: Mapping[str, int]
    """Rows ignored for their "weight", "prediction" or "label"."""
    slices: tuple[Slice, ...] = ()
    """The 256 with the most rows, largest first."""
    omitted_slices: int = 0
    interval: Mapping[str, float] = field(default_factory=dict)
    """Only in the history: over the rows since the previous point."""
    interval_parts: tuple[IntervalPart, ...] = ()


@dataclass(frozen=True, kw_only=True)
class RankState:
    """How far one rank has come. `idle` is the seconds since its last message."""

    rank: int
    step: int | None
    rows: int
    dropped_rows: int
    connected: bool
    closed: bool
    idle: float
    reported_dropped_rows: int = 0
    """All that it has reported, whatever resets there were."""
    late_rows: int = 0


@dataclass(frozen=True, kw_only=True)
class EvaluationId:
    """Names an evaluation. `ordinal` counts the earlier ones of this name in the attempt."""

    attempt: int
    name: str
    ordinal: int


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """The values of a run, or of an evaluation, at one moment, and what they cover."""

    run: str
    tasks: Mapping[str, TaskSnapshot]
    run_id: str = ""
    sequence: int = 0
    rows: int = 0
    window_rows: int = 0
    backend: str = ""
    time: datetime | None = None
    """The moment of the last change that it covers."""
    age: float = 0.0
    """For how many seconds, at most, the run has had changes that it lacks."""
    step: int | None = None
    """The step that every rank's rows cover. None until each rank has one. For an evaluation, that of its model."""
    steps_behind: int = 0
    """How many steps this rank has made since, if the snapshot comes from a `Run`."""
    attempt: int = 0
    world_size: int = 0
    ranks: tuple[RankState, ...] = ()
    """From `Run.latest` in a job of more than 32 ranks, only the rank's own."""
    dropped_rows: int = 0
    dropped_batches: int = 0
    refused_rows: int = 0
    refused_batches: int = 0
    late_rows: int = 0
    """Rows that entered the window out of the order of steps, because their rank was late. They count like others."""
    incomplete: bool = False
    """The values lack rows: some were dropped, refused or never delivered, or a rank did not arrive in time."""
    missing_ranks: tuple[int, ...] = ()
    evaluation: EvaluationId | None = None
    has_example_ids: bool = False
    repeated_rows: int = 0
    """The rows that an evaluation left out because their example id had come before."""
    conflicting_rows: int = 0
    """Those of them whose label differs from the first row's."""
    error: str | None = None
    """Why a `Run` has no newer values: the daemon did not answer, or does not take its batches."""
    parts: tuple["Snapshot", ...] = ()
    """Of a spread run: each daemon's tasks, and what they cover. One that is missing or behind has an `error`."""
    tasks_elsewhere: int = 0
    """How many tasks it lacks because it is from only one of a spread run's daemons."""

    @property
    def incomplete_tasks(self) -> tuple[str, ...]:
        """Those whose values lack rows. Unless the run is spread, that is all or none."""
        parts = self.parts if self.parts and self.error is None else (self,)
        names = {name for part in parts if part.incomplete for name in part.tasks}
        return tuple(name for name in self.tasks if name in names)

    def flat(self, prefix: str = "") -> dict[str, float]:
        """Returns plain numbers under keys such as "click/window/auc", for TensorBoard or W&B."""
        values: dict[str, float] = {
            "rows": self.rows,
            "dropped_rows": self.dropped_rows,
            "refused_rows": self.refused_rows,
            "incomplete": int(self.incomplete),
            "step": math.nan if self.step is None else self.step,
            "steps_behind": self.steps_behind,
        }
        for name, task in self.tasks.items():
            values.update({f"{name}/window/{metric}": value for metric, value in task.window.items()})
            values.update({f"{name}/lifetime/{metric}": value for metric, value in task.lifetime.items()})
            values.update({f"{name}/interval/{metric}": value for metric, value in task.interval.items()})
            values[f"{name}/invalid_rows"] = sum(task.invalid_rows.values())
            for part in task.slices:
                start = f"{name}/{slice_prefix(part)}"
                values.update({start + key: value for key, value in {"rows": part.rows, **part.window}.items()})
        return {prefix + key: value for key, value in values.items()}


@dataclass(frozen=True, kw_only=True)
class HistoryPoint:
    """A run's values at the end of a step, without its `ranks`. Its interval begins with `first_step`."""

    step: int | None
    snapshot: Snapshot
    first_step: int | None = None


@dataclass(frozen=True, kw_only=True)
class Spike:
    """Consecutive steps at which a task's NE lay clearly above that of the steps before."""

    task: str
    first_step: int
    last_step: int
    rows: int
    ne: float
    ne_before: float
    ongoing: bool


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """A step of one attempt that a run can be rewound to."""

    attempt: int
    step: int


@dataclass(frozen=True, kw_only=True)
class Rewind:
    """What `Run.load_state_dict` found at the checkpoint."""

    step: int
    rows: int
    """Lifetime rows, over all ranks."""
    missing_rows: int
    """Rows that the token's rank had submitted in that attempt, and that were dropped, lost or refused."""
    short_ranks: tuple[int, ...]
    """The ranks of that attempt whose batches end before the step."""
    window_lost: bool = False
    """The checkpoint was too old to have its window kept, so only the lifetime values came back."""


@dataclass(frozen=True, kw_only=True)
class EvaluationSummary:
    """An evaluation's result in short."""

    step: int | None
    rows: int
    incomplete: bool
    values: Mapping[str, TagValue]
    """Such as "click.auc": the first metric of each of the first 4 tasks."""


@dataclass(frozen=True, kw_only=True)
class RunInfo:
    """A run's configuration and how much it has seen. `idle` is the seconds since its last batch."""

    name: str
    run_id: str
    tasks: tuple[Task, ...]
    window: int
    grouping_keys: bool | None
    on_invalid: str
    backend: str
    device: int | None
    create_time: datetime | None
    rows: int
    idle: float | None
    attempt: int
    world_size: int
    ranks: tuple[RankState, ...]
    evaluations: tuple[EvaluationId, ...]
    checkpoints: tuple[Checkpoint, ...] = ()
    older_checkpoints: tuple[Checkpoint, ...] = ()
    """Those of which only the lifetime values are sure to be kept."""
    damage: str | None = None
    """Why the run is out of service, if it is."""
    segment_by: str | tuple[str, ...] | None = None
    inputs: tuple[InputInfo, ...] = ()
    max_batch_rows: int | None = None
    """The most rows in one batch, if a metric is defined per batch."""
    tags: Mapping[str, TagValue] = field(default_factory=dict)
    latest_evaluations: Mapping[str, EvaluationSummary] = field(default_factory=dict)
    """By name. This and the next two come only from `Client.list_runs`."""
    values: Mapping[str, TagValue] = field(default_factory=dict)
    """Those shown or sorted by, under full names such as "click.window.auc". One that is undefined is None."""
    incomplete: bool = False
    """One of the `values` lacks rows."""
    servers: tuple[str, ...] = ()
    """From a client with several daemons: those that have the run."""
    missing: tuple[str, ...] = ()
    """Why each part of a spread run that is missing is."""


@dataclass(frozen=True, kw_only=True)
class Counts:
    """The fate of what `Run.update` was given. Always, submitted = acknowledged + dropped + pending."""

    submitted: int = 0
    acknowledged: int = 0
    dropped: int = 0
    pending: int = 0
    refused: int = 0
    """The part of `acknowledged` that the daemon answered with a refusal."""


@dataclass(frozen=True, kw_only=True)
class Stats:
    """One rank's training data, counted in batches and in rows."""

    batches: Counts = field(default_factory=Counts)
    rows: Counts = field(default_factory=Counts)
