"""What a `Run` is in a copy or a pickle of the module that holds it."""

from typing import Any, TypeVar, cast

_T = TypeVar("_T", bound="Copyable")


class Copyable:
    """A copy is the same object. A pickle has its arguments, but no credentials, and opens when it is first used."""

    _opened_with: tuple[type, tuple[Any, ...], dict[str, Any]]

    def __new__(cls: type[_T], *arguments: Any, **keywords: Any) -> _T:
        self = super().__new__(cls)
        self._opened_with = (cls, arguments, keywords)
        return self

    def __copy__(self: _T) -> _T:
        return self

    def __deepcopy__(self: _T, memo: object) -> _T:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        cls, arguments, keywords = self._opened_with
        return unopened, (cls, arguments, without_credentials(keywords))


def without_credentials(options: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if key != "credentials"}


def another(original: _T, name: str, **changes: Any) -> _T:
    """Returns one with the same options, which opens when it is first used. `original` got its name by position."""
    cls, arguments, keywords = original._opened_with
    return cast(_T, unopened(cls, (name, *arguments[1:]), keywords | changes))


def unopened(cls: type, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> object:
    """Pickles name this function, so it must stay here."""

    def open_on_use(self: Any, name: str) -> Any:
        """Only an attribute that `__init__` sets is missing, or one that a framework probes for."""
        if not name.startswith("_") or name.startswith(("__", "_ipython", "_repr")):
            raise AttributeError(name)
        waiting, self.__class__ = self.__class__, cls
        try:
            self.__init__(*arguments, **keywords)
        except BaseException:
            vars(self).clear()
            self._opened_with, self.__class__ = (cls, arguments, keywords), waiting
            raise
        return getattr(self, name)

    methods = {"__getattr__": open_on_use, "close": lambda *_, **__: None}
    self: Any = object.__new__(type(cls.__name__, (cls,), methods))
    self._opened_with = (cls, arguments, keywords)
    return self
