"""However a job is launched, its ranks find each other, and those of no other start."""

import concurrent.futures
import json
import signal
import socket
import subprocess
import sys
import textwrap
import time

import pytest
from trainer_support import P, Y, assert_known_values, trainer_environment

import recmeter
from support.waiting import PATIENCE, wait_for

# Rank 1 flips the labels, so that the ranks have an AUC of 0.75 and 0.25, and of 0.5 together.
PRELUDE = f"""
import json, os, sys, uuid
from pathlib import Path
import recmeter
from support.waiting import PATIENCE, wait_for

def send(run, rank):
    run.update({P.tolist()}, [1 - rank, rank] * 2)

def report(what, value):
    if isinstance(value, recmeter.Snapshot):
        value = [value.tasks["default"].window["auc"], value.rows, value.incomplete]
    Path(f"{{uuid.uuid4()}}.report").write_text(json.dumps([what, value]))

def tell(event):
    Path(event).touch()

def wait_until(event):
    wait_for(Path(event).exists)
"""
BOTH_RANKS = [0.5, 8, False]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Job:
    """A script in a folder of its own."""

    def __init__(self, folder, source, **variables):
        self.folder = folder
        self.port = free_port()
        local = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(self.port), "GLOO_SOCKET_IFNAME": "lo"}
        self.environment = trainer_environment(OMP_NUM_THREADS="1", **local | variables)
        (folder / "job.py").write_text(PRELUDE + textwrap.dedent(source))

    def run(self, *launcher, **variables):
        command = [sys.executable, *launcher, "job.py"]
        return subprocess.run(command, env=self.environment | variables, cwd=self.folder, timeout=280).returncode

    def torchrun(self, *flags, **variables):
        static = ["--master-addr=127.0.0.1", f"--master-port={self.port}"]
        return self.run("-m", "torch.distributed.run", "--nproc-per-node=2", *static, *flags, **variables)

    def reports(self):
        found = {}
        for path in self.folder.glob("*.report"):
            what, value = json.loads(path.read_text())
            found.setdefault(what, []).append(value)
        return found


def test_spawned_ranks_have_no_variables(tmp_path, daemon, run_name):
    source = f"""
        import torch.distributed as dist, torch.multiprocessing as mp

        def open_runs(when):
            return {{
                f"named {{when}}": recmeter.Run({run_name!r} + when, server={daemon.address!r}, window=100),
                f"private {{when}}": recmeter.Run(when, window=100),
            }}

        def main(rank):
            runs = open_runs("before")
            too_early = recmeter.Run("too early", window=100)
            send(too_early, rank)
            dist.init_process_group("gloo", rank=rank, world_size=2)
            try:
                too_early.compute(PATIENCE)
            except ValueError as error:
                report("too early", "Call init_process_group first" in str(error))
            for what, run in (runs | open_runs("after")).items():
                send(run, rank)
                report(what, run.compute(PATIENCE))

            if rank == 1:  # A sweep under one name, in which rank 0 is two trials ahead.
                wait_until("ahead")
            for trial in (1, 2):
                with recmeter.Run("sweep", window=100) as run:
                    for _ in range(trial):
                        send(run, rank)
                    if rank == 1:
                        report(f"trial {{trial}}", run.compute(PATIENCE))
            tell("ahead")

            if rank == 0:
                with recmeter.Run("alone", window=100, world_size=1) as run:
                    send(run, rank)
                    report("alone", run.compute(PATIENCE))
            dist.barrier()
            dist.destroy_process_group()

        if __name__ == "__main__":
            mp.spawn(main, nprocs=2)
    """
    job = Job(tmp_path, source)
    assert job.run() == 0
    expected = {f"{server} {when}": [BOTH_RANKS] * 2 for server in ("named", "private") for when in ("before", "after")}
    others = {"trial 1": [BOTH_RANKS], "trial 2": [[0.5, 16, False]], "alone": [[0.75, 4, False]]}
    assert job.reports() == expected | others | {"too early": [True, True]}


