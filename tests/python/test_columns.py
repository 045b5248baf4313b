"""Masks, nulls, text labels and the columns of data-frame libraries."""

import decimal
import itertools
import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch

import recmeter
from recmeter import Task, metric
from support.waiting import PATIENCE

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*MaskedTensor"),
]

# Seven of the nine positive/negative pairs are in order. A seventh row, (0.95, 0), would make that 7 of 12.
P = [0.9, 0.7, 0.6, 0.4, 0.3, 0.1]
Y = [1, 0, 1, 1, 0, 0]
TEXT = ["Good" if y else "Poor" for y in Y]
FIRST_SIX = [True] * 6 + [False]
METRICS = ["auc", "auprc", "ctr", "unweighted_ne"]
LOSS = -np.mean(np.log(np.where(Y, P, 1 - np.array(P))))
KNOWN = {"auc": 7 / 9, "auprc": 0.8055556, "ctr": 0.5, "unweighted_ne": LOSS / math.log(2)}


@pytest.fixture
def open_run(open_run, backend_daemon):
    return lambda *tasks, **options: open_run(
        *tasks, **{"server": backend_daemon.address, "metrics": METRICS} | options
    )


def assert_known(task, missing_labels=0):
    assert {name: task.window[name] for name in KNOWN} == pytest.approx(KNOWN, abs=1e-6)
    assert task.invalid_rows == {"weight": 0, "prediction": 0, "label": missing_labels}


def assert_each_is_known(run, batches, missing_labels=0):
    for batch in batches:
        run.reset(PATIENCE)
        run.update(**batch)
        for task in run.compute(PATIENCE).tasks.values():
            assert_known(task, missing_labels)


@pytest.fixture(params=["torch", "numpy"])
def mask(request, device):
    if request.param == "numpy":
        return lambda values, kept=FIRST_SIX: np.ma.masked_array(values, ~np.array(kept))
    return lambda values, kept=FIRST_SIX: torch.masked.masked_tensor(
        torch.tensor(values, device=device), torch.tensor(kept, device=device)
    )


@pytest.mark.parametrize("argument", ["predictions", "labels", "weights", "grouping_keys"])
def test_a_masked_row_does_not_count(open_run, device, mask, argument):
    values = {"predictions": [*P, 0.95], "labels": [*Y, 0], "weights": [2.0] * 7, "grouping_keys": [5] * 7}
    tensors = {name: torch.tensor(column, device=device) for name, column in values.items()}
    masked = {argument: mask(values[argument])}
    run = open_run(on_invalid="reject")
    run.update(**tensors)  # On a GPU, this opens the short way into the ring.
    assert_each_is_known(run, [tensors | masked, values | masked, values | {"weights": None} | masked])


def test_each_task_has_its_own_mask(open_run, mask):
    last_six = FIRST_SIX[::-1]
    predictions, labels = [[*P, 0.95], [0.95, *P]], [[*Y, 0], [0, *Y]]
    rows = [mask(predictions[0]), mask(predictions[1], last_six)]
    forms = [mask(predictions, [FIRST_SIX, last_six]), dict(zip("ab", rows, strict=True))]
    if not getattr(rows[0], "is_cuda", False):
        forms.append(rows)
    weights = [None, np.ones((2, 7)), {"b": torch.ones(7, 1)}, {"a": torch.ones(7), "b": torch.ones(7)}]
    batches = [{"predictions": form, "labels": labels, "weights": each} for form in forms for each in weights]
    assert_each_is_known(open_run(["a", "b"]), batches)


def test_masks_of_named_inputs(open_run, mask):
    mean = metric("tensor_weighted_avg", input="dwell", weighted=False)
    run = open_run(metrics=[*METRICS, mean, metric("segmented_ne", input="shelf", num_groups=2)])
    dwell = mask([100.0, 1, 2, 3, 4, 5, 6], FIRST_SIX[::-1])
    run.update([*P, 0.95], [*Y, 0], inputs={"dwell": dwell, "shelf": mask([1] * 6 + [999])})
    task = run.compute(PATIENCE).tasks["default"]
    assert_known(task)
    assert task.window["tensor_weighted_avg"] == 3.5


