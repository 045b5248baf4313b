"""The kinds retrieval and rank. Both sides of each comparison sum in float64, unless a test says otherwise."""

import itertools
import math
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import torch
from retrieval_support import (
    EXPECTED,
    RELEVANCE,
    SCORES,
    SELECTIONS,
    by_pytrec_eval,
    close_to,
    evaluated,
    flattened,
    over_all_orders,
    random_queries,
    task_of,
)
from torchmetrics import retrieval
from trainer_support import P, Y, trainer_environment

import recmeter
from recmeter import Task
from recmeter.torchmetrics import Selection
from support.daemon import ROOT, TRANSPORTS
from support.waiting import PATIENCE


def test_every_scope_equals_pytrec_eval_whatever_the_batches_widths(open_retrieval, convert):
    # Few relevant candidates are placed by comparing, and many by sorting.
    batches = [random_queries(1, 40, 7), random_queries(2, 9, 300, share=0.5), random_queries(3, 30, 90, share=0.02)]
    scores, relevance = ([row for batch in batches for row in batch[side]] for side in (0, 1))
    run = open_retrieval(window=35)
    with run.evaluation("valid", timeout=PATIENCE) as evaluation:
        for batch in batches:
            run.update(*map(convert, batch))
            evaluation.update(*map(convert, batch))
    task = task_of(run)
    assert task.window == close_to(by_pytrec_eval(scores[-35:], relevance[-35:]))
    assert task.lifetime == close_to(by_pytrec_eval(scores, relevance))
    assert evaluation.result.tasks["default"].window == close_to(task.lifetime)
    assert (evaluation.result.rows, task.lifetime["empty_queries"] > 0) == (79, True)
    run.reset()
    assert task_of(run).undefined["lifetime.mrr"] == "no weight"


@pytest.mark.parametrize("empty", ["skip", "zero"])
def test_one_call_and_the_metric_object_equal_torchmetrics(empty):
    scores, relevance, ids = map(torch.tensor, flattened(SCORES, RELEVANCE))
    action = {"empty_target_action": "neg" if empty == "zero" else "skip"}
    peers = {
        "hit_rate@3": retrieval.RetrievalHitRate(top_k=3, **action),
        "mrr": retrieval.RetrievalMRR(**action),
        "map": retrieval.RetrievalMAP(**action),
        "precision@3": retrieval.RetrievalPrecision(top_k=3, **action),
        "recall@3": retrieval.RetrievalRecall(top_k=3, **action),
        "ndcg@3": retrieval.RetrievalNormalizedDCG(top_k=3, **action),
    }
    values = recmeter.evaluate(SCORES, RELEVANCE, kind="retrieval", metrics=[f"{name}:empty={empty}" for name in peers])
    for name, peer in peers.items():
        expected = peer(scores + 1, relevance if name == "ndcg@3" else relevance > 0, ids)
        assert values[name] == pytest.approx(float(expected), abs=1e-6)  # It sums in float32.

    matrices, flat = (Selection(f"ndcg:k=3:empty={empty}", kind="retrieval") for _ in range(2))
    matrices.update(torch.tensor(SCORES[:20]), torch.tensor(RELEVANCE[:20]))
    wider = (np.pad(each[20:], ((0, 0), (0, 9)), constant_values=np.nan) for each in (SCORES, RELEVANCE))
    matrices.update(*map(torch.tensor, wider))
    flat.update(scores, relevance, inputs={"session_id": ids})
    assert matrices.compute() == flat.compute() == torch.tensor(values["ndcg@3"])


def test_ties_share_their_places(open_retrieval, convert):
    random = np.random.default_rng(4)
    scores = random.choice([-math.inf, -0.0, 0.0, 1, math.inf], (25, 6))
    scores[0] = 7
    grades = random.integers(-1, 3, scores.shape).clip(0).astype(float)
    grades[:, 0] = 1
    selections = [*SELECTIONS, "mrr@2"]
    expected = {
        selection: np.mean([over_all_orders(*query, selection) for query in zip(scores, grades, strict=True)])
        for selection in selections
    } | {"queries": 25, "empty_queries": 0}
    run = open_retrieval(metrics=selections)
    padded = [
        np.pad(each, ((0, 0), (0, 2)), constant_values=pad) for each, pad in ((scores, -math.inf), (grades, -100))
    ]
    assert evaluated(run, *map(convert, padded)).window == close_to(expected)
    *flat, ids = map(convert, flattened(scores, grades))
    assert evaluated(run, *flat, inputs={"session_id": ids}).window == close_to(expected)


