"""recmeter.torchrec beside the real TorchRec, on rows without ties that fit the window."""

import contextlib
import copy
import importlib
import math
import pickle
import types
import warnings

import numpy as np
import pytest
import torch
import torch.distributed as dist
from torchrec_support import (
    NAN,
    configure,
    model_out,
    model_with,
    numbers,
    through_distributed_checkpoint,
    through_torch_save,
)

import recmeter.torchrec as drop_in
from support.torchrec import import_torchrec

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:torch")

ROWS, BATCHES = 60, 4
SESSIONS = {"session_var_name": "session_id", "top_threshold": 2}
TASKS = {
    "a": {"session_metric_def": SESSIONS, "tensor_name": "dwell"},
    "b": {"session_metric_def": SESSIONS | {"run_ranking_of_labels": True}, "tensor_name": "dwell", "weighted": False},
}
PLAIN = (
    "average cali_free_ne calibration ctr mae ne_positive nmse output rauc scalar serving_calibration serving_ne xauc"
)
FUSABLE = {"ne": {"include_logloss": True}, "auc": {}, "calibration": {}, "mse": {}}
OF_ONE_TASK = {
    "hindsight_target_pr",
    "multi_label_precision",
    "output",
    "precision_session_level",
    "recall_session_level",
}
"""TorchRec's computations of these take no more."""
SUITES = {
    "binary": dict.fromkeys([*PLAIN.split(), "unweighted_ne", "recall_session_level", "precision_session_level"])
    | FUSABLE
    | {
        "accuracy": {"threshold": 0.3},
        "auc": {"grouped_auc": True},
        "auprc": {"grouped_auprc": True},
        "hindsight_target_pr": {"target_precision": 0.7},
        "ndcg": {"k": 3, "exponential_gain": True},
        "precision": {"threshold": 0.6},
        "recalibrated_calibration": {"recalibration_coefficient": 0.5},
        "recalibrated_ne": {"recalibration_coefficient": 0.5},
        "recall": {},
        "segmented_ne": {"num_groups": 3, "include_logloss": True},
        "tensor_weighted_avg": {"description": "_dwell"},
        "weighted_avg": {},
    },
    "regression": {"mse": {"include_r_squared": True}, "rauc": {"grouped_rauc": True}, "auc": {"apply_bin": True}},
    "multiclass": {"multiclass_recall": {"number_of_classes": 5}},
    "multilabel": {"multi_label_precision": {"num_labels": 3}},
    "fused": FUSABLE,
}


