"""Small inputs on which TorchRec is wrong, with answers that can be checked by hand. They judge the oracle too."""

import numpy as np
import pytest
from judged_run import JudgedRun, columns, numbers
from metric_oracle import Task

NAN, INF = np.nan, np.inf
GOOD = {"p": [0.9, 0.1], "y": [1, 0]}
NE = -np.log2(0.9)
CASES = []


def case(fault, metrics, expected, *batches, window=1000, **task):
    """`expected` holds the window's values; a lifetime one is under "lifetime.NAME"."""
    CASES.append(pytest.param(Task("t", metrics=metrics.split(), **task), window, batches, expected, id=fault))


def one_session(**rows):
    return {"session_id": [0] * len(rows["p"]), **rows}


for y in ([1, 0], [0, 1]):
    case("F1", "auc", {"auc": 0.5}, {"p": [0.5, 0.5], "y": y})
    case("F6 ties", "gauc", {"gauc": 0.75}, one_session(p=[0.5, 0.5, 0.1], y=[*y, 0]))
    case("F15 ties", "ndcg", {"ndcg": (1 + 1 / np.log2(3)) / 2}, one_session(p=[0.5, 0.5], y=y))
    case("F19 ties", "auprc", {"auprc": 0.5}, {"p": [INF, INF], "y": y}, kind="score")
    tie = {"p": [[0.5, 0.5]], "y": y[:1]}
    case("F17 classes", "default", {"multiclass_recall_0": 0.5}, tie, kind="multiclass", classes=2)
    zero = one_session(p=[0.9 * each for each in y], y=y)
    case("F6 zero", "gauc gauc_num_samples", {"gauc": 1, "gauc_num_samples": 1}, zero)

case("F2", "auc", {"auc": 5 / 6}, {"p": [0.75, 0.25], "y": [0.5, 0]})
TWO_GROUPS = {"p": [0.9, 0.1, 0.8, 0.7], "keys": [0, 0, 1, 1]}
case("F3 stays", "default", {"grouped_auc": 0.75, "grouped_auc_valid": 1}, {**TWO_GROUPS, "y": [1, 0, 1, 1]})
case("F3 stays in AUPRC", "grouped_auprc", {"grouped_auprc": 0.5}, {**TWO_GROUPS, "y": [1, 0, 0, 0]})
GROUPED = {"grouped_auc": 1, "grouped_rauc": 1, "grouped_auprc": 1}
for key in (0, -1):
    case(f"F4 key {key}", " ".join(GROUPED), GROUPED, *[{**GOOD, "keys": [key, key]}] * 2, window=2)
case("F4 one row", "grouped_auc", {"grouped_auc": 0.5}, {"p": [0.9], "y": [1], "keys": [0]})
case(
    "F5 interleaved",
    "gauc gauc_num_samples",
    {"gauc": 1, "gauc_num_samples": 2},
    {"p": [0.9, 0.2, 0.8, 0.1], "y": [1, 1, 0, 0], "session_id": [7, 8, 7, 8]},
)
case(
    "F5 keys span batches, and these sessions do not",
    "gauc:session_ids=per_batch gauc_num_samples:session_ids=per_batch grouped_auc groups",
    {"gauc": 1, "gauc_num_samples": 2, "grouped_auc": 0.75, "groups": 1},
    *[one_session(p=p, y=[1, 0], keys=[0, 0]) for p in ([0.9, 0.8], [0.2, 0.1])],
)
case("F6 scale", "gauc", {"gauc": 1}, one_session(**GOOD, w=[1e-5, 1e-5]))
case("F6 soft", "gauc", {"gauc": 0.5}, one_session(p=[0.9, 0.1], y=[0.5, 0.5]))
case("F7 no weight", "ne", {"ne": "no weight"}, {**GOOD, "w": [0, 0]})
case("F7 one class", "ne", {"ne": "one class"}, {**GOOD, "y": [0, 0]})
case("F7 mask", "ne", {"ne": NE}, {"p": [0.9, 0.1, 0.5], "y": [1, 0, NAN], "w": [1, 1, 0]})
case("F8 NaN", "ne", {"ne": NE}, {**GOOD, "p": [NAN, 0.1]}, GOOD, GOOD, window=2)
HALVES = [{"p": [0.5, 0.5], "y": [1, 0], "w": [w, 1]} for w in (1e17, 1, 1)]
case("F8 cancellation", "calibration", {"calibration": 1}, *HALVES, window=2)
case(
    "F9",
    "weighted_avg tensor_weighted_avg:input=x scalar",
    {"prediction_average": 1, "tensor_weighted_avg": 1, "scalar": 1},
    *[dict.fromkeys("pyx", (value, value)) for value in (0.0, 1.0)],
    window=2,
)
case("F10", "sum_weights", {"sum_weights": 3000}, *[GOOD] * 1500, window=100_000)
case("F11", "ne ctr", {"ne": NE, "ctr": 0.5}, {"p": [0.3, 0.9, 0.1], "y": [1, 1, 0]}, window=2)
case("F11 per batch", "scalar", {"scalar": 2 / 3}, {"p": [0.3, 0.9, 0.1], "y": [1, 1, 0]}, window=2)
case("F11 AUPRC", "auprc", {"auprc": 1}, {"p": [0.9, 0.8, 0.1], "y": [0, 1, 0]}, window=2)
case("F12", "recall", {"recall": 1}, {"p": [0.5], "y": [1]})
for times in (1, 2):
    case("F13 stays", "cali_free_ne", {"cali_free_ne": NE / 2 / times}, *[GOOD] * times)