@pytest.mark.parametrize("relevant", [1, 2, 40, 3000])
def test_constant_model_over_a_catalogue_gets_what_chance_gives(open_retrieval, convert, relevant):
    size = 200_000
    places = np.arange(1, size + 1)
    none_before = np.cumprod(np.r_[1, np.maximum(1 - relevant / (size - places[:-1] + 1), 0)])
    discounts = 1 / np.log2(places + 1)
    expected = {
        "mrr": (none_before * relevant / (size - places + 1) / places).sum(),
        "map": np.mean((1 + (places - 1) * (relevant - 1) / (size - 1)) / places),
        "ndcg": relevant * discounts.mean() / discounts[:relevant].sum(),
        "hit_rate@10": 1 - none_before[10],
        "recall@10": 10 / size,
    }
    values = evaluated(open_retrieval(), convert(np.zeros((1, size))), convert([places <= relevant])).window
    assert {name: values[name] for name in expected} == pytest.approx(expected, rel=1e-9)


def test_each_way_to_mask_padding(open_retrieval, device):
    run, absent = open_retrieval(), np.isnan(RELEVANCE)
    junk, ones = np.where(absent, np.nan, SCORES), np.where(absent, 1, RELEVANCE).astype(np.uint8)
    for arguments in (
        (junk, np.where(absent, -100, RELEVANCE).astype(np.int8)),
        (np.ma.array(junk, mask=absent), ones),
        (junk.tolist(), np.ma.array(ones, mask=absent)),
        (torch.tensor(junk, device=device, requires_grad=True).bfloat16(), ones, ~absent),
    ):
        task = evaluated(run, *arguments)
        assert (task.window, sum(task.invalid_rows.values())) == (close_to(EXPECTED), 0)
    for nothing in (np.full((3, 4), np.nan), np.empty((0, 4)), np.empty((3, 0))):
        task = evaluated(run, nothing, nothing)
        assert (task.window["queries"], task.undefined["window.mrr"]) == (0, "no weight")


@pytest.mark.parametrize("negative", [-1, -999])
def test_negative_relevance_is_invalid_unless_it_is_masked(open_retrieval, convert, negative):
    run, absent = open_retrieval(), np.isnan(RELEVANCE)
    padded = np.where(absent, negative, RELEVANCE)
    ids = np.indices(SCORES.shape)[0].ravel()
    whole = evaluated(run, convert(SCORES), convert(padded))
    flat = evaluated(run, convert(SCORES.ravel()), convert(padded.ravel()), inputs={"session_id": convert(ids)})
    assert (whole.invalid_rows["label"], flat.invalid_rows["label"]) == (absent.any(1).sum(), absent.sum())
    for task in (whole, flat):
        assert "negative relevance; give padding the relevance -100" in task.undefined["window.mrr"]
    assert evaluated(run, convert(SCORES), convert(padded), convert(~absent)).window == close_to(EXPECTED)
    with pytest.raises(recmeter.RecmeterError, match=f"label {negative}; a relevance is finite and not negative"):
        recmeter.evaluate(convert(SCORES), convert(padded), kind="retrieval", on_invalid="reject")


def test_scores_are_placed_on_their_own_device_whatever_the_default_is(device):
    scores, relevance = (torch.tensor(each, device=device) for each in (SCORES, RELEVANCE))
    with torch.device("meta"):
        assert recmeter.evaluate(scores, relevance, kind="retrieval")["ndcg@10"] == close_to(EXPECTED["ndcg@10"])


def test_weights_gains_and_invalid_queries(open_retrieval, convert):
    run = open_retrieval(metrics=["mrr", "ndcg:exponential_gain=true"])
    scores, relevance = convert([[2.0, 1.0], [1.0, 2.0]]), convert([[1, 3], [1, 0]])
    second = 1 / math.log2(3)
    expected = {"mrr": (3 + 0.5) / 4, "ndcg": (3 * (1 + 7 * second) / (7 + second) + second) / 4}
    for weights in ([3, 1], [[3, 2], [1, 1]]):
        values = evaluated(run, scores, relevance, convert(weights)).window
        assert values == close_to(expected | {"queries": 2, "empty_queries": 0})
    assert evaluated(run, convert([[1 - 1e-9, 1 - 2e-9]]), convert([[True, False]])).window["mrr"] == 1
    assert evaluated(run, scores, 0 * relevance).undefined["window.mrr"] == "no query has a relevant item"
    task = evaluated(
        run, convert([[1, math.nan]] + [[1, 2]] * 2), convert([[0, 0], [math.inf, 0], [1, 0]]), [[1, 1]] * 2 + [[1, -1]]
    )
    assert task.invalid_rows == {"prediction": 1, "label": 1, "weight": 1}
    diverged = evaluated(run, convert(np.full((200, 3), np.nan)), convert(np.ones((200, 3))))
    assert "NaN" in diverged.undefined["window.mrr"]


