"""Checks the arguments of `update` and describes them as columns. Plain numbers are neither read nor copied."""

import copy
import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from recmeter import _arrays
from recmeter._errors import warn
from recmeter._schema import Dtype, Schema
from recmeter._text_keys import Texts, hash_texts

Array: TypeAlias = Any
"""A PyTorch tensor, a NumPy array, a DLPack object, a pandas, Polars or Arrow column, or a list."""
Columns: TypeAlias = Array | Mapping[str, Array]
Arguments: TypeAlias = tuple[Columns, Columns, Columns | None, Array | None, Mapping[str, Array] | None, Array | None]
"""Predictions, labels, weights, grouping keys, named inputs and example ids."""

_DTYPE_BITS = 3  # See proto/ring/record.h.

# For each NumPy or PyTorch dtype: the dtype on the wire, and the one in which to write it there.
_INTEGERS = {
    "bool": (Dtype.UINT8, "bool"),
    "uint8": (Dtype.UINT8, "uint8"),
    "int8": (Dtype.INT32, "int32"),
    "int16": (Dtype.INT32, "int32"),
    "uint16": (Dtype.INT32, "int32"),
    "int32": (Dtype.INT32, "int32"),
    "uint32": (Dtype.INT64, "int64"),
    "int64": (Dtype.INT64, "int64"),
}
_KEYS = _INTEGERS | {"uint64": (Dtype.INT64, "uint64")}
_VALUES = _INTEGERS | {
    "uint64": (Dtype.FLOAT64, "float64"),
    "float16": (Dtype.FLOAT16, "float16"),
    "bfloat16": (Dtype.BFLOAT16, "bfloat16"),
    "float32": (Dtype.FLOAT32, "float32"),
    "float64": (Dtype.FLOAT64, "float64"),
}


class Block(NamedTuple):
    """Adjoining columns that take one copy."""

    column: int
    arrays: list[Any]
    """One NumPy array or tensor, or several tensors to stack."""
    stored_as: str
    row_axis: int
    """Of each of the arrays."""


