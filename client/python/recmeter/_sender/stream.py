"""Keeps the run open and its batches flowing, across any number of connections."""

import asyncio
import time
from typing import NoReturn

import grpc

from recmeter._messages import Reply, Seat
from recmeter._ring import RewindState, Ring
from recmeter._sender.backlog import Backlog
from recmeter._sender.link import Link
from recmeter._sender.rewind import rewind
from recmeter._sender.session import Session, poll_until
from recmeter._wire import convert, fields, service
from recmeter._wire.schema import Message, pb

_OPEN_TIMEOUT_SECONDS = 60.0
_RETRY_SECONDS = 0.1
_REFUSED_RETRY_SECONDS = 2.0
_RESTART_SECONDS = 15.0  # A daemon that is away for longer is not just restarting.
_FENCED = "ABORTED"
_PERMANENT = {_FENCED, "FAILED_PRECONDITION", "INVALID_ARGUMENT", "OUT_OF_RANGE", "UNIMPLEMENTED"}
_UNTIL_REPAIRED = {"UNAUTHENTICATED", "PERMISSION_DENIED", "DATA_LOSS"}  # By whoever runs the daemon.
_FAILED_WRITE = "Internal error from Core"  # What grpcio puts in place of a call's status.
_REFUSED = {"RESOURCE_EXHAUSTED", *_UNTIL_REPAIRED}


class Stream:
    def __init__(self, link: Link, ring: Ring, backlog: Backlog) -> None:
        self.ring = ring
        self.backlog = backlog
        self.session: Session | None = None
        self.problem: str | None = None
        """Why there is no session, once an attempt to get one has failed."""
        self.problem_code: str | None = None
        self.gave_up = False
        self.rewind_reply: Reply | None = None
        self._link = link
        self._away_since = time.monotonic()

    @property
    def is_shut_out(self) -> bool:
        """Whether waiting for a session is pointless."""
        return self.gave_up or self.problem_code in _UNTIL_REPAIRED

    @property
    def is_long_gone(self) -> bool:
        """Whether the daemon has been unreachable for so long that no request should wait for it any more."""
        return self.problem is not None and time.monotonic() - self._away_since > _RESTART_SECONDS

    async def run(self) -> NoReturn:
        if resume := self._link.settings.resume:
            await self._discard(resume.stale_through)
        while not self.gave_up:
            delay = _RETRY_SECONDS
            try:
                await self._connect()
            except grpc.RpcError as error:
                self._note_failure(error.code().name, service.describe_failure(self._link.settings.server, error))
                if error.code().name in _REFUSED:
                    delay = _REFUSED_RETRY_SECONDS
            except asyncio.InvalidStateError:
                pass  # The call ended before Join was written; the next OpenRun says why.
            await asyncio.sleep(delay)
        while True:  # Nothing will ever be accepted, so keep the ring from filling and blocking the trainer.
            await poll_until(lambda: not self.ring.is_empty())
            await self._discard(self.ring.produced.read().sequence)

    async def _discard(self, through: int) -> None:
        while self.backlog.state.sequence < through:
            self.backlog.free(through, discard=True)
            await asyncio.sleep(0.001)

    async def _connect(self) -> None:
        link, settings = self._link, self._link.settings
        run = (await link.call("OpenRun", _OPEN_TIMEOUT_SECONDS, config=convert.to_config(settings.config))).run
        if self.backlog.note_run(run.run_id):
            link.warn_once(
                f"lost {run.run_id}",
                "recmeterd no longer has this run: it was deleted, or the daemon restarted without its data. "
                "The run was opened again, and its values start over",
            )
        membership = pb.Membership(
            **fields.named(settings.membership, "rank world_size launch_id"), attempt=self.backlog.state.attempt
        )
        join = pb.Join(run=settings.run, run_id=run.run_id, writer_id=self.ring.writer_id, membership=membership)
        call = link.open_stream()
        tasks = []
        try:
            await call.write(pb.StreamBatchesRequest(join=join).SerializeToString())
            response = await call.read()
            if response is grpc.aio.EOF:
                return
            joined = response.joined
            session = Session(call, joined, link, self.ring, self.backlog)
            link.tell_trainer(Seat(joined.run_id, joined.attempt, joined.stored))
            self.problem = self.problem_code = None
            await self._rewind_once(joined)
            self.session = session
            jobs = (self.session.receive(), self.session.send(), link.watch_snapshots())
            tasks = [asyncio.create_task(job) for job in jobs]
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            if self.session is not None:
                self._away_since = time.monotonic()
            self.session = None
            call.cancel()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _rewind_once(self, joined: Message) -> None:
        resume = self._link.settings.resume
        if resume is None or self.rewind_reply is not None:
            return
        # An earlier sender may have died with the answer, and the daemon repeats it for a trainer that still waits.
        if self.backlog.state.rewind == RewindState.PENDING or time.monotonic() < resume.deadline:
            reply = await rewind(resume, joined, self._link)
            self.backlog.note_rewind(RewindState.DONE if reply.rewind else RewindState.REFUSED)
            self.rewind_reply = reply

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
        elif code != "NOT_FOUND":  # The next connection reports that as a lost run.
            kind = code if code in _REFUSED else "connection"
            self._link.warn_once(kind, f"{message}. Retrying; batches wait in the ring meanwhile")
