"""What a computation's `compute` returns."""

import enum
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from recmeter.torchrec._config import RecMetricEnum, value_of

_MORE_NAMES = """rmse r_squared nrmse grouped_auc grouped_auprc grouped_rauc gauc_num_samples total_examples
    label_average prediction_average hindsight_target_precision hindsight_target_recall auc_standard_error
    ne_standard_error"""
_NAMES = {name.upper(): name for name in (*map(str, RecMetricEnum), *_MORE_NAMES.split())}
_NAMES |= {"LOG_LOSS": "logloss", "TOWER_QPS": "qps"}


class _Text(enum.Enum):
    """A member equals TorchRec's of the same value, which a program may still import."""

    __hash__ = enum.Enum.__hash__

    def __eq__(self, other: object) -> bool:
        return bool(self.value == value_of(other))

    def __str__(self) -> str:
        return str(self.value)


class MetricPrefix(_Text):
    DEFAULT = ""
    LIFETIME = "lifetime_"
    WINDOW = "window_"


MetricName: Any = _Text("MetricName", _NAMES, module=__name__)  # type: ignore[call-arg, arg-type, unused-ignore]


@dataclass(frozen=True)
class MetricComputationReport:
    name: Any
    """A `MetricName`."""
    metric_prefix: MetricPrefix
    value: Tensor
    """Its first dimension is the tasks."""
    description: str | None = None


def to_report(key: str, value: Tensor) -> MetricComputationReport:
    """`key` is what follows the "|" in one of a module's."""
    prefix = _longest_start(key, MetricPrefix)
    name = _longest_start(key := key.removeprefix(prefix.value), MetricName)
    return MetricComputationReport(name, prefix, value, key.removeprefix(name.value) or None)


def _longest_start(text: str, members: Any) -> Any:
    return members(max((each.value for each in members if text.startswith(each.value)), key=len))
