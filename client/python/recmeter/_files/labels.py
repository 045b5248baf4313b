"""Labels of which the user has named the positive one. client/files/label_reader.cc has the same rules."""

import math
import re
from typing import Any

import numpy as np

from recmeter._files import cells
from recmeter._files.rows import Numbers
from recmeter._text import counted, listed, quoted

_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_MOST_NEGATIVES = 21  # One more than a message lists.
_IGNORE_INDEX = -100


def finite_number(text: str) -> float | None:
    return float(text) if _NUMBER.fullmatch(text) and math.isfinite(float(text)) else None


class LabelReader:
    """The labels of one task. The daemon applies a number, so only text is turned into 1 and 0 here."""

    def __init__(self, task: str, positive: str) -> None:
        self._task = task
        self._positive = positive
        self._number = finite_number(positive)
        self._occurred = False
        self._negatives: dict[bytes, str] = {}
        self._doubtful_rows = 0
        self._doubtful_label = ""

    def read(self, array: Any) -> Numbers:
        if self._number is None:
            texts, places = cells.to_texts(array)
            counts = np.bincount(places, minlength=len(texts)).tolist()
            return np.array(list(map(self._read_text, texts, counts)), np.float32)[places]
        labels = cells.to_numbers(array)
        distinct = np.unique(labels[~np.isnan(labels)]).astype(np.float64)
        self._occurred |= self._number in distinct
        for label in distinct[(distinct != self._number) & (distinct != _IGNORE_INDEX)][:_MOST_NEGATIVES]:
            self._meet_negative(f"{label:g}")
        return labels

    def check_occurred(self) -> None:
        """For the end of the file. It must not tell classes apart without the positive one, as after a typo."""
        if not self._occurred and len(self._negatives) > 1:
            labels = listed(list(self._negatives.values()))
            raise ValueError(f"{self._never_occurs()}; give --positive-label [TASK=]LABEL one of its labels: {labels}")

    def notes(self) -> list[str]:
        notes = [] if self._occurred else [self._never_occurs()]
        if len(self._negatives) > self._occurred:
            notes.append(f"counted {listed(list(self._negatives.values()))} as negative in task {quoted(self._task)}")
        if self._doubtful_rows:
            notes.append(
                f"took a label such as {quoted(self._doubtful_label)} for a missing one in "
                f"{counted(self._doubtful_rows, 'row')} of task {quoted(self._task)}; if it is a class, rename it"
            )
        return notes

    def _read_text(self, text: str, rows: int) -> float:
        if _folded(text) == _folded(self._positive):
            self._occurred = True
            return 1
        if not text:
            return math.nan
        if text.lower() in cells.MISSING_WORDS:
            self._doubtful_rows += rows
            self._doubtful_label = self._doubtful_label or text
            return math.nan
        self._meet_negative(text)
        return 0

    def _meet_negative(self, label: str) -> None:
        if len(self._negatives) < _MOST_NEGATIVES:
            self._negatives.setdefault(_folded(label), label)

    def _never_occurs(self) -> str:
        return f"the positive label {quoted(self._positive)} never occurs in task {quoted(self._task)}"


def _folded(label: str) -> bytes:
    """With its ASCII letters in lower case."""
    return label.encode().lower()
