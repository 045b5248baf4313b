"""The daemon and the sender freeze, die and return in mid-training. The trainer goes on and the counts add up."""

import ctypes
import math
import os
import random
import signal
import sys
import threading
import time
import traceback

import numpy as np
import pytest
from trainer_support import P, Y, assert_known_values, freeze, is_gone, sender_of

from recmeter import Counts, RecmeterError
from recmeter._core import library
from support.daemon import TRANSPORTS
from support.waiting import PATIENCE, wait_for

ROWS = 1000
BATCH = (np.tile(P, ROWS // 4), np.tile(Y, ROWS // 4))
RING_BYTES = 100_000  # Room for 12 batches.


@pytest.fixture(params=TRANSPORTS)
def start_either(request, start_daemon):
    """Starts a daemon that maps the ring, or one that gets the batches on the stream."""
    return lambda: start_daemon(*TRANSPORTS[request.param])


def train(run, steps):
    for _ in range(steps):
        run.update(*BATCH)
        counts = run.stats().batches
        assert counts.submitted == counts.acknowledged + counts.dropped + counts.pending
        assert counts.pending >= 0


def assert_daemon_agrees(run, steps, lost_batches=0):
    snapshot = run.compute(PATIENCE)
    counts = run.stats().batches
    assert (counts.submitted, counts.pending, snapshot.ranks[0].step) == (steps, 0, steps)
    missing = counts.dropped + lost_batches
    assert_known_values(snapshot, rows=(counts.acknowledged - lost_batches) * ROWS, incomplete=missing > 0)
    assert (snapshot.dropped_batches, snapshot.dropped_rows) == (missing, missing * ROWS)


def test_daemon_that_starts_late(open_run, start_daemon, logged):
    run = open_run(server=start_daemon.address, buffer_bytes=RING_BYTES)
    train(run, 100)
    assert run.stats().batches == Counts(submitted=100, dropped=88, pending=12)
    assert run.latest() is None
    wait_for(lambda: logged("cannot reach"))
    snapshot = run.compute(timeout=0.1)
    assert (snapshot.incomplete, snapshot.missing_ranks, snapshot.rows) == (True, (0,), 0)
    assert math.isnan(snapshot.tasks["default"].window["auc"])
    start_daemon()
    assert_daemon_agrees(run, 100)
    assert (logged("being dropped"), logged("Retrying")) == (1, 1)


@pytest.mark.parametrize("victim", ["daemon", "sender"])
def test_freeze(open_run, start_daemon, victim):
    daemon = start_daemon(*TRANSPORTS["stream"])
    run = open_run(server=daemon.address, buffer_bytes=RING_BYTES)
    train(run, 5)
    assert_daemon_agrees(run, 5)
    pid = daemon.process.pid if victim == "daemon" else sender_of()
    freeze(pid)
    train(run, 100)
    assert run.stats().batches == Counts(submitted=105, acknowledged=5, dropped=88, pending=12)
    stale = run.compute(timeout=0.1)
    assert (stale.incomplete, stale.missing_ranks, stale.rows) == (True, (0,), 5 * ROWS)
    assert "did not answer" in stale.error
    os.kill(pid, signal.SIGCONT)
    assert_daemon_agrees(run, 105)


def test_daemon_that_maps_the_ring_needs_no_sender_for_batches_or_values(open_run):
    run = open_run(buffer_bytes=RING_BYTES)
    train(run, 5)
    assert_daemon_agrees(run, 5)
    freeze(sender := sender_of())
    train(run, 10)
    wait_for(lambda: run.compute(timeout=1).rows == 15 * ROWS)
    train(run, 10)  # The sender alone frees the ring, and tells of drops.
    assert run.compute(timeout=0.1).incomplete
    os.kill(sender, signal.SIGCONT)
    assert_daemon_agrees(run, 25)


def test_drop_between_evaluation_batches_is_told_before_any_later_values(open_run, start_daemon):
    daemon = start_daemon()
    run = open_run(server=daemon.address, buffer_bytes=4 * RING_BYTES)
    large = [np.tile(np.float32(column), 10_000) for column in (P, Y)]  # It fits only a ring that is nearly empty.
    for step in range(2, 12, 2):
        run.update(P, Y)
        run.compute(PATIENCE)
        evaluation = run.evaluation("valid", on_full="drop")
        freeze(daemon.process.pid)
        for _ in range(4):
            evaluation.update(*(column[:4000] for column in large))
        run.update(*large, step=step)
        evaluation.update(P, Y)
        run.update(P, Y, step=step)
        os.kill(daemon.process.pid, signal.SIGCONT)
        assert run.compute(PATIENCE).dropped_rows == run.stats().rows.dropped == step // 2 * 40_000
        evaluation.finish()


def test_refusals_are_counted_although_the_sender_dies_far_behind(open_run, start_either):
    run = open_run(server=start_either().address, on_invalid="reject")
    run.update(P, Y)
    run.compute(PATIENCE)
    freeze(sender := sender_of())
    for _ in range(600):
        run.update(P + 1, Y)
    run.compute(timeout=0.1)
    os.kill(sender, signal.SIGKILL)
    assert run.compute(PATIENCE).refused_batches == run.stats().batches.refused == 600


def test_frozen_daemon_that_maps_the_ring(open_run, start_daemon):
    daemon = start_daemon()
    run = open_run(server=daemon.address, buffer_bytes=RING_BYTES)
    train(run, 5)
    assert_daemon_agrees(run, 5)
    freeze(daemon.process.pid)
    train(run, 3)
    assert "did not answer" in run.compute(timeout=0.1).error
    train(run, 100)
    os.kill(daemon.process.pid, signal.SIGCONT)
    assert_daemon_agrees(run, 108)


def test_daemon_restart_loses_the_run_but_no_pending_batch(open_run, start_either, logged):
    daemon = start_either()
    run = open_run(server=daemon.address, buffer_bytes=RING_BYTES)
    train(run, 5)
    assert_daemon_agrees(run, 5)
    daemon.kill()
    train(run, 20)
    start_either()
    assert_daemon_agrees(run, 25, lost_batches=5)
    assert logged("no longer has this run") == 1

    os.kill(sender_of(), signal.SIGKILL)
    train(run, 1)
    assert_daemon_agrees(run, 26, lost_batches=5)
    assert logged("no longer has this run") == 1


def test_new_run_counts_every_batch_of_a_lost_one_as_dropped(open_run, start_daemon):
    run = open_run(server=start_daemon.address, buffer_bytes=RING_BYTES)
    train(run, 20)
    daemon = start_daemon()
    assert run.compute(PATIENCE).dropped_batches == 8
    daemon.kill()
    train(run, 15)
    start_daemon()
    assert run.compute(PATIENCE).dropped_batches == 20 + 3


def test_killed_senders_lose_nothing_and_repeat_nothing(open_run, start_either, logged):
    run = open_run(server=start_either().address, buffer_bytes=RING_BYTES, on_full="block", block_timeout=PATIENCE)
    generator = random.Random(0)
    steps, sender = 0, None
    for _ in range(5):
        burst = generator.randrange(30, 100)  # More than the ring holds, so the sender dies at work.
        train(run, burst)
        steps += burst
        sender = sender_of(other_than=sender)
        os.kill(sender, signal.SIGKILL)
    assert_daemon_agrees(run, steps)
    assert (run.stats().batches.dropped, run.compute(PATIENCE).attempt) == (0, 1)
    assert logged("restarting it") == 1


@pytest.mark.parametrize("victim", ["daemon", "sender"])
def test_close_gives_up_at_its_deadline(open_run, start_daemon, logged, victim):
    daemon = start_daemon()
    run = open_run(server=daemon.address)
    run.compute(PATIENCE)
    sender = sender_of()
    pid = daemon.process.pid if victim == "daemon" else sender
    freeze(pid)
    train(run, 3)
    start = time.monotonic()
    run.close(timeout=0.5)
    assert 0.5 <= time.monotonic() - start < 30
    assert run.stats().batches == Counts(submitted=3, pending=3)
    assert logged("3 batches unacknowledged") == 1
    assert is_gone(sender)


def test_batch_holds_back_later_ones_until_it_has_landed(open_run, start_either, monkeypatch):
    """Plays a GPU whose copy is late."""
    run = open_run(server=start_either().address)
    run.compute(PATIENCE)
    late = []
    publish = library().publish

    def publish_early(ring, form, offset, step, is_whole, _landed):
        late.append(ctypes.c_int64.from_address(run._ring.address + offset))
        return publish(ring, form, offset, step, is_whole, False)

    with monkeypatch.context() as patch:
        patch.setattr(library(), "publish", publish_early)
        train(run, 1)
    train(run, 1)
    early = run.compute(timeout=0.2)
    assert (early.rows, early.incomplete) == (0, True)
    late[0].value = 1
    assert_daemon_agrees(run, 2)


def test_a_dead_daemon_costs_one_short_wait_however_long_the_timeouts(open_run, start_daemon):
    daemon = start_daemon()
    run = open_run(server=daemon.address)
    train(run, 5)
    assert_daemon_agrees(run, 5)
    daemon.kill()
    for _ in range(30):  # A wait each would outlast the test's own time limit.
        with run.evaluation("valid", timeout=3600) as evaluation:
            evaluation.update(P, Y)
        with pytest.raises(RecmeterError, match="cannot reach"):
            _ = evaluation.result
        assert "cannot reach" in run.compute(timeout=3600).error


def test_a_blocked_evaluation_does_not_hold_up_training_in_another_thread(open_run, start_daemon):
    run = open_run(server=start_daemon.address, buffer_bytes=RING_BYTES, block_timeout=3600)
    train(run, 20)
    evaluation = run.evaluation("valid")
    thread = threading.Thread(target=evaluation.update, args=BATCH)
    thread.start()
    wait_for(lambda: "wait_for_room" in traceback.format_stack(sys._current_frames()[thread.ident])[-1])
    train(run, 20)
    assert thread.is_alive()
    start_daemon()
    thread.join(PATIENCE)
    assert not thread.is_alive()
