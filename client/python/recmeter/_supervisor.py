"""Keeps a sender process alive and talks to it."""

import contextlib
import dataclasses
import itertools
import multiprocessing.connection
import os
import queue
import selectors
import subprocess
import sys
import threading
import time

from recmeter._errors import Reporter
from recmeter._messages import Answer, Claim, Latest, Notice, Refused, Reply, Request, Seat, Settings

# The sender finds its modules where the trainer does, and never runs the trainer's __main__.
_BOOTSTRAP = (
    "import os, sys; sys.path[:] = os.environ['RECMETER_SENDER_PATH'].split(os.pathsep); "
    "from recmeter._sender.main import main; main()"
)
_PACKAGE_ROOT = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_HEALTHY_AFTER_SECONDS = 5.0
_LONGEST_RESTART_DELAY_SECONDS = 5.0
_REPLY_SLACK_SECONDS = 0.5


class Supervisor:
    """Its thread sleeps until the sender speaks or dies, so it does not compete for the interpreter lock."""

    def __init__(self, settings: Settings, ring_fd: int, reporter: Reporter) -> None:
        self._ring_fd = ring_fd
        self._reporter = reporter
        self._environment = {
            "GRPC_VERBOSITY": "NONE",
            **os.environ,
            "RECMETER_SENDER_PATH": os.pathsep.join([*map(os.path.abspath, sys.path), _PACKAGE_ROOT]),
            "GRPC_ENABLE_FORK_SUPPORT": "0",
            "OPENBLAS_NUM_THREADS": "1",
        }
        self._ids = itertools.count()
        self._waiting: dict[int, tuple[Request, queue.SimpleQueue[Reply]]] = {}
        # Guards starting, stopping and sending. Re-entrant, because a signal handler may close the run.
        self._lock = threading.RLock()
        self._stopped = threading.Event()
        self._stopped.set()
        self.settings = settings
        self.seat = Seat()
        self.latest: Latest | None = None
        self.refusal: str | None = None

    @property
    def is_running(self) -> bool:
        return not self._stopped.is_set()

    def start(self, settings: Settings, new_attempt: bool) -> None:
        """Also after `stop`."""
        self.settings = settings
        self.latest = self.refusal = None
        if new_attempt:
            self.seat = Seat()
        self._stopped = threading.Event()
        with self._lock:
            self._spawn(quiet=False)
        self._thread = threading.Thread(target=self._supervise, name="recmeter-supervisor", daemon=True)
        self._thread.start()

    def amend(self, claim: Claim) -> None:
        with self._lock:
            self.settings = dataclasses.replace(self.settings, claim=claim)
            if not self._send(claim, time.monotonic() + _HEALTHY_AFTER_SECONDS):
                self._process.kill()  # Its successor gets the whole settings.

    def call(self, request: Request) -> Reply:
        """Returns in time, whatever state the sender is in."""
        request_id = next(self._ids)
        replies: queue.SimpleQueue[Reply] = queue.SimpleQueue()
        try:
            with self._lock:
                self._waiting[request_id] = (request, replies)
                self._send((request_id, request), request.deadline)
            wait = request.deadline + request.grace + _REPLY_SLACK_SECONDS - time.monotonic()
            return replies.get(timeout=max(wait, 0))
        except queue.Empty:
            return Reply(error="the sender process did not answer in time")
        finally:
            self._waiting.pop(request_id, None)

    def stop(self) -> None:
        if not self.is_running:
            return
        with self._lock:
            self._stopped.set()
            self._process.kill()  # It keeps no state of its own, and may be frozen.
        self._thread.join(timeout=5)
        for _, replies in list(self._waiting.values()):
            replies.put(Reply(error="the run was closed or rewound"))

    def _spawn(self, quiet: bool) -> None:
        ours, theirs = multiprocessing.connection.Pipe()
        with theirs:
            fds = (self._ring_fd, theirs.fileno())
            self._process = subprocess.Popen(
                [sys.executable, "-c", _BOOTSTRAP, str(os.getpid()), *map(str, fds)],
                pass_fds=fds,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL if quiet else None,
                start_new_session=True,  # Out of reach of the terminal's Ctrl-C, so that it can still flush.
            )
        self._connection = ours
        self._send(self.settings)
        for request_id, (request, _) in list(self._waiting.items()):
            self._send((request_id, request), request.deadline)

    def _send(self, message: object, deadline: float = 0.0) -> bool:
        """A dead sender's successor gets the request again. A frozen sender's full socket lets it time out.

        A new sender's socket may be full for a moment, with the certificates in its settings.
        """
        with contextlib.suppress(OSError), selectors.PollSelector() as selector:
            selector.register(self._connection.fileno(), selectors.EVENT_WRITE)
            if selector.select(timeout=min(deadline - time.monotonic(), _HEALTHY_AFTER_SECONDS)):
                self._connection.send(message)
                return True
        return False

    def _supervise(self) -> None:
        early_deaths = 0
        while True:
            started = time.monotonic()
            self._relay()
            with self._lock:
                self._connection.close()
            self._process.kill()
            status = self._process.wait()
            if self._stopped.is_set():
                return
            self._reporter.warn_once("sender", f"the sender process ended with status {status}; restarting it")
            early_deaths = early_deaths + 1 if time.monotonic() - started < _HEALTHY_AFTER_SECONDS else 0
            self._stopped.wait(min(0.1 * early_deaths, _LONGEST_RESTART_DELAY_SECONDS))
            with self._lock, contextlib.suppress(OSError):  # If it cannot start now, the next round tries again.
                if not self._stopped.is_set():
                    self._spawn(quiet=early_deaths > 1)

    def _relay(self) -> None:
        """Handles the sender's messages until it is dead."""
        with contextlib.suppress(EOFError, OSError):
            while self._process.poll() is None:  # A forked worker may be keeping the other end open.
                if not self._connection.poll(1.0):
                    continue
                match self._connection.recv():
                    case Latest() as latest:
                        self.latest = latest
                    case Seat() as seat:
                        self.seat = seat
                    case Refused(reason):
                        self.refusal = reason
                    case Notice(kind, message):
                        self._reporter.warn_once(kind, message)
                    case Answer(request_id, reply) if waiting := self._waiting.get(request_id):
                        waiting[1].put(reply)
