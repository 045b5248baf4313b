"""Keeps the run open and its batches flowing, across any number of connections."""

import asyncio
import contextlib
import dataclasses
import math
import time
from collections.abc import Coroutine
from typing import Any, NoReturn

import grpc

from recmeter._errors import RecmeterError
from recmeter._messages import Claim, Reply, Seat
from recmeter._ring import Place, RewindState, Ring
from recmeter._sender import place
from recmeter._sender.backlog import Backlog
from recmeter._sender.link import Link
from recmeter._sender.rewind import refusal, rewind
from recmeter._sender.session import Session, poll_until
from recmeter._wire import convert, service
from recmeter._wire.schema import Message, pb

_RETRY_SECONDS = 0.1
_REFUSED_RETRY_SECONDS = 2.0
_RESTART_SECONDS = 15.0  # A daemon that is away for longer is not just restarting.
_FENCED = "ABORTED"
_PERMANENT = {_FENCED, "FAILED_PRECONDITION", "INVALID_ARGUMENT", "OUT_OF_RANGE", "UNIMPLEMENTED"}
_UNTIL_REPAIRED = {"UNAUTHENTICATED", "PERMISSION_DENIED", "DATA_LOSS"}  # By whoever runs the daemon.
_FAILED_WRITE = "Internal error from Core"  # What grpcio puts in place of a call's status.
_REFUSED = {"RESOURCE_EXHAUSTED", *_UNTIL_REPAIRED}


