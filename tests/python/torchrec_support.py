"""Builds modules of recmeter.torchrec, and feeds them."""

import contextlib
import json
import subprocess
import sys
import uuid

import torch
from trainer_support import trainer_environment

import recmeter.torchrec as drop_in
from support.daemon import BIN_DIR, ROOT
from support.waiting import PATIENCE

NAN = float("nan")


def configure(api, metrics, tasks=("t",), window=1000, **fields):
    """`api` has the configuration types. `metrics` maps a metric's name to its arguments, `tasks` to their options."""
    infos = []
    for name in tasks:
        options = dict(tasks[name]) if isinstance(tasks, dict) else {}
        if sessions := options.get("session_metric_def"):
            options["session_metric_def"] = api.SessionMetricDef(**sessions)
        infos.append(api.RecTaskInfo(name, f"{name}.y", f"{name}.p", f"{name}.w", **options))
    definitions = {
        api.RecMetricEnum(name): api.RecMetricDef(infos, window_size=window, arguments=dict(arguments or {}))
        for name, arguments in metrics.items()
    }
    return api.MetricsConfig(infos, definitions, **fields)


def generate(config, server, device="cpu", *, batch_size=4, world_size=1, rank=0, stages=None, **module_kwargs):
    defaults = {"run": uuid.uuid4().hex, "buffer_bytes": 1 << 20, "on_full": "block", "compute_timeout": PATIENCE}
    return drop_in.generate_metric_module(
        module_kwargs.pop("metric_class", drop_in.RecMetricModule),
        config,
        batch_size,
        world_size,
        rank,
        module_kwargs.pop("state_metrics", {}),
        torch.device(device),
        batch_size_stages=stages,
        module_kwargs={"server": server, **defaults, **module_kwargs},
    )


@contextlib.contextmanager
def opened(config, server, device, **options):
    """Deletes the module's runs afterwards, so that the daemon has room for any number of tests."""
    module = generate(config, server, device, **options)
    try:
        yield module
    finally:
        module.shutdown()
    delete_runs(module, server)


def delete_runs(module, server):
    for run in module.runs:  # A module without updates may not have opened it.
        subprocess.run([BIN_DIR / "recmeter", "delete", run.name, "--server", server], capture_output=True, check=False)


def model_out(p, y, w=None, *, task="t", device="cpu", **inputs):
    columns = {f"{task}.p": p, f"{task}.y": y, f"{task}.w": [1.0] * len(y) if w is None else w}
    out = {name: torch.as_tensor(values, dtype=torch.float32) for name, values in columns.items()}
    out |= {name: torch.as_tensor(values) for name, values in inputs.items()}
    return {name: tensor.to(device) for name, tensor in out.items()}


def numbers(results):
    return {key: value.squeeze().tolist() for key, value in results.items()}


def model_with(metrics):
    return torch.nn.ModuleDict({"layer": torch.nn.Linear(2, 1), **({"metrics": metrics} if metrics else {})})


def through_torch_save(model, folder):
    """Saves a model. Returns a function that loads it strictly into another, and checks that its weights arrived."""
    torch.save(model.state_dict(), folder / "model.pt")
    return _checked(model, lambda other: other.load_state_dict(torch.load(folder / "model.pt", weights_only=True)))


def through_distributed_checkpoint(model, folder):
    """As `through_torch_save`."""
    from torch.distributed import checkpoint
    from torch.distributed.checkpoint.state_dict import get_model_state_dict, set_model_state_dict

    def load(other):
        state = get_model_state_dict(other)
        checkpoint.load(state, checkpoint_id=folder)
        set_model_state_dict(other, state)

    checkpoint.save(get_model_state_dict(model), checkpoint_id=folder)
    return _checked(model, load)


def _checked(model, load):
    def load_and_check(other):
        load(other)
        assert torch.equal(next(other.parameters()), next(model.parameters()))

    return load_and_check


_RANK = """
import json, sys, torch
import recmeter.torchrec as drop_in
from torchrec_support import *

rank, server, folder, results = int(sys.argv[1]), sys.argv[2] or None, sys.argv[3], []
torch.distributed.init_process_group("gloo", f"file://{{folder}}/store", rank=rank, world_size=2)
{}
print(json.dumps(results))
torch.distributed.barrier()
torch.distributed.destroy_process_group()
"""


def run_two_ranks(source, server, folder):
    """Returns the `results` of each. The script also has `rank`, `server`, `folder` and a process group."""
    options = {"env": trainer_environment(GLOO_SOCKET_IFNAME="lo"), "cwd": ROOT / "tests/python"}
    with contextlib.ExitStack() as stack:
        ranks = []
        for rank in "01":
            command = [sys.executable, "-c", _RANK.format(source), rank, server or "", folder]
            ranks.append(subprocess.Popen(command, stdout=subprocess.PIPE, **options))
            stack.callback(ranks[-1].kill)
        return [json.loads(rank.communicate(timeout=PATIENCE)[0]) for rank in ranks]


class Clock:
    now = 0.0

    def __call__(self):
        return self.now
