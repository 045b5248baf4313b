"""Evaluations appear by step wherever a run does, and the command line compares them."""

import re

import pytest

import recmeter
from support.cli import Cli
from support.daemon import Daemon
from support.scrape import METRICS_LISTEN, Scrape
from support.waiting import PATIENCE

P, Y = [0.875, 0.625, 0.375, 0.125], [1, 0, 1, 0]
LABELS = {0.25: [0, 1, 0, 1], 0.75: Y, 1.0: [1, 1, 0, 0]}


def evaluate(run, auc, name="valid", **options):
    with run.evaluation(name, timeout=PATIENCE, **options) as evaluation:
        evaluation.update(P, LABELS[auc])
    return evaluation.result


@pytest.fixture(scope="module")
def served():
    """The run "trained" evaluates at its own steps, "offline" at given ones, and "stepless" at none."""
    with Daemon(*METRICS_LISTEN) as daemon:
        for name in ("trained", "offline", "stepless"):
            with recmeter.Run(name, server=daemon.address, window=100) as run:
                for step, auc in zip((10, 20, 30), LABELS, strict=True):
                    if name == "trained":
                        run.update(P, Y, step=step)
                    result = evaluate(run, auc, step=step if name == "offline" else None)
                    assert result.step == (None if name == "stepless" else step)
        yield daemon


def aucs(points):
    return [(point["step"], point["tasks"]["default"]["window"]["auc"]) for point in points]


@pytest.mark.parametrize("name", ["trained", "offline", "stepless"])
def test_history_and_client_list_them(served, name):
    cli = Cli(served.address)
    expected = list(zip([None] * 3 if name == "stepless" else [10, 20, 30], LABELS, strict=True))
    with recmeter.Client(served.address) as client:
        assert [(one.step, one.tasks["default"].window["auc"]) for one in client.evaluations(name)] == expected
        assert client.evaluations(name, "test") == []
        assert list(client.evaluations(name, metrics=["ne"])[0].tasks["default"].window) == ["ne"]
    assert aucs(cli.json("history", name)["evaluations"]) == expected
    assert aucs(cli.json("history", name, "--evaluation", "valid")["points"]) == expected
    table = cli.run("history", name)
    assert re.findall(r"(?m)^valid .* (\S+) +4 +(\S+) ", table.stdout) == [
        (str(step or "-"), f"{auc:f}") for step, auc in expected
    ]
    assert table.stderr == ""
    assert "default evaluated auc" in cli.run("history", name, "--plot").stdout
    assert len(cli.run("history", name, "--evaluation", "valid", "--csv").stdout.splitlines()) == 4


def test_history_bounds_them_by_step(served):
    cli = Cli(served.address)
    assert aucs(cli.json("history", "offline", "--min-step", 15, "--max-step", 25)["evaluations"]) == [(20, 0.75)]
    assert 'no sealed evaluation "test"' in cli.run("history", "offline", "--evaluation", "test", code=4).stderr


def test_they_do_not_hinder_a_value_that_only_intervals_have(served):
    shown = Cli(served.address).json("history", "trained", "--metrics", "worst_step")
    assert [point["tasks"]["default"]["interval"]["worst_step"] for point in shown["points"]] == [10, 20, 30]


def test_watch_and_prometheus_show_the_latest(served):
    lines = Cli(served.address).run("watch", "--once").stdout
    scrape = Scrape(served)
    assert "status=empty" not in lines
    for name in ("trained", "offline"):
        assert re.search(rf"run={name} status=finished evaluation=valid task=default step=30 rows=4 auc=1.0", lines)
        assert scrape.value("recmeter_evaluation_step", run=name, evaluation="valid") == 30
        assert scrape.value("recmeter_evaluation_value", run=name, evaluation="valid", metric="auc") == 1
    assert scrape.value("recmeter_evaluation_step", run="stepless") is None


