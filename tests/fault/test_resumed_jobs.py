"""Jobs that are pre-empted and resume from a checkpoint, while the daemon crashes too."""

import numpy as np
import pytest
from jobs import on_each, settle
from oracle import Oracle, random_rows, send

from support.waiting import PATIENCE, wait_for

STEP_ROWS = 3000  # Over all ranks. A few steps fill a segment of the log.
WINDOW = 20_000


def rows_of(step, seed=0):
    return random_rows(np.random.default_rng([seed, step]), STEP_ROWS)


def train(ranks, steps, seed=0):
    """Uses the default step count. Another seed gives rows that the final values must not include."""
    for step in steps:
        for run in ranks:
            send(run, rows_of(step, seed)[:, run.rank :: len(ranks)])


def uninterrupted(steps):
    oracle = Oracle(WINDOW)
    for step in range(steps):
        oracle.add(rows_of(step))
    return oracle


def resume(ranks, token):
    rewinds = on_each(ranks, lambda run: run.load_state_dict(token, timeout=PATIENCE))
    assert {(rewind.rows, rewind.missing_rows, rewind.short_ranks) for rewind in rewinds} == {
        (token["step"] * STEP_ROWS, 0, ())
    }


def test_rewind_edge_case(service):
    (run,) = service.launch(1)
    run.update([0.875, 0.625], [1, 0])
    token = run.state_dict()
    run.update([0.0625, 0.9375], [1, 0])
    settle([run])
    service.crash_and_restart()
    (run,) = service.launch(1)
    run.load_state_dict(token, timeout=PATIENCE)
    run.update([0.375, 0.125], [1, 0])
    snapshot = settle([run])
    assert (snapshot.rows, snapshot.window_rows) == (4, 4)
    for values in (snapshot.tasks["default"].window, snapshot.tasks["default"].lifetime):
        actual = [values[name] for name in ("auc", "ne", "log_loss", "calibration")]
        assert actual == pytest.approx([0.75, 0.8038413, 0.5571803, 1], abs=1e-7)


def test_one_rank_gets_the_window_of_an_uninterrupted_job(service):
    """Each start runs on for more than a window after its checkpoint, and the last two resume from the same one."""
    token, step = None, 0
    for new_steps, crash in [(20, False), (3, True), (0, False), (2, True)]:
        ranks = service.launch(1, window=WINDOW)
        if token:
            resume(ranks, token)
            uninterrupted(step).check(settle(ranks))
        train(ranks, range(step, step := step + new_steps))
        uninterrupted(step).check(settle(ranks))
        token = ranks[0].state_dict()
        train(ranks, range(15), seed=1)
        ranks[0].close()
        if crash:
            service.crash_and_restart()
    resume(ranks := service.launch(1, window=WINDOW), token)
    service.crash_and_restart()
    uninterrupted(step).check(settle(ranks))


@pytest.mark.parametrize("world_size", [1, 3, 4])
def test_three_ranks_resume_as(service, world_size):
    """Rank 0 is far past the checkpoint before the others begin, so the rows to keep are no prefix of the log."""
    service.take_batches_as_they_arrive()
    old = service.launch(3, window=WINDOW)
    for run in old:
        for step in range(40):
            send(run, rows_of(step, seed=int(step >= 15))[:, run.rank :: 3])
            if step == 14:
                token = run.state_dict()
        wait_for(lambda run=run: run.stats().batches.pending == 0)
    for run in old:
        run.close()
    service.crash_and_restart()

    ranks = service.launch(world_size, window=WINDOW)
    resume(ranks, token)
    train(ranks, range(15, 20))
    snapshot = settle(ranks)
    uninterrupted(20).check_lifetime(snapshot)
    assert (snapshot.window_rows, [rank.step for rank in snapshot.ranks]) == (WINDOW, [20] * world_size)


def test_running_ranks_roll_back_together_each_with_its_own_token(service):
    ranks = service.launch(3, window=WINDOW)
    train(ranks, range(5))
    tokens = [run.state_dict() for run in ranks]
    train(ranks, range(5), seed=1)
    rewinds = on_each(ranks, lambda run: run.load_state_dict(tokens[run.rank], timeout=PATIENCE))
    assert [(rewind.rows, rewind.missing_rows) for rewind in rewinds] == [(5 * STEP_ROWS, 0)] * 3
    train(ranks, [5])
    uninterrupted(6).check(settle(ranks))


def test_rank_that_resumes_late_does_not_undo_the_others_new_rows(service):
    service.take_batches_as_they_arrive()
    old = service.launch(2, window=WINDOW)
    train(old, range(3))
    settle(old)
    token = old[0].state_dict()
    train(old, range(3), seed=1)
    settle(old)
    ranks = service.launch(2, window=WINDOW)
    for run in ranks:
        resume([run], token)
        send(run, rows_of(3)[:, run.rank :: 2])
        wait_for(lambda run=run: run.stats().batches.pending == 0)
        service.crash_and_restart()
    uninterrupted(4).check(settle(ranks))


def test_rank_whose_batches_ended_early_is_named(service):
    old = service.launch(2)
    train(old, range(2))
    settle(old)
    old[1].close()
    train(old[:1], [2])
    token = old[0].state_dict()
    old[0].close()
    assert service.launch(1)[0].load_state_dict(token, timeout=PATIENCE).short_ranks == (1,)


def test_old_ranks_stay_fenced_out_across_a_restart(service):
    old = service.launch(2, window=WINDOW)
    train(old, range(3))
    settle(old)
    token = old[1].state_dict()
    settle(old)
    resume(ranks := service.launch(2, window=WINDOW), token)
    service.daemon.kill()
    train(old, range(3), seed=1)
    service.start()
    for run in old:
        assert "another start of the job" in run.compute(PATIENCE).error
    train(ranks, [3])
    snapshot = settle(ranks)
    uninterrupted(4).check(snapshot)
    assert snapshot.attempt == 2


def test_evaluations_survive_a_crash_before_and_after_they_are_sealed(service):
    ranks = service.launch(2)
    evaluations = [run.evaluation("valid", timeout=PATIENCE) for run in ranks]
    oracle = Oracle(window=10 * STEP_ROWS)
    for step in range(10):
        oracle.add(rows_of(step))
        send(evaluations[step % 2], rows_of(step))
        if step == 6:
            train(ranks, [0], seed=1)
            wait_for(lambda: all(run.stats().batches.pending == 0 for run in ranks))  # The rings keep no copy.
            service.crash_and_restart()
    on_each(evaluations, lambda evaluation: evaluation.finish())
    for evaluation in evaluations:
        assert not evaluation.result.incomplete
        oracle.check(evaluation.result)

    train(ranks, range(20), seed=1)  # The segments with its rows are deleted.
    settle(ranks)
    service.crash_and_restart()
    with service.client() as client:
        assert client.evaluation("job", "valid").tasks == evaluations[0].result.tasks


def test_either_engine_continues_what_the_other_wrote(service, gpu):
    other = {"cpu": "gpu", "gpu": "cpu"}[service.backend]
    ranks = service.launch(1, window=WINDOW)
    train(ranks, range(20))
    token = ranks[0].state_dict()
    train(ranks, range(20, 30))
    settle(ranks)
    service.crash_and_restart(backend=other)
    snapshot = settle(ranks)
    assert snapshot.backend == other
    uninterrupted(30).check(snapshot)
    resume(ranks, token)
    uninterrupted(20).check(settle(ranks))
