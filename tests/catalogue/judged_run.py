"""A run of a real daemon, fed together with the oracle."""

import base64
import itertools

import numpy as np
from metric_oracle import Oracle, cut, difference, size

from e2e.raw_calls import RawWriter

ROLES = {"p": "predictions", "y": "labels", "w": "weights"}
MAX_SLICES = 256
_serial = itertools.count()


def column(values):
    return {"dtype": f"DTYPE_{values.dtype.name.upper()}", "data": base64.b64encode(values.tobytes()).decode()}


def columns(task="t", **values):
    """A batch from lists: a task's p, y and w, and any keys and inputs."""
    return {(task, name) if name in ROLES else name: np.array(each) for name, each in values.items()}


def config(tasks, window=1000, **fields):
    def task_config(task):
        metrics = [{"name": selection} for selection in task.metrics]
        return {
            "name": task.name,
            "kind": f"TASK_KIND_{task.kind.upper()}",
            "metrics": metrics,
            "classes": task.classes,
            "positive_label": task.positive_label,
        }

    # The oracle leaves invalid rows out, however many they are.
    fields.setdefault("on_invalid", "ON_INVALID_IGNORE")
    return {"tasks": [task_config(task) for task in tasks], "window_rows": window, **fields}


def result(value):
    """A MetricValue's number, or its reason."""
    return getattr(value, value.WhichOneof("result"))


def scope_of(snapshot, scope="window"):
    """The values of a snapshot's only task, by name."""
    (task,) = snapshot.tasks
    return {value.name: result(value) for value in getattr(task, scope)}


def numbers(snapshot):
    """A snapshot in the form of Oracle.values."""
    found = {("rows",): snapshot.rows, ("window_rows",): snapshot.window_rows}
    for task in snapshot.tasks:
        for cause in ("weight", "prediction", "label"):
            found[task.name, "invalid", cause] = getattr(task.invalid_rows, cause)
        for scope in ("window", "lifetime"):
            for value in getattr(task, scope):
                key = (task.name, scope, value.name)
                found[key] = "given twice" if key in found else result(value)
    return found


class JudgedRun:
    """Collects every value that differs, and fails with them all at the end of the `with` block."""

    def __init__(self, raw, tasks, window=1000, source=None, name=None, **fields):
        if source and source.keys:
            fields["grouping_keys"] = True
        self.name = name or f"run{next(_serial)}"
        self.tasks, self.source, self.segment_by = tasks, source, fields.get("segment_by")
        self.oracle = Oracle(tasks, window)
        self.segment_names = {}
        self._differences = {}
        self.info = raw.call("OpenRun", run=self.name, config=config(tasks, window, **fields)).run
        self.connect(raw)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        __tracebackhide__ = True
        self.writer.close()
        self.call("DeleteRun")
        lines = [f"{key}: {notes[0]} ({len(notes)} in all)" for key, notes in self._differences.items()]
        if lines:
            heading = (
                f"{len(lines)} values differ on the {self.info.backend} backend, with {self.source or 'fixed rows'}"
            )
            raise AssertionError("\n".join([heading, *lines]))

    def connect(self, raw, rank=0, world_size=1):
        """By default it joins as the only rank of a new attempt."""
        self.raw, self.sequence = raw, 0
        membership = {"rank": rank, "world_size": world_size}
        self.writer = RawWriter(raw, self.name, f"writer{next(_serial)}", membership=membership)

    def call(self, name, **request):
        return self.raw.call(name, run=self.name, **request)

    def message(self, batch, **fields):
        tasks = [
            {field: column(batch[task.name, role]) for role, field in ROLES.items() if (task.name, role) in batch}
            for task in self.tasks
        ]
        inputs = [{"name": each.name, "column": column(batch[each.name])} for each in self.info.inputs]
        keys = {"grouping_keys": column(batch["keys"])} if "keys" in batch else {}
        return {"rows": size(batch), "tasks": tasks, "inputs": inputs, **keys, **fields}

    def submit(self, *parts):
        """Sends the messages of one batch, and returns its refusal, if it has one."""
        self.sequence += 1
        messages = [{"batch": {**part, "sequence": self.sequence, "continued": True}} for part in parts]
        messages[-1]["batch"]["continued"] = False
        acknowledgement = self.writer.send(*messages).acknowledgement
        while acknowledgement.accepted_through < self.sequence:
            acknowledgement = self.writer.send().acknowledgement
        return next(iter(acknowledgement.refusals), None)

    def send(self, batch, cuts=(), names=None, oracle=None, **fields):
        """Sends a batch that must be accepted, in parts that begin at `cuts`."""
        parts = [self.message(cut(batch, *ends), **fields) for ends in itertools.pairwise([0, *cuts, None])]
        parts[0]["segment_names"] = [{"value": value, "name": name} for value, name in (names or {}).items()]
        refusal = self.submit(*parts)
        assert refusal is None, refusal.message
        self.segment_names = (names or {}) | self.segment_names
        (oracle or self.oracle).add(batch)

    def evaluate(self, batches, name="valid"):
        """Sends and seals an evaluation. Returns its result and its oracle."""
        oracle = Oracle(self.tasks)
        for batch in batches:
            self.send(batch, oracle=oracle, evaluation={"name": name})
        return self.finish(oracle, name), oracle

    def finish(self, oracle, name="valid"):
        rows = sum(map(size, oracle.batches))
        return self.call("FinishEvaluation", evaluation={"name": name}, submitted_rows=rows).snapshot

    def read(self, *metrics):
        return self.call("GetSnapshot", metrics=list(metrics)).snapshot

    def compare(self, when, found, expected, tolerance=1e-9):
        """Notes how two dictionaries differ, in their keys too."""
        for key in expected | found:
            if note := difference(found.get(key), expected.get(key), tolerance):
                self._differences.setdefault(" ".join(map(str, key)), []).append(f"{note} {when}")

    def judge(self, when, snapshot=None, oracle=None):
        """Compares all of a snapshot with the oracle."""
        snapshot, oracle = snapshot or self.read(), oracle or self.oracle
        self.compare(when, numbers(snapshot), oracle.values())
        for task, found in zip(self.tasks, snapshot.tasks, strict=True):
            self.judge_slices(when, found, oracle.slices(task, self.segment_by) if self.segment_by else {})

    def judge_slices(self, when, task, slices):
        """Slices of equal size may come in any order, so each is judged by the value that it claims."""
        sizes = sorted((each["rows"] for each in slices.values()), reverse=True)
        found = {
            (task.name, "slice sizes"): str([each.rows for each in task.slices]),
            (task.name, "distinct slices"): len({each.value for each in task.slices}),
            (task.name, "omitted slices"): task.omitted_slices,
        }
        shown = sizes[:MAX_SLICES]
        expected = dict(zip(found, (str(shown), len(shown), len(sizes) - len(shown)), strict=True))
        self.compare(when, found, expected)
        for each in task.slices:
            found = {"name": each.name, "rows": each.rows} | {value.name: result(value) for value in each.window}
            expected = {"name": self.segment_names.get(each.value, "")} | slices.get(each.value, {})
            keyed = ({(task.name, "slice", name): value for name, value in side.items()} for side in (found, expected))
            self.compare(f"for value {each.value} {when}", *keyed)
