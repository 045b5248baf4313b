"""The intervals of two jobs' evaluations cover the truth 95% ± 2% of the time, as those of two tasks do.

RECMETER_JOIN_TRIALS sets the number of trials, and adds weighted rows without keys.
"""

import os

import numpy as np
import pytest
from test_interval_coverage import ROWS, TRIALS, USERS, World

import recmeter
from support.daemon import Daemon

JOIN_TRIALS = int(os.environ.get("RECMETER_JOIN_TRIALS", TRIALS))
TASKS = 100
WORLDS = {"clustered": World(91, clustered=True)}
if "RECMETER_JOIN_TRIALS" in os.environ:
    WORLDS["rows"] = World(90, weighted=True)


@pytest.mark.parametrize("world", WORLDS.values(), ids=WORLDS)
def test_paired_intervals_cover_the_truth(world):
    """A trial is a task. Each job sends its rows in an order of its own, and repeats some."""
    truth, random = world.truth(), np.random.default_rng([world.seed, 2])
    tasks = [f"t{i}" for i in range(TASKS)]
    hits = {(name, use): [] for name in ("auc", "ne") for use in ("overall", "slice")}
    with Daemon() as daemon, recmeter.Client(daemon.address) as client:
        options = {"server": daemon.address, "window": 1, "metrics": ["ne"], "segment_by": "country"}
        with recmeter.Run("a", tasks, **options) as a, recmeter.Run("b", tasks, **options) as b:
            for _ in range(JOIN_TRIALS // TASKS):
                for run, drawn in zip((a, b), world.draw(random, TASKS).values(), strict=True):
                    ids = np.resize(random.permutation(ROWS), ROWS + 50)
                    with run.evaluation("valid") as evaluation:
                        evaluation.update(
                            *(drawn[role][:, ids] for role in "pyw" if role in drawn),
                            grouping_keys=USERS[ids] if world.clustered else None,
                            inputs={"country": USERS[ids] < 100},
                            example_ids=ids,
                        )
                for task in client.compare("a", "b", evaluation="valid").tasks.values():
                    for (name, use), found in hits.items():
                        one = (task if use == "overall" else task.slices[0]).differences[name]
                        found.append(one.low <= truth["b"][name] - truth["a"][name] <= one.high)
    assert {len(found) for found in hits.values()} == {JOIN_TRIALS}
    shares = {key: float(np.mean(found)) for key, found in hits.items()}
    print(world, shares)
    assert all(0.93 <= share <= 0.97 for share in shares.values()), f"{world}: {shares}"
