"""Runs the C++ benchmarks."""

import contextlib
import json
import os
import statistics
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from support.daemon import ROOT

BENCH_DIR = Path(os.environ.get("RECMETER_BENCH_DIR", ROOT / "build" / "tests" / "bin"))

Options = Mapping[str, Any]


def _flags(options: Options) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


def _next_line(process: "subprocess.Popen[str]") -> str:
    assert process.stdout is not None
    line = process.stdout.readline()
    if not line:
        raise subprocess.CalledProcessError(process.wait(), process.args)
    return line


def _release(process: "subprocess.Popen[str]") -> None:
    print(file=process.stdin, flush=True)


def run_engine_cases(cases: Sequence[Options]) -> list[dict[str, Any]]:
    """Each case with its results. They make their rows and check their totals together, and are timed one by one."""
    with contextlib.ExitStack() as stack:
        processes = []
        for case in cases:
            command = [str(BENCH_DIR / "engine_bench"), "--take-turn", *_flags(case)]
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        for process in processes:
            _next_line(process)
        for process in processes:
            _release(process)
            _next_line(process)
        for process in processes:
            _release(process)
        return [{**case, **json.loads(_next_line(process))} for case, process in zip(cases, processes, strict=True)]


def run_ingest_case(server: str, case: Options, program: str = "ingest_bench") -> dict[str, Any]:
    """The case with its results."""
    command = [str(BENCH_DIR / program), *_flags({"server": server, **case})]
    return {**case, **json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout)}


@contextlib.contextmanager
def copy_server() -> Iterator[str]:
    """Yields its address."""
    with subprocess.Popen(
        [BENCH_DIR / "copy_server"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:
        assert server.stdin is not None
        with server.stdin:
            yield _next_line(server).strip()


def usable_cores() -> list[int]:
    return sorted(os.sched_getaffinity(0))


@contextlib.contextmanager
def on_cores(cores: list[int]) -> Iterator[None]:
    """Confines this thread, and whatever it starts meanwhile."""
    before = usable_cores()
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def summarise(timings: Sequence[float]) -> dict[str, float]:
    """As the C++ benchmarks do."""
    ordered = sorted(timings)
    return {
        "mean": statistics.fmean(ordered),
        "p50": ordered[len(ordered) // 2],
        "p99": ordered[len(ordered) * 99 // 100],
    }
