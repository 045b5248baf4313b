"""The command line of `tensorboard`. Flags that `recmeter` also has mean the same here."""

import argparse
import re
from typing import Any

from recmeter import __version__

_PROGRAM = "python -m recmeter"
_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PART = r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)(ms|s|m|h|d)"


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=_PROGRAM, **_help("Takes every command of `recmeter`, and one more.", "tensorboard k --logdir logs")
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    summary = "Write a run's history as TensorBoard events"
    board = commands.add_parser("tensorboard", help=summary, **_help(summary, "tensorboard k --logdir logs --follow"))
    board.add_argument("run", metavar="RUN", help="the run's name")
    board.add_argument("--logdir", metavar="DIR", required=True, help="the run gets a folder in it")
    board.add_argument("--follow", action="store_true", help="keep adding new points until interrupted")
    board.add_argument("--interval", metavar="DURATION", type=_duration, default=10.0, help="how often to look (10s)")
    summary = "the metrics to write, such as ne,window.auc (all of the run's)"
    board.add_argument("--metrics", metavar="A,B", type=_names, action="extend", default=[], help=summary)
    _add_server(board)
    for command in (parser, board):
        command.add_argument("--version", action="version", version=f"recmeter {__version__}")
    return parser


def _help(summary: str, example: str) -> dict[str, Any]:
    return {
        "description": summary,
        "epilog": f"Example:\n  {_PROGRAM} {example}",
        "formatter_class": argparse.RawDescriptionHelpFormatter,
        "allow_abbrev": False,
    }


def _add_server(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--server", metavar="ADDRESS", help="the daemon's HOST:PORT or unix:PATH (RECMETER_SERVER, or 127.0.0.1:50551)")
    add("--timeout", metavar="DURATION", type=_duration, default=60.0, help="how long the daemon may be silent (60s)")
    add("--token-file", metavar="FILE", help="holds the bearer token (RECMETER_TOKEN, or RECMETER_TOKEN_FILE)")
    add("--tls", action="store_true", help="use TLS with the system's roots (RECMETER_TLS=1)")
    add("--tls-ca", metavar="FILE", help="use TLS and trust these PEM certificates (RECMETER_TLS_CA)")
    add("--tls-cert", metavar="FILE", help="a client certificate, in PEM (RECMETER_TLS_CERT)")
    add("--tls-key", metavar="FILE", help="its private key (RECMETER_TLS_KEY)")


def _names(text: str) -> list[str]:
    return text.split(",")


def _duration(text: str) -> float:
    spelled = text + "s" if text[-1:].isdigit() else text
    seconds = sum(float(number) * _UNIT_SECONDS[unit] for number, unit in re.findall(_DURATION_PART, spelled))
    if not re.fullmatch(f"(?:{_DURATION_PART})+", spelled) or seconds == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive duration such as 500ms, 30s or 2m")
    return seconds
