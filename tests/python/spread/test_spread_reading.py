"""How the parts of a spread run are read as one."""

import numpy as np
import pytest
from spread_support import TASKS, assert_values, joined, verdicts
from trainer_support import random_rows

import recmeter
from support.cli import Cli
from support.waiting import PATIENCE, wait_for


def test_each_daemon_has_its_tasks_and_all_read_as_one_run(fleet, run_name):
    run, batches = fleet.open(run_name, tags={"lr": 0.1}), [random_rows(seed, 5, 50) for seed in range(3)]
    run.update(*batches[0])
    run.update(*({name: column[index] for index, name in enumerate(TASKS)} for column in batches[1]))
    with pytest.raises(ValueError, match="labels lacks task 'a'"):
        run.update(batches[0][0], dict(zip(TASKS[:-1], batches[0][1], strict=False)))
    run.update(*batches[2])
    for snapshot in (run.compute(PATIENCE), fleet.client.snapshot(run_name), run.latest()):
        assert_values(snapshot, joined(*batches))
        assert (snapshot.rows, snapshot.step, snapshot.incomplete, snapshot.incomplete_tasks) == (150, 3, False, ())
    for server, tasks in zip(fleet.servers, (["e", "d"], ["c", "b"], ["a"]), strict=True):
        with recmeter.Client(server) as one:
            alone = one.snapshot(run_name)
        assert (list(alone.tasks), alone.tasks_elsewhere) == (tasks, 5 - len(tasks))
    run.close()
    assert run.stats().rows == recmeter.Counts(submitted=150, acknowledged=150)

    with recmeter.Client(fleet.servers[::-1]) as backwards:
        assert_values(backwards.snapshot(run_name), joined(*batches))
        (info,) = (info for info in backwards.list_runs() if info.name == run_name)
    assert ([task.name for task in info.tasks], info.servers) == (TASKS, tuple(fleet.servers))
    last = wait_for(
        lambda: (points := fleet.client.history(run_name)) and not points[-1].snapshot.incomplete and points
    )
    assert_values(last[-1].snapshot, joined(*batches))
    assert fleet.client.curves(run_name, "a").task == "a"

    assert list(fleet.cli.json("get", run_name)["tasks"]) == TASKS
    assert verdicts(fleet.cli.run("check", run_name, "window.auc > 0.5")) == dict.fromkeys(TASKS, "ok")
    assert [run["run"] for run in fleet.cli.json("list")["runs"]].count(run_name) == 1
    lines = fleet.cli.run("watch", run_name, "--once").stdout.splitlines()
    assert [line.partition(" task=")[2][0] for line in lines if " task=" in line] == TASKS
    fleet.cli.run("reset", run_name)
    assert [part.rows for part in fleet.client.snapshot(run_name).parts] == [0, 0, 0]
    fleet.cli.run("delete", run_name)
    assert run_name not in [info.name for info in fleet.client.list_runs()]


def test_a_reader_of_some_daemons_does_not_take_them_for_the_run(fleet, run_name):
    with fleet.open(run_name) as run:
        run.update(*random_rows(0, 5, 200))
    one = Cli(fleet.servers[1])
    assert "3 further tasks" in one.run("get", run_name).stdout
    assert "3 further tasks" in one.run("check", run_name, "window.auc > 0.5", code=6).stdout
    one.run("check", run_name, "c.window.auc > 0.5")
    rows = "c_prediction,c_label,b_prediction,b_label\n0.5,1,0.5,1\n"
    assert "name them all" in one.run("send", "-", "--run", run_name, stdin=rows, code=1).stderr
    with recmeter.Client(fleet.servers[1:]) as two:
        assert two.snapshot(run_name).incomplete_tasks == ("e", "d")


def test_an_evaluation_beside_the_run_keeps_the_tasks_that_it_places_elsewhere(fleet, run_name):
    with fleet.open(run_name) as run:
        run.update(*random_rows(0, 5, 30))
    with fleet.open(run_name, TASKS[:3]) as beside, beside.evaluation("valid", timeout=PATIENCE) as evaluation:
        evaluation.update(*random_rows(1, 3, 30))
    read = fleet.client.evaluation(run_name, "valid")
    assert {name: task.window["auc"] for name, task in read.tasks.items()} == {
        name: task.window["auc"] for name, task in evaluation.result.tasks.items()
    }


