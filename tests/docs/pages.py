"""The manual's pages, as prose and fenced blocks."""

import re
from pathlib import Path
from typing import NamedTuple

from support.daemon import ROOT

DOCS = ROOT / "docs"
MANUAL = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]

_FENCED = re.compile(
    r"^(?P<mark><!-- not run: .+? -->\n)?```(?P<language>\w*)\n(?P<code>(?s:.*?))^```\n"
    r"(?:\n```text\n(?P<output>(?s:.*?))^```\n)?",
    re.MULTILINE,
)


class Block(NamedTuple):
    place: str
    language: str
    code: str
    output: str | None
    """The `text` block that follows it, if one does."""
    runs: bool
    """False after a line `<!-- not run: REASON -->`."""


def blocks(page: Path) -> list[Block]:
    text = page.read_text()
    found = []
    for match in _FENCED.finditer(text):
        line = text.count("\n", 0, match.start("code"))
        found.append(Block(f"{page.name}:{line}", *match.group("language", "code", "output"), not match["mark"]))
    return found


def prose(page: Path) -> str:
    return _FENCED.sub("", page.read_text())
