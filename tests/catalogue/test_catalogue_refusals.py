"""Bad selections, batches and requests are refused, with a message that names the cause, and change nothing."""

from dataclasses import replace

import grpc
import numpy as np
import pytest
from judged_run import JudgedRun, column, columns, config
from metric_oracle import Task
from metric_table import METRICS
from random_batches import CLASSES, Source

INVALID = grpc.StatusCode.INVALID_ARGUMENT


def assert_names(message, words):
    assert [word for word in words.split() if word not in message] == [], message


def refused_open(raw, *tasks, **fields):
    run = f"refused {tasks} {fields}"[:1000]
    error = raw.error("OpenRun", {"run": run, "config": config(tasks, **fields)})
    assert error.code() == INVALID, error.details()
    assert raw.error("DescribeRun", {"run": run}).code() == grpc.StatusCode.NOT_FOUND
    return error.details()


@pytest.mark.parametrize(
    ("selections", "words"),
    [
        ("precison", "precison"),
        ("precision:treshold=0.5", "treshold threshold"),
        ("ne:threshold=0.5", "ne threshold"),
        ("average:threshold=0.5", "threshold"),
        ("default:threshold=0.5", "default"),
        ("precision:threshold", "threshold"),
        ("precision:", "precision"),
        ("precision:=0.5", "precision"),
        ("precision:threshold=", "threshold"),
        ("precision:threshold=high", "threshold high"),
        ("precision:threshold=0.5x", "threshold 0.5x"),
        ("precision:threshold=nan", "threshold nan"),
        ("precision:threshold=0.5:threshold=0.6", "threshold"),
        ("precision:name=", "name"),
        ("precision:name=a%3", "%"),
        ("precision:name=a%zz", "%"),
        ("precision:name=%FF", "name"),
        ("recalibrated_ne:coefficient=0", "coefficient"),
        ("recalibrated_ne:coefficient=-1", "coefficient -1"),
        ("ndcg:decreasing=maybe", "decreasing maybe true"),
        ("ndcg:k=1.5", "k 1.5"),
        ("ndcg:session=", "session"),
        ("gauc:session_ids=all", "session_ids all consecutive global per_batch"),
        ("recall_session_level", "recall_session_level k"),
        ("recall_session_level:k=-2", "k -2"),
        ("tensor_weighted_avg", "input"),
        ("segmented_ne:num_groups=2", "input"),
        ("segmented_ne:input=s:num_groups=0", "num_groups"),
        ("segmented_ne:input=s:num_groups=4097", "num_groups 4097 4096"),
        ("auprc:num_bins=0", "num_bins"),
        ("auprc:num_bins=65537", "num_bins 65537 65536"),
        ("auprc:min_prediction=1", "min_prediction max_prediction"),
        ("auprc:max_prediction=inf", "max_prediction"),
        ("precision precision:threshold=0.75", "precision name"),
        ("ne recall:name=ne", "ne name"),
        ("default recall:name=auc_error_bound", "auc_error_bound"),
        ("average:name=mean", "mean"),
        ("segmented_ne:input=s:num_groups=2 ne:name=segmented_ne_1", "segmented_ne_1"),
    ],
)
def test_bad_selection(raw, selections, words):
    assert_names(refused_open(raw, Task("click", metrics=selections.split())), f"click {words}")


@pytest.mark.parametrize("kind", CLASSES)
def test_metric_of_another_kind(raw, kind):
    for name, metric in METRICS.items():
        if kind not in metric.kinds:
            task = Task("t", kind, [f"{name}:{metric.examples[0]}".rstrip(":")], CLASSES[kind])
            assert_names(refused_open(raw, task), f"{name} {kind}")


@pytest.mark.parametrize(
    ("kind", "classes"),
    [("multiclass", 0), ("multiclass", 1), ("multiclass", 257), ("multilabel", 0), ("multilabel", 25), ("logit", 2)],
)
def test_wrong_number_of_classes(raw, kind, classes):
    assert_names(refused_open(raw, Task("click", kind, classes=classes)), f"click classes {classes}")


@pytest.mark.parametrize("name", ["grouped_auprc", "grouped_rauc"])
def test_grouped_metric_without_keys(raw, name):
    assert_names(refused_open(raw, Task("t", metrics=[name]), grouping_keys=False), f"{name} key")


def test_reopening_with_another_configuration(raw):
    first = Task("t", metrics=["precision:threshold=0.75", "gauc"])
    second = Task("u", "multiclass", classes=3)
    with JudgedRun(raw, [first, second], segment_by="country") as run:
        assert not run.call("OpenRun", config=config([first, second], segment_by="country")).created
        for tasks, segment_by, word in [
            ([replace(first, metrics=["precision:threshold=0.5", "gauc"]), second], "country", "metrics"),
            ([replace(first, metrics=["precision:threshold=0.75", "gauc:session=s"]), second], "country", "metrics"),
            ([replace(first, metrics=["precision:threshold=0.75:name=p", "gauc"]), second], "country", "metrics"),
            ([replace(first, metrics=["gauc"]), second], "country", "metrics"),
            ([first, replace(second, classes=4)], "country", "classes"),
            ([first, replace(second, kind="multilabel")], "country", "kind"),
            ([replace(first, positive_label=1), second], "country", "positive_label"),
            ([first, second], "city", "segment_by"),
            ([first, second], "", "segment_by"),
        ]:
            error = raw.error("OpenRun", {"run": run.name, "config": config(tasks, segment_by=segment_by)})
            assert error.code() == grpc.StatusCode.FAILED_PRECONDITION
            assert word in error.details()


