"""The benchmark's results as Markdown tables, each beside its target."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

Result = Mapping[str, Any]
Results = Sequence[Result]

HISTOGRAM_BYTES = 20 << 20

# Some targets are shares of what release 0.1.0 took, on an H200 with 16 cores.
RELEASED_REPLAY_US = {1: 122, 8: 598}
RELEASED_CPU_READ_MS = 174
RELEASED_CPU_EVALUATION_MS = 2540
RELEASED_DICTS_MS = 5.9
RELEASED_SUSTAINED_MS = 13


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = ["---"] + ["--:"] * (len(header) - 1)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def _spread(timing: Mapping[str, float], unit: float = 1, digits: int = 0) -> str:
    return " / ".join(f"{timing[name] / unit:,.{digits}f}" for name in ("mean", "p50", "p99"))


def _at_least(value: float, target: float, form: str) -> str:
    return f"≥ {form.format(target)}, {'met' if value >= target else '**missed**'}"


def _at_most(value: float, target: float, form: str) -> str:
    return f"≤ {form.format(target)}, {'met' if value <= target else '**missed**'}"


def count(number: int) -> str:
    return f"{number // 10**6}M" if number >= 10**6 and number % 10**6 == 0 else f"{number:,}"


def _work(result: Result) -> str:
    return f"{result['tasks']} task{'s' * (result['tasks'] > 1)}, {count(result['window_rows'])} window"


def _millions(result: Result) -> str:
    return f"{result['rows_per_second'] / 1e6:,.0f}"


def machine(facts: Result) -> str:
    return (
        "{device}; {cores} cores of {processor}; PyTorch {torch}, TorchRec {torchrec}, torchmetrics {torchmetrics}, "
        "scikit-learn {scikit-learn}."
    ).format_map(facts)


def _way(result: Result) -> str:
    ways = {"default": "default", "named": "named, same host", "tcp": "named, loopback TCP", "cpu": '`device="cpu"`'}
    return f"{ways[result['way']]} ({result['backend'].upper()})"


def caller(results: Results) -> str:
    def row(result: Result) -> list[str]:
        mean = result["us"]["mean"]
        ratio = result["torchrec_us"]["mean"] / mean
        target = _at_least(ratio, 1.5 if result["way"] == "tcp" else 3 if result["tasks"] == 1 else 7, "{}x")
        if result["way"] == "cpu":
            target = _at_most(mean / 1000, RELEASED_CPU_READ_MS / 5, "{:.0f} ms") if result["tasks"] > 1 else ""
        times = (_spread(result[name], 1000, 2) for name in ("us", "torchrec_us"))
        return [_work(result), _way(result), *times, f"{ratio:.1f}x", target]

    return _table(["Work", "Daemon", "recmeter, ms", "TorchRec, ms", "Speed", "Target"], map(row, results))


def evaluations(results: Results) -> str:
    def row(result: Result) -> list[str]:
        mean, peer = result["us"]["mean"] / 1000, result["peer_us"]["mean"] / 1000
        target = _at_least(peer / mean, 1, "{}x")
        if result["way"] == "cpu":
            target = _at_most(mean, RELEASED_CPU_EVALUATION_MS / 4, "{:.0f} ms")
        return [count(result["rows"]), _way(result), f"{mean:,.0f}", f"{peer:,.0f}", f"{peer / mean:.2f}x", target]

    return _table(["Rows", "Daemon", "recmeter, ms", "torchmetrics, ms", "Speed", "Target"], map(row, results))


def many_tasks(results: Results) -> str:
    (result,) = results
    work = f"{result['tasks']} tasks of {result['rows']:,} rows"
    cases = (
        (f"`update` of {work}, as dicts", result["update_us"]["mean"] / 1000, RELEASED_DICTS_MS),
        ("the same batches, sustained, each", result["sustained_us"] / 1000, RELEASED_SUSTAINED_MS),
    )
    rows = ([name, f"{ms:.2f}", _at_most(ms, released / 5, "{:.2f}")] for name, ms, released in cases)
    return _table(["Work", "ms", "Target"], rows)


def cpu_reads(results: Results) -> str:
    small, large = results
    ratio = large["us"]["mean"] / small["us"]["mean"]
    rows = [
        [_work(small), _spread(small["us"], 1000, 2), ""],
        [_work(large), _spread(large["us"], 1000, 2), f"{ratio:.2f}x of that ({_at_most(ratio, 2, '{}x')})"],
    ]
    return _table(["Work", "ms", "Target"], rows)


def replays(results: Results) -> str:
    def speed(result: Result) -> list[str]:
        ratio = result["torchrec_us"]["mean"] / result["us"]["mean"]
        usual = result["scores"] == "float32" and result["window_rows"] == results[0]["window_rows"]
        return [
            f"{_work(result)}, {result['scores']}",
            _spread(result["us"]),
            f"{result['rebuilds']} in {result['replays']}",
            f"{result['staging_us']['mean']:,.0f}",
            _spread(result["torchrec_us"]),
            f"{ratio:.1f}x",
            _at_most(result["us"]["mean"], RELEASED_REPLAY_US[result["tasks"]] / 1.3, "{:.0f} µs") if usual else "",
        ]

    def growth(scores: str) -> list[str]:
        small, large = (r for r in results if r["scores"] == scores and r["tasks"] == 1 and r["is_large"])
        ratio = large["us"]["mean"] / small["us"]["mean"]
        work = f"{count(large['window_rows'])} window over {count(small['window_rows'])}, {scores}"
        return [work, f"{ratio:.2f}x", _at_most(ratio, 2, "{}x")]

    def memory(result: Result) -> list[str]:
        per_row = (result["run_bytes"] / result["tasks"] - HISTOGRAM_BYTES) / result["window_rows"]
        return [_work(result), f"{per_row:.1f}", _at_most(per_row, 36, "{}"), f"{result['scratch_bytes'] / 1e6:,.0f}"]

    header = ["Work", "recmeter, µs", "Rebuilds", "Staging, µs", "TorchRec, µs", "Ratio", "Target"]
    parts = [
        _table(header, map(speed, results)),
        _table(["Own time", "Ratio", "Target"], map(growth, dict.fromkeys(result["scores"] for result in results))),
    ]
    if on_device := [r for r in results if r["scores"] == "float32" and r["run_bytes"] and r["is_large"]]:
        parts.append(_table(["Memory", "Bytes per row and task", "Target", "Scratch, MB"], map(memory, on_device)))
    return "\n\n".join(parts)


def graphs(results: Results) -> str:
    pairs = zip(results[::2], results[1::2], strict=True)
    rows = ([f"{on['batch_rows']:,} rows, {on['scores']}", _spread(on["us"]), _spread(off["us"])] for on, off in pairs)
    return _table(["Batch", "Graphs on, µs", "Graphs off, µs"], rows)


def passes(results: Results) -> str:
    def row(result: Result) -> list[str]:
        rows = count(result["window_rows"])
        work, target = f"grouped AUC, {rows} window, groups: {result['groups']:,}", 5
        if result["work"] == "evaluation":
            work, target = f"seal an evaluation of {rows} rows, {result['scores']}", 15
        return [work, _spread(result["us"], 1000, 2), _at_most(result["us"]["mean"] / 1000, target, "{}")]

    return _table(["Work", "ms", "Target"], map(row, results))


def catalogue(results: Results) -> str:
    default, additive, auprc = results
    cost = additive["us"]["mean"] / default["us"]["mean"]
    gain = auprc["torchrec_us"]["mean"] / auprc["whole_us"]["mean"]
    rows = [
        [
            f"every additive metric ({additive['values']} values), against the defaults ({default['values']})",
            *(_spread(additive["us"]), _spread(default["us"]), f"{cost:.2f}x", _at_most(cost, 1.3, "{}x")),
        ],
        [
            f"AUPRC of a {count(auprc['window_rows'])} window, against TorchRec",
            *(_spread(auprc["whole_us"]), _spread(auprc["torchrec_us"]), f"{gain:.1f}x", _at_least(gain, 3, "{}x")),
        ],
    ]
    return _table(["Work", "µs", "Against, µs", "Ratio", "Target"], rows)


def ingest(results: Results) -> str:
    comparisons = [
        ("1 stream, against copying", "one_stream", "one_stream_copied", 0.8),
        ("8 streams, against copying", "eight_streams", "eight_streams_copied", 0.8),
        ("keys and 20 pollers, against keys and none", "keys_and_pollers", "keys", 0.8),
        ("64 runs, against 8 streams into one", "many_runs", "eight_streams", 0.8),
        ("64 runs, against copying 64 streams", "many_runs", "many_runs_copied", None),
        ("1 mapped ring, against 1 stream", "one_stream_mapped", "one_stream", None),
        ("8 mapped rings, against 8 streams", "eight_streams_mapped", "eight_streams", None),
    ]

    def rate(work: str, ours: Result, floor: Result, least: float | None) -> list[str]:
        share = ours["rows_per_second"] / floor["rows_per_second"]
        target = _at_least(share, least, "{:.0%}") if least else ""
        polls = f", {ours['polls']:,} answers" if "pollers" in ours else ""
        return [work + polls, _millions(ours), _millions(floor), f"{share:.0%}", target]

    def round_trip(result: Result) -> list[str]:
        ours, floor = result["round_trip"]["us"], result["round_trip_copied"]["us"]
        ratio = ours["mean"] / floor["mean"]
        times = map(_spread, (ours, result["round_trip_copied_and_read"]["us"], floor))
        return [*times, f"{ratio:.2f}x", _at_most(ratio, 1.5, "{}x")]

    rates = (rate(work, r[ours], r[floor], least) for work, ours, floor, least in comparisons for r in results)
    header = [
        "Round trip: batch to snapshot, µs",
        "Copied and read, µs",
        "Copied and acknowledged, µs",
        "Ratio to that",
        "Target",
    ]
    return "\n\n".join(
        [_table(["Ingest", "M rows/s", "Against", "Share", "Target"], rates), _table(header, map(round_trip, results))]
    )


def ranks(results: Results) -> str:
    (result,) = results
    large, small, few, many = (result[name] for name in ("large", "small", "few_watching", "many_watching"))
    share = small["rows_per_second"] / large["rows_per_second"]
    growth = many["daemon_us_per_batch"] / few["daemon_us_per_batch"]

    def watching(job: Result) -> list[str]:
        work = f"{job['ranks']:,} watching ranks at {job['steps_per_second']} steps/s"
        return [f"{work}, µs of the daemon's CPU per batch", f"{job['daemon_us_per_batch']:.1f}"]

    rows = [
        [f"{large['streams']} streams of {large['batch_rows']:,}-row batches, M rows/s", _millions(large), "", ""],
        [
            f"{small['ranks']} ranks of {small['batch_rows']:,}-row batches in order of step, M rows/s",
            _millions(small),
            f"{share:.0%}",
            _at_least(share, 0.4, "{:.0%}"),
        ],
        [*watching(few), "", ""],
        [*watching(many), f"{growth:.2f}x", _at_most(growth, 1.5, "{}x")],
    ]
    return _table(["Work", "Measured", "To the row above", "Target"], rows)


def storage(results: Results) -> str:
    (result,) = results
    unlogged, disk, logged = (result[f"{name}_rows_per_second"] / 1e6 for name in ("unlogged", "disk", "logged"))
    recovery = result["recovery_seconds"]
    rows = [
        ["ingest without the log, M rows/s", f"{unlogged:,.0f}", ""],
        ["the disk alone, as M rows/s", f"{disk:,.0f}", ""],
        [
            "ingest with the log, M rows/s",
            f"{logged:,.0f}",
            _at_least(logged, min(0.6 * unlogged, 0.8 * disk), "{:.0f}"),
        ],
        ["start of an empty daemon, s", f"{result['start_seconds']:.2f}", ""],
        [
            f"start with a {count(result['window_rows'])} window to recover, and its first read, s",
            f"{recovery:.2f}",
            _at_most(recovery, 2, "{}"),
        ],
    ]
    return _table(["Work", "Measured", "Target"], rows)


def disk(results: Results) -> str:
    few, many = results

    def row(work: str, name: str, unit: float, has_target: bool = True) -> list[str]:
        ratio = many[name] / few[name]
        target = _at_most(ratio, 1.2, "{}x") if has_target else ""
        return [work, f"{few[name] / unit:,.1f}", f"{many[name] / unit:,.1f}", f"{ratio:.2f}x", target]

    rows = [
        row("disk at a pause, MB", "disk_bytes", 1e6),
        row("most disk while sending at full speed, MB", "peak_bytes", 1e6, has_target=False),
        row("resume and first read, ms", "resume_seconds", 1e-3),
    ]
    after = [f"{result['windows']} windows" for result in results]
    return _table([f"After a checkpoint, {count(few['window_rows'])} window", *after, "Ratio", "Target"], rows)


def neighbours(results: Results) -> str:
    def row(result: Result) -> list[str]:
        us, beside = result["us"], result["beside"]
        ratio = us["p99"] / result["idle_us"]
        times = " / ".join(f"{us[name] / 1000:,.2f}" for name in ("p50", "p99", "longest"))
        if beside == "nothing":
            return [beside, result["backend"].upper(), "", times, f"{ratio:.1f}x", ""]
        work = f"{beside} of a {count(result['window_rows'])} window"
        seconds = f"{result['work_seconds']:.2f}"
        return [work, result["backend"].upper(), seconds, times, f"{ratio:.1f}x", _at_most(ratio, 20, "{}x")]

    header = ["Beside", "Engine", "That takes, s", "Round trip, p50 / p99 / longest, ms", "p99 to idle p50", "Target"]
    return _table(header, map(row, results))


def cpu(results: Results) -> str:
    def row(result: Result) -> list[str]:
        ratio = result["sklearn_us"] / result["whole_us"]["mean"]
        work = f"AUC of {count(result['window_rows'])} rows, {result['scores']}"
        times = _spread(result["whole_us"], 1000), f"{result['sklearn_us'] / 1000:,.0f}"
        return [work, *times, f"{ratio:.1f}x", _at_least(ratio, 20, "{}x")]

    return _table(["Work", "recmeter, ms", "scikit-learn, ms", "Ratio", "Target"], map(row, results))


def files(results: Results) -> str:
    def row(result: Result) -> list[str]:
        work = f"a CSV of {count(result['rows'])} rows, {result['file_bytes'] / 1e6:,.0f} MB"
        times = _spread(result["us"], 1000), _spread(result["peer_us"], 1000)
        ratio = result["peer_us"]["mean"] / result["us"]["mean"]
        return [work, *times, f"{ratio:.1f}x", _at_least(ratio, 5, "{}x")]

    return _table(["Work", "`recmeter eval`, ms", "pandas with scikit-learn, ms", "Ratio", "Target"], map(row, results))


def one_call(results: Results) -> str:
    def row(result: Result, name: str, peer: Result) -> list[str]:
        label, target = {"numpy": ("two sorts, unweighted, NumPy", 1), "scikit-learn": (name, 1)}.get(name, (name, 5))
        ours = _spread(result["us"], 1000, 1)
        ratio = peer["us"]["mean"] / result["us"]["mean"]
        theirs = f"{label} {peer['version']}", _spread(peer["us"], 1000, 1)
        return [count(result["rows"]), ours, *theirs, f"{ratio:.1f}x", _at_least(ratio, target, "{}x")]

    rows = [row(result, *peer) for result in results for peer in result["peers"].items()]
    table = _table(["Rows", "`evaluate`, ms", "Peer", "Peer, ms", "Ratio", "Target"], rows)
    return f"{table}\n\nThe very first call, which also starts a daemon, took {results[0]['first_us'] / 1000:,.0f} ms."


def join(results: Results) -> str:
    (result,) = results
    per_row = result["peak_bytes"] / result["rows"]
    rows = [
        [
            f"an evaluation of {count(result['rows'])} rows with ids, to a data folder, s",
            f"{result['evaluation_seconds']:.1f}",
            "",
        ],
        ["joining two, clustered, overall and in 8 slices, s", f"{result['seconds']:.1f}", ""],
        [
            "the daemon's peak memory for that, bytes per row",
            f"{per_row:.0f}",
            _at_most(per_row, result["stated_bytes_per_row"], "{}"),
        ],
    ]
    return _table(["Work", "Measured", "Target"], rows)


def trainer(results: Results) -> str:
    def row(result: Result) -> list[str]:
        peer = next(r for r in results if r["bound"] == result["bound"] and r["name"].startswith("TorchRec"))
        cores = f"{result['cores']:.2f}" if result.get("backend") else ""
        target = ""
        if result["name"] == "drop-in":
            target = _at_most(
                result["added_us"], peer["added_us"] / (10 if result["bound"] == "launch" else 1), "{:.0f} µs"
            )
        elif cores:
            target = _at_most(result["cores"], 1, "{} core")
        name = f"{result['name']} ({result['backend'].upper()})" if cores else result["name"]
        added = f"{result['added_us']:,.0f} ± {result['added_standard_error_us']:,.0f}"
        step = f"{result['bound']}-bound, {result['steps']:,} times"
        return [step, name, f"{result['step_us']:,.0f}", added, cores, target]

    return _table(["Step", "Metrics", "Step, µs", "Added, µs", "Other cores", "Target"], map(row, results))


def spread(results: Results) -> str:
    (result,) = results
    names = {"received_bytes": "bytes received", "memory_bytes": "memory", "resident_bytes": "of it, on the host"}

    def row(key: str) -> list[str]:
        one, each = result["one"][key], [daemon[key] for daemon in result["each"]]
        share = max(each) / one
        sizes = " / ".join(f"{size / 1e6:,.1f}" for size in each)
        target = "" if key == "resident_bytes" else _at_most(share, 0.4, "{:.0%}")
        return [names[key], f"{one / 1e6:,.1f}", sizes, f"{share:.0%}", target]

    header = [f"Added by {_work(result)}", "One daemon, MB", "Each of three, MB", "Largest share", "Target"]
    return _table(header, map(row, names))


def history(results: Results) -> str:
    def row(result: Result) -> list[str]:
        cost = 1 - result["rows_per_second"] / result["plain_rows_per_second"]
        rates = (f"{result[key] / 1e6:,.1f}" for key in ("rows_per_second", "plain_rows_per_second"))
        points = f"{result['points']:,} ({result['read_points']:,})" if "points" in result else ""
        return [result["work"], *rates, points, f"{cost:.1%}", _at_most(cost, 0.1, "{:.0%}")]

    header = ["Ingest", "Default history, M rows/s", "None, M rows/s", "Points (with window AUC)", "Cost", "Target"]
    return _table(header, map(row, results))


_TABLES = (
    machine,
    caller,
    evaluations,
    many_tasks,
    trainer,
    replays,
    graphs,
    passes,
    catalogue,
    ingest,
    ranks,
    history,
    storage,
    disk,
    neighbours,
)
SECTIONS: dict[str, Callable[[Any], str]] = {
    table.__name__: table for table in (*_TABLES, join, spread, cpu_reads, cpu, files, one_call)
}
