"""`explain` from Python's ranks to the CLI and the Client, on jobs with a planted fault."""

import contextlib
import math

import numpy as np
import pytest

import recmeter
from support.cli import Cli
from support.daemon import Daemon

COLUMNS = ["country", "device", "country*device"]
COUNTRIES = np.array(["US", "DE", "FR", "\x1b[31mJP"])
RANKS, ROWS, STEPS = 3, 500, 100
FAULT = range(71, 81)


def train(server, name, harm=None, shares=None, segment_by=COLUMNS):
    """A model that is still learning, with weighted rows. Returns the click task's rows by step."""
    random = np.random.default_rng(5)
    by_step = {}
    with contextlib.ExitStack() as stack:
        options = {
            "server": server,
            "window": 10_000,
            "segment_by": segment_by,
            "world_size": RANKS,
            "on_full": "block",
        }
        tasks = ["click", "like", recmeter.Task("time", "regression")]
        runs = [
            stack.enter_context(recmeter.Run(name, tasks, rank=rank, launch_id=name, close_timeout=120, **options))
            for rank in range(RANKS)
        ]
        for step in range(1, STEPS + 1):
            for rank, run in enumerate(runs):
                country = random.choice(COUNTRIES, ROWS, p=shares if step in FAULT else None)
                inputs = {"country": country, "device": random.integers(0, 2, ROWS)}
                features = random.normal(size=(3, ROWS)) * np.where(country == "FR", 0.1, 2)
                y = random.random((3, ROWS)) < 1 / (1 + np.exp(1 - features))
                p = 1 / (1 + np.exp(1 - features * (1 - 0.5 * math.exp(-step / 50))))
                if harm and step in FAULT:
                    p[0] = np.where(harm(rank, inputs), random.random(ROWS), p[0])
                p, w = p.astype(np.float32), random.lognormal(0, 0.5, (3, ROWS)).astype(np.float32)
                needed = {key: value for key, value in inputs.items() if key in segment_by}
                run.update(p, y, w, inputs=needed, step=step)
                by_step.setdefault(step, []).append(np.array([p[0], y[0], w[0]], float))
    return by_step


def values(by_step, first, last):
    p, y, w = np.hstack([batch for step in range(first, last + 1) for batch in by_step[step]])
    rate = np.average(y, weights=w)
    loss = -np.average(np.log(np.where(y, p, 1 - p)), weights=w)
    ne = loss / -(rate * np.log(rate) + (1 - rate) * np.log1p(-rate))
    return {"ne": ne, "calibration": np.average(p, weights=w) / rate}


def test_faulty_rank_is_found_with_the_right_numbers(cli, daemon):
    by_step = train(daemon.address, "job", lambda rank, _: rank == 1)
    tasks = cli.json("explain", "job", "--steps", "71:80")["tasks"]
    click = tasks["click"]
    (cause,) = click["causes"]
    assert (cause["name"], cause["rank"], cause["effect"]) == ("rank=1", 1, "worse")
    assert cause["share"] == pytest.approx(1, abs=0.15)
    assert (click["steps"], click["baseline"], click["rows_after"]) == ([71, 80], [61, 70], 10 * RANKS * ROWS)
    for metric in ("ne", "calibration"):
        assert click[metric]["before"] == pytest.approx(values(by_step, 61, 70)[metric], rel=1e-6)
        assert click[metric]["after"] == pytest.approx(values(by_step, 71, 80)[metric], rel=1e-6)
    assert tasks["like"]["causes"] == tasks["time"]["causes"] == []

    spike = cli.json("explain", "job")["tasks"]
    assert (spike["click"]["steps"], spike["click"]["causes"][0]["name"]) == ([71, 80], "rank=1")
    assert (spike["like"]["steps"], spike["like"]["causes"]) == (None, [])
    assert "no clear cause" in cli.run("explain", "job", "--steps", "41:60", "--task", "click").stdout

    with recmeter.Client(daemon.address) as client:
        recovery = client.explain("job", (81, 100), baseline=(71, 80), task="click").tasks
        assert [(cause.name, cause.effect) for cause in recovery["click"].causes] == [("rank=1", "better")]
        assert recovery["click"].ne.after == pytest.approx(values(by_step, 81, 100)["ne"], rel=1e-6)
        assert (list(recovery), recovery["click"].baseline) == (["click"], (71, 80))
        assert client.explain("job").tasks["like"].ne is None
        with pytest.raises(recmeter.RecmeterError, match="it has the steps 1:100"):
            client.explain("job", (200, 300))
        with pytest.raises(recmeter.RecmeterError, match="end before they begin"):
            client.explain("job", (9, 8))
        with pytest.raises(TypeError, match="a first and a last step"):
            client.explain("job", 5)
    assert "no steps before 1:10" in cli.run("explain", "job", "--steps", "1:10", code=1).stderr
    assert "such as 500:520" in cli.run("explain", "job", "--steps", "5-9", code=2).stderr


