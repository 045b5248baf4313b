"""Reading runs from a notebook or a script."""

import json
import os
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from datetime import datetime
from pathlib import Path
from types import TracebackType
from typing import Any, overload

from recmeter import _config, _convert
from recmeter._analysis import Comparison, Curves, MetricInfo
from recmeter._credentials import Credentials, connection_settings
from recmeter._errors import RecmeterError, require_extra, warn
from recmeter._explanation import Explanation, from_explanation, to_step_range
from recmeter._joins import RunComparison
from recmeter._results import HistoryPoint, RunInfo, Snapshot, Spike
from recmeter._supervisor import Supervisor
from recmeter._tags import to_tags

_LEAST_TIMEOUT_SECONDS = 0.001
_JOIN_SECONDS = 600.0
_MOST_RESTARTS = 10
_REPORT_SECONDS = 86_400.0  # A report is many calls, each with a timeout of its own.
_RECONNECT_SECONDS = 5.0  # What a call may take beside its timeout.


class Client:
    """Reads from a daemon. A call that fails, or takes more than `timeout` seconds, raises `RecmeterError`.

    `server` defaults to RECMETER_SERVER, then to 127.0.0.1:50551, and `credentials` to the environment's. With a
    list, or commas, it finds each run among those daemons, and reads one that is spread over them as a whole.

    Like `Run`, it speaks gRPC from a process of its own, and may be used from any thread but not from a forked process.
    """

    def __init__(
        self,
        server: str | Sequence[str] | None = None,
        *,
        timeout: float = 30.0,
        credentials: Credentials | None = None,
    ) -> None:
        self._timeout = max(_config.check_timeout("timeout", timeout), _LEAST_TIMEOUT_SECONDS)
        self._pid = os.getpid()
        settings = connection_settings(_config.named_server(server), credentials, self._timeout)
        self._supervisor = Supervisor(settings, (), on_news=lambda *_: None)
        self._stop = weakref.finalize(self, self._supervisor.stop)

    def list_runs(
        self,
        pattern: str | None = None,
        *,
        tags: Mapping[str, object] | None = None,
        show: str | Sequence[str] = (),
        sort: str | Sequence[str] = (),
        descending: bool = False,
    ) -> list[RunInfo]:
        """Returns the runs that match a pattern such as "sweep-*" and have the tags, without ranks and checkpoints.

        They come by name, or in the order of `sort`. That and `show` name `RunInfo.values`, such as "auc",
        "click.lifetime.ne", "valid.auc" or "lr". A tag of None matches any value.
        """
        shown = _config.check_names("show", [show] if isinstance(show, str) else show)
        by = _config.check_names("sort", [sort] if isinstance(sort, str) else sort)
        pattern = "" if pattern is None else _config.check_text("pattern", pattern)
        query = {"pattern": pattern, "tags": to_tags(tags), "values": list(dict.fromkeys(shown + by))}
        response = self._call("ListRuns", **query, by=by, descending=bool(descending))
        for failure in response["failures"]:
            warn(f"the list lacks the runs of a daemon: {failure}")
        return [_convert.from_run_info(run) for run in response["runs"]]

    def delete(self, run: str) -> None:
        """Removes the run of exactly this name."""
        self._call("DeleteRun", run=run)

    def delete_runs(
        self, pattern: str, *, tags: Mapping[str, object] | None = None, confirm: bool | Callable[[list[RunInfo]], bool]
    ) -> list[str]:
        """Removes the runs that `list_runs` gives, if `confirm` is True or says so of them. Returns their names."""
        runs = self.list_runs(_config.check_text("pattern", pattern), tags=tags)
        if not runs or not (confirm(runs) if callable(confirm) else confirm):
            return []
        deleted = []
        for run in runs:
            try:
                self._call("DeleteRun", run=run.name, run_id=run.run_id)
                deleted.append(run.name)
            except RecmeterError as error:
                if error.code != "NOT_FOUND":
                    raise
        return deleted

    def describe(self, run: str) -> RunInfo:
        """Returns a run's configuration, ranks, evaluations and checkpoints."""
        return _convert.from_run_info(self._call("DescribeRun", run=run)["run"])

    def snapshot(self, run: str, *, metrics: Sequence[str] | None = None, max_age: float = 0.0) -> Snapshot:
        """Returns a run's values: fresh ones, unless a cached snapshot of at most `max_age` seconds will do."""
        age = _convert.to_duration(_config.check_timeout("max_age", max_age))
        response = self._call("GetSnapshot", run=run, metrics=_config.check_names("metrics", metrics), max_age=age)
        return _convert.from_snapshot(response["snapshot"])

    def evaluation(self, run: str, name: str, *, ordinal: int | None = None, attempt: int | None = None) -> Snapshot:
        """Returns the most recently sealed evaluation that matches."""
        counts = _given_counts(ordinal=ordinal, attempt=attempt)
        response = self._call("GetEvaluation", run=run, name=_config.check_text("name", name), **counts)
        return _convert.from_snapshot(response["snapshot"])

    def evaluations(self, run: str, name: str | None = None, *, metrics: Sequence[str] | None = None) -> list[Snapshot]:
        """Returns the sealed evaluations, oldest first, each with its `step` and its values under `window`."""
        name = "" if name is None else _config.check_text("name", name)
        fields = {"run": run, "name": name, "metrics": _config.check_names("metrics", metrics)}
        pages = [self._call("ListEvaluations", **fields)]
        while token := pages[-1]["next_page_token"]:
            pages.append(self._call("ListEvaluations", **fields, page_token=token))
        return [_convert.from_snapshot(result) for page in pages for result in page["evaluations"]]

    def history(
        self,
        run: str,
        *,
        metrics: Sequence[str] | None = None,
        min_step: int | None = None,
        max_step: int | None = None,
        min_time: datetime | None = None,
        max_time: datetime | None = None,
        max_points: int | None = None,
        parts: bool = False,
    ) -> list[HistoryPoint]:
        """Returns the points within the inclusive bounds, oldest first, thinned evenly to `max_points`.

        `metrics` may name the third scope, as in "interval.ne". With `parts`, each rank and slice has its interval too.
        """
        fields: dict[str, Any] = _given_counts(min_step=min_step, max_step=max_step)
        for name, bound in (("min_time", min_time), ("max_time", max_time)):
            if bound is not None:
                if not isinstance(bound, datetime):
                    raise TypeError(f"{name} must be a datetime, not {bound!r}")
                fields[name] = _convert.to_bound(name, bound)
        if max_points is not None:
            fields["max_points"] = _config.check_integer("max_points", max_points, least=1, bits=32)
        fields.update(run=run, metrics=_config.check_names("metrics", metrics), parts=bool(parts), page_bytes=2**32 - 1)
        points: list[HistoryPoint] = []
        token, restarts = "", 0
        while True:
            try:
                page = self._call("GetHistory", page_token=token, **fields)
            except RecmeterError as error:
                if error.code != "ABORTED" or restarts == _MOST_RESTARTS:
                    raise
                points, token, restarts = [], "", restarts + 1  # The points were thinned meanwhile.
                continue
            points += map(_convert.from_history_point, page["points"])
            if not (token := page["next_page_token"]):
                return points

    def spikes(self, run: str) -> list[Spike]:
        """Returns the spikes of NE that the history keeps, by task and then oldest first."""
        no_points = {"metrics": ["interval.rows"], "max_time": "1970-01-01T00:00:00Z"}
        return _convert.from_spikes(self._call("GetHistory", run=run, **no_points))

    def explain(
        self,
        run: str,
        steps: tuple[int, int] | None = None,
        *,
        baseline: tuple[int, int] | None = None,
        task: str | None = None,
    ) -> Explanation:
        """Says how NE and calibration changed in those steps, and which ranks and slices did it.

        A range includes both its ends. `steps` defaults to each task's worst spike, and `baseline` to the steps before.
        """
        task = "" if task is None else _config.check_text("task", task)
        ranges = {"steps": to_step_range("steps", steps), "baseline": to_step_range("baseline", baseline)}
        return from_explanation(self._call("ExplainChange", run=run, task=task, **ranges))

    def metrics(self) -> list[MetricInfo]:
        """Returns the metrics that a task can select."""
        return [_convert.from_metric_info(metric) for metric in self._call("ListMetrics")["metrics"]]

    def curves(self, run: str, task: str | None = None, *, buckets: int = 100, evaluation: str | None = None) -> Curves:
        """Returns a task's ROC, precision-recall and calibration curves, in at most `buckets` points.

        They are of the window, or of the latest `evaluation` of that name. `task` may be left out if the run has one.
        """
        task = "" if task is None else _config.check_text("task", task)
        buckets = _config.check_integer("buckets", buckets, least=1, bits=32)
        response = self._call("GetCurves", run=run, task=task, buckets=buckets, evaluation=_choice(evaluation))
        return _convert.from_curves(response)

    @overload
    def compare(self, run: str, task_a: str, task_b: str, *, evaluation: str | None = None) -> Comparison: ...
    @overload
    def compare(
        self, run_a: str, run_b: str, /, *, evaluation: str, tasks: Sequence[str] | None = None
    ) -> RunComparison: ...
    def compare(
        self,
        run: str,
        task_a: str,
        task_b: str | None = None,
        *,
        evaluation: str | None = None,
        tasks: Sequence[str] | None = None,
    ) -> Comparison | RunComparison:
        """Returns how AUC and NE differ between A and B, which score the same rows: B less A, with 95% intervals.

        `compare(run, task_a, task_b)` takes two tasks, over the window or the latest `evaluation` of that name.
        `compare(run_a, run_b, evaluation=name)` joins two runs' evaluations by example id, for `tasks` or for all that
        both have. That may take 10 minutes longer than the client's timeout.
        """
        choice = _choice(evaluation)
        if task_b is not None and tasks is None:
            task_a, task_b = _config.check_text("task_a", task_a), _config.check_text("task_b", task_b)
            response = self._call("CompareTasks", run=run, task_a=task_a, task_b=task_b, evaluation=choice)
            return _convert.from_comparison(response)
        if task_b is not None or choice is None:
            raise TypeError("call compare(run, task_a, task_b), or compare(run_a, run_b, evaluation=name, tasks=None)")
        other_run, tasks = _config.check_text("run_b", task_a), _config.check_names("tasks", tasks)
        fields = {"other_run": other_run, "evaluation": choice, "other_evaluation": choice, "tasks": tasks}
        joined = _convert.from_join(self._call("CompareEvaluations", _JOIN_SECONDS, run=run, **fields))
        if (missing := [task for task in tasks if task not in joined.tasks]) or not joined.tasks:
            named = f" {missing[0]!r}" if missing else ""
            sides = f"only A has {list(joined.tasks_only_a)}, and only B {list(joined.tasks_only_b)}"
            raise RecmeterError(f"the evaluations share no task{named} that has an AUC; {sides}", "NOT_FOUND")
        return joined

    def write_tensorboard(
        self,
        run: str,
        logdir: str | os.PathLike[str],
        *,
        metrics: Sequence[str] | None = None,
        follow: bool = False,
        interval: float = 10.0,
        stop: threading.Event | None = None,
    ) -> int:
        """Brings the run's folder in `logdir` up to date with its history, and returns how many points it added.

        With `follow` it does so every `interval` seconds, and once more when `stop` is set. It then waits for a daemon
        or a run that is not there. Needs the package `tensorboard`.
        """
        require_extra("tensorboard", extra="tensorboard")
        from recmeter._tensorboard import Exporter

        names = _config.check_names("metrics", metrics)
        if (interval := _config.check_timeout("interval", interval)) == 0:
            raise ValueError("interval must be more than 0 seconds")
        with closing(Exporter(self, _config.check_text("run", run), Path(logdir), names)) as exporter:
            return exporter.follow(interval, stop or threading.Event()) if follow else exporter.update()

    def write_report(
        self, runs: str | Sequence[str], output: str | os.PathLike[str], *, tasks: Sequence[str] | None = None
    ) -> None:
        """Writes the page that `recmeter report` does. `runs` are names or patterns, and the first is the baseline."""
        path, names = Path(output), _config.check_names("runs", [runs] if isinstance(runs, str) else runs)
        page = self._call("MakePage", _REPORT_SECONDS, runs=names, tasks=_config.check_names("tasks", tasks))
        path.write_text(page["value"], encoding="utf-8")

    def close(self) -> None:
        self._stop()

    def __enter__(self) -> "Client":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.close()

    def _call(self, rpc: str, wait: float = 0.0, /, **fields: Any) -> Any:
        if "run" in fields:
            fields["run"] = _config.check_text("run", fields["run"])
        if os.getpid() != self._pid:
            raise RecmeterError(f"this Client belongs to process {self._pid}; a forked process must open its own")
        deadline = time.monotonic() + self._timeout + wait + _RECONNECT_SECONDS
        reply = self._supervisor.call({"call": rpc, "request": fields, "wait": wait}, deadline)
        if reply.error is not None:
            raise RecmeterError(reply.error, reply.code)
        return json.loads(reply.body)


def _choice(evaluation: str | None) -> dict[str, str] | None:
    return None if evaluation is None else {"name": _config.check_text("evaluation", evaluation)}


def _given_counts(**counts: int | None) -> dict[str, int]:
    return {name: _config.check_integer(name, count, least=0) for name, count in counts.items() if count is not None}
