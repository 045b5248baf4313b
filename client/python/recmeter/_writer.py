"""The trainer's end of the ring: the path of every `update`."""

import collections
import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from recmeter._config import OnFull, check_integer
from recmeter._errors import RecmeterError, Reporter
from recmeter._inputs import Arguments, Batch
from recmeter._layout import RecordLayout
from recmeter._ring import TRAINING, Blueprint, Ring, Target, plan_record

if TYPE_CHECKING:
    from recmeter._direct import DirectCopier, Prepared
    from recmeter._tensors import TensorCopier

_POLL_SECONDS = 0.0005
_PIECES_IN_RING = 4  # So that one can be copied in while others are on their way.


class Writer:
    """Any thread of the process that made it may submit."""

    def __init__(self, ring: Ring, block_timeout: float, reporter: Reporter) -> None:
        self.closed = False
        self.unfinished_evaluations: set[Target] = set()
        self.before_training: Callable[[], None] | None = None
        """Called once a training batch has passed its checks, until it unsets this."""
        self._ring = ring
        self._schema = ring.schema
        self._block_timeout = block_timeout
        self._reporter = reporter
        self._evaluations: collections.Counter[str] = collections.Counter()
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._copier: TensorCopier | None = None
        self._stalled_at = -1  # The last free record when a wait for room timed out.

    def begin_evaluation(self, name: str) -> Target:
        target = Target(name.encode(), self._evaluations[name])
        self._evaluations[name] += 1
        self.unfinished_evaluations.add(target)
        return target

    def forget_evaluations(self) -> None:
        """They belong to an attempt."""
        self._evaluations.clear()
        self.unfinished_evaluations.clear()

    def is_forked(self) -> bool:
        return os.getpid() != self._pid

    def check_process(self) -> None:
        if self.is_forked():
            raise RecmeterError(f"this Run belongs to process {self._pid}; a forked process must open its own")

    def check_open(self) -> None:
        self.check_process()
        if self.closed:
            raise RecmeterError("this Run is closed")

    def submit(self, arguments: Arguments, step: int | None, target: Target, on_full: OnFull) -> int:
        """Queues or drops a batch and returns its rows. If this refuses the arguments, nothing has changed.

        In the usual case it calls few functions and makes few objects, for the reason that _direct.py gives.
        """
        torch = sys.modules.get("torch")
        if torch is not None and torch.compiler.is_dynamo_compiling():
            return int(torch.compiler.disable(self.submit)(arguments, step, target, on_full))
        if self.closed or os.getpid() != self._pid:
            self.check_open()
        batch = None
        direct = self._copier.direct if self._copier else None
        if prepared := direct and direct.prepare(arguments, target):
            blueprint = prepared[0]
        else:
            if torch is not None:
                self._tensors().refuse_stream_capture()
            batch = Batch(self._schema, *arguments)
            blueprint = plan_record(self._schema, batch.dtypes, batch.rows, target)
        if step is not None and not (type(step) is int and 0 <= step < 1 << 63):
            step = check_integer("step", step, least=0)
        pieces = None
        if blueprint.layout.size > self._ring.capacity:
            pieces = self._cut(batch or Batch(self._schema, *arguments), target)
        if self.before_training is not None and target is TRAINING:
            self.before_training()
        if pieces is None:
            self._queue(blueprint, batch, prepared or None, arguments, step, target, on_full, True)
            return blueprint.rows
        for piece in pieces:  # No daemon is fast enough to take them without a wait.
            part = plan_record(self._schema, piece.dtypes, piece.rows, target)
            step = self._queue(part, piece, None, arguments, step, target, "block", piece is pieces[-1])
        return blueprint.rows

    def _cut(self, batch: Batch, target: Target) -> list[Batch]:
        capacity = self._ring.capacity
        one = plan_record(self._schema, batch.dtypes, 1, target).layout
        if one.size > capacity:
            raise ValueError(
                f"a batch of one row takes {one.size} bytes, but the ring holds {capacity}; raise buffer_bytes"
            )
        rows = max((capacity // _PIECES_IN_RING - one.size) // sum(one.row_bytes), 1)
        return [batch.piece(first, rows) for first in range(0, batch.rows, rows)]

    def _queue(
        self,
        blueprint: Blueprint,
        batch: Batch | None,
        prepared: "Prepared | None",
        arguments: Arguments,
        step: int | None,
        target: Target,
        on_full: OnFull,
        ends_update: bool,
    ) -> int:
        """Writes one record, or counts it as dropped. Returns its step."""
        ring, (rows, header, layout) = self._ring, blueprint
        size = layout.size
        with self._lock:
            if self.closed:
                self.check_open()
            if on_full == "block":
                self._wait_for_room(size)
            sequence, end, last_step, queued_batches, queued_rows, dropped_batches, dropped_rows, updates, gap = (
                ring.produced.values()
            )
            training = target is TRAINING
            if step is None or not training:
                step = last_step + training
            elif step < last_step:
                self._warn_of_step(step, last_step)
                step = last_step
            updates = (updates if step == last_step else 0) + (training and ends_update)
            offset = ring.find_room(sequence, end, size)
            try:
                if offset is None:
                    self._warn_of_drop(training)
                    if training:
                        dropped_batches, dropped_rows, gap = dropped_batches + 1, dropped_rows + rows, sequence
                else:
                    sequence += 1
                    end = offset + size
                    ring.begin(offset, sequence, step, ends_update and (updates or 1), header)
                    if not (prepared and prepared[1].enqueue(offset, *prepared[2:])):
                        self._fill(offset, layout, batch or Batch(self._schema, *arguments))
                    queued_batches += training
                    queued_rows += training * rows
                ring.produced.write(
                    (sequence, end, step, queued_batches, queued_rows, dropped_batches, dropped_rows, updates, gap)
                )
            except BaseException:
                # The next record takes this place, and no late copy may land on it.
                self._wait_for_copies(batch or (self._copier.direct if self._copier else None))
                raise
        return step

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Keeps other threads' updates out."""
        with self._lock:
            self.check_open()
            yield

    def free_ring(self) -> None:
        """Unmaps the ring of a closed writer, unless something may still write to it; then it lasts until exit."""
        if not self._lock.acquire(timeout=1):  # A signal handler may be closing the run in the middle of an update.
            return
        try:
            ring = self._ring
            landed = all(map(ring.is_committed, ring.records(ring.consumed.read(), ring.produced.read().sequence)))
            if landed and (self._copier is None or self._copier.unpin()):
                ring.unmap()
        finally:
            self._lock.release()

    def _tensors(self) -> "TensorCopier":
        if self._copier is None:
            from recmeter._tensors import TensorCopier

            self._copier = TensorCopier(self._ring.memory, self._schema, self._reporter)
        return self._copier

    def _wait_for_room(self, size: int) -> None:
        """Call it with the lock held. It lets go meanwhile, so that other threads' updates need not wait too."""
        ring = self._ring
        deadline = time.monotonic() + self._block_timeout
        while ring.find_room((produced := ring.produced.read()).sequence, produced.end, size) is None:
            freed = ring.consumed.read().sequence
            if freed == self._stalled_at or time.monotonic() >= deadline:
                self._stalled_at = freed  # One outage costs one timeout, not one per batch.
                return
            try:
                self._lock.release()
                time.sleep(_POLL_SECONDS)
            finally:
                self._lock.acquire()
            self.check_open()

    def _warn_of_drop(self, training: bool) -> None:
        if training:
            self._reporter.warn_once("drop", "the ring is full, so batches are being dropped; stats() counts them")
        else:
            self._reporter.warn_once("evaluation drop", "the ring is full, so an evaluation will be incomplete")

    def _warn_of_step(self, step: int, last_step: int) -> None:
        self._reporter.warn_once(
            "step", f"step {step} follows step {last_step}; a step never decreases, so it stays at its highest"
        )

    def _fill(self, offset: int, layout: RecordLayout, batch: Batch) -> None:
        if batch.rows == 0:
            self._ring.commit(offset)
        elif batch.gpu < 0:
            self._copy_columns(offset, layout, batch)
            self._ring.commit(offset)
        else:
            copier = self._tensors()
            copier.pin(batch.gpu)
            self._copy_columns(offset, layout, batch)
            copier.enqueue_commit(batch.gpu, offset)

    def _copy_columns(self, record_offset: int, layout: RecordLayout, batch: Batch) -> None:
        for block in batch.blocks:
            offset = record_offset + layout.offsets[block.column]
            array = block.arrays[0]
            if isinstance(array, np.ndarray):
                np.ndarray(array.shape, block.stored_as, self._ring.memory.view, offset)[...] = array
            else:
                self._tensors().copy(block, offset)

    def _wait_for_copies(self, source: "Batch | DirectCopier | None") -> None:
        if source is not None and source.gpu >= 0:
            self._tensors().wait(source.gpu)
