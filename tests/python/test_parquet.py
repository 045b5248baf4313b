"""Parquet, for which `recmeter` and `python -m recmeter send` must do what they do for text."""

import json
import os
import signal
import subprocess
import sys
import uuid
from contextlib import closing, contextmanager
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import recmeter
from support import column_cases, label_cases
from support.certificates import self_signed
from support.cli import HEADER, ROWS, Cli
from support.column_cases import GOOD, YES
from support.daemon import BIN_DIR, ROOT
from support.terminal_output import Terminal
from support.waiting import PATIENCE, wait_for

PLAIN = {"prediction": GOOD, "label": YES}
MODULE = [sys.executable, "-m", "recmeter"]


@pytest.fixture(autouse=True)
def _programs(monkeypatch):
    monkeypatch.setenv("RECMETER_BIN_DIR", str(BIN_DIR))
    monkeypatch.setenv("RECMETER_PYTHON", sys.executable)


@pytest.fixture
def write(tmp_path):
    def write(columns, **options):
        pq.write_table(pa.table(columns), path := tmp_path / "rows.parquet", **options)
        return path

    return write


@pytest.fixture
def send(daemon, run_name):
    def send(path, *flags, server=daemon.address, code=0):
        return Cli(server).run("send", path, "--run", run_name, "--window", 100_000, *flags, code=code)

    return send


@pytest.fixture
def evaluate(daemon):
    return lambda path, *flags, **options: Cli(daemon.address).json("eval", path, "--backend", "cpu", *flags, **options)


def many(repeats):
    return {name: np.tile(values, repeats) for name, values in PLAIN.items()}


def test_output_of_the_module_is_that_of_the_command(write, daemon, run_name, monkeypatch):
    monkeypatch.delenv("RECMETER_PYTHON")
    path = write({"prediction": [*GOOD, None, 0.5], "label": [*YES, 1, None], "day": range(6)}, row_group_size=4)
    text = "prediction,label,day\n0.875,1,0\n0.625,0,1\n0.375,1,2\n0.125,0,3\n,1,4\n0.5,,5\n"
    cli = Cli(daemon.address)
    for flags, parse in (([], str), (["--json"], json.loads)):
        expected = cli.run("send", "-", "--run", run_name, "--window", 100_000, *flags, stdin=text)
        cli.run("delete", run_name)
        command = [*MODULE, "send", path, "--run", run_name, "--window", "100000", "--batch-rows", "3", *flags]
        options = {"cwd": ROOT / "client" / "python", "env": cli.environment}
        output = subprocess.run(command, capture_output=True, text=True, check=True, **options)
        assert parse(output.stdout) == parse(expected.stdout)
        assert output.stderr == expected.stderr.replace("standard input", str(path))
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


def test_every_option_gives_the_values_of_the_csv_whatever_the_row_groups(evaluate, write):
    random = np.random.default_rng(1)
    rows = 300
    columns = {
        "click_prediction": random.random(rows, np.float32),
        "click_label": random.integers(0, 2, rows),
        "click_weight": random.random(rows),
        "time_prediction": random.normal(size=rows),
        "time_label": random.normal(size=rows),
        "user": random.integers(2**63, 2**63 + 20, rows, np.uint64),
        "session_id": random.choice(list("abcdefgh"), rows),
        "country": random.choice(["España", "日本"], rows),
    }
    lines = [columns, *zip(*(values.tolist() for values in columns.values()), strict=True)]
    text = "".join(",".join(map(str, line)) + "\n" for line in lines)
    flags = "--kind time=regression --metrics click=default,ndcg --group-by user --segment-by country"
    flags = [*flags.split(), "--metrics", "time=mae,xauc", "--batch-rows", 64, "--window", 200]
    expected = evaluate("-", *flags, stdin=text)["tasks"]
    assert {one["name"] for one in expected["click"]["slices"]} == {"España", "日本"}
    for group_rows in (7, rows):
        assert evaluate(write(columns, row_group_size=group_rows), *flags)["tasks"] == expected


