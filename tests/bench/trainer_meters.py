"""The ways of measuring a training step that trainer.py compares."""

import contextlib
import math
import os
from pathlib import Path
from typing import Any

from torch import Tensor

import recmeter.torchrec
from bench.trainer_workload import BATCHES, TASKS, Workload
from support.torchrec import import_torchrec

METRICS = ["auc", "ne", "calibration", "ctr"]
READ_INTERVAL_STEPS = 100


class Meter:
    """No metrics, and the base of the other. Each gets a model's output as a dict, so making that costs all alike."""

    def __init__(self, name: str, workload: Workload) -> None:
        self.name = name
        self.workload = workload
        self.steps = 0
        self._keys = [[f"{task}_{column}" for task in TASKS] for column in "pyw"]

    def output_of(self, predictions: Tensor) -> dict[str, Tensor]:
        batch = self.steps % BATCHES
        self.steps += 1
        output: dict[str, Tensor] = {}
        columns = (predictions, self.workload.labels[batch], self.workload.weights[batch])
        for keys, column in zip(self._keys, columns, strict=True):
            output.update(zip(keys, column.unbind(), strict=True))
        return output

    def observe(self, output: dict[str, Tensor]) -> None:
        """What the training loop does after a step."""

    def cpu_seconds(self) -> float:
        """Of the processes that it has started."""
        return 0.0

    def check(self) -> dict[str, Any]:
        """Fails unless its values are right, and returns the evidence."""
        return {}


class ModuleMeter(Meter):
    """A RecMetricModule with a full window: TorchRec's own, fused, or the drop-in with the given options."""

    def __init__(
        self, name: str, workload: Workload, window: int, stack: contextlib.ExitStack, options: dict[str, Any] | None
    ) -> None:
        super().__init__(name, workload)
        config: Any = recmeter.torchrec
        modules: Any = recmeter.torchrec
        if options is None:
            import_torchrec()
            from torchrec.metrics import metric_module as modules  # type: ignore[no-redef]
            from torchrec.metrics import metrics_config as config  # type: ignore[no-redef]
        tasks = [config.RecTaskInfo(task, f"{task}_y", f"{task}_p", f"{task}_w") for task in TASKS]
        definition = config.RecMetricDef(rec_tasks=tasks, window_size=window)
        whole = config.MetricsConfig(
            rec_tasks=tasks,
            rec_metrics={config.RecMetricEnum(metric): definition for metric in METRICS},
            rec_compute_mode=config.RecComputeMode.FUSED_TASKS_COMPUTATION,
            compute_interval_steps=READ_INTERVAL_STEPS,
        )
        self._window, self._is_drop_in = window, options is not None
        before = _children()
        self._module = modules.generate_metric_module(
            modules.RecMetricModule, whole, workload.rows, 1, 0, {}, workload.device, module_kwargs=options
        )
        if self._is_drop_in:
            stack.callback(self._module.shutdown)
        for _ in range(math.ceil(window / workload.rows / READ_INTERVAL_STEPS) * READ_INTERVAL_STEPS):
            self._module.update(self.output_of(workload.predictions[self.steps % BATCHES]))
        self._module.compute().resolve()
        self._processes = _children() - before

    def observe(self, output: dict[str, Tensor]) -> None:
        self._module.update(output)
        if self._module.should_compute():
            self._module.compute().resolve()

    def cpu_seconds(self) -> float:
        return sum(int(field) for pid in self._processes for field in _status(pid)[11:13]) / os.sysconf("SC_CLK_TCK")

    def check(self) -> dict[str, Any]:
        values, expected = self._module.compute().resolve(), self.workload.expected
        auc = expected(0, self.steps, self._window)["auc"]
        ne = expected(0, self.steps, self.steps * self.workload.rows)["ne"]
        error = max(
            abs(float(values[f"auc-{TASKS[0]}|window_auc"]) - auc),
            abs(float(values[f"ne-{TASKS[0]}|lifetime_ne"]) - ne),
        )
        if not error < (1e-9 if self._is_drop_in else 1e-3):  # Part of TorchRec's arithmetic is float32.
            raise RuntimeError(f"{self.name} is {error} from scikit-learn")
        return {"largest_error": error, "backend": self._module.runs[0].compute().backend if self._is_drop_in else None}


def _status(pid: int | str) -> list[str]:
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def _children() -> set[int]:
    found = set()
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if int(_status(folder.name)[1]) == os.getpid():
                found.add(int(folder.name))
    return found
