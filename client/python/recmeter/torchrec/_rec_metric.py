"""One entry of `rec_metrics.rec_metrics`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from recmeter.torchrec._config import RecMetricException
from recmeter.torchrec._plan import Selected
from recmeter.torchrec._results import DeferrableMetrics

if TYPE_CHECKING:
    from recmeter.torchrec._rec_metrics import RecMetrics


class _Namespace(NamedTuple):
    """What begins a metric's keys. It reads like a member of TorchRec's enum."""

    value: str

    def __str__(self) -> str:
        return self.value


class RecMetric:
    """A view of one configured metric, with the attributes by which TorchRec's users tell metrics apart."""

    def __init__(self, owner: "RecMetrics", selected: Sequence[Selected]) -> None:
        self._owner = owner
        self._metric = selected[0].metric
        self._namespace = _Namespace(selected[0].namespace)
        self._tasks = [item.task for item in selected]
        self._global_window_size = selected[0].window
        self._window_size = owner.context.ranks.share_of(selected[0].window)

    def compute(self) -> DeferrableMetrics:
        """A collective."""
        return self._owner.compute(self._metric)

    def local_compute(self) -> DeferrableMetrics:
        return self._owner.local_compute(self._metric)

    def sync(self) -> None:
        self._owner.sync()

    def unsync(self) -> None:
        self._owner.unsync()

    def get_required_inputs(self) -> set[str]:
        return set(self._owner.get_required_inputs(self._metric) or ())

    def update(self, **_: Any) -> NoReturn:
        self._refuse("update")

    def reset(self) -> NoReturn:
        self._refuse("reset")

    def _refuse(self, method: str) -> NoReturn:
        raise RecMetricException(
            f"{method} cannot be honoured for {self._metric} alone, since the metrics share their rows; "
            f"call rec_metrics.{method}, or give the metric a module of its own"
        )