@pytest.fixture
def run(raw):
    """It has rows, and must still have just those at the end."""
    selections = ["default", "gauc:session_ids=per_batch", "tensor_weighted_avg:input=price"]
    selections.append("segmented_ne:input=segment:num_groups=6")
    tasks = [Task("click", metrics=selections), Task("genre", "multiclass", classes=3)]
    with JudgedRun(raw, tasks, source=Source(seed=40), segment_by="country") as run:
        run.send(run.source.batch(tasks, 50))
        yield run
        run.judge("after the refusals")
        run.send(run.source.batch(tasks, 50))
        run.judge("after the next batch")


def assert_refused(run, words, *parts, codes=(INVALID,)):
    refusal = run.submit(*parts)
    assert refusal, f"accepted a batch with a bad {words}"
    assert refusal.code in [code.value[0] for code in codes], refusal.message
    assert_names(refusal.message, words)


def test_run_describes_its_inputs(run, raw):
    assert [(each.name, each.integer, each.session) for each in run.call("DescribeRun").run.inputs] == [
        ("country", True, False),
        ("price", False, False),
        ("segment", True, False),
        ("session_id", True, True),
    ]
    with JudgedRun(raw, [Task("t", metrics=["default", "auprc", "rauc"])]) as plain:
        assert (list(plain.info.inputs), plain.info.max_batch_rows) == ([], 0)


def test_missing_extra_repeated_and_short_inputs(run):
    good = run.message(run.source.batch(run.tasks, 10))
    for each in good["inputs"]:
        others = [other for other in good["inputs"] if other is not each]
        short = {**each, "column": column(np.zeros(9, np.int64))}
        for inputs in (others, [*others, each, each], [*others, short], [*others, {"name": each["name"]}]):
            assert_refused(run, each["name"], {**good, "inputs": inputs})
    extra = {"name": "weather", "column": column(np.zeros(10))}
    assert_refused(run, "weather", {**good, "inputs": [*good["inputs"], extra]})
    assert_refused(run, "input", {**good, "inputs": []})


def test_inputs_come_in_any_order(run):
    batch = run.source.batch(run.tasks, 30)
    message = run.message(batch)
    assert run.submit({**message, "inputs": message["inputs"][::-1]}) is None
    run.oracle.add(batch)


@pytest.mark.parametrize("name", ["country", "segment", "session_id"])
def test_input_that_is_no_integer(run, name):
    batch = run.source.batch(run.tasks, 10) | {name: np.zeros(10, np.float32)}
    assert_refused(run, f"{name} int", run.message(batch))


@pytest.mark.parametrize("value", [-1, 6, 2**32])
def test_segment_out_of_range(run, value):
    good = run.source.batch(run.tasks, 10)
    bad = run.message(good | {"segment": np.array([0] * 9 + [value])})
    assert_refused(run, f"segment {value} 6", bad)
    assert_refused(run, f"segment {value} 6", run.message(good), bad)
    assert_refused(run, f"segment {value} 6", {**bad, "evaluation": {"name": "valid"}})


@pytest.mark.parametrize("width", [1, 2, 4])
def test_wrong_multiclass_width(run, width):
    batch = run.source.batch(run.tasks, 10) | {("genre", "p"): np.zeros((10, width), np.float32)}
    assert_refused(run, "genre predictions", run.message(batch))


def test_batch_with_too_many_rows(run):
    limit = run.info.max_batch_rows
    whole, half = (run.message(run.source.batch(run.tasks, rows)) for rows in (limit + 1, limit // 2 + 1))
    for parts in ([whole], [half, half]):
        assert_refused(run, str(limit), *parts, codes=(INVALID, grpc.StatusCode.RESOURCE_EXHAUSTED))


@pytest.mark.parametrize(
    ("kind", "p", "y", "words"),
    [
        ("regression", [-3, np.inf], [7, 7], "prediction inf"),
        ("regression", [-3, 3], [7, np.nan], "label nan"),
        ("multiclass", [[1, 2, 3], [1, 2, np.nan]], [0, 1], "prediction nan"),
        ("multiclass", [[1, 2, 3], [1, 2, 3]], [2, 3], "label 3"),
        ("multilabel", [7, -1], [0, 7], "prediction -1"),
        ("multilabel", [7, 7], [0, 1.5], "label 1.5"),
    ],
)
def test_run_that_rejects_invalid_rows(raw, kind, p, y, words):
    task = Task("watch", kind, classes=0 if kind == "regression" else 3)
    with JudgedRun(raw, [task], on_invalid="ON_INVALID_REJECT") as run:
        assert_refused(run, f"watch row {words}", run.message(columns("watch", p=p, y=y)))
        run.send(columns("watch", p=p, y=y, w=[1, 0]))
        run.judge("with the row masked")


@pytest.mark.parametrize(
    ("call", "fields", "words"),
    [
        ("GetCurves", {}, "task"),
        ("GetCurves", {"task": "like"}, "like"),
        ("GetCurves", {"task": "genre"}, "genre multiclass"),
        ("GetCurves", {"task": "click", "buckets": 10_001}, "10001 10000"),
        ("CompareTasks", {"task_a": "click", "task_b": "like"}, "like"),
        ("CompareTasks", {"task_a": "genre", "task_b": "click"}, "genre multiclass"),
        ("GetSnapshot", {"metrics": ["auprc"]}, "auprc gauc"),
    ],
)
def test_bad_read(run, raw, call, fields, words):
    error = raw.error(call, {"run": run.name, **fields})
    assert error.code() == INVALID
    assert_names(error.details(), words)


@pytest.mark.parametrize("call", ["GetCurves", "CompareTasks"])
def test_read_of_an_unknown_run(raw, call):
    assert raw.error(call, {"run": "no such run"}).code() == grpc.StatusCode.NOT_FOUND
