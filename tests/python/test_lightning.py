"""The Lightning example's logged values equal scikit-learn's, and its run resumes with its checkpoint."""

import runpy
import subprocess
import sys

import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from trainer_support import trainer_environment

import recmeter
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
