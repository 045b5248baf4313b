"""`recmeter.evaluate` gives scikit-learn's values with no set-up, again and again, and raises on a mistake."""

import math
import multiprocessing
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score
from trainer_support import P, Y, assert_equals_sklearn, children, random_rows

import recmeter


def test_it_ignores_the_job_around_it(monkeypatch):
    for name, value in {"RECMETER_SERVER": "unix:nobody", "RANK": "1", "WORLD_SIZE": "2"}.items():
        monkeypatch.setenv(name, value)
    assert recmeter.evaluate(P, Y, metrics=["auc"])["auc"] == 0.75


def test_rows_that_outgrow_the_ring():
    rows = random_rows(0, 200_000)
    assert_equals_sklearn(recmeter.evaluate(*rows, buffer_bytes=1 << 20), *rows)


def test_a_session_may_span_the_pieces_of_a_call():
    p, y, _ = random_rows(0, 20_000)
    ids = np.arange(len(p)) % 10
    result = recmeter.evaluate(p, y, inputs={"session_id": ids}, metrics=["gauc"], buffer_bytes=1 << 17)
    assert result["gauc"] == pytest.approx(np.mean([roc_auc_score(y[ids == i], p[ids == i]) for i in range(10)]))


def test_slices_have_their_names_however_many_earlier_calls_had():
    for day in range(2):
        items = [f"{day}-{item}" for item in range(4096)] + [f"top{day}"] * 4
        rows = np.resize(P, len(items)), np.resize(Y, len(items))
        result = recmeter.evaluate(*rows, inputs={"item": items[::-1]}, segment_by="item")
        assert result[f"slices/top{day}/auc"] == result.snapshot.flat()[f"default/slices/top{day}/auc"] == 0.75


def test_calls_share_a_daemon_but_no_rows():
    recmeter.evaluate(P, Y)
    daemons = set(children(os.getpid(), "recmeterd"))
    for seed in range(5):
        rows = random_rows(seed, 100 + seed)
        assert_equals_sklearn(recmeter.evaluate(*rows), *rows)
    assert set(children(os.getpid(), "recmeterd")) == daemons


def test_a_daemon_that_was_killed_between_calls_is_replaced():
    before = set(children(os.getpid(), "recmeterd"))
    assert recmeter.evaluate(P, Y, tasks=["killed"])["auc"] == 0.75
    (daemon,) = set(children(os.getpid(), "recmeterd")) - before
    os.kill(daemon, signal.SIGKILL)
    os.waitid(os.P_PID, daemon, os.WEXITED | os.WNOWAIT)
    assert recmeter.evaluate(P, Y, tasks=["killed"])["auc"] == 0.75


def test_several_tasks_of_a_data_frame():
    frame = pd.DataFrame({"a": P, "b": 1 - P, "y": Y, "user": [1, 1, 2, 2]})
    result = recmeter.evaluate({"a": frame.a, "b": frame.b}, {"a": frame.y, "b": frame.y}, grouping_keys=frame.user)
    assert (result["a/auc"], result["b/auc"], result["a/grouped_auc"]) == (0.75, 0.25, 1)
    assert "auc" not in result


def test_frames_with_the_same_columns_name_the_tasks():
    predictions, labels = pd.DataFrame({"a": P, "b": 1 - P}), pd.DataFrame({"b": Y, "a": Y})
    assert dict(recmeter.evaluate(predictions, labels, metrics=["auc"])) == {"a/auc": 0.75, "b/auc": 0.25}
    assert recmeter.evaluate(predictions[["a"]], labels[["a"]])["auc"] == 0.75


def test_the_empty_weights_of_xgboost_mean_none():
    assert recmeter.evaluate(P, Y, np.empty(0, np.float32))["auc"] == 0.75


def test_slices_that_are_left_out_are_logged(logged):
    result = recmeter.evaluate(np.tile(P, 300), np.tile(Y, 300), inputs={"c": np.arange(1200) // 4}, segment_by="c")
    assert logged(f"leaves out {300 - len(result.snapshot.tasks['default'].slices)} further slices") == 1


@pytest.mark.parametrize(("offset", "spread", "is_refused"), [(1.7e9, 100, True), (1e7, 3, True), (1.7e9, 1e6, False)])
def test_regression_is_right_or_refused_however_far_its_labels_are_from_0(offset, spread, is_refused):
    random = np.random.default_rng(0)
    labels = random.normal(offset, spread, 2000)
    predictions = random.normal(labels, spread / 10)
    mse = np.mean((predictions - labels) ** 2)
    if is_refused:
        with pytest.raises(recmeter.RecmeterError, match="subtract the same offset"):
            recmeter.evaluate(predictions, labels, kind="regression")
        predictions, labels = predictions - offset, labels - offset
    assert recmeter.evaluate(predictions, labels, kind="regression")["mse"] == pytest.approx(mse, rel=1e-4)


def test_regression_takes_errors_that_are_too_small_for_float32():
    for labels in (np.linspace(0, 1, 100), np.full(100, 0.1)):
        assert recmeter.evaluate(labels + 1e-10, labels, kind="regression")["mse"] < 1e-14


def test_options_choose_the_metrics():
    p, y, w = random_rows(1, 500)
    result = recmeter.evaluate(p * 9, y, w, kind="score", metrics=["auprc"])
    assert dict(result) == pytest.approx({"auprc": average_precision_score(y, p * 9, sample_weight=w)}, abs=1e-9)


def test_the_table_gives_reasons_and_keeps_names_as_text():
    result = recmeter.evaluate({"<b>": P, "\x1b[2J": P}, {"<b>": Y, "\x1b[2J": np.ones(4)}, metrics=["auc"])
    assert math.isnan(result["\x1b[2J/auc"])
    assert "undefined: one class" in repr(result) and "0.75" in repr(result) and "\x1b" not in repr(result)
    assert "&lt;b&gt;/auc" in result._repr_html_() and "<b>" not in result._repr_html_()


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ((Y, P), {}, "look swapped"),
        ((np.column_stack([P, P]), Y), {}, r"give the column \[:, 1\]"),
        ((P, Y[:3]), {}, "labels has 3 rows"),
        ((P, Y), {"metrics": ["acu"]}, "^task .*acu"),
        ((P, Y), {"window": 2}, "takes no window"),
        ((P, Y), {"sample_weight": Y}, "evaluate takes no sample_weight: .* weights"),
        ((P * 9, Y), {"on_invalid": "reject"}, "prediction"),
        ((P, Y), {"metrics": ["auc", "grouped_auc"]}, "grouped_auc needs grouping_keys"),
    ],
)
def test_a_mistake_raises_its_cause(arguments, options, cause, logged):
    recmeter.evaluate(P, Y)
    with pytest.raises((ValueError, TypeError, recmeter.RecmeterError), match=cause):
        recmeter.evaluate(*arguments, **options)
    assert (recmeter.evaluate(P, Y)["auc"], logged("")) == (0.75, 0)


def test_rows_that_are_ignored_are_logged(logged):
    assert recmeter.evaluate([*P, math.nan], [*Y, 1], on_invalid="ignore")["auc"] == 0.75
    assert logged("1 predictions that are NaN") == 1


def auc_of(labels):
    return recmeter.evaluate(P, labels)["auc"]


def test_threads_and_forked_workers():
    labels, expected = [Y, 1 - Y] * 2, [0.75, 0.25] * 2
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(auc_of, labels)) == expected
    with multiprocessing.get_context("fork").Pool(1) as workers:
        assert workers.map(auc_of, labels) == expected
