"""The snapshots that a trainer has without asking the daemon."""

import dataclasses
import functools
import json
import time

from recmeter._config import RunConfig
from recmeter._convert import from_snapshot
from recmeter._core import Progress, Ring
from recmeter._errors import Reporter
from recmeter._launch import Membership
from recmeter._results import NoValues, Snapshot, TaskSnapshot
from recmeter._supervisor import Fields

# Each is in a reason that names a fault of the input, and its likely cure.
_MANY_INVALID_ROWS = "% of the rows"
_TORN_SESSIONS = "session id"


class _Received:
    def __init__(self, body: bytes, generation: int, own: bool) -> None:
        self.generation = generation
        self.own = own
        """It is of this rank's start, rather than of whichever run has the name."""
        self._body = body
        self._time = time.monotonic()

    @functools.cached_property
    def parsed(self) -> Snapshot:
        return from_snapshot(json.loads(self._body))

    def snapshot(self) -> Snapshot:
        return dataclasses.replace(self.parsed, age=self.parsed.age + time.monotonic() - self._time)


class Latest:
    """What the sender has told. Each piece of news has the generation of the claim that it is about."""

    def __init__(self, run: str, config: RunConfig, reporter: Reporter) -> None:
        self._run = run
        self._config = config
        self._reporter = reporter
        self._received: _Received | None = None
        self._version = ("", 0)
        self._refusal = (0, "")

    def take(self, head: Fields, body: bytes) -> None:
        if about := head.get("latest"):
            received = _Received(body, about["generation"], about["own"])
            self._keep(received, about["run_id"], about["sequence"])
            # A trainer that never reads its values should hear too.
            if about["own"] and (about["has_invalid_rows"] or _TORN_SESSIONS.encode() in body):
                self.warn_of_faults(received.parsed)
        elif "connected" in head:
            self._version = ("", 0)  # After a power cut, a lower sequence number may be the newer one.
        elif "shut_out" in head:
            self._refusal = (head["generation"], head["shut_out"])
        elif "secrets" in head:  # A new sender.
            self._refusal = (0, "")

    def take_own(self, body: bytes, generation: int) -> Snapshot:
        """For one that did not come through the sender."""
        received = _Received(body, generation, own=True)
        snapshot = received.parsed
        self._keep(received, snapshot.run_id, snapshot.sequence)
        self.warn_of_faults(snapshot)
        return snapshot

    def _keep(self, received: _Received, run_id: str, sequence: int) -> None:
        if run_id != self._version[0] or sequence >= self._version[1]:
            self._received, self._version = received, (run_id, sequence)

    def warn_of_faults(self, snapshot: Snapshot) -> None:
        where = f" of evaluation {snapshot.evaluation.name!r}" if snapshot.evaluation else ""
        if snapshot.conflicting_rows:
            self._reporter.warn_once(
                f"conflict{where}",
                f"{snapshot.conflicting_rows} rows{where} were left out for repeating an example id, but have another "
                "label than its first row. Give each example an id of its own, which no other rank uses for another",
            )
        for task, values in zip(self._config.tasks, snapshot.tasks.values(), strict=False):
            faults = (why for why in values.undefined.values() if _MANY_INVALID_ROWS in why or _TORN_SESSIONS in why)
            if reason := next(faults, None):
                self._reporter.warn_once(
                    f"void{where}", f"the values of task {task.name!r}{where} are undefined: {reason}"
                )
            elif count := values.invalid_rows["prediction"]:
                hint = '. For logits, open the run with kind="logit"' if task.kind == "probability" else ""
                self._reporter.warn_once(
                    f"invalid{where}",
                    f"task {task.name!r}{where} has {count} predictions that are NaN or out of range, which are "
                    f"ignored. NaN may mean that the model has diverged{hint}",
                )

    def read(self, ring: Ring, membership: Membership) -> Snapshot | None:
        """Returns the last one received, with what this rank knows and the daemon did not know then."""
        received, (refused_in, reason), progress, claim = self._received, self._refusal, ring.progress(), ring.claim()
        since = claim.writer_generation if claim.has_own_values else 0  # An earlier writer's attempt has ended.
        refusal = (reason or None) if refused_in >= since else None
        if received is not None and received.generation < since:
            received = None
        if received is None or received.own != bool(claim.has_own_values or membership.world_size > 1):
            if refusal is None:
                return None
            nothing = without_values(self._run, self._config, membership.world_size)
            return dataclasses.replace(behind(nothing, progress.step), incomplete=True, error=refusal)
        snapshot = received.snapshot()
        if not received.own:
            return snapshot
        if not snapshot.parts:
            return _with_drops(snapshot, progress, membership.rank, refusal)
        parts = tuple(
            _with_drops(part, own.progress(), membership.rank, part.error or refusal)
            for part, own in zip(snapshot.parts, ring.parts, strict=True)
        )
        return dataclasses.replace(
            behind(snapshot, progress.step),
            parts=parts,
            dropped_rows=max(part.dropped_rows for part in parts),
            dropped_batches=max(part.dropped_batches for part in parts),
            incomplete=any(part.incomplete for part in parts),
            error=refusal,
        )


def _with_drops(snapshot: Snapshot, progress: Progress, rank: int, error: str | None) -> Snapshot:
    reported = sum(state.reported_dropped_rows for state in snapshot.ranks if state.rank == rank)
    unreported_rows = max(progress.missing_rows - reported, 0)
    return dataclasses.replace(
        behind(snapshot, progress.step),
        dropped_rows=snapshot.dropped_rows + unreported_rows,
        dropped_batches=max(snapshot.dropped_batches, unreported_rows and progress.missing_batches),
        incomplete=snapshot.incomplete or unreported_rows > 0 or error is not None,
        error=error,
    )


def without_values(run: str, config: RunConfig, world_size: int) -> Snapshot:
    unknown = TaskSnapshot(
        window=NoValues(), lifetime=NoValues(), undefined={}, invalid_rows={"weight": 0, "prediction": 0, "label": 0}
    )
    return Snapshot(run=run, tasks={task.name: unknown for task in config.tasks}, world_size=world_size)


def behind(snapshot: Snapshot, step: int) -> Snapshot:
    """Returns it as seen by a rank that is at `step`."""
    steps = max(step - (snapshot.step or 0), 0)
    return snapshot if steps == snapshot.steps_behind else dataclasses.replace(snapshot, steps_behind=steps)


def fall_back(snapshot: Snapshot, step: int, world_size: int, error: str) -> Snapshot:
    """Marks what there is when the daemon gave no answer, naming the ranks not known to have reached `step`."""
    arrived = {rank.rank for rank in snapshot.ranks if rank.closed or (rank.step is not None and rank.step >= step)}
    missing = tuple(rank for rank in range(world_size) if rank not in arrived)
    return dataclasses.replace(behind(snapshot, step), incomplete=True, missing_ranks=missing, error=error)
