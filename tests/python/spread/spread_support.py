"""A run whose tasks are spread over three daemons."""

import contextlib

import numpy as np
from trainer_support import assert_equals_sklearn

import recmeter
from support.cli import Cli
from support.daemon import TRANSPORTS, Daemon
from support.waiting import PATIENCE

TASKS = ["e", "d", "c", "b", "a"]  # Two, two and one, and not in the order of their names.


class Fleet(contextlib.ExitStack):
    """Three daemons with data folders. The last gets its batches as one on another host does."""

    def __init__(self, folder):
        super().__init__()
        self._folder = folder
        self.servers = [f"unix:{folder}/{index}" for index in range(3)]
        self.daemons = [None] * 3
        self.cli = Cli(",".join(self.servers))
        for index in range(3):
            self.start(index)
        self.client = self.enter_context(recmeter.Client(self.servers))

    def start(self, index):
        flags = ("--data-dir", f"{self._folder}/data{index}", *TRANSPORTS["stream" if index == 2 else "ring"])
        self.daemons[index] = self.enter_context(Daemon(*flags, listen=self.servers[index]))

    def open(self, name, tasks=TASKS, **options):
        run = recmeter.Run(name, tasks, **{"server": self.servers, "window": 1000, "close_timeout": PATIENCE} | options)
        self.callback(run.close, timeout=0)
        return run


def assert_values(snapshot, columns, only=TASKS):
    assert list(snapshot.tasks) == TASKS
    for name in only:
        assert_equals_sklearn(snapshot.tasks[name].window, *(column[TASKS.index(name)] for column in columns))


def joined(*batches):
    return [np.concatenate(columns, axis=1) for columns in zip(*batches, strict=True)]


def verdicts(result):
    return {line.split()[1].partition(".")[0]: line.split()[0] for line in result.stdout.splitlines()}
