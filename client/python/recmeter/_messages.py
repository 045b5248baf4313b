"""What the trainer and its sender tell each other, pickled over a private socket pair.

Deadlines are readings of `time.monotonic()`, which processes on one machine share. Every request may be repeated.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from recmeter._config import RunConfig
from recmeter._credentials import Secrets
from recmeter._launch import Membership
from recmeter._results import Rewind, Snapshot
from recmeter._ring import Produced
from recmeter._token import Token


@dataclass(frozen=True)
class Resume:
    """The token that the trainer loaded last."""

    token: Token
    deadline: float
    """When the trainer stops waiting for the rewind."""
    stale_through: int
    """The records up to this one belong to an attempt that has ended."""


@dataclass(frozen=True)
class Settings:
    """The first message to a sender."""

    run: str
    server: str
    config: RunConfig
    membership: Membership
    secrets: Secrets
    segment_names: Mapping[int, str]
    resume: Resume | None = None


@dataclass(frozen=True)
class Request:
    produced: Produced
    """The trainer's state, which the daemon should have caught up with first."""
    deadline: float
    """When to stop waiting for batches and for other ranks."""
    grace: float
    """How many seconds more the daemon may take to work out its answer."""


@dataclass(frozen=True)
class Compute(Request):
    metrics: tuple[str, ...]


@dataclass(frozen=True)
class Reset(Request):
    """Its reply has an `error` unless the run was reset."""


@dataclass(frozen=True)
class FinishEvaluation(Request):
    name: str
    ordinal: int
    submitted_rows: int


@dataclass(frozen=True)
class AwaitRewind(Request):
    """Its reply has a `code` only if the rewind will never happen."""


@dataclass(frozen=True)
class Close(Request):
    clean: bool


@dataclass(frozen=True)
class Reply:
    snapshot: Snapshot | None = None
    rewind: Rewind | None = None
    error: str | None = None
    code: str | None = None


@dataclass(frozen=True)
class Answer:
    request_id: int
    reply: Reply


@dataclass(frozen=True)
class Notice:
    """Trouble to report to the user, once per kind."""

    kind: str
    message: str


@dataclass(frozen=True)
class Seat:
    """Where the daemon has put this rank. `attempt` is 0 until it has."""

    run_id: str = ""
    attempt: int = 0
    stored: bool = False


@dataclass(frozen=True)
class Latest:
    pickled_snapshot: bytes
    """Unpickled only if the trainer asks for it."""
    received: float
