"""The recmeterd that a run starts for itself when no server is named.

It listens in a folder that only its owner can enter. The folder's name ends at random, so nobody else can take it
first, and begins with a digest of the launch, by which the other ranks find it. _keeper.py looks after both.
"""

import contextlib
import errno
import hashlib
import os
import random
import shutil
import socket
import stat
import subprocess
import sys
import tempfile
import threading
import time
import uuid
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from recmeter import _keeper
from recmeter._config import SERVER_VARIABLE
from recmeter._errors import RecmeterError
from recmeter._launch import Membership

_PREFIX = "recmeter-daemon-"
_START_TIMEOUT_SECONDS = 60
_STOP_TIMEOUT_SECONDS = 5

_sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()


class PrivateDaemon:
    """One rank's share in the daemon of its launch. That computes on the CPU, to keep off the training GPU."""

    def __init__(self, membership: Membership) -> None:
        """Raises ValueError if the ranks are on several hosts, and RecmeterError if the daemon does not start."""
        membership.require_one_host()
        self._membership = membership
        self._keeper: subprocess.Popen[bytes] | None = None
        self._link = _new_socket()
        launch = f"{membership.world_size}/{membership.launch_id if membership.world_size > 1 else uuid.uuid4()}"
        prefix = f"{_PREFIX}{hashlib.sha256(launch.encode()).hexdigest()[:16]}-"
        try:
            _remove_abandoned_folders()
            self.address = f"unix:{self._join_or_start(prefix) / _keeper.DAEMON_SOCKET}"
        except BaseException as error:
            self.stop()
            if isinstance(error, OSError):
                raise RecmeterError(f"cannot start a private daemon in {_root()}: {error}") from error
            raise

    def stop(self) -> None:
        """Gives the share up. The daemon ends with the last one. It does nothing in a forked process."""
        if self._link.fileno() < 0:
            return
        with self._link, contextlib.suppress(OSError):
            self._link.settimeout(_STOP_TIMEOUT_SECONDS)
            self._link.send(_keeper.GOODBYE, socket.MSG_NOSIGNAL)
            self._link.recv(1)  # The keeper hangs up once it has tidied up.
        if self._keeper is not None:
            try:
                self._keeper.wait(_STOP_TIMEOUT_SECONDS if self._membership.world_size == 1 else 0)
            except subprocess.TimeoutExpired:
                with contextlib.suppress(RuntimeError):  # No thread starts while the interpreter exits.
                    threading.Thread(target=self._keeper.wait, name="recmeter-reaper", daemon=True).start()

    def _join_or_start(self, prefix: str) -> Path:
        deadline = time.monotonic() + _START_TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            for folder in _own_folders(prefix):
                if self._knock(folder / _keeper.DOOR) and self._is_let_in():
                    return folder
            if started := self._start_unless_rivalled(prefix):
                if not self._is_let_in():
                    break
                return started
            time.sleep(random.SystemRandom().uniform(0, 0.02))  # The ranks may have seeded `random` alike.
        raise RecmeterError(f"{_program()!r} did not start; its own messages on standard error say why")

    def _start_unless_rivalled(self, prefix: str) -> Path | None:
        """Each rank opens its door before it tries the others', so of two that come together at most one goes on."""
        program = _program()
        with contextlib.ExitStack() as undo, _new_socket() as door, _open_standard_error() as errors:
            folder = Path(tempfile.mkdtemp(prefix=prefix, dir=_root()))
            undo.callback(shutil.rmtree, folder, ignore_errors=True)
            door.bind(str(folder / "new"))
            door.listen(socket.SOMAXCONN)
            self._knock(folder / "new")  # First, since the keeper ends at once if its first visitor does not stay.
            (folder / "new").rename(folder / _keeper.DOOR)  # So that a door that refuses is an abandoned one.
            if any(other != folder and _try_door(other) == 0 for other in _own_folders(prefix)):
                return None
            arguments = (program, folder, self._membership.world_size, os.getppid())
            self._keeper = subprocess.Popen(
                [sys.executable, "-S", _keeper.__file__, *map(str, arguments)],
                stdin=door.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=errors,
                start_new_session=True,  # Out of reach of the terminal's Ctrl-C, so that it can take the last batches.
            )
            undo.pop_all()
        return folder

    def _knock(self, door: Path) -> bool:
        self._link.close()
        self._link = _new_socket()
        return self._link.connect_ex(str(door)) == 0

    def _is_let_in(self) -> bool:
        self._link.settimeout(_START_TIMEOUT_SECONDS)
        with contextlib.suppress(ConnectionError), _open_standard_error() as errors:
            socket.send_fds(self._link, [b"%d" % self._membership.rank], [errors.fileno()])
            return self._link.recv(1) == _keeper.WELCOME
        return False


def _program() -> str:
    program = shutil.which("recmeterd")
    if program is None:
        raise RecmeterError(
            "no server is named and recmeterd is not on the PATH. Either run `./dev build` in a checkout of "
            'recmeter and add its build/bin to the PATH, or name a running daemon with server="HOST:PORT" or '
            f"{SERVER_VARIABLE}"
        )
    return program


def _root() -> str:
    """TMPDIR comes last, because it may differ between ranks, or be too long for a socket's path."""
    return next((root for root in ("/tmp", "/dev/shm") if os.access(root, os.W_OK)), None) or tempfile.gettempdir()


def _own_folders(prefix: str) -> Iterator[Path]:
    for folder in Path(_root()).glob(f"{prefix}*"):
        try:
            status = folder.lstat()
        except FileNotFoundError:
            continue
        if stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid() and not status.st_mode & 0o077:
            yield folder


def _remove_abandoned_folders() -> None:
    """Those whose keeper was killed."""
    for folder in _own_folders(_PREFIX):
        if _try_door(folder) == errno.ECONNREFUSED:
            shutil.rmtree(folder, ignore_errors=True)


def _try_door(folder: Path) -> int:
    """Returns 0 if somebody listens there, and otherwise the error's number."""
    with _new_socket() as probe:
        probe.setblocking(False)
        error = probe.connect_ex(str(folder / _keeper.DOOR))
    return 0 if error == errno.EAGAIN else error


def _open_standard_error() -> BinaryIO:
    """In a process that was started without one, its descriptor belongs to some other file."""
    return open(_keeper.STANDARD_ERROR if sys.__stderr__ else os.devnull, "wb", closefd=not sys.__stderr__)


def _new_socket() -> socket.socket:
    new = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    _sockets.add(new)
    return new


def _close_in_child() -> None:
    for inherited in _sockets:
        inherited.close()  # Or a worker that outlives the trainer would keep the daemon alive.


os.register_at_fork(after_in_child=_close_in_child)
