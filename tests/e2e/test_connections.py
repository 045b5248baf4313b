"""Where the daemon listens, what it does when it is short of descriptors, and how a client connects."""

import contextlib
import os
import resource
import secrets
import shutil
import socket
import stat
import subprocess
from subprocess import PIPE

import pytest
from raw_calls import PATIENCE, Raw, RawWriter, batch, eventually

from support.cli import Cli
from support.daemon import BIN_DIR, Daemon


def connect(address):
    host, port = address.rsplit(":", 1)
    return socket.create_connection((host, int(port)), PATIENCE)


def is_served(connection):
    """The daemon begins with its HTTP/2 settings, or hangs up."""
    return connection.recv(1) != b""


def limit_files(daemon, most):
    _, hard = resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (most, hard))


def test_ordinary_start_raises_its_limit_and_says_nothing_of_it(tmp_path):
    flags = ["--listen", "127.0.0.1:0", "--backend", "cpu", "--stop-on-stdin-close", "--data-dir", tmp_path / "data"]
    command = ["prlimit", "--nofile=64:1024", BIN_DIR / "recmeterd", *flags]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True) as daemon:
        address = daemon.stdout.readline().split()[-1]
        with contextlib.ExitStack() as connections:
            assert all(is_served(connections.enter_context(connect(address))) for _ in range(100))
        log = daemon.communicate()[1]
    assert "warning" not in log
    assert "files" not in log


def test_too_many_connections_leave_room_for_files_and_are_reported(tmp_path):
    with Daemon("--data-dir", str(tmp_path)) as daemon, Raw(daemon.address) as raw:
        raw.call("ListRuns")
        limit_files(daemon, 128)
        with contextlib.ExitStack() as connections:
            served = [is_served(connections.enter_context(connect(daemon.address))) for _ in range(128)]
            assert (served[0], served[-1]) == (True, False)
            raw.open()
            writer = RawWriter(raw)
            writer.settle(batch(1))
            writer.close()
        assert daemon.log().count("warning: new connections are turned away for now: the daemon may open 128") == 1

        def accepts():
            with connect(daemon.address) as connection:
                return is_served(connection)

        eventually(accepts)


def test_daemon_accepts_again_once_it_has_descriptors():
    with Daemon() as daemon:
        limit_files(daemon, 3)
        with connect(daemon.address) as connection:
            eventually(lambda: "turned away for now: Too many open files" in daemon.log())
            limit_files(daemon, 128)
            assert is_served(connection)


@pytest.mark.parametrize("umask", [0o022, 0o007])
def test_unix_socket_follows_the_umask(tmp_path, umask):
    before = os.umask(umask)
    try:
        daemon = Daemon(listen="unix:" + str(tmp_path / "s"))
    finally:
        os.umask(before)
    with daemon, Raw(daemon.address) as raw:
        raw.open()
        assert stat.S_IMODE((tmp_path / "s").stat().st_mode) == 0o777 & ~umask


def test_every_address_includes_ipv6(tmp_path):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this host has no IPv6")
    token = secrets.token_hex()
    (tmp_path / "tokens").write_text(f"read-write {token}")
    with Daemon("--token-file", str(tmp_path / "tokens"), listen="0.0.0.0:0") as daemon:
        for host in ("127.0.0.1", "[::1]"):
            with Raw(daemon.address.replace("0.0.0.0", host), token) as raw:
                raw.call("ListRuns")


def test_client_tries_again_when_grpc_reports_a_file_error_for_tcp(tmp_path):
    """Threads that connect at once can make gRPC 1.51 read another call's errno."""
    (tmp_path / "once.c").write_text("""
        #include <errno.h>
        #include <sys/socket.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int connect(int socket, const struct sockaddr* address, socklen_t size) {
          static int calls;
          int type = 0;
          getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof(type)});
          if (type != SOCK_STREAM || calls++ > 0) return syscall(SYS_connect, socket, address, size);
          errno = ENOENT;
          return write(2, "failed once", 11) > 0 ? -1 : 0;
        }
    """)
    compiler = shutil.which("cc") or pytest.skip("there is no C compiler")
    subprocess.run([compiler, "-shared", "-fPIC", "once.c", "-o", "once.so"], cwd=tmp_path, check=True)
    with Daemon() as daemon:
        cli = Cli(daemon.address)
        cli.environment |= {"LD_PRELOAD": str(tmp_path / "once.so"), "ASAN_OPTIONS": "verify_asan_link_order=0"}
        assert "failed once" in cli.run("list").stderr
