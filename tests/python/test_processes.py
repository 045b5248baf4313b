"""How a run lives with its trainer's exit, signals and forks."""

import gc
import os
import signal

import pytest
from trainer_support import P, Y, assert_known_values, children, holds_a_ring, is_gone, sender_of, trainer

import recmeter
from support.daemon import BIN_DIR
from support.waiting import PATIENCE, wait_for


def test_first_try_needs_no_server_and_loads_neither_grpc_nor_torch(tmp_path):
    (tmp_path / "started").write_text("")
    source = f"""
        with open("started", "a") as file:
            file.write("once")
        with recmeter.Run("first", window=10) as run:
            run.update(P, Y)
            snapshot = run.compute({PATIENCE})
            with run.evaluation("valid") as evaluation:
                evaluation.update(P, Y)
        print(snapshot.backend, run.latest().rows, evaluation.result.tasks["default"].window["auc"])
        print(sorted({{"grpc", "google.protobuf", "torch"}} & set(sys.modules)))
        input()
    """
    with trainer(tmp_path, source) as process:
        assert process.stdout.readline() == "cpu 4 0.75\n"
        assert process.stdout.readline() == "[]\n"
        assert children(process.pid, "") == []
        assert not holds_a_ring(process.pid)
    assert (tmp_path / "started").read_text() == "once"


@pytest.fixture
def programs(monkeypatch, tmp_path):
    """A folder with all the package's programs but recmeterd."""
    for name in ("librecmeter_python.so", "recmeter-sender"):
        (tmp_path / name).symlink_to(BIN_DIR / name)
    monkeypatch.setenv("RECMETER_BIN_DIR", str(tmp_path))
    return tmp_path


def test_missing_daemon_says_how_to_get_one(programs):
    with pytest.raises(recmeter.RecmeterError, match=r"recmeterd is missing.*dev build"):
        recmeter.Run("first")


@pytest.mark.parametrize("name", ["recmeterd", "recmeter-sender"])
def test_program_that_fails_to_start(programs, name):
    (programs / "recmeterd").symlink_to(BIN_DIR / "recmeterd")
    (programs / name).unlink()
    (programs / name).write_text("#!/bin/sh\nexit 1\n")
    (programs / name).chmod(0o755)
    with pytest.raises(recmeter.RecmeterError, match=f"{name} did not start"):
        recmeter.Run("first")
    assert children(os.getpid(), str(programs)) == []


def test_client_leaves_its_process_safe_to_fork_and_ends_with_it(tmp_path, daemon):
    source = f"""
        client = recmeter.Client({daemon.address!r})
        client.metrics()
        if os.fork() == 0:
            try:
                client.metrics()
            except recmeter.RecmeterError as error:
                print(error)
            print(recmeter.Client({daemon.address!r}).metrics()[0].name)
            sys.exit()
        os.wait()
        print(client.metrics()[0].name, "grpc" in open("/proc/self/maps").read())
        input()
    """
    with trainer(tmp_path, source) as process:
        assert "a forked process must open its own" in process.stdout.readline()
        assert [process.stdout.readline(), process.stdout.readline()] == ["auc\n", "auc False\n"]
        sender = sender_of(process.pid)
    wait_for(lambda: is_gone(sender))


