"""`curves`, `compare` and the standard errors, against scikit-learn and DeLong's definition."""

import numpy as np
import pytest
from raw_calls import Raw
from scored_rows import csv, ne, scored_rows
from sklearn import metrics
from stepped_job import ONE_CLASS, RECORDING, Job

from support.cli import HEADER, ROWS, Cli
from support.daemon import Daemon
from support.waiting import wait_for

R = scored_rows()
Y, W = R["label"], R["weight"]
BOTH = ["--prediction-column", "old=old", "--prediction-column", "new=new", "--label-column", "label"]


@pytest.fixture(scope="module")
def daemon(backend):
    with Daemon(*RECORDING, backend=backend) as started:
        yield started


@pytest.fixture(scope="module")
def cli(daemon):
    cli = Cli(daemon.address)
    cli.environment["LC_ALL"] = "C.UTF-8"
    errors = ["--metrics", "default,auc_standard_error,ne_standard_error"]
    send(cli, "plain", csv(**R), *BOTH, *errors)
    send(cli, "weighted", csv(**R), *BOTH, "--weight-column", "weight", "--group-by", "user")
    send(cli, "one class", "a_prediction,a_label,b_prediction,b_label\n0.5,0,0.25,0\n")
    send(cli, "regression", HEADER + ROWS, "--kind", "regression")
    return cli


def send(cli, run, text, *flags):
    cli.run("send", "-", "--run", run, "--window", 1000, *flags, stdin=text)


def pair_scores(scores):
    return (1 + np.sign(scores[Y == 1, None] - scores[None, Y == 0])) / 2


def delong(pairs):
    return np.sqrt(sum(pairs.mean(axis).var(ddof=1) / pairs.shape[1 - axis] for axis in (0, 1)))


def test_curves_with_a_bucket_for_each_score(cli):
    task = cli.json("curves", "weighted", "--task", "new", "--buckets", 10_000)["tasks"]["new"]
    got = {key: [bucket[key] for bucket in task["buckets"]] for key in task["buckets"][0]}
    fpr, tpr, thresholds = metrics.roc_curve(Y, R["new"], sample_weight=W, drop_intermediate=False)
    precision, _, _ = metrics.precision_recall_curve(Y, R["new"], sample_weight=W)
    assert task["window_rows"] == len(Y)
    assert got["threshold"] == list(thresholds[1:])
    assert got["false_positive_rate"] == pytest.approx(fpr[1:], abs=1e-12)
    assert got["true_positive_rate"] == pytest.approx(tpr[1:], abs=1e-12)
    assert got["precision"] == pytest.approx(precision[-2::-1], abs=1e-12)


def test_calibration_by_bucket(cli):
    tasks = cli.json("curves", "weighted", "--buckets", 5)["tasks"]
    assert list(tasks) == ["old", "new"]
    for name, task in tasks.items():
        assert len(task["buckets"]) == 5
        above = np.inf
        for bucket in task["buckets"]:
            rows = (R[name] >= bucket["threshold"]) & (R[name] < above)
            means = [np.average(column[rows], weights=W[rows]) for column in (R[name], Y)]
            assert [bucket["mean_prediction"], bucket["mean_label"]] == pytest.approx(means, abs=1e-12)
            assert bucket["weight"] == W[rows].sum()
            above = bucket["threshold"]


def test_plots_fit_the_screen_and_show_the_curve(cli):
    send(cli, "perfect", HEADER + "0.75,1\n0.25,0\n")
    lines = cli.run("curves", "perfect").stdout.splitlines()
    assert len(lines) < 24
    assert max(map(len, lines)) <= 80
    assert lines[0] == 'task "default": 2 rows in the window, 2 buckets'
    assert all(title in "\n".join(lines) for title in ("ROC", "precision-recall", "calibration"))
    roc = [line[:38].partition("┤" if "┤" in line[:38] else "│")[2] for line in lines[3:9]]
    assert " " not in roc[0], "a perfect ROC runs along the top"
    assert all(row[0] != " " for row in roc), "and up the left side"


def test_curves_without_positives_or_rows_or_probabilities(cli):
    assert "undefined (one class)" in cli.run("curves", "one class").stdout
    assert cli.json("curves", "one class")["tasks"]["a"]["buckets"][0]["true_positive_rate"] is None
    send(cli, "empty", HEADER)
    assert "none that counts" in cli.run("curves", "empty").stdout
    send(cli, "scores", HEADER + "inf,1\n3,0\n-5,1\n", "--kind", "score")
    buckets = cli.json("curves", "scores")["tasks"]["default"]["buckets"]
    assert [(bucket["threshold"], bucket["mean_prediction"]) for bucket in buckets[1:]] == [(3, None), (-5, None)]
    assert "\nscore " in cli.run("curves", "scores").stdout


def test_standard_errors_follow_their_values(cli):
    window = cli.json("get", "plain")["tasks"]["new"]["window"]
    assert window["auc_standard_error"] == pytest.approx(delong(pair_scores(R["new"])), rel=1e-9)
    names = [line.split()[1] for line in cli.run("get", "plain").stdout.splitlines() if line.startswith("new")]
    assert names[:5] == ["auc", "auc_standard_error", "auc_error_bound", "ne", "ne_standard_error"]


