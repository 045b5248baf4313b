"""What `evaluate` returns."""

import html
from collections.abc import Iterator, Mapping

from recmeter._results import Slice, Snapshot, TaskSnapshot, slice_prefix
from recmeter._text import printable


class Values(Mapping[str, float]):
    """Values by metric, each after "TASK/" if there are several tasks. A slice's are under "slices/NAME/METRIC".

    An undefined value is NaN, and `undefined` has its reason. `snapshot` has everything else.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.undefined: dict[str, str] = {}
        self._values: dict[str, float] = {}
        for name, task in snapshot.tasks.items():
            prefix = f"{name}/" if len(snapshot.tasks) > 1 else ""
            self._add(prefix, task)
            for part in task.slices:
                self._add(prefix + slice_prefix(part), part)

    def _add(self, prefix: str, source: TaskSnapshot | Slice) -> None:
        for metric, value in source.window.items():
            self._values[prefix + metric] = value
            if reason := source.undefined.get(f"window.{metric}"):
                self.undefined[prefix + metric] = reason

    def __getitem__(self, key: str) -> float:
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        rows = self._rows()
        width = max(len(name) for name, _ in rows)
        return "\n".join(f"{name:<{width}}  {text}" for name, text in rows)

    def _repr_html_(self) -> str:
        cell = '<{0} style="text-align: left">{1}</{0}>'.format
        rows = (cell("th", html.escape(name)) + cell("td", html.escape(text)) for name, text in self._rows())
        return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"

    def _rows(self) -> list[tuple[str, str]]:
        rows = [("rows", f"{self.snapshot.rows:,}")]
        for name, task in self.snapshot.tasks.items():
            if invalid := sum(task.invalid_rows.values()):
                rows.append(
                    (f"invalid rows of {name}" if len(self.snapshot.tasks) > 1 else "invalid rows", f"{invalid:,}")
                )
        for key, value in self._values.items():
            text = f"{value:,}" if isinstance(value, int) else f"{value:.6g}"
            rows.append((key, f"undefined: {self.undefined[key]}" if key in self.undefined else text))
        return [(printable(name), printable(text)) for name, text in rows]
