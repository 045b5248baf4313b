"""History and damage, across crashes, and the descriptors that stored runs need."""

import contextlib
import shutil
import sqlite3

import grpc
import pytest
from raw_calls import Raw, RawWriter, batch, eventually

from support.cli import HEADER, ROWS, Cli
from support.daemon import Daemon

RANK = {"membership": {"world_size": 1}}


@pytest.fixture
def start(tmp_path):
    """Starts a daemon on the test's data folder, and kills it at the end of the block."""

    @contextlib.contextmanager
    def started(*flags, interval="5"):
        with Daemon("--data-dir", str(tmp_path / "data"), "--history-interval-ms", interval, *flags) as daemon:
            with Raw(daemon.address) as raw:
                raw.daemon = daemon
                yield raw
            daemon.kill()

    return started


def steps(raw, **query):
    return [point.step for point in raw.call("GetHistory", run="r", **query).points]


def record(raw, writer, wanted):
    for step in wanted:
        writer.settle(batch(step, step=step))
        eventually(lambda step=step: steps(raw)[-1:] == [step])


def rewind(raw, run_id, step):
    writer = RawWriter(raw, writer="second", **RANK)
    checkpoint = {"attempt": 1, "step": step}
    assert raw.call("RewindRun", run="r", attempt=2, run_id=run_id, checkpoint=checkpoint).rows == 4 * step
    return writer


def five_steps_with_a_checkpoint_at_two(raw):
    run_id = raw.open().run_id
    writer = RawWriter(raw, **RANK)
    assert writer.joined.stored
    record(raw, writer, [1, 2])
    writer.send({"progress": {"checkpoint_steps": [2], "sync": True}})
    record(raw, writer, [3, 4, 5])
    writer.close()
    assert [(kept.attempt, kept.step) for kept in raw.call("DescribeRun", run="r").run.checkpoints] == [(1, 2)]
    return run_id


def test_history_is_read_by_step_time_and_metric(backend):
    with Daemon("--history-interval-ms", "5", backend=backend) as daemon, Raw(daemon.address) as raw:
        raw.open()
        writer = RawWriter(raw, **RANK)
        assert not writer.joined.stored
        record(raw, writer, range(1, 6))
        writer.close()
        points = raw.call("GetHistory", run="r", metrics=["window.auc"]).points
        assert [point.snapshot.rows for point in points] == [4, 8, 12, 16, 20]
        for point in points:
            (task,) = point.snapshot.tasks
            assert [(value.name, value.value) for value in task.window] == [("auc", pytest.approx(0.75, abs=1e-10))]
            assert not task.lifetime
            assert not point.snapshot.ranks
        assert steps(raw, min_step=2, max_step=4) == [2, 3, 4]
        times = [point.snapshot.time.ToJsonString() for point in points]
        assert steps(raw, min_time=times[1], max_time=times[2]) == [2, 3]
        assert steps(raw, max_time="9999-01-01T00:00:00Z", max_points=3) == [1, 3, 5]
        assert "acu" in raw.error("GetHistory", {"run": "r", "metrics": ["acu"]}).details()
        assert raw.error("GetHistory", {"run": "s"}).code() == grpc.StatusCode.NOT_FOUND


def test_history_is_thinned_and_outlasts_a_crash(start, tmp_path):
    with start("--history-points", "4") as raw:
        raw.open()
        writer = RawWriter(raw, **RANK)
        record(raw, writer, range(1, 11))
        writer.close()
    with start() as raw:
        assert steps(raw) == [5, 10]
        raw.call("DeleteRun", run="r")
        raw.open()
        assert steps(raw) == []
    with contextlib.closing(sqlite3.connect(tmp_path / "data" / "history.sqlite")) as database:
        assert database.execute("SELECT count(*) FROM points").fetchone() == (0,)


def test_rewind_and_reset_supersede_points(start):
    with start() as raw:
        writer = rewind(raw, five_steps_with_a_checkpoint_at_two(raw), 2)
        assert steps(raw) == [1, 2]
        record(raw, writer, [3])
        writer.close()
    with start() as raw:
        points = raw.call("GetHistory", run="r").points
        assert [(point.snapshot.attempt, point.step) for point in points] == [(1, 1), (1, 2), (2, 3)]
        raw.call("ResetRun", run="r")
        assert steps(raw) == []


