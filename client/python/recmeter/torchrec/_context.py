"""What all the parts of a module share."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from recmeter._errors import Reporter
from recmeter.torchrec._ranks import Ranks


@dataclass(frozen=True)
class Context:
    ranks: Ranks
    clock: Callable[[], float]
    timeout: float
    compute_on_all_ranks: bool
    reporter: Reporter
    has_private_daemon: bool

    @property
    def reports_tasks(self) -> bool:
        return self.ranks.rank == 0 or self.compute_on_all_ranks

    def new_deadline(self) -> float:
        """For all the runs of one call. It is in real time, whatever `clock` is."""
        return time.monotonic() + self.timeout
