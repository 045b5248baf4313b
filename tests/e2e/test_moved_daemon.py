"""A daemon whose name gets another address. The clients have a hosts file of their own, and no name server."""

import contextlib
import shutil
import signal
import subprocess
import time
from subprocess import PIPE

import pytest
from raw_calls import Raw

from support.cli import HEADER, ROWS
from support.daemon import BIN_DIR, Daemon
from support.waiting import PATIENCE, wait_for

NAME = "daemon.test"
OLD, NEW = "127.0.0.2", "127.0.0.3"
# It takes under 2 seconds on an idle machine. gRPC by itself leaves a silent address after 20 to 40.
SOONER_THAN_GRPC = 15


class Name:
    def __init__(self, folder, stack):
        self._folder, self._stack = folder, stack
        self.point_to(OLD)
        (folder / "nsswitch.conf").write_text("hosts: files\n")
        # gRPC's own resolver reads no nsswitch.conf, so it is told to use the system's.
        mounts = "mount --bind hosts /etc/hosts && mount --bind nsswitch.conf /etc/nsswitch.conf"
        self._enter = ["unshare", "-rm", "sh", "-c", f'{mounts} && GRPC_DNS_RESOLVER=native exec "$@"', "sh"]
        if not shutil.which("unshare") or subprocess.run([*self._enter, "true"], cwd=folder, check=False).returncode:
            pytest.skip("this user cannot make a mount namespace")
        self.old = stack.enter_context(Daemon("--data-dir", str(folder / "old"), listen=f"{OLD}:0"))
        self._port = self.old.address.rpartition(":")[2]

    def point_to(self, host):
        (self._folder / "hosts").write_text(f"{host} {NAME}\n" if host else "")

    def start(self, *arguments):
        command = [*self._enter, BIN_DIR / "recmeter", *arguments, "--server", f"{NAME}:{self._port}"]
        client = subprocess.Popen(command, cwd=self._folder, stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True)
        self._stack.enter_context(client)
        self._stack.callback(client.kill)
        return client

    def move(self):
        """Brings the old daemon's runs back at the new address."""
        shutil.copytree(self._folder / "old", self._folder / "new")
        new = Daemon("--data-dir", str(self._folder / "new"), listen=f"{NEW}:{self._port}")
        self.point_to(NEW)
        return self._stack.enter_context(new)


@pytest.fixture
def name(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Name(tmp_path, stack)


def start_sending(name):
    """A `send` that has delivered some rows, and waits for more input."""
    sender = name.start("send", "-", "--run", "r", "--batch-rows", "4")
    sender.stdin.write(HEADER + ROWS * 50)
    sender.stdin.flush()
    with Raw(name.old.address) as raw:
        wait_for(lambda: any(run.rows for run in raw.call("ListRuns").runs))
    return sender


@pytest.mark.parametrize("old_address", ["refuses", "is silent", "is withdrawn"])
def test_writer_follows_the_name(name, old_address):
    sender = start_sending(name)
    if old_address == "is silent":
        name.old.process.send_signal(signal.SIGSTOP)
    else:
        name.point_to(OLD if old_address == "refuses" else None)
        name.old.stop()
        time.sleep(1.5)  # For the client to find the daemon away.
    name.move()
    moved = time.monotonic()
    output, errors = sender.communicate(ROWS, timeout=PATIENCE)
    print(f"delivered {time.monotonic() - moved:.2f} s after the move")
    assert time.monotonic() - moved < SOONER_THAN_GRPC
    assert "which now has 204" in output, errors


def test_frozen_daemon_keeps_its_calls_even_if_its_name_is_withdrawn(name):
    name.old.process.send_signal(signal.SIGSTOP)
    reader = name.start("list")
    time.sleep(2)  # Long enough for the client to look the name up again.
    name.point_to(None)
    time.sleep(1)
    name.old.process.send_signal(signal.SIGCONT)
    assert reader.wait(PATIENCE) == 0, reader.stderr.read()