case("F14", "hindsight_target_pr:target_precision=0.9", {"hindsight_target_pr": 250}, {**GOOD, "p": [0.9, 0.25]})
case("F15 weighting stays", "ndcg:bounded=false", {"ndcg": 3}, one_session(**GOOD, w=[3, 3]))
case("F15 no gain stays", "ndcg", {"ndcg": 0}, one_session(p=[0.9, 0.1], y=[0, 0]))
for order in ("ndcg:negative=true ctr", "ctr ndcg:negative=true"):
    case("F16", order, {"ctr": 0.25, "ndcg": 1}, one_session(p=[0.9, 0.3, 0.2, 0.1], y=[1, 0, 0, 0]))
case("F17", "recall_session_level:k=1", {"recall_session_level": 1 / 3}, one_session(p=[0.5] * 3, y=[1] * 3))
case("F18 ties", "rauc", {"rauc": 0.5}, {"p": [0.5] * 3, "y": [3, 2, 1]}, kind="regression")
NO_PAIRS = {"rauc": "no pairs", "grouped_rauc": "no pairs"}
case("F18 one row", "rauc grouped_rauc", NO_PAIRS, {"p": [0.5], "y": [1], "keys": [0]})
case("F19 one class", "auprc", {"auprc": 1, "lifetime.auprc": 1}, {**GOOD, "y": [1, 1]})
case("F20", "recalibrated_log_loss", {"recalibrated_log_loss": -np.log(0.9)}, GOOD)
case("F21", "sum_weights", {"sum_weights": 2**24 + 1}, {**GOOD, "w": np.float32([2**24, 1])})
case("F21 narrow", "sum_weights", {"sum_weights": 2049}, dict.fromkeys("pyw", np.ones(2049, np.float16)), window=3000)
case(
    "F24 names",
    "weighted_avg tensor_weighted_avg:input=x",
    {"prediction_average": 0.5, "tensor_weighted_avg": 7},
    {"p": [0.5], "y": [1], "x": [7.0]},
)
case("F24 constant labels", "r_squared", {"r_squared": "no baseline error"}, {**GOOD, "y": [1, 1]})


@pytest.mark.parametrize(("task", "window", "batches", "expected"), CASES)
def test_right_value(raw, task, window, batches, expected):
    with JudgedRun(raw, [task], window) as run:
        for batch in batches:
            run.send(columns(**batch))
        run.judge("by the oracle")
        found = numbers(run.read())
        expected = {("t", *f"window.{name}".split(".")[-2:]): value for name, value in expected.items()}
        # 0.9 and 0.1 are sent as float32; the whole numbers are exact.
        tolerance = 1e-9 if all(isinstance(value, int) for value in expected.values()) else 1e-7
        run.compare("by hand", {key: found.get(key) for key in expected}, expected, tolerance)
