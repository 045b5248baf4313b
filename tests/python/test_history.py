"""`Client.history` and `Client.spikes`."""

import numpy as np
import pytest

import recmeter


def test_every_page_of_a_large_history_arrives_with_its_spike(start_daemon):
    daemon = start_daemon()
    random = np.random.default_rng(0)
    losses = []
    with recmeter.Run("r", server=daemon.address, window=1000, segment_by="shop") as run:
        for step in range(1, 61):
            p = random.uniform(0.05, 0.95, 3000).astype(np.float32)
            y = random.random(3000) < p
            p = 1 - p if 40 <= step <= 42 else p
            losses.append(-np.log(np.where(y, p, 1 - p.astype(np.float64))).mean())
            run.update(p, y, inputs={"shop": np.arange(3000) % 300}, step=step)
    with recmeter.Client(daemon.address) as client:
        points = client.history("r", parts=True)  # Over 2 MiB.
        (spike,) = client.spikes("r")
    assert [(point.first_step, point.step) for point in points] == [(step, step) for step in range(1, 61)]
    tasks = [point.snapshot.tasks["default"] for point in points]
    assert [task.interval["log_loss"] for task in tasks] == pytest.approx(losses, rel=1e-10)
    rank, *shops = tasks[40].interval_parts
    assert (rank.name, rank.rank, rank.interval["ne"]) == ("rank=0", 0, tasks[40].interval["ne"])
    assert [(shop.column, shop.name, shop.interval["rows"]) for shop in shops] == [
        ("shop", str(value), 10) for value in range(300)
    ]
    assert (spike.task, spike.first_step, spike.last_step, spike.rows) == ("default", 40, 42, 9000)
    assert points[0].snapshot.flat()["default/interval/log_loss"] == tasks[0].interval["log_loss"]
