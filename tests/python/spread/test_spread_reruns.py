"""Runs whose name a later start has taken on only some of their daemons."""

import pytest
from spread_support import TASKS
from trainer_support import random_rows

import recmeter
from support.waiting import PATIENCE


def train(fleet, name, tasks, rows):
    with fleet.open(name, TASKS[:tasks]) as run:
        run.update(*random_rows(rows, tasks, rows))


def evaluate(fleet, name, tasks, rows):
    with fleet.open(name, TASKS[:tasks]) as beside, beside.evaluation("valid", timeout=PATIENCE) as evaluation:
        evaluation.update(*random_rows(rows, tasks, rows), example_ids=list(range(rows)))
    return aucs(evaluation.result)


def aucs(snapshot):
    assert not snapshot.incomplete
    return {name: task.window["auc"] for name, task in snapshot.tasks.items()}


def left(fleet, name):
    """The names that each daemon has."""
    names = []
    for server in fleet.servers:
        with recmeter.Client(server) as one:
            names.append([run.name for run in one.list_runs() if run.name.partition("@")[0] == name])
    return names


def test_renamed_run_does_not_pass_on_the_evaluation_of_its_successor(fleet, run_name):
    train(fleet, run_name, 2, 30)
    train(fleet, run_name, 1, 31)
    evaluate(fleet, run_name, 2, 20)
    fleet.cli.run("check", f"{run_name}@1", "--evaluation", "valid", f"{TASKS[1]}.window.auc >= 0", code=4)


def test_renamed_run_keeps_its_spilled_evaluation(fleet, run_name):
    train(fleet, run_name, 1, 30)
    expected, old = evaluate(fleet, run_name, 3, 20), f"{run_name}@1"
    train(fleet, run_name, 1, 31)
    assert aucs(fleet.client.evaluation(old, "valid")) == expected
    assert fleet.client.evaluations(run_name) == []
    (listed,) = fleet.cli.json("list", old)["runs"]
    assert list(listed["evaluations"]["valid"]["values"].values()) == list(expected.values())
    fleet.cli.run("delete", run_name)
    assert [run.name for run in fleet.client.list_runs(f"{run_name}*")] == [old]
    assert aucs(fleet.client.evaluation(old, "valid")) == expected
    fleet.cli.run("delete", old)
    assert left(fleet, run_name) == [[], [], []]


@pytest.mark.parametrize("trained", [(1, 1), (2, 1), (3, 1), (1, 3), (1, 2)], ids=str)
@pytest.mark.parametrize("deleted", [0, 1], ids=["older deleted", "newer deleted"])
def test_reruns_keep_their_own_evaluations(fleet, run_name, trained, deleted):
    names, expected = [f"{run_name}@1", run_name], []
    for index, tasks in enumerate(trained):
        train(fleet, run_name, tasks, 30 + index)
        expected.append(evaluate(fleet, run_name, 3, 20 + index))

    def assert_has(name, values):
        assert aucs(fleet.client.evaluation(name, "valid")) == values
        assert [aucs(one) for one in fleet.client.evaluations(name)] == [values]
        rows = [fleet.client.curves(name, task, evaluation="valid").window_rows for task in values]
        assert rows == [20 + names.index(name)] * 3
        (listed,) = fleet.cli.json("list", name)["runs"]
        summary = listed["evaluations"]["valid"]
        assert all(values[task[0]] == auc for task, auc in summary["values"].items())
        assert summary["incomplete"] == (len(summary["values"]) < 3)

    for name, values in zip(names, expected, strict=True):
        assert_has(name, values)
    assert list(fleet.cli.json("compare", *names, "--evaluation", "valid")["tasks"]) == TASKS[:3]
    if deleted == 0 and trained[0] > trained[1]:  # The newer run has spilled onto a part of the older.
        assert f'evaluation "valid" of run "{run_name}"' in fleet.cli.run("delete", names[0], code=1).stderr
        assert_has(names[1], expected[1])
        deleted = 1
    fleet.cli.run("delete", names[deleted])
    assert_has(names[1 - deleted], expected[1 - deleted])
    fleet.cli.run("delete", names[1 - deleted])
    assert left(fleet, run_name) == [[], [], []]


