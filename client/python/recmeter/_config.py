"""A run's configuration, checked before anything starts."""

import math
import numbers
import operator
import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from recmeter._selections import segment_inputs

Kind = Literal["probability", "logit", "score", "regression", "multiclass", "multilabel", "retrieval", "rank"]
OnInvalid = Literal["void", "ignore", "reject"]
OnFull = Literal["drop", "block"]
Label = str | float | bool
SegmentNames: TypeAlias = Mapping[int, str] | Mapping[str, Mapping[int, str]]

SERVER_VARIABLE = "RECMETER_SERVER"
PRIVATE = object()
"""As `server`: a private daemon, whatever the environment names."""

_BINARY_KINDS = ("probability", "logit", "score")
_CLASSES = {"multiclass": range(2, 257), "multilabel": range(1, 25)}
_MOST_SEGMENT_NAMES = 4096
_MOST_NAME_BYTES = 1024
_LONGEST_WAIT_SECONDS = 1e6  # Keeps an infinite timeout within what the system's and gRPC's waits accept.


@dataclass(frozen=True)
class Task:
    """One prediction target. Where a field is None, the run's applies."""

    name: str
    kind: Kind | None = None
    metrics: Sequence[str] | None = None
    classes: int | None = None
    """How many classes a multiclass task has, or labels a multilabel task."""
    positive_label: Label | None = None
    """The label that counts as 1, such as "Good". Any other that is not missing then counts as 0."""


@dataclass(frozen=True)
class RunConfig:
    tasks: tuple[Task, ...]
    window: int
    grouping_keys: bool | None
    on_invalid: OnInvalid
    segment_by: tuple[str, ...]


