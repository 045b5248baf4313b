"""Finds each task's tensors in a model's output. It looks at shapes only, so it never waits for a GPU."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from recmeter.torchrec._config import RecTaskInfo


def parse_task_model_outputs(
    tasks: Sequence[RecTaskInfo], model_out: Mapping[str, Any], required_inputs_list: Sequence[str] | None = None
) -> tuple[dict[str, Tensor], dict[str, Tensor], dict[str, Tensor], dict[str, Tensor]]:
    """Returns labels, predictions and weights by task, and the named inputs, without their dimensions of size 1.

    A task whose tensors are empty is left out. One without a `prediction_name` has labels only.
    """
    labels: dict[str, Tensor] = {}
    predictions: dict[str, Tensor] = {}
    weights: dict[str, Tensor] = {}
    for task in tasks:
        label, prediction, weight = map(model_out.get, (task.label_name, task.prediction_name, task.weight_name))
        if isinstance(label, Tensor) and isinstance(prediction, Tensor) and isinstance(weight, Tensor):
            shape = label.shape  # The usual case comes first: each look at a tensor costs the step a microsecond.
            if len(shape) == 1 and shape[0] and shape == prediction.shape == weight.shape and task.prediction_name:
                labels[task.name], predictions[task.name], weights[task.name] = label, prediction, weight
                continue
        label = _find(model_out, task.label_name, task)
        if not task.prediction_name:
            if task.weight_name:
                raise ValueError(f"task {task.name!r} has a weight_name but no prediction_name")
            if label.numel():
                labels[task.name] = label
            continue
        prediction, weight = _find(model_out, task.prediction_name, task), _find(model_out, task.weight_name, task)
        if not (label.numel() or prediction.numel() or weight.numel()):
            continue
        if not _shapes_agree(label, prediction, weight):
            raise ValueError(
                f"task {task.name!r} has labels of shape {list(label.shape)}, predictions of {list(prediction.shape)} "
                f"and weights of {list(weight.shape)}; give one of each per row, or a prediction per class"
            )
        if label.ndim == 0:
            label, prediction, weight = label[None], prediction[None], weight[None]
        labels[task.name], predictions[task.name], weights[task.name] = label, prediction, weight
    return labels, predictions, weights, {name: _find(model_out, name, None) for name in required_inputs_list or ()}


def _find(model_out: Mapping[str, Any], name: str, task: RecTaskInfo | None) -> Tensor:
    if name not in model_out:
        user = "a metric" if task is None else f"task {task.name!r}"
        raise ValueError(f"the model's output lacks {name!r}, which {user} needs; it has {list(model_out)}")
    value = model_out[name]
    if task is None and isinstance(value, list) and all(isinstance(item, str) for item in value):
        ids = [index for index, (_, session) in enumerate(itertools.groupby(value), 1) for _ in session]
        value = torch.tensor(ids, dtype=torch.int64, device="cpu")
    if not isinstance(value, Tensor):
        raise TypeError(f"{name!r} in the model's output must be a tensor, not a {type(value).__name__}")
    return value.squeeze() if 1 in value.shape else value


def _shapes_agree(label: Tensor, prediction: Tensor, weight: Tensor) -> bool:
    if label.ndim != prediction.ndim:
        return prediction.ndim > 0 and label.numel() == weight.numel() == prediction.shape[:-1].numel()
    vectors = label.ndim == 2 and weight.ndim == 1 and len(label) == len(prediction) == len(weight)
    return vectors or label.numel() == prediction.numel() == weight.numel()
