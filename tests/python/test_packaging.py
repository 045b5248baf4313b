"""A wheel of the programs under test installs, and works outside the checkout with nothing on the PATH.

deploy/wheel/check.sh tries the wheels that are compiled with conda-forge's libraries, which takes too long here.
"""

import json
import os
import signal
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

import recmeter
from support.cli import HEADER, ROWS
from support.daemon import BIN_DIR, ROOT
from support.waiting import PATIENCE

pytestmark = pytest.mark.packaging

FIRST_TRY = f"""
import sys, recmeter
assert recmeter.__file__.startswith(sys.prefix)
with recmeter.Run("installed", window=10) as run:
    run.update([0.875, 0.625, 0.375, 0.125], [1, 0, 1, 0])
    auc = run.compute({PATIENCE}).tasks["default"].window["auc"]
    with run.evaluation("valid") as evaluation:
        evaluation.update([0.25, 0.5], [0, 1])
    with recmeter.Client(run.server) as client:
        print(auc, evaluation.result.rows, client.list_runs()[0].rows)
"""


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments], check=True)


def run(*command, variables=None, **options):
    environment = {"PATH": "/nowhere", **(variables or {})}
    return subprocess.run(command, env=environment, cwd="/", capture_output=True, text=True, **options)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    if not (BIN_DIR.parent / "cmake_install.cmake").exists():
        pytest.skip(f"{BIN_DIR} is not in a CMake build folder")
    folder = tmp_path_factory.mktemp("wheel")
    pip("wheel", "--no-deps", "--wheel-dir", folder, f"--config-settings=prebuilt={BIN_DIR.parent}", ROOT)
    (wheel,) = folder.iterdir()
    return wheel


@pytest.fixture(scope="module")
def commands(tmp_path_factory, wheel):
    """The folder `bin` of an environment that has the wheel."""
    folder = tmp_path_factory.mktemp("an environment")
    venv.create(folder, symlinks=True)
    pip("--python", folder / "bin/python", "install", "--no-compile", wheel)
    return folder / "bin"


def test_one_typed_wheel_serves_every_python(wheel):
    assert wheel.name == f"recmeter-{recmeter.__version__}-py3-none-linux_{os.uname().machine}.whl"
    with zipfile.ZipFile(wheel) as archive:
        assert "recmeter/py.typed" in archive.namelist()


def test_a_run_finds_the_programs_in_the_package(commands):
    result = run(commands / "python", "-c", FIRST_TRY)
    assert result.stdout.split() == ["0.75", "2", "4"], result.stderr


def test_eval_finds_its_daemon(commands):
    result = run(commands / "recmeter", "eval", "-", "--json", input=HEADER + ROWS)
    assert json.loads(result.stdout)["tasks"]["default"]["window"]["auc"] == 0.75


@pytest.mark.parametrize("name", ["recmeter", "recmeterd"])
def test_commands_start_without_the_package_and_have_its_version(commands, name):
    result = run(commands / name, "--version", variables={"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.stdout == f"{name} {recmeter.__version__}\n"
    imported = {line.split()[-1] for line in result.stderr.splitlines()}
    assert "_recmeter_commands" in imported
    assert not imported & {"numpy", "recmeter"}


def test_a_command_becomes_its_program_and_leaves_no_trace_of_python(commands):
    command = [commands / "recmeterd", "--listen", "127.0.0.1:0", "--backend", "cpu", "--stop-on-stdin-close"]
    with subprocess.Popen(command, env={"LANG": "C"}, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as daemon:
        assert daemon.stdout.readline().startswith(b"listening on ")
        process = Path(f"/proc/{daemon.pid}")
        assert (process / "exe").resolve().match("site-packages/recmeter/bin/recmeterd")
        variables = (process / "environ").read_text().split("\0")
        assert f"RECMETER_PYTHON={commands}/python" in variables
        assert not any(variable.startswith("LC_CTYPE=") for variable in variables)
    assert daemon.returncode == 0


def test_a_closed_pipe_ends_a_command_quietly(commands):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        assert subprocess.run([commands / "recmeter", "--help"], stdout=pipe).returncode == -signal.SIGPIPE


def test_numpy_is_the_only_dependency(commands):
    installed = commands.parent.glob("lib/*/site-packages/*.dist-info")
    assert {folder.name.split("-")[0] for folder in installed} == {"numpy", "recmeter"}


def test_parquet_is_read_by_the_environments_python(commands, tmp_path):
    (tmp_path / "rows.parquet").write_bytes(b"PAR1\x15")
    result = run(commands / "recmeter", "eval", tmp_path / "rows.parquet")
    assert result.returncode == 1
    assert f"{commands}/python -m pip install pyarrow" in result.stderr


def test_missing_extra_says_what_to_install(commands):
    result = run(commands / "python", "-m", "recmeter", "tensorboard", "k", "--logdir=logs", "--server=unix:nobody")
    assert result.returncode == 1
    assert result.stderr.startswith("recmeter: error: ")
    assert "pip install tensorboard" in result.stderr
