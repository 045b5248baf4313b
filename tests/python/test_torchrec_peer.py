"""recmeter.torchrec beside the real TorchRec, on rows without ties that fit the window."""

import contextlib
import math
import types
import warnings

import numpy as np
import pytest
import torch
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
            from torchrec.metrics import metric_module, metrics_config, model_utils
    except (ImportError, OSError) as error:
        pytest.skip(f"TorchRec cannot be imported: {error}")
    return types.SimpleNamespace(metric_module=metric_module, metrics_config=metrics_config, model_utils=model_utils)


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
