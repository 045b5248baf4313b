"""TorchRec's `*MetricComputation` classes. Each object is one metric of the table, on a run of its own."""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from recmeter._config import check_integer
from recmeter._copying import without_credentials
from recmeter._launch import Launch
from recmeter._run import RUN_OPTIONS, Run
from recmeter.torchrec._config import MetricsConfig, RecMetricDef, RecMetricEnum, RecMetricException, RecTaskInfo
from recmeter.torchrec._generate import generate_metric_module
from recmeter.torchrec._module import RecMetricModule
from recmeter.torchrec._plan import IMPLEMENTED
from recmeter.torchrec._ranks import has_group
from recmeter.torchrec._rec_metrics import RecMetrics
from recmeter.torchrec._reports import MetricComputationReport, to_report
from recmeter.torchrec._tokens import ResumeTokens

_MOST_WINDOW_ROWS = 10**9  # The daemon's. Programs give more, such as sys.maxsize, to mean all the rows.
_UNBOUNDED_WINDOW_ROWS = 10**8  # Over all tasks. The daemon wants 5 GB to be free, and takes it as rows come.
_UNREAD_WINDOW_ROWS = 1 << 16
_RING_BYTES = 64 << 20  # Less than a run's usual, since a job has many of these.
_NEED_THEIR_ROWS = {"auc", "auprc", "rauc", "scalar"}
_BLIND_TO_PREDICTIONS = {"output", "scalar", "tensor_weighted_avg", "tower_qps"}
_BLIND_TO_PREDICTIONS |= {"num_missing_labels", "num_positive_samples", "sum_weights"}
_LIFETIMES_FIRST = {"average", "mse", "nmse"}
_OPTIONS = {*RUN_OPTIONS, "run", "compute_timeout"}
_WITHOUT_EFFECT = ("enable_pt2_compile", "compute_with_cache")

_ACRONYMS = {"auc", "auprc", "ctr", "gauc", "mae", "mse", "ne", "nmse", "pr", "qps", "rauc", "xauc"}
_ODD_MODULES = {
    "precision_session_level": "precision_session",
    "recall_session_level": "recall_session",
    "recalibrated_calibration": "calibration_with_recalibration",
    "recalibrated_ne": "ne_with_recalibration",
}