def test_large_window_has_exactly_its_queries(open_retrieval):
    size = 140_003
    random = np.random.default_rng(6)
    ranks, weights = random.integers(1, 50, 160_000), random.integers(1, 4, 160_000)
    ranks[::7] = 2**24 + 2  # Float32 cannot count those before it.
    run = open_retrieval(kind="rank", metrics=["mrr"], window=size)
    for begin, end in itertools.pairwise((0, 150_000, 150_001, 150_002, 160_000)):
        run.update(ranks[begin:end], weights=weights[begin:end])
        mrr = np.average(1 / ranks[end - size : end], weights=weights[end - size : end])
        assert task_of(run).window == close_to({"mrr": mrr, "queries": size, "empty_queries": 0})


def test_ranks_give_what_their_scores_give(open_retrieval, convert):
    relevance = np.eye(25)[np.random.default_rng(5).integers(25, size=len(SCORES))]
    ranks = (SCORES[relevance > 0][:, None] <= SCORES).sum(1)
    run = open_retrieval(kind="rank", window=10)
    run.update(convert(ranks))
    task = task_of(run)
    assert task.lifetime == close_to(by_pytrec_eval(SCORES, relevance))
    assert task.window == close_to(by_pytrec_eval(SCORES[-10:], relevance[-10:]))
    values = evaluated(run, convert([2, math.inf, 1, 0, 2**40]), convert([1, 1, 0, math.nan, 1])).window
    assert (values["mrr"], values["queries"], values["empty_queries"]) == ((0.5 + 2**-40) / 3, 4, 1)
    for wrong in (0, -1, 1.5, math.nan):
        assert "the best rank is 1" in evaluated(run, convert([wrong] + [5] * 999)).undefined["window.mrr"]


def test_defaults_and_names():
    counts = ["queries", "empty_queries"]
    assert [*recmeter.evaluate([1, 20], kind="rank")] == ["hit_rate@10", "mrr@10", "ndcg@10", *counts]
    names = [f"{name}@10" for name in ("hit_rate", "mrr", "map", "precision", "recall", "ndcg")]
    assert [*recmeter.evaluate(SCORES, RELEVANCE, kind="retrieval")] == names + counts
    assert Selection("mrr", kind="rank")(torch.tensor([1, 2])) == 0.75
    # The session metric of the other kinds takes the same spelling.
    values = recmeter.evaluate(P, Y, metrics=["ndcg@1", "ndcg@2"], inputs={"session_id": [0] * 4})
    assert dict(values) == close_to({"ndcg@1": 1, "ndcg@2": 1 / (1 + 1 / math.log2(3))})


@pytest.mark.parametrize(
    ("kind", "metrics", "arguments", "error"),
    [
        ("retrieval", None, (P, Y), r"must be \[queries, candidates\], or \[rows\] with .*'session_id'"),
        ("retrieval", None, (SCORES, RELEVANCE.T), r"labels has shape \[25, 60\], but predictions has \[60, 25\]"),
        ("retrieval", None, (SCORES,), "needs each candidate's relevance"),
        ("retrieval", None, np.ones((2, 1, 70_000)), "70000 relevant candidates"),
        ("retrieval", ["auc"], (SCORES, RELEVANCE), "needs the kind probability"),
        ("retrieval", ["mrr", "map:session=user"], (SCORES, RELEVANCE), "needs the same session"),
        ("retrieval", ["mrr", "map:session_ids=consecutive"], (SCORES, RELEVANCE), "needs the same session"),
        ("rank", ["recall@0"], ([1],), "whole number from 1"),
        ("rank", ["recall"], ([1],), "needs the argument k, as in recall@10"),
        ("probability", None, (SCORES, RELEVANCE), 'kind="retrieval"'),
        ("probability", ["recall@10"], (P, Y), "at k needs the kind retrieval or rank"),
    ],
)
def test_mistakes_name_their_cause(open_retrieval, kind, metrics, arguments, error):
    with pytest.raises((TypeError, ValueError, recmeter.RecmeterError), match=error):
        evaluated(open_retrieval(kind=kind, metrics=metrics), *arguments)


