"""A run's tags, to and from the protocol's `Tag`."""

import math
import numbers
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from recmeter._config import check_text

TagValue = str | float | bool | None

_MOST_TAGS = 1024
_MOST_BYTES = 1024


def to_tags(tags: Mapping[str, object] | None) -> list[dict[str, Any]]:
    if tags is None:
        return []
    if not isinstance(tags, Mapping):
        raise TypeError(f'tags must be a dict such as {{"lr": 0.01}}, not {type(tags).__name__}')
    if len(tags) > _MOST_TAGS:
        raise ValueError(f"there are {len(tags)} tags, and a run has at most {_MOST_TAGS}")
    return [{"name": _short_text("a tag's name", name), **_value(name, value)} for name, value in tags.items()]


def from_tags(tags: Iterable[Mapping[str, Any]]) -> dict[str, TagValue]:
    kinds = ("text", "number", "integer", "flag")
    return {tag["name"]: next((tag[kind] for kind in kinds if tag[kind] is not None), None) for tag in tags}


def _value(name: str, value: object) -> dict[str, Any]:
    if value is None:
        return {}
    if isinstance(value, bool | np.bool_):
        return {"flag": bool(value)}
    if isinstance(value, numbers.Integral):
        return {"integer" if -(2**63) <= int(value) < 2**63 else "text": str(int(value))}
    if isinstance(value, numbers.Real):
        number = float(str(value) if isinstance(value, np.floating) else value)  # float32's 0.01 stays 0.01.
        return {"number": number} if math.isfinite(number) else {"text": str(number)}
    if not isinstance(value, str | os.PathLike | list | tuple):
        raise TypeError(f"tag {name!r} must be text, a number, a bool or None, not {type(value).__name__}; try str()")
    text = value if isinstance(value, str) else str(value)
    return {"text": _short_text(f"tag {name!r}", text) if text else ""}


def _short_text(what: str, text: str) -> str:
    text = check_text(what, text)
    if len(text.encode()) > _MOST_BYTES:
        raise ValueError(f"{what} has {len(text.encode())} bytes, and may have {_MOST_BYTES}")
    return text
