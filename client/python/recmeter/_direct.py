"""The short way into the ring, for GPU tensors that need no conversion.

A training step pushes everything else out of the processor's caches, so each function that `update` calls costs
microseconds, and each kind of CUDA call tens of them. Here all that follows from the inputs' shapes, strides and dtypes
is worked out once, and one launch copies and commits them: launching is the one path that the step keeps warm.
"""

import ctypes
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import torch
from torch import Tensor, strided

from recmeter._gather import MAX_ARRAYS, Gather, GatherKernel, Geometry
from recmeter._inputs import Arguments, Batch
from recmeter._layout import Schema
from recmeter._ring import Blueprint, Target, plan_record

_MAX_FORMS = 256

# The public functions do the same through several layers of Python.
_current_device: Callable[[], int] = getattr(torch._C, "_cuda_getDevice", torch.cuda.current_device)
_current_stream: Callable[[int], int] = getattr(
    torch._C, "_cuda_getCurrentRawStream", lambda gpu: torch.cuda.current_stream(gpu).cuda_stream
)
_is_capturing: Callable[[], bool] = getattr(
    torch._C, "_cuda_isCurrentStreamCapturing", torch.cuda.is_current_stream_capturing
)

Prepared: TypeAlias = tuple[Blueprint, Gather, list[int], ctypes.c_void_p, int]
"""The record, its launch, and that launch's sources, stream and counter."""


class DirectCopier:
    def __init__(self, schema: Schema, gpu: int, ring_address: int) -> None:
        """Make it once the ring is page-locked, with `gpu` current. Raises OSError if the kernel cannot be used."""
        self.gpu = gpu
        self._schema = schema
        self._kernel = GatherKernel(ring_address)
        self._forms: dict[tuple[Any, ...], tuple[Blueprint, Gather] | None] = {}
        self._streams: dict[int, tuple[ctypes.c_void_p, int, Tensor]] = {}

    def prepare(self, given: Arguments, target: Target) -> Prepared | None:
        """Returns None if the inputs cannot go this way, on the caller's current stream. Raises what `Batch` raises."""
        if _current_device() != self.gpu:
            return None
        handle = _current_stream(self.gpu)
        if handle and _is_capturing():  # CUDA cannot capture the default stream.
            return None
        key: list[Any] = [target]
        sources = []
        for value in given:
            if value is None:
                key.append(None)
                continue
            by_name = type(value) is dict
            key.append(by_name and tuple(value))
            tensors: Iterable[Any] = value.values() if by_name else (value,)
            for tensor in tensors:
                # A subclass, such as MaskedTensor, may mean more than its memory says.
                plain = type(tensor) is Tensor and tensor.is_cuda and tensor.layout is strided
                try:
                    if not plain or tensor.is_neg() or not (address := tensor.data_ptr()):
                        return None
                    key += (tensor.shape, tensor.stride(), tensor.dtype, tensor.get_device())
                except RuntimeError:  # A nested tensor has no shape. `Batch` says so.
                    return None
                sources.append(address)
        try:
            form = self._forms[tuple(key)]
        except KeyError:
            if len(self._forms) >= _MAX_FORMS:
                self._forms.clear()
            form = self._forms[tuple(key)] = self._describe(given, target)
        if form is None:
            return None
        stream, counter, _ = self._streams.get(handle) or self._add_stream(handle)
        return form[0], form[1], sources, stream, counter

    def _add_stream(self, handle: int) -> tuple[ctypes.c_void_p, int, Tensor]:
        # A counter each, because launches on different streams may overlap. Of two threads, the first one's stays.
        counter = torch.zeros(1, dtype=torch.int32, device=f"cuda:{self.gpu}")
        return self._streams.setdefault(handle, (ctypes.c_void_p(handle), counter.data_ptr(), counter))

    def _describe(self, given: Arguments, target: Target) -> tuple[Blueprint, Gather] | None:
        schema = self._schema
        batch = Batch(schema, *given)
        converted = any(block.arrays[0].dtype is not getattr(torch, block.stored_as) for block in batch.blocks)
        *by_position, named = given
        tensors: dict[int, Any] = {}  # By first column, in the order in which `prepare` lists the sources.
        for index, value in enumerate(by_position):
            first = index * len(schema.tasks)
            if isinstance(value, dict):
                tensors |= {first + schema.tasks.index(task): tensor for task, tensor in value.items()}
            elif value is not None:
                tensors[first] = value
        tensors |= {schema.input_columns[name]: tensor for name, tensor in (named or {}).items()}
        if converted or batch.rows == 0 or batch.gpu != self.gpu or len(tensors) > MAX_ARRAYS:
            return None
        if any(schema.widths[column] > 1 and tensor.ndim > 2 for column, tensor in tensors.items()):
            return None  # The kernel knows two strides.
        blueprint = plan_record(schema, batch.dtypes, batch.rows, target)
        arrays = [
            _geometry(tensor, blueprint.layout.offsets[column], batch.rows, schema.widths[column])
            for column, tensor in tensors.items()
        ]
        return blueprint, Gather(self._kernel, arrays)


def _geometry(tensor: Tensor, target: int, rows: int, width: int) -> Geometry:
    """The kernel copies the scores of a multiclass task, [rows, classes], as it does [tasks, rows]."""
    size = tensor.element_size()
    inner = width if width > 1 else rows
    is_table = tensor.ndim > 1 and tensor.shape[1] == inner
    outer_stride, inner_stride = tensor.stride()[:2] if is_table else (0, tensor.stride(0))
    return Geometry(target, tensor.numel(), inner, outer_stride * size, inner_stride * size, size)
