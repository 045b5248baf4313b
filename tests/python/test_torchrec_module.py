"""The methods and options of recmeter.torchrec's module."""

import math
import os
import queue
import subprocess
import sys
import types
from collections.abc import Mapping
from concurrent.futures import wait

import pytest
import torch
from torchrec_support import Clock, configure, generate, model_out, numbers
from trainer_support import P, Y, trainer_environment

import recmeter
import recmeter.torchrec as drop_in
from recmeter.torchrec import RecMetricDef, RecMetricEnum
from recmeter.torchrec._kinds import KINDS
from support.daemon import BIN_DIR
from support.waiting import PATIENCE

NE = pytest.approx(0.8038413)


def test_results_are_torchrecs_and_follow_reset(make_module, device):
    rate, optimizers = drop_in.ThroughputDef(), drop_in.StateMetricEnum.OPTIMIZERS
    config = configure(
        drop_in,
        {"ne": {"include_logloss": True}, "auc": {}},
        throughput_metric=rate,
        state_metrics=[optimizers],
        compute_interval_steps=2,
        fused_update_limit=3,
    )
    module = make_module(config, state_metrics={optimizers: types.SimpleNamespace(get_metrics=lambda: {"lr": 0.1})})
    assert module.should_compute()
    assert module.compute()["auc-t|window_auc"].tolist() == [0.5]
    module.update({key: tensor.reshape(2, 1, 2) for key, tensor in model_out(P, Y, device=device).items()})
    assert not module.should_compute()
    future = module.async_compute()
    results = module.compute().resolve()
    assert results.pop("optimizers-optimizers|lr") == future.result(PATIENCE).pop("optimizers-optimizers|lr") == 0.1
    assert {tensor.device.type for tensor in results.values()} == {device}
    bits = pytest.approx(0.5571803 / math.log(2))
    tasks = {"auc-t|window_auc": 0.75, "ne-t|window_ne": NE, "ne-t|lifetime_ne": NE}
    tasks |= {"ne-t|window_logloss": bits, "ne-t|lifetime_logloss": bits}
    counts = {"throughput-throughput|total_examples": 4, "throughput-throughput|attempt_examples": 4}
    assert numbers(results) == numbers(future.resolve()) == tasks | counts
    assert numbers(module.local_compute()) == {key.replace("|", "|local_"): value for key, value in tasks.items()}

    module.reset()
    module.update(model_out(1 - P, Y, device=device))
    assert module.compute()["auc-t|window_auc"].item() == 0.25
    assert (module.trained_batches, module.compute_throughput()["throughput-throughput|total_examples"]) == (2, 8)


def test_window_sizes_become_runs_and_kinds_follow_from_the_metrics(make_module, device):
    config = configure(drop_in, {}, ["a", "b", "c"])
    config.rec_metrics = {
        RecMetricEnum.CTR: RecMetricDef(rec_task_indices=[0, 2], window_size=1),
        RecMetricEnum.AUC: RecMetricDef(rec_task_indices=[1, 2], window_size=4),
    }
    module = make_module(config)
    module.update({k: v for task in "abc" for k, v in model_out(P, Y, task=task, device=device).items()})
    values = numbers(module.compute())
    assert [values[key] for key in ("ctr-c|window_ctr", "ctr-c|lifetime_ctr", "auc-c|window_auc")] == [0, 0.5, 0.75]
    wide, narrow = module.runs
    assert narrow.name == f"{wide.name}.window-1"
    with recmeter.Client(wide.server) as client:
        kinds = {task.name: task.kind for run in module.runs for task in client.describe(run.name).tasks}
        listed = {info.name: set(info.kinds) for info in client.metrics()}
    assert kinds == {"a": "regression", "b": "score", "c": "probability"}
    assert {name: listed[name] for name in KINDS} == KINDS


