"""A daemon that keeps its address and data folder across restarts, and jobs whose ranks all live in this process."""

import contextlib
import itertools
from concurrent.futures import ThreadPoolExecutor

import recmeter
from support.daemon import IN_ORDER_OF_ARRIVAL, Daemon
from support.waiting import PATIENCE

SEGMENT_BYTES = 256 << 10


class Service:
    def __init__(self, folder, backend, flags=()):
        self._flags = flags
        self.address = f"unix:{folder}/socket"
        self.data_dir = folder / "data"
        self.backend = backend
        self._launches = itertools.count()
        self._runs = contextlib.ExitStack()
        self.start()

    def start(self, wait=True, backend=None):
        flags = ("--data-dir", self.data_dir, "--segment-bytes", str(SEGMENT_BYTES), *self._flags)
        self.daemon = Daemon(*flags, backend=backend or self.backend, listen=self.address, wait=wait)

    def crash_and_restart(self, backend=None):
        self.daemon.kill()
        self.start(backend=backend)

    def take_batches_as_they_arrive(self):
        self._flags = (*self._flags, IN_ORDER_OF_ARRIVAL)
        self.crash_and_restart()

    def launch(self, world_size, name="job", **options):
        """Returns the ranks of a new start of a job. They never drop a batch."""
        patient = {"on_full": "block", "block_timeout": PATIENCE, "close_timeout": PATIENCE}
        job = {"server": self.address, "world_size": world_size, "launch_id": str(next(self._launches))}
        ranks = [
            recmeter.Run(name, rank=rank, **{"window": 1000} | patient | job | options) for rank in range(world_size)
        ]
        for run in ranks:
            self._runs.callback(run.close, timeout=0)
        return ranks

    def client(self):
        return recmeter.Client(self.address, timeout=PATIENCE)

    def close(self):
        self._runs.close()
        self.daemon.stop()
        print(self.daemon.log())


def on_each(ranks, call):
    """Calls all the ranks at once, as their own processes would."""
    with ThreadPoolExecutor(len(ranks)) as pool:
        return list(pool.map(call, ranks))


def settle(ranks):
    """Returns a snapshot of everything that the ranks have submitted."""
    for run in ranks:
        snapshot = run.compute(PATIENCE)
        assert (snapshot.error, snapshot.incomplete) == (None, False)
    return snapshot
