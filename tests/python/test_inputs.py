"""Every form of input gives the same values, on the CPU and on a GPU, and a mistake raises at the call."""

import weakref

import numpy as np
import pytest
import torch
from trainer_support import P, Y, assert_equals_sklearn, assert_known_values, random_rows

import recmeter
from support.waiting import PATIENCE

TASKS = ("a", "b", "c")
ROWS = 101  # Odd, so that narrow columns end unaligned.

on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


class DlpackOnly:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


@pytest.fixture(scope="module")
def one_task(daemon):
    with recmeter.Run("one task", server=daemon.address, window=4) as run:
        yield run


@pytest.fixture(scope="module")
def three_tasks(daemon):
    with recmeter.Run("three tasks", TASKS, server=daemon.address, window=ROWS) as run:
        yield run


def assert_window_is_known(run, predictions, labels, weights=None):
    run.update(1 - P, Y)  # So that rows from an earlier test cannot pass for these.
    run.update(predictions, labels, weights)
    assert_known_values(run.compute(PATIENCE), rows=run.stats().rows.submitted)


def assert_each_task(snapshot, *columns):
    for index, task in enumerate(TASKS):
        assert_equals_sklearn(snapshot.tasks[task].window, *(column[index] for column in columns))


@on_each_device
@pytest.mark.parametrize(
    "dtype", ["float32", "float16", "bfloat16", "float64", "bool", "uint8", "int8", "int32", "int64"]
)
def test_tensor_dtypes(one_task, device, dtype):
    dtype = getattr(torch, dtype)
    predictions = torch.tensor(P, device=device).to(dtype if dtype.is_floating_point else torch.float32)
    labels = torch.tensor(Y, device=device).to(dtype)
    assert_window_is_known(one_task, predictions, labels, torch.ones_like(labels))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f4", "?", "u1", "i2", "u4", "i4", ">i8", "u8"])
def test_array_dtypes(one_task, dtype):
    assert_window_is_known(one_task, P.astype(dtype) if "f" in dtype else P, Y.astype(dtype), np.ones(4, dtype))


@on_each_device
@pytest.mark.parametrize(
    "form",
    [
        pytest.param(lambda t: t[:, None], id="[rows, 1]"),
        pytest.param(lambda t: t[None], id="[1, rows]"),
        pytest.param(lambda t: t.as_strided((4, 1), (1, 12345)), id="any stride on size 1"),
        pytest.param(lambda t: t.repeat_interleave(3)[::3], id="strided"),
        pytest.param(lambda t: {"default": t}, id="dict"),
        pytest.param(lambda t: t.requires_grad_() * 1, id="requires grad"),
        pytest.param(DlpackOnly, id="DLPack"),
        pytest.param(lambda t: DlpackOnly(t.bfloat16()), id="DLPack bfloat16"),
        pytest.param(lambda t: t.tolist(), id="list"),
        pytest.param(lambda t: t.cpu().numpy()[::-1].copy()[::-1], id="negative stride"),
    ],
)
def test_forms_of_one_task(one_task, device, form):
    predictions, labels = (form(torch.tensor(column, device=device)) for column in (P, Y))
    assert_window_is_known(one_task, predictions, labels, torch.ones(1, device=device).expand(4))


@on_each_device
@pytest.mark.parametrize(
    ("seed", "form"),
    list(
        enumerate(
            [
                lambda t: t,
                lambda t: t.T.contiguous().T,
                lambda t: t[..., None],
                lambda t: np.asfortranarray(t.cpu().numpy()),
                lambda t: {"c": t[2], "a": t[0], "b": t[1]},
                lambda t: dict(zip(TASKS, t.requires_grad_()[..., None], strict=True)),
                lambda t: {"a": t[0].double(), "b": t[1].cpu().numpy(), "c": t[2, :, None]},
            ]
        )
    ),
)
def test_forms_of_several_tasks(three_tasks, device, seed, form):
    columns = random_rows(seed, 3, ROWS)
    three_tasks.update(*(form(torch.tensor(column, device=device)) for column in columns))
    assert_each_task(three_tasks.compute(PATIENCE), *columns)


