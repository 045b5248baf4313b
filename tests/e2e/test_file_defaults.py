"""Files that could pass for something else: each gives the right value, or none and the flag that settles it."""

import json
import math

import pandas as pd
import pytest
from scored_rows import csv, scored_rows
from sklearn import metrics

from support import label_cases
from support.cli import HEADER, ROWS, Cli
from support.daemon import Daemon

LOGITS = csv(prediction=[2, 0.8, 0.3, -1, 0.6, -3], label=[1, 0, 1, 0, 0, 0])
NEAR_ONE = {"prediction": [1 - k * 1e-9 for k in (1, 2, 3, 4)], "label": [1, 1, 0, 0]}


@pytest.fixture(scope="module")
def cli(backend):
    with Daemon(backend=backend) as daemon:
        yield Cli(daemon.address)


@pytest.fixture
def evaluate(cli, backend):
    return lambda text, *flags, code=0: cli.run("eval", "-", "--backend", backend, *flags, stdin=text, code=code)


@pytest.fixture
def send(cli, request):
    return lambda text, *flags, code=0: cli.run(
        "send", "-", "--run", request.node.name, "--window", 1000, *flags, stdin=text, code=code
    )


@pytest.fixture
def sent(cli, request):
    return lambda: cli.json("get", request.node.name)["tasks"]["default"]


def task_of(result):
    return json.loads(result.stdout)["tasks"]["default"]


def json_lines(columns):
    return "".join(
        json.dumps(dict(zip(columns, row, strict=True))) + "\n" for row in zip(*columns.values(), strict=True)
    )


def test_logits_are_no_probabilities(evaluate):
    table = evaluate(LOGITS, code=6).stdout
    assert ["default", "auc", "undefined"] in [line.split() for line in table.splitlines()]
    (reason,) = (line for line in table.splitlines() if line.startswith('undefined in task "default": '))
    assert "50%" in reason
    assert "--kind logit" in reason
    result = evaluate(LOGITS, "--json", "--window", 6, code=6)
    assert task_of(result)["window"]["auc"] is None
    assert "--kind logit" in result.stderr
    assert task_of(evaluate(LOGITS, "--json", "--kind", "logit"))["window"]["auc"] == 0.75


def test_invalid_rows_may_be_ignored_or_rejected(evaluate):
    assert task_of(evaluate(LOGITS, "--json", "--on-invalid", "ignore"))["window"]["auc"] == 0
    assert "prediction" in evaluate(LOGITS, "--on-invalid", "reject", code=1).stderr


def test_send_says_that_it_voided_a_run_and_check_fails(send, cli, request):
    assert "--kind logit" in send(LOGITS).stderr
    assert "undefined" in cli.run("check", request.node.name, "window.auc >= 0", code=6).stdout
    assert "50% of the rows" in cli.run("watch", request.node.name, "--once").stdout


def test_send_keeps_to_a_run_that_ignores_invalid_rows(send, sent):
    send(HEADER + ROWS, "--on-invalid", "ignore")
    send(HEADER + "7,1\n")
    assert sent()["window"]["auc"] == 0.75
    assert "on_invalid" in send(HEADER + ROWS, "--on-invalid", "void", code=1).stderr


@pytest.mark.parametrize(("row", "times", "auc"), [(",1\n", 100, 0.75), (",1\n", 101, None), ("0.5,\n", 500, 0.75)])
def test_many_empty_predictions_void_the_values_and_empty_labels_do_not(evaluate, row, times, auc):
    assert task_of(evaluate(HEADER + ROWS + row * times, "--json", code=0 if auc else 6))["window"]["auc"] == auc


def test_one_class_is_no_fault_of_the_file(evaluate):
    assert "undefined (one class)" in evaluate(HEADER + "0.5,0\n").stdout


@pytest.mark.parametrize(("labels", "code"), [([1, -1], 6), (["Good", "Poor"], 1)])
def test_other_labels_name_the_flag(evaluate, labels, code):
    result = evaluate(csv(prediction=[0.75, 0.25], label=labels), code=code)
    assert "--positive-label" in result.stdout + result.stderr


