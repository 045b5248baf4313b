"""TLS, client certificates and tokens."""

import subprocess
import threading

import grpc
import pytest
from raw_calls import METHODS, PATIENCE, Raw, batch

from support.cli import HEADER, ROWS, Cli
from support.daemon import Daemon

WRITER, READER = "secret-of-the-writer", "secret-of-the-reader"
CHANGES = {
    "OpenRun",
    "StartRun",
    "ResetRun",
    "DeleteRun",
    "StreamBatches",
    "FinishEvaluation",
    "RewindRun",
    "ReleaseBatches",
}
SEND = ("send", "-", "--run", "r", "--window", 100)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("access")

    def certify(name, *flags):
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        names = f"-subj /CN={name} -keyout {name}.key -out {name}.pem"
        subprocess.run([*command.split(), *names.split(), *flags], cwd=folder, check=True, capture_output=True)

    certify("ca")
    certify("stranger")
    certify("server", "-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1")
    certify("client", "-CA", "ca.pem", "-CAkey", "ca.key")
    (folder / "tokens").write_text(f"# The team.\r\nread-write {WRITER}\r\n\n  read-only\t{READER}")
    (folder / "writer").write_text(WRITER + "\n")
    (folder / "swapped").write_text(f"read-only {READER}\n{WRITER} read-write\n")
    (folder / "twice").write_text(f"read-only {READER}\nread-write {READER}\n")
    (folder / "empty").write_text("")
    return folder


@pytest.fixture(autouse=True)
def _among_the_files(files, monkeypatch):
    monkeypatch.chdir(files)


@pytest.fixture
def locked():
    with Daemon("--token-file", "tokens", "--log-level", "debug") as daemon:
        yield daemon
    assert "secret" not in daemon.log()


TLS = ("--tls-cert", "server.pem", "--tls-key", "server.key")


def cli_with(address, **variables):
    cli = Cli(address)
    cli.environment |= {f"RECMETER_{name.upper()}": value for name, value in variables.items()}
    return cli


@pytest.mark.parametrize("token", [None, "secret-of-nobody", WRITER[:-1], WRITER + "x"])
def test_every_call_needs_a_known_token(locked, token):
    with Raw(locked.address, token) as raw:
        for name in METHODS:
            error = raw.error(name, {})
            assert error.code() == grpc.StatusCode.UNAUTHENTICATED, name
            assert "secret" not in error.details()


def test_read_only_token_gets_through_to_reads_only(locked):
    with Raw(locked.address, READER) as raw:
        for name in set(METHODS) - {"ListRuns", "ListMetrics"}:
            # A call that gets through is turned down for its empty request.
            wanted = grpc.StatusCode.PERMISSION_DENIED if name in CHANGES else grpc.StatusCode.INVALID_ARGUMENT
            assert raw.error(name, {}).code() == wanted, name
        assert not raw.call("ListRuns").runs
        assert raw.call("ListMetrics").metrics


@pytest.mark.parametrize("token", [None, READER])
def test_call_that_is_turned_down_has_no_effect(locked, token):
    with Raw(locked.address, WRITER) as owner, Raw(locked.address, token) as raw:
        owner.open()
        list(owner.start("StreamBatches", [{"join": {"run": "r", "writer_id": "w"}}, batch(1)]))
        raw.error("OpenRun", {"run": "s", "config": {"tasks": [{"name": "t"}], "window_rows": 1}})
        raw.error("ResetRun", {"run": "r"})
        raw.error("StreamBatches", {"join": {"run": "r", "writer_id": "x"}}, batch(1, 2))
        raw.error("DeleteRun", {"run": "r"})
        owner.open("last")
        assert [(run.name, run.rows) for run in owner.call("ListRuns").runs] == [("last", 0), ("r", 4)]


