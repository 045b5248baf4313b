"""Throughput and tower QPS. They read the trainer's clock, so they are computed here."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from recmeter._config import check_integer
from recmeter.torchrec._config import BatchSizeStage, RecMetricEnum, ThroughputDef
from recmeter.torchrec._context import Context
from recmeter.torchrec._results import DeferrableMetrics, Reading, to_tensors
from recmeter.torchrec._state import Entries

_LONGEST_WINDOW_SECONDS = 7200


class Tally(NamedTuple):
    """Examples, the part of them that was timed, and the seconds that it took."""

    examples: int = 0
    timed_examples: int = 0
    seconds: float = 0.0

    def __sub__(self, earlier: "Tally") -> "Tally":
        return Tally(*(mine - theirs for mine, theirs in zip(self, earlier, strict=True)))  # type: ignore[arg-type]

    @property
    def rate(self) -> float:
        return self.timed_examples / self.seconds if self.seconds > 0 else 0.0


class _Meter(Entries):
    """Counts examples, and after the warm-up times the gap before each update."""

    def __init__(self, what: str, warmup_steps: int, context: Context, more_entries: Sequence[str] = ()) -> None:
        super().__init__(["total_examples", "warmup_examples", "time_lapse_after_warmup", *more_entries])
        self._what = what
        self._context = context
        self._warmup_steps = check_integer("warmup_steps", warmup_steps, least=1)
        self._steps = 0
        self._last_time = 0.0
        self._restart(Tally())

    def __getattr__(self, name: str) -> Any:
        """TorchRec's users read the entries as attributes, and must not get the buffers that hold their places."""
        return self._save()[name] if name in self._buffers else super().__getattr__(name)

    def __getstate__(self) -> dict[str, Any]:
        """The warm-up begins again, since the time until the next update is no step's."""
        return vars(self) | {"_steps": 0}

    def _save(self) -> dict[str, Tensor]:
        examples, timed_examples, seconds = self._total
        return {
            "total_examples": torch.tensor(examples, device="cpu"),
            "warmup_examples": torch.tensor(examples - timed_examples, device="cpu"),
            "time_lapse_after_warmup": torch.tensor(seconds, dtype=torch.float64, device="cpu"),
        }

    def _load(self, entries: Mapping[str, Any]) -> None:
        try:
            self._restore(entries)
        except (KeyError, OverflowError, RuntimeError, TypeError, ValueError) as error:
            cause = f"the checkpoint lacks {error}" if isinstance(error, KeyError) else f"it is malformed ({error})"
            self._context.reporter.warn_once(f"{self._what} {cause}", f"{self._what} is not restored: {cause}")

    def _restore(self, entries: Mapping[str, Any]) -> None:
        """The warm-up begins again."""
        examples, warmup_examples = int(entries["total_examples"]), int(entries["warmup_examples"])
        self._restart(Tally(examples, examples - warmup_examples, float(entries["time_lapse_after_warmup"])))
        self._steps = 0

    def _restart(self, total: Tally) -> None:
        self._total = self._start = total
        self._window: deque[Tally] = deque()
        """The total as it was before each gap in the window."""

    def _count(self, examples: int, now: float) -> None:
        self._steps += 1
        before = self._total
        if self._steps > self._warmup_steps:
            self._window.append(before)
            seconds = before.seconds + (now - self._last_time)
            self._total = Tally(before.examples + examples, before.timed_examples + examples, seconds)
        else:
            self._total = before._replace(examples=before.examples + examples)
        self._last_time = now

    def _in_window(self) -> Tally:
        return self._total - self._window[0] if self._window else Tally()


class Throughput(_Meter):
    """Counts the configured batch size of every rank, whatever an update carries."""

    def __init__(
        self, definition: ThroughputDef, batch_size: int, stages: Sequence[BatchSizeStage] | None, context: Context
    ) -> None:
        super().__init__("the throughput", definition.warmup_steps, context, [] if stages is None else ["num_batch"])
        if not definition.window_size >= 1:
            raise ValueError(f"the throughput's window_size must be at least 1 second, not {definition.window_size}")
        if stages and stages[-1].max_iters is not None:
            raise ValueError(f"the last of batch_size_stages must have max_iters=None, not {stages[-1].max_iters}")
        self._window_seconds = min(definition.window_size, _LONGEST_WINDOW_SECONDS)
        self._world_size = context.ranks.world_size
        self._stages = [(int(stage.batch_size), stage.max_iters) for stage in stages or ()] or [(batch_size, None)]
        self._is_staged = stages is not None
        self._updates = 0

    def update(self) -> None:
        self._updates += 1
        self._count(self._batch_size() * self._world_size, self._context.clock())
        while self._window and self._total.seconds - self._window[0].seconds > self._window_seconds:
            self._window.popleft()

    def read(self) -> list[Reading]:
        attempt = self._total - self._start
        values: dict[str, float] = {"total_examples": self._total.examples, "attempt_examples": attempt.examples}
        if attempt.seconds > 0:
            examples = len(self._window) * self._batch_size() * self._world_size
            values["lifetime_throughput"] = self._total.rate
            values["window_throughput"] = self._in_window()._replace(timed_examples=examples).rate
            values["attempt_throughput"] = attempt.rate
        if self._is_staged:
            values["batch_size"] = self._batch_size()
        return [Reading("throughput-throughput|", name, value, scalar=True) for name, value in values.items()]

    def compute(self) -> DeferrableMetrics:
        return to_tensors(self.read(), next(self.buffers()).device)

    def set_num_batch(self, num_batch: int) -> None:
        """Sets the count of updates that picks the stage."""
        self._updates = num_batch

    def _save(self) -> dict[str, Tensor]:
        return super()._save() | ({"num_batch": torch.tensor(self._updates, device="cpu")} if self._is_staged else {})

    def _restore(self, entries: Mapping[str, Any]) -> None:
        updates = int(entries.get("num_batch", self._updates))
        super()._restore(entries)
        self._updates = updates

    def _batch_size(self) -> int:
        return next(size for size, last in self._stages if last is None or last >= self._updates)


class TowerQps(_Meter):
    """Counts one task's labels on one rank."""

    def __init__(self, task: str, window_rows: int, scalar: bool, warmup_steps: int, context: Context) -> None:
        super().__init__(f"tower_qps of task {task!r}", warmup_steps, context)
        self.task = task
        self._window_rows = window_rows
        self._scalar = scalar

    def update(self, labels: int, now: float) -> None:
        self._count(labels, now)
        while len(self._window) > 1 and self._total.examples - self._window[0].examples > self._window_rows:
            self._window.popleft()

    def reset(self) -> None:
        self._restart(Tally())

    def tallies(self) -> list[float]:
        return [*self._total, *self._in_window()]

    def read(self, ranks: Sequence[Sequence[float]]) -> list[Reading]:
        """Merges the `tallies` of the ranks: their examples add up, and took as long as the slowest one's."""
        examples, timed, seconds, _, window_timed, window_seconds = zip(*ranks, strict=True)
        values = {
            "lifetime_qps": Tally(0, int(sum(timed)), max(seconds)).rate,
            "window_qps": Tally(0, int(sum(window_timed)), max(window_seconds)).rate,
            "total_examples": int(sum(examples)),
        }
        head = f"qps-{self.task}|"
        return [Reading(head, name, value, self._scalar, RecMetricEnum.TOWER_QPS) for name, value in values.items()]