def test_tasks_may_be_skipped_or_have_fewer_rows(make_module, device, logged):
    metrics = {"ne": {}, "unweighted_ne": {}, "rauc": {}, "scalar": {}, "num_missing_labels": {}, "tower_qps": {}}
    module = make_module(configure(drop_in, metrics, "ab"))
    for a, b in [(slice(4), slice(1)), (slice(0), slice(1, 4)), (slice(0), slice(0))]:
        module.update(model_out(P[a], Y[a], task="a", device=device) | model_out(P[b], Y[b], task="b", device=device))
    values = numbers(module.compute())
    for task in "ab":
        assert values[f"ne-{task}|window_ne"] == values[f"unweighted_ne-{task}|window_unweighted_ne"] == NE
        assert values[f"rauc-{task}|window_rauc"] == pytest.approx(5 / 6)
        assert values[f"num_missing_labels-{task}|window_num_missing_labels"] == 0
        assert values[f"qps-{task}|total_examples"] == 4
    assert [values[f"scalar-{task}|lifetime_scalar"] for task in "ab"] == pytest.approx([0.5, 1 / 3])
    assert logged("") == 0


def test_invalid_rows_are_reported_once_and_mistakes_raise(make_module, device, logged):
    module = make_module(configure(drop_in, {"ne": {}, "gauc": {}, "segmented_ne": {}}), on_invalid="ignore")
    out = model_out([*P, 2, 0.5, 0.5], [*Y, 1, 3, 1], [1, 1, 1, 1, 1, 1, -1], grouping_keys=0, device=device)
    lengths = torch.tensor([4, 3], device=device)
    for changes, keywords, message in [
        ({}, {}, "gauc needs update's keyword num_candidates"),
        ({}, {"num_candidates": torch.tensor([4, 4])}, "add up to the batch's rows, 7"),
        ({"t.w": out["t.w"][:2]}, {}, r"weights of \[2\]"),
        ({"t.p": torch.ones(7, 2)}, {"num_candidates": lengths}, "14 predictions"),
        ({"grouping_keys": torch.zeros(3).long()}, {"num_candidates": lengths}, "'grouping_keys' has 3 values"),
        ({"grouping_keys": torch.zeros(7)}, {"num_candidates": lengths}, "cast_keys_to_int"),
    ]:
        with pytest.raises(ValueError, match=message):
            module.update(out | changes, **keywords)
    with pytest.raises(ValueError, match=r"lacks 't\.y', which task 't' needs"):
        module.update({})
    for rounds in (1, 2):
        module.update(out, num_candidates=lengths)
        values = numbers(module.compute())
        assert (values["ne-t|window_ne"], values["gauc-t|window_gauc_num_samples"]) == (NE, rounds)
    assert [logged(text) for text in ("predictions that are NaN", "whose label is", "whose weight is")] == [1, 1, 1]


@pytest.mark.parametrize(
    ("p", "y", "cure"),
    [([2, 0.8, 0.3, -1, 0.6, -3], [1, 0, 1, 0, 0, 0], 'kind="logit"'), (P, 2 * Y - 1, "positive_label")],
    ids=["logits", "labels of -1"],
)
def test_many_invalid_rows_give_nan_and_no_stand_in(make_module, device, logged, caplog, p, y, cure):
    module = make_module(configure(drop_in, dict.fromkeys(["auc", "auprc", "ctr", "serving_ne"])))
    for _ in range(2):
        module.update(model_out(p, y, device=device))
        values = numbers(module.compute())
        assert len(values) == 8 and [key for key, value in values.items() if not math.isnan(value)] == []
    assert logged("has values of NaN") == 1
    assert any("has values of NaN" in message and cure in message for message in caplog.messages)


def test_async_results_are_a_mapping_that_can_be_added_to(start_daemon, open_module):
    module = open_module(start_daemon.address)
    module.update(model_out(P, Y))
    first, second, seen, errors = module.async_compute(), module.async_compute(), queue.Queue(), queue.Queue()
    second.update({"loss": 1.5})
    first.update(second)
    first.subscribe(seen.put, on_error=errors.put)
    first.subscribe(lambda values: values["accuracy"], on_error=errors.put)
    assert first and not first.is_resolved() and seen.empty()
    start_daemon()
    assert isinstance(first, Mapping) and first["auc-t|window_auc"] == 0.75 and len(first) == 4
    assert seen.get(timeout=PATIENCE) == dict(first) == {**module.compute(), "loss": 1.5}
    assert isinstance(errors.get(timeout=PATIENCE), KeyError)
    assert wait([first, second]).done == {first, second}


