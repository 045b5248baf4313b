"""Makes the pinned TorchRec importable with the pinned PyTorch."""

import importlib
import sys

# TorchRec 1.9 looks for these where FBGEMM 1.7 has moved them, and that FBGEMM needs a newer PyTorch.
_MOVED = {"tbe.monitoring": "runtime_monitor", "tbe.config": "split_table_batched_embeddings_ops_common"}


def import_torchrec() -> None:
    """Call it before importing anything from `torchrec`. It takes seconds."""
    if "torchrec" not in sys.modules:
        for new, old in _MOVED.items():
            sys.modules[f"fbgemm_gpu.{new}"] = importlib.import_module(f"fbgemm_gpu.{old}")
        importlib.import_module("torchrec")
