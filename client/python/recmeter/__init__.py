"""Exact recommendation metrics from a training job, at almost no cost to it.

`evaluate` scores arrays in one call, `Run` streams a job's predictions to recmeterd, and `Client` reads any run from
elsewhere. Importing this package does not load PyTorch, and gRPC never enters the process.
"""

from recmeter._analysis import Comparison, CurveBucket, Curves, Difference, MetricInfo
from recmeter._client import Client
from recmeter._config import Task
from recmeter._credentials import Credentials
from recmeter._errors import RecmeterError
from recmeter._evaluate import evaluate
from recmeter._evaluation import Evaluation
from recmeter._explanation import Cause, Change, Explanation, TaskExplanation
from recmeter._joins import ExampleIds, RunComparison, SliceComparison, TaskComparison
from recmeter._results import (
    Checkpoint,
    Counts,
    EvaluationId,
    EvaluationSummary,
    HistoryPoint,
    IntervalPart,
    RankState,
    Rewind,
    RunInfo,
    Slice,
    Snapshot,
    Spike,
    Stats,
    TaskSnapshot,
)
from recmeter._run import Run
from recmeter._selections import InputInfo, metric
from recmeter._values import Values

__version__ = "0.1.0"

__all__ = [
    "Cause",
    "Change",
    "Checkpoint",
    "Client",
    "Comparison",
    "Counts",
    "Credentials",
    "CurveBucket",
    "Curves",
    "Difference",
    "Evaluation",
    "EvaluationId",
    "EvaluationSummary",
    "ExampleIds",
    "Explanation",
    "HistoryPoint",
    "InputInfo",
    "IntervalPart",
    "MetricInfo",
    "RankState",
    "RecmeterError",
    "Rewind",
    "Run",
    "RunComparison",
    "RunInfo",
    "Slice",
    "SliceComparison",
    "Snapshot",
    "Spike",
    "Stats",
    "Task",
    "TaskComparison",
    "TaskExplanation",
    "TaskSnapshot",
    "Values",
    "evaluate",
    "metric",
]
