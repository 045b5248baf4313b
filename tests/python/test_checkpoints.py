"""state_dict and load_state_dict, and what the sender does for a daemon that has a data folder."""

import io
import json
import os
import shutil
import signal

import numpy as np
import pytest
import torch
from trainer_support import P, Y, assert_known_values, freeze, is_gone, sender_of, trainer

import recmeter
from recmeter import Checkpoint, Counts, Rewind
from support.cli import Cli
from support.waiting import PATIENCE, wait_for

NO_INTERVAL = ("--sync-interval-ms", "3600000")


@pytest.fixture
def start(start_daemon, tmp_path):
    return lambda *flags: start_daemon("--data-dir", tmp_path / "data", *flags)


@pytest.fixture
def open_run(open_run, start_daemon):
    return lambda **options: open_run(server=start_daemon.address, **options)


@pytest.fixture
def client(start_daemon):
    with recmeter.Client(start_daemon.address) as client:
        yield client


def train(run, steps, predictions=P):
    for _ in range(steps):
        run.update(predictions, Y)


def preempted_job(run):
    """Two good steps, a checkpoint, and three steps that a rewind must undo."""
    train(run, 2)
    run.compute(PATIENCE)
    token = run.state_dict()
    train(run, 3, 1 - P)
    run.close()
    return token


def test_token_survives_json_and_weights_only_loading(start, open_run):
    start()
    token = preempted_job(open_run())
    file = io.BytesIO()
    torch.save(json.loads(json.dumps(token)), file)
    file.seek(0)
    run = open_run()
    rewind = run.load_state_dict(torch.load(file, weights_only=True), timeout=PATIENCE)
    assert rewind == Rewind(step=2, rows=8, missing_rows=0, short_ranks=())
    assert run.state_dict() == token
    assert_known_values(run.compute(PATIENCE), rows=8)
    train(run, 1)
    snapshot = run.compute(PATIENCE)
    assert_known_values(snapshot, rows=12)
    assert snapshot.ranks[0].step == 3


def test_token_of_the_first_release_loads(start, open_run, run_name):
    start()
    run = open_run()
    preempted_job(run)
    token = {"version": 1, "run": run_name, "step": 2, "origin": f"{run.latest().run_id}/1/0/8"}
    for origin in (token["origin"], "/0/0/8"):  # The second is from before the daemon's first answer.
        assert open_run().load_state_dict(token | {"origin": origin}, timeout=PATIENCE).rows == 8


def test_checkpoint_with_a_full_ring_and_no_daemon_reports_its_missing_rows(start, open_run, logged):
    run = open_run(buffer_bytes=4096)
    train(run, 100)
    token = run.state_dict()
    queued = run.stats().rows.pending
    assert 0 < queued < 400
    start()
    run.compute(PATIENCE)
    train(run, 1, 1 - P)
    run.close()
    rewind = open_run().load_state_dict(token, timeout=PATIENCE)
    assert (rewind.step, rewind.rows, rewind.missing_rows) == (100, queued, 400 - queued)
    assert logged(f"{400 - queued} of rank 0's rows") == 1


def test_checkpoint_outlives_a_killed_sender(start, open_run):
    start()
    run = open_run()
    train(run, 1)
    run.compute(PATIENCE)
    freeze(sender := sender_of())
    token = run.state_dict()
    os.kill(sender, signal.SIGKILL)
    run.close()
    assert open_run().load_state_dict(token, timeout=PATIENCE).rows == 4


def test_checkpoint_outlives_a_trainer_that_is_killed_at_once(start, open_run, run_name, tmp_path):
    daemon = start(*NO_INTERVAL)
    source = f"""
        import json
        run = recmeter.Run({run_name!r}, window=100_000)
        run.compute({PATIENCE})
        input()
        run.update(P, Y)
        print(json.dumps(run.state_dict()))
        os.kill(os.getpid(), 9)
    """
    with trainer(tmp_path, source, RECMETER_SERVER=daemon.address) as process:
        sender = sender_of(process.pid)
        token = json.loads(process.communicate("\n")[0])
    wait_for(lambda: is_gone(sender))
    assert open_run().load_state_dict(token, timeout=PATIENCE).rows == 4


