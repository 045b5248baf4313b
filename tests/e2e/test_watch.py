"""`watch`, in a real terminal and in a pipe."""

import contextlib
import os
import re
import shlex
import signal
import unicodedata
from datetime import datetime

import pytest
from raw_calls import Raw, batch
from stepped_job import INVALID, RECORDING, Job

from support.cli import HEADER, ROWS, Cli
from support.daemon import Daemon
from support.tmux import PROMPT, Tmux
from support.waiting import wait_for

WATCH = "recmeter watch --interval 50ms"
CURVE = "[┤│] *[\u2801-\u28ff]{5}"
MODES = "#{alternate_on} #{cursor_flag} #{wrap_flag}"


@pytest.fixture
def daemon():
    with Daemon(*RECORDING) as started:
        yield started


@pytest.fixture
def raw(daemon):
    with Raw(daemon.address) as connected:
        yield connected


@pytest.fixture
def job(raw):
    job = Job(raw, "alpha")
    for step, auc in ((1000, 0.25), (2000, 0.5), (3000, 0.75)):
        job.record(step, auc, 1 - auc)
    return job


@pytest.fixture
def terminal(daemon):
    with Tmux(daemon.address) as started:
        yield started


def send(daemon, run):
    Cli(daemon.address).run("send", "-", "--run", run, "--window", 100, stdin=HEADER + ROWS)


def test_first_screen_fits_and_follows_the_job(terminal, job):
    terminal.enter(WATCH)
    lines = terminal.wait_for(
        r"▸ alpha .* 3,000 +12 ",
        r"task +window\.auc +lifetime\.auc +window\.ne +lifetime\.ne",
        r"▸ click +0\.750000 +0\.500000",
        r"  like +0\.250000 +0\.500000",
        r"^auc .* ne ",
        CURVE,
        r"^ ?step +1\.0k .* 3\.0k +step +1\.0k .* 3\.0k$",
        r"last batch \S+ ago",
        r"^ranks  1 of 1 keeping up",
        r"^rows   12 · 0 invalid · 0 dropped · 0 refused",
    ).splitlines()
    assert (len(lines), lines[0][:8], lines[-1][-6:]) == (24, "recmeter", "q quit")
    assert "…" not in "".join(lines)

    job.send(4000, INVALID, 1.0)
    job.writer().send({"progress": {"dropped_rows": 48, "dropped_batches": 12, "closed": True}})
    terminal.wait_for(r"▸ click +1\.000000 .* 1$", r"1 invalid \(6\.\d%\) · 48 dropped \(75\.0%\)", "finished", " 4k$")


def test_a_run_that_lacks_rows_is_marked(terminal, job):
    terminal.enter(WATCH)
    terminal.wait_for(CURVE, without="incomplete")
    job.report(dropped_rows=48, dropped_batches=12, dropped_after=3)
    terminal.wait_for(r"▸ alpha .* incomplete .* 0\.7500")
    for step in (4000, 5000):
        job.send(step, 1.0, 1.0)
    terminal.wait_for(r"▸ alpha .* had gaps .* 1\.0000")


def test_a_voided_task_shows_its_reason(terminal, daemon):
    Cli(daemon.address).run("send", "-", "--run", "logits", "--window", 100, stdin=HEADER + ROWS + "7,1\n")
    terminal.enter(WATCH)
    terminal.wait_for(r"^! 20% of the rows", 'kind="logit"', "▸ default +undefined +undefined")


def test_a_name_is_followed_to_the_next_start(terminal, job, raw, daemon):
    terminal.enter(WATCH + " alpha")
    terminal.wait_for(CURVE, r"^ ?step +1\.0k .* 3\.0k$")
    with Cli(daemon.address).start("watch", "alpha", "--interval", "50ms") as process:
        try:
            lines = map(fields, process.stdout)
            next(line for line in lines if "task" in line)
            second = Job(raw, "alpha", launch="second")
            for step in (7000, 8000, 9000, 10_000):
                second.record(step, 1.0, 1.0)
            next(line for line in lines if line["status"] == "replaced")
            assert next(line for line in lines if line.get("rows") == "16")["lifetime.auc"] == "1.000000"
        finally:
            process.kill()
    terminal.wait_for(r"▸ click +1\.000000 +1\.000000", r"^ ?step +[78](\.0)?k .* 10(\.0)?k$")


