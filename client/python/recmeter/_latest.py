"""The snapshots that a trainer has without asking the daemon."""

import dataclasses
import functools
import pickle
import time

from recmeter._config import RunConfig
from recmeter._launch import Membership
from recmeter._results import NoValues, Snapshot, TaskSnapshot
from recmeter._ring import Ring
from recmeter._supervisor import Supervisor


def without_values(run: str, config: RunConfig, world_size: int) -> Snapshot:
    unknown = TaskSnapshot(
        window=NoValues(), lifetime=NoValues(), undefined={}, invalid_rows={"weight": 0, "prediction": 0, "label": 0}
    )
    return Snapshot(run=run, tasks={task.name: unknown for task in config.tasks}, world_size=world_size)


@functools.lru_cache(maxsize=16)
def _unpickle(data: bytes) -> Snapshot:
    snapshot: Snapshot = pickle.loads(data)
    return snapshot


def newest(supervisor: Supervisor, ring: Ring, membership: Membership) -> Snapshot | None:
    """Returns the last one received, with what this rank knows and the daemon did not know then."""
    latest, refusal = supervisor.latest, supervisor.refusal
    if latest is None or latest.own != (supervisor.settings.has_own_values or membership.world_size > 1):
        if refusal is None:
            return None
        nothing = without_values(supervisor.settings.run, supervisor.settings.config, membership.world_size)
        return dataclasses.replace(behind(nothing, ring.produced.read().step), incomplete=True, error=refusal)
    snapshot = _unpickle(latest.pickled_snapshot)
    snapshot = dataclasses.replace(snapshot, age=snapshot.age + time.monotonic() - latest.received)
    if not latest.own:
        return snapshot
    produced = ring.produced.read()
    batches, rows = ring.consumed.read().missing(produced)
    reported = sum(rank.reported_dropped_rows for rank in snapshot.ranks if rank.rank == membership.rank)
    unreported_rows = max(rows - reported, 0)
    return dataclasses.replace(
        behind(snapshot, produced.step),
        dropped_rows=snapshot.dropped_rows + unreported_rows,
        dropped_batches=max(snapshot.dropped_batches, unreported_rows and batches),
        incomplete=snapshot.incomplete or unreported_rows > 0 or refusal is not None,
        error=refusal,
    )


def behind(snapshot: Snapshot, step: int) -> Snapshot:
    """Returns it as seen by a rank that is at `step`."""
    return dataclasses.replace(snapshot, steps_behind=max(step - (snapshot.step or 0), 0))


def fall_back(snapshot: Snapshot, step: int, world_size: int, error: str) -> Snapshot:
    """Marks what there is when the daemon gave no answer, naming the ranks not known to have reached `step`."""
    arrived = {rank.rank for rank in snapshot.ranks if rank.closed or (rank.step is not None and rank.step >= step)}
    missing = tuple(rank for rank in range(world_size) if rank not in arrived)
    return dataclasses.replace(behind(snapshot, step), incomplete=True, missing_ranks=missing, error=error)
