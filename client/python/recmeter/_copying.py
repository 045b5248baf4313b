"""What a `Run` is in a copy or a pickle of the module that holds it."""

from typing import Any, TypeVar

_T = TypeVar("_T", bound="Copyable")


class Copyable:
    """A copy is the same object. A pickle has its arguments, but no credentials, and opens when it is first used."""

    _opened_with: tuple[type, tuple[Any, ...], dict[str, Any]]

    def __new__(cls: type[_T], *arguments: Any, **keywords: Any) -> _T:
        self = super().__new__(cls)
        self._opened_with = (cls, arguments, {key: value for key, value in keywords.items() if key != "credentials"})
        return self

    def __copy__(self: _T) -> _T:
        return self

    def __deepcopy__(self: _T, memo: object) -> _T:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return unopened, self._opened_with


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

    self: Any = object.__new__(type(cls.__name__, (cls,), {"__getattr__": open_on_use}))
    self._opened_with = (cls, arguments, keywords)
    return self
