"""Keeps the caller's environment out of the tests."""

import os

import pytest

_LAUNCHER = ("RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_PORT")
_LAUNCHER_PREFIXES = ("TORCHELASTIC_", "SLURM_", "OMPI_")
_CONNECTION = ("SERVER", "TOKEN", "TOKEN_FILE", "TLS", "TLS_CA", "TLS_CERT", "TLS_KEY")


def leave_any_job(monkeypatch: pytest.MonkeyPatch) -> None:
    """Unsets the variables that would give a run a rank, a daemon or credentials."""
    prefixed = [name for name in os.environ if name.startswith(_LAUNCHER_PREFIXES)]
    for name in (*_LAUNCHER, *prefixed, *(f"RECMETER_{suffix}" for suffix in _CONNECTION)):
        monkeypatch.delenv(name, raising=False)
