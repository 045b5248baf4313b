"""What a message that no client would send costs the daemon, and how its call ends."""

import re
import resource
import socket
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
from raw_calls import METHODS, PATIENCE, Raw, RawWriter, batch

import recmeter
from support.daemon import Daemon

MIB = 1 << 20
LIMIT = 16 * MIB
CHECK = "/grpc.health.v1.Health/Check"
REFLECT = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
SERVICE = "/recmeter.v1.RecmeterService/"
PATHS = [CHECK, "/grpc.health.v1.Health/Watch", REFLECT, *(SERVICE + name for name in METHODS)]
SERVING = b"\x08\x01"
JOIN = b"\x0a\x06\x0a\x01r\x1a\x01w"


def field(number, content):
    """A length-delimited field."""
    size, length = len(content), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + content


def filling(unit):
    return unit * ((LIMIT - 64) // len(unit))


def status_bytes(daemon, name):
    return int(re.search(rf"{name}:\s*(\d+)", Path(f"/proc/{daemon.process.pid}/status").read_text())[1]) << 10


def outcome(raw, path, *messages, **options):
    call = raw.channel.stream_stream(path)(iter(messages), timeout=PATIENCE, **options)
    try:
        list(call)
    except grpc.RpcError as error:
        return error.code(), error.details()
    return grpc.StatusCode.OK, ""


@pytest.fixture
def capped(request, tmp_path, monkeypatch):
    """A connection to a daemon that may take 512 MiB more. It must survive, and grow by a few messages at most."""
    monkeypatch.setenv("MALLOC_ARENA_MAX", "1")  # Each arena reserves address space, which the cap would count.
    flags = ["--max-message-bytes", str(LIMIT)]
    if getattr(request, "param", "open") == "locked":
        (tmp_path / "tokens").write_text("read-write " + "t" * 32)
        flags += ["--token-file", str(tmp_path / "tokens")]
    with Daemon(*flags) as daemon, Raw(daemon.address) as raw:
        check = raw.channel.unary_unary(CHECK)
        assert check(b"", timeout=PATIENCE) == SERVING
        cap = status_bytes(daemon, "VmData") + 512 * MIB
        resource.prlimit(daemon.process.pid, resource.RLIMIT_DATA, (cap, cap))
        before = status_bytes(daemon, "VmHWM")
        raw.daemon = daemon
        raw.most_growth = 6 * LIMIT
        yield raw
        assert check(b"", timeout=PATIENCE) == SERVING
        assert status_bytes(daemon, "VmHWM") - before < raw.most_growth


def test_message_that_does_not_parse_is_an_invalid_argument(capped):
    for path in PATHS:
        for garbage in (b"\xff", b"\x00", b"\x0a\x05ab", b"\x0f"):
            code, details = outcome(capped, path, garbage)
            assert (code, "not valid Protobuf" in details) == (grpc.StatusCode.INVALID_ARGUMENT, True), (path, garbage)
    assert outcome(capped, SERVICE + "DescribeRun", field(1, b"\xff"))[0] == grpc.StatusCode.INVALID_ARGUMENT
    assert outcome(capped, SERVICE + "DescribeRun")[0] == grpc.StatusCode.INVALID_ARGUMENT


def test_stream_keeps_the_batches_before_one_that_does_not_parse(capped):
    capped.open()
    column = b"\x08\x01" + field(2, struct.pack("<f", 1))
    unknown = field(15, b"from a later release")
    one_row = field(2, b"\x08\x01\x18\x01" + field(4, field(1, column) + field(2, column)) + unknown)
    assert outcome(capped, SERVICE + "StreamBatches", JOIN, one_row, b"\xff")[0] == grpc.StatusCode.INVALID_ARGUMENT
    assert capped.call("GetSnapshot", run="r").snapshot.rows == 1


def test_unknown_fields_cost_little(capped):
    message = filling(b"\x7a\x00")
    for path in PATHS[1:]:
        assert outcome(capped, path, message) == (
            grpc.StatusCode.INVALID_ARGUMENT,
            "a message has more than 262144 fields",
        )
    outcome(capped, CHECK, message)


@pytest.mark.parametrize(
    ("method", "build"),
    [
        ("OpenRun", lambda: field(2, filling(b"\x0a\x00"))),
        ("GetSnapshot", lambda: filling(b"\x12\x00")),
        ("StreamBatches", lambda: field(2, filling(b"\x22\x00"))),
        ("StreamBatches", lambda: field(3, field(5, filling(b"\x00")))),
        ("ListRuns", lambda: b"\x7b" + filling(b"\x7a\x00") + b"\x7c"),
    ],
    ids=["tasks", "metrics", "columns", "packed steps", "group"],
)
def test_empty_repeated_fields_cost_little(capped, method, build):
    assert outcome(capped, SERVICE + method, build())[0] == grpc.StatusCode.INVALID_ARGUMENT


def test_largest_configuration_has_few_enough_fields(capped):
    tasks = [{"name": f"t{task}", "metrics": [{"name": "unheard_of"}] * 256} for task in range(256)]
    assert "unheard_of" in capped.error("OpenRun", {"run": "r", "config": {"tasks": tasks, "window_rows": 9}}).details()


def test_compressed_call_is_refused(capped):
    capped.open()
    code, details = outcome(capped, SERVICE + "StreamBatches", JOIN, compression=grpc.Compression.Gzip)
    assert (code, "gzip" in details) == (grpc.StatusCode.UNIMPLEMENTED, True)
    writer = RawWriter(capped)
    writer.settle(batch(1))
    writer.close()


def frame(kind, flags, stream, payload=b""):
    return struct.pack(">I", len(payload))[1:] + struct.pack(">BBI", kind, flags, stream) + payload


def call_without_grpc(address, path, encoding, compressed):
    """Sends a message that is compressed already, whatever the daemon says that it accepts, and waits for the end."""
    headers = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "daemon", "te": "trailers"}
    headers |= {"content-type": "application/grpc", "grpc-encoding": encoding}
    block = b"".join(b"\0%c%b%c%b" % (len(k), k.encode(), len(v), v.encode()) for k, v in headers.items())
    body = struct.pack(">BI", 1, len(compressed)) + compressed
    pieces = [frame(0, 0, 1, body[start : start + 16384]) for start in range(0, len(body), 16384)]
    host, port = address.rsplit(":", 1)
    with socket.create_connection((host, int(port)), PATIENCE) as connection, connection.makefile("rb") as answers:
        preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, 0) + frame(4, 1, 0)
        connection.sendall(preface + frame(1, 4, 1, block) + b"".join(pieces) + frame(0, 1, 1))
        while True:
            size, kind, flags = struct.unpack(">IBB4x", b"\0" + answers.read(9))
            answers.read(size)
            if kind == 3 or (kind == 1 and flags & 1):  # A reset, or the trailers.
                return


