"""Turns what a caller passes for a column into a NumPy array or a tensor.

A null, as pandas, Polars and Arrow have them, is a value that is missing, and becomes NaN. A mask, as of a
MaskedTensor or a NumPy masked array, says that rows do not count, and is handed on.
"""

import decimal
import math
import numbers
import sys
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

_NUMBERS = (numbers.Real, np.bool_, decimal.Decimal)
_SCALARS = (*_NUMBERS, str, bytes, type(None))
_TEXT_KINDS = "OSTU"


class Values(NamedTuple):
    array: Any
    """A tensor or a NumPy array. One that has text is of objects, with None for what is missing."""
    present: Any = None
    """If there is a mask: booleans of the same shape, false where it hides a value."""


def read(what: str, value: Any) -> Values:
    """Tensors and arrays of numbers are not copied. Every error names `what`."""
    if type(value) is np.ndarray and value.dtype.kind not in _TEXT_KINDS:
        return Values(value)
    torch = sys.modules.get("torch")  # Whoever has a tensor has imported it.
    if torch is not None and isinstance(value, torch.Tensor):
        return _read_tensor(what, value, torch)
    if isinstance(value, range):
        value = list(value)
    is_dlpack = hasattr(value, "__dlpack__")
    if not (is_dlpack or isinstance(value, list | tuple) or hasattr(value, "__array__")):
        raise TypeError(f"{what} must be a tensor, an array or a DLPack object, not {type(value).__name__}")
    try:
        if isinstance(value, list | tuple):
            return _read_list(what, value)
        if isinstance(value, np.ma.MaskedArray):
            return Values(_from_numpy(what, value.data), ~np.ma.getmaskarray(value))
        if type(value).__module__.startswith("pyarrow."):  # DLPack has neither its nulls nor its booleans.
            value, is_dlpack = _from_arrow(value), False
        if is_dlpack and not isinstance(value, np.ndarray):
            return Values(_from_dlpack(value))
        array = np.asarray(value)
        if array.dtype.kind == "O" and array.ndim == 1 and _has_arrays(array, set(map(type, array))):
            return _read_list(what, list(array))  # Each cell has a row's scores.
        return Values(_from_numpy(what, array))
    except MemoryError:
        raise
    except Exception as error:  # Each library has errors of its own.
        if str(error).startswith(what):
            raise
        raise ValueError(f"{what} is not an array of numbers that can be read: {error}") from error


def frame_columns(value: Any) -> list[Any]:
    """The names of a data frame's columns. Anything else has none."""
    kind = type(value).__name__
    return list(
        value.columns if kind == "DataFrame" else value.column_names if kind in ("Table", "RecordBatch") else ()
    )


def split_frame(value: Any, names: Collection[str]) -> Any:
    """Returns the columns of a data frame by name, if it has all those names, and otherwise the value as it is."""
    columns = frame_columns(value)
    return {name: value[name] for name in names} if columns and set(columns).issuperset(names) else value


def has_text(array: Any) -> bool:
    return isinstance(array, np.ndarray) and array.dtype.kind == "O"


def match_text(what: str, labels: Any, positive_label: str) -> Any:
    """Returns 1 for this text in any case of its ASCII letters, 0 for other text, and NaN for what is missing."""
    if has_text(labels):
        if set(map(type, labels.flat)) <= {str, type(None)}:
            matched = np.where(np.equal(labels, np.array(None)), np.float16("nan"), np.float16(0))
            for text in set(labels.flat) - {None}:
                if text.encode(errors="surrogatepass").lower() == positive_label.encode().lower():
                    matched[labels == text] = 1
            return matched
    elif 0 in labels.shape or (isinstance(labels, np.ndarray) and labels.dtype.kind == "f" and np.isnan(labels).all()):
        return labels
    raise TypeError(f"{what} has numbers, but positive_label is the text {positive_label!r}")


def zero_unless(present: Any, array: Any, gpu: int) -> Any:
    """Either may be a tensor, on the CPU or on `gpu`."""
    library, present, array = _bring_together(present, array, gpu)
    return library.where(present, array, library.zeros_like(array))


def nan_unless(present: Any, array: Any, gpu: int) -> Any:
    """As `zero_unless`. Integers and booleans become float64."""
    library, present, array = _bring_together(present, array, gpu)
    if library is not np and not array.is_floating_point():
        array = array.double()
    return library.where(present, array, math.nan)


def _bring_together(present: Any, array: Any, gpu: int) -> tuple[Any, Any, Any]:
    """Returns NumPy or PyTorch, and both arrays in a form that it takes."""
    if isinstance(present, np.ndarray) and isinstance(array, np.ndarray):
        return np, present, array
    torch = sys.modules["torch"]
    present, array = (
        torch.from_numpy(each.astype(each.dtype.name)) if isinstance(each, np.ndarray) else each.detach()
        for each in (present, array)
    )
    if present.is_cuda or array.is_cuda:
        present, array = present.cuda(gpu), array.cuda(gpu)
    return torch, present, array


