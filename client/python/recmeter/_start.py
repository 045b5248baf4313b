"""This rank's part in a start of its job: its daemon, its sender, and when it claims its place.

The core decides what the claim is. It is put off until the rank has a use for a place, also because the process group
may come after the `Run`.
"""

import ctypes
import os
import threading
import time
from typing import Any

from recmeter import _programs
from recmeter._core import Progress, Ring, last_text, library
from recmeter._errors import RecmeterError, Reporter
from recmeter._latest import Latest
from recmeter._launch import Launch, Membership
from recmeter._results import Snapshot
from recmeter._supervisor import Fields, Reply, Supervisor
from recmeter._token import Token
from recmeter._writer import Writer


class Start:
    def __init__(
        self,
        settings: Fields,
        daemon_flags: list[str],
        launch: Launch,
        ring: Ring,
        writer: Writer,
        latest: Latest,
        reporter: Reporter,
    ) -> None:
        """The sender's `settings` have no server if the daemon is to be a private one."""
        self.server: str = settings["server"] or ""
        self.is_private = not self.server
        self.latest = latest
        self._reads_latest = False
        self._settings = settings
        self._daemon_flags = daemon_flags
        self._launch = launch
        self._ring = ring
        self._writer = writer
        self._reporter = reporter
        # Not the writer's, which an update holds while it waits for room or while a signal handler saves the job.
        self._lock = threading.RLock()
        self._supervisor: Supervisor | None = None
        self._daemon: int | None = None
        self._daemon_is_shared = False
        self._is_enrolled = False
        writer.before_training = self.train

    @property
    def membership(self) -> Membership:
        return self._launch.peek()

    @property
    def has_lost_private_daemon(self) -> bool:
        return self._daemon is not None and library().daemon_has_ended(self._daemon)

    def open(self) -> None:
        """Starts the sender, unless its daemon depends on ranks that may not know each other yet."""
        if not self.is_private or self.membership.world_size == 1:
            self._connect(self.membership)
        else:
            self.membership.require_one_host()

    def check(self) -> None:
        """Raises ValueError if it has come to light that the ranks do not share the run."""
        self._launch.check(self.is_private)

    def join(self) -> None:
        """Takes a place that disturbs nobody, unless the rank has one."""
        with self._lock:
            self._enrol()
            library().join(self._ring.handle)

    def join_peers(self) -> None:
        """The same if there are other ranks, which would wait for this one."""
        if self.membership.world_size > 1:
            self.join()

    def train(self) -> None:
        with self._lock:
            self._enrol()
            library().train(self._ring.handle)
            self._follow_claim()
            self._writer.before_training = None

    def load(self, token: Token, timeout: float) -> Reply:
        """Has an error without a code if the rewind is put off, and no body if the token is of nothing."""
        deadline, ring = time.monotonic() + timeout, self._ring
        if not library().token_fits(ring.handle, token.origin.encode(), token.step):
            return Reply(error=last_text(), code="FAILED_PRECONDITION")
        if library().ends_training(ring.handle, token.origin.encode(), token.step):
            # The new attempt fences out this one, so every rank's rows must be in first.
            progress = ring.progress()
            if (step := max(token.step, 0)) < progress.step:
                progress = progress._replace(step=step, step_updates=1)
            self.ask("compute", progress, deadline - timeout / 2, metrics=(), reads=0)
        with self._writer.paused(), self._lock:
            self._enrol()
            library().load(ring.handle, token.origin.encode(), token.step, deadline)
            self._follow_claim()
            self._writer.before_training = self.train
        return Reply() if token.is_of_nothing else self.ask("rewind", ring.progress(), deadline)

    def read_latest(self) -> Snapshot | None:
        if not self._reads_latest and self._supervisor is not None:
            self._reads_latest = True
            self._supervisor.remind({"call": "quicken"})
        return self.latest.read(self._ring, self.membership)

    def ask(self, call: str, progress: Progress, deadline: float, grace: float = 0.0, **fields: Any) -> Reply:
        """The daemon catches up with `progress` until `deadline` at most, and then has `grace` seconds to answer."""
        if self._supervisor is None:
            return Reply()
        rings, step = self._ring.parts, {"step": progress.step, "step_updates": progress.step_updates}
        marks = [ring.progress()._replace(**step) for ring in rings] if len(rings) > 1 else [progress]
        for ring, mark in zip(rings, marks, strict=True):
            while not library().wait_until_landed(ring.handle, mark.sequence, deadline):
                if time.monotonic() >= deadline:
                    break
        request = {"call": call, "marks": [m._asdict() for m in marks], "deadline": deadline, "grace": grace, **fields}
        return self._supervisor.call(request, deadline + grace)

    def stop(self) -> None:
        if self._supervisor is not None:
            self._supervisor.stop()
        daemon, self._daemon = self._daemon, None
        library().leave_daemon(daemon)

    def _enrol(self) -> None:
        if self._is_enrolled:
            return
        membership = self._launch.settle()
        launch_id = membership.launch_id.encode()
        place = (membership.rank, membership.world_size, launch_id, len(launch_id), membership.process_start or 0)
        if not library().enrol(self._ring.handle, *place):
            raise ValueError(last_text())
        if self._supervisor is None or (self.is_private and (membership.world_size > 1) != self._daemon_is_shared):
            self._connect(membership)
        self._is_enrolled = True

    def _follow_claim(self) -> None:
        """Evaluations belong to an attempt, which a new writer has left."""
        claim = self._ring.claim()
        if claim.writer_generation == claim.generation:
            self._writer.unfinished_evaluations.clear()

    def _connect(self, membership: Membership) -> None:
        if self.is_private:
            daemon = _join_private_daemon(membership, list(map(str.encode, self._daemon_flags)))
            self.server = last_text()
            self.stop()
            self._daemon, self._daemon_is_shared = daemon, membership.world_size > 1
        files = tuple(file for ring in self._ring.parts for file in (ring.file, ring.names_file) if file >= 0)
        self._supervisor = Supervisor(self._settings | {"server": self.server}, files, self._take_news)
        self._reads_latest = False

    def _take_news(self, head: Fields, body: bytes) -> None:
        if "trouble" in head:
            self._reporter.warn_once(head["kind"], head["trouble"])
        self.latest.take(head, body)


def _join_private_daemon(membership: Membership, flags: list[bytes]) -> int:
    membership.require_one_host()
    daemon: int | None = library().join_daemon(
        os.fsencode(_programs.path("recmeterd")),
        (ctypes.c_char_p * len(flags))(*flags),
        len(flags),
        # Runs share a daemon only if they want the same backend.
        (membership.launch_id.encode() + flags[1]).hex().encode(),
        membership.rank,
        membership.world_size,
    )
    if daemon is None:
        raise RecmeterError(last_text())
    return daemon