def test_running_process_rolls_back_more_than_once(start, open_run):
    start()
    run = open_run()
    train(run, 2)
    token = run.state_dict()
    for _ in range(2):
        train(run, 3, 1 - P)
        assert run.load_state_dict(token, timeout=PATIENCE).rows == 8
        with run.evaluation("valid", timeout=PATIENCE) as evaluation:
            evaluation.update(P, Y)
        assert evaluation.result.evaluation.ordinal == 0
    train(run, 1)
    later = run.state_dict()
    assert run.load_state_dict(later, timeout=PATIENCE) == Rewind(step=3, rows=12, missing_rows=0, short_ranks=())
    assert_known_values(run.compute(PATIENCE), rows=12)


def test_token_from_before_the_first_update_undoes_step_zero(start, open_run):
    start()
    first = open_run()
    token = first.state_dict()
    first.close()
    for _ in range(2):
        run = open_run()
        assert run.load_state_dict(token, timeout=PATIENCE).rows == 0
        run.update(P, Y, step=0)
        assert_known_values(run.compute(PATIENCE), rows=4)
        run.close()


def test_token_from_before_the_first_update_overrides_resume(start, open_run):
    start()
    run = open_run(resume=True)
    token = run.state_dict()
    train(run, 1, 1 - P)
    run.compute(PATIENCE)
    run.load_state_dict(token, timeout=PATIENCE)
    train(run, 1)
    assert_known_values(run.compute(PATIENCE), rows=4)


def test_rank_that_reads_before_it_loads_joins_the_rank_that_has_loaded(start, open_run):
    start()
    token = preempted_job(open_run())
    ranks = [open_run(rank=rank, world_size=2) for rank in (0, 1)]
    for run in ranks:
        run.compute(0.5)
        assert run.load_state_dict(token, timeout=PATIENCE).rows == 8
    for run in ranks:
        train(run, 1)
    for run in ranks:
        assert_known_values(run.compute(PATIENCE), rows=16)


@pytest.mark.parametrize("refused_step", [2, 4])
def test_rewind_keeps_another_ranks_gap_from_before_the_checkpoint(start, open_run, refused_step):
    start()
    fast, slow = (open_run(rank=rank, world_size=2, on_invalid="reject") for rank in (0, 1))
    train(fast, 3)
    token = fast.state_dict()
    train(fast, 20)
    wait_for(lambda: not fast.stats().batches.pending)
    for step in range(1, 5):
        slow.update(P + (step == refused_step), Y)
    for run in (fast, slow):
        run.close()
    run = open_run(on_invalid="reject")
    run.load_state_dict(token, timeout=PATIENCE)
    assert run.compute(PATIENCE).incomplete == (refused_step == 2)


def test_trainer_is_told_once_that_checkpoints_are_thinned_out(start, open_run, logged):
    start()
    run = open_run()
    for step in range(200):
        train(run, 1)
        run.state_dict()
        if step % 8 == 7:
            run.compute(PATIENCE)
    wait_for(lambda: logged("gives up some of the older ones") == 1)


def test_state_dict_on_the_way_to_loading_expires_nothing(start, open_run):
    start("--keep-checkpoints", "1")
    token = preempted_job(open_run())
    run = open_run()
    assert run.state_dict().keys() == token.keys()
    run.compute(PATIENCE)
    assert run.load_state_dict(token, timeout=PATIENCE).rows == 8


def test_rewind_waits_for_a_daemon_that_is_away(start, open_run, logged):
    daemon = start()
    token = preempted_job(open_run())
    daemon.kill()
    run = open_run()
    assert run.load_state_dict(token, timeout=0.1) is None
    assert logged("is put off") == 1
    train(run, 1)
    os.kill(sender_of(), signal.SIGKILL)
    start()
    snapshot = run.compute(PATIENCE)
    assert_known_values(snapshot, rows=12)
    assert snapshot.ranks[0].step == 3