async def first_of(*jobs: Coroutine[Any, Any, Any]) -> Any:
    """Gives the outcome of the job that ends first, and cancels the others."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return min(done, key=tasks.index).result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class Stream:
    def __init__(self, link: Link, ring: Ring, backlog: Backlog) -> None:
        self.ring = ring
        self.backlog = backlog
        self.session: Session | None = None
        self.is_open = False
        """The daemon has answered, although the trainer has claimed no place."""
        self.problem: str | None = None
        """Why there is no session, once an attempt to get one has failed."""
        self.problem_code: str | None = None
        self.gave_up = False
        self.rewind_reply: Reply | None = None
        self._link = link
        self._away_since = time.monotonic()
        self._amended = asyncio.Event()

    @property
    def is_shut_out(self) -> bool:
        """Whether waiting for a session is pointless."""
        return self.gave_up or self.problem_code in _UNTIL_REPAIRED

    @property
    def is_long_gone(self) -> bool:
        """Whether the daemon has been unreachable for so long that no request should wait for it any more."""
        away_since = self._link.silent_since if self.problem is None else self._away_since
        return time.monotonic() - min(away_since or math.inf, self._link.silent_since or math.inf) > _RESTART_SECONDS

    def amend(self, claim: Claim) -> None:
        """A refused run tries once more, so that an earlier job's values do not pass for this one's."""
        self._link.settings = dataclasses.replace(self._link.settings, claim=claim)
        self._amended.set()
        self.is_open = False
        if self.gave_up and self.problem_code != _FENCED:
            self.gave_up, self.problem, self.problem_code = False, None, None

    async def open(self) -> bool:
        """Makes sure that a run has the name. Returns whether it has this configuration too."""
        config = convert.to_config(self._link.settings.config)
        return not (
            await self._link.call("OpenRun", place.OPEN_TIMEOUT_SECONDS, config=config, for_start=True)
        ).run.conflict

    async def run(self) -> NoReturn:
        if claim := self._link.settings.claim:
            await self._discard(claim.stale_through)
        while True:
            self._amended.clear()
            await first_of(self._keep_trying(), self._amended.wait())

    async def _keep_trying(self) -> NoReturn:
        while not self.gave_up:
            delay = _RETRY_SECONDS
            try:
                claim = self._link.settings.claim
                await (self._connect(claim) if claim else self._watch_name())
            except grpc.RpcError as error:
                self._note_failure(error.code().name, service.describe_failure(self._link.settings.server, error))
                if error.code().name in _REFUSED:
                    delay = _REFUSED_RETRY_SECONDS
            except asyncio.InvalidStateError:
                pass  # The call ended before Join was written; the next one says why.
            await asyncio.sleep(delay)
        while True:  # Nothing will ever be accepted, so keep the ring from filling and blocking the trainer.
            await poll_until(lambda: not self.ring.is_empty())
            await self._discard(self.ring.produced.read().sequence)

    async def _discard(self, through: int) -> None:
        while self.backlog.state.sequence < through:
            self.backlog.free(through, discard=True)
            await asyncio.sleep(0.001)

    async def _watch_name(self) -> None:
        fits = await self.open()
        if self._link.settings.claim is None:
            self.is_open = True
            self._note_success()
        await (self._link.watch_snapshots("") if fits else asyncio.Future())

    async def _take_place(self, claim: Claim) -> None:
        backlog = self.backlog
        if claim.resume is not None and not backlog.state.place and backlog.state.rewind == RewindState.PENDING:
            try:
                await place.continue_run(claim, claim.resume, self._link, self.ring, backlog)
            except RecmeterError as error:
                self._note_rewind(refusal(claim.resume, error, self._link))
        if backlog.state.place < place.wanted_place(claim):
            await place.take_place(claim, self._link, self.ring, backlog)

    async def _connect(self, claim: Claim) -> None:
        link, ring = self._link, self.ring
        await self._take_place(claim)
        membership = place.membership_of(claim, self.backlog.state.attempt)
        join = pb.Join(run=link.settings.run, run_id=ring.run_id, writer_id=ring.writer_id, membership=membership)
        call = link.open_stream()
        try:
            with contextlib.suppress(grpc.RpcError, asyncio.InvalidStateError):  # The read says why.
                await call.write(pb.StreamBatchesRequest(join=join).SerializeToString())
            response = await call.read()
            if response is grpc.aio.EOF:
                return
            joined = response.joined
            session = Session(call, joined, link, ring, self.backlog)
            link.tell_trainer(Seat(joined.run_id, joined.attempt, joined.stored))
            self._note_success()
            await self._rewind_once(claim, joined)
            self.session = session
            watch = link.watch_snapshots(joined.run_id) if claim.has_own_values else self._watch_name()
            await first_of(session.receive(), session.send(), watch)
        finally:
            if self.session is not None:
                self._away_since = time.monotonic()
            self.session = None
            call.cancel()

    async def _rewind_once(self, claim: Claim, joined: Message) -> None:
        resume, state = claim.resume, self.backlog.state
        if resume is None or self.rewind_reply is not None:
            return
        # An earlier sender may have died with the answer, and the daemon repeats it for a trainer that still waits.
        if resume.token is None:
            self._note_rewind(Reply())
        elif state.rewind == RewindState.PENDING or time.monotonic() < resume.deadline:
            self._note_rewind(await rewind(resume, resume.token, state.origin_attempt, joined, self._link))

    def _note_rewind(self, reply: Reply) -> None:
        self.backlog.note_rewind(RewindState.REFUSED if reply.error else RewindState.DONE)
        self.rewind_reply = reply

    def _note_success(self) -> None:
        self.problem = self.problem_code = None

    def _note_failure(self, code: str, message: str) -> None:
        self.problem, self.problem_code = message, code
        if (code, message) == ("INTERNAL", _FAILED_WRITE):  # The next connection learns the reason, if it lasts.
            self.problem = f"the stream to recmeterd at {self._link.settings.server} broke off"
        elif code in _PERMANENT:
            self.gave_up = True
            cause = (
                "another start of the job has taken the run over" if code == _FENCED else "recmeterd refused the run"
            )
            self.problem = f"{cause}: {message}"
            self._link.warn_once("gave up", f"{self.problem}. Training goes on, and this rank's batches are dropped")
        elif code == "NOT_FOUND" and self.backlog.state.place != Place.NONE:
            self._link.warn_once(
                f"lost {self.ring.run_id}",
                "recmeterd no longer has this run: it was deleted, or the daemon restarted without its data. "
                "The run is opened again, and its values start over, marked incomplete",
            )
            self.backlog.note_lost_run()
        else:
            kind = code if code in _REFUSED else "connection"
            self._link.warn_once(kind, f"{message}. Retrying; batches wait in the ring meanwhile")
        if self.gave_up or code in _REFUSED:
            self._link.note_refusal(self.problem)
