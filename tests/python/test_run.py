"""A run's options, steps, reads and reports, with a daemon that is up."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from trainer_support import P, Y, assert_equals_sklearn, assert_known_values, random_rows

import recmeter
from recmeter import Counts, Task
from support.waiting import PATIENCE, wait_for


def test_small_ring_wraps_without_losing_or_reordering_rows(open_run):
    run = open_run(window=5000, buffer_bytes=16384, on_full="block", block_timeout=PATIENCE)
    columns = random_rows(1, 100_000)
    cuts = np.cumsum(np.random.default_rng(2).choice([1, 30, 200, 1300], 1000))
    for batch in zip(*(np.split(column, cuts[cuts < 100_000]) for column in columns), strict=True):
        run.update(*batch)
    task = run.compute(PATIENCE).tasks["default"]
    assert_equals_sklearn(task.window, *(column[-5000:] for column in columns))
    assert task.lifetime["ctr"] == pytest.approx(np.average(columns[1], weights=columns[2].astype(float)), abs=1e-12)
    run.close()
    assert run.stats().rows == Counts(submitted=100_000, acknowledged=100_000)


def test_threads_may_share_a_run(open_run):
    run = open_run()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: run.update(P, Y), range(1000)))
    assert_known_values(run.compute(PATIENCE), rows=4000)


def test_latest_arrives_by_itself(open_run):
    run = open_run()
    run.update(P, Y)
    wait_for(lambda: run.latest() and run.latest().rows)
    assert_known_values(run.latest())


def test_step_counts_updates_and_never_decreases(open_run, logged):
    run = open_run()
    for step, expected in [(None, 1), (None, 2), (10, 10), (3, 10), (4, 10), (None, 11)]:
        run.update(P, Y, step=step)
        assert run.compute(PATIENCE).ranks[0].step == expected
    assert logged("never decreases") == 1


def test_compute_waits_for_every_rank_and_names_the_missing(open_run):
    first, second, third = (open_run(rank=rank, world_size=3) for rank in range(3))
    first.compute(PATIENCE)
    first.update([0.875, 0.75], [1, 0], step=5)
    snapshot = first.compute(timeout=0.3)
    assert (snapshot.incomplete, snapshot.missing_ranks[-2:]) == (True, (1, 2))

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(first.compute, PATIENCE)
        third.close()
        assert not waiting.done()
        second.update([0.25, 0.125], [1, 0], step=5)
        snapshot = waiting.result()
    assert (snapshot.incomplete, snapshot.tasks["default"].window["auc"]) == (False, 0.75)


def test_tasks_have_their_own_kind_and_metrics(open_run, client):
    run = open_run(["click", Task("rank", kind="score", metrics=["auc"])], metrics=["auc", "ne"], window=50)
    run.update({"click": P, "rank": P * 100}, np.stack([Y, Y]))
    assert set(run.compute(PATIENCE).tasks["rank"].window) == {"auc"}
    assert set(run.compute(PATIENCE, metrics=["ne"]).tasks["click"].window) == {"ne"}
    with pytest.raises(ValueError, match="nonsense"):
        run.compute(PATIENCE, metrics=["nonsense"])
    info = client.describe(run.name)
    assert info.tasks == (Task("click", "probability", ("auc", "ne")), Task("rank", "score", ("auc",)))
    assert (info.window, info.rows, info.on_invalid, info.ranks[0].step) == (50, 4, "void", 1)


def test_notebook_reads_a_run(daemon, client):
    name = "dlrm/ü 42%\n"
    with recmeter.Run(name, server=daemon.address, window=10, close_timeout=PATIENCE) as run:
        run.update([0.25, 0.5, math.nan], [0, 0, 1])
    assert name in [info.name for info in client.list_runs()]
    snapshot = client.snapshot(name)
    assert snapshot.tasks["default"].undefined["window.auc"] == "one class"
    assert snapshot.ranks[0].closed
    flat = snapshot.flat("train/")
    assert math.isnan(flat["train/default/window/auc"])
    assert flat["train/default/lifetime/log_loss"] == pytest.approx(0.4904146, abs=1e-7)
    assert (flat["train/rows"], flat["train/default/invalid_rows"]) == (3, 1)
    with pytest.raises(recmeter.RecmeterError, match="absent") as error:
        client.snapshot("absent")
    assert error.value.code == "NOT_FOUND"


def test_client_says_when_no_daemon_is_there(start_daemon):
    with recmeter.Client(start_daemon.address) as client, pytest.raises(recmeter.RecmeterError, match="cannot reach"):
        client.list_runs()


def test_refused_batches_are_counted_and_reported_once(open_run, logged):
    run = open_run(on_invalid="reject")
    for _ in range(300):
        run.update(P + 1, Y)
    run.update(P, Y)
    snapshot = run.compute(PATIENCE)
    assert_known_values(snapshot, incomplete=True)
    assert snapshot.refused_batches == 300
    assert run.stats().batches == Counts(submitted=301, acknowledged=301, refused=300)
    assert logged("refused batch") == 1


def test_refused_configuration_is_reported_once_and_training_goes_on(open_run, logged):
    run = open_run(window=2_000_000_000, buffer_bytes=4096, on_full="block", block_timeout=PATIENCE)
    for _ in range(100):
        run.update(P, Y)
    snapshot = run.compute(PATIENCE)
    assert snapshot.incomplete
    assert "window" in snapshot.error
    run.close()
    assert run.stats().batches == Counts(submitted=100, dropped=100)
    assert logged("Training goes on") == 1


def test_resumed_start_of_the_job_fences_out_the_old(open_run, logged):
    old = open_run()
    old.update(P, Y)
    old.compute(PATIENCE)
    new = open_run(resume=True)
    new.update(P, Y)
    assert new.compute(PATIENCE).attempt == 2
    old.update(1 - P, Y)
    assert "another start of the job" in old.compute(PATIENCE).error
    old.close()
    assert old.stats().batches == Counts(submitted=2, acknowledged=1, dropped=1)
    assert logged("Training goes on") == 1
    assert_known_values(new.compute(PATIENCE), rows=8)


def test_nodes_that_count_restarts_differently_join_one_attempt(open_run, monkeypatch):
    runs = []
    for rank in range(2):
        launcher = {"RANK": rank, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 1, "TORCHELASTIC_RESTART_COUNT": rank}
        for name, value in {**launcher, "TORCHELASTIC_RUN_ID": "job", "MASTER_PORT": 29500}.items():
            monkeypatch.setenv(name, str(value))
        runs.append(open_run())
        runs[-1].update(P, Y)
    assert_known_values(runs[0].compute(PATIENCE), rows=8)


def test_closed_run_refuses_use(open_run):
    run = open_run()
    run.close()
    run.close()
    for call in (lambda: run.update(P, Y), run.compute, lambda: run.evaluation("valid")):
        with pytest.raises(recmeter.RecmeterError, match="closed"):
            call()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": ""}, "name must be non-empty"),
        ({"name": "\udcff"}, "valid Unicode"),
        ({"tasks": "click"}, "tasks must be a list"),
        ({"tasks": []}, "at least one"),
        ({"tasks": ["a", "a"]}, "named twice"),
        ({"kind": "logits"}, "must be one of"),
        ({"metrics": "auc"}, "list of names"),
        ({"window": 0}, "window must be at least 1"),
        ({"window": 1e7}, "window must be an integer"),
        ({"on_full": "wait"}, "on_full must be one of"),
        ({"close_timeout": math.nan}, "close_timeout must be 0 or more"),
        ({"rank": 2, "world_size": 2}, "below the world size"),
        ({"resume": {"step": 1}}, "load_state_dict takes a token"),
    ],
)
def test_bad_option_raises(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        recmeter.Run(**{"name": "run"} | options)


def test_grouped_metrics_read_as_nan_before_the_first_batch(open_run):
    assert math.isnan(open_run().compute(PATIENCE).tasks["default"].window["grouped_auc_valid"])


def test_logits_sent_as_probabilities_get_a_warning(open_run, logged):
    run = open_run()
    run.update([-2, 3, 0.2], [0, 1, 0])
    assert run.compute(PATIENCE).tasks["default"].invalid_rows["prediction"] == 2
    wait_for(lambda: logged('kind="logit"'))


@pytest.mark.parametrize(
    ("on_invalid", "text"), [("void", "are undefined: 50% of the rows"), ("ignore", "has 3 predictions")]
)
def test_evaluation_logs_its_invalid_rows(open_run, logged, on_invalid, text):
    with open_run(on_invalid=on_invalid).evaluation("valid") as evaluation:
        evaluation.update([2, 0.8, 0.3, -1, 0.6, -3], [1, 0, 1, 0, 0, 0])
    assert math.isnan(evaluation.result.tasks["default"].window["auc"]) == (on_invalid == "void")
    assert logged(f"of evaluation 'valid' {text}") == logged('kind="logit"') == 1


def test_device_is_checked():
    with pytest.raises(ValueError, match='device must be "auto", "cpu"'):
        recmeter.Run("run", device="gpu")
    with pytest.raises(recmeter.RecmeterError, match=r"did not start: .*(CUDA|GPU|device)"):
        recmeter.Run("run", device="cuda:999")
