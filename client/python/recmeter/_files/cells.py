"""What an Arrow column's values mean. Text means what it does in client/files/cells.cc."""

import functools
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recmeter._files.layout import SPACES
from recmeter._files.rows import Numbers
from recmeter._text import quoted

MISSING_WORDS = ("na", "nan", "n/a", "#n/a", "<na>", "null", "none", "\\n")

_WORDS = (
    dict.fromkeys(("true", "yes", "t"), "1")
    | dict.fromkeys(("false", "no", "f"), "0")
    | dict.fromkeys(("", *MISSING_WORDS), "nan")
)
_INTEGER = re.compile(r"(-?(?:0|[1-9][0-9]{0,19}))([.,]0)?")
_SCIENTIFIC = re.compile(r"(?=.*[.,+])[-+]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)[eE][-+]?[0-9]+")
_MASK = (1 << 64) - 1


class CellError(ValueError):
    """A value that cannot be read. `row` counts from 0 within its array."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


def holds_numbers(kind: Any) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return _is_plain_number(kind) or pa.types.is_decimal(kind) or kind in ("string", "large_string", "string_view")


def to_numbers(array: Any, advice: str = "store the column as floats") -> Numbers:
    """The nearest float64 of each value, or float32 if that loses nothing, and NaN for null."""
    array = _decoded(array)
    if not _is_plain_number(array.type):
        return _parse_numbers(array.cast(pa.large_string()), advice)
    narrow = pa.types.is_null(array.type) or array.type.bit_width <= 16 or pa.types.is_float32(array.type)
    if not pa.types.is_floating(array.type):
        array = array.cast(pa.float64(), safe=False)
    values = array.to_numpy(zero_copy_only=False)
    return np.array(values, dtype=np.float32) if narrow else np.array(values, dtype=np.float64)


def to_labels(array: Any) -> Numbers:
    return to_numbers(array, "if the labels are text, name the positive one with --positive-label LABEL")


def to_texts(array: Any) -> tuple[list[str], NDArray[np.int32]]:
    """The distinct texts, of which a null is the empty one, and which of them each row has."""
    encoded = pc.utf8_trim(_decoded(array).cast(pa.large_string()), SPACES).fill_null("").dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def to_keys(array: Any) -> tuple[NDArray[np.uint64], NDArray[np.bool_], list[str]]:
    """The keys, which of the rows have none, and each key such as "NA" that was taken for a name."""
    array = _decoded(array)
    if pa.types.is_integer(array.type):
        return array.fill_null(0).to_numpy().astype(np.uint64), array.is_null().to_numpy(zero_copy_only=False), []
    if pa.types.is_floating(array.type):
        return (*_float_keys(array.to_numpy(zero_copy_only=False)), [])
    texts = [_key_text(value) for value in array.to_pylist()]
    keys = []
    for row, text in enumerate(texts):
        if (key := parse_key(text)) is None:
            raise _rounded(row, text)
        keys.append(key)
    doubtful = [text for text in texts if len(text) <= 4 and text.lower() in MISSING_WORDS]
    return np.array(keys, dtype=np.uint64), np.array([not text for text in texts], dtype=np.bool_), doubtful


@functools.lru_cache(maxsize=1 << 16)
def parse_key(text: str) -> int | None:
    """All 64 bits of an integer, or else the text's FNV-1a hash. None for a number that has lost digits."""
    if (integer := _INTEGER.fullmatch(text)) and -(1 << 63) <= (value := int(integer[1])) <= _MASK:
        return None if integer[2] and abs(value) >= 1 << 53 else value & _MASK
    if _SCIENTIFIC.fullmatch(text):
        return None
    key = 0xCBF29CE484222325
    for byte in text.encode(errors="surrogateescape"):
        key = (key ^ byte) * 0x100000001B3 & _MASK
    return key


def _is_plain_number(kind: Any) -> bool:
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_null)
    return any(test(kind) for test in tests)


def _decoded(array: Any) -> Any:
    return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array


def _parse_numbers(texts: Any, advice: str) -> Numbers:
    texts = pc.utf8_trim(texts, SPACES)
    words = pc.index_in(pc.ascii_lower(texts), pa.array(list(_WORDS), texts.type))
    texts = pc.coalesce(pa.array(list(_WORDS.values()), texts.type).take(words), texts)
    try:
        return to_numbers(texts.cast(pa.float64()))
    except pa.ArrowInvalid:
        for row, text in enumerate(texts):
            try:
                text.cast(pa.float64())
            except pa.ArrowInvalid:
                raise CellError(row, f"{quoted(text.as_py())} is not a number; {advice}") from None
        raise


def _key_text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")  # Not trimmed: a space may be part of a binary id.
    return "" if value is None else str(value).strip(SPACES)


def _float_keys(values: NDArray[Any]) -> tuple[NDArray[np.uint64], NDArray[np.bool_]]:
    """pandas turns a column of integers into floats once it has a gap."""
    missing = np.isnan(values)
    values = np.where(missing, values.dtype.type(0), values)
    if (rounded := np.abs(values) >= 2.0 ** (np.finfo(values.dtype).nmant + 1)).any():
        raise _rounded(int(rounded.argmax()), str(values[rounded.argmax()]))
    keys = values.astype(np.int64).view(np.uint64)
    for row in np.flatnonzero(values != np.trunc(values)):
        if (key := parse_key(str(values[row]))) is None:
            raise _rounded(int(row), str(values[row]))
        keys[row] = key
    return keys, missing


def _rounded(row: int, text: str) -> CellError:
    advice = "export the column as integers or text"
    return CellError(row, f"{quoted(text)} is a key that was rounded to a float, which merges groups; {advice}")