@pytest.mark.parametrize(
    ("harm", "segment_by", "names"),
    [
        (lambda _, rows: rows["country"] == "DE", COLUMNS, ["country=DE", *(f"country=DE*device={d}" for d in (0, 1))]),
        (lambda _, rows: (rows["country"] == "DE") & (rows["device"] == 1), COLUMNS, ["country=DE*device=1"]),
        (lambda _, rows: rows["country"] == COUNTRIES[3], ["country"], [COUNTRIES[3]]),
    ],
    ids=["slice", "cross", "one column"],
)
def test_faulty_slice_is_found_after_a_restart(backend, tmp_path, harm, segment_by, names):
    with Daemon("--data-dir", str(tmp_path), backend=backend) as daemon:
        train(daemon.address, "job", harm, segment_by=segment_by)
    with Daemon("--data-dir", str(tmp_path), backend=backend) as daemon:
        cli = Cli(daemon.address)
        first, *others = (
            one["name"] for one in cli.json("explain", "job", "--steps", "71:80")["tasks"]["click"]["causes"]
        )
        assert [first, *sorted(others)] == names
        text = cli.run("explain", "job", "--steps", "71:80").stdout
        assert " got worse\n" in text
        assert "\x1b" not in text


@pytest.mark.parametrize(
    ("is_broken", "finding"),
    [
        (lambda rank, _: rank == 1, "from 0% to 50%, mostly in rank=1;"),
        (lambda _, country: country == "DE", "from 0% to 25%, mostly in country=DE;"),
        (lambda *_: True, "from 0% to 100%; in"),
    ],
    ids=["rank", "slice", "all"],
)
def test_rows_that_turn_invalid_are_named(cli, daemon, is_broken, finding):
    country, labels = np.tile(["US", "DE", "FR", "JP"], 30), np.tile([1, 0, 0], 40)
    options = {"server": daemon.address, "window": 100, "segment_by": "country", "world_size": 2, "launch_id": "x"}
    with recmeter.Run("job", rank=0, **options) as first, recmeter.Run("job", rank=1, **options) as second:
        for step in range(1, 21):
            for rank, run in enumerate((first, second)):
                broken = np.broadcast_to(step > 15 and is_broken(rank, country), labels.shape)
                run.update(np.where(broken, np.nan, 0.3), labels, inputs={"country": country}, step=step)

    def summary(*flags):
        return cli.json("explain", "job", *flags)["tasks"]["default"]["summary"]

    assert summary().endswith("but steps 16:20 have invalid predictions")
    assert summary("--steps", "16:20").startswith(f"invalid rows rose {finding}")
    assert "invalid" not in summary("--steps", "11:15")


def test_grades_are_not_invalid_for_a_task_that_has_a_graded_metric(cli, daemon):
    sessions = {"session_id": np.arange(120) // 4}
    with recmeter.Run("job", server=daemon.address, window=1000, metrics=["ndcg"]) as run:
        for step in range(1, 31):
            predictions = np.tile([0.3, np.nan if step > 20 else 0.3, 0.3, 0.3], 30)
            run.update(predictions, np.tile([1, 0, 3 if step > 10 else 0, 0], 30), inputs=sessions)
    graded, broken = (cli.json("explain", "job", "--steps", steps)["tasks"]["default"] for steps in ("11:20", "21:30"))
    assert "invalid" not in graded["summary"]
    assert broken["summary"].startswith("invalid rows rose from 0% to 25%")


def test_slice_that_grew_is_a_change_of_mix(cli, daemon):
    train(daemon.address, "job", shares=[0.1, 0.1, 0.7, 0.1])
    click = cli.json("explain", "job", "--steps", "71:80")["tasks"]["click"]
    assert [(cause["name"], cause["effect"]) for cause in click["causes"]] == [("country=FR", "mix")]
    assert click["summary"].startswith("the mix changed: country=FR went from 2")


def test_steps_that_a_resumed_job_makes_again_are_not_added_up():
    with Daemon() as daemon, recmeter.Client(daemon.address) as client:
        for repeats, steps in ((1, 20), (3, 10)):
            with recmeter.Run("again", server=daemon.address, window=100, resume=True) as run:
                for step in range(1, steps + 1):
                    run.update(np.tile([0.75, 0.25], repeats), np.tile([1, 0], repeats), step=step)
        latest, earlier = (client.explain("again", steps=steps).tasks["default"] for steps in ((6, 10), (16, 20)))
    assert (latest.rows_before, latest.rows_after, "attempt" in latest.summary) == (30, 30, False)
    assert (earlier.rows_before, earlier.rows_after, "in attempt 1" in earlier.summary) == (10, 10, True)
