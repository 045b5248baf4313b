"""What each of TorchRec's metrics is made of.

An entry is a function from a task to its values. Its keywords are the metric's `arguments`.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from recmeter._config import check_integer, check_text
from recmeter.torchrec._config import RecMetricEnum, RecTaskInfo
from recmeter.torchrec._values import LIFETIME, UNPREFIXED, WINDOW, Value

CANDIDATES_INPUT = "session_by_num_candidates"
"""The session ids that are made from `update`'s keyword `num_candidates`."""

_PER_BATCH = {"session_ids": "per_batch"}
_BITS = 1 / math.log(2)
_FLOAT32 = torch.finfo(torch.float32)
_TOTAL_EXAMPLES = Value("total_examples", 0, scopes=UNPREFIXED, is_count=True)


class Entry(NamedTuple):
    values: Callable[..., list[Value]]
    namespace: str = ""
    """If it is not the metric's name."""
    scalar: bool = False
    """Its tensors have no dimension in any compute mode."""


def _fixed(*values: Value) -> Entry:
    return Entry(lambda task: list(values))


def _thresholded(metric: str) -> Entry:
    return Entry(
        lambda task, threshold=0.5: [Value(metric, 0, arguments={"threshold": _finite("threshold", threshold)})]
    )


def _entropy(metric: str, allow_missing: bool, **fields: Any) -> Value:
    return Value(metric, by_reason={"no weight": 1e-12} if allow_missing else {}, **fields)


def _ne_variant(metric: str) -> Entry:
    def values(task: RecTaskInfo, allow_missing_label_with_zero_weight: bool = False) -> list[Value]:
        return [_entropy(metric, allow_missing_label_with_zero_weight)]

    return Entry(values)


def _ne(
    task: RecTaskInfo,
    include_logloss: bool = False,
    allow_missing_label_with_zero_weight: bool = False,
    include_standard_error: bool = False,
) -> list[Value]:
    loss = Value("log_loss", 0, "logloss", scale=_BITS)
    return [
        _entropy("ne", allow_missing_label_with_zero_weight),
        *_only_if(include_logloss, loss),
        *_only_if(include_standard_error, Value("ne_standard_error", scopes=WINDOW)),
    ]


def _recalibrated_ne(
    task: RecTaskInfo,
    recalibration_coefficient: float = 1.0,
    include_logloss: bool = False,
    allow_missing_label_with_zero_weight: bool = False,
) -> list[Value]:
    arguments = _coefficient(recalibration_coefficient)
    ne = _entropy("recalibrated_ne", allow_missing_label_with_zero_weight, key="ne", arguments=arguments)
    return [ne, *_only_if(include_logloss, Value("recalibrated_log_loss", 0, "logloss", arguments, scale=_BITS))]


def _recalibrated_calibration(task: RecTaskInfo, recalibration_coefficient: float = 1.0) -> list[Value]:
    return [Value("recalibrated_calibration", 0, "calibration", _coefficient(recalibration_coefficient))]


def _coefficient(value: float) -> dict[str, float]:
    if (number := _finite("recalibration_coefficient", value)) < _FLOAT32.tiny:
        raise ValueError(f"recalibration_coefficient must be above 0, also as a float32, not {value}")
    return {"coefficient": number}


def _mse(task: RecTaskInfo, include_r_squared: bool = False) -> list[Value]:
    return [Value("mse", 0), Value("rmse", 0), *_only_if(include_r_squared, Value("r_squared"))]


def _segmented_ne(
    task: RecTaskInfo,
    num_groups: int = 1,
    grouping_keys: str | Sequence[str | Mapping[str, Any]] = "grouping_keys",
    include_logloss: bool = False,
    cast_keys_to_int: bool = False,
) -> list[Value]:
    outer = {"name": None, "num_groups": num_groups, "cast_keys_to_int": cast_keys_to_int}
    entries = [grouping_keys] if isinstance(grouping_keys, str) else grouping_keys
    if not entries:
        raise ValueError("grouping_keys is empty")
    metrics = [("segmented_ne", "segmented_ne", math.nan, 1.0)]
    if include_logloss:
        metrics.append(("segmented_log_loss", "logloss", 0, _BITS))
    values = []
    for index, entry in enumerate(entries):
        fields: dict[str, Any] = {**outer, **({"name": entry} if isinstance(entry, str) else entry)}
        if unknown := fields.keys() - outer.keys():
            raise ValueError(f"an entry of grouping_keys has {sorted(unknown)}; it takes {list(outer)}")
        name = check_text("the name in an entry of grouping_keys", fields["name"])
        groups = _at_most(4096, "num_groups", fields["num_groups"])
        suffix = "" if len(entries) == 1 and name == "grouping_keys" else f"@{name}"
        for metric, key, stand_in, scale in metrics:
            arguments: dict[str, Any] = {"input": name, "num_groups": groups}
            if len(entries) > 1:
                arguments["name"] = f"{metric}_by_{name if name.isascii() and name.isalpha() else index}"
            shared = {"scale": scale, "truncates_input": fields["cast_keys_to_int"]}
            values += [
                Value(metric, stand_in, f"{key}_{g}{suffix}", arguments, part=g, **shared) for g in range(groups)
            ]
    return values