@pytest.mark.parametrize("form", [lambda columns: pd.DataFrame(columns).to_csv(index=False), json_lines])
@pytest.mark.parametrize(("labels", "positive", "note"), label_cases.READ)
def test_positive_label(send, sent, form, labels, positive, note):
    result = send(form({"label": labels, "prediction": label_cases.PREDICTIONS}), *label_cases.flags(positive))
    assert note in result.stderr
    assert bool(note) == bool(result.stderr)
    assert sent()["window"] == pytest.approx(label_cases.VALUES)
    assert sent()["invalid_rows"]["label"] == 1


@pytest.mark.parametrize(("labels", "flags", "cause"), label_cases.REFUSED)
def test_a_doubtful_positive_label_makes_no_run(send, cli, request, labels, flags, cause):
    assert cause in send(csv(prediction=[0.75, 0.25], label=labels), *flags.split(), code=1).stderr
    cli.run("get", request.node.name, code=4)


def test_a_file_of_negatives_is_noted(evaluate):
    notes = evaluate(HEADER + "0.5,Poor\n", "--positive-label", "Good").stderr
    assert 'the positive label "Good" never occurs' in notes


def test_each_task_has_its_own_positive_label(evaluate):
    text = csv(a_prediction=[0.75, 0.25], a_label=["hit", "miss"], b_prediction=[0.75, 0.25], b_label=[1, 2])
    tasks = json.loads(evaluate(text, "--json", "--positive-label", "hit", "--positive-label", "B=2").stdout)["tasks"]
    assert [task["window"]["auc"] for task in tasks.values()] == [1, 0]


def test_a_run_keeps_its_positive_label(send, sent):
    send(HEADER + "0.875,2\n0.625,1\n", "--positive-label", 2)
    send(HEADER + "0.375,2\n0.125,1\n")
    assert "positive_label" in send(HEADER + "0.5,Good\n", "--positive-label", "Good", code=1).stderr
    assert sent()["window"]["auc"] == 0.75


@pytest.mark.parametrize("text", [csv(**NEAR_ONE), json_lines(NEAR_ONE)], ids=["CSV", "JSON"])
def test_probabilities_near_one_keep_their_order(evaluate, send, sent, text):
    assert task_of(evaluate(text, "--json"))["window"]["auc"] == 1
    send(text)
    assert (sent()["window"]["auc"], sent()["lifetime"]["auc"]) == (1, 1)


def test_eval_ranks_every_digit_of_a_score(evaluate):
    text = csv(prediction=[1000 + k * 1e-9 for k in (4, 3, 2, 1)], label=[1, 0, 1, 0])
    assert task_of(evaluate(text, "--json", "--kind", "score"))["window"]["auc"] == 0.75


@pytest.mark.parametrize("batch_rows", [1, 2, 3])
def test_a_session_is_whole_in_batches_of_any_size(evaluate, send, sent, batch_rows):
    text = csv(prediction=[0.9, 0.8, 0.7, 0.6], label=[0, 1, 0, 1], session_id=[7] * 4)
    flags = ["--metrics", "ndcg", "--batch-rows", batch_rows]
    send(text, *flags)
    for task in (task_of(evaluate(text, "--json", *flags)), sent()):
        assert task["window"]["ndcg"] == pytest.approx((1 / math.log2(3) + 1 / math.log2(5)) / (1 + 1 / math.log2(3)))


@pytest.mark.parametrize("batch_rows", [7, 1000])
def test_scattered_sessions_are_put_together(evaluate, send, sent, batch_rows):
    rows = pd.DataFrame(scored_rows()).sample(frac=1, random_state=1)
    sessions = [one for _, one in rows.groupby("user") if one["label"].nunique() == 2 and one["new"].nunique() > 1]
    gauc = sum(metrics.roc_auc_score(one["label"], one["new"]) for one in sessions) / len(sessions)
    text = csv(prediction=rows["new"], label=rows["label"], session_id=rows["user"])
    flags = ["--metrics", "gauc", "--batch-rows", batch_rows]
    assert "scattered session" in send(text, *flags).stderr
    for task in (sent(), *(task_of(evaluate(text, "--json", *flags, *more)) for more in ([], ["--window", 1000]))):
        assert task["window"]["gauc"] == pytest.approx(gauc, abs=1e-9)