@pytest.mark.parametrize("strategy", ["ddp", "ddp_spawn"])
def test_lightning(tmp_path, strategy):
    source = f"""
        import pytorch_lightning as pl, torch

        run = recmeter.Run("lightning", window=100)

        class Model(pl.LightningModule):
            def __init__(self):
                super().__init__()
                self.layer = torch.nn.Linear(1, 1)

            def training_step(self, batch, index):
                send(run, self.global_rank)
                return self.layer(batch).sum()

            def on_train_end(self):
                report("fit", run.compute(PATIENCE))

            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), lr=0.1)

        if __name__ == "__main__":
            quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar"], False)
            trainer = pl.Trainer(accelerator="cpu", devices=2, strategy={strategy!r}, max_epochs=1, **quiet)
            trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(2, 1)))
    """
    job = Job(tmp_path, source)
    assert job.run() == 0
    assert job.reports() == {"fit": [BOTH_RANKS] * 2}


RESTARTED = """
    rank = int(os.environ["RANK"])
    first_start = os.environ["FAIL"] == os.environ["TORCHELASTIC_RESTART_COUNT"]
    if os.environ["GROUP"]:
        import torch.distributed as dist
        agents = dist.TCPStore("127.0.0.1", int(os.environ["MASTER_PORT"]))
        for other in range(2 * (rank == 0 and not first_start)):  # Gloo would connect to the first start's addresses.
            agents.delete_key(f"default_pg/0//cpu//0/{other}")
        tell(f"tidy {rank} {first_start}")
        wait_until(f"tidy 0 {first_start}")
        dist.init_process_group("gloo")
    if first_start and rank == 1:
        wait_until("rank 0 has sent")
        sys.exit(1)
    if not first_start and rank == 0:
        wait_until("rank 1 has sent")
    with recmeter.Run(os.environ["RUN"], window=100) as run:
        send(run, rank)
        wait_for(lambda: run.stats().batches.acknowledged)
        tell(f"rank {rank} has sent")
        if first_start:
            wait_until("killed")
            os.kill(os.getpid(), 9)
        report("second start", run.compute(PATIENCE))
"""


@pytest.mark.parametrize(("restarted_by", "group"), [("hand", ""), ("torchrun", ""), ("torchrun", "gloo")])
def test_rank_1_misses_the_first_start_and_leads_the_second(tmp_path, daemon, client, run_name, group, restarted_by):
    job = Job(tmp_path, RESTARTED, RECMETER_SERVER=daemon.address, RUN=run_name, GROUP=group)
    if restarted_by == "torchrun":
        assert job.torchrun("--max-restarts=1", FAIL="0") == 0
    else:
        assert job.torchrun(FAIL="0") != 0
        assert job.torchrun(FAIL="never") == 0
    assert job.reports() == {"second start": [BOTH_RANKS] * 2}
    assert client.snapshot(f"{run_name}@1").rows == 4


def test_a_restart_on_two_nodes_without_a_process_group(tmp_path, daemon, client, run_name):
    """The nodes count restarts differently, so nothing in the environment tells the starts apart."""
    launcher = {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "1", "TORCHELASTIC_RUN_ID": "none"}
    job = Job(tmp_path, RESTARTED, RECMETER_SERVER=daemon.address, RUN=run_name, GROUP="", **launcher)

    def node(rank, restarts, fail):
        return job.run(RANK=rank, TORCHELASTIC_RESTART_COUNT=restarts, FAIL=fail)

    (tmp_path / "killed").touch()
    assert node("0", "0", "0") == -signal.SIGKILL
    wait_for(lambda: not any(rank.connected for rank in client.snapshot(run_name).ranks))
    time.sleep(0.02)  # The kernel gives a process's start in hundredths of a second.
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        assert list(pool.map(node, "01", "01", ["never"] * 2)) == [0, 0]
    assert job.reports() == {"second start": [BOTH_RANKS] * 2}


