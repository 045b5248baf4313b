"""Text in a column of integers: keys, ids, sessions and segments. The core hashes it, as it does a file's cells."""

import ctypes
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from recmeter._core import Ring, last_text, library


class Texts(NamedTuple):
    """Some texts, as the core takes them."""

    joined: bytes
    ends: Any
    count_: int

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Texts":
        encoded = list(map(str.encode, texts))
        ends = np.fromiter(map(len, encoded), np.int64, len(encoded)).cumsum()
        return cls(b"".join(encoded), ends.ctypes, len(encoded))


def hash_texts(what: str, array: Any, may_be_missing: bool) -> tuple[Any, Texts]:
    """Returns the keys of an array of objects, and its distinct texts."""
    cells = array.ravel().tolist()
    distinct = dict.fromkeys(cells)
    try:
        is_plain = set(map(type, distinct)) == {str}
        texts = Texts.of(distinct if is_plain else ("" if cell is None else str(cell) for cell in distinct))
    except UnicodeEncodeError as error:
        raise ValueError(f"{what} has {error.object!r}, which is not valid Unicode") from None
    if None in distinct and not may_be_missing:
        raise ValueError(f"{what} has a text that is missing or empty; give every row one")
    keys = np.empty(len(distinct), np.int64)
    if not library().hash_texts(*texts, keys.ctypes):
        raise ValueError(f"{what}: {last_text()}")
    if len(distinct) < len(cells):
        key_of = dict(zip(distinct, keys.tolist(), strict=True))
        keys = np.fromiter(map(key_of.__getitem__, cells), np.int64, len(cells))
    return keys.reshape(array.shape), texts


def name_segments(ring: Ring, input_name: str, texts: Texts, values: Iterable[int] | None = None) -> None:
    """Gives the names to those values or, without any, to their own keys."""
    numbers = None if values is None else (ctypes.c_int64 * texts.count_)(*values)
    for part in ring.parts:
        if input_name in part.schema.segment_inputs.values():
            library().name_segments(part.handle, name := input_name.encode(), len(name), *texts, numbers)
