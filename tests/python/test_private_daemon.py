"""The daemon that a run starts for itself: who can reach it, who shares it, and when it ends."""

import concurrent.futures
import contextlib
import functools
import os
import resource
import signal
import socket
import stat
import struct
import subprocess
import uuid
from pathlib import Path

import pytest
from trainer_support import P, Y, assert_known_values, is_gone, trainer

import recmeter
from support.daemon import BIN_DIR
from support.waiting import PATIENCE, wait_for

NOBODY = 65534

needs_another_user = pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")


@pytest.fixture
def open_rank():
    """Opens ranks of one launch, with no server."""
    launch_id = uuid.uuid4().hex
    addresses = set()
    with contextlib.ExitStack() as stack:

        def open_rank(rank=0, world_size=1, launch_id=launch_id, **options):
            run = recmeter.Run("private", window=100, rank=rank, world_size=world_size, launch_id=launch_id, **options)
            stack.enter_context(run).update(P, Y)
            addresses.add(run.server)
            return run

        yield open_rank
    for address in addresses:  # A daemon may be waiting for a rank that the test never opened.
        with contextlib.suppress(OSError):
            os.kill(daemon_at(address), signal.SIGTERM)
        wait_for(functools.partial(has_ended, address))


def folder_of(address):
    return Path(address.removeprefix("unix:")).parent


