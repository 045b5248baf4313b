"""Metrics with arguments, the further kinds, named inputs, and what is read beside snapshots."""

import math

import numpy as np
import pytest
import torch
from sklearn.metrics import mean_squared_error, roc_auc_score, top_k_accuracy_score
from trainer_support import P, Y, random_rows

import recmeter
from recmeter import Task, metric
from recmeter._selections import inputs_of
from support.waiting import PATIENCE, wait_for


def test_metric_spells_its_arguments():
    assert metric("auc") == "auc"
    assert metric("ndcg", k=np.int64(3), decreasing=False) == "ndcg:k=3:decreasing=false"
    assert (
        metric("precision", threshold=0.75, name="a:b,c=é 5%") == "precision:threshold=0.75:name=a%3Ab%2Cc%3Dé%205%25"
    )
    with pytest.raises(ValueError, match="give arguments as keywords"):
        metric("ndcg:k=3")
    with pytest.raises(TypeError, match="the argument k must be"):
        metric("ndcg", k=None)


def test_client_and_daemon_agree_on_every_metrics_inputs(open_run, client, run_name):
    selections = []
    for info in client.metrics():
        if "probability" in info.kinds and info.arguments.keys() & {"input", "session"}:
            values = {"input": f"{info.name}: é", "k": 1}
            required = {name: values[name] for name, default in info.arguments.items() if default is None}
            selections.append(metric(info.name, **required))
    assert open_run(metrics=selections, segment_by="country").compute(PATIENCE).error is None
    described = client.describe(run_name)
    assert (described.segment_by, described.inputs) == ("country", inputs_of(selections, "country"))
    assert described.max_batch_rows > 0
    assert all(inputs_of([selection]) for selection in selections) and len(selections) >= 9


def test_kinds_and_inputs_in_one_run(open_run, backend_daemon, device, run_name):
    """The second round of GPU tensors takes the short way into the ring, and every tensor is strided."""
    random, rows = np.random.default_rng(3), 200
    p, y, w = random_rows(3, rows)
    scores, classes = random.random((4, rows), np.float32), random.integers(4, size=rows)
    amounts, dwell = random.normal(size=(2, rows)).astype(np.float32)
    masks, sessions = random.integers(4, size=(2, rows)), 2**40 + np.arange(rows) % 5

    def strided(array):
        return torch.tensor(np.repeat(array, 2, axis=-1), device=device)[..., ::2]

    tasks = [
        Task("click", metrics=["gauc", metric("precision", threshold=0.75, name="strict")]),
        Task("genre", "multiclass", ["multiclass_recall"], classes=4),
        Task("spend", "regression", ["mse", metric("tensor_weighted_avg", input="dwell: s")]),
        Task("tags", "multilabel", ["multi_label_precision"], classes=2),
    ]
    run = open_run(tasks, server=backend_daemon.address)
    arguments = (
        {"tags": strided(masks[0]), "click": strided(p), "genre": strided(scores).T, "spend": strided(5 * p)},
        {"click": strided(y), "genre": strided(classes), "spend": strided(amounts), "tags": strided(masks[1])},
        {"genre": strided(w)},
    )
    inputs = {"session_id": strided(sessions), "dwell: s": strided(dwell)}
    for _ in range(2):
        run.update(*arguments, inputs=inputs)
    with run.evaluation("valid") as evaluation:
        evaluation.update(*arguments, inputs=inputs)
    expected = {
        "gauc": np.mean([roc_auc_score(y[first::5], p[first::5]) for first in range(5)]),
        "strict": y[p >= 0.75].mean(dtype=np.float64),
        "multiclass_recall_1": top_k_accuracy_score(classes, scores.T, k=2, sample_weight=w.astype(float)),
        "mse": mean_squared_error(amounts.astype(float), (5 * p).astype(float)),
        "tensor_weighted_avg": dwell.mean(dtype=np.float64),
        "multi_label_precision_1": (masks[1] >= 2)[masks[0] >= 2].mean(),
    }
    for snapshot, total in ((run.compute(PATIENCE), 2 * rows), (evaluation.result, rows)):
        values = {name: value for task in snapshot.tasks.values() for name, value in task.window.items()}
        assert snapshot.rows == total
        assert {name: values[name] for name in expected} == pytest.approx(expected, abs=1e-9)
    with recmeter.Client(run.server) as client:
        assert [task.classes for task in client.describe(run_name).tasks] == [None, 4, None, 2]


def test_scores_of_several_multiclass_tasks_in_any_layout(open_run, backend_daemon, device):
    run = open_run(
        ["a", "b"], kind="multiclass", classes=3, metrics=["multiclass_recall"], server=backend_daemon.address
    )
    scores = torch.eye(3, device=device)[torch.tensor([[0, 1, 2, 2], [1, 1, 0, 2]], device=device)]
    labels = torch.tensor([[0, 1, 2, 0], [1, 0, 1, 1]], device=device)
    layouts = (scores, scores.transpose(0, 1).contiguous().transpose(0, 1), {"b": scores[1], "a": scores[0]})
    for predictions in layouts * 2:
        run.update(predictions, labels)
    run.update(scores[:, :0], labels[:, :0])
    snapshot = run.compute(PATIENCE)
    assert (snapshot.rows, snapshot.refused_batches) == (24, 0)
    assert [task.window["multiclass_recall_0"] for task in snapshot.tasks.values()] == [0.75, 0.25]


