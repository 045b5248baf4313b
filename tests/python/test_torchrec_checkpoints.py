"""recmeter.torchrec within a model's checkpoints."""

import json

import pytest
import torch
from torchrec_support import (
    delete_runs,
    model_out,
    model_with,
    numbers,
    run_two_ranks,
    through_distributed_checkpoint,
    through_torch_save,
)
from trainer_support import P, Y

import recmeter.torchrec as drop_in
from support.daemon import Daemon
from support.waiting import PATIENCE

pytestmark = [
    pytest.mark.filterwarnings("ignore:torch.distributed is disabled"),
]
each_format = pytest.mark.parametrize("transfer", [through_torch_save, through_distributed_checkpoint])

NE = pytest.approx(0.8038413)
WRONG = model_out([0.0625, 0.9375], [1, 0])
TOKEN = "rec_metrics.resume_token.1000"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon("--data-dir", tmp_path_factory.mktemp("data")) as daemon:
        yield daemon


def as_bytes(token):
    return torch.tensor(list(json.dumps(token).ljust(300).encode()), dtype=torch.uint8)


def auc_and_ne(module):
    values = numbers(module.compute())
    return values["auc-t|window_auc"], values["ne-t|lifetime_ne"]


@each_format
@pytest.mark.parametrize("in_new_start", [True, False], ids=["resume", "roll back"])
def test_checkpoint_takes_the_runs_back(daemon, open_module, tmp_path, logged, transfer, in_new_start):
    options = {"metrics": ("auc", "ne", "tower_qps"), "windows": {"auc": 6}, "throughput": drop_in.ThroughputDef()}
    module = open_module(daemon.address, **options)
    module.update(model_out(P[:2], Y[:2]))
    module.compute()
    load = transfer(model_with(module), tmp_path)
    module.update(WRONG)
    if in_new_start:
        module.shutdown()
        module = open_module(daemon.address, **options)
    load(model_with(module))
    module.update(model_out(P[2:], Y[2:]))
    assert auc_and_ne(module) == (0.75, NE)
    assert (module.compute()["qps-t|total_examples"], module.throughput_metric.total_examples) == (4, 8)
    assert module.runs[0].compute(PATIENCE).ranks[0].step == 2
    assert logged("") == 0


def test_reads_of_the_model_do_not_cost_the_checkpoint(start_daemon, open_module, tmp_path, device):
    server = start_daemon("--data-dir", tmp_path / "data", backend="gpu" if device == "cuda" else "cpu").address
    model = model_with(open_module(server, device=device))
    model.metrics.update(model_out(P, Y, device=device))
    load = through_torch_save(model, tmp_path)
    for _ in range(3):
        model.metrics.update(model_out(1 - P, Y, device=device))
        model.state_dict()
    model.metrics.shutdown()
    resumed = model_with(open_module(server, device=device))
    load(resumed)
    assert resumed.metrics.compute()["ne-t|lifetime_ne"].item() == NE


def test_checkpoint_in_the_layout_of_release_0_1_rewinds(daemon, open_module, run_name):
    first = open_module(daemon.address)
    first.update(model_out(P, Y))
    seen = first.runs[0].compute(PATIENCE)
    first.state_dict()
    first.update(WRONG)
    first.shutdown()
    token = {"version": 1, "run": run_name, "step": 1, "origin": f"{seen.run_id}/{seen.attempt}/0/4"}
    second = open_module(daemon.address)
    second.load_state_dict({TOKEN: as_bytes(token)})
    assert auc_and_ne(second) == (0.75, NE)


@each_format
@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"run": "of another name and length"}, "the token belongs to run"),
        ({"windows": {"auc": 8, "ne": 8}}, "no token for this window size"),
        ({"metrics": ("auc", "ne", "ctr")}, "its values are not restored"),
        ({"windows": {"auc": 8, "ne": 8}, "throughput": drop_in.ThroughputDef()}, "the throughput is not restored"),
    ],
    ids=["name", "window", "metrics", "throughput"],
)
def test_model_loads_with_another_configuration(daemon, open_module, tmp_path, logged, transfer, changes, cause):
    first = open_module(daemon.address, ("auc", "ne", "tower_qps"))
    first.update(WRONG)
    load = transfer(model_with(first), tmp_path)
    first.shutdown()
    second = open_module(daemon.address, **changes)
    load(model_with(second))
    assert second.compute()["auc-t|window_auc"].item() == 0.5
    second.update(model_out(P, Y))
    assert auc_and_ne(second) == (0.75, NE)
    assert logged(cause) == 1


@each_format
def test_only_the_metrics_may_be_absent_from_a_checkpoint(daemon, open_module, tmp_path, logged, transfer):
    load = transfer(model_with(None), tmp_path)
    model = model_with(open_module(daemon.address, ("ne", "tower_qps"), throughput=drop_in.ThroughputDef()))
    load(model)
    assert logged("not restored") == 3
    model["head"] = torch.nn.Linear(1, 1)
    with pytest.raises(BaseException, match=r"Missing key.*head\.(weight|bias)"):
        load(model)


