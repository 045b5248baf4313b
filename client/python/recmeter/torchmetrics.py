"""recmeter's metrics as `torchmetrics.Metric` objects.

Like torchmetrics' own exact metrics, they hold their rows until `reset`, and `compute` gathers those of all ranks.
"""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from recmeter._config import Kind, check_choice, check_text
from recmeter._errors import require_extra, warn
from recmeter._evaluate import evaluate
from recmeter._queries import Placed, place
from recmeter._selections import inputs_of, needs_keys, parse, session_of
from recmeter._swaps import refuse_misread_queries, refuse_swapped_values

require_extra("torchmetrics", "torchmetrics")

import torchmetrics  # noqa: E402

__all__ = ["AUROC", "GroupedAUROC", "NormalizedEntropy", "Selection"]

_OPTIONS = ("classes", "device", "on_invalid", "positive_label")


class Selection(torchmetrics.Metric):
    """Any selection, such as "auprc" or `recmeter.metric("precision", threshold=0.75)`.

    `compute` gives the value of that name or, if the selection has none, a dict of its values. `classes`, `device`,
    `on_invalid` and `positive_label` are as for `recmeter.Run`, but `device` defaults to "cpu". Other keywords are as
    for `torchmetrics.Metric`, but `compute_with_cache` defaults to False.
    """

    is_differentiable = False
    full_state_update = False
    _default_kind: Kind = "probability"

    def __init__(self, selection: str, *, kind: Kind | None = None, task: str = "binary", **keywords: Any) -> None:
        if task != "binary":
            raise ValueError(f'task can only be "binary", not {task!r}; for classes, give Selection a kind and classes')
        check_choice("kind", kind or self._default_kind, Kind)
        options = {name: keywords.pop(name) for name in _OPTIONS if name in keywords}
        # The cache goes stale in the compute groups of torchmetrics 1.0, and keeps a rank that has had no new rows out
        # of the collectives.
        super().__init__(**{"compute_with_cache": False} | keywords)
        metric, arguments = parse(check_text("selection", selection))
        self._value_name = arguments.get("name", metric)
        self._options = {"metrics": [selection], "kind": kind or self._default_kind, "device": "cpu", **options}
        self._needs_keys = needs_keys(selection)
        self._may_be_swapped = kind in (None, "probability", "logit", "retrieval")
        uses = inputs_of([selection])
        if kind in ("retrieval", "rank"):
            uses = inputs_of([], sessions=[session_of([selection])] if kind == "retrieval" else [])
            if "name" not in arguments and arguments.get("k", "-1") != "-1":
                self._value_name += f"@{arguments['k']}"
        self._inputs = {use.name: f"input_{use.name}" for use in uses}
        self._sessions = [use.name for use in uses if use.session]
        self._columns = ("predictions", "labels", "weights", "grouping_keys", *self._inputs.values())
        for column in self._columns:
            self.add_state(column, [], dist_reduce_fx="cat")

    def update(
        self,
        preds: Tensor,
        target: Tensor | None = None,
        weights: Tensor | None = None,
        grouping_keys: Tensor | None = None,
        inputs: Mapping[str, Tensor] | None = None,
        indexes: Tensor | None = None,
        sample_weight: Tensor | None = None,
        weight: Tensor | None = None,
    ) -> None:
        """Each tensor has `target`'s shape, or is flat. A multiclass `preds` has a last dimension of classes.

        Of a retrieval task's [queries, candidates], only the relevant candidates are held. Ranks need no `target`.
        `indexes` is torchmetrics' name for the input that has each row's query or session. `sample_weight` and `weight`
        are other names for `weights`, which a MetricCollection would drop in silence if they were unknown.
        """
        named = [each for each in (weights, sample_weight, weight) if each is not None]
        if len(named) > 1:
            raise TypeError("give only one of weights, sample_weight and weight")
        weights = named[0] if named else None
        inputs = {**({} if indexes is None else dict.fromkeys(self._sessions, indexes)), **(inputs or {})}
        if self._options["kind"] == "retrieval" and not self._inputs.keys() & inputs.keys():
            placed = place(preds, target, weights, "", *self._inputs)
            if self._may_be_swapped and len(placed.counts):
                refuse_misread_queries(preds, target, *self._inputs)
                self._may_be_swapped = False
            for column, part in zip(self._columns, placed, strict=False):
                getattr(self, column).append(torch.as_tensor(part, dtype=torch.float64, device=self.device))
            return
        if target is None:
            if self._options["kind"] != "rank":
                raise TypeError(f"{self._value_name} needs a target")
            target = torch.ones_like(torch.as_tensor(preds))
        if missing := self._inputs.keys() - inputs.keys():
            raise ValueError(f"inputs lacks {sorted(missing)}, which {self._value_name} needs")
        if self._needs_keys and grouping_keys is None:
            raise ValueError(f"{self._value_name} needs grouping_keys")
        given = {"predictions": preds, "labels": target, "weights": weights, "grouping_keys": grouping_keys}
        target = torch.as_tensor(target)
        given |= {column: inputs[name] for name, column in self._inputs.items()}
        if weights is None:
            given["weights"] = torch.ones_like(target, dtype=torch.float32)
        rows, copies = target.numel(), {}
        for column, values in given.items():
            if values is None:
                continue
            if isinstance(values, torch.masked.MaskedTensor | np.ma.MaskedArray):
                raise TypeError(f"{column} has a mask, which a Metric cannot hold; give those rows a weight of 0")
            tensor = torch.as_tensor(values)
            has_classes = column == "predictions" and self._options["kind"] == "multiclass"
            if not _lines_up(tensor.shape[:-1] if has_classes else tensor.shape, target.shape):
                raise ValueError(f"{column} has shape {list(tensor.shape)}, but the labels have {list(target.shape)}")
            # Every backend can gather these dtypes.
            widest = torch.float32 if tensor.is_floating_point() or column in ("labels", "weights") else torch.int64
            copy = tensor.detach().to(torch.promote_types(tensor.dtype, widest), copy=True)
            copies[column] = copy.reshape(rows, tensor.shape[-1]) if has_classes else copy.reshape(rows)
        if self._may_be_swapped and rows:  # Only once, since it waits for a GPU.
            if self._options["kind"] == "retrieval":
                refuse_misread_queries(copies["predictions"], copies["labels"], None)
            else:
                refuse_swapped_values(copies["predictions"], copies["labels"])
            self._may_be_swapped = False
        for column, copy in copies.items():
            getattr(self, column).append(copy)

    def _sync_dist(self, dist_sync_fn: Any = None, process_group: Any = None) -> None:
        """Gives all ranks, even those without rows, the same columns, dtypes and kind of device for the collectives."""
        if dist.is_available() and dist.is_initialized():
            group = process_group or self.process_group
            own = {name: rows for name in self._columns if (rows := _joined(getattr(self, name))) is not None}
            device = self.device
            if device.type == "cpu" and dist.get_backend_config(group) == "cuda:nccl":  # Also the default backend.
                device = next((rows.device for rows in own.values() if rows.is_cuda), torch.device("cuda"))
            empty = torch.empty(0, device=device)
            forms: list[Any] = [None] * dist.get_world_size(group)
            # Objects go through the current GPU, which may be another rank's.
            with torch.cuda.device(empty.device if empty.is_cuda else -1):
                dist.all_gather_object(forms, {name: (rows.shape[1:], rows.dtype) for name, rows in own.items()}, group)
            for name in self._columns:
                parts = []
                if found := [each[name] for each in forms if name in each]:
                    shapes, dtypes = zip(*found, strict=True)
                    rows = own.get(name, empty.reshape(0, *shapes[0]))
                    parts = [rows.to(empty.device, functools.reduce(torch.promote_types, dtypes))]
                setattr(self, name, parts)
        super()._sync_dist(dist_sync_fn, process_group)

    def compute(self) -> Tensor | dict[str, Tensor]:
        columns = {name: _joined(getattr(self, name)) for name in self._columns}
        if columns["labels"] is None:
            return torch.tensor(torch.nan, device=self.device)
        rows: list[Any] = [columns[name] for name in self._columns[:3]]
        inputs = {name: columns[column] for name, column in self._inputs.items() if columns[column] is not None}
        if self._options["kind"] == "retrieval" and not inputs:
            items, counts, weights = (np.empty((0, 3)) if each is None else each.cpu().numpy() for each in rows)
            rows = [Placed(items, counts.astype(np.int64), weights)]
        values = evaluate(*rows, grouping_keys=columns["grouping_keys"], inputs=inputs, **self._options)
        tensors = {
            name: torch.tensor(float(value), dtype=torch.float32, device=self.device) for name, value in values.items()
        }
        if self._should_unsync and (reason := values.undefined.get(self._value_name)):  # Not for `forward`'s batch.
            warn(f"{self._value_name} is undefined: {reason}")
        return tensors.get(self._value_name, tensors)


