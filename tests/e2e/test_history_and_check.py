"""`history` and `check`."""

import csv
import io
import json
import re

import pytest
from raw_calls import Raw
from stepped_job import INVALID, ONE_CLASS, RECORDING, Job

from support.cli import HEADER, ROWS, Cli
from support.daemon import Daemon
from support.waiting import PATIENCE, wait_for

ODD_TASK = "long view.window.v2 >= 3"


@pytest.fixture(scope="module")
def daemon():
    with Daemon(*RECORDING) as started:
        yield started


@pytest.fixture(scope="module")
def raw(daemon):
    with Raw(daemon.address) as connected:
        yield connected


@pytest.fixture(scope="module")
def cli(daemon, raw):
    """The run "r" has three points."""
    job = Job(raw, tasks=("click", ODD_TASK, "rare"))
    job.record(100, 0.25, 1.0, INVALID)
    job.record(200, 0.5, 0.5, 1.0)
    job.record(300, 0.75, 0.0, ONE_CLASS)
    return Cli(daemon.address)


def dots(character):
    """The rows, from 0 at the top to 3, in which a Braille character has dots."""
    bits = ord(character) - 0x2800 if "\u2800" <= character <= "\u28ff" else 0
    return [row for row, mask in enumerate((0x09, 0x12, 0x24, 0xC0)) if bits & mask]


def test_table_has_auc_and_ne_by_step(cli):
    heading, *rows = (line.split() for line in cli.run("history", "r", "--task", "click").stdout.splitlines())
    assert heading[:4] == ["task", "time", "step", "rows"]
    assert heading[4:] == ["window.auc", "lifetime.auc", "window.ne", "lifetime.ne", "interval.ne"]
    assert [row[3:6] for row in rows] == [["100", "4", "0.250000"], ["200", "8", "0.500000"], ["300", "12", "0.750000"]]
    assert cli.run("history", "r", "--task", "rare", "--metrics", "window.auc").stdout.endswith("  undefined\n")


def test_csv_and_json_hold_the_daemons_doubles(cli):
    now = cli.json("get", "r")["tasks"]
    last = cli.json("history", "r")["points"][-1]["tasks"]
    for task, values in now.items():
        assert all(last[task][key] == values[key] for key in ("window", "lifetime", "invalid_rows"))
    rows = list(csv.DictReader(io.StringIO(cli.run("history", "r", "--csv").stdout)))
    assert [(row["step"], row["task"]) for row in rows[-3:]] == [("300", task) for task in now]
    for row in rows[-3:]:
        for scope in ("window", "lifetime", "interval"):
            for metric, value in last[row["task"]][scope].items():
                cell = row[f"{scope}.{metric}"]
                assert (float(cell) if cell else None) == value
    assert (rows[-1]["window.auc"], rows[-1]["invalid_rows"]) == ("", "1")


@pytest.mark.parametrize(
    ("flags", "steps"),
    [
        (["--min-step", 200], [200, 300]),
        (["--max-step", 199], [100]),
        (["--points", 1], [300]),
        (["--since", "1h"], [100, 200, 300]),
        (["--since", "1d"], [100, 200, 300]),
        (["--since", "0d1h"], [100, 200, 300]),
        (["--since", "1ns"], []),
    ],
)
def test_flags_pick_points(cli, flags, steps):
    result = cli.run("history", "r", "--json", *flags)
    assert [point["step"] for point in json.loads(result.stdout)["points"]] == steps
    assert ("no point is in that range" in result.stderr) == (not steps)


def test_plot_puts_the_curve_where_its_axes_say(cli):
    plot = cli.run("history", "r", "--plot", "--task", "click", "--metrics", "window.auc").stdout
    title, *rows, axis, labels = plot.splitlines()
    assert title.startswith("click auc")
    assert max(map(len, plot.splitlines())) <= 80
    marks = [(index, float(row.split()[0])) for index, row in enumerate(rows) if "┤" in row]
    per_row = (marks[-1][1] - marks[0][1]) / (marks[-1][0] - marks[0][0])
    columns = [index for index, character in enumerate(axis) if character == "┬"]
    steps = [int(label) for label in labels.split()[1:]]
    assert (steps[0], steps[-1]) == (100, 300)
    for column, step in zip(columns, steps, strict=True):
        heights = [index + (dot - 1.5) / 4 for index, row in enumerate(rows) for dot in dots(row.ljust(80)[column])]
        drawn = marks[0][1] + (sum(heights) / len(heights) - marks[0][0]) * per_row
        assert drawn == pytest.approx(step / 400, abs=abs(per_row) / 4)  # One dot.


