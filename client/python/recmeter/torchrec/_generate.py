"""Builds a module from a configuration, and opens its runs."""

import contextlib
import time
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from recmeter import _config
from recmeter._errors import Reporter
from recmeter._run import RUN_OPTIONS
from recmeter.torchrec import _plan
from recmeter.torchrec._config import (
    BatchSizeStage,
    MetricsConfig,
    RecMetricEnum,
    StateMetric,
    StateMetricEnum,
    value_of,
)
from recmeter.torchrec._context import Context
from recmeter.torchrec._feed import Feed
from recmeter.torchrec._kinds import SLICED_KINDS
from recmeter.torchrec._module import RecMetricModule
from recmeter.torchrec._ranks import Ranks
from recmeter.torchrec._rates import Throughput, TowerQps
from recmeter.torchrec._rec_metrics import RecMetrics

_FROM_THE_CONFIGURATION = {"tasks", "window", "metrics", "classes", "rank", "world_size"}
_TORCHREC_CLASSES = {"RecMetricModule", "CPUOffloadedRecMetricModule"}
# They tune TorchRec's threads.
_OFFLOAD_OPTIONS = {
    "model_out_device",
    "update_queue_size",
    "compute_queue_size",
    "update_batch_size",
    "clone_model_out",
}
# TorchRec calls these with tensors of state, which only the daemon has here.
_STATE_HOOKS = (
    "_get_metric_states",
    "_get_rec_metric_states",
    "_get_throughput_metric_states",
    "_load_rec_metric_states",
)


def generate_metric_module(
    metric_class: type[Any],
    metrics_config: MetricsConfig,
    batch_size: int,
    world_size: int,
    my_rank: int,
    state_metrics_mapping: Mapping[StateMetricEnum, StateMetric],
    device: torch.device | str,
    process_group: Any = None,
    batch_size_stages: Sequence[BatchSizeStage] | None = None,
    module_kwargs: Mapping[str, Any] | None = None,
) -> RecMetricModule:
    """Returns a module whose metrics recmeterd computes, without waiting for the daemon.

    `module_kwargs` takes `run`, the run's name; `server` and the other options of `recmeter.Run` that the configuration
    leaves open; `compute_timeout`, in seconds; and `clock`, which replaces `time.monotonic` in the rates. Anything else
    goes to the constructor of `metric_class`.
    """
    config, extra = metrics_config, dict(module_kwargs or {})
    metric_class = _own_class(metric_class, extra)
    if fixed := sorted(extra.keys() & _FROM_THE_CONFIGURATION):
        raise ValueError(f"module_kwargs cannot set {fixed}, which generate_metric_module's other arguments decide")
    options = {key: extra.pop(key) for key in extra.keys() & RUN_OPTIONS}
    if options.get("grouping_keys", True) is not True:
        raise ValueError("module_kwargs can set grouping_keys only to True; without it, the metrics decide")
    is_private = _config.named_server(options.get("server")) is None
    selected, fused = _plan.select(config), _plan.is_fused(config)
    plans = _plan.plan_runs(selected, fused, options.pop("kind", None))
    _config.check_together(options.get("together", ()), [item.task.name for item in selected])
    if plans and not is_private and "run" not in extra:
        raise ValueError('name the run, which others may read from the daemon: module_kwargs={"run": NAME}')
    name = _config.check_text("run", extra.pop("run", "torchrec"))
    ranks = Ranks(my_rank, world_size, process_group)
    timeout = _config.check_timeout("compute_timeout", extra.pop("compute_timeout", 30.0))
    clock = extra.pop("clock", time.monotonic)
    context = Context(ranks, clock, timeout, config.compute_on_all_ranks, Reporter(name), is_private)
    if unread := sorted({item.task.name for item in selected} - {task.name for task in config.rec_tasks}):
        context.reporter.warn_once("unread", f"update skips the tasks {unread}: MetricsConfig.rec_tasks lacks them")
    unsliced = {task.name: task.kind for plan in plans for task in plan.tasks if task.kind not in SLICED_KINDS}
    if options.get("segment_by") is not None and unsliced:
        advice = "select ne for one whose predictions are probabilities"
        context.reporter.warn_once("unsliced", f"segment_by gives no slices for these kinds: {unsliced}; {advice}")
    towers = [_tower(item, fused, context) for item in selected if item.metric is RecMetricEnum.TOWER_QPS]
    batch_size = _config.check_integer("batch_size", batch_size, least=0)
    rate = config.throughput_metric
    throughput = Throughput(rate, batch_size, batch_size_stages, context) if rate else None
    state_metrics = _state_metrics(config, state_metrics_mapping)

    with contextlib.ExitStack() as on_error:
        feeds: list[Feed] = []
        options |= {"rank": my_rank, "world_size": world_size}
        options.setdefault("device", "auto" if torch.device(device).type == "cuda" else "cpu")
        for plan in plans:
            feeds.append(Feed(f"{name}.window-{plan.window}" if feeds else name, plan, options, context))
            on_error.callback(feeds[-1].run.close, timeout=0)
        module: RecMetricModule = metric_class(
            batch_size=batch_size,
            world_size=world_size,
            rec_tasks=config.rec_tasks,
            rec_metrics=RecMetrics(feeds, towers, selected, context),
            throughput_metric=throughput,
            state_metrics=state_metrics,
            compute_interval_steps=config.compute_interval_steps,
            min_compute_interval=config.min_compute_interval,
            max_compute_interval=config.max_compute_interval,
            **extra,
        ).to(device)
        on_error.pop_all()
    return module


def _own_class(metric_class: type[Any], extra: dict[str, Any]) -> type[Any]:
    if issubclass(metric_class, RecMetricModule):
        if hooks := [name for name in _STATE_HOOKS if hasattr(metric_class, name)]:
            raise TypeError(
                f"{metric_class.__name__} defines {hooks}, which cannot be honoured: recmeterd keeps the states; "
                "override get_pre_compute_states and load_pre_compute_states"
            )
        return metric_class
    if metric_class.__module__.startswith("torchrec.") and metric_class.__name__ in _TORCHREC_CLASSES:
        for option in _OFFLOAD_OPTIONS:
            extra.pop(option, None)
        return RecMetricModule
    raise TypeError(f"metric_class {metric_class.__name__} must derive from recmeter.torchrec.RecMetricModule")


def _tower(item: _plan.Selected, fused: bool, context: Context) -> TowerQps:
    context.ranks.require_group("tower_qps")
    window_rows = context.ranks.share_of(item.window)
    return item.call(lambda task, warmup_steps=100: TowerQps(task.name, window_rows, fused, warmup_steps, context))


def _state_metrics(config: MetricsConfig, mapping: Mapping[StateMetricEnum, StateMetric]) -> dict[str, StateMetric]:
    sources = {value_of(key): source for key, source in (mapping or {}).items()}
    names = [StateMetricEnum(value_of(key)).value for key in config.state_metrics]
    if missing := [name for name in names if name not in sources]:
        raise ValueError(f"state_metrics has {missing}, which state_metrics_mapping lacks")
    return {f"{name}-{name}": sources[name] for name in names}