class AUROC(Selection):
    """The area under the ROC curve, of probabilities, logits or any other scores."""

    higher_is_better = True
    _default_kind = "score"

    def __init__(self, **keywords: Any) -> None:
        super().__init__("auc", **keywords)


class GroupedAUROC(Selection):
    """The mean AUC of the groups that have both classes. `update` needs `grouping_keys`."""

    higher_is_better = True
    _default_kind = "score"

    def __init__(self, **keywords: Any) -> None:
        super().__init__("grouped_auc_valid", **keywords)


class NormalizedEntropy(Selection):
    """Log loss over that of always predicting the mean label. For logits, pass `kind="logit"`."""

    higher_is_better = False

    def __init__(self, **keywords: Any) -> None:
        super().__init__("ne", **keywords)


def _joined(state: Tensor | list[Tensor]) -> Tensor | None:
    """A synced state is one tensor, which may be empty if no rank has the column."""
    parts = [part for part in ([state] if isinstance(state, Tensor) else state) if len(part)]
    return torch.cat(parts) if len(parts) > 1 else next(iter(parts), None)


def _lines_up(one: torch.Size, other: torch.Size) -> bool:
    first, second = ([size for size in shape if size != 1] for shape in (one, other))
    return one.numel() == other.numel() and (first == second or min(len(first), len(second)) < 2)
