"""The process that runs a private daemon for as long as a rank needs it, and then removes its folder.

It is a script that imports only the standard library, so that it starts at once. Its standard input is the door, a
listening socket. A rank connects, sends its number and its standard error, is welcomed once the daemon listens, and
holds the connection until it says goodbye or dies.
"""

import collections
import contextlib
import os
import selectors
import shutil
import signal
import socket
import subprocess
import sys
import time

DOOR = "door"
DAEMON_SOCKET = "socket"
WELCOME = b"+"
GOODBYE = b"-"
STANDARD_ERROR = 2

_LONGEST_WAIT_SECONDS = 300
_POLL_SECONDS = 0.2


class Keeper:
    def __init__(self, door: socket.socket, messages: int, world_size: int, launcher: int) -> None:
        """`messages` is the daemon's standard error, and `launcher` the process that started the first rank."""
        self._door = door
        self._messages = messages
        self._world_size = world_size
        self._launcher = launcher
        self._ranks: dict[socket.socket, int] = {}
        """The connection and the standard error of each rank that is here."""
        self._visits: collections.Counter[int] = collections.Counter()
        self._wait_until = 0.0
        self._selector = selectors.PollSelector()
        self._selector.register(door, selectors.EVENT_READ)
        self._selector.register(messages, selectors.EVENT_READ)

    def serve(self) -> None:
        """Returns when the daemon has ended or is needed no more. The last rank's connection is then still open."""
        self._admit()
        while self._ranks or self._expects_a_late_rank():
            for key, _ in self._selector.select(None if self._ranks else _POLL_SECONDS):
                if key.fileobj is self._door:
                    self._admit()
                elif isinstance(key.fileobj, socket.socket):
                    self._see_off(key.fileobj)
                elif not self._pass_on_messages():
                    return

    def _admit(self) -> None:
        link = self._door.accept()[0]
        with contextlib.suppress(OSError):
            rank, descriptors, _, _ = socket.recv_fds(link, 16, 1)
            if descriptors:  # Otherwise somebody has only tried the door.
                self._ranks[link] = descriptors[0]
                self._visits[int(rank)] += 1
                self._selector.register(link, selectors.EVENT_READ)
                link.send(WELCOME)

    def _see_off(self, link: socket.socket) -> None:
        with contextlib.suppress(OSError):
            if link.recv(1) == GOODBYE:
                self._wait_until = time.monotonic() + _LONGEST_WAIT_SECONDS
        self._selector.unregister(link)
        os.close(self._ranks.pop(link))
        if self._ranks or self._expects_a_late_rank():
            link.close()
        else:
            link.detach()

    def _expects_a_late_rank(self) -> bool:
        """Whether a rank has finished a run that another has yet to begin, in a job that may still be going on."""
        even = len(self._visits) == self._world_size and len(set(self._visits.values())) == 1
        return not even and time.monotonic() < self._wait_until and os.path.exists(f"/proc/{self._launcher}")

    def _pass_on_messages(self) -> bool:
        text = os.read(self._messages, 1 << 16)
        with contextlib.suppress(OSError, StopIteration):
            os.write(next(iter(self._ranks.values())), text)
        return bool(text)


def main() -> None:
    program, folder, world_size, launcher = sys.argv[1:]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        options = ["--backend", "cpu", "--log-level", "warning", "--stop-on-stdin-close"]
        command = [program, *options, "--listen", f"unix:{folder}/{DAEMON_SOCKET}"]
        pipe = subprocess.PIPE
        daemon = stack.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe))
        stack.callback(daemon.kill)  # It stores nothing.
        assert daemon.stdout is not None and daemon.stderr is not None
        if not daemon.stdout.readline():
            sys.stderr.buffer.write(daemon.stderr.read())
            return
        # Whoever reads the job's output must not wait for this process, which may outlive the job's ranks.
        os.dup2(sys.stdout.fileno(), STANDARD_ERROR)
        Keeper(socket.socket(fileno=os.dup(0)), daemon.stderr.fileno(), int(world_size), int(launcher)).serve()


if __name__ == "__main__":
    main()
