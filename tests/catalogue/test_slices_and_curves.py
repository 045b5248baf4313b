"""Slices and GetCurves against the oracle."""

import numpy as np
import pytest
from judged_run import JudgedRun, columns
from metric_oracle import RANKED_KINDS, Task
from random_batches import CLASSES, Source, wide


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("values", [9, 256, 257, 700])
def test_slices(raw, values, ties):
    source = Source(seed=50 + values + ties, ties=ties, soft=True, keys=5 * ties)
    tasks = [Task(kind, kind, (), classes) for kind, classes in CLASSES.items() if kind != "logit"]
    tasks.append(Task("selects no AUC", "logit", ["mae"]))
    with JudgedRun(raw, tasks, 2500, source, segment_by="country") as run:
        for number, rows in enumerate((0, 3, 2100, 1025)):
            batch = source.batch(tasks, rows)
            batch["country"] = wide(source.random.integers(0, values, rows))
            run.send(batch, names={int(value): f"{value}: «{number}»\n" for value in batch["country"][:20]})
            run.judge(f"after batch {number}")


def test_read_that_names_metrics_has_slices_only_on_request(raw):
    with JudgedRun(raw, [Task("t")], segment_by="country") as run:
        batch = columns(p=[0.9, 0.1, 0.4], y=[1, 0, 1], country=[5, 5, -5])
        for wanted, sliced in [(["auc"], False), (["slices"], True), (["window.ne"], False), (["ne", "slices"], True)]:
            run.send(batch)
            (task,) = run.read(*wanted).tasks
            run.judge_slices(f"reading {wanted}", task, run.oracle.slices(run.tasks[0], "country") if sliced else {})
            assert len(task.window) == len(wanted) - sliced


def test_run_remembers_4096_names(raw):
    with JudgedRun(raw, [Task("t")], segment_by="country") as run:
        batch = columns(p=[0.5] * 3, y=[1] * 3, country=[0, 4095, 4096])
        run.send(batch, names={value: f"n{value}" for value in range(4096)})
        run.send(batch, names={0: "renamed", 4096: "one too many"})
        assert {each.value: each.name for each in run.read().tasks[0].slices} == {0: "n0", 4095: "n4095", 4096: ""}


def ratio(numerator, denominator):
    return numerator / denominator if denominator else None


def expected_bucket(r, lowest, ceiling):
    """`ceiling` is the threshold of the bucket before."""
    called = r[r.score >= lowest]
    inside = called if ceiling is None else called[called.score < ceiling]
    return inside, {
        "weight": inside.w.sum(),
        "mean_prediction": None if r.kind == "score" else inside.mean(inside.p),
        "mean_label": inside.mean(inside.y),
        "true_positive_rate": ratio(called.positive.sum(), r.positive.sum()),
        "false_positive_rate": ratio(called.negative.sum(), r.negative.sum()),
        "precision": called.mean(called.y),
    }


def judge_curves(run, task, buckets):
    """The daemon chooses the thresholds. They must cut the window evenly, and fix all the rest."""
    response = run.call("GetCurves", task=task.name if len(run.tasks) > 1 else "", buckets=buckets)
    window = run.oracle.window_rows(task)
    r, most, when = window.counted, buckets or 100, f"of {buckets} buckets after {len(run.oracle.batches)} batches"
    assert (response.task, response.window_rows, response.sequence) == (task.name, len(window), run.read().sequence)
    thresholds = [bucket.threshold for bucket in response.buckets]
    assert thresholds == sorted(set(thresholds) & set(r.score), reverse=True), f"{task.name} {when}"
    assert thresholds[-1:] == sorted(r.score)[:1], f"{task.name} {when}"
    assert len(thresholds) <= most
    for name in ("true_positive_rate", "false_positive_rate"):
        rates = [getattr(bucket, name) for bucket in response.buckets]
        assert rates == sorted(rates), f"{name} of {task.name} {when}"
    for bucket, ceiling in zip(response.buckets, [None, *thresholds], strict=False):
        inside, expected = expected_bucket(r, bucket.threshold, ceiling)
        optional = ("mean_prediction", "true_positive_rate", "false_positive_rate")
        found = {name: getattr(bucket, name) for name in expected if name not in optional or bucket.HasField(name)}
        heaviest_tie = np.bincount(np.unique(inside.score, return_inverse=True)[1], inside.w).max()
        found["excess weight"] = max(0, bucket.weight - heaviest_tie - r.w.sum() / most)
        expected["excess weight"] = 0
        keyed = ({(task.name, name): value for name, value in side.items()} for side in (found, expected))
        run.compare(f"at threshold {bucket.threshold} {when}", *keyed)
    return response.buckets


@pytest.mark.parametrize("ties", [False, True])
def test_curves(raw, ties):
    source = Source(seed=60 + ties, ties=ties, soft=True)
    tasks = [Task(kind, kind, ["scalar"] if ties else ()) for kind in RANKED_KINDS]
    with JudgedRun(raw, tasks, 1300, source) as run:
        for rows, counts in [(0, [0]), (1, [0]), (40, [1, 10_000]), (1025, [7]), (2100, [0, 10_000])]:
            run.send(source.batch(tasks, rows))
            for task in tasks:
                for buckets in counts:
                    judge_curves(run, task, buckets)
        run.judge("after the curves")


@pytest.mark.parametrize("label", [0, 1])
def test_curves_of_one_class_and_distinct_scores(raw, label):
    with JudgedRun(raw, [Task("t")]) as run:
        run.send(columns(p=np.float32(np.arange(1000) / 1000), y=[label] * 1000))
        assert len(judge_curves(run, run.tasks[0], 0)) == 100


def test_curves_of_a_large_window(raw):
    source = Source(seed=62)
    with JudgedRun(raw, [Task("t", "logit", ["ne"])], 300_001, source) as run:
        run.send(source.batch(run.tasks, 310_000))
        judge_curves(run, run.tasks[0], 10)
