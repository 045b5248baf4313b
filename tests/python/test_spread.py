"""A run whose tasks are spread over several daemons, as its job and its readers see it."""

import contextlib
import json
import math
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from trainer_support import assert_equals_sklearn, freeze, random_rows

import recmeter
from recmeter._spread import place_tasks
from recmeter._writer import Writer
from support.cli import Cli
from support.daemon import TRANSPORTS, Daemon
from support.waiting import PATIENCE, wait_for

TASKS = ["e", "d", "c", "b", "a"]  # Two, two and one, and not in the order of their names.


class Fleet(contextlib.ExitStack):
    """Three daemons with data folders. The last gets its batches as one on another host does."""

    def __init__(self, folder):
        super().__init__()
        self._folder = folder
        self.servers = [f"unix:{folder}/{index}" for index in range(3)]
        self.daemons = [None] * 3
        self.cli = Cli(",".join(self.servers))
        for index in range(3):
            self.start(index)
        self.client = self.enter_context(recmeter.Client(self.servers))

    def start(self, index):
        flags = ("--data-dir", f"{self._folder}/data{index}", *TRANSPORTS["stream" if index == 2 else "ring"])
        self.daemons[index] = self.enter_context(Daemon(*flags, listen=self.servers[index]))

    def open(self, name, tasks=TASKS, **options):
        run = recmeter.Run(name, tasks, **{"server": self.servers, "window": 1000, "close_timeout": PATIENCE} | options)
        self.callback(run.close, timeout=0)
        return run


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("f")) as fleet:
        yield fleet


@pytest.fixture
def own_fleet(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("f")) as fleet:
        yield fleet


def assert_values(snapshot, columns, only=TASKS):
    assert list(snapshot.tasks) == TASKS
    for name in only:
        assert_equals_sklearn(snapshot.tasks[name].window, *(column[TASKS.index(name)] for column in columns))


def joined(*batches):
    return [np.concatenate(columns, axis=1) for columns in zip(*batches, strict=True)]


def verdicts(result):
    return {line.split()[1].partition(".")[0]: line.split()[0] for line in result.stdout.splitlines()}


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


def test_ranks_evaluate_and_resume(fleet, run_name):
    def start(launch_id):
        return [fleet.open(run_name, rank=rank, world_size=2, launch_id=launch_id) for rank in range(2)]

    def evaluate(run):
        with run.evaluation("valid", timeout=PATIENCE) as evaluation:
            evaluation.update(*held_out[run.rank])
        return evaluation.result

    kept, held_out = [random_rows(seed, 5, 30) for seed in range(4)], [random_rows(9 + n, 5, 30) for n in range(2)]
    with ThreadPoolExecutor(2) as pool:
        first = start("first")
        for run in first:
            run.update(*kept[run.rank])
            token = run.state_dict()
            run.update(*random_rows(7, 5, 30))
        for result in (*pool.map(evaluate, first), fleet.client.evaluation(run_name, "valid")):
            assert_values(result, joined(*held_out))
            assert not result.incomplete
        list(pool.map(recmeter.Run.close, first))

        with pytest.raises(recmeter.RecmeterError, match="on 3 daemons, and this one is on 2"):
            fleet.open(run_name, server=fleet.servers[:2]).load_state_dict(token)
        second = start("second")
        for run in second:
            assert run.load_state_dict(json.loads(json.dumps(token))).rows == 60
        for run in second:
            run.update(*kept[2 + run.rank])
        for snapshot in pool.map(lambda run: run.compute(PATIENCE), second):
            assert_values(snapshot, joined(*kept))
            assert (snapshot.rows, snapshot.step, snapshot.incomplete) == (120, 2, False)


def test_a_job_that_resumes_with_the_list_in_another_order_is_told(fleet, run_name):
    with fleet.open(run_name) as run:
        run.update(*random_rows(0, 5, 30))
        token = run.state_dict()
    with fleet.open(run_name, server=fleet.servers[::-1]) as run:
        with pytest.raises(recmeter.RecmeterError, match="in the same order"):
            run.load_state_dict(token)
        run.update(*random_rows(1, 5, 30))
    # Only the daemon in the middle was where it had been.
    assert fleet.client.snapshot(run_name).incomplete_tasks == ("e", "d", "a")


