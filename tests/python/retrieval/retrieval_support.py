"""Queries, the values that pytrec_eval and an oracle give them, and ways to read a run's."""

import itertools
import math

import numpy as np
import pytest
import pytrec_eval

from support.waiting import PATIENCE

TREC_NAMES = {"hit_rate": "success", "map": "map_cut", "precision": "P", "recall": "recall", "ndcg": "ndcg_cut"}
UNCUT = {"mrr": "recip_rank", "map": "map", "ndcg": "ndcg"}
SELECTIONS = [*UNCUT, *(f"{name}@{k}" for name in TREC_NAMES for k in (1, 3, 10))]


def random_queries(seed, queries, candidates, share=0.2):
    """Scores without ties, and grades of 0 to 3. NaN relevance pads each query, behind any score."""
    random = np.random.default_rng(seed)
    scores = random.permuted(np.tile(np.arange(candidates, dtype=np.float32), (queries, 1)), axis=1) / 8
    relevance = random.integers(1, 4, scores.shape) * (random.random(scores.shape) < share).astype(np.float64)
    relevance[np.arange(candidates) >= random.integers(1, candidates + 1, (queries, 1))] = np.nan
    return scores, relevance


def flattened(scores, relevance):
    """Returns the scores, relevance and session ids of the candidates that are no padding."""
    query, column = np.nonzero(~np.isnan(relevance))
    return scores[query, column], relevance[query, column], query


def by_pytrec_eval(scores, relevance, selections=SELECTIONS):
    """Each argument has a row for each query. Those without a relevant item are left out."""
    judged, found = {}, {}
    for query, (own, grades) in enumerate(zip(scores, relevance, strict=True)):
        if (grades > 0).any():
            present = np.flatnonzero(~np.isnan(grades))
            judged[str(query)] = {str(item): int(grades[item]) for item in present}
            found[str(query)] = {str(item): float(own[item]) for item in present}
    measures = {}
    for selection in selections:
        name, _, k = selection.partition("@")
        measures[selection] = f"{TREC_NAMES[name]}_{k}" if k else UNCUT[name]
    results = pytrec_eval.RelevanceEvaluator(judged, set(measures.values())).evaluate(found).values()
    means = {selection: np.mean([each[measure] for each in results]) for selection, measure in measures.items()}
    return means | {"queries": len(scores), "empty_queries": len(scores) - len(judged)}


def of_order(grades, selection):
    """The definition, for one query's grades from the first place on."""
    name, _, k = selection.partition("@")
    k = int(k or len(grades))
    places = [place for place, grade in enumerate(grades[:k], 1) if grade > 0]
    relevant = sum(grade > 0 for grade in grades)

    def gain(order):
        return sum(max(grade, 0) / math.log2(place + 1) for place, grade in enumerate(order[:k], 1))

    return {
        "hit_rate": bool(places),
        "mrr": 1 / places[0] if places else 0,
        "map": sum(hits / place for hits, place in enumerate(places, 1)) / relevant,
        "precision": len(places) / k,
        "recall": len(places) / relevant,
        "ndcg": gain(grades) / gain(sorted(grades, reverse=True)),
    }[name]


def over_all_orders(scores, grades, selection):
    """The mean over every way to break one query's ties."""
    ties = [[grade for own, grade in zip(scores, grades, strict=True) if own == score] for score in sorted({*scores})]
    orders = itertools.product(*map(itertools.permutations, reversed(ties)))
    return np.mean([of_order(list(itertools.chain(*order)), selection) for order in orders])


def close_to(values):
    return pytest.approx(values, abs=1e-10, nan_ok=True)


def task_of(run, name="default"):
    snapshot = run.compute(PATIENCE)
    assert (snapshot.error, snapshot.incomplete) == (None, False)
    return snapshot.tasks[name]


def evaluated(run, *arguments, **keywords):
    with run.evaluation("valid", timeout=PATIENCE) as evaluation:
        evaluation.update(*arguments, **keywords)
    return evaluation.result.tasks["default"]


SCORES, RELEVANCE = random_queries(0, 60, 25)
EXPECTED = by_pytrec_eval(SCORES, RELEVANCE)
