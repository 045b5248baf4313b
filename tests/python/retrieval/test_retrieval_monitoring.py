"""The kinds retrieval and rank in the history, explain, TensorBoard and Prometheus."""

import math

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import recmeter
from support.daemon import Daemon
from support.scrape import METRICS_LISTEN, scrape_when
from support.waiting import PATIENCE

STEPS = (1, 2, 3)
NDCG = [1 / math.log2(1 + step) for step in STEPS]


@pytest.fixture
def daemon():
    with Daemon(*METRICS_LISTEN, backend="cpu") as started:
        yield started


@pytest.fixture(params=["retrieval", "rank"])
def run(request, open_run):
    """Each step has two queries, whose true item has the step's number as its rank. The window is one step."""
    run = open_run(kind=request.param, window=2)

    def queries(rank):
        return (
            ([[3, 2, 1]] * 2, [[rank == one for one in STEPS]] * 2) if request.param == "retrieval" else ([rank] * 2,)
        )

    for step in STEPS:
        run.update(*queries(step), step=step)
    with run.evaluation("valid", timeout=PATIENCE) as evaluation:
        evaluation.update(*queries(2))
    assert run.compute(PATIENCE).rows == 6
    return run


def test_history_and_explain(run, client):
    tasks = [point.snapshot.tasks["default"] for point in client.history(run.name)]
    assert [task.window["ndcg@10"] for task in tasks] == pytest.approx(NDCG)
    assert [task.lifetime["mrr@10"] for task in tasks] == pytest.approx([1, 3 / 4, 11 / 18])
    assert [task.interval for task in tasks] == [{"rows": 2, "invalid_rows": 0}] * 3
    with pytest.raises(recmeter.RecmeterError, match="an interval has invalid_rows, rows"):
        client.history(run.name, metrics=["interval.ndcg@10"])
    assert "cannot be explained: it has the kind r" in client.explain(run.name).tasks["default"].summary


def test_tensorboard(run, client, tmp_path):
    client.write_tensorboard(run.name, tmp_path)
    (folder,) = tmp_path.iterdir()

    def curve(folder, tag):
        return {event.step: event.value for event in EventAccumulator(str(folder)).Reload().Scalars(tag)}

    assert curve(folder, "default/window/ndcg@10") == pytest.approx(dict(zip(STEPS, NDCG, strict=True)))
    assert curve(folder / "valid", "default/valid/ndcg@10") == pytest.approx({3: NDCG[1]})


def test_prometheus(run, daemon):
    scrape = scrape_when(daemon, "recmeter_run_value", 6, scope="lifetime", metric="queries")
    values = scrape.by("scope", "recmeter_run_value", run=run.name, metric="ndcg@10")
    assert values == pytest.approx({"window": NDCG[2], "lifetime": sum(NDCG) / 3})
    assert scrape.value("recmeter_evaluation_value", metric="ndcg@10") == pytest.approx(NDCG[1])
