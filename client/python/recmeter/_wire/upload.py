"""Adds rows to a run without joining its job, so that it never displaces a rank."""

import asyncio
import time
import uuid
from collections import deque
from collections.abc import Awaitable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import grpc
from numpy.typing import NDArray

from recmeter._credentials import Secrets
from recmeter._errors import RecmeterError
from recmeter._files.rows import Rows
from recmeter._wire import service
from recmeter._wire.schema import Message, pb

_MOST_PENDING_BYTES = 64 << 20
_MOST_MESSAGE_BYTES = 4 << 20
_FRAMING_BYTES = 32  # More than goes around one column, or around the rest of a message.
_RETRY_SECONDS = 0.2
_CONNECTION_LOST = ("UNAVAILABLE", "CANCELLED")
_DTYPES = {"float32": "DTYPE_FLOAT32", "float64": "DTYPE_FLOAT64", "uint64": "DTYPE_INT64"}


class _Pending(NamedTuple):
    sequence: int
    rows: int
    message: bytes


class Upload:
    """Keeps each batch until it is durable, and resends after a lost connection; a batch counts once."""

    def __init__(self, server: str, secrets: Secrets, timeout: float, run: Message, tasks: Sequence[str]) -> None:
        """`tasks` are the keys of `Rows.tasks`, in the order of the run's configuration."""
        self._server = server
        self._secrets = secrets
        self._timeout = timeout
        self._tasks = tasks
        self._join = pb.Join(run=run.name, run_id=run.run_id, writer_id=uuid.uuid4().hex)
        self._call: Any = None
        self._pending: deque[_Pending] = deque()
        self._pending_bytes = self._message_bytes = self._submitted_rows = self._refused_rows = 0
        self._sequence = self._written_through = self._accepted_through = 0
        self._refusal: Message = None

    @property
    def unsettled_rows(self) -> int:
        """Rows that may or may not have arrived."""
        return sum(batch.rows for batch in self._pending if batch.sequence > self._accepted_through)

    @property
    def accepted_rows(self) -> int:
        return self._submitted_rows - self._refused_rows - self.unsettled_rows

    def send(self, batches: Iterable[Rows]) -> None:
        """Returns once every row is durable. If `batches` raises ValueError, the rows before that are made durable."""
        asyncio.run(self._send(batches))

    async def _send(self, batches: Iterable[Rows]) -> None:
        async with service.open_channel(grpc.aio, self._server, self._secrets) as self._channel:
            await self._settle(durable=False)
            try:
                for rows in batches:
                    for part in self._parts(rows):
                        self._pending.append(part)
                        self._pending_bytes += len(part.message)
                        self._submitted_rows += part.rows
                        await self._settle(durable=self._pending_bytes >= _MOST_PENDING_BYTES)
                        if self._refusal is not None:
                            raise ValueError(self._refusal.message)
            except ValueError:
                await self._settle(durable=True, closed=True)
                raise
            await self._settle(durable=True, closed=True)

    def _parts(self, rows: Rows) -> Iterator[_Pending]:
        """Cuts the rows into batches of one message each."""
        tasks = [rows.tasks[name]._asdict() for name in self._tasks]
        arrays = [array for task in tasks for array in task.values()]
        sizes = [array.itemsize for array in (*arrays, rows.keys) if array is not None]
        part_rows = max((self._message_bytes - _FRAMING_BYTES * (len(sizes) + 1)) // sum(sizes), 1)
        for first in range(0, rows.count, part_rows):
            part = slice(first, min(first + part_rows, rows.count))
            self._sequence += 1
            batch = {
                "sequence": self._sequence,
                "rows": part.stop - first,
                "tasks": [{name: _column(array, part) for name, array in task.items()} for task in tasks],
                "grouping_keys": _column(rows.keys, part),
            }
            yield _Pending(self._sequence, part.stop - first, _request(batch=batch))

    async def _settle(self, *, durable: bool, closed: bool = False) -> None:
        """Waits until every batch is accepted or refused, and with `durable` synced."""
        deadline = None
        while True:
            try:
                return await self._exchange(durable, closed)
            except RecmeterError as error:
                deadline = deadline or time.monotonic() + self._timeout
                if error.code not in _CONNECTION_LOST or time.monotonic() >= deadline:
                    raise
            self._call = None
            await asyncio.sleep(_RETRY_SECONDS)

    async def _exchange(self, durable: bool, closed: bool) -> None:
        if self._call is None:
            stream = service.method(self._channel, "StreamBatches", "stream_stream")
            self._call = stream(metadata=service.metadata(self._join.run, self._secrets))
            await self._wait(self._call.write(_request(join=self._join)))
            joined = (await self._wait(self._call.read())).joined
            self._message_bytes = min(joined.max_message_bytes, joined.max_batch_bytes, _MOST_MESSAGE_BYTES)
            self._note(joined.acknowledgement)
            self._written_through = self._accepted_through
        for batch in [batch for batch in self._pending if batch.sequence > self._written_through]:
            await self._wait(self._call.write(batch.message))
            self._written_through = batch.sequence
        if durable:
            await self._wait(self._call.write(_request(progress={"sync": True, "closed": closed})))
        while self._pending if durable else self._accepted_through < self._sequence:
            self._note((await self._wait(self._call.read())).acknowledgement)

    async def _wait(self, operation: Awaitable[Any]) -> Any:
        try:
            result = await _within(self._timeout, operation)
            if result is not grpc.aio.EOF:
                return result
        except asyncio.TimeoutError:
            raise RecmeterError(f"recmeterd at {self._server} did not answer in time", "DEADLINE_EXCEEDED") from None
        except (grpc.RpcError, asyncio.InvalidStateError):
            pass  # A failed write does not always carry the stream's status.
        code, details = await self._call.code(), await self._call.details()
        if code.name in ("OK", "INTERNAL"):  # The second is how gRPC reports a write to a broken connection.
            code = grpc.StatusCode.UNAVAILABLE
        error = grpc.aio.AioRpcError(code, grpc.aio.Metadata(), grpc.aio.Metadata(), details)
        raise RecmeterError(service.describe_failure(self._server, error), code.name)

    def _note(self, acknowledgement: Message) -> None:
        self._accepted_through = acknowledgement.accepted_through
        self._refused_rows = acknowledgement.refused_rows
        if self._refusal is None and acknowledgement.refusals:
            self._refusal = acknowledgement.refusals[0]
        while self._pending and self._pending[0].sequence <= acknowledgement.durable_through:
            self._pending_bytes -= len(self._pending.popleft().message)


async def _within(seconds: float, operation: Awaitable[Any]) -> Any:
    """Like `asyncio.wait_for`, which before Python 3.12 loses a cancellation, and so a Ctrl-C, to a ready result."""
    task = asyncio.ensure_future(operation)
    try:
        await asyncio.wait([task], timeout=seconds)
    finally:
        unfinished = task.cancel()  # It also keeps a finished task's error from being logged as unread.
    if unfinished:
        raise asyncio.TimeoutError
    return task.result()


def _column(array: NDArray[Any] | None, part: slice) -> Message:
    return None if array is None else pb.Column(dtype=_DTYPES[array.dtype.name], data=array[part].tobytes())


def _request(**message: Any) -> bytes:
    return bytes(pb.StreamBatchesRequest(**message).SerializeToString())