class RecMetricComputation(torch.nn.Module):
    """One metric of `n_tasks` tasks, over the last `window_size` rows for each rank of the process group.

    Its keywords are the metric's arguments, and what `generate_metric_module` takes in `module_kwargs`. Every rank
    makes its computations in the same order, and calls `compute`, `reset` and `sync`. Dropping it closes the run.
    """

    _metric: RecMetricEnum

    def __init__(
        self,
        my_rank: int,
        batch_size: int,
        n_tasks: int,
        window_size: int,
        compute_on_all_ranks: bool = False,
        should_validate_update: bool = False,
        compute_mode: object = None,
        process_group: Any = None,
        fused_update_limit: int = 0,
        allow_missing_label_with_zero_weight: bool = False,
        **arguments: Any,
    ) -> None:
        super().__init__()
        if not hasattr(self, "_metric"):
            raise TypeError("recmeterd keeps the states, so a metric with its own must derive from TorchRec's class")
        self._my_rank, self._batch_size, self._compute_on_all_ranks = my_rank, batch_size, compute_on_all_ranks
        self._n_tasks = check_integer("n_tasks", n_tasks, least=1)
        self._window_size = check_integer("window_size", window_size, least=1, bits=128)
        if allow_missing_label_with_zero_weight:
            arguments["allow_missing_label_with_zero_weight"] = True
        self._is_alone = not arguments.pop("sync_on_compute", True)
        self._tasks, self._task_input = _tasks(self._n_tasks, arguments)
        self._options = {name: arguments.pop(name) for name in arguments.keys() & _OPTIONS}
        self._arguments = {name: value for name, value in arguments.items() if name not in _WITHOUT_EFFECT}
        self._open(process_group)

    @property
    def runs(self) -> list[Run]:
        return [feed.run for feed in self._current().feeds]

    def update(
        self,
        *,
        predictions: Tensor | None,
        labels: Tensor,
        weights: Tensor | None,
        required_inputs: Mapping[str, Tensor] | None = None,
        num_candidates: Tensor | None = None,
        **_: Any,
    ) -> None:
        """Takes tensors of [tasks, rows], without waiting for the GPU or the network."""
        if predictions is None:
            if self._metric.value not in _BLIND_TO_PREDICTIONS:
                raise RecMetricException(f"{self._metric} needs predictions, not None")
            predictions = torch.zeros_like(labels)
        inputs = dict(required_inputs or {})
        if self._task_input is not None:
            if self._task_input not in inputs:
                raise RecMetricException(f"{self._metric} needs {self._task_input!r} in required_inputs")
            inputs |= self._by_task(self._task_input, inputs[self._task_input], may_be_shared=True)
        elif self._metric is RecMetricEnum.NDCG:  # Its tasks have the same sessions.
            inputs = {name: ids[0] if ids.ndim > 1 else ids for name, ids in inputs.items()}
        self._current().update(
            predictions=self._by_task("predictions", predictions),
            labels=self._by_task("labels", labels),
            weights=None if weights is None else self._by_task("weights", weights, may_be_shared=True),
            required_inputs=inputs,
            num_candidates=num_candidates,
        )

    def pre_compute(self) -> None:
        """As in TorchRec, it does nothing."""

    def compute(self) -> list[MetricComputationReport]:
        """The values over all ranks. Ranks above 0 get none, unless `compute_on_all_ranks`."""
        reports = self._reports(self._current().compute())
        return reports if self._my_rank == 0 or self._compute_on_all_ranks else []

    def local_compute(self) -> list[MetricComputationReport]:
        """With several ranks, only between `sync` and `unsync`."""
        return self._reports(self._current().local_compute())

    def sync(self) -> None:
        self._current().sync()

    def unsync(self) -> None:
        self.rec_metrics.unsync()

    def reset(self) -> None:
        self._current().reset()

    def shutdown(self) -> None:
        self.rec_metrics.close()

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "_compute"):
            raise TypeError(f"{cls.__name__}._compute cannot be honoured: recmeterd keeps the states; override compute")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_options": without_credentials(self._options)}

    def _open(self, group: Any) -> None:
        self._may_get_peers = not (self._is_alone or has_group())
        world_size = dist.get_world_size(group) if has_group() and not self._is_alone else 1
        options: dict[str, Any] = {"run": f"torchrec.{self._metric}", "device": "cpu", "buffer_bytes": _RING_BYTES}
        options |= self._options
        if world_size > 1 and world_size != dist.get_world_size():  # Other groups and jobs may have the same name.
            start = Launch(options["run"], None, None, None).settle().launch_id
            options.setdefault("launch_id", f"{start}/{dist.get_global_rank(group, 0)}")
        window = self._window_size * world_size
        is_unbounded = window >= _MOST_WINDOW_ROWS
        needs_rows = self._metric.value in _NEED_THEIR_ROWS or bool(self._arguments.get("include_standard_error"))
        if is_unbounded:
            window = _UNBOUNDED_WINDOW_ROWS // self._n_tasks if needs_rows else _UNREAD_WINDOW_ROWS
        self._window_is_lifetime = is_unbounded and not needs_rows
        definition = RecMetricDef(self._tasks, window_size=window, arguments=self._arguments)
        on_all = self._compute_on_all_ranks or self._my_rank == 0
        config = MetricsConfig(self._tasks, {self._metric: definition}, compute_on_all_ranks=on_all)
        rank = dist.get_rank(group) if world_size > 1 else 0
        module = generate_metric_module(RecMetricModule, config, 0, world_size, rank, {}, "cpu", group, None, options)
        self.rec_metrics = module.rec_metrics
        for feed in self.rec_metrics.feeds:  # One at most.
            feed.closes_when_dropped, feed.needs_all_rows = True, is_unbounded and needs_rows
            # Not under the window's size, which is not known before the process group is.
            self.rec_metrics.resume_token = ResumeTokens({"run": feed})

    def _current(self) -> RecMetrics:
        """Takes up a process group that has come since, and keeps what has been loaded."""
        if self._may_get_peers and has_group() and dist.get_world_size() > 1:
            early = self.rec_metrics
            if any(feed.step for feed in early.feeds):
                raise RecMetricException(f"{self._metric} was used before init_process_group; call that first")
            for feed in early.feeds:  # One at most. A copy has a name of its own.
                self._options["run"] = feed.name
            self._open(None)
            self.rec_metrics.to(early.device).train(self.training).load_state_dict(early.state_dict())
        return self.rec_metrics

    def _by_task(self, what: str, tensor: Tensor, may_be_shared: bool = False) -> dict[str, Tensor]:
        if self._n_tasks == 1 or (may_be_shared and tensor.shape[:-1].numel() == 1):
            return {task.name: tensor for task in self._tasks}
        if tensor.ndim < 2 or len(tensor) != self._n_tasks:
            raise ValueError(f"{what} has shape {list(tensor.shape)}, not [tasks, rows] with {self._n_tasks} tasks")
        return {task.name: row for task, row in zip(self._tasks, tensor.unbind(), strict=True)}

    def _reports(self, results: Mapping[str, Tensor]) -> list[MetricComputationReport]:
        by_key = defaultdict(list)
        for key, value in results.items():
            by_key[key.partition("|")[2].removeprefix("local_")].append(value if value.ndim else value[None])
        reports = []
        for key in by_key:
            is_lifetime = self._window_is_lifetime and key.startswith("window_")
            values = by_key[key.replace("window_", "lifetime_", 1) if is_lifetime else key]
            reports.append(to_report(key, torch.cat(values)))
        if self._metric.value in _LIFETIMES_FIRST:  # Programs pick reports by their place.
            reports[1:3] = reversed(reports[1:3])
        return reports

    def _load_from_state_dict(self, state_dict: Any, prefix: str, metadata: Any, strict: bool, *errors: Any) -> None:
        """Passes over the states in a checkpoint of TorchRec's."""
        super()._load_from_state_dict(state_dict, prefix, metadata, False, *errors)