@pytest.mark.parametrize(("change", "left"), [("rewind", [1, 2]), ("reset", [])])
def test_crash_before_the_history_has_followed_a_change(start, tmp_path, change, left):
    with start() as raw:
        run_id = five_steps_with_a_checkpoint_at_two(raw)
    before = [shutil.copy(path, tmp_path) for path in (tmp_path / "data").glob("history.sqlite*")]
    with start(interval="0") as raw:
        if change == "rewind":
            rewind(raw, run_id, 2).close()
        else:
            raw.call("ResetRun", run="r")
    for path in before:
        shutil.copy(path, tmp_path / "data")
    with start() as raw:
        assert steps(raw) == left


def test_crash_before_the_history_has_followed_a_rewind_that_the_run_has_outgrown(start, tmp_path):
    with start() as raw:
        run_id = five_steps_with_a_checkpoint_at_two(raw)
    before = [shutil.copy(path, tmp_path) for path in (tmp_path / "data").glob("history.sqlite*")]
    with start(interval="0") as raw:
        writer = rewind(raw, run_id, 2)
        writer.settle(batch(1, times=10, step=3))
        writer.close()
    for path in before:
        shutil.copy(path, tmp_path / "data")
    with start(interval="0") as raw:
        assert steps(raw) == [1, 2]


def test_recorder_wakes_no_idle_run(start):
    def sleeps(raw):
        return raw.daemon.log().count('run "r" is idle')

    def let_rounds_pass(raw, run):
        """The recorder visits every run in each round."""
        raw.open(run)
        writer = RawWriter(raw, run)
        for count in range(1, 4):
            writer.settle(batch(count))
            eventually(lambda count=count: len(raw.call("GetHistory", run=run).points) == count)
        writer.close()
        eventually(lambda: f'run "{run}" is idle' in raw.daemon.log())

    with start("--idle-seconds", "0.05", interval="0") as raw:
        raw.open()
        list(raw.start("StreamBatches", [{"join": {"run": "r", "writer_id": "w", **RANK}}, batch(1)]))
        eventually(lambda: sleeps(raw))
    with start("--idle-seconds", "0.001") as raw:
        let_rounds_pass(raw, "s")
        assert (sleeps(raw), steps(raw)) == (0, [])
        raw.call("GetSnapshot", run="r")
        eventually(lambda: sleeps(raw) and steps(raw) == [1])
        before = sleeps(raw)
        let_rounds_pass(raw, "t")
        assert sleeps(raw) == before


def test_damaged_history_leaves_ingest_and_the_file_alone(start, tmp_path):
    path = tmp_path / "data" / "history.sqlite"
    with start():
        pass
    for part in path.parent.glob("history.sqlite*"):
        part.unlink()
    path.write_text("no database " * 1000)
    with start() as raw:
        cli = Cli(raw.daemon.address)
        cli.run("send", "-", "--run", "r", "--window", 10, stdin=HEADER + ROWS)
        cli.run("reset", "r")
        assert cli.json("send", "-", "--run", "r", stdin=HEADER + ROWS)["rows"] == 4
        error = raw.error("GetHistory", {"run": "r"})
        assert error.code() == grpc.StatusCode.DATA_LOSS
        assert "move it away" in error.details()
        assert raw.daemon.log().count("history is not being recorded") == 1
        assert "keeps nothing" not in raw.daemon.log()
    assert path.read_text() == "no database " * 1000


def test_cli_shows_why_a_run_is_damaged(start, tmp_path):
    with start() as raw:
        cli = Cli(raw.daemon.address)
        for run in ("bad", "good"):
            cli.run("send", "-", "--run", run, "--window", 10_000, "--batch-rows", 400, stdin=HEADER + ROWS * 1000)
        run_id = cli.json("get", "bad")["run_id"]
        cli.run("send", "-", "--run", "bad", stdin=HEADER + ROWS)
    log = max((tmp_path / "data").glob(f"**/{run_id}/*"), key=lambda path: path.stat().st_size)
    with log.open("r+b") as file:
        file.seek(8000)
        file.write(b"\xa5" * 64)
    with start() as raw:
        cli = Cli(raw.daemon.address)
        bad, good = cli.json("list")["runs"]
        assert (good["damage"], good["rows"]) == (None, 4000)
        assert log.name in bad["damage"]
        assert bad["damage"] in cli.run("list").stdout
        assert bad["damage"] in cli.run("get", "bad", code=1).stderr
        assert bad["damage"] in cli.run("send", "-", "--run", "bad", stdin=HEADER + ROWS, code=1).stderr
        cli.run("delete", "bad")
