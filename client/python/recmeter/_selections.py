"""Selections: a metric's name with its arguments, such as "precision:threshold=0.75"."""

import numbers
import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import quote, unquote

import numpy as np

_WORD = re.compile(r"\w+", re.ASCII)
_RESERVED = re.compile(r"[%:,=\s\x00-\x1f\x7f]")

# `update` checks its inputs without the daemon, so this much of the catalogue is repeated. A test compares the two.
_DEFAULT_SESSION = "session_id"
_PER_SESSION = {"gauc", "gauc_num_samples", "ndcg", "recall_session_level", "precision_session_level"}
_PER_SEGMENT = {"segmented_ne", "segmented_log_loss"}


class InputInfo(NamedTuple):
    """A column that the tasks share, and that every batch must have."""

    name: str
    integer: bool
    session: bool
    """Its equal values within a batch form a session."""


def metric(name: str, /, **arguments: str | float | bool) -> str:
    """Returns the selection of a metric with arguments: `metric("precision", threshold=0.75, name="strict")`."""
    for word in (name, *arguments):
        if not isinstance(word, str) or not _WORD.fullmatch(word):
            raise ValueError(f"{word!r} is not the name of a metric or an argument; give arguments as keywords")
    return ":".join([name, *(f"{key}={_to_text(key, value)}" for key, value in arguments.items())])


def parse(selection: str) -> tuple[str, dict[str, str]]:
    """Returns the metric's name and its arguments. It is for the daemon to say whether they are valid."""
    head, *arguments = selection.split(":")
    name, at, k = head.partition("@")
    named = {key: unquote(value) for key, _, value in (argument.partition("=") for argument in arguments)}
    return name, {"k": k, "name": head, **named} if at else named


def session_of(selections: Iterable[str] | None) -> str:
    """Returns the input that has the queries of a retrieval task's flat rows."""
    return parse(next(iter(selections or ()), ""))[1].get("session", _DEFAULT_SESSION)


def needs_keys(selection: str) -> bool:
    name = parse(selection)[0]
    return name.startswith("grouped_") or name in ("groups", "valid_groups")


def with_global_sessions(selection: str) -> str:
    """Lets a session's rows be anywhere in an evaluation, unless the selection says what its ids mean."""
    name, arguments = parse(selection)
    return f"{selection}:session_ids=global" if name in _PER_SESSION and "session_ids" not in arguments else selection


def segment_inputs(segment_by: str | Iterable[str] | None) -> set[str]:
    """Returns the inputs of the columns and crosses that a run is sliced by."""
    columns = [segment_by] if isinstance(segment_by, str) else segment_by or ()
    return {name for column in columns for name in column.split("*")}


def inputs_of(
    selections: Iterable[str], segment_by: str | Iterable[str] | None = None, sessions: Iterable[str] = ()
) -> tuple[InputInfo, ...]:
    """Returns what a run with these selections and further sessions needs, in the order of the names."""
    uses = [InputInfo(name, integer=True, session=False) for name in segment_inputs(segment_by)]
    uses += [InputInfo(name, integer=True, session=True) for name in sessions]
    for name, arguments in map(parse, selections):
        if session := arguments.get("session", name in _PER_SESSION and _DEFAULT_SESSION):
            uses.append(InputInfo(session, integer=True, session=True))
        if column := arguments.get("input"):
            uses.append(InputInfo(column, integer=name in _PER_SEGMENT, session=False))
    return tuple({use.name: use for use in sorted(uses)}.values())  # The strictest use of a name sorts last.


def _to_text(key: str, value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, numbers.Real):
        return repr(float(value))
    if isinstance(value, str):
        return _RESERVED.sub(lambda found: quote(found[0], safe=""), value)
    raise TypeError(f"the argument {key} must be text, a number or a bool, not {value!r}")