def _read_tensor(what: str, tensor: Any, torch: Any) -> Values:
    present = None
    if type(tensor) is not torch.Tensor:
        if isinstance(tensor, torch.masked.MaskedTensor):
            with torch.no_grad():
                tensor, present = tensor.get_data(), tensor.get_mask()
        elif hasattr(tensor, "device_mesh") or hasattr(tensor, "local_shards"):
            raise TypeError(f"{what} is a {type(tensor).__name__}, which spans ranks; pass this rank's own rows")
    if tensor.layout is not torch.strided or tensor.is_meta or tensor.is_nested:
        form = "nested" if tensor.is_nested else tensor.layout
        raise TypeError(f"{what} must be a dense tensor with data, not {form} on {tensor.device}")
    return Values(tensor, present)


def _read_list(what: str, items: list[Any] | tuple[Any, ...]) -> Values:
    """NumPy by itself would drop the items' masks, and turn a NaN beside text into "nan"."""
    types = set(map(type, items))
    if all(issubclass(kind, numbers.Real | np.bool_) for kind in types):
        return Values(np.asarray(items))
    if not _has_arrays(items, types):
        return Values(_from_objects(what, np.array(items, dtype=object)))
    parts = [read(what, item if _is_array(item) else np.asarray(item, dtype=object)) for item in items]
    arrays = [_to_numpy(part.array) for part in parts]
    if other := next((list(each.shape) for each in arrays if each.shape != arrays[0].shape), None):
        raise ValueError(
            f"{what} is not an array of numbers: its entries have shapes such as {list(arrays[0].shape)} and {other}. "
            "Pad a retrieval task's queries to one length, with a relevance of -100"
        )
    array = _from_numpy(what, np.stack(arrays))
    if all(part.present is None for part in parts):
        return Values(array)
    masks = [np.ones(array.shape[1:], bool) if part.present is None else _to_numpy(part.present) for part in parts]
    return Values(array, np.stack(masks))


def _has_arrays(items: Any, types: set[type]) -> bool:
    return not all(issubclass(kind, _SCALARS) for kind in types) and any(map(_is_array, items))


def _is_array(item: Any) -> bool:
    if isinstance(item, _SCALARS):
        return False
    return isinstance(item, list | tuple) or hasattr(item, "__array__") or hasattr(item, "__dlpack__")


def _to_numpy(array: Any) -> Any:
    return array if isinstance(array, np.ndarray) else array.detach().numpy()


def _from_arrow(value: Any) -> Any:
    arrow = sys.modules["pyarrow"]
    if isinstance(value, arrow.Table | arrow.RecordBatch):
        return np.stack([_from_arrow(column) for column in value.columns], axis=1)
    if isinstance(value, arrow.ChunkedArray) and arrow.types.is_dictionary(value.type):
        value = value.cast(value.type.value_type)  # Otherwise each null comes out as one of the dictionary's values.
    return np.asarray(value)


def _from_numpy(what: str, array: Any) -> Any:
    return _from_objects(what, array.astype(object)) if array.dtype.kind in _TEXT_KINDS else array


def _from_objects(what: str, array: Any) -> Any:
    """Returns numbers unless there is text."""
    if set(map(type, array.flat)) == {str} and all(array.flat):
        return array
    pandas = sys.modules.get("pandas")
    null = None if pandas is None else pandas.NA
    cells: list[Any] = []
    for cell in array.flat:
        if cell is None or cell is null:
            cells.append(None)
        elif isinstance(cell, str | bytes):
            cells.append((cell.decode() if isinstance(cell, bytes) else str.__str__(cell)) or None)
        elif isinstance(cell, _NUMBERS):
            cells.append(None if cell != cell else float(cell) if isinstance(cell, decimal.Decimal) else cell)
        else:
            raise TypeError(f"{what} holds a {type(cell).__name__}; it must hold numbers")
    if str in set(map(type, cells)):
        return np.array(cells, dtype=object).reshape(array.shape)
    return np.array(cells, dtype=np.float64 if None in cells else None).reshape(array.shape)


def _from_dlpack(value: Any) -> Any:
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:  # NumPy has no bfloat16 and no GPUs.
        try:
            from torch.utils.dlpack import from_dlpack
        except ImportError:
            raise TypeError(f"this DLPack object needs PyTorch: {error}") from error
    # Another library may reuse GPU memory on a stream that cannot be told to wait, so this copy has to finish now.
    return from_dlpack(value).cpu()