@pytest.fixture(scope="module")
def peer():
    """Imported only for these tests, since that takes seconds."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            import_torchrec()
            from torchrec.metrics import gauc, metric_module, metrics_config, model_utils
    except (ImportError, OSError) as error:
        pytest.skip(f"TorchRec cannot be imported: {error}")
    return types.SimpleNamespace(
        gauc=gauc, metric_module=metric_module, metrics_config=metrics_config, model_utils=model_utils
    )


def batches(suite, device="cpu"):
    random = np.random.default_rng(7)
    scores = (random.permutation(BATCHES * 2 * ROWS).reshape(BATCHES, 2, ROWS) + 0.5) / (BATCHES * 2 * ROWS)
    for batch in scores:
        out = {}
        for task, p in zip(TASKS, batch, strict=True):
            y = random.random(ROWS) < p
            if suite == "regression":
                p, y = 8 * p - 2, 8 * p - 2 + random.normal(size=ROWS)
            elif suite == "multiclass":
                p, y = random.random((ROWS, 5)), random.integers(5, size=ROWS)
            elif suite == "multilabel":
                p, y = random.integers(8, size=(2, ROWS))
            out |= model_out(p, y, random.uniform(0.5, 2, ROWS), task=task)
        if suite == "multilabel":
            out = {key: tensor if key.endswith(".w") else tensor.long() for key, tensor in out.items()}
        out["grouping_keys"] = torch.from_numpy(random.integers(3, size=ROWS))
        out["session_id"] = torch.arange(ROWS) // 6
        for name in ("dwell", "latest_imp", "total_latest_imp"):
            out[name] = torch.from_numpy(random.random(ROWS, np.float32))
        yield {key: tensor.to(device) for key, tensor in out.items()}


def their_module(peer, config, metric_class=None):
    metric_class = metric_class or peer.metric_module.RecMetricModule
    return peer.metric_module.generate_metric_module(metric_class, config, ROWS, 1, 0, {}, torch.device("cpu"))


def comparable(results):
    want = dict(results)
    for key, value in results.items():
        if key.endswith("_hindsight_target_pr"):  # TorchRec returns a tensor of that length.
            want[key] = torch.tensor(len(value))
    return want


@pytest.mark.parametrize("suite", SUITES)
def test_keys_shapes_and_values_agree(peer, make_module, device, suite):
    """Both modules are made from the same objects, TorchRec's. It runs on the CPU, and sums partly in float32."""
    mode = peer.metrics_config.RecComputeMode(1 if suite == "fused" else 2)
    config = configure(peer.metrics_config, SUITES[suite], TASKS, rec_compute_mode=mode)
    theirs = their_module(peer, config)
    ours = make_module(config, batch_size=ROWS, metric_class=peer.metric_module.RecMetricModule)
    before_any_update = numbers(ours.compute())
    assert sorted(ours.get_required_inputs() or ()) == sorted(theirs.get_required_inputs() or ())
    for on_host, on_device in zip(batches(suite), batches(suite, device), strict=True):
        theirs.update(on_host)
        ours.update(on_device)
        want, got = comparable(theirs.compute()), ours.compute()
        assert {key: value.shape for key, value in got.items()} == {key: value.shape for key, value in want.items()}
        got, want = numbers(got), numbers(want)
        assert {key: (got[key], v) for key, v in want.items() if got[key] != pytest.approx(v, 1e-5, 1e-7)} == {}
    local = {key.replace("|", "|local_") for key in got}
    assert theirs.local_compute().keys() <= ours.local_compute().keys() == local

    for mine, other in zip(ours.rec_metrics.rec_metrics, theirs.rec_metrics.rec_metrics, strict=True):
        described = [(m._namespace.value, m._tasks, m._window_size, set(m.compute())) for m in (mine, other)]
        assert described[0] == described[1]
        assert mine.get_required_inputs() == other.get_required_inputs()
    ours.reset()
    np.testing.assert_equal(numbers(ours.compute()), before_any_update)


def computation_classes(peer):
    """From each of TorchRec's to the one that has its name, in the module of its name."""
    metrics = [*peer.metric_module.REC_METRICS_MAPPING.values(), peer.gauc.GAUCMetric]
    return {
        each: getattr(
            importlib.import_module(each.__module__.replace("torchrec.metrics", drop_in.__name__)), each.__name__
        )
        for each in (metric._computation_class for metric in metrics)
    }


@pytest.mark.parametrize("tasks", [1, 2])
def test_computations_agree(peer, backend_daemon, device, tasks):
    config = peer.metrics_config
    infos = [config.RecTaskInfo(name, tensor_name="dwell", weighted=name == "a") for name in TASKS][:tasks]
    sessions = {"session_metric_def": config.SessionMetricDef(**SESSIONS)}
    arguments = SUITES["binary"] | SUITES["multiclass"] | SUITES["multilabel"]
    arguments |= {
        "precision_session_level": sessions,
        "recall_session_level": sessions,
        "tower_qps": {"warmup_steps": 9},
    }
    arguments |= {"tensor_weighted_avg": {"tasks": infos, "description": "_dwell"}, "mse": {"include_r_squared": True}}
    arguments["ndcg"] = arguments["ndcg"] | {"is_negative_task_mask": [True, False][:tasks]}
    arguments["segmented_ne"] = arguments["segmented_ne"] | {"compute_mode": config.RecComputeMode(1)}
    classes = computation_classes(peer)
    assert len(classes) == 38
    for their_class, our_class in classes.items():
        metric = our_class._metric.value
        if tasks > 1 and metric in OF_ONE_TASK:
            continue
        given = (0, ROWS, tasks, 1000)
        own = arguments.get(metric) or {}
        theirs, ours = their_class(*given, **own), our_class(*given, **own, server=backend_daemon.address).to(device)
        suite = {"multiclass_recall": "multiclass", "multi_label_precision": "multilabel"}.get(metric, "binary")
        for each, where in [(theirs, "cpu"), (ours, device)]:
            for out in batches(suite, where):
                p, y, w = (torch.stack([out[f"{task}.{column}"] for task in TASKS])[:tasks] for column in "pyw")
                out |= {"session_id": out["session_id"].repeat(tasks, 1), "target_tensor": w * out["dwell"]}
                each.update(
                    predictions=p, labels=y, weights=w, required_inputs=out, num_candidates=torch.tensor([20, 40])
                )
        want, got = theirs.compute(), ours.compute()
        for mine, other in zip(got, want, strict=True):
            assert (other.name, other.metric_prefix, other.description) == (
                mine.name,
                mine.metric_prefix,
                mine.description,
            )
            assert other.name.name == mine.name.name
            if other.name.value != "hindsight_target_pr":  # TorchRec returns a tensor of that length.
                torch.testing.assert_close(
                    mine.value.cpu(), torch.atleast_1d(other.value), rtol=1e-5, atol=1e-7, check_dtype=False
                )
        assert [each.value.tolist() for each in ours.local_compute()] == [each.value.tolist() for each in got]