def test_plot_of_one_point_without_steps_in_ascii(daemon, raw):
    cli = Cli(daemon.address)
    raw.open("file", tasks=["default"])
    assert "no points yet" in cli.run("history", "file", "--plot").stderr
    cli.run("send", "-", "--run", "file", stdin=HEADER + ROWS)
    cli.environment["LC_ALL"] = "C"
    plot = wait_for(lambda: cli.run("history", "file", "--plot", "--metrics", "window.auc").stdout)
    assert plot.isascii()
    assert plot.splitlines()[-1].split() == ["rows", "4"]


def test_names_stay_text(cli, raw):
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", "  =cmd|' /C calc'!A0"]
    Job(raw, "names", [*formulas, '",=1', "\t=1\r\n\x1b[2J"]).record(1, *[0.75] * 7)
    _, *rows = csv.reader(io.StringIO(cli.run("history", "names", "--csv").stdout))
    assert [row[0] for row in rows] == [*(f"'{name}" for name in formulas), '",=1', r"\x09=1\x0d\x0a\x1b[2J"]
    for arguments in (["history", "names"], ["history", "names", "--plot"], ["check", "names", "window.auc > 0"]):
        assert r"\x1b[2J" in cli.run(*arguments).stdout


@pytest.mark.parametrize(
    ("arguments", "code", "advice"),
    [
        (["history", "nobody"], 4, "recmeter list"),
        (["history", "r", "--task", "clock"], 4, 'it has "click"'),
        (["history", "r", "--metrics", "aux"], 1, "it has auc"),
        (["history", "r", "--csv", "--plot"], 2, "--help"),
        (["check", "nobody", "rows > 0"], 4, "recmeter list"),
        (["check", "r", "clock.window.auc > 0"], 4, 'it has "click"'),
        (["check", "r", "click.window.aux > 0"], 4, "window.auc"),
        (["check", "r"], 2, "CONDITION"),
        (["check", "r", "click.window.auc"], 2, "in quotes"),
        (["check", "r", "click.auc > 0"], 2, "TASK.window.METRIC"),
        (["check", "r", "> 0"], 2, "TASK.window.METRIC"),
        (["check", "r", "click.window.auc => 0"], 2, ">="),
        (["check", "r", "click.window.auc != nan"], 2, "a number"),
        (["check", "r", "click.window.auc > 0,7"], 2, "a number"),
        (["watch", "--interval", "0"], 2, "50ms"),
    ],
)
def test_mistakes_say_what_to_do(cli, arguments, code, advice):
    result = cli.run(*arguments, code=code)
    assert advice in result.stderr
    assert result.stdout == ""


def test_every_command_has_an_example_and_the_version(cli):
    commands = re.findall(r"^  ([a-z]+)  ", cli.run("--help").stdout, re.MULTILINE)
    assert {"watch", "history", "check", "health"} < set(commands)
    for command in commands:
        assert f"Example:\n  recmeter {command}" in cli.run(command, "--help").stdout
        assert cli.run(command, "--version").stdout == cli.run("--version").stdout


def test_each_comparison_on_each_side_of_its_bound(cli):
    conditions = [(sign, bound) for sign in ("<", "<=", ">", ">=", "==", "!=") for bound in (0.74, 0.75, 0.76)]
    lines = cli.run("check", "r", *(f"click.window.auc{sign}{bound}" for sign, bound in conditions), code=5).stdout
    assert [line.startswith("ok") for line in lines.splitlines()] == [eval(f"0.75 {s} {b}") for s, b in conditions]


