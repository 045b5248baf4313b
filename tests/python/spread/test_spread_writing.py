"""How a job's tasks and rows reach their daemons."""

import numpy as np
import pytest
from spread_support import TASKS, assert_values, joined
from trainer_support import random_rows

import recmeter
from recmeter._spread import place_tasks
from recmeter._writer import Writer
from support.cli import Cli
from support.waiting import PATIENCE


@pytest.mark.parametrize(
    ("server", "together", "parts"),
    [
        ("a,b,c", [""] * 7, [0, 0, 0, 1, 1, 2, 2]),
        ("a, b,a,,c", [""] * 2, [0, 1]),
        ("a", [""] * 2, [0, 0]),
        ("a,b,c", ["x", "", "", "", "", "x"], [0, 1, 1, 2, 2, 0]),
        ("a,b,c", ["x", "y", "y", "x", "y"], [1, 0, 0, 1, 0]),
    ],
)
def test_tasks_keep_their_places_from_release_to_release(server, together, parts):
    assert place_tasks(server, together) == parts


@pytest.mark.parametrize("as_dicts", [False, True])
def test_tensors_are_divided_and_tasks_kept_together(fleet, run_name, device, as_dicts, monkeypatch):
    import torch

    run, batches = fleet.open(run_name, together=[("e", "a")]), [random_rows(seed, 5, 64) for seed in range(3)]
    for batch in batches:
        tensors = [torch.tensor(column, device=device) for column in batch]
        run.update(*([dict(zip(TASKS, one, strict=True)) for one in tensors] if as_dicts else tensors))
        if device == "cuda":  # After the first, one kernel for each daemon does it.
            monkeypatch.setattr(Writer, "_copy", None)
    snapshot = run.compute(PATIENCE)
    assert_values(snapshot, joined(*batches))
    assert [list(part.tasks) for part in snapshot.parts] == [["e", "a"], ["d", "c"], ["b"]]
    difference = fleet.client.compare(run_name, "e", "a").differences["auc"].difference
    assert difference == pytest.approx(snapshot.tasks["a"].window["auc"] - snapshot.tasks["e"].window["auc"], abs=1e-9)
    with pytest.raises(recmeter.RecmeterError, match="together="):
        fleet.client.compare(run_name, "e", "d")


def test_unlike_tasks_have_the_values_that_one_daemon_gives(fleet, run_name):
    tasks = [
        recmeter.Task("rank", metrics=["ndcg", "grouped_auc"]),
        recmeter.Task("price", "regression"),
        recmeter.Task("genre", "multiclass", classes=3),
    ]
    (p, y, _), index = random_rows(1, 3, 600), np.arange(600)
    predictions = {"rank": p[0], "price": p[1], "genre": p.T}
    labels = {"rank": np.ma.masked_where(index % 7 == 0, y[0]), "price": y[1], "genre": index % 3}
    shared = {"grouping_keys": index % 5, "inputs": {"session_id": index // 6, "country": index % 2}}
    values = []
    for name, server in ((run_name, fleet.servers), (f"{run_name}-one", fleet.servers[0])):
        # The batch is larger than a ring.
        run = fleet.open(name, tasks, server=server, segment_by="country", buffer_bytes=1 << 15)
        run.update(predictions, labels, **shared)
        values.append(run.compute(PATIENCE).flat())
        assert list(run.compute(PATIENCE, metrics=["ndcg"]).tasks["rank"].window) == ["ndcg"]
        with pytest.raises(ValueError, match="no metric"):
            run.compute(PATIENCE, metrics=["nope"])
    assert values[0] == pytest.approx(values[1], abs=1e-12, nan_ok=True)
    assert values[0]["rows"] == 600


def test_a_run_with_fewer_tasks_than_daemons(fleet, run_name):
    for tasks in (["x", "y"], ["z"]):  # The second job leaves a part of the first with the name.
        with fleet.open(run_name, tasks) as run:
            run.update(*random_rows(0, len(tasks), 20))
            assert list(run.compute(PATIENCE).tasks) == tasks
            assert run.state_dict()["origin"].count("/") == 3 * len(tasks)
        assert list(fleet.client.snapshot(run_name).tasks) == tasks


def test_a_run_of_4096_tasks(fleet, run_name):
    names, columns = [f"task{index}" for index in range(4096)], random_rows(0, 4096, 40)
    with fleet.open(run_name, names, metrics=["ctr"], window=64) as run:
        run.update(*columns[:2])
        run.update(*(dict(zip(names, column, strict=True)) for column in columns[:2]))
        snapshot = run.compute(PATIENCE)
    got = fleet.cli.json("get", run_name)["tasks"]
    assert list(snapshot.tasks) == list(got) == names
    assert fleet.cli.run("history", run_name).stdout.count("task4095") == 2
    assert [task.lifetime["ctr"] for task in snapshot.tasks.values()] == pytest.approx(columns[1].mean(1, float))
    fleet.cli.run("delete", run_name)


def test_send_spreads_a_file_and_adds_to_it_wherever_it_lies(fleet, run_name):
    header = "x_prediction,x_label,y_prediction,y_label,z_prediction,z_label\n"
    fleet.cli.run("send", "-", "--run", run_name, "--together", "x,z", stdin=header + "0.9,1,0.2,1,0.8,1\n")
    Cli(",".join(fleet.servers[::-1])).run("send", "-", "--run", run_name, stdin=header + "0.1,0,0.7,0,0.3,0\n")
    snapshot = fleet.client.snapshot(run_name)
    assert {name: task.window["auc"] for name, task in snapshot.tasks.items()} == {"x": 1, "y": 0, "z": 1}
    assert ([list(part.tasks) for part in snapshot.parts], snapshot.incomplete) == ([["x", "z"], ["y"]], False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"server": []}, "server is an empty list"),
        ({"together": ["e", "d"]}, "list of lists"),
        ({"together": [["e", "x"]]}, "'x', which is not a task"),
        ({"together": [["e", "d"], ["d", "c"]]}, "'d' twice"),
    ],
)
def test_mistakes_in_the_list_and_in_together(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        recmeter.Run("never", TASKS, **options)


def test_slices_of_text_reach_every_part_and_suit_one_without_ranked_tasks(fleet, run_name):
    tasks = ["a", recmeter.Task("time", "regression"), "b"]
    run = fleet.open(run_name, tasks, segment_by=["country", "country*device"])
    inputs = {"country": ["DE", "DE"], "device": ["ios", "ios"]}
    for _ in range(2):
        run.update([[0.75, 0.25]] * 3, [[1, 0]] * 3, inputs=inputs)
    snapshot = run.compute(PATIENCE)
    assert not snapshot.incomplete
    names = {name: [part.name for part in task.slices] for name, task in snapshot.tasks.items()}
    assert names == {"time": []} | {task: ["country=DE", "country=DE*device=ios"] for task in "ab"}
    assert list(fleet.client.explain(run_name, (2, 2)).tasks) == ["a", "time", "b"]
