"""`python -m recmeter send`: what `recmeter send` does, for a Parquet file."""

import itertools
import json
import re
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import closing

from recmeter import _selections
from recmeter._cli.console import Progress, note
from recmeter._credentials import Secrets
from recmeter._errors import RecmeterError
from recmeter._files.labels import finite_number
from recmeter._files.layout import ColumnChoices, ColumnRoles, normal_name
from recmeter._files.parquet import ParquetReader
from recmeter._files.rows import Rows
from recmeter._results import Snapshot
from recmeter._text import counted, listed, quoted
from recmeter._wire import convert
from recmeter._wire.reader import Reader
from recmeter._wire.schema import Message, pb
from recmeter._wire.upload import Upload

_SETTING = re.compile(r'\b(kind|on_invalid|positive_label)\b(?:="(\w+)")?')


def send(arguments: Namespace, secrets: Secrets) -> str:
    """Returns what goes to standard output."""
    choices = ColumnChoices(
        predictions=arguments.prediction_column,
        labels=arguments.label_column,
        weights=arguments.weight_column,
        key=arguments.group_by,
        positive_labels=arguments.positive_label,
    )
    with (
        closing(ParquetReader(arguments.file, choices)) as file,
        closing(Reader(arguments.server, secrets, arguments.timeout)) as daemon,
    ):
        batches = file.batches(arguments.batch_rows)
        first = list(itertools.islice(batches, 1))  # Most bad files are thus found before any run exists.
        run = _create_or_join(daemon, file.layout, arguments)
        tasks = [normal_name(task.name) for task in run.config.tasks]
        upload = Upload(arguments.server, secrets, arguments.timeout, run, tasks)
        try:
            with closing(Progress(file.total_rows)) as progress:
                upload.send(_showing(itertools.chain(first, batches), progress))
            counts = daemon.call("GetSnapshot", run=run.name, run_id=run.run_id, metrics=[_any_metric(run)])
        except (RecmeterError, ValueError) as error:
            raise RecmeterError(f"{error}; {_delivered(upload, run.name)}", getattr(error, "code", None)) from None
        except KeyboardInterrupt:
            note(f"interrupted; {_delivered(upload, run.name)}")
            raise
        snapshot = convert.from_snapshot(counts.snapshot)
        for text in [*file.notes(), *_faults(snapshot)]:
            note(text)
    return (_json if arguments.json else _text)(upload.accepted_rows, snapshot)


def _any_metric(run: Message) -> str:
    """A read for the sake of the counts names one metric, which spares the daemon the others."""
    task = convert.from_run_info(run).tasks[0]
    name, arguments = _selections.parse((task.metrics or ["default"])[0])
    if name == "default":
        return "window.mse" if task.kind == "regression" else "window.auc"
    return arguments.get("name", name)


def _faults(snapshot: Snapshot) -> Iterator[str]:
    """A reason that names a cure, unlike "one class", is a fault of the rows."""
    for name, task in snapshot.tasks.items():
        for reason in dict.fromkeys(task.undefined.values()):
            if "; " in reason:
                yield f"undefined in task {quoted(name)}: {_SETTING.sub(_as_flag, reason)}"


def _as_flag(setting: re.Match[str]) -> str:
    return " ".join(filter(None, ("--" + setting[1].replace("_", "-"), setting[2])))


def _showing(batches: Iterable[Rows], progress: Progress) -> Iterator[Rows]:
    read_rows = 0
    for rows in batches:
        read_rows += rows.count
        progress.show(read_rows)
        yield rows


def _create_or_join(daemon: Reader, layout: ColumnRoles, arguments: Namespace) -> Message:
    try:
        existing = daemon.call("DescribeRun", run=arguments.run).run
    except RecmeterError as absence:
        if absence.code != "NOT_FOUND":
            raise
        try:
            return daemon.call("OpenRun", run=arguments.run, config=_config(pb.RunConfig(), layout, arguments)).run
        except RecmeterError as refusal:
            if refusal.code != "FAILED_PRECONDITION":
                raise
        existing = daemon.call("DescribeRun", run=arguments.run).run  # Another sender was quicker.
    if existing.damage:
        raise RecmeterError(f"run {quoted(existing.name)} is out of service: {existing.damage}", "DATA_LOSS")
    config = existing.config
    if config.HasField("grouping_keys") and config.grouping_keys != (layout.key is not None):
        raise ValueError(
            f"run {quoted(existing.name)} has grouping keys; name their column with --group-by COLUMN"
            if config.grouping_keys
            else f"run {quoted(existing.name)} has no grouping keys; leave out --group-by, or send to another run"
        )
    return daemon.call("OpenRun", run=arguments.run, config=_config(config, layout, arguments)).run


