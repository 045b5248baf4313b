"""One of TorchRec's values: the selection behind it, and how it is read from a snapshot."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from recmeter._results import TaskSnapshot
from recmeter._selections import metric

# From a key's prefix to the scope that it reads.
BOTH = {"lifetime_": "lifetime", "window_": "window"}
WINDOW = {"window_": "window"}
LIFETIME = {"lifetime_": "lifetime"}
UNPREFIXED = {"": "lifetime"}

REASONS_WITH_STAND_INS = {
    "no baseline error",
    "no group has both classes",
    "no pairs",
    "no positives",
    "no predicted positives",
    "no sessions",
    "no weight",
    "one class",
    "score out of range",
    "too few units",
}
"""Why sound rows may have no value. Any other reason, such as many invalid rows, gives NaN."""


@dataclass(frozen=True)
class Value:
    metric: str
    """Its name in the catalogue."""
    stand_in: float = math.nan
    """What TorchRec reports where the value is undefined."""
    key: str = ""
    """Its name in TorchRec, if that is another."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    scopes: Mapping[str, str] = field(default_factory=lambda: BOTH)
    by_reason: Mapping[str, float] = field(default_factory=dict)
    """The stand-ins that differ from `stand_in`."""
    scale: float = 1.0
    part: int | None = None
    """Which of the metric's labels or segments it is."""
    classes: int | None = None
    """Those of its task. Without a `part`, the value is a vector over them."""
    is_count: bool = False
    truncates_input: bool = False
    base_rate: "Value | None" = None
    """Where that value is 1, TorchRec takes this one for undefined."""

    @property
    def selections(self) -> list[str]:
        return [metric(self.metric, **self.arguments), *(self.base_rate.selections if self.base_rate else ())]

    def read(self, task: TaskSnapshot | None, scope: str) -> float | list[float]:
        """Gives NaN, not the stand-in, without a snapshot."""
        name = self.arguments.get("name", self.metric)
        if self.part is not None:
            return self._read(task, scope, f"{name}_{self.part}")
        if self.classes is not None:
            return [self._read(task, scope, f"{name}_{part}") for part in range(self.classes)]
        if self.base_rate is not None and self.base_rate.read(task, scope) == 1:
            return self.stand_in
        return self._read(task, scope, name)

    def of_no_rows(self) -> float | list[float]:
        value = self._stand_in_for("no weight")
        return [value] * self.classes if self.classes is not None and self.part is None else value

    def _read(self, task: TaskSnapshot | None, scope: str, name: str) -> float:
        if task is None:
            return math.nan
        if reason := task.undefined.get(f"{scope}.{name}"):
            return self._stand_in_for(reason) if reason in REASONS_WITH_STAND_INS else math.nan
        return self._typed(getattr(task, scope)[name] * self.scale)

    def _stand_in_for(self, reason: str) -> float:
        return self._typed(self.by_reason.get(reason, self.stand_in))

    def _typed(self, value: float) -> float:
        return int(value) if self.is_count else float(value)