def test_subclass_hooks_are_called(make_module, device):
    class Custom(drop_in.RecMetricModule):
        def _prepare_model_out_for_metrics(self, model_out):
            return model_out | {"t.w": model_out["t.w"] * model_out["keep"]}

        def _adjust_compute_interval(self):
            self.compute_interval_steps *= 2

        def load_state_dict_hook(self, state_dict, prefix, *arguments):
            super().load_state_dict_hook(state_dict, prefix, *arguments)
            del state_dict[f"{prefix}retired"]

    module = make_module(configure(drop_in, {"auc": {}}), metric_class=Custom)
    module.load_state_dict({"retired": torch.zeros(1)})
    module.update(model_out([*P, 0.95], [*Y, 0], keep=[1, 1, 1, 1, 0], device=device))
    assert (module.compute()["auc-t|window_auc"].item(), module.compute_interval_steps) == (0.75, 200)
    with pytest.raises(drop_in.RecMetricException, match="reset cannot be honoured for auc alone"):
        module.rec_metrics[0].reset()


def test_ids_may_be_text_or_floats_and_predictions_logits(make_module, device):
    metrics = {"gauc": {"session_key": "s"}, "auc": {"grouped_auc": True}}
    metrics["segmented_ne"] = {"grouping_keys": "c", "num_groups": 2, "cast_keys_to_int": True}
    module = make_module(configure(drop_in, metrics), kind="logit", segment_by="country")
    inputs = {"grouping_keys": [0.0, -0.0, 0.5, 0.5], "c": [1.0, 1.2, 1.5, 1.9], "country": [5, 5, 5, 6]}
    module.update(model_out(torch.logit(torch.tensor(P)), Y, device=device, **inputs) | {"s": ["x", "x", "y", "y"]})
    values = numbers(module.compute())
    assert values["gauc-t|window_gauc"] == values["auc-t|window_grouped_auc"] == 1
    assert values["segmented_ne-t|window_segmented_ne_1@c"] == NE
    assert [(s.value, s.rows) for s in module.runs[0].compute(PATIENCE).tasks["t"].slices] == [(5, 3), (6, 1)]


def test_segment_by_changes_no_value_and_names_the_tasks_without_slices(make_module, device, logged):
    config = configure(drop_in, {"ctr": {}, "calibration": {}}, ["click", "spend"])
    config.rec_metrics[RecMetricEnum.NE] = RecMetricDef(rec_task_indices=[0], window_size=1000)
    module = make_module(config, segment_by="country")
    spend = model_out([10, 20, 30, 40], [12, 18, 32, 38], task="spend", device=device)
    module.update(model_out(P, Y, task="click", device=device, country=5) | spend)
    assert module.compute()["ctr-spend|window_ctr"].item() == 25
    (only,) = module.runs[0].compute(PATIENCE).tasks["click"].slices
    assert (only.value, only.window["auc"], only.window["ne"]) == (5, 0.75, NE)
    assert logged("no slices for these kinds: {'spend': 'regression'}") == logged("") == 1


@pytest.mark.parametrize("keys_from", [None, "module_kwargs", "another task"])
def test_standard_errors_are_clustered_if_the_run_has_keys(make_module, device, keys_from):
    """Repeating each row within its group adds no information, which only the clustered errors know."""
    wanted = {"include_standard_error": True}
    config = configure(drop_in, {"auc": wanted, "ne": wanted}, ["t", "skipped"])
    if keys_from == "another task":
        config.rec_metrics[RecMetricEnum.AUPRC] = RecMetricDef([], [1], 1000, {"grouped_auprc": True})
    module = make_module(config, **({"grouping_keys": True} if keys_from == "module_kwargs" else {}))
    assert module.get_required_inputs() == (["grouping_keys"] if keys_from else None)
    out = model_out(P, Y, device=device, grouping_keys=[0, 1, 2, 3]) | model_out([], [], task="skipped", device=device)
    errors = []
    for _ in range(2):
        module.update(out)
        values = numbers(module.compute())
        errors.append([values[f"{metric}-t|window_{metric}_standard_error"] for metric in ("auc", "ne")])
    assert math.isnan(values["auc-skipped|window_auc_standard_error"])
    (auc, ne), repeated = errors
    assert auc == pytest.approx(math.sqrt(1 / 8)) and ne > 0  # Each class has the placements 1 and 1/2.
    # As independent rows, n/(n-1) goes from 2 to 4/3 in each class, and from 4/3 to 8/7 over both.
    assert repeated == pytest.approx([auc, ne] if keys_from else [auc * math.sqrt(1 / 3), ne * math.sqrt(3 / 7)])