def test_read_only_token_cannot_read_as_a_rank(locked):
    with Raw(locked.address, WRITER) as owner, Raw(locked.address, READER) as raw:
        owner.open()
        wait = {"step": 1, "reads": 1}
        raw.call("GetSnapshot", run="r", wait=wait)
        owner.call("GetSnapshot", run="r", wait=wait | {"rank": 0})
        error = raw.error("GetSnapshot", {"run": "r", "wait": wait | {"rank": 0}})
        assert (error.code(), "wait.rank" in error.details()) == (grpc.StatusCode.PERMISSION_DENIED, True)


def test_stranger_is_turned_down_before_any_message(locked):
    done = threading.Event()
    with Raw(locked.address) as raw:
        for name in METHODS:
            assert raw.start(name, iter(done.wait, True)).code() == grpc.StatusCode.UNAUTHENTICATED
        done.set()


def test_health_check_is_open_and_the_standard_streams_are_not(locked):
    with Raw(locked.address) as raw:
        serving = b"\x08\x01"
        assert raw.channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=PATIENCE) == serving
        watch = raw.channel.unary_stream("/grpc.health.v1.Health/Watch")(b"", timeout=PATIENCE)
        assert watch.code() == grpc.StatusCode.UNAUTHENTICATED
        reflect = raw.channel.stream_stream("/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo")
        list_services = b"\x3a\x00"
        assert reflect(iter([list_services]), timeout=PATIENCE).code() == grpc.StatusCode.UNAUTHENTICATED
        token = [("authorization", f"bearer {READER}")]
        assert b"RecmeterService" in next(reflect(iter([list_services]), timeout=PATIENCE, metadata=token))


def test_cli_takes_a_token_and_says_how(locked):
    assert "RECMETER_TOKEN" in Cli(locked.address).run("list", code=1).stderr
    reader = cli_with(locked.address, token=READER, token_file="writer")
    assert "read-only" in reader.run(*SEND, stdin=HEADER + ROWS, code=1).stderr
    reader.run(*SEND, "--token-file", "writer", stdin=HEADER + ROWS)
    cli_with(locked.address, token_file="writer").run(*SEND, stdin=HEADER + ROWS)
    assert reader.json("get", "r")["rows"] == 8
    cli_with(locked.address, token=WRITER).run("--server", locked.address, program="recmeter-demo")


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"token": "secret\nline"}, "one word"),
        ({"token_file": "tokens"}, "the token alone"),
        ({"token_file": "empty"}, "the token alone"),
        ({"token_file": "missing"}, "No such file"),
        ({"tls_ca": "."}, "Is a directory"),
        ({"tls_ca": "tokens"}, "no PEM certificate"),
        ({"tls_cert": "client.pem"}, "give both"),
        ({"tls_cert": "client.pem", "tls_key": "client.pem"}, "no PEM private key"),
        ({"tls_cert": "client.pem", "tls_key": "server.key"}, 'not the key of "client.pem"'),
    ],
)
def test_cli_names_bad_credentials(tmp_path, variables, cause):
    errors = cli_with(f"unix:{tmp_path}/nobody", **variables).run("list", code=1).stderr
    assert cause in errors
    assert "secret" not in errors


def test_tls_with_tokens():
    with Daemon(*TLS, "--token-file", "tokens") as daemon:
        cli = cli_with(daemon.address, token=WRITER)
        cli.run(*SEND, "--tls-ca", "ca.pem", stdin=HEADER + ROWS)
        assert cli_with(daemon.address, token=READER, tls_ca="ca.pem").json("get", "r")["rows"] == 4
        assert "needs a bearer token" in Cli(daemon.address).run("list", "--tls-ca", "ca.pem", code=1).stderr
        assert "if it serves TLS" in cli.run("list", code=3).stderr
        for flags in [["--tls"], ["--tls-ca", "stranger.pem"]]:
            assert "signed by the TLS CA" in cli.run("list", *flags, code=3).stderr


def test_client_that_wants_tls_never_falls_back(locked):
    assert "serves TLS" in cli_with(locked.address, token=WRITER, tls="1").run("list", code=3).stderr


