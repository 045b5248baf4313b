"""Waiting on a condition, for long enough on a loaded machine."""

import time
from collections.abc import Callable
from typing import Literal, TypeVar

PATIENCE = 120

Value = TypeVar("Value")


def wait_for(
    condition: Callable[[], Value | Literal[False] | None],
    poll_seconds: float = 0.01,
    failure: str = "the condition never held",
) -> Value:
    """Returns the condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, failure
        time.sleep(poll_seconds)
    return value
