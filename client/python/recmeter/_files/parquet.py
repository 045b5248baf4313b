"""Reads a Parquet file a batch at a time."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recmeter._files import cells
from recmeter._files.labels import LabelReader
from recmeter._files.layout import ColumnChoices, normal_name, parse_layout
from recmeter._files.rows import Rows, TaskRows
from recmeter._text import counted, listed, quoted

_BUFFER_BYTES = 1 << 20  # Without a buffer, Arrow reads each column of a row group whole.

_Converted = TypeVar("_Converted")


class ParquetReader:
    """A fault in the file is a ValueError that names the file, the row and the cause."""

    def __init__(self, path: str, choices: ColumnChoices) -> None:
        self._path = path
        self._read_rows = self._keyless_rows = self._doubtful_key_rows = 0
        self._doubtful_key = ""
        with self._errors():
            self._file = _open(path)
            schema = _flattened(self._file.schema_arrow.empty_table()).schema
            self._columns: list[str] = schema.names
            self.layout = parse_layout(self._columns, choices)
            _check_types(schema, self.layout.used(), self.layout.key)
        self._labels = {t.name: LabelReader(t.name, t.positive_label) for t in self.layout.tasks if t.positive_label}
        self.total_rows: int = self._file.metadata.num_rows

    def batches(self, batch_rows: int) -> Iterator[Rows]:
        """A null becomes NaN, and so do the predictions of a row without a key, which makes such rows invalid."""
        names = [self._columns[column] for column in self.layout.used()]
        with self._errors():
            for group in range(self._file.num_row_groups):
                for batch in self._file.iter_batches(batch_rows, row_groups=[group], columns=names):
                    if batch.num_rows:
                        yield self._convert(_flattened(pa.Table.from_batches([batch])))
                        self._read_rows += batch.num_rows

    def notes(self) -> list[str]:
        """What the user should know about the parts of the file that were passed over so far."""
        notes = []
        used = self.layout.used()
        if unused := [name for column, name in enumerate(self._columns) if column not in used]:
            notes.append(f"columns not used: {listed(unused)}")
        if self._keyless_rows:
            rows = counted(self._keyless_rows, "row")
            notes.append(f"counted {rows} with an empty grouping key as invalid (NaN) predictions")
        notes += [note for labels in self._labels.values() for note in labels.notes()]
        if self._doubtful_key_rows:
            key, rows = quoted(self._doubtful_key), counted(self._doubtful_key_rows, "row")
            notes.append(f"took a key such as {key} for a group's name in {rows}; leave a missing key null")
        return [f"{self._path}: {note}" for note in notes]

    def close(self) -> None:
        self._file.close(force=True)

    def _convert(self, table: Any) -> Rows:
        def read(column: int, convert: Callable[[Any], _Converted]) -> _Converted:
            name = self._columns[column]
            try:
                return convert(table.column(name).chunk(0))
            except cells.CellError as error:
                raise ValueError(f"row {self._read_rows + error.row + 1}: column {quoted(name)}: {error}") from None

        tasks = {
            normal_name(task.name): TaskRows(
                read(task.prediction, cells.to_numbers),
                read(task.label, self._labels[task.name].read if task.positive_label else cells.to_labels),
                None if task.weight is None else read(task.weight, cells.to_numbers),
            )
            for task in self.layout.tasks
        }
        if self._read_rows + table.num_rows == self.total_rows:
            for labels in self._labels.values():
                labels.check_occurred()
        if self.layout.key is None:
            return Rows(table.num_rows, tasks, None)
        keys, missing, doubtful = read(self.layout.key, cells.to_keys)
        self._keyless_rows += int(missing.sum())
        self._doubtful_key_rows += len(doubtful)
        self._doubtful_key = self._doubtful_key or next(iter(doubtful), "")
        for rows in tasks.values():
            rows.predictions[missing] = np.nan
        return Rows(table.num_rows, tasks, keys)

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            place = f" past row {self._read_rows}" if self._read_rows else ""
            raise ValueError(f"{self._path}: cannot read it as Parquet{place}: {str(error).strip()}") from None
        except ValueError as error:
            raise ValueError(f"{self._path}: {error}") from None


def _open(path: str) -> Any:
    if os.path.isdir(path):
        raise ValueError("it is a folder; send its Parquet files one at a time")
    if path == "-" or (os.path.exists(path) and not os.path.isfile(path)):
        raise ValueError("Parquet cannot be read from a pipe, since its index is at the end; save it to a file")
    try:
        with open(path, "rb") as file:
            start = file.read(4)
    except OSError as error:
        raise ValueError(f"cannot open it: {error.strerror}") from None
    if start not in (b"PAR1", b"PARE"):
        raise ValueError("it is not a Parquet file; `recmeter send` reads CSV, TSV and JSON Lines")
    # An open file, since Arrow would take some paths for addresses.
    source = pa.OSFile(os.fsencode(path))
    return pq.ParquetFile(source, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True)


def _flattened(table: Any) -> Any:
    """The fields of structs become columns such as "click.label"."""
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table


def _check_types(schema: Any, used: set[int], key: int | None) -> None:
    for column in sorted(used):
        field = schema.field(column)
        if pa.types.is_nested(field.type) or not (column == key or cells.holds_numbers(field.type)):
            wanted = "one key" if column == key else "one number"
            raise ValueError(f"column {quoted(field.name)} holds {field.type}; it needs {wanted} in each row")
