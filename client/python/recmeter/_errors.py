"""How trouble reaches the user: as an exception, or as a warning that cannot interrupt training."""

import importlib
import logging

from recmeter._text import printable

_LOGGER = logging.getLogger("recmeter")


class RecmeterError(RuntimeError):
    """A call that could not be served. `code` is the gRPC status, such as "NOT_FOUND", if the daemon gave one."""

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code


def raise_refused_options(error: RecmeterError) -> None:
    """Raises a ValueError with the cause alone, if the error is that the daemon refused a run's options."""
    _, refused, cause = str(error).partition("refused the run: ")
    if refused and error.code == "FAILED_PRECONDITION":
        raise ValueError(cause) from None


def require_extra(package: str, extra: str) -> None:
    """Raises an ImportError that says what to install, if an optional package is missing."""
    try:
        importlib.import_module(package)
    except ImportError as error:
        raise ImportError(
            f"this needs the package {package} ({error}); install it with `pip install {package}`, "
            f'or install recmeter with its extra "{extra}"',
            name=package,
        ) from error


def warn(message: str) -> None:
    _LOGGER.warning("recmeter: %s", printable(message))


class Reporter:
    """Logs each kind of trouble of one run once. It avoids `warnings`, which a filter can turn into exceptions."""

    def __init__(self, run: str, holds: bool = False) -> None:
        self.latest = ""
        """The last trouble, logged or not."""
        self._run = run
        self._reported: set[str] = set()
        self._held: list[str] = []
        self._log = self._held.append if holds else warn

    def warn_once(self, kind: str, message: str) -> None:
        self.latest = message
        if kind not in self._reported:
            self._reported.add(kind)
            self._log(f"run {self._run!r}: {message}")

    def release(self) -> None:
        """Logs what has been held."""
        while self._held:
            warn(self._held.pop(0))
