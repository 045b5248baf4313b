"""One StreamBatches call: from joining the run until the connection ends."""

import asyncio
import collections
import contextlib
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import grpc

from recmeter._ring import TRAINING, Consumed, Place, Produced, Record, Ring
from recmeter._sender.backlog import Backlog
from recmeter._sender.link import Link
from recmeter._wire import batches
from recmeter._wire.schema import Message, pb

_SHORTEST_POLL_SECONDS = 0.001
_LONGEST_POLL_SECONDS = 0.02
_MOST_UNANSWERED = 256  # The daemon repeats this many refusals after a reconnect, so none goes uncounted.
_BACKLOG_REPORT_SECONDS = 0.5
_UNSYNCED_SHARE = 0.25  # Of the ring. With more than this waiting for the daemon's disk, the sender asks for a sync.


async def poll_until(condition: Callable[[], object]) -> None:
    """The ring is polled because waking the sender would cost the trainer a system call, and a GPU cannot do it."""
    delay = _SHORTEST_POLL_SECONDS
    while not condition():
        await asyncio.sleep(delay)
        delay = min(delay * 1.5, _LONGEST_POLL_SECONDS)


class _Report(NamedTuple):
    """What a Progress message said."""

    produced: Produced
    closed: bool = False
    checkpoint_steps: tuple[int, ...] = ()
    ahead: bool = False
    """It went ahead of batches that came before it, and so left the step out."""


