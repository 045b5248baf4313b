"""What works without a running daemon: eval, the demo and the command line itself."""

import contextlib
import os
import select
from pathlib import Path

import pytest

from support.cli import HEADER, ROWS
from support.waiting import PATIENCE, wait_for


def test_eval_prints_a_table(offline_cli, backend):
    result = offline_cli.run("eval", "-", "--backend", backend, stdin=HEADER + ROWS + "0.5,\n")
    assert ["default", "ne", "0.803841"] in [line.split() for line in result.stdout.splitlines()]
    assert 'invalid rows: 1 in task "default"' in result.stdout
    assert result.stderr == ""


def test_eval_groups_by_text_keys(offline_cli, backend):
    text = "User;Prediction;Label\nann;0,875;true\nbo;0,25;true\nann;0,125;false\nbo;0,5;false\ncy;0,5;false\n"
    result = offline_cli.json("eval", "-", "--group-by", "user", "--backend", backend, stdin=text)
    window = result["tasks"]["default"]["window"]
    assert (window["groups"], window["valid_groups"], window["grouped_auc_valid"]) == (3, 2, 0.5)


def test_eval_takes_a_kind_and_metrics(offline_cli, backend):
    text = HEADER + "20,0\n25,1\n30,0\n35,1\n"
    flags = ["--kind", "logit", "--metrics", "auc,log_loss", "--backend", backend]
    window = offline_cli.json("eval", "-", *flags, stdin=text)["tasks"]["default"]["window"]
    assert window == pytest.approx({"auc": 0.75, "log_loss": 12.5}, abs=1e-7)


def test_eval_of_no_rows_has_no_values(offline_cli, backend):
    result = offline_cli.json("eval", "-", "--backend", backend, stdin=HEADER)
    assert result["rows"] == 0
    assert set(result["tasks"]["default"]["window"].values()) == {None}


def test_eval_names_a_file_it_cannot_read(offline_cli, tmp_path):
    assert "absent.csv: cannot open it: No such file" in offline_cli.run("eval", tmp_path / "absent.csv", code=1).stderr
    assert "the folder has no files to read" in offline_cli.run("eval", tmp_path, code=1).stderr


def child_of(pid):
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            if int(stat.read_text().rpartition(")")[2].split()[1]) == pid:
                return stat.parent
        except OSError:
            continue  # That process has ended.
    return None


@pytest.fixture
def long_tmpdir(offline_cli, tmp_path):
    """Gives the command a TMPDIR that is too long for a socket's path."""
    (folder := tmp_path / ("a long % name " * 12)).mkdir()
    offline_cli.environment["TMPDIR"] = str(folder)


def listed(daemon, tables):
    """The rows of some tables in /proc/net that are about the daemon's sockets."""
    with contextlib.suppress(FileNotFoundError):
        sockets = {str(link.readlink()) for link in (daemon / "fd").iterdir()}
        rows = [line.split() for table in Path("/proc/net").glob(tables) for line in table.read_text().splitlines()]
        return [row for row in rows if f"socket:[{row[6 if tables == 'unix' else 9]}]" in sockets]
    return []


def socket_file_of(daemon):
    return wait_for(lambda: next((Path(row[-1]) for row in listed(daemon, "unix") if "/socket" in row[-1]), None))


@pytest.mark.usefixtures("long_tmpdir")
def test_only_evals_user_can_reach_its_daemon(offline_cli):
    with offline_cli.start("eval", "-", "--backend", "cpu") as process:
        daemon = wait_for(lambda: child_of(process.pid))
        folder = socket_file_of(daemon).parent
        assert folder.stat().st_mode & 0o077 == 0
        assert not listed(daemon, "tcp*")
        assert "0.750000" in process.communicate(HEADER + ROWS, timeout=PATIENCE)[0]
    assert not folder.exists()
    assert not daemon.exists()


def test_killed_eval_leaves_nothing(offline_cli):
    with offline_cli.start("eval", "-", "--batch-rows", 1, "--backend", "cpu") as process:
        process.stdin.write(HEADER + ROWS)
        process.stdin.flush()
        daemon = wait_for(lambda: child_of(process.pid))
        folder = socket_file_of(daemon).parent
        process.kill()
        # The daemon shares this pipe, so it ends only when both have let go of it.
        assert select.select([process.stderr], [], [], 120)[0]
        assert os.read(process.stderr.fileno(), 1000) == b""
    wait_for(lambda: not folder.exists() and not listed(daemon, "unix"))


def test_demo_shows_the_metrics_improving_and_finds_its_fault(offline_cli, backend):
    output = offline_cli.run("--backend", backend, program="recmeter-demo").stdout
    assert f"{backend} backend" in output
    lines = [line.split() for line in output.splitlines() if line.strip()[:1].isdigit()]
    first, last = ([float(cell) for cell in line[2:]] for line in (lines[0], lines[-1]))
    for auc, ne in [(0, 1), (3, 4)]:
        assert last[auc] > first[auc] + 0.1
        assert last[ne] < first[ne] - 0.1
    assert 'task "click": country=BR got worse\nsteps 163:167 ' in output


def test_demo_leaves_its_run_on_a_named_daemon(cli, daemon):
    cli.run("--server", daemon.address, program="recmeter-demo")
    snapshot = cli.json("get", "demo")
    assert list(snapshot["tasks"]) == ["click", "like"]
    assert [(rank["step"], rank["closed"]) for rank in snapshot["ranks"]] == [(200, True)]
    assert "already has rows" in cli.run("--server", daemon.address, program="recmeter-demo", code=1).stderr


@pytest.mark.parametrize("command", [[], ["eval"], ["send"], ["get"], ["list"], ["reset"], ["delete"]])
def test_help_has_an_example(offline_cli, command):
    assert " ".join(["Example:\n  recmeter", *command]) in offline_cli.run(*command, "--help").stdout
    assert offline_cli.run(*command, "--version").stdout.startswith("recmeter 0.")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "Usage"),
        (["evaluate"], "evaluate"),
        (["send", "-"], "--run"),
        (["eval", "-", "--window", "0"], "positive whole number"),
        (["eval", "-", "--batch-rows", "1.5"], "positive whole number"),
        (["eval", "-", "--kind", "logits"], "probability, rank, regression, retrieval, score"),
        (["eval", "-", "--kind", "logit", "--kind", "score"], "given twice"),
        (["eval", "-", "--classes", "a=0"], "positive whole number"),
        (["eval", "-", "--on-invalid", "unspecified"], "void, ignore, reject"),
        (["get", "r", "--max-age", "soon"], "duration"),
    ],
)
def test_usage_mistakes_name_their_cause(offline_cli, arguments, cause):
    result = offline_cli.run(*arguments, code=2)
    assert cause in result.stderr
    assert result.stdout == ""
