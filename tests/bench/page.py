"""Writes the benchmark's results into docs/performance.md, between its markers, and draws the plot beside it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bench import tables
from support.daemon import ROOT

_MARKED = re.compile(r"(<!-- bench: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def _plot(replays: tables.Results, title: str, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    results = sorted(
        (r for r in replays if r["tasks"] == 1 and r["scores"] == "float32"), key=lambda r: r["window_rows"]
    )
    windows = [result["window_rows"] for result in results]
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for key, label in (("torchmetrics_us", "torchmetrics (AUC only)"), ("torchrec_us", "TorchRec"), ("us", "recmeter")):
        axes.loglog(windows, [result[key]["mean"] for result in results], marker="o", label=label)
    axes.set(title=title, xlabel="window, rows", ylabel="mean time per batch, µs")
    axes.set_xticks(windows, [tables.count(rows) for rows in windows])
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.grid(alpha=0.3)
    axes.legend()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "recmeter"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def publish(report: Mapping[str, Any], folder: Path = ROOT / "docs") -> None:
    """The sections that the report lacks stay as they are."""
    texts = {name: tables.SECTIONS[name](results) for name, results in report.items()}
    machine = texts.pop("machine")
    texts |= {f"{name}_machine": machine for name in ("cpu", "one_call") if name in report}
    if "replays" in report:
        texts["machine"] = machine
        title = f"AUC and NE after each batch, {report['machine']['device']}"
        _plot(report["replays"], title, folder / "performance.svg")

    def fill(match: re.Match[str]) -> str:
        return f"{match[1]}{texts[match[2]]}\n{match[3]}" if match[2] in texts else match[0]

    page = folder / "performance.md"
    page.write_text(_MARKED.sub(fill, page.read_text()))
