"""An evaluation pass."""

import json
import threading
import time
from collections.abc import Mapping
from types import TracebackType
from typing import TYPE_CHECKING

from recmeter._config import OnFull
from recmeter._convert import from_snapshot
from recmeter._core import Target, library
from recmeter._errors import RecmeterError
from recmeter._inputs import Array, Columns
from recmeter._results import Snapshot
from recmeter._supervisor import Reply

if TYPE_CHECKING:
    from recmeter._run import Run


class Evaluation:
    """Exact values over all the rows of all ranks, apart from the run's training rows. Made by `Run.evaluation`.

    Leaving its `with` block waits for the other ranks and never raises; `result` does, if there is none.
    """

    def __init__(self, name: str, step: int | None, on_full: OnFull, timeout: float, run: "Run") -> None:
        self._run = run  # Which would close if it were dropped.
        ring, writer, start = run._ring, run._writer, run._start
        start.join()
        self._name = name
        self._step = step
        self._target = Target(text := name.encode(), library().begin_evaluation(ring.handle, text, len(text)))
        writer.unfinished_evaluations.add(self._target)
        writer.unchecked.add(self._target)
        self._on_full = on_full
        self._timeout = timeout
        self._ring = ring
        self._writer = writer
        self._start = start
        self._lock = threading.Lock()
        self._submitted_rows = 0
        self._reply: Reply | None = None
        self._result: Snapshot | None = None

    def update(
        self,
        predictions: Columns,
        labels: Columns | None = None,
        weights: Columns | None = None,
        *,
        grouping_keys: Array | None = None,
        inputs: Mapping[str, Array] | None = None,
        example_ids: Array | None = None,
    ) -> None:
        """Adds rows, which are given as to `Run.update`.

        With `example_ids`, integers or text, an id counts once however often any rank sends it, and the daemon keeps
        the rows for comparing with another run's. Give them in every call of an evaluation, or in none.
        """
        if self._reply is not None:
            raise RecmeterError(f"evaluation {self._name!r} has ended; begin another with Run.evaluation")
        arguments = (predictions, labels, weights, grouping_keys, inputs, example_ids)
        rows = self._writer.submit(arguments, None, self._target, self._on_full)
        with self._lock:
            self._submitted_rows += rows

    def finish(self) -> None:
        """Says that this rank has no more rows, and waits for the result. Leaving the `with` block calls it."""
        if self._reply is not None or self._writer.is_forked():
            return
        if self._writer.closed:
            self._reply = Reply(error="the run was closed first")
            return
        reply = self._start.ask(
            "finish",
            self._ring.progress(),
            time.monotonic() + self._timeout,
            grace=min(max(self._timeout / 2, 2), 60),  # Sealing sorts every row.
            name=self._name,
            ordinal=self._target.ordinal,
            submitted_rows=self._submitted_rows,
            step=self._step,
        )
        if reply.body:
            self._result = from_snapshot(json.loads(reply.body))
            self._start.latest.warn_of_faults(self._result)
            self._writer.unfinished_evaluations.discard(self._target)
        self._reply = reply

    @property
    def result(self) -> Snapshot:
        """The result that the daemon sealed, the same on every rank. Raises `RecmeterError` if this rank has none."""
        if self._reply is None:
            raise RecmeterError(f"evaluation {self._name!r} has no result until its `with` block has ended")
        if self._result is None:
            raise RecmeterError(f"evaluation {self._name!r} has no result: {self._reply.error}", self._reply.code)
        return self._result

    def __enter__(self) -> "Evaluation":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if kind is None:
            self.finish()
        elif self._reply is None:  # The other ranks must not take this rank's part for the whole.
            self._reply = Reply(error=f"{kind.__name__} interrupted it")
