"""How the ranks of a process group agree on an id for their start, through its store. No rank waits for another.

The first rank to come writes a random id, and the others read it. torchrun's store outlives its workers, so the id
there may be an earlier start's. A rank replaces it if another process has had its place, or if it predates the rank.
"""

import contextlib
import functools
import json
import os
import socket
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

_CURRENT = "recmeter/start"


class _Start(NamedTuple):
    id: str
    host: str
    monotonic_time: float
    wall_time: float


def join_start(store: Any, rank: int) -> str:
    """Returns the start's id. `store` is a torch.distributed.Store; this raises ValueError if it does not answer."""
    with _asking_the_store():
        text = ""
        while not (text and _take_place(store, start := _Start(*json.loads(text)), rank)):
            fresh = _Start(uuid.uuid4().hex, _host(), time.monotonic(), time.time())
            text = store.compare_set(_CURRENT, text, json.dumps(fresh)).decode()
        if start.host != _host():
            store.add(f"recmeter/{start.id}/other hosts", 1)
    return start.id


def count_opening(store: Any, start_id: str, rank: int, run: str) -> int:
    """Returns how many Runs of this name the rank has had in the start, with this one."""
    with _asking_the_store():
        return int(store.add(f"recmeter/{start_id}/openings/{rank}/{run}", 1))


def has_several_hosts(store: Any, start_id: str) -> bool:
    """Judges by the ranks that have come so far."""
    with contextlib.suppress(RuntimeError):  # The store ends with the process that serves it.
        return bool(store.add(f"recmeter/{start_id}/other hosts", 0))
    return False


def process_start() -> float:
    """Returns when this process began, by `time.monotonic()`."""
    ticks = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[19])
    return time.monotonic() - (time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK"))


def _take_place(store: Any, start: _Start, rank: int) -> bool:
    if _predates_this_worker(start):
        return False
    process = _process_id(os.getpid())
    return bool(store.compare_set(f"recmeter/{start.id}/rank/{rank}", "", process).decode() == process)


def _predates_this_worker(start: _Start) -> bool:
    """torchrun starts its workers together, long before any of them has imported PyTorch."""
    if os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True":
        return False
    if start.host == _host():
        return start.monotonic_time < process_start()
    # Two hosts' clocks may disagree, so only a worker that is known to be a restart goes by them.
    restarted = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0") != "0"
    return restarted and time.time() - start.wall_time > time.monotonic() - process_start()


@functools.cache
def _process_id(_pid: int) -> str:
    """The argument gives a forked process an id of its own."""
    return uuid.uuid4().hex


def _host() -> str:
    """Containers share a boot id, and carelessly set up machines a name."""
    return f"{socket.gethostname()}/{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}"


@contextlib.contextmanager
def _asking_the_store() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise ValueError(
            "cannot find the other ranks, because the process group's store does not answer. If rank 0 has exited "
            f"already, have it wait for the others with torch.distributed.barrier(): {error}"
        ) from error