def test_a_masked_score_takes_out_its_row_of_classes(open_run, mask):
    run = open_run(kind="multiclass", classes=2, metrics=["multiclass_recall"])
    run.update(mask([[0.75, 0.25], [0.75, 0.25]], [[True, True], [True, False]]), [0, 1])
    assert run.compute(PATIENCE).tasks["default"].window["multiclass_recall_0"] == 1


def columns_of(values):
    """The same values, of which None is a null, as each library has them."""
    halves = [values[:3], values[3:]]
    return [
        values,
        np.array(values, dtype=object),
        pa.array(values),
        pa.array([None, *values])[1:],
        pa.chunked_array(halves),
        pa.array(values).dictionary_encode(),
        pa.chunked_array(halves).dictionary_encode(),
        pa.table({"column": values}),
        pa.table({"column": pa.array(values).dictionary_encode()}),
        pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values).dictionary_encode())),
        pd.Series(values),
        pd.array(values),
        pd.Series(pd.array(values)).to_frame(),
        pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values))),
        pd.Series(values, dtype="category"),
        pl.Series(values),
        pl.Series(values).to_frame(),
    ]


@pytest.mark.parametrize("kind", [bool, int, float])
@pytest.mark.parametrize("nulls", [0, 1])
def test_labels_of_each_library(open_run, kind, nulls):
    forms = columns_of([*map(kind, Y)] + [None] * nulls)
    batches = [{"predictions": pa.array(P + [0.95] * nulls), "labels": labels} for labels in forms]
    assert_each_is_known(open_run(), batches, missing_labels=nulls)


@pytest.mark.parametrize(("argument", "counted_as"), [("predictions", "prediction"), ("weights", "weight")])
def test_a_null_is_counted_as_invalid(open_run, argument, counted_as):
    run = open_run(on_invalid="ignore")
    values = {"predictions": [*P, 0.95], "labels": [*Y, 0], "weights": [1.0] * 7}
    forms = columns_of([*values[argument][:6], None])
    for column in forms:
        run.update(**values | {argument: column})
    task = run.compute(PATIENCE).tasks["default"]
    assert (task.window["auc"], task.invalid_rows[counted_as]) == (pytest.approx(7 / 9), len(forms))


def test_keys_of_each_library_keep_all_64_bits_and_may_not_be_null(open_run):
    run = open_run(window=6, metrics=["groups"])
    keys = [2**62 + row % 3 for row in range(6)]
    for whole, with_null in zip(columns_of(keys), columns_of([*keys[:5], None]), strict=True):
        run.update(P, Y, grouping_keys=whole)
        assert run.compute(PATIENCE).tasks["default"].window["groups"] == 3
        with pytest.raises(TypeError, match=r"grouping_keys .* none missing"):
            run.update(P, Y, grouping_keys=with_null)


def test_decimals_and_lists_of_scores(open_run):
    run = open_run([Task("click"), Task("genre", "multiclass", ["multiclass_recall"], classes=2)])
    scores = pa.array([[1 - p, p] for p in P])
    run.update({"click": pa.array([decimal.Decimal(str(p)) for p in P]), "genre": scores}, [Y, Y])
    tasks = run.compute(PATIENCE).tasks
    assert_known(tasks["click"])
    assert tasks["genre"].window["multiclass_recall_0"] == pytest.approx(4 / 6)


def test_float64_scores_of_each_library_keep_their_order(open_run, device):
    run = open_run(metrics=["auc"])
    scores = [0.5 + step * 1e-12 for step in (4, 3, 2, 1)]
    for column in [*columns_of(scores), torch.tensor(scores, dtype=torch.float64, device=device)]:
        with run.evaluation("valid") as evaluation:
            evaluation.update(column, [1, 1, 0, 0])
        assert evaluation.result.tasks["default"].window["auc"] == 1


