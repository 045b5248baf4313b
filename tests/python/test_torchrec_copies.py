"""A model that holds recmeter.torchrec's metrics is copied, pickled and saved whole."""

import copy
import io
import os
import pickle

import pytest
import torch
from torchrec_support import drop_in, model_out, model_with, numbers
from trainer_support import P, Y, children

import recmeter

AUC = "auc-t|window_auc"


def test_a_copy_has_rows_of_its_own_and_leaves_the_name_alone(daemon, client, open_module, run_name, logged):
    module = open_module(daemon.address, throughput=drop_in.ThroughputDef())
    module.update(model_out(P, Y))
    module.async_compute().result()
    before = set(children(os.getpid(), ""))
    other = copy.deepcopy(model_with(module)).eval()["metrics"]
    other.load_state_dict(module.state_dict())
    torch.testing.assert_close(other.state_dict(), module.state_dict())
    copy.deepcopy(other).shutdown()
    assert set(children(os.getpid(), "")) <= before

    other.update(model_out(P, 1 - Y))
    module.update(model_out(P, Y))
    assert (module.compute()[AUC], other.compute()[AUC], module.training) == (0.75, 0.25, True)
    assert other.compute()["throughput-throughput|total_examples"] == 8
    assert (client.snapshot(run_name).rows, client.snapshot(f"{run_name}.copy").rows) == (8, 4)
    assert logged("not restored") == logged("a copy has rows of its own") == 1
    del other
    assert set(children(os.getpid(), "")) <= before


@pytest.mark.parametrize("through", [lambda model: model, copy.deepcopy], ids=["original", "copy"])
def test_a_saved_model_is_a_checkpoint(start_daemon, open_module, tmp_path, through):
    server = start_daemon("--data-dir", tmp_path).address
    module = open_module(server, credentials=recmeter.Credentials(token="secret"))
    module.update(model_out(P, Y))
    torch.save(through(model_with(module)), file := io.BytesIO())
    module.update(model_out(P, Y))
    module.shutdown()
    assert b"secret" not in file.getvalue()

    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)["metrics"]
    if through is copy.deepcopy:  # Its state dict is the original's.
        state, loaded = loaded.state_dict(), open_module(server)
        loaded.load_state_dict(state)
    loaded.update(model_out(P, 1 - Y))
    assert (loaded.compute()[AUC], loaded.runs[0].compute().rows) == (0.5, 8)
    loaded.shutdown()


def test_a_pickle_of_a_private_daemons_module_says_that_it_begins_empty(open_module, logged):
    module = open_module(None)
    fresh = pickle.loads(pickle.dumps(module))
    assert logged("") == 0
    module.update(model_out(P, Y))
    used = pickle.loads(pickle.dumps(module))
    assert logged("a private daemon keeps no checkpoints") == 1
    for each in (fresh, used):
        each.update(model_out(P, 1 - Y))
    assert [numbers(each.compute())[AUC] for each in (module, fresh, used)] == [0.75, 0.25, 0.25]