SCORES = [None, [0.5, 0.25, 0.25], [0.125, 0.75, 0.125], [0.5, 0.125, 0.375], [0.25, 0.25, 0.5]]
CLASSES = ["--kind", "multiclass", "--classes", 3]


@pytest.mark.parametrize(
    ("name", "kind", "flags"),
    [
        ("prediction", pa.list_(pa.float64()), []),
        ("scores", pa.large_list(pa.float32()), ["--prediction-column", "scores"]),
    ],
)
def test_a_list_has_the_scores_of_the_classes(evaluate, write, name, kind, flags):
    text = "prediction_0,prediction_1,prediction_2,label\n,,,0\n"
    text += "".join(f"{a},{b},{c},{y}\n" for (a, b, c), y in zip(SCORES[1:], [0, 1, 2, 2], strict=True))
    path = write({name: pa.array(SCORES, kind), "label": [0, 0, 1, 2, 2]}, row_group_size=1)
    tasks = evaluate(path, *CLASSES, *flags)["tasks"]
    assert tasks == evaluate("-", *CLASSES, stdin=text)["tasks"]
    assert tasks["default"]["invalid_rows"]["prediction"] == 1


def test_one_score_of_a_list_may_be_the_prediction(send, write, client, run_name):
    path = write({"p": [{"values": [1 - p, p]} for p in GOOD], "label": YES, "embedding": [[0.5] * 30] * 4})
    assert send(path, "--prediction-column", "p.values_1").stderr.endswith('columns not used: "embedding"\n')
    assert client.snapshot(run_name).tasks["default"].window["auc"] == 0.75


def test_lists_must_fit_the_classes(send, write):
    path = write({"prediction": [*SCORES, [0.5, 0.25, 0.125, 0.125]], "label": [0] * 6}, row_group_size=4)
    assert 'row 6: column "prediction": its list has a length of 4' in send(path, *CLASSES, code=1).stderr
    assert "raise --classes" in send(path, "--kind", "multiclass", "--classes", 2, code=1).stderr
    assert "--kind multiclass" in send(path, code=1).stderr


