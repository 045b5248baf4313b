"""Where a batch's columns lie within its record in the ring.

The columns are every task's predictions, then labels, then weights, then the grouping keys, then the named inputs.
Columns of one argument and dtype adjoin, so a [tasks, rows] array takes one copy.
"""

import enum
from typing import NamedTuple

from recmeter._config import RunConfig
from recmeter._selections import inputs_of

ALIGNMENT = 64


class Dtype(enum.IntEnum):
    """The protocol's element types, with its numbers."""

    ABSENT = 0
    FLOAT32 = 1
    FLOAT16 = 2
    BFLOAT16 = 3
    FLOAT64 = 4
    UINT8 = 5
    INT32 = 6
    INT64 = 7


ITEM_BYTES: dict[int, int] = {
    Dtype.ABSENT: 0,
    Dtype.FLOAT32: 4,
    Dtype.FLOAT16: 2,
    Dtype.BFLOAT16: 2,
    Dtype.FLOAT64: 8,
    Dtype.UINT8: 1,
    Dtype.INT32: 4,
    Dtype.INT64: 8,
}


class Schema:
    """The columns of a run's batches. It is compared and hashed by identity, which costs `update` the least."""

    def __init__(self, config: RunConfig) -> None:
        self.tasks = tuple(task.name for task in config.tasks)
        self.inputs = inputs_of((text for task in config.tasks for text in task.metrics or ()), config.segment_by)
        self.key_column = 3 * len(self.tasks)
        self.input_columns = {info.name: self.key_column + 1 + index for index, info in enumerate(self.inputs)}
        scores = [task.classes or 1 if task.kind == "multiclass" else 1 for task in config.tasks]
        self.widths = (*scores, *[1] * (2 * len(self.tasks) + 1 + len(self.inputs)))
        """How many values each column has per row."""
        self.has_classes = max(scores) > 1
        self.positive_texts = {
            len(self.tasks) + index: task.positive_label
            for index, task in enumerate(config.tasks)
            if isinstance(task.positive_label, str)
        }
        """By column of labels. The daemon sees only whether a label is that text."""


class RecordLayout(NamedTuple):
    offsets: tuple[int, ...]
    """Of each column, from the start of the record."""
    row_bytes: tuple[int, ...]
    """Of each column."""
    size: int


def plan(schema: Schema, dtypes: bytes, rows: int, header_bytes: int) -> RecordLayout:
    """Places columns of the given `Dtype`s after a header."""
    tasks = len(schema.tasks)
    row_bytes = tuple(ITEM_BYTES[dtype] * width for dtype, width in zip(dtypes, schema.widths, strict=True))
    offsets = []
    end = header_bytes
    for column, dtype in enumerate(dtypes):
        if column % tasks == 0 or dtype != dtypes[column - 1]:
            end += -end % ALIGNMENT
        offsets.append(end)
        end += row_bytes[column] * rows
    return RecordLayout(tuple(offsets), row_bytes, end + -end % ALIGNMENT)
