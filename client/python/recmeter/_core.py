"""The client core, which is C++. binding/binding.cc is the other side, and says what each function does."""

import ctypes
import functools
import threading
import weakref
from collections.abc import Sequence
from ctypes import c_bool, c_char_p, c_double, c_int, c_int64, c_uint32, c_void_p
from types import SimpleNamespace
from typing import Any, NamedTuple

from recmeter import _programs
from recmeter._errors import RecmeterError
from recmeter._results import Counts, Stats
from recmeter._schema import Schema

FULL = -1
REFUSED = -2
DEFAULT_STEP = -1

_POINTER, _TEXT, _NUMBER = c_void_p, c_char_p, c_int64
# The result, and then the arguments.
_FUNCTIONS = {
    "text": (_TEXT,),
    "place_tasks": (None, _TEXT, _POINTER, _NUMBER, _POINTER),
    "add_part": (None, _POINTER, _POINTER),
    "drop_what_parts_lack": (None, _POINTER),
    "open": (_POINTER, _NUMBER, _POINTER, _NUMBER, _NUMBER, c_bool),
    "free": (None, _POINTER),
    "ring": (None, _POINTER, _POINTER),
    "close_file": (None, _POINTER),
    "wake": (None, _POINTER),
    "state": (None, _POINTER, _POINTER),
    "form": (_POINTER, _POINTER, _TEXT, _NUMBER, _TEXT, _NUMBER, _NUMBER, _POINTER),
    "free_form": (None, _POINTER),
    "reserve": (_NUMBER, _POINTER, _POINTER),
    "publish": (_NUMBER, _POINTER, _POINTER, _NUMBER, _NUMBER, c_bool, c_bool),
    "drop": (_NUMBER, _POINTER, _POINTER, _NUMBER, c_bool),
    "look_like_grades": (c_bool, _POINTER, _NUMBER),
    "score_among": (c_double, _POINTER, _NUMBER),
    "hash_texts": (c_bool, _TEXT, _POINTER, _NUMBER, _POINTER),
    "open_names": (c_int, _POINTER),
    "name_segments": (None, _POINTER, _TEXT, _NUMBER, _TEXT, _POINTER, _NUMBER, _POINTER),
    "enrol": (c_bool, _POINTER, c_uint32, c_uint32, _TEXT, _NUMBER, c_double),
    "claim": (None, _POINTER, _POINTER),
    "join": (None, _POINTER),
    "train": (None, _POINTER),
    "begin_evaluation": (_NUMBER, _POINTER, _TEXT, _NUMBER),
    "save": (_TEXT, _POINTER, _POINTER),
    "check_token": (c_int, _TEXT, _NUMBER),
    "token_fits": (c_bool, _POINTER, _TEXT, _NUMBER),
    "ends_training": (c_bool, _POINTER, _TEXT, _NUMBER),
    "load": (None, _POINTER, _TEXT, _NUMBER, c_double),
}
# These may wait, and so let other threads run. The rest keep the interpreter lock, which is slow to get back.
_WAITING_FUNCTIONS = {
    "release": (None, _POINTER),
    "load_kernel": (c_bool, _POINTER, c_int),
    "gather": (_NUMBER, _POINTER, _POINTER, _TEXT, _NUMBER, _TEXT, _POINTER, _NUMBER),
    "wait_for_room": (c_bool, _POINTER, _POINTER, c_double),
    "wait_until_landed": (c_bool, _POINTER, _NUMBER, c_double),
    "ask_daemon": (_NUMBER, _POINTER, _NUMBER, c_double, _POINTER),
    "join_daemon": (_POINTER, _TEXT, _POINTER, _NUMBER, _TEXT, c_uint32, c_uint32),
    "daemon_has_ended": (c_bool, _POINTER),
    "leave_daemon": (None, _POINTER),
}


@functools.cache
def library() -> Any:
    path = str(_programs.path("librecmeter_python.so"))
    functions = {}
    for loaded, table in ((ctypes.PyDLL(path), _FUNCTIONS), (ctypes.CDLL(path), _WAITING_FUNCTIONS)):
        for name, types in table.items():
            functions[name] = function = getattr(loaded, f"recmeter_{name}")
            function.restype, *function.argtypes = types
    return SimpleNamespace(**functions)


