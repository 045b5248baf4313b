"""How much disk a run takes, with the daemon's default sizes."""

import numpy as np
import pytest

from support.disk import folder_bytes
from support.waiting import PATIENCE, wait_for

WINDOW, BATCH = 100_000, 10_000
WINDOW_BYTES = 12 * WINDOW
STATE_BYTES = 300_000  # Of one task with up to a few million uniform scores.


@pytest.fixture
def runs(start_daemon, tmp_path):
    start_daemon("--data-dir", tmp_path / "data")
    return tmp_path / "data" / "runs"


@pytest.fixture
def open_run(open_run, start_daemon):
    return lambda **options: open_run(server=start_daemon.address, on_full="block", block_timeout=PATIENCE, **options)


def send(target, windows, seed):
    random = np.random.default_rng(seed)
    for _ in range(windows * WINDOW // BATCH):
        p = random.random(BATCH, dtype=np.float32)
        target.update(p, (random.random(BATCH) < p).astype(np.float32), np.ones(BATCH, np.float32))


def test_disk_follows_the_windows_and_a_finished_run_keeps_no_more(runs, open_run):
    run = open_run(window=WINDOW)
    checkpoints = []
    for seed in range(3):
        send(run, 5, seed)
        with run.evaluation("valid", timeout=PATIENCE) as evaluation:
            send(evaluation, 3, seed)
        checkpoints.append((run.state_dict(), run.compute(PATIENCE)))
    send(run, 10, 3)
    run.compute(PATIENCE)
    for_curves = 3 * WINDOW_BYTES + 1000  # The latest evaluation's kept rows, which are no part of the log.
    wait_for(lambda: folder_bytes(runs) - for_curves <= (3 + 2) * WINDOW_BYTES + 6 * STATE_BYTES)
    run.close()
    wait_for(lambda: folder_bytes(runs) - for_curves <= (3 + 1) * 1.1 * WINDOW_BYTES + 5 * STATE_BYTES)

    run = open_run(window=WINDOW)
    for token, then in reversed(checkpoints):
        assert not run.load_state_dict(token, timeout=PATIENCE).window_lost
        now = run.compute(PATIENCE)
        assert (now.rows, now.window_rows) == (then.rows, WINDOW)
        assert now.tasks["default"].window == pytest.approx(then.tasks["default"].window, rel=1e-10)
        assert now.tasks["default"].lifetime == pytest.approx(then.tasks["default"].lifetime, rel=1e-10)


def test_openings_add_at_most_a_tenth_at_200_tasks(start_daemon, open_run, tmp_path):
    tasks, rows, steps = 200, 1024, 15
    start_daemon("--data-dir", tmp_path / "data", "--segment-bytes", "1MiB")
    run = open_run(tasks=[f"task{index}" for index in range(tasks)], window=rows * steps)
    random = np.random.default_rng(1)
    for _ in range(steps):
        # Few buckets for each task, so that several segments fit in a short test.
        p = random.integers(1, 256, (tasks, rows)).astype(np.float32) / 256
        run.update(p, (p > 0.5).astype(np.float32))
    assert run.compute(PATIENCE).window_rows == rows * steps
    assert len(list(tmp_path.rglob("*.log"))) > 2
    assert 1 < folder_bytes(tmp_path / "data" / "runs") / (8 * tasks * rows * steps) <= 1.1
