"""The `*MetricComputation` classes. test_torchrec_peer.py compares each with TorchRec's."""

import copy
import os
import pickle
import sys

import pytest
import torch
import torch.distributed as dist
from recmeter.torchrec.ne import NEMetricComputation
from torchrec_support import drop_in
from trainer_support import P, Y, children

ROWS = {"predictions": torch.from_numpy(P)[None], "labels": torch.from_numpy(Y)[None], "weights": torch.ones(1, 4)}
FLIPPED = ROWS | {"labels": 1 - ROWS["labels"]}


def values(metric):
    return {f"{each.metric_prefix}{each.name}": each.value.tolist() for each in metric.compute()}


def test_objects_and_their_copies_keep_their_own_rows_and_end_when_dropped(device, logged):
    before = set(children(os.getpid(), ""))
    metric = drop_in.AUCMetricComputation(my_rank=0, batch_size=4, n_tasks=1, window_size=8).to(device)
    others = [copy.deepcopy(metric), pickle.loads(pickle.dumps(metric))]
    for index, each in enumerate([metric, *others]):
        each.update(**{name: tensor.to(device) for name, tensor in (FLIPPED if index else ROWS).items()})
    assert [values(each)["window_auc"] for each in (metric, *others)] == [[0.75], [0.25], [0.25]]
    assert (metric.compute()[0].value.device.type, logged("")) == (device, 0)
    del metric, others, each
    assert set(children(os.getpid(), "")) <= before


def test_a_window_without_bound_is_the_lifetime(daemon):
    metric = drop_in.CTRMetricComputation(0, 4, 1, sys.maxsize, server=daemon.address)
    for label in (1, 0, 0, 0):
        metric.update(predictions=torch.ones(1, 50_000), labels=torch.full((1, 50_000), label), weights=None)
    assert values(metric) == {"lifetime_ctr": [0.25], "window_ctr": [0.25]}


def test_a_window_without_bound_has_a_standard_error(daemon, monkeypatch):
    monkeypatch.setattr("recmeter.torchrec._computation._UNBOUNDED_WINDOW_ROWS", 8)
    both = [
        NEMetricComputation(0, 4, 1, size, server=daemon.address, include_standard_error=True)
        for size in (4, sys.maxsize)
    ]
    for metric in both:
        metric.update(**ROWS)
    assert values(both[0]) == values(both[1])
    assert values(both[1])["window_ne_standard_error"][0] > 0


def test_a_sorted_window_without_bound_covers_all_rows_or_has_no_value(daemon, monkeypatch, logged):
    monkeypatch.setattr("recmeter.torchrec._computation._UNBOUNDED_WINDOW_ROWS", 8)
    metric = drop_in.AUCMetricComputation(0, 4, 1, sys.maxsize, server=daemon.address)
    for rows, expected in [(ROWS, 0.75), (FLIPPED, 0.5), (ROWS, float("nan"))]:
        metric.update(**rows)
        assert values(metric)["window_auc"] == pytest.approx([expected], nan_ok=True)
    assert logged("NaN past 8 rows") == 1
    metric.reset()
    metric.update(**FLIPPED)
    assert values(metric) == {"window_auc": [0.25]}


def test_two_objects_of_one_class_resume_from_their_checkpoints(start_daemon, tmp_path):
    server = start_daemon("--data-dir", tmp_path).address

    def make():
        return torch.nn.ModuleList(drop_in.AUCMetricComputation(0, 4, 1, 100, server=server) for _ in range(2))

    first, second = make(), make()
    for metric, rows in zip(first, (ROWS, FLIPPED), strict=True):
        metric.update(**rows)
    second.load_state_dict(first.state_dict() | {"0.a_state_of_torchrec": torch.zeros(1)})
    del first, metric
    for metric in second:
        metric.update(**ROWS)
    assert [values(metric)["window_auc"] for metric in second] == [[0.75], [0.5]]


def resuming_rank(rank, server, folder):
    def make():
        return drop_in.AUCMetricComputation(rank, 4, 1, 100, compute_on_all_ranks=True, server=server)

    def join(start):
        dist.init_process_group("gloo", f"file://{folder}/{start}", rank=rank, world_size=2)

    def leave(metric):
        dist.barrier()
        metric.shutdown()
        dist.destroy_process_group()

    join("first")
    (metric := make()).update(**ROWS)
    metric.sync()
    dist.broadcast_object_list(of_rank_0 := [metric.state_dict(), pickle.dumps(metric)])
    metric.compute()
    leave(metric)
    for order in ("loaded before", "loaded after", "unpickled before"):
        metric = pickle.loads(of_rank_0[1]) if order == "unpickled before" else make()
        if order == "loaded before":
            metric.load_state_dict(of_rank_0[0])
        join(order.replace(" ", "-"))
        if order == "loaded after":
            metric.load_state_dict(of_rank_0[0])
        metric.update(**FLIPPED)
        assert (order, values(metric)["window_auc"], metric.runs[0].compute().rows) == (order, [0.5], 16)
        leave(metric)


def test_an_object_that_is_older_than_its_process_group_resumes(start_daemon, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    server = start_daemon("--data-dir", tmp_path / "data").address
    torch.multiprocessing.start_processes(resuming_rank, (server, tmp_path), nprocs=2, start_method="fork")


def test_mistakes_are_named(daemon):
    metric = NEMetricComputation(0, 4, 2, 100, server=daemon.address)
    with pytest.raises(ValueError, match=r"predictions has shape \[4, 2\], not \[tasks, rows\]"):
        metric.update(predictions=torch.rand(4, 2), labels=torch.ones(4, 2), weights=None)
    with pytest.raises(drop_in.RecMetricException, match="ne needs predictions"):
        metric.update(predictions=None, labels=torch.ones(2, 4), weights=None)
    with pytest.raises(ValueError, match=r"unknown arguments \['threshold'\]"):
        NEMetricComputation(0, 4, 1, 100, threshold=0.5)
    with pytest.raises(TypeError, match="_compute cannot be honoured"):
        type("Custom", (NEMetricComputation,), {"_compute": print})
