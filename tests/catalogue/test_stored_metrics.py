"""Every metric across crashes, rewinds and idle spells."""

import contextlib

import numpy as np
import pytest
from judged_run import JudgedRun
from metric_oracle import Oracle
from random_batches import CLASSES, Source, task_with_everything, wide

from e2e.raw_calls import Raw, eventually
from support.daemon import Daemon

TASKS = [task_with_everything(kind) for kind in CLASSES]


@pytest.fixture(params=["64MiB", "32KiB"], ids=["one segment", "many segments"])
def start(request, backend, tmp_path):
    """Kills the last daemon and starts another on its folder. With a GPU, the engines take turns."""
    daemons = []

    def started(*flags):
        if daemons:
            daemons[-1].kill()
        engine = "cpu" if len(daemons) % 2 else backend
        daemon = Daemon("--data-dir", str(tmp_path), "--segment-bytes", request.param, *flags, backend=engine)
        daemons.append(stack.enter_context(daemon))
        raw = stack.enter_context(Raw(daemon.address))
        raw.daemon = daemon
        return raw

    with contextlib.ExitStack() as stack:
        yield started


def feed(run, *sizes, **fields):
    for rows in sizes:
        run.send(run.source.batch(run.tasks, rows), **fields)


def named(*ids):
    return {int(wide(np.array(each))): f"país {each}" for each in ids}


def test_crashes_change_no_value(start):
    with JudgedRun(start(), TASKS, 250, Source(seed=30, soft=True, keys=10), segment_by="country") as run:
        feed(run, 200, names=named(0, 1, 2))
        _, sealed = run.evaluate([run.source.batch(TASKS, rows) for rows in (70, 50)])
        feed(run, 300, 200, 100, 1)
        feed(run, 120, cuts=(50,))
        run.connect(start())
        run.judge("after the first crash")
        run.judge("in the sealed evaluation", run.call("GetEvaluation").snapshot, sealed)
        feed(run, 90)
        run.judge("after more rows")
        feed(run, 260)
        run.connect(start())
        run.judge("after the second crash, with a batch larger than the window")
        run.judge("in the sealed evaluation, later", run.call("GetEvaluation").snapshot, sealed)


def test_open_evaluation_outlasts_a_crash(start):
    with JudgedRun(start(), TASKS, 50, Source(seed=31, ties=True, keys=10), segment_by="country") as run:
        oracle = Oracle(TASKS)
        feed(run, 150, 1, 200, oracle=oracle, evaluation={"name": "valid"}, names=named(3))
        run.raw = start()
        run.judge("in the evaluation", run.finish(oracle), oracle)
        run.connect(run.raw)


def test_rewind_gives_the_values_of_the_checkpoint(start):
    with JudgedRun(start(), TASKS, 250, Source(seed=32, ties=True, keys=10), segment_by="country") as run:
        feed(run, 300, 200, 100, 80, names=named(0, 1))
        run.writer.send({"progress": {"checkpoint_steps": [4], "sync": True}})
        feed(run, 200, 150)
        run.connect(start())
        run.call("RewindRun", attempt=2, run_id=run.info.run_id, checkpoint={"attempt": 1, "step": 4})
        run.oracle.keep(4)
        run.judge("after the rewind")
        feed(run, 90)
        run.judge("after more rows")
        run.connect(start())
        run.judge("after a further crash")


def test_a_crash_inside_a_session_does_not_cut_it(start):
    with JudgedRun(start(), TASKS, 20, Source(seed=34, ties=True, keys=10), segment_by="country") as run:
        for number in range(12):
            if number == 9:
                run.connect(start())
            run.send(run.source.batch(TASKS, 60) | {"session_id": np.zeros(60, np.int64)})
        run.judge("at the end")


def test_idle_run_wakes_with_its_values(start):
    raw = start("--idle-seconds", "0.05")

    def fall_idle():
        before = raw.daemon.log().count("is idle")
        feed(run, 110)
        eventually(lambda: raw.daemon.log().count("is idle") > before)

    with JudgedRun(raw, TASKS, 250, Source(seed=33, keys=10), segment_by="country") as run:
        feed(run, 300, 100, names=named(0))
        for spell in range(2):
            fall_idle()
            run.judge(f"in idle spell {spell}")
        assert run.call("GetCurves", task="logit").buckets
        assert run.call("CompareTasks", task_a="logit", task_b="score").units
