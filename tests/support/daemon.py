"""Starts and stops a real recmeterd."""

from __future__ import annotations

import os
import select
import signal
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BIN_DIR = Path(os.environ.get("RECMETER_BIN_DIR", ROOT / "build" / "bin")).resolve()
os.environ["RECMETER_BIN_DIR"] = str(BIN_DIR)  # For the Python package, here and in child processes.
SHARED_DIR = Path(os.environ.get("RECMETER_SHARED_DIR", ROOT.parent / "shared")).resolve()

TRANSPORTS = {"ring": (), "stream": ("--max-ring-bytes=0",)}
"""A daemon's flags for each way that batches take. One on another host gets them on the stream."""

IN_ORDER_OF_ARRIVAL = "--max-rank-wait-seconds=0"
"""For a test that has one rank's batches accepted before it sends the next rank's."""

_READY = "listening on "
_PATIENCE_S = 120


class DaemonStartError(RuntimeError):
    """The daemon did not come up. The message holds its log."""


class Daemon:
    """A recmeterd child process that cannot outlive the tests.

    It listens at `address` once constructed. Pass an earlier daemon's address as `listen` to restart it. With
    `wait=False` it is still starting, until `wait_until_ready`.
    """

    def __init__(self, *flags: str, backend: str = "cpu", listen: str = "127.0.0.1:0", wait: bool = True) -> None:
        self.backend = backend
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed by stop)
        self._final_log = ""
        self.process = subprocess.Popen(
            [BIN_DIR / "recmeterd", "--listen", listen, "--backend", backend, "--stop-on-stdin-close", *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
        )
        if wait:
            self.wait_until_ready()

    def wait_until_ready(self) -> None:
        assert self.process.stdout is not None
        readable, _, _ = select.select([self.process.stdout], [], [], _PATIENCE_S)
        line = self.process.stdout.readline() if readable else ""
        if not line.startswith(_READY):
            self.kill()
            raise DaemonStartError(f"recmeterd did not start: {line}{self.log()}")
        self.address = line.removeprefix(_READY).strip()

    def log(self) -> str:
        """What the daemon has written to standard error so far."""
        if self._log.closed:
            return self._final_log
        descriptor = self._log.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def kill(self) -> None:
        """Ends the daemon as a crash would."""
        self.process.kill()
        self.stop()

    def stop(self) -> int:
        """Stops the daemon cleanly, even if it is frozen, and returns its exit status. May be repeated."""
        self.process.terminate()
        self.process.send_signal(signal.SIGCONT)
        try:
            return self.process.wait(_PATIENCE_S)
        finally:
            self.process.kill()
            self._final_log = self.log()
            for file in (self.process.stdin, self.process.stdout, self._log):
                if file is not None:
                    file.close()

    def __enter__(self) -> Daemon:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
