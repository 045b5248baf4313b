"""Inputs on which TorchRec is wrong or depends on the order of the rows."""

import math

import pytest
import torch
from torchrec_support import NAN, Clock, configure, model_out, numbers

import recmeter.torchrec as drop_in

INF = math.inf
GOOD = ([0.9, 0.1], [1, 0])
GOOD_NE = 0.1520031
TOP_1 = {"session_metric_def": {"session_var_name": "session_id", "top_threshold": 1}}
ALLOW_MISSING = {"allow_missing_label_with_zero_weight": True}


def rows(p, y, w=None, **inputs):
    return p, y, w, inputs


# Each row is a task: its metric, the metric's arguments, its batches, and values by the end of their keys.
WIDE = {
    "tie": ("auc", {}, [rows([0.5, 0.5], [1, 0])], {"window_auc": 0.5}),
    "tie reversed": ("auc", {}, [rows([0.5, 0.5], [0, 1])], {"window_auc": 0.5}),
    "soft label": ("auc", {}, [rows([0.9, 0.1], [0.5, 0])], {"window_auc": 5 / 6}),
    "no weight": ("ne", {}, [rows(*GOOD, [0, 0])], {"window_ne": NAN}),
    "one class": ("ne", {}, [rows([0.9, 0.1], [0, 0])], {"window_ne": NAN}),
    "masked nan": ("ne", {}, [rows([0.9, 0.1, 0.5], [1, 0, NAN], [1, 1, 0])], {"window_ne": GOOD_NE}),
    "score at the threshold": ("recall", {}, [rows([0.5], [1])], {"window_recall": 1}),
    "shrinking": ("cali_free_ne", {}, [rows(*GOOD)] * 2, {"window_cali_free_ne": GOOD_NE / 4}),
    "index": (
        "hindsight_target_pr",
        {"target_precision": 0.9},
        [rows([0.9, 0.25], [1, 0])],
        {"window_hindsight_target_pr": 250},
    ),
    "tied scores": ("rauc", {}, [rows([0.5] * 3, [3, 2, 1])], {"window_rauc": 0.5}),
    "one row": ("rauc", {}, [rows([0.5], [1])], {"window_rauc": NAN}),
    "infinite ties": ("auprc", {}, [rows([INF, INF], [1, 0])], {"window_auprc": 0.5, "lifetime_auprc": NAN}),
    "only positives": ("auprc", {}, [rows([0.9, 0.1], [1, 1])], {"window_auprc": 1, "lifetime_auprc": 0.5}),
    "separated": ("auprc", {}, [rows(*GOOD)], {"lifetime_auprc": 1}),
    "logloss": (
        "recalibrated_ne",
        {"include_logloss": True, **ALLOW_MISSING},
        [rows(*GOOD)],
        {"window_logloss": GOOD_NE},
    ),
    "allowed": (
        "recalibrated_ne",
        {"include_logloss": True, **ALLOW_MISSING},
        [rows(*GOOD, [0, 0])],
        {"window_ne": 1e-12},
    ),
    "wide sum": ("sum_weights", {}, [rows(*GOOD, [2**24, 1])], {"window_sum_weights": 2**24 + 1}),
    "missing label": ("sum_weights", {}, [rows([0.9, 0.1], [1, NAN], [1, 2])], {"window_sum_weights": 1}),
    "its weight": ("num_missing_labels", {}, [rows([0.9, 0.1], [1, NAN], [1, 2])], {"window_num_missing_labels": 2}),
    "constant labels": ("mse", {"include_r_squared": True}, [rows([0.9, 0.1], [1, 1])], {"window_r_squared": NAN}),
    "tied classes": (
        "multiclass_recall",
        {"number_of_classes": 2},
        [rows([[0.5, 0.5]], [0])],
        {"window_multiclass_recall": [0.5, 1]},
    ),
}
NARROW = {
    "nan leaves": ("ne", {}, [rows([NAN, 0.1], [1, 0]), rows(*GOOD), rows(*GOOD)], {"window_ne": GOOD_NE}),
    "residue": (
        "calibration",
        {},
        [rows([0.5, 0.5], [1, 0], w) for w in ([1e17, 1], None, None)],
        {"window_calibration": 1},
    ),
    "rows, not batches": ("weighted_avg", {}, [rows([v, v], [0, 0]) for v in (0, 1)], {"window_weighted_avg": 1}),
    "scalar": ("scalar", {}, [rows([0, 0], [v, v]) for v in (0, 1)], {"window_scalar": 1}),
    "large batch": ("ne", {}, [rows([0.3, 0.9, 0.1], [1, 1, 0])], {"window_ne": GOOD_NE}),
    "overfilled": ("auprc", {}, [rows([0.9, 0.8, 0.1], [0, 1, 0])], {"window_auprc": 1}),
    "evicted groups": (
        "auc",
        {"grouped_auc": True},
        [rows(*GOOD, grouping_keys=[0, 0])] * 2,
        {"window_grouped_auc": 1},
    ),
}
GROUPED = {
    "one-class group": (
        "auc",
        {"grouped_auc": True},
        [rows([0.9, 0.1, 0.8, 0.7], [1, 0, 1, 1], grouping_keys=[0, 0, 1, 1])],
        {"window_grouped_auc": 0.75},
    ),
    "single row": ("auc", {"grouped_auc": True}, [rows([0.9], [1], grouping_keys=[0])], {"window_grouped_auc": 0.5}),
    "no positives": (
        "auprc",
        {"grouped_auprc": True},
        [rows([0.9, 0.1, 0.8, 0.7], [1, 0, 0, 0], grouping_keys=[0, 0, 1, 1])],
        {"window_grouped_auprc": 0.5},
    ),
    "key -1": ("auprc", {"grouped_auprc": True}, [rows(*GOOD, grouping_keys=[-1, -1])], {"window_grouped_auprc": 1}),
    "single-row group": (
        "rauc",
        {"grouped_rauc": True},
        [rows([0.9, 0.1, 0.5], [1, 0, 1], grouping_keys=[0, 0, 1])],
        {"window_grouped_rauc": 1},
    ),
}
BY_ID = {"session_key": "session_id"}
SESSIONS = {
    "interleaved": (
        "gauc",
        BY_ID,
        [rows([0.9, 0.2, 0.8, 0.1], [1, 1, 0, 0], session_id=[7, 8, 7, 8])],
        {"window_gauc": 1, "window_gauc_num_samples": 2},
    ),
    "split": (
        "gauc",
        BY_ID,
        [rows(p, [1, 0], session_id=[7, 7]) for p in ([0.9, 0.8], [0.2, 0.1])],
        {"window_gauc_num_samples": 2},
    ),
    "tie": ("gauc", BY_ID, [rows([0.5, 0.5, 0.1], [1, 0, 0], session_id=7)], {"window_gauc": 0.75}),
    "score of 0": (
        "gauc",
        BY_ID,
        [rows([0.9, 0], [1, 0], session_id=7)],
        {"window_gauc": 1, "window_gauc_num_samples": 1},
    ),
    "light rows": ("gauc", BY_ID, [rows(*GOOD, [1e-5, 1e-5], session_id=7)], {"window_gauc": 1}),
    "soft labels": ("gauc", BY_ID, [rows([0.9, 0.1], [0.5, 0.5], session_id=7)], {"window_gauc": 0.5}),
    "tied gains": ("ndcg", {}, [rows([0.5, 0.5], [1, 0], session_id=7)], {"window_ndcg": (1 - 1 / math.log2(3)) / 2}),
    "weighted sum": (
        "ndcg",
        {},
        [rows([0.1, 0.9], [1, 0], [3, 3], session_id=7)],
        {"window_ndcg": 3 - 3 / math.log2(3)},
    ),
    "perfect order": ("ndcg", {}, [rows(*GOOD, session_id=7)], {"window_ndcg": 0}),
    "id of two batches": (
        "ndcg",
        {},
        [rows(*GOOD, session_id=7), rows([0.95], [0], session_id=7)],
        {"window_ndcg": 0.5},
    ),
    "no gain": ("ndcg", {}, [rows([0.9, 0.1], [0, 0], session_id=7)], {"window_ndcg": 1}),
    "tied top": (
        "recall_session_level",
        {},
        [rows([0.5] * 3, [1, 1, 1], session_id=7)],
        {"window_recall_session_level": 1 / 3},
    ),
}


