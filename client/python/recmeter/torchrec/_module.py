"""The module that a training loop calls."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from recmeter._config import check_integer
from recmeter._run import Run
from recmeter.torchrec._config import RecTaskInfo, StateMetric
from recmeter.torchrec._model_out import parse_task_model_outputs
from recmeter.torchrec._rates import Throughput
from recmeter.torchrec._rec_metrics import RecMetrics
from recmeter.torchrec._results import DeferrableMetrics, MetricsFuture, to_tensors

_HOST = torch.device("cpu")
_KEY_STARTS = ("rec_metrics.", "throughput_metric.", "_trained_batches", "comms_module.")
"""Of this module's entries in a state dict, and of TorchRec's."""


class RecMetricModule(torch.nn.Module):
    """Made by `generate_metric_module`. As in TorchRec, every rank calls `compute`, `reset` and `sync`."""

    def __init__(
        self,
        batch_size: int,
        world_size: int,
        rec_tasks: Sequence[RecTaskInfo],
        rec_metrics: RecMetrics,
        throughput_metric: Throughput | None = None,
        state_metrics: Mapping[str, StateMetric] | None = None,
        compute_interval_steps: int = 100,
        min_compute_interval: float = 0.0,
        max_compute_interval: float = math.inf,
    ) -> None:
        super().__init__()
        if not 0 <= min_compute_interval <= max_compute_interval or max_compute_interval == 0:
            raise ValueError(
                f"min_compute_interval ({min_compute_interval}) and max_compute_interval ({max_compute_interval}) "
                "must be a range of seconds"
            )
        self.batch_size = batch_size
        self.world_size = world_size
        self.rec_tasks = list(rec_tasks)
        self.rec_metrics = rec_metrics
        self.throughput_metric = throughput_metric
        self.state_metrics = dict(state_metrics or {})
        self.compute_interval_steps = check_integer("compute_interval_steps", compute_interval_steps, least=1)
        self.min_compute_interval = min_compute_interval
        self.max_compute_interval = max_compute_interval
        self.trained_batches = 0
        self.compute_count = 0
        self.oom_count = 0
        self.last_compute_time = -1.0
        self._context = rec_metrics.context
        self._reader: ThreadPoolExecutor | None = None
        if self._has_interval():
            self._context.ranks.require_group("min_compute_interval or max_compute_interval")

    @property
    def runs(self) -> list[Run]:
        """One for each window size, the largest first."""
        return [feed.run for feed in self.rec_metrics.feeds]

    def update(self, model_out: Mapping[str, Any], **kwargs: Any) -> None:
        """Adds a batch, without waiting for the GPU or the network. `gauc` takes the keyword `num_candidates`."""
        self._update_rec_metrics(model_out, **kwargs)
        if self.throughput_metric:
            self.throughput_metric.update()
        self.trained_batches += 1

    def should_compute(self) -> bool:
        return self.trained_batches % self.compute_interval_steps == 0

    def compute(self) -> DeferrableMetrics:
        """Returns the values over all ranks. Those of a run are NaN while it lacks rows, or the daemon is away."""
        others = self._begin_compute(self.compute_throughput())
        return DeferrableMetrics(self.rec_metrics.compute() | others)

    def async_compute(self) -> MetricsFuture:
        """Returns at once. The values come on the CPU, and cover at least the updates so far."""
        throughput = self.throughput_metric.read() if self.throughput_metric else []
        results, future = self._begin_compute(to_tensors(throughput, _HOST)), MetricsFuture()
        future.set_running_or_notify_cancel()
        towers = self.rec_metrics.read_towers()
        self.rec_metrics.continue_runs()

        def finish() -> None:
            try:
                if self._context.reports_tasks:
                    runs = self.rec_metrics.read_runs(self._context.new_deadline())
                    results.update(to_tensors([*towers, *runs], _HOST))
            except Exception as error:
                future.set_exception(error)
            else:
                future.set_result(results)

        self._reader = self._reader or ThreadPoolExecutor(1, "recmeter-compute")
        self._reader.submit(finish)
        return future

    def compute_throughput(self) -> DeferrableMetrics:
        return self.throughput_metric.compute() if self.throughput_metric else DeferrableMetrics()

    def local_compute(self) -> DeferrableMetrics:
        """The values of the tasks under keys with "local_". With several ranks, only between `sync` and `unsync`."""
        return self.rec_metrics.local_compute()

    def sync(self) -> None:
        """Lets `local_compute` give the values over all ranks. A resume token always covers them all."""
        self.rec_metrics.sync()

    def unsync(self) -> None:
        self.rec_metrics.unsync()

    def reset(self) -> None:
        """Empties the windows and the lifetime values. Throughput and `trained_batches` stay."""
        self._finish_reads()
        self.rec_metrics.reset()

    def get_required_inputs(self) -> list[str] | None:
        return self.rec_metrics.get_required_inputs()

    def get_pre_compute_states(self, pg: object = None) -> dict[str, Any]:
        """The entries of `state_dict`, nested for `load_pre_compute_states`. They cover all ranks, whatever `pg`."""
        return {"recmeter": {"module": dict(self._parts().state_dict())}}

    def load_pre_compute_states(self, source: Mapping[str, Any]) -> None:
        """Also takes TorchRec's, of which only the throughput carries over."""
        theirs = source.get("throughput", {}).get("throughput", {})
        state = source.get("recmeter", {}).get("module") or {f"throughput_metric.{k}": v for k, v in theirs.items()}
        self._finish_reads()
        self._parts().load_state_dict(state, strict=False)

    def load_state_dict_hook(self, state_dict: dict[str, Any], prefix: str, *_: Any) -> None:
        """For a subclass to override, to change a state dict before it is loaded."""

    def shutdown(self) -> None:
        """Sends what is pending and closes the runs. Exiting does so too."""
        self._finish_reads()
        self.rec_metrics.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_reader": None}

    def _prepare_model_out_for_metrics(self, model_out: Mapping[str, Any]) -> Mapping[str, Any]:
        """For a subclass to override, to change the model's output before the tasks' tensors are looked up in it."""
        return model_out

    def _update_rec_metrics(self, model_out: Mapping[str, Any], **kwargs: Any) -> None:
        """For a subclass to override, if its model's output has another form."""
        if self.rec_metrics:
            model_out = self._prepare_model_out_for_metrics(model_out)
            labels, predictions, weights, inputs = parse_task_model_outputs(
                self.rec_tasks, model_out, self.get_required_inputs()
            )
            kwargs["required_inputs"] = {**kwargs.get("required_inputs", {}), **inputs}
            self.rec_metrics.update(predictions=predictions, labels=labels, weights=weights, **kwargs)

    def _begin_compute(self, results: DeferrableMetrics) -> DeferrableMetrics:
        """Adds the state metrics."""
        self.compute_count += 1
        self._adjust_compute_interval()
        for namespace, source in self.state_metrics.items():
            results.update({f"{namespace}|{name}": value for name, value in source.get_metrics().items()})
        return results

    def _has_interval(self) -> bool:
        return (self.min_compute_interval, self.max_compute_interval) != (0, math.inf)

    def _adjust_compute_interval(self) -> None:
        """Once, from the time between the first two computes."""
        before, self.last_compute_time = self.last_compute_time, self._context.clock()
        if self._has_interval() and self.compute_count == 2:
            self._tune_interval(self.last_compute_time - before)

    def _tune_interval(self, seconds: float) -> None:
        """A rank that is within the range has no wish."""
        least, most = self.min_compute_interval, self.max_compute_interval
        wish = 0
        if seconds > 0 and not least <= seconds <= most:
            aim = least + 1 if most == math.inf else (least + most) / 2 if least else most - (most > 1)
            wish = max(int(aim / seconds * self.compute_interval_steps), 1)
        (largest,) = self._context.ranks.largest([wish], self.rec_metrics.device)
        self.compute_interval_steps = largest or self.compute_interval_steps

    def _finish_reads(self) -> None:
        if self._reader is not None:
            self._reader.shutdown()
            self._reader = None

    def _parts(self) -> torch.nn.Module:
        """Those with entries in the state dict, without any of a subclass."""
        parts = torch.nn.Module()
        parts.add_module("rec_metrics", self.rec_metrics)
        parts.add_module("throughput_metric", self.throughput_metric)
        return parts

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *arguments: Any) -> None:
        self._finish_reads()
        self.load_state_dict_hook(state_dict, prefix, *arguments)
        own = {prefix + name for name, _ in self.named_buffers()}
        starts = tuple(prefix + start for start in _KEY_STARTS)
        for key in [key for key in state_dict if key.startswith(starts) and key not in own]:
            del state_dict[key]  # TorchRec's, or of a metric that is no longer configured.
        super()._load_from_state_dict(state_dict, prefix, *arguments)
