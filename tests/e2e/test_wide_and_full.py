"""Runs of the most tasks, and daemons whose memory is full."""

import os

import numpy as np
import pytest

import recmeter
from support.daemon import Daemon
from support.waiting import PATIENCE, wait_for

PREDICTIONS, LABELS = np.float32([0.875, 0.625, 0.375, 0.125]), np.float32([1, 0, 1, 0])


def test_most_tasks_are_read_evaluated_and_resumed(backend, tmp_path):
    names = [f"task{index}" for index in range(4096)]
    predictions = np.tile(PREDICTIONS, (len(names), 1))
    labels = np.stack([1 - LABELS if index % 3 == 0 else LABELS for index in range(len(names))])
    wanted = [0.25 if index % 3 == 0 else 0.75 for index in range(len(names))]

    def aucs(snapshot, scope):
        return [getattr(snapshot.tasks[name], scope)["auc"] for name in names]

    flags = ("--data-dir", tmp_path, "--max-host-memory-bytes", "1GiB")
    with (
        Daemon(*flags, backend=backend) as daemon,
        recmeter.Run("wide", names, window=1000, server=daemon.address) as run,
    ):
        run.update(predictions, labels)
        token = run.state_dict()
        run.update(predictions, 1 - labels)
        assert set(aucs(run.compute(PATIENCE), "window")) == {0.5}
        with run.evaluation("valid") as evaluation:
            evaluation.update(predictions, labels)
        assert aucs(evaluation.result, "window") == wanted
    with (
        Daemon(*flags, backend=backend) as daemon,
        recmeter.Run("wide", names, window=1000, server=daemon.address) as run,
    ):
        run.load_state_dict(token, timeout=PATIENCE)
        snapshot = run.compute(PATIENCE)
        assert (snapshot.rows, aucs(snapshot, "window"), aucs(snapshot, "lifetime")) == (4, wanted, wanted)


@pytest.mark.parametrize("ring_bytes", ["0", "16GiB"])
def test_window_that_cannot_grow_goes_on_when_another_run_is_deleted(ring_bytes, caplog):
    batch = np.tile(PREDICTIONS, 100_000), np.tile(LABELS, 100_000)
    with (
        Daemon("--max-host-memory-bytes", "36MiB", "--max-ring-bytes", ring_bytes) as daemon,
        recmeter.Client(daemon.address) as client,
        recmeter.Run("first", server=daemon.address, close_timeout=0) as first,
        recmeter.Run("second", server=daemon.address) as second,
    ):
        first.update(*batch)
        assert first.compute(PATIENCE).rows == 400_000
        second.update(*batch)
        wait_for(lambda: "cannot grow" in caplog.text and "--max-host-memory-bytes" in caplog.text)
        client.delete("first")
        snapshot = second.compute(PATIENCE)
        assert (snapshot.rows, snapshot.incomplete, snapshot.tasks["default"].window["auc"]) == (400_000, False, 0.75)


def test_question_that_does_not_fit_is_refused_for_a_finished_run():
    predictions, labels = np.tile(PREDICTIONS, (2, 5000)), np.tile(LABELS, (2, 5000))
    with Daemon("--max-host-memory-bytes", "30MiB") as daemon, recmeter.Client(daemon.address) as client:
        with recmeter.Run("done", ["a", "b"], window=200_000, server=daemon.address) as run:
            for _ in range(10):
                run.update(predictions, labels)
            run.compute(PATIENCE)
        with pytest.raises(recmeter.RecmeterError, match="--max-host-memory-bytes"):
            client.compare("done", "a", "b")
        assert client.snapshot("done").tasks["a"].window["auc"] == 0.75


def test_default_window_that_is_too_large_for_the_host_takes_rows_and_says_how_many(caplog):
    tasks = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") // (12 * 10_000_000) + 1
    if tasks > 4096:
        pytest.skip("the machine has too much memory")
    with Daemon() as daemon, recmeter.Run("wide", list(map(str, range(tasks))), server=daemon.address) as run:
        run.update(np.tile(PREDICTIONS, (tasks, 1)), np.tile(LABELS, (tasks, 1)))
        assert {task.window["auc"] for task in run.compute(PATIENCE).tasks.values()} == {0.75}
        wait_for(lambda: "has memory for only" in caplog.text)
