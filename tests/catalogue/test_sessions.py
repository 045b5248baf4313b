"""What NDCG means, and sessions that reach across batches and ranks."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from judged_run import JudgedRun, columns, scope_of
from metric_oracle import CAME_BACK, Oracle, Task, cut, size
from random_batches import Source

DEFAULT = {"on_invalid": "ON_INVALID_UNSPECIFIED"}
METRICS = ["gauc", "gauc_num_samples", "ndcg", "recall_session_level:k=2", "precision_session_level:k=2"]
GRADED = {"p": [0.1, 0.2, 0.9, 0.3, 0.8], "y": [3, 0, 1, 2, 0]}
SESSION = columns(p=[0.9, 0.8, 0.7, 0.6], y=[0, 1, 0, 1], session_id=[5] * 4)


def task_with_ids(ids):
    return Task("t", metrics=[f"{each}:session_ids={ids}" for each in METRICS])


def sorted_rows(seed, rows, session_rows=9):
    batch = Source(seed=seed, ties=True).batch([Task("t")], rows)
    return batch | {"session_id": np.arange(rows) // session_rows + seed * 10**6}


def expect_uncut(run, snapshot, *batches):
    """The values are those of `batches`, each taken alone."""
    oracle = Oracle([task_with_ids("per_batch")], 10**9)
    for batch in batches:
        oracle.add(batch)
    run.judge("against the uncut rows", snapshot, oracle)


@pytest.fixture
def ranks(raw):
    """Opens a run with two ranks."""
    opened = []

    def open_ranks(task):
        first = JudgedRun(raw, [task], 10_000)
        first.writer.close()
        opened.extend([first, copy.copy(first)])
        for rank, run in enumerate(opened):
            run.connect(raw, rank, 2)
        return opened

    yield open_ranks
    opened[1].writer.close()
    opened[0].__exit__()


def evaluate_in_turns(runs, shares):
    for turn in zip(*shares, strict=True):
        for run, batch in zip(runs, turn, strict=True):
            run.send(batch, evaluation={"name": "valid"})

    def finish(rank):
        rows = sum(map(size, shares[rank]))
        return runs[rank].call("FinishEvaluation", evaluation={"name": "valid"}, rank=rank, submitted_rows=rows)

    with ThreadPoolExecutor() as pool:
        return next(pool.map(finish, (0, 1))).snapshot


@pytest.mark.parametrize("kind", ["probability", "score", "regression"])
@pytest.mark.parametrize(
    ("metric", "rows", "expected"),
    [
        ("ndcg", {"p": [0.9, 0.5, 0.1], "y": [1, 1, 0]}, 1),
        ("ndcg", {"p": [0.9, 0.5, 0.1], "y": [1, 1, 0], "w": [7, 3, 1]}, 1),
        ("ndcg", GRADED, 0.6637236),
        ("ndcg", {"p": [0.9, 0.5, 0.1], "y": [-1, 0, 0.6]}, 0.5),
        ("ndcg:exponential_gain=true", {"p": [0.9, 0.5, 0.1], "y": [-3e38, 5000, 3e38]}, 0.5),
        ("ndcg:exponential_gain=true", {"p": [0.9, 0.5, 0.1], "y": [0, 0, 1e-30]}, 0.5),
        ("ndcg:exponential_gain=true:scale_by_weights=true", {"p": [0.9, 0.1], "y": [3e38, 0], "w": [3e38, 1]}, 1),
    ],
)
def test_ndcg_of_one_session(raw, kind, metric, rows, expected):
    batch = columns(**rows, session_id=[0] * len(rows["p"]))
    with JudgedRun(raw, [Task("t", kind, [metric])], on_invalid="ON_INVALID_REJECT") as run:
        # Between two others of the same value, so that an engine ranks it as well as the host.
        run.send(
            columns(**{role: values * 3 for role, values in rows.items()}, session_id=np.repeat([1, 2, 3], size(batch)))
        )
        for snapshot in (run.read(), run.evaluate([batch])[0]):
            assert scope_of(snapshot) == {"ndcg": pytest.approx(expected, abs=5e-8)}
            assert snapshot.tasks[0].invalid_rows.label == 0


def test_graded_labels_void_auc_but_not_ndcg(raw):
    with JudgedRun(raw, [Task("t", metrics=["auc", "ndcg"])], **DEFAULT) as run:
        run.send(columns(**GRADED, session_id=[0] * 5))
        values = scope_of(run.read())
        assert values["ndcg"] == pytest.approx(0.6637236)
        assert "40% of the rows have a label outside" in values["auc"]


def test_cut_session(raw):
    with JudgedRun(raw, [Task("t", metrics=["ndcg"])], **DEFAULT) as run:
        halves = [cut(SESSION, 0, 2), cut(SESSION, 2)]
        for half in halves:
            run.send(half)
        for snapshot in (run.read(), run.evaluate(halves)[0]):
            for scope in ("window", "lifetime"):
                assert scope_of(snapshot, scope) == {"ndcg": pytest.approx(0.6509209)}


def test_padding_between_the_parts_of_a_session(raw):
    padding = columns(p=[0.0] * 2, y=[-100] * 2, session_id=[0] * 2)
    halves = [
        {name: np.append(half[name], padding[name]) for name in half} for half in (cut(SESSION, 0, 2), cut(SESSION, 2))
    ]
    with JudgedRun(raw, [Task("t", metrics=["ndcg"])], **DEFAULT) as run:
        assert scope_of(run.evaluate([halves[0], padding, halves[1]])[0]) == {"ndcg": pytest.approx(0.6509209)}


@pytest.mark.parametrize("ids", ["consecutive", "global"])
def test_ranks_cut_their_sessions_in_turns(ranks, ids):
    runs = ranks(task_with_ids(ids))
    wholes = [sorted_rows(seed, 200) for seed in (1, 2)]
    shares = [[cut(whole, start, start + 4) for start in range(0, 200, 4)] for whole in wholes]
    for turn in zip(*shares, strict=True):
        for run, batch in zip(runs, turn, strict=True):
            run.send(batch)
    expect_uncut(runs[0], runs[0].read(), *wholes)
    expect_uncut(runs[0], evaluate_in_turns(runs, shares), *wholes)


@pytest.mark.parametrize("ids", ["consecutive", "global", "per_batch"])
def test_evaluation_whose_ids_come_back(ranks, ids):
    runs = ranks(task_with_ids(ids))
    whole = sorted_rows(3, 400)
    order = np.random.default_rng(3).permutation(400)
    batches = [{name: values[rows] for name, values in whole.items()} for rows in np.split(order, 4)]
    snapshot = evaluate_in_turns(runs, [batches[:2], batches[2:]])
    if ids == "consecutive":
        assert set(scope_of(snapshot).values()) == {CAME_BACK}
    else:
        expect_uncut(runs[0], snapshot, *([whole] if ids == "global" else batches))


def test_one_id_on_two_ranks_comes_back(ranks):
    snapshot = evaluate_in_turns(ranks(Task("t", metrics=["ndcg"])), [[cut(SESSION, 0, 2)], [cut(SESSION, 2)]])
    assert scope_of(snapshot) == {"ndcg": CAME_BACK}


def test_batch_larger_than_a_replay(raw):
    whole = sorted_rows(4, 270_000, session_rows=1000)
    with JudgedRun(raw, [task_with_ids("consecutive")], 10**6) as run:
        assert run.info.max_batch_rows == 0
        run.send(whole)
        expect_uncut(run, run.read(), whole)
        refusal = run.submit(run.message(whole | {"session_id": np.arange(270_000) % 7}))
        assert "sort it by session" in refusal.message


def test_update_that_its_sender_has_cut(raw):
    with JudgedRun(raw, [Task("t", metrics=["ndcg"])]) as run:
        run.send(cut(SESSION, 0, 2), step_updates=0)
        run.send(cut(SESSION, 2))
        assert scope_of(run.read()) == {"ndcg": pytest.approx(0.6509209)}
        refusal = run.submit(run.message(SESSION | {"session_id": np.array([1, 2, 1, 2])}, step_updates=0))
        assert "sort it by session" in refusal.message


def test_piece_of_an_update_is_refused_if_a_metric_is_defined_per_batch(raw):
    with JudgedRun(raw, [Task("t", metrics=["xauc"])]) as run:
        for target in ({}, {"evaluation": {"name": "valid"}}):
            assert "defined per batch" in run.submit(run.message(SESSION, step_updates=0, **target)).message


def test_refused_piece_counts_in_its_evaluation(raw):
    with JudgedRun(raw, [Task("t", metrics=["xauc"])]) as run:
        assert run.submit(run.message(SESSION, step_updates=0, evaluation={"name": "valid"}))
        snapshot, _ = run.evaluate([SESSION])
        assert (snapshot.refused_rows, snapshot.incomplete) == (size(SESSION), True)


def test_padding_in_an_update_that_is_cut(raw):
    rows = {"p": [0.9, 0.1, 0] * 2, "session_id": [1, 1, 0, 2, 2, 0]}
    padded = columns(**rows, y=[1, 0, -100, 1, 0, 1], w=[1, 1, 1, 1, 1, 0])
    with JudgedRun(raw, [Task("t", metrics=["ndcg"]), Task("u", metrics=["ndcg"])]) as run:
        run.send(padded | columns("u", **rows, y=[1, 0, np.nan] * 2), step_updates=0)
        assert [task.window[0].value for task in run.read().tasks] == [1, 1]
        refusal = run.submit(run.message(padded | columns("u", **rows, y=[1, 0, 0] * 2), step_updates=0))
        assert "session 0 lie apart" in refusal.message


@pytest.mark.parametrize("missing", [-100, np.nan])
def test_multiclass_padding_in_an_update_that_is_cut(raw, missing):
    padded = columns(p=[0.9, 0.1, 0] * 2, y=[1, 0, missing] * 2, session_id=[1, 1, 0, 2, 2, 0])
    with JudgedRun(raw, [Task("t", metrics=["ndcg"]), Task("u", "multiclass", classes=2)]) as run:
        run.send(padded | columns("u", p=[[0.9, 0.1]] * 6, y=[1, 0, missing] * 2), step_updates=0)


def test_long_session_in_many_batches(raw):
    whole = sorted_rows(6, 6000, session_rows=10**6)
    with JudgedRun(raw, [task_with_ids("consecutive")], 10**6) as run:
        for end in range(250, 6001, 250):
            run.send(cut(whole, end - 250, end))
            if end % 3000 == 0:
                assert scope_of(run.read("gauc_num_samples"))["gauc_num_samples"] == 1
                expect_uncut(run, run.read(), cut(whole, 0, end))


def test_one_id_that_never_ends(raw):
    batch = sorted_rows(5, 100_000, session_rows=10**6)
    with JudgedRun(raw, [Task("t", metrics=["gauc"])], 100_000) as run:
        for _ in range(4):
            run.send(batch)
        assert "session_ids=per_batch" in scope_of(run.read())["gauc"]
        run.send(SESSION)
        assert scope_of(run.read()) == {"gauc": 0.25}