def test_a_partitioned_data_set_has_the_columns_of_its_folders(evaluate, tmp_path):
    table = pa.table(PLAIN | {"country": ["a/b", "a/b", None, None]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["country", "label"])
    task = evaluate(tmp_path, "--segment-by", "country")["tasks"]["default"]
    assert task["window"]["auc"] == 0.75
    assert {one["name"]: one["window"]["auc"] for one in task["slices"]} == {"a/b": 1, "(empty)": 1}


def test_nothing_is_imported_from_the_current_folder(send, write, tmp_path, monkeypatch):
    for module in ("pyarrow", "struct", "typing", "linecache", "__future__"):
        (tmp_path / f"{module}.py").write_text("raise SystemExit('imported')")
    monkeypatch.chdir(tmp_path)
    assert "sent 4 rows" in send(write(PLAIN).name).stdout


def test_what_is_missing_is_named(send, write, tmp_path, monkeypatch):
    monkeypatch.setenv("RECMETER_PYTHON", str(python := tmp_path / "python"))
    assert "pip install pyarrow" in send(write(PLAIN), code=1).stderr
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" -I -S "$@"\n')
    python.chmod(0o755)
    assert "No module named 'pyarrow'" in send(write(PLAIN), code=1).stderr


@pytest.mark.parametrize(("columns", "flags", "aucs"), column_cases.READ)
def test_flags_choose_columns(send, write, client, run_name, columns, flags, aucs):
    send(write(columns), *flags.split())
    assert [(name, task.window["auc"]) for name, task in client.snapshot(run_name).tasks.items()] == list(aucs.items())


@pytest.mark.parametrize(("columns", "flags", "cause"), column_cases.REFUSED)
def test_unclear_columns_are_refused(send, write, columns, flags, cause):
    assert cause in send(write(dict.fromkeys(columns.split(), YES)), *flags.split(), code=1).stderr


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
    assert note in output.stderr
    assert bool(note) == bool(output.stderr)
    task = client.snapshot(run_name).tasks["default"]
    assert (task.window, task.invalid_rows["label"]) == (pytest.approx(label_cases.VALUES), 1)


@pytest.mark.parametrize(("labels", "flags", "cause"), label_cases.REFUSED)
def test_a_doubtful_positive_label_makes_no_run(send, write, client, run_name, labels, flags, cause):
    assert cause in send(write({"prediction": [0.75, 0.25], "label": labels}), *flags.split(), code=1).stderr
    assert run_name not in [run.name for run in client.list_runs()]


def test_voided_values_are_said(send, write):
    assert "--positive-label" in send(write(PLAIN | {"label": [1, -1, 1, -1]})).stderr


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
    assert "1 row with an empty grouping key" in output.stderr
    negatives = "user,prediction,label\n" + "".join(f"{text},0.25,0\n" for text in texts)
    Cli(daemon.address).run("send", "-", "--run", run_name, "--group-by", "user", stdin=negatives)
    task = client.snapshot(run_name).tasks["default"]
    assert (task.window["groups"], task.window["valid_groups"]) == (len(texts), len(texts))
    assert task.invalid_rows["prediction"] == 1


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"label": ["1", "0", "1", "maybe"]}, 'row 4: column "label": "maybe" is not a number'),
        ({"user": [1.0, 2.0, 2.0**53, 3.0]}, 'row 3: column "user": "9.007199254740992e+15" is a key that was rounded'),
        ({"user": np.float32([1, 2, 3, 2**24])}, 'row 4: column "user"'),
        ({"user": ["1", "2", "6.55E+18", "3"]}, "is a key that was rounded"),
    ],
)
def test_bad_value_stops_the_command(send, write, client, run_name, columns, cause):
    errors = send(write(PLAIN | {"user": YES} | columns), "--group-by", "user", "--batch-rows", 2, code=1).stderr
    assert cause in errors
    assert "2 rows were already delivered" in errors
    assert client.describe(run_name).rows == 2


def test_what_cannot_be_read_is_refused(send, write, tmp_path):
    assert "it needs one value in each row; " in send(write(PLAIN | {"label": [[1]] * 4}), code=1).stderr
    assert "No such file" in send(tmp_path / "absent", code=1).stderr
    piped = subprocess.run([BIN_DIR / "recmeter", "eval", "-"], input=write(PLAIN).read_bytes(), capture_output=True)
    assert b"Parquet cannot be read from a pipe" in piped.stderr
    path = write(PLAIN, write_page_checksum=True, compression="none", use_dictionary=False)
    whole = path.read_bytes()
    for damaged in (whole[:-20], whole.replace(np.float64(0.625).tobytes(), np.float64(0.5).tobytes())):
        path.write_bytes(damaged)
        assert "cannot read it as Parquet" in send(path, code=1).stderr


def test_existing_run_keeps_its_configuration_and_its_job(send, write, open_run, run_name, client):
    run = open_run(["Like", "click"], kind="logit")
    run.update([[2.0], [2.0]], [[1], [1]], grouping_keys=[7])
    run.compute(PATIENCE)
    path = write({"click_prediction": [3], "click_label": [0], "like_prediction": [1], "like_label": [0], "user": [7]})
    assert "--group-by COLUMN" in send(path, code=1).stderr
    assert "kind" in send(path, "--group-by", "user", "--kind", "score", code=1).stderr
    send(path, "--group-by", "user")
    snapshot = run.compute(PATIENCE)
    assert (snapshot.error, snapshot.attempt) == (None, 1)
    assert [task.window["grouped_auc_valid"] for task in snapshot.tasks.values()] == [1, 0]