@on_each_device
def test_inputs_may_differ_in_library_device_and_dtype(three_tasks, device):
    p, y, w = random_rows(100, 3, ROWS)
    labels = {"a": y[0].astype(bool), "b": torch.tensor(y[1], device=device).long(), "c": torch.tensor(y[2]).half()}
    three_tasks.update(torch.tensor(p, device=device), labels, {"b": w[1]})
    w[[0, 2]] = 1
    assert_each_task(three_tasks.compute(PATIENCE), p, y, w)


@on_each_device
def test_inputs_are_neither_changed_nor_kept(open_run, device):
    run = open_run()
    predictions, labels = torch.tensor(P, device=device), Y.copy()
    run.update(predictions, labels)
    assert (predictions.tolist(), labels.tolist()) == (P.tolist(), Y.tolist())
    predictions.fill_(0.5)
    labels.fill(0)
    references = [weakref.ref(predictions), weakref.ref(labels)]
    del predictions, labels
    assert [reference() for reference in references] == [None, None]
    assert_known_values(run.compute(PATIENCE))


@on_each_device
def test_first_update_in_inference_mode_and_later_ones_outside(open_run, device):
    run = open_run()
    with torch.inference_mode():
        predictions = torch.tensor(P, device=device)
        run.update(predictions, Y)
    run.update(predictions, Y)
    assert_known_values(run.compute(PATIENCE), rows=8)


def test_update_inside_a_compiled_function(open_run):
    run = open_run()
    labels = torch.tensor(Y)

    @torch.compile(backend="eager")
    def step(half):
        run.update(half * 2, labels)

    for _ in range(3):
        step(torch.tensor(P / 2))
    assert_known_values(run.compute(PATIENCE), rows=12)


@on_each_device
def test_grouping_keys_keep_all_64_bits(open_run, device):
    run = open_run(window=4)
    high = 1 << 62
    for keys in (
        torch.tensor([1, 1, high + 1, high + 1], device=device),
        np.uint64([3 * high] * 2 + [3 * high + 1] * 2),
    ):
        run.update(P, Y, grouping_keys=keys)
        window = run.compute(PATIENCE).tasks["default"].window
        assert (window["groups"], window["grouped_auc"]) == (2, 1)


def test_empty_batch_only_advances_the_step(open_run):
    run = open_run()
    run.update(P, Y)
    run.update(torch.empty(0), torch.empty(0), step=7)
    snapshot = run.compute(PATIENCE)
    assert_known_values(snapshot)
    assert snapshot.ranks[0].step == 7


def test_large_batch_spans_messages(open_run):
    run = open_run(window=4000, metrics=["auc", "ne"])
    run.update(np.tile(P, 2_000_000), np.tile(Y.astype(bool), 2_000_000))
    assert_known_values(run.compute(PATIENCE), rows=8_000_000)