def _multiclass_recall(task: RecTaskInfo, number_of_classes: int) -> list[Value]:
    return [Value("multiclass_recall", classes=_at_most(256, "number_of_classes", number_of_classes, least=2))]


def _multi_label_precision(
    task: RecTaskInfo, num_labels: int = 1, label_names: Sequence[str] | None = None
) -> list[Value]:
    labels = _at_most(24, "num_labels", num_labels)
    names = label_names or [f"label_{index}" for index in range(labels)]
    if len(names) != labels:
        raise ValueError(f"label_names has {len(names)} names, but num_labels is {labels}")
    metric = "multi_label_precision"
    return [Value(metric, 0, f"{metric}{name}", part=index, classes=labels) for index, name in enumerate(names)]


def _tensor_weighted_avg(task: RecTaskInfo, description: str | None = None) -> list[Value]:
    if not task.tensor_name:
        raise ValueError("the task needs a tensor_name")
    arguments = {"input": task.tensor_name, "weighted": bool(task.weighted)}
    return [Value("tensor_weighted_avg", key=f"weighted_avg{description or ''}", arguments=arguments)]


def _hindsight(task: RecTaskInfo, target_precision: float = 0.5) -> list[Value]:
    stand_ins = {"pr": 999 if target_precision > 0 else 0, "precision": 0, "recall": 0}
    arguments = {"target_precision": _finite("target_precision", target_precision)}
    return [Value(f"hindsight_target_{name}", empty, arguments=arguments) for name, empty in stand_ins.items()]


def _gauc(task: RecTaskInfo, session_key: str | None = None) -> list[Value]:
    arguments = {"session": session_key or CANDIDATES_INPUT, **_PER_BATCH}
    return [Value("gauc", 0.5, arguments=arguments), Value("gauc_num_samples", 0, arguments=arguments)]


def _ndcg(
    task: RecTaskInfo,
    session_key: str = "session_id",
    k: int = -1,
    exponential_gain: bool = False,
    report_ndcg_as_decreasing_curve: bool = True,
    remove_single_length_sessions: bool = False,
    scale_by_weights_tensor: bool = False,
) -> list[Value]:
    arguments = {
        "session": check_text("session_key", session_key),
        "k": k if k == -1 else check_integer("k", k, least=1, bits=31),
        "exponential_gain": bool(exponential_gain),
        "decreasing": bool(report_ndcg_as_decreasing_curve),
        "remove_single_length_sessions": bool(remove_single_length_sessions),
        "scale_by_weights": bool(scale_by_weights_tensor),
        "negative": bool(task.is_negative_task),
        "bounded": False,
        **_PER_BATCH,
    }
    return [Value("ndcg", arguments=arguments)]


def _session_level(metric: str) -> Entry:
    def values(task: RecTaskInfo) -> list[Value]:
        if (sessions := task.session_metric_def) is None or sessions.top_threshold is None:
            raise ValueError("the task needs a session_metric_def with a top_threshold")
        arguments = {
            "session": check_text("session_var_name", sessions.session_var_name),
            "k": check_integer("top_threshold", sessions.top_threshold, least=1, bits=31),
            "rank_labels": bool(sessions.run_ranking_of_labels),
            **_PER_BATCH,
        }
        return [Value(metric, arguments=arguments)]

    return Entry(values)


def _output(name: str) -> Value:
    return Value("output", 0, f"output_{name}", {"input": name, "name": f"output_{name}"}, UNPREFIXED)


def _auc(
    task: RecTaskInfo, apply_bin: bool = False, grouped_auc: bool = False, include_standard_error: bool = False
) -> list[Value]:
    if apply_bin and include_standard_error:
        raise ValueError("include_standard_error cannot be honoured with apply_bin")
    auc = Value("binarized_auc" if apply_bin else "auc", 0.5, "auc", scopes=WINDOW)
    return [
        auc,
        *_only_if(grouped_auc, Value("grouped_auc", 0.5, scopes=WINDOW)),
        *_only_if(include_standard_error, Value("auc_standard_error", scopes=WINDOW)),
    ]


def _auprc(
    task: RecTaskInfo,
    grouped_auprc: bool = False,
    num_bins: int = 1000,
    min_prediction: float = 0.0,
    max_prediction: float = 1.0,
) -> list[Value]:
    if not -math.inf < min_prediction < max_prediction < math.inf:
        raise ValueError(
            f"min_prediction ({min_prediction}) must be below max_prediction ({max_prediction}), and both finite"
        )
    bounds = {"min_prediction": float(min_prediction), "max_prediction": float(max_prediction)}
    arguments = {"num_bins": _at_most(65_536, "num_bins", num_bins), **bounds}
    # A task of kind score has no `ctr`, but the average precision of a single bin is the same number.
    base_rate = Value("auprc", arguments={"num_bins": 1, **bounds, "name": "auprc_base_rate"})
    out_of_range = {"score out of range": math.nan}
    return [
        Value("auprc", 0, arguments=arguments, scopes=WINDOW),
        Value("auprc", 0.5, arguments=arguments, scopes=LIFETIME, by_reason=out_of_range, base_rate=base_rate),
        *_only_if(grouped_auprc, Value("grouped_auprc", 0.5, scopes=WINDOW)),
    ]


