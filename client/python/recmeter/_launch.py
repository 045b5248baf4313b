"""This process's place in its job: from the arguments, else from torch.distributed, else from the environment."""

import collections
import hashlib
import os
import sys
import uuid
from dataclasses import dataclass, replace
from typing import Any

from recmeter import _roll_call
from recmeter._config import SERVER_VARIABLE, check_integer, check_text

_STORELESS_BACKENDS = ("mpi", "fake")

_openings: collections.Counter[tuple[str, int, int]] = collections.Counter()
"""How many Runs this process has had without a process group, by name, rank and world size."""


@dataclass(frozen=True)
class Membership:
    rank: int
    world_size: int
    launch_id: str
    process_start: float | None = None
    """When this process began, by `time.monotonic()`. None if no other start can have this launch id."""
    several_hosts: bool = False
    """Some ranks are known to be on another host."""

    def require_one_host(self) -> None:
        if self.several_hosts:
            raise ValueError(
                f"the {self.world_size} ranks of this job are on several hosts, so they cannot share a private daemon. "
                f'Start recmeterd where all can reach it, and name it with server="HOST:PORT" or {SERVER_VARIABLE}'
            )


class Launch:
    """Finds the `Membership` of one Run, whose process group may be initialised before or after it."""

    def __init__(self, run: str, rank: int | None, world_size: int | None, launch_id: str | None) -> None:
        self._run = run
        self._rank = None if rank is None else check_integer("rank", rank, least=0, bits=32)
        self._world_size = None if world_size is None else check_integer("world_size", world_size, least=1, bits=32)
        self._launch_id = None if launch_id is None else check_text("launch_id", launch_id)
        self._own_id = uuid.uuid4().hex
        self._start_id: str | None = None
        self._settled: Membership | None = None
        if self._rank is not None and self._world_size is not None:
            _check_rank(self._rank, self._world_size)
        if self.peek().world_size > 1 and _group_of(self.peek().world_size):
            self.settle()  # Nothing can change any more, and the store may go away with a faster rank 0.

    def peek(self) -> Membership:
        """Says what is known now. Until `settle`, a rank that nobody has given yet is 0, and the id provisional."""
        if self._settled is not None:
            return self._settled
        rank, world_size = self._place()
        return Membership(rank or 0, world_size, self._launch_id or self._own_id)

    def settle(self) -> Membership:
        """Gives the final answer, without waiting for any other rank. Raises ValueError if there is none."""
        if self._settled is None:
            self._settled = self._resolve()
        return self._settled

    def check(self, private_daemon: bool) -> None:
        """Raises ValueError if what has come to light since `settle` means that the values lack other ranks' rows."""
        settled = self._settled
        if settled is None:
            return
        if settled.world_size == 1 and (world_size := self._place()[1]) > 1 and _group_of(world_size):
            raise ValueError(
                f"run {self._run!r} was used before torch.distributed was initialised, so it has the rows of only one "
                f"of the {world_size} ranks. Call init_process_group first, or pass world_size=1 if that is meant"
            )
        if private_daemon and self._start_id and (store := _store_of(settled.world_size)) is not None:
            replace(settled, several_hosts=_roll_call.has_several_hosts(store, self._start_id)).require_one_host()

    def _place(self) -> tuple[int | None, int]:
        rank, world_size = self._rank, self._world_size
        group = _group()
        if world_size is None:
            world_size = group.get_world_size() if group else _variable("WORLD_SIZE", least=1) or 1
        if rank is None:
            if world_size == 1:
                rank = 0
            elif group and group.get_world_size() == world_size:
                rank = group.get_rank()
            else:
                rank = _variable("RANK", least=0)
        return rank, world_size

    def _resolve(self) -> Membership:
        rank, world_size = self._place()
        if rank is None:
            raise ValueError(
                f"the world size is {world_size}, but this process has no rank: initialise torch.distributed before "
                "the run is first used, pass rank or set RANK. For a process that is alone, pass world_size=1"
            )
        _check_rank(rank, world_size)
        if world_size == 1:
            return Membership(0, 1, self._launch_id or self._own_id)
        several_hosts = _launcher_spans_hosts(world_size)
        start: float | None = _roll_call.process_start()
        if (store := _store_of(world_size)) is not None:
            own_rank = _group().get_rank()
            self._start_id = _roll_call.join_start(store, own_rank)
            launch_id = f"{self._start_id}/{_roll_call.count_opening(store, self._start_id, own_rank, self._run)}"
            several_hosts = several_hosts or _roll_call.has_several_hosts(store, self._start_id)
            start = None
        elif _group_of(world_size) or os.environ.get("WORLD_SIZE") == str(world_size):
            _openings[self._run, rank, world_size] += 1
            launch_id = f"{_environment_id(world_size)}/{_openings[self._run, rank, world_size]}"
        else:
            launch_id = ""
        if self._launch_id is not None:
            launch_id, start = self._launch_id, None
        return Membership(rank, world_size, launch_id, start, several_hosts)


def _group() -> Any:
    """Returns torch.distributed if it is initialised, and otherwise None."""
    distributed: Any = sys.modules.get("torch.distributed")
    return distributed if hasattr(distributed, "is_initialized") and distributed.is_initialized() else None


def _group_of(world_size: int) -> Any:
    group = _group()
    return group if group and group.get_world_size() == world_size else None


def _store_of(world_size: int) -> Any:
    """Keep no reference to the result: the store would outlive its group, and hand its keys to the next."""
    group = _group_of(world_size)
    if group is None or group.get_backend() in _STORELESS_BACKENDS:
        return None
    return group.distributed_c10d._get_default_store()


def _check_rank(rank: int, world_size: int) -> None:
    if rank >= world_size:
        raise ValueError(f"rank {rank} must be below the world size, {world_size}")


def _variable(name: str, least: int) -> int | None:
    if not (text := os.environ.get(name)):
        return None
    try:
        number = int(text)
    except ValueError:
        raise ValueError(f"the environment variable {name} must be an integer, not {text!r}") from None
    return check_integer(f"the environment variable {name}", number, least, bits=32)


def _launcher_spans_hosts(world_size: int) -> bool:
    """A launcher counts only if it made this many ranks: Slurm's and Open MPI's variables reach lone processes too."""
    size = str(world_size)
    if "LOCAL_WORLD_SIZE" in os.environ and os.environ.get("WORLD_SIZE") == size:
        return os.environ["LOCAL_WORLD_SIZE"] != size
    if os.environ.get("OMPI_COMM_WORLD_SIZE") == size:
        return os.environ.get("OMPI_COMM_WORLD_LOCAL_SIZE", size) != size
    return os.environ.get("SLURM_STEP_NUM_TASKS") == size and os.environ.get("SLURM_STEP_NUM_NODES", "1") != "1"


def _environment_id(world_size: int) -> str:
    """Uses only what every rank is given alike, since ranks with different ids would not find each other."""
    parts = [os.environ.get(name, "") for name in ("TORCHELASTIC_RUN_ID", "MASTER_PORT")]
    if os.environ.get("LOCAL_WORLD_SIZE") == str(world_size):
        # Each torchrun counts restarts by itself, and has a folder of a random name, with ATTEMPT/RANK/error.json.
        folder = os.environ.get("TORCHELASTIC_ERROR_FILE", "").split(os.sep)[:-2]
        parts += [os.environ.get("TORCHELASTIC_RESTART_COUNT", ""), *folder]
    return hashlib.sha256(os.fsencode("\0".join(parts))).hexdigest()[:32]
