"""A training job that moves only when a test tells it to."""

import base64
import itertools
import math
import struct

from raw_calls import RawWriter

from support.daemon import IN_ORDER_OF_ARRIVAL
from support.waiting import wait_for

# Flags for a daemon that takes a run to be quiet soon after each step.
RECORDING = ("--history-interval-ms", "20", IN_ORDER_OF_ARRIVAL)

# With the labels 1, 0, 1, 0, these predictions have the AUC that is their key.
PREDICTIONS = {
    0.0: (0.25, 0.75, 0.25, 0.75),
    0.25: (0.125, 0.375, 0.625, 0.875),
    0.5: (0.5, 0.5, 0.5, 0.5),
    0.75: (0.875, 0.625, 0.375, 0.125),
    1.0: (0.75, 0.25, 0.75, 0.25),
}
ONE_CLASS, INVALID = "one class", "invalid"


def _columns(auc):
    def column(values):
        return {"dtype": "DTYPE_FLOAT32", "data": base64.b64encode(struct.pack("<4f", *values)).decode()}

    labels = {ONE_CLASS: (1, 1, 1, 1), INVALID: (1, 0, 1, math.nan)}.get(auc, (1, 0, 1, 0))
    return {"predictions": column(PREDICTIONS.get(auc, PREDICTIONS[1.0])), "labels": column(labels)}


class Job:
    """Its window holds one batch of four rows. A rank joins with its first message. A `launch` is a new start."""

    def __init__(self, raw, run="r", tasks=("click", "like"), world_size=1, launch=None):
        self._raw, self._run, self._world_size = raw, run, world_size
        self._writers, self._sequences = {}, {}
        self._launch = launch or "launch"
        if launch is None:
            self._id = raw.open(run, window=4, tasks=tasks).run_id
            return
        config = {"tasks": [{"name": task} for task in tasks], "window_rows": 4}
        self._id = raw.call("StartRun", run=run, config=config, purpose="PURPOSE_TRAIN", **self._place(0)).run_id

    def _place(self, rank):
        membership = {"rank": rank, "world_size": self._world_size, "launch_id": self._launch}
        return {"writer_id": f"{self._launch}-{rank}", "membership": membership}

    def writer(self, rank=0):
        if rank not in self._writers:
            self._writers[rank] = RawWriter(self._raw, self._run, run_id=self._id, **self._place(rank))
            self._sequences[rank] = itertools.count(1)
        return self._writers[rank]

    def send(self, step, *aucs, rank=0, **fields):
        """One batch, with an AUC, ONE_CLASS or INVALID for each task."""
        writer = self.writer(rank)
        batch = {"sequence": next(self._sequences[rank]), "step": step, "rows": 4, "tasks": list(map(_columns, aucs))}
        writer.settle({"batch": batch | fields})

    def report(self, rank=0, **progress):
        """Sends news without rows, and waits until it has taken effect."""
        writer = self.writer(rank)
        response = writer.send({"progress": progress})
        while not response.acknowledgement.progress_count:
            response = writer.send()

    def record(self, step, *aucs):
        """Sends a batch and waits for its point in the history."""
        self.send(step, *aucs)
        wait_for(lambda: self._raw.call("GetHistory", run=self._run, min_step=step).points)