def test_pattern_deletes_a_run_before_the_one_that_it_has_spilled_onto(fleet, run_name):
    train(fleet, run_name, 3, 30)
    train(fleet, run_name, 1, 31)
    evaluate(fleet, run_name, 3, 20)
    train(fleet, run_name, 1, 32)
    fleet.cli.run("delete", f"{run_name}*", "--yes")
    assert left(fleet, run_name) == [[], [], []]


def test_delete_spares_evaluations_whose_run_it_cannot_tell(own_fleet):
    train(own_fleet, "r", 3, 30)
    train(own_fleet, "r", 1, 31)
    expected = evaluate(own_fleet, "r", 3, 20)
    own_fleet.daemons[0].stop()
    assert own_fleet.servers[0] in own_fleet.cli.run("delete", "r", code=3).stderr
    own_fleet.start(0)
    assert aucs(own_fleet.client.evaluation("r", "valid")) == expected


def test_listing_gives_a_spill_to_its_own_run(fleet, run_name):
    train(fleet, run_name, 3, 30)
    train(fleet, run_name, 1, 31)
    evaluate(fleet, run_name, 3, 20)
    runs = fleet.cli.json("list", f"{run_name}*", "--show", "valid.auc")["runs"]
    assert {run["run"]: len(run["values"]) for run in runs} == {run_name: 3, f"{run_name}@1": 0}


@pytest.mark.parametrize("evaluated", [2, 1])
def test_delete_takes_the_spills_of_earlier_evaluations(fleet, run_name, evaluated):
    train(fleet, run_name, 1, 30)
    evaluate(fleet, run_name, 3, 20)
    evaluate(fleet, run_name, evaluated, 21)
    fleet.cli.run("delete", run_name)
    assert left(fleet, run_name) == [[], [], []]


@pytest.mark.parametrize("counts", [(3, 1), (3, 2), (1, 3, 3), (3, 1, 2, 3, 1)], ids=str)
def test_reruns_with_other_numbers_of_tasks_are_each_one_run(fleet, run_name, counts):
    for index, tasks in enumerate(counts):
        train(fleet, run_name, tasks, 30 + index)
    names = [*(f"{run_name}@{number}" for number in range(1, len(counts))), run_name]
    rows = {name: 30 + index for index, name in enumerate(names)}
    listed = fleet.cli.json("list", f"{run_name}*")["runs"]
    assert sorted((run["run"], run["rows"]) for run in listed) == sorted(rows.items())
    assert [run.name for run in fleet.client.list_runs(f"{run_name}@*")] == names[:-1]
    for name, tasks in zip(names, counts, strict=True):
        snapshot = fleet.client.snapshot(name)
        assert (snapshot.run, list(aucs(snapshot)), snapshot.rows) == (name, TASKS[:tasks], rows[name])
        assert [run.rows for run in fleet.client.list_runs(name)] == [rows[name]]
    assert "{error:" not in fleet.cli.run("report", f"{run_name}*", "-o", "-").stdout
    fleet.cli.run("delete", run_name)
    assert "there is no run" in fleet.cli.run("get", run_name, code=4).stderr
    fleet.cli.run("delete", f"{run_name}*", "--yes")
    assert left(fleet, run_name) == [[], [], []]


THREE_TASKS = "e_prediction,e_label,d_prediction,d_label,c_prediction,c_label\n0.9,1,0.2,1,0.8,1\n"


def test_sent_run_can_be_read_and_added_to_under_its_new_name(fleet, run_name):
    fleet.cli.run("send", "-", "--run", run_name, stdin=THREE_TASKS)
    train(fleet, run_name, 1, 30)
    fleet.cli.run("send", "-", "--run", f"{run_name}@1", stdin=THREE_TASKS)
    assert [part.rows for part in fleet.client.snapshot(f"{run_name}@1").parts] == [2, 2, 2]
    assert left(fleet, run_name) == [[run_name, f"{run_name}@1"], [run_name], [run_name]]


def test_send_adds_nothing_to_the_parts_of_a_renamed_run(fleet, run_name):
    train(fleet, run_name, 3, 30)
    train(fleet, run_name, 1, 31)
    fleet.cli.run("delete", run_name)
    sent = fleet.cli.run("send", "-", "--run", run_name, "--window", 1000, stdin=THREE_TASKS, code=1)
    assert "another start" in sent.stderr
    fleet.cli.run("delete", run_name)  # What it had opened.
    assert [part.rows for part in fleet.client.snapshot(f"{run_name}@1").parts] == [30] * 3
