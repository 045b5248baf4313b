"""What `load_state_dict` does, and how it fails."""

import os
import shutil
import signal

import pytest
from checkpoint_support import preempted_job, train
from trainer_support import P, Y, assert_known_values, sender_of

import recmeter
from recmeter import Rewind
from support.cli import Cli
from support.waiting import PATIENCE, wait_for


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
