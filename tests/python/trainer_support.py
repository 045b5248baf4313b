"""Rows with known values, the reference for any others, and ways to watch a trainer's processes."""

import contextlib
import math
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from support.daemon import BIN_DIR, ROOT
from support.waiting import PATIENCE, wait_for

# Three of the four positive/negative pairs are in order. Every value is exact in bfloat16.
P = np.array([0.875, 0.625, 0.375, 0.125], np.float32)
Y = np.array([1, 0, 1, 0], np.float32)


def evaluate(run, labels):
    with run.evaluation("valid", timeout=PATIENCE) as evaluation:
        evaluation.update(P, labels)
    return evaluation.result


def assert_known_values(snapshot, rows=4, incomplete=False):
    """For P and Y, repeated any number of times."""
    window = snapshot.tasks["default"].window
    assert (snapshot.error, snapshot.incomplete, snapshot.rows) == (None, incomplete, rows)
    assert (window["auc"], window["ne"]) == pytest.approx((0.75, 0.8038413), abs=1e-7)


def random_rows(seed, *shape):
    """Returns float32 predictions, labels and weights."""
    generator = np.random.default_rng(seed)
    predictions = generator.uniform(0.01, 0.99, shape)
    columns = (predictions, generator.random(shape) < predictions, generator.uniform(0.5, 2, shape))
    return tuple(column.astype(np.float32) for column in columns)


def assert_equals_sklearn(values, predictions, labels, weights=None):
    """Both sides sum float32 inputs in float64, so 1e-9 leaves room only for the order of the sums."""
    p, y = np.asarray(predictions, np.float64), np.asarray(labels, np.float64)
    w = np.ones_like(p) if weights is None else np.asarray(weights, np.float64)
    rate = np.average(y, weights=w)
    loss = -np.average(np.log(np.where(y == 1, p, 1 - p)), weights=w)
    expected = {
        "auc": roc_auc_score(y, p, sample_weight=w),
        "ne": loss / -(rate * math.log(rate) + (1 - rate) * math.log(1 - rate)),
        "calibration": w @ p / (w @ y),
        "ctr": rate,
    }
    assert {name: values[name] for name in expected} == pytest.approx(expected, abs=1e-9)


def children(pid, command_part):
    """The live children of a process whose command line contains some text."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            parent = int((folder / "stat").read_text().rpartition(")")[2].split()[1])
            if parent == pid and command_part.encode() in (folder / "cmdline").read_bytes():
                found.append(int(folder.name))
    return found


def sender_of(trainer=None, other_than=None):
    """Waits until a trainer has exactly one sender, and returns its pid."""

    def only_sender():
        pids = children(trainer or os.getpid(), "recmeter-sender")
        return len(pids) == 1 and pids[0] != other_than and pids[0]

    return wait_for(only_sender)


def freeze(pid):
    os.kill(pid, signal.SIGSTOP)
    wait_for(lambda: "T (stopped)" in Path(f"/proc/{pid}/status").read_text())


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


def holds_a_ring(pid):
    links = []
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            links.append(os.readlink(descriptor))
    return "recmeter-ring" in Path(f"/proc/{pid}/maps").read_text() + " ".join(links)


def trainer_environment(**variables):
    """Lets another Python find the package, the tests' helpers and recmeterd."""
    paths = [str(ROOT / "client" / "python"), str(ROOT / "tests"), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths), "PATH": f"{BIN_DIR}:{os.environ['PATH']}", **variables}


@contextlib.contextmanager
def trainer(folder, source, **variables):
    """Runs a script, without a __main__ guard, in a process group of its own. It has P, Y and recmeter."""
    script = folder / "trainer.py"
    script.write_text(f"import os, sys, recmeter\nP, Y = {P.tolist()}, {Y.tolist()}\n{textwrap.dedent(source)}")
    with subprocess.Popen(
        [sys.executable, script],
        env=trainer_environment(PYTHONUNBUFFERED="1", **variables),
        cwd=folder,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()
