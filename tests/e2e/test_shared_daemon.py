"""Limits, and runs and daemons that must not get in each other's way."""

import itertools
import threading

import grpc
import pytest
from raw_calls import Raw, RawWriter, batch, eventually

from support.cli import HEADER, ROWS, Cli
from support.daemon import ROOT, Daemon, DaemonStartError


def opening(run="s", tasks=("t",), window=1000):
    return "OpenRun", {"run": run, "config": {"tasks": [{"name": task} for task in tasks], "window_rows": window}}


def joining(**fields):
    return "StreamBatches", {"join": {"run": "r", "writer_id": "second", **fields}}


@pytest.mark.parametrize(
    ("flag", "value", "call"),
    [
        ("--max-runs", "1", opening()),
        ("--max-tasks", "2", opening(tasks="abc")),
        ("--max-window-rows", "1000", opening(window=1001)),
        ("--max-name-bytes", "8", opening(run="123456789")),
        ("--max-host-memory-bytes", "256MiB", opening(window=50_000_000)),
        ("--max-streams", "1", joining()),
        ("--max-writers", "1", joining()),
        ("--max-world-size", "2", joining(membership={"world_size": 3})),
    ],
)
def test_refused_call_names_the_flag(flag, value, call):
    with Daemon(flag, value) as daemon, Raw(daemon.address) as raw:
        raw.open()
        writer = RawWriter(raw)
        error = raw.error(*call)
        assert error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        assert flag in error.details()
        writer.settle(batch(1))
        writer.close()


@pytest.mark.usefixtures("gpu")
def test_device_memory_limit_names_its_flag():
    with Daemon("--max-device-memory-bytes", "1GiB", backend="gpu") as daemon, Raw(daemon.address) as raw:
        assert "--max-device-memory-bytes" in raw.error(*opening(window=200_000_000)).details()
        raw.open()


@pytest.mark.parametrize(
    ("flag", "value", "messages"),
    [
        ("--max-batch-bytes", "1kB", [batch(1, 32)]),
        ("--max-split-batch-bytes", "4KiB", [batch(1, 100, continued=True), batch(1, 100)]),
        ("--max-evaluation-rows", "7", [batch(1, 2, evaluation={"name": "a"})]),
        ("--max-open-evaluations", "1", [batch(1, evaluation={"name": "a"}), batch(2, evaluation={"name": "b"})]),
    ],
)
def test_refused_batch_names_the_flag(flag, value, messages):
    with Daemon(flag, value) as daemon, Raw(daemon.address) as raw:
        raw.open()
        responses = raw.start("StreamBatches", [joining(membership={"world_size": 1})[1], *messages])
        (refusal,) = [refusal for response in responses for refusal in response.acknowledgement.refusals]
        assert refusal.code == grpc.StatusCode.RESOURCE_EXHAUSTED.value[0]
        assert flag in refusal.message


def test_disk_limit_names_its_flag(tmp_path):
    with Daemon("--max-disk-bytes", "1MiB", "--data-dir", str(tmp_path / "data")) as daemon:
        (tmp_path / "rows.csv").write_text(HEADER + ROWS * 50_000)
        errors = (
            Cli(daemon.address).run("send", tmp_path / "rows.csv", "--run", "r", "--window", 500_000, code=1).stderr
        )
        assert "--max-disk-bytes is 1048576" in errors


def test_waiting_calls_limit_names_its_flag():
    with Daemon("--max-waiting-calls", "1") as daemon, Raw(daemon.address) as raw:
        raw.open()
        reads = [raw.start("GetSnapshot", [{"run": "r", "wait": {"step": 1, "timeout": "100s"}}]) for _ in range(2)]
        (refused,) = eventually(lambda: [read for read in reads if read.done()])
        assert "--max-waiting-calls" in refused.details()


def test_clients_keep_to_the_message_limit():
    with Daemon("--max-message-bytes", "4KiB") as daemon, Raw(daemon.address) as raw:
        raw.open()
        assert raw.error(*joining(), batch(1, 1000)).code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        sent = Cli(daemon.address).json("send", "-", "--run", "s", "--window", 10, stdin=HEADER + ROWS * 1000)
        assert sent["rows"] == 4000


@pytest.mark.parametrize(
    "flags",
    [
        "--max-runs 0",
        "--max-tasks 4097",
        "--max-disk-bytes -1",
        "--max-disk-bytes 3parsecs",
        "--max-message-bytes 2GiB",
        "--history-points 1",
        "--keep-checkpoints 0",
        "--idle-seconds nan",
        "--sync-interval-ms -1",
    ],
)
def test_bad_value_names_its_flag(offline_cli, tmp_path, flags):
    harmless = ["--listen", f"unix:{tmp_path}/s", "--stop-on-stdin-close"]
    assert flags.split()[0] in offline_cli.run(*harmless, *flags.split(), program="recmeterd", code=2).stderr