def last_text() -> str:
    return str(library().text().decode(errors="replace"))


def numbers(count: int) -> "ctypes.Array[c_int64]":
    return (c_int64 * count)()


class Target(NamedTuple):
    """The evaluation that a batch belongs to."""

    name: bytes
    ordinal: int


TRAINING = Target(b"", 0)


class Progress(NamedTuple):
    """How far a rank has come, and what has become of its training batches."""

    generation: int
    sequence: int
    has_step: int
    step: int
    step_updates: int
    queued_batches: int
    queued_rows: int
    dropped_batches: int
    dropped_rows: int
    acknowledged_batches: int
    acknowledged_rows: int
    refused_batches: int
    refused_rows: int
    discarded_batches: int
    discarded_rows: int
    missing_batches: int
    missing_rows: int

    def stats(self) -> Stats:
        def count(queued: int, dropped: int, acknowledged: int, refused: int, discarded: int) -> Counts:
            return Counts(
                submitted=queued + dropped,
                acknowledged=acknowledged,
                dropped=dropped + discarded,
                pending=queued - acknowledged - discarded,
                refused=refused,
            )

        fates = ("queued", "dropped", "acknowledged", "refused", "discarded")
        return Stats(**{unit: count(*(getattr(self, f"{f}_{unit}") for f in fates)) for unit in ("batches", "rows")})


class Claim(NamedTuple):
    """The place that a rank has claimed. Its generation is 0 before the first."""

    generation: int
    writer_generation: int
    trains: int
    has_own_values: int
    keeps_nothing: int


class Form:
    """What the records of all batches with the same dtypes, rows and target have in common."""

    def __init__(self, ring: "Ring", dtypes: bytes, rows: int, target: Target) -> None:
        out = numbers(2 + len(dtypes))
        self.handle = library().form(ring.handle, dtypes, rows, target.name, len(target.name), target.ordinal, out)
        if not self.handle:
            raise ValueError(last_text())
        weakref.finalize(self, library().free_form, self.handle).atexit = False
        self.rows = rows
        self.size, self.row_bytes, *self.offsets = out


class Ring:
    """The shared memory that holds a rank's batches, and all else that must outlive a sender.

    Only `release` frees it: a GPU's copy may be in flight when the object is collected, and in a forked child other
    memory may have taken its address.
    """

    def __init__(self, capacity: int, schema: Schema, resume: bool) -> None:
        self.schema = schema
        self._desk = threading.Lock()
        tasks = len(schema.tasks)
        self.handle = library().open(
            capacity, (c_int64 * tasks)(*schema.widths[:tasks]), tasks, len(schema.inputs), resume
        )
        if not self.handle:
            raise RecmeterError(f"{last_text()}; lower buffer_bytes")
        library().ring(self.handle, out := numbers(4))
        self.file, self.address, self.size, self.capacity = out
        if self.file < 0:
            self.release()
            raise RecmeterError("the ring is larger than this process's limit on files (ulimit -f); lower buffer_bytes")
        self.view = memoryview((ctypes.c_char * self.size).from_address(self.address)).cast("B")
        self.names_file: int = library().open_names(self.handle) if schema.segment_inputs else -1

    @property
    def parts(self) -> Sequence["Ring"]:
        """One for each daemon."""
        return (self,)

    def progress(self) -> Progress:
        library().state(self.handle, out := numbers(len(Progress._fields)))
        return Progress(*out[:])

    def claim(self) -> Claim:
        library().claim(self.handle, out := numbers(len(Claim._fields)))
        return Claim(*out[:])

    def ask_daemon(self, reads: int, deadline: float) -> bytes:
        """Returns a snapshot as JSON, or nothing if it must be asked for through the sender."""
        if not self._desk.acquire(blocking=False):
            return b""
        try:
            size = library().ask_daemon(self.handle, reads, deadline, answer := numbers(1))
            return ctypes.string_at(answer[0], size) if size else b""
        finally:
            self._desk.release()

    def close_file(self) -> None:
        library().close_file(self.handle)

    def release(self) -> None:
        """The rank's state stays readable."""
        library().release(self.handle)
        weakref.finalize(self, library().free, self.handle).atexit = False
