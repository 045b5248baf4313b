"""The queue of batches between the trainer and its sender.

The ring holds everything that must outlive a sender: the writer's id, sequence numbers, counters, and each batch until
the daemon has made it durable. The trainer alone writes records, `produced` and checkpoints; the sender, while there
is one, alone writes `consumed`.

Records are numbered from 1 and never split. Each lies either right after the one before it or at the very start, and
the number in the header at the start tells which. The trainer returns there whenever the ring is empty, so a ring that
keeps up touches little memory.
"""

import enum
import functools
import itertools
import os
import struct
from collections.abc import Iterator
from typing import NamedTuple

from recmeter._layout import RecordLayout, Schema, plan
from recmeter._memory import SharedMemory, SharedTuple
from recmeter._results import Counts, Stats

_WRITER_ID = slice(0, 16)
_RUN_ID = slice(16, 144)
_PRODUCED = slice(512, 1024)
_CONSUMED = slice(1024, 1536)
_CHECKPOINTS = slice(1536, 4096)
_START = 4096

_MOST_CHECKPOINTS = 16

# A record begins with its commit word, its sequence number, its step and `step_updates`, each stored in one piece. The
# fields below follow, then the columns' dtypes, the evaluation's name and the columns.
_FIELDS = struct.Struct("4q")  # Rows, evaluation ordinal, number of columns, bytes of the name.
_FIELDS_OFFSET = 32
_TEXT_OFFSET = _FIELDS_OFFSET + _FIELDS.size
_FIRST_SEQUENCE = _START // 8 + 1  # The word that has the number of the record at the start.


class Produced(NamedTuple):
    """The trainer's state. The counts leave out evaluations."""

    sequence: int
    end: int
    step: int
    queued_batches: int
    queued_rows: int
    dropped_batches: int
    dropped_rows: int
    step_updates: int
    """How many updates the step has had."""
    dropped_after: int
    """The record that the latest drop followed."""

    @property
    def has_step(self) -> bool:
        return self.step > 0 or self.submitted_batches > 0

    @property
    def submitted_batches(self) -> int:
        return self.queued_batches + self.dropped_batches

    @property
    def submitted_rows(self) -> int:
        return self.queued_rows + self.dropped_rows


_CHECKPOINT_FIELDS = 1 + _MOST_CHECKPOINTS * len(Produced._fields)  # How many there are, and then each.


class Place(enum.IntEnum):
    """What the daemon has given this writer a place for."""

    NONE = 0
    EVALUATING = 1
    TRAINING = 2


class RewindState(enum.IntEnum):
    PENDING = 0
    DONE = 1
    REFUSED = 2


class Consumed(NamedTuple):
    """The sender's state. The records up to `sequence` are free again. The counts leave out evaluations."""

    sequence: int
    end: int
    acknowledged_batches: int
    acknowledged_rows: int
    refused_batches: int
    refused_rows: int
    discarded_batches: int
    discarded_rows: int
    place: int
    """A `Place`, in `Ring.run_id`."""
    attempt: int
    origin_attempt: int
    """That of the token that the trainer loaded last, if the daemon knew it."""
    earlier_dropped_batches: int
    """With `earlier_dropped_rows`: the trainer's drops that are an earlier writer's."""
    earlier_dropped_rows: int
    lost_batches: int
    """With `lost_rows`: what had been acknowledged when the daemon last lost the run."""
    lost_rows: int
    rewind: int
    """The `RewindState` of the token that the trainer loaded last."""

    def missing(self, produced: Produced) -> tuple[int, int]:
        """Returns the batches and rows of this writer that its run will never have."""
        return (
            max(produced.dropped_batches - self.earlier_dropped_batches, 0) + self.lost_batches,
            max(produced.dropped_rows - self.earlier_dropped_rows, 0) + self.lost_rows,
        )


class Target(NamedTuple):
    """The evaluation that a batch belongs to."""

    name: bytes
    ordinal: int


TRAINING = Target(b"", 0)


class Record(NamedTuple):
    sequence: int
    offset: int
    step: int
    step_updates: int
    """0 if the update goes on in the next record."""
    rows: int
    target: Target
    dtypes: bytes
    layout: RecordLayout

    @property
    def end(self) -> int:
        return self.offset + self.layout.size


class Blueprint(NamedTuple):
    """What the records of all batches with the same dtypes, rows and target have in common."""

    rows: int
    header: bytes
    """From the fields on."""
    layout: RecordLayout


@functools.lru_cache(maxsize=256)
def plan_record(schema: Schema, dtypes: bytes, rows: int, target: Target) -> Blueprint:
    header = _FIELDS.pack(rows, target.ordinal, len(dtypes), len(target.name)) + dtypes + target.name
    return Blueprint(rows, header, plan(schema, dtypes, rows, _FIELDS_OFFSET + len(header)))


@functools.lru_cache(maxsize=1)
def _unpack_checkpoints(values: tuple[int, ...]) -> tuple[Produced, ...]:
    width = len(Produced._fields)
    return tuple(Produced._make(values[start : start + width]) for start in range(1, 1 + values[0] * width, width))


