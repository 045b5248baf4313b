"""Where the package's programs and its library are."""

import os
from pathlib import Path

from _recmeter_commands import program_folder
from recmeter._errors import RecmeterError

_VARIABLE = "RECMETER_BIN_DIR"


def path(name: str) -> Path:
    """They are inside the package. One that runs from a checkout is told where they were built."""
    found = Path(os.environ.get(_VARIABLE) or program_folder(), name).absolute()
    if not found.is_file():
        raise RecmeterError(
            f"{found} is missing. Install recmeter with pip or, in a checkout, run `./dev build` and set {_VARIABLE} "
            "to its build/bin"
        )
    return found
