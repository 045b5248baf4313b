"""One job of many ranks with small batches, each rank on its own connection over loopback TCP."""

import resource
import statistics
from typing import Any

from bench.programs import run_ingest_case
from bench.sizes import Results, Sizes
from support.daemon import Daemon

BATCH_ROWS = 1056  # That of a rank in MLPerf's DLRM.
STEPS_PER_SECOND = 10
_TURNS = 2


def ranks(sizes: Sizes) -> Results:
    """The results by name."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    few = 128 if sizes.effort == 1 else 8
    large = {"window_rows": sizes.window_rows, "batch_rows": sizes.batch_rows, "streams": 8, "laps": sizes.repeats(80)}
    with Daemon("--max-ring-bytes=0", backend=sizes.backend) as daemon:

        def job(**options: Any) -> dict[str, Any]:
            case = {"daemon_pid": daemon.process.pid, "window_rows": sizes.window_rows, "batch_rows": BATCH_ROWS}
            return run_ingest_case(daemon.address, case | options, program="ranks_bench")

        turns = [
            (run_ingest_case(daemon.address, large), job(ranks=few, steps=sizes.repeats(2500))) for _ in range(_TURNS)
        ]
        result = {
            name: runs[0] | {"rows_per_second": statistics.harmonic_mean([run["rows_per_second"] for run in runs])}
            for name, runs in zip(("large", "small"), zip(*turns, strict=True), strict=True)
        }
        for name, count in (("few_watching", few), ("many_watching", 8 * few)):
            result[name] = job(ranks=count, steps=max(sizes.repeats(40), 10), steps_per_second=STEPS_PER_SECOND)
    return [result]
