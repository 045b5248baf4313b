"""The kind retrieval with a row for each candidate."""

import itertools

import numpy as np
import pytest
from retrieval_support import (
    EXPECTED,
    RELEVANCE,
    SCORES,
    SELECTIONS,
    close_to,
    evaluated,
    flattened,
    task_of,
)
from trainer_support import P, Y

import recmeter
from support.waiting import PATIENCE


def send_flat(run, rows, order=slice(None)):
    run.update(rows[0][order], rows[1][order], inputs={"session_id": rows[2][order]})


def test_flat_rows_give_the_same_however_they_are_cut_and_dealt(open_retrieval):
    rows = flattened(SCORES, RELEVANCE)
    ranks = [open_retrieval(rank=rank, world_size=2) for rank in range(2)]
    for rank, run in enumerate(ranks):
        own = [column[rows[2] % 2 == rank] for column in rows]
        for scores, relevance, ids in zip(*(np.array_split(column, 50) for column in own), strict=True):
            run.update(scores, relevance, inputs={"session_id": ids})
    task = task_of(ranks[0])
    assert task.window == close_to(EXPECTED) and task.lifetime == close_to(EXPECTED)
    with ranks[0].evaluation("valid", timeout=PATIENCE) as evaluation:
        ranks[1].close()
        for part in np.array_split(np.random.default_rng(0).permutation(len(rows[0])), 5):
            evaluation.update(rows[0][part], rows[1][part], inputs={"session_id": [f"q{i}" for i in rows[2][part]]})
    assert evaluation.result.tasks["default"].window == close_to(EXPECTED)


@pytest.mark.parametrize("copies", [1, 400])
def test_flat_rows_may_be_shuffled_within_an_update_of_any_size(open_retrieval, copies):
    rows = flattened(*(np.tile(each, (copies, 1)) for each in (SCORES, RELEVANCE)))
    assert (len(rows[0]) > 262_144) == (copies > 1)
    order = np.random.default_rng(0).permutation(len(rows[0]))
    expected = close_to(EXPECTED | {name: copies * EXPECTED[name] for name in ("queries", "empty_queries")})
    run = open_retrieval(window=len(order))
    send_flat(run, rows, order)
    assert task_of(run).window == expected
    shuffled = {"inputs": {"session_id": rows[2][order]}, "kind": "retrieval", "metrics": SELECTIONS}
    assert dict(recmeter.evaluate(rows[0][order], rows[1][order], buffer_bytes=1 << 20, **shuffled)) == expected


@pytest.mark.parametrize("world_size", [1, 2])
def test_queries_that_training_cannot_join_have_no_values(open_retrieval, world_size, logged):
    rows = flattened(SCORES, RELEVANCE)
    count = len(rows[0])
    ranks = [open_retrieval(rank=rank, world_size=world_size, window=count) for rank in range(world_size)]
    for half in range(2):
        send_flat(ranks[half % world_size], rows, slice(half, None, 2))
    task = task_of(ranks[0])
    for name in ("window.mrr", "lifetime.mrr", "window.queries"):
        assert "spread over batches or ranks" in task.undefined[name]
    assert logged("spread over batches or ranks") >= 1


def test_scattered_queries_stay_noticed_after_a_rewind(open_retrieval, start_daemon, tmp_path):
    server = start_daemon("--data-dir", tmp_path, "--segment-bytes", "65536").address
    rows = flattened(*(np.tile(each, (50, 1)) for each in (SCORES, RELEVANCE)))
    even = np.arange(0, len(rows[0]) - 1, 2)
    with open_retrieval(server=server, window=1000) as run:
        for batch in (*np.array_split(even, 40), even[:1000] + 1):
            send_flat(run, rows, batch)
            task_of(run)
        token = run.state_dict()
        send_flat(run, rows, even[1000:] + 1)
    run = open_retrieval(server=server, window=1000)
    run.load_state_dict(token)
    assert all(
        "spread over batches or ranks" in task_of(run).undefined[name] for name in ("window.mrr", "lifetime.mrr")
    )


def test_other_negatives_and_the_odd_cut_or_merged_query_are_no_fault(open_retrieval):
    run, random, order = open_retrieval(metrics=["mrr"]), np.random.default_rng(0), np.arange(20)
    for _ in range(30):
        order = np.concatenate([order[-1:], random.permutation(order[:-1])])  # It begins with the last one's end.
        ids = np.repeat(order, random.integers(2, 9, len(order)))
        relevance = np.diff(ids, append=-1) != 0
        send_flat(run, (relevance + 0.5, relevance, ids), slice(-random.integers(2) or None))
    assert task_of(run).undefined == {}