class SavesItsOwnStates(drop_in.RecMetricModule):
    def _get_rec_metric_states(self, pg=None):
        return {}


@pytest.mark.parametrize(
    ("metrics", "fields", "module_kwargs", "message"),
    [
        ({"log_loss": {}}, {}, {}, "log_loss is not implemented; give ne the argument include_logloss"),
        ({"serving_ae_loss": {}}, {}, {}, "serving_ae_loss is not implemented"),
        ({"auc": {"grouped": True}}, {}, {}, r"auc of task 't': unknown arguments \['grouped'\]"),
        ({"tower_qps": {"warmup": 1}}, {}, {}, r"unknown arguments \['warmup'\]"),
        ({"multiclass_recall": {}}, {}, {}, "number_of_classes"),
        ({"multi_label_precision": {"num_labels": 25}}, {}, {}, "num_labels is 25, and recmeter takes at most 24"),
        ({"auc": {"apply_bin": True, "include_standard_error": True}}, {}, {}, "cannot be honoured with apply_bin"),
        ({"auc": {}}, {}, {"grouping_keys": False}, "grouping_keys only to True"),
        ({"auprc": {"min_prediction": 1}}, {}, {}, "min_prediction"),
        ({"recalibrated_ne": {"recalibration_coefficient": 0}}, {}, {}, "recalibration_coefficient must be above 0"),
        ({"recalibrated_calibration": {"recalibration_coefficient": 0}}, {}, {}, "recalibration_coefficient must be"),
        ({"recalibrated_ne": {"recalibration_coefficient": 1e-50}}, {}, {}, "recalibration_coefficient must be above"),
        ({"recalibrated_ne": {"recalibration_coefficient": math.inf}}, {}, {}, "coefficient must be a finite number"),
        ({"precision": {"threshold": math.nan}}, {}, {}, "threshold must be a finite number"),
        ({"hindsight_target_pr": {"target_precision": math.inf}}, {}, {}, "target_precision must be a finite number"),
        ({"recall_session_level": {}}, {}, {}, "session_metric_def"),
        ({"tensor_weighted_avg": {}}, {}, {}, "tensor_name"),
        ({"ne": {}, "multi_label_precision": {}}, {}, {}, "no kind .* suits all of multi_label_precision, ne"),
        ({"ne": {}, "auc": {}}, {}, {"kind": "score"}, "kind='score' does not suit ne"),
        ({"xauc": {}}, {"fused_update_limit": 2}, {}, "fused_update_limit cannot be honoured with xauc"),
        ({"rauc": {}}, {"should_validate_update": True}, {}, "should_validate_update cannot be honoured with rauc"),
        ({}, {"state_metrics": ["optimizers"]}, {}, "state_metrics_mapping lacks"),
        ({}, {"min_compute_interval": -1}, {}, "min_compute_interval"),
        ({}, {}, {"window": 5}, r"cannot set \['window'\]"),
        ({}, {}, {"sever": "x"}, "sever"),
        ({}, {}, {"metric_class": torch.nn.Linear}, "Linear must derive from"),
        ({}, {}, {"metric_class": SavesItsOwnStates}, r"defines \['_get_rec_metric_states'\], which cannot"),
        ({"tower_qps": {}}, {}, {"world_size": 2}, "tower_qps needs a process group"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(tmp_path, metrics, fields, module_kwargs, message):
    with pytest.raises((ValueError, TypeError, drop_in.RecMetricException), match=message):
        generate(configure(drop_in, metrics, **fields), f"unix:{tmp_path}/nobody", **module_kwargs)


def test_shared_daemon_needs_a_runs_name(tmp_path):
    arguments = (drop_in.RecMetricModule, drop_in.DefaultMetricsConfig, 4, 1, 0, {}, "cpu")
    with pytest.raises(ValueError, match="name the run"):
        drop_in.generate_metric_module(*arguments, module_kwargs={"server": f"unix:{tmp_path}/nobody"})


def test_subclass_finds_its_own_tensors_and_needs_no_server(monkeypatch, logged):
    class Custom(drop_in.RecMetricModule):
        def __init__(self, task, **arguments):
            super().__init__(**arguments)
            self.task = task

        def _update_rec_metrics(self, model_out):
            self.rec_metrics.update(predictions={self.task: model_out[0]}, labels={self.task: model_out[1]})

    monkeypatch.setenv("PATH", f"{BIN_DIR}:{os.environ['PATH']}")
    config = configure(drop_in, {"ne": {}, "auc": {}})
    config.rec_metrics[RecMetricEnum.AUC].window_size = 2
    module = generate(config, None, metric_class=Custom, task="t")
    try:
        module.update(torch.stack([torch.tensor(P), torch.tensor(Y)]))
        module.load_state_dict(module.state_dict())
        values = numbers(module.compute())
    finally:
        module.shutdown()
    assert (values["ne-t|window_ne"], values["auc-t|window_auc"]) == (NE, 1)
    assert logged("a private daemon keeps no checkpoints") == 2


@pytest.mark.parametrize(("least", "most", "steps"), [(0, 6, 25), (59, math.inf, 300), (30, 50, 200), (5, 50, 100)])
def test_second_compute_tunes_the_interval_once(least, most, steps):
    clock = Clock()
    module = generate(drop_in.MetricsConfig(min_compute_interval=least, max_compute_interval=most), None, clock=clock)
    intervals = []
    for clock.now in (0, 20, 1000):
        module.compute()
        intervals.append(module.compute_interval_steps)
    assert intervals == [100, steps, steps]


def test_batch_size_stages_continue_after_a_restore():
    config = drop_in.MetricsConfig(throughput_metric=drop_in.ThroughputDef(warmup_steps=1))
    clock, stages = Clock(), [drop_in.BatchSizeStage(10, 2), drop_in.BatchSizeStage(30, None)]
    first, second = (generate(config, None, world_size=2, stages=stages, clock=clock) for _ in range(2))
    for clock.now in (0, 1):
        first.update({})
    second.load_pre_compute_states(first.get_pre_compute_states())
    for clock.now in (50, 51):
        second.update({})
    assert {key.partition("|")[2]: value for key, value in numbers(second.compute()).items()} == {
        "total_examples": 160,
        "attempt_examples": 120,
        "lifetime_throughput": 40,
        "window_throughput": 60,
        "attempt_throughput": 60,
        "batch_size": 30,
    }


def test_it_imports_without_torchrec_and_loads_no_grpc():
    script = (
        "import sys; sys.modules.update(torchrec=None, grpc=None); from recmeter.torchrec import *; MetricsConfig()"
    )
    subprocess.run([sys.executable, "-c", script], env=trainer_environment(), check=True)


@pytest.mark.gpu
def test_update_does_not_wait_for_the_gpu(daemon, logged):
    metrics = {"gauc": {}, "ndcg": {}, "auc": {"grouped_auc": True}, "segmented_ne": {"grouping_keys": "c"}}
    module = generate(configure(drop_in, metrics | {"tower_qps": {}}, "ab"), daemon.address, "cuda")
    shared = {"session_id": [0.5, 0.5, 1.5, 1.5], "grouping_keys": [1, 1, 2, 2], "c": 0}
    both = model_out(P, Y, task="a", device="cuda", **shared) | model_out(P, Y, task="b", device="cuda")
    only_a = both | model_out([], [], task="b", device="cuda")
    lengths, wrong_lengths = torch.tensor([[2, 2], [2, 9]], device="cuda")

    def steps():
        for out in (both, only_a):
            module.update(out, num_candidates=lengths)

    try:
        steps()  # Page-locks the ring and loads the kernels.
        steps()
        module.compute()
        torch.cuda._sleep(4 * 10**9)
        free = torch.cuda.Event()
        free.record()
        torch.cuda.set_sync_debug_mode("error")
        try:
            steps()
        finally:
            torch.cuda.set_sync_debug_mode("default")
        assert not free.query()
        values = numbers(module.compute())
        assert [values[f"gauc-{task}|window_gauc_num_samples"] for task in "ab"] == [12, 6]
        assert values["segmented_ne-b|window_segmented_ne_0@c"] == NE
        assert logged("wrong sessions") == 0
        module.update(both, num_candidates=wrong_lengths)
        module.compute()
        assert logged("wrong sessions") == 1
    finally:
        module.shutdown()