@pytest.mark.parametrize(
    ("conditions", "code", "report"),
    [
        (["click.window.auc >= 0.72"], 0, "ok    click.window.auc >= 0.72: it is 0.75\n"),
        (["click.lifetime.auc >= 0.72"], 5, "FAIL  click.lifetime.auc >= 0.72: it is 0.5\n"),
        ([f"{ODD_TASK}.window.auc == 0"], 0, f"{ODD_TASK}.window.auc == 0: it is 0\n"),
        (["rows == 12", "window_rows == 4", "dropped_rows == 0", " click.invalid_rows < 1e0 "], 0, "it is 12\n"),
        ([f"{ODD_TASK}.lifetime.auc < 1", f"{ODD_TASK}.invalid_rows == 0"], 0, f"{ODD_TASK}.lifetime.auc < 1"),
        (["invalid_rows == 0"], 5, "FAIL  rare.invalid_rows == 0: it is 1\n"),
        (["rare.window.auc != 0.5"], 6, "FAIL  rare.window.auc != 0.5: it is undefined (one class)\n"),
        (["window.auc >= 0"], 6, "ok    click.window.auc"),
        (["rare.window.auc > 0", "rows < 0"], 5, "FAIL  rows < 0"),
        (["click.window.auc > 0", "--max-idle", "1ns"], 6, "it is 0.75 (stale: the last batch came"),
        (["click.window.auc > 0", "--max-idle", "inf"], 0, "ok"),
    ],
)
def test_check_exits_by_its_verdict(cli, conditions, code, report):
    assert report in cli.run("check", "r", *conditions, code=code).stdout


def test_check_fails_on_a_run_that_never_had_a_batch(cli, raw):
    raw.open("unfed")
    assert "no batch" in cli.run("check", "unfed", "dropped_rows == 0", code=6).stdout


@pytest.mark.parametrize(("submitted", "code", "report"), [(4, 0, "ok"), (8, 6, "incomplete")])
def test_check_of_an_evaluation(cli, raw, submitted, code, report):
    run = f"evaluated-{submitted}"
    Job(raw, run, ["click"]).send(1, 0.75, evaluation={"name": "valid"})
    raw.call("FinishEvaluation", run=run, evaluation={"attempt": 1, "name": "valid"}, submitted_rows=submitted)
    assert report in cli.run("check", run, "window.auc == 0.75", "--evaluation", "valid", code=code).stdout


def test_check_fails_on_values_that_lack_dropped_rows(cli, raw):
    job = Job(raw, "dropping", ["click"])
    job.send(1, 0.75)
    job.report(step=13, dropped_rows=48, dropped_batches=12, dropped_after=1)
    window, lifetime = (["check", "dropping", f"{scope}.auc > 0.7"] for scope in ("window", "lifetime"))
    assert "(incomplete: 48 rows dropped; --allow-incomplete" in cli.run(*window, code=6).stdout
    cli.run(*window, "--allow-incomplete")
    cli.run("check", "dropping", "window.auc > 0.8", "--allow-incomplete", code=5)
    cli.run("check", "dropping", "dropped_rows < 50")
    assert "\nincomplete: 48 rows dropped\n" in cli.run("get", "dropping").stdout
    assert " incomplete=window,lifetime " in cli.run("watch", "dropping", "--once").stdout

    for step in (14, 15):
        job.send(step, 0.75)
    cli.run(*window)
    assert "48 rows dropped" in cli.run(*lifetime, code=6).stdout
    snapshot = cli.json("get", "dropping")
    assert (snapshot["step"], snapshot["incomplete"], snapshot["gaps"]) == (15, False, {"lifetime": "48 rows dropped"})
    assert " incomplete=lifetime " in cli.run("watch", "dropping", "--once").stdout


def test_check_fails_on_values_that_lack_refused_rows(cli):
    send = ["send", "-", "--run", "refusing", "--window", 100, "--on-invalid", "reject"]
    cli.run(*send, stdin=HEADER + ROWS)
    cli.run(*send, stdin=HEADER + ROWS + "7,1\n", code=1)
    assert "incomplete: 5 rows refused" in cli.run("check", "refusing", "window.auc > 0.7", code=6).stdout