@pytest.mark.parametrize(("positive", "negative"), [(1, -1), (2, 1), (False, True), (np.int64(0), 7)])
def test_positive_label_as_a_number(open_run, positive, negative):
    run = open_run(positive_label=positive)
    run.update(P, [positive if y else negative for y in Y])
    assert_known(run.compute(PATIENCE).tasks["default"])


def test_positive_label_as_text(open_run):
    forms = [*columns_of([*TEXT, None]), [*TEXT, math.nan], [*TEXT, ""], np.array([*TEXT, ""]), np.bytes_([*TEXT, ""])]
    batches = [{"predictions": [*P, 0.95], "labels": labels} for labels in forms]
    run = open_run(positive_label="Good")
    assert_each_is_known(run, batches, missing_labels=1)
    run.update([0.5], [None])
    assert_known(run.compute(PATIENCE).tasks["default"], missing_labels=2)
    with pytest.raises(TypeError, match="labels has numbers, but positive_label is the text 'Good'"):
        run.update(P, Y)


def test_positive_text_matches_in_any_case_and_its_absence_is_logged(open_run, logged):
    run = open_run(positive_label="good")
    run.update([0.1, 0.2, 0.3], np.ma.array(["Poor", "", "padding"], mask=[0, 0, 1]))
    for _ in range(2):
        run.update([0.2], ["Fair"])
    assert logged("['Fair', 'Poor'], but not yet the positive_label 'good'") == 1
    run.update([0.9], ["Good"])
    assert run.compute(PATIENCE).tasks["default"].window["ctr"] == 0.25


def test_tasks_differ_in_their_positive_label(open_run):
    run = open_run(["a", Task("b", positive_label="yes"), Task("c", positive_label=1)], positive_label="Good")
    labels = [TEXT, ["yes" if y else "Good" for y in Y], [2 * y - 1 for y in Y]]
    forms = [labels, np.array(labels, dtype=object), dict(zip("abc", labels, strict=True))]
    assert_each_is_known(run, [{"predictions": [P] * 3, "labels": form} for form in forms])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positive_label": ""}, "must be non-empty"),
        ({"positive_label": math.nan}, "must be finite"),
        ({"positive_label": [1]}, "must be text, a number or a bool"),
        ({"positive_label": 1, "kind": "regression"}, "no task is of kind probability"),
        ({"tasks": [Task("spend", "regression", positive_label=1)]}, "has no positive_label"),
    ],
)
def test_bad_positive_label_raises(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        recmeter.Run("run", **options)


class Unreadable:
    def __array__(self, *_arguments, **_options):
        raise OSError("the file is gone")


class UnreadableByDlpack:
    def __dlpack__(self, **_options):
        raise KeyError("no such buffer")


@pytest.mark.filterwarnings("ignore:.*nested tensors")
def test_what_cannot_be_read_is_named(open_run, device):
    run = open_run()
    good = {"predictions": torch.tensor(P, device=device), "labels": torch.tensor(Y, device=device)}
    run.update(**good)
    unreadable = [
        Unreadable(),
        UnreadableByDlpack(),
        pa.array([{"a": y} for y in Y]),
        pd.Series(pd.date_range("2020", periods=6)),
        torch.nested.nested_tensor([torch.ones(6)], device=device),
        (y for y in Y),
    ]
    numbers = ("predictions", "labels", "weights")
    hashed_as_keys = [TEXT, [2**70] * 6]
    for values, arguments in ((unreadable, (*numbers, "grouping_keys")), (hashed_as_keys, numbers)):
        for value, argument in itertools.product(values, arguments):
            with pytest.raises((TypeError, ValueError), match=f"^{argument} "):
                run.update(**good | {argument: value})
    with pytest.raises(TypeError, match=r"labels has text.*positive_label"):
        run.update(P, TEXT)
    assert run.stats().batches.submitted == 1
