"""TorchRec's two ways of measuring a training step."""

import contextlib
import queue
import time
from concurrent.futures import Future
from typing import Any

import torch
from torch import Tensor
from torch._C._distributed_c10d import HashStore

from bench.trainer_meters import METRICS, READ_INTERVAL_STEPS, Meter, require
from bench.trainer_workload import TASKS, Workload
from support.torchrec import import_torchrec

_PATIENCE_SECONDS = 300


class TorchRecMeter(Meter):
    def __init__(self, workload: Workload, window: int, name: str = "TorchRec, fused") -> None:
        import_torchrec()
        from torchrec.metrics import metrics_config

        super().__init__(name, workload)
        tasks = [metrics_config.RecTaskInfo(task, f"{task}_y", f"{task}_p", f"{task}_w") for task in TASKS]
        definition = metrics_config.RecMetricDef(rec_tasks=tasks, window_size=window)
        config = metrics_config.MetricsConfig(
            rec_tasks=tasks,
            rec_metrics={metrics_config.RecMetricEnum(metric): definition for metric in METRICS},
            rec_compute_mode=metrics_config.RecComputeMode.FUSED_TASKS_COMPUTATION,
            compute_interval_steps=READ_INTERVAL_STEPS,
        )
        self._module = self._generate(config)
        self._window = window
        self._keys = [[f"{task}_{column}" for task in TASKS] for column in "pyw"]

    def check(self) -> dict[str, float]:
        return self._compare(self._compute(), self.steps, sums_too=True)

    def _generate(self, config: Any) -> Any:
        from torchrec.metrics.metric_module import RecMetricModule, generate_metric_module

        return generate_metric_module(RecMetricModule, config, self.workload.rows, 1, 0, {}, self.workload.device)

    def _compare(self, values: Any, steps: int, *, sums_too: bool) -> dict[str, float]:
        window = self.workload.expected(0, steps, self._window)
        error = abs(float(values[f"auc-{TASKS[0]}|window_auc"]) - window["auc"])
        if sums_too:
            lifetime = self.workload.expected(0, steps, steps * self.workload.rows)
            error = max(error, abs(float(values[f"ne-{TASKS[0]}|lifetime_ne"]) - lifetime["ne"]))
        require(error < 1e-3, f"{self.name} is {error} from scikit-learn")  # Part of its arithmetic is float32.
        return {"largest_error": error}

    def _update(self, predictions: Tensor, labels: Tensor, weights: Tensor) -> None:
        outputs: dict[str, Tensor] = {}
        for keys, column in zip(self._keys, (predictions, labels, weights), strict=True):
            outputs.update(zip(keys, column.unbind(), strict=True))
        self._module.update(outputs)
        if not self.filling and self._module.should_compute():
            self._compute()

    def _compute(self) -> Any:
        return self._module.compute().resolve()


class OffloadedMeter(TorchRecMeter):
    """CPUOffloadedRecMetricModule, which updates and computes in two threads of the trainer."""

    def __init__(self, workload: Workload, window: int, stack: contextlib.ExitStack) -> None:
        torch.distributed.init_process_group("gloo", store=HashStore(), rank=0, world_size=1)
        stack.callback(torch.distributed.destroy_process_group)
        super().__init__(workload, window, "TorchRec, offloaded")
        self._first_asked: tuple[int, float] | None = None
        self._first_answer: Future[tuple[Any, float]] = Future()

    def settle(self) -> None:
        # Its thread holds updates back until it has ten, or a request like this one, which computes no task.
        self._module.compute_throughput().resolve()

    def check(self) -> dict[str, float]:
        """Waits for the first result alone. Each of the others would take as long again."""
        jobs = self._module.compute_queue
        with contextlib.suppress(queue.Empty):
            while True:
                jobs.get_nowait()
                jobs.task_done()
        jobs.join()
        assert self._first_asked is not None
        steps, asked = self._first_asked
        values, answered = self._first_answer.result(_PATIENCE_SECONDS)
        # Its snapshot shares the sums with the updates that follow, so only its AUC is of a known step.
        return self._compare(values, steps, sums_too=False) | {"lag_seconds": answered - asked}

    def _generate(self, config: Any) -> Any:
        from torchrec.metrics.cpu_offloaded_metric_module import CPUOffloadedRecMetricModule
        from torchrec.metrics.metric_module import generate_metric_module

        options = {"model_out_device": self.workload.device, "update_queue_size": 100_000}
        return generate_metric_module(
            CPUOffloadedRecMetricModule,
            config,
            self.workload.rows,
            1,
            0,
            {},
            torch.device("cpu"),
            module_kwargs=options,
        )

    def _compute(self) -> Any:
        results = self._module.async_compute()
        if self._first_asked is None:
            self._first_asked = (self.steps, time.monotonic())
            results.subscribe(self._note_answer, on_error=self._first_answer.set_exception)

    def _note_answer(self, values: Any) -> None:
        self._first_answer.set_result((values, time.monotonic()))