def test_paired_difference(cli):
    result = cli.json("compare", "plain")
    assert (result["task_a"], result["task_b"]) == ("old", "new")
    assert (result["clustered"], result["units"], result["differing_rows"]) == (False, len(Y), 0)
    a, b = (metrics.roc_auc_score(Y, R[task]) for task in ("old", "new"))
    error = delong(pair_scores(R["new"]) - pair_scores(R["old"]))
    auc = result["metrics"]["auc"]
    assert auc.pop("undefined") == {}
    ends = {"low": b - a - 1.959963985 * error, "high": b - a + 1.959963985 * error}
    assert auc == pytest.approx({"a": a, "b": b, "difference": b - a, "standard_error": error} | ends, abs=1e-9)

    for tasks, better in ((["old", "new"], "B"), (["new", "old"], "A")):
        shown = cli.run("compare", "plain", "--task", tasks[0], "--task", tasks[1])
        assert [line.split()[-1] for line in shown.stdout.splitlines()[3:5]] == [better, better]
        assert shown.stderr == ""
    assert f"{-ends['high']:+.6f} to {-ends['low']:+.6f}" in shown.stdout


def test_groups_are_the_units_of_a_run_that_has_them(cli):
    result = cli.json("compare", "weighted")
    assert (result["clustered"], result["units"]) == (True, len(set(R["user"])))
    assert result["metrics"]["ne"]["difference"] == pytest.approx(ne(Y, R["new"], W) - ne(Y, R["old"], W), abs=1e-9)
    assert f"take {result['units']} groups as independent" in cli.run("compare", "weighted").stdout


def test_no_verdict_on_other_rows_or_without_evidence(cli):
    send(cli, "differing", csv(a_prediction=R["old"], a_label=Y, b_prediction=R["new"], b_label=[1 - Y[0], *Y[1:]]))
    shown = cli.run("compare", "differing")
    assert "warning: the tasks differ in the label, weight or validity of 1 of 600 rows" in shown.stderr
    assert all(line[-1].isdigit() for line in shown.stdout.splitlines()[3:5])
    send(cli, "same", csv(a_prediction=R["old"], a_label=Y, b_prediction=R["old"], b_label=Y))
    assert cli.run("compare", "same").stdout.count("unclear") == 2
    auc = cli.json("compare", "one class")["metrics"]["auc"]
    assert (auc["difference"], auc["low"], auc["undefined"]["difference"]) == (None, None, "one class")


def test_two_runs_at_equal_steps(cli, daemon):
    with Raw(daemon.address) as raw:
        for run, tasks, points in (
            ("a", ["click", "like"], [(10, 0.25), (20, 0.5), (60, 1.0), (70, 1.0)]),
            ("b", ["click"], [(20, 0.75), (30, 0.25), (40, ONE_CLASS), (60, 0.5)]),
            ("late", ["click"], [(100, 0.5)]),
        ):
            job = Job(raw, run, tasks)
            for step, auc in points:
                job.record(step, *[auc] * len(tasks))
    result = cli.json("compare", "a", "b")
    assert (result["by"], list(result["tasks"])) == ("step", ["click"])
    assert result["tasks"]["click"]["window.auc"] == [
        {"step": 20, "a": 0.5, "b": 0.75, "difference": 0.25, "interpolated": None},
        {"step": 30, "a": 0.625, "b": 0.25, "difference": -0.375, "interpolated": "a"},
        {"step": 40, "a": 0.75, "b": None, "difference": None, "interpolated": "a"},
        {"step": 60, "a": 1.0, "b": 0.5, "difference": -0.5, "interpolated": None},
    ]
    lines = cli.run("compare", "a", "b", "--metrics", "window.auc", "--points", 2).stdout.splitlines()
    assert [line.split() for line in lines[3:5]] == [
        ["click", "window.auc", "30", "~0.625000", "0.250000", "-0.375000"],
        ["click", "window.auc", "60", "1.000000", "0.500000", "-0.500000"],
    ]
    assert "steps do not overlap" in cli.run("compare", "a", "late", code=1).stderr
    assert 'run "b" has no task "like"' in cli.run("compare", "a", "b", "--task", "like", code=4).stderr


def test_runs_without_steps_are_compared_by_rows(cli):
    send(cli, "other", csv(prediction=R["old"], label=Y))
    for run in ("plain", "weighted", "other"):
        wait_for(lambda run=run: cli.json("history", run)["points"])
    (point,) = cli.json("compare", "plain", "weighted")["tasks"]["new"]["window.auc"]
    expected = metrics.roc_auc_score(Y, R["new"], sample_weight=W) - metrics.roc_auc_score(Y, R["new"])
    assert (point["rows"], point["difference"]) == (len(Y), pytest.approx(expected, abs=1e-9))
    assert "in common" in cli.run("compare", "plain", "other", code=1).stderr


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["curves", "nobody"], 4, "`recmeter list`"),
        (["curves", "plain", "--task", "newer"], 4, 'it has "old", "new"'),
        (["curves", "plain", "--buckets", 0], 2, "positive whole number"),
        (["curves", "plain", "--buckets", 10_001], 1, "at most 10000"),
        (["curves", "regression"], 1, "no task of the kind probability"),
        (["compare", "plain", "--task", "old"], 1, "--task A --task B"),
        (["compare", "plain", "--task", "old", "--task", "old"], 1, "two different"),
        (["compare", "plain", "--points", 3], 1, "name a second run"),
        (["compare", "nobody", "plain"], 4, "`recmeter list`"),
    ],
)
def test_errors_say_what_to_do(cli, arguments, code, cause):
    assert cause in cli.run(*arguments, code=code).stderr
