"""What `Client.compare` returns for two runs' evaluations."""

from collections.abc import Mapping
from dataclasses import dataclass

from recmeter._analysis import Difference
from recmeter._results import Snapshot


@dataclass(frozen=True, kw_only=True)
class ExampleIds:
    """How many ids, and up to 10 of them. Text ids appear as their hashes."""

    count: int
    examples: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class SliceComparison:
    """The paired differences over the rows of one slice."""

    column: str
    value: int
    name: str | None
    rows: int
    units: int
    differences: Mapping[str, Difference]


@dataclass(frozen=True, kw_only=True)
class TaskComparison:
    """The paired differences of one task, under "auc" and "ne"."""

    differences: Mapping[str, Difference]
    rows: int
    """Those that count: both sides have them, with the same label and weight."""
    units: int
    """How many independent rows or groups those are."""
    differing: ExampleIds
    """Their label or weight differs between the sides, or only one side ignores them. They are left out."""
    slices: tuple[SliceComparison, ...]
    omitted_slices: int


@dataclass(frozen=True, kw_only=True)
class RunComparison:
    """Two evaluations, joined by example id."""

    tasks: Mapping[str, TaskComparison]
    a: Snapshot
    """The baseline's evaluation, without its tasks and ranks. So is `b`."""
    b: Snapshot
    shared_ids: int
    only_a: ExampleIds
    only_b: ExampleIds
    tasks_only_a: tuple[str, ...]
    """The tasks with an AUC that only the baseline has, and that are left out. So are `tasks_only_b`."""
    tasks_only_b: tuple[str, ...]
    clustered: bool
    """Whether the intervals take groups as independent, rather than rows."""
