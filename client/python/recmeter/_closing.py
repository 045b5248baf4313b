"""How a rank's run ends: by a call, with the last reference to it, or with the process."""

import _thread
import atexit
import contextlib
import os
import sys
import threading
import time
import weakref

from recmeter._core import Ring
from recmeter._errors import RecmeterError, Reporter
from recmeter._start import Start
from recmeter._writer import Writer

_open: set["Closer"] = set()
_stopping_dropped = threading.Lock()
_unfreed: list[Writer] = []
"""Of dropped runs. Unpinning a ring on another thread could spoil the capture of a CUDA graph, so the next run does."""


class Closer:
    """It has no reference to its `Run`, so that one that is dropped does not keep its processes."""

    def __init__(
        self,
        ring: Ring,
        writer: Writer,
        start: Start,
        resources: contextlib.ExitStack,
        reporter: Reporter,
        timeout: float,
    ) -> None:
        self.timeout = timeout
        self._ring = ring
        self._writer = writer
        self._start = start
        self._resources = resources
        self._reporter = reporter
        _open.add(self)
        with contextlib.suppress(IndexError):
            while True:
                _unfreed.pop().free_ring()

    def follow(self, run: object) -> None:
        weakref.finalize(run, self._note_dropped).atexit = False

    def close(self, timeout: float, clean: bool) -> None:
        if self._stop(timeout, clean):
            self._writer.free_ring()

    def _stop(self, timeout: float, clean: bool) -> bool:
        """Only a rank that closes cleanly counts as having reached every step and finished every evaluation."""
        if self._writer.closed or self._writer.is_forked():
            return False
        self._writer.close()
        _open.discard(self)
        clean = clean and not self._writer.unfinished_evaluations
        with self._resources:
            if clean:
                with contextlib.suppress(ValueError, RecmeterError):  # No other rank can be waiting for this one then.
                    self._start.join_peers()
            reply = self._start.ask("close", self._ring.progress(), time.monotonic() + timeout, clean=clean)
        if pending := max(ring.progress().stats().batches.pending for ring in self._ring.parts):
            self._reporter.warn_once("close", f"closed with {pending} batches unacknowledged: {reply.error}")
        return True

    def _note_dropped(self) -> None:
        """Garbage is collected on any thread, which may hold any lock, even one that `threading.Thread` needs.

        A rank that has peers stays until the process ends, when it is known whether it crashed.
        """
        if self in _open and self._start.membership.world_size == 1:
            with contextlib.suppress(RuntimeError):  # The process is ending.
                _thread.start_new_thread(self._stop_dropped, ())

    def _stop_dropped(self) -> None:
        with _stopping_dropped:
            if self._stop(self.timeout, clean=True):
                _unfreed.append(self._writer)


def _stop_at_exit() -> None:
    """Leaves the rings mapped: unpinning could wait for a GPU that hangs, and the process is ending anyway."""
    crashed = hasattr(sys, "last_value") and not hasattr(sys, "ps1")
    start = time.monotonic()
    with _stopping_dropped:
        for closer in sorted(_open, key=lambda closer: closer.timeout):
            closer._stop(max(start + closer.timeout - time.monotonic(), 0), clean=not crashed)


def _forget_in_child() -> None:
    global _stopping_dropped
    _stopping_dropped = threading.Lock()
    _unfreed.clear()
    for closer in _open:
        closer._ring.close_file()  # Or a worker that outlives the trainer would keep the ring's memory.
    _open.clear()


atexit.register(_stop_at_exit)
os.register_at_fork(after_in_child=_forget_in_child)
