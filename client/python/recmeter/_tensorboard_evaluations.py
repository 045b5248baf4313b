"""Keeps a TensorBoard folder for each name of a run's evaluations, since their steps need not follow the history's."""

import hashlib
import re
from pathlib import Path

from recmeter._event_file import EventFile, Mark
from recmeter._results import Snapshot


class EvaluationFiles:
    """Its files lie in folders beside `history_file`."""

    def __init__(self, history_file: Path) -> None:
        self._history_file = history_file
        self._files: dict[str, EventFile] = {}

    def update(self, results: list[Snapshot]) -> int:
        """Mirrors the complete ones of `results`, which are oldest first. Returns how many it added."""
        series: dict[str, list[Snapshot]] = {name: [] for name in self._files}
        for result in results:
            if result.evaluation and not result.incomplete:
                series.setdefault(result.evaluation.name, []).append(result)
        return sum(self._mirror(name, own) for name, own in series.items())

    def close(self) -> None:
        while self._files:
            self._files.popitem()[1].close()

    def _mirror(self, name: str, results: list[Snapshot]) -> int:
        if name not in self._files:
            self._files[name] = EventFile(self._history_file.parent / _folder_of(name) / self._history_file.name)
        file = self._files[name]
        points = _points(name, results, file.marks)
        # The daemon forgets the oldest results, which the file keeps.
        forgotten = file.marks.index(points[0][0]) if points and points[0][0] in file.marks else 0
        written = file.marks[forgotten:]
        pairs = zip(written, points, strict=False)
        same = next((index for index, (mark, point) in enumerate(pairs) if mark != point[0]), None)
        same = min(len(written), len(points)) if same is None else same
        if same < len(written):
            file.drop_from(min([written[same].step, *(mark.step for mark, _ in points[same : same + 1])]))
        for mark, values in points[same:]:
            file.add(mark.step, mark.wall_time, values)
        file.flush()
        return len({mark for mark, _ in points} - set(written))


def _folder_of(name: str) -> str:
    plain = re.sub(r"^\.|[^\w.-]", "_", name)[:50]
    return plain if plain == name else f"{plain}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def _points(name: str, results: list[Snapshot], written: list[Mark]) -> list[tuple[Mark, dict[str, float]]]:
    """By step, with the latest of each. If none has a step they are numbered, in line with those already written."""
    times = [result.time.timestamp() if result.time else 0.0 for result in results]
    first = next((mark.step for mark in written if mark.wall_time in times[:1]), 1)
    has_steps = any(result.step is not None for result in results)
    points = {}
    for number, (result, time) in enumerate(zip(results, times, strict=True), first):
        if has_steps and result.step is None and number > first:
            continue  # Only a first one is taken to precede the training.
        step = (result.step or 0) if has_steps else number
        values = {
            f"{task}/{name}/{metric}": value
            for task, own in result.tasks.items()
            for metric, value in own.window.items()
        }
        points[step] = Mark(step, time, frozenset(values)), values
    return [points[step] for step in sorted(points)]
