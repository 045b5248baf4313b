"""One rank's handle on a run."""

import contextlib
import inspect
import json
import time
from collections.abc import Mapping, Sequence
from types import TracebackType
from typing import Any

from recmeter import _config, _convert, _latest
from recmeter._closing import Closer
from recmeter._config import Kind, Label, OnFull, OnInvalid, SegmentNames, Task
from recmeter._copying import Copyable
from recmeter._core import TRAINING, Ring, library, numbers
from recmeter._credentials import Credentials, connection_settings
from recmeter._errors import RecmeterError, Reporter
from recmeter._evaluation import Evaluation
from recmeter._inputs import Array, Columns
from recmeter._launch import Launch
from recmeter._results import Rewind, Snapshot, Stats
from recmeter._schema import Schema
from recmeter._spread import SpreadRing, SpreadWriter, place_tasks
from recmeter._start import Start
from recmeter._tags import to_tags
from recmeter._text_keys import Texts, name_segments
from recmeter._token import Token
from recmeter._writer import Writer

_COMPUTE_GRACE_SECONDS = 2.0
_CALL_TIMEOUT_SECONDS = 60.0


class Run(Copyable):
    """Streams one rank's predictions to recmeterd, from a separate process.

    The first training rows begin the run empty, unless a token was loaded or `resume` is set. An earlier run of that
    name stays, as NAME@1, NAME@2 and so on. Opening, reading and evaluating leave it alone.

    Mistakes in the arguments raise. Trouble with the daemon goes to the "recmeter" logger, once per kind, and
    training goes on; only a checkpoint that cannot be loaded and a reset that cannot be made raise. A run may be used
    from any thread, but not from a forked process.

    Args:
        name: Shared by all the ranks of the job.
        tasks: Names or `Task`s, in the order of the inputs' first dimension.
        server: "HOST:PORT" or "unix:PATH". Defaults to RECMETER_SERVER; without that, the ranks of one host
            share a private recmeterd. The daemon need not be up yet. With a list, or commas, the tasks are spread
            over those daemons. Every rank gives the same list, and so does a job that resumes.
        together: Lists of tasks that must share a daemon, so that they can be compared.
        credentials: A token and TLS settings. Default to the environment's. A private daemon needs none.
        device: Where a private daemon computes: "cpu", such as "cuda:1", or "auto". That takes the GPU of the first
            tensors if the run needs at most 5% of its memory and twice as much is free, and otherwise the CPU.
        window: How many of the latest rows the window holds.
        kind: What the predictions are, for tasks that do not say.
        metrics: The metrics of tasks that do not say, by name or from `metric`. None selects the defaults.
        classes: The classes or labels of multiclass and multilabel tasks that do not say.
        grouping_keys: Whether batches carry grouping keys. None lets the first batch decide.
        segment_by: An input of integers or text, or a list of such inputs and their crosses, like ["country", "device",
            "country*device"]. Snapshots then have a slice for each value of each.
        segment_names: What to call integer values, by input if there are several. A value keeps its first name.
        tags: What tells this run from the others of a sweep, such as {"lr": 0.01}. They need not match on a resume.
        positive_label: The label that counts as 1, such as 1 of ±1 or a text, for tasks that do not say.
        on_invalid: Invalid rows are left out and counted. With "void", values are undefined if there are many; with
            "ignore" they never are; "reject" refuses the whole batch.
        resume: Whether training continues the run that has the name, without a token.
        rank: Defaults to that in torch.distributed, or else to RANK.
        world_size: Likewise, with WORLD_SIZE, or 1.
        launch_id: Text that all ranks of one start share and that differs between starts. Usually found by itself.
        buffer_bytes: The size of the ring that holds batches until the daemon has them.
        on_full: Whether `update` drops a batch at once when the ring is full, or first waits for room. By default it
            waits for a private daemon, and for no other.
        block_timeout: The most seconds that an `update` waits for room.
        close_timeout: The most seconds that closing, or exiting, waits for the last batches.
    """

    _holds_warnings = False

    def __init__(
        self,
        name: str,
        tasks: Sequence[str | Task] = ("default",),
        *,
        server: str | Sequence[str] | None = None,
        together: Sequence[Sequence[str]] = (),
        credentials: Credentials | None = None,
        device: Any = "auto",
        window: int = 10_000_000,
        kind: Kind = "probability",
        metrics: Sequence[str] | None = None,
        classes: int | None = None,
        grouping_keys: bool | None = None,
        segment_by: str | Sequence[str] | None = None,
        segment_names: SegmentNames | None = None,
        tags: Mapping[str, object] | None = None,
        positive_label: Label | None = None,
        on_invalid: OnInvalid = "void",
        resume: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        launch_id: str | None = None,
        buffer_bytes: int = 256 << 20,
        on_full: OnFull | None = None,
        block_timeout: float = 60.0,
        close_timeout: float = 10.0,
    ) -> None:
        name = _config.check_text("the run's name", name)
        _config.check_choice("on_invalid", on_invalid, OnInvalid)
        server = _config.named_server(server)
        daemon_flags = _config.daemon_flags(device)
        if on_full is None:
            on_full = "drop" if server else "block"
        _config.check_choice("on_full", on_full, OnFull)
        if not isinstance(resume, bool):
            raise TypeError(f"resume must be True or False, not {type(resume).__name__}; load_state_dict takes a token")
        if not isinstance(grouping_keys, bool | None):
            raise TypeError(f"grouping_keys must be True, False or None here, not {type(grouping_keys).__name__}")
        window = _config.check_integer("window", window, least=1)
        segment_by = _config.check_segment_by(segment_by)
        names_by_input = _config.check_segment_names(segment_names, segment_by)
        tasks = _config.resolve_tasks(tasks, kind, metrics, classes, positive_label)
        config = _config.RunConfig(tasks, window, grouping_keys, on_invalid, segment_by)
        placement = place_tasks(server, _config.check_together(together, [task.name for task in tasks]))
        self._launch = Launch(name, rank, world_size, launch_id)
        buffer_bytes = _config.check_integer("buffer_bytes", buffer_bytes, least=1, bits=46)
        block_timeout = _config.check_timeout("block_timeout", block_timeout)
        close_timeout = _config.check_timeout("close_timeout", close_timeout)
        self._on_full = on_full
        self._reporter = Reporter(name, self._holds_warnings)
        self._reads = (0, 0)
        """A step, and how many times `compute` has been called in it."""

        self._name, self._config = name, config

        settings = connection_settings(server, credentials if server else Credentials(), _CALL_TIMEOUT_SECONDS)
        with contextlib.ExitStack() as resources, contextlib.ExitStack() as on_failure:
            spread = SpreadRing(buffer_bytes, config, placement, resume) if max(placement) > 0 else None
            self._ring = spread or Ring(buffer_bytes, Schema(config), resume)
            on_failure.callback(self._ring.release)
            resources.callback(self._ring.close_file)
            for input_name, names in names_by_input.items():
                name_segments(self._ring, input_name, Texts.of(names.values()), names)
            settings["run"] = {
                "name": name,
                "config": _convert.to_config(config) | {"tags": to_tags(tags), "spread": {"parts": placement}},
                "parts": [
                    {"ring": ring.file, "names_file": ring.names_file, "inputs": list(ring.schema.input_columns)}
                    for ring in self._ring.parts
                ],
                "drops": on_full == "drop",
            }
            waits = (block_timeout, self._reporter)
            self._writer = SpreadWriter(spread, *waits) if spread else Writer(self._ring, *waits)
            latest = _latest.Latest(name, config, self._reporter)
            self._start = Start(settings, daemon_flags, self._launch, self._ring, self._writer, latest, self._reporter)
            resources.callback(self._start.stop)
            self._start.open()
            held = resources.pop_all()
            on_failure.pop_all()
        self._closer = Closer(self._ring, self._writer, self._start, held, self._reporter, close_timeout)
        self._closer.follow(self)

    @property
    def name(self) -> str:
        return self._name

    @property
    def server(self) -> str:
        """The daemon's address, also if it is a private one. Several have commas between them."""
        if not self._start.server:
            self._writer.check_open()
            self._start.join()
        return self._start.server

    @property
    def rank(self) -> int:
        return self._start.membership.rank

    @property
    def world_size(self) -> int:
        return self._start.membership.world_size

    def update(
        self,
        predictions: Columns,
        labels: Columns | None = None,
        weights: Columns | None = None,
        *,
        grouping_keys: Array | None = None,
        inputs: Mapping[str, Array] | None = None,
        step: int | None = None,
    ) -> None:
        """Adds a batch, without waiting for the GPU or the network while the ring has room for it.

        Predictions, labels and weights are each [tasks, rows], a dict by task or, with one task, [rows] or [rows, 1].
        The predictions of a multiclass task have a last dimension of classes. A retrieval task takes scores and
        relevance as [queries, candidates], and waits for a GPU that has them. A rank task takes ranks from 1, and needs
        no labels. Grouping keys are [rows] integers or texts.
        `inputs` has a [rows] array for each name that the run's metrics or `segment_by` give. `step` defaults to one
        more than before, starting at 1.

        The arrays are neither modified nor kept. GPU tensors are read on the current stream, like by any operation.
        """
        self._writer.submit((predictions, labels, weights, grouping_keys, inputs, None), step, TRAINING, self._on_full)

    def latest(self) -> Snapshot | None:
        """Returns the newest snapshot received, or None before the first. Never waits."""
        self._writer.check_process()
        self._launch.check(private_daemon=False)
        return self._start.read_latest()

    def compute(self, timeout: float = 30.0, *, metrics: Sequence[str] | None = None) -> Snapshot:
        """Waits until every rank has reached this rank's step, and returns a fresh snapshot.

        After `timeout` seconds it returns what there is, with `incomplete` and `missing_ranks` set. If the daemon gives
        no answer within 2 seconds more, that is the latest snapshot, or one of NaNs, and its `error` says why.
        """
        self._writer.check_open()
        deadline = time.monotonic() + _config.check_timeout("timeout", timeout)
        names = _config.check_names("metrics", metrics)
        self._start.check()
        self._start.join_peers()
        progress = self._ring.progress()
        reads = self._reads[1] + 1 if self._reads[0] == progress.step else 1
        self._reads = (progress.step, reads)
        if not names and (answer := self._ring.ask_daemon(reads, deadline)):
            return _latest.behind(self._start.latest.take_own(answer, progress.generation), progress.step)
        reply = self._start.ask("compute", progress, deadline, _COMPUTE_GRACE_SECONDS, metrics=names, reads=reads)
        if reply.body:
            return _latest.behind(_convert.from_snapshot(json.loads(reply.body)), progress.step)
        if reply.code == "INVALID_ARGUMENT":
            raise ValueError(reply.error)
        snapshot = _latest.without_values(self.name, self._config, self.world_size)
        if reply.error is None:
            return snapshot
        self._reporter.warn_once("compute", f"compute has no fresh values: {reply.error}")
        return _latest.fall_back(self.latest() or snapshot, progress.step, self.world_size, reply.error)

    def reset(self, timeout: float = 30.0) -> None:
        """Waits until every rank has reached this rank's step, and then empties the window and the lifetime values.

        One rank calls it, while the others hold their next batches back. Steps and evaluations stay. It raises
        `RecmeterError` if a rank or the daemon has not answered after `timeout` seconds.
        """
        self._writer.check_open()
        deadline = time.monotonic() + _config.check_timeout("timeout", timeout)
        self._start.check()
        self._start.train()
        reply = self._start.ask("reset", self._ring.progress(), deadline, _COMPUTE_GRACE_SECONDS)
        if reply.error is not None:
            raise RecmeterError(f"cannot reset run {self.name!r}: {reply.error}", reply.code)

    def evaluation(
        self, name: str, *, step: int | None = None, timeout: float = 600.0, on_full: OnFull = "block"
    ) -> Evaluation:
        """Begins an evaluation. Every rank must begin it, even one without rows. A name may return each epoch.

        It is filed under the ranks' step, unless `step` gives another, as for a checkpoint that is evaluated later.
        `timeout` is how long its end waits for the other ranks before the result is sealed as incomplete.
        """
        self._writer.check_open()
        name = _config.check_text("the evaluation's name", name)
        _config.check_choice("on_full", on_full, OnFull)
        timeout = _config.check_timeout("timeout", timeout)
        step = None if step is None else _config.check_integer("step", step, least=0)
        self._start.check()
        return Evaluation(name, step, on_full, timeout, self)

    def state_dict(self) -> dict[str, Any]:
        """Marks this rank's step as a checkpoint, and returns a token of plain values to save with the model.

        It never waits, whatever state the daemon is in.
        """
        self._writer.check_process()
        origin = library().save(self._ring.handle, out := numbers(2)).decode()
        step, is_new = out
        if is_new and self._writer.closed:
            self._reporter.warn_once("late checkpoint", "state_dict came after close, so its token may not be loaded")
        if is_new and self._ring.claim().keeps_nothing:
            self._reporter.warn_once(
                "not stored", "recmeterd has no --data-dir, so state_dict's token cannot be loaded"
            )
        return Token(self.name, step, origin).to_dict()

    def load_state_dict(self, state_dict: Mapping[str, Any], *, timeout: float = 60.0) -> Rewind | None:
        """Takes the run back to a token's step, window included, and continues the default step count from there.

        Every rank calls it, with any rank's token. Of an old checkpoint only the lifetime values may come back. It
        raises `RecmeterError` if the checkpoint has expired, the run is lost or the daemon has no data folder. The run
        can still be used then: the token's run goes on with the rows that it has or, if it is lost, a new one begins.

        If the daemon has not answered after `timeout` seconds, it returns None and training goes on: the rewind
        happens once the daemon is back, ahead of this rank's new batches.
        """
        self._writer.check_open()
        token = Token.from_dict(state_dict)
        if token.run != self.name:
            raise ValueError(f"the token belongs to run {token.run!r}, not to {self.name!r}")
        reply = self._start.load(token, _config.check_timeout("timeout", timeout))
        if reply.body:
            return _convert.from_rewind(json.loads(reply.body), token.step)
        if reply.error is None:
            return Rewind(step=token.step, rows=0, missing_rows=0, short_ranks=())
        if reply.code is not None:
            raise RecmeterError(f"run {token.run!r} was not rewound to step {token.step}: {reply.error}", reply.code)
        self._reporter.warn_once(
            f"deferred {token}",
            f"the rewind to step {token.step} is put off: {reply.error}. Training goes on, and batches wait for it",
        )
        return None

    def stats(self) -> Stats:
        """Returns what became of this rank's training batches. Never waits, and works after `close`."""
        self._writer.check_process()
        return self._ring.progress().stats()

    def close(self, timeout: float | None = None) -> None:
        """Sends what is pending, for at most `timeout` seconds (default `close_timeout`), and frees everything.

        It does nothing the second time, or in a forked process.
        """
        seconds = self._closer.timeout if timeout is None else _config.check_timeout("timeout", timeout)
        self._closer.close(seconds, clean=True)

    def __enter__(self) -> "Run":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        clean = error is None or (isinstance(error, SystemExit) and not error.code)
        self._closer.close(self._closer.timeout, clean)


RUN_OPTIONS = inspect.signature(Run).parameters.keys() - {"name"}
