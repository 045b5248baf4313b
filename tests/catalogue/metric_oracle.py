"""What a snapshot should hold: the rules for selections, scopes and slices.

A batch is a dictionary of columns. A task's are under (its name, "p"), "y" and optionally "w". The grouping keys are
under "keys", and each input is under its name.
"""

from dataclasses import dataclass
from urllib.parse import unquote

import additive_definitions  # noqa: F401
import batch_definitions  # noqa: F401
import error_definitions  # noqa: F401
import numpy as np
import window_definitions  # noqa: F401 (these imports fill the table)
from metric_rows import Rows, Undefined, attempt, need
from metric_table import ALIASES, METRICS

RANKED_KINDS = ("probability", "logit", "score")
CAME_BACK = (
    "a session id came back in a later batch; give the metric session_ids=global if ids hold for the whole pass, or "
    "session_ids=per_batch if they restart in each batch"
)


@dataclass(frozen=True)
class Task:
    name: str
    kind: str = "probability"
    metrics: tuple | list = ()
    classes: int = 0
    positive_label: float | None = None
    rounds: bool = True  # Its predictions, as a window does.

    def rows(self, batch):
        def column(role):
            values = batch.get((self.name, role), np.ones(size(batch)))
            return values.astype(np.float32).astype(float)

        sent, p = batch[self.name, "p"].astype(float), column("p")
        if self.kind == "probability":
            p = np.where((sent > 0.5) & (sent <= 1), 1 - (1 - sent).astype(np.float32).astype(float), p)
        inputs = {name: values for name, values in batch.items() if isinstance(name, str)}
        return Rows(self.kind, self.classes, p if self.rounds else sent, column("y"), column("w"), inputs)


def size(batch):
    return len(next(iter(batch.values())))


def cut(batch, start, end=None):
    return {name: values[start:end] for name, values in batch.items()}


def join(batches):
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def every_selection(kind, keys=True, without=()):
    """Each metric of a kind with each example of its arguments, named so that a failure shows them."""
    return [
        f"{name}:{example}:name={name}({example.replace(':', ',').replace('=', ' ')})" if example else name
        for name, metric in METRICS.items()
        if kind in metric.kinds and (keys or not metric.grouped) and name not in (*without, "auc_error_bound")
        for example in metric.examples
    ]


def parse_argument(key, text):
    if key in ("name", "input", "session", "session_ids"):
        return unquote(text)
    if key in ("k", "num_groups", "num_bins"):
        return int(text)
    return text == "true" if text in ("true", "false") else float(text)


def selected(task, keys):
    """Yields the name, metric and arguments of each value or list of values that a task has."""
    for selection in task.metrics or ["default"]:
        head, *pairs = selection.split(":")
        given = {key: parse_argument(key, text) for key, text in (pair.split("=", 1) for pair in pairs)}
        name = given.pop("name", None)
        members = {
            **ALIASES,
            "auc": ("auc", "auc_error_bound"),
            "default": [member for member, metric in METRICS.items() if task.kind in metric.default_kinds],
        }.get(head, (head,))
        for member in members:
            if keys or not METRICS[member].grouped:
                yield name or member, METRICS[member], METRICS[member].arguments | given


def over_rows(metric, function, rows, arguments):
    seen = metric.sees(rows, **arguments)
    need(len(seen) or not metric.empty, *metric.empty)
    return function(seen, **arguments)


def over_batches(metric, terms):
    terms = [each for each in terms if each is not None]
    numerator, denominator = np.sum(terms, axis=0) if terms else (0, 0)
    if not metric.empty:
        return numerator
    need(denominator > 0, *metric.per_batch, *(() if terms else metric.empty))
    return numerator / denominator


def take_over_cut_session(batches, session):
    """A session belongs to the batch in which it ends. Returns the index of a batch that gave rows to the last one."""
    last = batches[-1] = batches[-1].present
    earlier = next((i for i in reversed(range(len(batches) - 1)) if len(batches[i])), None)
    if earlier is None or not len(last) or batches[earlier].inputs[session][-1] != last.inputs[session][0]:
        return None
    moves = batches[earlier].inputs[session] == last.inputs[session][0]
    batches[earlier], batches[-1] = batches[earlier][~moves], batches[earlier][moves].then(last)
    return earlier


