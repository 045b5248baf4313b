"""The engines by themselves, beside their peers."""

from typing import Any

from bench import peers
from bench.programs import Options, on_cores, run_engine_cases, usable_cores
from bench.sizes import SCORES, Results, Sizes

# Replays from one rebuild to the next. A case runs whole cycles, so that its mean has its share of rebuilds.
_CYCLE = 48
_LARGE_CYCLE = 477  # With ten times the window.
_SMALL_BATCH_CYCLE = 382  # With an eighth of the batch.


def _case(sizes: Sizes, repeats: int, **options: Any) -> Options:
    common = {"backend": sizes.backend, "window_rows": sizes.window_rows, "batch_rows": sizes.batch_rows}
    return {**common, "tasks": 1, "scores": "float32", "repeats": sizes.repeats(repeats), **options}


def replays(sizes: Sizes) -> Results:
    window = sizes.window_rows
    large = [(1, window, 10 * _CYCLE), (8, window, 5 * _CYCLE), (1, 10 * window, 5 * _LARGE_CYCLE)]
    cases = [
        _case(sizes, repeats, tasks=tasks, window_rows=rows, scores=scores)
        for tasks, rows, repeats in large
        for scores in SCORES
    ]
    cases += [_case(sizes, 300, window_rows=max(window // divisor, sizes.batch_rows)) for divisor in (100, 10)]
    results = run_engine_cases(cases)

    for tasks, rows in sorted({(result["tasks"], result["window_rows"]) for result in results}):
        timings = {"torchrec_us": peers.time_torchrec(sizes.device, tasks, rows, sizes.batch_rows, sizes.repeats(100))}
        if tasks == 1:
            timings["torchmetrics_us"] = peers.time_torchmetrics(
                sizes.device, rows, sizes.batch_rows, sizes.repeats(30)
            )
        for result in results:
            if (result["tasks"], result["window_rows"]) == (tasks, rows):
                result |= timings | {"is_large": rows >= window}
    return results


def graphs(sizes: Sizes) -> Results:
    return run_engine_cases(
        [
            _case(sizes, 5 * _SMALL_BATCH_CYCLE, batch_rows=sizes.batch_rows // 8, scores=scores, cuda_graph=switch)
            for scores in SCORES
            for switch in ("on", "off")
        ]
    )


def passes(sizes: Sizes) -> Results:
    # Keys are drawn unevenly, so the last window has about half as many groups as rows.
    pools = (1, sizes.window_rows // 1000, sizes.window_rows * 9 // 10)
    cases = [_case(sizes, 30, work="full", groups=pool) for pool in pools]
    rows = sizes.window_rows * 89 // 10
    return run_engine_cases(cases + [_case(sizes, 5, work="evaluation", window_rows=rows, scores=s) for s in SCORES])


def catalogue(sizes: Sizes) -> Results:
    cases = [_case(sizes, 10 * _CYCLE, metrics=metrics) for metrics in ("default", "additive")]
    default, additive, auprc = run_engine_cases([*cases, _case(sizes, 30, work="full", metrics="auprc")])
    peer = peers.time_torchrec(sizes.device, 1, sizes.window_rows, sizes.batch_rows, sizes.repeats(30), auprc=True)
    return [default, additive, auprc | {"torchrec_us": peer}]


def cpu_reads(sizes: Sizes) -> Results:
    """A read after one batch, as the window grows."""
    return run_engine_cases(
        [_case(sizes, 150, backend="cpu", window_rows=sizes.window_rows * times) for times in (1, 10)]
    )


def cpu(sizes: Sizes) -> Results:
    cases = [_case(sizes, 7, backend="cpu", work="evaluation", auc_only=True, scores=scores) for scores in SCORES]
    with on_cores(usable_cores()[:2]):
        return [
            result | {"sklearn_us": peers.time_sklearn(sizes.window_rows, result["scores"])}
            for result in run_engine_cases(cases)
        ]
