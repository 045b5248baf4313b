"""The trainer's side of checkpoints: making tokens, and going back to one."""

import time

from recmeter._errors import RecmeterError, Reporter
from recmeter._messages import AwaitRewind, Compute, Resume
from recmeter._results import Rewind
from recmeter._ring import Produced, RewindState, Ring
from recmeter._start import Start
from recmeter._supervisor import Supervisor
from recmeter._token import WRITER_PREFIX, Token
from recmeter._writer import Writer


class Checkpoints:
    def __init__(self, start: Start, ring: Ring, writer: Writer, supervisor: Supervisor, reporter: Reporter) -> None:
        self._start = start
        self._ring = ring
        self._writer = writer
        self._supervisor = supervisor
        self._reporter = reporter
        self._loaded: Token | None = None
        self._at_loading = ring.produced.read()
        self._writer_id = ring.writer_id  # A closed run has no ring to ask.

    def save(self) -> Token:
        """Notes a checkpoint in the ring's header, where there is always room."""
        name, rank = self._supervisor.settings.run, self._start.membership.rank
        with self._start.lock:
            produced = self._ring.produced.read()
            if self._loaded is not None and self._is_still_loaded(produced):
                return self._loaded
            if not self._has_updates(produced):
                return Token(name, -1, "", 0, rank, 0)
            if not self._writer.closed:
                self._ring.add_checkpoint(produced)
                self._writer_id = self._ring.writer_id
            elif produced not in self._ring.checkpoints():
                self._reporter.warn_once(
                    "late checkpoint", "state_dict came after close, so its token may not be loaded"
                )
            seat, rows = self._supervisor.seat, produced.submitted_rows - self._start.began.submitted_rows
        if seat.attempt and not seat.stored:
            self._reporter.warn_once(
                "not stored", "recmeterd has no --data-dir, so state_dict's token cannot be loaded"
            )
        return Token(name, produced.step, seat.run_id or WRITER_PREFIX + self._writer_id, seat.attempt, rank, rows)

    def load(self, token: Token, timeout: float) -> Rewind | None:
        deadline = time.monotonic() + timeout
        produced, claim = self._ring.produced.read(), self._start.claim
        if token.is_of_nothing:
            self._go_back(token, None, renew=claim is not None and (self._has_updates(produced) or bool(claim.resume)))
            return Rewind(step=token.step, rows=0, missing_rows=0, short_ranks=())
        # An attempt rewinds once, and keeps its own rows. Ranks that make the same calls decide this alike.
        renew = claim is not None and not (self._loaded == token and self._is_still_loaded(produced))
        trained = claim is not None and claim.trains
        if renew and trained:  # The new attempt fences out this one, so every rank's rows must be in first.
            step = min(produced.step, max(token.step, 0))
            updates = produced.step_updates if step == produced.step else 1
            request = Compute(produced._replace(step=step, step_updates=updates), deadline - timeout / 2, 0, ())
            self._supervisor.call(request)
        self._go_back(token, Resume(token, deadline, self._supervisor.seat.run_id if trained else ""), renew)
        reply = self._supervisor.call(AwaitRewind(self._ring.produced.read(), deadline, 0))
        if reply.rewind is not None:
            return reply.rewind
        if reply.code is not None:
            raise RecmeterError(f"run {token.run!r} was not rewound to step {token.step}: {reply.error}", reply.code)
        self._reporter.warn_once(
            f"deferred {token}",
            f"the rewind to step {token.step} is put off: {reply.error}. Training goes on, and batches wait for it",
        )
        return None

    def _has_updates(self, produced: Produced) -> bool:
        return produced.submitted_batches > self._at_loading.submitted_batches

    def _is_still_loaded(self, produced: Produced) -> bool:
        return not self._has_updates(produced) and self._ring.consumed.read().rewind != RewindState.REFUSED

    def _go_back(self, token: Token, resume: Resume | None, renew: bool) -> None:
        with self._writer.paused(), self._start.lock:
            self._start.go_back(resume, max(token.step, 0), renew)
            self._loaded, self._at_loading = token, self._ring.produced.read()
