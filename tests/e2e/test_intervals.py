"""The history by step: round points, intervals, spikes and pages, against sums that NumPy makes."""

import base64
import contextlib
import csv
import io
import itertools
import json
import math
import shutil
import sqlite3

import grpc
import numpy as np
import pytest
from raw_calls import Raw, RawWriter

from support.cli import HEADER, ROWS, Cli
from support.daemon import ROOT, Daemon
from support.scrape import METRICS_LISTEN, scrape_when

RANKS = 2
COUNTRIES = 3
FAULT = range(131, 151)


def rows_of(step, rank, count=200, fault=FAULT):
    """Predictions, labels, weights and countries. During the fault, rank 1 predicts the opposite."""
    random = np.random.default_rng([step, rank])
    predictions = random.uniform(0.05, 0.95, count).astype(np.float32)
    labels = (random.random(count) < predictions).astype(np.float32)
    labels[0] = np.nan if step % 10 == 0 else labels[0]
    if rank == 1 and step in fault:
        predictions = 1 - predictions
    return predictions, labels, random.uniform(0.5, 2, count).astype(np.float32), random.integers(0, COUNTRIES, count)


def expected(steps, ranks=range(RANKS), country=None, **options):
    columns = [rows_of(step, rank, **options) for step in steps for rank in ranks]
    p, y, w, countries = (np.concatenate(column).astype(np.float64) for column in zip(*columns, strict=True))
    chosen = np.full(len(p), True) if country is None else countries == country
    invalid = int((chosen & np.isnan(y)).sum())
    p, y, w = (column[chosen & ~np.isnan(y)] for column in (p, y, w))
    loss, ctr = np.average(-np.log(np.where(y == 1, p, 1 - p)), weights=w), np.average(y, weights=w)
    entropy = -ctr * math.log(ctr) - (1 - ctr) * math.log(1 - ctr)
    values = {"ne": loss / entropy, "log_loss": loss, "calibration": (w * p).sum() / (w * y).sum(), "ctr": ctr}
    return pytest.approx({**values, "rows": len(p), "invalid_rows": invalid}, rel=1e-9)


def numbers(values):
    return {value.name: getattr(value, value.WhichOneof("result")) for value in values}


def sums(values):
    return {name: value for name, value in numbers(values).items() if not name.startswith("worst_")}


class Job:
    def __init__(self, raw, run="r", launch="first"):
        config = {"tasks": [{"name": "t"}], "window_rows": 1000, "segment_by": "country"}
        self.run_id = raw.call("OpenRun", run=run, config=config).run.run_id
        places = [{"rank": rank, "world_size": RANKS, "launch_id": launch} for rank in range(RANKS)]
        self.writers = [RawWriter(raw, run, f"{launch}{place['rank']}", membership=place) for place in places]
        self._sequences = [itertools.count(1) for _ in places]

    def send(self, steps, ranks=range(RANKS), **options):
        def column(values):
            return {"dtype": f"DTYPE_{values.dtype.name.upper()}", "data": base64.b64encode(values).decode()}

        for step, rank in itertools.product(steps, ranks):
            *task, countries = map(column, rows := rows_of(step, rank, **options))
            batch = {"sequence": next(self._sequences[rank]), "step": step, "rows": len(rows[0])}
            batch["tasks"] = [dict(zip(("predictions", "labels", "weights"), task, strict=True))]
            self.writers[rank].settle({"batch": batch | {"inputs": [{"name": "country", "column": countries}]}})
        return self

    def close(self):
        for writer in self.writers:
            writer.close()


@contextlib.contextmanager
def serving(backend, *flags):
    with Daemon("--max-rank-wait-seconds=0", *map(str, flags), backend=backend) as daemon, Raw(daemon.address) as raw:
        raw.daemon = daemon
        yield raw


def history(raw, run="r", **request):
    return raw.call("GetHistory", run=run, **{"page_bytes": 2**30, **request})


def check_intervals(points, steps, **options):
    assert [point.step for point in points] == list(steps)
    for before, point in zip([0, *steps], points, strict=False):
        assert point.first_step == before + 1
        assert sums(point.snapshot.tasks[0].interval) == expected(range(before + 1, point.step + 1), **options)


