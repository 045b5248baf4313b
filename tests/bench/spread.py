"""What each of three daemons receives and holds of a run's tasks, against one daemon with them all."""

import contextlib
import functools
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

import recmeter
from bench.sizes import Results, Sizes
from support.daemon import TRANSPORTS, Daemon
from support.scrape import METRICS_LISTEN, Scrape
from support.waiting import PATIENCE, wait_for

_DAEMONS = 3
_BATCHES = 32


def _usage(daemon: Daemon) -> dict[str, float]:
    scrape = Scrape(daemon)
    return {
        "received_bytes": scrape.value("recmeter_received_bytes_total") or 0,
        "engine_bytes": sum(scrape.by("device", "recmeter_engine_used_bytes").values()),
        "resident_bytes": scrape.value("process_resident_memory_bytes") or 0,
    }


def _usage_since(daemon: Daemon, idle: dict[str, float], backend: str) -> dict[str, float] | None:
    """None while the daemon still answers with the sample that it took when it was idle."""
    added = {name: value - idle[name] for name, value in _usage(daemon).items()}
    # The CPU engine's memory is part of the process's.
    added["memory_bytes"] = added["resident_bytes"] + (added["engine_bytes"] if backend == "gpu" else 0)
    return added if added["engine_bytes"] > 0 and added["received_bytes"] > 0 else None


def _measure(count: int, backend: str, predictions: Any, labels: Any, aucs: list[float]) -> list[dict[str, float]]:
    """What the run adds to each daemon. The batches take the way to another host, where their bytes matter."""
    tasks, rows = predictions.shape
    names = [f"task{index}" for index in range(tasks)]
    with contextlib.ExitStack() as stack:
        flags = (*METRICS_LISTEN, *TRANSPORTS["stream"])
        daemons = [stack.enter_context(Daemon(*flags, backend=backend)) for _ in range(count)]
        idle = [_usage(daemon) for daemon in daemons]
        servers = [daemon.address for daemon in daemons]
        run = stack.enter_context(recmeter.Run("spread", names, server=servers, window=rows, on_full="block"))
        for batch in zip(np.split(predictions, _BATCHES, axis=1), np.split(labels, _BATCHES, axis=1), strict=True):
            run.update(*batch)
        snapshot = run.compute(PATIENCE)
        added = [
            wait_for(functools.partial(_usage_since, *one, backend), 0.2) for one in zip(daemons, idle, strict=True)
        ]
    if snapshot.incomplete or snapshot.rows != rows or list(snapshot.tasks) != names:
        raise RuntimeError(f"the run has {snapshot.rows} of {rows} rows, and lacks {snapshot.incomplete_tasks}")
    if not np.allclose([task.window["auc"] for task in snapshot.tasks.values()], aucs, rtol=0, atol=1e-9):
        raise RuntimeError(f"the AUCs of {count} daemons differ from scikit-learn's")
    return added


def spread(sizes: Sizes) -> Results:
    tasks, rows = (300 if sizes.effort >= 1 else 6), 2 * sizes.batch_rows
    generator = np.random.default_rng(0)
    predictions = generator.random((tasks, rows), np.float32)
    labels = (generator.random((tasks, rows), np.float32) < predictions).astype(np.float32)
    aucs = [roc_auc_score(*task) for task in zip(labels, predictions, strict=True)]
    (one,) = _measure(1, sizes.backend, predictions, labels, aucs)
    each = _measure(_DAEMONS, sizes.backend, predictions, labels, aucs)
    return [{"tasks": tasks, "window_rows": rows, "one": one, "each": each}]
