"""What a checkpoint costs on disk and at a resume, as the job goes on after it."""

import math
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import recmeter
from bench.sizes import Results, Sizes
from support.daemon import ROOT, Daemon
from support.disk import folder_bytes
from support.waiting import PATIENCE

_DISTINCT_BATCHES = 7
_WINDOWS_BEFORE = 2
_QUIET_SECONDS = 2  # The daemon tidies a log after one.


def _job(sizes: Sizes, windows_after: int) -> dict[str, float]:
    random = np.random.default_rng(1)
    predictions = random.random((_DISTINCT_BATCHES, sizes.batch_rows), dtype=np.float32)
    labels = (random.random(predictions.shape) < predictions).astype(np.float32)
    steps_per_window = math.ceil(sizes.window_rows / sizes.batch_rows)
    before = np.arange(_WINDOWS_BEFORE * steps_per_window) % _DISTINCT_BATCHES
    with (
        tempfile.TemporaryDirectory(dir=ROOT, prefix="build-bench-") as folder,
        Daemon("--data-dir", folder, backend=sizes.backend) as daemon,
    ):

        def open_run() -> recmeter.Run:
            return recmeter.Run("disk", window=sizes.window_rows, server=daemon.address, on_full="block")

        runs = Path(folder) / "runs"
        with open_run() as run:
            for batch in before:
                run.update(predictions[batch], labels[batch])
            token = run.state_dict()
            saved = run.compute(PATIENCE).tasks["default"]
            peak_bytes = 0
            for step in range(windows_after * steps_per_window):
                run.update(predictions[step % _DISTINCT_BATCHES], 1 - labels[step % _DISTINCT_BATCHES])
                if step % 8 == 0:
                    peak_bytes = max(peak_bytes, folder_bytes(runs))
            run.compute(PATIENCE)
            peak_bytes = max(peak_bytes, folder_bytes(runs))
            time.sleep(_QUIET_SECONDS)
            disk_bytes = folder_bytes(runs)
        with open_run() as run:
            start = time.perf_counter()
            run.load_state_dict(token, timeout=PATIENCE)
            resumed = run.compute(PATIENCE)
            seconds = time.perf_counter() - start

    task = resumed.tasks["default"]
    pairs = [(task.window[name], value) for name, value in saved.window.items()]
    pairs += [(task.lifetime[name], value) for name, value in saved.lifetime.items()]
    pairs.append((task.window["ctr"], float(labels[before].ravel()[-sizes.window_rows :].mean(dtype=np.float64))))
    if resumed.rows != before.size * sizes.batch_rows or not all(math.isclose(*pair, rel_tol=1e-9) for pair in pairs):
        raise RuntimeError(f"the checkpoint had {saved}, and the resumed run has {resumed}")
    return {"disk_bytes": disk_bytes, "peak_bytes": peak_bytes, "resume_seconds": seconds}


def disk(sizes: Sizes) -> Results:
    results: Results = []
    for windows in (2, 20):
        jobs = [_job(sizes, windows) for _ in range(sizes.repeats(3))]
        medians = {name: statistics.median(job[name] for job in jobs) for name in jobs[0]}
        results.append({"window_rows": sizes.window_rows, "windows": windows, **medians})
    return results