def _tasks(count: int, arguments: dict[str, Any]) -> tuple[list[RecTaskInfo], str | None]:
    """Takes out the arguments that a module has in its tasks.

    Also returns the name of an input that has a row for each task, if one has. A task reads its row by its own name.
    """
    tasks = [RecTaskInfo(f"task_{index}") for index in range(count)]
    shared = None
    for task, is_negative in zip(tasks, arguments.pop("is_negative_task_mask", None) or [False] * count, strict=True):
        task.is_negative_task = is_negative
    if sessions := arguments.pop("session_metric_def", None):
        shared = sessions.session_var_name
        for task in tasks:
            task.session_metric_def = dataclasses.replace(sessions, session_var_name=task.name)
    if averaged := arguments.pop("tasks", None):
        shared = averaged[0].tensor_name if count == 1 else "target_tensor"
        for task, theirs in zip(tasks, averaged, strict=True):
            task.tensor_name, task.weighted = theirs.tensor_name and task.name, theirs.weighted
    return tasks, shared


def _define(metric: RecMetricEnum) -> type[RecMetricComputation]:
    words = (word.upper() if word in _ACRONYMS else word.title() for word in metric.value.split("_") if word != "level")
    name = "NDCGComputation" if metric is RecMetricEnum.NDCG else f"{''.join(words)}MetricComputation"
    members = {"_metric": metric, "__module__": __package__, "__doc__": RecMetricComputation.__doc__}
    return type(name, (RecMetricComputation,), members)


CLASSES = {each.__name__: each for each in map(_define, IMPLEMENTED)}
MODULES = [_ODD_MODULES.get(metric.value, metric.value) for metric in IMPLEMENTED]
"""Where TorchRec has them."""