@on_each_device
def test_every_layout_can_be_sent_in_pieces(open_run, device):
    """The ring holds a fraction of a batch."""
    rows = 3001
    p, y, w = (torch.tensor(column, device=device) for column in random_rows(7, 3, rows))
    run = open_run(TASKS, window=rows, buffer_bytes=20_000, on_full="block", segment_by="half")
    shared = {"grouping_keys": torch.arange(rows)[None], "inputs": {"half": np.arange(rows)[:, None] // 1500}}
    for form in (
        lambda t: t,
        lambda t: t[..., None].cpu().numpy(),
        lambda t: dict(zip(TASKS, t[:, None], strict=True)),
    ):
        run.reset(PATIENCE)
        run.update(form(p), form(y), form(w), **shared)
        snapshot = run.compute(PATIENCE)
        assert_each_task(snapshot, p.cpu(), y.cpu(), w.cpu())
        assert {part.value: part.rows for part in snapshot.tasks["a"].slices} == {0: 1500, 1: 1500, 2: 1}


@on_each_device
def test_scores_of_classes_can_be_sent_in_pieces(open_run, device):
    classes = torch.arange(3000, device=device) // 7 % 4
    scores = torch.nn.functional.one_hot(classes).float()
    options = {"kind": "multiclass", "classes": 4, "metrics": ["multiclass_recall"]}
    run = open_run(["a", "b"], buffer_bytes=20_000, on_full="block", **options)
    for predictions in (torch.stack([scores, scores]), {"a": scores, "b": scores[None]}):
        run.update(predictions, torch.stack([classes, classes]))
    snapshot = run.compute(PATIENCE)
    assert [snapshot.rows, *(task.window["multiclass_recall_0"] for task in snapshot.tasks.values())] == [6000, 1, 1]


GOOD = np.zeros((3, 5))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"predictions": GOOD.T}, ValueError, r"predictions has shape \[5, 3\].*transpose"),
        ({"predictions": GOOD[0]}, ValueError, r"must be \[3, rows\]"),
        ({"labels": GOOD[:, :4]}, ValueError, "labels has 4 rows, but there are 5 predictions"),
        ({"weights": np.zeros((3, 5, 2))}, ValueError, "weights has shape"),
        ({"labels": {"a": GOOD[0], "b": GOOD[0]}}, ValueError, "labels lacks task 'c'"),
        ({"weights": {"d": GOOD[0]}}, ValueError, r"weights has \['d'\]"),
        ({"weights": {"a": GOOD}}, ValueError, r"weights\['a'\] has shape"),
        ({"labels": None}, TypeError, "labels must be a tensor"),
        ({"labels": GOOD.astype(complex)}, TypeError, "labels has dtype complex128"),
        ({"labels": torch.tensor(GOOD).to_sparse()}, TypeError, "dense"),
        ({"labels": [[0], [0, 1]]}, ValueError, "not an array of numbers"),
        ({"grouping_keys": GOOD[0]}, TypeError, "must hold integers"),
        ({"grouping_keys": np.arange(6)}, ValueError, "grouping_keys has 6 rows"),
        ({"step": 1.5}, TypeError, "step must be an integer"),
        ({"step": -1}, ValueError, "step must be at least 0"),
    ],
)
def test_mistake_raises_and_changes_nothing(three_tasks, arguments, error, message):
    before = three_tasks.stats().batches.submitted
    with pytest.raises(error, match=message):
        three_tasks.update(**{"predictions": GOOD, "labels": GOOD} | arguments)
    assert three_tasks.stats().batches.submitted == before


@on_each_device
def test_interrupted_update_leaves_no_trace(open_run, device):
    class Interrupting(torch.Tensor):
        def detach(self):
            raise KeyboardInterrupt

    run = open_run()
    labels = torch.tensor(Y, device=device).as_subclass(Interrupting).requires_grad_()
    with pytest.raises(KeyboardInterrupt):
        run.update(torch.tensor(1 - P, device=device), labels)
    run.update(P, Y)
    assert_known_values(run.compute(PATIENCE))


@on_each_device
@pytest.mark.parametrize("as_dict", [False, True])
def test_labels_in_the_place_of_predictions_are_refused(daemon, device, as_dict):
    predictions, labels = torch.rand(3, ROWS, device=device), torch.rand(3, ROWS, device=device) < 0.5
    if as_dict:
        predictions, labels = (dict(zip(TASKS, each, strict=True)) for each in (predictions, labels))
    with recmeter.Run(f"swapped {device} {as_dict}", TASKS, server=daemon.address, window=ROWS) as run:
        with pytest.raises(ValueError, match="look swapped"):
            run.update(labels, predictions)
        run.update(predictions, labels)
        with run.evaluation("valid") as evaluation, pytest.raises(ValueError, match="look swapped"):
            evaluation.update(labels, predictions)
        assert run.compute(PATIENCE).rows == ROWS


@pytest.mark.parametrize(("kind", "labels"), [("score", [0.9, 0.6, 0.4, 0.1]), ("probability", [0.9, 0.1, 0.9, 0.1])])
def test_decisions_may_have_soft_labels(daemon, kind, labels):
    with recmeter.Run(f"decisions {kind}", kind=kind, server=daemon.address, window=4) as run:
        run.update([1, 0, 1, 0], labels)
        assert run.compute(PATIENCE).tasks["default"].window["auc"] > 0.5
