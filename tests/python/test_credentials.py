"""Tokens, TLS and mutual TLS, for `Run` and `Client`."""

import os
import signal
import socket
import traceback
from pathlib import Path

import pytest
from trainer_support import P, Y, assert_known_values, sender_of

import recmeter
from recmeter import Credentials
from support.certificates import self_signed
from support.cli import Cli
from support.daemon import Daemon
from support.waiting import PATIENCE, wait_for

WRITER, READER, STRANGER = (f"{role}-0123456789abcdef0123456789abcdef" for role in ("writer", "reader", "stranger"))


@pytest.fixture
def tokens(tmp_path):
    path = tmp_path / "tokens"
    path.write_text(f"read-write {WRITER}\nread-only {READER}\n")
    path.chmod(0o600)
    return path


def error_code(address, credentials):
    with recmeter.Client(address, credentials=credentials) as client, pytest.raises(recmeter.RecmeterError) as error:
        client.list_runs()
    assert STRANGER not in str(error.value)
    return error.value.code


def test_tokens(open_run, start_daemon, tokens):
    daemon = start_daemon("--token-file", tokens)
    run = open_run(server=daemon.address, credentials=Credentials(token=WRITER))
    run.update(P, Y)
    assert_known_values(run.compute(PATIENCE))
    assert WRITER not in "".join(Path(f"/proc/{sender_of()}/{name}").read_text() for name in ("cmdline", "environ"))
    with recmeter.Client(daemon.address, credentials=Credentials(token=READER)) as client:
        assert_known_values(client.snapshot(run.name))
    for credentials in (Credentials(), Credentials(token=STRANGER)):
        assert error_code(daemon.address, credentials) == "UNAUTHENTICATED"


@pytest.mark.parametrize("token", [READER, STRANGER])
def test_run_that_is_shut_out_keeps_its_batches_until_it_is_let_in(open_run, start_daemon, tokens, caplog, token):
    daemon = start_daemon("--token-file", tokens)
    run = open_run(server=daemon.address, credentials=Credentials(token=token))
    run.update(P, Y)
    error = run.compute(float("inf")).error
    assert "token" in error
    assert "Retrying" in caplog.text
    assert token not in error + caplog.text + daemon.log()
    daemon.stop()
    tokens.write_text(f"read-write {token}\n")
    start_daemon("--token-file", tokens)
    wait_for(lambda: run.stats().batches.acknowledged)
    assert_known_values(run.compute(PATIENCE))


@pytest.mark.parametrize("mutual", [False, True])
def test_tls_from_the_environment(open_run, tokens, tmp_path, monkeypatch, mutual):
    (certificate, key), ours, other = (self_signed(tmp_path, name) for name in ("daemon", "client", "other"))
    roots = tmp_path / "roots"
    roots.write_text(certificate.read_text() * 200)  # As large as a system's bundle.
    (tmp_path / "token").write_text(f"{WRITER}\n")
    variables = {"TLS_CA": roots, "TOKEN_FILE": tmp_path / "token"}
    flags = ["--tls-cert", certificate, "--tls-key", key, "--token-file", tokens]
    refused = [{}, {"tls": True}, {"tls_ca": other[0], "tls_cert": ours[0], "tls_key": ours[1]}]
    if mutual:
        variables |= {"TLS_CERT": ours[0], "TLS_KEY": ours[1]}
        flags += ["--tls-client-ca", ours[0]]
        refused += [{"tls_ca": certificate}, {"tls_ca": certificate, "tls_cert": other[0], "tls_key": other[1]}]
    for name, path in variables.items():
        monkeypatch.setenv(f"RECMETER_{name}", str(path))

    with Daemon(*flags) as daemon:
        run = open_run(server=daemon.address)
        run.update(P, Y)
        assert_known_values(run.compute(PATIENCE))
        with recmeter.Client(daemon.address) as client:
            assert_known_values(client.snapshot(run.name))
        (tmp_path / "token").unlink()  # A new sender needs the files no more.
        os.kill(sender_of(), signal.SIGKILL)
        assert_known_values(run.compute(PATIENCE))
        for options in refused:
            assert error_code(daemon.address, Credentials(token=WRITER, **options)) == "UNAVAILABLE"


def test_private_daemon_ignores_the_variables(monkeypatch, tmp_path):
    variables = {"TLS": "1", "TLS_CA": tmp_path / "absent", "TOKEN_FILE": tmp_path / "absent"}
    for name, value in variables.items():
        monkeypatch.setenv(f"RECMETER_{name}", str(value))
    with recmeter.Run("private", window=10) as run:
        run.update(P, Y)
        assert_known_values(run.compute(PATIENCE))


@pytest.mark.parametrize(
    ("credentials", "message"),
    [
        (WRITER, "must be a recmeter.Credentials"),
        (Credentials(token=f"read-write {WRITER}"), "must be one word"),
        (Credentials(token=WRITER.encode()), "must be a string"),
        (Credentials(token_file=WRITER), "cannot use the token file: No such file"),
        (Credentials(tls_cert=__file__), "give both files"),
        (Credentials(tls_ca=__file__), "holds no PEM certificate"),
        (Credentials(tls_ca=""), "tls_ca is empty"),
    ],
)
def test_bad_credentials_raise_without_showing_the_token(start_daemon, credentials, message):
    with pytest.raises((TypeError, ValueError), match=message) as error:
        recmeter.Run("run", server=start_daemon.address, credentials=credentials)
    assert WRITER not in "".join(traceback.format_exception(error.value)) + repr(Credentials(token=WRITER))


def test_proxy_variables_are_ignored(daemon, open_run, monkeypatch):
    with socket.socket() as dead_end:
        dead_end.bind(("127.0.0.1", 0))
        for name in ("http_proxy", "https_proxy", "grpc_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{dead_end.getsockname()[1]}")
        for name in ("no_proxy", "no_grpc_proxy"):
            monkeypatch.delenv(name, raising=False)
        run = open_run(server=f"dns:///{daemon.address}")
        run.update(P, Y)
        assert_known_values(run.compute(PATIENCE))


@pytest.mark.parametrize(("value", "is_tls"), [("False", False), ("off", False), ("0", False), ("maybe", True)])
def test_tls_variable_means_the_same_to_python_and_the_cli(daemon, monkeypatch, value, is_tls):
    monkeypatch.setenv("RECMETER_TLS", value)
    Cli(daemon.address).run("list", code=3 if is_tls else 0)
    if is_tls:
        assert error_code(daemon.address, None) == "UNAVAILABLE"
    else:
        with recmeter.Client(daemon.address) as client:
            client.list_runs()