@pytest.mark.parametrize(("ending", "clean"), [("pass", True), ("1 / 0", False), ("input()", False)])
def test_exit_flushes_even_after_a_crash_or_ctrl_c(tmp_path, daemon, client, run_name, ending, clean):
    source = f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        run = recmeter.Run({run_name!r}, window=10_000, close_timeout={PATIENCE})
        for _ in range(100):
            run.update(P, Y)
        print("trained")
        {ending}
    """
    with trainer(tmp_path, source, RECMETER_SERVER=daemon.address) as process:
        assert process.stdout.readline() == "trained\n"
        if ending == "input()":
            os.killpg(process.pid, signal.SIGINT)
        process.wait(PATIENCE)
    snapshot = client.snapshot(run_name)
    assert_known_values(snapshot, rows=400)
    assert snapshot.ranks[0].closed == clean


def test_a_run_that_is_dropped_ends_its_processes_once_its_evaluation_is_too():
    def processes():
        return {*children(os.getpid(), "recmeterd"), *children(os.getpid(), "recmeter-sender")}

    before = processes()
    with recmeter.Run("dropped", window=100).evaluation("valid") as evaluation:
        gc.collect()
        evaluation.update(P, Y)
    assert (evaluation.result.rows, len(processes() - before)) == (4, 2)
    del evaluation
    wait_for(lambda: processes() <= before)


def test_a_dropped_run_may_be_collected_while_threading_holds_its_locks(tmp_path):
    source = """
        import gc, threading
        for allocations in range(12):
            gc.collect()
            gc.disable()
            cycle = [recmeter.Run("dropped", window=100)]
            cycle.append(cycle)
            del cycle
            (thread := threading.Thread()).start()
            gc.set_threshold(gc.get_count()[0] + allocations - 1)
            gc.enable()
            thread.join()
            gc.set_threshold(700)
    """
    with trainer(tmp_path, source) as process:
        assert process.wait(PATIENCE) == 0


def test_a_run_that_is_dropped_just_before_the_exit_delivers_its_rows(tmp_path, daemon, client, run_name):
    source = f"""
        def train():
            run = recmeter.Run({run_name!r}, window=10_000, close_timeout={PATIENCE})
            for _ in range(100):
                run.update(P, Y)
        train()
    """
    with trainer(tmp_path, source, RECMETER_SERVER=daemon.address) as process:
        assert process.wait(PATIENCE) == 0
    snapshot = client.snapshot(run_name)
    assert_known_values(snapshot, rows=400)
    assert snapshot.ranks[0].closed


def test_killed_trainer_leaves_nothing_although_its_worker_lives(tmp_path):
    source = f"""
        run = recmeter.Run("killed", window=10)
        run.update(P, Y)
        run.compute({PATIENCE})
        if os.fork() == 0:
            print(os.getpid())
        sys.stdin.read()
    """
    with trainer(tmp_path, source) as process:
        worker = int(process.stdout.readline())
        sender, (daemon,) = sender_of(process.pid), children(process.pid, "recmeterd")
        assert holds_a_ring(process.pid)
        process.kill()
        wait_for(lambda: is_gone(sender) and is_gone(daemon))
        assert not is_gone(worker)
        assert not holds_a_ring(worker)


def test_forked_child_cannot_touch_the_run(tmp_path):
    source = f"""
        with recmeter.Run("forked", window=10) as run:
            run.update(P, Y)
            if os.fork() == 0:
                try:
                    run.update(P, Y)
                except recmeter.RecmeterError as error:
                    print(error)
                run.close()
                sys.exit()  # Through the `with` block and the exit handlers.
            print(os.wait()[1])
            run.update(P, Y)
            snapshot = run.compute({PATIENCE})
            print(snapshot.rows, snapshot.ranks[0].closed)
    """
    with trainer(tmp_path, source) as process:
        refusal, status, result = process.stdout.read().splitlines()
    assert "a forked process must open its own" in refusal
    assert (status, result) == ("0", "8 False")


def test_data_loader_workers_fork_each_epoch(tmp_path):
    source = f"""
        import torch
        rows = torch.utils.data.TensorDataset(torch.tensor(P * 10), torch.tensor(Y * 10))
        loader = torch.utils.data.DataLoader(rows, batch_size=4, num_workers=2, multiprocessing_context="fork")
        with recmeter.Run("loader", window=1000) as run:
            for epoch in range(3):
                for predictions, labels in loader:
                    run.update(predictions, labels)
                snapshot = run.compute({PATIENCE})
        print(snapshot.rows, snapshot.tasks["default"].window["auc"])
    """
    with trainer(tmp_path, source) as process:
        assert process.stdout.read() == "120 0.75\n"
        assert process.wait(PATIENCE) == 0
