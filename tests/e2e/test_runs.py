"""The subcommands that talk to a running daemon."""

import signal

import pytest

from support.cli import HEADER, ROWS


def send(cli, *flags, text=HEADER + ROWS, run="r", code=0):
    return cli.run("send", "-", "--run", run, *flags, stdin=text, code=code)


def test_life_of_a_run(cli, backend):
    assert cli.json("list") == {"runs": []}
    assert "sent 4 rows" in send(cli, "--window", 100).stdout
    assert cli.run("list").stdout.splitlines()[1].split()[:2] == ["r", "default"]
    (run,) = cli.json("list")["runs"]
    assert (run["run"], run["rows"], run["window"], run["backend"]) == ("r", 4, 100, backend)
    assert ["default", "auc", "0.750000", "0.750000"] in [
        line.split() for line in cli.run("get", "r").stdout.split("\n")
    ]

    cli.run("reset", "r")
    task = cli.json("get", "r")["tasks"]["default"]
    assert task["window"]["auc"] is None
    assert task["undefined"]["window.auc"] in cli.run("get", "r").stdout

    cli.run("delete", "r")
    for command in ["get", "reset", "delete"]:
        result = cli.run(command, "r", code=4)
        assert result.stdout == ""
        assert "recmeter list" in result.stderr


def test_get_takes_metrics_and_a_max_age(cli):
    send(cli, "--window", 100)
    task = cli.json("get", "--metrics", "window.auc,ctr", "r", "--max-age", "500ms")["tasks"]["default"]
    assert (task["window"], task["lifetime"]) == ({"auc": 0.75, "ctr": 0.5}, {"ctr": 0.5})
    assert "acu" in cli.run("get", "r", "--metrics", "acu", code=1).stderr
    assert "valid" in cli.run("get", "r", "--evaluation", "valid", code=4).stderr


def test_send_takes_what_it_does_not_name_from_the_run(cli):
    first = "a_prediction,a_label,b_prediction,b_label,b_weight\n3,1,-3,1,2\n"
    second = "b_prediction,b_label,a_prediction,a_label\n0,0,0,0\n"
    send(cli, "--window", 6, "--kind", "logit", "--metrics", "auc", text=first)
    send(cli, text=second)
    tasks = cli.json("get", "r")["tasks"]
    assert (tasks["a"]["window"], tasks["b"]["window"]) == ({"auc": 1}, {"auc": 0})
    assert "window" in send(cli, "--window", 7, text=second, code=1).stderr
    assert "task" in send(cli, code=1).stderr
    assert cli.json("get", "r")["rows"] == 2


def test_senders_feed_one_run_at_once(cli):
    senders = [cli.start("send", "-", "--run", "r", "--window", 100_000, "--batch-rows", 100) for _ in range(3)]
    for sender in senders:
        sender.stdin.write(HEADER + ROWS * 500)
        sender.stdin.flush()
    for sender in senders:
        _, errors = sender.communicate(ROWS * 500, timeout=120)
        assert sender.returncode == 0, errors
    snapshot = cli.json("get", "r")
    assert snapshot["rows"] == 12_000
    assert snapshot["tasks"]["default"]["window"]["auc"] == pytest.approx(0.75, abs=1e-10)


def test_bad_line_says_how_many_rows_were_delivered(cli):
    text = HEADER + ROWS * 2 + "oops,1\n" + ROWS
    assert "0 rows were delivered" in send(cli, text=text, code=1).stderr
    assert cli.json("list") == {"runs": []}

    errors = send(cli, "--batch-rows", 3, "--window", 100, text=text, code=1).stderr
    assert "line 10" in errors
    assert '6 rows were already delivered to run "r" (through line 7)' in errors
    assert cli.json("get", "r")["rows"] == 6


def test_invalid_rows_are_reported(cli):
    text = HEADER + ROWS + ",1\n1.5,1\n0.5,\n"
    assert "(weight 0, prediction 2, label 1)" in send(cli, "--window", 100, text=text).stdout
    assert cli.json("send", "-", "--run", "r", stdin=HEADER + ROWS) == {
        "run": "r",
        "sent_rows": 4,
        "rows": 11,
        "tasks": {"default": {"invalid_rows": {"weight": 0, "prediction": 2, "label": 1}}},
    }


def test_names_stay_text(cli):
    name = "../点击 %s\x1b[2J"
    results = [send(cli, "--window", 10, run=name), cli.run("get", name), cli.run("list")]
    assert cli.json("get", name)["run"] == name
    results += [cli.run("delete", name), cli.run("get", name, code=4)]
    for result in results:
        assert "点击 %s" in result.stdout + result.stderr
        assert "\x1b" not in result.stdout + result.stderr


def test_frozen_daemon_times_out(cli, daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    assert "did not answer within 200ms" in cli.run("list", "--timeout", "0.2", code=3).stderr


def test_absent_daemon_is_named(offline_cli):
    errors = offline_cli.run("list", code=3).stderr
    assert "/nobody" in errors
    assert "--server" in errors


def test_server_flag_beats_the_environment(offline_cli, daemon):
    assert offline_cli.json("list", "--server", daemon.address) == {"runs": []}


@pytest.mark.parametrize("tag", ["lr<0.05", "lr>=0.05", "lr!=0.05", "lr==0.05"])
def test_a_tag_is_no_condition(offline_cli, tag):
    assert "is not NAME=VALUE" in offline_cli.run("list", "--tag", tag, code=2).stderr
