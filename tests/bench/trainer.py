"""Measures what metrics add to a training step: TorchRec's module, and the drop-in with its private daemon.

In a round every meter gets a turn of 100 steps, which ends with its `compute`. The order is random, so that drift in
the machine hits all alike. A meter's cost is its time per step less that of no metrics in the same round.
"""

import contextlib
import math
import random
import statistics
import time
from typing import Any, NamedTuple

import torch

from bench.peers import synchronize
from bench.sizes import Results, Sizes
from bench.trainer_meters import READ_INTERVAL_STEPS, Meter, ModuleMeter
from bench.trainer_workload import BATCHES, Workload

_LEAST_ROUNDS, _MOST_ROUNDS = 6, 30
_WANTED_ERROR_US = 80  # Under a third of either target.


class Turn(NamedTuple):
    """Microseconds per step."""

    whole: float
    in_calls: float


def _take_turn(meter: Meter) -> Turn:
    workload = meter.workload
    synchronize(workload.device)
    in_calls, start = 0.0, time.perf_counter()
    for _ in range(READ_INTERVAL_STEPS):
        output = meter.output_of(workload.step(meter.steps % BATCHES))
        called = time.perf_counter()
        meter.observe(output)
        in_calls += time.perf_counter() - called
    synchronize(workload.device)
    return Turn((time.perf_counter() - start) * 1e6 / READ_INTERVAL_STEPS, in_calls * 1e6 / READ_INTERVAL_STEPS)


def _describe(turns: list[Turn], baseline: list[Turn]) -> dict[str, Any]:
    added = [ours.whole - base.whole for ours, base in zip(turns, baseline, strict=False)]
    return {
        "steps": len(turns) * READ_INTERVAL_STEPS,
        "step_us": statistics.fmean(turn.whole for turn in turns),
        "in_calls_us": statistics.fmean(turn.in_calls for turn in turns),
        "added_us": statistics.fmean(added),
        "added_standard_error_us": statistics.stdev(added) / math.sqrt(len(added)),
    }


def _compare(bound: str, workload: Workload, sizes: Sizes, drop_ins: dict[str, dict[str, Any]]) -> Results:
    with contextlib.ExitStack() as stack:
        meters = [Meter("none", workload), ModuleMeter("TorchRec, fused", workload, sizes.window_rows, stack, None)]
        meters += [ModuleMeter(name, workload, sizes.window_rows, stack, options) for name, options in drop_ins.items()]
        turns: list[list[Turn]] = [[] for _ in meters]
        seconds_before = [meter.cpu_seconds() for meter in meters]
        shuffler = random.Random(0)
        for rounds in range(1, sizes.repeats(_MOST_ROUNDS) + 1):
            taking_part = range(len(meters)) if rounds <= _LEAST_ROUNDS else (0, 2)  # The drop-in needs the precision.
            for index in shuffler.sample(taking_part, len(taking_part)):
                turns[index].append(_take_turn(meters[index]))
            if rounds >= _LEAST_ROUNDS and _describe(turns[2], turns[0])["added_standard_error_us"] < _WANTED_ERROR_US:
                break
        results = []
        for meter, own, before in zip(meters, turns, seconds_before, strict=True):
            cores = (meter.cpu_seconds() - before) * 1e6 / sum(turn.whole * READ_INTERVAL_STEPS for turn in own)
            results.append(
                {"bound": bound, "name": meter.name, "cores": cores} | _describe(own, turns[0]) | meter.check()
            )
    return results


def trainer(sizes: Sizes) -> Results:
    torch.set_num_threads(1)  # As under torchrun.
    device, rows = torch.device(sizes.device), sizes.batch_rows // 8
    default: dict[str, dict[str, Any]] = {"drop-in": {}}
    narrow = Workload(device, rows, layers=sizes.repeats(8), width=64)
    results = _compare("launch", narrow, sizes, default | {'drop-in, `device="cpu"`': {"device": "cpu"}})
    return results + _compare("GPU", Workload(device, rows, layers=sizes.repeats(8), width=rows // 8), sizes, default)
