"""Runs a command, and turns its failure into a message and the exit code that `recmeter` would give."""

import os
import signal
import sys
import threading
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor

from _recmeter_commands import become
from recmeter import Client, RecmeterError, _programs
from recmeter._cli.flags import make_parser
from recmeter._text import printable

_FAILED = 1
_TOKEN_ADVICE = "give a token from the daemon's --token-file with RECMETER_TOKEN, RECMETER_TOKEN_FILE or --token-file"
_ENDINGS = {
    "UNAVAILABLE": (3, "start recmeterd, or give its address with --server HOST:PORT or RECMETER_SERVER"),
    "DEADLINE_EXCEEDED": (3, "check that recmeterd is running, or wait longer with --timeout"),
    "NOT_FOUND": (4, "`recmeter list` shows the runs"),
    "UNAUTHENTICATED": (_FAILED, _TOKEN_ADVICE),
    "PERMISSION_DENIED": (_FAILED, _TOKEN_ADVICE),
}


def main(command_line: list[str] | None = None) -> int:
    words = sys.argv[1:] if command_line is None else command_line
    try:
        if words and words[0] != "tensorboard" and not words[0].startswith("-"):
            become(str(_programs.path("recmeter")), words)
        print(_tensorboard(make_parser().parse_args(words)), flush=True)
    except (RecmeterError, ValueError, OSError, ImportError) as error:
        _note(f"error: {error}")
        code, advice = _ENDINGS.get(getattr(error, "code", ""), (_FAILED, ""))
        if advice:
            _note(advice)
        return code
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


def _note(text: str) -> None:
    print(f"recmeter: {printable(text)}", file=sys.stderr)


def _set_credentials(arguments: Namespace) -> None:
    """Puts the flags on top of the environment's."""
    if arguments.token_file:
        os.environ.pop("RECMETER_TOKEN", None)
    for name in ("token_file", "tls", "tls_ca", "tls_cert", "tls_key"):
        if value := getattr(arguments, name):
            os.environ[f"RECMETER_{name.upper()}"] = str(value)


def _tensorboard(arguments: Namespace) -> str:
    stop = threading.Event()

    def finish(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # A second one does not wait for the last update.
        stop.set()

    if arguments.follow:
        signal.signal(signal.SIGINT, finish)
        signal.signal(signal.SIGTERM, finish)
    _set_credentials(arguments)
    client = Client(arguments.server, timeout=arguments.timeout)
    options = {"metrics": arguments.metrics, "follow": arguments.follow, "interval": arguments.interval, "stop": stop}
    # On a thread, since a signal handler cannot safely set an event that its own thread may be inside of.
    with ThreadPoolExecutor(1) as thread, client:
        added = thread.submit(client.write_tensorboard, arguments.run, arguments.logdir, **options).result()
    return printable(f'added {added:,} point{"" if added == 1 else "s"} of run "{arguments.run}" to {arguments.logdir}')
