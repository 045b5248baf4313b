"""`recmeter eval` on a large CSV, beside pandas with scikit-learn on the same CPU.

The command is timed from its start to its exit, its private daemon included. The peer is timed within a process that
has already imported its libraries. Both read a file that is in the page cache, and they take turns.
"""

import json
import math
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from sklearn.metrics import log_loss, roc_auc_score

from bench.programs import on_cores, summarise, usable_cores
from bench.sizes import Results, Sizes
from support.daemon import BIN_DIR

# Both rank the text as doubles. For the loss, recmeter may round a prediction by up to 6e-8 of itself.
_TOLERANCE = 1e-7


def _write_csv(path: Path, rows: int) -> None:
    """Calibrated float32 predictions, each with the fewest digits that give it back."""
    random = np.random.default_rng(0)
    predictions = (1 / (1 + np.exp(-random.normal(-2, 1, rows)))).astype(np.float32)
    labels = (random.random(rows) < predictions).astype(np.int8)
    pyarrow.csv.write_csv(pa.table({"prediction": predictions, "label": labels}), path)


def _command(path: Path) -> list[str]:
    return [str(BIN_DIR / "recmeter"), "eval", str(path), "--backend", "cpu", "--json"]


def _run_recmeter(path: Path) -> dict[str, float]:
    start = time.perf_counter()
    window = json.loads(subprocess.check_output(_command(path)))["tasks"]["default"]["window"]
    return {"seconds": time.perf_counter() - start, "auc": window["auc"], "log_loss": window["log_loss"]}


def _run_peer(path: Path) -> dict[str, float]:
    start = time.perf_counter()
    frame = pd.read_csv(path)
    auc, loss = (float(metric(frame["label"], frame["prediction"])) for metric in (roc_auc_score, log_loss))
    return {"seconds": time.perf_counter() - start, "auc": auc, "log_loss": loss}


def files(sizes: Sizes) -> Results:
    with tempfile.TemporaryDirectory(prefix="recmeter-bench-") as folder, on_cores(usable_cores()[:2]):
        path = Path(folder, "predictions.csv")
        _write_csv(path, sizes.window_rows)
        file_bytes = path.stat().st_size
        ours, theirs = zip(*((_run_recmeter(path), _run_peer(path)) for _ in range(sizes.repeats(2))), strict=True)
    if not all(math.isclose(ours[0][name], theirs[0][name], abs_tol=_TOLERANCE) for name in ("auc", "log_loss")):
        raise RuntimeError(f"recmeter gives {ours[0]}, but scikit-learn {theirs[0]}")
    us, peer_us = (summarise([run["seconds"] * 1e6 for run in runs]) for runs in (ours, theirs))
    return [{"rows": sizes.window_rows, "file_bytes": file_bytes, "us": us, "peer_us": peer_us}]
