"""recmeter's metrics as `torchmetrics.Metric` objects.

Like torchmetrics' own exact metrics, they hold their rows until `reset`, and `compute` gathers those of all ranks.
"""

from collections.abc import Mapping
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from recmeter._config import Kind, check_text
from recmeter._errors import require_extra, warn
from recmeter._evaluate import evaluate
from recmeter._selections import inputs_of, parse

require_extra("torchmetrics", "torchmetrics")

import torchmetrics  # noqa: E402

__all__ = ["AUROC", "GroupedAUROC", "NormalizedEntropy", "Selection"]

_OPTIONS = ("classes", "device", "on_invalid", "positive_label")


class Selection(torchmetrics.Metric):
    """Any selection, such as "auprc" or `recmeter.metric("precision", threshold=0.75)`.

    `compute` gives the value of that name or, if the selection has none, a dict of its values. `classes`, `device`,
    `on_invalid` and `positive_label` are as for `recmeter.Run`, and other keywords as for `torchmetrics.Metric`.
    """

    is_differentiable = False
    full_state_update = False

    def __init__(self, selection: str, *, kind: Kind = "probability", **keywords: Any) -> None:
        options = {name: keywords.pop(name) for name in _OPTIONS if name in keywords}
        super().__init__(**keywords)
        metric, arguments = parse(check_text("selection", selection))
        self._value_name = arguments.get("name", metric)
        self._options = {"metrics": [selection], "kind": kind, **options}
        self._inputs = {info.name: f"input_{info.name}" for info in inputs_of([selection])}
        self._columns = ("predictions", "labels", "weights", "grouping_keys", *self._inputs.values())
        for column in self._columns:
            self.add_state(column, [], dist_reduce_fx="cat")

    def update(
        self,
        preds: Tensor,
        target: Tensor,
        weights: Tensor | None = None,
        grouping_keys: Tensor | None = None,
        inputs: Mapping[str, Tensor] | None = None,
    ) -> None:
        """Each tensor has a value for each of `target`'s, in any shape. A multiclass `preds` has one per class."""
        if missing := self._inputs.keys() - (inputs or {}).keys():
            raise ValueError(f"inputs lacks {sorted(missing)}, which {self._value_name} needs")
        given = {"predictions": preds, "labels": target, "weights": weights, "grouping_keys": grouping_keys}
        given |= {column: (inputs or {})[name] for name, column in self._inputs.items()}
        if weights is None:
            given["weights"] = torch.ones_like(target, dtype=torch.float32)
        rows, copies = target.numel(), {}
        for column, tensor in given.items():
            if tensor is None:
                continue
            has_classes = column == "predictions" and self._options["kind"] == "multiclass"
            if (tensor.shape[:-1].numel() if has_classes else tensor.numel()) != rows:
                raise ValueError(f"{column} has shape {list(tensor.shape)}, but there are {rows} labels")
            # Every backend can gather these dtypes.
            widest = torch.float32 if tensor.is_floating_point() or column in self._columns[:3] else torch.int64
            copy = tensor.detach().to(torch.promote_types(tensor.dtype, widest), copy=True)
            copies[column] = copy.reshape(rows, tensor.shape[-1]) if has_classes else copy.reshape(rows)
        for column, copy in copies.items():
            getattr(self, column).append(copy)

    def sync(self, *arguments: Any, **keywords: Any) -> None:
        """Gives a rank without rows empty columns like the others', since it would skip the collectives otherwise."""
        if keywords.get("should_sync", True) and not self._is_synced and dist.is_available() and dist.is_initialized():
            group = keywords.get("process_group") or self.process_group
            own = {name: (part[0].shape[1:], part[0].dtype) for name in self._columns if (part := getattr(self, name))}
            forms: list[Any] = [None] * dist.get_world_size(group)
            dist.all_gather_object(forms, own, group)
            for name, (shape, dtype) in {name: form for each in forms for name, form in each.items()}.items():
                if name not in own:
                    getattr(self, name).append(torch.empty((0, *shape), dtype=dtype, device=self.device))
        super().sync(*arguments, **keywords)

    def compute(self) -> Tensor | dict[str, Tensor]:
        columns = {name: _joined(getattr(self, name)) for name in self._columns}
        if columns["labels"] is None:
            return torch.tensor(torch.nan, device=self.device)
        values = evaluate(
            *(columns[name] for name in self._columns[:3]),
            grouping_keys=columns["grouping_keys"],
            inputs={name: columns[column] for name, column in self._inputs.items()},
            **self._options,
        )
        tensors = {name: torch.tensor(float(value), device=self.device) for name, value in values.items()}
        if self._to_sync and (reason := values.undefined.get(self._value_name)):  # Not for `forward`'s one batch.
            warn(f"{self._value_name} is undefined: {reason}")
        return tensors.get(self._value_name, tensors)


class AUROC(Selection):
    """The area under the ROC curve, of probabilities, logits or any other scores."""

    higher_is_better = True

    def __init__(self, *, kind: Kind = "score", **keywords: Any) -> None:
        super().__init__("auc", kind=kind, **keywords)


class GroupedAUROC(Selection):
    """The mean AUC of the groups that have both classes. `update` needs `grouping_keys`."""

    higher_is_better = True

    def __init__(self, *, kind: Kind = "score", **keywords: Any) -> None:
        super().__init__("grouped_auc_valid", kind=kind, **keywords)


class NormalizedEntropy(Selection):
    """Log loss over that of always predicting the mean label. For logits, pass `kind="logit"`."""

    higher_is_better = False

    def __init__(self, *, kind: Kind = "probability", **keywords: Any) -> None:
        super().__init__("ne", kind=kind, **keywords)


def _joined(state: Tensor | list[Tensor]) -> Tensor | None:
    """A synced state is one tensor."""
    return state if isinstance(state, Tensor) else torch.cat(state) if state else None
