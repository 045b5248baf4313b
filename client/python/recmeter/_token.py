"""The dict of `Run.state_dict`. It lives in users' checkpoints, so every later release must read it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from recmeter._core import library

_VERSION = 1


class Token(NamedTuple):
    run: str
    step: int
    """-1 before the first update."""
    origin: str
    """The core writes and reads it."""

    @property
    def is_of_nothing(self) -> bool:
        """It was made before the first update, by a start that had continued no run."""
        return bool(library().check_token(self.origin.encode(), self.step) == 1)

    def to_dict(self) -> dict[str, Any]:
        return {"version": _VERSION, **self._asdict()}

    @classmethod
    def from_dict(cls, state: Mapping[str, Any]) -> "Token":
        if not isinstance(state, Mapping):
            raise TypeError(f"a token is the dict that Run.state_dict returns, not a {type(state).__name__}")
        version, run, step, origin = map(state.get, ("version", *cls._fields))
        if isinstance(version, int) and version > _VERSION:
            raise ValueError(f"the token has version {version}, and this release reads {_VERSION}; upgrade recmeter")
        if not (
            version == _VERSION
            and isinstance(run, str)
            and (isinstance(step, int) and step.bit_length() < 64)
            and (isinstance(origin, str) and origin.isprintable())
            and library().check_token(origin.encode(), step) >= 0
        ):
            raise ValueError("this dict is not a token from Run.state_dict: one of its values is missing or malformed")
        return cls(str.__str__(run), int(step), origin)
