"""Several files and folders give the values of one file with all their rows."""

import gzip
import io
import sys
import zipfile

import pytest

from support.cli import HEADER, ROWS, Cli
from support.daemon import Daemon

FIRST, SECOND = HEADER + "0.875,1\n0.625,0\n", HEADER + "0.375,1\n0.125,0\n"


@pytest.fixture(scope="module")
def cli():
    """No backend reads files, so one will do."""
    with Daemon() as daemon:
        yield Cli(daemon.address)


@pytest.fixture
def write(tmp_path):
    def write(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return [tmp_path / name for name in files]

    return write


def values(cli, *arguments):
    report = cli.json("eval", *arguments, "--backend", "cpu")
    return report["rows"], *(task["window"]["auc"] for task in report["tasks"].values())


def zipped(members, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def test_a_zip_archive_of_one_file_is_read(cli, write):
    paths = write({"a": zipped({"day/": "", "day/é.csv": FIRST}), "b": zipped({"b": SECOND}, zipfile.ZIP_STORED)})
    assert values(cli, *paths) == (4, 0.75)
    assert values(cli, *write({"mac": zipped({"a.csv": HEADER + ROWS, "__MACOSX/._a.csv": "x"})})) == (4, 0.75)
    assert "is empty" in cli.run("eval", *write({"folder": zipped({"day/": ""})}), code=1).stderr
    assert values(cli, *write({"long": zipped({"a": HEADER + ROWS * 50_000})})) == (200_000, 0.75)


def test_backups_are_left_out_of_a_folder(cli, write, tmp_path):
    write({"part.0.csv": FIRST, "part.1.csv": SECOND, "part.1.csv~": SECOND})
    assert values(cli, tmp_path) == (4, 0.75)


@pytest.mark.parametrize("copy", ["a.csv.gz", "a.parquet", "a.snappy.parquet", "a.CSV.bak"])
def test_copies_count_only_if_they_are_named(cli, write, tmp_path, copy):
    paths = write({"a.csv": FIRST, copy: SECOND})
    errors = cli.run("eval", tmp_path, code=1).stderr
    assert all(words in errors for words in ('"a.csv"', f'"{copy}"', "glob"))
    assert values(cli, *paths) == (4, 0.75)


@pytest.mark.parametrize("stray", [{"README.md": "# Model 2\n"}, {"metrics.json": '{"auc": 0.8}'}])
def test_a_stray_file_is_told_from_one_with_other_columns(cli, write, tmp_path, stray):
    write({"part-0.csv": FIRST, **stray})
    errors = cli.run("eval", tmp_path, code=1).stderr
    assert ("glob" in errors, "--prediction-column" in errors) == (True, False)
    write({"0.csv": "score,clicked\n0.5,1\n"})
    errors = cli.run("eval", tmp_path, code=1).stderr
    assert ("glob" in errors, "--prediction-column" in errors) == (False, True)


def test_a_parquet_part_without_columns_is_skipped(cli, write, tmp_path, monkeypatch):
    monkeypatch.setitem(cli.environment, "RECMETER_PYTHON", sys.executable)
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    write({"part-1": FIRST})
    pq.write_table(pa.table({}), tmp_path / "part-0")
    pq.write_table(pa.table({"prediction": [0.375, 0.125], "label": [1, 0]}), tmp_path / "part-2")
    assert values(cli, tmp_path) == (4, 0.75)
    assert "it has no columns" in cli.run("eval", tmp_path / "part-0", code=1).stderr


def test_the_parts_of_spark(cli, write, tmp_path):
    parts = write({"part-0": "", "part-1": FIRST, "part-2": HEADER, "part-3": SECOND, "part-4": gzip.compress(b"")})
    write({"_SUCCESS": "", ".part-1.crc": b"crc\0", "_temporary/part-9": FIRST})
    assert values(cli, tmp_path) == values(cli, *parts) == (4, 0.75)


def test_each_file_has_its_own_form(cli, write):
    files = {
        "a": "a_prediction,a_label,b_prediction,b_label\n0.875,1,0.875,0\n0.625,0,0.625,1\n",
        "b": gzip.compress(b"B Label;B Prediction;A Label;A Prediction\n0;0,375;1;0,375\n"),
        "c": '{"b": {"prediction": 0.125, "label": 1}, "a": {"prediction": 0.125, "label": 0}}\n',
    }
    assert values(cli, *write(files), "--batch-rows", 3) == (4, 0.75, 0.25)


def test_the_files_of_a_folder_go_by_their_numbers(cli, write, tmp_path):
    write({"day=9/part-10": HEADER + "0.25,1\n", "day=9/part-2": HEADER + ROWS, "day=10/part-1": HEADER + "0.5,0\n"})
    assert values(cli, tmp_path, "--window", 2) == (6, 0)


def test_only_folders_below_the_named_one_are_columns(cli, write, tmp_path):
    write({"weight=0/user=ann/rows": FIRST, "weight=0/user=bo/rows": SECOND})
    window = cli.json("eval", tmp_path / "weight=0", "--group-by", "user")["tasks"]["default"]["window"]
    assert (window["auc"], window["grouped_auc"], window["groups"]) == (0.75, 1, 2)


def test_sessions_and_labels_span_files(cli, write):
    header = "prediction,label,session_id\n"
    paths = write({"a": header + "0.75,Poor,1\n0.5,Fair,2\n", "b": header + "0.875,Good,1\n0.25,Good,2\n"})
    cli.run("send", *paths, "--run", "spanned", "--metrics", "gauc", "--positive-label", "Good", "--window", 9)
    assert cli.json("get", "spanned")["tasks"]["default"]["window"]["gauc"] == 0.5


def test_a_note_is_made_once(cli, write):
    paths = write(dict.fromkeys("abc", "day,prediction,label\n1,0.5,1\n"))
    assert cli.run("eval", *paths).stderr == f'recmeter: {paths[0]}: columns not used: "day"\n'


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"_SUCCESS": ""}, "the folder has no files"),
        ({"a": "", "b": "\n"}, "every file is empty"),
        ({"a": FIRST, "b": "prediction,label,weight\n"}, 'b: its tasks are "default with weights", but those'),
        ({"a": FIRST, "b": "0.5,1\n"}, "b: line 1: expected a header"),
        ({"a": FIRST, "_delta_log/0.json": "{}"}, "may hold deleted rows"),
        ({"a": b"ARROW1\0\0\xff\xff\xff\xff"}, "it is neither text nor Parquet"),
        ({"a": zipped({"a": FIRST, "b": SECOND})}, "several files; unpack it"),
        ({"a": zipped({"[Content_Types].xml": "<Types/>", "xl/workbook.xml": ""})}, "save a spreadsheet"),
        ({"a": zipped({"a": FIRST}, zipfile.ZIP_STORED).replace(b"0.875", b"0.975")}, "damaged"),
        ({"a": zipped({"a": HEADER + ROWS})[:50]}, "cut short"),
    ],
)
def test_every_doubt_gives_its_cause(cli, write, tmp_path, files, cause):
    write(files)
    assert cause in cli.run("eval", tmp_path, code=1).stderr


def test_a_wrong_name_is_found_before_anything_is_sent(cli, write, tmp_path):
    (path,) = write({"a": FIRST})
    for other, cause in ((tmp_path, "named twice"), (tmp_path / "b", "No such file")):
        assert cause in cli.run("send", path, other, "--run", "none", "--batch-rows", 1, code=1).stderr
    cli.run("get", "none", code=4)


def test_an_error_says_how_far_the_rows_got(cli, write):
    a, b = write({"a": FIRST, "b": SECOND + "x,1\n"})
    errors = cli.run("send", a, b, "--run", "far", "--window", 9, "--batch-rows", 3, code=1).stderr
    assert f'{b}: line 4: column "prediction"' in errors
    assert f'3 rows were already delivered to run "far" (through line 2 of {b})' in errors
