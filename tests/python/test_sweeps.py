"""Tags, and listing and deleting runs by them."""

import math
import pathlib
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

import recmeter
from support.cli import HEADER, ROWS, Cli
from support.daemon import Daemon
from support.waiting import wait_for

PREDICTIONS = [0.875, 0.625, 0.375, 0.125]
LABELS = {1.0: [1, 1, 0, 0], 0.75: [1, 0, 1, 0], 0.25: [0, 1, 0, 1], math.nan: [0, 0, 0, 0]}  # By their AUC.


def train(server, name, tags=None, auc=0.75, valid=None, **options):
    with recmeter.Run(name, ["click"], server=server, window=100, tags=tags, close_timeout=60, **options) as run:
        run.update(np.array(PREDICTIONS), np.array(LABELS[auc]), step=7)
        if valid is not None:
            with run.evaluation("valid") as evaluation:
                evaluation.update(np.array(PREDICTIONS), np.array(LABELS[valid]))


@pytest.fixture(scope="module")
def sweep():
    with Daemon() as daemon:
        train(daemon.address, "sweep-a", {"lr": 0.01, "layers": 10, "opt": "adam"}, auc=0.75, valid=1.0)
        train(daemon.address, "sweep-b", {"lr": 1e-5, "layers": 9, "opt": "sgd"}, auc=1.0, valid=0.25)
        train(daemon.address, "sweep-é", {"lr": "0.1", "layers": 100, "opt": "adam"}, auc=0.25)
        train(daemon.address, "other", auc=math.nan)
        with recmeter.Client(daemon.address) as client:
            yield Cli(daemon.address), client


def listed(cli, *arguments):
    return [run["run"].removeprefix("sweep-") for run in cli.json("list", *arguments)["runs"]]


@pytest.mark.parametrize(
    ("key", "ascending", "descending"),
    [
        ("layers", "b a é", "é a b"),
        ("lr", "b a é", "é a b"),
        ("tags.opt,layers", "a é b", "b é a"),
        ("auc", "é a b", "b a é"),
        ("click.lifetime.auc", "é a b", "b a é"),
        ("interval.ne", "b a é", "é a b"),
        ("click.interval.worst_ne,auc", "b a é", "é a b"),
    ],
)
def test_numbers_sort_as_numbers_and_runs_without_the_value_come_last(sweep, key, ascending, descending):
    cli, client = sweep
    assert listed(cli, "--sort", key) == [*ascending.split(), "other"]
    runs = client.list_runs(sort=key.split(","), descending=True)
    assert [run.name.removeprefix("sweep-") for run in runs] == [*descending.split(), "other"]


def test_evaluations_are_listed_with_their_steps_and_can_be_sorted_by(sweep):
    cli, client = sweep
    assert listed(cli, "--sort", "valid.auc") == ["b", "a", "other", "é"]
    best = cli.json("list", "--sort", "valid.click.auc", "--descending", "--show", "auc,step")["runs"][0]
    assert best["values"] == {"click.window.auc": 0.75, "step": 7, "click.valid.auc": 1.0}
    assert best["evaluations"] == {"valid": {"step": 7, "rows": 4, "incomplete": False, "values": {"click.auc": 1.0}}}
    assert client.list_runs("sweep-b")[0].latest_evaluations["valid"].values == {"click.auc": 0.25}
    heading, line = cli.run("list", "sweep-b", "--show", "auc").stdout.splitlines()
    assert heading.split()[-5:] == ["layers", "lr", "opt", "valid", "click.window.auc"]
    assert " ".join(line.split()).endswith("9 1e-05 sgd auc 0.250000 at step 7 1.000000")


def test_patterns_and_tags_filter(sweep):
    cli, client = sweep
    assert listed(cli, "sweep-?") == listed(cli, "--tag", "lr") == ["a", "b", "é"]
    assert listed(cli, "*-[ab]", "--tag", "opt=adam") == listed(cli, "--tag", "lr=1e-2") == ["a"]
    assert listed(cli, "--tag", "lr=0.1", "--tag", "layers=100.0") == ["é"]
    assert [run.name for run in client.list_runs(tags={"lr": 1e-5})] == ["sweep-b"]
    assert "no run matches" in cli.run("list", "--tag", "opt=0").stderr


def test_a_value_that_no_run_has_is_an_error(sweep):
    cli, client = sweep
    assert '"vaild.auc"' in cli.run("list", "--sort", "vaild.auc", code=4).stderr
    with pytest.raises(recmeter.RecmeterError, match='"acu"'):
        client.list_runs(show="acu")


def test_tags_keep_their_types(daemon, client, run_name):
    same = {"lr": 0.5, "seed": 2**63 - 1, "amp": False, "none": None, "empty": "", "\x1b[2J": "<b>"}
    others = {"small": np.float32(0.01), "clip": math.inf, "sizes": [8, 4], "data": pathlib.Path("/d"), "big": 2**64}
    train(daemon.address, run_name, same | others)
    expected = same | {"small": 0.01, "clip": "inf", "sizes": "[8, 4]", "data": "/d", "big": str(2**64)}
    cli = Cli(daemon.address)
    for tags in (client.describe(run_name).tags, cli.json("list", run_name)["runs"][0]["tags"]):
        assert {name: repr(value) for name, value in tags.items()} == {n: repr(v) for n, v in expected.items()}
    assert "\x1b" not in cli.run("list", run_name).stdout


@pytest.mark.parametrize(
    ("tags", "message"),
    [
        (["lr"], "must be a dict"),
        ({1: 2}, "name must be a string"),
        ({"model": object()}, "tag 'model' must be text"),
        ({"notes": "x" * 1025}, "tag 'notes' has 1025 bytes"),
        (dict.fromkeys(map(str, range(1025))), "1025 tags"),
    ],
)
def test_bad_tags_raise(open_run, tags, message):
    with pytest.raises((TypeError, ValueError), match=message):
        open_run(tags=tags)


