"""Keeps a recmeter-sender process alive and talks to it. core/process/trainer_link.h is the other end."""

import contextlib
import itertools
import json
import os
import queue
import select
import socket
import subprocess
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from recmeter import _programs
from recmeter._errors import RecmeterError

Fields: TypeAlias = dict[str, Any]

_HEALTHY_AFTER_SECONDS = 5.0
_LONGEST_RESTART_DELAY_SECONDS = 5.0
_START_TIMEOUT_SECONDS = 120.0
_REPLY_SLACK_SECONDS = 0.5

_sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()


class Reply(NamedTuple):
    """Only one without an error has a body, which is JSON."""

    body: bytes = b""
    error: str | None = None
    code: str | None = None


class Supervisor:
    """Its thread sleeps until the sender speaks or dies, so it does not compete for the interpreter lock."""

    def __init__(self, settings: Fields, files: tuple[int, ...], on_news: Callable[[Fields, bytes], None]) -> None:
        """Raises ValueError if the sender refuses the address or the credentials. It inherits `files`."""
        self._settings = settings
        self._files = files
        self._on_news = on_news
        self._command = [str(_programs.path("recmeter-sender")), str(os.getpid())]
        self._environment = {"GRPC_VERBOSITY": "NONE", **os.environ}
        self._ids = itertools.count()
        self._waiting: dict[int, tuple[Fields, queue.SimpleQueue[Reply]]] = {}
        # Guards starting, stopping and sending. Re-entrant, because a signal handler may close the run.
        self._lock = threading.RLock()
        self._stopped = threading.Event()
        self._spawn(quiet=False)
        try:
            ready = self._receive(time.monotonic() + _START_TIMEOUT_SECONDS)
            if ready is None:
                raise RecmeterError(f"{self._command[0]} did not start; its own messages on standard error say why")
            if "error" in ready[0]:
                raise ValueError(ready[0]["error"])
            self._settings = settings | ready[0]  # Its successors need not read the credentials' files again.
        except BaseException:
            self._bury()
            raise
        self._thread = threading.Thread(target=self._supervise, name="recmeter-supervisor", daemon=True)
        self._thread.start()

    def call(self, request: Fields, deadline: float) -> Reply:
        """Returns soon after `deadline`, whatever state the sender is in. A dead sender's successor is asked again."""
        request["id"] = number = next(self._ids)
        replies: queue.SimpleQueue[Reply] = queue.SimpleQueue()
        try:
            with self._lock:
                if self._stopped.is_set():
                    return Reply(error="the connection is closed")
                self._waiting[number] = (request, replies)
                self._send(request, deadline)
            return replies.get(timeout=max(deadline + _REPLY_SLACK_SECONDS - time.monotonic(), 0))
        except queue.Empty:
            return Reply(error="the sender process did not answer in time")
        finally:
            self._waiting.pop(number, None)

    def remind(self, request: Fields) -> None:
        """Tells this sender and every later one, without waiting."""
        request["id"] = number = next(self._ids)
        with self._lock:
            self._waiting[number] = (request, queue.SimpleQueue())
            self._send(request, 0)

    def stop(self) -> None:
        if self._command[1] != str(os.getpid()):
            return
        with self._lock:
            self._stopped.set()
            self._process.kill()  # It keeps no state of its own, and may be frozen.
        if self._thread is not threading.current_thread():  # Which may be the one that collects garbage.
            self._thread.join(timeout=5)
        for _, replies in list(self._waiting.values()):
            replies.put(Reply(error="the connection was closed meanwhile"))

    def _spawn(self, quiet: bool) -> None:
        self._socket, theirs = socket.socketpair()
        _sockets.update((self._socket, theirs))
        self._received = bytearray()
        with theirs:
            self._process = subprocess.Popen(
                [*self._command, str(theirs.fileno())],
                pass_fds=(*self._files, theirs.fileno()),
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL if quiet else None,
                start_new_session=True,  # Out of reach of the terminal's Ctrl-C, so that it can still flush.
            )
        for message in (self._settings, *(request for request, _ in list(self._waiting.values()))):
            self._send(message, time.monotonic() + _START_TIMEOUT_SECONDS)

    def _send(self, message: Fields, deadline: float) -> None:
        """A sender that is frozen with a full socket is replaced, since it has half a message."""
        data = memoryview(json.dumps(message).encode() + b"\n")
        with contextlib.suppress(OSError):
            while data:
                with contextlib.suppress(BlockingIOError):
                    data = data[self._socket.send(data, socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL) :]
                if data and not self._is_ready(select.POLLOUT, deadline - time.monotonic()):
                    self._process.kill()
                    break

    def _receive(self, deadline: float = float("inf")) -> tuple[Fields, bytes] | None:
        """Returns None once the sender is dead."""
        searched = 0
        while (end := self._received.find(b"\n", searched)) < 0:
            searched = len(self._received)
            try:
                if self._is_ready(select.POLLIN, 1):
                    self._received += self._socket.recv(1 << 16)
                    if len(self._received) == searched:
                        return None
                elif self._process.poll() is not None or time.monotonic() > deadline:
                    return None  # A forked worker may be keeping the other end open.
            except OSError:
                return None
        head, _, body = bytes(self._received[:end]).partition(b"\t")
        del self._received[: end + 1]
        return json.loads(head), body

    def _is_ready(self, event: int, timeout: float) -> bool:
        poll = select.poll()
        poll.register(self._socket, event)
        return bool(poll.poll(max(timeout, 0) * 1000))

    def _supervise(self) -> None:
        early_deaths = 0
        while True:
            started = time.monotonic()
            while message := self._receive():
                head, body = message
                self._on_news(head, body)
                if waiting := self._waiting.get(head.get("id", -1)):
                    waiting[1].put(Reply(body, head.get("error"), head.get("code")))
            status = self._bury()
            if self._stopped.is_set():
                return
            trouble = f"the sender process ended with status {status}; restarting it"
            self._on_news({"kind": "sender", "trouble": trouble}, b"")
            early_deaths = early_deaths + 1 if time.monotonic() - started < _HEALTHY_AFTER_SECONDS else 0
            while not self._stopped.wait(min(0.1 * early_deaths, _LONGEST_RESTART_DELAY_SECONDS)):
                with self._lock, contextlib.suppress(OSError):
                    if not self._stopped.is_set():
                        self._spawn(quiet=early_deaths > 1)
                    break
                early_deaths += 1
            if self._socket.fileno() < 0:
                return

    def _bury(self) -> int:
        self._process.kill()
        with self._lock:
            self._socket.close()
        return self._process.wait()


def _close_in_child() -> None:
    for inherited in _sockets:
        inherited.close()  # Or a worker that outlives the trainer would keep the sender alive.


os.register_at_fork(after_in_child=_close_in_child)
