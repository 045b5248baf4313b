"""Arguments as users of other libraries guess them give the right values, or an error that names the cause."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from trainer_support import P, Y

import recmeter
from recmeter.torchmetrics import Selection

SCORES = np.array([[0.9, 0.5, 0.1], [0.2, 0.8, 0.4]])
GRADES = np.array([[0, 1, 0], [0, 2, 0]])


def mrr(*arguments, **options):
    return recmeter.evaluate(*arguments, kind="retrieval", metrics=["mrr"], **options)["mrr"]


@pytest.mark.parametrize("relevance", [GRADES, GRADES > 0])
def test_swapped_scores_and_relevance_are_refused(relevance):
    assert mrr(SCORES, relevance) == 0.75
    with pytest.raises(ValueError, match="look swapped"):
        mrr(relevance, SCORES)
    with pytest.raises(ValueError, match="look swapped"):
        mrr(relevance.ravel(), SCORES.ravel(), inputs={"session_id": [1, 1, 1, 2, 2, 2]})
    with pytest.raises(ValueError, match="look swapped"):
        Selection("mrr", kind="retrieval").update(torch.tensor(relevance), torch.tensor(SCORES, requires_grad=True))
    with pytest.raises(ValueError, match="look swapped"):
        Selection("mrr", kind="retrieval").update(relevance, SCORES, indexes=np.indices(SCORES.shape)[0])


def test_scores_that_are_constant_or_not_whole_may_have_any_relevance():
    assert mrr(GRADES + 0.5, SCORES) == mrr(GRADES * 0, SCORES) == 1


def test_a_column_of_candidates_needs_its_queries():
    columns = SCORES.reshape(-1, 1), GRADES.reshape(-1, 1)
    assert mrr(*columns, inputs={"session_id": [1, 1, 1, 2, 2, 2]}) == 0.75
    with pytest.raises(ValueError, match=r"each query would have one candidate.*session_id"):
        mrr(*columns)


def test_only_the_first_batch_is_suspected():
    with recmeter.Run("suspect", kind="retrieval", metrics=["mrr"], window=100) as run:
        run.update(SCORES, GRADES)
        run.update(GRADES, SCORES)
        run.update(np.ones((4, 1)), np.ones((4, 1)))
        assert run.compute().tasks["default"].window["queries"] == 8


def test_ragged_queries_are_told_how_to_pad():
    with pytest.raises(ValueError, match=r"such as \[2\] and \[1\].*-100"):
        mrr([[0.9, 0.1], [0.5]], [[0, 1], [1]])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_the_columns_of_a_frame_are_matched_by_name(frame):
    tasks = ["a", "b", "c", "d"]  # As many as rows, so the shape does not tell which is which.
    predictions = frame({"d": 1 - P, "c": P, "b": P, "a": P})
    labels = frame({"a": Y, "b": 1 - Y, "c": Y, "d": Y, "country": ["ES"] * 4})
    result = recmeter.evaluate(predictions, labels, tasks=tasks, segment_by="country", inputs=labels)
    assert [result[f"{task}/auc"] for task in tasks] == [0.75, 0.25, 0.75, 0.25]
    assert result["a/slices/ES/auc"] == 0.75
