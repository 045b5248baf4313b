"""What `Client.explain` returns. As in snapshots, an undefined value is NaN."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from recmeter._config import check_integer
from recmeter._convert import _make, _numbers, _reasons
from recmeter._supervisor import Fields


@dataclass(frozen=True, kw_only=True)
class Change:
    """One metric over the baseline's rows, and over those of the steps."""

    before: float
    after: float
    clear: bool
    """Whether they differ by more than noise."""
    undefined: Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class Cause:
    """A rank or a slice whose part in a change is more than noise."""

    name: str
    share: float
    """Of the change in `metric`, where 1 is all of it: `own_share` from its rows, and `mix_share` from its weight."""
    effect: Literal["worse", "better", "mix"]
    metric: Literal["ne", "calibration"]
    own_share: float
    mix_share: float
    rank: int | None
    column: str | None
    weight_before: float
    weight_after: float
    ne: Change
    calibration: Change


@dataclass(frozen=True, kw_only=True)
class TaskExplanation:
    """The ranges and changes are None if nothing was compared, as for a task without a spike."""

    summary: str
    causes: tuple[Cause, ...]
    """The likeliest first. Empty if there is no clear cause."""
    steps: tuple[int, int] | None
    baseline: tuple[int, int] | None
    rows_before: int
    rows_after: int
    ne: Change | None
    calibration: Change | None


@dataclass(frozen=True, kw_only=True)
class Explanation:
    tasks: Mapping[str, TaskExplanation]


def to_step_range(what: str, steps: Sequence[int] | None) -> Fields | None:
    if steps is None:
        return None
    if not isinstance(steps, tuple | list) or len(steps) != 2:
        raise TypeError(f"{what} must be a first and a last step, such as (500, 520), not {steps!r}")
    return {end: check_integer(what, step, least=0) for end, step in zip(("first", "last"), steps, strict=True)}


def from_explanation(message: Fields) -> Explanation:
    return Explanation(tasks={task["name"]: _task(task) for task in message["tasks"]})


def _task(message: Fields) -> TaskExplanation:
    ranges = {name: message[name] and tuple(message[name].values()) for name in ("steps", "baseline")}
    causes = tuple(_make(Cause, cause, **_changes(cause)) for cause in message["causes"])
    return _make(TaskExplanation, message, causes=causes, **ranges, **_changes(message))


def _changes(message: Fields) -> dict[str, Change | None]:
    def change(fields: Fields) -> Change:
        values = {side: fields[side] for side in ("before", "after")}
        return Change(**_numbers(values), clear=fields["clear"], undefined=_reasons(values))

    return {name: message[name] and change(message[name]) for name in ("ne", "calibration")}
