"""A spread run that resumes, is interrupted or loses a daemon."""

import json
import math
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from spread_support import TASKS, assert_values, joined, verdicts
from trainer_support import freeze, random_rows

import recmeter
from recmeter._writer import Writer
from support.waiting import PATIENCE, wait_for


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


def test_other_options_for_one_task_rewind_and_continue_no_part(fleet, run_name):
    with fleet.open(run_name) as run:
        run.update(*random_rows(0, 5, 30))
        token = run.state_dict()
        run.update(*random_rows(1, 5, 30))
    changed = [*TASKS[:-1], recmeter.Task(TASKS[-1], metrics=["auc"])]
    with fleet.open(run_name, changed) as run, pytest.raises(recmeter.RecmeterError, match=r'"a"\]\.metrics'):
        run.load_state_dict(token)
    assert [part.rows for part in fleet.client.snapshot(run_name).parts] == [60] * 3
    run = fleet.open(run_name, changed, resume=True)
    run.update(*random_rows(2, 5, 7))
    assert [part.rows for part in run.compute(PATIENCE).parts] == [7] * 3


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
    then(lambda: signal.default_int_handler(signal.SIGINT, None))  # A background job ignores the signal itself.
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
