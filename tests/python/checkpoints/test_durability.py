"""What the sender does for a daemon that has a data folder."""

import shutil
import signal

import numpy as np
from checkpoint_support import NO_INTERVAL, preempted_job, train
from trainer_support import P, Y, assert_known_values, freeze

from recmeter import Counts
from support.waiting import PATIENCE, wait_for


def test_sender_asks_for_syncs_when_the_ring_fills_and_at_the_end(start, open_run):
    start(*NO_INTERVAL)
    run = open_run(buffer_bytes=16384, on_full="block", block_timeout=PATIENCE)
    train(run, 1001)
    run.close()
    assert run.stats().batches == Counts(submitted=1001, acknowledged=1001)


def test_power_cut_loses_nothing(start, open_run, client, tmp_path):
    daemon = start(*NO_INTERVAL)
    run = open_run()
    train(run, 5)
    run.compute(PATIENCE)
    wait_for(lambda: run.stats().batches.pending == 0)
    freeze(daemon.process.pid)
    shutil.copytree(tmp_path / "data", tmp_path / "synced")
    daemon.process.send_signal(signal.SIGCONT)
    train(run, 5)
    wait_for(lambda: client.snapshot(run.name).rows == 40)
    assert run.stats().batches == Counts(submitted=10, acknowledged=5, pending=5)

    daemon.kill()
    shutil.rmtree(tmp_path / "data")
    (tmp_path / "synced").rename(tmp_path / "data")
    start(*NO_INTERVAL)
    assert_known_values(run.compute(PATIENCE), rows=40)


def test_batches_wait_while_the_daemon_has_no_room_on_disk(start, open_run, logged):
    daemon = start("--max-disk-bytes", "1000000")
    run = open_run()
    run.update(np.tile(P, 50_000), np.tile(Y, 50_000))
    wait_for(lambda: logged("--max-disk-bytes"))
    assert run.stats().batches == Counts(submitted=1, pending=1)
    daemon.stop()
    start()
    assert_known_values(run.compute(PATIENCE), rows=200_000)


def test_sender_gives_the_daemons_reason_when_the_limit_ends_a_busy_stream(start, open_run, logged):
    # Whether a write meets the end of the stream is a race, so several senders run it.
    runs = [open_run(window=10_000_000, rank=rank, world_size=4) for rank in range(4)]
    for run in runs:
        for _ in range(300):
            run.update(np.tile(P, 2000), np.tile(Y, 2000))
    start("--max-disk-bytes", "1000000")
    wait_for(lambda: logged("--max-disk-bytes") == len(runs) or logged("Internal error"))
    assert not logged("Internal error")


def test_damaged_run_is_reported_without_a_wait(start, open_run, client, tmp_path):
    daemon = start()
    preempted_job(open_run())
    daemon.stop()
    (segment,) = (tmp_path / "data").rglob("*.log")
    data = bytearray(segment.read_bytes())
    data[len(data) // 2] ^= 1
    segment.write_bytes(data)
    start()
    run = open_run()
    damage = client.describe(run.name).damage
    assert segment.name in damage
    assert segment.name in run.compute(float("inf")).error
