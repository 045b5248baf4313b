"""The ways of measuring a training step that trainer.py compares."""

import contextlib
import math
import signal
import threading
import time
from typing import Any, Literal

from torch import Tensor

import recmeter
from bench.programs import on_cores, usable_cores
from bench.trainer_workload import BATCHES, TASKS, Workload
from support.daemon import Daemon
from support.waiting import wait_for

METRICS = ["auc", "ne", "calibration", "ctr"]
READ_INTERVAL_STEPS = 100
_PATIENCE_SECONDS = 120

# The daemon has cores of its own, as it would on another host. The senders share the trainer's.
_CORES = usable_cores()
DAEMON_CORES = _CORES[len(_CORES) // 2 :]
TRAINER_CORES = _CORES[: len(_CORES) // 2] or _CORES


class VoidError(Exception):
    """A meter did not do what its name says, so its timing means nothing."""


def require(condition: bool, message: str) -> None:
    if not condition:
        raise VoidError(message)


class Meter:
    """No metrics, and the base of the others."""

    def __init__(self, name: str, workload: Workload) -> None:
        self.name = name
        self.workload = workload
        self.steps = 0
        self.filling = False

    def observe(self, predictions: Tensor) -> None:
        """What the training loop does after a step. It is timed."""
        batch = self.steps % BATCHES
        self.steps += 1
        self._update(predictions, self.workload.labels[batch], self.workload.weights[batch])

    def fill(self, window: int) -> None:
        """Adds that many rows without training or reading."""
        self.filling = True
        for _ in range(math.ceil(window / self.workload.rows)):
            self.observe(self.workload.predictions[self.steps % BATCHES])
            if self.steps % READ_INTERVAL_STEPS == 0:
                self.settle()
        self.settle()
        self.filling = False

    def settle(self) -> None:
        """Lets work in other threads and processes end, so that it does not slow the next meter."""

    def thread_seconds(self) -> float:
        """The CPU time of the threads that it keeps in the trainer."""
        return 0.0

    def check(self) -> dict[str, float]:
        """Fails unless it did what its name says, and returns the evidence."""
        return {}

    def _update(self, predictions: Tensor, labels: Tensor, weights: Tensor) -> None:
        pass


class RecmeterMeter(Meter):
    """recmeter with a daemon of its own, which is up."""

    def __init__(
        self, name: str, workload: Workload, window: int, backend: str, stack: contextlib.ExitStack, **options: Any
    ) -> None:
        super().__init__(name, workload)
        with on_cores(DAEMON_CORES):
            self.daemon = stack.enter_context(Daemon(backend=backend))
        before = set(threading.enumerate())
        self.run = recmeter.Run("bench", TASKS, server=self.daemon.address, window=window, metrics=METRICS, **options)
        stack.callback(self.run.close, timeout=0)
        self._clocks = [time.pthread_getcpuclockid(t.ident) for t in set(threading.enumerate()) - before if t.ident]
        self._window = window
        error = self.run.compute(_PATIENCE_SECONDS).error
        require(error is None, f"{name}: {error}")

    def settle(self) -> None:
        wait_for(lambda: not self.run.stats().batches.pending, 0.001, f"{self.name}: the daemon stopped acknowledging")

    def worst_lag(self, steps: int) -> float:
        """Trains without a break, and returns the longest that a batch had been missing from `latest()`, in seconds."""
        self.run.compute(_PATIENCE_SECONDS)
        first, sent, lag = self.steps, [], 0.0
        for _ in range(steps):
            self.observe(self.workload.step(self.steps % BATCHES))
            sent.append(time.monotonic())
            latest = self.run.latest()
            seen = max((latest.rows if latest else 0) // self.workload.rows - first, 0)
            lag = max(lag, sent[-1] - sent[min(seen, len(sent) - 1)])
        return lag

    def thread_seconds(self) -> float:
        return sum(map(time.clock_gettime, self._clocks))

    def check(self) -> dict[str, float]:
        snapshot = self.run.compute(_PATIENCE_SECONDS)
        dropped = self.run.stats().batches.dropped
        require(dropped == 0, f"{self.name}: {dropped} of {self.steps} batches were dropped")
        require(snapshot.rows == self.steps * self.workload.rows, f"{self.name}: {snapshot.rows} rows arrived")
        errors = [
            abs(snapshot.tasks[name].window[metric] - value)
            for task, name in enumerate(TASKS)
            for metric, value in self.workload.expected(task, self.steps, self._window).items()
        ]
        require(all(error < 1e-9 for error in errors), f"{self.name}: differences from scikit-learn are {errors}")
        return {"batches": self.steps, "dropped_batches": dropped, "largest_error": max(errors)}

    def _update(self, predictions: Tensor, labels: Tensor, weights: Tensor) -> None:
        self.run.update(predictions, labels, weights)
        if self.steps % READ_INTERVAL_STEPS == 0:
            self.run.latest()


class OutageMeter(RecmeterMeter):
    """recmeter after its daemon froze or died. The ring has room for `steps`, since dropping would be cheaper."""

    def __init__(
        self, fate: Literal["frozen", "dead"], workload: Workload, steps: int, stack: contextlib.ExitStack
    ) -> None:
        ring_bytes = (steps + 2) * (3 * 4 * len(TASKS) * workload.rows + 4096)
        super().__init__(f"recmeter, daemon {fate}", workload, workload.rows, "cpu", stack, buffer_bytes=ring_bytes)
        self.run.update(workload.predictions[0], workload.labels[0], workload.weights[0])
        super().settle()  # The outage hits a stream that is under way.
        if fate == "frozen":
            self.daemon.process.send_signal(signal.SIGSTOP)
        else:
            self.daemon.kill()

    def settle(self) -> None:
        pass

    def check(self) -> dict[str, float]:
        counts = self.run.stats().batches
        require(counts.pending == self.steps, f"{self.name}: not every step is pending: {counts}")
        return {"batches": self.steps, "pending_batches": counts.pending}