def test_large_matrix_is_reduced_in_little_memory(open_retrieval):
    scores, relevance = np.arange(1_000_000, dtype=np.float32), np.arange(1_000_000) == 999_996
    run = open_retrieval(buffer_bytes=1 << 16)
    tracemalloc.start()
    try:
        run.update(*(np.broadcast_to(row, (32, len(row))) for row in (scores, relevance)))
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (task_of(run).window["mrr"], peak_bytes < 8 * scores.nbytes) == (0.25, True)


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_mixed_run_survives_a_restart_and_a_rewind(start_daemon, tmp_path, run_name, device, transport):
    """The engine's own accumulators, inputs and sessions lie on both sides of those that the host keeps."""
    flags = ("--data-dir", tmp_path, *TRANSPORTS[transport])
    backend = "gpu" if device == "cuda" else "cpu"
    daemon = start_daemon(*flags, backend=backend)
    tasks = [
        Task("matrix", "retrieval", SELECTIONS),
        Task("click", metrics=["auc", "gauc:session=user"]),
        Task("flat", "retrieval", ["mrr:session=user"]),
        Task("rank", "rank"),
    ]
    clicks, users = np.tile(Y, 15), np.arange(60) // 4

    def send(run, first, end):
        predictions = {"matrix": SCORES, "click": np.tile(P, 15), "flat": -np.tile(P, 15), "rank": users + 1}
        labels = {"matrix": RELEVANCE, "click": clicks, "flat": clicks}
        for rows in (slice(row, row + 5) for row in range(first, end, 5)):
            columns = ({task: values[rows] for task, values in each.items()} for each in (predictions, labels))
            run.update(*columns, inputs={"user": users[rows], "zone": users[rows] % 2})

    options = {"server": daemon.address, "window": 40, "segment_by": "zone", "close_timeout": PATIENCE}
    with recmeter.Run(run_name, tasks, **options) as run:
        send(run, 0, 30)
        token = run.state_dict()
        send(run, 5, 50)
    daemon.stop()
    start_daemon(*flags, backend=backend)
    with recmeter.Run(run_name, tasks, **options) as run:
        run.load_state_dict(token)
        send(run, 30, 60)
        values = run.compute(PATIENCE).tasks
    assert values["matrix"].lifetime == close_to(EXPECTED)
    assert values["matrix"].window == close_to(by_pytrec_eval(SCORES[20:], RELEVANCE[20:]))
    assert values["flat"].lifetime == {"mrr": 0.5, "queries": 15, "empty_queries": 0}
    assert values["flat"].window["queries"] == 10
    assert (values["click"].lifetime["gauc"], len(values["click"].slices)) == (0.75, 2)
    assert values["rank"].lifetime["hit_rate@10"] == close_to(10 / 15)


def test_repeated_queries_count_once(open_retrieval):
    again = np.r_[0:60, 0:7]
    assert evaluated(open_retrieval(), SCORES[again], RELEVANCE[again], example_ids=again).window == close_to(EXPECTED)


def test_example_ids_that_clash_are_noticed(open_retrieval):
    run, (*flat, ids) = open_retrieval(), flattened(SCORES, RELEVANCE)
    with run.evaluation("flat", timeout=PATIENCE) as by_query:
        by_query.update(*flat, inputs={"session_id": ids}, example_ids=ids)
    with run.evaluation("whole", timeout=PATIENCE) as restarted:
        restarted.update(SCORES, RELEVANCE, example_ids=np.arange(60) % 20)
    assert all(each.result.conflicting_rows > 0 and each.result.incomplete for each in (by_query, restarted))


def test_two_tower_example_with_two_ranks_equals_pytrec_eval(daemon, client, tmp_path):
    environment = trainer_environment(RECMETER_SERVER=daemon.address, GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    launch += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--rdzv-conf=is_host=1"]
    example = ROOT / "examples" / "train_two_tower.py"
    subprocess.run([*launch, example, "--epochs=4", "--save", tmp_path], env=environment, check=True)
    saved = zip(*(torch.load(tmp_path / f"rank{rank}.pt") for rank in range(2)), strict=True)
    scores, relevance = (torch.cat(parts).double().numpy() for parts in saved)
    values = client.evaluation("two-tower", "valid").tasks["default"].window
    assert values == close_to(by_pytrec_eval(scores, relevance, [name for name in values if "queries" not in name]))
    assert values["queries"] == 301 and values["recall@50"] > 0.5  # Chance gives 0.1.