def test_rewind_that_was_put_off_and_then_fails_is_logged(start, open_run, start_daemon, logged):
    daemon = start()
    token = preempted_job(open_run())
    daemon.kill()
    run = open_run()
    assert run.load_state_dict(token, timeout=0) is None
    train(run, 1)
    start_daemon()
    assert_known_values(run.compute(PATIENCE), rows=4)
    assert logged("was not rewound to step 2") == 1


@pytest.mark.parametrize("ranks", [1, 2])
def test_old_token_restores_the_lifetime_values_and_says_so(start, open_run, client, logged, ranks):
    flags = ("--keep-checkpoints", "2", "--segment-bytes", "4096")
    daemon = start(*flags)
    runs = [open_run(window=8, rank=rank, world_size=ranks) for rank in range(ranks)]
    tokens = []
    for turn in range(5):
        for run in runs:
            train(run, 20, 1 - P if turn else P)
            tokens.append(run.state_dict())
        runs[0].compute(PATIENCE)
    info = client.describe(runs[0].name)
    assert info.checkpoints == (Checkpoint(attempt=1, step=80), Checkpoint(attempt=1, step=100))
    assert [checkpoint.step for checkpoint in info.older_checkpoints] == [20, 40, 60]
    for run in runs:
        run.close()
    daemon.kill()
    daemon = start(*flags)

    run = open_run(window=8)
    rewind = run.load_state_dict(tokens[0], timeout=PATIENCE)
    assert rewind == Rewind(step=20, rows=80 * ranks, missing_rows=0, short_ranks=(), window_lost=True)
    assert logged("the window begins empty") == 1
    snapshot = run.compute(PATIENCE)
    assert (snapshot.window_rows, snapshot.tasks["default"].lifetime["auc"]) == (0, 0.75)
    train(run, 1, 1 - P)
    run.compute(PATIENCE)
    daemon.kill()
    start(*flags)
    snapshot = run.compute(PATIENCE)
    assert (snapshot.rows, snapshot.window_rows, snapshot.tasks["default"].window["auc"]) == (80 * ranks + 4, 4, 0.25)
    assert client.curves(run.name).window_rows == 4


def test_reads_of_the_state_do_not_cost_the_checkpoint_its_window(start, open_run):
    start("--segment-bytes", "4096")
    run = open_run(window=8)
    train(run, 100)
    token = run.state_dict()
    for _ in range(10):
        train(run, 1, 1 - P)
        run.state_dict()
    train(run, 50, 1 - P)
    run.close()
    run = open_run(window=8)
    assert not run.load_state_dict(token, timeout=PATIENCE).window_lost
    assert_known_values(run.compute(PATIENCE), rows=400)


def test_superseded_checkpoint_raises_and_the_run_goes_on(start, open_run):
    start()
    run = open_run()
    tokens = []
    for _ in range(3):
        train(run, 1)
        tokens.append(run.state_dict())
    run.load_state_dict(tokens[1], timeout=PATIENCE)
    run.close()
    run = open_run()
    with pytest.raises(recmeter.RecmeterError, match=r"not rewound to step 3.*superseded") as error:
        run.load_state_dict(tokens[2], timeout=PATIENCE)
    assert error.value.code == "FAILED_PRECONDITION"
    assert_known_values(run.compute(PATIENCE), rows=8)
    assert run.load_state_dict(tokens[0], timeout=PATIENCE).rows == 4


def test_token_of_a_lost_run_does_not_continue_another(start, open_run, run_name):
    daemon = start()
    token = preempted_job(open_run())
    Cli(daemon.address).run("delete", run_name)
    preempted_job(open_run())
    run = open_run()
    with pytest.raises(recmeter.RecmeterError, match="is lost"):
        run.load_state_dict(token, timeout=PATIENCE)
    assert run.compute(PATIENCE).rows == 0
    train(run, 1)
    assert_known_values(run.compute(PATIENCE))


