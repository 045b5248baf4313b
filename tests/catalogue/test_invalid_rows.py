"""Many invalid rows void a scope's values, and `positive_label` reads other labels."""

import grpc
import numpy as np
import pytest
from judged_run import JudgedRun, columns, config, result, scope_of
from metric_oracle import Task

from e2e.raw_calls import Raw
from support.daemon import Daemon

NAN, INF = np.nan, np.inf
DEFAULT = {"on_invalid": "ON_INVALID_UNSPECIFIED"}
FAIR = {"p": [0.875, 0.625, 0.375, 0.125], "y": [1, 0, 1, 0]}
LOGITS = {"p": [2, 0.8, 0.3, -1, 0.6, -3], "y": [1, 0, 1, 0, 0, 0]}
SIGNED = {"p": [0.9, 0.7, 0.6, 0.4, 0.3, 0.1], "y": [1, -1, 1, 1, -1, -1]}


def fair(rows):
    return columns(**{role: np.resize(values, rows) for role, values in FAIR.items()})


def alike(rows, p=0.5, y=1, w=1):
    return columns(p=[float(p)] * rows, y=[float(y)] * rows, w=[float(w)] * rows)


def assert_void(values, *words):
    assert values
    for reason in values.values():
        assert all(word in str(reason) for word in words), reason


def test_diverged_model(raw):
    with JudgedRun(raw, [Task("t")], 1_000_000, **DEFAULT) as run:
        assert run.info.config.on_invalid == 3  # ON_INVALID_VOID
        run.send(fair(50 * 500))
        run.send(alike(450 * 500, p=NAN))
        for scope in ("window", "lifetime"):
            assert_void(scope_of(run.read(), scope), "90% of the rows", "NaN")


def test_logits_as_probabilities(raw):
    with JudgedRun(raw, [Task("t")], **DEFAULT) as run:
        snapshot, _ = run.evaluate([columns(**LOGITS)])
        assert snapshot.tasks[0].invalid_rows.prediction == 3
        for scope in ("window", "lifetime"):
            assert_void(scope_of(snapshot, scope), "50% of the rows", 'kind="logit"')
    with JudgedRun(raw, [Task("t", "logit")], **DEFAULT) as run:
        assert scope_of(run.evaluate([columns(**LOGITS)])[0])["auc"] == 0.75


@pytest.mark.parametrize(
    ("bad", "tolerated", "words"),
    [
        ({"p": 1.5}, 10, "prediction outside"),
        ({"y": -1}, 10, "positive_label"),
        ({"y": INF}, 10, "infinite label"),
        ({"w": -1}, 10, "weight"),
        ({"w": NAN}, 10, "weight"),
        ({"p": NAN}, 100, "NaN or infinite prediction"),
        ({"p": -INF}, 100, "NaN or infinite prediction"),
    ],
)
def test_threshold_and_recovery_of_the_window(raw, bad, tolerated, words):
    with JudgedRun(raw, [Task("t")], 1200, **DEFAULT) as run:
        run.send(fair(992))
        run.send(alike(tolerated, **bad))
        assert scope_of(run.read())["auc"] == 0.75
        run.send(alike(1, **bad))
        assert_void(scope_of(run.read()), words)
        run.send(fair(1200))
        assert scope_of(run.read())["auc"] == 0.75


def test_each_scope_is_judged_by_its_own_rows(raw):
    with JudgedRun(raw, [Task("t")], 4, **DEFAULT) as run:
        run.send(fair(1000))
        run.send(alike(1, p=2))
        assert_void(scope_of(run.read()), "25% of the rows")
        assert scope_of(run.read(), "lifetime")["auc"] == 0.75
        run.send(alike(20, p=2))
        run.send(fair(4))
        assert scope_of(run.read())["auc"] == 0.75
        assert_void(scope_of(run.read(), "lifetime"), "2.05% of the rows")
        assert scope_of(run.evaluate([fair(4)])[0])["auc"] == 0.75


