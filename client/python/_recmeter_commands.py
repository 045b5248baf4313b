"""The commands `recmeter` and `recmeterd` of an environment, which become the programs inside the package.

This module is outside the package so that they start without importing it, and NumPy with it.
"""

import importlib.util
import os
import signal
import sys


def program_folder() -> str:
    spec = importlib.util.find_spec("recmeter")
    assert spec is not None and spec.submodule_search_locations
    # An editable install has two places: the sources, and what was built.
    folders = [os.path.join(place, "bin") for place in spec.submodule_search_locations]
    return next(filter(os.path.isdir, folders), folders[0])


def recmeter() -> None:
    become(os.path.join(program_folder(), "recmeter"), sys.argv[1:])


def recmeterd() -> None:
    become(os.path.join(program_folder(), "recmeterd"), sys.argv[1:])


def become(program: str, arguments: list[str]) -> None:
    """Replaces this process with a program, and so never returns."""
    # Python has ignored these signals, and in the C locale it has set LC_CTYPE. The program would inherit both.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    with open("/proc/self/environ", "rb") as file:
        if b"\0LC_CTYPE=" not in b"\0" + file.read():
            os.environ.pop("LC_CTYPE", None)
    os.environ.setdefault("RECMETER_PYTHON", sys.executable)  # It reads Parquet files with this environment's pyarrow.
    try:
        os.execv(program, [program, *arguments])
    except OSError as error:
        sys.exit(f"recmeter: error: cannot run {program}: {error.strerror}")