def test_short_run_has_every_step_with_its_own_values(backend):
    with serving(backend) as raw:
        Job(raw).send(range(1, 31))
        points = history(raw, parts=True).points
        now = raw.call("GetSnapshot", run="r").snapshot.tasks[0]
    check_intervals(points, range(1, 31))
    for point in points:
        (task,) = point.snapshot.tasks
        parts = {part.name: numbers(part.interval) for part in task.interval_parts}
        by_rank = {f"rank={rank}": expected([point.step], [rank]) for rank in range(RANKS)}
        assert parts == by_rank | {str(one): expected([point.step], country=one) for one in range(COUNTRIES)}
        assert numbers(task.lifetime)["ne"] == pytest.approx(expected(range(1, point.step + 1)).expected["ne"])
        assert not any(value.unread for value in (*task.window, *task.lifetime))
    assert numbers(points[-1].snapshot.tasks[0].window) == pytest.approx(numbers(now.window))


def test_thinning_adds_up_and_keeps_the_spike(backend):
    with serving(backend, "--history-points", 8, *METRICS_LISTEN) as raw:
        job = Job(raw)
        for first in range(1, 241, 60):  # Some of it is thinned in the store, and some before it gets there.
            job.send(range(first, min(first + 60, 235)))
            history(raw)
        job.close()
        answer = history(raw, parts=True)
        scrape = scrape_when(raw.daemon, "recmeter_run_spikes_total", 1)
        cli = Cli(raw.daemon.address)
        shown = cli.json("history", "r", "--metrics", "interval.ne")
        table = cli.run("history", "r").stdout
        plot = cli.run("history", "r", "--plot", "--metrics", "interval.ne").stdout
        log = cli.run("watch", "r", "--once").stdout
        by_part = list(csv.DictReader(io.StringIO(cli.run("history", "r", "--parts", "--csv").stdout)))

    check_intervals(answer.points, [50, 100, 150, 200, 234])
    task = answer.points[2].snapshot.tasks[0]
    assert numbers(task.interval_parts[1].interval) == expected(range(101, 151), [1])
    worst_ne, worst_step = max((expected([step]).expected["ne"], step) for step in range(101, 151))
    assert worst_step in FAULT
    assert shown["points"][2]["tasks"]["t"]["interval"] == pytest.approx(
        {"ne": numbers(task.interval)["ne"], "worst_ne": worst_ne, "worst_step": worst_step}
    )
    (spike,) = answer.tasks[0].spikes
    assert (spike.first_step, spike.last_step, spike.ongoing) == (FAULT[0], FAULT[-1], False)
    assert spike.ne == pytest.approx(expected(FAULT).expected["ne"])
    assert [(one["task"], one["first_step"], one["ne"]) for one in shown["spikes"]] == [("t", FAULT[0], spike.ne)]
    assert "interval.worst_step" in table
    assert "131:150" in table
    assert "─^" in plot
    assert "status=spike task=t steps=131:150" in log
    (row,) = (row for row in by_part if (row["task"], row["step"]) == ("t rank=1", "150"))
    assert float(row["interval.ne"]) == numbers(task.interval_parts[1].interval)["ne"]
    assert scrape.by("metric", "recmeter_run_value", scope="interval") == expected(range(201, 235))


def test_values_that_were_not_read_say_so(backend):
    with serving(backend) as raw:
        Job(raw).send(range(1, 131), count=4)
        every = history(raw).points
        read = history(raw, metrics=["lifetime.auc"]).points
        unpaged = raw.call("GetHistory", run="r").points
    assert [point.step for point in every] == list(range(1, 131))
    has_auc = [point.step for point in every if not point.snapshot.tasks[0].lifetime[0].unread]
    assert {*range(1, 101), 130} <= set(has_auc)
    assert [point.step for point in read] == [point.step for point in unpaged] == has_auc
    assert sum(numbers(point.snapshot.tasks[0].interval)["rows"] for point in unpaged) == 130 * 8 - 13 * 2


