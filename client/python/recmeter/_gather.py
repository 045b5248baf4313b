"""Launches the kernel in _gather.ptx through the CUDA driver. A refusal by the driver leaves no error behind."""

import ctypes
import struct
from collections.abc import Sequence
from importlib import resources
from typing import NamedTuple

MAX_ARRAYS = 32
_THREADS = 256
_MAX_BLOCKS = 96  # Enough writes in flight to fill the bus.


class Geometry(NamedTuple):
    """What the kernel must know of an array besides its address. Its source describes the fields."""

    target: int
    elements: int
    rows: int
    task_stride: int
    row_stride: int
    element_size: int


class GatherKernel:
    """Belongs to the device that was current when it was loaded."""

    def __init__(self, host_address: int) -> None:
        """Raises OSError if the driver cannot load the kernel, or has not mapped the memory at `host_address`."""
        driver = ctypes.CDLL("libcuda.so.1")
        source = resources.files("recmeter").joinpath("_gather.ptx").read_bytes()
        module, self.function, address = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_uint64()
        error = (
            driver.cuMemHostGetDevicePointer_v2(ctypes.byref(address), ctypes.c_void_p(host_address), 0)
            or driver.cuModuleLoadData(ctypes.byref(module), source)
            or driver.cuModuleGetFunction(ctypes.byref(self.function), module, b"recmeter_gather")
        )
        if error:
            raise OSError(f"CUDA driver error {error}")
        self.address = address.value
        """The device's address for `host_address`."""
        self.launch = driver.cuLaunchKernel


class Gather:
    """A launch that lacks only its addresses. One thread at a time may use it."""

    __slots__ = ("_address", "_arguments", "_arrays", "_blocks", "_function", "_launch", "_pack", "_parameters")

    def __init__(self, kernel: GatherKernel, arrays: Sequence[Geometry]) -> None:
        self._launch, self._function, self._address = kernel.launch, kernel.function, kernel.address
        self._arrays = len(arrays)
        self._blocks = max(1, min(max(array.elements for array in arrays) // _THREADS, _MAX_BLOCKS // len(arrays)))
        self._pack = struct.Struct(f"{2 + len(arrays)}Q").pack_into
        words = ctypes.c_uint64 * (2 + (1 + len(Geometry._fields)) * MAX_ARRAYS)
        self._arguments = words(*[0] * (2 + len(arrays)), *(word for array in arrays for word in array))
        self._parameters = (ctypes.c_void_p * 1)(ctypes.addressof(self._arguments))

    def enqueue(self, offset: int, sources: list[int], stream: ctypes.c_void_p, counter: int) -> bool:
        """Copies to the record at `offset` in the host's memory. Returns whether the driver took the launch."""
        self._pack(self._arguments, 0, self._address + offset, counter, *sources)
        return not self._launch(
            self._function, self._blocks, self._arrays, 1, _THREADS, 1, 1, 0, stream, self._parameters, None
        )
