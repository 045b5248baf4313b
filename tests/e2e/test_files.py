"""Files as people have them: each gives the clean file's result, or an error with the line and the cause."""

import bz2
import codecs
import gzip
import json
import lzma
import math
import subprocess
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import recmeter
from support import column_cases
from support.cli import HEADER, ROWS, Cli
from support.daemon import BIN_DIR, Daemon
from support.terminal_output import Terminal
from support.waiting import PATIENCE, wait_for

# As doubles, the last two keys would be one.
FRAME = pd.DataFrame(
    {
        "user": ["José 😀", "José 😀", 2**64 - 1, 2**64 - 1, 2**64 - 2],
        "prediction": [0.875, 0.625, 0.125, 0.375, 0.25],
        "label": [1, 0, 1, 0, 0],
        "weight": [1, 2.5, 1, 1, 1500],
    }
)
CSV = FRAME.to_csv(index=False)
RECORDS = FRAME.to_dict("records")
GZIP = gzip.compress((HEADER + ROWS * 1000).encode(), compresslevel=0)


def json_lines(records, end="\n"):
    return "".join(json.dumps(record) + end for record in records)


FORMS = {
    "pandas' index": FRAME.to_csv(),
    "tabs and quotes": FRAME.to_csv(sep="\t", quoting=1),
    "European Excel": codecs.BOM_UTF8 + FRAME.to_csv(sep=";", decimal=",", lineterminator="\r\n").encode(),
    "title": "Report of 3 May,,,\n,,,\n" + FRAME.rename(columns=lambda name: f" {name.title()} ").to_csv(index=False),
    "NumPy's header": "# " + FRAME.to_csv(index=False),
    "booleans": FRAME.astype({"label": bool}).to_csv(),
    "PostgreSQL booleans": FRAME.assign(label=FRAME["label"].map({1: "t", 0: "f"})).to_csv(),
    "UTF-16": codecs.BOM_UTF16_LE + FRAME.to_csv(sep="\t", lineterminator="\r\n").encode("utf-16-le"),
    "big-endian UTF-16": codecs.BOM_UTF16_BE + CSV.encode("utf-16-be"),
    "gzip": gzip.compress(CSV.encode()),
    "gzip members": b"".join(gzip.compress(part.encode()) for part in (CSV[:3], "", CSV[3:40], CSV[40:])) + bytes(9),
    "zstd frames": b"".join(pa.compress(part.encode(), "zstd", asbytes=True) for part in (CSV[:40], CSV[40:])),
    "xz": lzma.compress(CSV.encode()),
    "bzip2": bz2.compress(CSV.encode()),
    "LZ4": pa.compress(CSV.encode(), "lz4", asbytes=True),
    "a rating called Average": FRAME.set_axis(["Good", "Poor", "Average", "Average", "Mean"]).to_csv(),
    "Spark's quotes": FRAME.assign(note=['5"', 'a "b", c', "", "\\", '"']).to_csv(
        doublequote=False, escapechar="\\", quoting=1
    ),
    "Windows-1252 in a column that is not used": FRAME.assign(note="?").to_csv().encode().replace(b"?", b"\xf1"),
    "gzipped UTF-16": gzip.compress(CSV.encode("utf-16")),
    "joined files": b"".join(part.to_csv(index=False).encode("utf-8-sig") for part in (FRAME[:2], FRAME[2:])),
    "JSON Lines": json_lines(RECORDS),
    "JSON with blank lines": "\ufeff\n" + json_lines(RECORDS, end="\r\n \r\n").rstrip(),
    "JSON in any order": json_lines(RECORDS[:1] + [dict(reversed(r.items())) | {"x": [{}]} for r in RECORDS[1:]]),
    "JSON of text": json_lines(FRAME.astype(str).to_dict("records")),
    "JSON booleans": json_lines(record | {"label": bool(record["label"])} for record in RECORDS),
    "nested JSON": json_lines({"user": r["user"], "default": r | {"user": [1]}} for r in RECORDS),
    "gzipped JSON": gzip.compress(json_lines(RECORDS).encode()),
}