@pytest.mark.parametrize(
    ("window", "cases"),
    [(10_000, WIDE), (2, NARROW), (100, GROUPED), (100, SESSIONS)],
    ids=["wide", "narrow", "grouped", "sessions"],
)
def test_corrected_values(make_module, device, window, cases):
    """One run serves a table: each task is fed and read in turn, while the others are skipped."""
    config = configure(drop_in, {}, dict.fromkeys(cases, TOP_1))
    for task, (metric, arguments, _, _) in zip(config.rec_tasks, cases.values(), strict=True):
        definition = drop_in.RecMetricDef(window_size=window, arguments=arguments)
        config.rec_metrics.setdefault(drop_in.RecMetricEnum(metric), definition).rec_tasks.append(task)
    module = make_module(config)
    skipped = {key: tensor for task in cases for key, tensor in model_out([], [], task=task, device=device).items()}
    skipped |= dict.fromkeys(module.get_required_inputs() or (), torch.tensor(0, device=device))
    wrong = {}
    for task, (metric, _, batches, expected) in cases.items():
        for p, y, w, inputs in batches:
            module.update(skipped | model_out(p, y, w, task=task, device=device, **inputs))
        values = numbers(module.compute())
        for name, want in expected.items():
            if (got := values[f"{metric}-{task}|{name}"]) != pytest.approx(want, rel=1e-6, abs=0, nan_ok=True):
                wrong[task, name] = got, want
    assert wrong == {}