class Ring:
    def __init__(self, memory: SharedMemory, schema: Schema) -> None:
        self.memory = memory
        self.schema = schema
        self.capacity = memory.size - _START
        self.produced = SharedTuple(memory.view[_PRODUCED], Produced._make, len(Produced._fields))
        self.consumed = SharedTuple(memory.view[_CONSUMED], Consumed._make, len(Consumed._fields))
        self._checkpoints = SharedTuple(memory.view[_CHECKPOINTS], tuple, _CHECKPOINT_FIELDS)
        self._words = memory.view.cast("q")

    @classmethod
    def create(cls, capacity: int, schema: Schema) -> "Ring":
        memory = SharedMemory.create(_START + capacity)
        memory.view[_WRITER_ID] = os.urandom(16)
        return cls(memory, schema)

    @property
    def writer_id(self) -> str:
        return self.memory.view[_WRITER_ID].hex()

    @property
    def run_id(self) -> str:
        """The sender sets it before it notes a place."""
        return bytes(self.memory.view[_RUN_ID]).rstrip(b"\0").decode()

    @run_id.setter
    def run_id(self, run_id: str) -> None:
        self.memory.view[_RUN_ID] = run_id.encode().ljust(_RUN_ID.stop - _RUN_ID.start, b"\0")

    def become_new_writer(self) -> None:
        """Makes the next sender join as one that the daemon does not know. No sender may be running."""
        self.memory.view[_WRITER_ID] = os.urandom(16)
        produced = self.produced.read()
        self.consumed.write(
            self.consumed.read()._replace(
                place=Place.NONE,
                attempt=0,
                earlier_dropped_batches=produced.dropped_batches,
                earlier_dropped_rows=produced.dropped_rows,
                lost_batches=0,
                lost_rows=0,
            )
        )

    def checkpoints(self) -> tuple[Produced, ...]:
        """Returns the trainer's state at each of its latest checkpoints, oldest first."""
        return _unpack_checkpoints(self._checkpoints.read())

    def add_checkpoint(self, produced: Produced) -> None:
        earlier = [known for known in self.checkpoints() if known.step != produced.step]
        kept = [*earlier, produced][-_MOST_CHECKPOINTS:]
        values = (len(kept), *itertools.chain(*kept))
        self._checkpoints.write(values + (0,) * (_CHECKPOINT_FIELDS - len(values)))

    def clear_checkpoints(self) -> None:
        self._checkpoints.write((0,) * _CHECKPOINT_FIELDS)

    def find_room(self, sequence: int, end: int, size: int) -> int | None:
        """Given the last record's number and end, returns where the next can go, or None if the ring is too full."""
        consumed = self.consumed.values()
        if consumed[0] == sequence:
            return _START
        oldest = self._locate(consumed[0] + 1, consumed[1])
        if end <= oldest:
            return end if end + size <= oldest else None
        if end + size <= self.memory.size:
            return end
        return _START if _START + size <= oldest else None

    def begin(self, offset: int, sequence: int, step: int, step_updates: int, header: bytes) -> None:
        """Writes a record's header. The sender looks at it once `produced` has its sequence number."""
        words, first = self._words, offset // 8
        if words[_FIRST_SEQUENCE] == sequence:
            words[_FIRST_SEQUENCE] = 0  # Left by an update that was interrupted.
        words[first] = 0
        words[first + 1] = sequence
        words[first + 2] = step
        words[first + 3] = step_updates
        self.memory.view[offset + _FIELDS_OFFSET : offset + _FIELDS_OFFSET + len(header)] = header

    def commit(self, offset: int) -> None:
        """Says that the columns of the record there have landed. A GPU does this by itself, by writing 1 there."""
        self._words[offset // 8] = 1

    def is_committed(self, record: Record) -> bool:
        return self._words[record.offset // 8] != 0

    def records(self, after: Record | Consumed, through: int) -> Iterator[Record]:
        """Yields the records that follow `after`, up to a sequence number. They must not be free yet."""
        view, end = self.memory.view, after.end
        for sequence in range(after.sequence + 1, through + 1):
            offset = self._locate(sequence, end)
            rows, ordinal, columns, name_bytes = _FIELDS.unpack_from(view, offset + _FIELDS_OFFSET)
            text = bytes(view[offset + _TEXT_OFFSET : offset + _TEXT_OFFSET + columns + name_bytes])
            dtypes, target = text[:columns], Target(text[columns:], ordinal)
            layout = plan_record(self.schema, dtypes, rows, target).layout
            step, step_updates = self._words[offset // 8 + 2 : offset // 8 + 4]
            record = Record(sequence, offset, step, step_updates, rows, target, dtypes, layout)
            end = record.end
            yield record

    def is_empty(self) -> bool:
        return self.consumed.read().sequence == self.produced.read().sequence

    def stats(self) -> Stats:
        consumed = self.consumed.read()  # First, so that it is not ahead of `produced`.
        produced = self.produced.read()

        def count(unit: str) -> Counts:
            queued, dropped = (getattr(produced, f"{fate}_{unit}") for fate in ("queued", "dropped"))
            acknowledged, refused, discarded = (
                getattr(consumed, f"{fate}_{unit}") for fate in ("acknowledged", "refused", "discarded")
            )
            return Counts(
                submitted=queued + dropped,
                acknowledged=acknowledged,
                dropped=dropped + discarded,
                pending=queued - acknowledged - discarded,
                refused=refused,
            )

        return Stats(batches=count("batches"), rows=count("rows"))

    def unmap(self) -> None:
        """Frees the memory. Only the shared tuples, `checkpoints` and `stats` may be used afterwards."""
        self.produced.detach()
        self.consumed.detach()
        self._checkpoints.detach()
        self.memory.unmap()

    def _locate(self, sequence: int, previous_end: int) -> int:
        return _START if self._words[_FIRST_SEQUENCE] == sequence else previous_end