ROW = '{"prediction": 0.5, "label": 1}\n'
REFUSED = {
    "line 4002: the compressed data is damaged or cut short": GZIP[:-4],
    "line 3: the compressed data is damaged or cut short": GZIP[: GZIP.index(b"0.625") + 3],
    "damaged or cut short (incorrect data check)": GZIP.replace(b"0.875", b"0.876", 1),
    "damaged or cut short (incorrect header check)": GZIP + b"0.5,1\n",
    "line 3: the UTF-16 text has a broken character": (HEADER + "0.5,1\n0.5,1").encode("utf-16")[:-1],
    "line 2: the UTF-16 text has a broken character": (HEADER + "\udc00,1\n").encode("utf-16", "surrogatepass"),
    'line 2: column "weight": "1,234.5" has thousands separators': "prediction\tlabel\tweight\n0.5\t1\t1,234.5\n",
    'line 2: column "weight": "1\xa0234" has thousands separators': "prediction;label;weight\n0,5;1;1\xa0234\n",
    'line 4: the row has "mean:"': "day,hour,prediction,label\n1,1,0.5,1\n1,2,0.25,0\n,mean:,0.38,0.5\n2,1,0.25,0\n",
    "line 14: the row has the sums or means": HEADER + ROWS * 3 + "6,6\n",
    'line 4: the row has "Sum" and the sums': ",day,prediction,label\n0,Mon,0.5,1\n1,Tue,0.25,0\n2,Sum,0.75,1\n",
    "--encoding UTF-16LE": CSV.encode("utf-16-le"),
    "or UTF-32": CSV.encode("utf-32"),
    "cut short (Lzma": lzma.compress(CSV.encode())[:-4],
    "cut short (Truncated zstd": pa.compress(CSV.encode(), "zstd", asbytes=True)[:-1],
    "it is a JSON array": json.dumps(RECORDS, indent=1),
    "line 1: it is not valid JSON": json.dumps(RECORDS[0], indent=1),
    "line 2: it is not valid JSON (unexpected end of input": ROW + ROW[:-2],
    "line 2: it is not valid JSON (unexpected '{'": ROW + ROW.strip() + ROW,
    "line 2: it is not a JSON object": ROW + "[0.5, 1]\n",
    "line 2: it holds a zero byte": ROW + ROW.strip() + "\0" + ROW,
    "line 2: JSON follows other text": "// rows\n" + ROW,
    'line 1: the key "prediction" holds a list': '{"prediction": [0.5], "label": [1]}',
    'line 2: the key "label" comes twice': ROW + '{"prediction": 0.5, "label": 1, "label": 0}',
    'line 2: the key "weight" is not in the first record': ROW + '{"prediction": 0.5, "label": 1, "weight": 2}',
    'line 2: the key "label.value" is not in': ROW + '{"prediction": 0.5, "label": {"value": 1}}',
    'line 2: column "label": "maybe" is not a number': ROW + '{"prediction": 0.5, "label": "maybe"}',
    "line 2: the row is over 4 MiB": gzip.compress((ROW + "{" + " " * (5 << 20)).encode()),
}


@pytest.fixture(scope="module")
def cli():
    """No backend reads files, so one will do."""
    with Daemon() as daemon:
        yield Cli(daemon.address)


@pytest.fixture
def write(tmp_path):
    def write(content):
        (path := tmp_path / "rows").write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def evaluate(cli, path, *flags):
    return cli.json("eval", path, "--backend", "cpu", *flags)


@pytest.fixture(scope="module")
def clean(cli):
    tasks = cli.json("eval", "-", "--backend", "cpu", "--group-by", "user", stdin=CSV)["tasks"]
    window = tasks["default"]["window"]
    assert (window["auc"], window["groups"], window["valid_groups"]) == (0.5, 3, 2)
    assert window["ctr"] == pytest.approx(2 / 1505.5, rel=1e-12)
    return tasks


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result(cli, write, clean, form):
    assert evaluate(cli, write(FORMS[form]), "--group-by", "user")["tasks"] == clean


@pytest.mark.parametrize("cause", REFUSED)
def test_every_doubt_gives_its_cause(cli, write, cause):
    result = cli.run("eval", write(REFUSED[cause]), "--backend", "cpu", code=1)
    assert cause in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16LE", "UTF-32", "GB18030"])
def test_an_encoding_may_be_named(cli, write, clean, encoding):
    assert evaluate(cli, write(CSV.encode(encoding)), "--group-by", "user", "--encoding", encoding)["tasks"] == clean


@pytest.mark.parametrize("column", ["country", "país"])
def test_a_name_that_is_not_utf8_asks_for_the_encoding(cli, write, column):
    path = write(FRAME[["prediction", "label"]].assign(**{column: "España"}).to_csv().encode("cp1252"))
    flags = ["--segment-by", column]
    assert "--encoding" in cli.run("eval", path, *flags, code=1).stderr
    assert "knows no encoding" in cli.run("eval", path, *flags, "--encoding", "ansi?", code=1).stderr
    (one,) = evaluate(cli, path, *flags, "--encoding", "windows-1252")["tasks"]["default"]["slices"]
    assert one["name"] == "España"