# Two nodes of one rank each, as their torchrun would start them. Each start is forked, to save importing PyTorch again.
TWO_HOSTS = """
    import socket, time
    import torch.distributed as dist, torch.multiprocessing as mp

    def node(rank, main, restarts):
        socket.gethostname = lambda: f"host {rank}"
        if restarts:
            os.environ.update(TORCHELASTIC_USE_AGENT_STORE="True", TORCHELASTIC_RESTART_COUNT=restarts[rank])
        store = dist.PrefixStore("agent", dist.FileStore("store", -1))
        for other in range(2 * (rank == 0)):
            store.delete_key(f"0//cpu//0/{other}")
        tell(f"tidy {rank} {main.__name__}")
        wait_until(f"tidy 0 {main.__name__}")
        dist.init_process_group("gloo", store=store, rank=rank, world_size=2)
        main(rank)
        dist.barrier()
        os._exit(0)

    def start(main, restarts=None):
        time.sleep(0.02)  # The kernel gives a process's start in hundredths of a second.
        mp.start_processes(node, (main, restarts), nprocs=2, start_method="fork")
"""


def test_restarts_on_two_hosts_whose_store_lives_on(tmp_path, daemon, run_name):
    source = f"""
    def take_part(rank, leader, what):
        if rank != leader:
            wait_until(what)
        with recmeter.Run({run_name!r}, window=100) as run:
            send(run, rank)
            wait_for(lambda: run.stats().batches.acknowledged)
            tell(what)
            if what != "first":
                report(what, run.compute(PATIENCE))

    def first(rank):
        if rank == 0:
            take_part(rank, 0, "first")

    def second(rank):
        take_part(rank, 1, "second")

    def third(rank):
        take_part(rank, 0, "third")

    start(first, "00")
    start(second, "01")
    start(third, "02")
    """
    job = Job(tmp_path, TWO_HOSTS + source, RECMETER_SERVER=daemon.address)
    assert job.run() == 0
    assert job.reports() == {"second": [BOTH_RANKS] * 2, "third": [BOTH_RANKS] * 2}


def test_every_rank_on_two_hosts_is_told_to_name_a_daemon(tmp_path):
    source = """
    def main(rank):
        try:
            if rank == 1:
                wait_until("rank 0 has sent")
            with recmeter.Run("hosts", window=100) as run:
                send(run, rank)
                tell("rank 0 has sent")
                wait_until("rank 1 has been told")
                run.compute(PATIENCE)
        except ValueError as error:
            report("told", "several hosts" in str(error) and "RECMETER_SERVER" in str(error))
            tell("rank 1 has been told")

    start(main)
    """
    job = Job(tmp_path, TWO_HOSTS + source)
    assert job.run() == 0
    assert job.reports() == {"told": [True, True]}


@pytest.mark.parametrize(
    "variables",
    [
        {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "1"},
        {"SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_NUM_NODES": "2"},
        {"OMPI_COMM_WORLD_SIZE": "2", "OMPI_COMM_WORLD_LOCAL_SIZE": "1"},
    ],
)
def test_a_launcher_that_spans_hosts_needs_a_named_daemon(variables, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(ValueError, match=r"several hosts.*RECMETER_SERVER"):
        recmeter.Run("hosts", rank=0, world_size=2).update(P, Y)


def test_a_lone_process_in_an_allocation_is_alone(open_run, monkeypatch):
    for name in ("SLURM_NTASKS", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_NUM_NODES", "OMPI_COMM_WORLD_SIZE"):
        monkeypatch.setenv(name, "4")
    monkeypatch.setenv("SLURM_PROCID", "0")
    run = open_run()
    run.update(P, Y)
    assert_known_values(run.compute(PATIENCE))


def test_a_world_size_without_a_rank_raises_at_the_first_update(open_run, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    run = open_run()
    with pytest.raises(ValueError, match=r"has no rank.*world_size=1"):
        run.update(P, Y)
    run.close()


def test_a_rank_that_is_the_only_one_to_open_the_run_is_told(open_run, logged):
    run = open_run(rank=0, world_size=2)
    run.update(P, Y)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(run.compute, PATIENCE)
        wait_for(lambda: logged("world_size=1"))
        open_run(rank=1, world_size=2).update(P, Y)
        assert_known_values(waiting.result(), rows=8)