class Session:
    """Trusts nothing from earlier calls but what was durable, since a power cut may have taken the rest."""

    def __init__(self, call: Any, joined: Message, link: Link, ring: Ring, backlog: Backlog) -> None:
        self.closing = False
        """Set to tell the daemon, after the batches, that this rank has finished cleanly."""
        self._call = call
        self._link = link
        self._ring = ring
        self._backlog = backlog
        self._max_message_bytes = joined.max_message_bytes
        self._stored = joined.stored
        self._sent: Record | Consumed = backlog.state
        self._held_bytes = 0
        """Of the records up to `_sent` that are not free yet."""
        self._accepted_through = self._durable_through = self._sync_asked_through = backlog.state.sequence
        self._has_had_answer = False
        self._has_sent_names = False
        self._announced_step: int | None = None
        self._last_report: _Report | None = None
        self._drops_told = 0
        self._backlog_told_at = time.monotonic()
        self._unconfirmed: collections.deque[_Report | None] = collections.deque()
        self._confirmed: _Report | None = None
        self._confirmed_count = 0
        if ring.is_empty():
            link.note_refusal(None)
        backlog.note_join(joined.attempt, joined.acknowledgement.accepted_through)
        self._acknowledge(joined.acknowledgement)

    def has_delivered(self, produced: Produced) -> bool:
        """Whether the daemon has taken in all that the trainer had done by then: drops, step and checkpoints too."""
        return (
            self._accepted_through >= produced.sequence
            and self._confirmed is not None
            and self._confirmed.produced.dropped_batches >= produced.dropped_batches
            and self._confirmed.closed == self.closing
            and not self._backlog.checkpoints_after(self._backlog.confirmed_checkpoint_step, produced.sequence)
        )

    async def send(self) -> None:
        """Sends until the call fails. `receive` learns why."""
        with contextlib.suppress(grpc.RpcError, asyncio.InvalidStateError):
            while True:
                await poll_until(self._has_news)
                report = _Report(self._ring.produced.read(), self.closing)
                await self._announce_checkpoints()
                for record in self._ring.records(self._sent, report.produced.sequence):
                    await self._report_ahead(record)
                    await self._send_record(record)
                    await self._announce_checkpoints()
                    await self._ask_for_sync()
                if self._is_news(report):
                    self._last_report = report
                    await self._send_progress(report, sync=report.closed)
                await self._ask_for_sync()
        await asyncio.Future()

    async def receive(self) -> None:
        """Takes acknowledgements until the call ends, and raises its error."""
        while (response := await self._call.read()) is not grpc.aio.EOF:
            self._acknowledge(response.acknowledgement)

    def _has_news(self) -> bool:
        produced = self._ring.produced.read()
        return (
            produced.sequence > self._sent.sequence
            or self._is_news(_Report(produced, self.closing))
            or self._needs_sync()
            or bool(self._backlog.checkpoints_after(self._announced_step, self._sent.sequence))
        )

    def _is_news(self, report: _Report) -> bool:
        last = self._last_report
        return (
            last is None
            or last.closed != report.closed
            or last.produced.dropped_batches != report.produced.dropped_batches
        )

    def _needs_sync(self) -> bool:
        if not self._stored or self._sent.sequence <= self._durable_through:
            return False
        flushing = self._sync_asked_through < self._backlog.flush_through <= self._sent.sequence
        filling = self._held_bytes > self._ring.capacity * _UNSYNCED_SHARE
        return flushing or (filling and self._sync_asked_through <= self._durable_through)

    async def _send_record(self, record: Record) -> None:
        if record.sequence > self._accepted_through:
            await poll_until(
                lambda: (
                    record.sequence - self._accepted_through <= _MOST_UNANSWERED
                    and self._ring.is_committed(record)
                    and (record.target != TRAINING or self._backlog.state.place == Place.TRAINING)
                )
            )
            names = {} if self._has_sent_names else self._link.settings.segment_names
            self._has_sent_names = True
            for message in batches.serialize(record, self._ring, self._max_message_bytes, names):
                await self._call.write(message)
            if not self._has_had_answer:
                # A write to a call that has ended hides why it did. So a stream that cannot take a batch gets only one.
                await poll_until(lambda: self._accepted_through >= record.sequence)
                self._has_had_answer = True
                self._link.note_refusal(None)
        self._sent = record
        self._held_bytes += record.layout.size
        self._free()

    async def _report_ahead(self, record: Record) -> None:
        """Behind a backlog, the daemon's values would pass for complete until it had taken in the whole ring."""
        if record.target != TRAINING or self._backlog.state.place != Place.TRAINING:
            return
        produced, now = self._ring.produced.read(), time.monotonic()
        lags = produced.sequence > record.sequence and now > self._backlog_told_at + _BACKLOG_REPORT_SECONDS
        if lags or self._backlog.state.missing(produced)[0] > self._drops_told:
            self._backlog_told_at = now
            await self._send_progress(_Report(produced, ahead=True), sync=False)

    async def _announce_checkpoints(self) -> None:
        """Each goes out ahead of the batches that followed it, so that the daemon still has the state before them."""
        if due := self._backlog.checkpoints_after(self._announced_step, self._sent.sequence):
            steps = tuple(checkpoint.step for checkpoint in due)
            self._announced_step = steps[-1]
            await self._send_progress(_Report(due[-1], checkpoint_steps=steps), sync=True)

    async def _ask_for_sync(self) -> None:
        if self._needs_sync():
            await self._send_progress(None, sync=True)

    async def _send_progress(self, report: _Report | None, sync: bool) -> None:
        progress = pb.Progress(sync=sync)
        if sync:
            self._sync_asked_through = self._sent.sequence
        if report is not None:
            produced = report.produced
            progress.dropped_batches, progress.dropped_rows = self._backlog.state.missing(produced)
            self._drops_told = max(self._drops_told, progress.dropped_batches)
            if report.ahead:
                progress.queued_through = produced.sequence
            elif produced.has_step:
                progress.step, progress.step_updates = produced.step, produced.step_updates or 1
            progress.dropped_after = produced.dropped_after if progress.dropped_rows else 0
            progress.closed = report.closed
            progress.checkpoint_steps.extend(report.checkpoint_steps)
        self._unconfirmed.append(report)
        await self._call.write(pb.StreamBatchesRequest(progress=progress).SerializeToString())

    def _acknowledge(self, acknowledgement: Message) -> None:
        self._link.note_sign_of_life()
        for notice in acknowledgement.notices:
            self._link.warn_once(notice, notice)
        for refusal in acknowledgement.refusals:
            if refusal.sequence > self._backlog.state.sequence:
                self._backlog.refused.add(refusal.sequence)
                self._has_sent_names = False  # They may have been in that batch.
                self._link.warn_once(f"refusal {refusal.code}", f"recmeterd refused a batch: {refusal.message}")
        self._accepted_through = max(self._accepted_through, acknowledgement.accepted_through)
        self._durable_through = max(self._durable_through, acknowledgement.durable_through)
        while self._unconfirmed and self._confirmed_count < acknowledgement.progress_count:
            self._confirmed_count += 1
            if report := self._unconfirmed.popleft():
                if report.checkpoint_steps:
                    self._backlog.confirmed_checkpoint_step = report.checkpoint_steps[-1]
                elif not report.ahead:
                    self._confirmed = report
        self._free()

    def _free(self) -> None:
        # The daemon may be ahead, from an earlier call, but `send` still has to read its way through those records.
        through = min(self._durable_through, self._sent.sequence)
        if through > self._backlog.state.sequence:
            self._held_bytes -= self._backlog.free(through)
