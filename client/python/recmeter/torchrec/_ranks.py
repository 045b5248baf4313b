"""The few numbers that a job's ranks exchange among themselves. Rows never go this way."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist

from recmeter._config import check_integer
from recmeter.torchrec._config import RecMetricException


def has_group() -> bool:
    return dist.is_available() and dist.is_initialized()


class Ranks:
    _is_unpickled = False

    def __init__(self, rank: int, world_size: int, group: Any) -> None:
        self.world_size = check_integer("world_size", world_size, least=1)
        self._rank = check_integer("my_rank", rank, least=0)
        self._group = group

    def __deepcopy__(self, memo: object) -> "Ranks":
        return self

    def __getstate__(self) -> dict[str, Any]:
        """No process group can be pickled, so the default one takes its place."""
        return vars(self) | {"_group": None, "_rank": self.rank, "_is_unpickled": True}

    @property
    def rank(self) -> int:
        """All ranks may load the pickle that one has saved, even before they have a process group."""
        return dist.get_rank() if self._is_unpickled and self.world_size > 1 and self.can_gather else self._rank

    @property
    def can_gather(self) -> bool:
        if self.world_size == 1:
            return True
        return has_group() and dist.get_world_size(self._group) == self.world_size

    def share_of(self, rows: int) -> int:
        return -(-rows // self.world_size)

    def require_group(self, what: str) -> None:
        if not self.can_gather:
            raise RecMetricException(
                f"{what} needs a process group of all {self.world_size} ranks; initialise torch.distributed first, "
                "or pass process_group"
            )

    def gather(self, numbers: Sequence[float], device: torch.device) -> list[list[float]]:
        """A collective: returns every rank's numbers. Without a process group, only this rank's."""
        if self.world_size == 1 or not self.can_gather or not numbers:
            return [list(numbers)]
        mine = torch.tensor(numbers, dtype=torch.float64, device=device)
        gathered = [torch.empty_like(mine) for _ in range(self.world_size)]
        dist.all_gather(gathered, mine, group=self._group)
        return [tensor.tolist() for tensor in gathered]

    def largest(self, numbers: Sequence[int], device: torch.device) -> list[int]:
        """A collective: returns each number's maximum over the ranks."""
        return [int(max(column)) for column in zip(*self.gather(numbers, device), strict=True)]
