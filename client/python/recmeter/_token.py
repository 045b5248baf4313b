"""The token of `Run.state_dict`. It lives in users' checkpoints, so every later release must read it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

WRITER_PREFIX = "writer:"

_VERSION = 1
_ORIGIN = re.compile(r"(.*)/([0-9]{1,18})/([0-9]{1,9})/([0-9]{1,18})")


@dataclass(frozen=True)
class Token:
    run: str
    step: int
    """-1 before the first update."""
    run_id: str
    """If no daemon had answered yet, `attempt` is 0 and this names the writer or, in release 0.1.0, is empty."""
    attempt: int
    rank: int
    submitted_rows: int

    @property
    def writer_id(self) -> str:
        return self.run_id.removeprefix(WRITER_PREFIX) if self.run_id.startswith(WRITER_PREFIX) else ""

    @property
    def is_of_nothing(self) -> bool:
        """It was made before the first update, by a start that had continued no run."""
        return self.step < 0 and not self.run_id

    def to_dict(self) -> dict[str, Any]:
        # What differs between ranks is one value, because torch.distributed.checkpoint takes each from any rank.
        origin = f"{self.run_id}/{self.attempt}/{self.rank}/{self.submitted_rows}"
        return {"version": _VERSION, "run": self.run, "step": self.step, "origin": origin}

    @classmethod
    def from_dict(cls, state: Mapping[str, Any]) -> "Token":
        if not isinstance(state, Mapping):
            raise TypeError(f"a token is the dict that Run.state_dict returns, not a {type(state).__name__}")
        version, run, step, origin = map(state.get, ("version", "run", "step", "origin"))
        if isinstance(version, int) and version > _VERSION:
            raise ValueError(f"the token has version {version}, and this release reads {_VERSION}; upgrade recmeter")
        parts = _ORIGIN.fullmatch(origin) if isinstance(origin, str) else None
        if not (
            version == _VERSION and isinstance(run, str) and isinstance(step, int) and -1 <= step < 2**63 and parts
        ):
            raise ValueError("this dict is not a token from Run.state_dict: one of its values is missing or malformed")
        return cls(str.__str__(run), int(step), parts[1], int(parts[2]), int(parts[3]), int(parts[4]))
