"""Times other libraries on the work that engine_bench times, with rows drawn in the same way."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor

from bench.programs import summarise
from support.torchrec import import_torchrec

# Without drift. A row at the quantile q is positive with the chance 0.1 + q/2, and those above it with 0.35 + q/4.
AUC = 1 / 2 + (1 / 24) / (0.35 * 0.65)
_AUPRC = (0.035 + 0.2 / 2 + 0.125 / 3) / 0.35


def draw(shape: tuple[int, ...], device: torch.device, scores: str = "float32") -> Tensor:
    """Fresh predictions, labels and weights."""
    quantile = torch.rand(shape, device=device)
    logits = torch.logit(quantile) - 1
    if scores == "drifting":
        logits = logits / 8 + 6 * torch.linspace(0, 9, shape[-1], device=device).sin()
    predictions = logits.sigmoid().bfloat16().float() if scores == "bfloat16" else logits.sigmoid()
    labels = (torch.rand_like(quantile) < 0.1 + 0.5 * quantile).float()
    return torch.stack([predictions, labels, 0.1 + 2.9 * torch.rand_like(quantile)])


def check_area(area: float, truth: float, rows: int) -> None:
    if not abs(area - truth) <= 4.5 / math.sqrt(rows):  # At least five standard errors.
        raise RuntimeError(f"a peer gives {area} for {truth}, so it did not do the work")


def synchronize(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize()


def time_batches(
    update: Callable[[tuple[Tensor, ...]], None],
    area_on_host: Callable[[], float],
    truth: float,
    device: torch.device,
    shape: tuple[int, int],
    window_rows: int,
    repeats: int,
    on_device: bool = False,
) -> dict[str, float]:
    """From a batch in pinned memory, or on the device, to values on the host, with a full window, in microseconds."""
    for _ in range(math.ceil(window_rows / shape[1])):
        update(draw(shape, device).unbind())
    pinned = torch.empty((3, *shape), pin_memory=device.type == "cuda")
    warmup = 5
    timings = []
    for _ in range(warmup + repeats):
        pinned.copy_(draw(shape, device))  # A copy to the host, so the device is idle after it.
        batch = pinned.to(device, copy=True).unbind() if on_device else None  # This copy waits too.
        start = time.perf_counter()
        update(pinned.to(device, non_blocking=True, copy=True).unbind() if batch is None else batch)
        area = area_on_host()
        timings.append((time.perf_counter() - start) * 1e6)
        check_area(area, truth, window_rows)
    torch.cuda.empty_cache()
    return summarise(timings[warmup:])


def time_torchrec(
    device_name: str,
    tasks: int,
    window_rows: int,
    batch_rows: int,
    repeats: int,
    *,
    auprc: bool = False,
    on_device: bool = False,
) -> dict[str, float]:
    """AUC and NE, or AUPRC alone. Several tasks are fused."""
    import_torchrec()
    from torchrec.metrics.auc import AUCMetric
    from torchrec.metrics.auprc import AUPRCMetric
    from torchrec.metrics.metrics_config import RecComputeMode, RecTaskInfo
    from torchrec.metrics.ne import NEMetric

    device = torch.device(device_name)
    infos = [RecTaskInfo(name=f"task{index}") for index in range(tasks)]
    mode = RecComputeMode.FUSED_TASKS_COMPUTATION if tasks > 1 else RecComputeMode.UNFUSED_TASKS_COMPUTATION
    metrics = [
        metric(world_size=1, my_rank=0, batch_size=batch_rows, tasks=infos, compute_mode=mode, window_size=window_rows)
        for metric in ([AUPRCMetric] if auprc else [AUCMetric, NEMetric])
    ]
    for metric in metrics:
        metric.to(device)

    def update(batch: tuple[Tensor, ...]) -> None:
        predictions, labels, weights = (
            {info.name: row for info, row in zip(infos, column, strict=True)} for column in batch
        )
        for metric in metrics:
            metric.update(predictions=predictions, labels=labels, weights=weights)

    def compute() -> float:
        values: dict[str, Any] = {key: value for metric in metrics for key, value in metric.compute().items()}
        on_host = torch.cat([value.reshape(1).double() for value in values.values()]).tolist()
        return float(on_host[list(values).index("auprc-task0|window_auprc" if auprc else "auc-task0|window_auc")])

    truth = _AUPRC if auprc else AUC
    return time_batches(update, compute, truth, device, (tasks, batch_rows), window_rows, repeats, on_device)


def time_torchmetrics(device_name: str, window_rows: int, batch_rows: int, repeats: int) -> dict[str, float]:
    """It has no window, no weights and no NE, so this is its AUC of a ring of rows that the caller keeps."""
    from torchmetrics.functional.classification import binary_auroc

    device = torch.device(device_name)
    predictions = torch.zeros(window_rows, device=device)
    labels = torch.zeros(window_rows, dtype=torch.int64, device=device)
    places = torch.arange(batch_rows, device=device)

    def update(batch: tuple[Tensor, ...]) -> None:
        predictions[places] = batch[0][0]
        labels[places] = batch[1][0].long()
        places.add_(batch_rows).remainder_(window_rows)

    def compute() -> float:
        return float(binary_auroc(predictions, labels, validate_args=False))

    return time_batches(update, compute, AUC, device, (1, batch_rows), window_rows, repeats)


def time_sklearn(rows: int, scores: str) -> float:
    """One call of its weighted AUC, in microseconds."""
    predictions, labels, weights = draw((rows,), torch.device("cpu"), scores).numpy()
    labels = labels.astype(np.int8)
    start = time.perf_counter()
    auc = roc_auc_score(labels, predictions, sample_weight=weights)
    microseconds = (time.perf_counter() - start) * 1e6
    if scores != "drifting":
        check_area(auc, AUC, rows)
    return microseconds