def test_keys_switch_run_task_metric_and_page(terminal, job, daemon):
    send(daemon, "beta")
    terminal.enter(WATCH + " alpha beta")
    terminal.wait_for("▸ alpha", "▸ click")
    for key, *patterns in [
        ("Right", "▸ like", r"▸ alpha .* like +0\.2500"),
        ("Down", "▸ beta", "▸ default", "^ *rows +4 +rows +4$"),
        ("j", "▸ alpha", "▸ like", CURVE),
        ("h", "▸ click"),
        ("m", "^ne .* log_loss ", r"task +window\.ne"),
        ("M", "^auc .* window .* lifetime +ne "),
        ("s", "^auc +⠤⠤ window +ne "),
        ("s", "^auc +⠤⠤ lifetime +ne "),
        ("z", "last 50%", r"^ *step +2(\.0)?k "),
        ("v", r"^  ctr +0\.500000 +0\.500000"),
        ("r", r"^ +0 +3,000 +12 +0 .* keeps up"),
        ("?", "previous or next run"),
        ("Escape", CURVE),
    ]:
        terminal.press(key)
        terminal.wait_for(*patterns)


def test_lagging_ranks_are_named(terminal, raw):
    job = Job(raw, tasks=["click"], world_size=4)
    for rank, step in enumerate((5000, 5000, 100)):
        job.send(step, 0.75, rank=rank)
    terminal.enter(WATCH)
    terminal.wait_for("2 of 4 lagging: rank 3 has not joined; rank 2 is 4,900 steps behind")
    for rank in (2, 3):
        job.send(5000, 0.75, rank=rank)
    terminal.wait_for("4 of 4 keeping up", "● live")
    job.writer(1).close()
    terminal.wait_for("1 of 4 lagging: rank 1 is disconnected")


def test_any_size_is_filled(terminal, job, raw):
    for index in range(12):
        raw.open(f"other-{index:02}", tasks=[f"task-{number}" for number in range(9)])
    terminal.enter(WATCH)
    terminal.wait_for(CURVE, "^↓ other")
    for width, height, *patterns in [
        (180, 50, "^auc .* ne .* log_loss ", "^calibration ", "other-11"),
        (1, 1),
        (12, 3),
        (50, 13, r"▸ auc +0\.750000"),
        (44, 20, "▸ alpha", r"▸ click +0\.750000", CURVE),
        (80, 24, "^auc .* ne "),
    ]:
        terminal.resize(width, height)
        if patterns:
            terminal.wait_for(rf"\A(.*\n){{{height - 1}}}.{{{width - 6}}}q quit$", *patterns)
        else:
            terminal.wait_for(r"\A.*…")
    terminal.press("Up", "Left")
    terminal.wait_for("▸ other-11", "^↑ other", "▸ task-8", "^↑ task", "no rows yet")


@pytest.mark.parametrize(("variables", "colored"), [("", True), ("NO_COLOR=1", False), ("NO_COLOR=", True)])
def test_color(terminal, job, variables, colored):
    terminal.enter(f"{variables} {WATCH}")
    terminal.wait_for(CURVE)
    assert ("\x1b[" in terminal.screen(styled=True)) == colored


