"""The history as TensorBoard events, as both of TensorBoard's readers see them."""

import contextlib
import math
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.context import RequestContext
from tensorboard.data import server_ingester
from tensorboard.util.grpc_util import ChannelCredsType
from trainer_support import P, Y

import recmeter
from recmeter._cli.main import main
from support.cli import HEADER, ROWS, Cli
from support.daemon import ROOT
from support.waiting import PATIENCE, wait_for

AUC = "default/window/auc"


@pytest.fixture
def start(start_daemon, tmp_path):
    return lambda *flags: start_daemon("--data-dir", tmp_path / "data", "--history-interval-ms", "10", *flags)


@pytest.fixture
def open_run(open_run, start_daemon):
    return lambda: open_run(server=start_daemon.address, window=4)


@pytest.fixture
def client(start_daemon):
    with recmeter.Client(start_daemon.address) as client:
        yield client


@pytest.fixture
def logdir(tmp_path):
    return tmp_path / "logs"


@pytest.fixture
def record(client):
    """Sends each step, and waits until the history has it."""

    def record(run, steps, predictions=P, labels=Y):
        for step in steps:
            run.update(predictions, labels, step=step)
            rows = run.compute(PATIENCE).rows
            wait_for(
                lambda wanted=(step, rows): wanted in [(p.step, p.snapshot.rows) for p in client.history(run.name)]
            )

    return record


def curve(folder, tag=AUC):
    """From the reader in Python."""
    reader = EventAccumulator(str(folder), size_guidance={"tensors": 0}, tensor_size_guidance={"scalars": 0}).Reload()
    events = reader.Tensors(tag) if tag in reader.Tags()["tensors"] else []
    return [(event.step, event.tensor_proto.float_val[0]) for event in events]


def curves(logdir, tag=AUC):
    return sorted(curve(folder, tag) for folder in logdir.glob("*"))


@pytest.fixture
def served_curve(logdir):
    """From the data server that `tensorboard` starts by default."""
    ingester = server_ingester.SubprocessServerDataIngester(
        server_ingester.get_server_binary(), str(logdir), reload_interval=1, channel_creds_type=ChannelCredsType.LOCAL
    )

    def read():
        runs = ingester.data_provider.read_scalars(
            RequestContext(), experiment_id="", plugin_name="scalars", downsample=100
        )
        return [(point.step, point.value) for tags in runs.values() for point in tags.get(AUC, [])]

    ingester.start()
    yield read
    ingester._stdin_handle.close()


def test_export_has_every_value_and_adds_only_what_is_new(start, open_run, record, client, logdir):
    start()
    run = open_run()
    record(run, [1, 5])
    assert client.write_tensorboard(run.name, logdir) == 2
    (file,) = logdir.glob("*/*")
    before = file.read_bytes()
    assert client.write_tensorboard(run.name, logdir) == 0
    assert file.read_bytes() == before
    file.write_bytes(before[:-7])  # As after a crash.
    record(run, [6], labels=Y * 0)
    assert client.write_tensorboard(run.name, logdir) == 2
    history = client.history(run.name)
    assert math.isnan(history[-1].snapshot.flat()[AUC])
    for tag in history[0].snapshot.flat().keys() - {"step", "steps_behind"}:
        steps, values = zip(*curve(file.parent, tag), strict=True)
        assert steps == (1, 5, 6)
        assert values == pytest.approx([point.snapshot.flat()[tag] for point in history], rel=2**-23, nan_ok=True)


def test_rewind_and_reset_take_points_back(start, open_run, record, client, logdir, served_curve):
    daemon = start()
    run = open_run()
    record(run, [1, 2])
    token = run.state_dict()
    record(run, [3, 4], 1 - P)
    client.write_tensorboard(run.name, logdir)
    wait_for(lambda: served_curve() == [(1, 0.75), (2, 0.75), (3, 0.25), (4, 0.25)])
    run.load_state_dict(token, timeout=PATIENCE)
    record(run, [9])  # Past the steps that were undone, so no step gives the rewind away.
    client.write_tensorboard(run.name, logdir)
    assert curves(logdir) == [[(1, 0.75), (2, 0.75), (9, 0.75)]]
    wait_for(lambda: [served_curve()] == curves(logdir))
    Cli(daemon.address).run("reset", run.name)
    record(run, [10])
    client.write_tensorboard(run.name, logdir)
    assert curves(logdir) == [[(10, 0.75)]]
    wait_for(lambda: [point for point in served_curve() if not math.isnan(point[1])] == [(10, 0.75)])


def test_points_that_the_daemon_thins_out_stay(start, open_run, record, client, logdir):
    start("--history-points", "3")
    run = open_run()
    for step in range(1, 9):
        record(run, [step])
        client.write_tensorboard(run.name, logdir)
    assert [point.step for point in client.history(run.name)] == [5, 8]
    assert curves(logdir) == [[(step, 0.75) for step in range(1, 9)]]


def test_following_outlasts_the_daemon_and_the_run(start, client, logdir, start_daemon, logged):
    name, cli, stop = "../a b/c", Cli(start_daemon.address), threading.Event()
    with ThreadPoolExecutor(1) as thread, contextlib.ExitStack() as cleanup:
        cleanup.callback(stop.set)
        added = thread.submit(client.write_tensorboard, name, logdir, follow=True, interval=0.02, stop=stop)
        wait_for(lambda: logged("cannot reach"))
        daemon = start()
        cli.run("send", "-", "--run", name, "--window", 4, stdin=HEADER + ROWS)
        wait_for(lambda: curves(logdir) == [[(4, 0.75)]])  # Without steps, rows count.
        with pytest.raises(OSError, match="another process"):
            client.write_tensorboard(name, logdir)
        daemon.kill()
        start()
        cli.run("send", "-", "--run", name, stdin=HEADER + ROWS)
        wait_for(lambda: curves(logdir) == [[(4, 0.75), (8, 0.75)]])
        cli.run("delete", name)
        cli.run("send", "-", "--run", name, "--window", 4, stdin=HEADER + "0.1,1\n0.2,0\n")
        wait_for(lambda: curves(logdir) == [[(2, 0)], [(4, 0.75), (8, 0.75)]])
    assert added.result() == 3


def test_command(start, open_run, record, logdir, run_name):
    flags = ["tensorboard", run_name, "--logdir", str(logdir), "--server", start().address, "--metrics", "window.auc"]
    assert main(flags) == 4
    run = open_run()
    record(run, [1])
    command = [sys.executable, "-m", "recmeter", *flags, "--follow", "--interval", "1h"]
    with subprocess.Popen(command, cwd=ROOT / "client" / "python", stdout=subprocess.PIPE, text=True) as process:
        try:
            wait_for(lambda: curves(logdir) == [[(1, 0.75)]])
            record(run, [2])
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.stdout.read().startswith("added 2 points")
    assert process.returncode == 0
    assert curves(logdir) == [[(1, 0.75), (2, 0.75)]]
    assert curves(logdir, "default/window/ne") == [[]]