@pytest.mark.parametrize("tasks", [["c", "b", "a"], ["x", "y", "z", "e"], ["a", "x"], ["x"]])
def test_questions_go_to_where_an_evaluation_has_its_tasks(fleet, run_name, tasks):
    columns, other = random_rows(1, len(tasks), 30), f"{run_name}-other"
    with fleet.open(run_name) as run:
        run.update(*random_rows(0, 5, 30))
    for name in (run_name, other):
        with fleet.open(name, tasks) as beside, beside.evaluation("valid", timeout=PATIENCE) as evaluation:
            evaluation.update(*columns, example_ids=np.arange(30))
    read = fleet.client.evaluation(run_name, "valid")
    assert (sorted(read.tasks), read.incomplete) == (sorted(tasks), False)
    assert [fleet.client.curves(run_name, task, evaluation="valid").task for task in tasks] == tasks
    gate = ("check", run_name, "--baseline", other, "--evaluation", "valid", "auc.difference > -0.001")
    assert verdicts(fleet.cli.run(*gate)) == dict.fromkeys(tasks, "ok")


@pytest.mark.parametrize(("trained", "evaluated"), [(1, 3), (2, 3), (3, 2), (3, 1)])
def test_evaluation_may_have_more_or_fewer_parts_than_its_run(fleet, run_name, trained, evaluated):
    tasks, other = TASKS[:evaluated], f"{run_name}-other"
    for name in (run_name, other):
        with fleet.open(name, TASKS[:trained]) as run:
            run.update(*random_rows(0, trained, 30))
        for rows in (10, 20):
            with fleet.open(name, tasks) as beside, beside.evaluation("valid", timeout=PATIENCE) as evaluation:
                evaluation.update(*random_rows(1, evaluated, rows), example_ids=np.arange(rows))
    snapshot, read = fleet.client.snapshot(run_name), fleet.client.evaluation(run_name, "valid")
    assert (list(snapshot.tasks), snapshot.rows, snapshot.incomplete) == (TASKS[:trained], 30, False)
    assert (list(read.tasks), read.rows, read.incomplete) == (tasks, 20, False)
    (listed,) = fleet.client.list_runs(run_name)
    summary = listed.latest_evaluations["valid"]
    assert (listed.rows, len(summary.values), summary.incomplete) == (30, evaluated, False)
    assert [fleet.client.curves(run_name, task, evaluation="valid").task for task in tasks] == tasks
    gate = ("check", run_name, "--baseline", other, "--evaluation", "valid", "auc.difference > -0.001")
    assert verdicts(fleet.cli.run(*gate))[tasks[0]] == "ok"


@pytest.mark.parametrize(("trained", "evaluated"), [(1, 3), (2, 3), (3, 2)])
@pytest.mark.parametrize("picking", [(), ("--tag", "lr")], ids=["by name", "by tag"])
def test_evaluation_is_listed_and_deleted_with_its_run(fleet, run_name, trained, evaluated, picking):
    with fleet.open(run_name, TASKS[:trained], tags={"lr": 0.1}) as run:
        run.update(*random_rows(0, trained, 30))
    for count in (3, evaluated):
        with fleet.open(run_name, TASKS[:count]) as beside, beside.evaluation("valid", timeout=PATIENCE) as evaluation:
            evaluation.update(*random_rows(count, count, 20))
    aucs = {name: task.window["auc"] for name, task in evaluation.result.tasks.items()}
    (listed,) = fleet.cli.json("list", run_name, *picking, "--show", "valid.auc", "--show", "auc")["runs"]
    assert {name[0]: value for name, value in listed["values"].items() if "valid" in name} == aucs
    assert [name[0] for name in listed["values"] if "window" in name] == TASKS[:trained]
    summary = listed["evaluations"]["valid"]
    assert (summary["values"], summary["incomplete"]) == ({f"{name}.auc": auc for name, auc in aucs.items()}, False)
    fleet.cli.run("delete", run_name, *picking, "--yes")
    assert fleet.cli.json("list", run_name)["runs"] == []