@pytest.mark.parametrize(("name", "steps"), [("trained", [10, 20, 30]), ("stepless", [1, 2, 3])])
def test_tensorboard_has_them_in_a_folder_of_their_own(served, tmp_path, name, steps):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    with recmeter.Client(served.address) as client:
        assert client.write_tensorboard(name, tmp_path) >= 3
        assert client.write_tensorboard(name, tmp_path) == 0
    (folder,) = tmp_path.glob("*/valid")
    scalars = events.EventAccumulator(str(folder)).Reload().Scalars("default/valid/auc")
    assert [(one.step, one.value) for one in scalars] == list(zip(steps, LABELS, strict=True))


def test_rewind_takes_back_the_evaluations_of_its_steps(tmp_path):
    with Daemon("--data-dir", str(tmp_path)) as daemon, recmeter.Client(daemon.address) as client:
        with recmeter.Run("r", server=daemon.address, window=100) as run:
            run.update(P, Y, step=10)
            evaluate(run, 0.25)
            token = run.state_dict()
            run.update(P, Y, step=20)
            evaluate(run, 0.75)
        with recmeter.Run("r", server=daemon.address, window=100) as run:
            run.load_state_dict(token)
            run.update(P, Y, step=20)
            evaluate(run, 1.0)
        found = [(one.step, one.tasks["default"].window["auc"]) for one in client.evaluations("r")]
        assert found == [(10, 0.25), (20, 1.0)]


def scored(rows):
    return "id,country,prediction,label\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


def test_files_are_compared_and_gate_a_release(served):
    cli = Cli(served.address)
    old = [(f"x{i}", "de" if i < 240 else "us", P[i % 4], Y[i % 4]) for i in range(400)]
    new = [(key, country, 0.25 + label / 2, label) for key, country, _, label in reversed(old)]
    flags = ["-", "--id-column", "id", "--segment-by", "country"]
    assert cli.json("eval", *flags, stdin=scored(old + old[:3]))["rows"] == 400
    assert "example id is missing" in cli.run("eval", *flags, stdin=scored([("", "de", 0.5, 1)]), code=1).stderr
    assert "--evaluation" in cli.run("send", "--run", "old", *flags, code=2).stderr

    def send(run, rows, **options):
        return cli.run(
            "send", "--run", run, "--evaluation", "valid", "--step", 5, *flags, stdin=scored(rows), **options
        )

    def check(run, baseline, *more, code):
        return cli.run("check", run, "--baseline", baseline, "--evaluation", "valid", *more, code=code).stdout

    assert "repeated ids: 3 rows left out" in send("old", old + old[:3]).stdout
    send("new", new)
    joined = cli.json("compare", "old", "new", "--evaluation", "valid")
    auc = joined["tasks"]["default"]["metrics"]["auc"]
    # The placements of A are 1 and 0.5 in each class, and those of B all 1.
    assert (auc["a"], auc["b"], auc["standard_error"]) == (0.75, 1, pytest.approx((2 * 0.0625 / 199) ** 0.5))
    assert [(one["name"], one["rows"]) for one in joined["tasks"]["default"]["slices"]] == [("de", 240), ("us", 160)]
    assert re.search(r"default +us +160 +auc .* B\n", cli.run("compare", "old", "new", "--evaluation", "valid").stdout)
    assert len(cli.json("curves", "old", "--evaluation", "valid")["tasks"]["default"]["buckets"]) == 4

    assert check("new", "old", "auc.low > -0.001", "default.ne.high < 0", "rows == 400", code=0).count("ok ") == 3
    check("old", "new", "auc.low > -0.001", code=5)
    check("new", "old", "rows == 400", code=2)
    cli.run("check", "new", "--evaluation", "valid", "auc.low > 0", code=2)

    send("new", [*new[:200], ("late", "de", "no number", 1)], code=1)
    assert cli.json("get", "new", "--evaluation", "valid")["rows"] == 400
    send("new", [*new[2:-1], (*new[-1][:3], 0), (7, "de", 0.5, 1)])
    doubts = check("new", "old", "auc.low > -0.001", code=6)
    assert re.search(r"2 ids only in A .*1 id only in B \(7\); 1 id whose label", doubts)
    check("new", "old", "auc.low > -0.001", "ids.only_a <= 2", "--allow-incomplete", code=0)
