"""What `state_dict` gives, and what its checkpoint outlives."""

import io
import json
import os
import signal

import pytest
import torch
from checkpoint_support import NO_INTERVAL, preempted_job, train
from trainer_support import P, Y, assert_known_values, freeze, is_gone, sender_of, trainer

from recmeter import Rewind
from support.waiting import PATIENCE, wait_for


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


def test_state_dict_on_the_way_to_loading_expires_nothing(start, open_run):
    start("--keep-checkpoints", "1")
    token = preempted_job(open_run())
    run = open_run()
    assert run.state_dict().keys() == token.keys()
    run.compute(PATIENCE)
    assert run.load_state_dict(token, timeout=PATIENCE).rows == 8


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
