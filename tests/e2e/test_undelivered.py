"""A job that ends while the daemon has no room for its batches must not pass for complete."""

import numpy as np
import pytest

import recmeter
from support.cli import Cli
from support.daemon import Daemon
from support.waiting import PATIENCE, wait_for


@pytest.mark.parametrize("limit", ["--max-host-memory-bytes", "--max-disk-bytes"])
def test_check_fails_when_a_batch_never_found_room(limit, tmp_path, caplog):
    predictions, labels = np.float32([0.875, 0.625, 0.375, 0.125]), np.float32([1, 0, 1, 0])
    with Daemon("--data-dir", tmp_path, limit, "8MiB", backend="cpu") as daemon:
        with recmeter.Run("job", server=daemon.address, close_timeout=0) as run:
            run.update(predictions, labels)
            assert not run.compute(PATIENCE).incomplete
            run.update(np.tile(predictions, 300_000), np.tile(labels, 300_000))
            wait_for(lambda: limit in caplog.text)
        with recmeter.Client(daemon.address) as client:
            wait_for(lambda: not client.snapshot("job").ranks[0].connected)
            snapshot = client.snapshot("job")
        assert (snapshot.rows, snapshot.incomplete) == (4, True)
        Cli(daemon.address).run("check", "job", "window.auc > 0.5", code=6)