def rank_with_computations(rank, classes, store):
    torch.set_num_threads(1)  # A forked process lacks OpenMP's threads.

    def make(each, everywhere=False):
        return each(rank, 8, 2, 1000, compute_on_all_ranks=everywhere)

    by_name = {ours._metric.value: (theirs, ours) for theirs, ours in classes.items()}
    early = make(by_name["ne"][1], everywhere=True)
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    theirs, ours = (
        [make(by_name[name][side], everywhere=not index) for index, name in enumerate(["ne", "ne", "auc", "gauc"])]
        for side in (0, 1)
    )
    dist.broadcast_object_list(of_rank_0 := [pickle.dumps(ours[0])])
    ours += [early, copy.deepcopy(ours[0]), pickle.loads(of_rank_0[0])]
    torch.manual_seed(rank)
    for step in range(2 + 3 * rank):
        p, w = torch.rand(2, 2, 40)
        rows = {"predictions": p, "labels": p.bernoulli(), "weights": w, "num_candidates": torch.tensor([10, 30])}
        for metrics in (theirs, ours):
            for metric in metrics:
                if metric is not metrics[1] or step == 4:  # Rank 0 has no rows for that one.
                    metric.update(**rows)
    want, got = ([[each.value for each in metric.compute()] for metric in metrics] for metrics in (theirs, ours))
    assert [len(each) for each in got[:4]] == ([2, 0, 0, 0] if rank else [2, 2, 1, 4])
    torch.testing.assert_close(got, want + 3 * want[:1], rtol=1e-5, atol=0, check_dtype=False)
    for metric in (theirs[0], ours[0]):
        metric.reset()
        metric.update(**rows)
    torch.testing.assert_close(ours[0].compute()[0].value, theirs[0].compute()[0].value, rtol=1e-5, atol=0)
    dist.barrier()
    dist.destroy_process_group()