def _config(config: Message, layout: ColumnRoles, arguments: Namespace) -> Message:
    """Changes `config`, which is empty or the run's own, to what the file and the flags ask for."""
    if not config.tasks:  # A run that has left the keys to its first batch keeps doing so.
        config.grouping_keys = layout.key is not None
    if sorted(normal_name(task.name) for task in config.tasks) != sorted(normal_name(t.name) for t in layout.tasks):
        del config.tasks[:]
        config.tasks.extend(pb.TaskConfig(name=task.name) for task in layout.tasks)
    if arguments.window:
        config.window_rows = arguments.window
    if arguments.on_invalid:
        config.MergeFrom(pb.RunConfig(on_invalid=f"ON_INVALID_{arguments.on_invalid}".upper()))
    positive_labels = {normal_name(task.name): task.positive_label for task in layout.tasks}
    for task in config.tasks:
        if arguments.kind:
            task.MergeFrom(pb.TaskConfig(kind=f"TASK_KIND_{arguments.kind}".upper()))
        if arguments.metrics:
            del task.metrics[:]
            task.metrics.extend(pb.MetricConfig(name=name) for name in arguments.metrics)
        if label := positive_labels[normal_name(task.name)]:
            _set_positive_label(task, label)
    _check_supported(config)
    return config


def _set_positive_label(task: Message, label: str) -> None:
    if task.kind == pb.TaskConfig(kind="TASK_KIND_REGRESSION").kind:
        raise ValueError(
            f"task {quoted(task.name)} is regression and has no positive label; "
            "give --positive-label to the others as TASK=LABEL"
        )
    if (number := finite_number(label)) is not None:
        task.positive_label = number
    elif task.positive_label != 1:
        task.ClearField("positive_label")  # Text arrives as 1 and 0, which a run with another one must refuse.


def _check_supported(config: Message) -> None:
    selections = (metric.name for task in config.tasks for metric in task.metrics)
    if inputs := [info.name for info in _selections.inputs_of(selections, config.segment_by or None)]:
        raise ValueError(f"the run needs the inputs {listed(inputs)}, which only `recmeter send` reads from a file")
    if tasks := [task.name for task in config.tasks if task.classes]:
        raise ValueError(f"the tasks {listed(tasks)} have classes, which only `recmeter send` reads from a file")


def _delivered(upload: Upload, run: str) -> str:
    rows = upload.accepted_rows
    text = f"{counted(rows, 'row')} {'was' if rows == 1 else 'were'} already delivered to run {quoted(run)}"
    return text + (f", and up to {upload.unsettled_rows:,} more may have arrived" if upload.unsettled_rows else "")


def _json(sent_rows: int, snapshot: Snapshot) -> str:
    tasks = {name: {"invalid_rows": task.invalid_rows} for name, task in snapshot.tasks.items()}
    return json.dumps({"run": snapshot.run, "sent_rows": sent_rows, "rows": snapshot.rows, "tasks": tasks})


def _text(sent_rows: int, snapshot: Snapshot) -> str:
    invalid = []
    for name, task in snapshot.tasks.items():
        if total := sum(task.invalid_rows.values()):
            causes = ", ".join(f"{cause} {rows:,}" for cause, rows in task.invalid_rows.items())
            invalid.append(f"invalid rows: {total:,} in task {quoted(name)} ({causes})")
    lines = [
        f"sent {counted(sent_rows, 'row')} to run {quoted(snapshot.run)}, which now has {snapshot.rows:,}",
        *(invalid or ["invalid rows: 0"]),
        f"dropped rows: {snapshot.dropped_rows:,}",
        *([f"refused rows: {snapshot.refused_rows:,}"] if snapshot.refused_batches else []),
    ]
    return "\n".join(lines)