def daemon_at(address):
    """Its pid."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address.removeprefix("unix:"))
        return struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]


def has_ended(address):
    """A socket keeps its path in that table for as long as it is open."""
    return f"{folder_of(address)}/" not in Path("/proc/net/unix").read_text() and not folder_of(address).exists()


def is_denied_to_another_user(path):
    if (pid := os.fork()) == 0:
        try:
            os.setgid(NOBODY)
            os.setuid(NOBODY)
            socket.socket(socket.AF_UNIX).connect(str(path))
        except PermissionError:
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(pid, 0)[1] == 0


def test_it_is_its_owners_alone_whatever_the_umask_and_tmpdir(open_rank, monkeypatch, tmp_path):
    (deep := tmp_path / ("long" * 40)).mkdir()
    monkeypatch.setenv("TMPDIR", str(deep))
    monkeypatch.setattr("tempfile.tempdir", None)
    umask = os.umask(0)
    try:
        run = open_rank()
    finally:
        os.umask(umask)
    assert_known_values(run.compute(PATIENCE))
    assert stat.S_IMODE(folder_of(run.server).stat().st_mode) == 0o700
    with recmeter.Client(run.server) as client:
        assert_known_values(client.snapshot("private"))
    assert "private" in subprocess.check_output([BIN_DIR / "recmeter", "list", "--server", run.server], text=True)
    run.close()
    assert has_ended(run.server)


@needs_another_user
@pytest.mark.filterwarnings("ignore:.*fork")
def test_another_user_cannot_reach_it(open_rank):
    run = open_rank()
    sockets = list(folder_of(run.server).iterdir())
    assert Path(run.server.removeprefix("unix:")) in sockets
    for path in sockets:
        path.chmod(0o777)
        assert is_denied_to_another_user(path)


@needs_another_user
def test_a_folder_of_another_user_is_not_joined(open_rank):
    first = open_rank(0, 2)
    os.chown(folder_of(first.server), NOBODY, NOBODY)
    second = open_rank(1, 2)
    assert second.server != first.server
    os.chown(folder_of(first.server), 0, 0)


def test_lone_runs_other_launches_and_other_devices_have_their_own(open_rank):
    runs = [open_rank(), open_rank(), open_rank(0, 2), open_rank(0, 2, launch_id=uuid.uuid4().hex)]
    runs.append(open_rank(0, 2, device="cpu"))
    assert len({run.server for run in runs}) == 5


def test_ranks_that_come_together_share_one(open_rank):
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        runs = list(pool.map(lambda rank: open_rank(rank, 6), range(6)))
    (address,) = {run.server for run in runs}
    daemon = daemon_at(address)
    for run in runs:
        assert_known_values(run.compute(PATIENCE), rows=24)
        run.close()
    wait_for(lambda: has_ended(address) and not Path(f"/proc/{daemon}").exists())  # Not even as a zombie.


@pytest.mark.parametrize("ending", ["exits before", "exits after", "is killed after"])
def test_it_outlives_the_rank_that_started_it(open_rank, tmp_path, ending):
    launch_id = uuid.uuid4().hex
    source = f"""
        os.dup2(1, 2)
        with recmeter.Run("private", window=100, rank=0, world_size=2, launch_id={launch_id!r}) as run:
            run.update(P, Y)
            print(run.server)
            sys.stdin.read()
    """
    with trainer(tmp_path, source) as first:
        address = first.stdout.readline().strip()
        if ending == "exits before":
            first.communicate(timeout=PATIENCE)  # So the daemon does not hold the job's output open either.
        second = open_rank(1, 2, launch_id)
        assert_known_values(second.compute(PATIENCE), rows=8)
        first.kill() if ending == "is killed after" else first.stdin.close()
        first.wait(PATIENCE)
    assert_known_values(second.compute(PATIENCE), rows=8)
    second.close()
    wait_for(lambda: has_ended(address))


@pytest.mark.parametrize("world_size", [1, 2])
def test_a_killed_trainer_leaves_nothing_although_its_worker_lives(tmp_path, world_size):
    source = f"""
        run = recmeter.Run("killed", window=10, rank=0, world_size={world_size}, launch_id={uuid.uuid4().hex!r})
        run.update(P, Y)
        if os.fork() == 0:
            print(os.getpid(), run.server)
        sys.stdin.read()
    """
    with trainer(tmp_path, source) as process:
        worker, address = process.stdout.readline().split()
        daemon = daemon_at(address)
        process.kill()
        wait_for(lambda: has_ended(address) and is_gone(daemon))
        assert not is_gone(worker)


def test_it_waits_for_a_late_rank_no_longer_than_the_launcher_lives(tmp_path):
    source = f"""
        if os.fork() == 0:
            with recmeter.Run("alone", window=10, rank=0, world_size=2, launch_id={uuid.uuid4().hex!r}) as run:
                run.update(P, Y)
            print(run.server)
            sys.exit()
        os.wait()
        sys.stdin.read()
    """
    with trainer(tmp_path, source) as launcher:
        address = launcher.stdout.readline().strip()
        assert not has_ended(address)
    wait_for(lambda: has_ended(address))


def test_what_a_killed_daemon_leaves_goes_with_the_next_start(open_rank, tmp_path):
    with trainer(tmp_path, 'run = recmeter.Run("killed"); print(run.server); input()') as process:
        address = process.stdout.readline().strip()
        daemon = daemon_at(address)
        os.kill(daemon, signal.SIGKILL)
        wait_for(lambda: is_gone(daemon) and f"{folder_of(address)}/" not in Path("/proc/net/unix").read_text())
    open_rank()
    assert has_ended(address)


def test_ctrl_c_does_not_reach_it(tmp_path):
    source = f"""
        import signal
        signal.signal(signal.SIGINT, lambda *_: None)
        with recmeter.Run("interrupted", window=10) as run:
            run.update(P, Y)
            os.killpg(0, signal.SIGINT)
            print(run.compute({PATIENCE}).rows, run.server)
            input()
    """
    with trainer(tmp_path, source) as process:
        rows, address = process.stdout.readline().split()
        assert rows == "4"
        assert os.getpgid(daemon_at(address)) != process.pid


def test_its_messages_reach_the_standard_error_of_a_rank_that_is_left(open_rank, tmp_path, capfd):
    launch_id = uuid.uuid4().hex
    source = f"""
        os.dup2(1, 2)
        with recmeter.Run("private", window=100, rank=0, world_size=2, launch_id={launch_id!r}) as run:
            run.update(P, Y)
    """
    with trainer(tmp_path, source) as first:
        first.communicate(timeout=PATIENCE)
    address = open_rank(1, 2, launch_id).server
    daemon = daemon_at(address)
    limits = resource.prlimit(daemon, resource.RLIMIT_NOFILE)
    resource.prlimit(daemon, resource.RLIMIT_NOFILE, (8, limits[1]))
    daemon_at(address)  # It has no descriptor for this connection, and warns of that.
    wait_for(lambda: "new connections are turned away" in capfd.readouterr().err)
    resource.prlimit(daemon, resource.RLIMIT_NOFILE, limits)
