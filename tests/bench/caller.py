"""What a caller waits for: `update` and then `compute`, from tensors on the device to values in Python."""

import math
import os
from typing import Any
from unittest import mock

import torch
from torch import Tensor

import recmeter
from bench import peers
from bench.sizes import Results, Sizes
from support.daemon import BIN_DIR, Daemon
from support.waiting import PATIENCE

_REPEATS = 58  # From one of the GPU engine's rebuilds to the next.


def _time_run(sizes: Sizes, tasks: int, server: str | None) -> dict[str, float]:
    names = [f"task{index}" for index in range(tasks)]
    # Filling the window outruns the daemon. A timed batch finds the ring empty, so it never waits for room.
    with recmeter.Run(
        f"caller-{tasks}", names, server=server, window=sizes.window_rows, metrics=["auc", "ne"], on_full="block"
    ) as run:
        rows = 0

        def update(batch: Tensor) -> None:
            nonlocal rows
            run.update(*batch)
            rows += sizes.batch_rows

        def compute() -> float:
            snapshot = run.compute(PATIENCE)
            values = [value for task in snapshot.tasks.values() for value in task.window.values()]
            if snapshot.incomplete or snapshot.rows != rows or not all(map(math.isfinite, values)):
                raise RuntimeError(f"after {rows} rows, compute gives {snapshot}")
            return snapshot.tasks[names[-1]].window["auc"]

        shape, repeats = (tasks, sizes.batch_rows), sizes.repeats(_REPEATS)
        device = torch.device(sizes.device)
        return peers.time_batches(update, compute, peers.AUC, device, shape, sizes.window_rows, repeats, on_device=True)


def caller(sizes: Sizes) -> Results:
    results = []
    environment = {"PATH": f"{BIN_DIR}{os.pathsep}{os.environ['PATH']}", "RECMETER_SERVER": ""}
    for tasks in (1, 8):
        result: dict[str, Any] = {"tasks": tasks, "window_rows": sizes.window_rows, "backend": sizes.backend}
        result["torchrec_us"] = peers.time_torchrec(
            sizes.device, tasks, sizes.window_rows, sizes.batch_rows, sizes.repeats(_REPEATS), on_device=True
        )
        with mock.patch.dict(os.environ, environment):
            result["private_us"] = _time_run(sizes, tasks, None)
        with Daemon(backend=sizes.backend) as daemon:
            result["named_us"] = _time_run(sizes, tasks, daemon.address)
        results.append(result)
    return results
