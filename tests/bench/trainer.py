"""Measures what metrics add to a launch-bound training step: TorchRec, recmeter (up, frozen, dead) and bare copying.

In a round every meter gets 100 steps, in slices of 20 taken in random order, so that drift in the machine hits all
alike. A meter's cost is its time per step less that of no metrics in the same round, plus the CPU time of the threads
it keeps in the trainer. Windows are full before timing starts. The run fails if a value is wrong or a batch is lost.
"""

import contextlib
import logging
import math
import random
import statistics
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from bench.programs import on_cores, summarise
from bench.sizes import Results, Sizes
from bench.trainer_meters import READ_INTERVAL_STEPS, TRAINER_CORES, Meter, OutageMeter, RecmeterMeter
from bench.trainer_peers import OffloadedMeter, TorchRecMeter
from bench.trainer_reference import ReferenceMeter
from bench.trainer_workload import BATCHES, Workload

SLICE_STEPS = 20


class Timing(NamedTuple):
    """Microseconds."""

    steps: list[float]
    in_calls: float

    @staticmethod
    def join(timings: Sequence["Timing"]) -> "Timing":
        return Timing([step for timing in timings for step in timing.steps], sum(t.in_calls for t in timings))


def time_steps(meter: Meter, steps: int) -> Timing:
    workload = meter.workload
    workload.synchronize()
    in_calls, times = 0.0, [time.perf_counter()]
    for _ in range(steps):
        predictions = workload.step(meter.steps % BATCHES)
        called = time.perf_counter()
        meter.observe(predictions)
        times.append(time.perf_counter())
        in_calls += times[-1] - called
    workload.synchronize()
    times[-1] = time.perf_counter()
    meter.settle()
    return Timing([(times[i + 1] - times[i]) * 1e6 for i in range(steps)], in_calls * 1e6)


def describe(meter: Meter, rounds: list[Timing], baseline: list[Timing], thread_seconds: float) -> dict[str, Any]:
    whole = Timing.join(rounds)
    threads = thread_seconds * 1e6 / len(whole.steps)
    pairs = zip(rounds, baseline, strict=True)
    added = [statistics.fmean(ours.steps) - statistics.fmean(base.steps) + threads for ours, base in pairs]
    return {
        "name": meter.name,
        "has_target": False,
        "step_us": summarise(whole.steps),
        "added_us": statistics.fmean(added),
        "added_standard_error_us": statistics.stdev(added) / math.sqrt(len(added)),
        "in_calls_us": whole.in_calls / len(whole.steps),
        "threads_us": threads,
    }


def compare(meters: list[Meter], rounds: int) -> Results:
    """Times the meters against the first."""
    for meter in meters:
        time_steps(meter, SLICE_STEPS)  # Warms up, and page-locks the rings.
    threads_before = {meter: meter.thread_seconds() for meter in meters}
    history: dict[Meter, list[Timing]] = {meter: [] for meter in meters}
    shuffler = random.Random(0)
    for _ in range(rounds):
        slices: dict[Meter, list[Timing]] = {meter: [] for meter in meters}
        for _ in range(READ_INTERVAL_STEPS // SLICE_STEPS):
            for meter in shuffler.sample(meters, len(meters)):
                slices[meter].append(time_steps(meter, SLICE_STEPS))
        for meter in meters:
            history[meter].append(Timing.join(slices[meter]))
    return [describe(m, history[m], history[meters[0]], m.thread_seconds() - threads_before[m]) for m in meters]


def _daemon_elsewhere(workload: Workload, window: int, rounds: int, unbroken_steps: int) -> Results:
    with contextlib.ExitStack() as stack:
        peer = TorchRecMeter(workload, window)
        live = RecmeterMeter("recmeter, daemon on the CPU", workload, window, "cpu", stack)
        meters = [Meter("none", workload), peer, live]
        steps = rounds * READ_INTERVAL_STEPS + SLICE_STEPS
        meters += [OutageMeter(fate, workload, steps, stack) for fate in ("frozen", "dead")]
        meters.append(ReferenceMeter(workload, stack))
        peer.fill(window)
        live.fill(window)
        results = compare(meters, rounds)
        results[2]["lag_seconds"] = live.worst_lag(unbroken_steps)
        for meter, result in zip(meters, results, strict=True):
            result |= meter.check() | {"has_target": isinstance(meter, RecmeterMeter)}
    return results


def _daemon_sharing(workload: Workload, window: int, rounds: int, unbroken_steps: int) -> dict[str, Any]:
    with contextlib.ExitStack() as stack:
        backend, unit = ("gpu", "GPU") if workload.device.type == "cuda" else ("cpu", "CPU")
        meter = RecmeterMeter(f"recmeter, daemon sharing the {unit}", workload, window, backend, stack)
        meter.fill(window)
        result = compare([Meter("none", workload), meter], rounds)[1]
        return result | {"lag_seconds": meter.worst_lag(unbroken_steps)} | meter.check()


def _offloaded(workload: Workload, window: int, rounds: int) -> dict[str, Any]:
    """Apart from the others, because its second thread computes for seconds, through every slice.

    What that thread costs the slices without metrics is missing from its figure, as is its threads' CPU time.
    """
    with contextlib.ExitStack() as stack:
        meter = OffloadedMeter(workload, window, stack)
        meter.fill(window)
        return compare([Meter("none", workload), meter], rounds)[1] | meter.check()


def trainer(sizes: Sizes) -> Results:
    logging.getLogger("recmeter").setLevel(logging.ERROR)  # The outages are deliberate.
    torch.set_num_threads(1)  # As under torchrun.
    window, unbroken_steps = sizes.window_rows, sizes.repeats(600)
    with on_cores(TRAINER_CORES):
        workload = Workload(torch.device(sizes.device), sizes.batch_rows // 8, layers=sizes.repeats(16))
        results = _daemon_elsewhere(workload, window, sizes.repeats(40), unbroken_steps)
        results.append(_daemon_sharing(workload, window, sizes.repeats(8), unbroken_steps))
        results.insert(2, _offloaded(workload, window, sizes.repeats(4)))
    return results
