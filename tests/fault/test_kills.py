"""SIGKILL at random points under 4 ranks. RECMETER_KILLS says how often, and RECMETER_SEED where."""

import collections
import os
import select
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from jobs import SEGMENT_BYTES, settle
from oracle import Oracle, random_rows, send

from support.waiting import wait_for

KILLS = int(os.environ.get("RECMETER_KILLS", 12))
SEED = int(os.environ.get("RECMETER_SEED", 0))

RANKS = 4
STEPS = 12  # Per round.
BATCH_ROWS = 500
ROW_BYTES = 20
ROUND_ROWS = (RANKS * STEPS + 1) * BATCH_ROWS
# The ranks' batches interleave in an unknown order, so each round ends with one batch that is sent alone. The window's
# edge falls inside such a batch.
WINDOW = 3 * ROUND_ROWS + BATCH_ROWS // 3


class Killer:
    def __init__(self, service, ranks, generator):
        self.kills = 0
        self.moments = collections.Counter()
        self._service = service
        self._ranks = ranks
        self._generator = generator
        self._recovery_seconds = 0.0

    def strike(self):
        """Kills the daemon, perhaps once more as it recovers, and leaves it running."""
        aim, delay, again, share = self._generator.random(4)
        if aim < 0.4 and self._sees_new_segment():
            self._kill("at a rotation")
        else:
            time.sleep(delay * 0.01)
            self._kill("with batches in flight" if any(run.stats().batches.pending for run in self._ranks) else "idle")
        if again < 0.4 and 1 < self.kills < KILLS:  # Twice running would quarantine the run.
            self._begin_start()
            time.sleep(share * self._recovery_seconds)
            ready, _, _ = select.select([self._service.daemon.process.stdout], [], [], 0)
            self._kill("just after recovery" if ready else "during recovery")
        self._begin_start()
        began = time.monotonic()
        self._service.daemon.wait_until_ready()
        self._recovery_seconds = time.monotonic() - began

    def _sees_new_segment(self):
        """Watches for a moment, without sleeping, so that a kill can follow the creation of the file closely."""

        def files():
            return {name for _, _, names in os.walk(self._service.data_dir) for name in names}

        before, deadline = files(), time.monotonic() + 0.04
        while time.monotonic() < deadline:
            if files() - before:
                return True
        return False

    def _begin_start(self):
        """Returns at the daemon's first log line, since loading the program takes longer than recovery."""
        self._service.start(wait=False)
        wait_for(self._service.daemon.log, poll_seconds=0.001)

    def _kill(self, moment):
        assert self._service.daemon.process.poll() is None, "the daemon ended by itself"
        self._service.daemon.kill()
        self.kills += 1
        self.moments[moment] += 1


@pytest.mark.parametrize("service", ["ring", "stream"], indirect=True)
@pytest.mark.timeout(300 + 10 * KILLS)
def test_values_equal_the_oracles_after_every_kill(service):
    print(f"RECMETER_SEED={SEED}")
    assert ROUND_ROWS * ROW_BYTES > SEGMENT_BYTES, "every round should rotate the log"
    generator = np.random.default_rng(SEED)
    # A small ring holds the trainer back, so that the daemon is at work when the kill comes.
    ranks = service.launch(RANKS, window=WINDOW, buffer_bytes=4 * BATCH_ROWS * ROW_BYTES)
    settle(ranks)
    oracle, killer = Oracle(WINDOW), Killer(service, ranks, np.random.default_rng([SEED, 1]))

    while killer.kills < KILLS:
        fatal_batch = generator.integers(RANKS * STEPS)
        with ThreadPoolExecutor(1) as pool:
            for batch in range(RANKS * STEPS):
                oracle.add(rows := random_rows(generator, BATCH_ROWS))
                send(ranks[batch % RANKS], rows)
                if batch == fatal_batch:
                    strike = pool.submit(killer.strike)
        strike.result()
        step = settle(ranks).ranks[0].step
        oracle.add(rows := random_rows(generator, BATCH_ROWS))
        send(last := ranks[generator.integers(RANKS)], rows, step=step)
        # The others show that they have no more for the step by reading it again.
        oracle.check(settle(sorted(ranks, key=lambda run, last=last: run is last)))

    for run in ranks:
        run.close()
        assert run.stats().rows.acknowledged == run.stats().rows.submitted
    service.crash_and_restart()
    with service.client() as client:
        snapshot = client.snapshot("job")
    oracle.check(snapshot)
    assert snapshot.attempt == 1
    assert [rank.rows for rank in snapshot.ranks] == [run.stats().rows.submitted for run in ranks]
    print(f"{killer.kills} kills over {snapshot.rows} rows: {dict(killer.moments)}")
