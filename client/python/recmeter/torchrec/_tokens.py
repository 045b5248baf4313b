"""The entries of a state dict that take a module's runs back to a checkpoint."""

import json
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from recmeter.torchrec._feed import Feed
from recmeter.torchrec._state import Entries

_TOKEN_BYTES = 256  # More than a token takes for each daemon, apart from the run's name.


class ResumeTokens(Entries):
    """One for each run, as bytes. Their number is fixed, for checkpoint libraries that load in place."""

    def __init__(self, feeds: Mapping[str, Feed]) -> None:
        super().__init__(feeds)
        self._feeds = feeds

    def _save(self) -> dict[str, Tensor]:
        entries = {}
        for name, feed in self._feeds.items():
            token = feed.save()
            text = json.dumps(token).ljust(_TOKEN_BYTES * feed.most_daemons + len(json.dumps(token["run"])))
            entries[name] = torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8).clone()
        return entries

    def _load(self, entries: Mapping[str, Any]) -> None:
        for name, feed in self._feeds.items():
            if name not in entries:
                feed.report_unrestored("the checkpoint has no token for this window size, as when TorchRec wrote it")
                continue
            try:
                state = json.loads(bytes(entries[name].to(torch.uint8).tolist()))
            except (AttributeError, RuntimeError, TypeError, ValueError) as error:
                feed.report_unrestored(f"the token is malformed ({error})")
            else:
                feed.load(state)