@pytest.fixture(scope="module")
def bombs():
    """256 MiB of zeros each."""

    def compress(window_bits):
        compressor = zlib.compressobj(wbits=window_bits, strategy=zlib.Z_RLE)
        return b"".join(compressor.compress(bytes(MIB)) for _ in range(256)) + compressor.flush()

    return {"gzip": compress(31), "deflate": compress(15)}


@pytest.mark.parametrize("capped", ["open", "locked"], indirect=True)
def test_compressed_message_is_never_inflated(capped, bombs):
    for path in [*PATHS, "/no.such/Method"]:
        for encoding, bomb in bombs.items():
            call_without_grpc(capped.daemon.address, path, encoding, bomb)


@pytest.mark.parametrize("capped", ["locked"], indirect=True)
def test_health_check_far_past_the_limit_is_cut_short(capped):
    capped.most_growth = 512 * MIB
    outcome(capped, CHECK, bytes(640 * MIB))


@pytest.mark.parametrize("method", ["ListRuns", "StreamBatches"])
def test_message_far_past_the_limit_is_cut_short(capped, method):
    capped.most_growth = 12 * LIMIT
    assert outcome(capped, SERVICE + method, bytes(640 * MIB))[0] == grpc.StatusCode.RESOURCE_EXHAUSTED


def test_writer_loses_nothing_to_a_message_far_past_the_limit(capped):
    capped.most_growth = 20 * LIMIT
    with recmeter.Run("bystander", window=10, server=capped.daemon.address) as run:
        run.update([0.9, 0.1], [1, 0])
        run.compute(PATIENCE)
        for _ in range(2):  # Each time, gRPC first ends one of the older connection's two calls.
            with Raw(capped.daemon.address) as later:
                assert outcome(later, SERVICE + "ListRuns", bytes(640 * MIB))[0] == grpc.StatusCode.RESOURCE_EXHAUSTED
        run.update([0.9, 0.1], [1, 0])
        snapshot = run.compute(PATIENCE)
        assert (snapshot.rows, snapshot.incomplete) == (4, False)


def test_many_streams_may_each_send_a_message_of_the_limit(capped):
    capped.most_growth = 28 * LIMIT
    capped.open()
    padding = field(15, filling(b"\0"))

    def send(writer):
        return outcome(capped, SERVICE + "StreamBatches", field(1, field(1, b"r") + field(3, b"%d" % writer)) + padding)

    with ThreadPoolExecutor(12) as pool:
        assert set(pool.map(send, range(12))) == {(grpc.StatusCode.OK, "")}


def test_reflection_describes_every_service(capped):
    def ask(request):
        (response,) = capped.channel.stream_stream(REFLECT)(iter([request]), timeout=PATIENCE)
        return response

    for path in PATHS:
        _, service, method = path.encode().split(b"/")
        assert field(1, service) in ask(field(7, b""))
        assert field(1, method) in ask(field(4, service))
    assert b"\x0a\x09Timestamp" in ask(field(3, b"recmeter/v1/service.proto"))
    assert b"no such" in ask(field(4, b"recmeter.v1.Nothing"))
    assert outcome(capped, REFLECT, field(4, filling(b"a.")))[0] == grpc.StatusCode.INVALID_ARGUMENT


def test_health_knows_its_services(capped):
    assert outcome(capped, CHECK, field(1, b"recmeter.v1.RecmeterService"))[0] == grpc.StatusCode.OK
    assert outcome(capped, CHECK, field(1, b"other"))[0] == grpc.StatusCode.NOT_FOUND
    watch = capped.channel.unary_stream(PATHS[1])
    assert next(watch(field(1, b"other"), timeout=PATIENCE)) == b"\x08\x03"
    with Daemon() as daemon, Raw(daemon.address) as raw:
        states = raw.channel.unary_stream(PATHS[1])(b"", timeout=PATIENCE)
        assert next(states) == SERVING
        daemon.stop()
        assert next(states) == b"\x08\x02"
