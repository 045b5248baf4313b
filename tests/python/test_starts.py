"""Each start of a job reports its own rows, whoever else uses its name."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from trainer_support import P, Y, assert_known_values, evaluate, trainer_environment

import recmeter
from support.backends import backend  # noqa: F401 (a fixture)
from support.cli import HEADER, ROWS, Cli
from support.daemon import Daemon
from support.waiting import PATIENCE, wait_for

FLIPPED = 1 - Y


def auc(snapshot):
    assert (snapshot.error, snapshot.incomplete) == (None, False)
    return snapshot.tasks["default"].window["auc"], snapshot.rows


def job(address, name, labels=Y, steps=1, **options):
    with recmeter.Run(name, server=address, **{"window": 1000, "close_timeout": PATIENCE} | options) as run:
        for _ in range(steps):
            run.update(P, labels)
        return run.compute(PATIENCE)


def names(client, stem):
    return [run.name for run in client.list_runs() if run.name.startswith(stem)]


@pytest.mark.parametrize("options", [{}, {"metrics": ["default", "auprc"]}])
def test_next_job_of_a_name_begins_empty_and_the_earlier_stay(backend, options):  # noqa: F811
    with Daemon(backend=backend) as daemon, recmeter.Client(daemon.address) as client:
        job(daemon.address, "job", steps=100)
        assert auc(job(daemon.address, "job", FLIPPED, **options)) == (0.25, 4)
        Cli(daemon.address).run("check", "job", "default.window.auc > 0.7", code=5)
        assert auc(job(daemon.address, "job", steps=2)) == (0.75, 8)
        values = {name: auc(client.snapshot(name)) for name in names(client, "job")}
        assert values == {"job": (0.75, 8), "job@1": (0.75, 400), "job@2": (0.25, 4)}


def test_new_job_never_shows_the_earlier_ones_values_as_its_own(daemon, open_run, run_name):
    job(daemon.address, run_name, window=100_000)
    run = open_run()
    wait_for(run.latest)
    run.update(P, FLIPPED)
    assert auc(wait_for(lambda: (latest := run.latest()) and latest.rows and latest)) == (0.25, 4)


@pytest.mark.parametrize("has_ended", [False, True])
@pytest.mark.parametrize(
    ("options", "reads_first", "cause"),
    [
        ({"metrics": ["no_such_metric"]}, False, "no_such_metric"),
        ({"window": 10**9}, False, "--max-window-rows"),
        ({"window": 10**8}, False, "does not fit"),
        ({"window": 10**8}, True, "does not fit"),
    ],
)
def test_job_that_is_refused_leaves_an_earlier_one_its_name(has_ended, options, reads_first, cause):
    with (
        Daemon("--max-host-memory-bytes", "100MiB", "--max-window-rows", str(10**8)) as daemon,
        recmeter.Client(daemon.address) as client,
        recmeter.Run("job", server=daemon.address, window=1000, close_timeout=PATIENCE) as earlier,
    ):
        earlier.update(P, Y)
        earlier.compute(PATIENCE)
        if has_ended:
            earlier.close()
        with recmeter.Run("job", server=daemon.address, close_timeout=0, **options) as refused:
            if reads_first:
                assert refused.compute(PATIENCE).error is None
            refused.update(P, FLIPPED)
            wait_for(lambda: cause in (refused.compute(0.1).error or ""))
        assert (names(client, "job"), auc(client.snapshot("job"))) == (["job"], (0.75, 4))


def test_resume_that_is_refused_for_its_tags_fences_nobody_out(open_run):
    live = open_run(tags={f"a{i}": 1 for i in range(600)})
    live.update(P, Y)
    live.compute(PATIENCE)
    refused = open_run(resume=True, tags={f"b{i}": 1 for i in range(600)})
    refused.update(P, FLIPPED)
    wait_for(lambda: "1200 tags" in (refused.compute(0.1).error or ""))
    live.update(P, Y)
    assert auc(live.compute(PATIENCE)) == (0.75, 8)


def test_two_live_jobs_go_on_apart_and_both_are_told(open_run, client, run_name, logged):
    first, second = open_run(), open_run()
    for _ in range(3):
        for run, labels in ((first, Y), (second, FLIPPED)):
            run.update(P, labels)
            run.compute(PATIENCE)
    assert [auc(run.compute(PATIENCE)) for run in (first, second)] == [(0.75, 12), (0.25, 12)]
    assert auc(evaluate(first, Y)) == (0.75, 4)
    assert client.evaluation(f"{run_name}@1", "valid").run == f"{run_name}@1"
    wait_for(lambda: logged(f'this one goes on as "{run_name}@1"') == logged("another job was still sending") == 1)


def test_two_live_jobs_of_two_ranks_do_not_mix(open_run):
    jobs = {labels: [open_run(rank=rank, world_size=2, launch_id=str(labels)) for rank in (0, 1)] for labels in (0, 1)}
    for rank in (0, 1):
        for flipped, ranks in jobs.items():
            ranks[rank].update(P, FLIPPED if flipped else Y)
            wait_for(lambda run=ranks[rank]: run.stats().batches.acknowledged)
    assert [auc(ranks[0].compute(PATIENCE)) for ranks in jobs.values()] == [(0.75, 8), (0.25, 8)]


@pytest.mark.parametrize("options", [{}, {"metrics": ["auc"]}, {"resume": True}])
def test_side_evaluators_fence_nobody_and_each_result_stays(open_run, client, run_name, options, logged):
    trainer = open_run()
    trainer.update(P, Y)
    trainer.compute(PATIENCE)
    for labels, expected in ((Y, 0.75), (FLIPPED, 0.25)):
        with open_run(**options) as evaluator:
            evaluator.compute(PATIENCE)
            assert auc(evaluate(evaluator, labels)) == (expected, 4)
        assert auc(client.evaluation(run_name, "valid")) == (expected, 4)
    trainer.update(P, Y)
    assert_known_values(trainer.compute(PATIENCE), rows=8)
    listed = client.describe(run_name).evaluations
    assert [auc(client.evaluation(run_name, "valid", attempt=one.attempt))[0] for one in listed] == [0.75, 0.25]
    assert (names(client, run_name), logged("")) == ([run_name], 0)


def test_evaluator_that_came_before_its_trainer_stays_beside_it(open_run, client, run_name):
    evaluator, trainer = open_run(), open_run()
    evaluate(evaluator, Y)
    trainer.update(P, Y)
    trainer.compute(PATIENCE)
    evaluate(evaluator, FLIPPED)
    assert (names(client, run_name), auc(client.evaluation(run_name, "valid"))) == ([run_name], (0.25, 4))


def test_evaluation_before_the_first_step_belongs_to_the_new_job(open_run, client, run_name):
    with open_run() as earlier:
        earlier.update(P, Y)
        evaluate(earlier, Y)
    run = open_run()
    evaluate(run, FLIPPED)
    run.update(P, FLIPPED)
    assert auc(run.compute(PATIENCE)) == (0.25, 4)
    assert [auc(client.evaluation(name, "valid"))[0] for name in names(client, run_name)] == [0.25, 0.75]


def test_rank_without_rows_joins_its_own_start(daemon, open_run, run_name):
    job(daemon.address, run_name, window=100_000)
    idle, busy = (open_run(rank=rank, world_size=2) for rank in (0, 1))
    assert idle.compute(PATIENCE).rows == 0
    idle.close()
    busy.update(P, FLIPPED)
    assert auc(busy.compute(PATIENCE)) == (0.25, 4)


def test_resume_and_send_append_to_a_run_that_has_given_its_memory_back(backend):  # noqa: F811
    with Daemon(backend=backend) as daemon, recmeter.Client(daemon.address) as client:

        def wait_until_asleep(times):
            wait_for(lambda: daemon.log().count("has given its memory back") == times)

        assert auc(job(daemon.address, "job", resume=True)) == (0.75, 4)
        wait_until_asleep(1)
        assert auc(client.snapshot("job")) == (0.75, 4)
        with recmeter.Run("job", server=daemon.address, window=1000, resume=True) as run:
            evaluate(run, Y)
            run.update(P, FLIPPED)
            assert auc(run.compute(PATIENCE)) == (0.5, 8)
        wait_until_asleep(2)
        Cli(daemon.address).run("send", "-", "--run", "job", stdin=HEADER + ROWS)
        assert auc(client.snapshot("job")) == (pytest.approx(21 / 36), 12)
        assert sum(bucket.weight for bucket in client.curves("job").buckets) == 12
        assert names(client, "job") == ["job"]


def test_resume_with_another_configuration_begins_empty_and_says_so(daemon, run_name, logged):
    job(daemon.address, run_name)
    assert auc(job(daemon.address, run_name, FLIPPED, resume=True, window=50)) == (0.25, 4)
    assert logged("cannot resume") == 1


@pytest.mark.parametrize("stored", [False, True])
def test_sweep_needs_memory_for_one_trial(backend, tmp_path, stored):  # noqa: F811
    flags = [f"--max-{'device' if backend == 'gpu' else 'host'}-memory-bytes", "1100MB"]
    flags += ["--data-dir", tmp_path] * stored
    with Daemon(*flags, backend=backend) as daemon, recmeter.Client(daemon.address) as client:
        for trial in range(8):
            with pytest.raises(KeyError), recmeter.Run(f"trial-{trial % 4}", server=daemon.address) as run:
                run.update(np.tile(P, 250), np.tile(Y, 250))
                assert auc(run.compute(PATIENCE)) == (0.75, 1000)
                raise KeyError("pruned")
        assert [auc(client.snapshot(name)) for name in names(client, "trial")] == [(0.75, 1000)] * 8


def test_earlier_run_keeps_its_history_evaluations_and_checkpoints_across_a_crash(start_daemon, tmp_path):
    flags = ("--data-dir", tmp_path, "--history-interval-ms", "20")
    daemon = start_daemon(*flags)
    with recmeter.Client(daemon.address) as client:
        with recmeter.Run("job", server=daemon.address) as run:
            run.update(P, Y)
            token = run.state_dict()  # The daemon has not answered yet.
            run.update(P, FLIPPED)
            wait_for(lambda: run.compute(PATIENCE) and client.history("job"))
        with recmeter.Run("job", server=daemon.address) as evaluator:
            evaluate(evaluator, Y)
        with recmeter.Run("job", server=daemon.address) as run:
            run.update(P, FLIPPED)
            run.state_dict()
    daemon.kill()
    start_daemon(*flags)
    with recmeter.Client(daemon.address) as client, recmeter.Run("job", server=daemon.address) as run:
        assert [auc(client.snapshot(name)) for name in ("job", "job@1")] == [(0.25, 4), (0.5, 8)]
        assert {point.snapshot.run for point in client.history("job@1")} == {"job@1"}
        assert auc(client.evaluation("job@1", "valid")) == (0.75, 4)
        assert run.load_state_dict(token, timeout=PATIENCE).rows == 4
        assert {name: auc(client.snapshot(name)) for name in names(client, "job")} == {
            "job": (0.75, 4),
            "job@2": (0.25, 4),
        }


@pytest.mark.parametrize("slow_updates", [4, 3])
def test_compute_waits_for_the_other_ranks_updates_of_the_step(open_run, slow_updates):
    fast, slow = (open_run(rank=rank, world_size=2) for rank in (0, 1))
    for _ in range(4):
        fast.update(P, Y, step=1)
    with ThreadPoolExecutor() as pool:
        computed = pool.submit(fast.compute, PATIENCE)
        for update in range(slow_updates):
            slow.update(P, Y, step=1)
            wait_for(lambda update=update: slow.stats().batches.acknowledged > update)
            time.sleep(0.05)  # Time for a wrong answer.
        if slow_updates < 4:  # It shows that it has no more by asking too.
            assert slow.compute(PATIENCE).rows == 28
        assert_known_values(computed.result(), rows=16 + 4 * slow_updates)


def test_slow_rank_that_has_read_its_step_is_still_awaited(open_run):
    fast, slow = (open_run(rank=rank, world_size=2) for rank in (0, 1))
    for run in (fast, slow):
        run.update(P, Y, step=1)
    for run in (fast, slow):
        run.compute(PATIENCE)
    fast.update(P, Y, step=1)
    partial = fast.compute(3)
    assert (partial.incomplete, partial.missing_ranks) == (True, (1,))


def test_rank_of_a_later_process_does_not_join_a_job_that_has_left(daemon, client, run_name):
    with recmeter.Run(run_name, server=daemon.address, rank=0, world_size=2, close_timeout=PATIENCE) as run:
        run.update(P, Y)
    time.sleep(0.1)  # A process's start is known to a tick of the clock.
    script = f"""
import recmeter
with recmeter.Run({run_name!r}, server={daemon.address!r}, rank=1, world_size=2, close_timeout={PATIENCE}) as run:
    run.update([0.9, 0.1], [0, 1])
"""
    subprocess.run([sys.executable, "-c", script], check=True, env=trainer_environment())
    assert [client.snapshot(name).rows for name in (run_name, f"{run_name}@1")] == [2, 4]


def test_job_that_restarts_for_ever_locks_out_no_other(start_daemon):
    address = start_daemon("--max-runs", "2").address
    assert [job(address, "loop").error is None for _ in range(2)] == [True, True]
    with recmeter.Run("loop", server=address, close_timeout=0) as run:
        run.update(P, Y)
        assert "--max-runs" in wait_for(lambda: (latest := run.latest()) and latest.error)
    assert auc(job(address, "other")) == (0.75, 4)
