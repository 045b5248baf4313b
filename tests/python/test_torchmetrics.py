"""The `Metric` objects equal scikit-learn in collections, in copies and over uneven ranks."""

import copy
import pickle

import numpy as np
import pytest
import torch
import torch.distributed as dist
import torch.multiprocessing
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score
from torchmetrics import MetricCollection
from torchmetrics.retrieval import RetrievalMRR
from trainer_support import P, Y, assert_known_values, random_rows

import recmeter
from recmeter.torchmetrics import AUROC, GroupedAUROC, NormalizedEntropy, Selection


def collection():
    return MetricCollection(
        {"auc": AUROC(), "ne": NormalizedEntropy(), "gauc": GroupedAUROC(), "auprc": Selection("auprc")}
    )


def rows(count):
    p, y, w = random_rows(3, count)
    return [torch.from_numpy(column) for column in (p, y.astype(np.int64), w, np.arange(count) % 3)]


def assert_equals_sklearn(values, count):
    p, y, w, keys = (column.double().numpy() for column in rows(count))
    base = log_loss(y, np.full_like(p, np.average(y, weights=w)), sample_weight=w)
    groups = [roc_auc_score(y[keys == key], p[keys == key], sample_weight=w[keys == key]) for key in range(3)]
    expected = {
        "auc": roc_auc_score(y, p, sample_weight=w),
        "ne": log_loss(y, p, sample_weight=w) / base,
        "gauc": np.mean(groups),
        "auprc": average_precision_score(y, p, sample_weight=w),
    }
    assert {name: float(value) for name, value in values.items()} == pytest.approx(expected, rel=2**-23)


def test_a_collection_its_copy_and_its_pickle(device):
    metrics = collection().to(device)
    for part in zip(*(column.to(device).split(100) for column in rows(300)), strict=True):
        metrics.update(*part)
        part[0].zero_()  # As a CUDA graph's next replay would.
    for each in (metrics, copy.deepcopy(metrics), pickle.loads(pickle.dumps(metrics))):
        assert_equals_sklearn(each.compute(), 300)
    assert metrics["auc"].compute().device.type == device


@pytest.mark.parametrize("name", ["weights", "sample_weight", "weight"])
def test_a_collection_passes_weights_on_by_any_usual_name(name):
    metrics, weights = MetricCollection([AUROC()]), torch.tensor([1, 2, 1, 1])
    metrics.update(torch.tensor([0.9, 0.6, 0.4, 0.1]), torch.tensor([1, 0, 1, 0]), **{name: weights})
    assert metrics.compute()["AUROC"] == pytest.approx(2 / 3)


def test_forward_gives_the_batch_and_keeps_it():
    metric, p, y = AUROC(), torch.from_numpy(P), torch.from_numpy(Y)
    assert (metric(p, y), metric(p, 1 - y), metric.compute()) == (0.75, 0.25, 0.5)
    metric.reset()
    with pytest.raises(ValueError, match=r"the labels have \[3\]"):
        metric.update(p, y[:3])
    assert metric.compute().isnan()


def test_a_compute_group_gives_fresh_values_without_a_reset():
    metrics = collection().clone(prefix="valid/")
    for part in zip(*(column.split(100) for column in rows(300)), strict=True):
        metrics.update(*(column[:, None] for column in part))
        values = metrics.compute()
    assert len(metrics.compute_groups) == 1
    assert_equals_sklearn({name.removeprefix("valid/"): value for name, value in values.items()}, 300)


def test_ordinary_mistakes_are_named(logged):
    p, y = torch.from_numpy(P), torch.from_numpy(Y)
    with pytest.raises(ValueError, match="they look swapped"):
        AUROC(task="binary").update(y, p)
    assert AUROC(kind="score")(y, p) == 0.625
    with pytest.raises(ValueError, match="needs grouping_keys"):
        GroupedAUROC().update(p, y)
    with pytest.raises(ValueError, match=r"shape \[2, 3\], but the labels have \[3, 2\]"):
        AUROC().update(torch.rand(2, 3), torch.ones(3, 2))
    with pytest.raises(TypeError, match="labels has a mask"):
        AUROC().update(p, np.ma.masked_equal(Y, 0))
    assert AUROC()(2**25 + torch.arange(4), torch.tensor([0, 0, 1, 1])) == 1
    entropy = NormalizedEntropy(sync_on_compute=False)
    entropy.update(p.logit(), y)
    assert entropy.compute().isnan()
    assert logged("ne is undefined") == 1
    assert NormalizedEntropy(kind="logit")(p.logit(), y) == pytest.approx(0.8038413)


def test_a_selection_with_inputs_or_classes():
    ndcg = Selection(recmeter.metric("ndcg", session="query"))
    ndcg.update(torch.from_numpy(P), torch.from_numpy(Y), inputs={"query": torch.tensor([1, 1, 2, 2])})
    assert ndcg.compute() == 1
    recall = Selection("multiclass_recall", kind="multiclass", classes=3)
    recall.update(torch.eye(4, 3), torch.tensor([0, 1, 1, 2]))
    assert recall.compute()["multiclass_recall_0"] == pytest.approx((2 + 1 / 3) / 4)  # The last row is a tie.


def test_queries_come_by_torchmetrics_keyword_too():
    metrics = MetricCollection({"ours": Selection("mrr", kind="retrieval"), "theirs": RetrievalMRR(), "auc": AUROC()})
    metrics.update(torch.from_numpy(P), torch.tensor([1, 0, 0, 1]), indexes=torch.tensor([7, 8, 7, 8]))
    assert metrics.compute() == {"ours": 0.75, "theirs": 0.75, "auc": 0.5}


def rank_main(rank, store):
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=3)
    metrics, without_keys = collection(), AUROC()
    if rank < 2:
        p, *others = (column.split([230, 70])[rank] for column in rows(300))
        metrics.update(p.double() if rank else p, *others)
    assert_equals_sklearn(metrics.compute(), 300)
    for labels, expected in [(Y, 0.75), (1 - Y, 0.5)]:
        if rank == 1:
            without_keys.update(P, labels)
        assert without_keys.compute() == expected
    dist.destroy_process_group()


def test_ranks_with_many_rows_few_and_none(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.start_processes(rank_main, (tmp_path / "store",), nprocs=3, start_method="fork")


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["nccl", None])
def test_nccl_gathers_rows_wherever_they_are(tmp_path, monkeypatch, backend):
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    dist.init_process_group(backend, f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        for own, given in [("cpu", "cpu"), ("cpu", "cuda"), ("cuda", "cuda")]:
            metric = AUROC().to(own)
            metric.update(torch.tensor(P, device=given), torch.tensor(Y, device=given))
            assert ((value := metric.compute()).item(), value.device.type) == (0.75, own)
    finally:
        dist.destroy_process_group()


def test_a_module_that_holds_a_run_is_copied_and_pickled(daemon, run_name):
    module = torch.nn.Linear(1, 1)
    with recmeter.Run(run_name, server=daemon.address, credentials=recmeter.Credentials(token="secret")) as module.run:
        assert copy.deepcopy(module).run is module.run
        pickled = pickle.dumps(module)
    assert b"secret" not in pickled
    with pickle.loads(pickle.dumps(pickle.loads(pickled))).run as run:
        run.update(P, Y)
        assert_known_values(run.compute())