@pytest.mark.parametrize(("ending", "code"), [("q", 0), ("C-c", 130), (signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_terminal_is_restored_even_while_the_daemon_is_frozen(terminal, job, daemon, ending, code):
    before = terminal.settings(), terminal.ask(MODES)
    terminal.enter(WATCH + " --timeout 1h")
    terminal.wait_for(CURVE)
    assert terminal.settings() != before[0]
    assert terminal.ask(MODES) == "1 0 0"
    daemon.process.send_signal(signal.SIGSTOP)
    if isinstance(ending, str):
        terminal.press(ending)
    else:
        os.kill(terminal.job(), ending)
    terminal.wait_for(f"{PROMPT} {WATCH}", f"{PROMPT}$", without=CURVE)
    assert (terminal.settings(), terminal.ask(MODES)) == before
    terminal.enter("echo code $?")
    terminal.wait_for(f"^code {code}$")


def test_ctrl_z_hands_the_terminal_back_until_fg(terminal, job):
    before = terminal.settings(), terminal.ask(MODES)
    terminal.enter(WATCH)
    terminal.wait_for(CURVE)
    terminal.press("C-z")
    terminal.wait_for("Stopped", f"{PROMPT}$", without=CURVE)
    assert (terminal.settings(), terminal.ask(MODES)) == before
    terminal.enter("bg; echo in the $((1 + 1))nd row")
    terminal.wait_for("in the 2nd row", without=CURVE)
    assert (terminal.settings(), terminal.ask(MODES)) == before
    terminal.enter("fg")
    terminal.wait_for(CURVE)
    terminal.press("Right")
    terminal.wait_for("▸ like")


def test_daemon_may_start_late_and_restart(tmp_path):
    flags = {"listen": f"unix:{tmp_path}/s"}
    stored = (*RECORDING, "--data-dir", tmp_path / "data")
    with Tmux(flags["listen"]) as terminal:
        terminal.enter(WATCH + " beta")
        terminal.wait_for("cannot reach recmeterd", "start recmeterd")
        with Daemon(*stored, **flags) as daemon:
            terminal.wait_for('waiting for run "beta"')
            send(daemon, "beta")
            terminal.wait_for("^rows   4 ")
            daemon.kill()
        terminal.wait_for("! cannot reach", "▸ beta +stale", r"values are \S+ old", r"▸ default +0\.750000")
        with Daemon(*stored, **flags) as daemon:
            send(daemon, "beta")
            terminal.wait_for("^rows   8 ", without="stale|cannot reach")
        with Daemon(**flags):
            terminal.wait_for('waiting for run "beta"')


def test_reset_clears_the_curves(terminal, job, raw):
    terminal.enter(WATCH)
    terminal.wait_for(CURVE)
    raw.call("ResetRun", run="alpha")
    terminal.wait_for("▸ alpha +empty", "▸ click +no weight", "no rows yet", without=CURVE)


@pytest.mark.parametrize(("stop", "alert"), [(signal.SIGKILL, "cannot reach"), (signal.SIGSTOP, "no answer from")])
def test_one_of_three_daemons_stops(stop, alert):
    with contextlib.ExitStack() as stack:
        daemons = [stack.enter_context(Daemon()) for _ in range(3)]
        for index, daemon in enumerate(daemons):
            send(daemon, f"job-{index}")
        a, b, c = (daemon.address for daemon in daemons)
        terminal = stack.enter_context(Tmux(a))
        terminal.enter(f"{WATCH} --timeout 2s --server {a},{b} --server {c}")
        ports = [address[address.rindex(":") :] for address in (a, b, c)]
        terminal.wait_for("3 of 3 daemons up", f"─ job-0 · {a} ", *(f"job-{i} +{ports[i]} " for i in range(3)))
        daemons[1].process.send_signal(stop)
        send(daemons[2], "late")
        terminal.wait_for("2 of 3 daemons up", f"! {alert} {b};", f"job-1 +{ports[1]} +stale")
        terminal.wait_for(f"late +{ports[2]} +● live")

        result = Cli(f"{a},{b},{c}").run("watch", "--once", "--timeout", 2, code=3)
        assert re.findall(r" run=(\S+)", result.stdout) == ["job-0", "job-2", "late"]
        assert f"server={b} status=down" in result.stdout
        assert b in result.stderr


def test_several_daemons_leave_room_for_the_values(terminal, daemon):
    with Daemon() as other:
        send(other, "dlrm-41-baseline")
        terminal.enter(f"{WATCH} --server {daemon.address},{other.address}")
        terminal.wait_for(
            r"run +server +status .*rows/s +task +auc +ne$", r"▸ dlrm-41-baseline +:\d+ .* 0\.7500 +0\.8038$"
        )


def test_names_cannot_steer_the_terminal(terminal, raw, daemon):
    run = "\x1b]2;title\x07\x1b[?1049l" + "点击" * 100 + "\u202e-end"
    tasks = ["a\r\n\x1b[2J\x9b", 'b" rows=9 \\', "e\u0301" * 300 + "😀"]
    Job(raw, run, tasks).record(1, 0.75, 0.75, 0.75)
    title = terminal.ask("#{pane_title}")
    terminal.enter(WATCH)
    screen = terminal.wait_for(r"▸ \\x1b\]2.*….*-end ", r"▸ a\\x0d", r"😀 +0\.750000", "q quit")
    assert (terminal.ask("#{pane_title}"), terminal.ask(MODES)) == (title, "1 0 0")

    def cells(text):
        return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) == "W") for c in text)

    assert len({cells(line.partition("0.750000")[0]) for line in screen.splitlines() if "0.750000" in line}) == 1
    _, *lines = Cli(daemon.address).run("watch", "--once").stdout.splitlines()
    assert [fields(line)["task"] for line in lines] == [r"a\x0d\x0a\x1b[2J\xc2\x9b", *tasks[1:]]


