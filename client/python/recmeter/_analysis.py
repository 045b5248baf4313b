"""What `Client.metrics`, `curves` and `compare` return. As in snapshots, an undefined value is NaN."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class MetricInfo:
    """A metric that a task can select."""

    name: str
    summary: str
    family: str
    window: bool
    lifetime: bool
    kinds: tuple[str, ...]
    default_kinds: tuple[str, ...]
    needs_grouping_keys: bool
    arguments: Mapping[str, str | None]
    """Each with its default, or None if it is required."""
    selected_by: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class CurveBucket:
    """The rows from `threshold` up to the bucket before.

    The means are over those rows. The rates are of calling every score of at least `threshold` positive.
    """

    threshold: float
    weight: float
    mean_prediction: float
    mean_label: float
    true_positive_rate: float
    false_positive_rate: float
    precision: float


@dataclass(frozen=True, kw_only=True)
class Curves:
    """A task's ROC, precision-recall and calibration curves over the window or an evaluation, highest scores first."""

    task: str
    sequence: int
    window_rows: int
    buckets: tuple[CurveBucket, ...]
    sampled_rows: int = 0
    """Not 0 if they are of a sample of so many rows, as for a large evaluation without example ids."""


@dataclass(frozen=True, kw_only=True)
class Difference:
    """One metric of two tasks. `difference` is B less A, and `low` and `high` are the ends of its 95% interval."""

    a: float
    b: float
    difference: float
    standard_error: float
    low: float
    high: float
    undefined: Mapping[str, str]
    """The reasons, such as {"a": "one class"}."""


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The paired differences between two tasks over the window or an evaluation, under "auc" and "ne"."""

    differences: Mapping[str, Difference]
    sequence: int
    window_rows: int
    clustered: bool
    """Whether the intervals take the groups of the run's keys as independent, rather than the rows."""
    units: int
    """How many such rows or groups there are."""
    differing_rows: int
    """Unless this is 0, the tasks do not score the same rows."""