@pytest.mark.parametrize("fate", ["deleted", "never kept", "no data folder"])
def test_module_begins_empty_if_the_daemon_cannot_rewind(daemon, start_daemon, open_module, logged, fate):
    server = start_daemon().address if fate == "no data folder" else daemon.address
    first = open_module(server)
    first.update(WRONG)
    first.compute()
    state = first.state_dict()
    first.shutdown()
    if fate == "deleted":
        delete_runs(first, server)
    elif fate == "never kept":
        token = json.loads(bytes(state[TOKEN].tolist()))
        state[TOKEN] = as_bytes(token | {"origin": token["origin"].replace("/1/", "/9/")})
    second = open_module(server)
    second.load_state_dict(state)
    assert second.compute()["auc-t|window_auc"].item() == 0.5
    second.update(model_out(P, Y))
    assert auc_and_ne(second) == (0.75, NE)
    assert logged("its values are not restored") == 1


def test_model_loads_while_the_daemon_is_away_and_the_rewind_follows(start_daemon, open_module, tmp_path):
    daemon = start_daemon("--data-dir", tmp_path)
    first = open_module(daemon.address)
    first.update(model_out(P[:2], Y[:2]))
    state = first.state_dict()
    first.update(WRONG)
    first.shutdown()
    daemon.stop()
    second = open_module(daemon.address, compute_timeout=0.2)
    second.load_state_dict(state)
    assert torch.equal(second.state_dict()[TOKEN], state[TOKEN])
    second.update(model_out(P[2:], Y[2:]))
    start_daemon("--data-dir", tmp_path)
    assert second.runs[0].compute(PATIENCE).tasks["t"].lifetime["ne"] == NE


def test_malformed_entries_are_logged(daemon, open_module, logged):
    module = open_module(daemon.address, throughput=drop_in.ThroughputDef())
    module.update(model_out(P, Y))
    texts = [b"", b"\xff\xff", b"[]", b'{"version": 99}']
    values = [None, "text", torch.full((2, 2), torch.nan), *(torch.tensor(list(text)) for text in texts)]
    keys = list(module.state_dict())
    for value in values:
        module.load_state_dict(dict.fromkeys(keys, value))
    assert logged("its values are not restored") == len(values)
    assert logged("the throughput is not restored: it is malformed") > 0
    assert auc_and_ne(module) == (0.75, NE) and module.throughput_metric.total_examples == 4


@pytest.mark.parametrize("evaluator_calls", ["eval", "reset"])
def test_evaluator_that_loads_the_model_leaves_the_trainer_alone(daemon, open_module, evaluator_calls):
    trainer, evaluator = open_module(daemon.address), open_module(daemon.address)
    trainer.update(model_out(P[:2], Y[:2]))
    evaluator.load_state_dict(trainer.state_dict())
    trainer.update(model_out(P[2:3], Y[2:3]))
    trainer.compute()
    getattr(evaluator, evaluator_calls)()
    evaluator.update(model_out(P, 1 - Y))
    assert evaluator.compute()["auc-t|window_auc"].item() == 0.25
    trainer.update(model_out(P[3:], Y[3:]))
    assert auc_and_ne(trainer) == (0.75, NE)


def test_module_that_only_ever_evaluates_continues(daemon, open_module):
    first, second = (open_module(daemon.address).eval() for _ in range(2))
    first.update(model_out(P[:2], Y[:2]))
    state = first.state_dict()
    first.shutdown()
    second.load_state_dict(state)
    second.update(model_out(P[2:], Y[2:]))
    assert auc_and_ne(second) == (0.75, NE)


RANK = """
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict, set_model_state_dict
from trainer_support import P, Y

def start():
    config = configure(drop_in, {"auc": {}, "tower_qps": {}}, throughput_metric=drop_in.ThroughputDef())
    module = generate(config, server, world_size=2, rank=rank, run="two ranks")
    return module, torch.nn.parallel.DistributedDataParallel(model_with(module))

module, model = start()
module.update(model_out([P[rank]], [Y[rank]]))
load = through_distributed_checkpoint(model, folder)
whole = get_model_state_dict(model, options=StateDictOptions(full_state_dict=True, cpu_offload=True))
broadcast = StateDictOptions(full_state_dict=True, broadcast_from_rank0=True)
for load in (load, lambda model: set_model_state_dict(model, whole, options=broadcast)):
    module.update(model_out([0.0625, 0.9375], [1, 0]))
    module.compute()
    module.shutdown()
    module, model = start()
    load(model)
    if rank == 0:
        module.update(model_out(P[2:], Y[2:]))
    results.append(numbers(module.compute()))
"""


def test_distributed_checkpoint_of_two_ranks(daemon, tmp_path):
    zero, _ = run_two_ranks(RANK, daemon.address, tmp_path)
    keys = ("auc-t|window_auc", "qps-t|total_examples", "throughput-throughput|total_examples")
    assert [[values[key] for key in keys] for values in zero] == [[0.75, 4, 16]] * 2