def test_host_without_root_certificates_is_told_so(locked):
    cli = Cli(locked.address)
    cli.environment["GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"] = "tokens"
    assert "root certificates" in cli.run("list", "--tls", code=3).stderr


def test_mutual_tls():
    with Daemon(*TLS, "--tls-client-ca", "ca.pem") as daemon:
        cli = cli_with(daemon.address, tls_ca="ca.pem")
        assert "client certificate" in cli.run("list", code=3).stderr
        cli.run("list", "--tls-cert", "stranger.pem", "--tls-key", "stranger.key", code=3)
        cli.run(*SEND, "--tls-cert", "client.pem", "--tls-key", "client.key", stdin=HEADER + ROWS)
        known = cli_with(daemon.address, tls_ca="ca.pem", tls_cert="client.pem", tls_key="client.key")
        assert known.json("get", "r")["rows"] == 4


def test_private_daemons_ignore_the_credentials(tmp_path):
    cli = cli_with(f"unix:{tmp_path}/nobody", token_file="missing", tls="1", tls_ca="missing", tls_cert="client.pem")
    assert cli.json("eval", "-", "--backend", "cpu", stdin=HEADER + ROWS)["rows"] == 4
    assert "recmeter eval" in cli.run("--backend", "cpu", program="recmeter-demo").stdout


def failed_start(cli, *flags, listen="127.0.0.1:0", code=1):
    result = cli.run(
        "--listen", listen, "--backend", "cpu", "--stop-on-stdin-close", *flags, program="recmeterd", code=code
    )
    assert result.stdout == ""
    assert "secret" not in result.stderr
    return result.stderr


@pytest.mark.parametrize(
    ("flags", "code", "cause"),
    [
        (["--token-file", "missing"], 1, '--token-file "missing": No such file'),
        (["--token-file", "."], 1, "Is a directory"),
        (["--token-file", "empty"], 1, "holds no token"),
        (["--token-file", "swapped"], 1, "line 2 is neither"),
        (["--token-file", "twice"], 1, "another right"),
        (["--token-file", ""], 2, "the path is empty"),
        (["--tls-cert", "server.pem"], 2, "--tls-key"),
        (["--tls-client-ca", "ca.pem"], 2, "--tls-cert"),
        (["--tls-cert", "server.key", "--tls-key", "server.key"], 1, "no PEM certificate"),
        (["--tls-cert", "server.pem", "--tls-key", "tokens"], 1, "no PEM private key"),
        (["--tls-cert", "server.pem", "--tls-key", "client.key"], 1, 'not the key of --tls-cert "server.pem"'),
        ([*TLS, "--tls-client-ca", "empty"], 1, '--tls-client-ca "empty": it holds no PEM certificate'),
    ],
)
def test_bad_files_stop_the_start(offline_cli, flags, code, cause):
    assert cause in failed_start(offline_cli, *flags, code=code)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "accept that with --allow-unauthenticated"),
        (TLS, "accept that with --allow-unauthenticated"),
        (["--allow-unauthenticated"], "there is no authentication"),
        (["--token-file", "tokens"], "in plain text"),
        ([*TLS, "--token-file", "tokens"], None),
        ([*TLS, "--tls-client-ca", "ca.pem"], None),
    ],
)
def test_listening_beyond_loopback(offline_cli, flags, message):
    # The data folder comes after the address, and cannot be made, so this daemon never listens.
    few_files = ["--max-streams", "8", "--max-runs", "8"]  # Or it may warn of the machine's limit on open files.
    _, *lines = failed_start(
        offline_cli, *flags, *few_files, "--data-dir", "empty/data", listen="0.0.0.0:0"
    ).splitlines()
    refused = message is not None and message.startswith("accept")
    assert ("empty/data" in lines[-1]) != refused
    assert message in lines[0] if message else len(lines) == 1