def check_text(what: str, value: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{what} must be a string, not {value!r}")
    if not value or any("\ud800" <= c <= "\udfff" for c in value):
        raise ValueError(f"{what} must be non-empty, valid Unicode, not {value!r}")
    return str.__str__(value)  # Not a subclass, such as an enum, which would print otherwise.


def check_names(what: str, values: Sequence[str] | None) -> tuple[str, ...]:
    if isinstance(values, str):
        raise TypeError(f"{what} must be a list of names, such as [{values!r}]")
    return tuple(check_text(f"a name in {what}", value) for value in values or ())


def check_choice(what: str, value: str, choices: object) -> None:
    if value not in get_args(choices):
        raise ValueError(f"{what} must be one of {get_args(choices)}, not {value!r}")


def check_integer(what: str, value: int, least: int, bits: int = 63) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{what} must be an integer, not {value!r}") from None
    if not least <= number < 1 << bits:
        raise ValueError(f"{what} must be at least {least} and below 2**{bits}, not {number}")
    return number


def check_timeout(what: str, seconds: float) -> float:
    if not isinstance(seconds, int | float):
        raise TypeError(f"{what} must be a number of seconds, not {seconds!r}")
    if not seconds >= 0:
        raise ValueError(f"{what} must be 0 or more seconds, not {seconds!r}")
    return min(float(seconds), _LONGEST_WAIT_SECONDS)


def named_server(server: str | Sequence[str] | None) -> str | None:
    """Returns the addresses that the caller or the environment gives, if either does, with commas between them."""
    if server is PRIVATE:
        return None
    if server is None:
        return os.environ.get(SERVER_VARIABLE) or None
    if not isinstance(server, list | tuple):
        return check_text("server", server)  # type: ignore[arg-type]
    if not server:
        raise ValueError("server is an empty list; give the daemons' addresses, or None for the default")
    return ",".join(check_names("server", server))


def check_together(groups: Sequence[Sequence[str]], tasks: Sequence[str]) -> list[str]:
    """Returns a text for each task, which those of a group share. It is empty for one that is in none."""
    texts = dict.fromkeys(tasks, "")
    for number, group in enumerate(groups):
        if isinstance(group, str):
            raise TypeError(f"together must be a list of lists of tasks, such as [['a', 'b']], not {groups!r}")
        for name in check_names("together", group):
            if name not in texts:
                raise ValueError(f"together has {name!r}, which is not a task of the run")
            if texts[name]:
                raise ValueError(f"together has {name!r} twice; make one list of those that have it")
            texts[name] = str(number)
    return list(texts.values())


def daemon_flags(device: object) -> list[str]:
    """For a private daemon. A `torch.device` will do too."""
    chosen = re.fullmatch(r"auto|cpu|cuda(?::([0-9]{1,4}))?", str(device))
    if chosen is None:
        raise ValueError(f'device must be "auto", "cpu", "cuda" or such as "cuda:1", not {device!r}')
    if chosen[0] in ("auto", "cpu"):
        return ["--backend", "follow" if chosen[0] == "auto" else "cpu"]
    cuda: Any = sys.modules.get("torch.cuda")
    current = cuda.current_device() if cuda is not None and cuda.is_initialized() else 0
    return ["--backend", "gpu", "--devices", chosen[1] or str(current)]


def resolve_tasks(
    tasks: Sequence[str | Task],
    kind: Kind,
    metrics: Sequence[str] | None,
    classes: int | None,
    positive_label: Label | None = None,
) -> tuple[Task, ...]:
    """Checks the tasks and fills in the run's kind, metrics, classes and positive label."""
    if isinstance(tasks, str | set | frozenset):
        raise TypeError(f"tasks must be a list, whose order is that of the inputs, not {tasks!r}")
    resolved: dict[str, Task] = {}
    for entry in tasks:
        task = entry if isinstance(entry, Task) else Task(entry)
        name = check_text("a task's name", task.name)
        if name in resolved:
            raise ValueError(f"task {name!r} is named twice")
        task_kind = task.kind or kind
        check_choice(f"the kind of task {name!r}", task_kind, Kind)
        task_metrics = check_names("metrics", metrics if task.metrics is None else task.metrics)
        task_classes = classes if task.classes is None and task_kind in _CLASSES else task.classes
        task_classes = _check_classes(name, task_kind, task_classes)
        label = positive_label if task.positive_label is None and task_kind in _BINARY_KINDS else task.positive_label
        resolved[name] = Task(name, task_kind, task_metrics, task_classes, _check_label(name, task_kind, label))
    if not resolved:
        raise ValueError("tasks is empty; a run needs at least one")
    if classes is not None and not any(task.classes for task in resolved.values()):
        raise ValueError("classes is given, but no task is of kind multiclass or multilabel")
    if positive_label is not None and not any(task.kind in _BINARY_KINDS for task in resolved.values()):
        raise ValueError("positive_label is given, but no task is of kind probability, logit or score")
    return tuple(resolved.values())


def check_segment_by(segment_by: str | Sequence[str] | None) -> tuple[str, ...]:
    listed = segment_by if isinstance(segment_by, list | tuple) else () if segment_by is None else (segment_by,)
    columns = tuple(check_text("segment_by", column) for column in listed)
    if "" in segment_inputs(columns):
        raise ValueError(f"segment_by is {segment_by!r}; a cross joins inputs, as in 'country*device'")
    return columns


def check_segment_names(names: SegmentNames | None, segment_by: tuple[str, ...]) -> dict[str, dict[int, str]]:
    """Returns them by input."""
    if names is None:
        return {}
    if not (inputs := segment_inputs(segment_by)):
        raise ValueError("segment_names needs segment_by, the input whose values it names")
    if isinstance(names, Mapping) and all(isinstance(own, Mapping) for own in names.values()):
        by_input: Mapping[Any, Any] = names
    elif len(inputs) == 1:
        by_input = dict.fromkeys(inputs, names)
    else:
        raise TypeError(f"segment_names must have a dict for each input, as in {{{min(inputs)!r}: {{0: 'name'}}}}")
    if unknown := [name for name in by_input if name not in inputs]:
        raise ValueError(f"segment_names has {unknown}, but the inputs of segment_by are {sorted(inputs)}")
    return {name: _check_names_of_input(own) for name, own in by_input.items()}


def _check_names_of_input(names: Mapping[int, str]) -> dict[int, str]:
    if not isinstance(names, Mapping):
        raise TypeError(f"segment_names must be a dict from values to names, not {type(names).__name__}")
    if len(names) > _MOST_SEGMENT_NAMES:
        raise ValueError(f"segment_names has {len(names)} names, and a run keeps at most {_MOST_SEGMENT_NAMES}")
    values: dict[str, int] = {}
    for value, name in names.items():
        if (text := check_text("a name in segment_names", name)) in values:
            raise ValueError(f"segment_names has the name {text!r} twice")
        if len(text.encode()) > _MOST_NAME_BYTES:
            raise ValueError(f"the name of segment {value!r} is longer than {_MOST_NAME_BYTES} bytes")
        values[text] = check_integer("a key of segment_names", value, least=-(2**63))
    return {value: text for text, value in values.items()}


def _check_classes(task: str, kind: Kind, classes: int | None) -> int | None:
    number = None if classes is None else check_integer(f"the classes of task {task!r}", classes, least=0)
    allowed = _CLASSES.get(kind)
    if allowed is None and number is not None:
        raise ValueError(f"task {task!r} is of kind {kind}, which has no classes")
    if allowed is not None and number not in allowed:
        raise ValueError(
            f"task {task!r} is of kind {kind} and needs classes from {allowed[0]} to {allowed[-1]}, not {number}"
        )
    return number


def _check_label(task: str, kind: Kind, label: object) -> Label | None:
    if label is None:
        return None
    what = f"the positive_label of task {task!r}"
    if kind not in _BINARY_KINDS:
        raise ValueError(f"task {task!r} is of kind {kind}, which has no positive_label")
    if isinstance(label, str):
        return check_text(what, label)
    if not isinstance(label, numbers.Real | np.bool_):
        raise TypeError(f"{what} must be text, a number or a bool, not {label!r}")
    if not math.isfinite(label):
        raise ValueError(f"{what} must be finite, not {label!r}")
    return float(label)
