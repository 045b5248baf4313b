"""Every release must open the data folder in format_v1/, which is never written again. It has each family."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from judged_run import JudgedRun
from metric_oracle import Oracle, Task

from e2e.raw_calls import Raw
from support.daemon import Daemon

FIXTURE = Path(__file__).with_name("format_v1")
WINDOW, BATCHES, ROWS = 30, 12, 20
NAMES = {0: "north", 2: "south"}
SELECTIONS = """
    default sum_weights ne_positive unweighted_ne recalibrated_ne:coefficient=2 num_missing_labels accuracy precision
    precision:threshold=0.25:name=lenient mse r_squared tensor_weighted_avg:input=price
    segmented_ne:input=region:num_groups=3 gauc ndcg recall_session_level:k=2 xauc scalar output:input=price
    auprc:num_bins=4 grouped_auprc binarized_auc rauc grouped_rauc auc_standard_error
"""
TASKS = [
    Task("click", metrics=SELECTIONS.split()),
    Task("seconds", "regression"),
    Task("genre", "multiclass", classes=3),
    Task("tags", "multilabel", classes=2),
]

# What those selections meant when the folder was written.
OLD_DEFAULTS = dict.fromkeys(("gauc", "recall_session_level:k=2"), ":session_ids=per_batch")
OLD_DEFAULTS["ndcg"] = ":bounded=false:decreasing=true:session_ids=per_batch"
OLD_TASKS = [replace(task, metrics=[each + OLD_DEFAULTS.get(each, "") for each in task.metrics]) for task in TASKS]


def batch(number):
    """By formulas that no library can change."""
    row = np.arange(number * ROWS, (number + 1) * ROWS)
    return {
        ("click", "p"): (row * 37 % 64 + 0.5) / 64,
        ("click", "y"): np.where(row == 7, np.nan, row * 5 % 3 == 0),
        ("click", "w"): 1.0 + row % 3,
        ("seconds", "p"): row * 7 % 11 - 2.0,
        ("seconds", "y"): row * 3 % 13 - 2.0,
        ("genre", "p"): np.stack([row % 4, row % 5, row % 3], axis=1) / 4,
        ("genre", "y"): row * 7 // 5 % 3,
        ("tags", "p"): row % 4,
        ("tags", "y"): row // 3 % 4,
        "keys": row % 4,
        "session_id": row // 5,
        "region": row // 2 % 3,
        "price": row % 9 / 8,
    }


def open_run(raw, tasks=TASKS):
    fields = {"grouping_keys": True, "segment_by": "region", "on_invalid": "ON_INVALID_UNSPECIFIED"}
    return JudgedRun(raw, tasks, WINDOW, name="run", **fields)


def write_run(folder):
    with Daemon("--data-dir", str(folder), "--segment-bytes", "4KiB") as daemon, Raw(daemon.address) as raw:
        run = open_run(raw)
        for number in range(BATCHES):
            run.send(batch(number), names=NAMES)
        run.evaluate([batch(BATCHES)])
        run.writer.close()


def expect_run(folder, backend, opened_as, meaning):
    sealed = Oracle(meaning)
    sealed.add(batch(BATCHES))
    with (
        Daemon("--data-dir", str(folder), backend=backend) as daemon,
        Raw(daemon.address) as raw,
        open_run(raw, opened_as) as run,
    ):
        run.oracle.tasks = meaning
        run.segment_names = NAMES
        for number in range(BATCHES):
            run.oracle.add(batch(number))
        run.judge("as stored")
        run.judge("in the evaluation", run.call("GetEvaluation").snapshot, sealed)


@pytest.mark.parametrize("opened_as", [TASKS, OLD_TASKS], ids=["as then", "spelled out"])
def test_opens_version_1(backend, tmp_path, opened_as):
    shutil.copytree(FIXTURE, tmp_path / "data")
    expect_run(tmp_path / "data", backend, opened_as, OLD_TASKS)


def test_opens_what_it_writes(backend, tmp_path):
    write_run(tmp_path)
    if copy := os.environ.get("RECMETER_WRITE_FIXTURE"):  # For the fixture of a new format version.
        shutil.copytree(tmp_path, copy, ignore=shutil.ignore_patterns("lock", "*-journal"))
    expect_run(tmp_path, backend, TASKS, TASKS)