def test_wrong_inputs_and_classes_raise_at_the_call(open_run, start_daemon):
    run = open_run([Task("a", metrics=["gauc"]), Task("b", "multiclass", classes=3)], server=start_daemon.address)
    predictions, labels, ids = {"a": P, "b": np.ones((4, 3))}, [Y, Y], {"session_id": [1, 1, 2, 2]}
    for given, inputs, message in [
        (predictions, None, r"inputs has \[\], but .* need \['session_id'\]"),
        (predictions, ids | {"dwell": P}, r"inputs has \['session_id', 'dwell'\]"),
        (predictions, [1, 1, 2, 2], "inputs must be a dict"),
        (predictions, {"session_id": P}, "must hold integers"),
        (predictions, {"session_id": [1, 2]}, "has 2 rows"),
        (predictions | {"b": np.ones((3, 4))}, ids, r"must be \[rows, 3\]"),
        ([P, P], ids, "must be a dict by task"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            run.update(given, labels, inputs=inputs)
    assert run.stats().batches.submitted == 0
    for options in ({"kind": "multiclass"}, {"kind": "multilabel", "classes": 25}, {"classes": 3}):
        with pytest.raises(ValueError, match="classes"):
            open_run(**options)


def test_slices_curves_comparisons_and_reset(open_run, client, run_name):
    run = open_run(["a", "b"], metrics=["default", "auc_standard_error"], segment_by="country", segment_names={-7: "ü"})
    run.update([P, 1 - P], [Y, Y], inputs={"country": [-7, -7, -7, 5]})
    snapshot = run.compute(PATIENCE)
    flat = snapshot.flat()
    assert (flat["a/slices/ü/auc"], flat["a/slices/ü/rows"], flat["b/slices/5/rows"]) == (0.5, 3, 1)
    assert flat["a/window/auc_standard_error"] == pytest.approx(0.3535534)
    large, small = snapshot.tasks["a"].slices
    assert (large.name, small.name) == ("ü", None)
    assert (large.value, large.rows, large.window["auc"], small.value) == (-7, 3, 0.5, 5)
    assert math.isnan(small.window["auc"]) and small.undefined["window.auc"] == "one class"

    points = [(b.threshold, b.false_positive_rate, b.true_positive_rate) for b in client.curves(run_name, "a").buckets]
    assert points == [(0.875, 0, 0.5), (0.625, 0.5, 0.5), (0.375, 0.5, 1), (0.125, 1, 1)]
    assert [bucket.weight for bucket in client.curves(run_name, "b", buckets=2).buckets] == [2, 2]
    comparison = client.compare(run_name, "a", "b")
    auc = comparison.differences["auc"]
    assert (auc.a, auc.b, auc.difference, comparison.units, comparison.differing_rows) == (0.75, 0.25, -0.5, 4, 0)
    assert auc.standard_error == pytest.approx(2 * 0.3535534) and auc.low < auc.difference < auc.high
    with pytest.raises(recmeter.RecmeterError, match="nobody"):
        client.curves(run_name, "nobody")

    run.reset(PATIENCE)
    assert run.latest().rows == client.snapshot(run_name).rows == 0
    auc = client.compare(run_name, "a", "b").differences["auc"]
    assert math.isnan(auc.low) and auc.undefined["a"] == "no weight"


def test_segment_names_outlast_a_refused_batch(open_run):
    names = {value: f"country {value}" for value in range(4096)}
    run = open_run(segment_by="country", segment_names=names, on_invalid="reject")
    run.update(2 * P, Y, inputs={"country": [0] * 4})
    run.update(np.tile(P, 75), np.tile(Y, 75), inputs={"country": np.arange(300)})
    snapshot = run.compute(PATIENCE)
    task = snapshot.tasks["default"]
    assert (snapshot.refused_batches, len(task.slices), task.omitted_slices) == (1, 256, 44)
    assert all(part.name == names[part.value] for part in task.slices)


@pytest.mark.parametrize(
    ("segment_by", "names", "message"),
    [
        (None, {1: "a"}, "needs segment_by"),
        ("c", ["a"], "must be a dict"),
        ("c", {"a": "a"}, "must be an integer"),
        ("c", {1: "a", 2: "a"}, "'a' twice"),
        ("c", {1: "é" * 513}, "longer than 1024 bytes"),
        ("c", {value: str(value) for value in range(4097)}, "at most 4096"),
    ],
)
def test_wrong_segment_names_raise(open_run, segment_by, names, message):
    with pytest.raises((TypeError, ValueError), match=message):
        open_run(segment_by=segment_by, segment_names=names)


def test_reset_leaves_the_run_alone_while_a_rank_is_behind(open_run, client, run_name):
    run = open_run(rank=0, world_size=2)
    run.update(P, Y)
    wait_for(lambda: run.stats().batches.acknowledged)
    with pytest.raises(recmeter.RecmeterError, match=r"ranks \[1\] have not reached step 1"):
        run.reset(timeout=0.1)
    assert client.snapshot(run_name).rows == 4