@pytest.mark.parametrize(("names", "delimiter"), [(",", ","), (",", " "), (" ", " ")])
def test_numpy_text(cli, tmp_path, names, delimiter):
    rows = np.column_stack([column_cases.GOOD, column_cases.YES, [7, 7, 8, 8]])
    np.savetxt(tmp_path / "rows", rows, delimiter=delimiter, header=names.join(["prediction", "label", "user"]))
    window = evaluate(cli, tmp_path / "rows", "--group-by", "user")["tasks"]["default"]["window"]
    assert (window["auc"], window["groups"]) == (0.75, 2)


@pytest.mark.parametrize(
    ("rows", "flags", "noted"), [("", [], True), ("0.5,1\n", [], False), ("", ["--kind", "regression"], False)]
)
def test_decisions_are_noted(cli, rows, flags, noted):
    notes = cli.run("eval", "-", "--batch-rows", 1, *flags, stdin=HEADER + "1,1\n" + rows + ",1\n0,0\n").stderr
    assert ("look like decisions, not scores" in notes) == noted


@pytest.mark.parametrize(
    "text", [CSV + CSV.partition("\n")[2] * 9_999, json_lines(RECORDS) * 10_000], ids=["CSV", "JSON"]
)
def test_long_encoded_text_comes_through_a_pipe(text):
    command = [BIN_DIR / "recmeter", "eval", "-", "--backend", "cpu", "--group-by", "user", "--json"]
    result = json.loads(subprocess.check_output(command, input=gzip.compress(text.encode("utf-16"))))
    window = result["tasks"]["default"]["window"]
    assert (result["rows"], window["auc"], window["groups"]) == (50_000, 0.5, 3)


def test_gaps_in_json_make_invalid_rows(cli, write):
    gaps = [{"prediction": 0.5}, {}, {"prediction": math.nan, "label": 1}, {"prediction": -math.inf, "label": 1}]
    rows = [
        {"prediction": p, "label": y, "note": 'a "NaN'} for p, y in zip(column_cases.GOOD, [1, 0, 1, 0], strict=True)
    ]
    task = evaluate(cli, write(json_lines([*gaps, *rows, {"prediction": 0.5, "label": None}])))["tasks"]["default"]
    assert (task["window"]["auc"], task["invalid_rows"]) == (0.75, {"weight": 0, "prediction": 3, "label": 2})


def test_what_is_passed_over_is_noted(cli, write):
    text = 'user,prediction,label,day\nNA,0.5,1,1\nuser,prediction,label,day\n,0.5,1,"1\nbo,0.5,1,2"\n'
    notes = cli.run("eval", write(text), "--backend", "cpu", "--group-by", "user").stderr
    for note in ('not used: "day"', "1 repeat of the header", "1 row with an empty grouping key", 'such as "NA"'):
        assert note in notes
    assert "1 row with a line break inside quotes, the first on line 4" in notes


WORDS = "word,prediction,label\nann,0.875,1\nann,0.625,0\n{0},0.375,1\n{0},0.125,0\n"


@pytest.mark.parametrize("flag", ["--group-by", "--segment-by"])
def test_a_key_may_be_called_sum(cli, write, flag):
    result = cli.run("eval", write(WORDS.format("sum")), "--backend", "cpu", flag, "word", "--json")
    report = json.loads(result.stdout)
    assert (report["rows"], report["tasks"]["default"]["window"]["auc"]) == (4, 0.75)
    assert 'read 2 rows with a cell such as "sum" as data, the first on line 4' in result.stderr


@pytest.mark.parametrize("totals", ["Total,2,2", "Average,0.50,0.50", "Total,0.5,2"])
def test_totals_among_keys_are_told_by_their_numbers(cli, write, totals):
    path = write(WORDS.format("sum") + totals + "\nbo,0.5,1\n")
    error = cli.run("eval", path, "--backend", "cpu", "--group-by", "word", "--batch-rows", 3, code=1).stderr
    assert f'line 6: the row has "{totals.split(",")[0]}" and the sums or means of the rows above' in error


@pytest.mark.parametrize("flags", [[], ["--group-by", "word"]])
def test_the_batch_with_totals_is_not_sent(cli, flags):
    text, run = WORDS.format("bo") + "Total,2,2\n", f"totals-{len(flags)}"
    cli.run("send", "-", "--run", run, "--window", 10, *flags, stdin=WORDS.format("bo"))
    assert "line 6" in cli.run("send", "-", "--run", run, "--batch-rows", 5, *flags, stdin=text, code=1).stderr
    assert cli.json("get", run)["rows"] == 4


