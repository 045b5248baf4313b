"""The path of every `update`, from its arguments into the ring."""

import contextlib
import functools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from recmeter._config import OnFull, check_integer
from recmeter._core import DEFAULT_STEP, FULL, REFUSED, TRAINING, Form, Ring, Target, library
from recmeter._errors import RecmeterError, Reporter
from recmeter._inputs import Arguments, Batch
from recmeter._queries import to_rows
from recmeter._swaps import refuse_swapped
from recmeter._text_keys import name_segments

if TYPE_CHECKING:
    from recmeter._direct import Launch
    from recmeter._tensors import TensorCopier

_PIECES_IN_RING = 4  # So that one can be copied in while others are on their way.
_MOST_FORMS = 256


class Writer:
    """Any thread of the process that made it may submit."""

    def __init__(self, ring: Ring, block_timeout: float, reporter: Reporter) -> None:
        self.closed = False
        self.unfinished_evaluations: set[Target] = set()
        self.unchecked = {TRAINING}
        """The targets that have had no rows, whose first are judged by their values."""
        self.before_training: Callable[[], None] | None = None
        """Called once a training batch has passed its checks, until it unsets this."""
        self._ring = ring
        self._form = functools.lru_cache(_MOST_FORMS)(functools.partial(Form, ring))
        self._block_timeout = block_timeout
        self._reporter = reporter
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._copier: TensorCopier | None = None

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
        if step is None:
            step = DEFAULT_STEP
        elif not (type(step) is int and 0 <= step < 1 << 63):
            step = check_integer("step", step, least=0)
        if self._ring.schema.query_sessions:
            self._refuse_stream_capture()  # Waiting for the GPU would spoil the capture.
            arguments = to_rows(self._ring.schema, arguments, target in self.unchecked)
        direct = self._copier.direct if self._copier else None
        launch = direct and direct.prepare(arguments, target)
        if launch and launch.form.size <= self._ring.capacity:
            if target in self.unchecked:
                self._check(arguments, target)
            if self.before_training is not None:
                self._begin(target)
            if self._queue(launch.form, launch, step, target, on_full) != REFUSED:
                return launch.form.rows
        return self._submit_by_copying(arguments, step, target, on_full)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Keeps other threads' updates out."""
        with self._lock:
            self.check_open()
            yield

    def close(self) -> None:
        """Updates that wait for room then raise."""
        self.closed = True
        library().wake(self._ring.handle)

    def free_ring(self) -> None:
        """Frees the ring of a closed writer, unless something may still write to it; then it lasts until exit."""
        if not self._lock.acquire(timeout=1):  # A signal handler may be closing the run in the middle of an update.
            return
        try:
            landed = library().wait_until_landed(self._ring.handle, self._ring.progress().sequence, 0)
            if landed and (self._copier is None or self._copier.unpin()):
                self._ring.release()
        finally:
            self._lock.release()

    def _submit_by_copying(self, arguments: Arguments, step: int, target: Target, on_full: OnFull) -> int:
        batch = self._check(arguments, target)
        pieces = self._cut(batch, target)
        self._begin(target)
        self._queue_pieces(pieces, step, target, on_full)
        return batch.rows

    def _check(self, arguments: Arguments, target: Target) -> Batch:
        self._refuse_stream_capture()
        batch = Batch(self._ring.schema, *arguments)
        if target in self.unchecked and batch.rows > 0:
            refuse_swapped(batch, self._ring.schema)
            self.unchecked.discard(target)
        for input_name, texts in batch.segment_texts.items():
            name_segments(self._ring, input_name, texts)
        return batch

    def _begin(self, target: Target) -> None:
        if self.before_training is not None and target is TRAINING:
            self._refuse_stream_capture()
            self.before_training()

    def _refuse_stream_capture(self) -> None:
        if sys.modules.get("torch") is not None:
            self._tensors().refuse_stream_capture()

    def _queue_pieces(self, pieces: list[Batch], step: int, target: Target, on_full: OnFull) -> int:
        """Returns their step."""
        if len(pieces) > 1:
            on_full = "block"  # No daemon is fast enough to take them without a wait.
        for piece in pieces:
            form = self._form(piece.dtypes, piece.rows, target)
            step = self._queue(form, piece, step, target, on_full, is_whole=piece is pieces[-1])
        return step

    def _cut(self, batch: Batch, target: Target) -> list[Batch]:
        capacity = self._ring.capacity
        if self._form(batch.dtypes, batch.rows, target).size <= capacity:
            return [batch]
        one = self._form(batch.dtypes, 1, target)
        if one.size > capacity:
            raise ValueError(
                f"a batch of one row takes {one.size} bytes, but the ring holds {capacity}; raise buffer_bytes"
            )
        rows = max((capacity // _PIECES_IN_RING - one.size) // one.row_bytes, 1)
        return [batch.piece(first, rows) for first in range(0, batch.rows, rows)]

    def _queue(
        self, form: Form, source: "Launch | Batch", step: int, target: Target, on_full: OnFull, is_whole: bool = True
    ) -> int:
        """Writes one record, or counts it as dropped. Returns its step, or REFUSED if the kernel cannot be launched."""
        deadline = 0.0
        while True:
            with self._lock:
                if self.closed:
                    self.check_open()
                if isinstance(source, Batch):
                    outcome = self._copy(form, source, step, is_whole)
                else:
                    outcome = self._copier.direct.enqueue(source, step)  # type: ignore[union-attr]
                if outcome == FULL and on_full == "drop":
                    self._warn_of_drop(target)
                    outcome = library().drop(self._ring.handle, form.handle, step, is_whole)
            if outcome != FULL:
                break
            # Without the lock, so that other threads' updates need not wait too.
            deadline = deadline or time.monotonic() + self._block_timeout
            if not library().wait_for_room(self._ring.handle, form.handle, deadline):
                on_full = "drop"
        if outcome > step >= 0:
            self._reporter.warn_once(
                "step", f"step {step} follows step {outcome}; a step never decreases, so it stays at its highest"
            )
        return outcome

    def _warn_of_drop(self, target: Target) -> None:
        if target is TRAINING:
            self._reporter.warn_once("drop", "the ring is full, so batches are being dropped; stats() counts them")
        else:
            self._reporter.warn_once("evaluation drop", "the ring is full, so an evaluation will be incomplete")

    def _tensors(self) -> "TensorCopier":
        if self._copier is None:
            from recmeter._tensors import TensorCopier

            self._copier = TensorCopier(self._ring, self._reporter)
        return self._copier

    def _copy(self, form: Form, batch: Batch, step: int, is_whole: bool) -> int:
        """Returns the batch's step, or FULL."""
        ring, on_gpu = self._ring, batch.gpu >= 0 and batch.rows > 0
        if (record := library().reserve(ring.handle, form.handle)) == FULL:
            return FULL
        try:
            if on_gpu:
                self._tensors().pin(batch.gpu)
            for block in batch.blocks if batch.rows else ():
                offset, array = record + form.offsets[block.column], block.arrays[0]
                if isinstance(array, np.ndarray):
                    np.ndarray(array.shape, block.stored_as, ring.view, offset)[...] = array
                else:
                    self._tensors().copy(block, offset)
            if on_gpu:
                self._tensors().enqueue_landing(batch.gpu, record)
            return int(library().publish(ring.handle, form.handle, record, step, is_whole, not on_gpu))
        except BaseException:
            if on_gpu:  # The next record takes this place, and no late copy may land on it.
                self._tensors().wait(batch.gpu)
            raise
