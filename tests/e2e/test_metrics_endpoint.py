"""Where the Prometheus endpoint listens, and whom it answers."""

import contextlib
import re
import resource
import socket
import ssl
import subprocess
import urllib.error
from concurrent.futures import ThreadPoolExecutor

import pytest
from raw_calls import Raw, RawWriter, batch

from support.certificates import self_signed
from support.daemon import Daemon, DaemonStartError
from support.scrape import METRICS_LISTEN, Scrape, fetch, metrics_address, scrape_when
from support.waiting import PATIENCE

REQUEST = b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n"


@pytest.fixture
def tokens(tmp_path):
    (tmp_path / "tokens").write_text("read-only reader-secret\nread-write writer-secret\n")
    return ("--token-file", str(tmp_path / "tokens"))


def refusal(daemon, path="/metrics", **request):
    with pytest.raises(urllib.error.HTTPError) as caught:
        fetch(f"http://{metrics_address(daemon)}{path}", **request)
    with caught.value as error:
        assert b"recmeter_" not in error.read()
        return error.code


def connect(daemon, host="127.0.0.1"):
    (port,) = re.findall(r"serving metrics on \S+:(\d+)/metrics", daemon.log())
    return socket.create_connection((host, int(port)), PATIENCE)


def ask(daemon, request=REQUEST + b"\r\n", roots=None, host="127.0.0.1"):
    """The answer's status and all its bytes. With `roots`, over TLS."""
    connection = connect(daemon, host)
    if roots:
        connection = ssl.create_default_context(cafile=roots).wrap_socket(connection, server_hostname="localhost")
    with connection, connection.makefile("rb") as reader:
        connection.sendall(request)
        answer = reader.read()
    return int(answer.split()[1]), answer


def test_it_is_off_by_default():
    with Daemon() as daemon:
        assert "metrics" not in daemon.log()


def test_only_metrics_can_be_fetched():
    with Daemon("--metrics-listen", "localhost:0") as daemon:
        assert Scrape(daemon).value("recmeter_build_info") == 1
        assert fetch(f"http://{metrics_address(daemon)}/metrics", method="HEAD") == ""
        assert [refusal(daemon, path) for path in ("/", "/README.md", "/metrics/more")] == [404] * 3
        assert refusal(daemon, method="DELETE") == 405


def test_port_in_use_fails_at_start():
    with Daemon(*METRICS_LISTEN) as first:
        taken = metrics_address(first)
        with pytest.raises(DaemonStartError, match=r"already in use.*--metrics-listen"):
            Daemon("--metrics-listen", taken)
        assert Scrape(first).value("recmeter_runs") == 0
    with Daemon("--metrics-listen", taken) as restarted:
        assert metrics_address(restarted) == taken


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("", "the address is empty"),
        ("9551", "expected HOST:PORT"),
        ("127.0.0.1:0s", "expected HOST:PORT"),
        ("unix:{tmp}/s", "cannot scrape a Unix socket"),
        ("0.0.0.0:0", "add --token-file, or accept that with --allow-unauthenticated"),
    ],
)
def test_bad_address_fails_at_start(tmp_path, address, cause):
    with pytest.raises(DaemonStartError, match=cause):
        Daemon("--metrics-listen", address.format(tmp=tmp_path))


def test_client_certificates_do_not_open_it_to_other_hosts(tmp_path):
    certificate, key = map(str, self_signed(tmp_path, "daemon"))
    tls = ("--tls-cert", certificate, "--tls-key", key, "--tls-client-ca", certificate)
    with pytest.raises(DaemonStartError, match="--tls-client-ca does not cover them"):
        Daemon("--metrics-listen", "0.0.0.0:0", *tls)


def test_it_may_be_opened_to_all():
    with Daemon("--metrics-listen", "0.0.0.0:0", "--allow-unauthenticated") as daemon:
        assert Scrape(daemon).value("recmeter_runs") == 0
        assert "there is no authentication" in daemon.log()


@pytest.mark.parametrize("flags", ["127.0.0.1:0", "0.0.0.0:0", "0.0.0.0:0 --allow-unauthenticated"])
def test_daemon_with_tokens_needs_one_of_either_kind(tokens, flags):
    with Daemon("--metrics-listen", *flags.split(), *tokens) as daemon, Raw(daemon.address, "reader-secret") as raw:
        assert Scrape(daemon, "writer-secret").value("recmeter_runs") == 0
        assert [refusal(daemon, token=token) for token in (None, "reader-secre", "other")] == [401] * 3
        raw.error("DeleteRun", {"run": "r"})
        scrape = scrape_when(daemon, "recmeter_failed_calls_total", 1, "reader-secret", reason="permission_denied")
        assert scrape.value("recmeter_failed_calls_total", reason="unauthenticated") == 3
        assert "-secre" not in daemon.log()


