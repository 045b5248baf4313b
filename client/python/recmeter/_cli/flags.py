"""The command line. Flags that `recmeter` also has mean the same here."""

import argparse
import os
import re
from typing import Any

from recmeter import __version__, _config
from recmeter._client import DEFAULT_SERVER

_PROGRAM = "python -m recmeter"
_KINDS = ("probability", "logit", "score", "regression")
_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PART = r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)(ms|s|m|h|d)"


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=_PROGRAM, **_help("What the recmeter command leaves to Python.", "send predictions.parquet --run k")
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    summary = "Add a Parquet file's rows to a run, creating the run if it is new"
    send = commands.add_parser("send", help=summary, **_help(summary, "send predictions.parquet --run k"))
    _add_send(send)

    summary = "Write a run's history as TensorBoard events"
    board = commands.add_parser("tensorboard", help=summary, **_help(summary, "tensorboard k --logdir logs --follow"))
    board.add_argument("run", metavar="RUN", type=_name, help="the run's name")
    board.add_argument("--logdir", metavar="DIR", required=True, help="the run gets a folder in it")
    board.add_argument("--follow", action="store_true", help="keep adding new points until interrupted")
    board.add_argument("--interval", metavar="DURATION", type=_duration, default=10.0, help="how often to look (10s)")
    _add_metrics(board, "the metrics to write, such as ne,window.auc (all of the run's)")

    for command in (send, board):
        _add_server(command)
    for command in (parser, send, board):
        command.add_argument("--version", action="version", version=f"recmeter {__version__}")
    return parser


def _help(summary: str, example: str) -> dict[str, Any]:
    return {
        "description": summary,
        "epilog": f"Example:\n  {_PROGRAM} {example}",
        "formatter_class": argparse.RawDescriptionHelpFormatter,
        "allow_abbrev": False,
    }


def _add_send(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("file", metavar="FILE", help="with the columns prediction, label and optionally weight, or TASK_prediction ...")
    add("--run", metavar="NAME", type=_name, required=True, help="the run's name")
    add("--window", metavar="ROWS", type=_rows, help="how many rows the window holds (the run's own, or 10000000)")
    add("--kind", choices=_KINDS, help="what the predictions are (probability)")
    _add_metrics(command, "the metrics to compute, such as auc,ne (all that apply)")
    for role, summary in (
        ("prediction", "the column of predictions; repeat for each task"),
        ("label", "the column of labels, of one task or of all"),
        ("weight", "the column of weights, of one task or of all"),
    ):
        add(f"--{role}-column", metavar="[TASK=]COLUMN", type=_name, action="append", default=[], help=summary)
    summary = "the label that counts as 1, such as Good or 1; any other counts as 0"
    add("--positive-label", metavar="[TASK=]LABEL", type=_name, action="append", default=[], help=summary)
    summary = "invalid rows void the values if many, are ignored, or stop the command (void)"
    add("--on-invalid", choices=("void", "ignore", "reject"), help=summary)
    add("--group-by", metavar="COLUMN", type=_name, help="the column of grouping keys, for the grouped AUCs")
    add("--batch-rows", metavar="ROWS", type=_rows, default=65_536, help="rows per batch; it changes no result (65536)")
    add("--json", action="store_true", help="print JSON")


def _add_metrics(command: argparse.ArgumentParser, summary: str) -> None:
    command.add_argument("--metrics", metavar="A,B", type=_names, action="extend", default=[], help=summary)


def _add_server(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    default = os.environ.get(_config.SERVER_VARIABLE) or DEFAULT_SERVER
    summary = f"the daemon's HOST:PORT or unix:PATH (RECMETER_SERVER, or {DEFAULT_SERVER})"
    add("--server", metavar="ADDRESS", type=_name, default=default, help=summary)
    add("--timeout", metavar="DURATION", type=_duration, default=60.0, help="how long the daemon may be silent (60s)")
    add("--token-file", metavar="FILE", help="holds the bearer token (RECMETER_TOKEN, or RECMETER_TOKEN_FILE)")
    add("--tls", action="store_true", help="use TLS with gRPC's default roots (RECMETER_TLS=1)")
    add("--tls-ca", metavar="FILE", help="use TLS and trust these PEM certificates (RECMETER_TLS_CA)")
    add("--tls-cert", metavar="FILE", help="a client certificate, in PEM (RECMETER_TLS_CERT)")
    add("--tls-key", metavar="FILE", help="its private key (RECMETER_TLS_KEY)")


def _name(text: str) -> str:
    try:
        return _config.check_text("it", text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _names(text: str) -> list[str]:
    return [_name(name) for name in text.split(",")]


def _rows(text: str) -> int:
    if not re.fullmatch(r"0*[1-9][0-9]{0,17}", digits := text.replace("_", "")):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number such as 50000")
    return int(digits)


def _duration(text: str) -> float:
    spelled = text + "s" if text[-1:].isdigit() else text
    seconds = sum(float(number) * _UNIT_SECONDS[unit] for number, unit in re.findall(_DURATION_PART, spelled))
    if not re.fullmatch(f"(?:{_DURATION_PART})+", spelled) or seconds == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive duration such as 500ms, 30s or 2m")
    return _config.check_timeout("a duration", seconds)
