"""What `compare` and `list` say of evaluations that settle nothing."""

import contextlib

import pytest

import recmeter
from support.waiting import PATIENCE, wait_for


def evaluate(run, ids=range(4), interrupted=False):
    with contextlib.suppress(KeyboardInterrupt), run.evaluation("valid", timeout=PATIENCE) as evaluation:
        evaluation.update([0.875, 0.625, 0.375, 0.125], [1, 0, 1, 0], example_ids=ids)
        if interrupted:
            raise KeyboardInterrupt


@pytest.fixture
def open_run(daemon):
    return lambda name: recmeter.Run(name, server=daemon.address, window=10, close_timeout=PATIENCE)


def test_compare_fails_if_no_id_is_shared(cli, open_run):
    for name, ids in (("a", range(4)), ("b", range(4, 8))):
        with open_run(name) as run:
            evaluate(run, ids)
    assert "share no example id" in cli.run("compare", "a", "b", "--evaluation", "valid", code=1).stderr


def test_evaluation_before_an_unfinished_one_is_incomplete(cli, open_run):
    with open_run("a") as a, open_run("b") as b:
        evaluate(a)
        evaluate(b)
        evaluate(b, interrupted=True)
    wait_for(lambda: "unfinished" in cli.run("get", "b", "--evaluation", "valid").stdout)
    compared = cli.run("compare", "a", "b", "--evaluation", "valid").stdout
    assert "\nincomplete: in B: a later evaluation" in compared
    assert "left out" not in compared
    rows = cli.run("list", "--sort", "valid.auc").stdout.splitlines()[1:3]
    assert [row.count("*") for row in rows] == [0, 2]
