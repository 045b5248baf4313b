"""The daemon over loopback TCP, beside a gRPC server that only copies. One client program loads both."""

import statistics
from typing import Any

from bench.programs import Options, copy_server, run_ingest_case
from bench.sizes import Results, Sizes
from support.daemon import Daemon

MANY_RUNS = 64
# Its rate varies by a tenth between runs, so the two servers take turns at it.
_TURNS = {"eight_streams": 3}


def _case(sizes: Sizes, laps: int, **options: Any) -> Options:
    return {"window_rows": sizes.window_rows, "batch_rows": sizes.batch_rows, "laps": sizes.repeats(laps), **options}


def _take_turns(sides: dict[str, tuple[str, Options]], turns: int) -> dict[str, Any]:
    """Runs each side's case on its server. A rate is that of all its rows over all its time."""
    runs = [{name: run_ingest_case(*side) for name, side in sides.items()} for _ in range(turns)]
    rates = {name: statistics.harmonic_mean([run[name]["rows_per_second"] for run in runs]) for name in sides}
    return {name: result | {"rows_per_second": rates[name]} for name, result in runs[0].items()}


def ingest(sizes: Sizes) -> Results:
    """The results by name."""
    wire = {
        "one_stream": _case(sizes, 120, streams=1),
        "eight_streams": _case(sizes, 80, streams=8),
        "round_trip": _case(sizes, 40, round_trip=True),
        "many_runs": _case(sizes, 24, runs=MANY_RUNS, streams=MANY_RUNS, window_rows=sizes.window_rows // 10),
    }
    with_keys = _case(sizes, 40, streams=8, groups=sizes.window_rows // 1000)
    cases = wire | {"keys": with_keys, "keys_and_pollers": {**with_keys, "pollers": 20}}
    result: dict[str, Any] = {}
    with Daemon("--max-ring-bytes=0", backend=sizes.backend) as daemon, copy_server() as floor:
        # Not timed: on a virtual machine, memory is several times as slow the first time that it is touched.
        warm_up = {**wire["many_runs"], "laps": sizes.repeats(8)}
        run_ingest_case(daemon.address, warm_up)
        run_ingest_case(floor, {**warm_up, "copy_only": True})
        for name, case in cases.items():
            sides: dict[str, tuple[str, Options]] = {name: (daemon.address, case)}
            copied = {**case, "copy_only": True}
            if name == "round_trip":
                sides["round_trip_copied"] = (floor, {**copied, "acknowledged": True})
                sides["round_trip_copied_and_read"] = (floor, copied)
            elif name in wire:
                sides[f"{name}_copied"] = (floor, copied)
            result |= _take_turns(sides, _TURNS.get(name, 1))
    with Daemon(backend=sizes.backend) as daemon:
        for name in ("one_stream", "eight_streams"):
            result[f"{name}_mapped"] = run_ingest_case(daemon.address, wire[name])
    return [result]
