"""What `compute` and `async_compute` return."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from concurrent.futures import Future
from typing import Any, NamedTuple

import torch

from recmeter.torchrec._config import RecMetricEnum

Callback = Callable[[dict[str, Any]], object]
ErrorCallback = Callable[[Exception], object]


class Reading(NamedTuple):
    """One result, before it becomes a tensor. Its key is `head` and `tail`, with any "local_" in between."""

    head: str
    tail: str
    value: float | list[float]
    scalar: bool
    metric: RecMetricEnum | None = None


class DeferrableMetrics(dict[str, Any]):
    """Tensors by key. They are all there, so nothing waits. As in TorchRec, it is true even when empty."""

    def __bool__(self) -> bool:
        return True

    def resolve(self) -> dict[str, Any]:
        return dict(self)

    def is_resolved(self) -> bool:
        return True

    def subscribe(self, callback: Callback, on_error: ErrorCallback | None = None) -> None:
        callback(self.resolve())


class MetricsFuture(Future[DeferrableMetrics], MutableMapping[str, Any]):
    """A `Future` that also has the methods of `DeferrableMetrics`. Those of a mapping wait, apart from `update`."""

    __hash__ = Future.__hash__

    def __init__(self) -> None:
        super().__init__()
        self._additions: list[Mapping[str, Any]] = []
        self._merging = threading.Lock()

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, key: str) -> Any:
        return self.result()[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self.result()[key] = value

    def __delitem__(self, key: str) -> None:
        del self.result()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.result())

    def __len__(self) -> int:
        return len(self.result())

    def result(self, timeout: float | None = None) -> DeferrableMetrics:
        values = super().result(timeout)
        with self._merging:
            while self._additions:
                addition = self._additions[0]
                values.update(addition.result(timeout) if isinstance(addition, MetricsFuture) else addition)
                del self._additions[0]
        return values

    def update(self, other: Mapping[str, Any]) -> None:  # type: ignore[override]
        """Adds values, which may be pending too."""
        self._additions.append(other if isinstance(other, MetricsFuture) else dict(other))

    def resolve(self) -> dict[str, Any]:
        return self.result().resolve()

    def is_resolved(self) -> bool:
        return self._find_pending() is None

    def subscribe(self, callback: Callback, on_error: ErrorCallback | None = None) -> None:
        """`on_error` gets what the computation or the callback raises. Without it, that is logged."""

        def deliver(_: object) -> None:
            if (pending := self._find_pending()) is not None:  # Waiting here would block the thread that computes it.
                pending.add_done_callback(deliver)
                return
            try:
                callback(self.resolve())
            except Exception as error:
                if on_error is None:
                    raise
                on_error(error)

        self.add_done_callback(deliver)

    def _find_pending(self) -> "MetricsFuture | None":
        if not self.done():
            return self
        inner = (other._find_pending() for other in list(self._additions) if isinstance(other, MetricsFuture))
        return next(filter(None, inner), None)


def to_tensors(readings: Iterable[Reading], device: torch.device, infix: str = "") -> DeferrableMetrics:
    """Counts become int64, and the rest float64. Each of the two takes one copy to the device."""
    results = DeferrableMetrics()
    by_dtype: dict[torch.dtype, list[tuple[str, Reading]]] = {}
    for reading in readings:
        results[key := reading.head + infix + reading.tail] = None  # It keeps its place in the order.
        by_dtype.setdefault(torch.int64 if isinstance(reading.value, int) else torch.float64, []).append((key, reading))
    for dtype, group in by_dtype.items():
        lists = [one.value if isinstance(one.value, list) else [one.value] for _, one in group]
        whole = torch.tensor([value for values in lists for value in values], dtype=dtype, device=device)
        for (key, one), part in zip(group, whole.split_with_sizes(list(map(len, lists))), strict=True):
            if isinstance(one.value, list):
                results[key] = part if one.scalar else part[None]
            else:
                results[key] = part[0] if one.scalar else part
    return results