class Oracle:
    """A run's window and lifetime; or, without a window, an evaluation."""

    def __init__(self, tasks, window=None):
        self.tasks, self.window = tasks, window
        self.batches = []
        self._terms = {}

    def add(self, batch):
        """The first batch gives the columns their shape, even if it is empty."""
        if size(batch) or not self.batches:
            self.batches.append(batch)

    def keep(self, batches):
        """Goes back to when there were this many."""
        self.batches = self.batches[:batches] or [cut(self.batches[0], 0, 0)]
        self._terms = {}

    def window_rows(self, task):
        return task.rows(join(self.batches))[-(self.window or 0) :]

    def values(self):
        """Every number of a snapshot but the slices, under its task, scope and name."""
        everything = join(self.batches)
        values = {("rows",): size(everything), ("window_rows",): min(size(everything), self.window or np.inf)}
        for task in self.tasks:
            rows = {"lifetime": task.rows(everything), "window": self.window_rows(task)}
            invalid = invalid_rows(rows["lifetime"])
            if all(arguments.get("bounded") for *_, arguments in selected(task, True)):
                invalid["label"] -= len(rows["lifetime"].graded) - len(rows["lifetime"].counted)
            values |= {(task.name, "invalid", cause): n for cause, n in invalid.items()}
            for name, metric, arguments in selected(task, "keys" in everything):
                for scope in metric.scopes if self.window or "window" not in metric.scopes else ("window", "lifetime"):
                    value = self._value(task, name, metric, arguments, scope if self.window else "window", rows)
                    if isinstance(value, list):
                        values |= {(task.name, scope, f"{name}_{i}"): each for i, each in enumerate(value)}
                    else:
                        values[task.name, scope, name] = value
        return values

    def _value(self, task, name, metric, arguments, scope, rows):
        if metric.per_batch is None:
            function = (scope == "lifetime" and metric.lifetime) or metric.function
            return attempt(over_rows, metric, function, rows[scope], arguments)

        def terms_of(some):
            seen = metric.sees(some, **arguments)
            return metric.function(seen, **arguments) if len(seen) else None

        session, ids = arguments.get("session"), arguments.get("session_ids", "per_batch")
        if ids == "global" and not self.window:
            return attempt(over_batches, metric, [terms_of(rows["window"])])
        owned, terms = self._terms.setdefault((task.name, name), ([], []))
        for batch in self.batches[len(terms) :]:
            owned.append(task.rows(batch))
            if ids != "per_batch" and (earlier := take_over_cut_session(owned, session)) is not None:
                terms[earlier] = terms_of(owned[earlier])
            terms.append(terms_of(owned[-1]))
        if ids == "consecutive" and not self.window:
            sessions = np.concatenate([np.unique(each.inputs[session]) for each in owned])
            if len(np.unique(sessions)) < len(sessions):
                return Undefined(CAME_BACK)
        if scope == "window":
            fit = np.cumsum([size(batch) for batch in reversed(self.batches)]) <= (self.window or np.inf)
            return attempt(over_batches, metric, terms[-max(1, fit.sum()) :])
        latest = [each for each in terms if each is not None][-1:]
        return attempt(over_batches, metric, latest if metric.latest_batch_is_lifetime else terms)

    def slices(self, task, segment_by):
        """The numbers of each slice, under its value."""
        if task.kind not in RANKED_KINDS:
            return {}
        names = [name for name in ("auc", "ne", "calibration") if task.kind in METRICS[name].kinds]
        return {
            int(rows.inputs[segment_by][0]): {"rows": len(rows.counted)}
            | {name: attempt(over_rows, METRICS[name], METRICS[name].function, rows, {}) for name in names}
            for rows in self.window_rows(task).counted.split(segment_by)
        }


def invalid_rows(r):
    return {
        "weight": (~r.has_weight & (r.w != 0)).sum(),
        "prediction": (r.has_weight & ~r.valid_score).sum(),
        "label": (r.has_weight & r.valid_score & ~r.valid_label).sum(),
    }


def difference(found, expected, tolerance=1e-9):
    """How a value of the daemon's differs from the oracle's, or None. The tolerance is relative or absolute."""
    if isinstance(expected, Undefined):
        return None if found in expected.args else f"found {found!r}, expected {' or '.join(map(repr, expected.args))}"
    if any(value is None or isinstance(value, str) for value in (found, expected)):
        return None if found == expected else f"found {found!r}, expected {expected!r}"
    if abs(found - expected) <= tolerance * max(1, abs(expected)):
        return None
    return f"found {found!r}, expected {float(expected)!r}, off by {found - expected:.3g}"
