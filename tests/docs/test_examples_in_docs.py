"""The commands and code of the users' pages, done as a reader would. follow_pages.py has the conventions."""

import gzip
import os
import subprocess
import sys
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet
import pytest
from pages import DOCS

from support.daemon import BIN_DIR, ROOT, Daemon
from support.environment import leave_any_job

FOUR_ROWS = "prediction,label\n0.875,1\n0.625,0\n0.375,1\n0.125,0\n"
READERS_FILES = {
    "predictions.csv": FOUR_ROWS,
    "monday.csv": FOUR_ROWS,
    "outcomes.csv": "prediction,label\n0.75,Good\n0.25,Poor\n",
    "tasks.csv": "click_prediction,click_label,time_prediction,time_label\n0.75,1,12,10\n0.25,0,3,4\n",
    "topics.csv": "prediction_0,prediction_1,prediction_2,label\n0.5,0.3,0.2,0\n0.1,0.2,0.7,1\n",
    "log.csv": "request,score,score_v2,clicked,sample_weight\n7,.9,.8,1,1\n7,.6,.3,0,2\n8,.4,.5,1,1\n8,.1,.2,0,1\n",
}


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Follows pages in a folder that has the files which they take for the reader's own, with a daemon of its own."""
    for name, text in READERS_FILES.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "tuesday.csv.gz").write_bytes(gzip.compress(FOUR_ROWS.encode()))
    (tmp_path / "data/country=ES").mkdir(parents=True)
    for name in ("predictions.parquet", "data/country=ES/part-0.parquet"):
        pyarrow.parquet.write_table(pyarrow.csv.read_csv(tmp_path / "monday.csv"), tmp_path / name)

    leave_any_job(monkeypatch)
    monkeypatch.setenv("PATH", f"{BIN_DIR}:{Path(sys.executable).parent}", prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", f"{ROOT}/client/python:{ROOT}/tests")
    with Daemon("--data-dir", str(tmp_path / "runs")) as daemon:
        monkeypatch.setenv("RECMETER_SERVER", daemon.address)
        command = [sys.executable, Path(__file__).with_name("follow_pages.py")]
        yield lambda *pages: subprocess.run([*command, *pages], cwd=tmp_path, capture_output=True, text=True)


def test_the_tutorial_and_the_pages_that_use_its_runs(follow):
    done = follow(*(DOCS / f"{name}.md" for name in ("tutorial", "analysis", "cli", "frameworks")), ROOT / "README.md")
    assert done.returncode == 0, done.stderr


def test_the_pages_that_stand_alone(follow):
    done = follow(*(DOCS / f"{name}.md" for name in ("install", "concepts", "python", "metrics", "files")))
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```python\nprint(1 + 1)\n```\n\n```text\n3\n```\n", "but the output is\n2"),
        ("```python\n1 / 0\n```\n", "ZeroDivisionError"),
        ("```sh\nfalse\ntrue\n```\n", "exits with 1, not 0"),
        ("```console\n$ echo a\na\n$ echo b\nc\n```\n", "but the output is\nb"),
        ("```console\n$ true\n$ echo $?\n5\n```\n", "exits with 0, not 5"),
    ],
    ids=["python output", "exception", "failed command", "command output", "exit code"],
)
def test_a_wrong_page_fails(follow, tmp_path, text, complaint):
    (tmp_path / "wrong.md").write_text(text)
    done = follow("wrong.md")
    assert done.returncode == 1
    assert "wrong.md:1" in done.stderr
    assert complaint in done.stderr