def test_every_flag_is_documented(offline_cli):
    words = offline_cli.run("--help", program="recmeterd").stdout.replace(",", " ").split()
    manual = (ROOT / "docs" / "daemon.md").read_text()
    assert [word for word in words if word.startswith("--") and f"`{word}" not in manual] == []


@pytest.mark.parametrize("shared", ["port", "socket", "folder"])
def test_second_daemon_fails_at_start(tmp_path, shared):
    flags = ["--data-dir", str(tmp_path / "data")] if shared == "folder" else []
    with Daemon(*flags, listen=f"unix:{tmp_path}/s" if shared == "socket" else "127.0.0.1:0") as first:
        cli = Cli(first.address)
        cli.run("send", "-", "--run", "r", "--window", 10, stdin=HEADER + ROWS)
        with pytest.raises(DaemonStartError, match=r"(other|another) (daemon|recmeterd)"):
            Daemon(*flags, listen="127.0.0.1:0" if flags else first.address).stop()
        assert cli.json("get", "r")["rows"] == 4


def test_names_stay_text_on_disk(tmp_path):
    names = ["..", ".", "../../escaped", f"{tmp_path}/absolute", "'); DROP TABLE points; --", '"', "\x1b[2J\n", "a\0b"]
    flags = ["--data-dir", str(tmp_path / "a" / "data"), "--history-interval-ms", "5"]
    with Daemon(*flags) as first, Raw(first.address) as raw:
        for name in names:
            raw.open(name, tasks=[name])
            writer = RawWriter(raw, name)
            writer.settle(batch(1))
            writer.close()
            eventually(lambda name=name: raw.call("GetHistory", run=name).points)
        first.kill()
    with Daemon(*flags) as second, Raw(second.address) as raw:
        assert "\x1b" not in Cli(second.address).run("list").stdout
        assert [path.name for path in (*tmp_path.iterdir(), *(tmp_path / "a").iterdir())] == ["a", "data"]
        for name in names:
            (point,) = raw.call("GetHistory", run=name).points
            for snapshot in (point.snapshot, raw.call("GetSnapshot", run=name).snapshot):
                assert (snapshot.run, snapshot.tasks[0].name, snapshot.rows) == (name, name, 4)
            raw.call("DeleteRun", run=name)
    assert "\x1b" not in first.log() + second.log()


def test_flooding_run_does_not_starve_another(daemon, cli):
    done = threading.Event()
    template = batch(0, 4096)["batch"]

    def flood(writer):
        yield {"join": {"run": "flood", "writer_id": writer}}
        for sequence in itertools.takewhile(lambda _: not done.is_set(), itertools.count(1)):
            yield {"batch": {**template, "sequence": sequence}}

    with Raw(daemon.address) as raw:
        raw.open("flood", window=100_000)
        floods = [raw.start("StreamBatches", flood(writer)) for writer in "abc"]
        try:
            before = eventually(lambda: raw.call("DescribeRun", run="flood").run.rows)
            cli.run("send", "-", "--run", "r", "--window", 1000, "--batch-rows", 4, stdin=HEADER + ROWS * 50)
            assert cli.json("get", "r")["rows"] == 200
            assert not any(call.done() for call in floods)
            assert raw.call("DescribeRun", run="flood").run.rows > before
        finally:
            done.set()


def test_watcher_that_stops_reading_holds_nobody_up(daemon):
    # Each snapshot takes 64 kB, so the watcher's buffers fill.
    tasks = [f"{task:01000}" for task in range(64)]
    with Raw(daemon.address) as raw, Raw(daemon.address) as stalled:
        raw.open(tasks=tasks, window=10)
        watch = stalled.start("WatchSnapshots", [{"run": "r", "metrics": ["ctr"], "interval": "0.01s"}])
        next(watch)
        live = raw.start("WatchSnapshots", [{"run": "r", "metrics": ["ctr"], "interval": "0.01s"}])
        writer = RawWriter(raw)
        for sequence in range(1, 151):
            message = batch(sequence)
            message["batch"]["tasks"] *= len(tasks)
            writer.settle(message)
            while next(live).snapshot.rows < 4 * sequence:
                pass
        writer.close()
        assert any(response.snapshot.rows == 600 for response in watch)