def test_lost_run_raises(start, open_run, tmp_path):
    daemon = start()
    token = preempted_job(open_run())
    daemon.stop()
    shutil.rmtree(tmp_path / "data")
    start()
    with pytest.raises(recmeter.RecmeterError, match="is lost") as error:
        open_run().load_state_dict(token, timeout=PATIENCE)
    assert error.value.code == "NOT_FOUND"


def test_daemon_without_a_data_folder_warns_at_saving_and_raises_at_loading(start_daemon, open_run, logged):
    start_daemon()
    token = preempted_job(open_run())
    assert logged("has no --data-dir") == 1
    with pytest.raises(recmeter.RecmeterError, match="without --data-dir"):
        open_run().load_state_dict(token, timeout=PATIENCE)


def test_bad_token_raises_and_changes_nothing(open_run):
    run = open_run()
    train(run, 2)
    token = run.state_dict()
    for bad, message in [
        (None, "not a NoneType"),
        ({"model": token}, "not a token"),
        (token | {"step": "2"}, "not a token"),
        (token | {"origin": "a/b"}, "not a token"),
        (token | {"version": 2}, "upgrade recmeter"),
        (token | {"run": "other"}, "belongs to run 'other'"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            run.load_state_dict(bad)
    assert (run.state_dict(), run.stats().batches.pending) == (token, 2)


def test_state_dict_after_close_warns_only_of_a_new_checkpoint(start, open_run, logged):
    start()
    for saved_in_time, warnings in [(True, 0), (False, 1)]:
        run = open_run()
        train(run, 1)
        if saved_in_time:
            run.state_dict()
        run.close()
        assert run.state_dict()["step"] == 1
        assert logged("came after close") == warnings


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


def test_job_at_the_disk_limit_goes_on_to_newer_checkpoints(start, open_run, logged):
    daemon = start("--max-disk-bytes", "1000000")
    run = open_run(window=22_000)  # 190 kB: there is room for its own and for two checkpoints'.
    run.compute(PATIENCE)
    tokens = []
    for _ in range(3):
        for _ in range(80):
            run.update(np.tile(P, 250), np.tile(Y, 250))
        tokens.append(run.state_dict())
    for _ in range(80):
        run.update(np.tile(P, 250), np.tile(Y, 250))
    run.close()
    assert (run.stats().batches, logged("--max-disk-bytes")) == (Counts(submitted=320, acknowledged=320), 0)
    assert daemon.log().count("gave up its checkpoint") == logged("gave up its checkpoint at step 80") == 1
    run = open_run(window=22_000)
    rewinds = [run.load_state_dict(token, timeout=PATIENCE) for token in tokens[1::-1]]
    assert [(rewind.rows, rewind.window_lost) for rewind in rewinds] == [(160_000, False), (80_000, True)]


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


def test_history_is_bounded_by_step_and_time_and_forgets_what_a_rewind_undid(start, open_run, client):
    start("--history-interval-ms", "20")
    run = open_run()
    run.compute(PATIENCE)
    tokens = {}

    def steps(**bounds):
        return sorted({point.step for point in client.history(run.name, **bounds)} - {None})

    for step in (1, 2, 3):
        train(run, 1)
        tokens[step] = run.state_dict()
        wait_for(lambda step=step: step in steps())
    point = client.history(run.name, metrics=["auc"], min_step=2, max_step=2)[0]
    assert (point.step, point.snapshot.rows, point.snapshot.tasks["default"].window) == (2, 8, {"auc": 0.75})
    assert steps(min_time=point.snapshot.time) == [2, 3]
    assert steps(max_time=point.snapshot.time) == [1, 2]
    assert steps(max_points=1) == [3]
    run.load_state_dict(tokens[2], timeout=PATIENCE)
    assert steps() == [1, 2]
    with pytest.raises(TypeError, match="min_time must be a datetime"):
        client.history(run.name, min_time=0)
