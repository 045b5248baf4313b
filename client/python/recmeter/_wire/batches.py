"""Serializes a record of the ring as StreamBatchesRequest messages.

Through message objects each column would be copied three times. Here Protobuf writes the small fields, and the columns
go from the ring into the finished message in one copy.
"""

import functools
from collections.abc import Iterator, Mapping

from recmeter._layout import ITEM_BYTES, Dtype, Schema
from recmeter._ring import TRAINING, Record, Ring
from recmeter._wire.schema import Message, pb

_PART_BYTES = 4 << 20  # Small enough that copying one part overlaps sending another.
_FIELD_OVERHEAD_BYTES = 32
_BATCH_OVERHEAD_BYTES = 128


def serialize(record: Record, ring: Ring, max_message_bytes: int, segment_names: Mapping[int, str]) -> Iterator[bytes]:
    """Yields the parts of a batch, each within `max_message_bytes`. Any names go first, in parts without rows."""
    room = min(_PART_BYTES, max_message_bytes - _BATCH_OVERHEAD_BYTES - len(record.target.name))
    for names in _in_parts(segment_names, room):
        batch = _head(record, rows=0, continued=True)
        batch.segment_names.extend(names)
        yield pb.StreamBatchesRequest(batch=batch).SerializeToString()
    room -= _FIELD_OVERHEAD_BYTES * len(record.dtypes) + sum(len(name.encode()) for name in ring.schema.input_columns)
    offsets, row_bytes, _ = record.layout
    part_rows = max(room // sum(row_bytes), 1)
    for first in range(0, max(record.rows, 1), part_rows):
        rows = min(part_rows, record.rows - first)
        pieces: list[bytes | memoryview] = [_head(record, rows, first + rows < record.rows).SerializeToString()]
        for framing, column in _framing(ring.schema, record.dtypes, rows):
            start = record.offset + offsets[column] + first * row_bytes[column]
            pieces += (framing, ring.memory.view[start : start + rows * row_bytes[column]])
        yield b"".join([_field(pb.StreamBatchesRequest, "batch", sum(map(len, pieces))), *pieces])


def _head(record: Record, rows: int, continued: bool) -> Message:
    batch = pb.Batch(sequence=record.sequence, rows=rows, continued=continued, step_updates=record.step_updates)
    if record.target == TRAINING:
        batch.step = record.step
    else:
        batch.evaluation.name = record.target.name.decode()
        batch.evaluation.ordinal = record.target.ordinal
    return batch


def _in_parts(segment_names: Mapping[int, str], room: int) -> list[list[Message]]:
    parts: list[list[Message]] = []
    left = 0
    for value, name in segment_names.items():
        size = _FIELD_OVERHEAD_BYTES + len(name.encode())
        if size > left:
            parts.append([])
            left = room
        parts[-1].append(pb.SegmentName(value=value, name=name))
        left -= size
    return parts


@functools.lru_cache(maxsize=64)
def _framing(schema: Schema, dtypes: bytes, rows: int) -> list[tuple[bytes, int]]:
    """Lists the columns in the order of the wire, each with the bytes that come before its data."""

    def data_bytes(column: int) -> int:
        return ITEM_BYTES[dtypes[column]] * schema.widths[column] * rows

    def before_data(parent: Message, name: str, column: int) -> bytes:
        head: bytes = pb.Column(dtype=dtypes[column]).SerializeToString() + _field(
            pb.Column, "data", data_bytes(column)
        )
        return _field(parent, name, len(head) + data_bytes(column)) + head

    tasks = len(schema.tasks)
    framing = []
    for task in range(tasks):
        columns = [
            (before_data(pb.TaskColumns, name, column), column)
            for name, column in (("predictions", task), ("labels", tasks + task), ("weights", 2 * tasks + task))
            if dtypes[column] != Dtype.ABSENT
        ]
        size = sum(len(head) + data_bytes(column) for head, column in columns)
        framing += [(_field(pb.Batch, "tasks", size) + columns[0][0], task), *columns[1:]]
    if dtypes[schema.key_column] != Dtype.ABSENT:
        framing.append((before_data(pb.Batch, "grouping_keys", schema.key_column), schema.key_column))
    for name, column in schema.input_columns.items():
        head = pb.NamedColumn(name=name).SerializeToString() + before_data(pb.NamedColumn, "column", column)
        framing.append((_field(pb.Batch, "inputs", len(head) + data_bytes(column)) + head, column))
    return framing


def _field(parent: Message, name: str, size: int) -> bytes:
    """Returns the tag and the length that begin a length-delimited field."""
    return _varint(parent.DESCRIPTOR.fields_by_name[name].number << 3 | 2) + _varint(size)


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])
