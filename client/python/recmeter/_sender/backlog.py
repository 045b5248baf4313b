"""The sender's end of the ring. What it learns goes into the ring at once, for the sender that may replace it."""

from recmeter._ring import TRAINING, Place, Produced, RewindState, Ring


class Backlog:
    def __init__(self, ring: Ring) -> None:
        self._ring = ring
        self.state = ring.consumed.read()
        self.refused: set[int] = set()
        """The sequence numbers of refused records that are not free yet."""
        self.flush_through = 0
        """Somebody is waiting for the records up to this one, so their sync should not wait for its interval."""
        self.confirmed_checkpoint_step: int | None = None

    def is_settled(self) -> bool:
        """Whether the daemon has every batch and checkpoint."""
        sequence = self._ring.produced.read().sequence
        return self._ring.is_empty() and not self.checkpoints_after(self.confirmed_checkpoint_step, sequence)

    def checkpoints_after(self, step: int | None, through: int) -> list[Produced]:
        """Returns those past a step that were made before the record after `through`."""
        return [
            checkpoint
            for checkpoint in self._ring.checkpoints()
            if (step is None or checkpoint.step > step) and checkpoint.sequence <= through
        ]

    def note_place(self, place: Place, run_id: str, attempt: int, origin_attempt: int) -> None:
        self._ring.run_id = run_id
        self._save(place=place, attempt=attempt, origin_attempt=origin_attempt)

    def note_lost_run(self) -> None:
        self.refused.clear()
        state = self.state
        self._save(
            place=Place.NONE, attempt=0, lost_batches=state.acknowledged_batches, lost_rows=state.acknowledged_rows
        )

    def note_join(self, attempt: int, accepted_through: int) -> None:
        """Forgets what a power cut may have undone. It is sent again, and may fare differently."""
        self.refused = {sequence for sequence in self.refused if sequence <= accepted_through}
        self.confirmed_checkpoint_step = None
        self._save(attempt=attempt)

    def note_rewind(self, state: RewindState) -> None:
        self._save(rewind=state)

    def free(self, through: int, *, discard: bool = False) -> int:
        """Gives the records up to a sequence number back, as acknowledged or as discarded. Returns their bytes."""
        freed_bytes = 0
        state = self.state._asdict()
        for record in self._ring.records(self.state, through):
            if not self._ring.is_committed(record):  # The GPU has yet to write there.
                break
            fates = ["discarded" if discard else "acknowledged"]
            if record.sequence in self.refused and not discard:
                self.refused.remove(record.sequence)
                fates.append("refused")
            if record.target == TRAINING:
                for fate in fates:
                    state[f"{fate}_batches"] += 1
                    state[f"{fate}_rows"] += record.rows
            state.update(sequence=record.sequence, end=record.end)
            freed_bytes += record.layout.size
        if state["sequence"] != self.state.sequence:
            self._save(**state)
        return freed_bytes

    def _save(self, **changes: int) -> None:
        self.state = self.state._replace(**changes)
        self._ring.consumed.write(self.state)