def test_delete_takes_no_other_jobs_evaluation_and_says_if_it_leaves_its_own(own_fleet):
    servers = own_fleet.servers
    for name, daemons in (("others", servers[1:]), ("own", servers)):
        with own_fleet.open(name, TASKS[:1], server=servers[0]) as run:
            run.update(*random_rows(0, 1, 30))
        with own_fleet.open(name, TASKS[:3], server=daemons) as run, run.evaluation("valid") as evaluation:
            evaluation.update(*random_rows(1, 3, 20))
    own_fleet.daemons[1].stop()
    Cli(f"{servers[0]},{servers[2]}").run("delete", "others")
    assert "a part of an evaluation is not deleted" in own_fleet.cli.run("delete", "own", code=3).stderr
    own_fleet.start(1)
    own_fleet.cli.run("delete", "own")
    assert [run.name for run in own_fleet.client.list_runs()] == ["others"]
    assert not Cli(",".join(servers[1:])).json("get", "others", "--evaluation", "valid")["incomplete"]


def test_evaluation_that_lacks_a_part_beyond_its_run_says_so(own_fleet, run_name):
    with own_fleet.open(run_name, TASKS[:2]) as run:
        run.update(*random_rows(0, 2, 30))
    with own_fleet.open(run_name, TASKS[:3]) as beside, beside.evaluation("valid", timeout=PATIENCE) as evaluation:
        evaluation.update(*random_rows(1, 3, 20))
    with recmeter.Client(own_fleet.servers[:2]) as short:
        assert short.evaluation(run_name, "valid").incomplete
    own_fleet.daemons[2].stop()
    assert own_fleet.client.evaluation(run_name, "valid").incomplete
    assert not own_fleet.client.snapshot(run_name).incomplete


def test_two_spread_jobs_are_compared_and_gated(own_fleet, tmp_path):
    fleet, (p, y, _), ids = own_fleet, random_rows(0, 5, 300), np.arange(300)
    noise, aucs = random_rows(1, 5, 300)[0], {}
    for name, scores, server in (
        ("old", noise, fleet.servers),
        ("new", p, fleet.servers),
        ("moved", p, fleet.servers[::-1]),
    ):
        with fleet.open(name, server=server) as run:
            for _ in range(2):
                run.update(scores, y)
                with run.evaluation("valid", timeout=PATIENCE) as evaluation:
                    evaluation.update(scores, y, example_ids=ids)
        aucs[name] = np.array([task.window["auc"] for task in evaluation.result.tasks.values()])
    listed = fleet.client.evaluations("new")
    assert [(one.step, list(one.tasks), one.incomplete) for one in listed] == [(1, TASKS, False), (2, TASKS, False)]
    compared = fleet.cli.json("compare", "old", "new", "--evaluation", "valid")["tasks"]
    assert list(compared) == TASKS
    differences = [task["metrics"]["auc"]["difference"] for task in compared.values()]
    assert differences == pytest.approx(aucs["new"] - aucs["old"], abs=1e-9)
    assert "different daemons" in fleet.cli.run("compare", "old", "moved", "--evaluation", "valid", code=1).stderr
    assert fleet.client.list_runs(sort="a.valid.auc")[0].name == "old"

    gate = ("check", "new", "--baseline", "old", "--evaluation", "valid", "auc.low > 0")
    assert verdicts(fleet.cli.run(*gate)) == dict.fromkeys(TASKS, "ok")
    assert "further tasks" in Cli(fleet.servers[0]).run(*gate, code=6).stdout
    fleet.daemons[2].kill()
    assert verdicts(fleet.cli.run(*gate, code=6)) == dict.fromkeys(TASKS, "ok") | {"a": "FAIL"}