def test_scrapes_go_on_while_runs_come_and_go():
    with Daemon(*METRICS_LISTEN) as daemon, Raw(daemon.address) as raw, ThreadPoolExecutor(4) as pool:

        def churn():
            for _ in range(30):
                raw.open()
                RawWriter(raw).settle(batch(1))
                raw.call("DeleteRun", run="r")

        def watch():
            while Scrape(daemon).value("recmeter_received_rows_total") < 120 and not churning.done():
                pass

        churning = pool.submit(churn)
        for future in [pool.submit(watch) for _ in range(3)] + [churning]:
            future.result()
        scrape_when(daemon, "recmeter_received_rows_total", 120)  # That page may be from before the last batch's turn.
        assert scrape_when(daemon, "recmeter_queued_batches", 0).value("recmeter_received_rows_total") == 120


def test_silent_connection_holds_up_neither_scrapes_nor_the_stop():
    with Daemon(*METRICS_LISTEN) as daemon:
        host, port = metrics_address(daemon).split(":")
        with socket.create_connection((host, int(port))):
            assert Scrape(daemon).value("recmeter_runs") == 0
            assert daemon.stop() == 0


@pytest.mark.parametrize(("host", "plain_status"), [("127.0.0.1", 200), ("0.0.0.0", 400)])
def test_with_a_certificate_it_serves_tls_and_other_hosts_nothing_else(tmp_path, tokens, host, plain_status):
    certificate, key = map(str, self_signed(tmp_path, "daemon"))
    request = REQUEST + b"authorization: Bearer reader-secret\r\n\r\n"
    with Daemon("--metrics-listen", f"{host}:0", "--tls-cert", certificate, "--tls-key", key, *tokens) as daemon:
        assert b"recmeter_runs 0" in ask(daemon, request, certificate)[1]
        assert ask(daemon, roots=certificate)[0] == 401
        assert "serving metrics on https://" in daemon.log()
        assert "plain text" not in daemon.log()
        for _ in range(2):
            status, answer = ask(daemon, request)
            assert (status, b"recmeter_" in answer) == (plain_status, plain_status == 200)
        assert daemon.log().count("scrape it with https") == (plain_status == 400)


def test_it_sends_the_certificates_chain(tmp_path):
    root = issuer = self_signed(tmp_path, "root")
    chain = ""
    for name in ("between", "daemon"):
        certificate, key = self_signed(tmp_path, name)
        request = ["openssl", "req", "-x509", "-key", key, "-subj", f"/CN={name}", "-out", certificate]
        signer = ["-CA", issuer[0], "-CAkey", issuer[1], "-addext", "subjectAltName=DNS:localhost"]
        subprocess.run([*request, *signer], check=True, capture_output=True)
        chain, issuer = certificate.read_text() + chain, (certificate, key)
    certificate.write_text(chain)
    with Daemon(*METRICS_LISTEN, "--tls-cert", str(certificate), "--tls-key", str(key)) as daemon:
        assert ask(daemon, roots=root[0])[0] == 200


def test_token_is_taken_as_it_is_spelled(tmp_path):
    (tmp_path / "tokens").write_text("read-only a%41+b\n")
    with Daemon(*METRICS_LISTEN, "--token-file", str(tmp_path / "tokens")) as daemon:
        assert Scrape(daemon, "a%41+b").value("recmeter_runs") == 0
        assert refusal(daemon, token="a%2541+b") == 401


def test_requests_are_bounded():
    with Daemon(*METRICS_LISTEN) as daemon:
        # None of these three ever ends.
        assert ask(daemon, b"GET /" + b"a" * 20_000)[0] in (400, 414)
        assert ask(daemon, REQUEST + b"A: b\r\n" * 4000)[0] == 400
        assert ask(daemon, b"POST /metrics HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n" + b"a" * 99_999)[0] == 405
        assert ask(daemon, b"nonsense\r\n\r\n")[0] == 400
        status, answer = ask(daemon, REQUEST + b"Range: bytes=" + b"0-99999999," * 700 + b"0-1\r\n\r\n")
        assert (status, answer.count(b"\nrecmeter_runs 0")) == (200, 1)


def test_idle_and_slow_clients_give_way_to_a_scrape():
    with Daemon(*METRICS_LISTEN) as daemon, contextlib.ExitStack() as stack:
        crowd = [stack.enter_context(connect(daemon)) for _ in range(200)]
        for slow in crowd[1::2]:
            slow.sendall(REQUEST)
        assert Scrape(daemon).value("recmeter_runs") == 0
        assert crowd[0].recv(1) == b""
        # The scrape did not have to wait for their time to run out.
        crowd[-1].sendall(b"\r\n")
        assert crowd[-1].recv(12) == b"HTTP/1.1 200"


def test_it_answers_a_daemon_with_over_a_thousand_connections():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 2048:
        pytest.skip("the limit on open files is too low")
    with Daemon(*METRICS_LISTEN) as daemon, contextlib.ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        host, port = daemon.address.split(":")
        for _ in range(1030):
            assert stack.enter_context(socket.create_connection((host, int(port)), PATIENCE)).recv(1)
        assert Scrape(daemon).value("recmeter_runs") == 0


def test_it_listens_on_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this host has no IPv6")
    with Daemon("--metrics-listen", "[::1]:0") as daemon:
        assert ask(daemon, host="::1")[0] == 200
