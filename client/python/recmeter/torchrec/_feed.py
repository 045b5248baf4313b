"""One of a module's runs."""

import copy
import functools
import re
import time
from collections.abc import Mapping
from typing import Any

from recmeter._config import named_server
from recmeter._copying import another
from recmeter._errors import RecmeterError, Reporter
from recmeter._results import Snapshot, TaskSnapshot
from recmeter._run import Run
from recmeter._token import Token
from recmeter.torchrec._batches import BatchShaper, Update
from recmeter.torchrec._context import Context
from recmeter.torchrec._plan import RunPlan
from recmeter.torchrec._results import Reading
from recmeter.torchrec._values import REASONS_WITH_STAND_INS

_TRAINING = "training"  # A key beside the token's own: the latest update came in training mode.


class Feed:
    """Until its first update it leaves the run that has its name alone, since that is an earlier job's.

    So a token that is loaded before then is held until the values are used. A process that loads a model only to
    export or to evaluate it must not rewind the trainer's run, or fence the trainer out.

    A pickle is such a checkpoint. A copy has a run of its own, NAME.copy, since the original goes on.
    """

    closes_when_dropped = False
    needs_all_rows = False
    """Whether its window stands for one without bound, so that it has no values once a row has left."""
    _originals: dict[str, Any] | None
    """The token that a copy saves until it is used, so that it can stand for the original in a checkpoint."""

    def __init__(self, name: str, plan: RunPlan, options: dict[str, Any], context: Context) -> None:
        self.shaper = BatchShaper(plan, options.get("segment_by"), options.get("grouping_keys", False))
        names = {task.name for task in plan.tasks}
        together = [[task for task in group if task in names] for group in options.get("together", ())]
        options = options | {"grouping_keys": self.shaper.has_keys, "together": together}
        self.most_daemons = (named_server(options.get("server")) or "").count(",") + 1
        self.run = self._first_run = Run(name, plan.tasks, window=plan.window, **options)
        self.window = plan.window
        self._resumes = bool(options.get("resume"))
        self._plan = plan
        self._context = context
        self._begin_as(name)

    @functools.cached_property
    def run(self) -> Run:
        """Made when it is needed, by which time a pickle's process group has told its rank."""
        return another(self._first_run, self.name, rank=self._context.ranks.rank)

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self) | {"_held": self.save(), "closes_when_dropped": True}
        state.pop("run", None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._begin_as(self.name)
        self._originals = state["_originals"]
        self.load(state["_held"])

    def __deepcopy__(self, memo: dict[int, Any]) -> "Feed":
        other = Feed.__new__(Feed)
        vars(other).update(self.__getstate__())
        other._begin_as(f"{self.name}.copy")
        other._context, other._originals = copy.deepcopy(self._context, memo), self.save()
        return other

    def __del__(self) -> None:
        if self.closes_when_dropped and "run" in vars(self):
            self.run.close()

    def _begin_as(self, name: str) -> None:
        self.name = name
        self.step = 0
        self.has_used_token = False
        self.reset_is_due = False
        """The daemon missed a reset, so the run's values cover rows that they should not."""
        self._has_begun = False
        self._held: dict[str, Any] | None = None
        self._originals = None
        self._is_training = False
        self._unanswered_at: tuple[str, int] | None = None
        """The latest snapshot's version when a call last failed. None once the daemon has answered again."""
        self._reporter = Reporter(name)

    def send(self, batch: dict[str, Any], training: bool) -> None:
        if self._held is not None and self._held.get(_TRAINING) and not training:
            self.drop_token()
            self.report_unrestored("they are a trainer's, and this module is in eval mode, so it begins empty")
        self.use_token()
        self.run.update(**batch, step=self.step + 1)
        self.step += 1
        self._has_begun = True
        self._is_training = training

    def catch_up(self, step: int) -> None:
        """Keeps the ranks that have had more updates from waiting for this one, and lets `resume` take effect."""
        if step > self.step or (self._resumes and not self._has_begun):
            self.step = step - 1
            self.send(self.shaper.shape(Update({}, {}, {}, {})), self._is_training)

    def read(self, deadline: float) -> list[Reading]:
        outputs = self._plan.outputs
        if self._has_begun:
            tasks = self._read_tasks(deadline)
            values = [output.value.read(tasks.get(output.task), output.scope) for output in outputs]
        else:
            values = [output.value.of_no_rows() for output in outputs]
        return [Reading(o.head, o.tail, value, o.scalar, o.metric) for o, value in zip(outputs, values, strict=True)]

    def request_reset(self) -> None:
        """Its first try waits even for a daemon that was away, since a late reset takes newer rows with it."""
        self.reset_is_due = self._has_begun
        self._unanswered_at = None

    def reset_if_due(self, deadline: float) -> None:
        if not (self.reset_is_due and self._is_worth_waiting()):
            return
        try:
            self.run.reset(_seconds_until(deadline))
            self.reset_is_due = False
        except RecmeterError as error:
            self._unanswered_at = self._latest_version()
            self._reporter.warn_once(
                "reset", f"{error}. Its values read as NaN, and each compute ends by trying the reset again"
            )

    def save(self) -> dict[str, Any]:
        return self._held or self._originals or self.run.state_dict() | {_TRAINING: self._is_training}

    def load(self, state: Any) -> None:
        """Logs what it cannot restore."""
        try:
            token = Token.from_dict(state)
        except (TypeError, ValueError) as error:
            self.report_unrestored(error)
            return
        if self._originals is not None and token.run != self.name:
            self._originals = state
        elif token.is_of_nothing and not self._has_begun:
            self.drop_token()
        elif token.run != self.name:
            self.report_unrestored(f"the token belongs to run {token.run!r}")
        elif self._context.has_private_daemon:
            self.report_unrestored("a private daemon keeps no checkpoints; name a recmeterd that has a --data-dir")
        else:
            self._held = state
            if self._has_begun:
                self.use_token()

    def use_token(self) -> None:
        """Continues the run of the token that is held, if one is."""
        state = self._held
        if state is None and self._originals is not None and self._originals["step"] > 0:
            self.report_unrestored("a copy has rows of its own, and begins empty")
        self.drop_token()
        if state is None:
            return
        self.has_used_token = True
        self._is_training = bool(state.get(_TRAINING))
        self.step = max(state["step"], 0)  # The run's step follows the token, even if the rewind fails.
        try:
            self.run.load_state_dict(state, timeout=self._context.timeout)
        except RecmeterError as error:
            self.report_unrestored(error)
            if not self._has_begun:  # The run may have rows from after the checkpoint, which this model never saw.
                self.run.close()
                del self.run
                self.step = 0
        else:
            self._has_begun = True
            self.reset_is_due = False

    def drop_token(self) -> None:
        self._held = self._originals = None

    def report_unrestored(self, cause: object) -> None:
        self._reporter.warn_once(f"unrestored {cause}", f"its values are not restored: {cause}")

    def _read_tasks(self, deadline: float) -> Mapping[str, TaskSnapshot]:
        """Has only those whose values are fresh and complete: any number would pass for a measurement."""
        if self.reset_is_due or not self._is_worth_waiting():
            return {}
        snapshot = self.run.compute(_seconds_until(deadline))
        if snapshot.error is not None:
            self._unanswered_at = self._latest_version()
            return {}
        if not snapshot.run_id:
            return {}
        if self.needs_all_rows and snapshot.rows > self.window:
            self._reporter.warn_once(
                "outgrown", f"the values are NaN past {self.window} rows; give a window_size that the memory can hold"
            )
            return {}
        self._warn_of_gaps(snapshot)
        self._warn_of_invalid_rows(snapshot)
        incomplete = set(snapshot.incomplete_tasks)
        return {name: task for name, task in snapshot.tasks.items() if name not in incomplete}

    def _is_worth_waiting(self) -> bool:
        """After a failed call, only once the daemon shows that it is back.

        A new snapshot shows that too: a daemon with long passes may never answer a read that does not wait.
        """
        if self._unanswered_at == self._latest_version() and self.run.compute(timeout=0).error is not None:
            return False
        self._unanswered_at = None
        return True

    def _latest_version(self) -> tuple[str, int]:
        latest = self.run.latest()
        return (latest.run_id, latest.sequence) if latest else ("", 0)

    def _warn_of_gaps(self, snapshot: Snapshot) -> None:
        lost = f"{snapshot.dropped_rows} dropped and {snapshot.refused_rows} refused rows"
        if fault := next((part.error for part in snapshot.parts if part.error), None):
            self._reporter.warn_once("part", f"the values of one daemon's tasks are NaN: {fault}")
        elif ranks := list(snapshot.missing_ranks):
            self._reporter.warn_once(
                "late", f"the values are NaN: compute waited in vain for the rows of ranks {ranks}"
            )
        elif snapshot.incomplete:
            self._reporter.warn_once("incomplete", f"the values are NaN while the window lacks rows; there are {lost}")
        elif snapshot.dropped_rows or snapshot.refused_rows:
            self._reporter.warn_once("lost", f"the window is complete, but the lifetime values lack {lost}")

    def _warn_of_invalid_rows(self, snapshot: Snapshot) -> None:
        for task in self._plan.tasks:
            reasons = sorted(set(snapshot.tasks[task.name].undefined.values()) - REASONS_WITH_STAND_INS)
            for reason in reasons:
                kind = re.sub(r"[\d.]+", "", reason)  # The share of invalid rows changes from read to read.
                self._reporter.warn_once(f"{kind} {task.name}", f"task {task.name!r} has values of NaN: {reason}")
            for cause in ("weight", "label"):  # The run itself reports invalid predictions.
                if (rows := snapshot.tasks[task.name].invalid_rows[cause]) and not reasons:
                    self._reporter.warn_once(
                        f"{cause} {task.name}",
                        f"task {task.name!r}, of kind {task.kind}, has {rows} rows whose {cause} is NaN or out of "
                        "range, which are ignored",
                    )


def _seconds_until(deadline: float) -> float:
    return max(deadline - time.monotonic(), 0)
