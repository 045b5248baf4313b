"""A rank whose tasks are spread over several daemons has a ring for each, so that one that is down fills only its own.

The core places the tasks, and the sender merges the answers. Here each update is divided among the rings.
"""

import copy
import ctypes
import dataclasses
import itertools
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from recmeter._config import OnFull, RunConfig
from recmeter._core import REFUSED, Progress, Ring, Target, library
from recmeter._errors import Reporter
from recmeter._inputs import Arguments, Batch, Block
from recmeter._schema import Schema
from recmeter._writer import Writer

if TYPE_CHECKING:
    from recmeter._direct import Launch


def place_tasks(server: str | None, together: Sequence[str]) -> list[int]:
    """Returns each task's part. Tasks with the same text in `together`, unless that is empty, share one."""
    texts = (ctypes.c_char_p * len(together))(*map(str.encode, together))
    library().place_tasks((server or "").encode(), texts, len(texts), parts := (ctypes.c_uint32 * len(texts))())
    return list(parts)


class Part:
    """The tasks of one daemon, and where their columns are among the whole run's."""

    def __init__(self, config: RunConfig, whole: Schema, tasks: list[int]) -> None:
        self.schema = Schema(dataclasses.replace(config, tasks=tuple(config.tasks[task] for task in tasks)))
        self._tasks = tasks
        self._count = count = len(whole.tasks)
        self._columns = [role * count + task for role in range(3) for task in tasks]
        self._columns += range(whole.key_column, len(whole.widths) - len(whole.inputs))
        self._columns += [whole.input_columns[name] for name in self.schema.input_columns]
        self._places = {column: place for place, column in enumerate(self._columns)}
        runs = [list(run) for _, run in itertools.groupby(enumerate(tasks), lambda pair: pair[1] - pair[0])]
        self._spans = [slice(run[0][1], run[-1][1] + 1) for run in runs]

    def of_batch(self, batch: Batch) -> Batch:
        own = copy.copy(batch)
        own.dtypes = bytes(map(batch.dtypes.__getitem__, self._columns))
        own.blocks = [piece for block in batch.blocks for piece in self._of_block(block)]
        return own

    def of_arguments(self, arguments: Arguments) -> Any:
        """Each of the first three is None, a dict by task or a table with a row for each task."""
        *by_task, keys, inputs, ids = arguments
        inputs = inputs and {name: inputs[name] for name in self.schema.input_columns}
        return (*map(self._of_columns, by_task), keys, inputs or None, ids)

    def _of_block(self, block: Block) -> Iterator[Block]:
        first, is_stack = block.arrays[0], len(block.arrays) > 1
        if is_stack or (block.row_axis == 1 and len(first) == self._count):
            for span in self._spans:
                arrays = block.arrays[span] if is_stack else [first[span]]
                yield block._replace(column=self._places[block.column + span.start], arrays=arrays)
        elif block.column in self._places:
            yield block._replace(column=self._places[block.column])

    def _of_columns(self, value: Any) -> Any:
        if value is None:
            return None
        if isinstance(value, dict):
            return {name: value[name] for name in self.schema.tasks if name in value}
        if len(self._spans) == 1:
            return value[self._spans[0]]
        return {name: value[task] for name, task in zip(self.schema.tasks, self._tasks, strict=True)}


class SpreadRing(Ring):
    """The parts' rings as one. What the core is told of the rank's start through its `handle` holds for them all."""

    def __init__(self, capacity: int, config: RunConfig, placement: list[int], resume: bool) -> None:
        self.schema = Schema(config)
        self.layouts: list[Part] = []
        self._parts: list[Ring] = []
        try:
            for part in range(max(placement) + 1):
                tasks = [task for task, place in enumerate(placement) if place == part]
                self.layouts.append(Part(config, self.schema, tasks))
                self._parts.append(Ring(-(-capacity * len(tasks) // len(placement)), self.layouts[-1].schema, resume))
        except BaseException:
            self.close_file()
            self.release()
            raise
        self.handle = self._parts[0].handle
        for ring in self._parts[1:]:
            library().add_part(self.handle, ring.handle)

    @property
    def parts(self) -> Sequence[Ring]:
        return self._parts

    def progress(self) -> Progress:
        """That of the part whose daemon has taken least."""
        return min((ring.progress() for ring in self._parts), key=lambda one: one.acknowledged_rows - one.refused_rows)

    def ask_daemon(self, reads: int, deadline: float) -> bytes:
        return b""

    def close_file(self) -> None:
        for ring in self._parts:
            ring.close_file()

    def release(self) -> None:
        for ring in self._parts:
            ring.release()


class SpreadWriter(Writer):
    """Its lock keeps the updates of several threads in the same order in every ring."""

    def __init__(self, ring: SpreadRing, block_timeout: float, reporter: Reporter) -> None:
        super().__init__(ring, block_timeout, reporter)
        self._layouts = ring.layouts
        self._writers = [Writer(part, block_timeout, reporter) for part in ring.parts]
        self._names = frozenset(ring.schema.tasks)

    def close(self) -> None:
        self.closed = True
        for writer in self._writers:
            writer.close()

    def free_ring(self) -> None:
        for writer in self._writers:
            writer.free_ring()

    def _submit_by_copying(self, arguments: Arguments, step: int, target: Target, on_full: OnFull) -> int:
        launches = None if target in self.unchecked else self._prepare(arguments, target)
        if launches is None:
            batch = self._check(arguments, target)
            rows = batch.rows
            pieces = [
                w._cut(part.of_batch(batch), target) for part, w in zip(self._layouts, self._writers, strict=True)
            ]
        else:
            self._tensors().refuse_stream_capture()
            rows = launches[0].form.rows
        self._begin(target)
        with self._lock:
            try:
                for index, writer in enumerate(self._writers):
                    if launches is None:
                        step = writer._queue_pieces(pieces[index], step, target, on_full)
                    elif (
                        outcome := writer._queue(launches[index].form, launches[index], step, target, on_full)
                    ) != REFUSED:
                        step = outcome
                    else:
                        own = writer._cut(self._layouts[index].of_batch(self._check(arguments, target)), target)
                        step = writer._queue_pieces(own, step, target, on_full)
            except BaseException:  # Such as Ctrl-C. No part may lack the batch unnoticed.
                library().drop_what_parts_lack(self._ring.handle)
                raise
        return rows

    def _prepare(self, arguments: Arguments, target: Target) -> "list[Launch] | None":
        """Returns a launch for each part if all can go the short way. It leaves finding fault to `Batch`."""
        copiers = [writer._copier.direct for writer in self._writers if writer._copier and writer._copier.direct]
        *by_task, _, inputs, _ = arguments
        named: object = inputs.keys() if isinstance(inputs, dict) else set() if inputs is None else None
        if len(copiers) < len(self._writers) or named != self._ring.schema.input_columns.keys():
            return None
        if not all(map(self._can_divide, by_task)):
            return None
        launches = []
        for part, copier, ring in zip(self._layouts, copiers, self._ring.parts, strict=True):
            try:
                launch = copier.prepare(part.of_arguments(arguments), target)
            except (TypeError, ValueError, RuntimeError):
                return None
            if launch is None or launch.form.size > ring.capacity:
                return None
            launches.append(launch)
        return launches if len({launch.form.rows for launch in launches}) == 1 else None

    def _can_divide(self, value: Any) -> bool:
        if type(value) is sys.modules["torch"].Tensor:
            return bool(value.ndim == 2 and len(value) == len(self._names))
        return value is None or (type(value) is dict and self._names.issuperset(value))