def test_a_row_of_empty_cells_is_named_and_one_with_any_cell_is_invalid(cli, write):
    text = WORDS.format("bo").replace("bo,", ",,\nbo,") + "cy,,\n"
    result = cli.run("eval", write(text), "--backend", "cpu", "--json")
    report = json.loads(result.stdout)
    task = report["tasks"]["default"]
    assert (report["rows"], task["window"]["auc"], sum(task["invalid_rows"].values())) == (5, 0.75, 1)
    assert "skipped 2 rows of empty cells, the first on line 4" in result.stderr


@pytest.mark.parametrize(("columns", "flags", "aucs"), column_cases.READ)
def test_flags_choose_columns(cli, write, columns, flags, aucs):
    tasks = evaluate(cli, write(pd.DataFrame(columns).to_csv(index=False)), *flags.split())["tasks"]
    assert [(name, task["window"]["auc"]) for name, task in tasks.items()] == list(aucs.items())


@pytest.mark.parametrize(("columns", "flags", "cause"), column_cases.REFUSED)
def test_unclear_columns_are_refused(cli, columns, flags, cause):
    assert cause in cli.run("eval", "-", *flags.split(), stdin=columns.replace(" ", ",") + "\n", code=1).stderr


def test_send_names_the_flag_for_grouping_keys(cli):
    def send(run, *flags, code=0):
        return cli.run("send", "-", "--run", run, "--window", 10, *flags, stdin=CSV, code=code).stderr

    send("keyed", "--group-by", "user")
    assert "--group-by COLUMN" in send("keyed", code=1)
    send("plain")
    assert "leave out --group-by" in send("plain", "--group-by", "user", code=1)
    # A job's first batch decides for its run.
    with recmeter.Run("job", server=cli.environment["RECMETER_SERVER"], window=10, rank=0, world_size=1) as run:
        run.update([0.5], [1], grouping_keys=[7])
        assert run.compute(PATIENCE).rows == 1
    assert "--group-by COLUMN" in send("job", code=1)


@pytest.mark.parametrize("command", [["eval", "--backend", "cpu"], ["send", "--run", "slow", "--window", "10"]])
def test_progress_shows_on_a_terminal_only(cli, command):
    def start(stderr):
        arguments = [BIN_DIR / "recmeter", *command, "-", "--batch-rows", "4"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": stderr}
        return subprocess.Popen(arguments, env=cli.environment, text=True, **pipes)

    def feed(text):
        for process in (piped, shown):
            process.stdin.write(text)
            process.stdin.flush()
        return terminal.written().count("\rrecmeter: read ") >= 5

    with closing(Terminal()) as terminal, start(subprocess.PIPE) as piped, start(terminal.device) as shown:
        feed(HEADER)
        wait_for(lambda: feed(ROWS))
        shown.communicate("x,1\n", PATIENCE)
        assert piped.communicate(timeout=PATIENCE)[1] == ""
        (line,) = wait_for(lambda: "not a number" in terminal.written() and terminal.lines())
        assert line.startswith("recmeter: error: standard input: line ")


def test_swapped_columns_are_refused_unless_the_kind_is_given(cli):
    swapped = HEADER + "1,0.9\n0,0.6\n1,0.4\n0,0.1\n"
    assert "look swapped" in cli.run("eval", "-", stdin=swapped, code=1).stderr
    assert "look swapped" in cli.run("send", "-", "--run", "swapped", stdin=swapped, code=1).stderr
    assert "log_loss" in cli.run("eval", "-", "--kind", "probability", stdin=swapped).stdout
    cli.run("send", "-", "--run", "swapped", stdin=HEADER + "0.9,1\n0.1,0\n")
    assert "look swapped" in cli.run("send", "-", "--run", "swapped", stdin=swapped, code=1).stderr
    cli.run("send", "-", "--run", "swapped", "--kind", "probability", stdin=swapped)


@pytest.mark.parametrize(
    "rows",
    ["0.8,0.9\n0,0.6\n1,0.4\n0,0.1\n", "1,0.9\n0,0.1\n1,0.9\n0,0.1\n", "0,0.9\n0,0.6\n0,0.4\n0,0.1\n"],
    ids=["scores", "smoothed labels", "constant"],
)
def test_soft_labels_are_not_taken_for_predictions(cli, rows):
    cli.run("eval", "-", stdin=HEADER + rows)
