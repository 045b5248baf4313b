"""The two processes behind trainer_reference.py: `relay.py send|receive MEMORY_FD SOCKET_FD SLOT_BYTES`.

The memory holds the count of slots written, the count of slots received, and then the slots.
"""

import mmap
import os
import socket
import sys
import time

HEADER_BYTES = 4096
SLOTS = 64
WRITTEN, RECEIVED = 0, 1


def send(memory: memoryview, connection: socket.socket, slot_bytes: int) -> None:
    """Polls as recmeter's sender does: ever more slowly while nothing comes."""
    counts, sent, delay = memory.cast("q"), 0, 0.001
    parent = os.getppid()
    while os.getppid() == parent:
        while sent < counts[WRITTEN]:
            first = HEADER_BYTES + sent % SLOTS * slot_bytes
            connection.sendall(memory[first : first + slot_bytes])
            sent, delay = sent + 1, 0.001
        time.sleep(delay)
        delay = min(delay * 1.5, 0.02)


def receive(memory: memoryview, connection: socket.socket, slot_bytes: int) -> None:
    counts, slot = memory.cast("q"), bytearray(slot_bytes)
    while connection.recv_into(slot, slot_bytes, socket.MSG_WAITALL) == slot_bytes:
        counts[RECEIVED] += 1


if __name__ == "__main__":
    role, memory_fd, socket_fd, size = sys.argv[1:]
    work = {"send": send, "receive": receive}[role]
    work(memoryview(mmap.mmap(int(memory_fd), 0)), socket.socket(fileno=int(socket_fd)), int(size))