def test_check_fails_on_values_that_lack_rows_still_queued(cli, raw):
    job = Job(raw, "cut off", ["click"])
    job.send(1, 0.75)
    job.report(queued_through=9)
    job.writer().close()
    wait_for(lambda: cli.json("get", "cut off")["incomplete"])
    assert "some rows never arrived" in cli.run("check", "cut off", "window.auc > 0.7", code=6).stdout


def test_check_fails_on_values_that_lack_a_rank(cli, raw):
    job = Job(raw, "ranks", ["click"], world_size=2)
    check = ["check", "ranks", "window.auc > 0.7"]
    job.send(1, 0.75)
    assert "incomplete: missing ranks 1;" in cli.run(*check, code=6).stdout
    job.send(1, 0.75, rank=1)
    job.send(2, 0.75)
    cli.run(*check)
    job.writer(1).close()
    wait_for(lambda: not cli.json("get", "ranks")["ranks"][1]["connected"])
    assert "incomplete: missing ranks 1;" in cli.run(*check, code=6).stdout


def test_check_allows_for_the_error_bound(cli):
    # The true AUC is 0, and the lifetime's histogram sees a tie.
    cli.run("send", "-", "--run", "crowded", "--window", 1, "--kind", "score", stdin=HEADER + "1000,1\n1000.01,0\n")
    assert "may be off by 0.5" in cli.run("check", "crowded", "lifetime.auc > 0.4", code=6).stdout
    cli.run("check", "crowded", "lifetime.auc != 0.25", code=6)
    cli.run("check", "crowded", "lifetime.auc >= 0")


@pytest.mark.parametrize(
    ("rows", "auc"), [("0.3,1\n0.3,0\n0.3,1\n0.1,0\n", 0.75), ("1000.01,1\n1000,0\n", 1)], ids=["coarse", "crowded"]
)
def test_check_needs_no_error_bound_while_the_window_holds_every_row(cli, rows, auc):
    run = f"whole {auc}"
    cli.run("send", "-", "--run", run, "--kind", "score", stdin=HEADER + rows)
    assert cli.json("get", run)["tasks"]["default"]["lifetime"]["auc_error_bound"] >= 0.25
    assert f"it is {auc}\n" in cli.run("check", run, "lifetime.auc > 0.7").stdout
    cli.run("check", run, "lifetime.auc < 0.7", code=5)


def test_an_earlier_start_is_read_by_its_new_name(cli, raw):
    for launch, tasks, auc in (("first", ["click"], 0.75), ("second", ["click", "like"], 0.25)):
        job = Job(raw, "again", tasks, launch=launch)
        for step in (1, 2):
            job.record(step, *[auc] * len(tasks))
    cli.run("check", "again", "click.window.auc > 0.7", code=5)
    cli.run("check", "again@1", "click.window.auc > 0.7")
    assert {point["tasks"]["click"]["window"]["auc"] for point in cli.json("history", "again@1")["points"]} == {0.75}
    assert cli.json("compare", "again@1", "again")["tasks"]["click"]["window.auc"][0]["difference"] == -0.5
    assert cli.json("curves", "again@1")["tasks"]["click"]["window_rows"] == 4
    assert "run=again@1" in cli.run("watch", "again@1", "--once").stdout
    assert cli.json("send", "-", "--run", "again@1", stdin="click_prediction,click_label\n" + ROWS)["rows"] == 12
    cli.run("reset", "again@1")
    assert cli.json("get", "again@1")["rows"] == 0
    cli.run("delete", "again@1")
    assert [(run["run"], run["rows"]) for run in cli.json("list")["runs"] if "again" in run["run"]] == [("again", 8)]


def test_send_stays_with_its_run_when_a_start_takes_the_name(cli, raw):
    with cli.start("send", "-", "--run", "taken", "--window", 100, "--batch-rows", 4) as sender:
        sender.stdin.write(HEADER + ROWS)
        sender.stdin.flush()
        wait_for(lambda: any(run.name == "taken" and run.rows for run in raw.call("ListRuns").runs))
        Job(raw, "taken", ["click"], launch="new").send(1, 0.25)
        output, errors = sender.communicate(ROWS, timeout=PATIENCE)
    assert 'sent 8 rows to run "taken@1", which now has 8' in output, errors
