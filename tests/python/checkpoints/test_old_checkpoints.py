"""What is left of a checkpoint as the job goes on."""

import numpy as np
import pytest
from checkpoint_support import train
from trainer_support import P, Y, assert_known_values

from recmeter import Checkpoint, Counts, Rewind
from support.waiting import PATIENCE, wait_for


def test_trainer_is_told_once_that_checkpoints_are_thinned_out(start, open_run, logged):
    start()
    run = open_run()
    for step in range(200):
        train(run, 1)
        run.state_dict()
        if step % 8 == 7:
            run.compute(PATIENCE)
    wait_for(lambda: logged("gives up some of the older ones") == 1)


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