def test_a_resume_may_change_tags_and_a_new_start_has_only_its_own(daemon, client, run_name):
    train(daemon.address, run_name, {"lr": 0.1, "opt": "sgd"})
    train(daemon.address, run_name, {"lr": 0.01}, resume=True)
    resumed = client.describe(run_name)
    assert (resumed.rows, resumed.tags) == (8, {"lr": 0.01, "opt": "sgd"})

    with recmeter.Run(run_name, ["click"], server=daemon.address, window=100, tags={"lr": 9}) as beside:  # noqa: SIM117
        with beside.evaluation("valid") as evaluation:
            evaluation.update(np.array(PREDICTIONS), np.array(LABELS[1.0]))
    train(daemon.address, run_name, {"seed": 1})
    assert [run.tags for run in client.list_runs(f"{run_name}*")] == [{"seed": 1}, resumed.tags]


def test_send_adds_tags_to_a_new_run_and_to_an_old_one(daemon, client, run_name):
    def send(*tags, code=0):
        flags = [f"--tag={tag}" for tag in tags]
        return Cli(daemon.address).run("send", "-", "--run", run_name, *flags, stdin=HEADER + ROWS, code=code)

    send("lr=1e-3", "id=007", 'version="1.10"', "amp=true", "filter=a=b,c")
    send("lr=2", "baseline")
    assert 'tag "a" is given twice' in send("a=1", "a=2", code=1).stderr
    expected = {"lr": 2, "id": "007", "version": "1.10", "amp": True, "filter": "a=b,c", "baseline": None}
    assert (client.describe(run_name).tags, client.describe(run_name).rows) == (expected, 8)


def test_tags_and_values_outlast_a_restart_and_listing_loads_no_run(tmp_path):
    with Daemon("--data-dir", str(tmp_path)) as daemon, recmeter.Client(daemon.address) as client:
        train(daemon.address, "a", {"lr": 0.01}, valid=0.25)
        wait_for(lambda: client.history("a", metrics=["window.auc"]))
    # The run cannot be loaded within this limit, so a value shows that it was not.
    with Daemon("--data-dir", str(tmp_path), "--max-host-memory-bytes=1") as daemon:
        cli = Cli(daemon.address)
        values = cli.json("list", "--show", "lr,auc,valid.auc")["runs"][0]["values"]
        assert values == {"tags.lr": 0.01, "click.window.auc": 0.75, "click.valid.auc": 0.25}
        assert "host-memory-bytes" in cli.run("curves", "a", code=1).stderr


@pytest.mark.parametrize("end", [Daemon.stop, Daemon.kill])
def test_run_that_closed_just_before_a_restart_has_its_values(tmp_path, end):
    with Daemon("--data-dir", str(tmp_path)) as daemon, recmeter.Client(daemon.address) as client:
        train(daemon.address, "a", auc=1.0)
        client.history("a")
        train(daemon.address, "a", auc=0.25, resume=True)
        expected = client.snapshot("a").tasks["click"].window["auc"]
        end(daemon)
    with Daemon("--data-dir", str(tmp_path)) as daemon:
        values = Cli(daemon.address).json("list", "--show", "auc,lifetime.auc,interval.ctr")["runs"][0]["values"]
        assert values == {"click.window.auc": expected, "click.lifetime.auc": expected, "click.interval.ctr": 0.5}


def test_delete_asks_before_it_follows_a_pattern():
    with Daemon() as daemon, recmeter.Client(daemon.address) as client:
        cli = Cli(daemon.address)
        for name in ("a*", "a1", "a2", "a3", "b1", "b2"):
            cli.run("send", "-", "--run", name, "--window=4", f"--tag=n={name[1]}", stdin=HEADER + ROWS)
        cli.run("delete", "a*")  # A run has that very name.
        for answer in ("", "\n", "n\n"):
            asked = cli.run("delete", "a*", stdin=answer, code=1).stderr
            assert "a3" in asked and "b1" not in asked and "Delete 3 runs?" in asked and "--yes" in asked
        cli.run("delete", "", "--tag", "n=1", "--yes", code=1)
        cli.run("delete", "c*", "--yes", code=4)
        assert client.delete_runs("*", confirm=lambda runs: len(runs) < 5) == []
        assert listed(cli) == ["a1", "a2", "a3", "b1", "b2"]

        cli.run("delete", "a?", "--tag", "n=2", stdin="y\n")
        assert listed(cli) == ["a1", "a3", "b1", "b2"]
        cli.run("delete", "a*", "--yes")

        def replace_one(runs):
            client.delete("b2")
            cli.run("send", "-", "--run", "b2", "--window=4", stdin=HEADER + ROWS)
            return True

        assert client.delete_runs("b*", confirm=replace_one) == ["b1"]
        assert listed(cli) == ["b2"]


def test_delete_trusts_no_daemon_that_ignores_the_pattern():
    deleted = []

    def delete(request, context):
        if b"keep" not in request:
            context.abort(grpc.StatusCode.NOT_FOUND, "there is no such run")
        deleted.append(request)
        return b""

    calls = {"ListRuns": lambda *_: b"\n\x06\n\x04keep", "DeleteRun": delete}  # One run, with only its name.
    handlers = {name: grpc.unary_unary_rpc_method_handler(call) for name, call in calls.items()}
    server = grpc.server(
        ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("recmeter.v1.RecmeterService", handlers)]
    )
    cli = Cli(f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}")
    server.start()
    try:
        assert "too old" in cli.run("delete", "sweep-*", "--yes", code=1).stderr
    finally:
        server.stop(0).wait()
    assert deleted == []
