"""A callback that streams a Lightning job's predictions to a run."""

import importlib
import importlib.util
import math
from collections.abc import Container, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from recmeter._config import Task, named_server
from recmeter._errors import RecmeterError, raise_refused_options, warn
from recmeter._evaluation import Evaluation
from recmeter._results import Snapshot
from recmeter._run import Run

if TYPE_CHECKING:
    from pytorch_lightning import Callback as _Callback
    from pytorch_lightning import LightningModule, Trainer
else:
    # Lightning comes under two names, and each one's Trainer takes only its own callbacks.
    _names = [
        name for name in ("lightning.pytorch", "pytorch_lightning") if importlib.util.find_spec(name.split(".")[0])
    ]
    _Callback = type("Callback", tuple(importlib.import_module(name).Callback for name in _names), {})

__all__ = ["RecmeterCallback"]

_ROWS = ("predictions", "labels", "weights", "grouping_keys", "inputs")
_EVALUATING_STEPS = "validation_step or test_step"
_CHECKING_HOOKS = ("on_train_epoch_end", "on_validation_end")  # Of EarlyStopping.


class RecmeterCallback(_Callback):
    """Feeds a run with the dicts that `training_step`, `validation_step` and `test_step` return.

    Their keys are the arguments of `Run.update`: "predictions" and "labels", and perhaps "weights", "grouping_keys" and
    "inputs". An evaluation's may have "example_ids". The live values go to the trainer's loggers under "train/". Those
    of evaluations are logged as "valid/TASK/METRIC" and "test/TASK/METRIC", where checkpoints and early stopping can
    monitor them. If an evaluation lacks rows they are NaN, and early stopping passes it over. The run's token is saved
    with each checkpoint.

    Args:
        name: The run's. Defaults to that of the LightningModule's class.
        tasks: As for `Run`, and so are the options.
    """

    def __init__(self, name: str | None = None, tasks: Sequence[str | Task] = ("default",), **options: Any) -> None:
        self.run: Run | None = None
        """Open while the trainer fits, validates or tests."""
        self._arguments = (name, tasks, options)
        self._evaluations: dict[str, Evaluation] = {}
        self._keys: dict[str, list[str]] = {}
        """By evaluation: what has been logged of it."""
        self._paused_stoppers: list[object] = []
        self._token: dict[str, Any] = {}
        """Where the model's training has got to, while this trains no run: from a checkpoint, or the last fit."""
        self._is_training = False
        self._step = self._logged_sequence = 0

    def setup(self, trainer: "Trainer", pl_module: "LightningModule", stage: str) -> None:
        name, tasks, options = self._arguments
        # Not the process group's: one rank may go on by itself, with another trainer.
        place: dict[str, Any] = {"rank": trainer.global_rank, "world_size": trainer.world_size}
        self.run = Run(type(pl_module).__name__ if name is None else name, tasks, **place | options)
        self._logged_sequence = 0

    def teardown(self, trainer: "Trainer", pl_module: "LightningModule", stage: str) -> None:
        self._close(None)

    def on_exception(self, trainer: "Trainer", pl_module: "LightningModule", exception: BaseException) -> None:
        self._close(exception)

    def state_dict(self) -> dict[str, Any]:
        return self._open.state_dict() if self._is_training else dict(self._token)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._token = state_dict

    def on_train_start(self, trainer: "Trainer", pl_module: "LightningModule") -> None:
        token, self._token, self._is_training = self._token, {}, True
        if trainer.global_step == 0:
            return
        if not token:
            warn(
                f"the metrics begin empty at step {trainer.global_step}: no daemon has kept those of the earlier steps"
            )
            return
        try:
            self._open.load_state_dict(token)
        except (RecmeterError, ValueError) as error:
            warn(f"the metrics do not continue from the checkpoint: {error}")

    def on_train_batch_start(self, trainer: "Trainer", pl_module: "LightningModule", *_: Any) -> None:
        self._step = trainer.global_step + 1  # Which the batches of an accumulated step share.

    def on_train_batch_end(self, trainer: "Trainer", pl_module: "LightningModule", outputs: Any, *_: Any) -> None:
        if outputs:  # Not a skipped batch.
            self._open.update(**_rows_of(outputs, "training_step", _ROWS), step=self._step)
        every = getattr(trainer, "log_every_n_steps", 0)
        if every and trainer.is_global_zero and trainer.global_step % every == 0:
            self._log(trainer, self._open.latest())

    def on_train_epoch_end(self, trainer: "Trainer", pl_module: "LightningModule") -> None:
        if trainer.is_global_zero and trainer.loggers:
            self._log(trainer, self._open.compute())

    def on_validation_epoch_start(self, trainer: "Trainer", pl_module: "LightningModule") -> None:
        if not trainer.sanity_checking:
            self._begin(trainer, "valid", len(trainer.num_val_batches))

    def on_test_epoch_start(self, trainer: "Trainer", pl_module: "LightningModule") -> None:
        self._begin(trainer, "test", len(trainer.num_test_batches))

    def on_validation_batch_end(
        self,
        trainer: "Trainer",
        pl_module: "LightningModule",
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if outputs is not None:
            rows = _rows_of(outputs, _EVALUATING_STEPS, (*_ROWS, "example_ids"))
            if self._evaluations:
                list(self._evaluations.values())[dataloader_idx].update(**rows)

    def on_validation_epoch_end(self, trainer: "Trainer", pl_module: "LightningModule") -> None:
        evaluations, self._evaluations = self._evaluations, {}
        self._resume_stoppers()
        for name, evaluation in evaluations.items():
            evaluation.finish()
            awaited = self._awaited_keys(trainer, name)
            # One rank's wait can fail while another's succeeds, and they must agree on when to stop.
            values = trainer.strategy.broadcast(_values_of(name, evaluation, is_awaited=bool(awaited)))
            if not values:  # Lightning would keep the last values, and its monitors raise if there are none.
                values = dict.fromkeys(self._keys.get(name) or awaited, math.nan)
                self._pause_stoppers(trainer, values)
            self._keys[name] = list(values)
            pl_module.log_dict(values, sync_dist=True, reduce_fx="max")  # Which changes nothing, but spares a warning.

    on_test_batch_end = on_validation_batch_end
    on_test_epoch_end = on_validation_epoch_end

    @property
    def _open(self) -> Run:
        assert self.run is not None
        return self.run

    def _log(self, trainer: "Trainer", snapshot: Snapshot | None) -> None:
        if snapshot is None or not snapshot.rows or snapshot.sequence == self._logged_sequence:
            return
        self._logged_sequence = snapshot.sequence
        values = {key: value for key, value in snapshot.flat("train/").items() if not math.isnan(value)}
        for logger in trainer.loggers:
            logger.log_metrics(values, step=snapshot.step)

    def _begin(self, trainer: "Trainer", name: str, loaders: int) -> None:
        names = [name] if loaders == 1 else [f"{name}{index}" for index in range(loaders)]
        step = None if self._is_training else max(self._token.get("step", trainer.global_step), 0)
        self._evaluations = {each: self._open.evaluation(each, step=step) for each in names}

    def _awaited_keys(self, trainer: "Trainer", name: str) -> list[str]:
        """Those of an evaluation that are monitored, and that nobody has logged."""
        starts = tuple(f"{name}/{task.name if isinstance(task, Task) else task}/" for task in self._arguments[1])
        watchers = (*trainer.early_stopping_callbacks, *trainer.checkpoint_callbacks, *trainer.lr_scheduler_configs)
        monitored = {getattr(watcher, "monitor", None) or "" for watcher in watchers}
        return sorted(key for key in monitored - trainer.callback_metrics.keys() if key.startswith(starts))

    def _pause_stoppers(self, trainer: "Trainer", keys: Container[str]) -> None:
        """EarlyStopping would take a NaN for a model that has diverged, and has no option to skip a check."""
        for stopper in trainer.early_stopping_callbacks:
            if stopper.monitor in keys:
                vars(stopper).update(dict.fromkeys(_CHECKING_HOOKS, _skip))
                self._paused_stoppers.append(stopper)

    def _resume_stoppers(self) -> None:
        while self._paused_stoppers:
            stopper = self._paused_stoppers.pop()
            for hook in _CHECKING_HOOKS:
                delattr(stopper, hook)

    def _close(self, exception: BaseException | None) -> None:
        self._resume_stoppers()
        if self._is_training and named_server(self._arguments[2].get("server")):  # A private daemon ends with its run.
            self._token = self._open.state_dict()
        run, self.run, self._evaluations, self._is_training = self.run, None, {}, False
        if run is not None:
            run.__exit__(None if exception is None else type(exception), exception, None)


def _skip(*_: object) -> None:
    pass


def _values_of(name: str, evaluation: Evaluation, is_awaited: bool) -> dict[str, float]:
    """None of an evaluation that lacks rows, by which a checkpoint could be chosen."""
    try:
        result = evaluation.result
    except RecmeterError as error:
        if is_awaited:  # Or its monitors would wait for it to the end of training.
            raise_refused_options(error)
        warn(str(error))
        return {}
    if result.incomplete:
        warn(f"evaluation {name!r} lacks rows, so its values are logged as NaN")
    elif is_awaited and not result.rows:
        raise _without_rows(_EVALUATING_STEPS)
    tasks = result.tasks if result.rows and not result.incomplete else {}
    return {f"{name}/{task}/{key}": float(value) for task in tasks for key, value in tasks[task].window.items()}


def _without_rows(source: str) -> ValueError:
    return ValueError(f'for RecmeterCallback, {source} must return a dict that has "predictions" and "labels"')


def _rows_of(outputs: Any, source: str, names: Sequence[str]) -> dict[str, Any]:
    if not (isinstance(outputs, Mapping) and "predictions" in outputs):
        raise _without_rows(source)
    return {name: outputs[name] for name in names if name in outputs}
