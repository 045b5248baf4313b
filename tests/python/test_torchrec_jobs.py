"""recmeter.torchrec with several starts of a job, outages and several ranks."""

import math
import os
import signal

import pytest
from torchrec_support import configure, generate, model_out, numbers, run_two_ranks
from trainer_support import P, Y

import recmeter
import recmeter.torchrec as drop_in
from support.waiting import PATIENCE, wait_for

NE = pytest.approx(0.8038413)
WRONG = model_out([0.0625, 0.9375], [1, 0])


@pytest.mark.parametrize("first_call", ["compute", "async_compute", "local_compute", "reset"])
def test_new_job_begins_empty_and_leaves_the_earlier_one_whole(daemon, client, open_module, run_name, first_call):
    earlier = open_module(daemon.address, windows={"auc": 4})
    earlier.update(model_out(P, Y))
    earlier.shutdown()
    module = open_module(daemon.address, windows={"auc": 4})
    if (results := getattr(module, first_call)()) is not None:
        assert sorted(map(str, numbers(results).values())) == ["0.5", "nan", "nan"]
    assert client.snapshot(run_name).rows == 4

    module.update(model_out(P, 1 - Y))
    values = numbers(module.compute())
    assert values["auc-t|window_auc"] == 0.25 and values["ne-t|lifetime_ne"] != NE
    assert [client.snapshot(run.name).rows for run in module.runs] == [4, 4]
    assert client.snapshot(f"{run_name}@1").tasks["t"].lifetime["ne"] == NE
    assert client.snapshot(f"{run_name}.window-4@1").tasks["t"].window["auc"] == 0.75


def test_resume_continues_every_run_without_a_token(daemon, open_module):
    first = open_module(daemon.address, windows={"auc": 4}, resume=True)
    assert first.compute()["auc-t|window_auc"].item() == 0.5
    first.update(model_out(P[:2], Y[:2]))
    first.shutdown()
    second = open_module(daemon.address, windows={"auc": 4}, resume=True)
    assert second.compute()["auc-t|window_auc"].item() == 1
    second.update(model_out(P[2:], Y[2:]))
    values = numbers(second.compute())
    assert (values["auc-t|window_auc"], values["ne-t|lifetime_ne"]) == (0.75, NE)


def test_two_modules_of_one_name_keep_their_own_rows(daemon, open_module):
    train, validate = open_module(daemon.address), open_module(daemon.address)
    for _ in range(2):
        train.update(model_out(P[:2], Y[:2]))
        assert train.compute()["auc-t|window_auc"].item() > 0.75
        validate.reset()
        validate.update(model_out(P, 1 - Y))
        assert validate.compute()["auc-t|window_auc"].item() == 0.25
    train.update(model_out([*P[2:]] * 2, [*Y[2:]] * 2))
    assert train.compute()["auc-t|window_auc"].item() == 0.75
    assert [module.runs[0].compute(PATIENCE).rows for module in (train, validate)] == [8, 4]


def test_values_are_nan_while_the_window_spans_dropped_rows(start_daemon, open_module, logged):
    module = open_module(start_daemon.address, windows={"auc": 4000, "ne": 4000}, buffer_bytes=1 << 15, on_full="drop")
    run, batch = module.runs[0], model_out(P.repeat(250), Y.repeat(250))
    while not run.stats().batches.dropped:
        module.update(batch)
    start_daemon()
    assert all(map(math.isnan, module.compute().values()))
    assert logged("NaN while the window lacks rows; there are 1000 dropped") == 1
    whole_batches = 0
    while whole_batches < 4:  # On a busy machine, so small a ring may drop another.
        dropped = run.stats().rows.dropped
        module.update(batch)
        values = numbers(module.compute())
        whole_batches = whole_batches + 1 if run.stats().rows.dropped == dropped else 0
        assert math.isnan(values["auc-t|window_auc"]) == (whole_batches < 4)
    assert (values["auc-t|window_auc"], values["ne-t|window_ne"]) == (0.75, NE)
    assert logged(f"the lifetime values lack {dropped} dropped") == 1


def test_values_are_nan_without_the_rows_of_a_rank(daemon, open_module, logged):
    module = open_module(daemon.address, world_size=2, compute_timeout=0.2)
    module.update(model_out(P, Y))
    wait_for(lambda: module.runs[0].stats().batches.acknowledged)
    wait_for(lambda: math.isnan(module.compute()["auc-t|window_auc"]) and logged("for the rows of ranks [1]"))
    assert all(map(math.isnan, module.compute().values()))


def test_values_are_nan_while_the_daemon_is_away_or_has_missed_a_reset(start_daemon, open_module, logged):
    module = open_module(start_daemon.address, compute_timeout=0.5)
    module.update(WRONG)
    for results in (module.compute(), module.async_compute().result(PATIENCE)):
        assert len(results) == 3 and all(map(math.isnan, results.values()))
    module.reset()
    assert (logged("no fresh values"), logged("trying the reset again")) == (1, 1)

    start_daemon()
    assert module.runs[0].compute(PATIENCE).rows == 2
    assert math.isnan(module.compute()["auc-t|window_auc"])
    wait_for(lambda: module.compute()["auc-t|window_auc"] == 0.5)
    module.update(model_out(P, Y))
    assert module.runs[0].compute(PATIENCE).rows == 4


