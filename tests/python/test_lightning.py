"""The Lightning example's logged values equal scikit-learn's, and its run resumes with its checkpoint."""

import math
import runpy
import subprocess
import sys

import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.environments import LightningEnvironment
from sklearn.metrics import roc_auc_score
from trainer_support import P, Y, trainer_environment

import recmeter
from recmeter.lightning import RecmeterCallback
from support.daemon import ROOT

EXAMPLE = ROOT / "examples" / "train_lightning.py"


def test_example_with_two_ranks_and_a_resume(tmp_path, start_daemon):
    daemon = start_daemon("--data-dir", tmp_path / "data")
    environment = trainer_environment(RECMETER_SERVER=daemon.address, GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")

    def train(version, *flags):
        subprocess.run([sys.executable, EXAMPLE, "--folder", tmp_path, *flags], env=environment, check=True)
        folder = tmp_path / "lightning_logs" / f"version_{version}"
        return pd.read_csv(folder / "metrics.csv"), folder / "checkpoints" / "last.ckpt"

    logged, checkpoint = train(0, "--ranks=2", "--epochs=2")
    example = runpy.run_path(str(EXAMPLE))
    model = example["ClickModel"].load_from_checkpoint(checkpoint)
    features, labels, _ = example["generate"](1000, 2).tensors
    with torch.no_grad():
        expected = roc_auc_score(labels, torch.cat([model(part) for part in features.split(100)]))
    assert expected > 0.75
    for column in ("valid/click/auc", "epoch_auc"):
        assert logged[column].dropna().iloc[-1] == pytest.approx(expected, rel=2**-23)
    assert logged["train/rows"].max() == 2 * 4000

    with recmeter.Run("lightning", server=daemon.address) as other:  # The checkpoint must take the name back.
        other.update([0.5], [1])
    train(1, "--epochs=3", f"--resume={checkpoint}")
    with recmeter.Client(daemon.address) as client:
        assert client.snapshot("lightning").rows == 3 * 4000


class Fixed(pl.LightningModule):
    """Its predictions are its inputs."""

    def __init__(self):
        super().__init__()
        self.unused = torch.nn.Parameter(torch.zeros(()))

    def training_step(self, batch):
        return {"loss": self.unused * 0, "predictions": batch[0], "labels": batch[1]}

    validation_step = test_step = training_step

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


def make_trainer(epochs, callbacks, **options):
    options = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar"], False) | options
    return pl.Trainer(
        accelerator="cpu", devices=1, max_epochs=epochs, callbacks=callbacks, plugins=LightningEnvironment(), **options
    )


@pytest.mark.filterwarnings("ignore")
def test_a_run_follows_the_model_through_fits_saves_and_tests(tmp_path, start_daemon, monkeypatch, logged):
    monkeypatch.setenv("WORLD_SIZE", "2")  # As when one rank goes on alone.
    server = start_daemon("--data-dir", tmp_path / "data").address
    batches, callback = torch.utils.data.DataLoader([(P, Y)] * 3, batch_size=None), RecmeterCallback(server=server)

    with recmeter.Client(server) as client:
        (trainer := make_trainer(1, callback)).fit(model := Fixed(), batches)
        trainer.save_checkpoint(checkpoint := tmp_path / "first.ckpt")
        trainer.fit_loop.max_epochs = 3
        trainer.fit(model, batches)
        assert client.snapshot("Fixed").rows == 3 * 12

        assert make_trainer(1, callback).test(model, batches, ckpt_path=checkpoint)[0]["test/default/auc"] == 0.75
        assert (client.evaluation("Fixed", "test").step, client.snapshot("Fixed").rows) == (3, 3 * 12)
        make_trainer(1, callback).fit(Fixed(), batches)  # Another model, which is not the tested checkpoint's.
        assert client.snapshot("Fixed").rows == 12
        make_trainer(2, callback).fit(model, batches, ckpt_path=checkpoint)
        assert client.snapshot("Fixed").rows == 2 * 12
    assert logged("") == 0


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("check_at_epoch_end", [False, True])
def test_an_incomplete_evaluation_neither_chooses_a_checkpoint_nor_stops_training(tmp_path, check_at_epoch_end):
    key, seen = "valid/default/auc", []

    class Flawed(Fixed):
        def validation_step(self, batch, index):
            is_flawed = self.current_epoch in (0, 2, 3)  # Its ids come again, with other labels.
            labels = 1 - Y if is_flawed and index else Y
            return {"predictions": P, "labels": labels, "example_ids": range(4)}

        def on_train_epoch_end(self):
            seen.append(self.trainer.callback_metrics[key].item())

    best = pl.callbacks.ModelCheckpoint(tmp_path, "{epoch}", monitor=key, mode="max", save_top_k=2)
    stopper = pl.callbacks.EarlyStopping(key, mode="max", patience=2, check_on_train_epoch_end=check_at_epoch_end)
    batches = torch.utils.data.DataLoader([(P, Y)] * 2, batch_size=None)
    make_trainer(9, [stopper, RecmeterCallback(), best], enable_checkpointing=True).fit(Flawed(), batches, batches)
    assert seen == pytest.approx([math.nan, 0.75, math.nan, math.nan, 0.75, 0.75], nan_ok=True)
    assert sorted(path.stem for path in tmp_path.iterdir()) == ["epoch=1", "epoch=4"]


@pytest.mark.filterwarnings("ignore")
def test_refused_options_end_the_job_only_if_it_monitors_their_values():
    batches = torch.utils.data.DataLoader([(P, Y)] * 2, batch_size=None)
    make_trainer(1, [RecmeterCallback(metrics=["acu"])]).fit(Fixed(), batches, batches)
    stopper = pl.callbacks.EarlyStopping("valid/default/auc")
    with pytest.raises(ValueError, match='unknown metric "acu"'):
        make_trainer(1, [RecmeterCallback(metrics=["acu"]), stopper]).fit(Fixed(), batches, batches)


@pytest.mark.filterwarnings("ignore")
def test_a_validation_step_that_returns_nothing_ends_the_job_only_if_it_monitors_the_values():
    class Silent(Fixed):
        def validation_step(self, batch):
            pass

    batches = torch.utils.data.DataLoader([(P, Y)] * 2, batch_size=None)
    make_trainer(1, [RecmeterCallback()]).fit(Silent(), batches, batches)
    stopper = pl.callbacks.EarlyStopping("valid/default/auc")
    with pytest.raises(ValueError, match="validation_step or test_step must return a dict"):
        make_trainer(1, [RecmeterCallback(), stopper]).fit(Silent(), batches, batches)
