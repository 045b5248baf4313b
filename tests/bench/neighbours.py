"""A small run's round trip, alone and beside the longest things that a large run can ask of the same daemon."""

import math
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import recmeter
from bench.programs import summarise
from bench.sizes import Results, Sizes
from support.daemon import ROOT, Daemon
from support.waiting import PATIENCE

_SMALL_BATCH = tuple(np.array(each * 256, np.float32) for each in ([0.875, 0.625, 0.375, 0.125], [1, 0, 1, 0]))
_SMALL_AUC = 0.75
_CORRELATION = 0.6


def _expect(what: str, value: float, wanted: float, tolerance: float = 1e-10) -> None:
    if not abs(value - wanted) <= tolerance:
        raise RuntimeError(f"{what} is {value}, not {wanted}")


def _round_trips(small: recmeter.Run, work: Callable[[], None], seconds: float) -> dict[str, Any]:
    """Times `update` and `compute` for as long as `work` is repeated."""

    def repeat() -> float:
        start, count = time.perf_counter(), 0
        while count == 0 or time.perf_counter() < start + seconds:
            work()
            count += 1
        return (time.perf_counter() - start) / count

    timings: list[float] = []
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(repeat)
        while not timings or not working.done():
            start = time.perf_counter()
            small.update(*_SMALL_BATCH)
            snapshot = small.compute(PATIENCE)
            timings.append((time.perf_counter() - start) * 1e6)
            _expect("the small run's AUC", snapshot.tasks["default"].window["auc"], _SMALL_AUC)
    us = summarise(timings) | {"longest": max(timings)}
    return {"us": us, "round_trips": len(timings), "work_seconds": working.result()}


def _fill(run: recmeter.Run, predictions: Any, labels: Any, batch_rows: int) -> None:
    for first in range(0, labels.shape[-1], batch_rows):
        run.update(predictions[..., first : first + batch_rows], labels[..., first : first + batch_rows])


def _beside_large_runs(daemon: Daemon, sizes: Sizes) -> Results:
    rows, seconds = sizes.window_rows, max(1.5 * sizes.effort, 0.2)
    random = np.random.default_rng(0)
    options: dict[str, Any] = {"server": daemon.address, "window": rows, "on_full": "block"}
    scores = random.random((2, rows), np.float32)
    clicks = np.tile(random.random(rows, np.float32) < scores[0], (2, 1))
    with recmeter.Run("pair", ["a", "b"], **options) as pair:
        _fill(pair, scores, clicks, sizes.batch_rows)
        token = pair.state_dict()
        aucs = [task.window["auc"] for task in pair.compute(PATIENCE).tasks.values()]

    def rewind() -> None:
        with recmeter.Run("pair", ["a", "b"], **options) as resumed:
            resumed.load_state_dict(token, timeout=PATIENCE)
            _expect("the AUC after a rewind", resumed.compute(PATIENCE).tasks["a"].window["auc"], aucs[0])
            resumed.update(scores[:, :100], clicks[:, :100])  # For the next rewind to undo.

    amounts, noise = random.standard_normal((2, rows), np.float32)
    guesses = _CORRELATION * amounts + math.sqrt(1 - _CORRELATION**2) * noise
    with (
        recmeter.Run("small", server=daemon.address, window=8192) as small,
        recmeter.Run("ranked", kind="regression", metrics=["rauc", "mae"], **options) as ranked,
        recmeter.Client(daemon.address, timeout=PATIENCE) as client,
    ):

        def compare() -> None:
            _expect(
                "the difference in AUC",
                client.compare("pair", "a", "b").differences["auc"].difference,
                aucs[1] - aucs[0],
            )

        def rank() -> None:
            ranked.update(guesses[:100], amounts[:100])
            value = ranked.compute(PATIENCE).tasks["default"].window["rauc"]
            _expect("rauc", value, 0.5 + math.asin(_CORRELATION) / math.pi, 3 / math.sqrt(rows))

        def rest() -> None:
            time.sleep(seconds)

        _round_trips(small, rest, seconds)  # Fills its window.
        works = {"nothing": rest, "a comparison": compare, "a rewind": rewind}
        results = {name: _round_trips(small, work, seconds) for name, work in works.items()}
        _fill(ranked, guesses, amounts, sizes.batch_rows)
        ranked.compute(PATIENCE, metrics=["mae"])
        results["`rauc`"] = _round_trips(small, rank, seconds)
    common = {"backend": daemon.backend, "window_rows": rows, "idle_us": results["nothing"]["us"]["p50"]}
    return [common | {"beside": name} | result for name, result in results.items()]


def neighbours(sizes: Sizes) -> Results:
    results = []
    for backend in dict.fromkeys([sizes.backend, "cpu"]):
        with (
            tempfile.TemporaryDirectory(dir=ROOT, prefix="build-bench-") as folder,
            Daemon("--data-dir", folder, backend=backend) as daemon,
        ):
            results += _beside_large_runs(daemon, sizes)
    return results
