"""The short way into the ring, for GPU tensors that need no conversion.

A training step pushes everything else out of the processor's caches, so each function that `update` calls costs
microseconds, and each kind of CUDA call tens of them. Here all that follows from the inputs' shapes, strides and dtypes
is worked out once, and one launch copies and lands them: launching is the one path that the step keeps warm.
"""

import operator
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from recmeter._core import Form, Ring, Target, library
from recmeter._inputs import Arguments, Batch

_MAX_FORMS = 256
_ONLY_PLAIN = {Tensor}  # A subclass, such as MaskedTensor, may mean more than its memory says.
_ARRAY = struct.Struct("7q")  # GatherArray of binding/gather.h.

# The public function does the same through several layers of Python.
_current_stream: Callable[[int], int] = getattr(
    torch._C, "_cuda_getCurrentRawStream", lambda gpu: torch.cuda.current_stream(gpu).cuda_stream
)
# Each is mapped over the tensors by itself, which makes the fewest objects.
_TRAITS: tuple[Callable[[Tensor], object], ...] = (
    operator.attrgetter("shape"),
    operator.attrgetter("dtype"),
    Tensor.get_device,
    Tensor.stride,
)


class _Plan(NamedTuple):
    form: Form
    arrays: bytes
    pack_sources: Callable[..., bytes]


class Launch(NamedTuple):
    """All that the kernel needs, but for the place in the ring."""

    form: Form
    arrays: bytes
    array_count: int
    sources: bytes


class DirectCopier:
    def __init__(self, ring: Ring, gpu: int) -> None:
        """Make it once the ring is page-locked and the kernel is loaded."""
        self.gpu = gpu
        self._ring = ring
        self._gather = library().gather
        self._plans: dict[tuple[Any, ...], _Plan | None] = {}

    def prepare(self, given: Arguments, target: Target) -> Launch | None:
        """Returns None if the inputs cannot go this way. Raises what `Batch` raises."""
        key: list[Any] = [target]
        tensors: list[Any] = []
        for value in given:
            if type(value) is dict:
                key.append(tuple(value))
                tensors += value.values()
            else:
                key.append(value is None)
                if value is not None:
                    tensors.append(value)
        if set(map(type, tensors)) != _ONLY_PLAIN:
            return None
        try:
            sources = list(map(Tensor.data_ptr, tensors))
            for trait in _TRAITS:
                key += map(trait, tensors)
        except RuntimeError:  # A sparse tensor has no address, and a nested one no shape. `Batch` says so.
            return None
        if 0 in sources or any(map(Tensor.is_neg, tensors)):
            return None
        try:
            plan = self._plans[tuple(key)]
        except KeyError:
            if len(self._plans) >= _MAX_FORMS:
                self._plans.clear()
            plan = self._plans[tuple(key)] = self._describe(given, target)
        return plan and Launch(plan.form, plan.arrays, len(sources), plan.pack_sources(*sources))

    def enqueue(self, launch: Launch, step: int) -> int:
        """Copies and publishes the batch on the caller's current stream. Returns its step, FULL or REFUSED."""
        form, arrays, count, sources = launch
        stream = _current_stream(self.gpu)
        return self._gather(self._ring.handle, form.handle, arrays, count, sources, stream, step)  # type: ignore[no-any-return]

    def _describe(self, given: Arguments, target: Target) -> _Plan | None:
        schema = self._ring.schema
        batch = Batch(schema, *given)
        converted = any(block.arrays[0].dtype is not getattr(torch, block.stored_as) for block in batch.blocks)
        *by_position, named, ids = given
        places = {task: index for index, task in enumerate(schema.tasks)}
        tensors: dict[int, Any] = {}  # By first column, in the order in which `prepare` lists the sources.
        for index, value in enumerate(by_position):
            first = index * len(schema.tasks)
            if isinstance(value, dict):
                tensors |= {first + places[task]: tensor for task, tensor in value.items()}
            elif value is not None:
                tensors[first] = value
        tensors |= {schema.input_columns[name]: tensor for name, tensor in (named or {}).items()}
        if ids is not None:
            tensors[schema.id_column] = ids
        if converted or batch.rows == 0 or batch.gpu != self.gpu or not all(one.is_cuda for one in tensors.values()):
            return None
        if any(schema.widths[column] > 1 and tensor.ndim > 2 for column, tensor in tensors.items()):
            return None  # The kernel knows two strides.
        form = Form(self._ring, batch.dtypes, batch.rows, target)
        arrays = b"".join(
            _geometry(tensor, form.offsets[column], batch.rows, schema.widths[column])
            for column, tensor in tensors.items()
        )
        return _Plan(form, arrays, struct.Struct(f"{len(tensors)}Q").pack)


def _geometry(tensor: Tensor, target: int, rows: int, width: int) -> bytes:
    """The kernel copies the scores of a multiclass task, [rows, classes], as it does [tasks, rows]."""
    size = tensor.element_size()
    inner = width if width > 1 else rows
    is_table = tensor.ndim > 1 and tensor.shape[1] == inner
    outer_stride, inner_stride = tensor.stride()[:2] if is_table else (0, tensor.stride(0))
    return _ARRAY.pack(0, target, tensor.numel(), inner, outer_stride * size, inner_stride * size, size)
