import numpy as np
import pytest
import torch
from retrieval_support import SELECTIONS


@pytest.fixture
def open_retrieval(open_run, backend_daemon):
    defaults = {"server": backend_daemon.address, "kind": "retrieval", "metrics": SELECTIONS}
    return lambda *tasks, **options: open_run(*tasks, **defaults | options)


@pytest.fixture(params=["numpy", "torch"])
def convert(request, device):
    return np.asarray if request.param == "numpy" else lambda values: torch.tensor(np.asarray(values), device=device)
