"""`health`, and `list` over several daemons."""

import contextlib
import json
import signal
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from support.certificates import self_signed
from support.cli import HEADER, ROWS, Cli
from support.daemon import Daemon


@pytest.fixture
def daemons():
    """Three, with the runs job-0 to job-2."""
    with contextlib.ExitStack() as stack:
        started = [stack.enter_context(Daemon()) for _ in range(3)]
        for index, daemon in enumerate(started):
            Cli(daemon.address).run("send", "-", "--run", f"job-{index}", "--window", 10, stdin=HEADER + ROWS)
        yield started


def test_list_takes_servers_in_every_form(daemons, offline_cli):
    a, b, c = (daemon.address for daemon in daemons)
    for result in (
        offline_cli.run("list", "--server", a, "--server", f"{b},{c}", "--server", a),
        Cli(f"{a}, {b},{c},").run("list"),
    ):
        rows = [line.split()[:2] for line in result.stdout.splitlines()]
        assert rows == [["run", "server"], ["job-0", a], ["job-1", b], ["job-2", c]]


def test_a_list_finds_a_run_unless_several_daemons_have_one_of_that_name(daemons):
    a, b, c = (daemon.address for daemon in daemons)
    cli = Cli(f"{a},{b},{c}")
    cli.run("send", "-", "--run", "job-1", stdin=HEADER + ROWS)
    assert cli.json("get", "job-1")["rows"] == Cli(b).json("get", "job-1")["rows"] == 8
    Cli(c).run("send", "-", "--run", "job-0", "--window", 10, stdin=HEADER + ROWS)
    assert "name the one daemon" in cli.run("delete", "job-0", code=1).stderr
    cli.run("delete", "job-1")
    cli.run("get", "job-1", code=4)
    daemons[1].kill()
    cli.run("get", "job-1", code=3)
    cli.run("get", "job-2")


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGSTOP])
def test_list_shows_the_others_and_names_the_one_that_is_down(daemons, stop):
    a, b, c = (daemon.address for daemon in daemons)
    daemons[1].process.send_signal(stop)
    cli = Cli(f"{a},{b},{c}")
    result = cli.run("list", "--timeout", 2, code=3)
    assert [line.split()[0] for line in result.stdout.splitlines()] == ["run", "job-0", "job-2"]
    assert b in result.stderr
    assert a not in result.stderr
    listed = json.loads(cli.run("list", "--timeout", 2, "--json", code=3).stdout)
    assert [(run["run"], run["server"]) for run in listed["runs"]] == [("job-0", a), ("job-2", c)]
    assert [failed["server"] for failed in listed["failed_servers"]] == [b]


@pytest.mark.parametrize("command", [["list"], ["get", "r"], ["watch", "--once"]])
def test_a_url_is_answered_with_what_to_write(offline_cli, command):
    with Daemon() as daemon:
        for url, advice in (("http://{}", ""), ("HTTPS://{}/", ", and turn on TLS (--tls)")):
            error = offline_cli.run(*command, "--server", url.format(daemon.address), code=1).stderr
            assert error.endswith(f'is a URL; write HOST:PORT, as in "{daemon.address}"{advice}\n')


def test_a_day_is_24_hours(offline_cli):
    offline_cli.run("watch", "--once", "--interval", "0.5d12h", code=3)
    assert "to 24h" in offline_cli.run("watch", "--once", "--interval", "1d1s", code=2).stderr
    for text in ("d", "1day", "1d-1h", "1d1", "1w"):
        assert "such as 500ms, 30s, 2m, 6h or 1d" in offline_cli.run("history", "r", "--since", text, code=2).stderr


def test_health_follows_the_daemon():
    with Daemon() as daemon:
        cli = Cli(daemon.address)
        assert cli.run("health").stdout == "serving\n"
        daemon.process.send_signal(signal.SIGSTOP)
        assert "did not answer" in cli.run("health", "--timeout", "200ms", code=3).stderr
    assert "cannot reach" in cli.run("health", code=3).stderr


def test_health_speaks_tls_and_needs_no_token(tmp_path):
    certificate, key = self_signed(tmp_path, "server")
    (tmp_path / "tokens").write_text("read-write secret-of-the-writer\n")
    with Daemon("--tls-cert", certificate, "--tls-key", key, "--token-file", tmp_path / "tokens") as daemon:
        cli = Cli(daemon.address)
        cli.run("health", "--tls-ca", certificate)
        assert "if it serves TLS" in cli.run("health", code=3).stderr


@pytest.mark.parametrize("answer", [b"\x08\x02", b""], ids=["NOT_SERVING", "UNKNOWN"])
def test_health_fails_on_any_answer_but_serving(answer):
    seen = {}

    def check(_, context):
        seen.update(context.invocation_metadata())
        return answer

    handler = grpc.method_handlers_generic_handler(
        "grpc.health.v1.Health", {"Check": grpc.unary_unary_rpc_method_handler(check)}
    )
    server = grpc.server(ThreadPoolExecutor(1), [handler])
    cli = Cli(f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}")
    cli.environment["RECMETER_TOKEN"] = "for-a-proxy"
    server.start()
    try:
        assert "is not serving" in cli.run("health", code=1).stderr
    finally:
        server.stop(None).wait()
    assert seen["authorization"] == "Bearer for-a-proxy"
