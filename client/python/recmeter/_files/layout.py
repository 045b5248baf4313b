"""Which column holds what. client/files/column_roles.cc has the same rules, and a test holds the two together."""

import re
import string
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from recmeter._text import listed, quoted

SPACES = " \t\xa0"
"""What is dropped around the text of a cell."""

_DEFAULT_TASK = "default"
_ROLES = ("prediction", "label", "weight")
_MEANING = re.compile(r"(?:(?P<task>.*[^-_.])[-_.]+)?(?P<role>prediction|label|weight)s?", re.DOTALL)
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


@dataclass(frozen=True, kw_only=True)
class ColumnChoices:
    """The columns that the user has named, each as COLUMN or TASK=COLUMN."""

    predictions: Sequence[str] = ()
    labels: Sequence[str] = ()
    weights: Sequence[str] = ()
    key: str | None = None
    positive_labels: Sequence[str] = ()
    """Each as LABEL or TASK=LABEL."""


@dataclass(frozen=True)
class TaskLayout:
    name: str
    prediction: int
    label: int
    weight: int | None
    positive_label: str | None


@dataclass(frozen=True)
class ColumnRoles:
    tasks: list[TaskLayout]
    key: int | None

    def used(self) -> set[int]:
        columns = [self.key, *(column for task in self.tasks for column in (task.prediction, task.label, task.weight))]
        return {column for column in columns if column is not None}


@dataclass(frozen=True)
class _Choice:
    task: str  # Empty if the flag names none.
    role: str
    column: int


@dataclass
class _FoundTask:
    name: str
    columns: dict[str, list[int]] = field(default_factory=lambda: {role: [] for role in _ROLES})


def normal_name(name: str) -> str:
    """The form in which names are compared: ASCII in lower case, and one underscore for each run of white space."""
    return "_".join(re.findall(r"[^ \t\r\n]+", name.translate(_LOWER)))


def parse_layout(columns: Sequence[str], flags: ColumnChoices) -> ColumnRoles:
    """Raises ValueError with the cause."""
    choices = _find_choices(columns, flags)
    key = None if flags.key is None else _find_column(columns, flags.key, "to group by")
    taken = {key, *(choice.column for choice in choices)}
    tasks: dict[str, _FoundTask] = {}
    for column, name in enumerate(columns):
        if column not in taken and (meaning := _MEANING.fullmatch(normal_name(name))):
            task = meaning["task"] or _DEFAULT_TASK
            tasks.setdefault(task, _FoundTask(task)).columns[meaning["role"]].append(column)
    if choices:
        tasks = _apply_choices(tasks, choices, columns)
    if not tasks:
        raise ValueError(
            f"expected the columns prediction and label, or TASK_prediction and TASK_label, but found {listed(columns)}"
            "; for other names, use --prediction-column and --label-column"
        )
    labels = _positive_labels(flags.positive_labels, tasks.keys())
    return ColumnRoles(
        [_check_task(task, columns, labels.get(name, labels.get(""))) for name, task in tasks.items()], key
    )


def _positive_labels(texts: Sequence[str], tasks: Collection[str]) -> dict[str, str]:
    """By task. One that starts with no task's name, such as "<=50K", is under the empty name."""
    labels = {}
    for text in texts:
        name, equals, label = text.partition("=")
        task, label = (normal_name(name), label) if equals and normal_name(name) in tasks else ("", text)
        if task in labels:
            raise ValueError("--positive-label is given twice for one task; write each as TASK=LABEL")
        labels[task] = label.strip(SPACES)
        if not labels[task]:
            raise ValueError("--positive-label names no label; an empty one is missing")
    return labels


def _check_single(columns: Sequence[str], found: list[int]) -> None:
    if len(found) > 1:
        first, second = (f"{column + 1} ({quoted(columns[column])})" for column in found[:2])
        raise ValueError(f"columns {first} and {second} name the same thing; rename one")


def _find_column(columns: Sequence[str], name: str, purpose: str) -> int:
    found = [column for column, text in enumerate(columns) if text == name]
    found = found or [column for column, text in enumerate(columns) if normal_name(text) == normal_name(name)]
    if not found:
        raise ValueError(f"there is no column {quoted(name)} {purpose}; the columns are {listed(columns)}")
    _check_single(columns, found)
    return found[0]


def _find_choices(columns: Sequence[str], flags: ColumnChoices) -> list[_Choice]:
    choices: dict[tuple[str, str], _Choice] = {}
    for role, texts in zip(_ROLES, (flags.predictions, flags.labels, flags.weights), strict=True):
        for text in texts:
            task, name = text.split("=", 1) if "=" in text and text not in columns else ("", text)
            task = task or (_DEFAULT_TASK if role == "prediction" else "")
            if (normal_name(task), role) in choices:
                raise ValueError(f"--{role}-column is given twice for one task; write each as TASK=COLUMN")
            choices[normal_name(task), role] = _Choice(task, role, _find_column(columns, name, f"for --{role}-column"))
    return list(choices.values())


def _apply_choices(
    by_names: dict[str, _FoundTask], choices: list[_Choice], columns: Sequence[str]
) -> dict[str, _FoundTask]:
    tasks = {}
    for choice in choices:
        if choice.role == "prediction":
            name = normal_name(choice.task)
            tasks[name] = _FoundTask(choice.task, by_names.get(name, _FoundTask(name)).columns)
    tasks = tasks or {name: task for name, task in by_names.items() if task.columns["prediction"]}
    if not tasks:
        return tasks
    chosen = {(normal_name(choice.task), choice.role) for choice in choices}
    for choice in choices:
        flag = f"--{choice.role}-column"
        if choice.task:
            if normal_name(choice.task) not in tasks:
                raise ValueError(
                    f"{flag} names the task {quoted(choice.task)}, which has no prediction; "
                    "add --prediction-column TASK=COLUMN"
                )
            tasks[normal_name(choice.task)].columns[choice.role] = [choice.column]
            continue
        for name, task in tasks.items():
            if (name, choice.role) in chosen:
                continue
            if len(tasks) > 1 and (own := task.columns[choice.role]):
                raise ValueError(
                    f"{flag} is for every task, but {quoted(task.name)} has its own column {quoted(columns[own[0]])}; "
                    "write it as TASK=COLUMN"
                )
            task.columns[choice.role] = [choice.column]
    return tasks


def _check_task(task: _FoundTask, columns: Sequence[str], positive_label: str | None) -> TaskLayout:
    for found in task.columns.values():
        _check_single(columns, found)
    for role in ("prediction", "label"):
        if not task.columns[role]:
            present = next(found[0] for found in task.columns.values() if found)
            wanted = role if task.name == _DEFAULT_TASK else f"{task.name}_{role}"
            raise ValueError(
                f"column {quoted(columns[present])} has no {quoted(wanted)} to go with it; say which columns to read "
                f"with --prediction-column, --label-column and --weight-column. The columns are {listed(columns)}"
            )
    predictions, labels, weights = task.columns.values()
    return TaskLayout(task.name, predictions[0], labels[0], weights[0] if weights else None, positive_label)
