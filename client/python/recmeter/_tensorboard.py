"""Keeps a TensorBoard folder in step with a run's history."""

import re
import threading
from pathlib import Path
from typing import NamedTuple

from recmeter._client import Client
from recmeter._errors import RecmeterError, Reporter
from recmeter._event_file import EventFile, Mark
from recmeter._results import HistoryPoint, RunInfo
from recmeter._tensorboard_evaluations import EvaluationFiles

_WAITING_CANNOT_HELP = ("UNAUTHENTICATED", "PERMISSION_DENIED", "INVALID_ARGUMENT", "UNIMPLEMENTED")
_ABOUT_STEPS = ("step", "steps_behind")  # The axis shows that.
_UNREAD = "not read at this step"


class _Point(NamedTuple):
    mark: Mark
    attempt: int
    first_step: int
    values: dict[str, float]


class Exporter:
    def __init__(self, client: Client, run: str, logdir: Path, metrics: tuple[str, ...]) -> None:
        self._client = client
        self._run = run
        self._logdir = logdir
        self._metrics = metrics
        self._run_id = ""
        self._file: EventFile | None = None
        self._evaluations = EvaluationFiles(logdir)

    def update(self) -> int:
        """Returns how many points it added."""
        history = self._client.history(self._run, metrics=self._metrics)
        info = self._client.describe(self._run)
        if info.missing:  # The points that are written now would never get the rest of their tasks.
            raise RecmeterError(info.missing[0], "UNAVAILABLE")
        if self._file is None or info.run_id != self._run_id:
            self.close()
            self._file, self._run_id = EventFile(self._logdir / _file_of(info)), info.run_id
            self._evaluations = EvaluationFiles(self._logdir / _file_of(info))
        points = _curve([point for point in history if point.snapshot.run_id == info.run_id])
        added = _mirror(points, self._file)
        self._file.flush()
        if info.evaluations:
            metrics = [name for name in self._metrics if not name.startswith(("lifetime.", "interval."))]
            added += self._evaluations.update(self._client.evaluations(self._run, metrics=metrics))
        return added

    def follow(self, interval: float, stop: threading.Event) -> int:
        added, reporter = 0, Reporter(self._run)
        while True:
            stopping = stop.is_set()
            try:
                added += self.update()
                reporter = Reporter(self._run)
            except RecmeterError as error:
                if error.code in _WAITING_CANNOT_HELP:
                    raise
                reporter.warn_once(str(error.code), f"{error}; trying again every {interval:g} s")
            if stopping:
                return added
            stop.wait(interval)

    def close(self) -> None:
        self._evaluations.close()
        if self._file is not None:
            self._file.close()
            self._file = None


def _file_of(run: RunInfo) -> Path:
    """The id keeps a new run of the same name away from the curves of the old one."""
    name = re.sub(r"^\.|[^\w.-]", "_", run.name)[:50]
    created = int(run.create_time.timestamp()) if run.create_time else 0
    run_id = re.sub(r"\W", "_", run.run_id)[:8]
    return Path(f"{name}-{run_id}", f"events.out.tfevents.{created:010d}.recmeter")


def _curve(history: list[HistoryPoint]) -> list[_Point]:
    """The points by increasing step. As in TensorBoard itself, a point replaces those at or past its step."""
    has_steps = any(point.step is not None for point in history)
    points: list[_Point] = []
    for point in history:
        snapshot = point.snapshot
        step = point.step if has_steps else snapshot.rows
        if step is None:
            continue
        while points and points[-1].mark.step >= step:
            points.pop()
        unread = {
            f"{name}/{value.replace('.', '/', 1)}"
            for name, task in snapshot.tasks.items()
            for value, reason in task.undefined.items()
            if reason == _UNREAD
        }
        values = {tag: value for tag, value in snapshot.flat().items() if tag not in _ABOUT_STEPS and tag not in unread}
        mark = Mark(step, snapshot.time.timestamp() if snapshot.time else 0.0, frozenset(values))
        points.append(_Point(mark, snapshot.attempt, step if point.first_step is None else point.first_step, values))
    return points


def _has_absorbed(point: _Point, marks: list[Mark]) -> bool:
    """Whether thinning has made one point of all those. In a later attempt, a rewind may have undone them instead."""
    spans = point.first_step <= marks[0].step and point.mark.step > marks[-1].step
    return spans and point.attempt == 1 and point.mark.tags == marks[-1].tags


def _mirror(points: list[_Point], file: EventFile) -> int:
    """Appends the new points, after taking back those that a rewind or a reset has removed."""
    written = set(file.marks)
    shared = max((index + 1 for index, point in enumerate(points) if point.mark in written), default=0)
    due = points[shared:]
    if not shared and file.marks:
        if not (due and _has_absorbed(due[0], file.marks)):
            file.drop_from(file.marks[0].step)
    elif shared and (last := points[shared - 1]).mark != file.marks[-1]:
        # The daemon also thins its history. A rewind differs from that in that it starts a new attempt.
        thinned = due and due[0].attempt == last.attempt and due[0].mark.step > file.marks[-1].step
        if not thinned:
            file.drop_from(last.mark.step)
            due = [last, *due]
    for point in due:
        file.add(point.mark.step, point.mark.wall_time, point.values)
    return len(points) - shared
