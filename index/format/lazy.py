"""Attributes that are computed, and modules that are imported, on first use."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")


class lazy(Generic[_T]):
    """Like `functools.cached_property`, but with no lock, so two threads may both compute it.

    In Python 3.11 that class has one lock for all instances. A child that is forked while another
    thread holds it would wait for ever.
    """

    def __init__(self, compute: Callable[[Any], _T]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> _T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value


class LazyModule:
    """Stands for a module until it is used. A process that only reads never loads the write side.

    The standard library's `LazyLoader` is not safe across threads in Python 3.11.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(import_module(self._name), attribute)
