"""Memory that the trainer shares with its sender. It has no name, so it vanishes with the two processes."""

import ctypes
import mmap
import os
import struct
from collections.abc import Callable
from typing import Generic, TypeVar

_LIBC = ctypes.CDLL(None, use_errno=True)
_LIBC.mmap.restype = ctypes.c_ssize_t
_LIBC.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long)
_LIBC.madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
_LIBC.munmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t)

State = TypeVar("State", bound=tuple[int, ...])


class SharedMemory:
    """A mapped memfd, which forked children do not inherit.

    Only `unmap` ends the mapping. An `mmap.mmap` would also end it when collected: under a GPU's copy that is still in
    flight, or in a forked child, where other memory may have taken the address.
    """

    def __init__(self, fd: int) -> None:
        self.fd = fd
        self.size = os.fstat(fd).st_size
        self.address: int = _LIBC.mmap(None, self.size, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED, fd, 0)
        if self.address == -1:
            error = ctypes.get_errno()
            raise OSError(error, f"cannot map a ring of {self.size} bytes: {os.strerror(error)}")
        _LIBC.madvise(self.address, self.size, mmap.MADV_DONTFORK)
        self.view = memoryview((ctypes.c_char * self.size).from_address(self.address)).cast("B")

    @classmethod
    def create(cls, size: int) -> "SharedMemory":
        fd = os.memfd_create("recmeter-ring")
        try:
            os.ftruncate(fd, size + -size % mmap.PAGESIZE)
            return cls(fd)
        except OSError:
            os.close(fd)
            raise

    def close_fd(self) -> None:
        if self.fd >= 0:
            fd, self.fd = self.fd, -1
            os.close(fd)

    def unmap(self) -> None:
        """No view of the memory may be used afterwards."""
        _LIBC.munmap(self.address, self.size)


class SharedTuple(Generic[State]):
    """A tuple of integers that one process writes and another reads, without a lock.

    It is kept twice, and one store of a version number switches between the copies. So a reader always gets a whole
    tuple, even from a writer that is frozen or killed half way.
    """

    def __init__(self, memory: memoryview, make: Callable[[tuple[int, ...]], State], fields: int) -> None:
        self._memory = memory.cast("q")
        self._make = make
        self._format = struct.Struct(f"{fields}q")

    def read(self) -> State:
        return self._make(self.values())

    def values(self) -> tuple[int, ...]:
        """The state as a plain tuple, which is quicker to make."""
        memory = self._memory
        while True:
            version = memory[0]
            values = self._format.unpack_from(memory, 8 + version % 2 * self._format.size)
            if memory[0] == version:
                return values

    def write(self, state: tuple[int, ...]) -> None:
        version = self._memory[0] + 1
        self._format.pack_into(self._memory, 8 + version % 2 * self._format.size, *state)
        self._memory[0] = version

    def detach(self) -> None:
        """Moves to a private copy, which stays readable after the shared memory is gone."""
        self._memory = memoryview(bytearray(self._memory)).cast("q")
