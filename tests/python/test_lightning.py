"""The Lightning example's logged values equal scikit-learn's, and its run resumes with its checkpoint."""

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

    test_step = training_step

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


@pytest.mark.filterwarnings("ignore")
def test_a_run_follows_the_model_through_fits_saves_and_tests(tmp_path, start_daemon, monkeypatch, logged):
    monkeypatch.setenv("WORLD_SIZE", "2")  # As when one rank goes on alone.
    server = start_daemon("--data-dir", tmp_path / "data").address
    batches, callback = torch.utils.data.DataLoader([(P, Y)] * 3, batch_size=None), RecmeterCallback(server=server)

    def make_trainer(epochs):
        quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar"], False)
        return pl.Trainer(
            accelerator="cpu", devices=1, max_epochs=epochs, callbacks=callback, plugins=LightningEnvironment(), **quiet
        )

    with recmeter.Client(server) as client:
        (trainer := make_trainer(1)).fit(model := Fixed(), batches)
        trainer.save_checkpoint(checkpoint := tmp_path / "first.ckpt")
        trainer.fit_loop.max_epochs = 3
        trainer.fit(model, batches)
        assert client.snapshot("Fixed").rows == 3 * 12

        assert make_trainer(1).test(model, batches, ckpt_path=checkpoint)[0]["test/default/auc"] == 0.75
        assert (client.evaluation("Fixed", "test").step, client.snapshot("Fixed").rows) == (3, 3 * 12)
        make_trainer(1).fit(Fixed(), batches)  # Another model, which the tested checkpoint has nothing to do with.
        assert client.snapshot("Fixed").rows == 12
        make_trainer(2).fit(model, batches, ckpt_path=checkpoint)
        assert client.snapshot("Fixed").rows == 2 * 12
    assert logged("") == 0
