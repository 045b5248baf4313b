"""Reads a daemon's Prometheus endpoint."""

from __future__ import annotations

import re
import shutil
import urllib.request

import pytest

from support.daemon import Daemon
from support.waiting import PATIENCE, wait_for

METRICS_LISTEN = ("--metrics-listen", "127.0.0.1:0")

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


def program(name: str) -> str:
    """The path of one of Prometheus' programs. Skips the test if there is none."""
    return shutil.which(name) or pytest.skip(f"{name} is not installed; it is in the package prometheus")


def fetch(url: str, token: str | None = None, method: str = "GET") -> str:
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    with _DIRECT.open(urllib.request.Request(url, headers=headers, method=method), timeout=PATIENCE) as response:
        return str(response.read(), "utf-8")


def metrics_address(daemon: Daemon) -> str:
    (port,) = re.findall(r"serving metrics on http://\S+:(\d+)/metrics", daemon.log())
    return f"127.0.0.1:{port}"


def _unescape(text: str) -> str:
    return re.sub(r"\\(.)", lambda escape: "\n" if escape[1] == "n" else escape[1], text)


class Scrape:
    """One answer of the endpoint."""

    def __init__(self, daemon: Daemon, token: str | None = None) -> None:
        self.text = fetch(f"http://{metrics_address(daemon)}/metrics", token)
        self.samples = []
        for line in self.text.split("\n"):
            if line and not line.startswith("#"):
                series, value = line.rsplit(" ", 1)
                labels = {name: _unescape(text) for name, text in _LABEL.findall(series)}
                self.samples.append((series.partition("{")[0], labels, float(value)))

    def by(self, label: str, series: str, **labels: str) -> dict[str, float]:
        """The values of the series that have `labels`, by one more label."""
        found = [(has[label], value) for name, has, value in self.samples if name == series and _have(has, labels)]
        assert len(dict(found)) == len(found)
        return dict(found)

    def value(self, series: str, **labels: str) -> float | None:
        found = [value for name, has, value in self.samples if name == series and _have(has, labels)]
        assert len(found) <= 1
        return found[0] if found else None


def _have(labels: dict[str, str], wanted: dict[str, str]) -> bool:
    return wanted.items() <= labels.items()


def scrape_when(daemon: Daemon, series: str, value: float | None, token: str | None = None, **labels: str) -> Scrape:
    """The first scrape in which the series has the value, or is absent if that is None."""
    return wait_for(lambda: (scrape := Scrape(daemon, token)).value(series, **labels) == value and scrape, 0.05)