def test_a_checkpoint_or_an_interrupt_in_the_middle_of_an_update(fleet, run_name, monkeypatch):
    run, tokens, queue = fleet.open(run_name), [], Writer._queue
    run.update(*random_rows(0, 5, 30))

    def then(action):
        def queue_once(*arguments, **options):
            monkeypatch.setattr(Writer, "_queue", queue)
            step = queue(*arguments, **options)
            action()
            return step

        monkeypatch.setattr(Writer, "_queue", queue_once)

    then(lambda: tokens.append(run.state_dict()))
    run.update(*random_rows(1, 5, 30))
    then(lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        run.update(*random_rows(2, 5, 30))
    assert run.compute(PATIENCE).incomplete_tasks == ("c", "b", "a")
    rewind = run.load_state_dict(tokens[0])
    assert (rewind.step, rewind.rows, rewind.missing_rows) == (2, 60, 0)


def test_with_a_daemon_down_its_tasks_are_incomplete_and_the_others_go_on(own_fleet, run_name):
    fleet, batches, up = own_fleet, [random_rows(seed, 5, 100) for seed in range(8)], ["e", "d", "a"]
    run = fleet.open(run_name, buffer_bytes=20_000, block_timeout=0.1)
    with run.evaluation("valid", timeout=PATIENCE) as evaluation:
        evaluation.update(*batches[0])
    run.update(*batches[0])
    run.compute(PATIENCE)
    fleet.daemons[1].kill()
    for count, batch in enumerate(batches[1:], 2):  # More than the dead daemon's ring holds.
        run.update(*batch)
        wait_for(lambda count=count: [part.rows for part in run.compute(0).parts[::2]] == [100 * count] * 2)
        wait_for(lambda: all(ring.progress().stats().rows.pending == 0 for ring in run._ring.parts[::2]))
    latest = wait_for(lambda: (one := run.latest()).rows == 800 and one)
    for snapshot in (run.compute(0), latest, fleet.client.snapshot(run_name)):
        assert_values(snapshot, joined(*batches), only=up)
        assert (snapshot.incomplete, snapshot.incomplete_tasks, snapshot.error) == (True, ("c", "b"), None)
        assert math.isnan(snapshot.tasks["c"].window["auc"])
        assert fleet.servers[1] in snapshot.parts[1].error
    checked = fleet.cli.run("check", run_name, "window.auc > 0.5", "--allow-incomplete", code=6)
    assert verdicts(checked) == {name: "ok" if name in up else "FAIL" for name in TASKS}
    fleet.cli.run("check", run_name, "a.window.auc > 0.5", "e.lifetime.ne < 1")
    got = fleet.cli.json("get", run_name)
    assert [name for name, task in got["tasks"].items() if task["incomplete"]] == ["c", "b"]
    assert fleet.servers[1] in fleet.cli.run("reset", run_name, code=3).stderr
    # It has lines for the evaluation and for the window.
    lines = fleet.cli.run("watch", run_name, "--once", code=3).stdout.splitlines()
    assert [line.partition(" task=")[2][0] for line in lines if " incomplete=" in line] == ["c", "b"] * 2
    with run.evaluation("valid", timeout=1) as evaluation:
        evaluation.update(*batches[1])
    assert_values(evaluation.result, batches[1], only=up)
    run.close(timeout=0.5)

    # It comes back with what it had, and cannot know by itself that the job went on.
    fleet.start(1)
    snapshot = wait_for(lambda: (one := fleet.client.snapshot(run_name)).parts[1].rows and one)
    assert (snapshot.incomplete_tasks, snapshot.rows) == (("c", "b"), 800)
    assert "lacks 700 rows" in fleet.cli.run("check", run_name, "c.window.auc > 0.5", code=6).stdout
    assert fleet.client.evaluation(run_name, "valid").incomplete_tasks == ("c", "b")
    assert fleet.client.curves(run_name, "a", evaluation="valid").task == "a"
    with pytest.raises(recmeter.RecmeterError, match="only an earlier evaluation"):
        fleet.client.curves(run_name, "c", evaluation="valid")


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


def test_a_part_of_an_earlier_job_does_not_pass_for_the_latest(own_fleet, run_name):
    with own_fleet.open(run_name) as run:
        run.update(*random_rows(0, 5, 30))
    own_fleet.daemons[0].kill()
    run, batch = own_fleet.open(run_name), random_rows(1, 5, 30)
    run.update(*batch)
    wait_for(lambda: [part.rows for part in run.compute(0).parts] == [0, 30, 30])
    run.close(timeout=0.5)
    own_fleet.start(0)
    snapshot = wait_for(
        lambda: "no part of this" in (one := own_fleet.client.snapshot(run_name)).parts[0].error and one
    )
    assert snapshot.incomplete_tasks == ("e", "d")
    assert_values(snapshot, batch, only=["c", "b", "a"])

    freeze(own_fleet.daemons[1].process.pid)
    own_fleet.cli.run("check", run_name, "a.window.auc > 0.5", "--timeout", 2)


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


def test_the_drop_in_resumes_and_outlasts_a_daemon(own_fleet, run_name):
    from torchrec_support import configure, drop_in, generate, model_out, numbers

    def start():
        config = configure(drop_in, {"auc": None}, tasks=("x", "y", "z"))
        module = generate(config, own_fleet.servers, run=run_name, compute_timeout=3, together=[["x"]])
        own_fleet.callback(module.runs[0].close, timeout=0)
        return module

    def update(module, labels):
        outs = [model_out([0.875, 0.625, 0.375, 0.125], labels, task=task) for task in "xyz"]
        module.update(outs[0] | outs[1] | outs[2])

    def aucs(module):
        values = numbers(module.compute())
        return [values[f"auc-{task}|window_auc"] for task in "xyz"]

    first = start()
    update(first, [1, 0, 1, 0])
    state = first.state_dict()
    update(first, [0, 1, 0, 1])
    first.shutdown()
    second = start()
    assert [one.shape for one in second.state_dict().values()] == [one.shape for one in state.values()]
    second.load_state_dict(state)
    update(second, [1, 0, 1, 0])
    assert (aucs(second), second.runs[0].compute(PATIENCE).rows) == ([0.75] * 3, 8)
    own_fleet.daemons[1].kill()
    assert aucs(second) == pytest.approx([0.75, math.nan, 0.75], nan_ok=True)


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