def test_refused_batch_is_an_error(send, write, open_run, client, run_name):
    open_run(on_invalid="reject").compute(PATIENCE)
    errors = send(write({"prediction": [*GOOD, 7, 0.5], "label": [*YES, 1, 1]}), "--batch-rows", 1, code=1).stderr
    assert "prediction" in errors
    # The batch after it may have been on its way.
    assert (rows := client.describe(run_name).rows) in (4, 5)
    assert f"{rows} rows were already delivered" in errors


@contextmanager
def paused_send(server, run_name, path, rows, *flags):
    """Sends the file, and then waits for more rows on standard input."""
    with Cli(server).start("send", path, "-", "--run", run_name, "--window", 100_000, *flags) as process:
        try:
            with recmeter.Client(server) as client:
                wait_for(lambda: [run.rows for run in client.list_runs()] == [rows])
            yield process
        finally:
            process.kill()


def test_rows_count_once_across_crashes(write, start_daemon, run_name, tmp_path):
    flags = ("--data-dir", tmp_path / "data", "--sync-interval-ms", "3600000", "--max-message-bytes", "16384")
    daemon = start_daemon(*flags)
    with paused_send(daemon.address, run_name, write(many(5_000)), 20_000, "--batch-rows", 10_000) as process:
        daemon.kill()
        daemon = start_daemon(*flags)
        assert "sent 40,000 rows" in process.communicate(HEADER + ROWS * 5_000, PATIENCE)[0]
    daemon.kill()
    with recmeter.Client(start_daemon(*flags).address) as client:
        snapshot = client.snapshot(run_name)
    assert (snapshot.rows, snapshot.tasks["default"].window["auc"]) == (40_000, 0.75)


@pytest.mark.parametrize("number", [signal.SIGSTOP, signal.SIGKILL])
def test_lost_daemon_ends_the_command(send, write, start_daemon, run_name, number):
    send(write(PLAIN), server=start_daemon.address, code=3)
    daemon = start_daemon()
    with paused_send(daemon.address, run_name, write(many(2)), 8, "--batch-rows", 4, "--timeout", "2s") as process:
        daemon.process.send_signal(number)
        os.waitid(os.P_PID, daemon.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        errors = process.communicate(HEADER + ROWS, PATIENCE)[1]
    assert process.returncode == 3
    assert "8 rows were already delivered" in errors
    assert "up to 4 more may have arrived" in errors


def test_locked_daemon(send, write, start_daemon, tmp_path):
    certificate, key = self_signed(tmp_path, "daemon")
    (token := tmp_path / "token").write_text("0123456789abcdef" * 2)
    (tokens := tmp_path / "tokens").write_text(f"read-write {token.read_text()}\n")
    tokens.chmod(0o600)
    start_daemon.address = "127.0.0.1:0"
    server = start_daemon("--token-file", tokens, "--tls-cert", certificate, "--tls-key", key).address
    assert "--token-file" in send(write(PLAIN), "--tls-ca", certificate, server=server, code=1).stderr
    assert "sent 4 rows" in send(write(PLAIN), "--tls-ca", certificate, "--token-file", token, server=server).stdout


def test_progress_on_a_terminal_and_ctrl_c(write, daemon, run_name):
    flags = ["--run", run_name, "--server", daemon.address, "--window", "10", "--batch-rows", "1"]
    command = [*MODULE, "send", write(many(1_000_000)), *flags]
    command = ["env", "--default-signal=INT", *command]  # A background job's children ignore it.
    with closing(Terminal()) as terminal:
        with subprocess.Popen(command, cwd=ROOT / "client" / "python", stderr=terminal.device) as process:
            try:
                wait_for(lambda: "\rrecmeter: read " in terminal.written())
            finally:
                process.send_signal(signal.SIGINT)
        assert process.returncode == -signal.SIGINT
        (line,) = wait_for(lambda: "delivered" in terminal.written() and terminal.lines())
        assert line.startswith("recmeter: interrupted; ")
        assert "(through row " in line


def test_a_url_is_no_address(send, write, daemon):
    errors = send(write(many(5)), "--timeout", "1d", server=f"http://{daemon.address}", code=1).stderr
    assert "is a URL; write HOST:PORT" in errors
