"""`python -m recmeter send`, which must do for Parquet what `recmeter send` does for text."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import uuid
from contextlib import closing
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import recmeter
from recmeter._cli.main import main
from recmeter._files.parquet import ParquetReader
from recmeter._wire.schema import pb
from recmeter._wire.upload import Upload
from support import column_cases, label_cases
from support.certificates import self_signed
from support.cli import Cli
from support.column_cases import GOOD, YES
from support.daemon import ROOT
from support.terminal_output import Terminal
from support.waiting import PATIENCE, wait_for

PLAIN = {"prediction": GOOD, "label": YES}


@pytest.fixture
def write(tmp_path):
    def write(columns, **options):
        pq.write_table(pa.table(columns), path := tmp_path / "rows.parquet", **options)
        return path

    return write


@pytest.fixture
def send(daemon, run_name, capsys):
    """Runs the command in this process, which spares each test the imports."""

    def send(path, *flags, server=daemon.address, code=0):
        arguments = ["send", path, "--run", run_name, "--server", server, "--window", 100_000, *flags]
        assert main(list(map(str, arguments))) == code, capsys.readouterr().err
        return capsys.readouterr()

    return send


@pytest.fixture
def between_batches(monkeypatch):
    """Calls a function with the index of each batch, before that batch is sent."""

    def install(action):
        def batches(*arguments):
            for index, rows in enumerate(original(*arguments)):
                action(index)
                yield rows

        monkeypatch.setattr(ParquetReader, "batches", batches)

    original = ParquetReader.batches
    return install


def many(repeats):
    return {name: np.tile(values, repeats) for name, values in PLAIN.items()}


def test_output_is_that_of_the_other_command(send, write, daemon, run_name):
    path = write({"prediction": [*GOOD, None, 0.5], "label": [*YES, 1, None], "day": range(6)}, row_group_size=4)
    text = "prediction,label,day\n0.875,1,0\n0.625,0,1\n0.375,1,2\n0.125,0,3\n,1,4\n0.5,,5\n"
    cli = Cli(daemon.address)
    for flags, parse in (([], str), (["--json"], json.loads)):
        expected = cli.run("send", "-", "--run", run_name, "--window", 100_000, *flags, stdin=text)
        cli.run("delete", run_name)
        output = send(path, "--batch-rows", 3, *flags)
        assert parse(output.out) == parse(expected.stdout)
        assert output.err == expected.stderr.replace("standard input", str(path))
        task = cli.json("get", run_name)["tasks"]["default"]
        assert (task["window"]["auc"], task["invalid_rows"]) == (0.75, {"weight": 0, "prediction": 1, "label": 1})
        cli.run("delete", run_name)


@pytest.mark.parametrize(
    ("flags", "name", "value"),
    [("--kind regression", "mae", 0.375), ("--metrics recall:threshold=0.25:name=loose,default", "loose", 1)],
)
def test_metrics_of_the_catalogue(send, write, client, run_name, flags, name, value):
    send(write(PLAIN), *flags.split())
    assert client.snapshot(run_name).tasks["default"].window[name] == value


def test_inputs_and_classes_are_refused_before_anything_is_sent(send, write, client, open_run, run_name):
    assert 'needs the inputs "session_id"' in send(write(PLAIN), "--metrics", "gauc", code=1).err
    assert run_name not in [run.name for run in client.list_runs()]
    open_run(kind="multiclass", classes=3).compute(PATIENCE)
    assert '"default" have classes' in send(write(PLAIN), code=1).err


@pytest.mark.parametrize(("columns", "flags", "aucs"), column_cases.READ)
def test_flags_choose_columns(send, write, client, run_name, columns, flags, aucs):
    send(write(columns), *flags.split())
    assert [(name, task.window["auc"]) for name, task in client.snapshot(run_name).tasks.items()] == list(aucs.items())


@pytest.mark.parametrize(("columns", "flags", "cause"), column_cases.REFUSED)
def test_unclear_columns_are_refused(send, write, columns, flags, cause):
    assert cause in send(write(dict.fromkeys(columns.split(), YES)), *flags.split(), code=1).err


@pytest.mark.parametrize(
    "columns",
    [
        {"prediction": pa.array(np.float16([*GOOD, 0]), mask=np.arange(5) == 4), "label": [True, False] * 2 + [None]},
        {"prediction": [*map(Decimal, GOOD), None], "label": pa.array([*YES, None], pa.uint8())},
        {"prediction": [" 0.875", "+.625", "375e-3", "0.125", "NA"], "label": ["Yes", "no", "1", "F", ""]},
        {"prediction": [*GOOD, 1e300], "label": pa.array(["true", "false"] * 2 + [None]).dictionary_encode()},
        {"default": [*({"prediction": p, "label": y, "tags": [1]} for p, y in zip(GOOD, YES, strict=True)), None]},
    ],
)
def test_every_type_of_number(send, write, client, run_name, columns):
    send(write(columns), "--on-invalid", "ignore")
    task = client.snapshot(run_name).tasks["default"]
    assert (task.window["auc"], task.window["calibration"], task.invalid_rows["prediction"]) == (0.75, 1, 1)


@pytest.mark.parametrize(("labels", "positive", "note"), label_cases.READ)
def test_positive_label(send, write, client, run_name, labels, positive, note):
    output = send(write({"label": labels, "prediction": label_cases.PREDICTIONS}), *label_cases.flags(positive))
    assert note in output.err
    assert bool(note) == bool(output.err)
    task = client.snapshot(run_name).tasks["default"]
    assert (task.window, task.invalid_rows["label"]) == (pytest.approx(label_cases.VALUES), 1)


@pytest.mark.parametrize(("labels", "flags", "cause"), label_cases.REFUSED)
def test_a_doubtful_positive_label_makes_no_run(send, write, client, run_name, labels, flags, cause):
    assert cause in send(write({"prediction": [0.75, 0.25], "label": labels}), *flags.split(), code=1).err
    assert run_name not in [run.name for run in client.list_runs()]


def test_voided_values_are_said(send, write):
    assert "--positive-label" in send(write(PLAIN | {"label": [1, -1, 1, -1]})).err


def test_a_run_goes_on_ignoring_invalid_rows(send, write, client, run_name):
    send(write(PLAIN), "--on-invalid", "ignore")
    send(write({"prediction": [7], "label": [1]}))
    assert client.snapshot(run_name).tasks["default"].window["auc"] == 0.75


@pytest.mark.parametrize("kind", [float, str, Decimal])
def test_probabilities_near_one_keep_their_order(send, write, client, run_name, kind):
    send(write({"prediction": [kind(f"0.99999999{digit}") for digit in "9876"], "label": [1, 1, 0, 0]}))
    assert client.snapshot(run_name).tasks["default"].window["auc"] == 1


TEXT_KEYS = ["ann", "José 😀", "007", "7", "-3", "42.0", "12e345", "1.5", "NA", str(2**64 - 1), str(2**64)]


@pytest.mark.parametrize(
    ("keys", "texts"),
    [
        (pa.array([*TEXT_KEYS, " bo ", None]), [*TEXT_KEYS, "bo"]),
        (pa.array([b"ann", None]).dictionary_encode(), ["ann"]),
        (pa.array([2**64 - 1, 2**64 - 2, None], pa.uint64()), [2**64 - 1, 2**64 - 2]),
        (pa.array([-3, None], pa.int8()), [-3]),
        (pa.array([42.0, -1.0, 1.5, None]), [42, -1, 1.5]),
        (pa.array([Decimal(2**63), None]), [2**63]),
        (pa.array([uuid.UUID(int=5).bytes, None], pa.uuid()), [uuid.UUID(int=5)]),
    ],
)
def test_keys_meet_those_of_a_csv(send, write, client, daemon, run_name, keys, texts):
    """Parquet gives each group its positive and the CSV its negative, so a group is valid only if they agree."""
    output = send(
        write({"user": keys, "prediction": [0.75] * len(keys), "label": [1] * len(keys)}), "--group-by", "user"
    )
    assert "1 row with an empty grouping key" in output.err
    negatives = "user,prediction,label\n" + "".join(f"{text},0.25,0\n" for text in texts)
    Cli(daemon.address).run("send", "-", "--run", run_name, "--group-by", "user", stdin=negatives)
    task = client.snapshot(run_name).tasks["default"]
    assert (task.window["groups"], task.window["valid_groups"]) == (len(texts), len(texts))
    assert task.invalid_rows["prediction"] == 1


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"label": ["1", "0", "1", "maybe"]}, 'row 4: column "label": "maybe" is not a number'),
        ({"user": [1.0, 2.0, 2.0**53, 3.0]}, 'row 3: column "user": "9007199254740992.0" is a key that was rounded'),
        ({"user": np.float32([1, 2, 3, 2**24])}, 'row 4: column "user"'),
        ({"user": ["1", "2", "6.55E+18", "3"]}, "is a key that was rounded"),
    ],
)
def test_bad_value_stops_the_command(send, write, client, run_name, columns, cause):
    errors = send(write(PLAIN | {"user": YES} | columns), "--group-by", "user", "--batch-rows", 2, code=1).err
    assert cause in errors
    assert "2 rows were already delivered" in errors
    assert client.describe(run_name).rows == 2


def test_what_is_no_parquet_file_is_refused(send, write, tmp_path):
    assert "it needs one number in each row" in send(write(PLAIN | {"label": [[1]] * 4}), code=1).err
    assert "No such file" in send(tmp_path / "absent", code=1).err
    assert "it is a folder" in send(tmp_path, code=1).err
    assert "pipe" in send("-", code=1).err
    assert "`recmeter send` reads CSV" in send(__file__, code=1).err
    path = write(PLAIN, write_page_checksum=True, compression="none", use_dictionary=False)
    whole = path.read_bytes()
    for damaged in (whole[:-20], whole.replace(np.float64(0.625).tobytes(), np.float64(0.5).tobytes())):
        path.write_bytes(damaged)
        assert "cannot read it as Parquet" in send(path, code=1).err


def test_existing_run_keeps_its_configuration_and_its_job(send, write, open_run, run_name, client):
    run = open_run(["Like", "click"], kind="logit")
    run.update([[2.0], [2.0]], [[1], [1]], grouping_keys=[7])
    run.compute(PATIENCE)
    path = write({"click_prediction": [3], "click_label": [0], "like_prediction": [1], "like_label": [0], "user": [7]})
    assert "--group-by COLUMN" in send(path, code=1).err
    assert "kind" in send(path, "--group-by", "user", "--kind", "score", code=1).err
    send(path, "--group-by", "user")
    snapshot = run.compute(PATIENCE)
    assert (snapshot.error, snapshot.attempt) == (None, 1)
    assert [task.window["grouped_auc_valid"] for task in snapshot.tasks.values()] == [1, 0]


def test_refused_batch_is_an_error(send, write, open_run):
    open_run(on_invalid="reject").compute(PATIENCE)
    errors = send(write({"prediction": [*GOOD, 7, 0.5], "label": [*YES, 1, 1]}), "--batch-rows", 1, code=1).err
    assert "prediction" in errors
    assert "4 rows were already delivered" in errors


def test_rows_count_once_across_crashes(send, write, start_daemon, between_batches, run_name, tmp_path):
    flags = ("--data-dir", tmp_path / "data", "--sync-interval-ms", "3600000", "--max-message-bytes", "16384")
    daemons = [start_daemon(*flags)]

    def crash(index):
        if index == 2:
            daemons[-1].kill()
            daemons.append(start_daemon(*flags))

    between_batches(crash)
    assert "sent 40,000 rows" in send(write(many(10_000)), "--batch-rows", 10_000, server=start_daemon.address).out
    crash(2)
    with recmeter.Client(start_daemon.address) as client:
        snapshot = client.snapshot(run_name)
    assert (snapshot.rows, snapshot.tasks["default"].window["auc"]) == (40_000, 0.75)


@pytest.mark.parametrize("number", [signal.SIGSTOP, signal.SIGKILL])
def test_lost_daemon_ends_the_command(send, write, start_daemon, between_batches, number):
    send(write(PLAIN), server=start_daemon.address, code=3)
    daemon = start_daemon()

    def lose(index):
        if index == 2:
            daemon.process.send_signal(number)
            os.waitid(os.P_PID, daemon.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    between_batches(lose)
    errors = send(write(many(5)), "--batch-rows", 4, "--timeout", "2s", server=daemon.address, code=3).err
    assert "8 rows were already delivered" in errors
    assert "up to 4 more may have arrived" in errors


def test_locked_daemon(send, write, start_daemon, tmp_path):
    certificate, key = self_signed(tmp_path, "daemon")
    (token := tmp_path / "token").write_text("0123456789abcdef" * 2)
    (tokens := tmp_path / "tokens").write_text(f"read-write {token.read_text()}\n")
    tokens.chmod(0o600)
    start_daemon.address = "127.0.0.1:0"
    server = start_daemon("--token-file", tokens, "--tls-cert", certificate, "--tls-key", key).address
    assert "--token-file" in send(write(PLAIN), "--tls-ca", certificate, server=server, code=1).err
    assert "sent 4 rows" in send(write(PLAIN), "--tls-ca", certificate, "--token-file", token, server=server).out


def test_progress_on_a_terminal_and_ctrl_c(write, daemon, run_name):
    flags = ["--run", run_name, "--server", daemon.address, "--window", "10", "--batch-rows", "1"]
    command = [sys.executable, "-m", "recmeter", "send", write(many(1_000_000)), *flags]
    command = ["env", "--default-signal=INT", *command]  # A background job's children ignore it.
    with closing(Terminal()) as terminal:
        with subprocess.Popen(command, cwd=ROOT / "client" / "python", stderr=terminal.device) as process:
            try:
                wait_for(lambda: "\rrecmeter: read " in terminal.written())
            finally:
                process.send_signal(signal.SIGINT)
        assert process.returncode == 130
        (line,) = wait_for(lambda: "delivered" in terminal.written() and terminal.lines())
        assert line.startswith("recmeter: interrupted; ")


def test_ctrl_c_is_not_lost_when_an_answer_comes_with_it():
    upload = Upload("127.0.0.1:1", None, 60, pb.RunInfo(name="r"), [])

    async def interrupt():
        answer = asyncio.get_running_loop().create_future()
        waiting = asyncio.create_task(upload._wait(answer))
        await asyncio.sleep(0)
        answer.set_result("accepted")
        waiting.cancel()  # As asyncio.run does on SIGINT.
        await waiting

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(interrupt())


def test_a_url_is_no_address(send, write, daemon):
    errors = send(write(many(5)), "--timeout", "1d", server=f"http://{daemon.address}", code=1).err
    assert "is a URL; write HOST:PORT" in errors
