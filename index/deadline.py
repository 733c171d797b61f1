"""Lets a query's timeout end a long loop in code that knows nothing of queries."""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from itertools import islice
from typing import TypeVar

_T = TypeVar("_T")

CHECK: ContextVar[Callable[[], None] | None] = ContextVar("deadline", default=None)
"""Raises once the running query's time is up."""

_BETWEEN_CHECKS = 4096


def checked(items: Iterable[_T]) -> Iterable[_T]:
    """Return the same items, and look at the clock now and then while they are taken."""
    check = CHECK.get()
    return items if check is None else _checked(iter(items), check)


def _checked(items: Iterator[_T], check: Callable[[], None]) -> Iterator[_T]:
    while some := list(islice(items, _BETWEEN_CHECKS)):
        yield from some
        if len(some) == _BETWEEN_CHECKS:
            check()