@pytest.fixture
def timeouts(monkeypatch):
    """How long each call of `Run.compute` and `Run.reset` was allowed to wait."""
    seen = []

    def recording(method):
        def call(run, timeout):
            seen.append(timeout)
            return method(run, timeout)

        return call

    for name in ("compute", "reset"):
        monkeypatch.setattr(recmeter.Run, name, recording(getattr(recmeter.Run, name)))
    return seen


@pytest.mark.parametrize("first_call", ["compute", "reset"])
def test_runs_share_one_wait_for_an_absent_daemon_and_do_not_repeat_it(start_daemon, timeouts, first_call):
    config = configure(drop_in, {"auc": {}, "ne": {}, "ctr": {}})
    for window, definition in enumerate(config.rec_metrics.values(), start=4):
        definition.window_size = window
    module = generate(config, start_daemon.address, compute_timeout=1, close_timeout=0)
    try:
        module.update(model_out([], []))
        getattr(module, first_call)()
        assert 0 < timeouts[0] <= 1 and timeouts[1:] == [0, 0]
        timeouts.clear()
        assert all(map(math.isnan, module.compute().values()))
        assert timeouts == [0, 0, 0]

        start_daemon()
        wait_for(lambda: not math.isnan(sum(v for key, v in module.compute().items() if not key.startswith("ne"))))
        timeouts.clear()
        module.update(model_out(P, Y))
        wait_for(lambda: module.compute()["auc-t|window_auc"] == 0.75)
        assert timeouts[0] > 0
    finally:
        module.shutdown()


def test_frozen_daemon_is_waited_for_once(start_daemon, open_module, timeouts):
    daemon = start_daemon()
    module = open_module(daemon.address, compute_timeout=0.5)
    module.update(model_out(P, Y))
    assert module.runs[0].compute(PATIENCE).rows == 4
    daemon.process.send_signal(signal.SIGSTOP)
    os.waitpid(daemon.process.pid, os.WUNTRACED)
    timeouts.clear()
    assert all(math.isnan(module.compute()["auc-t|window_auc"]) for _ in range(2))
    assert timeouts[0] > 0 and timeouts[1:] == [0]
    daemon.process.send_signal(signal.SIGCONT)
    wait_for(lambda: module.compute()["auc-t|window_auc"] == 0.75)


def test_daemon_too_slow_for_a_brief_read_is_still_found_to_be_back(start_daemon, open_module, monkeypatch):
    module = open_module(start_daemon.address, compute_timeout=0.5)
    module.update(model_out(P, Y))
    assert math.isnan(module.compute()["auc-t|window_auc"])
    run, compute = module.runs[0], module.runs[0].compute
    no_answer = compute(0)
    monkeypatch.setattr(run, "compute", lambda timeout: compute(timeout) if timeout else no_answer)
    start_daemon()
    assert wait_for(lambda: module.compute()["auc-t|window_auc"] == 0.75)


def test_ranks_without_a_process_group(daemon, open_module):
    zero, one = (open_module(daemon.address, world_size=2, rank=rank) for rank in range(2))
    zero.update(model_out(P[:2], Y[:2]))
    future = zero.async_compute()
    one.update(model_out(P[2:], Y[2:]))
    assert one.compute() == {}
    assert zero.compute()["auc-t|window_auc"].item() == future.result(PATIENCE)["auc-t|window_auc"].item() == 0.75
    for method in ("reset", "local_compute"):
        with pytest.raises(drop_in.RecMetricException, match=method):
            getattr(zero, method)()


RANK = """
metrics = {"auc": {"grouped_auc": True}, "tower_qps": {"warmup_steps": 1}}
config, clock = configure(drop_in, metrics, compute_on_all_ranks=True), Clock()
module, validation = (generate(config, server, world_size=2, rank=rank, run="job", clock=clock) for _ in range(2))
validation.update(model_out([[0.25], [0.75]][rank], [1 - rank], grouping_keys=[7]))
for clock.now, p, y in [[(0, 0.875, 1), (1, 0.625, 0), (4, 0.375, 1)], [(0, 0.125, 0)]][rank]:
    module.update(model_out([p], [y], grouping_keys=[7]))
results += [numbers(module.compute()), numbers(validation.compute())]
module.sync()
results.append(numbers(module.local_compute()))
module.unsync()
module.reset()
module.update(model_out([[0.25], [0.75]][rank], [1 - rank], grouping_keys=[7]))
results.append(numbers(module.compute()))
"""


@pytest.mark.parametrize("is_private", [False, True], ids=["named daemon", "private daemon"])
def test_ranks_of_a_process_group_with_uneven_updates_and_two_modules(daemon, tmp_path, is_private):
    zero, one = run_two_ranks(RANK, None if is_private else daemon.address, tmp_path)
    assert zero == one
    computed, validation, synced, after_reset = zero
    aucs = {"auc-t|window_auc": 0.75, "auc-t|window_grouped_auc": 0.75}
    assert computed == aucs | {"qps-t|lifetime_qps": 0.5, "qps-t|window_qps": 0.5, "qps-t|total_examples": 4}
    assert synced == {key.replace("|", "|local_"): value for key, value in computed.items()}
    for values in (validation, after_reset):
        assert (values["auc-t|window_auc"], values["qps-t|total_examples"]) == (0, 2)