def test_rank_that_comes_after_the_others_counts_at_its_own_steps(backend):
    with serving(backend, "--history-points", 4) as raw:
        job = Job(raw).send(range(1, 21), ranks=[0])
        history(raw)
        job.send(range(1, 21), ranks=[1])
        points = history(raw).points
    check_intervals(points, [5, 10, 15, 20])
    assert points[-1].snapshot.rows == 20 * 2 * 200


@pytest.mark.parametrize("most", [0, 7])
def test_pages_add_up_to_the_whole(backend, most):
    with serving(backend, "--history-points", 25) as raw:
        job = Job(raw).send(range(1, 26))
        pages = [history(raw, page_bytes=1000, max_points=most)]
        while token := pages[-1].next_page_token:
            pages.append(history(raw, page_bytes=1000, max_points=most, page_token=token))
        assert len(pages) > 2
        check_intervals([point for page in pages for point in page.points], range(1, 26, 4 if most else 1))

        request = {"run": "r", "page_bytes": 1, "page_token": history(raw, page_bytes=1).next_page_token}
        job.send([26])
        history(raw)
        assert raw.error("GetHistory", request).code() == grpc.StatusCode.ABORTED
        assert raw.error("GetHistory", request | {"page_token": "x"}).code() == grpc.StatusCode.INVALID_ARGUMENT
        assert "an interval has" in raw.error("GetHistory", {"run": "r", "metrics": ["interval.auc"]}).details()


def test_rewind_into_an_interval_keeps_exactly_the_steps_before(backend, tmp_path):
    with serving(backend, "--data-dir", tmp_path, "--history-points", 4) as raw:
        job = Job(raw).send(range(1, 14))
        job.writers[0].send({"progress": {"checkpoint_steps": [13]}})
        job.send(range(14, 21), fault=range(14, 21)).close()
        history(raw)
        job = Job(raw, launch="second")
        raw.call("RewindRun", run="r", run_id=job.run_id, attempt=2, checkpoint={"attempt": 1, "step": 13})
        check_intervals(history(raw).points, [5, 10, 13])
        job.send(range(14, 19))
        check_intervals(history(raw).points, [5, 10, 15, 18])
        raw.call("ResetRun", run="r")
        job.send([19, 20])
        assert [(point.first_step, point.step) for point in history(raw).points] == [(19, 19), (20, 20)]


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_restart_loses_no_row(backend, tmp_path, ending):
    with serving(backend, "--data-dir", tmp_path) as raw:
        job = Job(raw).send(range(1, 6))
        history(raw)
        job.send(range(6, 11))
        raw.call("GetSnapshot", run="r")
        getattr(raw.daemon, ending)()
    with serving(backend, "--data-dir", tmp_path) as raw:
        Job(raw, launch="second").send(range(11, 13))
        points = history(raw).points
    steps = [point.step for point in points]
    check_intervals(points, steps)
    assert {1, 2, 3, 4, 5, 10, 11, 12} <= set(steps)
    assert ending == "kill" or len(steps) == 12


def test_rows_without_steps_have_points_at_round_counts(backend):
    with serving(backend, "--history-points", 10) as raw:
        cli = Cli(raw.daemon.address)
        cli.run("send", "-", "--run", "r", "--batch-rows", 4, stdin=HEADER + ROWS * 110)
        points = cli.json("history", "r")["points"]
    assert [point["rows"] for point in points] == [48, 100, 148, 200, 248, 300, 348, 400, 440]
    assert sum(point["tasks"]["default"]["interval"]["rows"] for point in points) == 440
    assert [point["tasks"]["default"]["interval"]["ne"] for point in points] == pytest.approx([0.8038413] * 9)


def test_history_of_version_1_reads_whole(tmp_path):
    folder = shutil.copytree(ROOT / "tests" / "history" / "version1", tmp_path / "data")
    stored = json.loads((ROOT / "tests" / "history" / "version1.json").read_text())
    for _ in range(2):
        with serving("cpu", "--data-dir", folder) as raw:
            points = Cli(raw.daemon.address).json("history", stored["run"])["points"]
        for old, new in zip(stored["points"], points[: len(stored["points"])], strict=True):
            assert {name: new[name] for name in old} == old
    with contextlib.closing(sqlite3.connect(folder / "history.sqlite")) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (2,)