def test_inputs_are_neither_changed_nor_kept_and_results_do_not_move(make_module, device):
    metrics = {"ndcg": {}, "ctr": {}, "ne": {}, "auc": {}, "sum_weights": {}}
    module = make_module(configure(drop_in, metrics, {"t": {"is_negative_task": True}}))
    out = model_out([1, 0, 0.5, 0.25], [1, 0, 0, 0], session_id=[1] * 4, device=device)
    out["t.p"] = out["t.p"].double()
    before = {key: tensor.clone() for key, tensor in out.items()}
    module.update(out)
    assert all(torch.equal(out[key], tensor) for key, tensor in before.items())
    out["t.p"].neg_().add_(1)
    first = module.compute()
    module.update(out)
    assert numbers(module.compute())["sum_weights-t|window_sum_weights"] == 8
    keys = ("ctr-t|window_ctr", "auc-t|window_auc", "sum_weights-t|window_sum_weights")
    assert [first[key].item() for key in keys] == [0.25, 1, 4]


def test_narrow_weights_are_summed_in_float64_and_both_weighted_averages_show(make_module, device):
    metrics = {"tensor_weighted_avg": {}, "weighted_avg": {}, "sum_weights": {}}
    module = make_module(configure(drop_in, metrics, {"t": {"tensor_name": "x"}}))
    out = model_out([0.5] * 257, [1] * 257, x=[7.0] * 257, device=device)
    module.update({key: tensor.bfloat16() for key, tensor in out.items()})
    assert {key: value for key, value in numbers(module.compute()).items() if "window" in key} == {
        "sum_weights-t|window_sum_weights": 257,
        "weighted_avg-t|window_weighted_avg": 0.5,
        "tensor_weighted_avg-t|window_weighted_avg": 7,
    }


def test_negative_segment_is_refused_and_leaves_no_value(make_module, device, logged):
    module = make_module(configure(drop_in, {"segmented_ne": {"num_groups": 2}, "auc": {}}))
    for keys in ([0, 0], [-1, -1], [1, 1]):
        module.update(model_out(*GOOD, grouping_keys=keys, device=device))
    values = numbers(module.compute())
    assert len(values) == 5 and all(map(math.isnan, values.values()))
    assert logged("refused batch") == logged("0 dropped and 2 refused rows") == 1


def test_validation_gives_no_perfect_score(make_module, device):
    module = make_module(configure(drop_in, {"ne": {}}, should_validate_update=True))
    module.update(model_out(*GOOD, [0, 0], device=device))
    assert list(map(math.isnan, module.compute().values())) == [True, True]


def test_window_throughput_keeps_every_gap(make_module):
    clock = Clock()
    module = make_module(drop_in.MetricsConfig(throughput_metric=drop_in.ThroughputDef()), batch_size=10, clock=clock)
    for step in range(30_000):
        clock.now = step / 128
        module.update({})
    assert module.compute()["throughput-throughput|window_throughput"].item() == 1280