def fields(line):
    assert line.rstrip("\n").isprintable()
    return dict(field.split("=", 1) for field in shlex.split(line))


def test_piped_output_is_a_line_per_change(daemon, job, raw):
    with Cli(daemon.address).start("watch", "alpha", "later", "--interval", "50ms") as process:
        try:
            lines = map(fields, process.stdout)
            up, click, like, missing = (next(lines) for _ in range(4))
            assert (up["server"], up["status"]) == (daemon.address, "up")
            assert (click["run"], click["task"], click["step"], click["rows"]) == ("alpha", "click", "3000", "12")
            assert (click["window.auc"], like["window.auc"]) == ("0.750000", "0.250000")
            assert (missing["run"], missing["status"]) == ("later", "missing")
            job.send(4000, 1.0, 1.0)
            changed = next(line for line in lines if line["rows"] != "12")
            assert (changed["rows"], changed["window.auc"]) == ("16", "1.000000")
            raw.call("DeleteRun", run="alpha")
            assert next(line for line in lines if line["status"] == "gone")["run"] == "alpha"
            process.stdout.close()
            wait_for(lambda: process.poll() is not None)
            assert process.returncode == 0
        finally:
            process.kill()
    assert "recmeter list" in Cli(daemon.address).run("watch", "alpha", "--once", code=4).stderr


def test_once_covers_the_rows_just_sent(daemon):
    send(daemon, "fresh")
    line = Cli(daemon.address).run("watch", "fresh", "--once").stdout.splitlines()[-1]
    assert fields(line)["window.auc"] == "0.750000"


def test_rate_is_the_rows_between_two_polls(daemon, job):
    with Cli(daemon.address).start("watch", "--interval", "1s") as process:
        try:
            lines = (line for line in map(fields, process.stdout) if line.get("task") == "click")
            first = next(lines)
            job.send(4000, 1.0, 1.0, rows=40_000, tasks=batch(1, 10_000)["batch"]["tasks"] * 2)
            second = next(line for line in lines if line["rows"] == "40012")
        finally:
            process.kill()
    seconds = (datetime.fromisoformat(second["time"]) - datetime.fromisoformat(first["time"])).total_seconds()
    # The lines are printed a little after the polls.
    assert float(second["rows_per_second"]) == pytest.approx(40_000 / seconds, rel=0.5)


def test_a_read_only_token_suffices(tmp_path):
    (tmp_path / "tokens").write_text("read-write secret-of-the-writer\nread-only secret-of-the-reader\n")
    with Daemon(*RECORDING, "--token-file", tmp_path / "tokens") as daemon, Tmux(daemon.address) as terminal:
        with Raw(daemon.address, "secret-of-the-writer") as raw:
            job = Job(raw)
            job.record(1, 0.25, 0.25)
            job.record(2, 0.75, 0.75)
        terminal.enter(WATCH)
        terminal.wait_for("turned the call down", "RECMETER_TOKEN")
        terminal.press("q")
        terminal.wait_for(f"{PROMPT}$")
        terminal.enter(f"RECMETER_TOKEN=secret-of-the-reader {WATCH}")
        terminal.wait_for(CURVE)


def test_pipe_on_a_terminal_gets_lines(terminal, job):
    terminal.enter(WATCH + " | head -n 2; echo ended $?")
    terminal.wait_for("status=up", "run=alpha", "^ended 0")
    assert terminal.ask(MODES) == "0 1 1"
