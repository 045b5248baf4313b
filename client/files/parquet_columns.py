"""Hands the columns of Parquet files to parquet_table.cc, which embeds this script and has all the rules.

Standard input is a socket for frames: a tag, a 64-bit length, and that many bytes. For each file:

    <-  p  its path
    ->  c  the name of a column, or l that of an element of the last list; repeated
    ->  e  its number of rows
    <-  u  a letter for each column: n to read it as numbers, t as text, - not at all
    ->  for each batch, and each column that is read, one of
        d  float64 values, with NaN for null; f if they were float32
        o  int64 offsets, and then t with text or b with bytes
    ->  e

"!" has the message of an error, and may come in place of any frame.
"""

from __future__ import annotations

import os
import signal
import struct
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

HEAD = struct.Struct("=cQ")
MOST_BATCH_ROWS = 1 << 16
MOST_BATCH_CELLS = 1 << 22
BUFFER_BYTES = 1 << 20  # Without a buffer, Arrow reads each column of a row group whole.

requests, answers = os.fdopen(0, "rb"), os.fdopen(os.dup(0), "wb")


def receive() -> bytes:
    answers.flush()
    head = requests.read(HEAD.size)
    return requests.read(HEAD.unpack(head)[1]) if head else sys.exit()


def send(tag: bytes, data: Any) -> None:
    answers.write(HEAD.pack(tag, len(data)))
    answers.write(data)


def fail(message: str) -> NoReturn:
    send(b"!", message.encode(errors="replace"))
    answers.flush()
    sys.exit()


for number in (signal.SIGINT, signal.SIGPIPE):
    signal.signal(number, signal.SIG_DFL)  # The parent does the talking.
try:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq
except ImportError as error:
    receive()
    fail(
        f"reading Parquet needs the package pyarrow ({error}); install it with `{sys.executable} -m pip install "
        'pyarrow` or with recmeter\'s extra "parquet", or set RECMETER_PYTHON to a Python that has it'
    )


class Column(NamedTuple):
    path: tuple[str, ...]  # More than one name for the field of a struct.
    element: int | None = None
    length: int = 0  # Of the lists that have the element.

    @property
    def stored_name(self) -> str:
        return ".".join(self.path)


def batches(file: Any, columns: list[Column], rows: int) -> Iterator[Any]:
    names = list(dict.fromkeys(column.stored_name for column in columns))
    for group in range(file.num_row_groups):  # Arrow cannot join some nested columns across them.
        yield from filter(len, file.iter_batches(rows, row_groups=[group], columns=names))


def stored_values(batch: Any, column: Column) -> Any:
    array = batch.column(column.path[0])
    for name in column.path[1:]:
        array = pc.struct_field(array, [name])
    return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array


def is_list_of_floats(kind: Any) -> bool:
    return bool(pa.types.is_nested(kind) and pa.types.is_floating(getattr(kind, "value_type", pa.null())))


def find_columns(file: Any, fields: Any, parent: tuple[str, ...] = ()) -> Iterator[Column]:
    """A list of floats is followed by its elements, as many as its first row with any has."""
    for field in fields:
        column = Column((*parent, field.name))
        if pa.types.is_struct(field.type):
            yield from find_columns(file, field.type, column.path)
            continue
        yield column
        if is_list_of_floats(field.type):
            lengths = (pc.list_value_length(stored_values(batch, column)) for batch in batches(file, [column], 64))
            length = next((length for some in lengths for length in some.to_pylist() if length), 0)
            yield from (Column(column.path, element, length) for element in range(length))


def values(batch: Any, column: Column, first_row: int) -> Any:
    array = stored_values(batch, column)
    if column.element is None:
        if pa.types.is_nested(array.type):
            name = column.stored_name
            advice = f". For the scores of classes, add --kind multiclass and --classes COUNT, or name one as {name}_1"
            advice += ". For --kind retrieval, explode the lists to a row for each candidate"
            problem = f'column "{name}" holds {array.type}; it needs one value in each row'
            fail(problem + advice if is_list_of_floats(array.type) else problem)
        return array
    lengths = pc.list_value_length(array)
    if {bound.as_py() for bound in pc.min_max(lengths).values()} - {column.length, None}:
        row = pc.index(pc.not_equal(lengths, column.length), True).as_py()
        fail(
            f'row {first_row + row}: column "{column.stored_name}": its list has a length of {lengths[row]}, and '
            f"others of {column.length}; give every row a score for each class"
        )
    return pc.list_element(array, column.element)


def send_values(array: Any, as_text: bool) -> None:
    kind, types = array.type, pa.types
    if types.is_floating(kind) or (not as_text and (types.is_integer(kind) or types.is_boolean(kind))):
        array = array.cast(pa.float64(), safe=False)
        array = array.fill_null(float("nan")) if array.null_count else array
        send(b"f" if types.is_float32(kind) else b"d", array.buffers()[1].slice(8 * array.offset, 8 * len(array)))
        return
    binary = "binary" in str(kind)
    if not (binary or "string" in str(kind) or types.is_integer(kind) or types.is_decimal(kind)):
        array = pa.array([None if value is None else str(value) for value in array.to_pylist()], pa.string())
    array = array.cast(pa.large_binary() if binary else pa.large_string())
    array = array.fill_null("") if array.null_count else array
    _, offsets, text = array.buffers()
    send(b"o", offsets.slice(8 * array.offset, 8 * (len(array) + 1)))
    send(b"b" if binary else b"t", text or b"")


def send_file(path: bytes) -> None:
    # An open file, since Arrow would take some paths for addresses.
    with pa.OSFile(path) as source:
        file = pq.ParquetFile(source, buffer_size=BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True)
        columns = list(find_columns(file, file.schema_arrow))
        for column in columns:
            tag, suffix = (b"c", "") if column.element is None else (b"l", f"_{column.element}")
            send(tag, (column.stored_name + suffix).encode())
        send(b"e", str(file.metadata.num_rows).encode())
        uses = [(columns[index], use) for index, use in enumerate(receive().decode()) if use != "-"]
        row, batch_rows = 1, min(MOST_BATCH_ROWS, MOST_BATCH_CELLS // max(len(uses), 1))
        for batch in batches(file, [column for column, _ in uses], batch_rows):
            for column, use in uses:
                send_values(values(batch, column, row), as_text=use == "t")
            row += len(batch)
    send(b"e", b"")


try:
    while True:
        send_file(receive())
except (OSError, ValueError, KeyError, pa.ArrowException) as error:
    fail(f"cannot read it as Parquet: {str(error).strip()}")
