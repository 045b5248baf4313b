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
    """The run that the trainer continues."""

    token: Token | None = None
    """The one that it loaded last. None means the run that has the name, as it is."""
    deadline: float = 0.0
    """When the trainer stops waiting for the rewind."""
    own_run_id: str = ""
    """The run that it has been training, and goes on with if the token's is not there."""


@dataclass(frozen=True)
class Claim:
    """The place that the trainer wants, once it has a use for one."""

    membership: Membership
    trains: bool = False
    resume: Resume | None = None
    stale_through: int = 0
    """The records up to this one belong to an attempt that has ended."""

    @property
    def has_own_values(self) -> bool:
        """A lone process that only evaluates reads the run that has the name instead."""
        return self.trains or self.resume is not None or self.membership.world_size > 1


@dataclass(frozen=True)
class Settings:
    """The first message to a sender. A `Claim` may follow, if it is the first or only adds training."""

    run: str
    server: str
    config: RunConfig
    secrets: Secrets
    segment_names: Mapping[int, str]
    claim: Claim | None = None

    @property
    def has_own_values(self) -> bool:
        return self.claim is not None and self.claim.has_own_values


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
    reads: int = 0
    """How many times the trainer has asked in this step, with this one."""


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
class Refused:
    """Why the daemon is not taking this rank's batches, or None once it is again."""

    reason: str | None


@dataclass(frozen=True)
class Latest:
    pickled_snapshot: bytes
    """Unpickled only if the trainer asks for it."""
    received: float
    own: bool
    """It is of this rank's start, rather than of whichever run has the name."""
