"""What the default history costs ingest: the same streams into a daemon that has it and into one that has none."""

import json
import math
import statistics
import subprocess
from collections.abc import Callable
from typing import Any

from bench.programs import run_ingest_case
from bench.ranks import BATCH_ROWS
from bench.sizes import Results, Sizes
from support.daemon import BIN_DIR, Daemon

_TURNS = 2
_RUN = "bench-0"


def _command(daemon: Daemon, *arguments: str) -> Any:
    return json.loads(subprocess.check_output([BIN_DIR / "recmeter", *arguments, "--server", daemon.address]))


def _check(daemon: Daemon) -> dict[str, int]:
    """The intervals must add up to the lifetime, which the streams' program has checked against the oracle."""
    now = _command(daemon, "get", _RUN, "--json")
    tasks = [point["tasks"]["click"] for point in _command(daemon, "history", _RUN, "--json")["points"]]
    (whole,) = _command(daemon, "history", _RUN, "--json", "--points", "1")["points"]
    ne, right = whole["tasks"]["click"]["interval"]["ne"], now["tasks"]["click"]["lifetime"]["ne"]
    rows = sum(task["interval"]["rows"] for task in tasks)
    if rows != now["rows"] or not math.isclose(ne, right, rel_tol=1e-10):
        raise RuntimeError(f"the history has NE {ne} over {rows} rows, and the run {right} over {now['rows']}")
    return {"points": len(tasks), "read_points": sum(task["window"]["auc"] is not None for task in tasks)}


def _compare(recording: Daemon, plain: Daemon, rate_of: Callable[[Daemon], float]) -> dict[str, float]:
    """The two take turns, after one each that is not timed: memory is slow the first time that it is touched."""
    turns = [(rate_of(recording), rate_of(plain)) for _ in range(1 + _TURNS)]
    with_history, without = map(statistics.harmonic_mean, zip(*turns[1:], strict=True))
    return {"rows_per_second": with_history, "plain_rows_per_second": without}


def history(sizes: Sizes) -> Results:
    backend, window_rows, batch_rows, effort = sizes
    laps = sizes.repeats(100 if backend == "gpu" else 40)
    streams = {"window_rows": window_rows, "batch_rows": batch_rows, "streams": 8, "laps": laps}
    ranks = 128 if effort == 1 else 8
    job = {"window_rows": window_rows, "batch_rows": BATCH_ROWS, "ranks": ranks, "steps": sizes.repeats(2000)}

    def stream_rate(daemon: Daemon) -> float:
        return float(run_ingest_case(daemon.address, streams)["rows_per_second"])

    def job_rate(daemon: Daemon) -> float:
        case = {**job, "daemon_pid": daemon.process.pid}
        return float(run_ingest_case(daemon.address, case, program="ranks_bench")["rows_per_second"])

    with Daemon(backend=backend) as recording, Daemon("--history-interval-ms", "0", backend=backend) as plain:
        results = [
            {"work": f"8 streams of {batch_rows:,} rows", **_compare(recording, plain, stream_rate)},
            {"work": f"{ranks} ranks of {BATCH_ROWS:,} rows", **_compare(recording, plain, job_rate)},
        ]
        run_ingest_case(recording.address, {**streams, "keep": True})
        return [results[0] | _check(recording), results[1]]
