"""A job's batches enter its window in order of step, and holding them back costs a trainer nothing."""

import contextlib
import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from trainer_support import P, Y, assert_equals_sklearn, assert_known_values, random_rows, trainer

import recmeter
from support.daemon import TRANSPORTS, Daemon
from support.waiting import PATIENCE, wait_for

# So whatever ends a wait here, it is not the daemon's own bound.
NO_BOUND = "--max-rank-wait-seconds=3600"

JOB = """
import json, random, time
import numpy as np
rank, last_step = int(os.environ["RANK"]), int(os.environ["LAST_STEP"])
rows = np.load(f"../rows{rank}.npy")
run = recmeter.Run("job", window=450, launch_id=os.environ["LAST_STEP"])
first_step = 1 + (run.load_state_dict(json.loads(os.environ["TOKEN"])).step if "TOKEN" in os.environ else 0)
delays = random.Random(rank + last_step)
for step in range(first_step, last_step + 1):
    time.sleep(delays.choice([0, 0, 0, 0, 0.1]) if rank else 0)
    run.update(*rows[:, step - 1])
    if step == 20:
        token = run.state_dict()
        run.compute(120)
        print(json.dumps(token))
sys.stdin.readline()
run.close(120)
"""


@pytest.fixture(scope="module", params=TRANSPORTS)
def daemon(request):
    with Daemon(NO_BOUND, *TRANSPORTS[request.param]) as daemon:
        yield daemon


def test_resumed_job_of_uneven_processes_has_the_window_of_an_uninterrupted_one(start_daemon, tmp_path):
    ranks, steps = 3, 24
    daemon = start_daemon(NO_BOUND, f"--data-dir={tmp_path / 'data'}")
    rows = np.array([random_rows(rank, 40, 25) for rank in range(ranks)])

    def launch(stack, last_step, **variables):
        variables |= {"WORLD_SIZE": str(ranks), "RECMETER_SERVER": daemon.address, "LAST_STEP": str(last_step)}
        return [stack.enter_context(trainer(tmp_path / str(r), JOB, RANK=str(r), **variables)) for r in range(ranks)]

    for rank in range(ranks):
        (tmp_path / str(rank)).mkdir()
        np.save(tmp_path / f"rows{rank}.npy", rows[rank])
    with recmeter.Client(daemon.address) as client, contextlib.ExitStack() as stack:
        first = launch(stack, 40)
        token, *_ = (process.stdout.readline() for process in first)
        wait_for(lambda: client.describe("job").checkpoints and client.snapshot("job").step > 21)
        for process in first:
            os.killpg(process.pid, signal.SIGKILL)
        second = launch(stack, steps, TOKEN=token)
        for process in second:
            process.stdin.close()
        assert [process.wait(PATIENCE) for process in second] == [0] * ranks
        snapshot = client.snapshot("job")
    in_step_order = rows[:, :, :steps].transpose(1, 2, 0, 3).reshape(3, -1)
    assert (snapshot.attempt, snapshot.rows, snapshot.late_rows) == (2, in_step_order.shape[1], 0)
    assert json.loads(token)["step"] == 20
    assert_equals_sklearn(snapshot.tasks["default"].window, *in_step_order[:, -450:])


def test_compute_covers_its_own_rows_without_a_rank_whose_rows_then_count_as_late(open_run):
    fast, slow = open_run(rank=0, world_size=2), open_run(rank=1, world_size=2)
    for _ in range(300):  # More than the daemon reads ahead.
        fast.update(P, Y)
    alone = fast.compute(timeout=2)
    assert_known_values(alone, rows=1200, incomplete=True)
    assert (alone.missing_ranks, alone.late_rows) == ((1,), 0)
    for _ in range(300):
        slow.update(P, Y)
    both = slow.compute(PATIENCE)
    assert_known_values(both, rows=2400)
    assert (both.late_rows, [rank.late_rows for rank in both.ranks]) == (299 * 4, [0, 299 * 4])


def test_ranks_with_unequal_updates_compute_and_evaluate_without_being_late(open_run):
    def train(rank):
        run = open_run(rank=rank, world_size=2)
        for _ in range(1 + 2 * rank):
            run.update(P, Y, step=100)
        computed = run.compute(PATIENCE)
        for step in range(1 + 2 * rank):
            run.update(P, Y, step=200 + step)
        with run.evaluation("valid", timeout=PATIENCE) as evaluation:
            evaluation.update(P, Y)
        return computed, evaluation.result

    start = time.monotonic()
    with ThreadPoolExecutor(2) as pool:
        (_, _), (computed, evaluated) = pool.map(train, range(2))
    assert time.monotonic() - start < PATIENCE / 2  # When the ranks would have given up on each other.
    assert_known_values(computed, rows=16)
    assert_known_values(evaluated, rows=8)
    assert [(rank.rows, rank.late_rows) for rank in evaluated.ranks] == [(8, 0), (24, 0)]


def test_rank_that_is_held_back_drops_nothing(open_run):
    run = open_run(rank=0, world_size=2, buffer_bytes=16 << 20)
    predictions, labels = np.tile(P, 1 << 14), np.tile(Y, 1 << 14)
    for _ in range(40):  # A quarter more than the ring takes.
        run.update(predictions, labels)
        wait_for(lambda: run.stats().batches.pending < 24)
    assert run.stats().batches.dropped == 0


def test_close_delivers_what_is_held_back(open_run, client, run_name):
    run = open_run(rank=1, world_size=2)
    for _ in range(300):
        run.update(P, Y)
    run.close(timeout=2)
    assert run.stats().batches.acknowledged == 300
    assert_known_values(client.snapshot(run_name), rows=1200, incomplete=True)
