"""TorchRec's metrics interface, computed by recmeterd. It needs PyTorch, but not TorchRec.

Import these names from here instead of `torchrec.metrics`, and name a run in `generate_metric_module`'s
`module_kwargs`. docs/frameworks.md lists what differs.
"""

import sys
from typing import TYPE_CHECKING

from recmeter.torchrec import _computation
from recmeter.torchrec._computation import RecMetricComputation
from recmeter.torchrec._config import (
    BatchSizeStage,
    DefaultMetricsConfig,
    DefaultTaskInfo,
    EmptyMetricsConfig,
    MetricsConfig,
    RecComputeMode,
    RecMetricDef,
    RecMetricEnum,
    RecMetricException,
    RecTaskInfo,
    SessionMetricDef,
    StateMetric,
    StateMetricEnum,
    ThroughputDef,
)
from recmeter.torchrec._generate import generate_metric_module
from recmeter.torchrec._model_out import parse_task_model_outputs
from recmeter.torchrec._module import RecMetricModule
from recmeter.torchrec._reports import MetricComputationReport, MetricName, MetricPrefix
from recmeter.torchrec._results import DeferrableMetrics, MetricsFuture

__all__ = [
    "BatchSizeStage",
    "DefaultMetricsConfig",
    "DefaultTaskInfo",
    "DeferrableMetrics",
    "EmptyMetricsConfig",
    "MetricComputationReport",
    "MetricName",
    "MetricPrefix",
    "MetricsConfig",
    "MetricsFuture",
    "RecComputeMode",
    "RecMetricComputation",
    "RecMetricDef",
    "RecMetricEnum",
    "RecMetricException",
    "RecMetricModule",
    "RecTaskInfo",
    "SessionMetricDef",
    "StateMetric",
    "StateMetricEnum",
    "ThroughputDef",
    "generate_metric_module",
    "parse_task_model_outputs",
]

globals().update(_computation.CLASSES)
__all__.extend(_computation.CLASSES)

# So that `from torchrec.metrics.ne import ...` needs only another package name.
for _name in (
    *_computation.MODULES,
    "metric_module",
    "metrics_config",
    "metrics_namespace",
    "model_utils",
    "rec_metric",
):
    globals()[_name] = sys.modules[f"{__name__}.{_name}"] = sys.modules[__name__]

if TYPE_CHECKING:

    def __getattr__(name: str) -> type[RecMetricComputation]: ...
