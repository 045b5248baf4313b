"""`recmeter.evaluate` on weighted float32 rows from NumPy, beside the fastest AUCs that pip installs, on 2 cores.

The contenders take turns, each with its labels in the type that suits it. `evaluate` computes all its default metrics
and the others AUC alone. Its first call, which starts a daemon, is timed apart.
"""

import math
import time
from collections.abc import Callable, Sequence
from importlib import metadata
from typing import Any

import numpy as np
import numpy.typing as npt
from sklearn.metrics import roc_auc_score

import recmeter
from bench.programs import on_cores, summarise, usable_cores
from bench.sizes import Results, Sizes

_TOLERANCE = 1e-9  # Each of them sums in float64, in an order of its own.


def _auc_by_two_sorts(predictions: npt.NDArray[np.float32], is_positive: npt.NDArray[np.bool_]) -> float:
    positives, negatives = predictions.compress(is_positive), predictions.compress(~is_positive)
    positives.sort()
    negatives.sort()
    twice_the_pairs = negatives.searchsorted(positives, "left").sum() + negatives.searchsorted(positives, "right").sum()
    return float(twice_the_pairs / (2 * len(positives) * len(negatives)))


def _race(rows: int, peers: Sequence[str], turns: int) -> dict[str, Any]:
    import rapidstats.metrics
    import scors

    random = np.random.default_rng(0)
    predictions = (1 / (1 + np.exp(-random.normal(-2, 1, rows)))).astype(np.float32)
    is_positive = random.random(rows) < predictions
    labels, weights = is_positive.astype(np.float32), random.uniform(0.5, 2, rows).astype(np.float32)
    calls: dict[str, Callable[[], float]] = {
        "recmeter": lambda: recmeter.evaluate(predictions, labels, weights)["auc"],
        "rapidstats": lambda: rapidstats.metrics.roc_auc(is_positive, predictions, weights),
        "scors": lambda: scors.roc_auc(is_positive, predictions, weights),
        "scikit-learn": lambda: roc_auc_score(is_positive, predictions, sample_weight=weights),
        "numpy": lambda: _auc_by_two_sorts(predictions, is_positive),
    }
    timings: dict[str, list[float]] = {name: [] for name in ("recmeter", *peers)}
    values = {}
    for _ in range(1 + turns):
        for name, us in timings.items():
            start = time.perf_counter()
            values[name] = calls[name]()
            us.append((time.perf_counter() - start) * 1e6)
    for name in peers:
        ours = recmeter.evaluate(predictions, labels)["auc"] if name == "numpy" else values["recmeter"]
        if not math.isclose(ours, values[name], abs_tol=_TOLERANCE):
            raise RuntimeError(f"recmeter gives an AUC of {ours}, but {name} {values[name]}")
    return {
        "rows": rows,
        "first_us": timings["recmeter"][0],
        "us": summarise(timings["recmeter"][1:]),
        "peers": {name: {"version": metadata.version(name), "us": summarise(timings[name][1:])} for name in peers},
    }


def one_call(sizes: Sizes) -> Results:
    with on_cores(usable_cores()[:2]):
        return [
            _race(sizes.window_rows, ["rapidstats", "scors", "numpy"], sizes.repeats(5)),
            _race(10_000, ["scikit-learn"], sizes.repeats(300)),
        ]