def _rauc(task: RecTaskInfo, grouped_rauc: bool = False) -> list[Value]:
    return [Value("rauc", scopes=WINDOW), *_only_if(grouped_rauc, Value("grouped_rauc", scopes=WINDOW))]


def _only_if(wanted: bool, value: Value) -> list[Value]:
    return [value] if wanted else []


def _finite(what: str, value: float) -> float:
    """The daemon's own bound. It would refuse the whole run, and only once training has begun."""
    if not abs(number := float(value)) <= _FLOAT32.max / 2:
        raise ValueError(f"{what} must be a finite number, well within the range of float32, not {value}")
    return number


def _at_most(most: int, what: str, value: int, least: int = 1) -> int:
    if (number := check_integer(what, value, least)) > most:
        raise ValueError(f"{what} is {number}, and recmeter takes at most {most}")
    return number


TABLE = {
    RecMetricEnum.ACCURACY: _thresholded("accuracy"),
    RecMetricEnum.AUC: Entry(_auc),
    RecMetricEnum.AUPRC: Entry(_auprc),
    RecMetricEnum.AVERAGE: _fixed(Value("label_average", 0), Value("prediction_average", 0)),
    RecMetricEnum.CALI_FREE_NE: _ne_variant("cali_free_ne"),
    RecMetricEnum.CALIBRATION: _fixed(Value("calibration", 0)),
    RecMetricEnum.CTR: _fixed(Value("ctr", 0)),
    RecMetricEnum.GAUC: Entry(_gauc),
    RecMetricEnum.HINDSIGHT_TARGET_PR: Entry(_hindsight, scalar=True),
    RecMetricEnum.MAE: _fixed(Value("mae", 0)),
    RecMetricEnum.MSE: Entry(_mse),
    RecMetricEnum.MULTI_LABEL_PRECISION: Entry(_multi_label_precision),
    RecMetricEnum.MULTICLASS_RECALL: Entry(_multiclass_recall),
    RecMetricEnum.NDCG: Entry(_ndcg),
    RecMetricEnum.NE: Entry(_ne),
    RecMetricEnum.NE_POSITIVE: _ne_variant("ne_positive"),
    RecMetricEnum.NMSE: _fixed(Value("nmse", 0), Value("nrmse", 0)),
    RecMetricEnum.NUM_MISSING_LABELS: _fixed(Value("num_missing_labels", 0)),
    RecMetricEnum.NUM_POSITIVE_SAMPLES: _fixed(Value("num_positive_samples", 0)),
    RecMetricEnum.OUTPUT: _fixed(_output("latest_imp"), _output("total_latest_imp")),
    RecMetricEnum.PRECISION: _thresholded("precision"),
    RecMetricEnum.PRECISION_SESSION_LEVEL: _session_level("precision_session_level"),
    RecMetricEnum.RAUC: Entry(_rauc),
    RecMetricEnum.RECALIBRATED_CALIBRATION: Entry(_recalibrated_calibration),
    RecMetricEnum.RECALIBRATED_NE: Entry(_recalibrated_ne),
    RecMetricEnum.RECALL: _thresholded("recall"),
    RecMetricEnum.RECALL_SESSION_LEVEL: _session_level("recall_session_level"),
    RecMetricEnum.SCALAR: _fixed(Value("scalar", 0, scopes=LIFETIME), Value("scalar", scopes=WINDOW)),
    RecMetricEnum.SEGMENTED_NE: Entry(_segmented_ne, scalar=True),
    RecMetricEnum.SERVING_CALIBRATION: _fixed(Value("calibration", 0), _TOTAL_EXAMPLES),
    RecMetricEnum.SERVING_NE: _fixed(Value("ne"), _TOTAL_EXAMPLES),
    RecMetricEnum.SUM_WEIGHTS: _fixed(Value("sum_weights", 0)),
    RecMetricEnum.TENSOR_WEIGHTED_AVG: Entry(_tensor_weighted_avg, "weighted_avg"),
    RecMetricEnum.UNWEIGHTED_NE: _ne_variant("unweighted_ne"),
    RecMetricEnum.WEIGHTED_AVG: _fixed(Value("prediction_average", key="weighted_avg")),
    RecMetricEnum.WEIGHTED_SUM_PREDICTIONS: _fixed(Value("weighted_sum_predictions", 0)),
    RecMetricEnum.XAUC: _fixed(Value("xauc", 0)),
}