def test_computations_agree_over_uneven_ranks(peer, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    arguments = (computation_classes(peer), tmp_path / "store")
    torch.multiprocessing.start_processes(rank_with_computations, arguments, nprocs=2, start_method="fork")


def test_subclass_that_masks_rows_gets_torchrecs_values(peer, make_module, device):
    class Masking:
        def _prepare_model_out_for_metrics(self, out):
            return out | {f"{task}.w": out[f"{task}.w"] * (out["dwell"] > 0.5) for task in TASKS}

    config = configure(peer.metrics_config, FUSABLE, TASKS)
    theirs = their_module(peer, config, type("Theirs", (Masking, peer.metric_module.RecMetricModule), {}))
    ours = make_module(config, metric_class=type("Ours", (Masking, drop_in.RecMetricModule), {}))
    unmasked = their_module(peer, config)
    for module, where in [(theirs, "cpu"), (ours, device), (unmasked, "cpu")]:
        module.update(next(batches("binary", where)))
    assert numbers(ours.compute()) == pytest.approx(numbers(theirs.compute()), 1e-5)
    assert numbers(ours.compute()) != pytest.approx(numbers(unmasked.compute()), 1e-2)


def test_every_method_and_attribute_is_there_or_refused(peer, make_module):
    config = configure(peer.metrics_config, {"ne": {}}, throughput_metric=peer.metrics_config.ThroughputDef())
    theirs, ours = their_module(peer, config), make_module(config)
    lacking = {name for name in dir(theirs) if not hasattr(ours, name)} - {"_compute_interval_steps"}
    assert len(lacking) == 4
    for name in lacking:
        with pytest.raises(TypeError, match=name):
            make_module(config, metric_class=type("Custom", (drop_in.RecMetricModule,), {name: print}))
    results = theirs.compute()
    for mine, other in [
        (ours.rec_metrics, theirs.rec_metrics),
        (ours.compute(), results),
        (ours.async_compute(), results),
    ]:
        assert [name for name in dir(other) if not name.startswith("_") and not hasattr(mine, name)] == []


def test_rows_of_weight_0_take_places_and_make_groups_only_in_torchrec(peer, make_module, device):
    expected = {  # TorchRec's value, and recmeter's.
        "ndcg-t|window_ndcg": (1 - 1 / math.log2(3), 0),
        "recall_session_level-t|window_recall_session_level": (0, 1),
        "precision_session_level-t|window_precision_session_level": (NAN, 1),
        "auc-t|window_grouped_auc": (0.75, 1),
        "auprc-t|window_grouped_auprc": (0.5, 1),
    }
    metrics = dict.fromkeys(["ndcg", "recall_session_level", "precision_session_level"])
    metrics |= {"auc": {"grouped_auc": True}, "auprc": {"grouped_auprc": True}}
    config = configure(peer.metrics_config, metrics, {"t": {"session_metric_def": SESSIONS | {"top_threshold": 1}}})
    rows, inputs = ([0.9, 0.5, 0.1], [0, 1, 0], [0, 1, 1]), {"session_id": [0, 0, 0], "grouping_keys": [1, 0, 0]}
    for side, (module, where) in enumerate([(their_module(peer, config), "cpu"), (make_module(config), device)]):
        module.update(model_out(*rows, device=where, **inputs))
        values = numbers(module.compute())
        want = {key: pair[side] for key, pair in expected.items()}
        assert {key: values[key] for key in want} == pytest.approx(want, nan_ok=True)


@pytest.mark.parametrize("transfer", [through_torch_save, through_distributed_checkpoint])
def test_checkpoint_of_torchrec_loads(peer, make_module, device, logged, tmp_path, transfer):
    rate = peer.metrics_config.ThroughputDef(warmup_steps=1)
    config = configure(peer.metrics_config, {"ne": {}, "auc": {}, "tower_qps": {}}, TASKS, throughput_metric=rate)
    theirs = their_module(peer, config)
    for batch in batches("binary"):
        theirs.update(batch)
    ours = make_module(config, batch_size=ROWS)
    transfer(model_with(theirs), tmp_path)(model_with(ours))
    assert logged("as when TorchRec wrote it") == 1
    ours.update(next(batches("binary", device)))
    values = numbers(ours.compute())
    assert values["throughput-throughput|total_examples"] == (BATCHES + 1) * ROWS
    assert values["throughput-throughput|attempt_examples"] == ROWS
    assert 0 < values["ne-a|lifetime_ne"] < 1


def test_configuration_types_have_the_same_members_and_defaults(peer):
    for name in ("RecMetricEnum", "StateMetricEnum", "RecComputeMode"):
        theirs, ours = ({(m.name, m.value) for m in getattr(api, name)} for api in (peer.metrics_config, drop_in))
        assert theirs <= ours
    for name in ("RecTaskInfo", "RecMetricDef", "ThroughputDef", "BatchSizeStage", "MetricsConfig"):
        theirs, ours = (
            [(field, getattr(value, "value", value)) for field, value in vars(getattr(api, name)()).items()]
            for api in (peer.metrics_config, drop_in)
        )
        assert theirs == ours[: len(theirs)]


@pytest.mark.parametrize(
    "shapes",
    [
        [(4,), (4, 1), (1, 4)],
        [(4, 2), (4, 2), (4, 2)],
        [(4, 3), (4, 3), (4,)],
        [(4, 3), (4,), (4,)],
        [(1, 3), (1,), (1,)],
        [(), (1,), (1, 1)],
        [(0,), (0,), (0,)],
        [(4,), (3,), (4,)],
        [(4, 3), (3,), (3,)],
    ],
    ids=str,
)
def test_model_outputs_are_parsed_alike(peer, shapes):
    out = {name: torch.rand(shape) for name, shape in zip(("prediction", "label", "weight"), shapes, strict=True)}

    def parse(api):
        with contextlib.suppress(AssertionError, ValueError):
            parts = api.parse_task_model_outputs([drop_in.RecTaskInfo("ndcg")], out | {"s": list("aabac")}, ["s"])
            return [{key: tensor.tolist() for key, tensor in part.items()} for part in parts]
        return "refused"

    assert parse(drop_in) == parse(peer.model_utils)
