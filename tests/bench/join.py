"""Two jobs' evaluations, joined by example id: the time, and the daemon's memory. The data goes to the checkout."""

import json
import math
import re
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import torch

import recmeter
from bench.sizes import Results, Sizes
from support.daemon import BIN_DIR, ROOT, Daemon

STATED_BYTES_PER_ROW = 128
_COUNTRIES = 8
_ROWS_PER_USER = 16


def _influences(scores: torch.Tensor, labels: torch.Tensor) -> tuple[float, torch.Tensor]:
    """The AUC, and each row's influence on it, after DeLong."""
    places = torch.unique(scores, return_inverse=True)[1]
    positives, negatives = (torch.bincount(places, weights.double()) for weights in (labels, ~labels))
    beats = ((negatives.cumsum(0) - negatives / 2) / negatives.sum())[places]
    beaten = (1 - (positives.cumsum(0) - positives / 2) / positives.sum())[places]
    auc = beats[labels].mean()
    return float(auc), torch.where(labels, (beats - auc) / positives.sum(), (beaten - auc) / negatives.sum())


def _check(found: dict[str, float], scores: list[torch.Tensor], labels: torch.Tensor, users: torch.Tensor) -> None:
    (a, of_a), (b, of_b) = (_influences(one, labels) for one in scores)
    error = float(torch.bincount(users, of_b - of_a).square().sum().sqrt())
    # The daemon also corrects the error for the number of users, of whom even a quick slice has over a thousand.
    agree = math.isclose(found["standard_error"], error, rel_tol=2e-3)
    if not (agree and math.isclose(found["a"], a, abs_tol=1e-10) and math.isclose(found["b"], b, abs_tol=1e-10)):
        raise RuntimeError(f"recmeter gives {found}, but the AUCs are {a} and {b}, with a standard error of {error}")


def _resident_bytes(daemon: Daemon) -> int:
    (kibibytes,) = re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{daemon.process.pid}/status").read_text())
    return int(kibibytes) << 10


def _compare(daemon: Daemon) -> tuple[dict[str, Any], int]:
    """The answer, and the most by which the daemon's resident memory grew meanwhile."""
    before = peak = _resident_bytes(daemon)
    command = [f"{BIN_DIR}/recmeter", "compare", "a", "b", "--evaluation=valid", "--json", "--server", daemon.address]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        while True:
            try:
                return json.loads(process.communicate(timeout=0.005)[0]), peak - before
            except subprocess.TimeoutExpired:
                peak = max(peak, _resident_bytes(daemon))


def join(sizes: Sizes) -> Results:
    rows, device = sizes.window_rows * 89 // 10, sizes.device
    torch.manual_seed(0)
    users = torch.randint(rows // _ROWS_PER_USER, (rows,), device=device)
    signal = torch.randn(rows, device=device) - 2
    labels = signal + torch.randn(rows, device=device) > 0
    scores = [torch.sigmoid(signal + noise * torch.randn(rows, device=device)) for noise in (0.6, 0.5)]
    with tempfile.TemporaryDirectory(dir=ROOT, prefix="build-bench-") as folder:
        with Daemon("--data-dir", folder, backend=sizes.backend) as daemon:
            start = time.perf_counter()
            for name, predictions in zip("ab", scores, strict=True):
                options: dict[str, Any] = {"server": daemon.address, "window": 1, "segment_by": "country"}
                with recmeter.Run(name, metrics=["auc"], **options) as run, run.evaluation("valid") as evaluation:
                    for part in torch.split(torch.randperm(rows, device=device), 4 * sizes.batch_rows):
                        evaluation.update(
                            predictions[part],
                            labels[part],
                            grouping_keys=users[part].int(),
                            inputs={"country": (users[part] % _COUNTRIES).to(torch.uint8)},
                            example_ids=part * 0x1E3779B97F4A7C15,  # Spread over 64 bits, as hashes are.
                        )
            evaluation_seconds = (time.perf_counter() - start) / 2
        # A new daemon has nothing in memory that the join could reuse.
        with Daemon("--data-dir", folder, backend="cpu") as daemon:
            start = time.perf_counter()
            joined, peak_bytes = _compare(daemon)
            seconds = time.perf_counter() - start
    task = joined["tasks"]["default"]
    if (joined["shared_ids"], task["rows"], len(task["slices"])) != (rows, rows, _COUNTRIES):
        raise RuntimeError(f"of {rows} rows in {_COUNTRIES} slices, the join has {joined}")
    _check(task["metrics"]["auc"], scores, labels, users)
    for part in task["slices"]:
        own = users % _COUNTRIES == part["value"]
        _check(part["metrics"]["auc"], [one[own] for one in scores], labels[own], users[own])
    return [
        {
            "rows": rows,
            "evaluation_seconds": evaluation_seconds,
            "seconds": seconds,
            "peak_bytes": peak_bytes,
            "stated_bytes_per_row": STATED_BYTES_PER_ROW,
        }
    ]
