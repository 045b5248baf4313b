"""Predictions that float32 cannot tell apart."""

import numpy as np
import pytest
from judged_run import JudgedRun, columns, scope_of
from metric_oracle import Task, every_selection
from random_batches import CLASSES, Source

from e2e.raw_calls import Raw
from support.daemon import Daemon

RANKED = ("auc", "grouped_auc", "auprc", "grouped_auprc", "binarized_auc", "rauc", "grouped_rauc", "xauc", "gauc")
RANKED += ("ndcg", "recall_session_level", "precision_session_level", "auc_standard_error", "multiclass_recall")


def test_probabilities_near_1(raw):
    batch = columns(p=1 - 1e-9 * np.arange(1, 5), y=[1, 1, 0, 0])
    with JudgedRun(raw, [Task("t")]) as run:
        run.send(batch)
        for snapshot in (run.read(), run.evaluate([batch])[0]):
            for scope in ("window", "lifetime"):
                values = scope_of(snapshot, scope)
                assert (values["auc"], values["log_loss"]) == (1, pytest.approx(-np.log(3e-9 * 4e-9) / 4))


@pytest.mark.parametrize(
    ("kind", "p"),
    [
        ("probability", [0.3 + 1e-12, 0.3]),
        ("probability", [1e-60, 1e-70]),
        ("logit", [5 + 1e-12, 5]),
        ("score", [1e300, 1e200]),
        ("score", [2**40 + 1, 2**40]),
    ],
)
def test_a_window_admits_a_tie_that_an_evaluation_does_not_make(raw, kind, p):
    batch = columns(p=p, y=[1, 0])
    with JudgedRun(raw, [Task("t", kind, ["auc"])]) as run:
        run.send(batch)
        assert scope_of(run.read(), "lifetime") == {"auc": 0.5, "auc_error_bound": 0.5}
        assert scope_of(run.evaluate([batch])[0], "lifetime") == {"auc": 1, "auc_error_bound": 0}


@pytest.mark.parametrize("order", [[0, 1, 2], [1, 0, 2], [2, 1, 0]])
@pytest.mark.parametrize("as_parts", [False, True])
def test_only_some_rows_of_a_session_have_more_digits(raw, order, as_parts):
    rows = [(0.75, 0), (0.75 + 1e-12, 1), (0.875, 1)]
    batches = [columns(p=[rows[i][0]], y=[rows[i][1]], session_id=[7]) for i in order]
    with JudgedRun(raw, [Task("t", metrics=["gauc:session_ids=per_batch" if as_parts else "gauc"])]) as run:
        messages = [run.message(batch, evaluation={"name": "valid"}) for batch in batches]
        for parts in [messages] if as_parts else zip(messages):
            assert run.submit(*parts) is None
        snapshot = run.call("FinishEvaluation", evaluation={"name": "valid"}, submitted_rows=3).snapshot
        assert scope_of(snapshot) == {"gauc": 1}


def test_batch_whose_order_does_not_fit_is_refused_whole():
    # There is memory for the rows, but not for the digits that only the second part has.
    coarse, fine = (columns(p=np.full(rows, p), y=np.ones(rows, np.uint8)) for rows, p in ((300_000, 0.5), (1, 0.1)))
    with (
        Daemon("--max-host-memory-bytes", "24MiB", backend="cpu") as daemon,
        Raw(daemon.address) as raw,
        JudgedRun(raw, [Task("t", metrics=["auprc", "ctr"])]) as run,
    ):
        valid = {"evaluation": {"name": "valid"}}
        run.send(columns(p=[0.25], y=[0]), **valid)
        assert "host-memory" in run.submit(run.message(coarse, **valid), run.message(fine, **valid)).message
        snapshot = run.call("FinishEvaluation", submitted_rows=1, **valid).snapshot
        assert (snapshot.rows, scope_of(snapshot)["ctr"]) == (1, 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_prediction_reaches_a_threshold_of_the_same_digits(raw, dtype):
    thresholds = np.arange(1, 100) / 100
    metrics = [f"recall:threshold={each}:name=at{i}" for i, each in enumerate(thresholds)]
    with JudgedRun(raw, [Task("t", metrics=metrics)]) as run:
        run.send(columns(p=thresholds.astype(dtype), y=[1] * 99))
        assert scope_of(run.read()) == pytest.approx({f"at{i}": (99 - i) / 99 for i in range(99)})


@pytest.mark.parametrize("kind", ["probability", "logit", "score", "regression", "multiclass"])
def test_every_ranked_metric_of_an_evaluation(raw, kind):
    chosen = [each for each in every_selection(kind) if each.split(":")[0] in RANKED and "scale_by" not in each]
    tasks = [Task("t", kind, chosen, CLASSES[kind], rounds=False)]
    source = Source(seed=50, ties=True, keys=5)
    batches = [source.batch(tasks, rows) for rows in (90, 300, 70, 1100)]
    first = 0
    for number, batch in enumerate(batches):
        rows = len(batch["page"])
        batch["session_id"] = np.arange(first, first := first + rows) // 17
        if number % 2:  # The others stay float32.
            batch["t", "p"] = batch["t", "p"] * (1 - 1e-13 * source.random.integers(0, 5, batch["t", "p"].shape))
    fields = {"segment_by": "country"} if kind in ("probability", "logit", "score") else {}
    with JudgedRun(raw, tasks, source=source, **fields) as run:
        run.judge("in the evaluation", *run.evaluate(batches))
