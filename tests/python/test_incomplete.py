"""A value that lacks rows says so, and by default a private daemon lacks none."""

import os
import signal
import time

import numpy as np
import pytest
from trainer_support import P, Y, assert_known_values, evaluate, freeze, sender_of

import recmeter
from support.cli import Cli
from support.daemon import BIN_DIR, TRANSPORTS, Daemon
from support.slow_link import slow_link
from support.waiting import PATIENCE, wait_for

BIG = np.tile(P, 4096), np.tile(Y, 4096)  # 128 KiB.


@pytest.fixture
def remote():
    """A daemon that gets its batches on the stream, and a client of it."""
    with Daemon(*TRANSPORTS["stream"]) as daemon, recmeter.Client(daemon.address) as client:
        yield daemon, client


def test_drops_reach_the_daemon_ahead_of_the_backlog(remote, open_run, run_name):
    daemon, client = remote
    with slow_link(daemon.address, 4e6) as address:
        run = open_run(server=address, buffer_bytes=128 << 20)
        run.update(*BIG)
        run.compute(PATIENCE)
        while run.stats().batches.dropped < 100:
            run.update(*BIG)
        latest, stats = run.latest(), run.stats()
        assert (latest.incomplete, latest.dropped_rows) == (True, stats.rows.dropped)
        flat = latest.flat()
        assert (flat["incomplete"], flat["step"] + flat["steps_behind"]) == (1, stats.batches.submitted)

        seen = wait_for(lambda: (snapshot := client.snapshot(run_name)).dropped_rows == stats.rows.dropped and snapshot)
        assert seen.incomplete
        assert seen.rows < stats.rows.pending / 2
        Cli(daemon.address).run("check", run_name, "default.window.auc > 0.7", code=6)


def test_rank_that_leaves_with_a_backlog_leaves_the_run_incomplete(remote, open_run, run_name):
    daemon, client = remote
    with slow_link(daemon.address, 4e6) as address:
        run = open_run(server=address)
        for _ in range(1000):
            run.update(*BIG)
        wait_for(lambda: run.stats().batches.acknowledged > 100)
        assert not client.snapshot(run_name).incomplete
        run.close(timeout=0)
        assert wait_for(lambda: (snapshot := client.snapshot(run_name)).incomplete and snapshot).dropped_rows == 0


@pytest.mark.parametrize("loss", ["dropped", "refused"])
def test_snapshot_is_incomplete_while_its_window_spans_lost_rows(start_daemon, open_run, tmp_path, loss):
    daemon = start_daemon("--data-dir", tmp_path)
    run = open_run(server=daemon.address, window=12, buffer_bytes=4096, on_invalid="reject")
    run.update(P, Y)
    assert_known_values(run.compute(PATIENCE))
    if loss == "refused":
        run.update(P + 1, Y)
    else:
        freeze(sender := sender_of())
        while not run.stats().batches.dropped:
            run.update(P, Y)
        assert run.latest().incomplete
        os.kill(sender, signal.SIGCONT)
    wait_for(lambda: run.compute(PATIENCE) and not run.stats().batches.pending)
    daemon.kill()
    start_daemon("--data-dir", tmp_path)
    for _ in range(3):
        snapshot = run.compute(PATIENCE)
        assert (snapshot.incomplete, snapshot.missing_ranks, run.latest().incomplete) == (True, (), True)
        run.update(P, Y)
    assert (run.compute(PATIENCE).incomplete, run.latest().incomplete) == (False, False)


def test_latest_is_incomplete_once_the_rank_is_fenced_out(open_run):
    old, new = open_run(), open_run(resume=True)
    old.update(P, Y)
    old.compute(PATIENCE)
    new.update(P, Y)
    assert "taken the run over" in wait_for(lambda: (latest := old.latest()).incomplete and latest).error