class Batch:
    """The checked arguments of one call. It refers to the caller's arrays, so it must not outlive that call."""

    def __init__(
        self,
        schema: Schema,
        predictions: Columns,
        labels: Columns,
        weights: Columns | None,
        grouping_keys: Array | None,
        inputs: Mapping[str, Array] | None,
        example_ids: Array | None = None,
    ) -> None:
        self.rows = -1
        self.blocks: list[Block] = []
        self.gpu = -1
        """The CUDA device of the inputs that are on one."""
        self.segment_texts: dict[str, Texts] = {}
        """By input: the texts that were hashed."""
        self._schema = schema
        self._tasks = tasks = schema.tasks
        self._widths = schema.widths
        self._positive_texts = schema.positive_texts
        self._other_labels = schema.other_labels
        self._masks: list[tuple[int, Any]] = []
        """A task's index, and which of its rows count."""
        self._dtypes = bytearray(len(schema.widths))
        if schema.has_classes and len(set(schema.widths[: len(tasks)])) > 1 and not isinstance(predictions, Mapping):
            raise TypeError("predictions must be a dict by task, since the tasks differ in their scores per row")
        self._add_by_task("predictions", predictions, 0)
        self._add_by_task("labels", labels, len(tasks))
        if weights is not None:
            self._add_by_task("weights", weights, 2 * len(tasks))
        if grouping_keys is not None:
            self.blocks.append(self._block("grouping_keys", grouping_keys, schema.key_column, 1, is_key=True))
        if example_ids is not None:
            self.blocks.append(self._block("example_ids", example_ids, schema.id_column, 1, is_key=True))
        if inputs is not None or schema.inputs:
            self._add_named(schema, {} if inputs is None else inputs)
        if self._masks:
            self._leave_out_masked_rows()
        self.dtypes = bytes(self._dtypes)

    def piece(self, first_row: int, rows: int) -> "Batch":
        """Returns a view of that many rows, or of those that are left."""
        piece = copy.copy(self)
        piece.rows = max(min(rows, self.rows - first_row), 0)
        piece.blocks = []
        for block in self.blocks:
            index = (*[slice(None)] * block.row_axis, slice(first_row, first_row + rows))
            piece.blocks.append(block._replace(arrays=[array[index] for array in block.arrays]))
        return piece

    def _add_named(self, schema: Schema, inputs: Mapping[str, Array]) -> None:
        inputs = _arrays.split_frame(inputs, schema.input_columns)
        if not isinstance(inputs, Mapping):
            raise TypeError(f"inputs must be a dict by name, not {type(inputs).__name__}")
        if inputs.keys() != schema.input_columns.keys():
            needed = list(schema.input_columns)
            hint = '; metrics of queries need kind="retrieval"' if "session_id" in inputs.keys() - needed else ""
            raise ValueError(f"inputs has {list(inputs)}, but the run's metrics and segment_by need {needed}{hint}")
        for name, integer, _ in schema.inputs:
            self.blocks.append(self._block(f"inputs[{name!r}]", inputs[name], schema.input_columns[name], 1, integer))

    def _add_by_task(self, what: str, value: Columns, column: int) -> None:
        if len(self._tasks) > 1:
            value = _arrays.split_frame(value, self._tasks)
        if not isinstance(value, Mapping):
            if what == "labels" and self._positive_texts and len(self._tasks) > 1:
                value = self._split_by_task(what, value)
            else:
                self.blocks.append(self._block(what, value, column, len(self._tasks)))
                return
        blocks = []
        for index, task in enumerate(self._tasks):
            if task in value:
                blocks.append(self._block(f"{what}[{task!r}]", value[task], column + index, 1))
            elif what != "weights":
                raise ValueError(f"{what} lacks task {task!r}; it has {list(value)}")
        if len(blocks) != len(value):
            unknown = [key for key in value if key not in self._tasks]
            raise ValueError(f"{what} has {unknown}, but the run's tasks are {list(self._tasks)}")
        arrays = [block.arrays[0] for block in blocks]
        if len(arrays) == len(self._tasks) and _can_stack(arrays):
            blocks = [blocks[0]._replace(arrays=arrays)]
        self.blocks += blocks

    def _split_by_task(self, what: str, value: Array) -> dict[str, Array]:
        if isinstance(value, list | tuple) and len(value) == len(self._tasks):
            return dict(zip(self._tasks, value, strict=True))
        array, present = _arrays.read(what, value)
        _find_row_axis(what, tuple(array.shape), len(self._tasks))
        return dict(zip(self._tasks, array if present is None else value, strict=True))

    def _block(self, what: str, value: Array, column: int, columns: int, is_key: bool = False) -> Block:
        array, present = _arrays.read(what, value)
        if column in self._positive_texts:
            array = self._match_text(what, array, present, column)
        wire_type = _wire_type(array.dtype, is_key)
        if wire_type is None and column in self._schema.hashed_columns:
            array = self._hash_text(what, array, present, column)
            wire_type = _wire_type(array.dtype, is_key)
        if wire_type is None:
            raise TypeError(_describe_wrong_dtype(what, array, is_key))
        shape, width, code = tuple(array.shape), self._widths[column], wire_type[0]
        if column in self._schema.retrieval_columns and math.prod(shape[1:]) > 1:  # As _queries.py has made it.
            width = shape[1]
            code = bytes([code[0] | (width // 3).bit_length() << _DTYPE_BITS])
        axis = (
            _find_row_axis(what, shape, columns) if width == 1 else _find_scored_row_axis(what, shape, columns, width)
        )
        if (rows := shape[axis]) != self.rows:
            if self.rows >= 0:
                raise ValueError(f"{what} has {rows} rows, but there are {self.rows} predictions; send one per row")
            self.rows = rows
        if not isinstance(array, np.ndarray) and array.is_cuda:
            gpu = array.get_device()
            if self.gpu not in (-1, gpu):
                raise ValueError(f"{what} is on cuda:{gpu}, but another input is on cuda:{self.gpu}; use one GPU")
            self.gpu = gpu
        if present is not None:
            tasks = len(self._tasks)
            kept = present.reshape(columns, rows, width).all(-1)
            if column < 3 * tasks:
                self._masks += enumerate(kept, column % tasks)
            elif is_key:  # The tasks share it, and no integer stands for one that is missing.
                self._masks += [(task, kept[0]) for task in range(tasks)]
                array = _arrays.zero_unless(present, array, self.gpu)
            else:
                return self._block(what, _arrays.nan_unless(present, array, self.gpu), column, columns)
        self._dtypes[column : column + columns] = code * columns
        return Block(column, [array], wire_type[1], axis)

    def _hash_text(self, what: str, array: Any, present: Any, column: int) -> Any:
        """Leaves what is not text as it is. A segment that is missing is one of its own, as in a file."""
        segment = self._schema.segment_inputs.get(column)
        if isinstance(array, np.ndarray) and array.dtype.kind == "f" and np.isnan(array).all():
            array = np.full(array.shape, None)  # Without any text, a column of text has come as floats.
        if not _arrays.has_text(array):
            return array
        if present is not None:
            array = np.where(present, array, "0")
        is_session = any(info.session and info.name == segment for info in self._schema.inputs)
        keys, texts = hash_texts(what, array, may_be_missing=segment is not None and not is_session)
        if segment is not None:
            self.segment_texts[segment] = texts
        return keys

    def _match_text(self, what: str, labels: Any, present: Any, column: int) -> Any:
        """Warns once of labels that tell classes apart without the positive one, as after a typo."""
        positive = self._positive_texts[column]
        matched = _arrays.match_text(what, labels, positive)
        others = self._other_labels.get(column, set())
        if others is not None and _arrays.has_text(labels):
            others = others | set((labels if present is None else labels[present]).flat) - {None}
            occurs = (matched == 1).any()
            if len(others) > 1 and not occurs:
                warn(f"{what} has had texts such as {sorted(others)[:5]}, but not yet the positive_label {positive!r}")
            self._other_labels[column] = None if occurs or len(others) > 1 else others
        return matched

    def _leave_out_masked_rows(self) -> None:
        """Gives them no weight, and for the metrics that disregard weights no label. On a GPU it only enqueues work."""
        tasks = len(self._tasks)
        replaced = range(tasks, 3 * tasks)
        columns: dict[int, Any] = {}
        for block in self.blocks:
            if block.column in replaced:
                tables = (array.reshape(len(array) if block.row_axis else 1, self.rows) for array in block.arrays)
                columns |= enumerate((row for table in tables for row in table), block.column)
        for task, kept in self._masks:
            labels, weights = tasks + task, 2 * tasks + task
            columns[labels] = _arrays.nan_unless(kept, columns[labels], self.gpu)
            columns[weights] = _arrays.zero_unless(kept, columns.get(weights, kept), self.gpu)
        self._positive_texts = {}  # The labels are numbers by now.
        self.blocks = [block for block in self.blocks if block.column not in replaced]
        self.blocks += [self._block("a masked column", array, column, 1) for column, array in columns.items()]


@functools.cache
def _wire_type(dtype: Any, is_key: bool) -> tuple[bytes, str] | None:
    name = dtype.name if isinstance(dtype, np.dtype) else str(dtype).removeprefix("torch.")
    entry = (_KEYS if is_key else _VALUES).get(name)
    return None if entry is None else (bytes([entry[0]]), entry[1])


def _describe_wrong_dtype(what: str, array: Any, is_key: bool) -> str:
    if _arrays.has_text(array):
        if what.startswith("labels"):
            return f'{what} has text; say which text counts as 1, as in positive_label="Good"'
        return f"{what} has text; it must hold {'integers' if is_key else 'numbers'}"
    allowed = "integers, with none missing" if is_key else "float16, bfloat16, float32, float64, integers or booleans"
    return f"{what} has dtype {array.dtype}; it must hold {allowed}"


def _find_row_axis(what: str, shape: tuple[int, ...], columns: int) -> int:
    if len(shape) > 1 and shape[0] == columns and shape[2:] in ((), (1,)):
        return 1
    if columns > 1:
        hint = "; transpose it, or give a dict by task" if shape[1:] == (columns,) else ", or be a dict by task"
        raise ValueError(f"{what} has shape {list(shape)}, but with {columns} tasks it must be [{columns}, rows]{hint}")
    if shape and shape[1:] in ((), (1,)):
        return 0
    hint = ""
    if what.startswith("predictions") and len(shape) == 2:
        hint = "; of both classes' probabilities, give the column [:, 1]" if shape[1] == 2 else ""
        hint += '; several scores in a row need kind="multiclass" or kind="retrieval"'
    raise ValueError(
        f"{what} has shape {list(shape)}, but it must be [rows], [rows, 1], [1, rows] or a dict by task{hint}"
    )


def _find_scored_row_axis(what: str, shape: tuple[int, ...], columns: int, classes: int) -> int:
    if len(shape) > 1 and shape[-1] == classes and shape[:-2] in ((columns,), () if columns == 1 else None):
        return len(shape) - 2
    wanted = f"[rows, {classes}]" if columns == 1 else f"[{columns}, rows, {classes}], or be a dict by task"
    raise ValueError(f"{what} has shape {list(shape)}, but with {classes} classes it must be {wanted}")


def _can_stack(arrays: list[Any]) -> bool:
    """On a GPU, one kernel and one copy cost the trainer less than a copy per task."""
    if any(isinstance(array, np.ndarray) for array in arrays):
        return False
    return len({(array.dtype, array.shape, array.get_device()) for array in arrays}) == 1