def test_a_spike_is_explained_for_each_task(fleet, run_name):
    with fleet.open(run_name, segment_by=["country", "device"]) as run:
        for step in range(1, 61):
            p, y, _ = random_rows(step, 5, 400)
            countries = np.array(["DE", "FR"] * 200)
            if step > 50:
                p[-1, countries == "FR"] = 1 - p[-1, countries == "FR"]
            run.update(p, y, inputs={"country": countries, "device": np.arange(400) // 200})
        assert all("country=FR" in [one.name for one in task.slices] for task in run.compute(PATIENCE).tasks.values())
    points = fleet.client.history(run_name, metrics=["interval.ne"], max_points=6)
    assert len(points) <= 6
    assert [(list(one.snapshot.tasks), one.snapshot.incomplete) for one in points] == [(TASKS, False)] * len(points)
    explained = fleet.cli.json("explain", run_name, "--steps", "51:60")["tasks"]
    assert list(explained) == TASKS
    assert explained["a"]["causes"][0]["name"] == "country=FR"


def evaluate_tasks(fleet, name, tasks, **options):
    with fleet.open(name, tasks, **options) as run, run.evaluation("valid", timeout=PATIENCE) as evaluation:
        evaluation.update(*(np.tile(column, (len(tasks), 1)) for column in random_rows(0, 30)), example_ids=range(30))


@pytest.mark.parametrize("daemons", [1, 3])
@pytest.mark.parametrize(
    ("old", "new"), [("click buy", "click"), ("click", "click buy"), ("click buy like", "click purchase like")]
)
def test_gate_fails_for_a_task_that_only_one_side_has(fleet, run_name, daemons, old, new):
    old, new, baseline = old.split(), new.split(), f"{run_name}-old"
    for name, tasks in ((baseline, old), (run_name, new)):
        evaluate_tasks(fleet, name, tasks, server=fleet.servers[:daemons])
    cli = Cli(",".join(fleet.servers[:daemons]))
    only_a, only_b = [task for task in old if task not in new], [task for task in new if task not in old]
    gate = ("check", run_name, "--baseline", baseline, "--evaluation", "valid")
    expected = dict.fromkeys(new, "ok") | dict.fromkeys(only_a + only_b, "FAIL")
    assert verdicts(cli.run(*gate, "auc.low > -0.001", code=6)) == expected
    assert verdicts(cli.run(*gate, "auc.low > -0.001", "--allow-incomplete", code=6)) == expected
    cli.run(*gate, "click.auc.low > -0.001")

    compare = ("compare", baseline, run_name, "--evaluation", "valid")
    notes = [line for line in cli.run(*compare).stdout.splitlines() if line.startswith("left out")]
    sides = (("A", only_a), ("B", only_b))
    assert notes == [f'left out: 1 task only in {side} ("{task}")' for side, tasks in sides for task in tasks]
    report, joined = cli.json(*compare), fleet.client.compare(baseline, run_name, evaluation="valid")
    assert (report["tasks_only_a"], report["tasks_only_b"]) == (only_a, only_b)
    assert (joined.tasks_only_a, joined.tasks_only_b) == (tuple(only_a), tuple(only_b))


def test_runs_that_share_no_task_are_told_their_tasks(fleet, run_name):
    evaluate_tasks(fleet, f"{run_name}-old", ["click", "buy"])
    evaluate_tasks(fleet, run_name, ["ctr"])
    error = fleet.cli.run("compare", f"{run_name}-old", run_name, "--evaluation", "valid", code=4).stderr
    assert '2 tasks only in A ("buy", "click"); 1 task only in B ("ctr")' in error
    with pytest.raises(recmeter.RecmeterError, match=r"only A has \['buy', 'click'\], and only B \['ctr'\]"):
        fleet.client.compare(f"{run_name}-old", run_name, evaluation="valid")


def test_gate_fails_while_spilled_tasks_cannot_be_compared(own_fleet):
    for name in ("old", "new"):
        with own_fleet.open(name, TASKS[:1]) as run:
            run.update(*random_rows(0, 1, 30))
        evaluate_tasks(own_fleet, name, TASKS[:3])
    gate = ("check", "new", "--baseline", "old", "--evaluation", "valid", "auc.low > -0.001")
    own_fleet.cli.run(*gate)
    Cli(own_fleet.servers[2]).run("delete", "old")
    assert "1 further task" in own_fleet.cli.run(*gate, code=6).stdout
