"""What a caller waits for, from tensors on the device to values in Python."""

import contextlib
import math
import time
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

import recmeter
from bench import peers
from bench.programs import summarise
from bench.sizes import Results, Sizes
from support.daemon import Daemon
from support.waiting import PATIENCE

_REPEATS = 96  # Two of the GPU engine's cycles of rebuilds.
_MANY_TASKS = 256


@contextlib.contextmanager
def _options_for(way: str, sizes: Sizes) -> Iterator[dict[str, Any]]:
    """A named daemon is on the same host and device. One that maps no ring is as if on another host."""
    if way in ("default", "cpu"):
        yield {} if way == "default" else {"device": "cpu"}
        return
    with Daemon(*(["--max-ring-bytes=0"] if way == "tcp" else []), backend=sizes.backend) as daemon:
        yield {"server": daemon.address, "on_full": "block"}  # Filling a window outruns the daemon.


def _check(snapshot: recmeter.Snapshot, rows: int) -> None:
    values = [value for task in snapshot.tasks.values() for value in task.window.values()]
    if snapshot.incomplete or snapshot.rows != rows or not all(map(math.isfinite, values)):
        raise RuntimeError(f"after {rows} rows, the result is {snapshot}")


def _time_reads(sizes: Sizes, tasks: int, way: str) -> dict[str, Any]:
    names = [f"task{index}" for index in range(tasks)]
    with _options_for(way, sizes) as options, recmeter.Run("reads", names, window=sizes.window_rows, **options) as run:
        rows, snapshots = 0, []

        def update(batch: tuple[Tensor, ...]) -> None:
            nonlocal rows
            run.update(*batch)
            rows += sizes.batch_rows

        def compute() -> float:
            snapshots.append((snapshot := run.compute(PATIENCE), rows))
            return snapshot.tasks[names[-1]].window["auc"]

        shape, device = (tasks, sizes.batch_rows), torch.device(sizes.device)
        timing = peers.time_batches(
            update, compute, peers.AUC, device, shape, sizes.window_rows, sizes.repeats(_REPEATS), on_device=True
        )
    for snapshot, rows_then in snapshots:
        _check(snapshot, rows_then)
    return {"way": way, "backend": snapshots[-1][0].backend, "us": timing}


def caller(sizes: Sizes) -> Results:
    results = []
    for tasks in (1, 8):
        peer = peers.time_torchrec(
            sizes.device, tasks, sizes.window_rows, sizes.batch_rows, sizes.repeats(_REPEATS), on_device=True
        )
        for way in ("default", "named", "tcp", "cpu"):
            common = {"tasks": tasks, "window_rows": sizes.window_rows, "torchrec_us": peer}
            results.append(common | _time_reads(sizes, tasks, way))
    return results


def evaluations(sizes: Sizes) -> Results:
    """Unweighted, since torchmetrics takes no weights. Each side's first pass warms it up, and is left out."""
    from torchmetrics.classification import BinaryAUROC

    device, rows = torch.device(sizes.device), sizes.window_rows * 89 // 10
    predictions, labels, _ = peers.draw((rows,), device)
    batches = list(
        zip(*(torch.split(column, sizes.batch_rows) for column in (predictions, labels.long())), strict=True)
    )

    def time_passes(one_pass: Any, count: int) -> tuple[dict[str, float], float]:
        timings = []
        for _ in range(1 + count):
            peers.synchronize(device)
            start = time.perf_counter()
            auc = one_pass()
            timings.append((time.perf_counter() - start) * 1e6)
            peers.check_area(auc, peers.AUC, rows)
        return summarise(timings[1:]), auc

    def peer_pass() -> float:
        metric = BinaryAUROC(validate_args=False).to(device)
        for batch in batches:
            metric.update(*batch)
        return float(metric.compute())

    peer, peer_auc = time_passes(peer_pass, sizes.repeats(5))
    torch.cuda.empty_cache()
    results = []
    for way in ("default", "named", "cpu"):
        with _options_for(way, sizes) as options, recmeter.Run("evaluations", **options) as run:
            sealed: list[recmeter.Snapshot] = []

            def own_pass(run: recmeter.Run = run, sealed: list[recmeter.Snapshot] = sealed) -> float:
                with run.evaluation("valid") as evaluation:
                    for batch in batches:
                        evaluation.update(*batch)
                sealed.append(evaluation.result)
                return evaluation.result.tasks["default"].window["auc"]

            timing, auc = time_passes(own_pass, sizes.repeats(5))
        for result in sealed:
            _check(result, rows)
        if abs(auc - peer_auc) > 1e-4:  # It sums in float32.
            raise RuntimeError(f"the evaluation gives {auc}, and torchmetrics {peer_auc}")
        results.append({"way": way, "backend": sealed[-1].backend, "rows": rows, "us": timing, "peer_us": peer})
    return results


def many_tasks(sizes: Sizes) -> Results:
    """Hundreds of tensors in dicts: the time in `update` while the ring has room, and per batch until all are in."""
    device, rows, window = torch.device(sizes.device), sizes.batch_rows // 16, sizes.window_rows // 10
    names = [f"task{index}" for index in range(_MANY_TASKS)]
    drawn = peers.draw((_MANY_TASKS, rows), device)
    batch = [{name: column[index].clone() for index, name in enumerate(names)} for column in drawn]
    with _options_for("named", sizes) as options, recmeter.Run("many", names, window=window, **options) as run:
        fill, count = math.ceil(window / rows), sizes.repeats(400)
        for _ in range(fill):
            run.update(*batch)
        timings = []
        for _ in range(sizes.repeats(30)):
            run.compute(PATIENCE, metrics=["ctr"])
            start = time.perf_counter()
            run.update(*batch)
            timings.append((time.perf_counter() - start) * 1e6)
        start = time.perf_counter()
        for _ in range(count):
            run.update(*batch)
        snapshot = run.compute(PATIENCE)
        sustained = (time.perf_counter() - start) * 1e6 / count
    _check(snapshot, (fill + len(timings) + count) * rows)
    labels, weights = (column[-1].double() for column in drawn[1:])
    if abs(snapshot.tasks[names[-1]].lifetime["ctr"] - float(labels @ weights / weights.sum())) > 1e-9:
        raise RuntimeError(f"the last task has the values {snapshot.tasks[names[-1]].lifetime}")
    return [{"tasks": _MANY_TASKS, "rows": rows, "update_us": summarise(timings), "sustained_us": sustained}]
