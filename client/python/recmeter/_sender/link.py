"""The sender's two connections: to the daemon and to the trainer."""

import asyncio
import contextlib
import pickle
import time
from multiprocessing.connection import Connection
from typing import Any, NoReturn

import grpc

from recmeter._messages import Answer, Latest, Notice, Refused, Seat, Settings
from recmeter._results import Snapshot
from recmeter._wire import convert, service
from recmeter._wire.schema import Message, pb

_WATCH_INTERVAL_SECONDS = 0.5
_PROBE_INTERVAL_SECONDS = 0.5
_PROBE_TIMEOUT_SECONDS = 60.0
_MANY_INVALID_ROWS = "% of the rows"  # The daemon gives their share, and the likely cure.


class Link:
    def __init__(self, settings: Settings, trainer: Connection) -> None:
        self.settings = settings
        self.waiting_requests = 0
        self.silent_since: float | None = None
        """When the daemon was first asked for a sign of life that it has not given."""
        self._trainer = trainer
        self._channel = service.open_channel(grpc.aio, settings.server, settings.secrets)
        self._metadata = service.metadata(settings.run, settings.secrets)
        self._reported: set[str] = set()
        self._published: Snapshot | None = None
        self._refusal: str | None = None

    async def call(self, rpc: str, timeout: float | None, /, **fields: Any) -> Message:
        """Makes a unary call about this run."""
        request = getattr(pb, f"{rpc}Request")(run=self.settings.run, **fields).SerializeToString()
        return await service.method(self._channel, rpc)(request, timeout=timeout, metadata=self._metadata)

    def open_stream(self) -> Any:
        return service.method(self._channel, "StreamBatches", "stream_stream")(metadata=self._metadata)

    async def keep_probing(self) -> NoReturn:
        """Tells a frozen daemon from one that is busy or waits for other ranks: only they answer health checks."""
        check = self._channel.unary_unary("/grpc.health.v1.Health/Check")
        while True:
            await asyncio.sleep(_PROBE_INTERVAL_SECONDS)
            if not self.waiting_requests and self.silent_since is None:
                continue
            self.silent_since = self.silent_since or time.monotonic()
            try:
                await check(b"", timeout=_PROBE_TIMEOUT_SECONDS, metadata=self._metadata)
            except grpc.RpcError as error:
                if error.code().name in ("UNAVAILABLE", "DEADLINE_EXCEEDED"):
                    continue
            self.silent_since = None

    def note_sign_of_life(self) -> None:
        """On a slow link, a probe waits behind the batches."""
        self.silent_since = self.silent_since and time.monotonic()

    async def watch_snapshots(self, run_id: str) -> NoReturn:
        """Keeps the trainer's latest snapshot up to date. Without an id, it is of whichever run has the name."""
        self._published = None  # After a power cut, a lower sequence number may be the newer one.
        interval = convert.to_duration(_WATCH_INTERVAL_SECONDS)
        request = pb.WatchSnapshotsRequest(run=self.settings.run, run_id=run_id, interval=interval).SerializeToString()
        watch = service.method(self._channel, "WatchSnapshots", "unary_stream")
        while True:
            with contextlib.suppress(grpc.RpcError):  # The stream of batches reports what is wrong.
                async for response in watch(request, metadata=self._metadata):
                    self.publish(convert.from_snapshot(response.snapshot), own=bool(run_id))
            await asyncio.sleep(1)

    def publish(self, snapshot: Snapshot, own: bool) -> None:
        """Makes a snapshot the trainer's latest, unless it has a newer one."""
        if list(snapshot.tasks) != [task.name for task in self.settings.config.tasks]:
            return
        last = self._published
        if last is None or last.run_id != snapshot.run_id or last.sequence <= snapshot.sequence:
            self._published = snapshot
            self.tell_trainer(Latest(pickle.dumps(snapshot), time.monotonic(), own))
        if own:
            self.warn_of_invalid_rows(snapshot)

    def warn_of_invalid_rows(self, snapshot: Snapshot) -> None:
        where = f" of evaluation {snapshot.evaluation.name!r}" if snapshot.evaluation else ""
        for task in self.settings.config.tasks:
            values = snapshot.tasks[task.name]
            if reason := next((reason for reason in values.undefined.values() if _MANY_INVALID_ROWS in reason), None):
                self.warn_once(f"void{where}", f"the values of task {task.name!r}{where} are undefined: {reason}")
            elif count := values.invalid_rows["prediction"]:
                hint = '. For logits, open the run with kind="logit"' if task.kind == "probability" else ""
                self.warn_once(
                    f"invalid{where}",
                    f"task {task.name!r}{where} has {count} predictions that are NaN or out of range, which are "
                    f"ignored. NaN may mean that the model has diverged{hint}",
                )

    def note_refusal(self, reason: str | None) -> None:
        if reason != self._refusal:
            self._refusal = reason
            self.tell_trainer(Refused(reason))

    def warn_once(self, kind: str, message: str) -> None:
        if kind not in self._reported:
            self._reported.add(kind)
            self.tell_trainer(Notice(kind, message))

    def tell_trainer(self, message: Answer | Latest | Notice | Refused | Seat) -> None:
        with contextlib.suppress(OSError):  # A dead trainer's batches are still worth sending.
            self._trainer.send(message)
