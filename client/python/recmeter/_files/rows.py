"""Some rows of a file, ready to be sent."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float32] | NDArray[np.float64]


class TaskRows(NamedTuple):
    predictions: Numbers
    labels: Numbers
    weights: Numbers | None


@dataclass(frozen=True)
class Rows:
    count: int
    tasks: dict[str, TaskRows]
    """By `normal_name`."""
    keys: NDArray[np.uint64] | None
