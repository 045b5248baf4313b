"""Every case of the shared reference data, through recmeter.torchrec."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torchrec_support import Clock, configure, numbers, opened

import recmeter.torchrec as drop_in
from support.daemon import SHARED_DIR

REFERENCE = SHARED_DIR / "reference"
COLUMNS = {"predictions": "p", "labels": "y", "weights": "w"}
FLOAT_INPUTS = {"dwell", "price", "latest_imp", "total_latest_imp"}


def configuration(case):
    """Returns it with the batch size."""
    arguments = case["arguments"] or {}
    if case["metric"] == "throughput":
        rate = drop_in.ThroughputDef(arguments["window_seconds"], arguments["warmup_steps"])
        return drop_in.MetricsConfig(throughput_metric=rate), arguments["batch_size"]
    tasks = dict(zip(case["tasks"], case.get("task_options") or [{}] * len(case["tasks"]), strict=True))
    return configure(drop_in, {case["metric"]: arguments}, tasks, case["window_size"]), 1


def tensors(case, batch, device):
    out = {}
    for name, values in batch.items():
        if name in COLUMNS:
            for task, column in zip(case["tasks"], np.array(values, np.float64).astype(np.float32), strict=True):
                out[f"{task}.{COLUMNS[name]}"] = column
        elif name != "time":
            out[name] = np.array(values, np.float32 if name in FLOAT_INPUTS else np.int64)
    return {name: torch.from_numpy(array).to(device) for name, array in out.items()}


def differences(case, server, device):
    config, batch_size = configuration(case)
    clock, found = Clock(), []
    with opened(config, server, device, batch_size=batch_size, clock=clock) as module:
        for index, (batch, expected) in enumerate(zip(case["batches"], case["expected"], strict=True)):
            clock.now = batch.get("time", 0.0)
            out = tensors(case, batch, device)
            module.update(out, **({"num_candidates": out["num_candidates"]} if case["metric"] == "gauc" else {}))
            got = numbers(module.compute())
            found += [
                f"{key} after batch {index} is {got.get(key)}, not {expected.get(key)}"
                for key in sorted(got.keys() | expected.keys())
                if not (key in got and key in expected and is_close(got[key], expected[key], case))
            ]
    return found


def is_close(got, expected, case):
    want = np.array(expected, np.float64)
    return np.shape(got) == want.shape and np.allclose(got, want, case["rtol"], case["atol"], equal_nan=True)


@pytest.mark.skipif(not REFERENCE.is_dir(), reason=f"{REFERENCE} is missing; set RECMETER_SHARED_DIR")
def test_every_reference_case(backend_daemon, device):
    """A case spends its time waiting for its sender and the daemon, so several are played at once, longest first."""
    cases = {
        f"{path.stem}: {case['name']}": case
        for path in REFERENCE.glob("*.json")
        for case in json.loads(path.read_text())["cases"]
    }
    implemented = {metric.value for metric in drop_in.RecMetricEnum} - {"log_loss", "serving_ae_loss"}
    assert {case["metric"] for case in cases.values()} == implemented | {"throughput"}
    names = sorted(cases, key=lambda name: (-len(cases[name]["batches"]), name))
    with ThreadPoolExecutor(4) as threads:
        results = threads.map(lambda name: differences(cases[name], backend_daemon.address, device), names)
        wrong = [f"{name}: {found[0]}" for name, found in zip(names, results, strict=True) if found]
    assert not wrong, "\n".join(wrong)