def test_queries_may_come_back_each_epoch(open_retrieval):
    scores, relevance, ids = flattened(SCORES, RELEVANCE)
    run = open_retrieval(window=len(ids))
    for epoch, own in enumerate((-scores, np.where(np.arange(len(ids)) == 0, np.nan, scores), scores)):
        send_flat(run, (own, relevance, ids), np.lexsort((np.random.default_rng(epoch).random(len(ids)), ids)))
    task = task_of(run)
    assert (task.window, task.lifetime["queries"]) == (close_to(EXPECTED), 3 * len(SCORES))


@pytest.mark.parametrize("ids", ["consecutive", "per_batch"])
def test_ids_may_be_reused_for_new_queries_if_the_metrics_say_so(open_retrieval, ids):
    run = open_retrieval(metrics=[f"default:session_ids={ids}"])
    with run.evaluation("valid", timeout=PATIENCE) as evaluation:
        for half, target in itertools.product((slice(30), slice(30, None)), (run, evaluation)):
            send_flat(target, flattened(SCORES[half], RELEVANCE[half]))
    assert task_of(run).lifetime["ndcg@10"] == close_to(EXPECTED["ndcg@10"])
    assert evaluation.result.tasks["default"].window["ndcg@10"] == close_to(EXPECTED["ndcg@10"])


def test_flat_rows_may_be_shaped_as_tasks_by_rows(open_retrieval, convert):
    scores, relevance, ids = map(convert, flattened(SCORES, RELEVANCE))
    task = evaluated(open_retrieval(), scores[None], relevance[None], inputs={"session_id": ids})
    assert task.window == close_to(EXPECTED)


@pytest.mark.parametrize("on_invalid", ["void", "reject"])
@pytest.mark.parametrize("padding", [-100, np.nan])
def test_padding_is_masked_whatever_its_score(open_retrieval, padding, on_invalid, logged):
    absent, ids = np.isnan(RELEVANCE), np.indices(SCORES.shape)[0].ravel()
    rows = np.where(absent, np.nan, SCORES).ravel(), np.where(absent, padding, RELEVANCE).ravel()
    task = evaluated(open_retrieval(on_invalid=on_invalid), *rows, inputs={"session_id": ids})
    assert (task.window, sum(task.invalid_rows.values()), logged("diverged")) == (close_to(EXPECTED), 0, 0)


def test_update_that_is_cut_is_refused_if_that_would_cut_its_queries():
    options = {"kind": "retrieval", "metrics": ["mrr:session_ids=per_batch"], "buffer_bytes": 1 << 16}
    scores, relevance = (np.tile(each, (20, 1)) for each in (SCORES, RELEVANCE))
    assert recmeter.evaluate(scores, relevance, **options)["mrr"] == close_to(EXPECTED["mrr"])
    *flat, ids = flattened(scores, relevance)
    with pytest.raises(recmeter.RecmeterError, match="would cut its queries apart"):
        recmeter.evaluate(*flat, inputs={"session_id": ids}, **options)


def test_evaluation_of_consecutive_ids_that_is_cut_needs_each_query_together():
    options = {"kind": "retrieval", "metrics": ["mrr:session_ids=consecutive"], "buffer_bytes": 1 << 16}
    rows = flattened(*(np.tile(each, (20, 1)) for each in (SCORES, RELEVANCE)))

    def mrr(order):
        return recmeter.evaluate(rows[0][order], rows[1][order], inputs={"session_id": rows[2][order]}, **options)[
            "mrr"
        ]

    assert mrr(slice(None)) == close_to(EXPECTED["mrr"])
    with pytest.raises(recmeter.RecmeterError, match="sort it by session"):
        mrr(np.random.default_rng(0).permutation(len(rows[0])))


@pytest.mark.parametrize("ids", ["global", "per_batch"])
def test_session_too_long_to_keep_counts_unless_it_goes_on(open_retrieval, ids):
    run, scores = open_retrieval(metrics=[f"mrr:session=query:session_ids={ids}"], window=1 << 20), np.arange(300_000)
    run.update(scores, scores == 299_998, inputs={"query": 0 * scores})
    assert task_of(run).window["mrr"] == 0.5
    run.update([1], [1], inputs={"query": [0]})
    task = task_of(run)
    assert task.window["mrr"] == 0.75 if ids == "per_batch" else "ran on" in task.undefined["window.mrr"]


def test_flat_rows_without_their_kind_are_told_so():
    with pytest.raises(ValueError, match='need kind="retrieval"'):
        recmeter.evaluate(P, Y, metrics=["mrr"], inputs={"session_id": [0] * 4})
