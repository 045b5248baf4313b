"""From a `MetricsConfig` to the runs that compute it. What cannot be honoured is refused here."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

from recmeter._config import Kind, Task, check_integer
from recmeter.torchrec._config import MetricsConfig, RecComputeMode, RecMetricEnum, RecTaskInfo, value_of
from recmeter.torchrec._kinds import choose_kind
from recmeter.torchrec._table import TABLE
from recmeter.torchrec._values import Value

IMPLEMENTED = (*TABLE, RecMetricEnum.TOWER_QPS)
# TorchRec's generate_metric_module writes these into the `arguments` that it is given.
_INTERNAL_ARGUMENTS = {"enable_pt2_compile", "should_clone_update_inputs", "batch_size_stages"}
_PER_BATCH = {"gauc", "ndcg", "output", "precision_session_level", "recall_session_level", "scalar", "xauc"}
_BLIND_TO_WEIGHTS = {"output", "rauc", "scalar", "tower_qps", "unweighted_ne"}

_Result = TypeVar("_Result")


class Selected(NamedTuple):
    """One metric of one task."""

    metric: RecMetricEnum
    task: RecTaskInfo
    window: int
    arguments: dict[str, Any]

    @property
    def namespace(self) -> str:
        """What begins its keys."""
        return "qps" if self.metric is RecMetricEnum.TOWER_QPS else TABLE[self.metric].namespace or str(self.metric)

    def call(self, function: Callable[..., _Result]) -> _Result:
        """Calls it with the task and the arguments, and says whose fault an error is."""
        try:
            known = list(inspect.signature(function).parameters)[1:]
            if unknown := sorted(self.arguments.keys() - known):
                raise ValueError(f"unknown arguments {unknown}; it takes {known or 'none'}")
            return function(self.task, **self.arguments)
        except (TypeError, ValueError) as error:
            raise ValueError(f"metric {self.metric} of task {self.task.name!r}: {error}") from None


class Output(NamedTuple):
    """One key of the results."""

    head: str
    """The key, up to and including its "|"."""
    tail: str
    task: str
    scope: str
    value: Value
    scalar: bool
    metric: RecMetricEnum


class RunPlan(NamedTuple):
    window: int
    tasks: list[Task]
    outputs: list[Output]


def select(config: MetricsConfig) -> list[Selected]:
    selected = []
    for key, definition in config.rec_metrics.items():
        metric = _metric(key)
        if bool(definition.rec_tasks) == bool(definition.rec_task_indices):
            raise ValueError(f"metric {metric}: give either rec_tasks or rec_task_indices")
        count = len(config.rec_tasks)
        if outside := [index for index in definition.rec_task_indices or () if not -count <= index < count]:
            raise ValueError(f"metric {metric}: rec_task_indices has {outside}, but there are {count} tasks")
        window = check_integer(f"the window_size of metric {metric}", definition.window_size, least=1)
        arguments = {name: v for name, v in (definition.arguments or {}).items() if name not in _INTERNAL_ARGUMENTS}
        for task in definition.rec_tasks or [config.rec_tasks[index] for index in definition.rec_task_indices]:
            selected.append(Selected(metric, task, window, arguments))
            _check_options(config, metric, task)
    return selected


def is_fused(config: MetricsConfig) -> bool:
    return RecComputeMode(value_of(config.rec_compute_mode)) is not RecComputeMode.UNFUSED_TASKS_COMPUTATION


def plan_runs(selected: list[Selected], fused: bool, kind: Kind | None) -> list[RunPlan]:
    """Returns a run for each window size, the largest first."""
    by_task: dict[str, list[tuple[RecMetricEnum, Value]]] = defaultdict(list)
    by_window: dict[int, list[Output]] = defaultdict(list)
    keys: set[tuple[str, str]] = set()
    for item in sorted(selected, key=lambda item: item.metric is RecMetricEnum.TENSOR_WEIGHTED_AVG):
        if (entry := TABLE.get(item.metric)) is None:
            continue
        values = item.call(entry.values)
        outputs = list(_outputs(item, values, fused or entry.scalar))
        if any(output[:2] in keys for output in outputs):  # TorchRec lets tensor_weighted_avg hide weighted_avg.
            outputs = [output._replace(head=f"{item.metric}-{item.task.name}|") for output in outputs]
        keys.update(output[:2] for output in outputs)
        by_task[item.task.name] += [(item.metric, value) for value in values]
        by_window[item.window] += outputs
    kinds = {task: choose_kind(task, values, kind) for task, values in by_task.items()}
    classes = {task: value.classes for task, values in by_task.items() for _, value in values if value.classes}
    plans = []
    for window, outputs in sorted(by_window.items(), reverse=True):
        selections: dict[str, set[str]] = defaultdict(set)
        for output in outputs:
            selections[output.task].update(output.value.selections)
        # Sorted, so that the order of the configuration does not make it another run's.
        tasks = [Task(task, kinds[task], sorted(selections[task]), classes.get(task)) for task in sorted(selections)]
        plans.append(RunPlan(window, tasks, outputs))
    return plans


def _metric(key: object) -> RecMetricEnum:
    name = value_of(key)
    for metric in IMPLEMENTED:
        if metric.value == name:
            return metric
    advice = "; give ne the argument include_logloss" if name == "log_loss" else ""
    raise ValueError(f"metric {name} is not implemented{advice}")


def _check_options(config: MetricsConfig, metric: RecMetricEnum, task: RecTaskInfo) -> None:
    """Elsewhere these two options change no value: batch borders do not matter, and rows of weight 0 are masked."""
    if config.fused_update_limit > 1 and metric.value in _PER_BATCH:
        raise ValueError(
            f"fused_update_limit cannot be honoured with {metric}, which is defined per batch; set it to 0"
        )
    unweighted = metric is RecMetricEnum.TENSOR_WEIGHTED_AVG and not task.weighted
    if config.should_validate_update and (unweighted or metric.value in _BLIND_TO_WEIGHTS):
        raise ValueError(
            f"should_validate_update cannot be honoured with {metric}, which sees rows of weight 0; turn it off"
        )
    if not task.prediction_name and metric is not RecMetricEnum.TOWER_QPS:
        raise ValueError(
            f"metric {metric}: task {task.name!r} has no prediction_name, which only tower_qps can do without"
        )


def _outputs(item: Selected, values: list[Value], scalar: bool) -> Iterator[Output]:
    task = item.task.name
    for value in values:
        for prefix, scope in value.scopes.items():
            tail = prefix + (value.key or value.metric)
            yield Output(f"{item.namespace}-{task}|", tail, task, scope, value, scalar, item.metric)