@pytest.mark.parametrize("absent", [{"y": NAN}, {"y": -100}, {"y": -100, "p": NAN}, {"w": 0, "p": 7}])
def test_masked_and_unlabelled_rows_neither_void_nor_dilute(raw, absent):
    with JudgedRun(raw, [Task("t")], 10_000, **DEFAULT) as run:
        run.send(fair(4))
        run.send(alike(5000, **absent))
        assert scope_of(run.read())["auc"] == 0.75
        run.send(alike(4, p=2))
        assert_void(scope_of(run.read()), "50% of the rows")


def test_classes_counted_from_1(raw):
    with JudgedRun(raw, [Task("t", "multiclass", classes=2)], **DEFAULT) as run:
        run.send(columns(p=[[0.9, 0.1]] * 3, y=[1, 2, -100]))
        assert_void(scope_of(run.read()), "50% of the rows", "classes from 0")


def test_slices_curves_and_comparisons_of_a_void_window(raw):
    tasks = [Task("t", metrics=["auc", "scalar"]), Task("u", "logit")]
    with JudgedRun(raw, tasks, segment_by="country", **DEFAULT) as run:
        run.send(columns(**LOGITS, country=[0] * 6) | columns("u", **LOGITS))
        void, sound = run.read().tasks
        assert_void({value.name: result(value) for value in void.slices[0].window}, 'kind="logit"')
        assert result(void.window[-1]) == pytest.approx(1 / 3), "scalar reads no prediction"
        assert result(sound.slices[0].window[0]) == 0.75
        assert run.call("GetCurves", task="u").buckets
        for call, fields in (("GetCurves", {"task": "t"}), ("CompareTasks", {"task_a": "u", "task_b": "t"})):
            error = raw.error(call, {"run": run.name, **fields})
            assert error.code() == grpc.StatusCode.FAILED_PRECONDITION
            assert 'kind="logit"' in error.details()


def test_labels_of_plus_and_minus_one(raw):
    with JudgedRun(raw, [Task("t", metrics=["default", "auprc"])], **DEFAULT) as run:
        run.send(columns(**SIGNED))
        assert_void(scope_of(run.read()), "50% of the rows", "positive_label")


@pytest.mark.parametrize(
    ("positive", "labels"),
    [
        (1, np.float32([1, -1, 1, 1, -1, -1, NAN, -100])),
        (0, np.uint8([0, 1, 0, 0, 2, 3])),
        (0.1, np.float32([0.1, 0.2, 0.1, 0.1, 0, 1])),
        (2**24 + 1, 2**24 + np.int64([1, 0, 1, 1, 0, 2])),
    ],
)
def test_positive_label(raw, positive, labels):
    batch = columns(p=np.resize(np.float32(SIGNED["p"]), len(labels)), y=labels, w=np.ones(len(labels), np.float32))
    with JudgedRun(raw, [Task("t", metrics=["default", "auprc"], positive_label=positive)], **DEFAULT) as run:
        assert run.info.config.tasks[0].positive_label == positive
        run.send(batch)
        for snapshot in (run.read(), run.evaluate([batch])[0]):
            values = scope_of(snapshot)
            assert [values[name] for name in ("auc", "auprc", "ctr")] == pytest.approx([7 / 9, 0.8055556, 0.5])


@pytest.mark.parametrize("task", [Task("t", "regression", positive_label=1), Task("t", positive_label="NaN")])
def test_positive_label_that_cannot_apply(raw, task):
    error = raw.error("OpenRun", {"run": "refused", "config": config([task])})
    assert error.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert "positive_label" in error.details()


def test_a_restart_keeps_the_settings_and_the_counts(backend, tmp_path):
    flags = ("--data-dir", str(tmp_path), "--segment-bytes", "4KiB")
    with Daemon(*flags, backend=backend) as daemon, Raw(daemon.address) as raw:
        run = JudgedRun(raw, [Task("t", positive_label=0)], 4, **DEFAULT)
        run.evaluate([columns(**LOGITS)])
        for batch in (alike(100, p=2), *[fair(300)] * 8):
            run.send(batch)
        run.writer.close()
    with Daemon(*flags, backend=backend) as daemon, Raw(daemon.address) as run.raw:
        assert scope_of(run.read())["auc"] == 0.25
        assert_void(scope_of(run.read(), "lifetime"), "4% of the rows")
        assert_void(scope_of(run.call("GetEvaluation").snapshot), "50% of the rows")
