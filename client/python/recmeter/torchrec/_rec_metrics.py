"""The metrics of a module's tasks: its runs, and tower QPS."""

import contextlib
import itertools
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from recmeter.torchrec._batches import Update, sessions_from_lengths
from recmeter.torchrec._config import RecMetricEnum, RecMetricException
from recmeter.torchrec._context import Context
from recmeter.torchrec._feed import Feed
from recmeter.torchrec._plan import Selected
from recmeter.torchrec._rates import TowerQps
from recmeter.torchrec._rec_metric import RecMetric
from recmeter.torchrec._results import DeferrableMetrics, Reading, to_tensors
from recmeter.torchrec._table import CANDIDATES_INPUT
from recmeter.torchrec._tokens import ResumeTokens

_BAD_LENGTHS = "num_candidates must be session lengths that add up to the batch's rows"


class RecMetrics(torch.nn.Module):
    """A module's `rec_metrics`. A subclass of the module that finds the tensors by itself calls `update`."""

    _anchor: Tensor

    def __init__(self, feeds: list[Feed], towers: list[TowerQps], selected: list[Selected], context: Context) -> None:
        super().__init__()
        self.feeds = feeds
        self.context = context
        self._by_metric = [list(items) for _, items in itertools.groupby(selected, lambda item: item.metric)]
        # These two names are part of the state dict's keys.
        self.resume_token = ResumeTokens({str(feed.window): feed for feed in feeds})
        self.tower_qps = torch.nn.ModuleList(towers)
        self.register_buffer("_anchor", torch.zeros(1, device="cpu"), persistent=False)  # Follows `to`.
        self._towers = towers
        gauc = [item for item in selected if item.metric is RecMetricEnum.GAUC]
        self._gauc_tasks = [item.task.name for item in gauc if not item.arguments.get("session_key")]
        self._inputs = sorted({name for feed in feeds for name in feed.shaper.input_names} - {CANDIDATES_INPUT})
        self._had_bad_lengths: Tensor | None = None
        self._synced_towers: list[Reading] | None = None

    def __len__(self) -> int:
        return len(self._by_metric)

    def __getitem__(self, index: int) -> RecMetric:
        return self.rec_metrics[index]

    @property
    def rec_metrics(self) -> list[RecMetric]:
        """Not kept, since a cycle would keep the runs of a dropped copy open."""
        return [RecMetric(self, items) for items in self._by_metric]

    @property
    def device(self) -> torch.device:
        return self._anchor.device

    @property
    def required_inputs(self) -> list[str] | None:
        return self.get_required_inputs()

    def get_required_inputs(self, only: RecMetricEnum | None = None) -> list[str] | None:
        if only is None:
            return list(self._inputs) or None
        own = {name for feed in self.feeds for name in feed.shaper.inputs_by_metric[only]}
        return sorted(own - {CANDIDATES_INPUT}) or None

    def update(
        self,
        *,
        predictions: Mapping[str, Tensor],
        labels: Mapping[str, Tensor],
        weights: Mapping[str, Tensor] | None = None,
        required_inputs: Mapping[str, Tensor] | None = None,
        num_candidates: Tensor | None = None,
    ) -> None:
        """Takes tensors by task. A task that is missing from `predictions` is skipped."""
        if not (
            isinstance(predictions, Mapping) and isinstance(labels, Mapping) and isinstance(weights, Mapping | None)
        ):
            raise TypeError("predictions, labels and weights must be dicts by task; stacked tensors are not supported")
        inputs = dict(required_inputs or {})
        if rows := max((labels[task].numel() for task in self._gauc_tasks if task in predictions), default=0):
            inputs[CANDIDATES_INPUT] = self._sessions(num_candidates, rows)
        update = Update(predictions, labels, weights or {}, inputs)
        batches = [feed.shaper.shape(update) for feed in self.feeds]  # A wrong shape is found before anything is sent.
        for feed, batch in zip(self.feeds, batches, strict=True):
            feed.send(batch, self.training)
        if self._towers:
            now = self.context.clock()
            for tower in self._towers:
                if tower.task in labels and (count := labels[tower.task].numel()):
                    tower.update(count, now)

    def compute(self, only: RecMetricEnum | None = None) -> DeferrableMetrics:
        """A collective."""
        self._level()
        towers, deadline = self.read_towers(), self.context.new_deadline()
        readings = [*towers, *self.read_runs(deadline)] if self.context.reports_tasks else []
        self._settle(deadline)
        return self._results(readings, only)

    def local_compute(self, only: RecMetricEnum | None = None) -> DeferrableMetrics:
        towers = self._synced_towers if self.context.ranks.world_size > 1 else self.read_towers()
        if towers is None:
            raise RecMetricException("local_compute cannot be honoured: recmeterd keeps no values for a single rank")
        self.continue_runs()
        return self._results([*towers, *self.read_runs(self.context.new_deadline())], only, "local_")

    def sync(self) -> None:
        """A collective."""
        if self.context.ranks.can_gather:
            self._level()
            self._synced_towers = self.read_towers()

    def unsync(self) -> None:
        self._synced_towers = None

    def continue_runs(self) -> None:
        """Comes before `read_runs`, on the trainer's thread."""
        for feed in self.feeds:
            feed.use_token()
            feed.catch_up(feed.step)

    def read_towers(self) -> list[Reading]:
        """A collective."""
        gather = self.context.ranks.gather
        return [reading for tower in self._towers for reading in tower.read(gather(tower.tallies(), self.device))]

    def read_runs(self, deadline: float) -> list[Reading]:
        readings = [reading for feed in self.feeds for reading in feed.read(deadline)]
        if self._had_bad_lengths is not None and self._had_bad_lengths.item():
            self.context.reporter.warn_once("lengths", f"gauc has had wrong sessions: {_BAD_LENGTHS}")
        return readings

    def reset(self) -> None:
        """A collective."""
        self.context.ranks.require_group("reset")
        for tower in self._towers:
            tower.reset()
        self._level(needs_values=False)
        for feed in self.feeds:
            feed.request_reset()
        self._settle(self.context.new_deadline())

    def close(self) -> None:
        with contextlib.ExitStack() as runs:
            for feed in self.feeds:
                runs.callback(feed.run.close)

    def _results(self, readings: Sequence[Reading], only: RecMetricEnum | None, infix: str = "") -> DeferrableMetrics:
        return to_tensors((each for each in readings if only in (None, each.metric)), self.device, infix)

    def _level(self, needs_values: bool = True) -> None:
        """A collective. Ranks may have had different numbers of updates, and a read waits for a step on all of them.

        A rank that still holds a token does with it what those with updates have done.
        """
        mine = [number for feed in self.feeds for number in (feed.step, feed.has_used_token)]
        largest = self.context.ranks.largest(mine, self.device)
        for feed, step, is_used in zip(self.feeds, largest[::2], largest[1::2], strict=True):
            if is_used or (needs_values and step == 0):
                feed.use_token()
            else:
                feed.drop_token()
            feed.catch_up(step)

    def _settle(self, deadline: float) -> None:
        """A collective, after `_level`. Makes the resets that are due, and holds every rank back until then."""
        if self.context.ranks.rank == 0:
            for feed in self.feeds:
                feed.reset_if_due(deadline)
        mine = [int(feed.reset_is_due and self.context.ranks.rank == 0) for feed in self.feeds]
        for feed, is_due in zip(self.feeds, self.context.ranks.largest(mine, self.device), strict=True):
            feed.reset_is_due = bool(is_due)

    def _sessions(self, lengths: Tensor | None, rows: int) -> Tensor:
        if not isinstance(lengths, Tensor):
            raise ValueError("gauc needs update's keyword num_candidates, a tensor, or else the argument session_key")
        sessions, is_bad = sessions_from_lengths(lengths, rows)
        if is_bad.is_cuda:  # Looking now would wait for the GPU.
            self._had_bad_lengths = is_bad if self._had_bad_lengths is None else is_bad | self._had_bad_lengths
        elif is_bad:
            raise ValueError(f"{_BAD_LENGTHS}, {rows}")
        return sessions