@pytest.mark.parametrize("calls", [1, 40])
def test_private_daemon_takes_40_million_rows_at_once_or_in_quick_pieces(monkeypatch, calls):
    monkeypatch.setenv("PATH", f"{BIN_DIR}:{os.environ['PATH']}")
    predictions, labels = np.tile(P, 10_000_000 // calls), np.tile(Y, 10_000_000 // calls)
    with recmeter.Run("large") as run:
        for _ in range(calls):
            run.update(predictions, labels)
        snapshot = run.compute(PATIENCE)
    assert_known_values(snapshot, rows=40_000_000)
    assert snapshot.step == calls


def test_update_larger_than_the_ring_is_one_step_and_keeps_its_order(open_run):
    run = open_run(buffer_bytes=4096, window=4000)
    run.update(np.tile(P, 2000), np.concatenate([np.tile(1 - Y, 1000), np.tile(Y, 1000)]))
    with run.evaluation("valid") as evaluation:
        evaluation.update(*BIG)
    snapshot = run.compute(PATIENCE)
    assert_known_values(snapshot, rows=8000)
    assert snapshot.step == 1
    assert_known_values(evaluation.result, rows=len(BIG[0]))


def test_update_is_not_cut_silently_for_a_metric_that_is_defined_per_batch(open_run, logged):
    run = open_run(buffer_bytes=4096, metrics=["xauc"])
    run.update(*BIG)
    assert run.compute(PATIENCE).incomplete
    assert logged("raise buffer_bytes") == 1


def test_frozen_daemon_ends_the_wait_for_an_evaluation(start_daemon, open_run):
    daemon = start_daemon()
    run = open_run(server=daemon.address)
    with run.evaluation("valid") as evaluation:
        evaluation.update(P, Y)
        start = time.monotonic()  # Before the daemon's last sign of life.
        run.compute(PATIENCE)
        freeze(daemon.process.pid)
    assert 15 <= time.monotonic() - start < 40  # The connection's own checks would take over a minute.
    with pytest.raises(recmeter.RecmeterError, match="did not answer"):
        _ = evaluation.result
    daemon.process.send_signal(signal.SIGCONT)
    run.update(P, Y)
    wait_for(lambda: run.stats().batches.acknowledged)  # Until a sign of life, compute does not wait.
    assert_known_values(run.compute(PATIENCE))


def test_run_is_incomplete_until_every_rank_has_joined(daemon, open_run, client, run_name):
    first = open_run(rank=0, world_size=2)
    first.update(P, Y)
    assert wait_for(lambda: (latest := first.latest()) and latest.rows and latest).incomplete
    Cli(daemon.address).run("check", run_name, "default.window.auc > 0.7", code=6)
    open_run(rank=1, world_size=2).update(P, Y)
    assert_known_values(first.compute(PATIENCE), rows=8)
    assert not client.snapshot(run_name).incomplete


def test_latest_says_that_the_configuration_is_refused(open_run):
    run = open_run(metrics=["no_such_metric"])
    run.update(P, Y)
    latest = wait_for(run.latest)
    assert latest.incomplete
    assert "no_such_metric" in latest.error


def check_evaluation(daemon, name, *flags, code):
    return Cli(daemon.address).run("check", name, "window.auc > 0.7", "--evaluation", "valid", *flags, code=code).stdout


@pytest.mark.parametrize("by_another_job", [False, True])
def test_evaluation_is_outdated_by_a_later_one_that_was_left_unfinished(daemon, open_run, client, by_another_job):
    run = open_run()
    evaluate(run, Y)
    if by_another_job:
        run.close()
        run = open_run()
    run.evaluation("valid").update(P, 1 - Y)
    run.compute(PATIENCE)
    check_evaluation(daemon, run.name, code=0)
    run.close()
    wait_for(lambda: client.evaluation(run.name, "valid").error)
    assert "left unfinished" in check_evaluation(daemon, run.name, code=6)
    check_evaluation(daemon, run.name, "--allow-incomplete", code=0)
    evaluate(open_run(), Y)
    check_evaluation(daemon, run.name, code=0)


def test_evaluation_stays_outdated_when_the_job_resumes(start_daemon, open_run, tmp_path):
    daemon = start_daemon("--data-dir", tmp_path)
    run = open_run(server=daemon.address)
    run.update(P, Y)
    evaluate(run, Y)
    token = run.state_dict()
    run.evaluation("valid").update(P, 1 - Y)
    run.close()
    run = open_run(server=daemon.address)
    run.load_state_dict(token, timeout=PATIENCE)
    run.update(P, Y)
    run.compute(PATIENCE)
    assert "left unfinished" in check_evaluation(daemon, run.name, code=6)
    daemon.kill()
    daemon = start_daemon("--data-dir", tmp_path)
    assert "left unfinished" in check_evaluation(daemon, run.name, code=6)
    evaluate(run, Y)
    check_evaluation(daemon, run.name, code=0)


def test_evaluation_that_survives_a_rewind_is_the_latest(start_daemon, open_run, tmp_path):
    daemon = start_daemon("--data-dir", tmp_path)
    run = open_run(server=daemon.address)
    run.update(P, Y)
    evaluate(run, Y)
    token = run.state_dict()
    run.update(P, Y)
    evaluate(run, 1 - Y)
    check_evaluation(daemon, run.name, code=5)
    run.load_state_dict(token, timeout=PATIENCE)
    check_evaluation(daemon, run.name, code=0)


@pytest.mark.parametrize(("steps_after", "code"), [(0, 0), (1, 6)])
def test_evaluation_is_outdated_by_a_rewind_to_before_it(start_daemon, open_run, tmp_path, steps_after, code):
    daemon = start_daemon("--data-dir", tmp_path)
    run = open_run(server=daemon.address)
    run.update(P, Y)
    token = run.state_dict()
    for _ in range(steps_after):
        run.update(P, Y)
    evaluate(run, Y)
    run.load_state_dict(token, timeout=PATIENCE)
    assert ("rewound to step 1" in check_evaluation(daemon, run.name, code=code)) == bool(steps_after)
